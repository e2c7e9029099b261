//! A log with a backup that is killed, restarts, and carries on from what it had made durable.
//!
//! The broken variant acknowledges an entry before it syncs it. The failing test also shows
//! shrinking: of up to 20 entries and three faults, two entries and one kill are left.
//!
//! ```text
//! cargo test --example backup                  # finds the bug, and checks the fix
//! cargo test --example backup -- --ignored     # fails, as your test would
//! cargo run --example backup 0 FOLDER          # the primary, as a real process
//! cargo run --example backup 1 FOLDER          # the backup: kill it, start it again
//! ```

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use shmlink::{Endpoint, Error, Linux, Platform, Rank, Tag};

const PRIMARY: Rank = Rank(0);
const BACKUP: Rank = Rank(1);

/// An entry is one byte, and no byte at all ends the log.
const ENTRY: Tag = Tag(0);
/// How many entries the backup has.
const LENGTH: Tag = Tag(1);

/// What the protocol needs besides its endpoint, so that a test can put the simulator's in its place.
trait Machine {
    type Platform: Platform;

    fn join(&self) -> Result<Endpoint<Self::Platform>, Error>;
    fn entries(&self) -> u64;
    fn append(&self, entry: &[u8]);
    fn sync(&self);
}

/// Whenever the backup dies, the primary joins the job anew, and so waits for its return.
fn primary<M: Machine>(
    machine: &M,
    mut endpoint: Endpoint<M::Platform>,
    entries: u64,
) -> Result<(), Error> {
    let mut acknowledged = 0;
    loop {
        match replicate(&mut endpoint, &mut acknowledged, entries) {
            Err(Error::PeerGone { .. }) if acknowledged == entries => return Ok(()),
            Err(Error::PeerGone { .. }) => drop(endpoint),
            outcome => return outcome,
        }
        endpoint = machine.join()?;
    }
}

fn replicate<P: Platform>(
    endpoint: &mut Endpoint<P>,
    acknowledged: &mut u64,
    entries: u64,
) -> Result<(), Error> {
    loop {
        let mut length = [0; 8];
        endpoint.recv_into(BACKUP, LENGTH, &mut length)?;
        let length = u64::from_le_bytes(length);
        assert!(length >= *acknowledged, "the backup has lost an entry that it had acknowledged");
        *acknowledged = length;
        if length >= entries {
            return endpoint.send(BACKUP, ENTRY, b"");
        }
        endpoint.send(BACKUP, ENTRY, &[length as u8])?;
    }
}

fn backup<M: Machine>(
    machine: &M,
    mut endpoint: Endpoint<M::Platform>,
    is_broken: bool,
) -> Result<(), Error> {
    loop {
        if !is_broken {
            machine.sync();
        }
        endpoint.send(PRIMARY, LENGTH, &machine.entries().to_le_bytes())?;
        if is_broken {
            machine.sync();
        }
        match &*endpoint.recv(PRIMARY, ENTRY)? {
            [] => return Ok(()),
            entry => machine.append(entry),
        }
    }
}

struct Real {
    rank: Rank,
    log: PathBuf,
}

impl Real {
    fn open(&self) -> File {
        File::options().create(true).append(true).open(&self.log).expect("the log can be opened")
    }
}

impl Machine for Real {
    type Platform = Linux;

    fn join(&self) -> Result<Endpoint, Error> {
        Endpoint::join(&self.log.to_string_lossy(), self.rank, 2)
    }

    fn entries(&self) -> u64 {
        fs::metadata(&self.log).map_or(0, |log| log.len())
    }

    fn append(&self, entry: &[u8]) {
        self.open().write_all(entry).expect("the log can be written");
    }

    fn sync(&self) {
        self.open().sync_data().expect("the log can be synced");
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, rank, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a rank, 0 or 1, and a folder for the log".into());
    };
    let machine = Real { rank: Rank(rank.parse()?), log: PathBuf::from(folder).join("log") };
    println!("the log has {} entries", machine.entries());
    match machine.rank {
        PRIMARY => primary(&machine, machine.join()?, 10_000)?,
        _ => backup(&machine, machine.join()?, false)?,
    }
    println!("now it has {}", machine.entries());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use shmlink_model::{At, Disk, Sim, Simulation};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    struct Simulated;

    impl Machine for Simulated {
        type Platform = Sim;

        fn join(&self) -> Result<Endpoint<Sim>, Error> {
            Sim::join()
        }

        fn entries(&self) -> u64 {
            Disk.read("log").map_or(0, |log| log.len() as u64)
        }

        fn append(&self, entry: &[u8]) {
            Disk.append("log", entry);
        }

        fn sync(&self) {
            Disk.sync("log");
        }
    }

    fn simulated(is_broken: bool) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> {
        move |endpoint| match endpoint.rank() {
            PRIMARY => primary(&Simulated, endpoint, Sim::parameter("entries")),
            _ => backup(&Simulated, endpoint, is_broken),
        }
    }

    fn restarting() -> Simulation {
        Simulation::new(2).restart(BACKUP, Duration::ZERO..=5 * SECOND)
    }

    fn troubled() -> Simulation {
        let simulation = restarting().seeds(0..300).parameter("entries", 1..=20);
        simulation.kill(BACKUP, At::Random).kill(BACKUP, At::Random).stall(
            PRIMARY,
            At::Random,
            SECOND,
        )
    }

    #[test]
    fn no_entry_is_lost_wherever_the_backup_is_killed() {
        let simulation = restarting().seeds(0..5).parameter("entries", 3..=3);
        simulation.kill(BACKUP, At::EveryStep).check(simulated(false));
    }

    #[test]
    fn nor_under_several_faults() {
        troubled().check(simulated(false));
    }

    #[test]
    #[should_panic = "The shrunk run fails: rank 0 panicked: the backup has lost an entry"]
    fn the_early_acknowledgement_is_caught() {
        the_broken_variant();
    }

    #[test]
    #[ignore = "fails, to show what a failure looks like"]
    fn the_broken_variant() {
        troubled().check(simulated(true));
    }
}
