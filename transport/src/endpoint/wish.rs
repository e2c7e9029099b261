//! What a call waits for, as a value that any thread can act on.

use std::sync::Arc;
use std::task::Poll;

use super::outbox::Cargo;
use super::pattern::Everyone;
use super::{Context, Endpoint, Envelope, Patience, Pattern};
use crate::platform::{Platform, Wait};
use crate::route::Token;
use crate::{Error, Loan, Rank, Tag};

/// A message's bytes, owned, so that they outlast a call that is forgotten in mid-send.
pub(crate) enum Parcel {
    Bytes(Vec<u8>),
    Loan(Arc<Loan>),
}

impl Parcel {
    fn cargo(&self) -> Cargo<'_> {
        match self {
            Self::Bytes(bytes) => Cargo::Bytes(bytes),
            Self::Loan(loan) => Cargo::Loan(loan),
        }
    }
}

pub(crate) enum Wish {
    /// That a receive would not block. Granting it takes nothing, so a caller that has gone away
    /// meanwhile loses nothing.
    Message(Pattern),
    /// That a loan of this length could be had. This takes nothing either.
    Loan(usize),
    /// That a send which has begun is complete.
    Sent(Rank, Token, Parcel),
    Barrier,
    Flush,
    /// Only to keep the endpoint going.
    Nothing,
}

impl Wish {
    pub(crate) fn what(&self) -> Wait {
        match *self {
            Self::Message(pattern) => Wait::Message(pattern.source, pattern.tag),
            Self::Loan(_) => Wait::Loan,
            Self::Sent(to, ..) => Wait::Room(to),
            Self::Barrier => Wait::Barrier(Rank(0)),
            Self::Flush => Wait::Flush,
            Self::Nothing => Wait::Callback,
        }
    }
}

impl<P: Platform> Endpoint<P> {
    /// Sends what there is room for, and gives the wish to send the rest.
    pub(crate) fn post(
        &mut self,
        to: Rank,
        tag: Tag,
        parcel: Parcel,
    ) -> Result<Option<Wish>, Error> {
        self.enter()?;
        let caller = self.begin_send(Envelope::world(to, tag), parcel.cargo())?;
        Ok(caller.map(|caller| Wish::Sent(to, caller, parcel)))
    }

    /// Does what can be done for `wish` at once. While it is pending, a sleep ends when that changes.
    pub(crate) fn grant(&mut self, wish: &Wish) -> Poll<Result<(), Error>> {
        let is_granted = match wish {
            Wish::Message(pattern) => self.could_receive(*pattern),
            Wish::Loan(len) => self.routes.local().loan(*len)?.is_some(),
            Wish::Sent(to, caller, parcel) => {
                return self.resume_send(*to, *caller, parcel.cargo());
            }
            Wish::Barrier => {
                match self.barrier_in(Context::WORLD, &Everyone(self.size), Patience::None) {
                    Err(Error::WouldBlock) => false,
                    outcome => return Poll::Ready(outcome),
                }
            }
            Wish::Flush => return self.poll_flush(),
            Wish::Nothing => false,
        };
        if is_granted { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Gives up a wish that was not granted.
    pub(crate) fn withdraw(&mut self, wish: &Wish) {
        if let Wish::Sent(to, caller, _) = *wish {
            self.abandon_send(to, caller);
            // The send behind it has not yet been tried.
            self.activity += 1;
        }
    }

    fn could_receive(&mut self, pattern: Pattern) -> bool {
        let has_crash = pattern.source.is_none() && self.desk.peers.has_crash();
        has_crash || self.desk.unmatched.peek(pattern).is_some() || {
            self.desk.ask_for(|envelope| pattern.matches(envelope));
            self.check_hope(pattern, None, Patience::None).is_err()
        }
    }
}
