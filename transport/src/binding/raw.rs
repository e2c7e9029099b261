//! Requests by their bare ids, for a binding that keeps a table of its own.

use crate::endpoint::{Endpoint, MessageSpace, Request, Wanted};
use crate::engine::{
    Buffer, Deadline, Gapped, Holder, Mode, Probe, Receive, RequestId, Send, SendKind, Source,
    Status, Taker, Target, Within,
};
use crate::platform::record::{Header, MpiState};
use crate::platform::{Host, Linux, Platform};
use crate::{Error, Rank, Tag};

/// The calls of an endpoint that never wait, on requests that have no handle. Each request must be
/// collected once, and each communicator must be this endpoint's.
pub struct Raw<'a, P: Platform = Linux>(pub &'a mut Endpoint<P>);

fn within(space: &impl MessageSpace) -> Within<'_> {
    Within(Some(space.space()))
}

impl<P: Platform> Raw<'_, P> {
    /// Sends a message if it can go at once.
    #[inline(always)]
    pub fn send_now(
        &mut self,
        space: &impl MessageSpace,
        to: Rank,
        tag: Tag,
        bytes: &[u8],
    ) -> bool {
        let Ok(to) = within(space).envelope(to, tag) else { return false };
        self.0.on(space).caller().send_now(to, bytes)
    }

    /// The same for bytes with gaps.
    pub fn send_gapped_now(
        &mut self,
        space: &impl MessageSpace,
        (to, tag): (Rank, Tag),
        bytes: &dyn Gapped,
    ) -> bool {
        let engine = &mut self.0.engine;
        let to = within(space).envelope(to, tag);
        to.is_ok_and(|to| engine.try_enter() && engine.send_gapped_now(to, bytes))
    }

    /// Starts a send, whose bytes are read until the request has ended.
    pub fn send(
        &mut self,
        space: &impl MessageSpace,
        (to, tag): (Rank, Tag),
        source: Source,
        is_synchronous: bool,
    ) -> Result<RequestId, Error> {
        let within = within(space);
        let mut send = Send::new(within.envelope(to, tag)?, source, Mode::Nonblocking);
        send.kind = if is_synchronous { SendKind::Synchronous } else { SendKind::Standard };
        let engine = &mut self.0.engine;
        engine.enter().and_then(|()| engine.check_room_for_handle())?;
        engine.send(send, Holder::Handle).map_err(|error| within.error(error))
    }

    /// Starts a receive into `buffer`.
    #[inline(always)]
    pub fn receive(
        &mut self,
        space: &impl MessageSpace,
        from: Wanted,
        buffer: impl Into<Buffer>,
    ) -> Result<RequestId, Error> {
        let (within, engine) = (within(space), &mut self.0.engine);
        let from = within.pattern(from)?;
        engine.enter()?;
        engine.check_room_for_handle()?;
        Ok(engine.receive_with(
            from,
            #[inline(always)]
            move || {
                (Receive::new(from, within.0, Target::Buffer(buffer.into()), true), Holder::Handle)
            },
        ))
    }

    /// Takes a message that fits `buffer`, if it comes to the front of a link within a moment. It is
    /// never one whose sender waits to hear that it is received.
    #[inline(always)]
    pub fn take_arriving(
        &mut self,
        space: &impl MessageSpace,
        (from, buffer): (Wanted, impl Taker<Bytes = ()>),
        may_wait: bool,
    ) -> Option<Status> {
        let spins =
            self.0.engine.begin_receiving(if may_wait { Deadline::Never } else { Deadline::Now });
        self.take_within(spins, space, (from, buffer))
    }

    /// The same for a receive that is being started, if that is short and one of a long row.
    #[inline(always)]
    pub fn take_waiting(
        &mut self,
        space: &impl MessageSpace,
        wanted: (Wanted, &mut [u8]),
    ) -> Option<Status> {
        let spins = self.0.engine.catch_up(wanted.1.len())?;
        let taken = self.take_within(spins, space, wanted);
        self.0.engine.pace.is_behind = taken.is_some();
        taken
    }

    #[inline(always)]
    fn take_within(
        &mut self,
        spins: u32,
        space: &impl MessageSpace,
        (from, buffer): (Wanted, impl Taker<Bytes = ()>),
    ) -> Option<Status> {
        let (within, engine) = (within(space), &mut self.0.engine);
        let from = within.pattern(from).ok()?;
        (engine.try_enter() && !engine.has_unexpected(from)).then_some(())?;
        engine.receive_now(from, spins, buffer).ok().map(|((), status, _)| within.status(status))
    }

    /// Starts a matched probe. If its message is at the front of a link, it stays
    /// there, and this gives its status. Otherwise the request's [outcome](Self::outcome) will.
    #[inline]
    pub fn mprobe(
        &mut self,
        space: &impl MessageSpace,
        from: Wanted,
    ) -> Result<(RequestId, Option<Status>), Error> {
        let (within, engine) = (within(space), &mut self.0.engine);
        let mut from = within.pattern(from)?;
        engine.enter()?;
        engine.check_room_for_handle()?;
        let found = engine.probe_now(from, 0);
        if let Some(Status { source, tag, .. }) = found {
            (from.source, from.tag) = (Some(source), Some(tag));
        }
        let probe = move || Receive::new(from, within.0, Target::Probe(Probe::Matched), true);
        let id = engine.receive_with(from, move || (probe(), Holder::Handle));
        Ok((id, found.map(|status| within.status(status))))
    }

    /// That of a request that has ended, which stays to be collected.
    pub fn outcome(
        &self,
        space: &impl MessageSpace,
        id: RequestId,
    ) -> Option<Result<Status, Error>> {
        let (within, outcome) = (within(space), self.0.engine.outcome(id)?);
        Some(outcome.map(|status| within.status(status)).map_err(|error| within.error(error)))
    }

    /// Turns a matched probe into the receive of its message.
    #[inline]
    pub fn receive_matched(&mut self, id: RequestId, buffer: impl Into<Buffer>) {
        self.0.engine.receive_matched(id, move || Target::Buffer(buffer.into()), true);
    }

    /// The id of a request of an [`unscoped`](Endpoint::unscoped) call, unless it has been collected.
    pub fn adopt(&self, request: &Request) -> Option<RequestId> {
        request.id(self.0.engine.owner).ok()?
    }

    /// Whether a request can be collected.
    #[inline(always)]
    pub fn has_ended(&self, id: RequestId) -> bool {
        self.0.engine.is_complete(id)
    }

    /// Whether it has ended, or is a receive whose message is on its way.
    pub fn has_matched(&self, id: RequestId) -> bool {
        self.0.engine.has_matched(id)
    }

    /// Collects a request if it is a receive into a buffer that has succeeded.
    #[inline(always)]
    pub fn take_received(&mut self, space: &impl MessageSpace, id: RequestId) -> Option<Status> {
        self.0.engine.core.requests.take_received(id).map(|status| within(space).status(status))
    }

    /// Collects a request. One that has not ended is given up.
    pub fn collect(&mut self, space: &impl MessageSpace, id: RequestId) -> Result<Status, Error> {
        within(space).finished(self.0.engine.finish(id, Ok(()))).outcome
    }

    /// See [`Endpoint::cancel`]. A send may end with [`Error::Cancelled`] only later.
    pub fn cancel(&mut self, id: RequestId) -> Result<(), Error> {
        self.0.engine.enter().map(|()| self.0.engine.cancel(id))
    }

    /// Takes in what comes within a moment, until a request has ended. Says whether it has.
    #[inline]
    pub fn spin(&mut self, id: RequestId) -> bool {
        let spins = self.0.engine.begin_receiving(Deadline::Never);
        self.0.spin_until(&[id], spins)
    }

    /// [Makes progress](Endpoint::progress), and says whether anything happened.
    pub fn poll(&mut self) -> Result<bool, Error> {
        let before = self.0.engine.core.activity();
        self.0.progress().map(|_| self.0.engine.core.activity() != before)
    }

    /// For a poll that has found nothing. Says whether it is time to [look](crate::Access::wait) why.
    pub fn give_way(&mut self) -> bool {
        self.0.engine.give_way()
    }

    /// Has the status board say that the program is in `MPI_Finalize`.
    pub fn show_finalizing(&self) {
        self.0.engine.host().board().set(Header::Mpi, MpiState::Finalizing as u64);
    }

    /// From now on, drops the messages that no receive asks for.
    pub fn start_closing(&mut self) {
        self.0.engine.start_closing();
    }
}
