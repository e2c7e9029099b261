//! Communicators, the calls that all their members make together, and jobs that start jobs.
//!
//! | file | job |
//! | --- | --- |
//! | `space` | messages between the members of a message space |
//! | `communicator`, `inter` | the two handles on such a space |
//! | `tree` | how a collective call moves its data, and its failure |
//! | `derive` | new communicators from old |
//! | `bridge`, `spawn` | how two jobs meet, and how one starts the other |
//! | `init` | start-up under a launcher, which may include meeting a parent |

mod bridge;
mod communicator;
mod derive;
mod init;
mod inter;
mod space;
mod spawn;
mod tree;

pub use communicator::Communicator;
pub(crate) use derive::astray;
pub use inter::Intercommunicator;
