//! The mailbox makes just those matches that the specification allows.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::Tag;
use shmlink_model::specification::{self as spec, Delivery, Ending, History, Life, MessageId};

use super::{Mailbox, Pair};
use crate::finding::Rank;
use crate::protocol::Pattern;

/// For each receive, the message that it has got.
type Matching = Vec<Option<usize>>;

#[derive(Debug)]
struct Case {
    messages: Vec<(u32, i32)>,
    receives: Vec<Pattern>,
}

impl Case {
    fn random(rng: &mut ChaCha8Rng) -> Self {
        let messages = (0..4).map(|_| (rng.random_range(1..3), rng.random_range(0..2))).collect();
        let receives = (0..3).map(|_| Pattern {
            from: rng.random_bool(0.5).then(|| Rank(rng.random_range(1..3))),
            tag: rng.random_bool(0.5).then(|| rng.random_range(0..2)),
        });
        Self { messages, receives: receives.collect() }
    }

    /// Sends and posts in a random order, and makes random choices until nothing more can match.
    fn play(&self, rng: &mut ChaCha8Rng) -> Matching {
        let (mut mailbox, mut got) = (Mailbox::default(), vec![None; self.receives.len()]);
        let mut join = |mailbox: &mut Mailbox<usize, usize>, pair: Pair| {
            got[mailbox.take_receive(pair.receive).unwrap()] = mailbox.take_message(pair.message);
        };
        let (mut sent, mut posted) = (0, 0);
        for age in 0..(self.messages.len() + self.receives.len()) as u64 {
            let sends = posted == self.receives.len() || rng.random_bool(0.5);
            let forced = if let Some(&(from, tag)) = self.messages.get(sent).filter(|_| sends) {
                sent += 1;
                mailbox.send(age, Rank(from), tag, sent - 1)
            } else {
                posted += 1;
                mailbox.post(age, self.receives[posted - 1], posted - 1)
            };
            forced.into_iter().for_each(|pair| join(&mut mailbox, pair));
            assert_eq!(mailbox.forced(), None);
        }
        loop {
            let open = Vec::from_iter(mailbox.open().flatten());
            let chosen = (!open.is_empty()).then(|| open[rng.random_range(0..open.len())]);
            let Some(pair) = mailbox.forced().or(chosen) else { return got };
            join(&mut mailbox, pair);
        }
    }

    /// Whether the specification allows that every receive gets the message that `matching` says.
    fn is_allowed(&self, matching: &Matching) -> bool {
        let call = |at: usize| spec::Call { entered: 2 * at as u64, returned: 2 * at as u64 + 1 };
        let mut history = History::default();
        for (at, &(from, tag)) in self.messages.iter().enumerate() {
            let (from, to, life) = (shmlink::Rank(from), shmlink::Rank(0), Life::of(call(at)));
            let message = spec::Message::new(from, to, Tag(tag as _), Vec::new(), life);
            history.send(spec::Message { delivery: Delivery::Promised, ..message });
        }
        for (at, (pattern, got)) in self.receives.iter().zip(matching).enumerate() {
            let source = pattern.from.map(|from| shmlink::Rank(from.0));
            let pattern = spec::Pattern { source, tag: pattern.tag.map(|tag| Tag(tag as _)) };
            let life = Life { first: call(10 + at), last: call(20 + at) };
            let ending = got.map_or(Ending::GaveUp, |it| Ending::Received(MessageId(it)));
            let receive = spec::Receive::new(shmlink::Rank(0), pattern, life);
            history.receives.push(spec::Receive { ending, ..receive });
        }
        history.check().is_ok()
    }
}

#[test]
fn the_matches_are_those_that_the_specification_allows() {
    let (mut rng, mut open_cases) = (ChaCha8Rng::seed_from_u64(0), 0);
    for _ in 0..300 {
        let case = Case::random(&mut rng);
        let played = BTreeSet::from_iter((0..100).map(|_| case.play(&mut rng)));
        let is_full = |matching: &Matching| matching.iter().all(Option::is_some);
        let full = BTreeSet::from_iter(played.into_iter().filter(is_full));
        let every = (0..64).map(|it| vec![Some(it % 4), Some(it / 4 % 4), Some(it / 16)]);
        assert_eq!(full, every.filter(|it| case.is_allowed(it)).collect(), "{case:?}");
        open_cases += usize::from(full.len() > 1);
    }
    assert!(open_cases > 50, "only {open_cases} cases had a choice");
}
