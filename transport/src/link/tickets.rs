//! The sender's record of what a peer has yet to acknowledge.

use std::sync::Arc;

use super::pool::Fragment;
use super::{Loan, Pool, Token};
use crate::layout::{AckStatus, Geometry, Ticket};
use crate::platform::{Host, Memory, Site};

/// Fragments are taken back after so many sends even if more are spare, so that the same few stay in use.
const SENDS_PER_REAP: u32 = 32;

/// Memory that a peer may be reading.
pub(super) enum Held {
    Fragment(Fragment, Option<Token>),
    Loan(Loan),
    /// It goes home when the last of its receivers has returned it.
    SharedLoan(Arc<Loan>),
}

impl Held {
    #[inline(always)]
    fn loan(&self) -> Option<&Loan> {
        match self {
            Self::Fragment(..) => None,
            Self::Loan(loan) => Some(loan),
            Self::SharedLoan(loan) => Some(loan),
        }
    }
}

/// The tickets of one link.
pub(super) struct Tickets<M> {
    theirs: M,
    geometry: Geometry,
    /// Tickets that came back. Indices from `held.len()` up were never used.
    spare: Vec<Ticket>,
    out: Vec<Ticket>,
    /// What each of those stands for, by its index.
    held: Vec<Option<Held>>,
    loans: u32,
    /// The peer was refused a loan for the memory that it holds, and has returned none since.
    is_over_share: bool,
    tokens: u32,
    completed: Vec<(Token, AckStatus)>,
    sends_since_reap: u32,
}

impl<M: Memory> Tickets<M> {
    /// Tickets for the acknowledgement words of `theirs`, which has this `geometry`.
    pub(super) fn new(theirs: M, geometry: Geometry) -> Self {
        let (spare, out, held, loans, is_over_share, tokens, completed) = Default::default();
        Self {
            theirs,
            geometry,
            spare,
            out,
            held,
            loans,
            is_over_share,
            tokens,
            completed,
            sends_since_reap: 0,
        }
    }

    pub(super) fn loans_out(&self) -> u32 {
        self.loans
    }

    pub(super) fn loans(&self) -> impl Iterator<Item = &Loan> {
        self.held.iter().flatten().filter_map(Held::loan)
    }

    #[inline]
    pub(super) fn fragments_out(&self) -> u32 {
        self.out.len() as u32 - self.loans
    }

    /// Whether a completion is yet to be reported.
    #[inline]
    pub(super) fn owes_completions(&self) -> bool {
        self.tokens > 0
    }

    #[inline]
    pub(super) fn can_issue(&self) -> bool {
        (self.out.len() as u32) < self.geometry.tickets()
    }

    /// Loans may be kept for ever, so they get at most half of the tickets.
    #[inline]
    fn has_max_loans(&self) -> bool {
        self.loans >= self.geometry.tickets() / 2
    }

    #[inline]
    pub(super) fn can_lend(&self) -> bool {
        self.can_issue() && !self.has_max_loans()
    }

    pub(super) fn mark_over_share(&mut self) {
        self.is_over_share = true;
    }

    /// Whether the peer has all the loans that it may.
    pub(super) fn is_full(&self) -> bool {
        self.has_max_loans() || self.is_over_share
    }

    /// A ticket, under which something must next be [held](Self::hold).
    /// [`can_issue`](Self::can_issue) must be true.
    #[inline(always)]
    pub(super) fn issue(&mut self) -> Ticket {
        self.spare.pop().unwrap_or_else(|| self.unused()).renewed()
    }

    #[cold]
    fn unused(&mut self) -> Ticket {
        self.held.push(None);
        Ticket { index: self.held.len() as u16 - 1, generation: 0 }
    }

    /// Holds a fragment until the ticket is acknowledged. The peer need not wait for this.
    #[inline(always)]
    pub(super) fn hold(&mut self, ticket: Ticket, fragment: Fragment, token: Option<Token>) {
        self.tokens += u32::from(token.is_some());
        self.sends_since_reap += 1;
        std::mem::forget(self.place(ticket).replace(Held::Fragment(fragment, token)));
    }

    /// The same for a loan.
    #[inline(always)]
    pub(super) fn hold_loan(&mut self, ticket: Ticket, loan: Held) {
        (self.loans, self.is_over_share) = (self.loans + 1, false);
        *self.place(ticket) = Some(loan);
    }

    /// It is empty, and is filled in place: a value that was moved there would wait for the frame's stores.
    #[inline(always)]
    fn place(&mut self, ticket: Ticket) -> &mut Option<Held> {
        self.out.push(ticket);
        &mut self.held[usize::from(ticket.index)]
    }

    #[inline(always)]
    pub(super) fn is_reap_due(&self) -> bool {
        self.sends_since_reap >= SENDS_PER_REAP
    }

    /// Takes back whatever has been acknowledged, in any order.
    pub(super) fn reap<H: Host<Memory = M>>(&mut self, pool: &mut Pool<H>) {
        let mut index = 0;
        self.sends_since_reap = 0;
        while let Some(&ticket) = self.out.get(index) {
            let at = self.geometry.ack_at(ticket.index).expect("issued tickets have a word");
            let Some(status) = ticket.status_in(self.theirs.load(at, Site::AckRead)) else {
                index += 1;
                continue;
            };
            self.spare.push(self.out.swap_remove(index));
            let loan = match self.held[usize::from(ticket.index)].take().expect("it was out") {
                Held::Fragment(fragment, token) => {
                    pool.put(fragment);
                    self.completed.extend(token.map(|token| (token, status)));
                    continue;
                }
                Held::Loan(loan) => Some(loan),
                Held::SharedLoan(loan) => Arc::into_inner(loan),
            };
            (self.loans, self.is_over_share) = (self.loans - 1, false);
            if let Some(loan) = loan {
                pool.shelf.take_back(loan);
            }
        }
    }

    /// The completions that have been reaped, oldest send first.
    pub(super) fn take_completed(&mut self) -> impl Iterator<Item = (Token, AckStatus)> {
        self.tokens -= self.completed.len() as u32;
        self.completed.sort_unstable_by_key(|(token, _)| token.0);
        self.completed.drain(..)
    }

    /// Whether the peer holds nothing of ours, or has said that it will never read it.
    pub(super) fn is_settled(&self) -> bool {
        self.out.is_empty() || self.theirs.load(Geometry::RELEASED_AT, Site::AckRead) != 0
    }

    /// Takes everything back, from a peer that can no longer read it.
    pub(super) fn forfeit<H: Host<Memory = M>>(self, pool: &mut Pool<H>) {
        for held in self.held.into_iter().flatten() {
            if let Held::Fragment(fragment, _) = held {
                pool.put(fragment);
            }
        }
    }
}
