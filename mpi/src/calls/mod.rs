//! A function for each of MPI's, under its name in lower case, with a file for each chapter.

mod attributes;
mod buffered;
mod collectives;
mod communicators;
mod datatypes;
mod environment;
mod errors;
mod external;
mod files;
mod groups;
mod info;
mod messages;
mod operators;
mod requests;
mod statuses;
mod tools;
mod topologies;
mod windows;

pub use attributes::*;
pub use buffered::*;
pub use collectives::*;
pub use communicators::*;
pub use datatypes::*;
pub use environment::*;
pub use errors::*;
pub use external::*;
pub use files::*;
pub use groups::*;
pub use info::*;
pub use messages::*;
pub use operators::*;
pub use requests::*;
pub use statuses::*;
pub use tools::*;
pub use topologies::*;
pub use windows::*;
