//! The locks, signals and accumulates of windows, by each route and with kills.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use shmlink::platform::{Note, Site, Wait};
use shmlink::window::{
    Accumulator, Due, Effect, Flavor, LockMode, Origin, Run, Signal, Target, Window,
};
use shmlink::{Communicator, Endpoint, Error, Rank, Tag};
use shmlink_model::{At, Sim, Simulation};

use crate::support::{config, depth, seeds};

const OWNER: Rank = Rank(0);
/// A word for puts, an atomic cell, and an element of three bytes with a gap, which needs exclusion.
const WORD: &[Run] = &[Run { offset: 0, len: 4 }];
const CELL: &[Run] = &[Run { offset: 8, len: 4 }];
const ODD: &[Run] = &[Run { offset: 16, len: 1 }, Run { offset: 18, len: 2 }];

fn at(runs: &[Run]) -> Target<'_> {
    Target { member: OWNER, runs }
}

/// Adds byte by byte. The code is the length of an element.
fn adder(code: u64) -> Option<Accumulator> {
    let add = |operand: &[u8], bytes: &mut [u8], _| {
        bytes.iter_mut().zip(operand).for_each(|(a, b)| *a += b)
    };
    Some(Accumulator { code, unit: code as usize, effect: Effect::Combine(add) })
}

#[allow(unsafe_code)]
fn allocate(origin: &mut impl Origin<Sim>, all: &Communicator) -> Result<Window<Sim>, Error> {
    // SAFETY: the window has none of the program's memory.
    unsafe { Window::new(origin, all, (Flavor::Allocated, Run { offset: 0, len: 20 }), adder) }
}

/// All by mappings, all by frames, and some by each.
fn routes() -> [Simulation; 3] {
    let three = || Simulation::new(3);
    [three(), three().config(config("reliable=on")), three().machines(2)]
}

/// How many hold the lock, where a writer counts as -1. A holder that is killed stays in it.
#[derive(Clone, Default)]
struct Holders(Arc<AtomicI32>);

impl Holders {
    /// A writer counts the word up, and a reader only reads it. Gives how many readers were inside.
    fn visit(
        &self,
        end: &mut Endpoint<Sim>,
        window: &Window<Sim>,
        mode: LockMode,
        pause: Duration,
    ) -> Result<i32, Error> {
        let step = if mode == LockMode::Shared { 1 } else { -1 };
        window.lock(end, OWNER, mode)?;
        let before = self.0.fetch_add(step, Relaxed);
        assert!(before == 0 || before > 0 && step > 0, "{mode:?} joins {before} holders");
        let mut word = [0; 4];
        let mut work = || {
            window.get(end, at(WORD), &mut word)?;
            if !pause.is_zero() {
                end.sleep(pause)?;
            }
            if step < 0 {
                window.put(end, at(WORD), &[word[0] + 1; 4], Due::AtFlush)
            } else {
                Ok(())
            }
        };
        let worked = work();
        self.0.fetch_sub(step, Relaxed);
        worked.and(window.unlock(end, OWNER, mode)).map(|()| before + step)
    }
}

/// Long enough for the others to fall asleep.
const PAUSE: Duration = Duration::from_millis(1);

fn write_read_write(
    holders: &Holders,
    mut end: Endpoint<Sim>,
    pause: Duration,
) -> Result<i32, Error> {
    let all = end.world();
    let (window, mut most) = (allocate(&mut end, &all)?, 0);
    for mode in [LockMode::Exclusive, LockMode::Shared, LockMode::Exclusive] {
        most = most.max(holders.visit(&mut end, &window, mode, pause)?);
    }
    window.fence(&mut end)?;
    let mut word = [0; 4];
    window.get(&mut end, at(WORD), &mut word)?;
    assert_eq!(word, [6; 4]);
    window.free(&mut end).map(|()| most)
}

#[test]
fn a_writer_holds_a_lock_alone_and_readers_share_it() {
    for pause in [Duration::ZERO, PAUSE] {
        for simulation in routes() {
            let (holders, mut most) = (Holders::default(), 0);
            let summary = simulation.seeds(seeds(15)).check_with(
                move |end| write_read_write(&holders, end, pause).unwrap(),
                |run| {
                    most =
                        run.outcomes.iter().map(|it| *it.returned().unwrap()).fold(most, i32::max)
                },
            );
            assert!(
                pause.is_zero()
                    || most > 1 && summary.coverage.count(Note::Sleeping(Wait::Cell)) > 0
            );
        }
    }
}

#[test]
fn the_locks_fail_without_their_fences() {
    for site in [Site::GetFence, Site::QuietFence] {
        let holders = Holders::default();
        let simulation = Simulation::new(3).seeds(0..1000).weaken(site);
        let mut runs =
            simulation.runs(move |end| write_read_write(&holders, end, Duration::ZERO).unwrap());
        assert!(runs.any(|run| run.failure.is_some()), "{site}");
    }
}

