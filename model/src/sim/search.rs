//! Who runs next. The world says which tasks can, and one of shuttle's schedulers picks among them.

use std::cell::RefCell;
use std::panic;
use std::rc::Rc;
use std::sync::Once;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use shuttle::scheduler::{self, DfsScheduler, PctScheduler, RandomScheduler, Scheduler, Task};
use shuttle::{FailurePersistence, MaxSteps, Runner};

use super::Schedule;
use super::world::{Turn, World};
use crate::kernel::TaskId;

/// Only the pages that are used cost anything, and an overflow is a bare SIGSEGV.
const STACK_BYTES: usize = 2 << 20;

/// The schedules of one seed: one, unless the search is exhaustive.
pub(super) struct Search {
    picker: Rc<RefCell<Picker>>,
    has_begun: bool,
}

enum Picker {
    Random(RandomScheduler),
    /// With the number of choices among which it is yet to spread its points of change.
    Pct(PctScheduler, Option<u32>),
    Exhaustive(DfsScheduler),
}

impl Search {
    pub(super) fn new(schedule: Schedule, rng: &mut ChaCha8Rng) -> Self {
        let picker = match schedule {
            Schedule::Mixed => {
                let pct = Schedule::Pct { depth: rng.random_range(1..=5) };
                return Self::new(if rng.random() { pct } else { Schedule::Random }, rng);
            }
            Schedule::Random => Picker::Random(RandomScheduler::new_from_seed(rng.random(), 1)),
            Schedule::Pct { depth } => {
                let mut pct = PctScheduler::new_from_seed(rng.random(), depth.max(1).into(), 2);
                pct.new_execution();
                Picker::Pct(pct, Some(1 << rng.random_range(4..=12u32)))
            }
            Schedule::Exhaustive { .. } => Picker::Exhaustive(DfsScheduler::new(None, false)),
        };
        Self { picker: Rc::new(RefCell::new(picker)), has_begun: false }
    }

    /// Moves on to the next schedule, if there is one.
    pub(super) fn advance(&mut self) -> bool {
        match &mut *self.picker.borrow_mut() {
            Picker::Exhaustive(search) => search.new_execution().is_some(),
            _ => !std::mem::replace(&mut self.has_begun, true),
        }
    }

    /// Calls `start`, and runs the tasks that it spawns until all have finished.
    pub(super) fn follow(&mut self, start: impl Fn() + Send + Sync + 'static) {
        keep_panic_hook();
        Runner::new(Pass { picker: Rc::clone(&self.picker), has_run: false }, config()).run(start);
    }
}

fn config() -> shuttle::Config {
    let mut config = shuttle::Config::new();
    config.stack_size = STACK_BYTES;
    config.max_steps = MaxSteps::None;
    config.failure_persistence = FailurePersistence::None;
    config
}

/// shuttle's first run sets a hook that adds talk of schedules to every panic in the process.
fn keep_panic_hook() {
    static KEPT: Once = Once::new();
    KEPT.call_once(|| {
        let hook = std::sync::Arc::new(panic::take_hook());
        let restore = || {
            let hook = hook.clone();
            panic::set_hook(Box::new(move |info| hook(info)));
        };
        restore();
        Runner::new(DfsScheduler::new(Some(1), false), config()).run(|| ());
        restore();
    });
}

/// Starts the task that the kernel has just made.
pub(super) fn spawn(run: impl FnOnce() + Send + 'static) {
    shuttle::thread::spawn(run);
}

/// Lets the world's pending [`Turn`] be decided.
pub(super) fn switch() {
    shuttle::thread::sleep(Duration::ZERO);
}

/// shuttle's first task only starts the others.
fn task_of(id: scheduler::TaskId) -> TaskId {
    TaskId(usize::from(id) - 1)
}

/// One run of a search.
struct Pass {
    picker: Rc<RefCell<Picker>>,
    has_run: bool,
}

impl Scheduler for Pass {
    fn new_execution(&mut self) -> Option<scheduler::Schedule> {
        (!std::mem::replace(&mut self.has_run, true)).then(|| scheduler::Schedule::new(0))
    }

    /// To shuttle every unfinished task is runnable, since only the kernel blocks them.
    fn next_task(
        &mut self,
        unfinished: &[&Task],
        current: Option<scheduler::TaskId>,
        _: bool,
    ) -> Option<scheduler::TaskId> {
        let Some(current) = current else { return Some(unfinished[0].id()) };
        World::with(|world| {
            let turn = world.pending_turn.take();
            // shuttle also offers a switch at each spawn and exit.
            if turn.is_none() && unfinished.iter().any(|task| task.id() == current) {
                return current;
            }
            let turn = turn.unwrap_or(Turn::Blocked);
            let mut picker = self.picker.borrow_mut();
            picker.meet(unfinished);
            let next = match *world.candidates(turn) {
                [only] => only,
                ref several => {
                    let mut wanted = several.iter().peekable();
                    let is_wanted =
                        |task: &&Task| wanted.next_if_eq(&&task_of(task.id())).is_some();
                    let tasks = unfinished.iter().copied().filter(is_wanted).collect();
                    task_of(picker.pick(tasks, current, turn == Turn::Yielded))
                }
            };
            world.give_turn(next, turn);
            (next.0 + 1).into()
        })
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("nothing here draws numbers from shuttle")
    }
}

impl Picker {
    /// PCT must have given a task its priority before that task runs.
    fn meet(&mut self, unfinished: &[&Task]) {
        if let Self::Pct(pct, _) = self {
            pct.next_task(&unfinished[unfinished.len() - 1..], None, false);
        }
    }

    fn pick(
        &mut self,
        mut tasks: Vec<&Task>,
        current: scheduler::TaskId,
        yields: bool,
    ) -> scheduler::TaskId {
        if yields && !matches!(self, Self::Pct(..)) {
            tasks.retain(|task| task.id() != current);
        }
        let scheduler: &mut dyn Scheduler = match self {
            Self::Random(random) => random,
            Self::Exhaustive(search) => search,
            Self::Pct(pct, horizon) => {
                // PCT spends its first pass on measuring a run's length. A made-up pass spares the
                // program a second run.
                if let Some(horizon) = horizon.take() {
                    (0..horizon).for_each(|_| _ = pct.next_task(&tasks[..2], None, false));
                    pct.new_execution();
                }
                pct
            }
        };
        scheduler.next_task(&tasks, Some(current), yields).expect("there are tasks to pick")
    }
}
