//! A single-producer, single-consumer queue of entries, between two processes.
//!
//! - The producer writes an entry, then stamps its first slot with its cursor (`SlotPublish`).
//! - The consumer waits until the slot at its own cursor bears that cursor (`SlotPoll`). Every slot
//!   is stamped on every lap, so until then it bears the cursor less the FIFO's size.
//! - The consumer says now and then how far it has read (`ProgressPublish`). The producer asks only
//!   when it has used up the room that it knew of (`ProgressRead`).
//!
//! Nothing is ever cleared, and each side keeps its cursor in private memory. A process killed at
//! any point has therefore published a whole entry or nothing.

use std::ops::Range;

use super::ProtocolError;
use crate::layout::{Cursor, Form, Geometry, Head, Header, Slot};
use crate::platform::{Access, Memory, Site};

/// A link's shared memory, as one end sees it.
#[derive(Clone, Debug)]
pub struct Halves<M> {
    /// The half that this end writes.
    pub ours: M,
    /// The half that it only reads.
    pub theirs: M,
}

impl<M: Memory> Halves<M> {
    /// Readies a zeroed half, before its peer gets it: the FIFO looks as if one lap had passed.
    pub fn format(half: &M, geometry: Geometry) {
        let mut place = Place::first(geometry);
        for _ in 0..geometry.slots() {
            half.store(place.at, place.cursor.minus(geometry.slots()).0, Site::SlotRestamp);
            place = place.next();
        }
        half.store(Geometry::PROGRESS_AT, Cursor::START.0, Site::ProgressPublish);
    }
}

/// A slot on one lap: its cursor, and where it lies in the ring of `start..end`.
#[derive(Clone, Copy, Debug)]
struct Place {
    cursor: Cursor,
    at: usize,
    start: usize,
    end: usize,
}

impl Place {
    fn first(geometry: Geometry) -> Self {
        let start = geometry.slot_at(0);
        Self { cursor: Cursor::START, at: start, start, end: geometry.len_bytes() }
    }

    /// The place so many slots on, which lies in the ring if they are at most its size.
    #[inline(always)]
    fn plus(self, slots: u32) -> Self {
        let at = self.at + slots as usize * Slot::LEN;
        let at = if at < self.end { at } else { at - self.end + self.start };
        Self { cursor: self.cursor.plus(slots), at, ..self }
    }

    #[inline(always)]
    fn next(self) -> Self {
        self.plus(1)
    }

    /// Makes this a further slot of an entry, and gives the next.
    #[inline(always)]
    fn fill_further(self, half: &impl Memory, chunk: &[u8]) -> Self {
        half.store(self.at, self.cursor.0, Site::SlotRestamp);
        half.write(self.at + Slot::FURTHER_AT, chunk);
        self.next()
    }
}

/// The writing end of a FIFO.
#[derive(Debug)]
pub struct Producer<M> {
    halves: Halves<M>,
    tail: Place,
    /// Slots known to be free. There may be more.
    room: u32,
    size: u32,
    max_payload: usize,
}

impl<M: Memory> Producer<M> {
    /// The producer of the FIFO in our half, which has this `geometry`.
    pub fn new(halves: Halves<M>, geometry: Geometry) -> Self {
        let (size, max_payload) = (geometry.slots(), geometry.max_payload());
        Self { halves, tail: Place::first(geometry), room: size, size, max_payload }
    }

    /// The most payload in one entry.
    #[inline]
    pub fn max_payload(&self) -> usize {
        self.max_payload
    }

    /// Whether an entry with `len` bytes of payload can be pushed.
    #[inline(always)]
    pub fn has_room(&mut self, len: usize) -> Result<bool, ProtocolError> {
        let span = Slot::span(len as u16);
        Ok(self.room >= span || self.refresh_room()? >= span)
    }

    /// Whether the consumer has said that it has read everything.
    pub fn is_drained(&mut self) -> Result<bool, ProtocolError> {
        Ok(self.refresh_room()? == self.size)
    }

    /// Whether the next entry starts a lap.
    #[inline]
    pub fn is_at_first_slot(&self) -> bool {
        self.tail.at == self.tail.start
    }

    /// Asks early for the coming `slots`, as far as they are known to be free.
    #[inline(always)]
    pub fn prefetch(&self, slots: Range<u32>) {
        for slot in slots.start..slots.end.min(self.room) {
            self.halves.ours.prefetch(self.tail.plus(slot).at, Access::Write);
        }
    }

    #[cold]
    fn refresh_room(&mut self) -> Result<u32, ProtocolError> {
        let read = Cursor(self.halves.theirs.load(Geometry::PROGRESS_AT, Site::ProgressRead));
        let room = self.tail.cursor.room(read, self.size).filter(|&room| room >= self.room);
        self.room =
            room.ok_or(ProtocolError("a read cursor that went back, or past the last entry"))?;
        Ok(self.room)
    }

