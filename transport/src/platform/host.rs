//! The operating system, as the protocol sees it.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use super::{Access, Address, Board, Buffer, Instant, Memory, Note, Site, SystemError, Wait};
use crate::Rank;

/// The length of a huge page, where a page has 4 KiB.
pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The longest packet that a wire carries. A longer one arrives cut to this length.
pub const MAX_PACKET_BYTES: usize = 256;

/// Stands for a wire or a listener in [`Host::events`]. A host never gives one out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u64);

/// What a pull from a peer's private memory has done to its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pulled {
    /// It has filled it with the peer's bytes.
    All,
    /// It has failed, and has written nothing.
    Nothing,
    /// It has failed, and may have written.
    Spoilt,
}

/// A random value in a process's private memory. A peer that can read it back at that address can
/// copy from that process, and knows that it has the right one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cookie {
    /// Where the value lies, as little-endian bytes. 0 means that there is none.
    pub address: usize,
    /// What lies there.
    pub value: u64,
}

/// The outcome of [`Host::dial`].
#[derive(Debug)]
pub enum Dialed<W> {
    /// Packets can be posted at once, and wait until the listener accepts.
    Connected(Key, W),
    /// No live process of this user listens there.
    Absent,
    /// The listener has too many callers waiting. Try again later.
    Busy,
}

/// The outcome of [`Host::post`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostOutcome {
    /// The packet and its segments can be fetched, even if this process now dies.
    Sent,
    /// The system holds too many packets or segments. Try again later: no event will say when.
    /// A packet without segments meets this only behind others that have not been fetched.
    Busy,
    /// The other end must first do its part. Try again after the next event on the wire. Only a
    /// packet with segments meets this.
    Awaited,
    /// The other end is closed. What it posted before can still be fetched.
    HungUp,
}

/// The outcome of [`Host::fetch`].
#[derive(Debug)]
pub enum Fetched<S> {
    /// The oldest packet, and the segments that came with it.
    Packet(Vec<u8>, Vec<S>),
    /// The other end called [`Host::ring`].
    Ring,
    /// Nothing for now.
    Empty,
    /// Nothing, ever again: the other end dropped the wire, or its process is dead. Everything that
    /// process wrote to shared memory before is visible.
    HungUp,
}

