//! What the members of a window do to each other: their accesses, locks and hand-shakes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::choice::Topic;
use crate::clock::Clock;
use crate::epochs::{Epochs, Objection};
use crate::finding::{Call, Kind, Part, Rank};
use crate::protocol::{Access, Epoch, Event, Outcome, Promises};
use crate::races::{History, Touch};
use crate::run::{Moment, Run, Start};

#[derive(Default)]
struct Member {
    unit_bytes: u64,
    is_freed: bool,
    /// By its start, the end of each stretch of memory that it has in the window.
    memory: BTreeMap<u64, u64>,
    epochs: Epochs,
    history: History,
    /// The call by which it has promised that nobody writes to it in this epoch.
    no_put: Option<Rc<Call>>,
    /// Whether it has changed its own memory since it last synchronised.
    has_stored: bool,
    /// Who has locked it, and whether exclusively.
    holders: BTreeMap<Rank, (bool, Rc<Call>)>,
    /// What was known at the unlocks so far: at the exclusive ones, and at all.
    unlocked: [Clock; 2],
    /// The origins that have yet to start in its exposure epoch, with its post and that call's `no_check`.
    invited: BTreeMap<Rank, (Moment, bool)>,
    exposure: Option<Exposure>,
}

/// From `MPI_Win_post` to `MPI_Win_wait`.
struct Exposure {
    start: Start,
    origins_left: usize,
    news: Clock,
    /// They are complete only once it has ended.
    writes: Vec<Rc<Touch>>,
}

#[derive(Default)]
pub(crate) struct Window {
    members: BTreeMap<Rank, Member>,
    /// The locks and the starts that have not been granted, by their ages.
    requests: BTreeMap<u64, (Start, Epoch)>,
    /// If its members share their memory, what all knew who have called `MPI_Win_sync`.
    shared: Option<Clock>,
}

impl Window {
    pub(crate) fn is_freed(&self) -> bool {
        self.members.values().all(|member| member.is_freed)
    }

    pub(crate) fn open(&mut self, run: &mut Run, start: Start, epoch: Epoch) {
        let (call, member) = (&start.at.call, self.member(start.key.0));
        if let Err(objection) = member.epochs.open(&epoch, call) {
            return object(run, call, objection);
        }
        let has_stored = std::mem::take(&mut member.has_stored);
        if let Epoch::Fence { promises, .. } | Epoch::Post { promises, .. } = epoch {
            let Promises { no_put, no_store } = promises;
            member.no_put = no_put.then(|| Rc::clone(call));
            if no_store && has_stored {
                let text = "MPI_MODE_NOSTORE is asserted after a store";
                run.accuse(Kind::Window, text, vec![Part::new("calls", call)]);
            }
        }
        match epoch {
            Epoch::Fence { .. } => {
                member.epochs.take(None, false).iter().for_each(|it| it.finish(start.at.stamp));
                admit(run, &start, &Clock::default());
            }
            Epoch::Post { origins, no_check, .. } => {
                if let Some((_, lock)) = member.holders.values().next() {
                    object(
                        run,
                        call,
                        ("a window is exposed while it is locked", Some(Rc::clone(lock))),
                    );
                }
                member.invited.extend(origins.iter().map(|&it| (it, (start.at.clone(), no_check))));
                if origins.is_empty() {
                    run.release(start.key);
                }
                let (origins_left, news, writes) = (origins.len(), Clock::default(), Vec::new());
                member.exposure = Some(Exposure { start, origins_left, news, writes });
            }
            Epoch::Start { .. } | Epoch::Lock { .. } => {
                _ = self.requests.insert(start.at.age, (start, epoch))
            }
        }
        let is_start = |age: &u64| matches!(self.requests[age].1, Epoch::Start { .. });
        let starts = Vec::from_iter(self.grantable().map(|start| start.at.age).filter(is_start));
        starts.into_iter().for_each(|age| self.grant(run, age));
    }

    /// The requests that could be granted now. Only locks stay so for long, since they compete.
    pub(crate) fn grantable(&self) -> impl Iterator<Item = &Start> {
        let all = |targets: &[Rank], allows: &dyn Fn(&Member) -> bool| {
            targets.iter().all(|target| self.members.get(target).is_some_and(allows))
        };
        let is_free = move |(start, epoch): &&(Start, Epoch)| match epoch {
            Epoch::Start { targets, .. } => {
                all(targets, &|it| it.invited.contains_key(&start.key.0))
            }
            Epoch::Lock { targets, is_exclusive } => {
                all(targets, &|it| it.holders.values().all(|(its, _)| !its && !is_exclusive))
            }
            Epoch::Fence { .. } | Epoch::Post { .. } => false,
        };
        self.requests.values().filter(is_free).map(|(start, _)| start)
    }

