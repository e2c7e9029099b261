//! The outcomes that the checkers find.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, Mutex};

use shmlink::platform::{CellAccess, Update};
use shmlink::{Error, Platform, Rank, Region};
use shmlink_model::BareMemory;
use shmlink_model::{Interleavings, Sim, Simulation};

use super::program::{ATOMICS, Action, Op, Outcome, Outcomes, threads};

const REGION_BYTES: usize = 4 * (ATOMICS + 1);

/// All that the memory model gives, in any interleaving, if it keeps `window` operations in order.
pub(super) fn of_the_model(ops: &[Op], window: usize) -> Outcomes {
    let mut outcomes = Outcomes::new();
    BareMemory::explore(threads(ops), window, &mut |memory| {
        outcomes.insert(follow(ops, memory));
    });
    outcomes
}

fn follow(ops: &[Op], mut memory: BareMemory) -> Outcome {
    let is_nothing = |op: Op| op.action == Action::Fence && op.ordering == Relaxed;
    let mut left = Vec::from_iter((0..ops.len()).filter(|&index| !is_nothing(ops[index])));
    let mut reads = vec![None; ops.len()];
    while !left.is_empty() {
        let is_next = |&at: &usize| at == 0 || ops[left[at - 1]].thread != ops[left[at]].thread;
        let count = (0..left.len()).filter(is_next).count();
        let at = (0..left.len()).filter(is_next).nth(memory.choose(count)).unwrap();
        let index = left.remove(at);
        let Op { thread, action, atomic, ordering } = ops[index];
        let access = match action {
            Action::Load => CellAccess::Load,
            Action::Store(value) => CellAccess::Store(value),
            Action::Add => CellAccess::Update(Update::Add(1)),
            Action::Fence => {
                memory.fence(thread, ordering);
                continue;
            }
        };
        reads[index] = memory.access(thread, atomic, access, ordering);
    }
    let last = std::array::from_fn(|atomic| memory.last(atomic).unwrap());
    (reads.into_iter().flatten().collect(), last)
}

/// The outcomes so far, and what the ranks of the current run have read.
#[derive(Default)]
struct Log {
    outcomes: Outcomes,
    reads: Vec<(usize, u64)>,
}

/// One rank's part, as a program would write it. The last to end reads the final values.
fn play<P: Platform>(
    Rank(me): Rank,
    mut region: Region<P>,
    ops: &[Op],
    log: &Mutex<Log>,
) -> Result<(), Error> {
    let atomics = [(); ATOMICS].map(|()| region.atomic::<u32>().unwrap());
    let mut reads = Vec::new();
    for (index, op) in ops.iter().enumerate().filter(|(_, op)| op.thread == me as usize) {
        let (atomic, ordering) = (&atomics[op.atomic], op.ordering);
        match op.action {
            Action::Load => reads.push((index, atomic.load(ordering).into())),
            Action::Add => reads.push((index, atomic.fetch_add(1, ordering).into())),
            Action::Store(value) => atomic.store(value as u32, ordering),
            Action::Fence if ordering == Relaxed => {}
            Action::Fence => region.fence(ordering),
        }
    }
    log.lock().unwrap().reads.extend(reads);
    if region.atomic::<u32>()?.fetch_add(1, AcqRel) as usize + 1 == threads(ops) {
        let last = atomics.map(|atomic| atomic.load(Relaxed).into());
        let log = &mut *log.lock().unwrap();
        log.reads.sort();
        log.outcomes.insert((log.reads.drain(..).map(|(_, value)| value).collect(), last));
    }
    Ok(())
}

pub(super) fn of_interleavings(ops: &[Op]) -> Outcomes {
    let log = Arc::new(Mutex::new(Log::default()));
    let (shared, own) = (Arc::clone(&log), ops.to_vec());
    Interleavings::new(threads(ops) as u32, REGION_BYTES).preemptions(1).check(
        move |rank, region| {
            // loom may have been stopped in the middle of an execution.
            let is_own = |&(index, _): &(usize, u64)| own[index].thread == rank.0 as usize;
            shared.lock().unwrap().reads.retain(|read| !is_own(read));
            play(rank, region, &own, &shared)
        },
    );
    log.lock().unwrap().outcomes.clone()
}

pub(super) fn of_seeds(ops: &[Op], seeds: u64) -> Outcomes {
    let log = Arc::new(Mutex::new(Log::default()));
    let (shared, own) = (Arc::clone(&log), ops.to_vec());
    let simulation = Simulation::new(threads(ops) as u32).seeds(0..seeds);
    let program = move |rank, _| play(rank, Sim::region(REGION_BYTES), &own, &shared).unwrap();
    simulation.runs_of_hosts(program).for_each(|run| assert_eq!(run.failure, None));
    log.lock().unwrap().outcomes.clone()
}
