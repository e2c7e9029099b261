//! Four processes count primes, and one of them crashes halfway. The others agree on who is left, share
//! the work out anew, and finish with the right answer.
//!
//! ```text
//! cargo run --example survivors
//! ```

use std::error::Error;
use std::process::{self, Command};

use shmlink::{Collective, Communicator, Endpoint, Rank, op};

const RANKS: u32 = 4;
const BLOCK: u32 = 100_000;
const BLOCKS: u32 = 10;

/// This member counts its share of a block, and all learn the sum.
fn count(endpoint: &mut Endpoint, team: &Communicator, block: u32) -> Result<u32, shmlink::Error> {
    let is_prime = |&n: &u32| n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    let share = (block * BLOCK + team.rank().0..(block + 1) * BLOCK).step_by(team.size() as usize);
    let mut primes = [share.filter(is_prime).count() as u32];
    endpoint.on(team).run(Collective::all_reduce_in_place(&mut primes, op::Sum))?;
    Ok(primes[0])
}

fn work(job: &str, rank: u32) -> Result<(), shmlink::Error> {
    let mut endpoint = Endpoint::join(job, Rank(rank), RANKS)?;
    let (mut team, mut block, mut primes) = (endpoint.world(), 0, 0);
    while block < BLOCKS {
        if (rank, block) == (2, BLOCKS / 2) {
            process::exit(1);
        }
        // A death can fail a call at some members and not at others, so they agree on what happened.
        let counted = count(&mut endpoint, &team, block);
        if team.agree(&mut endpoint, counted.is_ok().into())? == 1 {
            (block, primes) = (block + 1, primes + counted?);
        } else {
            team = team.shrink(&mut endpoint)?;
        }
    }
    if team.rank() == Rank(0) {
        let (left, limit) = (team.size(), BLOCKS * BLOCK);
        println!("{left} of {RANKS} ranks have found {primes} primes below {limit}");
    }
    endpoint.finalize()
}

fn main() -> Result<(), Box<dyn Error>> {
    if let [job, rank] = &Vec::from_iter(std::env::args().skip(1))[..] {
        return Ok(work(job, rank.parse()?)?);
    }
    let (this, job) = (std::env::current_exe()?, format!("survivors {}", process::id()));
    let start = |rank: u32| Command::new(&this).args([&job, &rank.to_string()]).spawn();
    let others = (1..RANKS).map(start).collect::<Result<Vec<_>, _>>()?;
    work(&job, 0)?;
    Ok(others.into_iter().try_for_each(|mut other| other.wait().map(drop))?)
}
