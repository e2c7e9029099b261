//! Operations that have been started, and the requests by which the program holds them.

use std::sync::Mutex;

use crate::abi::{self, Status};
use crate::args::Out;
use crate::communicator::Communicator;
use crate::datatype::{Data, Staging};
use crate::error::{Error, Result, error, require};
use crate::table::{Kind, Ref, Serial, Table, lock};
use crate::transfer::{self, Ended, Transfer};

static REQUESTS: Serial<Requests> = Serial::new(Requests {
    table: Table::new(Kind::Request),
    to_cancel: Vec::new(),
    spare: Vec::new(),
});
/// Those that the program has freed while they ran, and how many were left at the last sweep.
static FREED: Mutex<(Vec<Request>, usize)> = Mutex::new((Vec::new(), 0));

struct Requests {
    table: Table<Box<Request>>,
    /// Those that one thread has cancelled while another had taken them.
    to_cancel: Vec<abi::Request>,
    /// Those that have ended, whose memory the next ones use.
    #[allow(clippy::vec_box)]
    spare: Vec<Box<Request>>,
}

impl Requests {
    #[inline(always)]
    fn take_cancellation(&mut self, handle: abi::Request) -> bool {
        let at = self.to_cancel.iter().position(|&it| it == handle);
        at.map(|at| self.to_cancel.swap_remove(at)).is_some()
    }
}

#[cold]
fn unknown(handle: abi::Request) -> Error {
    error!(ERR_REQUEST, "{:#x} is no request, or was freed", handle.0)
}

/// How an operation has ended. One that was truncated has both a status and an error.
#[derive(Clone)]
pub struct Outcome {
    pub status: Status,
    pub result: Result,
}

impl Outcome {
    pub const EMPTY: Self = Self { status: Status::EMPTY, result: Ok(()) };

    /// Of a receive that had `room` bytes.
    #[inline(always)]
    pub fn received(message: shmlink::Status, room: usize) -> Self {
        let result = if message.len() <= room { Ok(()) } else { Err(truncated(message, room)) };
        Self { status: Status::of(message, room), result }
    }

    #[inline(always)]
    pub fn report(self, status: Out<Status>) -> Result {
        status.report(self.status);
        self.result
    }
}

#[cold]
fn truncated(message: shmlink::Status, room: usize) -> Error {
    let (len, source) = (message.len(), message.source());
    error!(ERR_TRUNCATE, "rank {source} sent {len} bytes, and the receive has room for {room}")
}

/// What is left to do when the transport's part is over.
pub enum Ending {
    /// Only to give an empty status.
    Sent,
    /// Only to give the status of a receive from `MPI_PROC_NULL`.
    SentWithoutReceiving,
    /// To check that the message had room in so many bytes.
    Received(usize),
    /// To unpack the message, which is in the request unless it has been staged.
    Unpack(Box<(Data, Option<Staging>)>),
    /// The last step of a collective call. It owns any buffers that the transport borrows.
    Collective(Box<dyn FnOnce() + Send>),
}

pub struct Operation {
    /// Its status is the operation's.
    main: Transfer,
    /// Sends that must end too.
    sends: Vec<Transfer>,
    first_failure: Result,
    ending: Ending,
}

pub enum State {
    /// That of a persistent request between two uses.
    Inactive,
    Running(Operation),
    Ended(Outcome),
}

impl State {
    pub const DONE: Self = Self::Ended(Outcome::EMPTY);

    #[inline(always)]
    pub fn running(main: Transfer, ending: Ending) -> Self {
        Self::Running(Operation { main, sends: Vec::new(), first_failure: Ok(()), ending })
    }

    #[inline(always)]
    pub fn sending(mut send: Transfer) -> Self {
        if send.has_succeeded() { Self::DONE } else { Self::running(send, Ending::Sent) }
    }

    /// The same operation, which now ends only once `send` has too.
    pub fn and(self, send: Transfer) -> Self {
        let Self::Running(mut operation) = self else { return Self::sending(send) };
        operation.sends.push(send);
        Self::Running(operation)
    }

    /// Moves on, and waits for a while if it may. An error means that the operation is still running.
    #[inline(always)]
    pub fn advance(&mut self, may_wait: bool) -> Result {
        let Self::Running(operation) = self else { return Ok(()) };
        while let Some(send) = operation.sends.last_mut() {
            let Some(sent) = send.advance(may_wait)? else { return Ok(()) };
            if let (Ok(()), Ended::Badly(error)) = (&operation.first_failure, sent) {
                operation.first_failure = Err(error);
            }
            operation.sends.pop();
        }
        if let Some(ended) = operation.main.advance(may_wait)? {
            *self = Self::Ended(operation.end(ended));
        }
        Ok(())
    }

