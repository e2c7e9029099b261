//! The memory that an endpoint sends from: one segment, which its peers map piece by piece, and can
//! only read. One-sided memory, which they also write, has a segment of its own.

use super::arena::{Arena, Role};
use super::shelf::Shelf;
use super::{FreeList, Growth, Loan, RingWriter};
use crate::config::Settings;
use crate::layout::{Extent, RingLayout};
use crate::platform::{Access, Distance, Host, LINE_BYTES, Memory, Note, Outgoing, SystemError};

/// A core's own cache holds less than this.
const COLD_BYTES: u32 = 2 << 20;

/// Space for one body, in one of the two sizes. It is not `Clone`, so it has one user at a time.
#[derive(Debug)]
pub(super) struct Fragment {
    class: usize,
    piece: usize,
    at: usize,
}

struct Class {
    fragment_len: usize,
    list: FreeList<Fragment>,
    /// How many fragments must take turns for each to be cold by its next, or 0 once that has been seen to.
    cold_count: u32,
}

/// The fragments and loans of one endpoint, shared by all its links.
pub struct Pool<H: Host> {
    arena: Arena<H>,
    read_only: H::Segment,
    cells: Arena<H>,
    /// The pieces that hold fragments.
    pieces: Vec<(Extent, H::Memory)>,
    /// Eager, then max.
    classes: [Class; 2],
    pub(super) shelf: Shelf,
    /// The system has refused a link something since the endpoint was armed. No event will say
    /// when it is worth asking again.
    pub(super) is_short: bool,
}

impl<H: Host> Pool<H> {
    /// A pool that holds no memory until it is used.
    pub fn new(host: &H, settings: &Settings) -> Result<Self, SystemError> {
        let growth = Growth {
            first: settings.free_list_num,
            step: settings.free_list_inc,
            cap: settings.free_list_max,
        };
        let lens = [settings.eager_limit.min(settings.max_frag_size), settings.max_frag_size];
        let arena = Arena::new(host)?;
        Ok(Self {
            read_only: host.read_only(&arena.segment)?,
            cells: Arena::new(host)?,
            arena,
            pieces: Vec::new(),
            classes: lens.map(|len| Class {
                fragment_len: len as usize,
                list: FreeList::new(growth),
                cold_count: (COLD_BYTES / len).min(growth.cap),
            }),
            shelf: Shelf::new(settings.max_loan_memory),
            is_short: false,
        })
    }

    /// What peers are given to map: the bodies, and the cells.
    pub(super) fn for_peers(&self) -> [&H::Segment; 2] {
        [&self.read_only, &self.cells.segment]
    }

    /// The segment of the bodies, for a test that makes links by hand.
    ///
    /// # Safety
    ///
    /// Nothing is written through it to a piece that a loan has.
    #[allow(unsafe_code)]
    pub unsafe fn raw_segment(&self) -> &H::Segment {
        &self.arena.segment
    }

    /// The longest body that a fragment holds.
    pub fn max_body(&self) -> usize {
        self.classes[1].fragment_len
    }

    /// How many fragments are not on a free list.
    pub fn fragments_out(&self) -> u32 {
        self.classes.iter().map(|class| class.list.in_use()).sum()
    }

    #[inline]
    fn class_of(&self, len: usize) -> usize {
        usize::from(len > self.classes[0].fragment_len)
    }

    /// Whether a fragment for `len` bytes is there for the taking.
    #[inline]
    pub(super) fn has_spare(&self, len: usize) -> bool {
        self.classes[self.class_of(len)].list.has_spare()
    }

    /// Whether the fragments for `len` bytes are all out, and there are some.
    #[inline]
    pub(super) fn is_used_up(&self, len: usize) -> bool {
        let list = &self.classes[self.class_of(len)].list;
        !list.has_spare() && list.in_use() > 0
    }

