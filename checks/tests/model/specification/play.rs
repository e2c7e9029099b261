//! A thread's part in a script, and how a job ends.

use std::sync::Arc;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::{Endpoint, Rank};
use shmlink_model::Sim;
use shmlink_model::specification::Pattern;

use super::front::{Front, Patience};
use super::journal::Journal;
use super::player::Player;
use super::script::{Actor, Line, Script, Transfer};

/// Notes the death of a rank, whose stack is then unwound.
struct Obituary(Rank, Journal);

impl Drop for Obituary {
    fn drop(&mut self) {
        self.1.pages().history.departed.extend((!Sim::is_alive()).then_some(self.0));
    }
}

/// Ever longer times to wait for something that must happen. Together they outlast any stalls.
fn backoff() -> impl Iterator<Item = Duration> {
    (0..100).map(|round| Duration::from_micros(16 << (round / 4)))
}

pub fn play(endpoint: Endpoint<Sim>, script: &Arc<Script>, journal: &Journal) {
    let (rank, common) = (endpoint.rank(), Arc::default());
    let _obituary = Obituary(rank, journal.clone());
    let player_of = |thread| {
        let (script, journal, common) = (Arc::clone(script), journal.clone(), Arc::clone(&common));
        let mut rng = ChaCha8Rng::seed_from_u64(!script.seed);
        rng.set_stream(u64::from(rank.0) << 32 | u64::from(thread));
        move |front| Player { me: Actor { rank, thread }, front, rng, script, journal, common }
    };
    let mut first = player_of(0)(Front::new(endpoint, script.fronts[rank.0 as usize]));
    let others = Vec::from_iter((1..script.threads_of(rank)).map(|thread| {
        let player = player_of(thread);
        first.front.spawn(|front| player(front).follow_script())
    }));
    first.follow_script();
    others.into_iter().for_each(|join| join());
    first.drain();
    first.outlast_the_others();
}

impl Player {
    fn follow_script(&mut self) {
        for line in self.script.lines.clone() {
            match line {
                Line::Transfer(transfer) => {
                    if transfer.from == self.me {
                        self.send(transfer);
                    }
                    if transfer.to == self.me && transfer.is_awaited {
                        self.receive_until(transfer);
                    }
                }
                Line::Receive(actor) if actor == self.me => self.receive_anything(),
                Line::Settle(actor) if actor == self.me => {
                    self.settle_sends();
                    self.settle_a_receive(|_| true);
                }
                Line::Sleep(actor, time) if actor == self.me => self.front.sleep(time),
                Line::Fault(actor, kind, steps) if actor == self.me => Sim::arm(kind, steps),
                _ => {}
            }
        }
    }

    /// Receives until the message of `transfer` has come, or its sender is dead.
    fn receive_until(&mut self, transfer: Transfer) {
        for time in backoff() {
            for _ in 0..3 {
                if self.pages().is_received(transfer)
                    || self.pages().history.departed.contains(&transfer.from.rank)
                {
                    return;
                }
                if !self.settle_a_receive(|it| it.accepts(transfer.from.rank, transfer.tag)) {
                    self.receive_for(transfer);
                }
            }
            self.front.sleep(time);
        }
        panic!("this has never come: {transfer:?}");
    }

    /// Ends all requests, and receives until nothing more comes.
    fn drain(&mut self) {
        let (rank, ranks) = (self.me.rank, self.script.ranks());
        for time in backoff() {
            while self.settle_a_receive(|_| true) && self.rng.random_ratio(7, 8) {}
            self.settle_sends();
            if self.common().sends.is_empty() {
                self.pages().have_sent_all.insert(rank);
            }
            let is_all_sent = {
                let pages = self.pages();
                pages.are_all(ranks, &pages.have_sent_all)
            };
            while self.receive_message(Pattern::ANY, Patience::For(time)).message().is_some() {}
            if is_all_sent
                && self.common().receives.is_empty()
                && !self.pages().is_owed_a_message(rank)
            {
                break;
            }
            self.front.sleep(time);
        }
        assert!(self.common().sends.is_empty(), "a send has never ended");
        assert!(self.common().receives.is_empty(), "a receive has never ended");
        for peer in (0..ranks).map(Rank) {
            let counters = self.front.with(|endpoint| endpoint.counters(peer));
            self.pages().counters.push((rank, peer, counters));
        }
        self.pages().history.drained.insert(rank);
    }

    /// A rank that left now would end waits that nothing else does.
    fn outlast_the_others(&mut self) {
        for time in backoff().chain(backoff()) {
            let pages = self.pages();
            if pages.are_all(self.script.ranks(), &pages.history.drained) {
                return;
            }
            drop(pages);
            self.front.sleep(time);
        }
        panic!("another rank has never finished");
    }
}
