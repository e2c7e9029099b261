//! Start-up on Linux: the host that the settings ask for, and telling the others of a failure.

use std::time::{Duration, Instant};

use crate::config::Settings;
use crate::layout::Abort;
use crate::link::Roll;
use crate::platform::linux::{LinuxHost, leave_packet, name_parent_as_ptracer};
use crate::{Error, Rank, SystemError};

/// How long a rank that has failed goes on trying to tell the ranks that have not yet come.
const LINGER: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(10);

/// A host as `settings` want it.
pub fn linux_host(settings: &Settings) -> Result<LinuxHost, SystemError> {
    if settings.ptracer {
        name_parent_as_ptracer()?;
    }
    let host = LinuxHost::new(settings.socket_dir.as_deref())?;
    let host = if settings.status { host.with_board() } else { host };
    Ok(if settings.membarrier { host.with_membarrier() } else { host })
}

/// Has `join` join the job on a new host. If this rank is to blame for a failure, the job's other
/// ranks are told why, so that they do not wait for it.
pub(crate) fn start_on_linux<T>(
    roll: Roll,
    settings: &Settings,
    join: impl FnOnce(LinuxHost, Roll) -> Result<T, Error>,
) -> Result<T, Error> {
    let attempt = || {
        let host = linux_host(settings)?;
        // Past the barrier, the others would see this rank leave and not learn why.
        if roll.size <= settings.add_procs_cutoff && roll.locals.len() > 1 {
            host.check_descriptors(2 + 3 * (roll.locals.len() - 1))?;
        }
        join(host, roll.clone())
    };
    attempt().inspect_err(|error| tell_the_others(&roll, settings, error))
}

fn tell_the_others(roll: &Roll, settings: &Settings, error: &Error) {
    let mut untold: Vec<Rank> = roll.neighbours().collect();
    let reason = match *error {
        // Its text starts with the job's name, which could fill the packet.
        Error::SizeMismatch { size, other, other_size, .. } => {
            untold.retain(|&rank| rank != other);
            format!("it gave the size {size}, but rank {other} gave {other_size}")
        }
        Error::System(_) | Error::NoSuchRank { .. } => error.to_string(),
        _ => return,
    };
    let packet = Abort { rank: roll.rank, reason }.encode();
    let deadline = Instant::now() + LINGER.min(settings.join_timeout);
    loop {
        let directory = settings.socket_dir.as_deref();
        untold
            .retain(|&rank| leave_packet(&roll.address_of(rank), directory, &packet) == Ok(false));
        if untold.is_empty() || Instant::now() >= deadline {
            return;
        }
        std::thread::sleep(RETRY);
    }
}
