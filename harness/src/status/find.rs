//! Finds this user's boards among the descriptors in `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use rustix::process::geteuid;
use shmlink::platform::record::MODE;

use super::board::Board;
use crate::stat::Stat;

const MEMFD: &str = "/memfd:shmlink (deleted)";
/// Twice what the most peers take.
const MAX_BOARD_BYTES: u64 = 32 << 20;

/// A live process.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Process {
    pub(super) pid: u32,
    /// Its id in its own PID namespace.
    pub(super) inner_pid: u32,
    /// By a signal, or in a debugger.
    pub(super) is_stopped: bool,
}

impl Process {
    pub(super) fn of(pid: u32) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let state = field("State:").filter(|state| !state.starts_with(['Z', 'X']))?;
        let inner =
            field("NSpid:").and_then(|ids| ids.split_whitespace().next_back()?.parse().ok());
        Some(Self {
            pid,
            inner_pid: inner.unwrap_or(pid),
            is_stopped: state.starts_with(['T', 't']),
        })
    }
}

/// Every process on this machine.
pub(super) fn processes() -> io::Result<Vec<u32>> {
    let entries = fs::read_dir("/proc")
        .map_err(|error| io::Error::new(error.kind(), format!("cannot read /proc: {error}")))?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// Those among `pids` that `ancestor` has started, by any detour.
pub(super) fn descendants(ancestor: u32, pids: &[u32]) -> BTreeSet<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for &pid in pids {
        Stat::of(pid).inspect(|stat| children.entry(stat.parent).or_default().push(pid));
    }
    let (mut found, mut parents) = (BTreeSet::new(), vec![ancestor]);
    while let Some(parent) = parents.pop() {
        let young = children.remove(&parent).unwrap_or_default();
        found.extend(&young);
        parents.extend(young);
    }
    found
}

/// A process that ends meanwhile, or that this user may not look into, is passed over.
pub(super) fn boards(pids: impl IntoIterator<Item = u32>) -> Vec<(Process, Board)> {
    let mut found = Vec::new();
    for pid in pids {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        let mut seen = BTreeSet::new();
        for board in descriptors.filter_map(|descriptor| read(&descriptor.path(), &mut seen)) {
            // A forked child has the descriptor too.
            let owner = Process::of(pid).filter(|process| process.inner_pid == board.pid);
            found.extend(owner.map(|process| (process, board)));
        }
    }
    found
}

/// The board behind a descriptor, unless its inode has been `seen`. Other memfds hold payload, and
/// are not opened.
fn read(descriptor: &Path, seen: &mut BTreeSet<u64>) -> Option<Board> {
    let is_board = |file: &fs::Metadata| {
        file.is_file() && file.mode() & 0o777 == MODE && file.uid() == geteuid().as_raw()
    };
    fs::read_link(descriptor).ok().filter(|target| target == Path::new(MEMFD))?;
    fs::metadata(descriptor).ok().filter(is_board)?;
    // The descriptor may have been closed since, and its number used for anything.
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32;
    let file = File::options().read(true).custom_flags(flags).open(descriptor).ok()?;
    file.metadata().ok().filter(|file| is_board(file) && seen.insert(file.ino()))?;
    let mut bytes = Vec::new();
    file.take(MAX_BOARD_BYTES).read_to_end(&mut bytes).ok()?;
    Board::parse(&bytes)
}
