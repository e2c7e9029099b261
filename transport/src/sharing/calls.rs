//! What both front ends have besides an endpoint's calls. Each has the fields `handle` and `space`.

macro_rules! shared_calls {
    ($platform:ty, [$($async:ident)?], $run:ident) => {
        /// This process's rank in its job.
        pub fn rank(&self) -> Rank {
            self.handle().rank
        }

        /// How many ranks the job has.
        pub fn size(&self) -> u32 {
            self.handle().size
        }

        /// The time, which is virtual in the simulator.
        pub fn now(&self) -> $crate::Instant {
            $crate::platform::Host::now(&self.handle().host)
        }

        /// Runs `act` on the endpoint, with the other threads locked out. This is the way to all else
        /// that does not wait: callbacks, `broadcast_loan`, `counters`, `world`.
        ///
        /// A call in `act` that would wait fails with [`Error::WouldBlock`] instead, and has no effect.
        /// Only a barrier has then been entered, and the next one goes on from there.
        ///
        /// # Errors
        ///
        /// Those of `act`. This and every other call fail with [`Error::InvalidArgument`] within `act`
        /// or a callback, where they would wait for their own thread.
        ///
        /// # Aborts
        ///
        /// If `act` moves the endpoint away, as by [`std::mem::swap`], while it has requests.
        pub fn with<T>(
            &self, act: impl FnOnce(&mut Endpoint<$platform>) -> Result<T, Error>,
        ) -> Result<T, Error> {
            self.handle().with(act)
        }

        /// A clone whose calls are made in `communicator`: they use its message space, and name its
        /// ranks. Any other's collective calls are those of the whole job.
        #[must_use]
        pub fn on(&self, communicator: &impl MessageSpace) -> Self {
            Self { handle: Arc::clone(&self.handle), space: Some(Arc::clone(communicator.space())) }
        }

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

pub(super) use shared_calls;
