//! Operations as values: what each asks for, and how far it has got.

use std::borrow::Cow;
use std::sync::Arc;

use slotmap::{Key, KeyData, new_key_type};

use super::envelope::{Context, Envelope, Pattern};
use super::gapped::{Gapped, Packer, Stage};
use super::matching::Order;
use super::message::{Message, Status};
use super::space::{Space, Within};
use crate::link::Body;
use crate::platform::{Host, Instant, Wait, copy_bytes};
use crate::{Error, Loan, Rank, SystemError};

new_key_type! {
    /// Names a request. One that has been collected is not mistaken for a later one.
    pub struct RequestId;
    /// Names a message that the engine knows of, and that no receive has taken.
    pub(crate) struct MessageId;
}

impl RequestId {
    /// It is never 0.
    pub(super) fn on_wire(self) -> u64 {
        self.data().as_ffi()
    }

    pub(super) fn from_wire(id: u64) -> Self {
        KeyData::from_ffi(id).into()
    }
}

/// How a request has ended.
pub(super) type Outcome = Result<Status, Error>;

/// The bytes of a send.
pub enum Source {
    /// They last only until the request is collected, whatever the type says.
    Borrowed(&'static [u8]),
    /// The request has them.
    Owned(Vec<u8>),
    /// Links may share it.
    Loan(Arc<Loan>),
    /// What they stand for is borrowed likewise.
    Gapped(Box<Packer>),
}

impl Source {
    /// Bytes with gaps.
    pub fn gapped(bytes: impl Gapped + 'static) -> Self {
        Self::Gapped(Box::new(Packer { bytes: Box::new(bytes), stage: Stage::default() }))
    }

    /// Those in `range`, which is at most a frame long if there are gaps.
    #[inline]
    pub(super) fn bytes(&mut self, range: std::ops::Range<usize>) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => &bytes[range],
            Self::Owned(bytes) => &bytes[range],
            Self::Loan(loan) => &loan[range],
            Self::Gapped(packer) => packer.stage.fill(&*packer.bytes, range),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Borrowed(bytes) => bytes.len(),
            Self::Owned(bytes) => bytes.len(),
            Self::Loan(loan) => loan.len_bytes(),
            Self::Gapped(packer) => packer.bytes.len(),
        }
    }

    /// Bytes of its own, which are copied unless they are in a `Vec` already.
    pub(crate) fn owning(bytes: Cow<'_, [u8]>) -> Result<Self, Error> {
        let Cow::Borrowed(bytes) = bytes else { return Ok(Self::Owned(bytes.into_owned())) };
        let mut copy = Vec::new();
        let reserved = copy.try_reserve_exact(bytes.len());
        reserved.map_err(|_| SystemError::out_of_memory("copy a message"))?;
        copy.extend_from_slice(bytes);
        Ok(Self::Owned(copy))
    }

    /// Ends any borrowing. `false` if there is no memory for that, or there are gaps.
    pub(super) fn keep(&mut self) -> bool {
        let Self::Borrowed(bytes) = *self else { return !matches!(self, Self::Gapped(_)) };
        Self::owning(bytes.into()).map(|owned| *self = owned).is_ok()
    }
}

/// When a send is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SendKind {
    /// When it can be received.
    Standard,
    /// Likewise, and it goes at once in one frame or not at all.
    Try,
    /// When its last fragment is acknowledged.
    Acknowledged,
    /// When it has been received.
    Synchronous,
    /// When its reply has come. Once it has gone, the request becomes the receive of that.
    Call,
}

/// How a send behaves while it cannot go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Later sends wait behind it, so the receiver may take it that nothing else will come.
    Blocking,
    /// Its caller waits, but other threads may send past it.
    Shared,
    /// Later sends may pass it.
    Nonblocking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SendStage {
    Queued,
    /// It is ready to send, and waits for the receiver to fetch it.
    Announced,
    /// The receiver is reading its bytes.
    Claimed,
    /// Likewise, unless it `is_pulled` by now, and the second half is to be written to this address.
    Invited {
        address: usize,
        is_pulled: bool,
    },
    /// The receiver has asked for it in parts.
    Cleared,
    /// It is to go in parts unasked, on credit.
    Released,
    Streaming,
    /// All of it has gone. It waits for an acknowledgement, or for its match.
    Gone,
}

/// Where the receiver can read a message, for as long as the link's epoch is this.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shown {
    pub(super) address: usize,
    pub(super) epoch: u32,
}

