//! How many steps do numbers take to reach 1 under the Collatz rule? Each rank tries its share of
//! the numbers. The bins are spread over all ranks, and counted by remote atomics. Rank 0 then
//! counts alone, and the two histograms must agree.
//!
//! ```text
//! cargo build --release --example histogram
//! shmlink launch -n 4 target/release/examples/histogram [NUMBERS]
//! ```

use std::error::Error;
use std::process::ExitCode;

use shmlink::{Endpoint, Heap, Rank};

/// The last bin also takes all longer runs.
const BINS: u32 = 1024;

fn bin_of(number: u32) -> u32 {
    let next = |&n: &u128| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    std::iter::successors(Some(number.into()), next).take(BINS as usize).count() as u32 - 1
}

fn run() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().nth(1).map_or(Ok(100_000), |word| word.trim().parse::<u32>());
    let numbers = numbers.map_err(|_| "usage: histogram [NUMBERS], a whole number below 2^32")?;

    let mut endpoint = Endpoint::init()?;
    let (Rank(me), size) = (endpoint.rank(), endpoint.size());
    let heap = Heap::new(&endpoint.world());
    let bins = heap.atomics::<u32, _>(&mut endpoint, BINS.div_ceil(size) as usize)?;
    let place_of = |bin: u32| (Rank(bin % size), (bin / size) as usize);

    for number in (1..=numbers).skip(me as usize).step_by(size as usize) {
        let (owner, index) = place_of(bin_of(number));
        bins.fetch_add(&mut endpoint, owner, index, 1)?;
    }
    heap.barrier(&mut endpoint)?;

    let mut counts = Vec::new();
    if me == 0 {
        for (owner, index) in (0..BINS).map(place_of) {
            counts.push(bins.load(&mut endpoint, owner, index)?);
        }
    }
    bins.free(&mut endpoint)?;
    endpoint.finalize()?;

    if me == 0 {
        let mut serial = vec![0; BINS as usize];
        (1..=numbers).for_each(|number| serial[bin_of(number) as usize] += 1);
        if counts != serial {
            return Err("the histogram differs from the serial one".into());
        }
        let (count, steps) = counts.into_iter().zip(0..).max().unwrap_or_default();
        println!("{size} ranks: {count} numbers take {steps} steps, equal to the serial result");
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("histogram: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
