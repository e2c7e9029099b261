//! Loans across all links: getting them, sharing their memory fairly, and giving it back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Mesh;
use crate::Rank;
use crate::layout::Header;
use crate::link::{Loan, Sent};
use crate::platform::{Host, Instant, SystemError};

/// Memory that no loan has used for one such period, or at the latest for two, is given back.
const TRIM_PERIOD: Duration = Duration::from_secs(1);

impl<H: Host> Mesh<H> {
    /// A loan of `len` bytes, which is at most `max_loan_memory`. If too much is lent out, a sleep
    /// ends when some comes back.
    #[inline]
    pub fn loan(&mut self, len: usize) -> Result<Option<Loan>, SystemError> {
        self.idle_loan(len).map_or_else(|| self.find_loan(len), |loan| Ok(Some(loan)))
    }

    /// The same, if one of that size is ready for use.
    #[inline]
    pub fn idle_loan(&mut self, len: usize) -> Option<Loan> {
        self.pool.shelf.take_idle(len).or_else(|| {
            // Between a request and its reply, the last loan is back, but has not been seen to be. To see
            // that takes a cache line from the peer, so a spare block is to take turns with it.
            self.reap_hot();
            self.pool.shelf.take_idle(len).inspect(|_| self.pool.add_spare_loan(len))
        })
    }

    #[inline(never)]
    fn find_loan(&mut self, len: usize) -> Result<Option<Loan>, SystemError> {
        self.reap_all();
        let loan = self.pool.loan(len)?;
        if loan.is_none() {
            self.entries.iter().for_each(|(_, entry)| entry.link.show_loans());
            let holders = self.entries.iter().filter(|(_, it)| it.link.usage().loans_out > 0);
            for holder in holders.map(|(peer, _)| peer).collect::<Vec<_>>() {
                self.attempt(holder, |_, _| Ok(None::<()>));
            }
        }
        Ok(loan)
    }

    /// Sends a loan that the pool [owns](crate::link::Pool::owns), unless the peer holds all that it
    /// may. For a broadcast, that includes its share of the memory.
    pub fn lend(&mut self, peer: Rank, header: Header, loan: &Arc<Loan>) -> Sent {
        let is_over_share = loan.is_broadcast() && self.is_over_share(peer, loan);
        let lent = self.attempt(peer, |link, pool| {
            if is_over_share {
                link.tickets_mut().mark_over_share();
                return Ok(None);
            }
            Ok(link.lend(pool, header, loan)?.has_gone().then_some(Sent::Done))
        });
        lent.unwrap_or(Sent::Blocked)
    }

    /// The cheapest way to lend, with no allocation, no lock and no count of references. The link must not be reliable.
    ///
    /// # Errors
    ///
    /// The loan, if the pool does not own it or [`lend`](Self::lend) would be blocked.
    #[inline]
    pub fn lend_to_one(&mut self, peer: Rank, header: Header, loan: Loan) -> Result<(), Loan> {
        let mut unsent = Some(loan);
        self.attempt(peer, |link, pool| {
            let may_lend = link.may_lend(pool)?;
            let loan = unsent.take_if(|loan| may_lend && pool.owns(loan));
            Ok(loan.map(|loan| link.lend_to_one(pool, header, loan)))
        });
        unsent.map_or(Ok(()), Err)
    }

    /// A peer that has stopped must leave memory for the next broadcasts. So once what peers hold
    /// leaves less than a quarter of it, or less than another such loan, each may hold only a
    /// quarter of what is left. A peer that holds nothing can always have one loan.
    fn is_over_share(&mut self, peer: Rank, loan: &Loan) -> bool {
        let (cap, bytes) = (self.pool.shelf.cap_bytes(), loan.backed_bytes());
        let is_scarce = |left| left < bytes.max(cap / 4);
        if !is_scarce(cap - self.pool.shelf.bytes_out()) {
            return false;
        }
        let Some(entry) = self.entries.get_mut(peer) else { return false };
        entry.link.reap(&mut self.pool);
        let held: u64 = entry.link.tickets().loans().map(Loan::backed_bytes).sum();
        let is_over = |left| held > 0 && is_scarce(left) && held + bytes > left / 4;
        // Peers hold no more than is out, which is much quicker to count.
        is_over(cap - self.pool.shelf.bytes_out()) && is_over(cap - self.bytes_lent_with(loan))
    }

    /// The memory of `loan` and of all that peers hold, with each loan counted once.
    fn bytes_lent_with(&mut self, loan: &Loan) -> u64 {
        self.reap_all();
        let live = self.entries.iter().map(|(_, entry)| entry.link.tickets());
        let tickets = live.chain(self.draining.values().map(|link| &link.tickets));
        let loans = tickets.flat_map(|tickets| tickets.loans()).chain([loan]);
        let by_place: BTreeMap<_, _> = loans.map(|it| (it.offset(), it.backed_bytes())).collect();
        by_place.values().sum()
    }

    /// When idle memory is next looked for.
    #[inline]
    pub(super) fn trim_alarm(&self) -> Instant {
        if self.pool.shelf.needs_trims() { self.trim_due } else { Instant::NEVER }
    }

    #[cold]
    pub(super) fn trim(&mut self, now: Instant) {
        self.trim_due = now + TRIM_PERIOD;
        self.reap_all();
        self.pool.trim();
    }
}
