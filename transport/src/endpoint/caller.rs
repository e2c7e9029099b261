//! Each operation, written once for every [`Driver`]. It submits a request, waits for that, and
//! collects it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::driver::{Driver, EngineOf, Undo, block, hold};
use super::request::{Matched, Request, Unsent};
use super::state::Endpoint;
use crate::client::Awaited;
use crate::engine::{
    Buffer, Condition, Deadline, Envelope, Finished, Holder, Message, Mode, Pattern, Probe,
    Receive, RequestId, Send, SendKind, Source, Status, Target, Within,
};
use crate::platform::{Host, Instant, Wait};
use crate::{Cause, Error, Loan, Rank, Tag};

/// A receive's source and tag, where `None` is any.
pub(crate) type Wanted = (Option<Rank>, Option<Tag>);

/// A front end, and the message space that its call is made in.
pub(crate) struct Caller<'a, D> {
    pub(crate) driver: D,
    pub(crate) within: Within<'a>,
}

/// The bytes of a send, which are copied unless the driver blocks.
///
/// # Safety
///
/// The request that gets the result must be collected or abandoned before `bytes` are gone, given
/// that no wait of `D` is pending.
#[allow(unsafe_code)]
pub(super) unsafe fn lend<D: Driver>(bytes: Cow<'_, [u8]>) -> Result<Source, Error> {
    match bytes {
        // SAFETY: the engine uses them only while it has the request.
        Cow::Borrowed(bytes) if D::BLOCKS => Ok(Source::Borrowed(unsafe { &*(bytes as *const _) })),
        bytes => Source::owning(bytes),
    }
}

/// The buffer of a receive.
///
/// # Safety
///
/// The request that gets the result must be collected or abandoned before `buffer` is used again.
#[allow(unsafe_code)]
pub(super) unsafe fn lend_mut(buffer: &mut [u8]) -> Target {
    // SAFETY: the engine uses it only while it has the request, and no peer writes to it after that.
    Target::Buffer(Buffer::Borrowed(unsafe { &mut *(buffer as *mut _) }))
}

