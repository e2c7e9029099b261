//! Every way to send against every way to receive, with settings and faults drawn from the seed.
//!
//! All ranks follow one script in its order, so no correct transport can deadlock on it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::platform::Note;
use shmlink::{Endpoint, Error, Rank, Tag};
use shmlink_model::{Coverage, FaultKind, Outcome, Sim, Simulation};

use crate::support::{body, config, seeds};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sending {
    Blocking,
    Impatient,
    Trying,
    Started,
    Lent,
}

#[derive(Clone, Copy, Debug)]
enum Receiving {
    Blocking,
    Impatient,
    Trying,
    Probing,
    Into,
    IntoImpatient,
    IntoTooSmall,
}

#[derive(Clone, Copy, Debug)]
struct Transfer {
    /// Its place in the script, and its tag.
    index: usize,
    from: Rank,
    to: Rank,
    len: usize,
    sending: Sending,
    receiving: Receiving,
    source: Option<Rank>,
    tag: Option<Tag>,
}

#[derive(Clone, Copy, Debug)]
enum Line {
    Transfer(Transfer),
    Sleep(Rank, Duration),
    Barrier,
}

#[derive(Debug)]
struct Script {
    ranks: u32,
    settings: String,
    lines: Vec<Line>,
    /// Each strikes its rank after so many steps.
    faults: Vec<(Rank, FaultKind, u64)>,
    victim: Option<Rank>,
    /// The transfers whose senders were told that they can be received, and those that were not.
    promised: Mutex<BTreeSet<usize>>,
    missed: Mutex<BTreeSet<usize>>,
}

