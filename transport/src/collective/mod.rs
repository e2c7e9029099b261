//! Communicators, the calls that all their members make together, and jobs that start jobs.
//!
//! | file | job |
//! | --- | --- |
//! | `communicator`, `inter`, `shorthand` | the two handles on a message space, and their sends and receives |
//! | `operations`, `calls` | how a front end runs a collective call, and the public form of that |
//! | `bytes` | a communicator's own collective calls |
//! | `derive`, `numbers` | new communicators from old, and the numbers of their spaces |
//! | `consensus`, `agree` | how survivors come to one view |
//! | `bridge`, `port`, `kinship` | how two groups meet: as sides, their leaders by a name, and in pairs |
//! | `spawn` | how one job starts another |
//! | `init` | start-up under a launcher, which may include meeting a parent |

mod agree;
pub(crate) mod bridge;
mod bytes;
mod calls;
mod communicator;
mod consensus;
mod derive;
mod init;
mod inter;
pub(crate) mod kinship;
mod numbers;
mod operations;
pub(crate) mod port;
mod shorthand;
mod spawn;

pub(crate) use calls::{collective_calls, communicator_calls};
pub use communicator::Communicator;
pub(crate) use derive::{astray, new_number};
pub use inter::Intercommunicator;
pub use port::tag_of;
pub use spawn::Program;
