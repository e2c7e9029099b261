//! Operations as values: what each asks for, how far it has got, and who learns of its end.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use slotmap::{SlotMap, new_key_type};

use super::envelope::{Context, Envelope, Pattern};
use super::message::{Message, Status};
use super::space::{Space, Within};
use crate::platform::{Instant, Wait};
use crate::{Error, Loan, Rank};

new_key_type! {
    /// Names a request. One that has been collected is not mistaken for a later one.
    pub(crate) struct RequestId;
    /// Names a message that has begun to arrive, and that no receive has taken.
    pub(crate) struct MessageId;
}

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    /// Not at all: it fails with [`Error::WouldBlock`].
    Now,
    /// This long, and then it fails with [`Error::Timeout`].
    After(Duration),
    /// Until this moment, likewise.
    At(Instant),
    /// For as long as it could still succeed.
    Never,
}

impl Deadline {
    /// Fixes the moment for a wait that starts `now`, and gives it.
    pub(crate) fn start(&mut self, now: Instant) -> Instant {
        match *self {
            Self::Now => now,
            Self::After(timeout) => {
                *self = Self::At(now + timeout);
                now + timeout
            }
            Self::At(moment) => moment,
            Self::Never => Instant::NEVER,
        }
    }
}

/// The bytes of a send.
pub(crate) enum Source {
    /// They last only until the request is collected, whatever the type says.
    Borrowed(&'static [u8]),
    Owned(Vec<u8>),
    Loan(Arc<Loan>),
}

impl Source {
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Loan(loan) => loan,
        }
    }

    pub(super) fn len(&self) -> usize {
        if let Self::Loan(loan) = self { loan.len_bytes() } else { self.bytes().len() }
    }
}

/// How a send behaves while it cannot go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It goes at once in one frame, or not at all.
    Try,
    /// Its caller waits until the deadline, so the receiver may take it that nothing else will come.
    Blocking(Deadline),
    /// Likewise, but other threads may send past it.
    Shared(Deadline),
    /// Later sends may pass it.
    Nonblocking,
    /// Later sends wait behind it, and it is complete when its last fragment is acknowledged.
    Acknowledged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SendStage {
    /// It has this place in its peer's queue.
    Queued(u64),
    /// It is ready to send, and waits for the receiver's leave.
    Announced,
    Cleared,
    /// Some of its frames have gone.
    Going,
    /// All have. It waits for an acknowledgement, or for its match.
    Gone,
}

pub(crate) struct Send {
    pub(super) to: Envelope,
    pub(super) source: Source,
    pub(crate) mode: Mode,
    pub(super) stage: SendStage,
    /// It is complete only once a receive has taken it.
    pub(crate) is_synchronous: bool,
    /// Once it has gone, the request becomes the receive of its reply.
    pub(crate) is_call: bool,
}

impl Send {
    pub(crate) fn new(to: Envelope, source: Source, mode: Mode) -> Self {
        Self { to, source, mode, stage: SendStage::Gone, is_synchronous: false, is_call: false }
    }

    pub(super) fn status(&self, source: Rank) -> Status {
        Status { source, tag: self.to.tag, len: self.source.len() }
    }

    pub(super) fn has_gone(&self) -> bool {
        self.stage == SendStage::Gone
    }
}

