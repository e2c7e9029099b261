//! The handles by which the program holds non-blocking operations.

use std::fmt;
use std::sync::Arc;

use super::state::Endpoint;
use crate::client::Engine;
use crate::engine::{Finished, Message, Orphans, RequestId, Space, Status, Within};
use crate::job::Owner;
use crate::platform::{Host, Platform};
use crate::{Error, Loan};

/// A send or a receive that has been started, as by [`Endpoint::isend`] or [`Endpoint::irecv`].
///
/// It moves on within any call of its endpoint. Once a wait or a test has seen it end, it holds its
/// outcome and whatever it owned.
///
/// ```
/// # use shmlink::{Any, Endpoint, Rank, Tag};
/// # let mut endpoint = Endpoint::join("request-example", Rank(0), 1)?;
/// let mut requests =
///     [endpoint.irecv(Any, Tag(1))?, endpoint.isend(Rank(0), Tag(1), vec![7; 100_000])?];
/// endpoint.wait_all(&mut requests)?;
/// assert_eq!(requests[0].take_message().unwrap().len(), 100_000);
/// # Ok::<(), shmlink::Error>(())
/// ```
///
/// # Dropping a request before it is seen to end
///
/// A send goes on, and if it fails, the next [flush](Endpoint::flush) says so. A receive is
/// cancelled, and any message that it has taken goes to the next receive. A receive that is
/// [forgotten](std::mem::forget) keeps its message, and `finalize` reports that. A request of a
/// [`Scope`](crate::Scope) always lasts until the scope ends.
pub struct Request {
    state: State,
    /// A wait or a test has told the program of its end.
    pub(super) is_reported: bool,
}

enum State {
    Pending(Ticket),
    Finished(Finished),
}

struct Ticket {
    id: RequestId,
    owner: Owner,
    space: Option<Arc<Space>>,
    /// `None` if a scope sees to the request.
    orphans: Option<Arc<Orphans>>,
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        self.orphans.iter().for_each(|orphans| orphans.add(self.id));
    }
}

impl Request {
    #[inline]
    pub(super) fn pending<P: Platform>(
        endpoint: &mut Endpoint<P>,
        within: Within<'_>,
        id: RequestId,
    ) -> Self {
        let Endpoint { engine, spare_orphans: spare, .. } = endpoint;
        let orphans = Some(spare.pop().unwrap_or_else(|| engine.orphans.clone()));
        let ticket = Ticket { id, owner: engine.owner, space: within.0.cloned(), orphans };
        Self { state: State::Pending(ticket), is_reported: false }
    }

    pub(super) fn finished(finished: Finished) -> Self {
        Self { state: State::Finished(finished), is_reported: false }
    }

    /// Its name in the engine of `owner`, unless it has been collected.
    #[inline]
    pub(crate) fn id(&self, owner: Owner) -> Result<Option<RequestId>, Error> {
        let State::Pending(ticket) = &self.state else { return Ok(None) };
        ticket.owner.check(owner).map(|()| Some(ticket.id))
    }

    /// The same for one that nothing can have collected.
    pub(super) fn pending_id(&self, engine: &Engine<impl Host>) -> Result<RequestId, Error> {
        Ok(self.id(engine.owner)?.expect("it has not been collected"))
    }

    /// Collects it if it has ended, and otherwise gives its name.
    #[inline]
    pub(super) fn collect<P: Platform>(
        &mut self,
        endpoint: &mut Endpoint<P>,
    ) -> Result<Option<RequestId>, Error> {
        let State::Pending(ticket) = &mut self.state else { return Ok(None) };
        ticket.owner.check(endpoint.engine.owner)?;
        if !endpoint.engine.is_complete(ticket.id) {
            return Ok(Some(ticket.id));
        }
        endpoint.spare_orphans.extend(ticket.orphans.take());
        let finished = endpoint.engine.finish(ticket.id, Ok(()));
        self.state = State::Finished(Within(ticket.space.as_ref()).finished(finished));
        Ok(None)
    }

    /// Says in the ranks of its communicator why a wait for it has failed.
    pub(super) fn error(&self, error: Error) -> Error {
        let State::Pending(ticket) = &self.state else { return error };
        Within(ticket.space.as_ref()).error(error)
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<Error> {
        self.outcome()?.err()
    }

    /// Leaves it to a call or a scope, so that dropping the handle does nothing. Gives its communicator.
    pub(super) fn leave_to_call(&mut self, at: &mut Endpoint<impl Platform>) -> Option<Arc<Space>> {
        let State::Pending(ticket) = &mut self.state else { return None };
        at.spare_orphans.extend(ticket.orphans.take());
        ticket.space.clone()
    }

    /// Its outcome, once a wait, a test or a cancellation has seen it end.
    #[inline]
    pub fn outcome(&self) -> Option<Result<Status, Error>> {
        let State::Finished(finished) = &self.state else { return None };
        Some(finished.outcome.clone())
    }

    /// The message of an [`irecv`](Endpoint::irecv) that has succeeded.
    pub fn take_message(&mut self) -> Option<Message> {
        self.ended()?.message.take().map(|message| *message)
    }

    /// The `Vec` that was given to an [`isend`](Endpoint::isend) or an
    /// [`irecv_into`](Endpoint::irecv_into), once that has ended. It has the length that it had.
    pub fn take_buffer(&mut self) -> Option<Vec<u8>> {
        self.ended()?.bytes.take()
    }

    /// The loan of an [`isend_loan`](Endpoint::isend_loan) that has failed or was cancelled.
    pub fn take_loan(&mut self) -> Option<Loan> {
        self.failure()?;
        self.ended()?.take_loan()
    }

    fn ended(&mut self) -> Option<&mut Finished> {
        if let State::Finished(finished) = &mut self.state { Some(finished) } else { None }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("outcome", &self.outcome()).finish_non_exhaustive()
    }
}

/// A message that [`Endpoint::mprobe`] has taken out of matching, for [`Endpoint::recv_matched`].
/// Dropping this puts the message back.
#[derive(Debug)]
#[must_use = "dropping it puts the message back"]
pub struct Matched {
    pub(super) request: Request,
    pub(super) status: Status,
}

impl Matched {
    /// The message's source, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }
}

/// A loan that was not sent, and why. `?` turns it into its [`Error`].
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Unsent {
    /// Why.
    pub error: Error,
    /// The loan, as it was.
    pub loan: Loan,
}

impl Unsent {
    pub(super) fn new(error: Error, loan: Arc<Loan>) -> Self {
        Self { error, loan: Arc::into_inner(loan).expect("only a link would have kept it") }
    }
}

impl From<Unsent> for std::io::Error {
    fn from(unsent: Unsent) -> Self {
        unsent.error.into()
    }
}

impl From<Unsent> for Error {
    fn from(unsent: Unsent) -> Self {
        unsent.error
    }
}
