//! The calls of both front ends. Each has the fields `handle` and `space`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::blocking::SharedEndpoint;
use super::driver::Locked;
use crate::collective::{collective_calls, communicator_calls};
use crate::endpoint::{Caller, block, endpoint_calls, point_to_point_calls, request_calls};
use crate::engine::{Buffer, Condition, Deadline, SendKind, Source, Target, Within};
use crate::platform::{Host, Platform};
use crate::{
    Communicator, Element, Endpoint, Error, Group, Instant, Loan, Matched, Message, MessageSpace,
    Rank, Request, Status, Tag, Unsent,
};

macro_rules! shared_calls {
    ($name:ident, $platform:ident, [$($async:ident)?], $run:ident, blocks: $blocks:literal, timed: $timed:meta) => {
        impl<P: $platform> $name<P> {
            #[inline(always)]
            pub(crate) fn caller(&self) -> Caller<'_, Locked<'_, P, $blocks>> {
                Caller { driver: Locked(&self.handle), within: Within(self.space.as_ref()) }
            }

            /// This process's rank in its job.
            pub fn rank(&self) -> Rank {
                self.handle.rank
            }

            /// How many ranks the job has.
            pub fn size(&self) -> u32 {
                self.handle.size
            }

            /// The time, which is virtual in the simulator.
            pub fn now(&self) -> Instant {
                self.handle.host.now()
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
            /// If `act` moves the endpoint away, as by [`std::mem::swap`], and does not put it back.
            pub fn with<T>(
                &self,
                act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
            ) -> Result<T, Error> {
                self.handle.with(act)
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

            communicator_calls!([$($async)?], $run);
            collective_calls!(self: [&], [$($async)?], $run, timed: $timed);
            point_to_point_calls!(self: [&], [$($async)?], $run, timed: $timed, bytes: impl Into<Cow<'a, [u8]>>);
            request_calls!(self: [&], [$($async)?], $run, timed: $timed);
            endpoint_calls!(self: [&], [$($async)?], $run, timed: $timed);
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

shared_calls!(SharedEndpoint, Platform, [], block, blocks: true, timed: all());

#[cfg(feature = "tokio")]
mod of_tasks {
    use super::*;
    use crate::{AsyncEndpoint, platform::AsyncPlatform};

    /// A call begins by letting other tasks run now and then, even if none has to wait.
    macro_rules! suspend {
        (@begin) => {
            tokio::task::coop::consume_budget().await
        };
        ($operation:expr) => {
            $operation.await
        };
    }

    shared_calls!(AsyncEndpoint, AsyncPlatform, [async], suspend, blocks: false, timed: any());
}
