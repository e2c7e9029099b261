//! Threads that share an endpoint, in the simulator.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use shmlink::platform::{Note, Seam, Threads};
use shmlink::{Any, Endpoint, Error, Rank, SharedEndpoint, Tag};
use shmlink_model::{At, Sim, Simulation};

use crate::support::{body, config, seeds};

type T = <Sim as Seam>::Threads;

/// In a slot, in a fragment, split, and empty. The third thread sends them as loans.
const LENS: [usize; 5] = [8, 60, 200, 0, 130];
const TAGS: u32 = 3;
const TINY: &str =
    "fifo_size=2 max_frag_size=64 free_list_max=2 max_loan_memory=8k max_in_flight=4";
const IMPATIENT: Duration = Duration::from_micros(30);

/// Repeats a call that may time out, with an ever longer timeout.
fn insist<R>(mut call: impl FnMut(Duration) -> Result<R, Error>) -> Result<R, Error> {
    let outcomes = (0..).map(|doublings| call(IMPATIENT * (1 << doublings)));
    outcomes.into_iter().find(|outcome| !matches!(outcome, Err(Error::Timeout))).unwrap()
}

/// Each tag has its own way to send,
fn send(shared: &SharedEndpoint<Sim>, to: Rank, tag: Tag, bytes: &[u8]) -> Result<(), Error> {
    match tag.0 {
        0 => shared.send(to, tag, bytes),
        1 => insist(|timeout| shared.send_timeout(to, tag, bytes, timeout)),
        _ => {
            let mut loan = shared.loan(bytes.len())?;
            loan.copy_from_slice(bytes);
            Ok(shared.send_loan(to, tag, loan)?)
        }
    }
}

/// and to receive.
fn receive(shared: &SharedEndpoint<Sim>, from: Rank, tag: Tag) -> Result<Vec<u8>, Error> {
    let mut buffer = [0; 200];
    Ok(match tag.0 {
        0 => insist(|timeout| shared.recv_timeout(from, tag, timeout))?.to_vec(),
        1 => {
            shared.recv_into(Any, tag, &mut buffer).map(|status| buffer[..status.len()].to_vec())?
        }
        _ => shared.recv(from, tag)?.to_vec(),
    })
}

/// Each of two ranks runs a sender and a receiver for each tag. Gives how many of those finished.
/// The others must have found their peer gone.
fn crowd(endpoint: Endpoint<Sim>) -> usize {
    let (other, shared) = (Rank(1 - endpoint.rank().0), endpoint.share());
    let _progress = (other == Rank(0)).then(|| shared.spawn_progress().unwrap());
    let finished = Arc::new(AtomicUsize::new(0));
    let start = |thread: u32| {
        let (shared, finished, tag) = (shared.clone(), Arc::clone(&finished), Tag(thread / 2));
        let step = move |(index, len)| match thread % 2 {
            0 => send(&shared, other, tag, &body(index, len)),
            _ => receive(&shared, other, tag).map(|bytes| assert_eq!(bytes, body(index, len))),
        };
        T::spawn("crowd", move || match LENS.into_iter().enumerate().try_for_each(step) {
            Ok(()) => _ = finished.fetch_add(1, Relaxed),
            Err(error) => assert!(matches!(error, Error::PeerGone { .. }), "{error}"),
        })
    };
    let threads: Vec<_> = (0..2 * TAGS).map(|thread| start(thread).unwrap()).collect();
    threads.into_iter().for_each(T::join);
    // A rank that left now would end a sleep that nothing else does.
    let _ = shared.barrier().and_then(|()| shared.flush());
    finished.load(Relaxed)
}

#[test]
fn threads_that_share_an_endpoint_all_get_through() {
    for settings in
        ["spin_time=0s", "max_unmatched=1k add_procs_cutoff=0", "reliable=on spin_time=0s"]
    {
        let job =
            Simulation::new(2).seeds(seeds(100)).config(config(&format!("{TINY} {settings}")));
        let summary = job.check_with(crowd, |run| {
            assert!(run.outcomes.iter().all(|rank| rank.returned() == Some(&(2 * TAGS as usize))));
        });
        assert!(summary.coverage.count(Note::MessageCutShort(Rank(0))) > 0, "{settings}");
    }
}

#[test]
fn the_death_of_a_peer_ends_the_wait_of_every_thread() {
    for victim in [0, 1] {
        let job =
            Simulation::new(2).seeds(seeds(100)).config(config(&format!("{TINY} spin_time=0s")));
        let mut cut_short = 0;
        job.kill(Rank(victim), At::Random).check_with(crowd, |run| {
            let finished =
                run.outcomes[1 - victim as usize].returned().expect("the survivor hangs");
            cut_short += usize::from(*finished < 2 * TAGS as usize);
        });
        assert!(cut_short > 0);
    }
}
