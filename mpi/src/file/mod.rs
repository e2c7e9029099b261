//! Files.

use crate::abi;

pub fn handler_of(_: abi::File) -> Option<abi::Errhandler> {
    None
}
