//! Which calls one rank may make on one window.
//!
//! The library itself refuses a call that closes an epoch which is not open.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::finding::{Call, Rank};
use crate::protocol::{Epoch, OpId};
use crate::races::Touch;

/// What is wrong with a call, and the earlier call that makes it so.
pub(crate) type Objection = (&'static str, Option<Rc<Call>>);

#[derive(Default)]
pub(crate) struct Epochs {
    fence: Option<Fence>,
    locks: BTreeMap<Rank, Rc<Call>>,
    started: Option<(Rc<Call>, Vec<Rank>)>,
    pub(crate) posted: Option<Rc<Call>>,
    /// The accesses that are not complete, by their targets and by whether they fetch.
    pending: BTreeMap<(Rank, bool), BTreeMap<OpId, Rc<Touch>>>,
}

/// A fence after which accesses may follow.
struct Fence {
    /// The first access that relies on it.
    used_by: Option<Rc<Call>>,
    /// Whether it closes no epoch, so that it can only be meant to open one.
    only_opens: bool,
    /// The first lock or start after it that has been used.
    rival: Option<Rc<Call>>,
}

impl Epochs {
    pub(crate) fn open(&mut self, epoch: &Epoch, call: &Rc<Call>) -> Result<(), Objection> {
        let call = Rc::clone(call);
        let in_fence = "an epoch is opened while accesses wait for a fence";
        match epoch {
            Epoch::Fence { no_precede, no_succeed, .. } => {
                object("a fence is called within another epoch", self.other_epoch())?;
                let unfinished = self.fenced_access().filter(|_| *no_precede);
                object("MPI_MODE_NOPRECEDE is asserted after an access", unfinished)?;
                let closed = self.fence.take().filter(|_| !no_precede);
                let rival =
                    closed.as_ref().filter(|it| it.only_opens).and_then(|it| it.rival.as_ref());
                object("another access epoch lies within that of two fences", rival)?;
                let next = Fence { used_by: None, only_opens: closed.is_none(), rival: None };
                self.fence = (!no_succeed).then_some(next);
            }
            Epoch::Start { targets, .. } => {
                object(in_fence, self.fenced_access())?;
                object("an access epoch is opened within another", self.access_epoch())?;
                self.started = Some((call, targets.clone()));
            }
            Epoch::Post { .. } => {
                object(in_fence, self.fenced_access())?;
                object("an exposure epoch is opened within another", self.posted.as_ref())?;
                self.posted = Some(call);
            }
            Epoch::Lock { targets, .. } => {
                object(in_fence, self.fenced_access())?;
                let held = targets.iter().find_map(|target| self.locks.get(target));
                let started = self.started.as_ref().map(|(call, _)| call);
                object("an access epoch is opened within another", held.or(started))?;
                self.locks.extend(targets.iter().map(|&target| (target, Rc::clone(&call))));
            }
        }
        Ok(())
    }

    /// Says whether the target takes part in the epoch.
    pub(crate) fn access(
        &mut self,
        (target, id): (Rank, OpId),
        touch: &Rc<Touch>,
    ) -> Result<bool, Objection> {
        self.pending.entry((target, touch.fetches)).or_default().insert(id, Rc::clone(touch));
        let epoch = self.access_epoch().cloned();
        self.fence.iter_mut().for_each(|fence| fence.rival = fence.rival.take().or(epoch.clone()));
        if self.locks.contains_key(&target) {
            return Ok(false);
        }
        if !self.started.as_ref().is_some_and(|(_, targets)| targets.contains(&target)) {
            object("the open epoch does not cover the target of an access", self.access_epoch())?;
            let fence = self
                .fence
                .as_mut()
                .filter(|it| it.rival.is_none())
                .ok_or(("an access is outside any epoch", None))?;
            fence.used_by.get_or_insert_with(|| Rc::clone(&touch.call));
        }
        Ok(true)
    }

    /// Takes the pending accesses to `target`, or to any rank.
    pub(crate) fn take(&mut self, target: Option<Rank>, only_fetches: bool) -> Vec<Rc<Touch>> {
        let is_over =
            |(to, fetches)| target.is_none_or(|it| it == to) && (fetches || !only_fetches);
        let over = self.pending.iter_mut().filter(|(key, _)| is_over(**key));
        over.flat_map(|(_, touches)| std::mem::take(touches).into_values()).collect()
    }

    /// Takes the access with this name, if it fetches.
    pub(crate) fn take_fetch(&mut self, id: OpId) -> Option<Rc<Touch>> {
        let mut fetches = self.pending.iter_mut().filter(|((_, fetches), _)| *fetches);
        fetches.find_map(|(_, touches)| touches.remove(&id))
    }

    /// Gives the targets that it had locked.
    pub(crate) fn unlock(&mut self, target: Option<Rank>) -> Vec<Rank> {
        let targets = target.map_or_else(|| self.locks.keys().copied().collect(), |it| vec![it]);
        targets.into_iter().filter(|target| self.locks.remove(target).is_some()).collect()
    }

    /// Gives the targets of the epoch.
    pub(crate) fn complete(&mut self) -> Vec<Rank> {
        self.started.take().map(|(_, targets)| targets).unwrap_or_default()
    }

    pub(crate) fn free(&self) -> Result<(), Objection> {
        object("a window is freed within an epoch", self.other_epoch())?;
        object("a window is freed while an access waits for a fence", self.fenced_access())
    }

    fn fenced_access(&self) -> Option<&Rc<Call>> {
        self.fence.as_ref()?.used_by.as_ref()
    }

    fn access_epoch(&self) -> Option<&Rc<Call>> {
        self.locks.values().next().or(self.started.as_ref().map(|(call, _)| call))
    }

    fn other_epoch(&self) -> Option<&Rc<Call>> {
        self.access_epoch().or(self.posted.as_ref())
    }
}

fn object(text: &'static str, because: Option<&Rc<Call>>) -> Result<(), Objection> {
    because.map_or(Ok(()), |call| Err((text, Some(Rc::clone(call)))))
}
