//! The cap on unexpected messages, kept by credit.
//!
//! A receiver could keep the cap by no longer reading its FIFO, but barriers and credit itself
//! would then wait behind the flood. So the *sender* holds back instead. Each message costs credit,
//! which the receiver gives back as its program takes messages.
//!
//! A sender that is short of credit only announces its message. The receiver clears it once there is
//! room for it, or a receive wants it, and the sender then goes into debt.

use crate::config::Settings;
use crate::link::ProtocolError;

/// What a message counts for against the cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost(pub(super) i64);

impl Cost {
    /// A lent message takes no memory here, but for its place in the queue.
    pub(super) const LENT: Self = Self(256);

    /// The cost of a copy of `len` bytes. It stops at 1 TiB, so that the sum of many cannot overflow.
    #[inline]
    pub(super) fn of(len: usize) -> Self {
        Self(Self::LENT.0 + (len as u64).min(1 << 40) as i64)
    }
}

/// Less than this is not worth a frame.
fn least_top_up(cap: i64) -> i64 {
    cap >> 2
}

/// The sender's account with one receiver.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SendCredit {
    cap: i64,
    left: i64,
}

impl SendCredit {
    pub(super) fn new(cap: u64) -> Self {
        let cap = cap.min(i64::MAX as u64) as i64;
        Self { cap, left: cap }
    }

    pub(super) fn covers(&self, cost: Cost) -> bool {
        self.left >= cost.0
    }

    /// Whether it is as much as there will ever be. A send that cannot wait may then overdraw it by
    /// one frame, since it could never go otherwise.
    pub(super) fn is_fresh(&self) -> bool {
        self.left > self.cap - least_top_up(self.cap)
    }

    pub(super) fn spend(&mut self, cost: Cost) {
        self.left = self.left.wrapping_sub(cost.0);
    }

    pub(super) fn add(&mut self, credit: u64) {
        self.left = self.left.saturating_add_unsigned(credit);
    }
}

/// The receiver's account of one sender.
#[derive(Debug, Default)]
pub(super) struct ReceiveCredit {
    /// The sender's, counting what is on its way there.
    pub(super) granted: SendCredit,
    /// The cost of the messages that take memory here, or are about to.
    pub(super) held: i64,
}

impl ReceiveCredit {
    pub(super) fn new(cap: u64) -> Self {
        Self { granted: SendCredit::new(cap), held: 0 }
    }

    /// Whether a message can be taken as it arrives, with nothing to tell the sender.
    pub(super) fn is_routine(&self, cost: Cost) -> bool {
        self.granted.covers(cost) && self.owed() + cost.0 < least_top_up(self.granted.cap)
    }

    /// Accounts for a message that [is routine](Self::is_routine).
    pub(super) fn pass(&mut self, cost: Cost) {
        self.granted.spend(cost);
    }

    pub(super) fn fits(&self, cost: Cost) -> bool {
        self.held.saturating_add(cost.0) <= self.granted.cap
    }

    /// The bytes of a message have begun to come. It `may_overdraw` if it was asked for, or is one frame and
    /// the credit [is fresh](SendCredit::is_fresh).
    pub(super) fn spend(&mut self, cost: Cost, may_overdraw: bool) -> Result<(), ProtocolError> {
        let is_allowed = self.granted.covers(cost) || may_overdraw;
        is_allowed.then(|| self.pass(cost)).ok_or(ProtocolError("a message with no credit"))
    }

    fn owed(&self) -> i64 {
        (self.granted.cap - self.held).wrapping_sub(self.granted.left)
    }

    pub(super) fn is_owed(&self) -> bool {
        self.owed() >= least_top_up(self.granted.cap)
    }

    /// The credit to give back now, if there is enough to be worth a frame.
    pub(super) fn top_up(&mut self) -> Option<u64> {
        let owed = self.owed();
        self.is_owed().then(|| {
            self.granted.add(owed as u64);
            owed as u64
        })
    }
}

/// Under MPI's rules, `max_unmatched` covers all senders together. Their credit adds up to an eighth
/// of it, and the rest goes to whichever is blocked.
#[derive(Debug, Default)]
pub(super) struct Reserve {
    /// The cost of all senders' messages.
    pub(super) held: i64,
    cap: i64,
    max_short: Cost,
}

impl Reserve {
    pub(super) fn new(settings: &Settings) -> Self {
        let cap = settings.mpi_ranks.map_or(0, |_| settings.max_unmatched as i64);
        Self { held: 0, cap, max_short: Cost::of(settings.max_frag_size as usize) }
    }

    /// Programs rely on short sends not waiting, so long ones may take only a part.
    pub(super) fn fits(&self, cost: Cost) -> bool {
        let share = if cost <= self.max_short { self.cap - self.cap / 8 } else { self.cap / 4 };
        self.held.saturating_add(cost.0) <= share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_routine_while_it_is_covered_and_no_credit_falls_due() {
        let mut credit = ReceiveCredit::new(4000);
        credit.pass(Cost(600));
        assert_eq!([399, 400].map(|cost| credit.is_routine(Cost(cost))), [true, false]);
        credit.held = 3000;
        credit.spend(Cost(3200), false).unwrap();
        assert_eq!(credit.top_up(), None);
        credit.held = 3800;
        assert_eq!([200, 201].map(|cost| credit.is_routine(Cost(cost))), [true, false]);
    }
}
