//! What a collective call needs besides its [schedule](crate::schedule).
//!
//! | file | job |
//! | --- | --- |
//! | `position`, `signature`, `notice`, `need` | which call is meant, what it is, why it has failed, and what it waits for |
//! | `tree` | who a member's neighbours are |
//! | `team`, `rings` | what a member keeps for one communicator |
//! | `teams`, `pieces` | all of those, and the frames that come for them |
//! | `port` | how data gets from one member to another |
//! | `calls`, `votes` | the beginning and the end of a call, and of an agreement |

mod calls;
mod need;
mod notice;
mod pieces;
mod port;
mod position;
mod rings;
mod signature;
mod team;
mod teams;
mod tree;
mod votes;

pub(crate) use need::{Ballot, Halt, Need, TeamId, Ticket};
pub(crate) use port::{Offer, Opened, Port, grown};
pub(crate) use signature::{CallKind, Purpose, Signature};
pub(super) use teams::Teams;
pub(crate) use tree::{Node, Tree};
