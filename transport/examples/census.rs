//! Prints what start-up has learned, one line for each machine, under any launcher. With a number,
//! the job also spawns so many children, who report to it.
//!
//! ```text
//! cargo build --example census
//! mpiexec -n 4 target/debug/examples/census [CHILDREN]
//! ```

use std::error::Error;
use std::process::ExitCode;

use shmlink::{Endpoint, Rank, Tag};

const REPORT: Tag = Tag(0);

/// The ranks on this machine tell each other which of the job's programs they run.
fn report(endpoint: &mut Endpoint) -> Result<String, shmlink::Error> {
    let own = format!("{}:{}", endpoint.rank(), endpoint.job().application());
    let all = endpoint.local_communicator().all_gather(endpoint, own.as_bytes())?;
    let all = String::from_utf8_lossy(&all.join(&b' ')).into_owned();
    Ok(format!("{} by {}, rank:program {all}", endpoint.size(), endpoint.job().launcher()))
}

fn run() -> Result<(), Box<dyn Error>> {
    let count = std::env::args().nth(1).map(|word| word.trim().parse::<u32>()).transpose();
    let count = count.map_err(|_| "usage: census [CHILDREN], a whole number")?;

    let mut endpoint = Endpoint::init()?;
    let (local, report) = (endpoint.local_communicator(), report(&mut endpoint)?);
    let is_first = local.rank() == Rank(0);

    if let Some(parent) = endpoint.parent() {
        if is_first {
            parent.send(&mut endpoint, Rank(0), REPORT, report.as_bytes())?;
        }
    } else if let Some(count) = count {
        let children = local.spawn(&mut endpoint, std::env::current_exe()?, [""; 0], count)?;
        if is_first {
            let theirs = children.recv(&mut endpoint, Rank(0), REPORT)?;
            println!("job of {report}; children: {}", String::from_utf8_lossy(&theirs));
        }
    } else if is_first {
        println!("job of {report}");
    }
    Ok(endpoint.finalize()?)
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("census: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
