//! The cap on unmatched messages, kept by credit.
//!
//! A receiver could keep the cap by no longer reading its FIFO, but barriers and credit itself
//! would then wait behind the flood. So the *sender* holds back instead. Each message costs credit,
//! which the receiver gives back as its program takes messages.
//!
//! A sender that is short of credit *offers* its message. The receiver *clears* the offer once the
//! message fits under the cap, or a receive asks for it, and the sender then goes into debt. An
//! offer that is not cleared tells the receiver that this peer is stuck.

use super::message::Payload;
use super::{Envelope, Message};
use crate::link::ProtocolError;

/// What a message counts for against the cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cost(i64);

impl Cost {
    /// A lent message takes no memory here, but for its place among the unmatched.
    pub(super) const LENT: Self = Self(256);

    /// The cost of a copy of `len` bytes. No setting allows a length that is cut short here.
    #[inline]
    pub(super) fn of(len: u64) -> Self {
        Self(Self::LENT.0 + len.min(1 << 60) as i64)
    }

    #[inline]
    pub(super) fn of_message(message: &Message) -> Self {
        match message.payload {
            Payload::Lent(_) => Self::LENT,
            _ => Self::of(message.len() as u64),
        }
    }
}

/// A message that waits for the receiver's leave.
#[derive(Clone, Copy, Debug)]
struct Offer {
    envelope: Envelope,
    cost: Cost,
    is_cleared: bool,
}

impl Offer {
    fn is_for(self, envelope: Envelope, cost: Cost) -> bool {
        (self.envelope, self.cost) == (envelope, cost)
    }
}

/// The sender's side.
#[derive(Debug, Default)]
pub(super) struct Purse {
    credit: i64,
    offer: Option<Offer>,
    /// Numbers the offers, so that leave for an old one is not taken for the next.
    offers_made: u32,
}

impl Purse {
    pub(super) fn add(&mut self, credit: u64) {
        self.credit = self.credit.saturating_add_unsigned(credit);
    }

    #[inline]
    pub(super) fn covers(&self, cost: Cost) -> bool {
        self.credit >= cost.0
    }

    #[inline]
    pub(super) fn allows(&self, envelope: Envelope, cost: Cost) -> bool {
        self.covers(cost) || self.offer.is_some_and(|o| o.is_cleared && o.is_for(envelope, cost))
    }

    /// A message has begun, which ends any offer.
    #[inline]
    pub(super) fn spend(&mut self, cost: Cost) {
        self.credit = self.credit.saturating_sub(cost.0);
        self.offer = None;
    }

    pub(super) fn has_offered(&self, envelope: Envelope, cost: Cost) -> bool {
        self.offer.is_some_and(|offer| offer.is_for(envelope, cost))
    }

    /// An offer has been sent, which replaces any other.
    pub(super) fn offered(&mut self, envelope: Envelope, cost: Cost) {
        self.offer = Some(Offer { envelope, cost, is_cleared: false });
        self.offers_made = self.offers_made.wrapping_add(1);
    }

    pub(super) fn cleared(&mut self, number: u32) {
        if let Some(offer) = &mut self.offer {
            offer.is_cleared |= number == self.offers_made;
        }
    }

    /// Says whether there was an offer.
    pub(super) fn withdraw(&mut self) -> bool {
        self.offer.take().is_some()
    }
}

/// The receiver's side.
#[derive(Debug)]
pub(super) struct Ledger {
    cap: i64,
    /// The cost of the messages that have begun to arrive, and that the program has not taken.
    held: i64,
    /// The sender's credit, counting what is on its way there.
    granted: i64,
    offer: Option<Offer>,
    offers_seen: u32,
}

impl Ledger {
    pub(super) fn new(cap: u64) -> Self {
        Self { cap: cap as i64, held: 0, granted: cap as i64, offer: None, offers_seen: 0 }
    }

    /// Whether a message can be taken as it arrives, with nothing to tell the sender.
    #[inline]
    pub(super) fn is_routine(&self, cost: Cost) -> bool {
        self.offer.is_none() && self.granted >= cost.0 && self.owed() + cost.0 < self.cap / 4
    }

    /// Accounts for a message that [is routine](Self::is_routine).
    #[inline]
    pub(super) fn pass(&mut self, cost: Cost) {
        self.granted -= cost.0;
    }

    /// A message has begun, which ends any offer.
    #[inline]
    pub(super) fn hold(&mut self, envelope: Envelope, cost: Cost) -> Result<(), ProtocolError> {
        let has_leave = self.offer.take().is_some_and(|o| o.is_cleared && o.is_for(envelope, cost));
        if self.granted < cost.0 && !has_leave {
            return Err(ProtocolError("a message for which it had no credit"));
        }
        self.granted -= cost.0;
        self.held += cost.0;
        Ok(())
    }

    #[inline]
    pub(super) fn release(&mut self, cost: Cost) {
        self.held -= cost.0;
    }

    #[inline]
    fn owed(&self) -> i64 {
        self.cap - self.held - self.granted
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

    pub(super) fn offered(&mut self, envelope: Envelope, cost: Cost) {
        self.offer = Some(Offer { envelope, cost, is_cleared: false });
        self.offers_seen = self.offers_seen.wrapping_add(1);
    }

    pub(super) fn withdrawn(&mut self) {
        self.offer = None;
    }

    /// Clears the offer if it fits or `is_wanted`, and then gives its number.
    #[inline]
    pub(super) fn clear(&mut self, is_wanted: impl FnOnce(Envelope) -> bool) -> Option<u32> {
        let offer = self.offer.as_mut().filter(|offer| !offer.is_cleared)?;
        offer.is_cleared = self.held + offer.cost.0 <= self.cap || is_wanted(offer.envelope);
        offer.is_cleared.then_some(self.offers_seen)
    }

    /// Whether the sender can begin no message until the program takes one.
    pub(super) fn is_stuck(&self) -> bool {
        self.stuck_on().is_some()
    }

    /// The message that the sender is [stuck](Self::is_stuck) on.
    pub(super) fn stuck_on(&self) -> Option<Envelope> {
        let offer = self.offer.filter(|offer| !offer.is_cleared && self.granted < offer.cost.0);
        offer.map(|offer| offer.envelope)
    }
}
