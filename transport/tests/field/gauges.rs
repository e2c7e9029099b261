//! What a process uses, according to the kernel and to its allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        HEAP_BYTES.fetch_add(size.wrapping_sub(layout.size()), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// How often this process has allocated.
pub fn allocations() -> usize {
    ALLOCATIONS.load(Relaxed)
}

/// What this process has allocated and not freed.
pub fn heap_bytes() -> usize {
    HEAP_BYTES.load(Relaxed)
}

/// A row of `/proc/PLACE/status`.
pub fn status(place: impl Display, name: &str) -> String {
    let rows = fs::read_to_string(format!("/proc/{place}/status")).unwrap();
    let value = rows.lines().find_map(|row| row.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().trim().to_owned()
}

/// A row of this process's status that is a size.
pub fn size_bytes(name: &str) -> u64 {
    status("self", name).strip_suffix(" kB").unwrap().parse::<u64>().unwrap() << 10
}

/// A row of the status of each of a process's threads.
pub fn of_threads(process: u32, name: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let place = |thread: fs::DirEntry| format!("{process}/task/{}", thread.file_name().display());
    threads.map(|thread| status(place(thread.unwrap()), name)).collect()
}

pub fn is_in_state(process: u32, state: char) -> bool {
    of_threads(process, "State").iter().all(|row| row.starts_with(state))
}

/// What each of a process's descriptors leads to.
pub fn descriptors(process: impl Display) -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
    entries.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok()).collect()
}

/// A process's shared mappings, as rows of `/proc/PROCESS/maps`.
pub fn shared_mappings(process: impl Display) -> Vec<String> {
    let rows = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    let is_shared = |row: &&str| row.split(' ').nth(1).unwrap().ends_with('s');
    rows.lines().filter(is_shared).map(str::to_owned).collect()
}
