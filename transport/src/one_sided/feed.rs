//! A feed of the latest frames: a ring in the publisher's memory, which subscribers only read.
//!
//! ```text
//! publisher                          subscriber
//!   fence            (PutFence)        get the count   (GetFence)
//!   put frame k in its slot            get frame k     (GetFence)
//!   fence            (PutFence)        get the count again
//!   put the count k + 1
//! ```
//!
//! Whoever has seen any byte of frame *k* also sees a count of at least *k*. So the second count
//! tells whether the publisher had begun to overwrite the frame, which then counts as skipped. The
//! publisher reads nothing, and so cannot be held up. If it dies, it was writing to a spare slot.
//!
//! A ring is given back once its feed has been dropped and no rank that was invited has a link. Such
//! a rank may still be alive, so a count holds only if the ring's *mark* is found after it. The
//! publisher clears that, and fences, before the memory has another use.

use std::fmt;
use std::time::Duration;

use crate::client::{Engine, Retired, Retiring};
use crate::element::{decode_array, encode};
use crate::engine::Deadline;
use crate::job::Owner;
use crate::link::Cells;
use crate::platform::LINE_BYTES;
use crate::{Endpoint, Error, Linux, Message, Platform, Rank, Tag};

/// Starts an invitation.
const MAGIC: u64 = u64::from_le_bytes(*b"shm feed");
/// One is being written, and the other gives a reader of the newest frame time to copy it.
const SPARE_SLOTS: u32 = 2;
const MAX_KEPT: u32 = 1 << 16;
const COUNT: usize = 0;
const MARK: usize = 1;

/// The mark of the ring with this number, which is neither zero nor likely to be a program's value.
fn mark_of(number: u32) -> u32 {
    number.wrapping_mul(0x9e37_79b9)
}

/// The count of frames and the mark in a line of their own, the length of each slot's frame, and then the slots.
#[derive(Clone, Copy, Debug)]
struct Shape {
    kept: u32,
    max_len: u32,
}

impl Shape {
    fn slots(self) -> u32 {
        self.kept + SPARE_SLOTS
    }

    /// Frames are counted modulo this, so that the count wraps with the ring.
    fn modulus(self) -> u32 {
        u32::MAX / self.slots() * self.slots()
    }

    fn plus(self, frame: u32, more: u32) -> u32 {
        ((u64::from(frame) + u64::from(more)) % u64::from(self.modulus())) as u32
    }

    /// How many frames there are from `frame` up to `count`.
    fn since(self, frame: u32, count: u32) -> u32 {
        self.plus(count, self.modulus() - frame)
    }

    /// The index of the word that holds the length of `frame`.
    fn len_at(self, frame: u32) -> usize {
        LINE_BYTES / 4 + (frame % self.slots()) as usize
    }

    fn slot_at(self, slot: u32) -> u64 {
        let whole_lines = |len: u64| len.next_multiple_of(LINE_BYTES as u64);
        let head = LINE_BYTES as u64 + 4 * u64::from(self.slots());
        whole_lines(head) + u64::from(slot) * whole_lines(self.max_len.into())
    }

    fn bytes_at(self, frame: u32) -> usize {
        self.slot_at(frame % self.slots()) as usize
    }

    /// A length that this process cannot hold becomes one that it cannot map.
    fn len_bytes(self) -> usize {
        usize::try_from(self.slot_at(self.slots())).unwrap_or(usize::MAX)
    }
}

/// The publishing end of a feed, which keeps only its latest frames and never waits.
///
/// A subscriber that lags skips the older frames, and is told how many. One that is stopped costs
/// the publisher nothing. The feed's memory counts against `max_heap_memory`. Its last frames can be
/// read after it has been dropped, so that memory is free again only once its subscribers have left.
///
/// ```no_run
/// use shmlink::{Endpoint, Feed, Rank, Subscription, Tag};
///
/// let mut endpoint = Endpoint::init()?;
/// if endpoint.rank() == Rank(0) {
///     let mut feed = Feed::new(&mut endpoint, 2, 1024)?; // the latest 2, of up to 1 KiB each
///     feed.invite(&mut endpoint, Rank(1), Tag(0))?;
///     (0..100).try_for_each(|value| feed.publish(&mut endpoint, &[value; 1024]))?;
/// } else {
///     let invitation = endpoint.recv(Rank(0), Tag(0))?;
///     let mut subscription = Subscription::open(&mut endpoint, &invitation)?;
///     let mut frame = [0; 1024];
///     let got = subscription.next(&mut endpoint, &mut frame)?;
///     println!("frame {}, after {} that were skipped", frame[0], got.skipped);
/// }
/// endpoint.barrier()?;
/// # Ok::<(), shmlink::Error>(())
/// ```
pub struct Feed<P: Platform = Linux> {
    owner: Owner,
    cells: Cells<P::Memory>,
    number: u32,
    offset: u64,
    shape: Shape,
    count: u32,
    subscribers: Vec<Rank>,
    retiring: Retiring<P::Memory>,
}

