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
    /// `None` once it has reported a deadlock that it is sure of.
    due: Option<Instant>,
    /// It has reported one that another thread could end.
    has_doubted: bool,
    earlier: Scene,
    /// How long each process had run by then.
    ticks: BTreeMap<u32, u64>,
}

impl Lookout {
    pub(crate) fn new() -> Self {
        let (earlier, ticks) = Default::default();
        Self { due: Some(Instant::now() + PERIOD), has_doubted: false, earlier, ticks }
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
        let is_sure = report.as_ref().is_some_and(|report| report.1);
        self.due = (!is_sure).then(|| Instant::now() + PERIOD.max(REST * now.elapsed()));
        (self.earlier, self.ticks) = (scene, ticks);
        let (text, _) = report?;
        (is_sure || !std::mem::replace(&mut self.has_doubted, true)).then_some(text)
    }

    /// Nobody has asked, so it speaks only of what looks final. A rank may be busy within a wait, as
    /// with a long copy, and the tasks of a service are often all waiting. It is sure if no thread is left
    /// that could send.
    fn report(&self, scene: &Scene, ticks: &BTreeMap<u32, u64>) -> Option<(String, bool)> {
        let stuck = Stuck::in_scene(scene, &self.earlier);
        let is_final = stuck.nodes().map(|node| scene.member(node)).all(|member| {
            member.state == State::Waiting
                && member.pid.is_some_and(|pid| ticks.get(&pid) == self.ticks.get(&pid))
                && !member.board.waits.iter().any(|wait| wait.has_deadline)
                && (member.board.is_mpi || !member.board.is_shared)
        });
        let place = stuck.nodes().next().filter(|_| is_final)?.job;
        let is_sure = stuck.nodes().map(|node| scene.member(node)).all(|member| {
            let threads = || member.pid.and_then(Stat::of).map_or(0, |stat| stat.threads);
            !member.board.is_shared || threads() <= member.board.waits.len()
        });
        let view = View { scene, place, earlier: None, cycle: stuck.cycle_of(place) };
        Some((text::deadlock(&view, is_sure), is_sure))
    }
}
