//! The calls that every member of a communicator makes together, written once for every front end.

use std::time::Duration;

use crate::endpoint::block;
use crate::engine::Deadline;
use crate::{Endpoint, Error, On, Platform};

macro_rules! collective_calls {
    (self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta) => {
        /// Makes a collective call, and waits until this member's part in it is done. Calls from
        /// several threads or tasks count in the order in which they begin.
        ///
        /// # Errors
        ///
        /// Those of a [collective call](crate::Communicator#collective-calls).
        /// [`Error::InvalidArgument`] or [`Error::NoSuchRank`] if this member's own arguments are
        /// wrong, which does no harm if every member's are.
        #[inline]
        pub $($async)? fn run<T: crate::Datum>(
            &$($mut)? self, mut collective: crate::Collective<'_, T, impl crate::Operator<T>>,
        ) -> Result<(), Error> {
            let (mut caller, work) = (self.caller(), (&mut collective.call, &mut collective.kernel));
            let Some(run) = caller.begin_run(work.0, work.1, Deadline::Never).map_err(|it| *it)? else { return Ok(()) };
            $run!(caller.finish_run(run, work, Deadline::Never))
        }

        /// Like [`run`](Self::run), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], which fails the call at the other members, and later ones too. To
        /// try again instead, [start](crate::Scope::start) the call and time a wait for its request.
        #[cfg($timed)]
        pub fn run_timeout<T: crate::Datum>(
            &$($mut)? self, mut collective: crate::Collective<'_, T, impl crate::Operator<T>>,
            timeout: Duration,
        ) -> Result<(), Error> {
            self.run_by_reference(&mut collective, Some(timeout))
        }

        /// Either of those. Moving a call that was just written would wait for all earlier stores, and
        /// so for the cache lines of the last call.
        #[doc(hidden)]
        #[cfg($timed)]
        #[inline(always)]
        pub fn run_by_reference<T: crate::Datum>(
            &$($mut)? self, collective: &mut crate::Collective<'_, T, impl crate::Operator<T>>,
            timeout: Option<Duration>,
        ) -> Result<(), Error> {
            let deadline = timeout.map_or(Deadline::Never, Deadline::After);
            let (mut caller, work) = (self.caller(), (&mut collective.call, &mut collective.kernel));
            let Some(run) = caller.begin_run(work.0, work.1, deadline).map_err(|it| *it)? else { return Ok(()) };
            $run!(caller.finish_run(run, work, deadline))
        }

        /// Waits until every rank has called this. Calls from several threads are several barriers.
        /// After one that has timed out or was cancelled, the next goes on in the same barrier.
        ///
        /// # Errors
        ///
        /// [`Error::PeerGone`] if a rank left without calling it. Every later barrier then fails
        /// too.
        #[inline]
        pub $($async)? fn barrier(&$($mut)? self) -> Result<(), Error> {
            let mut caller = self.caller();
            let Some(barrier) = caller.barrier_now(Deadline::Never)? else { return Ok(()) };
            $run!(caller.finish_barrier(barrier, Deadline::Never))
        }

        /// Like [`barrier`](Self::barrier), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`].
        #[cfg($timed)]
        pub fn barrier_timeout(&$($mut)? self, timeout: Duration) -> Result<(), Error> {
            $run!(self.caller().barrier(Deadline::After(timeout)))
        }
    };
}

/// Those of a [`Communicator`](crate::Communicator), for a front end that has one in its field `space`.
macro_rules! communicator_calls {
    ([$($async:ident)?], $run:ident) => {
        fn communicator(&self) -> Result<Communicator, Error> {
            let Some(space) = &self.space else { return self.with(|endpoint| Ok(endpoint.world())) };
            let why = || Error::InvalidArgument("an intercommunicator has no such call".to_owned());
            Communicator::of(Arc::clone(space)).ok_or_else(why)
        }

        /// See [`Communicator::broadcast`].
        ///
        /// # Errors
        ///
        /// Those of a [collective call](Communicator#collective-calls).
        pub $($async)? fn broadcast(&self, root: Rank, bytes: &mut Vec<u8>) -> Result<(), Error> {
            $run!(self.communicator()?.run_broadcast(self.caller().driver, root, bytes))
        }

        /// See [`Communicator::all_gather`].
        ///
        /// # Errors
        ///
        /// Those of a [collective call](Communicator#collective-calls).
        pub $($async)? fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
            let purpose = crate::schedule::Purpose::AllGatherBytes;
            $run!(self.communicator()?.run_all_gather(self.caller().driver, (bytes, purpose)))
        }

        /// See [`Communicator::all_reduce`].
        ///
        /// # Errors
        ///
        /// Those of a [collective call](Communicator#collective-calls).
        pub $($async)? fn all_reduce<T: Element>(
            &self, values: &mut [T], combine: impl FnMut(T, T) -> T,
        ) -> Result<(), Error> {
            let values = (values, crate::schedule::Purpose::None);
            $run!(self.communicator()?.run_all_reduce(self.caller().driver, values, combine))
        }

        /// See [`Communicator::duplicate`]. A process makes one communicator at a time.
        ///
        /// # Errors
        ///
        /// Those of a [collective call](Communicator#collective-calls), and
        /// [`Error::InvalidArgument`], with no effect, while another is being made.
        pub $($async)? fn duplicate(&self) -> Result<Communicator, Error> {
            $run!(self.communicator()?.run_duplicate(self.caller().driver))
        }

        /// See [`Communicator::restrict`].
        ///
        /// # Errors
        ///
        /// Those of [`duplicate`](Self::duplicate).
        pub $($async)? fn restrict(&self, group: &Group) -> Result<Option<Communicator>, Error> {
            $run!(self.communicator()?.run_restrict(self.caller().driver, group))
        }

        /// See [`Communicator::agree`]. It must not be cancelled, since the others would wait on.
        ///
        /// # Errors
        ///
        /// Those of `Communicator::agree`.
        pub $($async)? fn agree(&self, flags: u64) -> Result<u64, Error> {
            $run!(self.communicator()?.run_agree(self.caller().driver, flags))
        }

        /// See [`Communicator::shrink`]. It must not be cancelled either.
        ///
        /// # Errors
        ///
        /// Those of [`agree`](Self::agree) and [`duplicate`](Self::duplicate).
        pub $($async)? fn shrink(&self) -> Result<Communicator, Error> {
            $run!(self.communicator()?.run_shrink(self.caller().driver))
        }

        /// See [`Communicator::split`].
        ///
        /// # Errors
        ///
        /// Those of [`duplicate`](Self::duplicate).
        pub $($async)? fn split(&self, color: u32, key: i64) -> Result<Communicator, Error> {
            $run!(self.communicator()?.run_split(self.caller().driver, color, key))
        }
    };
}

pub(crate) use {collective_calls, communicator_calls};

impl<P: Platform> Endpoint<P> {
    collective_calls!(self: [&mut], [], block, timed: all());
}

impl<P: Platform> On<'_, P> {
    collective_calls!(self: [&mut], [], block, timed: all());
}
