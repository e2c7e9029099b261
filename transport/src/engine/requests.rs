//! The one table of requests, and who learns of the end of each.

use std::collections::VecDeque;
use std::task::Waker;

use super::message::Status;
use super::request::{Buffer, Operation, Outcome, Receive, RequestId, Send, Target};
use super::slab::Slab;
use crate::{Error, Rank, Tag};

pub(crate) type Completion = Box<dyn FnOnce(Result<(), Error>) + std::marker::Send>;

/// Who collects a request.
pub(crate) enum Holder {
    /// A call that has not returned.
    Call,
    /// The program, by a handle. Only these count against `max_requests`.
    Handle,
    Callback(Completion),
    /// A handle that was dropped. The next flush reports a failure.
    Orphan,
    Nobody,
}

impl Holder {
    fn is_counted(&self) -> bool {
        matches!(self, Self::Handle | Self::Orphan)
    }
}

pub(super) struct Entry {
    pub(super) operation: Operation,
    pub(super) holder: Holder,
    pub(super) outcome: Option<Result<Status, Box<Error>>>,
    pub(super) waker: Option<Waker>,
}

/// Every request that has not been collected, and the news of those that have ended.
#[derive(Default)]
pub(crate) struct Requests {
    pub(super) entries: Slab<RequestId, Entry>,
    /// The source in the status of a send.
    own: Rank,
    /// How many are held by handles.
    pub(super) handles: u32,
    /// How many have ever completed.
    pub(crate) completions: u64,
    /// How many of those had a waker, whose thread may be the one that sleeps for all.
    pub(super) woken: u64,
    /// How many callbacks have yet to run, whether or not they are due.
    pub(super) started: u32,
    /// Callbacks that are due, with the peer that each send went to.
    pub(super) callbacks: VecDeque<(Rank, Completion, Result<(), Error>)>,
    /// To be woken once no lock is held.
    pub(super) wakers: Vec<Waker>,
    /// Calls that have gone, and whose receives have yet to be posted.
    pub(super) calls: Vec<RequestId>,
    /// A client's work in the background can go on.
    pub(super) is_stirred: bool,
    /// The first failure since the last flush that nobody has heard of.
    pub(super) unreported: Option<Error>,
}