/// Where a receive puts the bytes.
pub(crate) enum Buffer {
    /// It lasts only until the request is collected, whatever the type says.
    Borrowed(&'static mut [u8]),
    Owned(Vec<u8>),
}

impl Buffer {
    #[inline(always)]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }
}

/// What a receive wants of its message.
pub(crate) enum Target {
    Buffer(Buffer),
    Message(Option<Message>),
    Probe(Probe),
}

impl Target {
    #[inline]
    pub(super) fn buffer(&mut self) -> Option<&mut [u8]> {
        if let Self::Buffer(buffer) = self { Some(buffer.bytes()) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probe {
    /// Waits until the message is whole, and leaves it to any receive.
    Plain,
    /// The same, and leaves even the report of a crash.
    Quiet,
    /// Waits until its length is known, and keeps it for this request.
    Matched,
}

pub(crate) struct Receive {
    pub(super) pattern: Pattern,
    /// Those who could send, if it takes any source. `None` is the job and its dynamic peers.
    pub(super) senders: Option<Arc<Space>>,
    pub(super) target: Target,
    /// That of its caller. A receive that may end early lets no peer write to its buffer.
    pub(super) deadline: Deadline,
    /// Its place among receives or, once it has its message, that message's place and number.
    pub(super) order: (u64, u32),
    /// The message that it has matched, while that is still in the inbox.
    pub(super) message: Option<MessageId>,
    /// A matched probe has reported that message, so no other will do.
    pub(super) is_committed: bool,
}

impl Receive {
    #[inline]
    pub(crate) fn new(
        pattern: Pattern,
        space: Option<&Arc<Space>>,
        target: Target,
        deadline: Deadline,
    ) -> Self {
        let senders = space.filter(|_| pattern.source.is_none()).cloned();
        let (order, message, is_committed) = Default::default();
        Self { pattern, senders, target, deadline, order, message, is_committed }
    }

    /// Whether it leaves its message to others, and so takes no part in matching.
    #[inline]
    pub(super) fn only_looks(&self) -> bool {
        matches!(self.target, Target::Probe(Probe::Plain | Probe::Quiet))
    }

    #[inline]
    pub(super) fn buffer(&mut self) -> Option<&mut [u8]> {
        self.target.buffer()
    }
}

/// Something that no frame announces, and that is therefore tried at each turn.
pub(crate) enum Condition {
    /// The link is up, or else this moment has come.
    Link(Rank, Instant),
    Flush,
    Loan(usize, Option<Loan>),
    Barrier(Option<Arc<Space>>),
    Piece(Need),
    /// A non-blocking collective call, which the endpoint ends.
    Collective,
    /// Only keeps the endpoint going.
    Never,
}

/// What a collective call needs of a partner before it can go on.
pub(crate) struct Need {
    pub(crate) space: Option<Arc<Space>>,
    pub(crate) peer: Rank,
    /// A piece. With `None`, it needs its own pieces to have gone.
    pub(crate) piece: Option<Pattern>,
    /// No caller waits for this, so its end is an [event](super::Event::Collectives).
    pub(crate) is_background: bool,
}

pub(super) enum Operation {
    Send(Send),
    Receive(Receive),
    Condition(Condition),
}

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

pub(super) struct Entry {
    pub(super) operation: Operation,
    pub(super) holder: Holder,
    pub(super) outcome: Option<Result<Status, Error>>,
    /// Some call has begun to wait for it.
    pub(super) is_awaited: bool,
    pub(super) waker: Option<Waker>,
}

impl Entry {
    pub(super) fn what(&self) -> Wait {
        match &self.operation {
            Operation::Send(send) if send.has_gone() => Wait::Match(send.to.peer),
            Operation::Send(send) => Wait::Room(send.to.peer),
            Operation::Receive(Receive { pattern, .. }) => {
                match pattern.source.filter(|_| pattern.context == Context::REPLIES) {
                    Some(peer) => Wait::Reply(peer),
                    None => Wait::Message(pattern.source, pattern.tag),
                }
            }
            &Operation::Condition(Condition::Link(peer, _)) => Wait::Link(peer),
            Operation::Condition(Condition::Flush) => Wait::Flush,
            Operation::Condition(Condition::Loan(..)) => Wait::Loan,
            Operation::Condition(Condition::Barrier(_) | Condition::Collective) => {
                Wait::Barrier(Rank(0))
            }
            Operation::Condition(Condition::Piece(need)) => Wait::Barrier(need.peer),
            Operation::Condition(Condition::Never) => Wait::Others,
        }
    }
}

/// What a request owned.
#[derive(Debug, Default)]
pub(crate) enum Contents {
    #[default]
    Nothing,
    Bytes(Vec<u8>),
    Message(Message),
    Loan(Arc<Loan>),
}

impl Contents {
    #[inline]
    pub(crate) fn take_bytes(&mut self) -> Option<Vec<u8>> {
        let Self::Bytes(bytes) = self else { return None };
        let bytes = std::mem::take(bytes);
        *self = Self::Nothing;
        Some(bytes)
    }

    #[inline]
    pub(crate) fn take_message(&mut self) -> Option<Message> {
        let taken = matches!(self, Self::Message(_)).then(|| std::mem::take(self))?;
        if let Self::Message(message) = taken { Some(message) } else { None }
    }

    /// The loan, unless a link has it too.
    pub(crate) fn take_loan(&mut self) -> Option<Loan> {
        let taken = matches!(self, Self::Loan(_)).then(|| std::mem::take(self))?;
        if let Self::Loan(loan) = taken { Arc::into_inner(loan) } else { None }
    }
}

/// A request that has been collected.
#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) outcome: Result<Status, Error>,
    pub(crate) contents: Contents,
}

impl Finished {
    /// The end of a receive that wanted a [`Message`].
    #[inline]
    pub(crate) fn into_message(mut self) -> Result<Message, Error> {
        self.outcome.map(|_| self.contents.take_message().expect("it has succeeded"))
    }
}

impl Within<'_> {
    /// Makes all that a request says of the endpoint's peers speak of members.
    #[inline]
    pub(crate) fn finished(self, mut finished: Finished) -> Finished {
        if self.0.is_some() {
            let Finished { outcome, mut contents } = finished;
            let message = contents.take_message().map(|message| self.message(message));
            let outcome = outcome.map(|status| self.status(status)).map_err(|e| self.error(e));
            finished = Finished { outcome, contents: message.map_or(contents, Contents::Message) };
        }
        finished
    }
}

impl Operation {
    #[inline]
    pub(super) fn into_contents(self) -> Contents {
        match self {
            Self::Send(Send { source: Source::Owned(bytes), .. })
            | Self::Receive(Receive { target: Target::Buffer(Buffer::Owned(bytes)), .. }) => {
                Contents::Bytes(bytes)
            }
            Self::Receive(Receive { target: Target::Message(Some(message)), .. }) => {
                Contents::Message(message)
            }
            Self::Send(Send { source: Source::Loan(loan), .. }) => Contents::Loan(loan),
            Self::Condition(Condition::Loan(_, Some(loan))) => Contents::Loan(Arc::new(loan)),
            _ => Contents::Nothing,
        }
    }
}

/// The requests whose handles were dropped, on any thread.
pub(crate) struct Orphans {
    ids: Mutex<Vec<RequestId>>,
    /// It changes only under the lock, and so needs no ordering of its own.
    is_any: AtomicBool,
    endpoint: Waker,
}

impl Orphans {
    pub(super) fn new(endpoint: Waker) -> Self {
        Self { ids: Mutex::default(), is_any: false.into(), endpoint }
    }

