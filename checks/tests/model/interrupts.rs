//! No wait sleeps through an interrupt or the end of its endpoint, in any simulated schedule.

use std::time::Duration;

use shmlink::platform::{Seam, Threads};
use shmlink::{Any, Config, Endpoint, Error, Tag};
use shmlink_model::{Sim, Simulation};

type T = <Sim as Seam>::Threads;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn an_interrupt_ends_every_wait_whenever_it_comes() {
    let eager = Config::new().set("spin_time", 0).unwrap();
    // From before the waits begin until all of them sleep.
    let delays = [0, 1, 2, 4, 8, 16, 32, 1_000_000].map(Duration::from_micros);
    for (threads, delay) in (0..3).flat_map(|threads| delays.map(|delay| (threads, delay))) {
        let simulation = Simulation::new(1).config(eager.clone()).seeds(0..100);
        simulation.check(move |mut endpoint: Endpoint<Sim>| {
            endpoint.listen("nobody calls")?;
            let (interrupter, due) = (endpoint.interrupter(), endpoint.now() + delay);
            T::spawn("interrupter", move || {
                T::park(due);
                interrupter.interrupt();
            })?;
            if threads == 0 {
                assert_eq!(endpoint.recv(Any, Any).err(), Some(Error::Interrupted));
                return Ok::<_, Error>(());
            }
            let shared = endpoint.share();
            let _progress = (threads == 2).then(|| shared.spawn_progress()).transpose()?;
            let wait = |tag| {
                let shared = shared.clone();
                T::spawn("waiter", move || {
                    assert_eq!(shared.recv(Any, Tag(tag)).err(), Some(Error::Interrupted));
                })
            };
            let waiters = [wait(0)?, wait(1)?];
            assert_eq!(shared.sleep(HOUR), Err(Error::Interrupted));
            assert!(shared.now() < due + HOUR / 2, "it slept on");
            waiters.into_iter().for_each(T::join);
            Ok(())
        });
    }
}

#[test]
fn a_thread_that_sleeps_hears_that_another_has_finalized() {
    Simulation::new(1).seeds(0..100).check(|endpoint: Endpoint<Sim>| {
        let (start, shared) = (endpoint.now(), endpoint.share());
        let sleeper = shared.spawn_thread(|shared| (shared.sleep(HOUR), shared.now()))?;
        shared.sleep(Duration::from_millis(1))?;
        shared.finalize()?;
        let (outcome, end) = sleeper.join();
        assert_eq!((outcome, end - start < HOUR / 2), (Err(Error::Closed), true));
        Ok::<_, Error>(())
    });
}
