//! The error for all that a peer may write wrongly.

use crate::Cause;

/// A peer wrote what no correct peer writes. The text says what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProtocolError(pub &'static str);

impl From<ProtocolError> for Cause {
    fn from(ProtocolError(what): ProtocolError) -> Self {
        Self::Corrupt(what)
    }
}