    fn wait(&mut self) -> Result {
        while let Self::Running(_) = self {
            self.advance(true)?;
        }
        Ok(())
    }

    /// Waits for an operation that the program has no request for.
    pub fn finish(mut self) -> Result<Outcome> {
        let waited = self.wait();
        match self {
            Self::Ended(outcome) => Ok(outcome),
            running => Err(running.give_up(waited.expect_err("a wait ends it, or says why not"))),
        }
    }

    /// Takes the program's buffers back, since the call that has started this fails with `error`.
    pub fn give_up(mut self, error: Error) -> Error {
        if let Self::Running(Operation { main, sends, .. }) = &mut self {
            sends.iter_mut().chain([main]).for_each(|transfer| _ = transfer.cancel());
        }
        if self.wait().is_err() {
            std::mem::forget(self);
        }
        error
    }

    /// What it is waiting for.
    fn next_transfer(&mut self) -> Option<&mut Transfer> {
        let Self::Running(Operation { main, sends, .. }) = self else { return None };
        sends.last_mut().or(Some(main))
    }
}

impl Operation {
    #[inline(always)]
    fn end(&mut self, ended: Ended) -> Outcome {
        let mut outcome = Outcome::EMPTY;
        match (ended, std::mem::replace(&mut self.ending, Ending::Sent)) {
            (Ended::Well(_), Ending::Sent) => {}
            (Ended::Well(_), Ending::SentWithoutReceiving) => outcome.status = Status::FROM_NOBODY,
            (Ended::Well(it), Ending::Received(room)) => outcome = Outcome::received(it, room),
            (Ended::Well(it), Ending::Unpack(parts)) => {
                let ((data, staging), kept) = (*parts, self.main.take_message());
                data.unpack(staging.as_deref().or(kept.as_deref()).expect("it is in one of them"));
                outcome = Outcome::received(it, data.len());
            }
            (Ended::Well(_), Ending::Collective(last_step)) => last_step(),
            (Ended::Cancelled, _) => outcome.status.is_cancelled = 1,
            (Ended::Badly(error), _) => outcome.result = Err(error),
        }
        let first_failure = std::mem::replace(&mut self.first_failure, Ok(()));
        Outcome { result: first_failure.and(outcome.result), ..outcome }
    }
}

type Start = Box<dyn Fn(&Communicator) -> Result<State> + Send>;

pub struct Request {
    pub comm: Ref<Communicator>,
    pub state: State,
    /// That of a persistent request.
    start: Option<Start>,
}

impl Request {
    /// A new one, which is not active, and counts as taken.
    #[inline(always)]
    fn blank(comm: Ref<Communicator>) -> Result<(abi::Request, Box<Self>)> {
        let (handle, spare) = REQUESTS.with(|all| (all.table.reserve(), all.spare.pop()));
        let handle = abi::Request(handle?);
        let Some(mut spare) = spare else {
            return Ok((handle, Box::new(Self { comm, state: State::Inactive, start: None })));
        };
        (spare.comm, spare.state) = (comm, State::Inactive);
        Ok((handle, spare))
    }

    /// Takes it out of the table, so that no lock is held while it is waited for.
    #[inline(always)]
    pub fn take(handle: abi::Request) -> Result<Box<Self>> {
        match REQUESTS.with(|all| all.table.slot(handle.0).map(Option::take)) {
            Some(Some(request)) => Ok(request),
            Some(None) => Err(error!(ERR_REQUEST, "the request is given twice, or is in use")),
            None => Err(unknown(handle)),
        }
    }

    #[inline(always)]
    pub fn put_back(mut self: Box<Self>, handle: abi::Request) {
        REQUESTS.with(
            #[inline(always)]
            |all| {
                if all.take_cancellation(handle) {
                    _ = self.try_to_cancel();
                }
                *all.table.slot(handle.0).expect("it has been taken") = Some(self);
            },
        );
    }

