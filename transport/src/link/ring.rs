//! The ring of one member of a communicator: it alone writes there, and its neighbours all read.
//!
//! ```text
//! writer                                    each reader
//!   write the data and the opening            find the stamp       (PostPoll)
//!   stamp the cell      (PostPublish)         read them, and finish the call
//!   find every cursor   (CursorRead)          move its own cursor  (CursorPublish)
//!   use the cell again
//! ```
//!
//! So one store serves any number of readers, and a writer waits for none of them until it is a
//! whole ring ahead. Beside its cursor each member leaves a *mark*, a digest of each call's signature,
//! by which one that has run ahead finds out that it was in another call.

use std::collections::VecDeque;

use super::ProtocolError;
use crate::layout::{Opening, RingLayout as Layout};
use crate::platform::{Access, Distance, LINE_BYTES, Memory, PORTION_BYTES, Site};

/// The low bits of a mark count laps, and the others are the digest.
const LAP_BITS: u32 = 12;
const LAP_MASK: u32 = (1 << LAP_BITS) - 1;
/// So many calls apart, a writer spoils the stamps that would otherwise be right again after 2^32.
const RESTAMP_PERIOD: u32 = 1 << 20;

/// A post that some reader may not have finished.
#[derive(Clone, Copy, Debug)]
struct Post {
    position: u32,
    mark: u32,
    /// What it takes of the data area, with any end of that which it skipped.
    room: u32,
}

/// The owner's end of a ring.
pub struct RingWriter<M> {
    memory: M,
    generation: u32,
    /// Oldest first.
    posts: VecDeque<Post>,
    /// Where the next data goes, and how much room follows that.
    head: usize,
    free: usize,
    readers: Distance,
}

