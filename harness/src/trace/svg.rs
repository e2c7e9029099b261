//! A trace as a sequence diagram.

use shmlink_explain::diagram::{self, Diagram, Mark, Message};

use super::focus::{self, Row};
use super::{Event, Trace, What};
use crate::check::MessageId;
use crate::inject::Fault;

const EVENTS: usize = 24;

pub(super) fn render(trace: &Trace) -> String {
    let violation = trace.violation.as_ref();
    let blamed = violation.and_then(|violation| violation.message);
    let row = |row| match row {
        Row::Gap(count) => diagram::Row::Gap(count),
        Row::Event(event) => diagram::Row::Event(diagram::Event {
            rank: event.rank,
            time: trace.time_of(event),
            words: event.to_string(),
            mark: mark_of(event),
            is_suspect: blamed.is_some_and(|id| event.what.sends(id)),
        }),
    };
    let diagram = Diagram {
        heading: vec![trace.title.clone()],
        rows: focus::rows(trace, EVENTS).into_iter().map(row).collect(),
        failure: violation.map(ToString::to_string),
        blamed: violation.map(|violation| violation.rank),
    };
    diagram.to_svg()
}

fn mark_of(event: &Event) -> Mark {
    let message = |MessageId { from, to, number }| Message { from, to, number };
    match event.what {
        What::Send { id, .. } => Mark::Send(message(id)),
        What::Receive { id, .. } => Mark::Receive(message(id)),
        What::Fault { to, fault, .. } => {
            let goes_on = matches!(fault, Fault::Flip(_));
            Mark::Fault { to, message: event.strikes().map(message), goes_on }
        }
        What::Killed => Mark::Killed,
        _ => Mark::Dot,
    }
}
