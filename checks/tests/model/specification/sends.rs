//! The ways to send.

use shmlink::{Error, Request};
use shmlink_model::specification::{Delivery, MessageId};

use super::front::{Front, Patience, at_once, endlessly, patiently};
use super::player::{PendingSend, Player};
use super::script::{Sending, Transfer, pause};

impl Player {
    pub fn send(&mut self, transfer: Transfer) {
        let Transfer { to, tag, sending, .. } = transfer;
        let is_synchronous = matches!(
            sending,
            Sending::Synchronous
                | Sending::Started { is_synchronous: true }
                | Sending::Cancelled { is_synchronous: true }
        );
        let (id, bytes) = self.pages().begin_send(transfer, is_synchronous);
        let (to, bytes) = (to.rank, &bytes[..]);
        let outcome = match sending {
            Sending::Blocking => endlessly!(self.front, send(to, tag, bytes)),
            Sending::Synchronous => endlessly!(self.front, ssend(to, tag, bytes)),
            Sending::Lent => {
                let mut loan = endlessly!(self.front, loan(bytes.len())).unwrap();
                loan.copy_from_slice(bytes);
                endlessly!(self.front, send_loan(to, tag, loan)).map_err(Error::from)
            }
            Sending::Impatient => return self.send_impatiently(id, transfer, bytes),
            Sending::InFailingScope => return self.send_in_failing_scope(id, transfer, bytes),
            _ => {
                let started = match is_synchronous {
                    true => at_once!(self.front, issend(to, tag, bytes)),
                    false => at_once!(self.front, isend(to, tag, bytes)),
                };
                match started {
                    Ok(request) => return self.go_on_sending(id, sending, request),
                    Err(error) => Err(error),
                }
            }
        };
        self.end_send(id, 0, outcome);
        let counters = self.front.with(|endpoint| endpoint.counters(to));
        self.pages().has_seen_fragments |= counters.fragments_out > 0;
    }

    fn send_impatiently(
        &mut self,
        id: MessageId,
        Transfer { to, tag, .. }: Transfer,
        bytes: &[u8],
    ) {
        let patience = self.brief_patience();
        match patiently!(self.front, patience, send | send_timeout | try_send(to.rank, tag, bytes))
        {
            Err(Error::TooLong { .. }) if patience == Patience::None => {
                self.pages().end_send(id, 0, Delivery::Withdrawn);
            }
            Err(error) if self.front.has_given_up(patience, &error) => {
                let was_dropped = matches!(self.front, Front::Tasks(_));
                let delivery = if was_dropped { Delivery::Unknown } else { Delivery::Withdrawn };
                self.pages().end_send(id, 0, delivery);
            }
            outcome => self.end_send(id, 0, outcome),
        }
    }

    fn send_in_failing_scope(&mut self, id: MessageId, transfer: Transfer, bytes: &[u8]) {
        let time = pause(&mut self.rng);
        let Front::Plain(endpoint) = &mut self.front else { panic!("only it has scopes") };
        let outcome = endpoint.scope(|scope| {
            scope.isend(transfer.to.rank, transfer.tag, bytes)?;
            scope.endpoint().sleep(time).and(Err(Error::Interrupted))
        });
        match outcome {
            Err(Error::Interrupted) => self.pages().end_send(id, 0, Delivery::Unknown),
            outcome => self.end_send(id, 0, outcome),
        }
    }

    fn go_on_sending(&mut self, id: MessageId, sending: Sending, mut request: Request) {
        self.pages().post_send(id);
        let entered = self.pages().now();
        match sending {
            Sending::Waited => {
                let outcome = endlessly!(self.front, wait(&mut request));
                self.end_send(id, entered, outcome.map(drop));
            }
            // The send goes on for as long as its rank lives.
            Sending::Dropped => {
                let may_die = self.script.victim == Some(self.me.rank);
                let delivery = if may_die { Delivery::Unknown } else { Delivery::Promised };
                self.pages().end_send(id, entered, delivery);
            }
            _ => {
                let is_to_be_cancelled = !sending.is_certain();
                let send = PendingSend { id, request, is_to_be_cancelled, may_be_cancelled: false };
                self.common().sends.push(send);
                if is_to_be_cancelled {
                    let time = pause(&mut self.rng) / 64;
                    self.front.sleep(time);
                    self.settle_sends();
                }
            }
        }
    }

    /// Cancels those of the rank's sends that are meant for it, and tests all.
    pub fn settle_sends(&mut self) {
        let sends = std::mem::take(&mut self.common().sends);
        for mut send in sends {
            let entered = self.pages().now();
            if std::mem::take(&mut send.is_to_be_cancelled) {
                send.may_be_cancelled = true;
                let has_worked = at_once!(self.front, cancel(&mut send.request)).unwrap();
                assert_eq!(has_worked, send.request.outcome() == Some(Err(Error::Cancelled)));
            }
            let tested = at_once!(self.front, test(&mut send.request));
            match send.request.outcome() {
                Some(Err(Error::Cancelled)) if send.may_be_cancelled => {
                    self.pages().end_send(send.id, entered, Delivery::Withdrawn);
                }
                Some(outcome) => self.end_send(send.id, entered, outcome.map(drop)),
                None => {
                    let is_harmless = |error| self.front.has_given_up(Patience::None, error);
                    assert!(tested.as_ref().err().is_none_or(is_harmless), "{tested:?}");
                    self.common().sends.push(send);
                }
            }
        }
    }

    /// A send that did not give up fails only if its receiver has died.
    fn end_send(&mut self, id: MessageId, entered: u64, outcome: Result<(), Error>) {
        let (victim, to) = (self.script.victim, self.pages().history[id].to);
        let delivery = match outcome {
            Ok(()) if victim == Some(self.me.rank) && !self.script.is_durable() => {
                Delivery::Unknown
            }
            Ok(()) => Delivery::Promised,
            Err(Error::PeerGone { rank, .. }) if rank == to && Some(to) == victim => {
                Delivery::Unknown
            }
            Err(error) => panic!("the send of message {} has failed: {error}", id.0),
        };
        self.pages().end_send(id, entered, delivery);
    }
}
