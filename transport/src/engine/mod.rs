//! The request engine. Every operation is a *request*: a front end submits it, the progress loop
//! completes it, and the front end collects it. No code of the program's runs in here.
//!
//! | part | its state | files |
//! | --- | --- | --- |
//! | values | | `envelope`, `space`, `message`, `gapped`, `deadline`, `counters`, `interrupt` |
//! | requests | `Requests` | `request`, `requests`, `slab`, `orphans` |
//! | peers | `Peers` | `peer`, `credit`, and `core`, which holds them and the requests |
//! | sending | `Outbound`, `Impatience` | `outbound`, `lane`, `impatience` |
//! | matching | `Posted`, `Unexpected` | `matching`, `index` |
//! | receiving | `Inbox` | `inbox`, `incoming`, `late`, `contest`, `fetch`, `handlers` |
//! | the loop | `Engine` | `state`, `intake`, `progress` |
//! | waiting | `Pace`, `Backoff` | `wait`, `pace`, `condition`, `deadlock`, `awaited` |
//! | the interface | | `attempt`, `submit`, `give_up`, `connect` |
//! | the interface for other protocols | | `client` |

mod attempt;
mod awaited;
mod client;
mod condition;
mod connect;
mod contest;
mod core;
mod counters;
mod credit;
mod deadline;
mod deadlock;
mod envelope;
mod fetch;
mod gapped;
mod give_up;
mod handlers;
mod impatience;
mod inbox;
mod incoming;
mod index;
mod intake;
mod interrupt;
mod lane;
mod late;
mod matching;
mod message;
mod orphans;
mod outbound;
mod pace;
mod peer;
mod progress;
mod request;
mod requests;
mod slab;
mod space;
mod state;
mod submit;
mod wait;

pub(crate) use attempt::{Keep, Miss, Taker};
pub(crate) use awaited::{Goal, Listing};
pub(crate) use client::{Client, Frames};
pub use counters::Counters;
pub(crate) use deadline::Deadline;
pub use envelope::Any;
pub(crate) use envelope::{Context, Envelope, Pattern};
#[cfg(all(test, target_pointer_width = "64"))]
pub(crate) use fetch::Pulls;
pub use gapped::Gapped;
pub use interrupt::Interrupter;
pub use message::{Message, Status};
pub(crate) use orphans::Orphans;
pub(crate) use peer::{Peers, Standing};
pub use request::{Buffer, RequestId, Source};
pub(crate) use request::{Condition, Finished, Mode, Probe, Receive, Send, SendKind, Target};
pub(crate) use requests::{Completion, Holder};
pub use space::Space;
pub(crate) use space::Within;
pub(crate) use state::Engine;
pub(crate) use submit::Event;
pub(crate) use wait::{Backoff, Rest, VISITS};