impl Script {
    fn draw(seed: u64) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let ranks = *[2, 2, 3, 4, 7].choose(rng).unwrap();
        let choices: [(&str, &[&str]); 11] = [
            ("fifo_size", &["1", "2", "3", "8", "128"]),
            ("fifo_lazy_free", &["1", "120"]),
            ("eager_limit", &["64", "4k"]),
            ("max_frag_size", &["64", "256"]),
            ("free_list_max", &["1", "2", "256"]),
            ("max_in_flight", &["2", "256"]),
            ("max_unmatched", &["1k", "4k", "64M"]),
            ("max_loan_memory", &["4k", "1G"]),
            ("add_procs_cutoff", &["0", "16"]),
            ("single_copy_min", &["49", "257", "64k"]),
            ("reliable", &["off", "off", "off", "on"]),
        ];
        let settings =
            choices.map(|(name, values)| format!("{name}={}", values.choose(rng).unwrap()));
        let any_rank = |rng: &mut ChaCha8Rng| Rank(rng.random_range(0..ranks));
        let any_time =
            |rng: &mut ChaCha8Rng| Duration::from_micros(1 << rng.random_range(4..15u32));
        let victim = rng.random_ratio(1, 3).then(|| any_rank(rng));
        let mut faults = Vec::from_iter(victim.map(|victim| (victim, FaultKind::Kill)));
        faults.extend(
            (0..rng.random_range(0..6u8)).map(|_| (any_rank(rng), FaultKind::Stall(any_time(rng)))),
        );
        let faults =
            faults.into_iter().map(|(rank, kind)| (rank, kind, rng.random_range(0..800))).collect();
        let lines =
            (0..rng.random_range(1..40u8).into()).map(|index| match rng.random_range(0..16u8) {
                0 => Line::Barrier,
                1 | 2 => Line::Sleep(any_rank(rng), any_time(rng)),
                _ => {
                    Line::Transfer(Transfer::draw(index, any_rank(rng), any_rank(rng), victim, rng))
                }
            });
        let (promised, missed) = Default::default();
        Self {
            ranks,
            settings: settings.join(" "),
            lines: lines.collect(),
            faults,
            victim,
            promised,
            missed,
        }
    }

    fn play(self: &Arc<Self>, mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
        let me = endpoint.rank();
        for &(_, kind, steps) in self.faults.iter().filter(|(rank, ..)| *rank == me) {
            Sim::arm(kind, steps);
        }
        for &line in &self.lines {
            match line {
                Line::Sleep(rank, duration) if rank == me => endpoint.sleep(duration)?,
                Line::Sleep(..) => {}
                // A rank that has found it broken may leave before another hears why.
                Line::Barrier => match endpoint.barrier() {
                    Err(Error::PeerGone { .. }) if self.victim.is_some() => {}
                    outcome => outcome?,
                },
                Line::Transfer(transfer) => {
                    if transfer.from == me {
                        self.forgive(self.send(&mut endpoint, transfer), transfer.to)?;
                    }
                    if transfer.to == me {
                        let received = self.receive(&mut endpoint, transfer);
                        self.missed
                            .lock()
                            .unwrap()
                            .extend(received.is_err().then_some(transfer.index));
                        self.forgive(received, transfer.from)?;
                    }
                }
            }
        }
        endpoint.finalize()
    }

    fn forgive(&self, outcome: Result<(), Error>, peer: Rank) -> Result<(), Error> {
        match outcome {
            Err(Error::PeerGone { rank, .. }) if rank == peer && Some(rank) == self.victim => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn send(
        self: &Arc<Self>,
        endpoint: &mut Endpoint<Sim>,
        transfer: Transfer,
    ) -> Result<(), Error> {
        let Transfer { index, to, len, sending, .. } = transfer;
        let (tag, bytes, script) = (Tag(index as u32), body(index, len), Arc::clone(self));
        let promise = move || _ = script.promised.lock().unwrap().insert(index);
        match sending {
            Sending::Blocking => endpoint.send(to, tag, &bytes)?,
            // In the end it waits, or it could keep giving up just before its receiver looks.
            Sending::Impatient => retry(|limit| match limit.as_millis() {
                ..10 => endpoint.send_timeout(to, tag, &bytes, limit),
                _ => endpoint.send(to, tag, &bytes),
            })?,
            Sending::Trying => retry(|pause| {
                endpoint.try_send(to, tag, &bytes).inspect_err(|_| endpoint.sleep(pause).unwrap())
            })?,
            Sending::Started => {
                return endpoint
                    .start_send(to, tag, bytes, move |sent| sent.map_or((), |()| promise()));
            }
            Sending::Lent => {
                let mut loan = endpoint.loan(len)?;
                loan.copy_from_slice(&bytes);
                endpoint.send_loan(to, tag, loan)?;
            }
        }
        if self.settings.contains("reliable=on") && Some(endpoint.rank()) == self.victim {
            endpoint.flush()?;
        }
        promise();
        Ok(())
    }

    fn receive(&self, endpoint: &mut Endpoint<Sim>, transfer: Transfer) -> Result<(), Error> {
        let Transfer { index, from, len, receiving, source, tag, .. } = transfer;
        let mut buffer = vec![0; len + 1];
        let of_message =
            |message: shmlink::Message| (message.source(), message.tag(), message.to_vec());
        let mut attempt = |limit| {
            let status = match receiving {
                Receiving::Blocking => return endpoint.recv(source, tag).map(of_message),
                Receiving::Impatient => {
                    return endpoint.recv_timeout(source, tag, limit).map(of_message);
                }
                Receiving::Trying => {
                    let message = endpoint.try_recv(source, tag).map(of_message);
                    return message.inspect_err(|_| endpoint.sleep(limit).unwrap());
                }
                Receiving::Probing => {
                    assert_eq!(endpoint.probe(source, tag)?.len(), len);
                    match endpoint.try_recv_into(source, tag, &mut buffer) {
                        // A probe knows a message that is not one frame from its announcement.
                        Err(Error::WouldBlock) => endpoint.recv_into(source, tag, &mut buffer)?,
                        outcome => outcome?,
                    }
                }
                Receiving::IntoImpatient => {
                    endpoint.recv_into_timeout(source, tag, &mut buffer, limit)?
                }
                Receiving::IntoTooSmall if len > 0 => {
                    match endpoint.recv_into(source, tag, &mut buffer[..len - 1]).unwrap_err() {
                        Error::BufferTooSmall { needed, .. } => assert_eq!(needed, len),
                        error => return Err(error),
                    }
                    endpoint.recv_into(source, tag, &mut buffer)?
                }
                _ => endpoint.recv_into(source, tag, &mut buffer)?,
            };
            Ok((status.source(), status.tag(), buffer[..status.len()].to_vec()))
        };
        let received = match retry(&mut attempt) {
            // A receive from any source reports each crash once.
            Err(Error::PeerGone { .. }) if source.is_none() => retry(attempt)?,
            outcome => outcome?,
        };
        assert_eq!(received, (from, Tag(index as u32), body(index, len)));
        Ok(())
    }
}

impl Transfer {
    fn draw(
        index: usize,
        from: Rank,
        to: Rank,
        victim: Option<Rank>,
        rng: &mut ChaCha8Rng,
    ) -> Self {
        use {Receiving as R, Sending as S};
        let len = *[0, 8, 48, 49, 64, 65, 108, 109, 256, 257, 700, 1500].choose(rng).unwrap();
        let sending =
            match *[S::Blocking, S::Impatient, S::Trying, S::Started, S::Lent].choose(rng).unwrap()
            {
                // It cannot receive while it waits for its own leave.
                _ if from == to && len > 700 => S::Started,
                S::Trying if len > 48 => S::Blocking,
                sending => sending,
            };
        let receivings = [
            R::Blocking,
            R::Impatient,
            R::Trying,
            R::Probing,
            R::Into,
            R::IntoImpatient,
            R::IntoTooSmall,
        ];
        let receiving = *receivings.choose(rng).unwrap();
        let (source, tag) = match rng.random_range(0..3u8) {
            0 if Some(from) != victim => (None, Some(Tag(index as u32))),
            1 => (Some(from), None),
            _ => (Some(from), Some(Tag(index as u32))),
        };
        Self { index, from, to, len, sending, receiving, source, tag }
    }
}

/// Tries with an ever longer timeout.
fn retry<T>(mut attempt: impl FnMut(Duration) -> Result<T, Error>) -> Result<T, Error> {
    let is_late = |outcome: &_| matches!(outcome, Err(Error::Timeout | Error::WouldBlock));
    let mut outcomes = (0..30).map(|round| attempt(Duration::from_micros(1 << round)));
    outcomes.find(|outcome| !is_late(outcome)).unwrap_or(Err(Error::Timeout))
}

#[test]
fn any_send_meets_any_receive_whole_once_and_in_order() {
    check_scripts(seeds(600));
}

#[test]
#[ignore = "a deep run, which .ci/run makes"]
fn deep_further_scripts_pass_too() {
    check_scripts(seeds(600).end..seeds(2000).end);
}

fn check_scripts(seeds: std::ops::Range<u64>) {
    let mut coverage = Coverage::default();
    let replayed = std::env::var("SHMLINK_TEST_SEED").ok().and_then(|seed| seed.parse().ok());
    for seed in replayed.map_or(seeds, |seed: u64| seed..seed + 1) {
        let script = Arc::new(Script::draw(seed));
        let simulation = Simulation::new(script.ranks).config(config(&script.settings));
        let player = Arc::clone(&script);
        if replayed.is_some() {
            println!("{script:?}");
        }
        let summary = simulation.seeds(seed..seed + 1).check_with(
            move |endpoint| player.play(endpoint),
            |run| {
                let is_fine =
                    |outcome: &_| matches!(outcome, Outcome::Returned(Ok(())) | Outcome::Killed);
                assert!(run.outcomes.iter().all(is_fine), "{:?}", run.outcomes);
                let (promised, missed) =
                    (script.promised.lock().unwrap(), script.missed.lock().unwrap());
                assert_eq!(promised.intersection(&missed).next(), None, "a message was lost");
            },
        );
        coverage.merge(&summary.coverage);
    }
    let any = Rank(0);
    for rare in [
        Note::DialsCrossed(any),
        Note::FifoFull(any),
        Note::PoolExhausted,
        Note::Parked(any),
        Note::OutOfCredit(any),
        Note::MessageCutShort(any),
        Note::SingleCopy(any),
        Note::SingleCopyFailed(any),
    ] {
        assert!(coverage.count(rare) > 0 || replayed.is_some(), "never {rare:?}");
    }
}