/// One endpoint's handle on the operating system. Clones share their events.
///
/// Only [`sleep`](Self::sleep) blocks.
pub trait Host: Clone + Send + Sync + 'static {
    /// What [`map`](Self::map) makes.
    type Memory: Memory;
    /// What [`map_buffer`](Self::map_buffer) makes.
    type Buffer: Buffer;
    /// Shared memory that can grow and be handed over. It lasts while anyone holds or maps it.
    type Segment: Send + Sync + 'static;
    /// Holds an [`Address`] until it is dropped.
    type Listener: Send + 'static;
    /// An ordered, two-way connection to another process. Dropping it hangs up.
    type Wire: Send + Sync + 'static;

    /// How many looks at shared memory are worth taking between two looks at the clock.
    const POLLS_PER_CLOCK: u32;

    /// The time on a clock that never goes back.
    fn now(&self) -> Instant;

    /// A number that no other process is likely to draw.
    fn nonce(&self) -> u64;

    /// Whether this process is a forked copy of the one that made the host.
    fn is_forked(&self) -> bool;

    /// Marks one fruitless turn of a spin loop.
    fn relax(&self);

    /// Comes between two looks that are too close for [`relax`](Self::relax). It has no effect but on speed.
    #[inline(always)]
    fn hesitate(&self) {}

    /// Lets another process have this core, if one wants it.
    fn yield_core(&self);

    /// Whether so many processes like this one would be more than the cores that they may use.
    fn is_crowded_by(&self, _processes: usize) -> bool {
        false
    }

    /// Whether so many could all keep a core busy, and stay within any quota.
    fn has_core_for_each(&self, _processes: usize) -> bool {
        true
    }

    /// Blocks until there are [`events`](Self::events), the [`waker`](Self::waker) has been woken
    /// since `events` was last called, or `until` has come. It may return early for no reason.
    fn sleep(&self, until: Instant);

    /// Ends a [`sleep`](Self::sleep), from any thread.
    fn waker(&self) -> Waker;

    /// Appends the keys of the wires and listeners on which something has happened. Each change
    /// is reported once, so fetch or accept until nothing is left. A key may be stale.
    fn events(&self, keys: &mut Vec<Key>);

    /// Whether this process can both issue heavy fences and rely on light ones.
    fn has_heavy_fence(&self) -> bool;

    /// A fence that also orders against [`Memory::light_fence`] in every other process, provided
    /// that both [have heavy fences](Self::has_heavy_fence).
    fn heavy_fence(&self, site: Site);

    /// Makes an empty segment.
    fn create(&self) -> Result<Self::Segment, SystemError>;

    /// Makes a segment of `len` bytes that can be written only through the mapping that comes with it.
    fn create_sealed(&self, len: usize) -> Result<(Self::Segment, Self::Memory), SystemError> {
        let segment = self.create()?;
        self.reserve(&segment, 0, len)?;
        let memory = self.map(&segment, 0, len, Access::Write)?;
        Ok((segment, memory.expect("the segment holds what was just reserved")))
    }

    /// A second handle on a segment, through which it can only be read.
    fn read_only(&self, segment: &Self::Segment) -> Result<Self::Segment, SystemError>;

    /// Grows the segment to hold a range that nobody is using. The range then has no memory, and
    /// nothing remains of what it held or of the roles that its bytes had.
    ///
    /// # Safety
    ///
    /// As for [`release`](Self::release).
    unsafe fn allot(
        &self,
        segment: &Self::Segment,
        offset: u64,
        len: usize,
    ) -> Result<(), SystemError>;

    /// Backs a range with zeroed memory where it has none, and grows the segment to hold it.
    fn reserve(&self, segment: &Self::Segment, offset: u64, len: usize) -> Result<(), SystemError>;

    /// Gives a range's memory back, up to the end of its last page. Mappings stay valid, and read zeros.
    ///
    /// # Safety
    ///
    /// No slice of a [`Buffer`] or of a [view](Memory::view) covers any of the pages of the range.
    unsafe fn release(&self, segment: &Self::Segment, offset: u64, len: usize);

    /// Copies payload out of a range that the segment holds, with no mapping.
    fn read(
        &self,
        segment: &Self::Segment,
        offset: u64,
        into: &mut [u8],
    ) -> Result<(), SystemError>;

    /// Maps a range. `None` means that the segment does not hold it, or could later cease to.
    fn map(
        &self,
        segment: &Self::Segment,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<Option<Self::Memory>, SystemError>;

    /// Maps a reserved range of this process's own segment, to be used in place.
    ///
    /// # Safety
    ///
    /// While the buffer lives, nothing else writes to the range. While a slice from
    /// [`Buffer::bytes_mut`] lives, nothing else reads it either.
    unsafe fn map_buffer(
        &self,
        segment: &Self::Segment,
        offset: u64,
        len: usize,
    ) -> Result<Self::Buffer, SystemError>;

    /// Starts to listen. `None` means that another listener holds the address.
    fn listen(&self, address: &Address) -> Result<Option<(Key, Self::Listener)>, SystemError>;

    /// Takes the next caller, if there is one. Other users' calls are turned away unseen.
    fn accept(&self, listener: &Self::Listener) -> Result<Option<(Key, Self::Wire)>, SystemError>;

    /// Calls a listener.
    fn dial(&self, address: &Address) -> Result<Dialed<Self::Wire>, SystemError>;

    /// Says, for people, who has an address on which this process could not listen.
    fn holder_of(&self, _address: &Address) -> String {
        "another endpoint listens on it".to_owned()
    }

    /// Tells the user what keeps this process from meeting the listener at `address`.
    fn report_unmet(&self, _address: &Address) {}

    /// Sends a packet of at least two bytes, with up to three segments.
    fn post(
        &self,
        wire: &Self::Wire,
        packet: &[u8],
        segments: &[&Self::Segment],
    ) -> Result<PostOutcome, SystemError>;

    /// Causes an event at the other end, which then sees all that this thread wrote before.
    /// Rings that have not been fetched may merge.
    fn ring(&self, wire: &Self::Wire);

    /// Takes what arrived next.
    fn fetch(&self, wire: &Self::Wire) -> Result<Fetched<Self::Segment>, SystemError>;

    /// This process's cookie. A host without cross-memory attach has none.
    fn cookie(&self) -> Cookie {
        Cookie::default()
    }

    /// The address at which peers can read `bytes`, until it is [concealed](Self::conceal).
    fn expose(&self, _bytes: &[u8]) -> usize {
        0
    }

    /// Asks for huge pages under these addresses, which are multiples of [`HUGE_PAGE_BYTES`].
    /// It changes no byte.
    fn prefer_huge_pages(&self, _addresses: Range<usize>) {}

    /// The address at which a peer can write to `bytes`, until it is [concealed](Self::conceal).
    /// This process leaves them alone meanwhile. With 0, no peer can.
    fn expose_mut(&self, _bytes: &mut [u8]) -> usize {
        0
    }

    /// Ends an exposure. `written` are the bytes that were exposed for writing, or else empty, and
    /// from here on hold what the peer wrote. A later read by a peer fails or gives any bytes, and
    /// a later write is a bug.
    fn conceal(&self, _address: usize, _written: &mut [u8]) {}

    /// Whether the process at the other end still has its process id.
    fn is_peer_alive(&self, _wire: &Self::Wire) -> bool {
        false
    }

    /// Copies into the private memory of the process at the other end. Says whether all of `from`
    /// went. Nothing is written to a program that does not have this cookie.
    ///
    /// # Safety
    ///
    /// That process, which may be this one, has [exposed](Self::expose_mut) the range for writing, and
    /// has not concealed it.
    unsafe fn write_peer(&self, _: &Self::Wire, _: Cookie, _address: usize, _from: &[u8]) -> bool {
        false
    }

    /// Copies from the private memory of the process at the other end. Says whether all of `into`
    /// was filled.
    fn read_peer(&self, _wire: &Self::Wire, _address: usize, _into: &mut [u8]) -> bool {
        false
    }

    /// The same from a program that has this cookie. A system that can read both in one call should,
    /// since a permission that is withdrawn then never spoils the buffer.
    fn pull_peer(
        &self,
        wire: &Self::Wire,
        cookie: Cookie,
        address: usize,
        into: &mut [u8],
    ) -> Pulled {
        let mut found = [0; 8];
        if !self.read_peer(wire, address, into) {
            return Pulled::Nothing;
        }
        let is_read = self.read_peer(wire, cookie.address, &mut found);
        if is_read && found == cookie.value.to_le_bytes() { Pulled::All } else { Pulled::Spoilt }
    }

    /// The id of the process at the other end, or 0. It is only ever shown.
    fn peer_pid(&self, _wire: &Self::Wire) -> u32 {
        0
    }

    /// Where the endpoint shows its state. It has no effect on the protocol.
    fn board(&self) -> &Board {
        Board::none()
    }

    /// Tells whoever is watching that a rare path ran. It has no effect on the protocol.
    #[inline(always)]
    fn note(&self, _note: Note) {}

    /// Likewise of every message, which only a simulator can afford to hear of.
    #[inline(always)]
    fn trace(&self, _passage: super::Passage) {}

    /// Tells a simulator which process the endpoint calls `peer`: the one at the other end of `wire`.
    #[inline(always)]
    fn trace_link(&self, _peer: Rank, _wire: &Self::Wire) {}

    /// Tells a simulator what the calling thread or task waits for, until the result is dropped.
    #[inline(always)]
    fn trace_wait(&self, _wait: Wait) -> Option<Arc<()>> {
        None
    }
}
