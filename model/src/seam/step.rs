//! What shmlink does at the seam, for a test that compares it with a model.

use shmlink::platform::{PostOutcome, Site};

/// Which fences a fence orders against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// Heavy ones.
    Light,
    /// Full and heavy ones.
    Full,
    /// All.
    Heavy,
}

/// An access to a shared word, a fence or a system call, with its outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// A word was read.
    Load(Site, u32),
    /// A word was written.
    Store(Site, u32),
    /// The store just before has published an entry, whose first slot holds these bytes.
    Entry(Vec<u8>),
    /// A fence was issued.
    Fence(Site, Fence),
    /// A sleep begins.
    Sleep,
    /// A call was put through.
    Dial,
    /// A call found no listener.
    DialAbsent,
    /// A call has to be tried again.
    DialBusy,
    /// This packet was offered to a wire.
    Post(Vec<u8>, PostOutcome),
    /// A ring was sent.
    Ring,
    /// A wire held this packet.
    FetchPacket(Vec<u8>),
    /// A wire held a ring.
    FetchRing,
    /// A wire had hung up.
    FetchHungUp,
    /// A wire held nothing.
    FetchEmpty,
    /// So many bytes were read from a peer's private memory.
    ReadPeer(usize),
    /// So many were written to it.
    WritePeer(usize),
}