    pub(crate) fn grant(&mut self, run: &mut Run, age: u64) {
        let Some((start, epoch)) = self.requests.remove(&age) else { return };
        let (origin, call, mut news) = (start.key.0, &start.at.call, Clock::default());
        match epoch {
            Epoch::Start { targets, no_check } => {
                let posts =
                    targets.into_iter().filter_map(|it| self.member(it).invited.remove(&origin));
                for (post, its_no_check) in posts {
                    if no_check != its_no_check || no_check && !start.at.clock.knows(post.stamp) {
                        let text = "MPI_MODE_NOCHECK needs a post that also asserts it, and that is known to precede the start";
                        let parts = [&post.call, call].map(|it| Part::new("calls", it));
                        run.accuse(Kind::Window, text, parts.into());
                    }
                    news.join(&post.clock);
                }
            }
            Epoch::Lock { targets, is_exclusive } => {
                for target in targets {
                    let target = self.member(target);
                    if let Some(post) = target.epochs.posted.clone() {
                        object(run, call, ("a window is locked while it is exposed", Some(post)));
                    }
                    target.holders.insert(origin, (is_exclusive, Rc::clone(call)));
                    news.join(&target.unlocked[usize::from(is_exclusive)]);
                }
            }
            Epoch::Fence { .. } | Epoch::Post { .. } => {}
        }
        admit(run, &start, &news);
    }

    pub(crate) fn hear(&mut self, run: &mut Run, at: &Moment, event: Event) {
        let (rank, member) = (at.call.rank, self.member(at.call.rank));
        member.has_stored &= matches!(event, Event::Access(_) | Event::Lent(_) | Event::Finish(_));
        match event {
            Event::Create { unit_bytes, is_shared } => {
                member.unit_bytes = unit_bytes;
                self.shared = is_shared.then(Clock::default);
            }
            Event::Attach(memory) => _ = member.memory.insert(memory.start, memory.end),
            Event::Detach(start) => _ = member.memory.remove(&start),
            Event::Access(access) => self.access(run, at, access),
            Event::Stored(runs) => {
                member.has_stored = true;
                self.touch_directly(run, at, runs, true);
            }
            Event::Lent(runs) => self.touch_directly(run, at, runs, false),
            Event::Flush { target, is_local } => {
                let touches = member.epochs.take(target, is_local);
                self.finish(run, at, touches);
            }
            Event::Finish(id) => {
                let touch = member.epochs.take_fetch(id);
                self.finish(run, at, touch);
            }
            Event::Sync => {
                run.learn(rank, &member.history.written);
                if let Some(shared) = &mut self.shared {
                    shared.join(&at.clock);
                    run.learn(rank, shared);
                }
            }
            Event::Unlock(target) => {
                let (touches, targets) =
                    (member.epochs.take(target, false), member.epochs.unlock(target));
                self.finish(run, at, touches);
                for target in targets {
                    let Member { holders, unlocked, .. } = self.member(target);
                    let was_shared =
                        !holders.remove(&rank).is_some_and(|(is_exclusive, _)| is_exclusive);
                    unlocked[usize::from(was_shared)..]
                        .iter_mut()
                        .for_each(|it| it.join(&at.clock));
                }
            }
            Event::Complete => {
                let (fetches, targets) = (member.epochs.take(None, true), member.epochs.complete());
                self.finish(run, at, fetches);
                for target in targets {
                    let writes = self.member(rank).epochs.take(Some(target), false);
                    let Some(exposure) = &mut self.member(target).exposure else { continue };
                    exposure.writes.extend(writes);
                    exposure.news.join(&at.clock);
                    exposure.origins_left = exposure.origins_left.saturating_sub(1);
                    if exposure.origins_left == 0 {
                        run.complete(exposure.start.key, Outcome::Done, &exposure.news);
                    }
                }
            }
            Event::Waited => {
                (member.epochs.posted, member.no_put) = (None, None);
                let writes = member.exposure.take().map(|exposure| exposure.writes);
                self.finish(run, at, writes.unwrap_or_default());
            }
            Event::Free => {
                member.is_freed = true;
                member.epochs.free().unwrap_or_else(|objection| object(run, &at.call, objection));
            }
        }
    }