#[test]
fn a_kill_at_any_step_lets_no_two_hold_a_lock_and_leaves_nobody_waiting() {
    let victims: [&[u32]; 3] = if depth() > 0 { [&[0, 1, 2]; 3] } else { [&[0, 2], &[], &[1, 2]] };
    for (route, victims) in routes().into_iter().zip(victims) {
        for victim in victims.iter().copied().map(Rank) {
            let (holders, mut seen) = (Holders::default(), BTreeSet::new());
            let count = Arc::clone(&holders.0);
            let program = move |mut end: Endpoint<Sim>| {
                let all = end.world();
                let visits = allocate(&mut end, &all).ok().map(|window| {
                    [LockMode::Exclusive, LockMode::Shared]
                        .map(|mode| holders.visit(&mut end, &window, mode, PAUSE))
                });
                // The owner stays for as long as another needs it.
                all.agree(&mut end, 0).unwrap();
                visits
            };
            let simulation = route.clone().before_each(move || count.store(0, Relaxed));
            simulation.seeds(seeds(1)).kill(victim, At::EveryStep).check_with(program, |run| {
                let survivors = Vec::from_iter(run.outcomes.iter().filter_map(|it| it.returned()));
                assert!(survivors.len() >= 2, "{:?}", run.outcomes);
                for visit in survivors.iter().copied().flatten().flatten() {
                    assert!(visit.is_ok() || matches!(*visit, Err(Error::PeerGone { rank, .. }) if rank == victim), "{visit:?}");
                    seen.extend((survivors.len() == 2).then_some(visit.is_ok()));
                }
            });
            assert_eq!(Vec::from_iter(seen), [false, true]);
        }
    }
}

/// Adds 1 to the cell and to the odd element, and gives what each held.
fn count_up(origin: &mut impl Origin<Sim>, window: &Window<Sim>) -> [u8; 2] {
    [(CELL, 4), (ODD, 3)].map(|(runs, len)| {
        let (how, mut old) = (adder(len as u64).unwrap(), vec![0; len]);
        window.accumulate(origin, (at(runs), &how), &vec![1; len], &mut old).unwrap();
        assert_eq!(old, vec![old[0]; len]);
        old[0]
    })
}

#[test]
fn accumulates_of_every_thread_are_atomic_by_any_mix_of_routes() {
    let program = |end: Endpoint<Sim>| {
        let (all, shared) = (end.world(), end.share());
        let window = Arc::new(allocate(&mut &shared, &all).unwrap());
        let its_window = Arc::clone(&window);
        let other = shared.spawn_thread(move |shared| count_up(&mut &shared, &its_window)).unwrap();
        window.lock(&mut &shared, OWNER, LockMode::Exclusive).unwrap();
        let own = count_up(&mut &shared, &window);
        window.unlock(&mut &shared, OWNER, LockMode::Exclusive).unwrap();
        let found = [own, other.join()];
        window.free(&mut &shared).unwrap();
        found
    };
    for simulation in routes() {
        simulation.seeds(seeds(20)).check_with(program, |run| {
            for element in 0..2 {
                let found = run.outcomes.iter().flat_map(|it| it.returned().unwrap());
                assert_eq!(BTreeSet::from_iter(found.map(|it| it[element])), (0..6).collect());
            }
        });
    }
}

#[test]
fn a_signal_follows_the_puts_before_it_and_a_dead_sender_is_an_error() {
    let program = |mut end: Endpoint<Sim>| {
        let (all, origin, mut word) = (end.world(), Rank(2), [0; 4]);
        let window = allocate(&mut end, &all)?;
        for round in 1..3 {
            if end.rank() == OWNER {
                window.signal(&mut end, Signal::Post, origin)?;
                window.take_signals(&mut end, (Signal::Complete, &[origin]), true)?;
                window.get(&mut end, at(WORD), &mut word)?;
                assert_eq!(word, [round; 4]);
            } else if end.rank() == origin {
                window.take_signals(&mut end, (Signal::Post, &[OWNER]), true)?;
                window.put(&mut end, at(WORD), &[round; 4], Due::AtSignal)?;
                window.signal(&mut end, Signal::Complete, OWNER)?;
            }
        }
        window.free(&mut end)
    };
    routes().into_iter().for_each(|simulation| _ = simulation.seeds(seeds(20)).check(program));
    Simulation::new(3).seeds(seeds(1)).kill(Rank(2), At::EveryStep).check_with(program, |run| {
        let outcome = run.outcomes[0].returned().unwrap();
        assert!(matches!(outcome, Ok(()) | Err(Error::PeerGone { .. })), "{outcome:?}");
    });
}

