//! Non-blocking operations that borrow their buffers.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::caller::{lend, lend_mut};
use super::driver::{Driver, block};
use super::plain::{MessageSpace, On};
use super::request::{Matched, Request};
use super::state::{Endpoint, Scoped};
use crate::engine::{Deadline, SendKind, Within};
use crate::job::Owner;
use crate::platform::{Linux, Platform};
use crate::schedule::{Call, Collective, Datum, Kernel, Operator};
use crate::{Error, Rank, Tag};

/// Starts sends and receives whose buffers are borrowed for `'env`. It comes from
/// [`Endpoint::scope`], and has all the calls of an endpoint too.
#[derive(Debug)]
pub struct Scope<'a, 'env, P: Platform = Linux> {
    on: On<'a, P>,
    /// The endpoint that will see to the requests.
    owner: Owner,
    /// `None` if the program sees to them itself.
    requests: Option<&'a mut Scoped>,
    /// It is invariant, so that no shorter borrow can pass for one that outlives the scope.
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<P: Platform> Endpoint<P> {
    /// Runs `body`, whose sends and receives borrow their buffers, and then waits for all of them.
    ///
    /// ```
    /// # use shmlink::{Endpoint, Rank, Tag};
    /// # let mut endpoint = Endpoint::join("scope-example", Rank(0), 1)?;
    /// # let (neighbour, mut interior) = (Rank(0), [0u8; 64]);
    /// let (edge, mut ghost) = ([1; 16], [0; 16]);
    /// endpoint.scope(|scope| {
    ///     scope.irecv_into(neighbour, Tag(0), &mut ghost)?;
    ///     scope.isend(neighbour, Tag(0), &edge)?;
    ///     interior.fill(2); // while the messages travel
    ///     Ok(())
    /// })?;
    /// assert_eq!(ghost, edge);
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// A buffer must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # let mut endpoint = shmlink::Endpoint::init().unwrap();
    /// endpoint.scope(|scope| {
    ///     let mut short_lived = [0; 16];
    ///     scope.irecv_into(None, None, &mut short_lived).map(drop)
    /// });
    /// ```
    ///
    /// If `body` fails or panics, the requests that it has not waited for are given up instead. A
    /// send is then delivered whole or not at all, and a receive leaves its message to the next.
    ///
    /// # Errors
    ///
    /// That of `body`, or else the first failure among the requests that it has not waited for.
    ///
    /// # Aborts
    ///
    /// If `body` moves the endpoint away, as by [`std::mem::swap`], and does not put it back.
    pub fn scope<'env, T>(
        &mut self,
        body: impl FnOnce(&mut Scope<'_, 'env, P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.check_may_wait()?;
        let (owner, requests) = (self.engine.owner, std::mem::take(&mut self.scoped));
        let mut guard = Guard { endpoint: self, owner, requests };
        let on = On { endpoint: guard.endpoint, within: Within::OWN };
        let requests = Some(&mut guard.requests);
        let value = body(&mut Scope { on, owner, requests, env: PhantomData })?;
        guard.wait_for_all().map(|()| value)
    }

    /// The calls of a [scope](Self::scope) that never ends, for bindings to languages whose
    /// programs answer for their own buffers. It also works within [`SharedEndpoint::with`].
    ///
    /// # Safety
    ///
    /// Each request that it starts borrows its buffers until it has an
    /// [outcome](Request::outcome), or else until the endpoint has been dropped.
    ///
    /// [`SharedEndpoint::with`]: crate::SharedEndpoint::with
    #[allow(unsafe_code)]
    pub unsafe fn unscoped<'env>(&mut self) -> Scope<'_, 'env, P> {
        let (owner, on) = (self.engine.owner, On { endpoint: self, within: Within::OWN });
        Scope { on, owner, requests: None, env: PhantomData }
    }
}

