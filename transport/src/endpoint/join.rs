//! How an endpoint starts.

use std::task::Poll;

use super::state::Endpoint;
use crate::client::Engine;
use crate::config::Settings;
use crate::engine::{Deadline, Standing};
use crate::job::{Platform, Start, check_local_size, start_by_name};
use crate::link::{Mesh, Roll};
use crate::platform::record::{Header, MpiState};
use crate::platform::{Awaited, Host, Notice, Threads, Wait};
use crate::route::{Routes, Wiring};
use crate::{Cause, Config, Error, Job, Rank};

impl Endpoint {
    /// Joins the job `name` as `rank` of `size`, with no launcher, and waits for its other ranks.
    ///
    /// The name may be any text. It is private to this user, and free again once the job has ended,
    /// however it ended. With the setting `rendezvous`, the ranks may be on several machines.
    ///
    /// # Errors
    ///
    /// [`Error::JoinTimeout`], [`Error::RankTaken`], [`Error::SizeMismatch`], [`Error::NoSuchRank`],
    /// [`Error::TooManyPeers`], [`Error::BadSetting`], [`Error::System`], and [`Error::PeerGone`] if
    /// a rank dies meanwhile. [`Error::StartUp`] says why another rank has failed to join.
    pub fn join(name: &str, rank: Rank, size: u32) -> Result<Self, Error> {
        Self::join_with(name, rank, size, &Config::new())
    }

    /// Like [`join`](Self::join), with settings.
    ///
    /// # Errors
    ///
    /// Those of `join`.
    pub fn join_with(name: &str, rank: Rank, size: u32, config: &Config) -> Result<Self, Error> {
        Self::join_wired(name, rank, size, config, Wiring::default())
    }

    /// Makes an endpoint that belongs to no job, for a server that [listens](Self::listen) or a client
    /// that [connects](Self::connect). It is rank 0 of 1, whatever launcher has started the process.
    ///
    /// # Errors
    ///
    /// [`Error::BadSetting`] and [`Error::System`].
    pub fn standalone() -> Result<Self, Error> {
        Self::standalone_with(&Config::new())
    }

    /// Like [`standalone`](Self::standalone), with settings.
    ///
    /// # Errors
    ///
    /// Those of `standalone`.
    pub fn standalone_with(config: &Config) -> Result<Self, Error> {
        Self::start_alone(config)
    }

    /// Makes a [`standalone`](Self::standalone) endpoint and [connects](Self::connect) it to `name`.
    /// Gives the endpoint, and the rank that the listener has in it.
    ///
    /// ```
    /// # use shmlink::{Any, Endpoint, Error, Tag};
    /// # let mut server = Endpoint::standalone()?;
    /// # server.listen("connect-to-example")?;
    /// # let server = std::thread::spawn(move || server.recv(Any, Any));
    /// let (mut client, rank) = Endpoint::connect_to("connect-to-example")?;
    /// client.send(rank, Tag(1), b"hello")?;
    /// # assert_eq!(&*server.join().unwrap()?, b"hello");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `standalone` and of `connect`.
    pub fn connect_to(name: &str) -> Result<(Self, Rank), Error> {
        let mut endpoint = Self::standalone()?;
        endpoint.connect(name).map(|listener| (endpoint, listener))
    }

    /// Like [`join_with`](Self::join_with), with further transports.
    #[doc(hidden)]
    pub fn join_wired(
        name: &str,
        rank: Rank,
        size: u32,
        config: &Config,
        wiring: Wiring,
    ) -> Result<Self, Error> {
        start_by_name((name, rank, size), config, wiring, Self::start_from)
    }
}

fn check_reach(roll: &Roll, wiring: &Wiring, settings: &Settings) -> Result<(), Error> {
    let is_local = |rank| roll.locals.binary_search(&rank).is_ok();
    let is_reached = |&rank: &Rank| is_local(rank) || wiring.others.iter().any(|t| t.reaches(rank));
    if !settings.allow_unreachable && roll.locals.len() < roll.size as usize {
        let reached = (0..roll.size).map(Rank).filter(is_reached).count() as u32;
        if reached < roll.size {
            let why = "no transport reaches them".to_owned();
            return Err(Error::SpansMachines { reached, size: roll.size, why });
        }
    }
    Ok(())
}

