//! The simulator's memory model allows exactly the outcomes that loom does, on the classic tests.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use shmlink::Rank;
use shmlink::platform::{Host, Instant, Memory, Site};
use shmlink_model::{Failure, Model, Outcome, Schedule, Simulation};

use crate::support;
use Op::{Fence, FenceAt, Heavy, Light, Load, Read, Store, Write};

const RELAXED_STORE: Site = Site::NapAnnounce;
const RELAXED_LOAD: Site = Site::NapCheck;
const RELEASE: Site = Site::SlotPublish;
const ACQUIRE: Site = Site::SlotPoll;
const X: usize = 0;
const Y: usize = 4;
const PAYLOAD: usize = 64;
const SEEDS: u64 = 600;

#[derive(Clone, Copy)]
enum Op {
    Store(usize, u32, Site),
    Load(usize, Site),
    Fence,
    FenceAt(Site),
    Light,
    Heavy,
    Write,
    /// Reads the payload, if the last load returned 1.
    Read,
}

type Threads = &'static [&'static [Op]];
/// What the loads of all threads returned, in order.
type Outcomes = BTreeSet<Vec<u32>>;

fn share<H: Host>(rank: Rank, ranks: usize, host: &H) -> H::Memory {
    support::map(host, &support::share((rank, ranks), host, 128, |_| ()), 0, 128)
}

fn perform<H: Host>(host: &H, memory: &H::Memory, ops: &[Op]) -> Vec<u32> {
    let mut loaded = Vec::new();
    for &op in ops {
        match op {
            Store(at, value, site) => memory.store(at, value, site),
            Load(at, site) => loaded.push(memory.load(at, site)),
            Fence => H::Memory::fence(Site::RingFence),
            FenceAt(site) => H::Memory::fence(site),
            Light if host.has_heavy_fence() => H::Memory::light_fence(Site::RingFence),
            Light => H::Memory::fence(Site::RingFence),
            Heavy => host.heavy_fence(Site::NapFence),
            Write => memory.write(PAYLOAD, &[7]),
            Read if loaded.last() == Some(&1) => memory.read(PAYLOAD, &mut [0]),
            Read => {}
        }
    }
    loaded
}

/// `None` if there is a race.
fn under_loom(threads: Threads) -> Option<Outcomes> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&log);
    let explored = Model::new(threads.len() as u32).heavy_fences(true).preemptions(3).explore(
        move |rank, host| (share(rank, threads.len(), &host), host),
        move |rank, (memory, host)| {
            let loaded = perform(&host, &memory, threads[rank.0 as usize]);
            shared.lock().unwrap().push((rank, loaded));
        },
    );
    if let Err(message) = explored {
        assert!(message.contains("Causality violation"), "{message}");
        return None;
    }
    let joined = |execution: &mut [(Rank, Vec<u32>)]| {
        execution.sort();
        execution.iter().flat_map(|(_, loaded)| loaded.clone()).collect()
    };
    Some(log.lock().unwrap().chunks_mut(threads.len()).map(joined).collect())
}

/// `None` if there is a race. Runs in which only some ranks have heavy fences do not count.
fn simulated(simulation: Simulation, threads: Threads) -> Option<Outcomes> {
    let mut outcomes = Outcomes::new();
    for run in simulation.runs_of_hosts(move |rank, host| {
        let memory = share(rank, threads.len(), &host);
        // Start together, so that the test itself is what gets interleaved.
        let start = Instant::from_nanos(1_000_000_000);
        while host.now() < start {
            host.events(&mut Vec::new());
            host.sleep(start);
        }
        (host.has_heavy_fence(), perform(&host, &memory, threads[rank.0 as usize]))
    }) {
        match run.failure {
            Some(Failure::Race(_)) => return None,
            Some(other) => panic!("seed {}: {other}", run.seed),
            None => {}
        }
        let ranks: Vec<_> = run.outcomes.iter().filter_map(Outcome::returned).collect();
        if ranks.iter().all(|(is_heavy, _)| *is_heavy == ranks[0].0) {
            outcomes.insert(ranks.iter().flat_map(|(_, loaded)| loaded.clone()).collect());
        }
    }
    Some(outcomes)
}

/// The outcomes, on which both checkers must agree.
fn agreed(threads: Threads) -> Option<Outcomes> {
    let simulated = simulated(Simulation::new(threads.len() as u32).seeds(0..SEEDS), threads);
    assert_eq!(
        simulated,
        under_loom(threads),
        "the simulator is on the left, and loom on the right"
    );
    simulated
}

fn allows(threads: Threads, outcome: &[u32]) -> bool {
    agreed(threads).expect("no race").contains(outcome)
}

const fn set(at: usize) -> Op {
    Store(at, 1, RELAXED_STORE)
}

const fn get(at: usize) -> Op {
    Load(at, RELAXED_LOAD)
}

