//! An operation that has been started: a request of the transport's, and what is left to do after it.

use shmlink::{Rank, Raw, RequestId, Scope};

use crate::abi::Status;
use crate::args::Out;
use crate::communicator::Communicator;
use crate::error::{Error, Result, error, require};
use crate::generalized::Callbacks;
use crate::runtime;

/// How an operation has ended. One that was truncated has both a status and an error.
#[derive(Clone)]
pub struct Outcome {
    pub status: Status,
    pub result: Result,
}

impl Outcome {
    pub const EMPTY: Self = Self { status: Status::EMPTY, result: Ok(()) };
    pub const FROM_NOBODY: Self = Self { status: Status::FROM_NOBODY, result: Ok(()) };

    /// Of a receive that had `room` bytes.
    #[inline(always)]
    pub fn received(message: &shmlink::Status, room: usize) -> Self {
        let result = if message.len() <= room {
            Ok(())
        } else {
            Err(truncated(message.source(), message.len(), room))
        };
        Self { status: Status::of(message, room), result }
    }

    #[inline(always)]
    pub fn report(self, status: Out<Status>) -> Result {
        status.report(self.status);
        self.result
    }
}

#[cold]
fn truncated(source: Rank, len: usize, room: usize) -> Error {
    error!(ERR_TRUNCATE, "rank {source} sent {len} bytes, and the receive has room for {room}")
}

/// What is left to do when the transport's part is over.
pub enum Ending {
    /// Only to give an empty status.
    Sent,
    /// To check that the message had room in so many bytes.
    Received(usize),
    /// The last step of a collective call. It owns any buffers that the transport borrows.
    Collective(Box<dyn FnOnce() + Send>),
    /// This was one of several sends, which all come before the rest of the operation.
    Then(Box<Rest>),
    /// This was one of the sends and receives of an exchange.
    Exchange(Box<Exchange>),
    /// The program has declared it complete, and is now to be asked for its status.
    Generalized(Box<Callbacks>),
}

pub struct Rest {
    sends: Vec<RequestId>,
    first_failure: Result,
    /// Its status is the operation's.
    main: State,
}

pub enum State {
    /// That of a persistent request between two uses.
    Inactive,
    Running(RequestId, Ending),
    /// It has ended as it began, with an empty status.
    Done,
    /// It has ended with a message, for which it had so much room.
    Received(shmlink::Status, usize),
    Ended(Outcome),
    /// A generalized request that is complete.
    Declared(Box<Callbacks>),
}

impl State {
    /// Starts one of the calls of a scope in `space`. Its buffers, whatever their types say, must last
    /// until it has ended.
    #[allow(unsafe_code)]
    pub fn start(
        raw: &mut Raw,
        space: &shmlink::Communicator,
        start: impl FnOnce(&mut Scope<'_, 'static>) -> Result<shmlink::Request, shmlink::Error>,
    ) -> Result<RequestId> {
        // SAFETY: the program's buffers are ours until its request is complete. Those of the library
        // belong to an `Ending`, which frees them only once the operation has ended.
        let request = start(&mut unsafe { raw.0.unscoped() }.on(space))?;
        Ok(raw.adopt(&request).expect("nothing has collected it"))
    }

    /// Gives a state that owns nothing its next value, which is written in place.
    #[inline(always)]
    pub fn turn_to(&mut self, next: Self) {
        debug_assert!(matches!(
            self,
            Self::Inactive
                | Self::Done
                | Self::Received(..)
                | Self::Running(_, Ending::Received(_))
        ));
        std::mem::forget(std::mem::replace(self, next));
    }

    /// Makes one that has ended ready for its next use.
    #[inline(always)]
    pub fn reset(&mut self) {
        match self {
            Self::Done | Self::Received(..) => self.turn_to(Self::Inactive),
            _ => *self = Self::Inactive,
        }
    }

    /// The same operation, which now ends only once `sends` have too.
    pub fn after(self, mut sends: Vec<RequestId>) -> Self {
        let Some(first) = sends.pop() else { return self };
        Self::Running(first, Ending::Then(Rest { sends, first_failure: Ok(()), main: self }.into()))
    }

    /// Moves on as far as the transport's requests have ended, and gives the one that has not. If it
    /// `may_spin`, it gives each a moment.
    #[inline(always)]
    pub fn advance(
        &mut self,
        raw: &mut Raw,
        comm: &Communicator,
        may_spin: bool,
    ) -> Option<RequestId> {
        while let &mut Self::Running(id, ref ending) = self {
            if !(raw.has_ended(id) || may_spin && raw.spin(id)) {
                return Some(id);
            }
            if let Ending::Received(room) = *ending
                && let Some(message) = raw.take_received(&comm.space, id)
            {
                self.turn_to(Self::Received(message, room));
                break;
            }
            self.end_step(raw, comm);
        }
        None
    }