    /// Frees the handle of one that has been taken. The operation goes on.
    #[inline]
    pub fn free(self: Box<Self>, handle: abi::Request) {
        let running = REQUESTS.with(|all| {
            all.table.remove(handle.0);
            all.take_cancellation(handle);
            if self.is_running() || self.is_persistent() {
                return Some(self);
            }
            all.spare.push(self);
            None
        });
        if let Some(request) = running.filter(|it| it.is_running()) {
            let (freed, left) = &mut *lock(&FREED);
            freed.push(*request);
            if freed.len() > 2 * *left {
                freed.retain_mut(|it| it.state.advance(false).is_err() || it.is_running());
                *left = freed.len();
            }
        }
    }

    pub fn is_persistent(&self) -> bool {
        self.start.is_some()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn restart(&mut self) -> Result {
        let Some(start) = &self.start else {
            return Err(error!(ERR_REQUEST, "the request is not persistent"));
        };
        require!(matches!(self.state, State::Inactive), ERR_REQUEST, "the request is active");
        self.state = start(&self.comm)?;
        Ok(())
    }

    /// It is not taken for this, since another thread may be about to wait for it.
    pub fn cancel(handle: abi::Request) -> Result {
        REQUESTS.with(|Requests { table, to_cancel, .. }| match table.slot(handle.0) {
            Some(Some(request)) => request.try_to_cancel().map_err(|it| request.comm.claim(it)),
            Some(None) => {
                to_cancel.extend((!to_cancel.contains(&handle)).then_some(handle));
                Ok(())
            }
            None => Err(unknown(handle)),
        })
    }

    /// Cancels one that has been taken, if another thread has asked for that meanwhile.
    pub fn heed_cancellation(&mut self, handle: abi::Request) {
        if REQUESTS.with(|all| all.take_cancellation(handle)) {
            _ = self.try_to_cancel();
        }
    }

    fn try_to_cancel(&mut self) -> Result {
        self.check_not_collective("cancelled")?;
        let State::Running(Operation { main, .. }) = &mut self.state else {
            return Ok(());
        };
        main.cancel()
    }

    /// Fails if the operation's last step needs a wait or a test, which could then never come.
    pub fn check_may_free(&self) -> Result {
        require!(
            !matches!(self.state, State::Running(Operation { ending: Ending::Unpack(_), .. })),
            ERR_UNSUPPORTED_OPERATION,
            "a receive into a datatype with gaps cannot be freed while it is active"
        );
        self.check_not_collective("freed")
    }

    fn check_not_collective(&self, verb: &str) -> Result {
        require!(
            !matches!(self.state, State::Running(Operation { ending: Ending::Collective(_), .. })),
            ERR_REQUEST,
            "a collective operation cannot be {verb} while it is active"
        );
        Ok(())
    }

    /// Waits for a while until one of those that are running has moved on.
    pub fn wait_any<'a>(requests: impl Iterator<Item = &'a mut Self>) -> Result {
        let mut running: Vec<_> = requests.filter(|it| it.is_running()).collect();
        let transfers = running.iter_mut().filter_map(|it| it.state.next_transfer()).collect();
        let ended = transfer::wait_any(transfers)?;
        ended.map_or(Ok(()), |index| running[index].state.advance(false))
    }
}

/// Which form of a call the program has made.
#[derive(Clone, Copy)]
pub enum When {
    Now(Out<Status>),
    Start(Out<abi::Request>),
    Persist(Out<abi::Request>),
}

impl When {
    /// Runs, starts or keeps the operation that `start` starts.
    #[inline(always)]
    pub fn run(
        self,
        comm: Ref<Communicator>,
        start: impl Fn(&Communicator) -> Result<State> + Send + 'static,
    ) -> Result {
        let Self::Persist(out) = self else { return self.run_once(comm, start) };
        out.check()?;
        let (handle, mut request) = Request::blank(comm)?;
        request.start = Some(Box::new(start));
        request.put_back(handle);
        out.set(handle)
    }

    /// The same for an operation that has no persistent form.
    #[inline(always)]
    pub fn run_once(
        self,
        comm: Ref<Communicator>,
        start: impl FnOnce(&Communicator) -> Result<State>,
    ) -> Result {
        match self {
            Self::Now(status) => start(&comm)?.finish()?.report(status),
            Self::Start(out) | Self::Persist(out) => {
                out.check()?;
                let (handle, mut request) = Request::blank(comm)?;
                match start(&request.comm) {
                    Ok(state) => request.state = state,
                    Err(error) => {
                        request.free(handle);
                        return Err(error);
                    }
                }
                request.put_back(handle);
                out.set(handle)
            }
        }
    }
}