    /// Takes a fragment for `len` bytes: the last to come back, or if `is_cold` the first. See [`FreeList::take`].
    /// It fails only if no fragment that is long enough exists, and none can be made.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        (len, is_cold): (usize, bool),
        holds_none: bool,
    ) -> Result<Option<Fragment>, SystemError> {
        let class = self.class_of(len);
        match &mut self.classes[class].list {
            list if !list.has_spare() => self.take_or_grow(class, holds_none),
            _ if is_cold => Ok(self.take_cold(class)),
            list => Ok(list.take_free()),
        }
    }

    /// Takes a spare that its last reader has most likely dropped from its cache, and so need not give up.
    #[inline(always)]
    fn take_cold(&mut self, class: usize) -> Option<Fragment> {
        if self.classes[class].cold_count > 0 {
            self.grow_cold(class);
        }
        self.classes[class].list.take_coldest()
    }

    /// It tries only once, since it can do without.
    #[cold]
    fn grow_cold(&mut self, index: usize) {
        let class = &mut self.classes[index];
        let count = std::mem::take(&mut class.cold_count).saturating_sub(class.list.made());
        let size = (index, class.fragment_len);
        if let Some(Ok(new)) =
            (count > 0).then(|| cut(&mut self.arena, &mut self.pieces, size, count))
        {
            class.list.add(new);
        }
    }

    #[cold]
    fn take_or_grow(
        &mut self,
        class: usize,
        holds_none: bool,
    ) -> Result<Option<Fragment>, SystemError> {
        let Self { arena, pieces, classes, shelf, .. } = self;
        let size = (class, classes[class].fragment_len);
        let taken = classes[class].list.take(holds_none, |count| {
            cut(arena, pieces, size, count).or_else(|_| {
                shelf.retire_idle(arena);
                cut(arena, pieces, size, 1)
            })
        });
        let fragment = taken.or_else(|error| self.take_without_growing(class, error))?;
        if fragment.is_none() {
            self.arena.host.note(Note::PoolExhausted);
        }
        Ok(fragment)
    }

    /// Makes a fragment for `len` bytes if there is none, so that taking one cannot fail.
    pub(crate) fn provide(&mut self, len: usize) -> Result<(), SystemError> {
        let list = &self.classes[self.class_of(len)].list;
        if list.in_use() == 0
            && list.next().is_none()
            && let Some(fragment) = self.take_or_grow(self.class_of(len), true)?
        {
            self.put(fragment);
        }
        Ok(())
    }

    /// `class` cannot grow, but a larger fragment will do, and one that is out will come back.
    #[cold]
    fn take_without_growing(
        &mut self,
        class: usize,
        error: SystemError,
    ) -> Result<Option<Fragment>, SystemError> {
        self.is_short = true;
        let long_enough = &mut self.classes[class..];
        let fragment = long_enough.iter_mut().find_map(|class| class.list.take_free());
        let exists = long_enough.iter().any(|class| class.list.in_use() > 0);
        if exists { Ok(fragment) } else { Err(error) }
    }

    /// Copies `body` to `fragment`. Gives the piece that it is in, and where.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(super) fn fill(
        &self,
        fragment: &Fragment,
        body: impl Outgoing,
        reader: &mut Distance,
    ) -> (Extent, Extent) {
        let len = body.len_bytes();
        assert!(len <= self.classes[fragment.class].fragment_len, "a body beyond max_body");
        let (piece, memory) = &self.pieces[fragment.piece];
        // SAFETY: the fragment is the caller's, and no peer is told of it until it has been filled.
        unsafe { memory.fill(fragment.at, body, reader) };
        let part = piece.part(fragment.at as u64, len as u64);
        (*piece, part.expect("a fragment lies within its piece"))
    }

    /// Asks early for the lines that the next body of `len` bytes will be written to.
    #[inline]
    pub(super) fn prefetch_next(&self, len: usize) {
        if let Some(next) = self.classes[self.class_of(len)].list.next() {
            self.pieces[next.piece].1.prefetch_overwrite(next.at, len);
        }
    }

    #[inline]
    pub(super) fn put(&mut self, fragment: Fragment) {
        self.classes[fragment.class].list.put(fragment);
    }

    /// A loan of `len` bytes, unless too much memory is lent out.
    pub fn loan(&mut self, len: usize) -> Result<Option<Loan>, SystemError> {
        self.shelf.take(&mut self.arena, len)
    }

    /// See [`Shelf::add_spare`].
    pub(super) fn add_spare_loan(&mut self, len: usize) {
        self.shelf.add_spare(&mut self.arena, len);
    }

    /// See [`Shelf::trim`].
    pub(super) fn trim(&mut self) {
        self.shelf.trim(&mut self.arena);
    }

    /// Cuts a ring, which lasts as long as the pool, and gives its offset too.
    pub fn cut_ring(&mut self) -> Result<(RingWriter<H::Memory>, u64), SystemError> {
        const LEN: usize = RingLayout::LEN;
        let (piece, memory) = self.arena.cut(Role::Public, LEN, LEN, |host, segment, offset| {
            let memory = host.map(segment, offset, LEN, Access::Write)?;
            memory.ok_or(SystemError::out_of_memory("map a ring"))
        })?;
        Ok((RingWriter::new(memory), piece.offset))
    }

    /// Cuts and maps a piece of zeros for one-sided memory. Peers unmap it when it is freed, so it
    /// does not count against the limit on pieces.
    pub fn cut_cells(&mut self, len: usize) -> Result<(H::Memory, Extent), SystemError> {
        let map = |host: &H, segment: &_, offset| host.map(segment, offset, len, Access::Write);
        let mut cut = self.cells.cut(Role::Private, len, len, map);
        if cut.is_err() && self.shelf.retire_idle(&mut self.arena) {
            cut = self.cells.cut(Role::Private, len, len, map);
        }
        let (piece, memory) = cut?;
        Ok((memory.expect("the segment holds what was just reserved"), piece))
    }

    /// Gives such a piece's memory back to the system, and its place to later ones.
    #[allow(unsafe_code)]
    pub fn release_cells(&mut self, piece: Extent) {
        // SAFETY: no buffer maps that segment, and no slice is ever made of cells.
        unsafe { self.cells.vacate(Role::Private, piece) };
    }

    /// Whether `loan` can be sent in place: it came from this pool, and peers may map its piece.
    /// This never changes for a given loan. Any other loan must be sent by copying.
    #[inline(always)]
    pub fn owns(&self, loan: &Loan) -> bool {
        loan.is_public_in(self.shelf.returned())
    }
}