    fn access(&mut self, run: &mut Run, at: &Moment, access: Access) {
        let Access { id, target, writes, fetches, .. } = access;
        let call = Rc::clone(&at.call);
        let runs = match self.member(target).locate(&access) {
            Ok(runs) => runs,
            Err(Range { start, end }) => {
                let text = format!("bytes {start}..{end} are outside the window of {target}");
                run.accuse(Kind::Window, text, vec![Part::new("calls", &call)]);
                Vec::new()
            }
        };
        let (Access { element, operator, .. }, end, is_direct) = (access, Cell::new(None), false);
        let touch = Rc::new(Touch {
            call,
            writes,
            fetches,
            is_direct,
            element,
            operator,
            target,
            runs,
            end,
        });
        match self.member(at.call.rank).epochs.access((target, id), &touch) {
            Err(objection) => return object(run, &at.call, objection),
            Ok(is_active) => {
                if let Some(promise) =
                    self.member(target).no_put.clone().filter(|_| is_active && writes)
                {
                    object(
                        run,
                        &at.call,
                        ("a rank that has asserted MPI_MODE_NOPUT is written to", Some(promise)),
                    );
                }
            }
        }
        self.touch(run, at, &touch);
        // It may land before it is complete, but its origin sees nothing until then.
        self.member(target).history.exchange(&touch, &at.clock);
    }

    fn finish(&mut self, run: &mut Run, at: &Moment, touches: impl IntoIterator<Item = Rc<Touch>>) {
        for touch in touches {
            touch.finish(at.stamp);
            run.learn(at.call.rank, &self.member(touch.target).history.exchange(&touch, &at.clock));
        }
    }

    fn touch_directly(&mut self, run: &mut Run, at: &Moment, runs: Vec<Range<u64>>, writes: bool) {
        let (call, target, end) = (Rc::clone(&at.call), at.call.rank, Cell::new(Some(at.stamp)));
        let (fetches, element, operator) = Default::default();
        let touch =
            Touch { call, writes, fetches, is_direct: true, element, operator, target, runs, end };
        self.touch(run, at, &Rc::new(touch));
    }

    fn touch(&mut self, run: &mut Run, at: &Moment, new: &Rc<Touch>) {
        let target = new.target;
        if let Some((old, bytes)) = self.member(target).history.add(new, &at.clock) {
            let part = |touch: &Touch| {
                let verb = match (touch.is_direct, touch.writes) {
                    (true, true) => "has changed them, by a store or as a buffer, before",
                    (true, false) => "gives them as a buffer to",
                    (false, _) => "calls",
                };
                Part::new(verb, &touch.call)
            };
            let text =
                format!("nothing orders two accesses to bytes {bytes:?} of the window of {target}");
            run.accuse(Kind::Window, text, vec![part(&old), part(new)]);
        }
    }

    fn member(&mut self, rank: Rank) -> &mut Member {
        self.members.entry(rank).or_default()
    }
}

impl Member {
    /// The bytes of an access, or some that are not in the window.
    fn locate(&self, access: &Access) -> Result<Vec<Range<u64>>, Range<i128>> {
        let base = i128::from(access.displacement) * i128::from(self.unit_bytes);
        let locate = |run: &Range<i64>| {
            let (start, end) = (base + i128::from(run.start), base + i128::from(run.end));
            let bytes = u64::try_from(start).ok().zip(u64::try_from(end).ok());
            let bytes = bytes.map(|(start, end)| start..end);
            bytes.filter(|bytes| self.covers(bytes)).ok_or(start..end)
        };
        access.runs.iter().map(locate).collect()
    }

    /// Attached regions that adjoin count as one.
    fn covers(&self, bytes: &Range<u64>) -> bool {
        let first = self.memory.range(..=bytes.start).next_back().map(|(_, end)| end);
        let next = |&end: &&u64| self.memory.get(end).filter(|&next| next > end);
        std::iter::successors(first, next).any(|&end| bytes.end <= end)
    }
}

/// Lets a rank into its access epoch.
fn admit(run: &mut Run, start: &Start, news: &Clock) {
    let verb = "has its puts land at once after";
    let is_early = run.chooser.does(Topic::Landing, start.key.1.0, verb, &start.at.call);
    run.complete(start.key, if is_early { Outcome::Early } else { Outcome::Done }, news);
}

fn object(run: &mut Run, call: &Rc<Call>, (text, earlier): Objection) {
    let earlier = earlier.map(|call| Part::new("has called", &call));
    run.condemn(
        Kind::Window,
        text,
        earlier.into_iter().chain([Part::new("calls", call)]).collect(),
    );
}
