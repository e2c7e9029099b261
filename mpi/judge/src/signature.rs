//! Type signatures: the basic datatypes of some data, in order, without their places.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The name of a basic datatype, such as `MPI_INT`.
pub type Basic = Arc<str>;

/// So many values of one basic datatype.
pub type Run = (Basic, u64);

/// `count` times the runs of one `item`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Signature {
    /// No run is empty.
    pub item: Arc<[Run]>,
    /// How many items there are.
    pub count: u64,
    /// Their size together.
    pub len_bytes: u64,
}

impl Signature {
    /// Why data with this signature cannot go to a buffer with the signature `room`, which may be longer.
    pub fn misfit(&self, room: &Self) -> Option<String> {
        self.first_difference(room).or_else(|| {
            let (len, room) = (self.len_bytes, room.len_bytes);
            (len > room).then(|| format!("{len} bytes do not fit a buffer of {room}"))
        })
    }

    /// The same, where the data must fill the buffer.
    pub fn difference(&self, room: &Self) -> Option<String> {
        self.first_difference(room).or_else(|| {
            let (len, room) = (self.len_bytes, room.len_bytes);
            (len != room).then(|| format!("{len} bytes are sent, and {room} are expected"))
        })
    }

    /// Looks as far as the shorter goes.
    fn first_difference(&self, room: &Self) -> Option<String> {
        if self.item == room.item || self.is_packed() || room.is_packed() {
            return None;
        }
        let (mut ours, mut theirs) = (self.runs(), room.runs());
        let (mut sent, mut taken, mut index) = (ours.next()?, theirs.next()?, 0);
        while sent.0 == taken.0 {
            let step = sent.1.min(taken.1);
            index += step;
            sent = if sent.1 == step { ours.next()? } else { (sent.0, sent.1 - step) };
            taken = if taken.1 == step { theirs.next()? } else { (taken.0, taken.1 - step) };
        }
        Some(format!("value {index} is sent as {}, and received as {}", sent.0, taken.0))
    }

    /// Packed data may be sent or received as anything.
    fn is_packed(&self) -> bool {
        self.item.iter().any(|(basic, _)| &**basic == "MPI_PACKED")
    }

    fn runs(&self) -> impl Iterator<Item = (&str, u64)> {
        let (rounds, factor) = match self.item.len() {
            0 | 1 => (self.count.min(1), self.count),
            _ => (self.count, 1),
        };
        let item = self.item.iter().map(move |(basic, len)| (&**basic, len.saturating_mul(factor)));
        (0..rounds).flat_map(move |_| item.clone())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        match &*self.item {
            [] => write!(f, "no data"),
            [(basic, len)] => write!(f, "{} {basic}", len.saturating_mul(self.count)),
            runs => {
                let shown = runs.iter().take(SHOWN).map(|(basic, len)| format!("{len} {basic}"));
                let more = if runs.len() > SHOWN { ", ..." } else { "" };
                write!(f, "{} of {{{}{more}}}", self.count, Vec::from_iter(shown).join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(count: u64, item: &[(&str, u64)]) -> Signature {
        let len_bytes = 4 * count * item.iter().map(|run| run.1).sum::<u64>();
        let item = item.iter().map(|&(basic, len)| (basic.into(), len)).collect();
        Signature { item, count, len_bytes }
    }

    #[test]
    fn only_the_sequence_of_basic_types_counts() {
        let pairs = of(2, &[("I", 1), ("F", 1)]);
        assert_eq!(of(3, &[("I", 2)]).difference(&of(2, &[("I", 3)])), None);
        assert_eq!(of(1, &[("I", 1), ("F", 1), ("I", 1)]).misfit(&pairs), None);
        assert_eq!(pairs.difference(&of(4, &[("MPI_PACKED", 1)])), None);
        let third = of(1, &[("I", 1), ("F", 2)]).misfit(&pairs);
        assert_eq!(third.unwrap(), "value 2 is sent as F, and received as I");
        assert!(of(1, &[("I", 1)]).difference(&pairs).is_some());
        assert!(pairs.misfit(&of(1, &[("I", 1)])).is_some());
    }
}
