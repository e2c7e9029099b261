//! The protocols that use the links besides messages. Each is a [client](crate::engine::Client) of the
//! engine, which knows nothing else of them.
//!
//! | part | job |
//! | --- | --- |
//! | `collective` | the order of collective calls, their failures, and how their data travels |
//! | `one_sided` | requests to one-sided memory, at their origin and at their target |
//! | `dispatch` | the engine that has both |

mod collective;
mod dispatch;
mod one_sided;

pub(crate) use collective::{
    Ballot, CallKind, Halt, Need, Node, Offer, Opened, Port, Purpose, Signature, TeamId, Ticket,
    Tree, grown,
};
pub(crate) use dispatch::{Awaited, Engine};
pub(crate) use one_sided::{Await, OwnPart, Retired, Retiring, Serve};
