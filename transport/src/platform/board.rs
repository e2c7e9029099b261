//! The *status board*: shared memory in which an endpoint keeps what `shmlink status` shows.
//!
//! Each figure is written where it changes, so a board is up to date even if its process is stopped
//! or busy elsewhere. The endpoint never acts on what a board holds, and a reader never writes. A
//! board that is absent, or full, takes every call and does nothing.

use std::collections::BTreeMap;
use std::io::Write;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::address::Address;
use super::gauge::Gauge;
use super::note::Wait;
use super::record::{
    self, ANY_HOLDER, ANY_PROCESS, ANY_RANK, Header, Kind, MAGIC, MAX_AWAITED, NAME_RECORDS, Peer,
    RECORD_BYTES, WORDS, Waiting,
};
use super::time::Instant;
use crate::Rank;

/// One page.
const FIRST_RECORDS: usize = 32;
/// A program with thousands of idle tasks must not fill memory with their waits.
const MAX_WAITS: usize = 64;

/// Records that stay where they are for as long as this lives.
pub(crate) type Pages = Arc<dyn AsRef<[[Gauge; WORDS]]> + Send + Sync>;

/// The memory behind a board.
pub(crate) trait Backing: Send + Sync {
    /// Adds `len` zero bytes at `offset`, which is its end. `None` if the system refuses.
    fn grow(&self, offset: usize, len: usize) -> Option<Pages>;

    /// Whether this process is a forked child, which must leave its parent's board alone.
    fn is_forked(&self) -> bool;
}

/// An endpoint's board, or none. Clones share it.
#[derive(Clone, Default)]
pub struct Board(Option<Arc<Shared>>);

struct Shared {
    backing: Box<dyn Backing>,
    first: Pages,
    index: Mutex<Index>,
}

/// Which records are in use.
#[derive(Default)]
struct Index {
    /// It keeps every [`Place`] valid.
    pages: Vec<Pages>,
    records: usize,
    free: Vec<Place>,
    rows: BTreeMap<Rank, Weak<Claim>>,
    waits: usize,
}

/// A record in one of the index's pages. Whoever holds one also holds the board.
#[derive(Clone, Copy)]
struct Place(NonNull<[Gauge; WORDS]>);

// SAFETY: it stands for a shared reference to atomics.
unsafe impl Send for Place {}
// SAFETY: likewise.
unsafe impl Sync for Place {}

impl Place {
    #[inline(always)]
    fn words(&self) -> &[Gauge; WORDS] {
        // SAFETY: the index gives up no page while the board lives.
        unsafe { self.0.as_ref() }
    }

    /// Hides the record, or shows it as `kind`, in order with the stores around this one.
    fn show_as(&self, kind: Option<Kind>) {
        fence(Ordering::Release);
        self.words()[0].set(kind.map_or(0, |kind| kind as u64));
        fence(Ordering::Release);
    }
}

impl Index {
    fn add(&mut self, pages: Pages, reserved: usize) {
        let records = (*pages).as_ref();
        self.records += records.len();
        self.free.reserve(self.records);
        self.free.extend(records[reserved..].iter().rev().map(|record| Place(record.into())));
        self.pages.push(pages);
    }

    fn take(&mut self, backing: &dyn Backing) -> Option<Place> {
        if self.free.is_empty() {
            let len = self.records * RECORD_BYTES;
            self.add(backing.grow(len, len)?, 0);
        }
        self.free.pop()
    }
}

