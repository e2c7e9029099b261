//! Requests and their answers, from an endpoint that may be shared.

use crate::client::{Await, Awaited};
use crate::endpoint::{Driver, block};
use crate::engine::{Condition, Deadline};
use crate::layout::RmaRequest;
use crate::link::Cells;
use crate::platform::Wait;
use crate::{Communicator, Endpoint, Error, Platform, Rank, SharedEndpoint};

/// The endpoint from which a one-sided call is made: an [`Endpoint`], or a reference to a shared one.
#[allow(clippy::missing_errors_doc, reason = "only this crate calls these")]
pub trait Origin<P: Platform> {
    /// Whether [`wait_for`](Self::wait_for) lets go of a lock.
    const IS_SHARED: bool;

    /// Runs `act`, which must not wait.
    fn visit<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error>;

    /// Waits, and keeps the endpoint going meanwhile.
    fn wait_for(&mut self, awaited: Await) -> Result<(), Error>;

    /// See [`Communicator::barrier`].
    fn barrier_of(&mut self, members: &Communicator) -> Result<(), Error>;

    /// See [`Communicator::all_gather`].
    fn gather_from(&mut self, members: &Communicator, own: &[u8]) -> Result<Vec<Vec<u8>>, Error>;
}

impl<P: Platform> Origin<P> for Endpoint<P> {
    const IS_SHARED: bool = false;

    #[inline(always)]
    fn visit<T>(&mut self, act: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        act(self)
    }

    fn wait_for(&mut self, awaited: Await) -> Result<(), Error> {
        self.await_access(&awaited)
    }

    fn barrier_of(&mut self, members: &Communicator) -> Result<(), Error> {
        members.barrier(self)
    }

    fn gather_from(&mut self, members: &Communicator, own: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        members.all_gather(self, own)
    }
}

impl<P: Platform> Origin<P> for &SharedEndpoint<P> {
    const IS_SHARED: bool = true;

    #[inline]
    fn visit<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.caller().driver.with(act)
    }

    fn wait_for(&mut self, awaited: Await) -> Result<(), Error> {
        let expected = self.visit(|Endpoint { engine, .. }| {
            engine.check_open()?;
            let (client, mut frames) = engine.split();
            let is_over = client.origin.test(&mut frames, &awaited)?;
            let condition = Condition::Client(Wait::Others, Awaited::Access(awaited));
            Ok((!is_over).then(|| engine.expect(condition)))
        });
        let Some(id) = expected? else { return Ok(()) };
        block!(self.caller().driver.finish(id, Deadline::Never))?.outcome.map(drop)
    }

    fn barrier_of(&mut self, members: &Communicator) -> Result<(), Error> {
        self.on(members).barrier()
    }

    fn gather_from(&mut self, members: &Communicator, own: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        self.on(members).all_gather(own)
    }
}

/// The longest body of a request to `peer`, once earlier ones have gone.
pub(super) fn room_in_frame<P: Platform>(
    origin: &mut impl Origin<P>,
    peer: Rank,
) -> Result<usize, Error> {
    origin.visit(|endpoint| endpoint.engine.reach(peer))?;
    origin.wait_for(Await::Room(peer))?;
    let room = origin.visit(|endpoint| endpoint.engine.split().1.max_body_bytes(peer))?;
    Ok(room.min(RmaRequest::CELLS_AT + RmaRequest::MAX_ANSWER_BYTES))
}

/// Sends a request to an allocation of a peer's, and waits for its answer of `answer_len` bytes.
/// With none, it waits until the request has gone.
pub(super) fn request<P: Platform, O: Origin<P>>(
    origin: &mut O,
    to @ (peer, _): (Rank, u32),
    frame: (u32, Vec<u8>),
    answer_len: usize,
) -> Result<Vec<u8>, Error> {
    let (mut frame, mut may_wait) = (Some(frame), true);
    while frame.is_some() {
        origin.visit(|endpoint| {
            may_wait = O::IS_SHARED || endpoint.check_may_wait().is_ok();
            if !may_wait && answer_len > 0 {
                return Err(Error::WouldBlock);
            }
            let (client, mut frames) = endpoint.engine.split();
            let frame = frame.take_if(|_| client.origin.may_ask(peer));
            frame.map_or(Ok(()), |frame| client.origin.ask(&mut frames, to, frame, answer_len))
        })?;
        if frame.is_some() {
            origin.wait_for(Await::Turn(peer))?;
        }
    }
    match answer_len {
        // Under a lock the rest of a put is queued, since a part of it may have gone.
        0 if !may_wait => Ok(Vec::new()),
        0 => origin.wait_for(Await::Room(peer)).map(|()| Vec::new()),
        _ => {
            let waited = origin.wait_for(Await::Answer(peer));
            let answer =
                origin.visit(|endpoint| Ok(endpoint.engine.client.origin.take_answer(peer)));
            waited.and(answer)
        }
    }
}

/// Waits until `peer` has carried out every request so far. The request names an allocation of its,
/// which must be open.
pub(super) fn quiet<P: Platform>(
    origin: &mut impl Origin<P>,
    to @ (peer, _): (Rank, u32),
) -> Result<(), Error> {
    if origin.visit(|endpoint| Ok(!endpoint.engine.client.origin.unquiet.contains_key(&peer)))? {
        return Ok(());
    }
    let outcome = request(origin, to, RmaRequest::Quiet.encode(), 1);
    if let Err(Error::PeerGone { .. }) = outcome {
        origin.visit(|endpoint| Ok(endpoint.engine.client.origin.unquiet.remove(&peer)))?;
    }
    outcome.map(drop)
}

/// Waits until every put is done, or its target is gone.
pub(super) fn quiet_all<P: Platform>(endpoint: &mut Endpoint<P>) -> Result<(), Error> {
    endpoint.engine.enter()?;
    Cells::<P::Memory>::quiet();
    while let Some((&peer, &number)) = endpoint.engine.client.origin.unquiet.first_key_value() {
        match quiet(endpoint, (peer, number)) {
            Ok(()) | Err(Error::PeerGone { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
