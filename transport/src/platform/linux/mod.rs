//! The production platform. All of the crate's `unsafe` code is in this folder, but for the few
//! calls in `link` that vouch for who is using a piece of memory.

mod board;
mod buffer;
mod cells;
mod cgroup;
mod cma;
mod copy;
mod fork;
mod handover;
mod host;
mod identity;
mod memory;
#[cfg(feature = "ucx")]
pub mod network;
#[cfg(target_arch = "x86_64")]
mod overwrite;
mod place;
mod poller;
mod process;
#[cfg(feature = "tokio")]
mod reactor;
mod segment;
mod socket;
#[cfg(target_arch = "x86_64")]
mod stream;
mod threads;
#[cfg(feature = "tracing")]
mod trace;
mod vfork;
mod warnings;

pub use buffer::MappedBuffer;
pub(crate) use copy::{copy_block, copy_bytes};
pub use host::{LinuxHost, set_simulating};
pub(crate) use host::{name_parent_as_ptracer, random};
pub use identity::trusted_peer;
pub use memory::Mapping;
pub use place::leave_packet;
pub use process::{Tether, inherited_socket, machine_id};

use super::error::cannot;
use super::{Seam, SystemError};

/// Real processes and real shared memory, on Linux 5.3 or later.
#[derive(Clone, Copy, Debug)]
pub enum Linux {}

// SAFETY: a segment is a memfd, and every mapping is a shared mapping of one range of it.
unsafe impl Seam for Linux {
    type Memory = Mapping;
    type Host = LinuxHost;
    type Threads = threads::StdThreads;
}