/// Takes the requests of a scope back from the engine, however the scope ends.
struct Guard<'a, P: Platform> {
    endpoint: &'a mut Endpoint<P>,
    owner: Owner,
    requests: Scoped,
}

impl<P: Platform> Guard<'_, P> {
    fn wait_for_all(&mut self) -> Result<(), Error> {
        self.endpoint.engine.owner.insist(self.owner);
        let mut first_failure = Ok(());
        for &(id, ref space) in &self.requests {
            if self.endpoint.engine.holds(id)
                && let Err(error) = block!(self.endpoint.finish(id, Deadline::Never))?.outcome
            {
                first_failure = first_failure.and(Err(Within(space.as_ref()).error(error)));
            }
        }
        self.requests.clear();
        first_failure
    }
}

impl<P: Platform> Drop for Guard<'_, P> {
    fn drop(&mut self) {
        self.endpoint.engine.owner.insist(self.owner);
        // Receives that have nothing go first, so that none gets what another puts back.
        self.requests.sort_by_key(|&(id, _)| !self.endpoint.engine.has_matched(id));
        while let Some((id, _)) = self.requests.pop() {
            self.endpoint.engine.abandon(id);
        }
        self.endpoint.listeners.runs.sweep(&mut self.endpoint.engine);
        self.endpoint.scoped = std::mem::take(&mut self.requests);
    }
}

