//! Cross-memory attach: copies to and from another process's private memory. Each says whether all
//! the bytes went.

use std::ffi::c_void;
use std::ptr;

use libc::{iovec, pid_t};

pub(super) fn read(pid: pid_t, address: usize, into: &mut [u8]) -> bool {
    copy(into.as_mut_ptr().cast(), address, into.len(), |local, remote| {
        // SAFETY: the kernel writes only within `into`, and checks the peer's range itself.
        unsafe { libc::process_vm_readv(pid, local, 1, remote, 1, 0) }
    })
}

/// # Safety
///
/// See [`Host::write_peer`](crate::platform::Host::write_peer).
pub(super) unsafe fn write(pid: pid_t, address: usize, from: &[u8]) -> bool {
    copy(from.as_ptr().cast_mut().cast(), address, from.len(), |local, remote| {
        // SAFETY: the kernel reads only within `from`. The caller answers for the other range.
        unsafe { libc::process_vm_writev(pid, local, 1, remote, 1, 0) }
    })
}

/// Repeats `call`, which may copy less than it is asked to.
fn copy(
    here: *mut c_void,
    there: usize,
    len: usize,
    call: impl Fn(&iovec, &iovec) -> isize,
) -> bool {
    let mut done = 0;
    while done < len {
        let local = iovec { iov_base: here.wrapping_byte_add(done), iov_len: len - done };
        let remote =
            iovec { iov_base: ptr::without_provenance_mut(there.wrapping_add(done)), ..local };
        match call(&local, &remote) {
            copied @ 1.. => done += copied as usize,
            _ => return false,
        }
    }
    true
}
