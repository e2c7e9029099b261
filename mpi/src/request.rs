//! The requests by which the program holds operations.

use std::cell::RefMut;

use shmlink::{Raw, RequestId};

use crate::abi::{self, Status};
use crate::args::Out;
use crate::communicator::Communicator;
use crate::error::{Error, Result, error, require};
use crate::generalized::Callbacks;
use crate::operation::{Ending, State};
use crate::runtime::{self, Guarded};
use crate::sync::Ref;
use crate::table::{Kind, Table};

/// The one handle of every operation that ended as it began, with an empty status.
pub const DONE: abi::Request = abi::Request(Kind::Done.first_handle());

static REQUESTS: Guarded<Requests> = Guarded::new(Requests {
    table: Table::new(Kind::Request),
    freed: Vec::new(),
    freed_at_last_sweep: 0,
    calls: 0,
});

pub struct Requests {
    table: Table<Request>,
    /// Those that the program has freed while they ran.
    freed: Vec<Request>,
    freed_at_last_sweep: usize,
    /// Counts the calls that take a list.
    calls: u64,
}

type Start = Box<dyn Fn(&mut Raw, &Communicator, &mut State) -> Result + Send>;

pub struct Request {
    pub comm: Ref<Communicator>,
    pub state: State,
    /// That of a persistent request.
    start: Option<Start>,
    /// The last call whose list had it.
    listed_by: u64,
}

#[cold]
fn unknown(handle: abi::Request) -> Error {
    error!(ERR_REQUEST, "{:#x} is no request, or was freed", handle.0)
}

#[inline(always)]
pub fn requests(raw: &Raw) -> RefMut<'static, Requests> {
    REQUESTS.get(raw)
}

impl Requests {
    /// `None` for a handle that needs no entry.
    #[inline(always)]
    pub fn get(&mut self, handle: abi::Request) -> Result<Option<&mut Request>> {
        if handle == DONE || handle == abi::REQUEST_NULL {
            return Ok(None);
        }
        self.table.get(handle.0).map(Some).ok_or_else(|| unknown(handle))
    }

    /// Fails unless each handle is sound, and none that has an entry comes twice.
    #[inline(always)]
    pub fn check(&mut self, handles: &[abi::Request]) -> Result {
        self.calls += 1;
        let call = self.calls;
        for &handle in handles {
            let last = self.get(handle)?.map(|it| std::mem::replace(&mut it.listed_by, call));
            require!(last != Some(call), ERR_REQUEST, "the request is given twice");
        }
        Ok(())
    }

    /// Makes one that is not active.
    #[inline(always)]
    pub fn add(&mut self, comm: &Ref<Communicator>) -> Result<(abi::Request, &mut Request)> {
        let (handle, request) = self.table.insert_with(
            #[inline(always)]
            || Request { comm: comm.clone(), state: State::Inactive, start: None, listed_by: 0 },
        )?;
        Ok((abi::Request(handle), request))
    }

    /// Frees a receive that has got all of its message, unless it is persistent, and gives its status.
    #[inline(always)]
    pub fn remove_received(&mut self, handle: abi::Request) -> Option<Status> {
        let Request { state: State::Received(message, room), start: None, .. } =
            *self.table.get(handle.0)?
        else {
            return None;
        };
        (message.len() <= room).then(|| self.remove(handle))?;
        Some(Status::of(&message, room))
    }

    /// Frees one that has an entry, and is not running.
    #[inline(always)]
    pub fn remove(&mut self, handle: abi::Request) {
        match self.table.vacate(handle.0) {
            // The usual one owns nothing else, which spares it the general destructor.
            slot @ Some(Request { state: State::Received(..), start: None, .. }) => {
                let Some(Request { comm, state, start, .. }) = slot.take() else { return };
                std::mem::forget((state, start));
                drop(comm);
            }
            slot => *slot = None,
        }
    }

    /// Frees a handle. Its operation goes on. Gives the callbacks of a generalized request that is over.
    pub fn free(&mut self, raw: &mut Raw, handle: abi::Request) -> Result<Option<Callbacks>> {
        require!(handle != abi::REQUEST_NULL, ERR_REQUEST, "the request is MPI_REQUEST_NULL");
        let Some(request) = self.get(handle)? else { return Ok(None) };
        if let Some((callbacks, is_complete)) = request.callbacks(raw) {
            callbacks.is_freed = true;
            let over = is_complete.then_some(*callbacks);
            if is_complete {
                request.advance(raw);
                self.remove(handle);
            }
            return Ok(over);
        }
        request.check_not_collective("freed")?;
        self.freed.extend(self.table.remove(handle.0));
        if self.freed.len() > 2 * self.freed_at_last_sweep {
            self.sweep(raw);
        }
        Ok(None)
    }

