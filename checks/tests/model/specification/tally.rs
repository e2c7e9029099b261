//! Which paths the jobs have taken, as their histories and the public counters show.

use std::collections::BTreeSet;

use shmlink_model::specification::{Delivery, Ending};

use super::journal::Pages;
use super::script::{FrontKind, LENGTHS, Route, Rules, Script};

/// Something that has happened in some job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sight {
    /// A message of this class of [`LENGTHS`] was received from another rank.
    FromAnother(FrontKind, usize),
    FromItself(FrontKind),
    Probed(FrontKind),
    TooSmall(FrontKind),
    Truncated(FrontKind),
    PutBack(FrontKind),
    GaveUp(FrontKind),
    Abandoned(FrontKind),
    PeerGone,
    Withdrawn,
    Synchronous,
    SendThatWaited,
    Fragments,
    SingleCopy,
    /// Messages that are long enough for a single copy came from a peer, and none by it.
    NoSingleCopy,
}

#[derive(Default)]
pub struct Tally(BTreeSet<Sight>);

impl Tally {
    pub fn add(&mut self, script: &Script, pages: &Pages) {
        let Pages { history, counters, has_seen_fragments, .. } = pages;
        let mut see = |sight, is_seen: bool| _ = is_seen && self.0.insert(sight);
        for receive in history.receives.iter().filter(|it| !history.departed.contains(&it.rank)) {
            let front = script.fronts[receive.rank.0 as usize];
            let sight = match receive.ending {
                Ending::Received(id) if receive.after.len() < history[id].bytes.len() => {
                    Sight::Truncated(front)
                }
                Ending::Received(id) if history[id].from == receive.rank => {
                    Sight::FromItself(front)
                }
                Ending::Received(id) => Sight::FromAnother(front, class_of(&history[id].bytes)),
                Ending::Probed(_) => Sight::Probed(front),
                Ending::TooSmall(_) => Sight::TooSmall(front),
                Ending::PutBack(_) => Sight::PutBack(front),
                Ending::GaveUp => Sight::GaveUp(front),
                Ending::Abandoned => Sight::Abandoned(front),
                Ending::CutOff(_) | Ending::PeerGone(_) => Sight::PeerGone,
            };
            see(sight, true);
        }
        for message in &history.messages {
            see(Sight::Withdrawn, message.delivery == Delivery::Withdrawn);
            see(
                Sight::Synchronous,
                message.is_synchronous && message.delivery == Delivery::Promised,
            );
        }
        see(Sight::Fragments, *has_seen_fragments);
        for &(rank, peer, counters) in counters.iter().filter(|(rank, peer, _)| rank != peer) {
            let has_got_long = history.sent().any(|(id, message)| {
                (message.from, message.to, class_of(&message.bytes))
                    == (peer, rank, LENGTHS.len() - 1)
                    && history.is_received(id)
            });
            see(Sight::SendThatWaited, counters.waits > 0);
            see(Sight::SingleCopy, counters.single_copies_received > 0);
            see(Sight::NoSingleCopy, has_got_long && counters.single_copies_received == 0);
        }
    }

    pub fn assert_covers(&self, route: Route, rules: Rules) {
        use Sight::*;
        let mut wanted = vec![PeerGone, Withdrawn, Synchronous, SendThatWaited, NoSingleCopy];
        for &front in rules.fronts() {
            wanted.extend((0..LENGTHS.len()).map(|class| FromAnother(front, class)));
            wanted.extend([FromItself, Probed, GaveUp].map(|it| it(front)));
            match rules {
                Rules::Rust => wanted.extend([TooSmall, PutBack, Abandoned].map(|it| it(front))),
                Rules::Mpi => wanted.push(Truncated(front)),
            }
        }
        match route {
            Route::SingleCopy => wanted.extend([Fragments, SingleCopy]),
            Route::Fragments => wanted.push(Fragments),
            Route::Reliable | Route::Network => {}
        }
        wanted.retain(|sight| !self.0.contains(sight));
        assert_eq!(wanted, [], "no job has shown these");
        if matches!(route, Route::Fragments | Route::Reliable) {
            assert!(!self.0.contains(&SingleCopy), "this route has no single copy");
        }
    }
}

fn class_of(bytes: &[u8]) -> usize {
    LENGTHS.iter().position(|class| class.contains(&bytes.len())).unwrap()
}
