//! Messages that are written and read in place.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::outbox::{Cargo, Keeper, Transfer};
use super::peers::Standing;
use super::posted::Posted;
use super::{Endpoint, Envelope, Patience};
use crate::platform::{Platform, Wait};
use crate::route::Look;
use crate::{Error, Loan, Rank, Tag};

/// A loan that was not sent, and why. `?` turns it into its [`Error`].
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Unsent {
    /// Why.
    pub error: Error,
    /// The loan, as it was.
    pub loan: Loan,
}

impl Unsent {
    pub(crate) fn new(error: Error, loan: Arc<Loan>) -> Self {
        Self { error, loan: Arc::into_inner(loan).expect("only a link would have kept it") }
    }
}

impl From<Unsent> for Error {
    fn from(unsent: Unsent) -> Self {
        unsent.error
    }
}

impl<P: Platform> Endpoint<P> {
    /// Borrows `len` bytes of shared memory, to fill in place and send. If `max_loan_memory` is used
    /// up, this waits for receivers to drop earlier loans.
    ///
    /// ```
    /// # use shmlink::{Any, Endpoint, Rank, Tag};
    /// # let mut endpoint = Endpoint::join("loan-example", Rank(0), 1)?;
    /// let mut frame = endpoint.loan(1 << 20)?;
    /// frame.fill(7);
    /// endpoint.send_loan(Rank(0), Tag(1), frame)?;
    /// assert_eq!(endpoint.recv(Any, Any)?[123_456], 7);
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::TooLong`] beyond `max_loan_memory`, [`Error::LoansHeld`] if this process itself
    /// holds the memory, and [`Error::System`].
    pub fn loan(&mut self, len: usize) -> Result<Loan, Error> {
        self.loan_within(len, Patience::Endless)
    }

    /// Like [`loan`](Self::loan), but waits for at most `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// Also [`Error::LoansHeld`] when the time runs out.
    pub fn loan_timeout(&mut self, len: usize, timeout: Duration) -> Result<Loan, Error> {
        self.loan_within(len, Patience::For(timeout))
    }

    /// Sends a loan, which the receiver's [`Message`](crate::Message) then reads in place. Where
    /// there is no bare shared-memory link, as to oneself, the bytes are copied.
    ///
    /// It waits like [`send`](Self::send), and while the receiver holds all the loans that it may.
    ///
    /// # Errors
    ///
    /// Those of `send`, with the loan.
    pub fn send_loan(&mut self, to: Rank, tag: Tag, loan: Loan) -> Result<(), Unsent> {
        self.send_loan_within(Envelope::world(to, tag), loan, Patience::Endless)
    }

    /// Like [`send_loan`](Self::send_loan), but waits for at most `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// When the time runs out, [`Error::LoansHeld`] if that is why, or else [`Error::Timeout`].
    pub fn send_loan_timeout(
        &mut self,
        to: Rank,
        tag: Tag,
        loan: Loan,
        timeout: Duration,
    ) -> Result<(), Unsent> {
        self.send_loan_within(Envelope::world(to, tag), loan, Patience::For(timeout))
    }

    /// Sends one loan to many ranks, with no copy and no wait. Gives those that it skipped, because
    /// they hold all that they may, have no room, or are gone.
    ///
    /// A rank that has no link yet, or that needs a copy, gets it during later calls.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchRank`] and [`Error::Unreachable`], and then it is sent to none.
    pub fn broadcast_loan(
        &mut self,
        to: &[Rank],
        tag: Tag,
        loan: Loan,
    ) -> Result<Vec<Rank>, Unsent> {
        let checked = self.enter().and_then(|()| {
            to.iter().try_for_each(|&rank| match self.reach(rank) {
                Ok(_) | Err(Error::PeerGone { .. }) => Ok(()),
                Err(error) => Err(error),
            })
        });
        if let Err(error) = checked {
            return Err(Unsent { error, loan });
        }
        // Credit comes back in frames.
        self.turn(Look::Quick, &mut Posted::nothing(), &mut |_, _| ());
        let loan = loan.into_broadcast();
        let is_skipped =
            |&rank: &Rank| self.lend_or_skip(Envelope::world(rank, tag), &loan) != Ok(true);
        Ok(to.iter().copied().filter(is_skipped).collect())
    }

    /// Says whether the loan was sent or queued.
    fn lend_or_skip(&mut self, to: Envelope, loan: &Arc<Loan>) -> Result<bool, Error> {
        let mut transfer = Transfer::new(to, None);
        if self.send_now(&mut transfer, Cargo::Loan(loan))?.is_some() {
            return Ok(true);
        }
        let route = self.reach(to.peer)?;
        let peer = self.desk.peers.meet(to.peer);
        let lags = peer.standing == Standing::Up && self.routes.can_lend(route, loan);
        if lags || !peer.outbox.queue.is_empty() {
            return Ok(false);
        }
        self.enqueue(transfer, Keeper::Loan(Arc::clone(loan)));
        Ok(true)
    }

    pub(crate) fn try_loan(&mut self, len: usize) -> Result<Loan, Error> {
        self.enter()?;
        let (limit, setting) = (self.settings.max_loan_memory, "max_loan_memory");
        if len as u64 > limit {
            return Err(Error::TooLong { len: len as u64, limit, setting });
        }
        self.routes.local().loan(len)?.ok_or(Error::WouldBlock)
    }

    fn loan_within(&mut self, len: usize, patience: Patience) -> Result<Loan, Error> {
        match self.try_loan(len) {
            Err(Error::WouldBlock) => {}
            outcome => return outcome,
        }
        let loan = self.wait_until(Wait::Loan, patience, |this| {
            // Counted first, so that whatever came back by then is there for the taking.
            let is_ours = this.routes.local().usage(None).loans_out == 0;
            match this.routes.local().loan(len)? {
                Some(loan) => Poll::Ready(Ok(loan)),
                None if is_ours && this.desk.peers.backlog().is_empty() => {
                    Poll::Ready(Err(Error::Timeout))
                }
                None => Poll::Pending,
            }
        });
        loan.map_err(Self::why_no_loan)
    }

    fn send_loan_within(
        &mut self,
        to: Envelope,
        loan: Loan,
        patience: Patience,
    ) -> Result<(), Unsent> {
        if let Err(error) = self.enter() {
            return Err(Unsent { error, loan });
        }
        let Some(loan) = self.send_in_place(to, loan).map(Arc::new) else { return Ok(()) };
        let sent = self.send_cargo(to, Cargo::Loan(&loan), patience);
        sent.map_err(|error| Unsent::new(self.why_unsent(to.peer, error), loan))
    }

    /// Names the cause of a time-out.
    pub(crate) fn why_no_loan(error: Error) -> Error {
        if error == Error::Timeout {
            Error::LoansHeld { setting: "max_loan_memory" }
        } else {
            error
        }
    }

    /// Names the cause of a time-out, if that is the loans which `to` holds.
    pub(crate) fn why_unsent(&mut self, to: Rank, error: Error) -> Error {
        let is_full = error == Error::Timeout && self.routes.local().usage(Some(to)).is_full;
        if is_full { Error::LoansHeld { setting: "the receiver's max_in_flight" } } else { error }
    }
}
