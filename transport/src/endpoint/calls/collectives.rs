//! The calls that every member of a communicator makes together.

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

pub(crate) use collective_calls;
