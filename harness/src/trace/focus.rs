//! Which few events explain a failure.

use std::collections::{BTreeMap, BTreeSet};

use super::event::ENDS_LINK;
use super::{Event, Trace, What};
use crate::check::{Kind, Violation};
use crate::inject::Fault;

const MAX_RANKS: usize = 6;

pub(super) enum Row<'a> {
    Event(&'a Event),
    /// So many events are left out.
    Gap(usize),
}

impl<'a> Row<'a> {
    pub(super) fn event(&self) -> Option<&'a Event> {
        if let Self::Event(event) = self { Some(event) } else { None }
    }
}

/// The `last` events of the ranks concerned, and those that caused the failure, however early.
pub(super) fn rows(trace: &Trace, last: usize) -> Vec<Row<'_>> {
    let violation = trace.violation.as_ref();
    // A run that passed is shown up to its last message, mark or fault, after which it only tears down.
    let is_routine = |event: &&Event| {
        matches!(
            event.what,
            What::Note { .. } | What::Sleep(_) | What::Woke | What::Rang { .. } | What::Exited
        )
    };
    let last_news = trace.events.iter().rfind(|event| !is_routine(event)).map(|event| event.at);
    let end = violation.map(|violation| violation.at).or(last_news).unwrap_or(u64::MAX);
    let before = &trace.events[..trace.events.partition_point(|event| event.at <= end)];
    let ranks = concerned(before, violation);
    let events = without_routine(before.iter().filter(|event| {
        ranks.contains(&event.rank) && event.what.peer().is_none_or(|peer| ranks.contains(&peer))
    }));
    let is_teardown = |event: &Event| match &event.what {
        What::Note { text, .. } => text.starts_with(ENDS_LINK),
        what => *what == What::Exited,
    };
    let events =
        Vec::from_iter(events.into_iter().filter(|e| violation.is_some() || !is_teardown(e)));
    let causes = violation.map(|violation| causes(&events, violation)).unwrap_or_default();
    let mut rows = Vec::new();
    for (place, event) in events.iter().enumerate() {
        match rows.last_mut() {
            _ if place + last >= events.len() || causes.contains(&place) => {
                rows.push(Row::Event(event))
            }
            Some(Row::Gap(count)) => *count += 1,
            _ => rows.push(Row::Gap(1)),
        }
    }
    rows
}

/// The two ends of the link at fault, or else the ranks that were busy last.
fn concerned(events: &[Event], violation: Option<&Violation>) -> BTreeSet<u32> {
    if let Some(&Violation { rank, peer: Some(peer), .. }) = violation {
        return [rank, peer].into();
    }
    let mut ranks: BTreeSet<_> = violation.iter().map(|violation| violation.rank).collect();
    for event in events.iter().rev() {
        ranks.extend((ranks.len() < MAX_RANKS).then_some(event.rank));
    }
    ranks
}

/// Drops the sleeps that ended, the waking, and each note but the last of its kind.
fn without_routine<'a>(events: impl Iterator<Item = &'a Event> + Clone) -> Vec<&'a Event> {
    let latest: BTreeMap<_, _> = events.clone().map(|event| (event.rank, event)).collect();
    let notes = events.clone().filter_map(|event| match &event.what {
        What::Note { text, .. } => Some(((event.rank, text), event)),
        _ => None,
    });
    let notes: BTreeMap<_, _> = notes.collect();
    let is_telling = |event: &&Event| match &event.what {
        What::Note { text, .. } => std::ptr::eq(notes[&(event.rank, text)], *event),
        What::Sleep(_) => std::ptr::eq(latest[&event.rank], *event),
        What::Woke | What::Rang { .. } => false,
        _ => true,
    };
    events.filter(is_telling).collect()
}

/// The places of the message's send, of the first fault from then on, and of any kill.
fn causes(events: &[&Event], violation: &Violation) -> BTreeSet<usize> {
    let is_send = |event: &&Event| matches!(event.what, What::Send { id, .. } if Some(id) == violation.message);
    let send = events.iter().position(is_send);
    let is_harm = |event: &&Event| match event.what {
        What::Fault { to, fault, .. } => {
            let is_on_its_way =
                violation.message.is_none_or(|id| (id.from, id.to) == (event.rank, to));
            is_on_its_way && !matches!(fault, Fault::Delay(_)) && violation.kind != Kind::Race
        }
        _ => false,
    };
    let from_send = send.and_then(|send| Some(send + events[send..].iter().position(is_harm)?));
    let harm = from_send.or_else(|| events.iter().position(is_harm));
    let kill = events.iter().position(|event| event.what == What::Killed);
    [send, harm, kill].into_iter().flatten().collect()
}