    pub(crate) fn add(&self, id: RequestId) {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        ids.push(id);
        let was_any = self.is_any.swap(true, Ordering::Relaxed);
        drop(ids);
        if !was_any {
            self.endpoint.wake_by_ref();
        }
    }

    #[inline(always)]
    pub(super) fn is_any(&self) -> bool {
        self.is_any.load(Ordering::Relaxed)
    }

    pub(super) fn take(&self) -> Vec<RequestId> {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_any.store(false, Ordering::Relaxed);
        std::mem::take(&mut ids)
    }
}

/// Every request that has not been collected, and the news of those that have ended.
#[derive(Default)]
pub(super) struct Requests {
    pub(super) entries: SlotMap<RequestId, Entry>,
    /// How many are held by handles.
    pub(super) handles: u32,
    /// How many have ever completed.
    pub(super) completions: u64,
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
    /// The first failure since the last flush that nobody has heard of.
    pub(super) unreported: Option<Error>,
}

impl Requests {
    #[inline]
    pub(super) fn insert(&mut self, operation: Operation, holder: Holder) -> RequestId {
        self.handles += u32::from(matches!(holder, Holder::Handle));
        let (outcome, is_awaited, waker) = Default::default();
        self.entries.insert(Entry { operation, holder, outcome, is_awaited, waker })
    }

    #[inline]
    pub(super) fn remove(&mut self, id: RequestId) -> Option<Entry> {
        let entry = self.entries.remove(id)?;
        self.handles -= u32::from(matches!(entry.holder, Holder::Handle | Holder::Orphan));
        Some(entry)
    }

    /// The operation `id`, unless it has ended.
    #[inline]
    pub(super) fn pending_operation(&mut self, id: RequestId) -> Option<&mut Operation> {
        self.entries.get_mut(id).filter(|entry| entry.outcome.is_none()).map(|e| &mut e.operation)
    }

    /// Likewise for a send. A peer may name any id.
    pub(super) fn send(&mut self, id: RequestId) -> Option<&mut Send> {
        if let Operation::Send(send) = self.pending_operation(id)? { Some(send) } else { None }
    }

    /// The receive that a queue or a message names.
    #[inline]
    pub(super) fn receive(&mut self, id: RequestId) -> &mut Receive {
        match &mut self.entries[id].operation {
            Operation::Receive(receive) => receive,
            _ => unreachable!("only receives are posted and matched"),
        }
    }

    pub(super) fn buffer_of(&mut self, receive: Option<RequestId>) -> Option<&mut [u8]> {
        self.receive(receive?).buffer()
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
    #[inline]
    pub(super) fn complete(&mut self, id: RequestId, outcome: Result<Status, Error>) {
        self.completions += 1;
        let entry = &mut self.entries[id];
        match (&entry.holder, &entry.operation) {
            (Holder::Call | Holder::Handle, _) | (_, Operation::Receive(_)) => {
                entry.outcome = Some(outcome);
                self.woken += u64::from(entry.waker.is_some());
                self.wakers.extend(entry.waker.take());
            }
            _ => self.complete_unheld(id, outcome.map(drop)),
        }
    }

    fn complete_unheld(&mut self, id: RequestId, outcome: Result<(), Error>) {
        match self.remove(id) {
            Some(Entry {
                holder: Holder::Callback(done), operation: Operation::Send(s), ..
            }) => {
                self.callbacks.push_back((s.to.peer, done, outcome));
            }
            Some(Entry { holder: Holder::Orphan, .. }) => {
                self.unreported = self.unreported.take().or(outcome.err());
            }
            _ => {}
        }
    }
}
