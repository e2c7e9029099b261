//! The history of a job, as its ranks write it.
//!
//! All ranks run on one real thread, and change only at a call of shmlink's. So what they do between
//! two calls is atomic, and the lock here is never contended.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shmlink::{Counters, Rank, Status};
use shmlink_model::specification::{
    Call, Delivery, Ending, History, Life, Message, MessageId, Pattern, Receive,
};

use super::script::{Rules, Transfer};
use crate::support::body;

const NEVER: u64 = u64::MAX;

/// A receive's place in the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReceiveId(usize);

#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Pages>>);

impl Journal {
    pub fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reset(&self, rules: Rules) {
        let history = History { truncates: rules == Rules::Mpi, ..History::default() };
        *self.pages() = Pages { history, ..Pages::default() };
    }
}

#[derive(Default)]
pub struct Pages {
    pub history: History,
    clock: u64,
    /// The ranks that have seen the end of all their sends.
    pub have_sent_all: BTreeSet<Rank>,
    /// Each rank's counters for each peer, once it has drained.
    pub counters: Vec<(Rank, Rank, Counters)>,
    /// Whether a send has left fragments with its receiver.
    pub has_seen_fragments: bool,
}

impl Pages {
    pub fn now(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn open_life(&mut self) -> Life {
        let first = Call { entered: self.now(), returned: NEVER };
        Life { first, last: Call { entered: NEVER, returned: NEVER } }
    }

    /// A call that was made at `entered` has ended an operation, which it may also have started.
    fn close_life(&mut self, life: Life, entered: u64) -> Life {
        let returned = self.now();
        if life.first.returned == NEVER {
            Life::of(Call { returned, ..life.first })
        } else {
            Life { last: Call { entered, returned }, ..life }
        }
    }

    pub fn begin_send(&mut self, transfer: Transfer, is_synchronous: bool) -> (MessageId, Vec<u8>) {
        let Transfer { from, to, tag, len, .. } = transfer;
        let bytes = body(self.history.messages.len(), len);
        let message = Message::new(from.rank, to.rank, tag, bytes.clone(), self.open_life());
        (self.history.send(Message { is_synchronous, ..message }), bytes)
    }

    /// The call that began the send has returned, and the send goes on.
    pub fn post_send(&mut self, id: MessageId) {
        self.history[id].life.first.returned = self.now();
    }

    pub fn end_send(&mut self, id: MessageId, entered: u64, delivery: Delivery) {
        self.history[id].life = self.close_life(self.history[id].life, entered);
        self.history[id].delivery = delivery;
    }

    pub fn begin_receive(&mut self, rank: Rank, pattern: Pattern) -> ReceiveId {
        let receive = Receive::new(rank, pattern, self.open_life());
        self.history.receives.push(receive);
        ReceiveId(self.history.receives.len() - 1)
    }

    /// The call that began the receive has returned, and the receive goes on.
    pub fn post_receive(&mut self, ReceiveId(index): ReceiveId) {
        self.history.receives[index].life.first.returned = self.now();
    }

    /// `buffer` is what the receive's buffer held before and holds now.
    pub fn end_receive(&mut self, id: ReceiveId, entered: u64, ending: Ending, buffer: [&[u8]; 2]) {
        let life = self.close_life(self.history.receives[id.0].life, entered);
        let [before, after] = buffer.map(<[u8]>::to_vec);
        let receive = &mut self.history.receives[id.0];
        *receive = Receive { life, before, after, ending, ..*receive };
    }

    /// The message of this length to `rank`, if its send has begun.
    pub fn message_to(&self, rank: Rank, len: usize) -> Option<MessageId> {
        let mut sent = self.history.sent();
        sent.find(|(_, message)| (message.to, message.bytes.len()) == (rank, len)).map(|it| it.0)
    }

    /// The message that `rank` has been given this status of.
    pub fn identify(&self, rank: Rank, status: Status) -> MessageId {
        let has_envelope = |&id: &MessageId| {
            (self.history[id].from, self.history[id].tag) == (status.source(), status.tag())
        };
        let id = self.message_to(rank, status.len()).filter(has_envelope);
        id.unwrap_or_else(|| panic!("nobody has sent rank {rank} a message with {status:?}"))
    }

    pub fn is_received(&self, Transfer { to, len, .. }: Transfer) -> bool {
        self.message_to(to.rank, len).is_some_and(|id| self.history.is_received(id))
    }

    /// Whether a receive that has not ended could take the message of `transfer`.
    pub fn is_contested(&self, Transfer { from, to, tag, .. }: Transfer) -> bool {
        self.history.receives.iter().any(|receive| {
            (receive.rank, receive.life.last.returned) == (to.rank, NEVER)
                && receive.pattern.accepts(from.rank, tag)
        })
    }

    /// Whether every one of `ranks` that lives is among `done`.
    pub fn are_all(&self, ranks: u32, done: &BTreeSet<Rank>) -> bool {
        (0..ranks).map(Rank).all(|it| done.contains(&it) || self.history.departed.contains(&it))
    }

    pub fn is_owed_a_message(&self, rank: Rank) -> bool {
        self.history.sent().any(|(id, message)| {
            (message.to, message.delivery) == (rank, Delivery::Promised)
                && !self.history.is_received(id)
        })
    }
}
