//! The production platform. All of the crate's `unsafe` code is in this folder.

mod cells;
mod fork;
mod host;
mod memory;
mod poller;
mod process;
mod segment;
mod socket;
mod threads;

use std::io;

use rustix::io::Errno;

pub use host::LinuxHost;
pub use memory::{MappedBuffer, Mapping};
pub use process::{Tether, inherited_socket, machine_id};

use super::{Platform, Seam, SystemError};

/// Real processes and real shared memory, on Linux 5.3 or later.
#[derive(Clone, Copy, Debug)]
pub enum Linux {}

// SAFETY: a segment is a memfd, and every mapping is a shared mapping of one range of it.
unsafe impl Seam for Linux {
    type Memory = Mapping;
    type Host = LinuxHost;
    type Threads = threads::StdThreads;
}

impl Platform for Linux {}

/// For `map_err`: says what the failed call was for.
fn cannot<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> SystemError {
    move |error| {
        let code = error.into().raw_os_error();
        SystemError::new(action, code.unwrap_or(Errno::INVAL.raw_os_error()))
    }
}
