//! Start-up on Linux: the host that the settings ask for, and telling the others of a failure.

use std::time::{Duration, Instant};

use super::{Bootstrap, Card, Launcher, Remote, Seat, Unplaced};
use crate::config::Settings;
use crate::layout::Abort;
use crate::link::Roll;
use crate::platform::linux::{LinuxHost, leave_packet, name_parent_as_ptracer};
use crate::route::Wiring;
use crate::{Config, Error, Rank, SystemError};

/// How long a rank that has failed goes on trying to tell the ranks that have not yet come.
const LINGER: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(10);

/// All that an endpoint starts from.
pub struct Start<'a, H> {
    /// Its own handle on the system.
    pub host: H,
    /// Its idea of its job.
    pub roll: Roll,
    /// Its settings.
    pub settings: &'a Settings,
    /// Its further transports.
    pub wiring: Wiring,
    /// What a launcher or a rendezvous has said, if there is one.
    pub seat: Option<Seat>,
}

/// Has `join` join the job `name`, with no launcher.
pub(crate) fn start_by_name<T>(
    (name, rank, size): (&str, Rank, u32),
    config: &Config,
    wiring: Wiring,
    join: impl FnOnce(Start<'_, LinuxHost>) -> Result<T, Error>,
) -> Result<T, Error> {
    let settings = &config.resolve()?;
    if settings.rendezvous.is_some() && rank.0 < size && size > 1 {
        let seat = Seat::new(Launcher::Program, name, rank, size)?;
        return start_through(&mut Unplaced(seat), settings, wiring, join);
    }
    start_on_linux(Roll::local(name, rank, size, settings)?, settings, |host, roll| {
        join(Start { host, roll, settings, wiring, seat: None })
    })
}

/// Has `join` join the job that `bootstrap` tells of, on all its machines.
///
/// The host comes after the cards, so that a rank which cannot have one knows whom to tell.
pub(crate) fn start_through<T>(
    bootstrap: &mut impl Bootstrap,
    settings: &Settings,
    mut wiring: Wiring,
    join: impl FnOnce(Start<'_, LinuxHost>) -> Result<T, Error>,
) -> Result<T, Error> {
    let settings = &settings.for_job_of(bootstrap.seat().size);
    let card = Card::own(bootstrap.seat().rank, settings);
    let (roll, remote) = Remote::meet(bootstrap, &card, settings)?;
    start_on_linux(roll, settings, |host, roll| {
        remote.wire(&mut wiring, &host, &roll, settings)?;
        join(Start { host, roll, settings, wiring, seat: Some(bootstrap.seat().clone()) })
    })
}

impl Roll {
    /// A place in a job whose ranks are all on this machine.
    pub fn local(name: &str, rank: Rank, size: u32, settings: &Settings) -> Result<Self, Error> {
        check_local_size(size as usize, settings)?;
        Ok(Self { job: name.to_owned(), rank, size, locals: (0..size).map(Rank).collect() })
    }
}

pub(crate) fn check_local_size(size: usize, settings: &Settings) -> Result<(), Error> {
    if size > settings.max_procs as usize {
        return Err(Error::TooManyPeers { limit: settings.max_procs, setting: "max_procs" });
    }
    Ok(())
}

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
            host.check_descriptors(4 + 4 * (roll.locals.len() - 1))?;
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
