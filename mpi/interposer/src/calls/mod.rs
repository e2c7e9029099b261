//! What `calls.txt` names. A parameter `real` makes the program's own call in the library.

mod accesses;
mod blocks;
mod collectives;
mod communicators;
mod environment;
mod files;
mod messages;
mod partitions;
mod reductions;
mod requests;
mod windows;

pub use accesses::*;
pub use blocks::Blocks::*;
pub use collectives::*;
pub use communicators::*;
pub use environment::*;
pub use files::*;
pub use messages::*;
pub use partitions::*;
pub use reductions::*;
pub use requests::*;
pub use windows::*;
