//! Start-up under a launcher, or beside another runtime.

use std::fmt::Display;
use std::time::Duration;

use super::spawn::meet_parent;
use crate::config::Settings;
use crate::job::{
    self, AllGather, Bootstrap, Contact, Environment, Launcher, Seat, Unplaced, Variables,
    start_on_linux, start_through, start_up_error,
};
use crate::link::Roll;
use crate::platform::{Host, Platform};
use crate::route::Wiring;
use crate::{Config, Endpoint, Error, Job, Rank};

impl Endpoint {
    /// Joins the job that a launcher started, and waits for its other ranks on this machine. With no
    /// launcher, the process is a job of one.
    ///
    /// It knows MPICH's `mpiexec`, Open MPI's `mpirun`, `srun`, `torchrun` and `shmlink launch`. Under
    /// a launcher, a process calls it once.
    ///
    /// ```
    /// let endpoint = shmlink::Endpoint::init()?;
    /// println!("rank {} of {}", endpoint.rank(), endpoint.size());
    /// endpoint.finalize()?;
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::StartUp`], [`Error::SpansMachines`], and those of [`join`](Self::join).
    pub fn init() -> Result<Self, Error> {
        Self::init_with(&Config::new())
    }

    /// Like [`init`](Self::init), with settings.
    ///
    /// # Errors
    ///
    /// Those of `init`.
    pub fn init_with(config: &Config) -> Result<Self, Error> {
        let mut settings = config.resolve()?;
        let timeout = settings.join_timeout;
        let contact = Contact::make(settings.bootstrap, &Environment::of_process(), timeout)?;
        let is_untimed = crate::job::is_watched(&settings) && config.leaves_default("join_timeout");
        let start_timeout = if is_untimed { Duration::MAX } else { timeout };
        match contact {
            Contact::Pmi(mut client) => {
                client.start_timeout = start_timeout;
                let mut endpoint = Self::start(&mut client, &settings)?;
                endpoint.listeners.launcher = Some(client);
                Ok(endpoint)
            }
            Contact::Variables(variables) if variables.seat().launcher == Launcher::Manual => {
                Self::start(&mut Unplaced(variables.seat().clone()), &settings)
            }
            Contact::Variables(mut variables) => {
                // No launcher knows whether a rendezvous can be reached.
                if settings.rendezvous.is_none() {
                    settings.join_timeout = start_timeout;
                }
                let mut endpoint = match among_neighbours(&variables, &settings) {
                    Some(mut all_gather) => Self::start(&mut all_gather, &settings),
                    None => Self::start(&mut variables, &settings),
                }?;
                endpoint.engine.core.settings.join_timeout = timeout;
                Ok(endpoint)
            }
        }
    }

    /// Starts as `rank` of `size` in a program that already has MPI, or another runtime.
    ///
    /// `all_gather` is called once, with bytes that have the same length at every rank. It gives
    /// those of all ranks, one after another.
    ///
    /// ```
    /// use shmlink::{Config, Endpoint, Rank};
    ///
    /// let all_gather = |own: &[u8]| Ok::<_, std::io::Error>(own.to_vec()); // in a job of one
    /// let endpoint = Endpoint::init_by_all_gather(Rank(0), 1, &Config::new(), all_gather)?;
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`init`](Self::init). An error from `all_gather` becomes [`Error::StartUp`].
    pub fn init_by_all_gather<E: Display>(
        rank: Rank,
        size: u32,
        config: &Config,
        all_gather: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Self, Error> {
        let settings = config.resolve()?;
        let seat = Seat::new(Launcher::Program, "gathered", rank, size)?;
        let mut all_gather = Some(all_gather);
        let gather = |own: &[u8]| {
            let all = all_gather.take().expect("a bootstrap exchanges once")(own);
            let all = all.map_err(|error| start_up_error!("the all-gather failed: {error}"))?;
            Ok(all.chunks(own.len()).map(<[u8]>::to_vec).collect())
        };
        let mut bootstrap = AllGather { seat, members: size, gather };
        Self::start(&mut bootstrap, &settings)
    }

    fn start(bootstrap: &mut impl Bootstrap, settings: &Settings) -> Result<Self, Error> {
        let mut endpoint = start_through(bootstrap, settings, Wiring::default(), Self::start_from)?;
        endpoint.engine.host().board().name(endpoint.job.name());
        if let Some(parent) = &bootstrap.seat().parent {
            meet_parent(&mut endpoint, parent)?;
        }
        Ok(endpoint)
    }
}

fn join(roll: Roll, settings: &Settings) -> Result<Endpoint, Error> {
    start_on_linux(roll, settings, |host, roll| {
        Endpoint::join_on(host, roll, settings, Wiring::default())
    })
}

/// In a job across machines, a launcher's variables say how many ranks are here but not which. So
/// those ranks form a job of their own for a moment, and tell each other.
fn among_neighbours(variables: &Variables, settings: &Settings) -> Option<impl Bootstrap + use<>> {
    let (job, rank, size) = variables.local_job()?;
    let (seat, settings) = (variables.seat().clone(), settings.clone());
    let job_size = seat.size;
    let gather = move |own: &[u8]| {
        if !settings.allow_unreachable && settings.rendezvous.is_none() {
            let why = job::NO_RENDEZVOUS.to_owned();
            return Err(Error::SpansMachines { reached: size, size: job_size, why });
        }
        let roll = Roll { job: job.clone(), rank, size, locals: (0..size).map(Rank).collect() };
        let mut local = join(roll, &settings)?;
        let all = local.world().all_gather(&mut local, own);
        local.finalize().and(all)
    };
    Some(AllGather { seat, members: size, gather })
}

impl<P: Platform> Endpoint<P> {
    /// What start-up learned about the job.
    pub fn job(&self) -> &Job {
        &self.job
    }
}