    /// Forgets the freed ones that have ended, and gives one whose message is on its way.
    pub fn sweep(&mut self, raw: &mut Raw) -> Option<RequestId> {
        let mut coming = None;
        self.freed.retain_mut(|request| {
            let running = request.advance(raw);
            coming = running.filter(|&id| raw.has_matched(id)).or(coming);
            running.is_some()
        });
        self.freed_at_last_sweep = self.freed.len();
        coming
    }
}

impl Request {
    /// Moves on, and gives the transport's request that it now waits for.
    #[inline(always)]
    pub fn advance(&mut self, raw: &mut Raw) -> Option<RequestId> {
        self.state.advance(raw, &self.comm, false)
    }

    /// Those of a generalized request, and whether it is complete.
    pub fn callbacks(&mut self, raw: &Raw) -> Option<(&mut Callbacks, bool)> {
        match &mut self.state {
            State::Running(id, Ending::Generalized(it)) => Some((it, raw.has_ended(*id))),
            State::Declared(it) => Some((it, true)),
            _ => None,
        }
    }

    pub fn is_persistent(&self) -> bool {
        self.start.is_some()
    }

    #[inline(always)]
    pub fn restart(&mut self, raw: &mut Raw) -> Result {
        let started = match (&self.start, &self.state) {
            (Some(start), State::Inactive) => start(raw, &self.comm, &mut self.state),
            (Some(_), _) => Err(error!(ERR_REQUEST, "the request is active")),
            (None, _) => Err(error!(ERR_REQUEST, "the request is not persistent")),
        };
        started.map_err(|error| self.comm.claim(error))
    }

    pub fn cancel(&mut self, raw: &mut Raw) -> Result {
        self.check_not_collective("cancelled")?;
        let Some((id, _)) = self.state.main() else { return Ok(()) };
        Ok(raw.cancel(id)?)
    }

    fn check_not_collective(&self, verb: &str) -> Result {
        let Some((_, Ending::Collective(_) | Ending::Exchange(_))) = self.state.main() else {
            return Ok(());
        };
        let why = error!(
            ERR_REQUEST,
            "a collective or partitioned operation cannot be {verb} while it is active"
        );
        Err(self.comm.claim(why))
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
    /// Runs, starts or keeps the operation that `start` starts, by changing a state that is not active.
    pub fn run(
        self,
        comm: &Ref<Communicator>,
        start: impl Fn(&mut Raw, &Communicator, &mut State) -> Result + Send + 'static,
    ) -> Result {
        let Self::Persist(out) = self else { return self.run_once(comm, start) };
        out.check()?;
        runtime::with(|raw| {
            let mut requests = requests(raw);
            let (handle, request) = requests.add(comm)?;
            request.start = Some(Box::new(start));
            out.set(handle)
        })
    }

    /// The same for an operation that has no persistent form.
    pub fn run_once(
        self,
        comm: &Ref<Communicator>,
        start: impl FnOnce(&mut Raw, &Communicator, &mut State) -> Result,
    ) -> Result {
        match self {
            Self::Now(status) => {
                let mut state = State::Inactive;
                runtime::with(|raw| start(raw, comm, &mut state))?;
                state.finish(comm, status)
            }
            Self::Start(out) | Self::Persist(out) => {
                runtime::with(|raw| begin((raw, comm), out, |raw, state| start(raw, comm, state)))
            }
        }
    }
}

/// Gives the program a request for the operation that `start` starts.
#[inline(always)]
pub fn begin(
    (raw, comm): (&mut Raw, &Ref<Communicator>),
    out: Out<abi::Request>,
    start: impl FnOnce(&mut Raw, &mut State) -> Result,
) -> Result {
    out.check()?;
    let mut requests = requests(raw);
    let (handle, request) = requests.add(comm)?;
    match start(raw, &mut request.state) {
        Ok(()) if !matches!(request.state, State::Done) => out.set(handle),
        started => {
            requests.remove(handle);
            started.and_then(|()| out.set(DONE))
        }
    }
}