#[allow(unsafe_code)]
impl<'env, P: Platform> Scope<'_, 'env, P> {
    /// Like [`Endpoint::on`], within this scope.
    pub fn on<'a>(&'a mut self, communicator: &'a impl MessageSpace) -> Scope<'a, 'env, P> {
        Scope {
            on: self.on.endpoint.on(communicator),
            owner: self.owner,
            requests: self.requests.as_deref_mut(),
            env: PhantomData,
        }
    }

    /// Like [`Endpoint::isend`], but never copies `bytes`.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::isend`.
    pub fn isend(&mut self, to: Rank, tag: Tag, bytes: &'env [u8]) -> Result<Request, Error> {
        self.start_borrowed((to, tag, SendKind::Standard), bytes)
    }

    /// Like [`Endpoint::issend`], but never copies `bytes`.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::isend`.
    pub fn issend(&mut self, to: Rank, tag: Tag, bytes: &'env [u8]) -> Result<Request, Error> {
        self.start_borrowed((to, tag, SendKind::Synchronous), bytes)
    }

    /// Like [`Endpoint::irecv_into`], with a borrowed buffer.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::irecv`.
    pub fn irecv_into(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &'env mut [u8],
    ) -> Result<Request, Error> {
        let from = (source.into(), tag.into());
        // SAFETY: `list` leaves the request to the scope's guard, which `'env` outlives.
        self.list(|on| on.caller().start_receive(from, unsafe { lend_mut(buffer) }))
    }

    /// Like [`isend`](Self::isend), for a [`send_values`](Endpoint::send_values). Only a little-endian
    /// processor has this call.
    ///
    /// # Errors
    ///
    /// Those of `isend`.
    #[cfg(target_endian = "little")]
    pub fn isend_values<T: Datum>(
        &mut self,
        to: Rank,
        tag: Tag,
        values: &'env [T],
    ) -> Result<Request, Error> {
        self.isend(to, tag, bytemuck::cast_slice(values))
    }

    /// Likewise, starts a [`recv_values`](Endpoint::recv_values).
    ///
    /// # Errors
    ///
    /// Those of [`irecv_into`](Self::irecv_into).
    #[cfg(target_endian = "little")]
    pub fn irecv_values<T: Datum>(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        values: &'env mut [T],
    ) -> Result<Request, Error> {
        self.irecv_into(source, tag, bytemuck::cast_slice_mut(values))
    }

    /// Starts a collective call, and never waits. It goes on within any call that waits or tests, and
    /// its operator runs there as a callback does. It cannot be cancelled, and if the scope gives it
    /// up, it fails at the other members.
    ///
    /// ```
    /// # use shmlink::{Collective, Endpoint, op};
    /// # let mut endpoint = Endpoint::init()?;
    /// let (mut sum, mut peak) = ([1.5f64], [7u32]);
    /// endpoint.scope(|scope| {
    ///     scope.start(Collective::all_reduce_in_place(&mut sum, op::Sum))?;
    ///     scope.start(Collective::all_reduce_in_place(&mut peak, op::Max))?;
    ///     Ok(()) // compute meanwhile, and `test` now and then
    /// })?;
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::TooManyRequests`]. Those of [`run`](Endpoint::run) are those of the [`Request`].
    pub fn start<T: Datum>(
        &mut self,
        Collective { call, kernel }: Collective<'env, T, impl Operator<T> + Send + 'env>,
    ) -> Result<Request, Error> {
        type Work<'a> = (Call<'a>, Box<dyn Kernel + Send + 'a>);
        // SAFETY: `list` leaves the request to the scope's guard, which `'env` outlives. The work is
        // dropped when the request ends, or when the guard has given it up.
        let work =
            unsafe { std::mem::transmute::<Work<'env>, Work<'static>>((call, Box::new(kernel))) };
        let request = self.list(|on| {
            on.caller().enter(|endpoint, within| {
                let id = endpoint.listeners.runs.start(&mut endpoint.engine, within, work)?;
                Ok(Request::pending(endpoint, within, id))
            })
        })?;
        // Its first step may run the operator, which may panic, and so comes after the guard knows.
        let Endpoint { engine, listeners, .. } = &mut *self.on.endpoint;
        listeners.run_collectives(engine, None);
        Ok(request)
    }

    /// Starts a [`recv_matched_into`](Endpoint::recv_matched_into).
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] for a message of another endpoint. The others are those of the
    /// [`Request`].
    pub fn irecv_matched_into(
        &mut self,
        Matched { mut request, .. }: Matched,
        buffer: &'env mut [u8],
    ) -> Result<Request, Error> {
        self.list(|On { endpoint, .. }| {
            endpoint.engine.enter()?;
            let id = request.pending_id(&endpoint.engine)?;
            request.leave_to_call(endpoint);
            // SAFETY: `list` leaves the request to the scope's guard, which `'env` outlives.
            endpoint.engine.receive_matched(id, || unsafe { lend_mut(buffer) }, true);
            Ok(request)
        })
    }

    fn start_borrowed(
        &mut self,
        to: (Rank, Tag, SendKind),
        bytes: &'env [u8],
    ) -> Result<Request, Error> {
        // SAFETY: `list` leaves the request to the scope's guard, which `'env` outlives.
        let source = |bytes: std::borrow::Cow<'_, _>| unsafe { lend::<Endpoint<P>>(bytes) };
        self.list(|on| on.caller().start_send(to, bytes.into(), source))
    }

    fn list(
        &mut self,
        start: impl FnOnce(&mut On<'_, P>) -> Result<Request, Error>,
    ) -> Result<Request, Error> {
        self.owner.check(self.on.endpoint.engine.owner)?;
        let mut request = start(&mut self.on)?;
        let space = request.leave_to_call(self.on.endpoint);
        if let (Some(requests), Ok(Some(id))) = (&mut self.requests, request.id(self.owner)) {
            if requests.len() == requests.capacity() {
                // A long scope must not grow by the requests that it has waited for.
                requests.retain(|&(id, _)| self.on.endpoint.engine.holds(id));
                requests.reserve(requests.len());
            }
            requests.push((id, space));
        }
        Ok(request)
    }
}

impl<'a, P: Platform> Deref for Scope<'a, '_, P> {
    type Target = On<'a, P>;

    fn deref(&self) -> &Self::Target {
        &self.on
    }
}

impl<P: Platform> DerefMut for Scope<'_, '_, P> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.on
    }
}
