//! The program's frames on this thread's stack.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::object::{self, Code};

/// The unwinder's codes for "go on" and "stop".
const NO_REASON: c_int = 0;
const NORMAL_STOP: c_int = 4;

/// Takes a return address, and the stack pointer at that call. Says whether it wants more.
type Visitor<'a> = &'a mut dyn FnMut(usize, u64) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        visitor: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// A function that is in the middle of a call.
#[derive(Clone)]
pub struct Frame {
    pub code: Code,
    /// From its stack pointer to its canonical frame address.
    pub memory: Range<u64>,
}

/// The innermost frame that is not shmlink's.
pub fn caller() -> Option<Frame> {
    find(|_| true)
}

/// The frame that has this address in it.
pub fn owner(address: u64) -> Option<Frame> {
    contains(address).then(|| find(|frame| frame.memory.contains(&address)))?
}

/// Whether this address is in the frame of a function that has returned.
pub fn is_dead(address: u64) -> bool {
    let is_below = |frame: Frame| contains(frame.memory.start) && address < frame.memory.start;
    contains(address) && caller().is_some_and(is_below)
}

fn find(is_wanted: impl Fn(&Frame) -> bool) -> Option<Frame> {
    extern "C" fn step(context: *mut c_void, visitor: *mut c_void) -> c_int {
        // SAFETY: this is the pointer to `visit` below, which nothing else uses meanwhile.
        let visit = unsafe { &mut *visitor.cast::<Visitor>() };
        // SAFETY: the context is the one that the unwinder has just given.
        let (address, pointer) = unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        if visit(address, pointer as u64) { NO_REASON } else { NORMAL_STOP }
    }
    let (mut inner, mut found) = (None, None);
    let mut visit: Visitor = &mut |return_address, pointer| {
        // A frame ends where that of its caller starts.
        let frame = inner.take().map(|(code, start)| Frame { code, memory: start..pointer });
        found = frame.filter(&is_wanted);
        inner = object::code_before(return_address).map(|code| (code, pointer));
        found.is_none()
    };
    // SAFETY: the unwinder only hands the visitor on to `step`, during this call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
    found
}

/// Whether this address is on this thread's stack.
fn contains(address: u64) -> bool {
    thread_local!(static BOUNDS: Range<u64> = bounds());
    BOUNDS.try_with(|bounds| bounds.contains(&address)).unwrap_or(false)
}

fn bounds() -> Range<u64> {
    /// Without a limit on the stack, the C library counts all room down to the heap, which may grow.
    const MAX_BYTES: usize = 1 << 28;
    let (mut start, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if the first call has made them.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut len);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    let end = start.addr() + len;
    (end - len.min(MAX_BYTES)) as u64..end as u64
}
