//! The sender's record of what a peer has yet to acknowledge.

use std::sync::Arc;

use super::pool::Fragment;
use super::{Loan, Pool, Token};
use crate::layout::{AckStatus, Geometry, Ticket};
use crate::platform::{Host, Memory, Site};

/// Memory that a peer may be reading.
pub(super) enum Held {
    Fragment(Fragment, Option<Token>),
    /// It goes home when the last of its receivers has returned it.
    Loan(#[expect(dead_code, reason = "held for its destructor")] Arc<Loan>),
}

/// The tickets of one link.
pub(super) struct Tickets<M> {
    theirs: M,
    geometry: Geometry,
    /// Tickets that came back. Indices from `out.len() + spare.len()` up were never used.
    spare: Vec<Ticket>,
    out: Vec<(Ticket, Held)>,
    loans: u32,
    tokens: u32,
    completed: Vec<(Token, AckStatus)>,
}

impl<M: Memory> Tickets<M> {
    /// Tickets for the acknowledgement words of `theirs`, which has this `geometry`.
    pub(super) fn new(theirs: M, geometry: Geometry) -> Self {
        let (spare, out, completed) = Default::default();
        Self { theirs, geometry, spare, out, loans: 0, tokens: 0, completed }
    }

    pub(super) fn loans_out(&self) -> u32 {
        self.loans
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
    pub(super) fn max_loans(&self) -> u32 {
        self.geometry.tickets() / 2
    }

    /// Holds `held` until the ticket is acknowledged. [`can_issue`](Self::can_issue) must be true.
    #[inline]
    pub(super) fn issue(&mut self, held: Held) -> Ticket {
        let unused = Ticket { index: self.out.len() as u16, generation: 0 };
        let ticket = self.spare.pop().unwrap_or(unused).renewed();
        self.loans += u32::from(matches!(held, Held::Loan(_)));
        self.tokens += u32::from(matches!(held, Held::Fragment(_, Some(_))));
        self.out.push((ticket, held));
        ticket
    }

    /// Takes back whatever has been acknowledged, in any order.
    pub(super) fn reap<H: Host<Memory = M>>(&mut self, pool: &mut Pool<H>) {
        let mut index = 0;
        while let Some(&(ticket, _)) = self.out.get(index) {
            let at = self.geometry.ack_at(ticket.index).expect("issued tickets have a word");
            let Some(status) = ticket.status_in(self.theirs.load(at, Site::AckRead)) else {
                index += 1;
                continue;
            };
            self.spare.push(ticket);
            match self.out.swap_remove(index).1 {
                Held::Loan(_) => self.loans -= 1,
                Held::Fragment(fragment, token) => {
                    pool.put(fragment);
                    self.completed.extend(token.map(|token| (token, status)));
                }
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
        for (_, held) in self.out {
            if let Held::Fragment(fragment, _) = held {
                pool.put(fragment);
            }
        }
    }
}