#[test]
fn message_passing_needs_both_release_and_acquire() {
    let flag_without_data = &[1, 0];
    assert!(allows(const { &[&[set(X), set(Y)], &[get(Y), get(X)]] }, flag_without_data));
    assert!(allows(
        const { &[&[set(X), Store(Y, 1, RELEASE)], &[get(Y), get(X)]] },
        flag_without_data
    ));
    assert!(allows(const { &[&[set(X), set(Y)], &[Load(Y, ACQUIRE), get(X)]] }, flag_without_data));
    let ordered: Threads =
        const { &[&[set(X), Store(Y, 1, RELEASE)], &[Load(Y, ACQUIRE), get(X)]] };
    assert!(!allows(ordered, flag_without_data));
}

#[test]
fn message_passing_works_through_two_fences_but_not_one() {
    assert!(!allows(const { &[&[set(X), Fence, set(Y)], &[get(Y), Fence, get(X)]] }, &[1, 0]));
    assert!(allows(const { &[&[set(X), Fence, set(Y)], &[get(Y), get(X)]] }, &[1, 0]));
    assert!(allows(const { &[&[set(X), set(Y)], &[get(Y), Fence, get(X)]] }, &[1, 0]));
}

#[test]
fn release_and_acquire_fences_pass_a_message_but_leave_stores_buffered() {
    const GIVE: Op = FenceAt(Site::PutFence);
    const TAKE: Op = FenceAt(Site::GetFence);
    assert!(!allows(const { &[&[set(X), GIVE, set(Y)], &[get(Y), TAKE, get(X)]] }, &[1, 0]));
    assert!(allows(const { &[&[set(X), TAKE, set(Y)], &[get(Y), GIVE, get(X)]] }, &[1, 0]));
    let both: Threads = const { &[&[set(X), GIVE, TAKE, get(Y)], &[set(Y), GIVE, TAKE, get(X)]] };
    assert!(allows(both, &[0, 0]));
}

#[test]
fn store_buffering_is_ruled_out_only_by_a_pair_of_fences() {
    let both_miss = &[0, 0];
    let ordered: Threads =
        &[&[Store(X, 1, RELEASE), Load(Y, ACQUIRE)], &[Store(Y, 1, RELEASE), Load(X, ACQUIRE)]];
    assert!(allows(ordered, both_miss));
    assert!(allows(const { &[&[set(X), Fence, get(Y)], &[set(Y), get(X)]] }, both_miss));
    assert!(!allows(const { &[&[set(X), Fence, get(Y)], &[set(Y), Fence, get(X)]] }, both_miss));
}

#[test]
fn a_light_fence_orders_only_against_a_heavy_one() {
    let both_miss = &[0, 0];
    assert!(!allows(const { &[&[set(X), Light, get(Y)], &[set(Y), Heavy, get(X)]] }, both_miss));
    assert!(allows(const { &[&[set(X), Light, get(Y)], &[set(Y), Fence, get(X)]] }, both_miss));
    assert!(allows(const { &[&[set(X), Light, get(Y)], &[set(Y), Light, get(X)]] }, both_miss));
}

#[test]
fn reads_of_one_word_never_go_back() {
    let outcomes = agreed(const { &[&[set(X), Store(X, 2, RELAXED_STORE)], &[get(X), get(X)]] });
    let rising = (0..3).flat_map(|first| (first..3).map(move |second| vec![first, second]));
    assert_eq!(outcomes, Some(rising.collect()));
}

#[test]
fn what_a_thread_has_read_is_passed_on_by_its_release() {
    let released: Threads =
        const { &[&[set(X)], &[get(X), Store(Y, 1, RELEASE)], &[Load(Y, ACQUIRE), get(X)]] };
    assert!(!allows(released, &[1, 1, 0]));
    assert!(allows(const { &[&[set(X)], &[get(X), set(Y)], &[get(Y), get(X)]] }, &[1, 1, 0]));
}

#[test]
fn payload_races_unless_its_flag_is_released_and_acquired() {
    assert!(agreed(&[&[Write, Store(X, 1, RELEASE)], &[Load(X, ACQUIRE), Read]]).is_some());
    assert!(agreed(const { &[&[Write, Fence, set(X)], &[get(X), Fence, Read]] }).is_some());
    assert!(agreed(const { &[&[Write, set(X)], &[Load(X, ACQUIRE), Read]] }).is_none());
    assert!(agreed(const { &[&[Write, Store(X, 1, RELEASE)], &[get(X), Read]] }).is_none());
    assert!(agreed(&[&[Write], &[Write]]).is_none());
}

#[test]
fn an_exhaustive_search_finds_every_sequentially_consistent_outcome() {
    let search = |preemptions| {
        let simulation =
            Simulation::new(2).seeds(0..1).schedule(Schedule::Exhaustive { preemptions });
        simulated(simulation, const { &[&[set(X), get(Y)], &[set(Y), get(X)]] }).unwrap()
    };
    assert_eq!(search(0), [vec![0, 1], vec![1, 0]].into());
    assert_eq!(search(1), [vec![0, 1], vec![1, 0], vec![1, 1]].into());
}