impl Shared {
    fn index(&self) -> Option<MutexGuard<'_, Index>> {
        (!self.backing.is_forked())
            .then(|| self.index.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Board {
    pub(super) fn none() -> &'static Self {
        static NONE: Board = Board(None);
        &NONE
    }

    /// A board in `backing`, which is empty. It shows nothing until it [has a name](Self::name).
    pub(super) fn new(backing: impl Backing + 'static) -> Self {
        Self(backing.grow(0, FIRST_RECORDS * RECORD_BYTES).map(|first| {
            let mut index = Index::default();
            index.add(Arc::clone(&first), 1 + NAME_RECORDS);
            Arc::new(Shared { backing: Box::new(backing), first, index: index.into() })
        }))
    }

    pub(crate) fn set(&self, word: Header, value: u64) {
        if let Some(shared) = &self.0 {
            (*shared.first).as_ref()[0][word as usize].set(value);
        }
    }

    /// Gives the job's name, of which as much is kept as fits.
    pub(crate) fn name(&self, job: &str) {
        let Some(shared) = &self.0 else { return };
        set_text((*shared.first).as_ref()[1..=NAME_RECORDS].as_flattened(), job.as_bytes());
        fence(Ordering::Release);
        self.set(Header::Magic, MAGIC);
    }

    /// The record about `peer`, which lasts until all who have asked for it drop it.
    pub(crate) fn row(&self, peer: Rank) -> Row {
        Row(self.0.as_ref().and_then(|shared| {
            let mut index = shared.index()?;
            if let Some(claim) = index.rows.get(&peer).and_then(Weak::upgrade) {
                return Some((claim.place, claim));
            }
            let place = index.take(&*shared.backing)?;
            place.words().iter().for_each(|word| word.set(0));
            place.words()[Peer::Rank as usize].set(peer.0.into());
            place.show_as(Some(Kind::Peer));
            let claim =
                Arc::new(Claim { place, shared: Arc::clone(shared), of: Subject::Peer(peer) });
            index.rows.insert(peer, Arc::downgrade(&claim));
            Some((place, claim))
        }))
    }

    /// The record of the name that was called, which lasts until it is dropped.
    pub(crate) fn meeting(&self, Meeting { id, name }: &Meeting) -> Option<Claim> {
        let (shared, name) = self.0.as_ref().zip(name.as_ref())?;
        let place = shared.index()?.take(&*shared.backing)?;
        place.words()[record::Meeting::LinkId as usize].set(*id);
        set_text(&place.words()[record::Meeting::Name as usize..], name.name().as_bytes());
        place.show_as(Some(Kind::Meeting));
        Some(Claim { place, shared: Arc::clone(shared), of: Subject::Meeting })
    }

    /// A record for one wait, unless there is no board or no room.
    pub(crate) fn notice(&self) -> Option<Notice> {
        let shared = self.0.as_ref()?;
        let mut index = shared.index().filter(|index| index.waits < MAX_WAITS)?;
        let place = index.take(&*shared.backing)?;
        index.waits += 1;
        Some(Notice {
            claim: Claim { place, shared: Arc::clone(shared), of: Subject::Wait },
            shown: None,
        })
    }
}

fn set_text(words: &[Gauge], text: &[u8]) {
    let mut pieces = text.chunks(8);
    for word in words {
        let (mut bytes, piece) = ([0; 8], pieces.next().unwrap_or_default());
        bytes[..piece.len()].copy_from_slice(piece);
        word.set(u64::from_le_bytes(bytes));
    }
}

/// A link between processes that are not of one job.
#[derive(Debug)]
pub struct Meeting {
    /// The same at both ends.
    pub id: u64,
    /// What this end has called, if it is the caller.
    pub name: Option<Address>,
}

/// A record that is in use.
pub(crate) struct Claim {
    place: Place,
    shared: Arc<Shared>,
    of: Subject,
}

enum Subject {
    Peer(Rank),
    Wait,
    Meeting,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Some(mut index) = self.shared.index() else { return };
        self.place.show_as(None);
        index.free.push(self.place);
        match self.of {
            Subject::Peer(peer)
                if index.rows.get(&peer).is_some_and(|row| row.strong_count() == 0) =>
            {
                index.rows.remove(&peer);
            }
            Subject::Peer(_) | Subject::Meeting => {}
            Subject::Wait => index.waits -= 1,
        }
    }
}

/// The record about one peer. It has its own copy of the place, which saves each message a load.
pub(crate) struct Row(Option<(Place, Arc<Claim>)>);

impl Row {
    #[inline(always)]
    pub(crate) fn set(&self, word: Peer, value: u64) {
        if let Some((place, _)) = &self.0 {
            place.words()[word as usize].set(value);
        }
    }

    /// The same as two calls of [`set`](Self::set), with one branch.
    #[inline(always)]
    pub(crate) fn set_two(&self, [first, second]: [(Peer, u64); 2]) {
        if let Some((place, _)) = &self.0 {
            let words = place.words();
            words[first.0 as usize].set(first.1);
            words[second.0 as usize].set(second.1);
        }
    }

    /// Changes a word that several threads change.
    #[inline]
    pub(crate) fn add(&self, word: Peer, amount: isize) {
        if let Some((place, _)) = &self.0 {
            place.words()[word as usize].add(amount);
        }
    }
}

/// Those of whom any one could end a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Awaited {
    count: u64,
    ranks: [u32; MAX_AWAITED],
}

impl Awaited {
    pub(crate) fn add(&mut self, rank: Rank) {
        if self.count > MAX_AWAITED as u64 || self.ranks[..self.count as usize].contains(&rank.0) {
            return;
        }
        match self.ranks.get_mut(self.count as usize) {
            Some(place) => (*place, self.count) = (rank.0, self.count + 1),
            None => self.count = ANY_RANK,
        }
    }

    pub(crate) fn add_holders_of_loans(&mut self) {
        if self.count == 0 { self.count = ANY_HOLDER } else { self.add_anyone(false) }
    }

    /// Adds every peer and, if the endpoint `is_listening`, those that have yet to connect.
    pub(crate) fn add_anyone(&mut self, is_listening: bool) {
        self.count = if is_listening || self.count == ANY_PROCESS { ANY_PROCESS } else { ANY_RANK };
    }
}

/// The record of one wait, which goes when this is dropped.
pub(crate) struct Notice {
    claim: Claim,
    shown: Option<(Wait, Awaited)>,
}

impl Notice {
    /// Shows the wait, or how it has changed.
    pub(crate) fn show(&mut self, what: Wait, whom: Awaited, since: Instant, has_deadline: bool) {
        if self.shown.replace((what, whom)) == Some((what, whom)) {
            return;
        }
        let (place, mut text) = (self.claim.place, [0; 8 * (WORDS - Waiting::Text as usize)]);
        // Text that does not fit is cut.
        let _ = write!(&mut text[..], "{what}");
        place.show_as(None);
        let words = place.words();
        words[Waiting::Since as usize].set(since.as_nanos());
        words[Waiting::HasDeadline as usize].set(has_deadline.into());
        words[Waiting::Count as usize].set(whom.count);
        for (word, pair) in words[Waiting::Ranks as usize..].iter().zip(whom.ranks.chunks(2)) {
            word.set(u64::from(pair[0]) | u64::from(pair[1]) << 32);
        }
        set_text(&words[Waiting::Text as usize..], &text);
        place.show_as(Some(Kind::Waiting));
    }
}
