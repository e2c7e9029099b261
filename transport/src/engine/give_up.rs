//! Ending requests before their time: by a deadline, a cancellation, a drop, or the endpoint's end.

use std::time::Duration;

use super::client::Client;
use super::incoming::Stage;
use super::request::{Operation, Receive, RequestId, Send, SendKind, SendStage, Source};
use super::requests::{Entry, Holder};
use super::state::Engine;
use super::wait::LAST_TURNS;
use crate::layout::Farewell;
use crate::platform::record::Header;
use crate::platform::{Host, Memory, Site};
use crate::route::Look;
use crate::{Error, SystemError};

const SPOILT: SystemError = SystemError::bad_address(
    "read all of a message from its sender's memory, and the buffer may hold a part of it",
);

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Gives up a request whose outcome nobody will see. Whatever it has taken is put back.
    pub(crate) fn abandon(&mut self, id: RequestId) {
        if !self.is_complete(id) {
            if self.may_clean_up() && self.let_go_on(id) {
                return;
            }
            self.retract(id, Error::Cancelled);
        }
        let Some(entry) = self.core.requests.remove(id).filter(|_| self.may_clean_up()) else {
            return;
        };
        if let (Operation::Receive(receive), Some(Ok(status))) = (entry.operation, entry.outcome) {
            self.inbox.restore(&mut self.core, receive, status);
            self.core.frames += 1;
            self.settle();
        }
    }

    /// A send that a receive may have matched goes on by itself, with bytes of its own.
    fn let_go_on(&mut self, id: RequestId) -> bool {
        self.recall(id);
        let is_borrowed = |send: &mut Send| matches!(send.source, Source::Borrowed(_));
        if self.core.requests.send(id).is_some_and(is_borrowed) {
            self.outwait_peer(id);
        }
        let Some(send) = self.core.requests.send(id) else { return false };
        let goes_on = may_be_matched(send) && !send.has_gone() && send.source.keep();
        if goes_on {
            send.kind = if send.kind == SendKind::Call { SendKind::Standard } else { send.kind };
            self.core.requests.hand_to(id, Holder::Nobody);
        }
        goes_on
    }

    /// Ends a request with [`Error::Cancelled`], unless it has got too far for that. Under MPI's rules
    /// only the receiver knows whether a send has, so that ends when the answer comes.
    pub(crate) fn cancel(&mut self, id: RequestId) {
        if !self.inbox.is_mpi {
            self.recall(id);
        }
        let is_in_time = match self.core.requests.pending_operation(id) {
            Some(Operation::Send(send)) if self.inbox.is_mpi && send.is_announced => {
                let to = send.to.peer;
                self.core.peers.meet(to).outbound.ask_to_cancel(id, send);
                self.core.peers.mark_busy(to);
                self.settle();
                // Programs expect the next test to tell the fate of a send to this rank itself. Its
                // announcement, the question and the answer each take a turn.
                let turns = if to == self.rank() { 3 } else { 0 };
                return (0..turns).for_each(|_| self.turn(Look::Quick));
            }
            Some(Operation::Send(send)) => !may_be_matched(send) && !send.has_gone(),
            Some(Operation::Receive(receive)) => receive.message.is_none(),
            Some(Operation::Background) => false,
            other => other.is_some(),
        };
        if is_in_time {
            self.retract(id, Error::Cancelled);
        }
    }

    /// Takes a request out of every queue and ends it with `error`, unless it ends by itself first.
    #[cold]
    pub(super) fn retract(&mut self, id: RequestId, mut error: Error) {
        if self.may_clean_up() {
            // A send must not begin to stream now, since a receive could then match it.
            if self.core.requests.send(id).is_none() {
                self.settle();
            }
            self.recall(id);
            self.outwait_peer(id);
            // A time-out leaves a buffer as it was. Most likely the sender has died, and a turn says so.
            for _ in 0..LAST_TURNS {
                if self.is_spoilt(id) {
                    self.turn(Look::Woken);
                    error = SPOILT.into();
                }
            }
        }
        let is_open = self.may_clean_up();
        match self.core.requests.pending_operation(id) {
            None => return,
            Some(Operation::Send(send)) if is_open => {
                let to = send.to.peer;
                self.core.peers.meet(to).outbound.withdraw(&self.core.host, id, send);
                self.core.peers.mark_busy(to);
            }
            Some(Operation::Receive(_)) if is_open => self.inbox.unmatch(&mut self.core, id),
            Some(_) => {}
        }
        self.core.requests.complete(id, Err(error));
        if is_open {
            self.settle();
        }
    }

    /// Takes back the address of a send, unless the receiver has claimed it.
    fn recall(&mut self, id: RequestId) {
        while self.core.requests.send(id).is_some_and(|send| send.stage == SendStage::Announced)
            && !self.core.recall(&mut self.routes, id)
            && self.take_turn()
        {}
        if let Some(send) =
            self.core.requests.send(id).filter(|it| it.stage == SendStage::Announced)
        {
            send.conceal(&self.core.host);
        }
    }

    /// Waits while a peer is copying to or from the buffer of a request. It does so within one call.
    fn outwait_peer(&mut self, id: RequestId) {
        let is_in_use = |this: &mut Self| match this.core.requests.pending_operation(id) {
            Some(Operation::Send(send)) => {
                matches!(send.stage, SendStage::Claimed | SendStage::Invited { .. })
            }
            Some(&mut Operation::Receive(Receive { message: Some(message), .. })) => {
                matches!(this.inbox.messages[message].stage, Stage::Invited { .. })
            }
            _ => false,
        };
        while is_in_use(self) && self.take_turn() {}
    }

    /// Whether a pull has failed after it wrote to the buffer of this receive.
    fn is_spoilt(&mut self, id: RequestId) -> bool {
        let Some(Operation::Receive(receive)) = self.core.requests.pending_operation(id) else {
            return false;
        };
        receive.message.is_some_and(|message| self.inbox.messages[message].has_spoilt_buffer)
    }

    /// `false` if there is no point.
    fn take_turn(&mut self) -> bool {
        let activity = self.core.activity();
        if self.is_dead() {
            return false;
        }
        self.clock.read(&self.core.host);
        self.turn(Look::Woken);
        if self.core.activity() == activity {
            self.host().relax();
            self.host().sleep(self.clock.now + Duration::from_micros(100));
        }
        true
    }

    /// Lets go of the requests whose handles have been dropped.
    pub(crate) fn collect_orphans(&mut self) {
        if self.core.requests.handles > 0 && self.orphans.is_any() {
            self.adopt_orphans();
        }
    }

    #[cold]
    fn adopt_orphans(&mut self) {
        let mut orphans = self.orphans.take();
        // Receives that have nothing go first, so that none gets what another puts back.
        orphans.sort_by_key(|&id| self.has_matched(id));
        for id in orphans {
            match self.core.requests.entries.get(id) {
                Some(Entry { operation: Operation::Send(_), .. }) => {
                    self.core.requests.hand_to(id, Holder::Orphan);
                }
                _ => self.abandon(id),
            }
        }
    }

    /// Whether a request has ended, or is a receive that has its message.
    pub(crate) fn has_matched(&self, id: RequestId) -> bool {
        let operation = self.core.requests.entries.get(id).map(|entry| &entry.operation);
        self.is_complete(id)
            || matches!(operation, Some(Operation::Receive(Receive { message: Some(_), .. })))
    }

    /// From now on, drops what arrives unless a receive is posted for it.
    pub(crate) fn start_closing(&mut self) {
        self.collect_orphans();
        self.inbox.start_closing(&mut self.core);
    }

    /// Fails if receives have taken messages that the program has not collected.
    pub(crate) fn check_collected(&self) -> Result<(), Error> {
        let has_message = |entry: &&Entry| {
            matches!(
                (&entry.holder, &entry.operation, &entry.outcome),
                (Holder::Handle, Operation::Receive(_), Some(Ok(_)))
            )
        };
        match self.core.requests.entries.values().filter(has_message).count() {
            0 => Ok(()),
            messages => Err(Error::Uncollected { messages }),
        }
    }

    /// Completes the sends that wait only for an acknowledgement. At the end, a message that can be
    /// received counts as complete.
    pub(crate) fn complete_unacknowledged(&mut self) {
        let (is_safe, requests) = (self.routes.is_flushed(), &mut self.core.requests);
        for id in requests.pending(|entry| matches!(entry.holder, Holder::Callback(_))) {
            if is_safe && requests.send(id).is_some_and(|send| send.has_gone()) {
                requests.end_send(id, Ok(()));
            }
        }
    }

    /// Leaves the job, and ends every request with [`Error::Closed`].
    #[inline(never)]
    pub(crate) fn close(&mut self, farewell: Farewell) {
        // No further peer is invited to write, and one that has been must finish.
        self.inbox.is_closing = true;
        for id in self.core.requests.pending(|it| matches!(it.operation, Operation::Receive(_))) {
            self.outwait_peer(id);
        }
        self.complete_unacknowledged();
        self.is_closed = true;
        self.clock.stop();
        self.host().board().set(Header::HasLeft, 1);
        self.routes.close(farewell);
        for id in self.core.requests.pending(|_| true) {
            if let Some(send) = self.core.requests.send(id).filter(|send| send.shown.is_some()) {
                // The receiver may be in a pull, after which it looks for the farewell.
                H::Memory::fence(Site::ClaimFence);
                send.conceal(&self.core.host);
            }
            self.core.requests.complete(id, Err(Error::Closed));
        }
    }
}

/// Whether a receive may have committed itself to a send that has not gone.
fn may_be_matched(send: &Send) -> bool {
    let has_begun = match send.stage {
        SendStage::Streaming | SendStage::Claimed | SendStage::Invited { .. } => true,
        // It may have been claimed first, for a pull that has failed.
        stage => stage == SendStage::Cleared && send.shown.is_some(),
    };
    has_begun && !send.is_timed
}
