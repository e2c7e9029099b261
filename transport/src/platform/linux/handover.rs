//! Keeps few descriptors in flight.
//!
//! A descriptor that has been sent counts against a limit until it is received, and all the
//! processes of a user share that count. A peer that is busy elsewhere can take long to receive. So
//! once a few packets wait with theirs, a sender only says which descriptors it has, and the peer
//! opens them through `/proc` when it gets there.
//!
//! ```text
//! sender                              receiver
//!   Offer, with their numbers   ──▶
//!                               ◀──     Taken, or Declined if it cannot open them
//!   the packet, with the descriptors only if they were declined
//! ```
//!
//! The packet comes last, so that it still arrives whole if its sender then dies. To the layers
//! above, the post is only refused for a while.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustix::fs::{self, Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use super::segment::Segment;

const MAGIC: &[u8; 4] = b"shmh";

/// The sockets of one endpoint on which descriptors may still wait.
#[derive(Default)]
pub(super) struct InFlight(Mutex<Vec<Weak<OwnedFd>>>);

impl InFlight {
    pub(super) fn add(&self, socket: &Arc<OwnedFd>) {
        let mut sockets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Peers that cannot take an offer go beyond the limit, and the newest say enough.
        let excess = (sockets.len() + 1).saturating_sub(Self::limit());
        sockets.drain(..excess);
        sockets.push(Arc::downgrade(socket));
    }

    pub(super) fn is_full(&self) -> bool {
        let (mut sockets, limit) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Self::limit());
        if sockets.len() >= limit {
            sockets.retain(|socket| socket.upgrade().is_some_and(|socket| has_unread(&socket)));
        }
        sockets.len() >= limit
    }

    /// In packets of four descriptors, so that 128 endpoints fit the kernel's limit.
    fn limit() -> usize {
        getrlimit(Resource::Nofile).current.map_or(64, |files| (files / 512).clamp(2, 64) as usize)
    }
}

/// Whether the other end has yet to receive something that was sent on `socket`.
fn has_unread(socket: &OwnedFd) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one integer.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) == 0 && bytes > 0 }
}

/// A segment, as its owner's `/proc/PID/fd` shows it.
#[derive(Clone, Copy)]
pub(super) struct Offered {
    number: u64,
    /// These two tell whether the number and the process id still mean what they did.
    device: u64,
    inode: u64,
}

#[allow(clippy::unnecessary_cast, reason = "the types differ among architectures")]
impl Offered {
    pub(super) fn of(Segment(file): &Segment) -> rustix::io::Result<Self> {
        let (number, stat) = (file.as_raw_fd() as u64, fs::fstat(file)?);
        Ok(Self { number, device: stat.st_dev as u64, inode: stat.st_ino as u64 })
    }

    pub(super) fn open(self, owner: libc::pid_t) -> Option<Segment> {
        let path = format!("/proc/{owner}/fd/{}", self.number);
        let is_it =
            |stat: fs::Stat| (stat.st_dev as u64, stat.st_ino as u64) == (self.device, self.inode);
        // Merely opening some other file could have an effect.
        let mode = Mode::from_raw_mode(fs::stat(&path).ok().filter(|&stat| is_it(stat))?.st_mode);
        let access = if mode.contains(Mode::WUSR) { OFlags::RDWR } else { OFlags::RDONLY };
        let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = fs::open(&path, flags, Mode::empty()).ok()?;
        fs::fstat(&file).is_ok_and(is_it).then_some(Segment(file))
    }
}

/// A packet that the two ends of a wire keep to themselves.
pub(super) enum Control {
    Offer(Vec<Offered>),
    Taken,
    Declined,
}

impl Control {
    pub(super) fn encode(&self) -> Vec<u8> {
        let (kind, offered): (u32, &[Offered]) = match self {
            Self::Offer(offered) => (1, offered),
            Self::Taken => (2, &[]),
            Self::Declined => (3, &[]),
        };
        let entries = offered.iter().flat_map(|one| [one.number, one.device, one.inode]);
        let head = [*MAGIC, kind.to_le_bytes()].into_iter().flatten();
        head.chain(entries.flat_map(u64::to_le_bytes)).collect()
    }

    pub(super) fn decode(packet: &[u8]) -> Option<Self> {
        let (kind, rest) = packet.strip_prefix(MAGIC)?.split_first_chunk()?;
        let offered = |entries: &[[u8; 8]; 3]| {
            let [number, device, inode] = entries.map(u64::from_le_bytes);
            Offered { number, device, inode }
        };
        Some(match u32::from_le_bytes(*kind) {
            1 => {
                Self::Offer(rest.as_chunks().0.as_chunks().0.iter().take(3).map(offered).collect())
            }
            2 => Self::Taken,
            3 => Self::Declined,
            _ => return None,
        })
    }
}

/// How this end's segments are to get across.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Outgoing {
    /// In the packet, unless too many are in flight.
    #[default]
    MayOffer,
    Offered,
    Taken,
    Declined,
}

/// One wire's part in all this. It has at most one offer in each direction.
#[derive(Default)]
pub(super) struct Handover {
    pub(super) outgoing: Outgoing,
    /// What the peer's offer has brought, once there has been one.
    pub(super) pulled: Option<Vec<Segment>>,
}
