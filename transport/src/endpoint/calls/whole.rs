//! The calls that concern the whole endpoint.

macro_rules! endpoint_calls {
    (self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta) => {
        crate::endpoint::waiting_calls! {
            [[$($mut)?] [$($async)?] $run] timed: $timed, |caller, deadline|

            /// Borrows `len` bytes of shared memory, to fill in place and [send](Self::send_loan). If
            /// `max_loan_memory` is used up, this waits for earlier loans to be dropped.
            ///
            /// # Errors
            ///
            /// [`Error::TooLong`] beyond `max_loan_memory`, [`Error::System`], and [`Error::LoansHeld`]
            /// if an endpoint that is not shared holds the memory itself.
            fn loan(len: usize) -> Result<Loan, Error> {
                match caller.loan_now(len) {
                    Some(loan) => Ok(loan),
                    None => $run!(caller.loan(len, deadline)),
                }
            }
            or timeout: loan_timeout, "Also [`Error::LoansHeld`] when the time runs out.";
            or now: try_loan, "Also [`Error::WouldBlock`].";

            /// Waits until every message that was sent or started can be received even if this process
            /// then dies. After `send` that is so at once, unless the reliable layer is on or the peer
            /// is on another machine. Such a peer must acknowledge it, which it does within its calls.
            ///
            /// # Errors
            ///
            /// - [`Error::PeerGone`] if, since the last flush, the link to such a peer has ended with
            ///   messages unacknowledged, as when the network failed. The other peers' messages are
            ///   flushed all the same. A peer that has exited or crashed is no failure.
            /// - The failure of a send whose [`Request`] was dropped, or of a message for a handler.
            /// - [`Error::UnmatchedFull`] if a message to oneself can never go.
            fn flush() -> Result<(), Error> {
                $run!(caller.expect(Condition::Flush, deadline)).map(drop)
            }

            /// Links with the process that [listens](Self::listen) on `name`, and gives the rank that
            /// it has here. It waits for one to do so, for as long as `join_timeout`.
            ///
            /// # Errors
            ///
            /// [`Error::Timeout`], [`Error::TooManyPeers`], and [`Error::PeerGone`] if the listener
            /// refuses.
            fn connect(name: &str) -> Result<Rank, Error> {
                $run!(caller.connect(name, deadline))
            }
            or timeout: connect_timeout, "Those of `connect`.";
        }

        /// From now on, lets processes of this user [`connect`](Self::connect) to `name`, which may
        /// be any text. Each gets a rank that no other peer has had, and shows as the source of its
        /// messages.
        ///
        /// # Errors
        ///
        /// [`Error::NameTaken`] and [`Error::System`].
        pub fn listen(&$($mut)? self, name: &str) -> Result<(), Error> {
            self.caller().enter(|endpoint, _| endpoint.engine.serve(name))
        }

        /// Frees `name`, so that no more processes connect to it. Those that have stay peers.
        ///
        /// # Errors
        ///
        /// [`Error::InvalidArgument`] unless this endpoint [listens](Self::listen) on `name`.
        pub fn stop_listening(&$($mut)? self, name: &str) -> Result<(), Error> {
            self.caller().enter(|endpoint, _| endpoint.engine.stop_serving(name))
        }

        /// The job's other ranks and the processes that are connected, in order, but for those that
        /// this endpoint has seen leave.
        ///
        /// # Errors
        ///
        /// Only those of every call: [`Error::Closed`] and [`Error::Forked`].
        pub fn peers(&$($mut)? self) -> Result<Vec<Rank>, Error> {
            self.caller().enter(|endpoint, _| Ok(endpoint.engine.peers()))
        }

        /// [Flushes](Self::flush), runs the completions that are left, and leaves the job. It does
        /// not wait for other ranks to do the same. The calls of any clones then fail with
        /// [`Error::Closed`], those that are waiting included.
        ///
        /// Dropping the endpoint leaves the job too, but gives up whatever a flush would wait for.
        ///
        /// # Errors
        ///
        /// Those of `flush`, and [`Error::Uncollected`]. The endpoint has left the job all the
        /// same.
        pub $($async)? fn finalize($($mut)? self) -> Result<(), Error> {
            $run!(self.caller().finalize())
        }
    };
}

pub(crate) use endpoint_calls;