#[allow(unsafe_code)]
impl<D: Driver> Caller<'_, D> {
    /// Starts a call, and says in the communicator's ranks why it fails.
    #[inline(always)]
    pub(crate) fn enter<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<D::Platform>, Within<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let within = self.within;
        self.driver.with(
            #[inline(always)]
            |endpoint| {
                within.check(endpoint.engine.owner)?;
                endpoint.engine.enter()?;
                act(endpoint, within).map_err(|error| within.error(error))
            },
        )
    }

    /// [`Driver::finish`], in the communicator's ranks.
    async fn finish(&mut self, id: RequestId, deadline: Deadline) -> Result<Finished, Error> {
        Ok(self.within.finished(self.driver.finish(id, deadline).await?))
    }

    /// A send that waits. It gives the reply, if it is a call.
    pub(crate) async fn send(
        &mut self,
        to: Envelope,
        bytes: Cow<'_, [u8]>,
        (kind, deadline): (SendKind, Deadline),
    ) -> Result<Option<Message>, Error> {
        if matches!(kind, SendKind::Synchronous | SendKind::Call) {
            self.driver.check_may_wait()?;
        }
        // SAFETY: `finish` collects or abandons the request.
        let id = self.submit((to, kind), unsafe { lend::<D>(bytes) }?, deadline)?;
        let Finished { outcome, message, .. } = self.finish(id, deadline).await?;
        outcome.map(|_| message.map(|reply| reply.retagged(to.tag)))
    }

    fn submit(
        &mut self,
        (to, kind): (Envelope, SendKind),
        source: Source,
        by: Deadline,
    ) -> Result<RequestId, Error> {
        let mode = if self.driver.unshared().is_some() { Mode::Blocking } else { Mode::Shared };
        let mut send = Send::new(to, source, mode);
        (send.kind, send.is_timed) = (kind, self.driver.allowed(by) != Deadline::Never);
        self.enter(|endpoint, _| endpoint.engine.send(send, Holder::Call))
    }

    pub(crate) async fn send_loan(
        &mut self,
        (to, tag): (Rank, Tag),
        loan: Loan,
        deadline: Deadline,
    ) -> Result<(), Unsent> {
        let loan = Arc::new(loan);
        let sent = async {
            let to @ Envelope { peer, .. } = self.within.envelope(to, tag)?;
            let id = self.submit((to, SendKind::Standard), Source::Loan(loan.clone()), deadline)?;
            match self.finish(id, deadline).await?.outcome {
                Err(Error::Timeout) => self.driver.with(|e| Err(e.engine.why_not_lent(peer))),
                other => other.map(drop),
            }
        };
        sent.await.map_err(|error| Unsent::new(error, loan))
    }

    pub(crate) async fn loan(&mut self, len: usize, deadline: Deadline) -> Result<Loan, Error> {
        if let Some(loan) = self.enter(|endpoint, _| endpoint.engine.loan_now(len))? {
            return Ok(loan);
        }
        match self.expect(Condition::Loan(len), deadline).await {
            Ok(mut finished) => Ok(finished.take_loan().expect("that was the condition")),
            Err(Error::Timeout) => Err(Error::LoansHeld { setting: "max_loan_memory" }),
            Err(error) => Err(error),
        }
    }

    /// Waits for a condition, whose errors need no translation.
    pub(crate) async fn expect(
        &mut self,
        it: Condition<Awaited>,
        by: Deadline,
    ) -> Result<Finished, Error> {
        self.await_request(|engine| engine.expect(it), by).await
    }

    /// The same for the request that `start` makes.
    pub(crate) async fn await_request(
        &mut self,
        start: impl FnOnce(&mut EngineOf<D>) -> RequestId,
        by: Deadline,
    ) -> Result<Finished, Error> {
        let id = self.enter(|endpoint, _| Ok(start(&mut endpoint.engine)))?;
        let finished = self.driver.finish(id, by).await?;
        finished.outcome.clone().map(|_| finished)
    }

    /// For a driver that blocks, since no other has deadlines.
    pub(crate) async fn sleep(&mut self, what: Wait, duration: Duration) -> Result<(), Error> {
        match self.await_request(|it| it.idle(what), Deadline::After(duration)).await {
            Err(Error::Timeout) => Ok(()),
            other => other.map(drop),
        }
    }

    fn post(&mut self, from: Pattern, target: Target, by: Deadline) -> Result<RequestId, Error> {
        let receive = Receive::new(from, self.within.0, target, by == Deadline::Never);
        self.enter(|endpoint, _| Ok(endpoint.engine.receive(receive, Holder::Call)))
    }

    /// A receive that waits, where `target` may borrow for one step that does not suspend.
    ///
    /// A task can be cancelled at any moment. So it waits with a probe, and takes its message only
    /// in the poll that returns it.
    async fn receive(
        &mut self,
        from: Pattern,
        deadline: Deadline,
        mut target: impl FnMut() -> Target,
    ) -> Result<Finished, Error> {
        let deadline = self.driver.allowed(deadline);
        if D::BLOCKS {
            let id = self.post(from, target(), deadline)?;
            return self.finish(id, deadline).await;
        }
        loop {
            let receive = Receive::new(from, self.within.0, target(), false);
            let finished = self.enter(|endpoint, within| {
                let id = endpoint.engine.receive(receive, Holder::Call);
                let mut caller = Caller { driver: endpoint, within };
                block!(caller.finish(id, Deadline::Now))
            })?;
            if finished.outcome != Err(Error::WouldBlock) {
                return Ok(finished);
            }
            let probe = self.post(from, Target::Probe(Probe::Quiet), deadline)?;
            match self.finish(probe, deadline).await?.outcome {
                Ok(_) | Err(Error::PeerGone { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) async fn recv(&mut self, from: Pattern, by: Deadline) -> Result<Message, Error> {
        self.receive(from, by, || Target::Message(None)).await?.into_message()
    }

    pub(crate) async fn recv_into(
        &mut self,
        from: Wanted,
        buffer: &mut [u8],
        deadline: Deadline,
    ) -> Result<Status, Error> {
        let (from, by) = (self.within.pattern(from)?, self.driver.allowed(deadline));
        // SAFETY: each request is collected or abandoned before this suspends or returns.
        let mut target = || unsafe { lend_mut(buffer) };
        if !D::BLOCKS {
            return self.receive(from, by, target).await?.outcome;
        }
        let id = self.post(from, target(), by)?;
        let outcome = self.driver.finish_with(id, by, EngineOf::<D>::finish_receive).await?;
        outcome.map(|status| self.within.status(status)).map_err(|error| self.within.error(error))
    }

    pub(crate) async fn probe(&mut self, from: Wanted, by: Deadline) -> Result<Status, Error> {
        // With any source, the receive might turn to another link first.
        if let Some(status) = from.0.and_then(|_| self.probe_now(from, by)) {
            return Ok(status);
        }
        let id = self.post(self.within.pattern(from)?, Target::Probe(Probe::Plain), by)?;
        self.finish(id, by).await?.outcome
    }

    pub(crate) async fn mprobe(
        &mut self,
        from: Wanted,
        mut by: Deadline,
    ) -> Result<Matched, Error> {
        self.driver.start_clock(&mut by)?;
        loop {
            let mut request = self.start_receive(from, Target::Probe(Probe::Matched))?;
            let id = self.driver.with(|endpoint| request.pending_id(&endpoint.engine))?;
            let waited = self.driver.until_any(&[id], by).await;
            let outcome = self.driver.with(|endpoint| Ok(endpoint.engine.outcome(id)))?;
            let error = match outcome.unwrap_or(waited.and(Err(Error::Cancelled))) {
                Ok(status) => return Ok(Matched { request, status: self.within.status(status) }),
                Err(error) => self.within.error(error),
            };
            self.driver.with(|endpoint| {
                request.leave_to_call(endpoint);
                endpoint.engine.abandon(id);
                Ok(())
            })?;
            // Its sender may have taken the message back before this call could report it.
            if error != Error::Cancelled {
                return Err(error);
            }
        }
    }

    /// Receives a matched message into `buffer`, or else into a [`Message`].
    pub(crate) async fn recv_matched(
        &mut self,
        Matched { mut request, status }: Matched,
        mut buffer: Option<&mut [u8]>,
        deadline: Deadline,
    ) -> Result<Finished, Error> {
        let (needed, available) = (status.len(), buffer.as_ref().map_or(usize::MAX, |b| b.len()));
        let by = self.driver.allowed(deadline);
        let target = match buffer.take_if(|_| D::BLOCKS) {
            // SAFETY: `finish` collects or abandons the request, and nothing suspends before that.
            Some(buffer) => unsafe { lend_mut(buffer) },
            None => Target::Message(None),
        };
        let (id, space) = self.enter(|endpoint, _| {
            let id = request.pending_id(&endpoint.engine)?;
            if needed > available {
                return Err(Error::BufferTooSmall { needed, available });
            }
            let space = request.leave_to_call(endpoint);
            endpoint.engine.receive_matched(id, || target, by == Deadline::Never);
            Ok((id, space))
        })?;
        let finished = Within(space.as_ref()).finished(self.driver.finish(id, by).await?);
        if let (Some(buffer), Some(message)) = (buffer, &finished.message) {
            buffer[..needed].copy_from_slice(message);
        }
        Ok(finished)
    }

    pub(crate) async fn sendrecv(
        &mut self,
        (to, tag, bytes): (Rank, Tag, Cow<'_, [u8]>),
        from: Wanted,
        buffer: &mut [u8],
        by: Deadline,
    ) -> Result<Status, Error> {
        self.driver.check_may_wait()?;
        let (to, pattern) = (self.within.envelope(to, tag)?, self.within.pattern(from)?);
        self.enter(|endpoint, _| endpoint.engine.check_exists(pattern.source))?;
        if !self.send_now(to, &bytes) {
            // SAFETY: both are collected or abandoned below, and if `D` blocks nothing suspends before.
            let (source, target) = unsafe {
                let probe = Target::Probe(Probe::Quiet);
                (lend::<D>(bytes)?, if D::BLOCKS { lend_mut(buffer) } else { probe })
            };
            let receive = Receive::new(pattern, self.within.0, target, true);
            let [send, receive] = self.enter(|Endpoint { engine, .. }, _| {
                let send = engine.send(Send::new(to, source, Mode::Nonblocking), Holder::Call)?;
                Ok([send, engine.receive(receive, Holder::Call)])
            })?;
            let mut held = hold(&mut self.driver, receive);
            self.within.finished(held.driver.finish(send, by).await?).outcome?;
            if held.undo.take_if(|_| D::BLOCKS).is_some() {
                return self.within.finished(held.driver.finish(receive, by).await?).outcome;
            }
        }
        match self.recv_into_now(from, buffer, by) {
            Some(status) => Ok(status),
            None => self.recv_into(from, buffer, by).await,
        }
    }

    /// A send that does not wait. `source` is asked for only if the message cannot go at once.
    #[inline(always)]
    pub(crate) fn start_send(
        &mut self,
        (to, tag, kind): (Rank, Tag, SendKind),
        bytes: Cow<'_, [u8]>,
        source: impl FnOnce(Cow<'_, [u8]>) -> Result<Source, Error>,
    ) -> Result<Request, Error> {
        self.enter(|endpoint, within| {
            let (to, engine) = (within.envelope(to, tag)?, &mut endpoint.engine);
            engine.check_room_for_handle()?;
            if kind == SendKind::Standard && engine.send_now(to, &bytes) {
                let status = within.status(Status { source: engine.rank(), tag, len: bytes.len() });
                let bytes = if let Cow::Owned(bytes) = bytes { Some(bytes) } else { None };
                return Ok(Request::finished(Finished { bytes, ..Finished::of(Ok(status)) }));
            }
            let mut send = Send::new(to, source(bytes)?, Mode::Nonblocking);
            send.kind = kind;
            let id = engine.send(send, Holder::Handle)?;
            Ok(Request::pending(endpoint, within, id))
        })
    }

    pub(crate) fn isend_loan(&mut self, to: Rank, tag: Tag, loan: Loan) -> Result<Request, Unsent> {
        let loan = Arc::new(loan);
        let started = self.enter(|endpoint, within| {
            let source = Source::Loan(Arc::clone(&loan));
            let send = Send::new(within.envelope(to, tag)?, source, Mode::Nonblocking);
            endpoint.engine.check_room_for_handle()?;
            let id = endpoint.engine.send(send, Holder::Handle)?;
            Ok(Request::pending(endpoint, within, id))
        });
        started.map_err(|error| Unsent::new(error, loan))
    }

    #[inline(always)]
    pub(crate) fn start_receive(&mut self, from: Wanted, target: Target) -> Result<Request, Error> {
        self.enter(|endpoint, within| {
            let (from, engine) = (within.pattern(from)?, &mut endpoint.engine);
            engine.check_exists(from.source)?;
            engine.check_room_for_handle()?;
            let receive = Receive::new(from, within.0, target, true);
            let id = engine.receive(receive, Holder::Handle);
            Ok(Request::pending(endpoint, within, id))
        })
    }

    /// Waits for every request, and gives the first failure among them.
    pub(crate) async fn wait_all(
        &mut self,
        requests: &mut [Request],
        mut deadline: Deadline,
    ) -> Result<(), Error> {
        for request in requests.iter_mut() {
            while let Some(id) = self.driver.with(|endpoint| request.collect(endpoint))? {
                self.driver.start_clock(&mut deadline)?;
                let waited = self.driver.until_any(&[id], deadline).await;
                waited.map_err(|error| request.error(error))?;
            }
        }
        requests.iter_mut().for_each(|request| request.is_reported = true);
        requests.iter().find_map(Request::failure).map_or(Ok(()), Err)
    }

    pub(crate) async fn wait_any(
        &mut self,
        requests: &mut [Request],
        deadline: Deadline,
    ) -> Result<Option<usize>, Error> {
        loop {
            let mut pending = Vec::new();
            let ended = self.driver.with(|endpoint| {
                for (index, request) in requests.iter_mut().enumerate() {
                    match request.collect(endpoint)? {
                        Some(id) => pending.push(id),
                        None if std::mem::replace(&mut request.is_reported, true) => {}
                        None => return Ok(Some(index)),
                    }
                }
                Ok(None)
            })?;
            if ended.is_some() || pending.is_empty() {
                return Ok(ended);
            }
            self.driver.until_any(&pending, deadline).await?;
        }
    }

    pub(crate) fn test(&mut self, request: &mut Request) -> Result<Option<Status>, Error> {
        self.driver.with(|endpoint| {
            endpoint.engine.enter()?;
            let waited =
                block!(endpoint.caller().wait_all(std::slice::from_mut(request), Deadline::Now));
            match waited {
                Err(Error::WouldBlock) => Ok(None),
                outcome => outcome.and_then(|()| request.outcome().transpose()),
            }
        })
    }

    pub(crate) fn cancel(&mut self, request: &mut Request) -> Result<bool, Error> {
        self.driver.with(|endpoint| {
            endpoint.engine.enter()?;
            if let Some(id) = request.id(endpoint.engine.owner)? {
                endpoint.engine.cancel(id);
            }
            request.collect(endpoint)?;
            Ok(request.failure() == Some(Error::Cancelled))
        })
    }

    pub(crate) async fn prepare(&mut self, peer: Rank, by: Deadline) -> Result<(), Error> {
        let peer = self.within.peer(peer)?;
        self.enter(|endpoint, _| endpoint.engine.reach(peer))?;
        let linked = self.expect(Condition::Link(peer, Instant::NEVER), by).await;
        linked.map(drop).map_err(|error| self.within.error(error))
    }

    /// With no deadline, it waits for as long as `join_timeout`.
    pub(crate) async fn connect(&mut self, name: &str, by: Deadline) -> Result<Rank, Error> {
        self.driver.check_may_wait()?;
        let (rank, until) = self.enter(|Endpoint { engine, .. }, _| {
            let timeout =
                if let Deadline::After(it) = by { it } else { engine.settings().join_timeout };
            Ok((engine.dial(name)?, engine.host().now() + timeout))
        })?;
        let hang_up =
            move |it: &mut EngineOf<D>| _ = it.may_clean_up().then(|| it.disconnect(rank));
        let mut dialing = Undo { driver: &mut self.driver, undo: Some(hang_up) };
        let mut caller = Caller { driver: &mut *dialing.driver, within: Within::OWN };
        match caller.expect(Condition::Link(rank, until), Deadline::Never).await {
            // The listener may have linked, said all that it had to say, and left.
            Err(Error::PeerGone {
                cause: Cause::Exited | Cause::Crashed | Cause::Disconnected,
                ..
            })
            | Ok(_) => dialing.undo = None,
            Err(error) => return Err(error),
        }
        Ok(rank)
    }

    pub(crate) async fn finalize(&mut self) -> Result<(), Error> {
        let flush = |engine: &mut EngineOf<D>| {
            engine.start_closing();
            engine.expect(Condition::Flush)
        };
        let flushed = self.await_request(flush, Deadline::Never).await.map(drop);
        self.driver.with(|endpoint| endpoint.finish_closing(flushed))
    }
}
