//! What every picture is drawn from.

use super::Event;
use crate::check::Violation;

/// The events of one run. It displays as the last few that bear on the run's failure.
#[derive(Clone, Debug)]
pub struct Trace {
    pub(crate) title: String,
    /// In order.
    pub(crate) events: Vec<Event>,
    pub(crate) violation: Option<Violation>,
}

impl Trace {
    /// Microseconds since the first event.
    pub(super) fn micros(&self, at: u64) -> f64 {
        at.saturating_sub(self.events.first().map_or(0, |first| first.at)) as f64 / 1e3
    }

    pub(super) fn time_of(&self, event: &Event) -> String {
        format!("{:.1} µs", self.micros(event.at))
    }
}
