//! Collective calls as schedules. A call becomes a list of steps, each a copy, a post, a read or
//! a batch of transfers, and one interpreter runs that list for every front end.
//!
//! | file | job |
//! | --- | --- |
//! | `op` | the types of the data, and the operators |
//! | `call`, `value` | what a call asks for, and the public way to say so |
//! | `step` | the language of schedules |
//! | `plan`, `seating` | the algorithms |
//! | `run`, `batch`, `areas` | the interpreter |
//! | `runs` | the calls that go on in the background |

mod areas;
mod batch;
mod call;
pub mod op;
mod plan;
mod run;
mod runs;
mod seating;
mod step;
mod value;

pub(crate) use crate::client::Purpose;
pub(crate) use call::Call;
pub use op::{Datum, Operator};
pub(crate) use op::{Kernel, to_wire};
pub(crate) use run::Run;
pub(crate) use runs::Runs;
pub use value::Collective;