#[inline(always)]
fn mark(position: u32, [call, len]: [u64; 2]) -> u32 {
    let digest = (call ^ len.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (digest >> 32) as u32 & !LAP_MASK | (position / Layout::CALLS) & LAP_MASK
}

impl<M: Memory> RingWriter<M> {
    /// A ring in [`RingLayout::LEN`](Layout::LEN) zeros. It must be [opened](Self::open).
    pub fn new(memory: M) -> Self {
        let (generation, posts, head, readers) = Default::default();
        Self { memory, generation, posts, head, free: Layout::DATA_LEN, readers }
    }

    /// Gives it to a communicator whose next call has this position. Every earlier reader must have
    /// [closed](Self::close) its own.
    pub fn open(&mut self, position: u32) {
        self.posts.clear();
        (self.head, self.free) = (0, Layout::DATA_LEN);
        // In a new ring, only the first slot has stamps that its calls can have.
        self.restamp(if self.generation == 0 { 1 } else { Layout::CALLS });
        self.memory.store(Layout::CURSOR_AT, position, Site::CursorPublish);
    }

    /// Tells the neighbours that this member will read nothing more of theirs.
    pub fn close(&mut self) {
        self.generation = self.generation.wrapping_add(1);
        self.memory.store(Layout::GENERATION_AT, self.generation, Site::CursorPublish);
    }

    /// What its readers must be told.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Gives each unused cell of so many `slots` a stamp that no call of that cell has.
    fn restamp(&self, slots: u32) {
        let is_used = |slot| self.posts.iter().any(|post| post.position % Layout::CALLS == slot);
        for slot in (0..slots).filter(|&slot| !is_used(slot)) {
            for at in [false, true].map(|is_second| Layout::cell_at(slot, is_second)) {
                self.memory.store(at, slot + 1, Site::PostRestamp);
            }
        }
    }

    /// What `len` bytes take of the data area, and where they start.
    #[inline(always)]
    fn place(&self, len: usize) -> (usize, usize) {
        match len.next_multiple_of(LINE_BYTES) {
            _ if len <= Layout::INLINE_LEN => (0, self.head),
            room if room <= Layout::DATA_LEN - self.head => (room, self.head),
            room => (room + Layout::DATA_LEN - self.head, 0),
        }
    }

    /// Whether the call at `position` can post `len` bytes.
    #[inline(always)]
    pub fn has_room(&self, position: u32, len: usize) -> bool {
        let is_near = |oldest: &Post| position.wrapping_sub(oldest.position) < Layout::CALLS;
        self.posts.front().is_none_or(is_near) && self.place(len).0 <= self.free
    }

    /// Posts at most [`MAX_POST_BYTES`](Layout::MAX_POST_BYTES), for which there is room. They are all that
    /// the `opening` speaks of, or none. Its length must fit a word.
    #[inline(always)]
    pub fn post(&mut self, (position, is_second): (u32, bool), opening: Opening, data: &[u8]) {
        let Opening { signature, len } = opening;
        let (cell, (room, start)) = (Layout::cell_at(position, is_second), self.place(data.len()));
        if room == 0 {
            self.memory.write(cell + Layout::INLINE_AT, data);
        } else {
            self.memory.overwrite(Layout::DATA_AT + start, data, &mut self.readers);
            self.memory.write_array(cell + Layout::INLINE_AT, (start as u32).to_le_bytes());
            (self.head, self.free) =
                (start + data.len().next_multiple_of(LINE_BYTES), self.free - room);
        }
        let (call, whole) = (signature[0].to_le_bytes(), signature[1].to_le_bytes());
        self.memory.write_array(cell + Layout::OPENING_AT, call);
        self.memory.write_array(cell + Layout::OPENING_AT + 8, whole);
        self.memory.write_array(cell + Layout::OPENING_AT + 16, (len as u32).to_le_bytes());
        self.memory.store(cell, position, Site::PostPublish);
        self.posts.push_back(Post { position, mark: mark(position, signature), room: room as u32 });
    }

    /// Asks early for the line of a later post.
    #[inline(always)]
    pub fn prefetch_cell(&self, (position, is_second): (u32, bool)) {
        self.memory.prefetch(Layout::cell_at(position, is_second), Access::Write);
    }

    /// Asks early for the lines that a like post will take.
    #[inline(always)]
    pub fn prefetch(&self, len: usize) {
        let (room, start) = self.place(len);
        if room > 0 && room <= self.free {
            self.memory.prefetch_overwrite(Layout::DATA_AT + start, len);
        }
    }

    /// Says that this member has finished the call at `position`, and all before it.
    #[inline(always)]
    pub fn finish(&self, position: u32, signature: [u64; 2]) {
        self.memory.store(
            Layout::mark_at(position),
            mark(position, signature),
            Site::CursorPublish,
        );
        self.memory.store(Layout::CURSOR_AT, position.wrapping_add(1), Site::CursorPublish);
        if position % RESTAMP_PERIOD == RESTAMP_PERIOD - 1 {
            self.restamp(Layout::CALLS);
        }
    }

    /// Whether no reader can need any of its posts.
    pub fn is_empty(&self) -> bool {
        self.posts.is_empty()
    }

    /// How many of the oldest posts `reader` has finished.
    ///
    /// # Errors
    ///
    /// The position of one at which it was in another call.
    pub fn finished_by(&self, reader: &RingReader<M>) -> Result<usize, u32> {
        let cursor = reader.memory.load(Layout::CURSOR_AT, Site::CursorRead);
        let lead = |post: &Post| cursor.wrapping_sub(post.position).cast_signed();
        let count = self.posts.partition_point(|post| lead(post) > 0);
        // A mark of another lap has been overwritten, and says nothing.
        let differs = |post: &&Post| {
            let theirs = reader.memory.load(Layout::mark_at(post.position), Site::CursorRead);
            theirs != post.mark && (theirs ^ post.mark) & LAP_MASK == 0
        };
        let mut recent = self.posts.range(..count).filter(|it| lead(it) <= Layout::CALLS as i32);
        let mismatch = recent.find(differs).map(|post| post.position);
        if reader.is_closed() { Ok(self.posts.len()) } else { mismatch.map_or(Ok(count), Err) }
    }

    /// Frees up to so many of the oldest posts, which every reader has finished.
    pub fn reclaim(&mut self, count: usize) {
        let freed = self.posts.drain(..count.min(self.posts.len()));
        self.free += freed.map(|post| post.room as usize).sum::<usize>();
    }
}

/// A neighbour's ring.
pub struct RingReader<M> {
    memory: M,
    generation: u32,
}

impl<M: Memory> RingReader<M> {
    /// The ring in `memory`, for as long as it has this generation.
    pub fn new(memory: M, generation: u32) -> Self {
        Self { memory, generation }
    }

    /// Whether its owner has freed the communicator.
    pub fn is_closed(&self) -> bool {
        self.memory.load(Layout::GENERATION_AT, Site::CursorRead) != self.generation
    }

    /// Whether a call's first or second post has come.
    #[inline(always)]
    pub fn has_post(&self, (position, is_second): (u32, bool)) -> bool {
        self.memory.load(Layout::cell_at(position, is_second), Site::PostPoll) == position
    }

    /// Asks early for the line of a post.
    #[inline(always)]
    pub fn prefetch(&self, (position, is_second): (u32, bool)) {
        self.memory.prefetch(Layout::cell_at(position, is_second), Access::Read);
    }

    /// What a post that has come says of itself.
    #[inline(always)]
    pub fn opening(&self, (position, is_second): (u32, bool)) -> Opening {
        let at = Layout::cell_at(position, is_second) + Layout::OPENING_AT;
        let (call, whole) = (self.memory.read_array(at), self.memory.read_array(at + 8));
        let len = u32::from_le_bytes(self.memory.read_array(at + 16)).into();
        Opening { signature: [u64::from_le_bytes(call), u64::from_le_bytes(whole)], len }
    }

    /// Copies from `offset` on in a post of `len` bytes, within which `into` fits.
    ///
    /// # Errors
    ///
    /// If the post's data lies outside the ring.
    #[inline(always)]
    pub fn read(
        &self,
        (position, is_second): (u32, bool),
        (offset, len): (usize, usize),
        into: &mut [u8],
    ) -> Result<(), ProtocolError> {
        let mut at = Layout::cell_at(position, is_second) + Layout::INLINE_AT;
        if len > Layout::INLINE_LEN {
            let start = u32::from_le_bytes(self.memory.read_array(at)) as usize;
            if start > Layout::DATA_LEN || len > Layout::DATA_LEN - start {
                return Err(ProtocolError("a post outside its ring"));
            }
            at = Layout::DATA_AT + start;
        }
        // Two portions of a post measure faster than one copy of their sum. Those of a fragment do not.
        match into.len() {
            len if len > PORTION_BYTES && len <= 2 * PORTION_BYTES => {
                let (front, back) = into.split_at_mut(PORTION_BYTES);
                self.memory.read(at + offset, front);
                self.memory.read(at + offset + PORTION_BYTES, back);
            }
            _ => self.memory.read(at + offset, into),
        }
        Ok(())
    }
}
