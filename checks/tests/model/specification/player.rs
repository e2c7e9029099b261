//! What a thread has while it plays its part.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use shmlink::{Matched, Request};
use shmlink_model::specification::{MessageId, Pattern};

use super::front::{Front, Patience};
use super::journal::{Journal, Pages, ReceiveId};
use super::script::{Actor, Script, Transfer, pause};

pub struct PendingSend {
    pub id: MessageId,
    pub request: Request,
    pub is_to_be_cancelled: bool,
    /// Whether `cancel` has been called. Only then may it end as cancelled.
    pub may_be_cancelled: bool,
}

pub struct PendingReceive {
    pub id: ReceiveId,
    pub pattern: Pattern,
    pub handle: Handle,
}

pub enum Handle {
    Request(Request),
    Matched(Matched, MessageId),
}

/// What a rank's threads share.
#[derive(Default)]
pub struct Common {
    pub sends: Vec<PendingSend>,
    pub receives: Vec<PendingReceive>,
    /// The messages that threads are waiting for with no time-out. No other thread may take them.
    pub claims: Vec<Transfer>,
}

pub struct Player {
    pub me: Actor,
    pub front: Front,
    pub rng: ChaCha8Rng,
    pub script: Arc<Script>,
    pub journal: Journal,
    pub common: Arc<Mutex<Common>>,
}

impl Player {
    pub fn pages(&self) -> MutexGuard<'_, Pages> {
        self.journal.pages()
    }

    pub fn common(&self) -> MutexGuard<'_, Common> {
        self.common.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn brief_patience(&mut self) -> Patience {
        if self.rng.random_ratio(1, 4) {
            Patience::None
        } else {
            Patience::For(pause(&mut self.rng))
        }
    }
}
