//! The cap on unexpected messages, kept by credit.
//!
//! A receiver could keep the cap by no longer reading its FIFO, but barriers and credit itself
//! would then wait behind the flood. So the *sender* holds back instead. Each message costs credit,
//! which the receiver gives back as its program takes messages.
//!
//! A sender that is short of credit only announces its message. The receiver clears it once it fits
//! under the cap, or a receive matches it, and the sender then goes into debt.

use crate::link::ProtocolError;

/// What a message counts for against the cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost(pub(super) i64);

impl Cost {
    /// A lent message takes no memory here, but for its place in the queue.
    pub(super) const LENT: Self = Self(256);

    /// The cost of a copy of `len` bytes. No setting allows a length that is cut short here.
    #[inline]
    pub(super) fn of(len: usize) -> Self {
        Self(Self::LENT.0 + (len as u64).min(1 << 58) as i64)
    }
}

/// The receiver's account of one sender.
#[derive(Debug)]
pub(super) struct ReceiveCredit {
    cap: i64,
    /// The cost of the messages that are cleared or have begun, and that the program has not taken.
    pub(super) held: i64,
    /// The sender's credit, counting what is on its way there.
    granted: i64,
}

impl ReceiveCredit {
    pub(super) fn new(cap: u64) -> Self {
        Self { cap: cap as i64, held: 0, granted: cap as i64 }
    }

    #[inline]
    pub(super) fn covers(&self, cost: Cost) -> bool {
        self.granted >= cost.0
    }

    /// Whether a message can be taken as it arrives, with nothing to tell the sender.
    #[inline]
    pub(super) fn is_routine(&self, cost: Cost) -> bool {
        self.covers(cost) && self.owed() + cost.0 < self.cap / 4
    }

    /// Accounts for a message that [is routine](Self::is_routine).
    #[inline]
    pub(super) fn pass(&mut self, cost: Cost) {
        self.granted -= cost.0;
    }

    pub(super) fn fits(&self, cost: Cost) -> bool {
        self.held.saturating_add(cost.0) <= self.cap
    }

    /// A message has begun.
    #[inline]
    pub(super) fn spend(&mut self, cost: Cost, is_cleared: bool) -> Result<(), ProtocolError> {
        if !self.covers(cost) && !is_cleared {
            return Err(ProtocolError("a message for which it had no credit"));
        }
        self.granted = self.granted.saturating_sub(cost.0);
        Ok(())
    }

    #[inline]
    fn owed(&self) -> i64 {
        (self.cap - self.held).saturating_sub(self.granted)
    }

    /// The credit to give back now, if there is enough to be worth a frame.
    #[inline]
    pub(super) fn top_up(&mut self) -> Option<u64> {
        let owed = self.owed();
        (owed >= self.cap / 4).then(|| {
            self.granted += owed;
            owed as u64
        })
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
