//! Starting ranks in a shuttle test, and what they can ask of the platform.

use std::panic::resume_unwind;
use std::rc::Rc;
use std::sync::Arc;

use shmlink::config::Settings;
use shmlink::link::Roll;
use shmlink::platform::{Instant, Note};
use shmlink::route::Wiring;
use shmlink::{Config, Endpoint, Error, Rank};
use shuttle::current;

use super::world::{Lineage, World};
use super::{Killed, Shuttle, ShuttleHost, is_under_shuttle, live};
use crate::FaultKind;
use crate::seam::Checker;

/// The most ranks in a job. Each has a stack.
const MAX_RANKS: u32 = 1024;

impl Shuttle {
    /// Runs `program` on a shuttle thread for each of `size` ranks, and gives their results in order.
    ///
    /// Call it within a shuttle test. Any of the test's threads and futures may use the endpoints,
    /// even after this has returned.
    ///
    /// ```
    /// use shmlink::{Rank, Tag};
    /// use shmlink_model::{Shuttle, shuttle};
    ///
    /// let test = || {
    ///     let heard = Shuttle::job(2, |mut endpoint| {
    ///         let Rank(me) = endpoint.rank();
    ///         endpoint.send(Rank(1 - me), Tag(0), &[me as u8]).unwrap();
    ///         endpoint.recv(Rank(1 - me), Tag(0)).unwrap()[0]
    ///     });
    ///     assert_eq!(heard, [1, 0]);
    /// };
    /// shuttle::check_random(test, 20);
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a shuttle test, and unless `size` is from 1 to 1,024.
    #[track_caller]
    pub fn job<T: Send + 'static>(
        size: u32,
        program: impl Fn(Endpoint<Self>) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        Self::job_with(size, Config::new(), program)
    }

    /// Like [`job`](Self::job), with these settings for every rank. The environment's are ignored.
    ///
    /// # Panics
    ///
    /// As `job` does, and if a rank cannot join with these settings.
    #[track_caller]
    pub fn job_with<T: Send + 'static>(
        size: u32,
        config: Config,
        program: impl Fn(Endpoint<Self>) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let settings = config.without_env();
        let results = Self::hosts(size, move |rank, host| {
            match Self::join_on(host, (rank, size), &settings, Wiring::default()) {
                Ok(endpoint) => program(endpoint),
                Err(error) => panic!("rank {rank} could not join: {error}"),
            }
        });
        results.into_iter().map(|result| result.expect("a rank was killed")).collect()
    }

    /// Like `job`, for ranks that join by themselves. One that is killed has no result.
    #[doc(hidden)]
    #[track_caller]
    pub fn hosts<T: Send + 'static>(
        size: u32,
        program: impl Fn(Rank, ShuttleHost) -> T + Send + Sync + 'static,
    ) -> Vec<Option<T>> {
        let program = Arc::new(program);
        let start = |(rank, host): (Rank, ShuttleHost)| {
            let program = Arc::clone(&program);
            let thread =
                shuttle::thread::Builder::new().name(format!("rank {rank}")).spawn(move || {
                    current::set_label_for_task(current::me(), Lineage(host.process()));
                    live(|| program(rank, host))
                });
            thread.expect("shuttle reports no errors here")
        };
        let threads = Vec::from_iter(add_job(size).into_iter().map(start));
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    }

    /// Joins the job of a host that [`hosts`](Self::hosts) has given out.
    #[doc(hidden)]
    pub fn join_on(
        host: ShuttleHost,
        (rank, size): (Rank, u32),
        settings: &Settings,
        wiring: Wiring,
    ) -> Result<Endpoint<Self>, Error> {
        let job = format!("shuttle {}", host.process() - rank.0 as usize);
        Endpoint::join_on(host, Roll::local(&job, rank, size, settings)?, settings, wiring)
    }

    /// The virtual time.
    #[doc(hidden)]
    pub fn time() -> Instant {
        World::with(|world| world.kernel.now).unwrap_or_default()
    }

    /// `false` once the calling rank has been killed.
    #[doc(hidden)]
    pub fn is_alive() -> bool {
        World::with(World::is_alive) == Some(true)
    }

    /// Has `observer` hear the calling rank's notes.
    #[doc(hidden)]
    pub fn observe(observer: impl Fn(Note) + 'static) {
        World::with(|world| world.member().map(|own| own.observer = Some(Rc::new(observer))));
    }

    /// Kills or stalls the calling rank once it has taken `steps` more.
    #[doc(hidden)]
    pub fn arm(kind: FaultKind, steps: u64) {
        assert!(matches!(kind, FaultKind::Kill | FaultKind::Stall(_)), "no rank {kind} here");
        World::with(|world| world.member().map(|own| own.armed.push((kind, steps))));
    }

    /// Ends the calling rank as `kill -9` would.
    #[doc(hidden)]
    pub fn crash() -> ! {
        World::with(World::kill);
        resume_unwind(Box::new(Killed))
    }

    /// Drops `value` with no effect on any rank, as [`Loom::abandon`](crate::Loom::abandon) does.
    #[doc(hidden)]
    pub fn abandon<T>(value: T) {
        World::without(|| drop(value));
    }
}

/// Makes a process for each rank. Their numbers are consecutive.
#[track_caller]
fn add_job(size: u32) -> Vec<(Rank, ShuttleHost)> {
    assert!(
        is_under_shuttle(),
        "Shuttle::job must be called within a shuttle test, such as shuttle::check_random"
    );
    let fits = (1..=MAX_RANKS).contains(&size);
    assert!(fits, "a job of {size} ranks; it must have from 1 to {MAX_RANKS}");
    Shuttle::enter();
    let hosts = World::with(|world| {
        let add = |rank| (rank, ShuttleHost::new(world.kernel.run, world.add_member(rank)));
        (0..size).map(Rank).map(add).collect()
    });
    hosts.expect("a job cannot start once its test has ended")
}
