//! The lock, and the first step of each call, which is the same however the caller waits.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::task::Waker;

use super::hub::{CallId, Hub};
use crate::endpoint::{Parcel, Wish};
use crate::platform::{Host, Lock, Platform, Threads};
use crate::{Endpoint, Error, Rank, Tag};

const NOBODY: usize = 0;

/// How the first step of a call went.
pub(super) enum Started<T> {
    Done(T),
    Waiting(CallId),
}

pub(super) struct Handle<P: Platform> {
    pub(super) host: P::Host,
    pub(super) rank: Rank,
    pub(super) size: u32,
    hub: <P::Threads as Threads>::Lock<Hub<P>>,
    /// The thread that has the lock. A thread only ever looks for its own id here, and it sees its
    /// own stores, so no ordering is needed.
    holder: AtomicUsize,
    /// Left by destructors that ran within a visit. Only the holder touches this.
    deferred: Mutex<Vec<Errand<P>>>,
}

type Errand<P> = Box<dyn FnOnce(&mut Hub<P>) + Send>;

/// Tidies the hub even if a callback panics, so that nobody waits on a closed endpoint.
struct Visit<'a, P: Platform> {
    hub: &'a mut Hub<P>,
    handle: &'a Handle<P>,
    due: &'a mut Due,
}

impl<P: Platform> Drop for Visit<'_, P> {
    fn drop(&mut self) {
        while let Some(errand) = self.handle.deferred(Vec::pop) {
            errand(self.hub);
        }
        self.due.0 = self.hub.tidy();
        self.handle.holder.store(NOBODY, Ordering::Relaxed);
    }
}

struct Due(Vec<Waker>);

impl Drop for Due {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}

impl<P: Platform> Handle<P> {
    pub(super) fn new(mut endpoint: Endpoint<P>) -> Self {
        endpoint.is_shared = true;
        let (host, rank, size) = (endpoint.host.clone(), endpoint.rank(), endpoint.size());
        let hub = Lock::new(Hub::new(endpoint));
        Self { host, rank, size, hub, holder: NOBODY.into(), deferred: Mutex::default() }
    }

    fn deferred<T>(&self, act: impl FnOnce(&mut Vec<Errand<P>>) -> T) -> T {
        act(&mut self.deferred.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For a destructor, which cannot be refused. Within a callback or `with`, `errand` runs when
    /// that visit ends. Says whether it has run by now.
    pub(super) fn visit_soon(&self, errand: impl FnOnce(&mut Hub<P>) + Send + 'static) -> bool {
        if !self.host.is_forked() && self.is_held_here() {
            self.deferred(|errands| errands.push(Box::new(errand)));
            return false;
        }
        self.visit(errand).is_ok()
    }

    fn is_held_here(&self) -> bool {
        self.holder.load(Ordering::Relaxed) == P::Threads::id().get()
    }

    /// Runs `act` under the lock.
    pub(super) fn visit<T>(&self, act: impl FnOnce(&mut Hub<P>) -> T) -> Result<T, Error> {
        // In a forked child, the lock may belong to a thread that was not copied.
        if self.host.is_forked() {
            return Err(Error::Forked);
        }
        if self.is_held_here() {
            let why = "a shared endpoint cannot be called from its own callback or `with`";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let mut due = Due(Vec::new());
        Ok(self.hub.with(|hub| {
            self.holder.store(P::Threads::id().get(), Ordering::Relaxed);
            let visit = Visit { hub, handle: self, due: &mut due };
            act(visit.hub)
        }))
    }

    pub(super) fn with<T>(
        &self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.visit(|hub| act(&mut hub.endpoint))?
    }

    /// Tries `attempt`, and leaves `wish` if it would block.
    pub(super) fn start<T>(
        &self,
        wish: Wish,
        attempt: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<Started<T>, Error> {
        self.visit(|hub| match attempt(&mut hub.endpoint) {
            Err(Error::WouldBlock) => Ok(Started::Waiting(hub.enlist(wish))),
            outcome => outcome.map(Started::Done),
        })?
    }

    /// A slice is copied only if it cannot go at once, and then not under the lock.
    pub(super) fn start_send(
        &self,
        to: Rank,
        tag: Tag,
        bytes: Cow<'_, [u8]>,
    ) -> Result<Started<()>, Error> {
        if let Cow::Borrowed(bytes) = bytes {
            match self.with(|endpoint| endpoint.try_send(to, tag, bytes)) {
                Err(Error::WouldBlock | Error::TooLong { .. }) => {}
                outcome => return outcome.map(Started::Done),
            }
        }
        self.post(to, tag, Parcel::Bytes(bytes.into_owned()))
    }

    pub(super) fn post(&self, to: Rank, tag: Tag, parcel: Parcel) -> Result<Started<()>, Error> {
        self.visit(|hub| {
            let wish = hub.endpoint.post(to, tag, parcel)?;
            Ok(wish.map_or(Started::Done(()), |wish| Started::Waiting(hub.enlist(wish))))
        })?
    }
}
