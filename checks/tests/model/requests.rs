//! Requests in the simulator, with a rank killed at every step.

use std::time::Duration;

use shmlink::platform::{Note, Seam, Threads};
use shmlink::{Any, Endpoint, Error, Instant, Rank, Tag};
use shmlink_model::{At, Outcome, Sim, Simulation};

use crate::support::{body, config, seeds};

const HOUR: Duration = Duration::from_secs(3600);
/// Beyond the cap, in a slot, split, and beyond it again.
const LENS: [usize; 4] = [1100, 8, 200, 1030];

/// Both ranks start all their sends, and then receive in the opposite order.
fn exchange(mut endpoint: Endpoint<Sim>) -> Vec<Result<(), Error>> {
    let other = Rank(1 - endpoint.rank().0);
    let (bodies, mut buffers) =
        ([0, 1, 2, 3].map(|at| body(at, LENS[at])), LENS.map(|len| vec![0; len]));
    let outcomes = endpoint.scope(|scope| {
        let mut started = Vec::new();
        for (tag, bytes) in (0..).map(Tag).zip(&bodies) {
            started.push(if tag.0 % 2 == 0 {
                scope.isend(other, tag, bytes)
            } else {
                scope.issend(other, tag, bytes)
            });
        }
        for (tag, buffer) in (0..4).map(Tag).zip(&mut buffers).rev() {
            started.push(scope.irecv_into(other, tag, buffer));
        }
        let wait = |started: Result<_, _>| scope.wait(&mut started?).map(drop);
        Ok(started.into_iter().map(wait).collect::<Vec<_>>())
    });
    let outcomes = outcomes.unwrap();
    for (outcome, (buffer, sent)) in outcomes[4..].iter().rev().zip(buffers.iter().zip(&bodies)) {
        assert!(outcome.is_err() || buffer == sent);
    }
    let _ = endpoint.barrier();
    outcomes
}

#[test]
fn a_death_at_any_step_ends_every_request_and_spoils_no_message() {
    for settings in ["max_frag_size=512", "single_copy_min=1k spin_time=2ms single_copy_wait=2ms"] {
        let job =
            Simulation::new(2).config(config(&format!("max_unmatched=1k fifo_size=8 {settings}")));
        let mut failures = 0;
        let summary =
            job.seeds(seeds(2)).kill(Rank(1), At::EveryStep).check_with(exchange, |run| {
                for outcome in run.outcomes[0].returned().expect("the survivor returns") {
                    let is_dead = matches!(run.outcomes[1], Outcome::Killed);
                    assert!(
                        outcome.is_ok()
                            || is_dead && matches!(outcome, Err(Error::PeerGone { .. }))
                    );
                    failures += usize::from(outcome.is_err());
                }
            });
        assert!(failures > 0 && summary.coverage.count(Note::Announced(Rank(0))) > 0);
        let copies = summary.coverage.count(Note::SingleCopy(Rank(0)));
        assert_eq!(copies > 0, settings.contains("single_copy"));
    }
}

/// The simulator fails any run in which a rank writes to a buffer that is no longer exposed.
#[test]
fn a_scope_that_fails_in_mid_copy_waits_until_its_sender_has_stopped_writing() {
    let program = |mut endpoint: Endpoint<Sim>| {
        if endpoint.rank() == Rank(0) {
            return endpoint.send(Rank(1), Tag(0), &body(0, 9000));
        }
        let mut buffer = [0; 9000];
        let failed = endpoint.scope(|scope| {
            scope.irecv_into(Rank(0), Any, &mut buffer)?;
            scope.endpoint().sleep(Duration::from_secs(1))?;
            Err::<(), _>(Error::Cancelled)
        });
        assert_eq!(failed, Err(Error::Cancelled));
        buffer.fill(0);
        endpoint.recv(Rank(0), Any).map(|message| assert!(*message == body(0, 9000)))
    };
    let settings = config("single_copy_min=1k spin_time=1ms single_copy_wait=1ms");
    let job = Simulation::new(2).config(settings).seeds(seeds(4));
    let summary = job.stall(Rank(0), At::EveryStep, Duration::from_millis(1002)).check(program);
    assert!(summary.coverage.count(Note::SingleCopy(Rank(0))) > 0);
}

/// Each survivor stays alive after its error, so that none is freed by another's departure.
#[test]
#[ignore = "a deep run, which .ci/run makes"]
fn deep_no_survivor_waits_in_a_collective_call_for_one_that_has_failed_in_another() {
    type Call = fn(&mut Endpoint<Sim>) -> Result<(), Error>;
    let broadcast: Call = |end| end.world().broadcast(end, Rank(0), &mut vec![1]);
    let from_the_last: Call = |end| end.world().broadcast(end, Rank(4), &mut vec![1]);
    let reduce: Call = |end| end.world().all_reduce(end, &mut [1u8], u8::max);
    let barrier: Call = |end| end.barrier();
    let sequences = [
        [broadcast, barrier, reduce],
        [barrier, from_the_last, reduce],
        [reduce, barrier, broadcast],
    ];
    for (calls, victim) in sequences.into_iter().flat_map(|calls| [(calls, 2), (calls, 0)]) {
        let program = move |mut endpoint: Endpoint<Sim>| {
            let outcome = calls.into_iter().try_for_each(|call| call(&mut endpoint));
            assert!(
                endpoint.now() < Instant::default() + HOUR,
                "it waited for a survivor to leave"
            );
            endpoint.sleep(2 * HOUR).unwrap();
            outcome
        };
        let mut failures = 0;
        Simulation::new(5).seeds(seeds(1)).kill(Rank(victim), At::EveryStep).check_with(
            program,
            |run| {
                for error in run.outcomes.iter().filter_map(|rank| rank.returned()?.clone().err()) {
                    assert!(
                        matches!(error, Error::PeerGone { rank, .. } if rank.0 == victim),
                        "{error}"
                    );
                    failures += 1;
                }
            },
        );
        assert!(failures > 0);
    }
}

#[test]
fn a_thread_that_stands_by_takes_over_when_the_busy_one_stops() {
    type T = <Sim as Seam>::Threads;
    let program = |mut endpoint: Endpoint<Sim>| {
        if endpoint.rank() == Rank(1) {
            for _ in 0..30 {
                endpoint.recv(Rank(0), Tag(0)).and_then(|_| endpoint.send(Rank(0), Tag(0), &[]))?;
            }
            endpoint.sleep(Duration::from_secs(1))?;
            return endpoint.ssend(Rank(0), Tag(1), &[]);
        }
        let shared = endpoint.share();
        let idle = shared.clone();
        let idle = T::spawn("idle", move || drop(idle.recv(Rank(1), Tag(1)).unwrap()))?;
        assert_eq!(
            shared.recv_timeout(Any, Any, Duration::from_millis(10)).err(),
            Some(Error::Timeout)
        );
        for _ in 0..30 {
            shared.send(Rank(1), Tag(0), &[]).and_then(|()| shared.recv(Rank(1), Tag(0)))?;
        }
        T::join(idle);
        shared.flush()
    };
    let summary =
        Simulation::new(2).config(config("spin_time=300us")).seeds(seeds(50)).check(program);
    assert!(summary.coverage.count(Note::StandingBy) > 0);
}
