//! What both front ends have besides an endpoint's calls. Each has the fields `handle` and `space`.

macro_rules! shared_calls {
    ($name:ident, $platform:ident) => {
        impl<P: $platform> $name<P> {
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
            /// A call in `act` that would wait fails with [`Error::WouldBlock`] instead, and has the same
            /// effect as if it had timed out. So a barrier has been entered, and the next one goes on from there.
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
                &self,
                act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
            ) -> Result<T, Error> {
                self.handle().with(act)
            }

            /// A clone whose calls are made in `communicator`: they use its message space, and name its
            /// ranks. Any other's collective calls are those of the whole job.
            #[must_use]
            pub fn on(&self, communicator: &impl MessageSpace) -> Self {
                Self {
                    handle: Arc::clone(&self.handle),
                    space: Some(Arc::clone(communicator.space())),
                }
            }
        }

        impl<P: $platform> Clone for $name<P> {
            fn clone(&self) -> Self {
                Self { handle: Arc::clone(&self.handle), space: self.space.clone() }
            }
        }

        impl<P: $platform> std::fmt::Debug for $name<P> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut fields = f.debug_struct(stringify!($name));
                fields
                    .field("rank", &self.rank())
                    .field("size", &self.size())
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(super) use shared_calls;