impl Requests {
    pub(super) fn new(own: Rank) -> Self {
        Self { own, ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }

    pub(super) fn insert(&mut self, operation: Operation, holder: Holder) -> RequestId {
        self.insert_with(|| (operation, holder))
    }

    /// The same, made in place.
    #[inline(always)]
    pub(super) fn insert_with(&mut self, make: impl FnOnce() -> (Operation, Holder)) -> RequestId {
        self.entries.insert_with(|| {
            let (operation, holder) = make();
            self.handles += u32::from(holder.is_counted());
            Entry { operation, holder, outcome: None, waker: None }
        })
    }

    /// Collects a request if it is a receive into a borrowed buffer that has succeeded.
    #[inline(always)]
    pub(crate) fn take_received(&mut self, id: RequestId) -> Option<Status> {
        let Entry {
            operation:
                Operation::Receive(Receive {
                    target: Target::Buffer(Buffer::Borrowed(_)), senders, ..
                }),
            holder: holder @ (Holder::Call | Holder::Handle),
            outcome: Some(Ok(status)),
            waker: None,
        } = self.entries.get_mut(id)?
        else {
            return None;
        };
        let status = *status;
        // That is all that it owns.
        *senders = None;
        self.handles -= u32::from(holder.is_counted());
        std::mem::forget(self.entries.vacate(id).take());
        Some(status)
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, id: RequestId) -> Option<Entry> {
        self.handles -= u32::from(self.entries.get(id)?.holder.is_counted());
        self.entries.remove(id)
    }

    /// Leaves a send to end by itself.
    pub(super) fn hand_to(&mut self, id: RequestId, holder: Holder) {
        let entry = &mut self.entries[id];
        self.handles += u32::from(holder.is_counted());
        self.handles -= u32::from(std::mem::replace(&mut entry.holder, holder).is_counted());
        if let Some(outcome) = entry.outcome.take() {
            self.complete(id, outcome.map_err(|error| *error));
        }
    }

    /// One that has been collected has.
    #[inline(always)]
    pub(super) fn has_ended(&self, id: RequestId) -> bool {
        self.entries.get(id).is_none_or(|entry| entry.outcome.is_some())
    }

    /// The operation `id`, unless it has ended.
    #[inline]
    pub(super) fn pending_operation(&mut self, id: RequestId) -> Option<&mut Operation> {
        self.entries.get_mut(id).filter(|entry| entry.outcome.is_none()).map(|e| &mut e.operation)
    }

    /// Likewise for a send. A peer may name any id.
    #[inline]
    pub(super) fn send(&mut self, id: RequestId) -> Option<&mut Send> {
        if let Operation::Send(send) = self.pending_operation(id)? { Some(send) } else { None }
    }

    /// The receive that a queue or a message names.
    #[inline(always)]
    pub(super) fn receive(&mut self, id: RequestId) -> &mut Receive {
        match &mut self.entries[id].operation {
            Operation::Receive(receive) => receive,
            _ => unreachable!("only receives are posted and matched"),
        }
    }

    pub(super) fn buffer_of(&mut self, receive: Option<RequestId>) -> Option<&mut Buffer> {
        self.receive(receive?).target.buffer()
    }

    /// The requests that have not ended, and that `pick` picks.
    pub(super) fn pending(&self, pick: impl Fn(&Entry) -> bool) -> Vec<RequestId> {
        let picked = self.entries.iter().filter(|(_, e)| e.outcome.is_none() && pick(e));
        picked.map(|(id, _)| id).collect()
    }

    /// Has every waiter look again, although its requests go on.
    #[cold]
    pub(super) fn wake_all(&mut self) {
        self.wakers.extend(self.entries.values().filter_map(|entry| entry.waker.clone()));
        self.woken += 1;
    }

    /// Ends a request that is in no queue, and tells its holder.
    pub(super) fn complete(&mut self, id: RequestId, outcome: Outcome) {
        let entry = &mut self.entries[id];
        let (Operation::Send(send), Holder::Callback(_) | Holder::Orphan | Holder::Nobody) =
            (&entry.operation, &entry.holder)
        else {
            entry.outcome = Some(outcome.map_err(Box::new));
            return self.wake(id);
        };
        let (to, outcome) = (send.to.peer, outcome.map(drop));
        match self.remove(id).map(|entry| entry.holder) {
            Some(Holder::Callback(done)) => self.callbacks.push_back((to, done, outcome)),
            Some(Holder::Orphan) => self.unreported = self.unreported.take().or(outcome.err()),
            _ => {}
        }
        self.completions += 1;
    }

    /// The same for a send.
    pub(super) fn end_send(&mut self, id: RequestId, outcome: Result<(), Error>) {
        let (source, send) = (self.own, self.send(id).expect("it has not ended"));
        let status = Status { source, tag: send.to.tag, len: send.source.len() };
        self.complete(id, outcome.map(|()| status));
    }

    /// The same for a condition.
    pub(super) fn end_condition(&mut self, id: RequestId, outcome: Result<(), Error>) {
        self.complete(id, outcome.map(|()| Status { source: self.own, tag: Tag(0), len: 0 }));
    }

    /// Ends a receive with a message, if `fill` finds room for that.
    #[inline(always)]
    pub(super) fn fill(
        &mut self,
        id: RequestId,
        status: Status,
        fill: impl FnOnce(&mut Receive) -> Option<()>,
    ) -> Option<()> {
        let Entry { operation: Operation::Receive(receive), outcome, waker, .. } =
            self.entries.get_mut(id)?
        else {
            return None;
        };
        fill(receive)?;
        outcome.get_or_insert_with(|| Ok(status));
        if waker.is_some() {
            self.wake(id)
        } else {
            self.completions += 1
        }
        Some(())
    }

    fn wake(&mut self, id: RequestId) {
        let waker = self.entries[id].waker.take();
        self.completions += 1;
        self.woken += u64::from(waker.is_some());
        self.wakers.extend(waker);
    }
}
