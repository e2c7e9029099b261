//! Windows.

use crate::abi;

pub fn handler_of(_: abi::Win) -> Option<abi::Errhandler> {
    None
}
