//! Runs for `link.pml`: two simulated meshes, which make random calls, one call at a time.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::config::Settings;
use shmlink::layout::{AckStatus, Farewell, Header, Kind, Packet, Terms};
use shmlink::link::{Body, Look, Mesh, Roll, Sink, Token, Verdict};
use shmlink::platform::{Host, Note, PostOutcome, Site};
use shmlink::{Cause, Instant, Rank};
use shmlink_model::{Sim, SimHost, Step, What};
use shmlink_proofs::spin::{Event, Model};

use crate::simulated::{history, mark, marked, pair};
use crate::{assert_follows, assert_twins_stray};

/// The model's outcomes of a dial or a post.
const THROUGH: u32 = 0;
const NOBODY: u32 = 1;
const BUSY: u32 = 2;
const MARKS: &[&str] = &["WATCHES", "CONNECTS", "CLOSES", "DIES", "STANDS", "RESTS", "RECEIVES"];

const RUNS: u64 = 1000;
const CALLS: usize = 30;

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Watch,
    Connect,
    Send,
    /// A poll at which events and retries are due.
    Poll,
    /// A poll at which they are not.
    Glance,
    /// All that goes with a sleep, but the sleep.
    Nap,
    Close,
    Die,
}

/// Who makes which call, in order. A rank that has left makes none, and only the first may die.
fn script(seed: u64) -> Vec<(u32, Call)> {
    use Call::*;
    let (rng, mut ranks) = (&mut ChaCha8Rng::seed_from_u64(seed), vec![0, 1]);
    let next = |_| {
        let rank = *ranks.choose(rng)?;
        if !rng.random_ratio(1, 20) {
            return Some((rank, *[Watch, Connect, Send, Poll, Poll, Glance, Nap].choose(rng)?));
        }
        ranks.retain(|&other| other != rank);
        Some((rank, if !ranks.is_empty() && rng.random() { Die } else { Close }))
    };
    (0..CALLS).map_while(next).collect()
}

/// What a mesh has said of its link.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Unlinked = 0,
    Up = 1,
    Down = 2,
}

impl Sink for Standing {
    fn up(&mut self, _: Rank, _: Terms) {
        *self = Self::Up;
    }

    fn frame(&mut self, _: Rank, _: Header, _: &mut dyn Body) -> Verdict {
        mark("RECEIVES", 0);
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, _: Rank, _: Token, _: AckStatus) {}

    fn down(&mut self, _: Rank, _: Cause) {
        *self = Self::Down;
    }

    fn is_satisfied(&self) -> bool {
        false
    }
}

struct End {
    mesh: Mesh<SimHost>,
    peer: Rank,
    standing: Standing,
    has_sent: bool,
}

impl End {
    fn join(rank: Rank, host: &SimHost) -> Self {
        let roll = Roll { job: "pair".to_owned(), rank, size: 2, locals: vec![Rank(0), Rank(1)] };
        let membership = roll.call(host, false, Duration::from_secs(60)).unwrap();
        let mesh = Mesh::new(host, membership, &Settings::default()).unwrap();
        Self { mesh, peer: Rank(1 - rank.0), standing: Standing::Unlinked, has_sent: false }
    }

    fn poll(&mut self, now: Instant, look: Look) {
        self.mesh.poll(now, look, &mut self.standing);
        mark("STANDS", self.standing as u32);
    }

    fn make(&mut self, call: Call) {
        let later = Sim::now() + Duration::from_secs(1);
        match call {
            Call::Watch => {
                mark("WATCHES", 0);
                self.mesh.watch(self.peer);
            }
            Call::Connect => {
                mark("CONNECTS", 0);
                self.mesh.connect(self.peer);
            }
            Call::Send if self.has_sent => {}
            Call::Send => {
                let sent = self.mesh.send(self.peer, Header::of(Kind::WHOLE), b"last", None);
                self.has_sent = sent.has_gone();
            }
            Call::Poll => self.poll(later, Look::Woken),
            Call::Glance => self.poll(Instant::default(), Look::Quick),
            Call::Nap => {
                self.mesh.arm();
                self.poll(later, Look::Woken);
                if self.mesh.alarm() == Instant::NEVER {
                    mark("RESTS", 0);
                }
                self.mesh.disarm();
                self.poll(later, Look::Woken);
            }
            Call::Close => {
                mark("CLOSES", 0);
                self.mesh.close(Farewell::Exited);
            }
            Call::Die => mark("DIES", 0),
        }
    }
}

