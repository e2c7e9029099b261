//! How often the rare paths ran.

use std::mem::discriminant;

use shmlink::platform::Note;

/// How many notes of each kind the core has made.
#[derive(Clone, Debug, Default)]
pub struct Coverage(Vec<(Note, u64)>);

impl Coverage {
    pub(super) fn add(&mut self, note: Note, times: u64) {
        match self.0.iter_mut().find(|(kind, _)| discriminant(kind) == discriminant(&note)) {
            Some((_, count)) => *count += times,
            None => self.0.push((note, times)),
        }
    }

    /// How many notes were of the same kind as `note`, whatever rank or wait they named.
    #[doc(hidden)]
    pub fn count(&self, note: Note) -> u64 {
        let found = self.0.iter().find(|(kind, _)| discriminant(kind) == discriminant(&note));
        found.map_or(0, |&(_, count)| count)
    }

    /// The kinds that occurred, in the order of their names, such as `fifo-full`.
    pub fn iter(&self) -> impl Iterator<Item = (String, u64)> + use<> {
        let mut named: Vec<_> = self.0.iter().map(|&(note, count)| (note.name(), count)).collect();
        named.sort();
        named.into_iter()
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(note, times)| self.add(note, times));
    }
}
