//! The public calls. Each submits a request to the engine, and then waits, tests or cancels.
//!
//! | file | job |
//! | --- | --- |
//! | `callbacks`, `state` | the program's callbacks, and the endpoint that runs them |
//! | `driver` | how a front end reaches the engine, and how it learns of a completion |
//! | `request` | the handles of non-blocking operations |
//! | `caller` | each operation, written once for every driver |
//! | `attempt` | the one try that comes before an operation |
//! | `calls` | the public form of each, written once for every front end |
//! | `plain`, `scope` | that form for an endpoint, and with borrowed buffers |
//! | `join`, `event_loop` | start-up, and `arm` |

mod attempt;
mod callbacks;
mod caller;
mod calls;
mod driver;
mod event_loop;
mod join;
mod plain;
mod request;
mod scope;
mod state;

pub use callbacks::Responder;
pub(crate) use callbacks::assert_not_forked;
pub(crate) use caller::{Caller, Wanted};
pub(crate) use calls::{endpoint_calls, point_to_point_calls, request_calls, waiting_calls};
pub(crate) use driver::{Driver, EngineOf, Undo, block, block_on};
pub(crate) use plain::sealed::HasSpace;
pub use plain::{MessageSpace, On};
pub use request::{Matched, Request, Unsent};
pub use scope::Scope;
pub use state::Endpoint;
