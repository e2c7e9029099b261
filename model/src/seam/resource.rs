//! What the system can refuse.

use std::fmt;

/// Something that the system can refuse a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// A new segment of shared memory.
    Segment,
    /// Memory to back a segment.
    Memory,
    /// A mapping of a segment.
    Mapping,
    /// A connection to another rank.
    Link,
    /// A copy to or from another rank's private memory.
    Copy,
    /// The way to a rank on another machine: a call fails, or a link loses the packets on it and ends.
    Network,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Segment => "a segment",
            Self::Memory => "memory",
            Self::Mapping => "a mapping",
            Self::Link => "a connection",
            Self::Copy => "a copy between processes",
            Self::Network => "the network",
        })
    }
}
