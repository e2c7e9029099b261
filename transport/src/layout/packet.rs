//! The packets that set up a job and its links. They travel on a wire, not in shared memory.
//!
//! In every version, each starts with a magic number and the oldest and the newest version that its
//! sender speaks. That is all that two versions need to refuse each other by name.

use super::{Geometry, Reader, Writer};
use crate::Rank;
use crate::platform::{Cookie, MAX_PACKET_BYTES};

/// The version of the wire. It covers every byte that crosses between processes, also on a network.
pub const VERSION: u32 = 2;

/// The most frames of the reliable layer that any sender has unacknowledged, and so the most that a
/// receiver keeps.
pub const MAX_WINDOW: u32 = 256;

const MAGIC: u32 = u32::from_le_bytes(*b"shml");

/// A packet on a wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// A caller says who it is. This carries no descriptors, so an unanswered call holds none.
    Hello(Hello),
    /// One end's side of a link. Its half, its pool and its one-sided memory come with it, in that order.
    Greeting(Greeting),
    /// The end of the start-up barrier, once every rank has called.
    Go {
        /// Tells this run of the job from others of its name.
        instance: u64,
        /// Whether all links are to be made now.
        link_all: bool,
    },
    /// The call is turned down.
    Refusal(Refusal),
}

/// Who is calling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    /// What for.
    pub purpose: Purpose,
    /// The caller's rank in its job.
    pub rank: Rank,
    /// The size of the caller's job.
    pub size: u32,
    /// The run of the caller's job, or 0 before the start-up barrier. In a call to a dynamic peer it
    /// is a number for the link, by which `shmlink status` pairs its two ends.
    pub instance: u64,
}

/// What a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To be counted present.
    StartUp,
    /// A link between two ranks of one job.
    Member,
    /// A link between unrelated processes.
    Dynamic,
}

/// Why a call was turned down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The job has this other size.
    Size(u32),
    /// The listener has as many peers as its settings allow.
    Full,
    /// The listener cannot link with this caller, now or later.
    Unwilling,
    /// The sender lacks something that the link needs, and this is the `errno`. It can also follow
    /// a greeting.
    Short(i32),
}

/// One end's side of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The shape of its half.
    pub geometry: Geometry,
    /// Whether it has heavy fences.
    pub has_heavy_fence: bool,
    /// What its endpoint accepts.
    pub terms: Terms,
    /// Its cookie. There is none for a reader that cannot hold the address.
    pub cookie: Cookie,
}

/// What an endpoint accepts from each peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The longest message.
    pub max_message_bytes: u64,
    /// The credit that a sender starts with.
    pub credit_bytes: u64,
    /// Whether it asks for the reliable layer.
    pub is_reliable: bool,
    /// How many messages may be [ready to send](super::Kind::READY_TO_SEND).
    pub max_announced: u32,
}

/// The notice of a rank that cannot start. A reader that does not know it sees a refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Abort {
    /// The rank.
    pub rank: Rank,
    /// What went wrong, for people. It is cut to fit the packet.
    pub reason: String,
}

impl Abort {
    /// The packet's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Packet::Refusal(Refusal::Unwilling).encode();
        bytes.extend(self.rank.0.to_le_bytes().iter().chain(self.reason.as_bytes()));
        bytes.truncate(MAX_PACKET_BYTES);
        bytes
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let refusal = Packet::Refusal(Refusal::Unwilling);
        let rest =
            bytes.get(refusal.encode().len()..).filter(|_| Packet::decode(bytes) == Ok(refusal));
        let mut from = Reader(rest?);
        Some(Self {
            rank: Rank(from.word()?),
            reason: String::from_utf8_lossy(from.0).into_owned(),
        })
    }
}

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadPacket {
    /// The sender speaks these versions, and not just [`VERSION`].
    Versions {
        /// Its oldest.
        oldest: u32,
        /// Its newest.
        newest: u32,
    },
    /// No version of shmlink sends this.
    Malformed,
}

impl BadPacket {
    /// Refuses a sender that names any version but this build's.
    pub(crate) fn check_versions(oldest: u32, newest: u32) -> Result<(), Self> {
        match (oldest, newest) {
            (VERSION, VERSION) => Ok(()),
            _ => Err(Self::Versions { oldest, newest }),
        }
    }
}

impl Packet {
    /// The packet's bytes.
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = vec![0; MAX_PACKET_BYTES];
        let to = Writer::new(&mut bytes).word(MAGIC).word(VERSION).word(VERSION);
        let len = match self {
            Self::Hello(Hello { purpose, rank, size, instance }) => {
                to.word(1).word(purpose as u32).word(rank.0).word(size).wide(instance)
            }
            Self::Greeting(Greeting { geometry, has_heavy_fence, terms, cookie }) => to
                .word(2)
                .word(geometry.slots())
                .word(geometry.tickets())
                .word(has_heavy_fence.into())
                .wide(terms.max_message_bytes)
                .wide(terms.credit_bytes)
                .word(terms.is_reliable.into())
                .wide(cookie.address as u64)
                .wide(cookie.value)
                .word(terms.max_announced),
            Self::Go { instance, link_all } => to.word(3).wide(instance).word(link_all.into()),
            Self::Refusal(Refusal::Size(size)) => to.word(4).word(0).word(size),
            Self::Refusal(Refusal::Full) => to.word(4).word(1),
            Self::Refusal(Refusal::Unwilling) => to.word(4).word(2),
            Self::Refusal(Refusal::Short(code)) => to.word(4).word(3).word(code.cast_unsigned()),
        }
        .written();
        bytes.truncate(len);
        bytes
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self, BadPacket> {
        let mut from = Reader(bytes);
        let (Some(MAGIC), Some(oldest), Some(newest)) = (from.word(), from.word(), from.word())
        else {
            return Err(BadPacket::Malformed);
        };
        BadPacket::check_versions(oldest, newest)?;
        Self::decode_rest(&mut from).ok_or(BadPacket::Malformed)
    }

    fn decode_rest(from: &mut Reader<'_>) -> Option<Self> {
        const PURPOSES: [Purpose; 3] = [Purpose::StartUp, Purpose::Member, Purpose::Dynamic];
        Some(match from.word()? {
            1 => Self::Hello(Hello {
                purpose: *PURPOSES.get(from.word()? as usize)?,
                rank: Rank(from.word()?),
                size: from.word()?,
                instance: from.wide()?,
            }),
            2 => {
                let geometry = Geometry::new(from.word()?, from.word()?)?;
                let has_heavy_fence = from.word()? & 1 != 0;
                let (max_message_bytes, credit_bytes) = (from.wide()?, from.wide()?);
                let is_reliable = from.word()? & 1 != 0;
                let cookie = match (from.wide(), from.wide()?) {
                    (Some(address), value) => Cookie { address, value },
                    (None, _) => Cookie::default(),
                };
                let max_announced = from.word()?;
                let terms = Terms { max_message_bytes, credit_bytes, is_reliable, max_announced };
                Self::Greeting(Greeting { geometry, has_heavy_fence, terms, cookie })
            }
            3 => Self::Go { instance: from.wide()?, link_all: from.word()? & 1 != 0 },
            4 => Self::Refusal(match from.word()? {
                0 => Refusal::Size(from.word()?),
                1 => Refusal::Full,
                3 => Refusal::Short(from.word()?.cast_signed()),
                _ => Refusal::Unwilling,
            }),
            _ => return None,
        })
    }
}
