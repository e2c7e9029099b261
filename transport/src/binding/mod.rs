//! What a binding to another language, such as the MPI library, needs beyond the public calls.
//!
//! | file | job |
//! | --- | --- |
//! | `raw` | requests by their bare ids |
//! | `access` | a plain or a shared endpoint, for calls that wait |
//! | `communicators` | the further ways to a communicator that MPI has |

mod access;
mod communicators;
mod raw;

pub use access::Access;
pub use raw::Raw;