/// A window on the program's own memory: a word at [`OWNER`], whose address goes into messages, and so
/// must be the same in every run.
#[allow(unsafe_code)]
fn create(end: &mut Endpoint<Sim>, word: &'static AtomicI32) -> Result<Window<Sim>, Error> {
    let (all, len) = (end.world(), if end.rank() == OWNER { 4 } else { 0 });
    let data = Run { offset: word.as_ptr().expose_provenance(), len };
    // SAFETY: each test has a word of its own, and runs one job at a time.
    unsafe { Window::new(end, &all, (Flavor::Created, data), adder) }
}

/// In each round another member puts the word, and then all get it.
fn put_in_turn(mut end: Endpoint<Sim>, data: &'static AtomicI32, due: Due) -> Result<(), Error> {
    let (window, mut word) = (create(&mut end, data)?, [0; 4]);
    for round in 1..4 {
        if end.rank().0 == u32::from(round) % end.size() {
            window.put(&mut end, at(WORD), &[round; 4], due)?;
        }
        window.fence(&mut end)?;
        window.get(&mut end, at(WORD), &mut word)?;
        assert_eq!(word, [round; 4]);
        window.fence(&mut end)?;
    }
    window.free(&mut end)
}

#[test]
fn no_access_after_a_fence_passes_a_put_from_before_it() {
    static DATA: AtomicI32 = AtomicI32::new(0);
    for due in [Due::AtSignal, Due::AtFence] {
        for simulation in routes() {
            simulation.seeds(seeds(20)).check(move |end| put_in_turn(end, &DATA, due));
        }
    }
    Simulation::new(9).seeds(seeds(2)).check(|end| put_in_turn(end, &DATA, Due::AtFence));
}

#[test]
fn outboxes_fail_without_their_fences() {
    static DATA: AtomicI32 = AtomicI32::new(0);
    for site in [Site::PutFence, Site::GetFence] {
        let simulation = Simulation::new(3).seeds(0..1000).weaken(site);
        let mut runs = simulation.runs(|end| put_in_turn(end, &DATA, Due::AtFence).unwrap());
        assert!(runs.any(|run| run.failure.is_some()), "{site}");
    }
}

#[test]
fn a_kill_at_any_step_of_a_fence_loses_no_put_of_one_that_succeeds() {
    static DATA: AtomicI32 = AtomicI32::new(0);
    for victim in [OWNER, Rank(1)] {
        let mut seen = BTreeSet::new();
        let simulation = Simulation::new(3).seeds(seeds(1)).kill(victim, At::EveryStep);
        simulation.check_with(
            |end| put_in_turn(end, &DATA, Due::AtFence),
            |run| {
                let outcome = run.outcomes[2].returned().unwrap();
                assert!(matches!(outcome, Ok(()) | Err(Error::PeerGone { .. })), "{outcome:?}");
                seen.insert(outcome.is_ok());
            },
        );
        assert_eq!(seen.len(), 2);
    }
}

#[test]
fn a_put_waits_in_its_outbox_for_a_fence_which_goes_on_after_an_interrupt() {
    static DATA: AtomicI32 = AtomicI32::new(0);
    let program = |mut end: Endpoint<Sim>| {
        let window = create(&mut end, &DATA)?;
        if end.rank() == OWNER {
            end.recv(Rank(1), Tag(0))?;
            assert_eq!(DATA.load(Relaxed), 0);
            window.fence(&mut end)?;
            assert_eq!(DATA.load(Relaxed), 0x0707_0707);
        } else {
            window.put(&mut end, at(WORD), &[7; 4], Due::AtFence)?;
            end.interrupter().interrupt();
            assert_eq!(window.fence(&mut end), Err(Error::Interrupted));
            end.interrupter().reset();
            end.send(OWNER, Tag(0), &[])?;
            window.fence(&mut end)?;
        }
        window.free(&mut end)
    };
    Simulation::new(2).before_each(|| DATA.store(0, Relaxed)).seeds(seeds(10)).check(program);
}

#[test]
fn a_get_after_a_fence_waits_for_a_target_that_is_still_within_it() {
    static DATA: AtomicI32 = AtomicI32::new(0);
    let program = |mut end: Endpoint<Sim>| {
        let (window, mut word) = (create(&mut end, &DATA)?, [0; 4]);
        if end.rank() == OWNER {
            end.interrupter().interrupt();
            assert_eq!(window.fence(&mut end), Err(Error::Interrupted));
            end.interrupter().reset();
            end.send(Rank(1), Tag(0), &[])?;
            end.sleep(Duration::from_millis(5))?;
            window.fence(&mut end)?;
        } else {
            end.recv(OWNER, Tag(0))?;
            window.put(&mut end, at(WORD), &[7; 4], Due::AtFence)?;
            window.fence(&mut end)?;
            window.get(&mut end, at(WORD), &mut word)?;
            assert_eq!(word, [7; 4]);
        }
        window.free(&mut end)
    };
    Simulation::new(2).before_each(|| DATA.store(0, Relaxed)).seeds(seeds(10)).check(program);
}
