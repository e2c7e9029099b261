//! Whether this process's control groups can hold more memory.
//!
//! A group that is full does not refuse memory: the kernel kills one of its processes. So the limits
//! are read beforehand. Whatever cannot be read is taken for no limit.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A look takes a dozen files, so it is taken once for so many bytes.
const BYTES_PER_LOOK: usize = 1 << 20;
/// Covers what is reserved until the next look, and leaves the program room to handle a refusal.
const MARGIN_BYTES: u64 = 2 << 20;

/// Whether `len` more bytes of shared memory can be reserved and mapped.
pub(super) fn can_hold(len: usize) -> bool {
    static UNSEEN_BYTES: AtomicUsize = AtomicUsize::new(0);
    let counted = len.min(BYTES_PER_LOOK);
    if UNSEEN_BYTES.fetch_add(counted, Relaxed) + counted < BYTES_PER_LOOK {
        return true;
    }
    // The kernel charges for its page tables too.
    let needed = (len as u64).saturating_add(len as u64 / 256 + MARGIN_BYTES);
    let read = |name| fs::read_to_string(Path::new("/proc/self").join(name)).ok();
    let group = read("cgroup").and_then(|groups| Group::find(&groups, &read("mountinfo")?));
    let fits = group.is_none_or(|group| group.can_hold(needed, free_swap_bytes()));
    UNSEEN_BYTES.store(if fits { 0 } else { BYTES_PER_LOOK }, Relaxed);
    fits
}

fn free_swap_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion, reason = "it has 32 bits on some targets")]
    u64::from(machine.freeswap).saturating_mul(machine.mem_unit.into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    One,
    Two,
}

/// The group that accounts for this process's memory.
#[derive(Debug)]
struct Group {
    version: Version,
    /// The highest of its ancestors that can be seen from here.
    mount: PathBuf,
    directory: PathBuf,
}

impl Group {
    /// From the text of `/proc/self/cgroup` and of `/proc/self/mountinfo`.
    fn find(groups: &str, mounts: &str) -> Option<Self> {
        let has_memory = |list: &str| list.split(',').any(|item| item == "memory");
        let rows = || groups.lines().filter_map(|row| row.split_once(':')?.1.split_once(':'));
        let (version, path) = match rows().find(|(controllers, _)| has_memory(controllers)) {
            Some((_, path)) => (Version::One, path),
            None => (Version::Two, rows().find(|(controllers, _)| controllers.is_empty())?.1),
        };
        mounts.lines().find_map(|row| {
            let (place, kind) = row.split_once(" - ")?;
            let (mut place, mut kind) = (place.split(' '), kind.split(' '));
            let (root, mount) = (place.nth(3)?, PathBuf::from(place.next()?));
            let is_ours = match version {
                Version::One => kind.next()? == "cgroup" && has_memory(kind.nth(1)?),
                Version::Two => kind.next()? == "cgroup2",
            };
            let directory = mount.join(Path::new(path).strip_prefix(root).ok()?);
            is_ours.then_some(Self { version, mount, directory })
        })
    }

    fn can_hold(&self, bytes: u64, free_swap: u64) -> bool {
        let mut levels = self.directory.ancestors().take_while(|it| it.starts_with(&self.mount));
        levels.all(|level| {
            let unused = self.unused_bytes(level, free_swap).unwrap_or(u64::MAX);
            unused >= bytes || self.cache_bytes(level).is_none_or(|cache| cache >= bytes - unused)
        })
    }

    /// What the limits of one group leave, in memory and in swap.
    fn unused_bytes(&self, group: &Path, free_swap: u64) -> Option<u64> {
        let number = |name| fs::read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
        let left = |limit, usage| Some(number(limit)?.saturating_sub(number(usage)?));
        Some(match self.version {
            Version::One => {
                let memory = left("memory.limit_in_bytes", "memory.usage_in_bytes")?;
                let both = left("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes");
                memory.saturating_add(free_swap).min(both.unwrap_or(u64::MAX))
            }
            Version::Two => {
                let memory = left("memory.max", "memory.current")?;
                let swap = left("memory.swap.max", "memory.swap.current");
                memory.saturating_add(free_swap.min(swap.unwrap_or(u64::MAX)))
            }
        })
    }

    /// What the kernel would evict before it kills. Shared memory is no part of these figures.
    fn cache_bytes(&self, group: &Path) -> Option<u64> {
        let names: &[_] = match self.version {
            Version::One => &["total_active_file", "total_inactive_file"],
            Version::Two => &["active_file", "inactive_file", "slab_reclaimable"],
        };
        let rows = fs::read_to_string(group.join("memory.stat")).ok()?;
        let figures = rows.lines().filter_map(|row| row.split_once(' '));
        figures.filter(|(name, _)| names.contains(name)).map(|row| row.1.parse::<u64>().ok()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most that fits under these `files`, in a hierarchy whose `root` is mounted as `kind`.
    fn room(groups: &str, root: &str, kind: &str, files: &[(&str, &str)], swap: u64) -> u64 {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("pod/rank")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(mount.path().join(name), text).unwrap());
        let mounts = format!(
            "1 0 0:1 / /other rw - cgroup cgroup rw,cpu\n2 0 0:2 {root} {} rw shared:4 - {kind}\n",
            mount.path().display()
        );
        let group = Group::find(groups, &mounts).unwrap();
        (0..=1000).rfind(|&bytes| group.can_hold(bytes, swap)).unwrap()
    }

    #[test]
    fn the_tightest_ancestor_decides_and_its_file_cache_and_swap_count_as_room() {
        let files = [
            ("pod/rank/memory.max", "max\n"),
            ("pod/rank/memory.current", "10\n"),
            ("pod/memory.max", "500\n"),
            ("pod/memory.current", "400\n"),
            ("pod/memory.stat", "file 300\nshmem 270\nactive_file 10\ninactive_file 20\n"),
            ("pod/memory.swap.max", "8\n"),
            ("pod/memory.swap.current", "3\n"),
        ];
        let room = |files, swap| room("0::/pod/rank\n", "/", "cgroup2 none rw", files, swap);
        assert_eq!([0, 2, 99].map(|swap| room(&files, swap)), [130, 132, 135]);
        assert_eq!(room(&files[..2], 0), 1000);
    }

    #[test]
    fn the_first_version_is_found_beside_the_second_and_below_a_container_s_root() {
        let files = [
            ("memory.limit_in_bytes", "500\n"),
            ("memory.usage_in_bytes", "400\n"),
            ("memory.memsw.limit_in_bytes", "550\n"),
            ("memory.memsw.usage_in_bytes", "410\n"),
            ("memory.stat", "inactive_file 1\ntotal_inactive_file 20\n"),
        ];
        let groups = "5:cpu:/\n4:blkio,memory:/docker/1/pod\n0::/\n";
        let room = |swap| room(groups, "/docker/1", "cgroup none rw,blkio,memory", &files, swap);
        assert_eq!([0, 99].map(room), [120, 160]);
    }
}
