//! An operation's right to its buffers.
//!
//! Any number of operations may read a byte, or else one may write it. While the program runs, a
//! claim is *sealed*: it remembers what the buffer holds, and a buffer that is to be written holds
//! poison. So a write by the program is seen, and a read gets nothing that could pass for the data.
//!
//! Programs often give one whole buffer to several operations whose data is all the same. These then
//! *share* a claim, which is only a warning for as long as their data agrees.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::SiteId;
use shmlink_judge::shadow::Shadow;

use crate::buffer::Buffer;
use crate::error::locked;
use crate::{fault, link, site, stores};

/// As an integer or as a floating-point number, this is negative and huge.
const POISON: u8 = 0xf5;
const OVERLAP: &str = "two buffers overlap while both are in use, and one of them is written";
const GONE: &str = "a buffer is gone before its operation is complete";
const RIVAL: &str = "has given one of them to";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Write,
    Read,
}

/// Its use, and a number that counts the claims. So one that writes comes first.
type Key = (Use, u64);

/// For each byte, the claims on it.
static CLAIMED: Mutex<Shadow<BTreeSet<Key>>> = Mutex::new(Shadow::new());
static CLAIMS: Mutex<BTreeMap<Key, Weak<Claim>>> = Mutex::new(BTreeMap::new());
static COUNT: AtomicU64 = AtomicU64::new(0);

/// Those of one operation.
#[derive(Default)]
pub struct Claims(Vec<Arc<Claim>>);

impl Claims {
    /// `is_access` says whether the operation is one on a window.
    pub fn new(buffers: &[(Buffer, Use)], is_access: bool) -> Self {
        let sources = buffers.iter().filter(|(_, usage)| *usage == Use::Read);
        sources.for_each(|(buffer, _)| stores::note_lent(&buffer.runs));
        if link::is_ignored(Kind::Buffer) {
            return Self::default();
        }
        let first = COUNT.load(Ordering::Relaxed);
        Self(
            buffers
                .iter()
                .map(|(buffer, usage)| Claim::new(buffer, *usage, is_access, first))
                .collect(),
        )
    }

    /// The program is about to run.
    pub fn seal(&self) {
        self.0.iter().for_each(|claim| claim.seal());
    }

    /// Checks that the program has left the buffers alone, and takes the poison out.
    pub fn unseal(&self) {
        self.0.iter().rev().for_each(|claim| claim.unseal());
    }

    /// The operation has delivered its data.
    pub fn release(self) {
        self.0.iter().for_each(|claim| claim.check_agreement());
    }
}

/// The program gives this memory to `free`.
pub fn note_freed(memory: &Range<u64>) {
    // What is freed under the lock is this library's own.
    let key = CLAIMED.try_lock().ok().and_then(|it| it.any_in(memory)?.first().copied());
    if let Some(claim) = key.and_then(|key| locked(&CLAIMS).get(&key)?.upgrade()) {
        let _within = site::Within::call("free");
        fault::report(Kind::Buffer, GONE, &[("has given it to", claim.site)]);
    }
}

struct Claim {
    buffer: Buffer,
    key: Key,
    site: SiteId,
    is_access: bool,
    state: Mutex<State>,
}

#[derive(Default)]
enum State {
    #[default]
    Open,
    /// With what the buffer held.
    Sealed(Vec<u8>),
    /// With the data on which all its operations must agree, once that is known.
    Shared(Option<Vec<u8>>),
}

impl Claim {
    /// The claims from number `first` on are those of the same operation.
    fn new(buffer: &Buffer, usage: Use, is_access: bool, first: u64) -> Arc<Self> {
        let (key, site) = ((usage, COUNT.fetch_add(1, Ordering::Relaxed)), site::here());
        let (buffer, state) = (buffer.clone(), Mutex::default());
        let claim = Arc::new(Self { buffer, key, site, is_access, state });
        let Some(rival) = claim.register() else { return claim };
        let is_same_operation = rival.key.1 >= first;
        let may_share = !(is_access || rival.is_access) || rival.site == site;
        if rival.key == key {
            fault::report(Kind::Buffer, "the datatype of a receive covers some bytes twice", &[]);
        } else if is_same_operation && (usage, rival.key.0) == (Use::Write, Use::Write) {
            fault::warn(Kind::Buffer, "the blocks that one call receives overlap", &[]);
        } else if is_same_operation {
            fault::report(Kind::Buffer, "what one call sends overlaps what it receives", &[]);
        } else if may_share && rival.buffer.runs == claim.buffer.runs {
            rival.share(usage);
            return rival;
        } else {
            fault::report(Kind::Buffer, OVERLAP, &[(RIVAL, rival.site)]);
        }
        claim
    }

    /// Gives the oldest claim that conflicts with this one.
    fn register(self: &Arc<Self>) -> Option<Arc<Self>> {
        locked(&CLAIMS).insert(self.key, Arc::downgrade(self));
        let (mut claimed, mut rivals) = (locked(&CLAIMED), Vec::new());
        for run in self.buffer.runs.iter() {
            claimed.update(run.clone(), |_, claims| {
                let first = claims.first().copied();
                rivals.extend(first.filter(|&(its, _)| self.key.0.min(its) == Use::Write));
                claims.insert(self.key);
            });
        }
        let oldest = rivals.into_iter().min_by_key(|&(_, number)| number)?;
        locked(&CLAIMS).get(&oldest)?.upgrade()
    }

    fn share(&self, usage: Use) {
        let text = "two operations use one buffer at once, and one of them writes it";
        fault::warn(Kind::Buffer, text, &[("has given it to", self.site)]);
        self.unseal();
        let mut state = locked(&self.state);
        if !matches!(*state, State::Shared(Some(_))) {
            *state =
                State::Shared((usage.max(self.key.0) == Use::Read).then(|| self.buffer.gather()));
        }
    }

    fn check_agreement(&self) {
        let State::Shared(agreed) = &mut *locked(&self.state) else { return };
        let bytes = self.buffer.gather();
        if *agreed.get_or_insert_with(|| bytes.clone()) != bytes {
            fault::report(Kind::Buffer, OVERLAP, &[(RIVAL, self.site)]);
        }
    }

    fn seal(&self) {
        let state @ State::Open = &mut *locked(&self.state) else { return };
        let bytes = self.buffer.gather();
        if self.key.0 == Use::Write {
            self.buffer.scatter(&vec![POISON; bytes.len()]);
        }
        *state = State::Sealed(bytes);
    }

    fn unseal(&self) {
        let mut state = locked(&self.state);
        let text = match (&*state, self.key.0) {
            (State::Open, _) => return,
            _ if !self.buffer.is_alive() => GONE,
            (State::Shared(_), _) => return,
            (State::Sealed(bytes), Use::Read) if self.buffer.gather() == *bytes => {
                return *state = State::Open;
            }
            (State::Sealed(bytes), Use::Write)
                if self.buffer.gather() == vec![POISON; bytes.len()] =>
            {
                self.buffer.scatter(bytes);
                return *state = State::Open;
            }
            (_, Use::Read) => "a buffer is changed while an operation may still read it",
            (_, Use::Write) => "a buffer is written while an operation may still write it",
        };
        fault::report(Kind::Buffer, text, &[("has given it to", self.site)]);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        locked(&CLAIMS).remove(&self.key);
        let mut claimed = locked(&CLAIMED);
        for run in self.buffer.runs.iter() {
            claimed.update(run.clone(), |_, claims| _ = claims.remove(&self.key));
        }
    }
}
