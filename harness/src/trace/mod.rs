//! Pictures of a run.

mod event;

pub(crate) use event::{Event, Timeline, What};