    /// Publishes an entry, for which [`has_room`](Self::has_room) must have been true.
    #[inline(always)]
    pub fn push(&mut self, form: Form, header: Header, payload: &[u8]) {
        debug_assert!(payload.len() <= self.max_payload);
        let (ours, first) = (&self.halves.ours, self.tail);
        let head = Head { form, len: payload.len() as u16, header };
        let (front, rest) = payload.split_at(payload.len().min(Slot::FIRST_LEN));

        // The consumer is polling the first slot, so that line is written last and all at once.
        let mut next = first.next();
        let (full, last) = rest.as_chunks::<{ Slot::FURTHER_LEN }>();
        for chunk in full {
            next = next.fill_further(ours, chunk);
        }
        if !last.is_empty() {
            next = next.fill_further(ours, last);
        }
        ours.write_array(first.at + Slot::HEAD_AT, head.encode());
        ours.write(first.at + Slot::FIRST_AT, front);
        ours.store(first.at, first.cursor.0, Site::SlotPublish);

        self.tail = next;
        self.room -= Slot::span(head.len);
    }
}

/// The reading end of a FIFO.
#[derive(Debug)]
pub struct Consumer<M> {
    halves: Halves<M>,
    head: Place,
    /// Slots read since progress was last published.
    unpublished: u32,
    lazy_limit: u32,
    max_payload: usize,
}

impl<M: Memory> Consumer<M> {
    /// The consumer of the FIFO in their half, which has this `geometry`. It publishes its progress
    /// about every `lazy_free` slots.
    pub fn new(halves: Halves<M>, geometry: Geometry, lazy_free: u32) -> Self {
        Self {
            halves,
            head: Place::first(geometry),
            unpublished: 0,
            lazy_limit: geometry.lazy_limit(lazy_free),
            max_payload: geometry.max_payload(),
        }
    }

    /// Asks early for the coming `slots`.
    #[inline(always)]
    pub fn prefetch(&self, slots: Range<u32>) {
        for slot in slots {
            self.halves.theirs.prefetch(self.head.plus(slot).at, Access::Read);
        }
    }

    /// How far ahead it may ask.
    #[inline(always)]
    pub fn max_ahead(&self) -> u32 {
        self.lazy_limit
    }

    /// Whether an entry is waiting.
    #[inline(always)]
    pub fn has_entry(&self) -> bool {
        self.halves.theirs.load(self.head.at, Site::SlotPoll) == self.head.cursor.0
    }

    /// The head of the next entry, if one is waiting.
    #[inline(always)]
    pub fn peek(&self) -> Result<Option<Head>, ProtocolError> {
        if !self.has_entry() {
            return Ok(None);
        }
        let head = self.head();
        self.is_sound(head)
            .then_some(Some(head))
            .ok_or(ProtocolError("an entry longer than its FIFO allows"))
    }

    /// What the entry that [is waiting](Self::has_entry) gives as its head.
    #[inline(always)]
    pub fn head(&self) -> Head {
        Head::decode(self.halves.theirs.read_array(self.head.at + Slot::HEAD_AT))
    }

    /// Whether the entry with this head can be read.
    #[inline(always)]
    pub fn is_sound(&self, head: Head) -> bool {
        head.is_one_slot() || usize::from(head.len) <= self.max_payload
    }

    /// Copies out the payload of the entry that was peeked. `into` has that payload's length.
    #[inline(always)]
    pub fn read(&self, into: &mut [u8]) {
        if into.len() <= Slot::FIRST_LEN {
            return self.halves.theirs.read(self.head.at + Slot::FIRST_AT, into);
        }
        let (front, rest) = into.split_at_mut(Slot::FIRST_LEN);
        let mut place = self.head;
        self.halves.theirs.read(place.at + Slot::FIRST_AT, front);
        let (full, last) = rest.as_chunks_mut::<{ Slot::FURTHER_LEN }>();
        for chunk in full {
            place = place.next();
            self.halves.theirs.read(place.at + Slot::FURTHER_AT, chunk);
        }
        if !last.is_empty() {
            self.halves.theirs.read(place.next().at + Slot::FURTHER_AT, last);
        }
    }

    /// All the payload that the first slot of that entry could hold.
    #[inline(always)]
    pub fn read_first_slot(&self) -> [u8; Slot::FIRST_LEN] {
        self.halves.theirs.read_array(self.head.at + Slot::FIRST_AT)
    }

    /// Moves past the entry that was peeked. Says whether that published progress.
    #[inline(always)]
    pub fn pop(&mut self, head: Head) -> bool {
        let span = Slot::span(head.len);
        self.head = self.head.plus(span);
        self.unpublished += span;
        self.unpublished >= self.lazy_limit && self.publish()
    }

    /// Hands back the slots that have been read. Says whether there were any.
    #[inline]
    pub fn publish(&mut self) -> bool {
        if self.unpublished == 0 {
            return false;
        }
        self.halves.ours.store(Geometry::PROGRESS_AT, self.head.cursor.0, Site::ProgressPublish);
        self.unpublished = 0;
        true
    }
}
