//! One-sided communication.

mod accesses;
mod epochs;
mod objects;

pub use accesses::*;
pub use epochs::*;
pub use objects::*;