fn needs_shared_memory() -> Error {
    let why = "a feed needs plain shared memory between two ranks, and so `reliable` off";
    Error::InvalidArgument(why.to_owned())
}

impl<P: Platform> Feed<P> {
    /// A feed that keeps the latest `kept` frames, each of up to `max_len` bytes.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] unless it keeps 1 to 65,536 frames of less than 4 GiB and
    /// `reliable` is off, [`Error::TooLong`] beyond `max_heap_memory`, and [`Error::System`].
    pub fn new(endpoint: &mut Endpoint<P>, kept: u32, max_len: usize) -> Result<Self, Error> {
        endpoint.engine.enter()?;
        let (1..=MAX_KEPT, Ok(max_len)) = (kept, u32::try_from(max_len)) else {
            let why = format!("a feed keeps 1 to {MAX_KEPT} frames of less than 4 GiB each");
            return Err(Error::InvalidArgument(why));
        };
        endpoint.engine.routes.bare().ok_or_else(needs_shared_memory)?;
        let (number, shape) =
            (endpoint.engine.client.windows.free_number(), Shape { kept, max_len });
        let (cells, offset) = endpoint.open_window::<u8>(number, shape.len_bytes())?;
        let (owner, offset) = (endpoint.engine.owner, offset.ok_or_else(needs_shared_memory)?);
        cells.put(MARK, &[mark_of(number)]);
        let (subscribers, retiring) = (Vec::new(), endpoint.engine.client.retiring.clone());
        Ok(Self { owner, cells, number, offset, shape, count: 0, subscribers, retiring })
    }

    /// Sends `to` the message with which it [opens](Subscription::open) a subscription. That starts
    /// with the next frame. This never waits: the message goes out like that of an
    /// [`isend`](Endpoint::isend).
    ///
    /// # Errors
    ///
    /// Those of `isend`.
    pub fn invite(&mut self, endpoint: &mut Endpoint<P>, to: Rank, tag: Tag) -> Result<(), Error> {
        self.owner.check(endpoint.engine.owner)?;
        let Shape { kept, max_len } = self.shape;
        let [kept, max_len, count, mark] =
            [kept, max_len, self.count, mark_of(self.number)].map(u64::from);
        endpoint.isend(to, tag, encode(&[MAGIC, self.offset, kept, max_len, count, mark]))?;
        self.subscribers.retain(|&rank| rank != to && endpoint.engine.route(rank).is_ok());
        self.subscribers.push(to);
        Ok(())
    }

    /// Copies `frame` into the feed, in place of the oldest, and wakes the subscribers that sleep.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] if it is longer than the feed's frames may be.
    pub fn publish(&mut self, endpoint: &mut Endpoint<P>, frame: &[u8]) -> Result<(), Error> {
        self.owner.check(endpoint.engine.owner)?;
        endpoint.engine.enter()?;
        let (len, max_len) = (frame.len(), self.shape.max_len);
        if len > max_len as usize {
            let why = format!("a frame of {len} bytes does not fit a feed of {max_len}");
            return Err(Error::InvalidArgument(why));
        }
        Cells::<P::Memory>::fence();
        self.cells.put(self.shape.len_at(self.count), &[len as u32]);
        self.cells.put(self.shape.bytes_at(self.count), frame);
        Cells::<P::Memory>::fence();
        self.count = self.shape.plus(self.count, 1);
        self.cells.put(COUNT, &[self.count]);
        let mesh = endpoint.engine.routes.bare().ok_or_else(needs_shared_memory)?;
        for &subscriber in &self.subscribers {
            mesh.live_link(subscriber).into_iter().for_each(|link| link.tell_of_cells());
        }
        Ok(())
    }
}

impl<P: Platform> Drop for Feed<P> {
    fn drop(&mut self) {
        let (cells, readers) = (self.cells.clone(), std::mem::take(&mut self.subscribers));
        self.retiring.add(Retired { number: self.number, cells, mark_at: MARK, readers });
    }
}

/// What [`Subscription::next`] has copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Its length in bytes.
    pub len: usize,
    /// How many frames were published between the last one that was read and this one.
    pub skipped: u32,
}

/// The reading end of a [`Feed`].
pub struct Subscription<P: Platform = Linux> {
    owner: Owner,
    publisher: Rank,
    cells: Cells<P::Memory>,
    shape: Shape,
    mark: u32,
    /// The frame after the last that was read.
    next: u32,
}

