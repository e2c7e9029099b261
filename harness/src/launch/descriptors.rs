//! Room for the descriptors that ranks need.

use std::io;

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::program::MAX_RANKS;
use crate::console::Stream;

/// A PMI socket, two pipes, a pidfd and a tether.
const PER_RANK: u64 = 5;
/// The launcher's own, and those of the ranks that are being started.
const SPARE: u64 = 64;

/// Raises the limit on descriptors to what `ranks` ranks need, here and among themselves.
///
/// It also grows the kernel's table of them in one step, which is best done before the first
/// thread starts. From then on each doubling waits for an RCU grace period, of 10 ms or so.
pub(super) fn make_room(ranks: u64) -> io::Result<()> {
    let needed = ranks * PER_RANK + SPARE;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if ranks > MAX_RANKS.into() {
        return Err(io::Error::other(format!(
            "{ranks} ranks are more than the {MAX_RANKS} allowed"
        )));
    }
    if let Some(most) = maximum.filter(|&most| most < needed) {
        let text = format!("{ranks} ranks need {needed} descriptors, and `ulimit -Hn` is {most}");
        return Err(io::Error::other(text));
    }
    let current = current.map(|current| current.max(needed));
    setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
    // If this fails, the table grows on demand.
    let _ = fcntl_dupfd_cloexec(Stream::Err, needed as i32 - 1);
    Ok(())
}
