//! Collectives and one-sided memory in the simulator, above all where a rank is killed.

use shmlink::{Endpoint, Error, Heap, Rank};
use shmlink_model::{At, Outcome, Sim, Simulation};

use crate::support::{body, config, seeds};

const VICTIM: Rank = Rank(2);

/// Data behind a flag, and then a claim that the two ranks cannot both miss.
pub fn handshakes(mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
    let (world, me, end) = (endpoint.world(), endpoint.rank(), &mut endpoint);
    let (heap, other) = (Heap::new(&world), Rank(1 - me.0));
    let words = heap.atomics::<u32, _>(end, 3)?;
    for round in 1..4 {
        words.store(end, other, 0, round)?;
        heap.fence(end)?;
        words.store(end, other, 1, round)?;
        words.wait_until(end, 1, |flag| flag == round)?;
        assert_eq!(words.load(end, me, 0)?, round);

        words.store(end, other, 2, round)?;
        heap.quiet(end)?;
        let mut latest = [words.load(end, me, 2)?];
        world.all_reduce(end, &mut latest, u32::max)?;
        assert_eq!(latest, [round]);
    }
    words.free(end)
}

#[test]
fn handshakes_hold_on_both_paths() {
    for settings in ["", "reliable=on", "add_procs_cutoff=0 fifo_size=1"] {
        Simulation::new(2).seeds(seeds(100)).config(config(settings)).check(handshakes);
    }
}

/// Runs `calls` until they fail. The survivors then meet, so none can be relying on another's exit.
fn survive(simulation: Simulation, calls: fn(&mut Endpoint<Sim>) -> Result<(), Error>) {
    let program = move |mut endpoint: Endpoint<Sim>| {
        let outcome = calls(&mut endpoint);
        if endpoint.rank() != VICTIM {
            let others = (0..endpoint.size()).map(Rank).filter(|&rank| rank != VICTIM);
            for other in others.clone() {
                endpoint.send(other, Default::default(), &[]).unwrap();
            }
            others.for_each(|other| _ = endpoint.recv(other, shmlink::Any).unwrap());
            endpoint.finalize().unwrap();
        }
        outcome
    };
    let mut failures = 0;
    simulation.kill(VICTIM, At::Random).check_with(program, |run| {
        for outcome in &run.outcomes {
            match outcome {
                Outcome::Returned(Err(Error::PeerGone { rank: VICTIM, .. })) => failures += 1,
                Outcome::Returned(Ok(())) | Outcome::Killed => {}
                other => panic!("{other:?}"),
            }
        }
    });
    assert!(failures > 20, "only {failures} calls failed");
}

#[test]
fn a_death_in_a_collective_call_leaves_no_survivor_waiting() {
    for settings in ["", "add_procs_cutoff=0 max_unmatched=4k"] {
        survive(Simulation::new(6).seeds(seeds(60)).config(config(settings)), |end| {
            let world = end.world();
            for root in 0..3 {
                let mut bytes = body(end.rank().0 as usize, 5000);
                world.broadcast(end, Rank(2 * root), &mut bytes)?;
                assert_eq!(bytes, body(2 * root as usize, 5000));
                assert_eq!(world.all_gather(end, &bytes)?.len(), 6);
            }
            Ok(())
        });
    }
}

#[test]
fn a_death_ends_every_one_sided_call_that_needs_the_dead() {
    for settings in ["", "reliable=on"] {
        survive(Simulation::new(3).seeds(seeds(60)).config(config(settings)), |end| {
            let words = Heap::new(&end.world()).atomics::<u32, _>(end, 1)?;
            for round in 1..=6 {
                if end.rank() == VICTIM {
                    words.wait_until(end, 0, |sum| sum == 2 * round)?;
                    (0..2).try_for_each(|to| words.store(end, Rank(to), 0, round))?;
                } else {
                    words.fetch_add(end, VICTIM, 0, 1)?;
                    words.wait_until(end, 0, |flag| flag == round)?;
                }
            }
            end.flush()
        });
    }
}
