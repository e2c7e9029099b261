//! More ranks than cores, and than descriptors allow for carelessness.

use rustix::process::{Resource, Rlimit, geteuid, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::*;

/// A rank that spun until its time slice ended would take a millisecond or more for each hop.
#[test]
fn ranks_on_one_core_do_not_spin_their_time_away() {
    const SIZE: u32 = 6;
    const LAPS: u32 = 300;
    let stage = Stage::new(|me| {
        let (allowed, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        one.set((0..CpuSet::MAX_CPU).find(|&core| allowed.is_set(core)).unwrap());
        sched_setaffinity(None, &one).unwrap();
        let mut endpoint = me.join(SIZE)?;
        let busy = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
        let before = busy();
        for lap in 0..LAPS {
            if (me.rank, lap) != (Rank(0), 0) {
                endpoint.recv(Rank((me.rank.0 + SIZE - 1) % SIZE), Any)?;
            }
            endpoint.send(Rank((me.rank.0 + 1) % SIZE), Tag(0), &[])?;
        }
        let per_hop = (busy() - before) / LAPS;
        assert!(per_hop < Duration::from_micros(500), "{per_hop:?} of a core for each hop");
        endpoint.barrier()
    });
    stage.run(SIZE);
}

#[test]
#[ignore = "runs 128 processes, which takes seconds"]
fn a_job_of_128_talks_all_to_all_within_1024_descriptors_though_two_are_stopped() {
    const SIZE: u32 = 128;
    const STOPPED: [u32; 2] = [0, 77];
    let stage = Stage::new(|me| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(1024), maximum: Some(1024) }).unwrap();
        // Root is exempt from the limit on descriptors in flight.
        if geteuid().is_root() {
            me.become_user(users::OWNER);
        }
        let (mut endpoint, Rank(rank)) = (me.join(SIZE)?, me.rank);
        me.pause_at("joined");
        for to in (0..SIZE).filter(|&to| to != rank) {
            endpoint.start_send(Rank(to), Tag(rank), bytes(3000 + to as usize), Result::unwrap)?;
        }
        let mut hear_from = |wanted: &dyn Fn(u32) -> bool| {
            (0..SIZE).filter(|&from| from != rank && wanted(from)).try_for_each(|from| {
                let message = endpoint.recv(Rank(from), Tag(from))?;
                assert!(*message == bytes(3000 + rank as usize));
                Ok::<_, Error>(())
            })
        };
        hear_from(&|from| !STOPPED.contains(&from))?;
        me.say("heard the running");
        hear_from(&|from| STOPPED.contains(&from))?;
        endpoint.barrier()?;
        endpoint.finalize()
    });
    let mut ranks = stage.start_all(SIZE);
    ranks.iter_mut().for_each(|rank| rank.says("joined"));
    let mut stopped = [STOPPED[1], STOPPED[0]].map(|rank| ranks.remove(rank as usize));
    stopped.iter().for_each(stage::Process::stop);
    ranks.iter_mut().chain(&mut stopped).for_each(|rank| rank.say("go on"));
    ranks.iter_mut().for_each(|rank| rank.says("heard the running"));
    stopped.iter().for_each(stage::Process::resume);
    ranks.into_iter().chain(stopped).for_each(stage::Process::succeeds);
}
