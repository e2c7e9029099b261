//! Communicators, the calls that all their members make together, and jobs that start jobs.
//!
//! | file | job |
//! | --- | --- |
//! | `communicator`, `inter`, `shorthand` | the two handles on a message space, and their sends and receives |
//! | `tree` | how a collective call moves its data |
//! | `derive` | new communicators from old |
//! | `bridge`, `spawn` | how two jobs meet, and how one starts the other |
//! | `init` | start-up under a launcher, which may include meeting a parent |

mod bridge;
mod communicator;
mod derive;
mod init;
mod inter;
mod shorthand;
mod spawn;
mod tree;

pub use communicator::Communicator;
pub(crate) use derive::astray;
pub use inter::Intercommunicator;