/// `done` counts the two joins, and then the calls that have been made.
fn play(rank: Rank, host: &SimHost, script: &[(u32, Call)], done: &AtomicUsize) {
    let await_calls = |calls: usize| {
        while done.load(Relaxed) < 2 + calls {
            host.relax();
        }
    };
    let mut end = End::join(rank, host);
    mark("STANDS", end.standing as u32);
    done.fetch_add(1, Relaxed);
    for (place, &(_, call)) in script.iter().enumerate().filter(|(_, (who, _))| *who == rank.0) {
        await_calls(place);
        end.make(call);
        done.fetch_add(1, Relaxed);
        if call == Call::Die {
            Sim::crash();
        }
    }
    await_calls(script.len());
}

fn event_of(what: &What) -> Option<(&'static str, u32)> {
    let step = match what {
        What::Mark(text) => return Some(marked(text, MARKS)),
        What::Step(step) => step,
        _ => return None,
    };
    Some(match step {
        Step::Dial => ("DIALS", THROUGH),
        Step::DialAbsent => ("DIALS", NOBODY),
        Step::DialBusy => ("DIALS", BUSY),
        Step::Post(packet, outcome) => {
            let kind = match Packet::decode(packet) {
                Ok(Packet::Hello(_)) => "POSTS_HELLO",
                Ok(Packet::Greeting(_)) => "POSTS_GREETING",
                Ok(Packet::Refusal(_)) => "POSTS_REFUSAL",
                other => panic!("the model posts no {other:?}"),
            };
            match outcome {
                PostOutcome::Sent => (kind, THROUGH),
                PostOutcome::HungUp => (kind, NOBODY),
                PostOutcome::Busy | PostOutcome::Awaited => (kind, BUSY),
            }
        }
        Step::FetchPacket(packet) => match Packet::decode(packet) {
            Ok(Packet::Hello(_)) => ("FETCHES_HELLO", 0),
            Ok(Packet::Greeting(_)) => ("FETCHES_GREETING", 0),
            other => panic!("in the model, no live rank gets {other:?}"),
        },
        Step::FetchHungUp => ("FINDS_HANG_UP", 0),
        Step::Store(Site::SlotPublish, _) => ("SENDS", 0),
        Step::Load(Site::SlotPoll, _) => ("LOOKS", 0),
        Step::Store(Site::FarewellPublish, _) => ("SAYS_FAREWELL", 0),
        Step::Load(Site::FarewellRead, word) => ("READS_FAREWELL", (*word != 0).into()),
        _ => return None,
    })
}

fn record(seed: u64) -> Vec<Event> {
    let (script, done) = (script(seed), AtomicUsize::new(0));
    let run = pair("").run_hosts(seed, move |rank, host| play(rank, &host, &script, &done));
    let (mut events, mut is_draining, mut was_busy) = (Vec::new(), [false; 2], [false; 2]);
    for (rank, what) in history(&run) {
        // The model has no link that is draining, as one is until the end of the poll that ends it.
        let is_draining = &mut is_draining[rank as usize];
        match what {
            What::Note(Note::LinkDown(_)) => *is_draining = true,
            What::Mark(_) => *is_draining = false,
            _ => {}
        }
        let Some((kind, value)) = event_of(what).filter(|_| !*is_draining) else { continue };
        // A rank's second answer of "busy" is beyond the model's bounds.
        let is_busy = matches!((kind, value), ("DIALS" | "POSTS_GREETING", BUSY));
        if is_busy && std::mem::replace(&mut was_busy[rank as usize], true) {
            break;
        }
        events.push(Event { rank, kind, value });
    }
    events
}

#[test]
#[ignore = "needs spin and gcc"]
fn the_model_follows_the_code_and_its_twins_do_not() {
    let (model, runs) = (Model::named("link"), Vec::from_iter((0..RUNS).map(record)));
    assert_follows(&model, "AS_SHIPPED", &runs);
    assert_twins_stray(&model, &runs);
}