/// Makes a piece of `count` fragments.
fn cut<H: Host>(
    arena: &mut Arena<H>,
    pieces: &mut Vec<(Extent, H::Memory)>,
    (class, fragment_len): (usize, usize),
    count: u32,
) -> Result<impl Iterator<Item = Fragment> + use<H>, SystemError> {
    // Fragments do not share a cache line.
    let (stride, piece) = (fragment_len.next_multiple_of(LINE_BYTES), pieces.len());
    let too_big = SystemError::out_of_memory("map a step of the fragment pool");
    let len = stride.checked_mul(count as usize).ok_or(too_big)?;
    pieces.push(arena.cut(Role::Public, len, len, |host, segment, offset| {
        host.map(segment, offset, len, Access::Write)?.ok_or(too_big)
    })?);
    arena.host.note(Note::PoolGrew);
    Ok((0..len).step_by(stride).rev().map(move |at| Fragment { class, piece, at }))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::platform::linux::LinuxHost;

    /// Sevens, which note whether they were packed in place.
    struct Sevens<'a>(Vec<u8>, &'a mut bool);

    impl Outgoing for Sevens<'_> {
        const HAS_GAPS: bool = true;

        fn len_bytes(&self) -> usize {
            self.0.len()
        }

        fn bytes(&mut self) -> &[u8] {
            &self.0
        }

        fn pack(&mut self, into: &mut [u8]) {
            into.copy_from_slice(&self.0);
            *self.1 = true;
        }
    }

    #[test]
    fn a_body_with_gaps_is_packed_in_its_fragment_where_that_suits_its_reader() {
        for (is_far, len, suits) in [
            (false, 40_000, true),
            (true, 40_000, false),
            (false, 4000, <LinuxHost as Host>::Memory::packs_into_cold_lines()),
            (false, 2000, false),
        ] {
            let mut pool = Pool::new(&LinuxHost::new(None).unwrap(), &Settings::default()).unwrap();
            let (mut reader, mut is_in_place) = (Distance::default(), false);
            (0..100).for_each(|_| _ = reader.is_far(|| is_far));
            let fragment = pool.take((len, false), false).unwrap().unwrap();
            pool.fill(&fragment, Sevens(vec![7; len], &mut is_in_place), &mut reader);
            let mut written = vec![1; len + 1];
            pool.pieces[fragment.piece].1.read(fragment.at, &mut written);
            assert!(written.pop() == Some(0) && written == vec![7; len]);
            assert_eq!(is_in_place, suits || cfg!(not(target_arch = "x86_64")), "{is_far}, {len}");
        }
    }

    #[test]
    fn only_a_distant_reader_has_fragments_take_turns_and_only_up_to_the_cap() {
        for (is_far, len, free_list_max, expected) in [
            (false, 4096, 512, 1),
            (true, 2048, 512, 1),
            (true, 2049, 4096, 512),
            (true, 2049, 40, 40),
        ] {
            let settings = Settings { free_list_max, ..Settings::default() };
            let mut pool = Pool::new(&LinuxHost::new(None).unwrap(), &settings).unwrap();
            let mut reader = Distance::default();
            (0..100).for_each(|_| _ = reader.is_far(|| is_far));
            let places = (0..1000).map(|_| {
                let fragment = pool
                    .take((len, reader.prefers_cold_lines((len, false), false)), false)
                    .unwrap()
                    .unwrap();
                let place = (fragment.piece, fragment.at);
                pool.put(fragment);
                place
            });
            assert_eq!(BTreeSet::from_iter(places).len(), expected, "{is_far}, {len}");
        }
    }
}
