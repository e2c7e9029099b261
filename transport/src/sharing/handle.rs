//! The lock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use super::hub::Hub;
use crate::engine::Orphans;
use crate::job::Owner;
use crate::platform::record::Header;
use crate::platform::{Host, Lock, Platform, Threads};
use crate::{Endpoint, Error, Rank};

const NOBODY: usize = 0;

pub(super) struct Handle<P: Platform> {
    pub(super) host: P::Host,
    pub(super) rank: Rank,
    pub(super) size: u32,
    hub: <P::Threads as Threads>::Lock<Hub<P>>,
    /// The thread that has the lock. A thread only ever looks for its own id here, and it sees its
    /// own stores, so no ordering is needed.
    holder: AtomicUsize,
    /// Left by destructors that ran within a visit.
    deferred: Orphans<Deferred<P>>,
}

type Deferred<P> = Box<dyn FnOnce(&mut Hub<P>) + Send>;

/// Tidies the hub even if a callback panics, so that nobody waits on a closed endpoint.
struct Visit<'a, P: Platform> {
    hub: &'a mut Hub<P>,
    handle: &'a Handle<P>,
    due: &'a mut Due,
}

impl<P: Platform> Drop for Visit<'_, P> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.handle.deferred.is_any() {
            self.handle.run_deferred(self.hub);
        }
        self.hub.tidy(&mut self.due.0);
        self.handle.holder.store(NOBODY, Ordering::Relaxed);
    }
}

struct Due(Vec<Waker>);

impl Drop for Due {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.0.drain(..).for_each(Waker::wake);
        }
    }
}

impl<P: Platform> Handle<P> {
    pub(super) fn new(mut endpoint: Endpoint<P>) -> Self {
        endpoint.engine.is_shared = true;
        endpoint.engine.host().board().set(Header::IsShared, 1);
        let (host, rank, size) = (endpoint.engine.host().clone(), endpoint.rank(), endpoint.size());
        let hub = Lock::new(Hub::new(endpoint));
        let deferred = Orphans::new(Waker::noop().clone());
        Self { host, rank, size, hub, holder: NOBODY.into(), deferred }
    }

    #[cold]
    fn run_deferred(&self, hub: &mut Hub<P>) {
        while self.deferred.is_any() {
            self.deferred.take().into_iter().for_each(|deferred| deferred(hub));
        }
    }

    /// For a destructor, which cannot be refused. Within a callback or `with`, `act` runs when
    /// that visit ends. Says whether it has run by now.
    pub(super) fn visit_soon(&self, act: impl FnOnce(&mut Hub<P>) + Send + 'static) -> bool {
        if !self.host.is_forked() && self.holder.load(Ordering::Relaxed) == P::Threads::id().get() {
            self.deferred.add(Box::new(act));
            return false;
        }
        self.visit(act).is_ok()
    }

    /// Runs `act` under the lock.
    #[inline]
    pub(super) fn visit<T>(&self, act: impl FnOnce(&mut Hub<P>) -> T) -> Result<T, Error> {
        // In a forked child, the lock may belong to a thread that was not copied.
        if self.host.is_forked() {
            return Err(Error::Forked);
        }
        let thread = P::Threads::id().get();
        if self.holder.load(Ordering::Relaxed) == thread {
            let why = "a shared endpoint cannot be called from its own callback or `with`";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let mut due = Due(Vec::new());
        Ok(self.hub.with(|hub| {
            self.holder.store(thread, Ordering::Relaxed);
            let visit = Visit { hub, handle: self, due: &mut due };
            act(visit.hub)
        }))
    }

    /// Runs the program's own `act` under the lock.
    pub(super) fn with<T>(
        &self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        /// Other threads may have lent their buffers to this very endpoint, and all sleep on its host.
        struct Keep<'a, P: Platform>(&'a mut Endpoint<P>, Owner);
        impl<P: Platform> Drop for Keep<'_, P> {
            fn drop(&mut self) {
                self.0.engine.owner.insist(self.1);
            }
        }

        self.visit(|Hub { endpoint, .. }| {
            let owner = endpoint.engine.owner;
            act(Keep(endpoint, owner).0)
        })?
    }
}
