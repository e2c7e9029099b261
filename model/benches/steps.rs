//! The simulator's steps a second, on one thread, with start-up and tear-down counted in.

use std::time::{Duration, Instant};

use shmlink::{Endpoint, Error, Rank, Tag};
use shmlink_model::{Sim, Simulation};

const MEASURING_TIME: Duration = Duration::from_secs(3);
const ROUNDS: usize = 20;

/// Each rank sends to the `reach` ranks after it, and receives from those before.
fn exchange(mut endpoint: Endpoint<Sim>, reach: u32) -> Result<(), Error> {
    let (Rank(me), size) = (endpoint.rank(), endpoint.size());
    let mut buffer = [0; 1000];
    for len in [8, 1000].into_iter().cycle().take(ROUNDS) {
        for distance in 1..=reach {
            endpoint.send(Rank((me + distance) % size), Tag(0), &buffer[..len])?;
        }
        for distance in 1..=reach {
            endpoint.recv_into(Rank((me + size - distance) % size), Tag(0), &mut buffer)?;
        }
    }
    endpoint.finalize()
}

fn main() {
    println!("traffic,ranks,runs,steps,runs_per_second,steps_per_second");
    for (traffic, ranks, reach) in [("all-to-all", 2, 1), ("all-to-all", 8, 7), ("ring", 256, 1)] {
        let (start, mut runs, mut steps) = (Instant::now(), 0, 0);
        while start.elapsed() < MEASURING_TIME {
            let simulation = Simulation::new(ranks).seeds(runs..runs + 1);
            steps += simulation.check(move |endpoint| exchange(endpoint, reach)).steps;
            runs += 1;
        }
        let [run_rate, step_rate] = [runs, steps].map(|n| n as f64 / start.elapsed().as_secs_f64());
        println!("{traffic},{ranks},{runs},{steps},{run_rate:.1},{step_rate:.0}");
    }
}
