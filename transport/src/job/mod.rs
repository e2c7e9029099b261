//! Who the processes of a job are, and how each of them finds that out.
//!
//! | file | job |
//! | --- | --- |
//! | `environment`, `launcher`, `contact` | which launcher started this process, and the way to it |
//! | `bootstrap`, `card` | learning which ranks share this machine |
//! | `pmi`, `variables` | the two ways in which launchers say so |
//! | `remote`, `local_only` | learning the way to the ranks on other machines, and doing without |
//! | `platform`, `start` | the host, and what the others are told if this rank fails |
//! | `facts` | what start-up reports to the program |
//! | `name`, `group` | processes of any job, and ordered sets of them |
//! | `roster`, `registry` | the tables of one communicator, and of all |
//! | `relatives` | the processes of other jobs that this one has met |
//! | `listing` | values that any process of the machine can look up by name |

mod bootstrap;
mod card;
mod contact;
mod environment;
mod facts;
mod group;
mod launcher;
mod listing;
mod name;
mod platform;
pub mod pmi;
mod registry;
mod relatives;
#[cfg_attr(not(feature = "ucx"), path = "local_only.rs")]
mod remote;
mod roster;
mod start;
mod variables;

pub use bootstrap::{AllGather, Bootstrap, Directory, MAX_RANKS, Seat, Unplaced, meet};
pub use card::Card;
pub use contact::{Contact, is_launched, is_watched, place};
pub use environment::Environment;
pub use facts::{Job, ThreadLevel};
pub use group::Group;
pub use listing::Listing;
pub use name::{Name, Sentinel};
pub use platform::{AsyncPlatform, Platform};
pub(crate) use registry::{Owner, Registry};
pub(crate) use relatives::{Identity, JobId, Relatives};
pub use remote::Remote;
pub(crate) use roster::Roster;
pub use start::{Start, linux_host};
pub(crate) use start::{check_local_size, start_by_name, start_on_linux, start_through};
pub use variables::Variables;

pub use crate::config::Launcher;

/// Why a job that spans machines cannot start under a launcher that carries no contacts.
pub(crate) const NO_RENDEZVOUS: &str = "nothing says where they are: SHMLINK_RENDEZVOUS must be \
    HOST:PORT, for a free port on the machine of rank 0";

/// Start-up cannot go on, for the reason given as to `format!`.
macro_rules! start_up_error {
    ($($cause:tt)*) => { $crate::Error::StartUp(format!($($cause)*)) };
}
pub(crate) use start_up_error;