pub(crate) struct Send {
    pub(super) to: Envelope,
    pub(super) source: Source,
    pub(crate) kind: SendKind,
    pub(super) mode: Mode,
    pub(super) stage: SendStage,
    pub(super) shown: Option<Shown>,
    /// Its number on the link, once it has left the queue.
    pub(super) number: u32,
    /// It may be given up at any moment, so no receive matches it before it is whole.
    pub(crate) is_timed: bool,
    /// The receiver knows it by its id.
    pub(super) is_announced: bool,
    pub(super) is_awaited: bool,
    pub(super) is_cancelling: bool,
}

impl Send {
    pub(crate) fn new(to: Envelope, source: Source, mode: Mode) -> Self {
        Self {
            to,
            source,
            kind: SendKind::Standard,
            mode,
            stage: SendStage::Gone,
            shown: None,
            number: 0,
            is_timed: false,
            is_announced: false,
            is_awaited: false,
            is_cancelling: false,
        }
    }

    pub(super) fn has_gone(&self) -> bool {
        self.stage == SendStage::Gone
    }

    /// Whether the receiver may be shown where its bytes are, which binds the sender during a pull.
    pub(super) fn may_show(&self) -> bool {
        !self.is_timed
            && !matches!(self.kind, SendKind::Try | SendKind::Acknowledged)
            && matches!(self.source, Source::Borrowed(_) | Source::Owned(_))
    }

    pub(super) fn conceal(&mut self, host: &impl Host) {
        self.shown.take().into_iter().for_each(|shown| host.conceal(shown.address, &mut []));
    }
}

/// Where a receive puts the bytes.
pub enum Buffer {
    /// It lasts only until the request is collected, whatever the type says.
    Borrowed(&'static mut [u8]),
    /// The request has it.
    Owned(Vec<u8>),
    /// What it stands for is borrowed likewise.
    Gapped(Box<dyn Gapped>),
}

impl From<&'static mut [u8]> for Buffer {
    fn from(bytes: &'static mut [u8]) -> Self {
        Self::Borrowed(bytes)
    }
}

impl Buffer {
    /// `None` if it has gaps.
    #[inline(always)]
    pub(super) fn bytes(&mut self) -> Option<&mut [u8]> {
        match self {
            Self::Borrowed(bytes) => Some(bytes),
            Self::Owned(bytes) => Some(bytes),
            Self::Gapped(_) => None,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Borrowed(bytes) => bytes.len(),
            Self::Owned(bytes) => bytes.len(),
            Self::Gapped(bytes) => bytes.len(),
        }
    }

    /// Stores as much of `from` as there is room for after `offset`.
    #[inline]
    pub(super) fn write(&mut self, offset: usize, from: &[u8]) {
        let from = &from[..from.len().min(self.len().saturating_sub(offset))];
        match self {
            _ if from.is_empty() => {}
            Self::Borrowed(bytes) => copy_bytes(from, &mut bytes[offset..][..from.len()]),
            Self::Owned(bytes) => copy_bytes(from, &mut bytes[offset..][..from.len()]),
            Self::Gapped(bytes) => bytes.write(offset, from),
        }
    }

    /// The same for the body of a frame.
    #[inline(never)]
    pub(super) fn fill(&mut self, offset: usize, body: &mut (impl Body + ?Sized)) {
        let range = offset..offset + body.len_bytes();
        if let Some(room) = self.bytes().and_then(|bytes| bytes.get_mut(range)) {
            body.copy_to(room);
        } else if offset < self.len() {
            body.show(&mut |bytes| self.write(offset, bytes));
        }
    }

    /// Copies its first bytes back out, if it has so many.
    pub(super) fn read(&mut self, into: &mut [u8]) -> Option<()> {
        match self {
            Self::Gapped(bytes) => (into.len() <= bytes.len()).then(|| bytes.read(0, into)),
            _ => self.bytes()?.get(..into.len()).map(|bytes| into.copy_from_slice(bytes)),
        }
    }
}

/// What a receive wants of its message.
pub(crate) enum Target {
    Buffer(Buffer),
    Message(Option<Box<Message>>),
    Probe(Probe),
}

