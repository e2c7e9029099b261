//! The last calls of a run, as a sequence diagram.

use std::collections::VecDeque;
use std::rc::Rc;

use shmlink_explain::diagram::{Diagram, Event, Mark, Row};

use crate::finding::{Call, Part};

const MAX_ROWS: usize = 60;

/// The end of a run.
#[derive(Debug, Default)]
pub struct Trace {
    rows: VecDeque<(Rc<Call>, Mark)>,
    dropped: usize,
}

impl Trace {
    pub(crate) fn add(&mut self, call: &Rc<Call>, mark: Mark) {
        if self.rows.len() == MAX_ROWS {
            self.rows.pop_front();
            self.dropped += 1;
        }
        self.rows.push_back((Rc::clone(call), mark));
    }

    /// The calls of `suspects` are red, and `describe` gives the words for any call.
    pub fn diagram(&self, suspects: &[&Part], describe: impl Fn(&Call) -> String) -> Diagram {
        let events = self.rows.iter().zip(self.dropped + 1..).map(|((call, mark), step)| {
            let end = if matches!(mark, Mark::Receive(_)) { "matched: " } else { "" };
            Row::Event(Event {
                rank: call.rank.0,
                time: format!("step {step}"),
                words: format!("{end}{}", describe(call)),
                mark: *mark,
                is_suspect: suspects.iter().any(|part| Rc::ptr_eq(&part.call, call)),
            })
        });
        let gap = (self.dropped > 0).then_some(Row::Gap(self.dropped));
        Diagram { rows: gap.into_iter().chain(events).collect(), ..Diagram::default() }
    }
}
