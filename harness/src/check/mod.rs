//! The checkers. They see only what goes into the endpoint's public calls and what comes out.
//!
//! | file | job |
//! | --- | --- |
//! | `traffic` | what each message must be, as a function of the seed |
//! | `arrivals` | contents, order and duplicates, as each message arrives |
//! | `errors` | what a failed call means |
//! | `ledger` | what one rank has sent, received and completed |
//! | `judge` | losses, completions, leaks and hangs, from all the ledgers |

mod arrivals;
mod errors;
mod judge;
mod ledger;
#[cfg(all(test, feature = "sim"))]
mod tests;
mod traffic;
mod violation;

pub(crate) use arrivals::Arrivals;
pub(crate) use judge::{Totals, judge};
pub(crate) use ledger::{Doing, Ledger};
pub(crate) use traffic::{Lengths, MessageId, Traffic};
pub(crate) use violation::{Kind, Violation};
