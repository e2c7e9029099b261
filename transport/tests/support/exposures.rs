//! Cross-process copy, between copies of what ranks expose. The real calls would let an address
//! from a fuzzer's input reach its own memory.

use std::cell::RefCell;

/// Addresses are an index and an offset of so many bits.
const OFFSET_BITS: u32 = 16;

thread_local!(static EXPOSED: RefCell<Vec<Option<Vec<u8>>>> = RefCell::default());

pub fn reset() {
    // No range starts at address 0.
    EXPOSED.set(vec![None]);
}

/// Gives the address of a copy of `bytes`.
pub fn open(bytes: &[u8]) -> usize {
    EXPOSED.with_borrow_mut(|exposed| {
        exposed.push(Some(bytes.to_vec()));
        (exposed.len() - 1) << OFFSET_BITS
    })
}

/// Ends the copy at `address`, and fills `written` from it.
pub fn close(address: usize, written: &mut [u8]) {
    let copy = EXPOSED.with_borrow_mut(|exposed| exposed[address >> OFFSET_BITS].take());
    written.copy_from_slice(&copy.expect("it is exposed")[..written.len()]);
}

/// Runs `copy` on a range, and says whether all of that is exposed.
pub fn with(address: usize, len: usize, copy: impl FnOnce(&mut [u8])) -> bool {
    EXPOSED.with_borrow_mut(|exposed| {
        let bytes = exposed.get_mut(address >> OFFSET_BITS).and_then(Option::as_mut);
        let at = address % (1 << OFFSET_BITS);
        bytes.and_then(|bytes| bytes.get_mut(at..at + len)).map(copy).is_some()
    })
}
