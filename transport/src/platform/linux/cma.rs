//! Cross-memory attach: copies to and from another process's private memory. Each says whether all
//! the bytes went.
//!
//! A process id can come to name another program, by `exec` or by reuse, while a write is on its way.
//! But one call finds its target's address space once, and stops at the first range that is not mapped
//! there. So each write starts with a byte to each of the receiver's [`Guards`].

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use libc::{iovec, pid_t};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use rustix::process::{Pid, getpid};

use crate::platform::{Cookie, Pulled};

const GUARDS: usize = 2;
/// The largest page of any system.
const GUARD_BYTES: usize = 64 << 10;
/// Guards lie in the 16 TiB from here on, where neither the kernel nor a sanitizer maps much.
const FIRST_GUARD: u64 = 0x2000_0000_0000;
const GUARD_BITS: u32 = 28;

/// Pages at the random addresses that follow from a process's cookie. No child inherits them, and
/// another program has both only by a chance of one in 2^56 for each pair of its own pages.
pub(super) struct Guards {
    addresses: Vec<usize>,
    /// A forked child may have other mappings in their place.
    owner: Pid,
}

/// `None` where addresses are too few for that.
fn guard_addresses(cookie: u64) -> Option<[usize; GUARDS]> {
    let place = |bits: u32| u64::from(bits % (1 << GUARD_BITS)) * GUARD_BYTES as u64;
    let address = |bits| usize::try_from(FIRST_GUARD + place(bits)).ok();
    Some([address(cookie as u32)?, address((cookie >> 32) as u32)?])
}

impl Guards {
    /// `None` if they cannot be mapped, and then no peer is invited to write.
    pub(super) fn map(cookie: u64) -> Option<Self> {
        let mut guards = Self { addresses: Vec::new(), owner: getpid() };
        for address in guard_addresses(cookie)? {
            let (wanted, access) =
                (ptr::without_provenance_mut(address), ProtFlags::READ | ProtFlags::WRITE);
            // SAFETY: the address is only a hint, so no mapping is replaced.
            let got = unsafe { mmap_anonymous(wanted, GUARD_BYTES, access, MapFlags::PRIVATE) };
            guards.addresses.push(got.ok()?.addr());
            (got == Ok(wanted)).then_some(())?;
            // SAFETY: the range is that mapping, which nothing in this process reads.
            unsafe { madvise(wanted, GUARD_BYTES, Advice::LinuxDontFork) }.ok()?;
        }
        Some(guards)
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        for &address in self.addresses.iter().filter(|_| getpid() == self.owner) {
            // SAFETY: `map` made this mapping, and nothing refers to it.
            _ = unsafe { munmap(ptr::without_provenance_mut(address), GUARD_BYTES) };
        }
    }
}

pub(super) fn read(pid: pid_t, address: usize, into: &mut [u8]) -> bool {
    copy(into.as_mut_ptr().cast(), address, into.len(), |local, remote| {
        // SAFETY: the kernel writes only within `into`, and checks the peer's range itself.
        unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) }
    })
}

/// Reads the cookie first in each call, and so from the same program as the bytes.
pub(super) fn pull((pid, cookie): (pid_t, Cookie), address: usize, into: &mut [u8]) -> Pulled {
    const LEN: usize = size_of::<u64>();
    let mut failure = Pulled::Nothing;
    let is_read = copy(into.as_mut_ptr().cast(), address, into.len(), |local, remote| {
        let mut found = [0u8; LEN];
        let here = iovec { iov_base: found.as_mut_ptr().cast(), iov_len: LEN };
        let there = iovec { iov_base: ptr::without_provenance_mut(cookie.address), ..here };
        let (local, remote) = ([here, local], [there, remote]);
        // SAFETY: the kernel writes only within `found` and `into`, and checks the peer's ranges itself.
        let read = unsafe { libc::process_vm_readv(pid, local.as_ptr(), 2, remote.as_ptr(), 2, 0) };
        if read > LEN as isize {
            failure = Pulled::Spoilt;
        }
        if found == cookie.value.to_le_bytes() { read - LEN as isize } else { 0 }
    });
    if is_read { Pulled::All } else { failure }
}