    #[inline(never)]
    fn end_step(&mut self, raw: &mut Raw, comm: &Communicator) {
        let Self::Running(id, ending) = std::mem::replace(self, Self::Inactive) else { return };
        let mut outcome = Outcome::EMPTY;
        match (raw.collect(&comm.space, id), ending) {
            (sent, Ending::Then(mut rest)) => {
                rest.first_failure = rest.first_failure.and(sent.map(drop).map_err(Error::from));
                return *self = Self::go_on(rest, raw, comm);
            }
            (ended, Ending::Exchange(exchange)) => return *self = exchange.take(ended),
            (_, Ending::Generalized(callbacks)) => return *self = Self::Declared(callbacks),
            (Ok(_), Ending::Sent) => {}
            (Ok(it), Ending::Received(room)) => outcome = Outcome::received(&it, room),
            (Ok(_), Ending::Collective(last_step)) => last_step(),
            (Err(shmlink::Error::Cancelled), _) => outcome.status.is_cancelled = 1,
            (Err(error), _) => outcome.result = Err(error.into()),
        }
        *self = Self::Ended(outcome);
    }

    /// After a failure, the rest of the operation is cancelled, since the program takes its buffers back.
    fn go_on(mut rest: Box<Rest>, raw: &mut Raw, comm: &Communicator) -> Self {
        if let Some(next) = rest.sends.pop() {
            return Self::Running(next, Ending::Then(rest));
        }
        let Rest { first_failure: Err(error), mut main, .. } = *rest else { return rest.main };
        main.give_up(raw, comm);
        Self::Ended(Outcome { result: Err(error), ..Outcome::EMPTY })
    }

    /// Ends it now, and so takes the program's buffers back.
    pub fn give_up(&mut self, raw: &mut Raw, comm: &Communicator) {
        while let Self::Running(..) = self {
            self.end_step(raw, comm);
        }
    }

    /// The transport's request whose status is the operation's.
    pub fn main(&self) -> Option<(RequestId, &Ending)> {
        match self {
            Self::Running(_, Ending::Then(rest)) => rest.main.main(),
            Self::Running(id, ending) => Some((*id, ending)),
            _ => None,
        }
    }

    /// Gives the status and the result of one that is not running.
    #[inline(always)]
    pub fn report(&self, status: Out<Status>) -> Result {
        match self {
            Self::Received(message, room) => Outcome::received(message, *room).report(status),
            Self::Ended(outcome) => outcome.clone().report(status),
            Self::Inactive | Self::Running(..) | Self::Done | Self::Declared(_) => {
                Outcome::EMPTY.report(status)
            }
        }
    }

    /// Waits for an operation that the program has no request for.
    pub fn finish(&mut self, comm: &Communicator, status: Out<Status>) -> Result {
        while let Self::Running(..) = self
            && let Some(id) = runtime::with(|raw| Ok(self.advance(raw, comm, true)))?
        {
            runtime::wait(&[id], true).inspect_err(|_| {
                _ = runtime::with(|raw| {
                    self.give_up(raw, comm);
                    Ok(())
                });
            })?;
        }
        self.report(status)
    }
}

/// What is left of an [exchange](crate::exchange).
pub struct Exchange {
    /// The requests, each receive with the length that its message must have. The last is running.
    pub parts: Vec<(RequestId, Option<usize>)>,
    pub outcome: Outcome,
    /// It runs if all has gone well, and owns any buffers that the transport borrows.
    pub last_step: Option<Box<dyn FnOnce() + Send>>,
}

impl Exchange {
    /// Takes the end of the request that was running, and gives the next state.
    fn take(mut self: Box<Self>, ended: Result<shmlink::Status, shmlink::Error>) -> State {
        let (_, room) = self.parts.pop().expect("it was running");
        let result = ended.map_err(Error::from).and_then(|status| {
            let Some(room) = room else { return Ok(()) };
            Outcome::received(&status, room).result?;
            let (len, source) = (status.len(), status.source());
            require!(len == room, ERR_ARG, "rank {source} sent {len} bytes where {room} are due");
            Ok(())
        });
        self.outcome.result = std::mem::replace(&mut self.outcome.result, Ok(())).and(result);
        self.go_on()
    }

    pub fn go_on(self: Box<Self>) -> State {
        if let Some(&(next, _)) = self.parts.last() {
            return State::Running(next, Ending::Exchange(self));
        }
        let Self { outcome, last_step, .. } = *self;
        last_step.filter(|_| outcome.result.is_ok()).into_iter().for_each(|step| step());
        State::Ended(outcome)
    }
}