/// Fills in the status board, which shows a wait for the other ranks until the result is dropped.
fn show_joining(host: &impl Host, roll: &Roll, settings: &Settings) -> Option<Notice> {
    let board = host.board();
    board.set(Header::Rank, roll.rank.0.into());
    board.set(Header::Size, roll.size.into());
    board.set(Header::Locals, roll.locals.len() as u64);
    board.set(Header::MaxUnmatched, settings.max_unmatched);
    board.set(Header::MaxRequests, settings.max_requests.into());
    board.set(Header::MaxLoans, (settings.max_in_flight / 2).into());
    board.set(Header::Mpi, settings.mpi_ranks.map_or(0, |_| MpiState::Running as u64));
    board.name(&roll.job);
    let (mut notice, mut whom) = (board.notice()?, Awaited::default());
    whom.add_anyone(true);
    notice.show(Wait::Join, whom, host.now(), true);
    Some(notice)
}

impl<P: Platform> Endpoint<P> {
    /// [`Endpoint::standalone_with`], on any platform.
    pub(crate) fn start_alone(config: &Config) -> Result<Self, Error> {
        let name = format!("standalone-{:016x}", P::Threads::random());
        let mut endpoint = P::provide((&name, Rank(0), 1), config, Self::start_from)?;
        endpoint.engine.is_nameless = true;
        Ok(endpoint)
    }

    pub(crate) fn start_from(start: Start<'_, P::Host>) -> Result<Self, Error> {
        let mut endpoint = Self::join_on(start.host, start.roll, start.settings, start.wiring)?;
        start.seat.into_iter().for_each(|seat| endpoint.job.adopt(seat));
        Ok(endpoint)
    }

    /// Joins a job on any platform.
    #[doc(hidden)]
    #[inline(never)]
    pub fn join_on(
        host: P::Host,
        roll: Roll,
        settings: &Settings,
        wiring: Wiring,
    ) -> Result<Self, Error> {
        let (rank, size, settings) = (roll.rank, roll.size, &mut settings.for_job_of(roll.size));
        settings.uncrowded_spin_time.take_if(|_| !host.has_core_for_each(roll.locals.len()));
        if rank.0 >= size {
            return Err(Error::NoSuchRank { rank, size });
        }
        check_local_size(roll.locals.len(), settings)?;
        check_reach(&roll, &wiring, settings)?;
        let job = Job::joined(&roll);
        let joining = show_joining(&host, &roll, settings);
        let membership =
            roll.call(&host, size <= settings.add_procs_cutoff, settings.join_timeout)?;
        host.board().set(Header::Instance, membership.instance);
        drop(joining);
        let to_link = membership.link_all.then(|| membership.roll.clone());
        let is_oversubscribed = host.is_crowded_by(membership.roll.locals.len());
        let mesh = Mesh::new(&host, membership, settings)?;
        let routes = Routes::new(&host, mesh, wiring, rank, size);
        let mut endpoint =
            Self::new(Engine::new(host, routes, settings.clone(), (rank, size)), job);
        endpoint.engine.pace.is_oversubscribed = is_oversubscribed;
        endpoint.engine.enter()?;
        to_link.map_or(Ok(()), |roll| endpoint.link_all(&roll))?;
        Ok(endpoint)
    }

    fn link_all(&mut self, roll: &Roll) -> Result<(), Error> {
        let mut missing: Vec<_> = roll.neighbours().collect();
        let waited = self.engine.settings().join_timeout;
        let linked = self.wait_until(Wait::Join, Deadline::After(waited), |engine, _| {
            while let Some(&rank) = missing.last() {
                // Every link is started before the first is awaited.
                missing.iter().for_each(|&other| _ = engine.reach(other));
                match engine.standing(rank) {
                    // Only a link tells of these, so the rank had joined before it left.
                    Standing::Up | Standing::Gone(Cause::Exited | Cause::Crashed) => missing.pop(),
                    Standing::Gone(Cause::Disconnected | Cause::Corrupt(_)) => missing.pop(),
                    Standing::Gone(cause) => {
                        return Poll::Ready(Err(Error::PeerGone { rank, cause }));
                    }
                    _ => return Poll::Pending,
                };
            }
            Poll::Ready(Ok(()))
        });
        if linked != Err(Error::Timeout) {
            return linked;
        }
        missing.retain(|&rank| self.engine.standing(rank) == Standing::Linking);
        Err(Error::JoinTimeout { job: roll.job.clone(), waited, missing })
    }
}