/// Writes only to a program that has the guards of this `cookie`.
///
/// # Safety
///
/// See [`Host::write_peer`](crate::platform::Host::write_peer).
pub(super) unsafe fn write((pid, cookie): (pid_t, u64), address: usize, from: &[u8]) -> bool {
    let Some([first, second]) = guard_addresses(cookie) else { return false };
    let byte_at = |address| iovec { iov_base: ptr::without_provenance_mut(address), iov_len: 1 };
    let marks = [0u8; GUARDS];
    let marks = iovec { iov_base: marks.as_ptr().cast_mut().cast(), iov_len: GUARDS };
    copy(from.as_ptr().cast_mut().cast(), address, from.len(), |local, remote| {
        let (local, remote) = ([marks, local], [byte_at(first), byte_at(second), remote]);
        // SAFETY: the kernel reads only within `from` and the marks. The guards are there to be
        // written, and the caller answers for the other range.
        let written =
            unsafe { libc::process_vm_writev(pid, local.as_ptr(), 2, remote.as_ptr(), 3, 0) };
        written - GUARDS as isize
    })
}

/// Moves the memory at `addresses` to huge pages, and says whether the kernel could. Before Linux 6.1 it cannot.
pub(super) fn collapse(addresses: Range<usize>) -> bool {
    const MADV_COLLAPSE: libc::c_int = 25;
    let start = ptr::without_provenance_mut(addresses.start);
    // SAFETY: this advice changes no byte and no address, and the kernel checks the range itself.
    unsafe { libc::madvise(start, addresses.len(), MADV_COLLAPSE) == 0 }
}

/// Repeats `call`, which may copy less than it is asked to.
fn copy(
    here: *mut c_void,
    there: usize,
    len: usize,
    mut call: impl FnMut(iovec, iovec) -> isize,
) -> bool {
    let mut done = 0;
    while done < len {
        let local = iovec { iov_base: here.wrapping_byte_add(done), iov_len: len - done };
        let remote =
            iovec { iov_base: ptr::without_provenance_mut(there.wrapping_add(done)), ..local };
        match call(local, remote) {
            copied @ 1.. => done += copied as usize,
            _ => return false,
        }
    }
    true
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_pull_needs_the_cookie_and_says_whether_it_has_written() {
        let (own, word, source) = (std::process::id() as pid_t, 7u64.to_le_bytes(), [1u8; 3]);
        let [at, from] = [word.as_ptr(), source.as_ptr()].map(|it| it.expose_provenance());
        let outcomes = [(at, 7, from), (0, 7, from), (at, 7, 0), (at, 8, from)].map(|case| {
            let (cookie, mut into) = (Cookie { address: case.0, value: case.1 }, [0; 3]);
            (pull((own, cookie), case.2, &mut into), into[0])
        });
        use Pulled::{All, Nothing, Spoilt};
        assert_eq!(outcomes, [(All, 1), (Nothing, 0), (Nothing, 0), (Spoilt, 1)]);
    }

    #[test]
    fn a_move_to_huge_pages_changes_no_byte() {
        const HUGE: usize = crate::platform::HUGE_PAGE_BYTES;
        let numbers = Vec::from_iter(0..HUGE as u32);
        let start = numbers.as_ptr().addr().next_multiple_of(HUGE);
        if collapse(start..start + 2 * HUGE) {
            let totals = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
            let kib =
                totals.split("AnonHugePages:").nth(1).and_then(|it| it.split_whitespace().next());
            assert!(kib.unwrap().parse::<usize>().unwrap() << 10 >= 2 * HUGE, "{totals}");
        }
        assert!(std::hint::black_box(numbers).into_iter().eq(0..HUGE as u32));
    }

    #[test]
    fn a_write_reaches_only_a_program_that_has_the_guards() {
        let (cookie, mut target) = (0x0123_4567_089a_bcde, [0u8; 3]);
        let (own, address) = (std::process::id() as pid_t, target.as_mut_ptr().expose_provenance());
        // SAFETY: the range is `target`, which nothing else uses meanwhile.
        let write = |byte| unsafe { write((own, cookie), address, &[byte; 3]) };
        let guards = Guards::map(cookie);
        assert!(guards.is_some() && write(1));
        drop(guards);
        assert!(!write(2));
        assert_eq!(std::hint::black_box(&mut target), &[1; 3]);
    }
}