impl Target {
    pub(super) fn buffer(&mut self) -> Option<&mut Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    /// The length of that buffer.
    #[inline]
    pub(super) fn room(&self) -> Option<usize> {
        if let Self::Buffer(buffer) = self { Some(buffer.len()) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probe {
    /// Reports a message, and leaves it to any receive.
    Plain,
    /// Waits until a receive could have one at once, and leaves even the report of a crash.
    Quiet,
    /// Reports one, and keeps it for this request.
    Matched,
}

pub(crate) struct Receive {
    pub(super) pattern: Pattern,
    /// Those who could send, if it takes any source. `None` is the job and its dynamic peers.
    pub(super) senders: Option<Arc<Space>>,
    pub(super) target: Target,
    /// It has no deadline, and so can commit itself to a message that is still coming.
    pub(super) is_patient: bool,
    /// The order and the number of the message that it has taken, in case that is put back.
    pub(super) place: (Order, u32),
    /// The message that it has matched, while that is still in the inbox.
    pub(super) message: Option<MessageId>,
}

impl Receive {
    #[inline(always)]
    pub(crate) fn new(
        pattern: Pattern,
        space: Option<&Arc<Space>>,
        target: Target,
        is_patient: bool,
    ) -> Self {
        let senders = space.filter(|_| pattern.source.is_none()).cloned();
        let is_patient = is_patient && !matches!(target, Target::Probe(_));
        Self { pattern, senders, target, is_patient, place: (0, 0), message: None }
    }

    /// Whether it leaves its message to others, and so takes no part in matching.
    pub(super) fn only_looks(&self) -> bool {
        matches!(self.target, Target::Probe(Probe::Plain | Probe::Quiet))
    }
}

/// Something that no frame announces, and that is therefore tried at each turn.
pub(crate) enum Condition<A> {
    /// The link is up, or else this moment has come.
    Link(Rank, Instant),
    Flush,
    /// A loan of this length can be had.
    Loan(usize),
    /// What the status board shows, and what the client tests.
    Client(Wait, A),
}

pub(super) enum Operation {
    Send(Send),
    Receive(Receive),
    Condition {
        what: Wait,
        loan: Option<Arc<Loan>>,
    },
    /// It stands for a client's work in the background, which cannot be cancelled.
    Background,
}

impl Operation {
    pub(super) fn what(&self) -> Wait {
        match self {
            Self::Send(send) if send.has_gone() => Wait::Match(send.to.peer),
            Self::Send(send) => Wait::Room(send.to.peer),
            Self::Receive(Receive { pattern, .. }) => {
                match pattern.source.filter(|_| pattern.context == Context::REPLIES) {
                    Some(peer) => Wait::Reply(peer),
                    None => Wait::Message(pattern.source, pattern.tag),
                }
            }
            &Self::Condition { what, .. } => what,
            Self::Background => Wait::Barrier(Rank(0)),
        }
    }

    #[inline]
    pub(super) fn finish(self, outcome: Outcome) -> Finished {
        let mut finished = Finished::of(outcome);
        match self {
            Self::Send(Send { source: Source::Owned(bytes), .. })
            | Self::Receive(Receive { target: Target::Buffer(Buffer::Owned(bytes)), .. }) => {
                finished.bytes = Some(bytes);
            }
            Self::Receive(Receive { target: Target::Message(it), .. }) => finished.message = it,
            Self::Send(Send { source: Source::Loan(loan), .. }) => finished.loan = Some(loan),
            Self::Condition { loan, .. } => finished.loan = loan,
            _ => {}
        }
        finished
    }
}

/// A request that has been collected, and what it owned.
#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) outcome: Outcome,
    pub(crate) bytes: Option<Vec<u8>>,
    pub(crate) message: Option<Box<Message>>,
    pub(crate) loan: Option<Arc<Loan>>,
}

impl Finished {
    pub(crate) fn of(outcome: Outcome) -> Self {
        Self { outcome, bytes: None, message: None, loan: None }
    }

    /// The end of a receive that wanted a [`Message`].
    #[inline]
    pub(crate) fn into_message(self) -> Result<Message, Error> {
        self.outcome.map(|_| *self.message.expect("it has succeeded"))
    }

    /// The loan, unless a link has it too.
    pub(crate) fn take_loan(&mut self) -> Option<Loan> {
        Arc::into_inner(self.loan.take()?)
    }
}

impl Within<'_> {
    /// Makes all that a request says of the endpoint's peers speak of members.
    #[inline]
    pub(crate) fn finished(self, mut finished: Finished) -> Finished {
        if self.0.is_some() {
            finished.message.iter_mut().for_each(|message| self.rename(message));
            let outcome = finished.outcome.map(|status| self.status(status));
            finished.outcome = outcome.map_err(|error| self.error(error));
        }
        finished
    }
}
