//! Sessions.

use crate::abi;

pub fn handler_of(_: abi::Session) -> Option<abi::Errhandler> {
    None
}
