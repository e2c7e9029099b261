//! Calls that wait by blocking their thread.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::calls::shared_calls;
use super::handle::Handle;
use super::hub::Next;
use crate::client::Engine;
use crate::collective::{collective_calls, communicator_calls};
use crate::endpoint::{Caller, Driver, block, endpoint_calls, point_to_point_calls, request_calls};
use crate::engine::{
    Buffer, Condition, Deadline, RequestId, SendKind, Source, Space, Target, Within,
};
use crate::platform::{Linux, Platform, Threads};
use crate::{
    Communicator, Element, Endpoint, Error, Group, Loan, Matched, Message, MessageSpace, Rank,
    Request, Status, Tag, Unsent,
};

/// An [`Endpoint`] that any number of threads use at once. It is `Clone + Send + Sync`, and leaves
/// the job when its last clone is dropped.
///
/// A thread that waits holds up no other. Messages that one thread sends to one rank arrive in
/// order, and each message goes to exactly one receive. Since another thread could always send or
/// receive, no call fails with [`Error::NoSender`] or [`Error::UnmatchedFull`].
///
/// ```
/// # use shmlink::{Any, Endpoint, Rank, Tag};
/// let shared = Endpoint::join("share-example", Rank(0), 1)?.share();
/// let receiver = shared.clone();
/// let receiver = std::thread::spawn(move || receiver.recv(Any, Tag(1)));
/// shared.send(Rank(0), Tag(1), b"across threads")?;
/// assert_eq!(&*receiver.join().unwrap()?, b"across threads");
/// # Ok::<(), shmlink::Error>(())
/// ```
pub struct SharedEndpoint<P: Platform = Linux> {
    handle: Arc<Handle<P>>,
    space: Option<Arc<Space>>,
}

impl<P: Platform> Endpoint<P> {
    /// Turns this endpoint into one that threads can share.
    #[must_use = "dropping it leaves the job"]
    pub fn share(self) -> SharedEndpoint<P> {
        SharedEndpoint { handle: Arc::new(Handle::new(self)), space: None }
    }
}

shared_calls!(SharedEndpoint, Platform);

impl<P: Platform> SharedEndpoint<P> {
    pub(super) fn handle(&self) -> &Handle<P> {
        &self.handle
    }

    pub(crate) fn driver(&self) -> Blocking<'_, P> {
        Blocking(&self.handle)
    }

    fn caller(&self) -> Caller<'_, Blocking<'_, P>> {
        Caller { driver: Blocking(&self.handle), within: Within(self.space.as_ref()) }
    }

    communicator_calls!([], block);
    collective_calls!(self: [&], [], block, timed: all());
    point_to_point_calls!(self: [&], [], block, timed: all(), bytes: impl Into<Cow<'a, [u8]>>);
    request_calls!(self: [&], [], block, timed: all());
    endpoint_calls!(self: [&], [], block, timed: all());
}

pub(crate) struct Blocking<'a, P: Platform>(&'a Handle<P>);

impl<P: Platform> Driver for Blocking<'_, P> {
    type Platform = P;
    const BLOCKS: bool = true;

    #[inline]
    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.0.visit(|hub| act(&mut hub.endpoint))?
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut Engine<P::Host>) + Send + 'static) {
        self.0.visit_soon(|hub| act(&mut hub.endpoint.engine));
    }

    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error> {
        if self.spin(deadline, |engine, spins| engine.spin_until(any_of, spins)).is_some() {
            return Ok(());
        }
        let (mut waiter, mut next) = self.0.visit(|hub| {
            let mut waiter = hub.enlist(any_of, deadline, P::Threads::unparker());
            let next = hub.step(&mut waiter);
            (waiter, next)
        })?;
        loop {
            match next {
                Next::Return(outcome) => return outcome,
                Next::Park(until) => P::Threads::park(until),
                Next::Rest(rest) => waiter.backoff.rest(&self.0.host, rest),
            }
            next = self.0.visit(|hub| hub.step(&mut waiter))?;
        }
    }
}
