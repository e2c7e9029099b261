//! Windows. The transport's one-sided layer has their protocol.
//!
//! | file | job |
//! | --- | --- |
//! | `object` | a window, its handle, and what it knows of each member |
//! | `epochs` | which accesses the calls so far allow |
//! | `operators` | what an accumulate does, by its operator and datatype |
//! | `access` | the target of an access, and the walk over its datatype |
//! | `attempt`, `recent` | the one try that comes before an access, and what that has at hand |

mod access;
pub mod attempt;
mod epochs;
mod object;
pub mod operators;
mod recent;

pub use access::{Access, Remote};
pub use epochs::Epoch;
pub(crate) use object::on_endpoint;
pub use object::{Hints, Window, handler_of};