impl<P: Platform> Subscription<P> {
    /// Subscribes by the message that [`Feed::invite`] has sent.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] for any other message, or one that came from this rank or with
    /// `reliable` on; [`Error::PeerGone`] and [`Error::System`].
    pub fn open(endpoint: &mut Endpoint<P>, invitation: &Message) -> Result<Self, Error> {
        endpoint.engine.enter()?;
        let read = |[magic, offset, words @ ..]: [u64; 6]| {
            let [kept, max_len, next, mark] = words.map(|word| u32::try_from(word).ok());
            let kept = kept.filter(|kept| (1..=MAX_KEPT).contains(kept))?;
            let shape = Shape { kept, max_len: max_len? };
            (magic == MAGIC && next? < shape.modulus()).then_some((offset, shape, next?, mark?))
        };
        let Some((offset, shape, next, mark)) = decode_array(invitation).and_then(read) else {
            return Err(Error::InvalidArgument(
                "this message is no invitation to a feed".to_owned(),
            ));
        };
        let publisher = invitation.reply_to().peer;
        let cells = endpoint.map_window(publisher, offset, shape.len_bytes())?;
        let (owner, cells) = (endpoint.engine.owner, cells.ok_or_else(needs_shared_memory)?);
        Ok(Self { owner, publisher, cells, shape, mark, next })
    }

    /// The length that a buffer needs for every frame.
    pub fn max_len(&self) -> usize {
        self.shape.max_len as usize
    }

    /// Waits for a frame that has not been read, and copies the oldest that the feed still keeps to
    /// the start of `buffer`. If the publisher overtakes the copy, it goes on with the newest.
    ///
    /// # Errors
    ///
    /// [`Error::PeerGone`] once the publisher has left and its last frames have been read, and
    /// [`Error::BufferTooSmall`] unless `buffer` has [`max_len`](Self::max_len).
    pub fn next(&mut self, endpoint: &mut Endpoint<P>, buffer: &mut [u8]) -> Result<Frame, Error> {
        self.next_by(endpoint, buffer, Deadline::Never)
    }

    /// Like [`next`](Self::next), but waits for at most `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`].
    pub fn next_timeout(
        &mut self,
        endpoint: &mut Endpoint<P>,
        buffer: &mut [u8],
        timeout: Duration,
    ) -> Result<Frame, Error> {
        self.next_by(endpoint, buffer, Deadline::After(timeout))
    }

    fn next_by(
        &mut self,
        endpoint: &mut Endpoint<P>,
        buffer: &mut [u8],
        mut deadline: Deadline,
    ) -> Result<Frame, Error> {
        self.owner.check(endpoint.engine.owner)?;
        endpoint.engine.enter()?;
        let (needed, available) = (self.max_len(), buffer.len());
        let buffer = buffer.get_mut(..needed).ok_or(Error::BufferTooSmall { needed, available })?;
        let (shape, until, mut window) =
            (self.shape, deadline.start(endpoint.now()), self.shape.kept);
        loop {
            let unread = || Some(shape.since(self.next, self.count()?)).filter(|&n| n > 0);
            let is_there = |engine: &mut Engine<_>| engine.route(self.publisher).map(drop);
            let skipped =
                endpoint.await_cells(is_there, false, deadline, unread)?.saturating_sub(window);
            let frame = shape.plus(self.next, skipped);
            if let Some(len) = self.read(frame, buffer) {
                self.next = shape.plus(frame, 1);
                return Ok(Frame { len, skipped });
            }
            if std::mem::replace(&mut window, 1) == 1 && endpoint.now() >= until {
                return Err(Error::Timeout);
            }
        }
    }

    /// How many frames have been published, unless the ring has been given back.
    fn count(&self) -> Option<u32> {
        let count = self.cells.load(COUNT);
        (self.cells.load::<u32>(MARK) == self.mark).then_some(count)
    }

    /// Copies a frame that has been published, and gives its length unless it was being overwritten.
    fn read(&self, frame: u32, buffer: &mut [u8]) -> Option<usize> {
        let Self { cells, shape, .. } = self;
        let len = (cells.load::<u32>(shape.len_at(frame)) as usize).min(buffer.len());
        cells.get(shape.bytes_at(frame), &mut buffer[..len]);
        (shape.since(frame, self.count()?) < shape.slots()).then_some(len)
    }
}

impl<P: Platform> fmt::Debug for Feed<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("subscribers", &self.subscribers).finish_non_exhaustive()
    }
}

impl<P: Platform> fmt::Debug for Subscription<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("publisher", &self.publisher).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn the_count_the_lengths_and_each_slot_start_their_own_cache_lines() {
        let shape = Shape { kept: 30, max_len: 65 };
        assert_eq!([0, 31, 32].map(|frame| 4 * shape.len_at(frame)), [64, 188, 64]);
        assert_eq!([0, 1].map(|frame| shape.bytes_at(frame)), [192, 320]);
        assert_eq!(shape.len_bytes(), 192 + 32 * 128);
    }

    #[test]
    fn the_count_wraps_where_the_ring_does() {
        let shape = Shape { kept: 5, max_len: 1 };
        let last = shape.modulus() - 1;
        assert_eq!((shape.plus(last, 1), shape.since(last, 2)), (0, 3));
        assert_eq!(shape.bytes_at(last), shape.slot_at(6) as usize);
    }
}
