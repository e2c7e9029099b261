//! Contents, order and duplicates.

use std::collections::BTreeSet;

use shmlink::{Rank, Tag};

use super::{Kind, MessageId, Traffic, Violation};

/// How far from the expected message to look for the one that came instead.
const SEARCH_DISTANCE: u64 = 256;

/// Which of one sender's messages have been received. Receiving by tag leaves holes.
#[derive(Clone, Default)]
struct Received {
    all_before: u64,
    later: BTreeSet<u64>,
}

/// Checks each message that one rank receives.
pub(crate) struct Arrivals {
    traffic: Traffic,
    rank: Rank,
    senders: Vec<Received>,
}

impl Arrivals {
    pub(crate) fn new(traffic: Traffic, rank: Rank, size: u32) -> Self {
        Self { traffic, rank, senders: vec![Received::default(); size as usize] }
    }

    /// The messages from `from` that have not been received, in order and without end.
    pub(crate) fn awaited(&self, from: Rank) -> impl Iterator<Item = MessageId> {
        let Received { all_before, later } = &self.senders[from.0 as usize];
        let numbers = (*all_before..).filter(|number| !later.contains(number));
        numbers.map(move |number| MessageId { from: from.0, to: self.rank.0, number })
    }

    /// What a receive must give: the earliest message that it matches.
    pub(crate) fn expected(&self, from: Rank, wanted: Option<Tag>) -> MessageId {
        let matches = |&id: &MessageId| wanted.is_none_or(|tag| self.traffic.tag(id) == tag);
        self.awaited(from).find(matches).expect("only the traffic's tags are asked for")
    }

    /// Takes a message that a receive for the tag `wanted`, or for any, has given.
    pub(crate) fn check(
        &mut self,
        wanted: Option<Tag>,
        from: Rank,
        tag: Tag,
        bytes: &[u8],
    ) -> Result<MessageId, Violation> {
        if from.0 as usize >= self.senders.len() {
            let text = format!("rank {} got a message from rank {from}, which is none", self.rank);
            return Err(Violation::new(Kind::Damaged, self.rank, text));
        }
        let expected = self.expected(from, wanted);
        if !self.traffic.is(expected, tag, bytes) {
            return Err(self.diagnose(expected, tag, bytes));
        }
        let Received { all_before, later } = &mut self.senders[from.0 as usize];
        if expected.number == *all_before {
            *all_before += 1;
            while later.remove(all_before) {
                *all_before += 1;
            }
        } else {
            later.insert(expected.number);
        }
        Ok(expected)
    }

    fn diagnose(&self, expected: MessageId, tag: Tag, bytes: &[u8]) -> Violation {
        let (right_tag, right_len) = (self.traffic.tag(expected), self.traffic.len(expected));
        let mut differences = self.traffic.differences(expected, bytes);
        let (first, more) = (differences.next(), differences.count());
        // A message of a byte or two can pass for another by chance, so a flip is suspected first.
        let is_flip = bytes.len() == right_len && more == 0 && first.is_some_and(|d| d.1 == !d.2);
        let neighbours = (1..=SEARCH_DISTANCE)
            .flat_map(|by| [expected.number.checked_add(by), expected.number.checked_sub(by)]);
        let mut neighbours = neighbours.flatten().map(|number| MessageId { number, ..expected });
        if let Some(other) = neighbours.find(|&id| !is_flip && self.traffic.is(id, tag, bytes)) {
            let Received { all_before, later } = &self.senders[expected.from as usize];
            return if other.number < *all_before || later.contains(&other.number) {
                Violation::of(other, Kind::Duplicate, "arrived a second time")
            } else {
                let text = format!("did not arrive: message {} came in its place", other.number);
                Violation::of(expected, Kind::Lost, text)
            };
        }
        let text = match first {
            _ if bytes.len() != right_len => format!("has {} bytes, not {right_len}", bytes.len()),
            None => format!("has tag {tag}, not {right_tag}"),
            Some((at, is, right)) => {
                let more = if more > 0 {
                    format!(", and {more} more wrong bytes")
                } else {
                    <_>::default()
                };
                format!("has {is:#04x} for {right:#04x} at byte {at} of {right_len}{more}")
            }
        };
        Violation::of(expected, Kind::Damaged, text)
    }
}
