//! The events before a failure, as a sequence diagram.

use shmlink::{Instant, Rank};
use shmlink_explain::diagram::{self, Diagram, Mark, Message, Row};

use super::{Event, What};

/// `circumstances` go above the diagram, and `failure` below it.
pub(super) fn draw(
    circumstances: Vec<String>,
    events: &[&Event],
    (failure, blamed): (&str, Option<Rank>),
) -> String {
    let (rows, failure) = (events.iter().copied().map(row_of).collect(), Some(failure.to_owned()));
    Diagram { heading: circumstances, rows, failure, blamed: blamed.map(|rank| rank.0) }.to_svg()
}

fn row_of(event: &Event) -> Row {
    let rank = event.rank.0;
    let mark = match event.what {
        What::Sending { to, number, .. } => Mark::Send(Message { from: rank, to: to.0, number }),
        What::Arrived { from, number, .. } => {
            Mark::Receive(Message { from: from.0, to: rank, number })
        }
        _ => Mark::Dot,
    };
    let is_suspect = matches!(
        event.what,
        What::Fault(_)
            | What::Unsynced(_)
            | What::Restarted
            | What::Held { .. }
            | What::Atomic { is_stale: true, .. }
    );
    let time = format!("{:.3?}", event.time - Instant::default());
    Row::Event(diagram::Event { rank, time, words: event.words(), mark, is_suspect })
}
