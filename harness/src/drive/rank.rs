//! One rank on a real process, and what it tells whoever watches the run.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use shmlink::config::show_bytes;
use shmlink::job::{Remote, linux_host};
use shmlink::link::Roll;
use shmlink::{Endpoint, Error, Rank};

use crate::check::{Doing, Kind, Ledger, Violation};
use crate::journal::{Journal, Mishap, Stage};
use crate::plan::Plan;
use crate::scenarios::{perform, row_of};
use crate::trace::Event;

/// A rank's ledger as it stands. One goes out at each [heartbeat], and one at the end.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Bulletin {
    pub(super) ledger: Ledger,
    /// Those since the last bulletin.
    pub(super) events: Vec<Event>,
    /// What the watcher is now to do to the rank.
    pub(super) cue: Option<Mishap>,
}

/// Ledgers grow with the job, so a large one sends them less often.
pub(super) fn heartbeat(plan: &Plan) -> Duration {
    Duration::from_millis(100) * plan.ranks.div_ceil(32)
}

/// The same for all processes on a machine.
pub(super) fn now() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

struct Process<F> {
    /// Locked while a bulletin is made, so that they go out in order.
    outlet: Mutex<F>,
}

impl<F: FnMut(Bulletin)> Process<F> {
    fn publish(&self, journal: &Journal, cue: Option<Mishap>) {
        let mut outlet = self.outlet.lock().unwrap_or_else(PoisonError::into_inner);
        let (ledger, events) = journal.copy_out();
        outlet(Bulletin { ledger, events, cue });
    }
}

impl<F: FnMut(Bulletin) + Send> Stage for Process<F> {
    fn now(&self) -> u64 {
        now()
    }

    fn is_alive(&self) -> bool {
        true
    }

    /// The rank goes on meanwhile, so the signal finds it at any instruction.
    fn cue(&self, journal: &Journal, mishap: Mishap, _: u32) {
        self.publish(journal, Some(mishap));
    }

    fn perish(&self, journal: &Journal) -> ! {
        self.publish(journal, None);
        loop {
            thread::park();
        }
    }
}

/// A rank's place in the job of a run.
pub(crate) struct Place {
    pub(super) roll: Roll,
    /// If the job spans machines.
    pub(super) remote: Option<Remote>,
}

impl Place {
    pub(super) fn on_one_machine(job: &str, rank: Rank, size: u32) -> Self {
        let roll = Roll { job: job.to_owned(), rank, size, locals: (0..size).map(Rank).collect() };
        Self { roll, remote: None }
    }
}

/// Joins the job and plays one rank's part. A thread gives `outlet` bulletins until the process ends.
pub(crate) fn play(
    plan: &Plan,
    place: Place,
    keeps_events: bool,
    outlet: impl FnMut(Bulletin) + Send + 'static,
) {
    let rank = place.roll.rank;
    let process = Arc::new(Process { outlet: Mutex::new(outlet) });
    let journal = Journal::new(Arc::clone(&process) as _, plan, rank, keeps_events);
    let beat = (Arc::clone(&process), journal.clone(), heartbeat(plan));
    thread::spawn(move || {
        let (process, journal, period) = beat;
        loop {
            thread::sleep(period);
            process.publish(&journal, None);
        }
    });
    match join(plan, place, &journal) {
        Ok(_) if !has_memory(plan) => journal.fail(lack_of_memory(plan, rank)),
        Ok(endpoint) => {
            perform(endpoint, &Arc::new(plan.clone()), &journal, row_of(plan.scenario).on_processes)
        }
        Err(error) => journal.fail_with(&error),
    }
    journal.is_doing(Doing::Done);
    process.publish(&journal, None);
}

/// Whether every rank can have two buffers for the longest message. Without them it would abort,
/// or be killed, and that would look like a crash.
fn has_memory(plan: &Plan) -> bool {
    let (needed, system) = (2 * plan.size.end(), rustix::system::sysinfo());
    let in_all = u128::from(system.totalram) * u128::from(system.mem_unit);
    let can_reserve =
        usize::try_from(needed).is_ok_and(|len| Vec::<u8>::new().try_reserve(len).is_ok());
    can_reserve && u128::from(needed) * u128::from(plan.ranks) <= in_all
}

fn lack_of_memory(plan: &Plan, rank: Rank) -> Violation {
    let size = show_bytes(*plan.size.end());
    Violation::new(
        Kind::Refused,
        rank,
        format!("there is no memory for two buffers of {size} at each rank"),
    )
}

fn join(plan: &Plan, Place { roll, remote }: Place, journal: &Journal) -> Result<Endpoint, Error> {
    let (settings, observer) = (plan.resolved_settings(), journal.clone());
    let host = linux_host(&settings)?;
    let host = host.with_observer(move |note| observer.note(note));
    let mut wiring = journal.wiring(plan);
    remote.map_or(Ok(()), |remote| remote.wire(&mut wiring, &host, &roll, &settings))?;
    Endpoint::join_on(host, roll, &settings, wiring)
}
