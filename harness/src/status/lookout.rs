//! A launcher's watch for a deadlock among its ranks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cycle::Stuck;
use super::job::State;
use super::scene::Scene;
use super::view::View;
use super::{find, text};
use crate::stat::Stat;

const PERIOD: Duration = Duration::from_secs(1);
/// Between two looks lies at least so many times as long as one takes.
const REST: u32 = 50;

pub(crate) struct Lookout {
    /// `None` once it has spoken.
    due: Option<Instant>,
    earlier: Scene,
    /// How long each process had run by then.
    ticks: BTreeMap<u32, u64>,
}

impl Lookout {
    pub(crate) fn new() -> Self {
        let (earlier, ticks) = Default::default();
        Self { due: Some(Instant::now() + PERIOD), earlier, ticks }
    }

    pub(crate) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Looks at the jobs that this process has started, if that is due. Says once who waits for whom.
    pub(crate) fn look(&mut self, now: Instant) -> Option<String> {
        self.due.filter(|&due| due <= now)?;
        let pids = find::descendants(std::process::id(), &find::processes().unwrap_or_default());
        let ticks = pids.iter().filter_map(|&pid| Some((pid, Stat::of(pid)?.ticks))).collect();
        let scene = Scene::new(find::boards(pids));
        let report = self.report(&scene, &ticks);
        self.due = report.is_none().then(|| Instant::now() + PERIOD.max(REST * now.elapsed()));
        (self.earlier, self.ticks) = (scene, ticks);
        report
    }

    /// Nobody has asked, so it speaks only of what looks final. A rank may be busy within a wait, as
    /// with a long copy, and the tasks of a service are often all waiting.
    fn report(&self, scene: &Scene, ticks: &BTreeMap<u32, u64>) -> Option<String> {
        let stuck = Stuck::in_scene(scene, &self.earlier);
        let is_final = stuck.nodes().map(|node| scene.member(node)).all(|member| {
            member.state == State::Waiting
                && member.pid.is_some_and(|pid| ticks.get(&pid) == self.ticks.get(&pid))
                && !member.board.waits.iter().any(|wait| wait.has_deadline)
                && (member.board.is_mpi || !member.board.is_shared)
        });
        let place = stuck.nodes().next().filter(|_| is_final)?.job;
        Some(text::deadlock(&View { scene, place, earlier: None, cycle: stuck.cycle_of(place) }))
    }
}
