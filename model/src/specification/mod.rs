//! The rules of matching, as a checker of histories.
//!
//! A [`History`] lists the sends and the receives of one communicator, with what became of each.
//! [`History::check`] says whether it breaks a [`Rule`]. The checker knows nothing of how messages
//! travel. It is written to be read, and takes up to the fourth power of a history's length.
//!
//! ```
//! use shmlink::{Rank, Tag};
//! use shmlink_model::specification::{
//!     Call, Delivery, Ending, History, Life, Message, Pattern, Receive, Rule,
//! };
//!
//! let at = |moment| Life::of(Call { entered: moment, returned: moment + 1 });
//! let mut history = History::default();
//! let [_first, second] = [0, 2].map(|moment| {
//!     let message = Message::new(Rank(1), Rank(0), Tag(7), Vec::new(), at(moment));
//!     history.send(Message { delivery: Delivery::Promised, ..message })
//! });
//! let receive = Receive::new(Rank(0), Pattern::ANY, at(4));
//! history.receives.push(Receive { ending: Ending::Received(second), ..receive });
//! assert_eq!(history.check().unwrap_err().rule, Rule::MessageOrder);
//! ```

mod history;
mod rules;

pub use history::{Call, Delivery, Ending, History, Life, Message, MessageId, Pattern, Receive};
pub use rules::{Rule, Violation};
