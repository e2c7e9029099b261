//! Each operation, written once for every [`Driver`]. It submits a request, waits for that, and
//! collects it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::driver::{Driver, EngineOf, Held, block};
use super::request::{Matched, Request, Unsent};
use super::state::Endpoint;
use crate::engine::{
    Buffer, Condition, Contents, Deadline, Envelope, Finished, Holder, Message, Mode, Pattern,
    Probe, Receive, RequestId, Send, Source, Status, Target, Within,
};
use crate::platform::{Host, Instant};
use crate::{Cause, Error, Loan, Rank, Tag};

/// A receive's source and tag, where `None` is any.
pub(super) type Wanted = (Option<Rank>, Option<Tag>);

/// When a send is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// When it can be received.
    Standard,
    /// Likewise, and it goes at once in one frame or not at all.
    Try,
    /// When it has been received.
    Synchronous,
    /// When its reply has come.
    Call,
}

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

    /// Waits for the request of a call, and collects it.
    async fn finish(&mut self, id: RequestId, deadline: Deadline) -> Result<Finished, Error> {
        let finished = Held::new(&mut self.driver, [id]).finish(0, deadline).await?;
        Ok(self.within.finished(finished))
    }

    /// A send that waits. It gives the reply, if it is a call.
    pub(crate) async fn send(
        &mut self,
        (to, tag): (Rank, Tag),
        bytes: Cow<'_, [u8]>,
        how: (Kind, Deadline),
    ) -> Result<Option<Message>, Error> {
        self.send_to(self.within.envelope(to, tag)?, bytes, how).await
    }

    pub(crate) async fn send_to(
        &mut self,
        to: Envelope,
        bytes: Cow<'_, [u8]>,
        (kind, deadline): (Kind, Deadline),
    ) -> Result<Option<Message>, Error> {
        self.driver.cooperate().await;
        if matches!(kind, Kind::Synchronous | Kind::Call) {
            self.driver.check_may_wait()?;
        }
        // SAFETY: `finish` collects or abandons the request.
        let mut send = self.new_send(to, unsafe { lend::<D>(bytes) }?, deadline);
        (send.is_synchronous, send.is_call) = (kind == Kind::Synchronous, kind == Kind::Call);
        send.mode = if kind == Kind::Try { Mode::Try } else { send.mode };
        let id = self.enter(|endpoint, _| endpoint.engine.send(send, Holder::Call))?;
        let Finished { outcome, mut contents } = self.finish(id, deadline).await?;
        outcome.map(|_| contents.take_message().map(|reply| reply.retagged(to.tag)))
    }

    fn new_send(&mut self, to: Envelope, source: Source, deadline: Deadline) -> Send {
        let mode = if self.driver.unshared().is_some() { Mode::Blocking } else { Mode::Shared };
        let mut send = Send::new(to, source, mode);
        send.is_timed = self.driver.allowed(deadline) != Deadline::Never;
        send
    }

    pub(crate) async fn send_loan(
        &mut self,
        (to, tag): (Rank, Tag),
        loan: Loan,
        deadline: Deadline,
    ) -> Result<(), Unsent> {
        self.driver.cooperate().await;
        let loan = Arc::new(loan);
        let sent = async {
            let to @ Envelope { peer, .. } = self.within.envelope(to, tag)?;
            let send = self.new_send(to, Source::Loan(Arc::clone(&loan)), deadline);
            let id = self.enter(|endpoint, _| endpoint.engine.send(send, Holder::Call))?;
            match self.finish(id, deadline).await?.outcome {
                Err(Error::Timeout) => self.driver.with(|e| Err(e.engine.why_not_lent(peer))),
                other => other.map(drop),
            }
        };
        sent.await.map_err(|error| Unsent::new(error, loan))
    }

    pub(crate) async fn loan(&mut self, len: usize, deadline: Deadline) -> Result<Loan, Error> {
        self.driver.cooperate().await;
        if let Some(loan) = self.enter(|endpoint, _| endpoint.engine.loan_now(len))? {
            return Ok(loan);
        }
        match self.expect(Condition::Loan(len, None), deadline).await {
            Ok(mut contents) => Ok(contents.take_loan().expect("that was the condition")),
            Err(Error::Timeout) => Err(Error::LoansHeld { setting: "max_loan_memory" }),
            Err(error) => Err(error),
        }
    }

    /// Waits for a condition, whose errors need no translation.
    pub(crate) async fn expect(&mut self, it: Condition, by: Deadline) -> Result<Contents, Error> {
        self.await_request(|engine| engine.expect(it), by).await
    }

    /// The same for the request that `start` makes.
    pub(crate) async fn await_request(
        &mut self,
        start: impl FnOnce(&mut EngineOf<D>) -> RequestId,
        by: Deadline,
    ) -> Result<Contents, Error> {
        let id = self.enter(|endpoint, _| Ok(start(&mut endpoint.engine)))?;
        let Finished { outcome, contents } =
            Held::new(&mut self.driver, [id]).finish(0, by).await?;
        outcome.map(|_| contents)
    }

    #[inline]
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

    pub(crate) async fn recv(&mut self, from: Wanted, by: Deadline) -> Result<Message, Error> {
        self.recv_from(self.within.pattern(from)?, by).await
    }

    pub(crate) async fn recv_from(
        &mut self,
        from: Pattern,
        by: Deadline,
    ) -> Result<Message, Error> {
        self.driver.cooperate().await;
        let deadline = self.driver.allowed(by);
        self.receive(from, deadline, || Target::Message(None)).await?.into_message()
    }

    pub(crate) async fn recv_into(
        &mut self,
        from: Wanted,
        buffer: &mut [u8],
        deadline: Deadline,
    ) -> Result<Status, Error> {
        self.driver.cooperate().await;
        let (from, deadline) = (self.within.pattern(from)?, self.driver.allowed(deadline));
        // SAFETY: each request is collected or abandoned before this suspends or returns.
        let mut target = || unsafe { lend_mut(buffer) };
        if !D::BLOCKS {
            return self.receive(from, deadline, target).await?.outcome;
        }
        let id = self.post(from, target(), deadline)?;
        let mut held = Held::new(&mut self.driver, [id]);
        let waited = held.driver.until_any(&[id], deadline).await;
        if let Some(status) = held.driver.try_with(|it| it.engine.take_received(id)) {
            std::mem::forget(held);
            return Ok(self.within.status(status));
        }
        self.within.finished(held.collect(0, waited)?).outcome
    }

    pub(crate) async fn probe(&mut self, from: Wanted, by: Deadline) -> Result<Status, Error> {
        self.driver.cooperate().await;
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
        self.driver.cooperate().await;
        if let Deadline::After(_) = by {
            self.driver.with(|endpoint| Ok(by.start(endpoint.now())))?;
        }
        loop {
            match self.match_one(from, by).await {
                // Its sender has taken the message back before this call could report it.
                Err(Error::Cancelled) => {}
                outcome => return outcome,
            }
        }
    }

    async fn match_one(&mut self, from: Wanted, by: Deadline) -> Result<Matched, Error> {
        let request = self.start_receive(from, Target::Probe(Probe::Matched), false)?;
        let id = self.driver.with(|endpoint| request.id(endpoint.engine.owner))?;
        let id = id.expect("it has not been collected");
        let waited = self.driver.until_any(&[id], by).await;
        let outcome = self.driver.with(|endpoint| Ok(endpoint.engine.outcome(id)))?;
        match outcome.unwrap_or(waited.and(Err(Error::Cancelled))) {
            Ok(status) => Ok(Matched { request, status: self.within.status(status) }),
            Err(error) => {
                request.into_call();
                self.driver.clean_up(move |engine| engine.abandon(id));
                Err(self.within.error(error))
            }
        }
    }

    /// Receives a matched message into `buffer`, or else into a [`Message`].
    pub(crate) async fn recv_matched(
        &mut self,
        Matched { request, status }: Matched,
        mut buffer: Option<&mut [u8]>,
    ) -> Result<Finished, Error> {
        let (needed, available) = (status.len(), buffer.as_ref().map_or(usize::MAX, |b| b.len()));
        let deadline = self.driver.allowed(Deadline::Never);
        let id = self.enter(|endpoint, _| request.id(endpoint.engine.owner))?;
        let id = id.expect("it has not been collected");
        if needed > available {
            return Err(Error::BufferTooSmall { needed, available });
        }
        let (space, mut held) = (request.into_call(), Held::new(&mut self.driver, [id]));
        let target = match buffer.take_if(|_| D::BLOCKS) {
            // SAFETY: `held` collects or abandons the request, and nothing suspends before that.
            Some(buffer) => unsafe { lend_mut(buffer) },
            None => Target::Message(None),
        };
        held.driver.with(|endpoint| {
            endpoint.engine.receive_matched(id, || target, deadline == Deadline::Never);
            Ok(())
        })?;
        let mut finished = Within(space.as_ref()).finished(held.finish(0, deadline).await?);
        if let Some(buffer) = buffer
            && let Some(message) = finished.contents.take_message()
        {
            buffer[..needed].copy_from_slice(&message);
        }
        Ok(finished)
    }

    pub(crate) async fn sendrecv(
        &mut self,
        (to, tag, bytes): (Rank, Tag, Cow<'_, [u8]>),
        from: Wanted,
        buffer: &mut [u8],
    ) -> Result<Status, Error> {
        self.driver.check_may_wait()?;
        let (to, pattern) = (self.within.envelope(to, tag)?, self.within.pattern(from)?);
        let check = |endpoint: &mut Endpoint<_>, _: Within<'_>| {
            pattern.source.map_or(Ok(()), |source| endpoint.engine.check_exists(source))
        };
        self.enter(check)?;
        if !self.send_now_to(to, &bytes) {
            // SAFETY: `held` collects or abandons both, and if `D` blocks nothing suspends before.
            let (source, target) = unsafe {
                let probe = Target::Probe(Probe::Quiet);
                (lend::<D>(bytes)?, if D::BLOCKS { lend_mut(buffer) } else { probe })
            };
            let receive = Receive::new(pattern, self.within.0, target, true);
            let ids = self.enter(|Endpoint { engine, .. }, _| {
                let send = engine.send(Send::new(to, source, Mode::Nonblocking), Holder::Call)?;
                Ok([send, engine.receive(receive, Holder::Call)])
            })?;
            let mut held = Held::new(&mut self.driver, ids);
            self.within.finished(held.finish(0, Deadline::Never).await?).outcome?;
            if D::BLOCKS {
                return self.within.finished(held.finish(1, Deadline::Never).await?).outcome;
            }
        }
        match self.recv_into_now(from, buffer, Deadline::Never) {
            Some(status) => Ok(status),
            None => self.recv_into(from, buffer, Deadline::Never).await,
        }
    }

    /// A send that does not wait. `source` is asked for only if the message cannot go at once.
    #[inline(always)]
    pub(super) fn start_send(
        &mut self,
        (to, tag, kind): (Rank, Tag, Kind),
        bytes: Cow<'_, [u8]>,
        source: impl FnOnce(Cow<'_, [u8]>) -> Result<Source, Error>,
        is_scoped: bool,
    ) -> Result<Request, Error> {
        self.enter(|endpoint, within| {
            let (to, engine) = (within.envelope(to, tag)?, &mut endpoint.engine);
            engine.check_room_for_handle()?;
            if kind == Kind::Standard && engine.send_now(to, &bytes) {
                let status = within.status(Status { source: engine.rank(), tag, len: bytes.len() });
                let owned = if let Cow::Owned(all) = bytes {
                    Contents::Bytes(all)
                } else {
                    Contents::Nothing
                };
                return Ok(Request::finished(status, owned));
            }
            let mut send = Send::new(to, source(bytes)?, Mode::Nonblocking);
            send.is_synchronous = kind == Kind::Synchronous;
            let id = engine.send(send, Holder::Handle)?;
            Ok(Request::pending(endpoint, within, id, is_scoped))
        })
    }

    #[inline]
    pub(crate) fn isend(
        &mut self,
        to: (Rank, Tag, Kind),
        bytes: Cow<'_, [u8]>,
    ) -> Result<Request, Error> {
        self.start_send(to, bytes, Source::owning, false)
    }

    pub(crate) fn isend_loan(&mut self, to: Rank, tag: Tag, loan: Loan) -> Result<Request, Unsent> {
        let loan = Arc::new(loan);
        let started = self.enter(|endpoint, within| {
            let source = Source::Loan(Arc::clone(&loan));
            let send = Send::new(within.envelope(to, tag)?, source, Mode::Nonblocking);
            endpoint.engine.check_room_for_handle()?;
            let id = endpoint.engine.send(send, Holder::Handle)?;
            Ok(Request::pending(endpoint, within, id, false))
        });
        started.map_err(|error| Unsent::new(error, loan))
    }

    #[inline(always)]
    pub(crate) fn start_receive(
        &mut self,
        from: Wanted,
        target: Target,
        is_scoped: bool,
    ) -> Result<Request, Error> {
        self.enter(|endpoint, within| {
            let (from, engine) = (within.pattern(from)?, &mut endpoint.engine);
            from.source.map_or(Ok(()), |source| engine.check_exists(source))?;
            engine.check_room_for_handle()?;
            let receive = Receive::new(from, within.0, target, true);
            let id = engine.receive(receive, Holder::Handle);
            Ok(Request::pending(endpoint, within, id, is_scoped))
        })
    }

    /// Waits for every request, and gives the first failure among them.
    pub(crate) async fn wait_all(
        &mut self,
        requests: &mut [Request],
        mut deadline: Deadline,
    ) -> Result<(), Error> {
        self.driver.cooperate().await;
        for request in requests.iter_mut() {
            while let Some(id) = self.driver.with(|endpoint| request.collect(endpoint))? {
                if let Deadline::After(_) = deadline {
                    self.driver.with(|endpoint| Ok(deadline.start(endpoint.now())))?;
                }
                self.driver
                    .until_any(&[id], deadline)
                    .await
                    .map_err(|error| request.error(error))?;
            }
        }
        requests.iter_mut().for_each(|request| request.is_reported = true);
        requests.iter().find_map(Request::failure).map_or(Ok(()), Err)
    }

    pub(crate) async fn wait(
        &mut self,
        request: &mut Request,
        by: Deadline,
    ) -> Result<Status, Error> {
        self.wait_all(std::slice::from_mut(request), by).await?;
        request.outcome().expect("it has ended")
    }

    pub(crate) async fn wait_any(
        &mut self,
        requests: &mut [Request],
        deadline: Deadline,
    ) -> Result<Option<usize>, Error> {
        self.driver.cooperate().await;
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
            let mut caller = Caller { driver: endpoint, within: Within::OWN };
            match block!(caller.wait(request, Deadline::Now)) {
                Err(Error::WouldBlock) => Ok(None),
                outcome => outcome.map(Some),
            }
        })
    }

    pub(crate) fn cancel(&mut self, request: &mut Request) -> Result<bool, Error> {
        self.driver.with(|endpoint| {
            endpoint.engine.enter()?;
            request
                .id(endpoint.engine.owner)?
                .into_iter()
                .for_each(|id| endpoint.engine.cancel(id));
            request.collect(endpoint)?;
            Ok(request.failure() == Some(Error::Cancelled))
        })
    }

    pub(crate) async fn prepare(&mut self, peer: Rank) -> Result<(), Error> {
        let peer = self.within.peer(peer)?;
        self.enter(|endpoint, _| endpoint.engine.reach(peer))?;
        let linked = self.expect(Condition::Link(peer, Instant::NEVER), Deadline::Never).await;
        linked.map(drop).map_err(|error| self.within.error(error))
    }

    pub(crate) fn listen(&mut self, name: &str) -> Result<(), Error> {
        self.enter(|endpoint, _| endpoint.engine.serve(name))
    }

    /// `None` waits for as long as `join_timeout`.
    pub(crate) async fn connect(
        &mut self,
        name: &str,
        by: Option<Duration>,
    ) -> Result<Rank, Error> {
        /// Hangs up on a listener that has not answered, also if the call is cancelled.
        struct Dialing<'c, 'a, D: Driver>(&'c mut Caller<'a, D>, Rank);
        impl<D: Driver> Drop for Dialing<'_, '_, D> {
            fn drop(&mut self) {
                let rank = self.1;
                self.0.driver.clean_up(move |engine| {
                    _ = engine.may_clean_up().then(|| engine.disconnect(rank))
                });
            }
        }

        self.driver.check_may_wait()?;
        let (rank, until) = self.enter(|Endpoint { engine, .. }, _| {
            let rank = engine.dial(name)?;
            Ok((rank, engine.host().now() + by.unwrap_or(engine.settings().join_timeout)))
        })?;
        let dialing = Dialing(self, rank);
        match dialing.0.expect(Condition::Link(rank, until), Deadline::Never).await {
            // The listener may have linked, said all that it had to say, and left.
            Err(Error::PeerGone {
                cause: Cause::Exited | Cause::Crashed | Cause::Disconnected,
                ..
            })
            | Ok(_) => std::mem::forget(dialing),
            Err(error) => return Err(error),
        }
        Ok(rank)
    }

    pub(crate) async fn finalize(&mut self) -> Result<(), Error> {
        let closing = self.enter(|endpoint, _| {
            endpoint.engine.start_closing();
            Ok(())
        });
        let flushed = match closing {
            Ok(()) => self.expect(Condition::Flush, Deadline::Never).await.map(drop),
            Err(error) => Err(error),
        };
        self.driver.with(|endpoint| endpoint.finish_closing(flushed))
    }
}
