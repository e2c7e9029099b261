//! Some of the program's memory, as an address, a count and a datatype give it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use shmlink_judge::protocol::Data;
use shmlink_judge::signature::Signature;

use crate::abi::{self, Address, Comm, Datatype, length};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::program::stack;
use crate::{fault, fit, real};

/// The most bytes in a buffer. The rank and the judge each hold a few copies.
pub const MAX_BYTES: u64 = 1 << 30;

/// A buffer as a call names it.
pub type Typed = (Address, i64, Datatype);

/// It is used only while an operation that the program has given it to is under way.
#[derive(Clone, Default)]
pub struct Buffer {
    /// Addresses, in the order of the type map.
    pub runs: Arc<[Range<u64>]>,
    pub signature: Signature,
}

impl Buffer {
    /// The library has checked the arguments.
    pub fn new(typed: Typed) -> Result<Self> {
        check_fit(typed)?;
        let (runs, signature) = shape(typed.0.0 as i64, (typed.1, typed.2))?;
        let runs = runs.into_iter().map(|run| run.start as usize as u64..run.end as usize as u64);
        let buffer = Self { runs: runs.collect(), signature };
        if !buffer.is_mapped() {
            return Err(Error::new(
                abi::ERR_BUFFER,
                "a buffer reaches outside the process's memory",
            ));
        }
        Ok(buffer)
    }

    /// The same for arguments that the library has not seen. It raises their errors on `comm`.
    pub fn checked(typed: Typed, comm: Comm) -> Result<Self> {
        check(typed, comm)?;
        Self::new(typed)
    }

    /// Whether its memory is still there, as far as that can be seen.
    pub fn is_alive(&self) -> bool {
        self.is_mapped() && !self.runs.first().is_some_and(|run| stack::is_dead(run.start))
    }

    /// Looks only at its two ends.
    fn is_mapped(&self) -> bool {
        let first = self.runs.iter().map(|run| run.start).min();
        let last = self.runs.iter().map(|run| run.end.wrapping_sub(1)).max();
        first.zip(last).is_none_or(|(first, last)| is_mapped(first..last.wrapping_add(1)))
    }

    pub fn gather(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.signature.len_bytes as usize);
        self.runs.iter().for_each(|run| with_memory(run, |memory| bytes.extend_from_slice(memory)));
        bytes
    }

    pub fn data(&self) -> Data {
        Data { signature: self.signature.clone(), bytes: self.gather().into() }
    }

    /// Writes as much as fits.
    pub fn scatter(&self, mut bytes: &[u8]) {
        for run in self.runs.iter() {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min((run.end - run.start) as usize));
            let place = std::ptr::with_exposed_provenance_mut(run.start as usize);
            // SAFETY: the program has given this memory to be written, and `part` is not in it.
            unsafe { std::ptr::copy_nonoverlapping(part.as_ptr(), place, part.len()) };
        }
    }
}

/// Has the library check the arguments, by a send to nobody.
pub fn check((address, count, datatype): Typed, comm: Comm) -> Result {
    real::rehearse(|it| real::Send_init_c(address, count, datatype, abi::PROC_NULL, 0, comm, it))
}

/// Holds a buffer against the variable that it is in.
pub fn check_fit((address, count, datatype): Typed) -> Result {
    if count > 0 {
        fit::check(address, count, &*Layout::of(datatype)?);
    }
    Ok(())
}

/// The bytes of so many items from `offset` on, and their signature.
pub fn shape(
    offset: i64,
    (count, datatype): (i64, Datatype),
) -> Result<(Vec<Range<i64>>, Signature)> {
    if length(count)? == 0 {
        return Ok(Default::default());
    }
    let (layout, mut runs) = (Layout::of(datatype)?, Vec::new());
    let len_bytes = layout.size.saturating_mul(count) as u64;
    if len_bytes > MAX_BYTES {
        fault::refuse(format!("a buffer has {len_bytes} bytes, and the limit is {MAX_BYTES}"));
    }
    layout.place(offset, count, &mut runs);
    Ok((runs, Signature { item: Arc::clone(&layout.signature), count: count as u64, len_bytes }))
}

/// Shows memory that the program has given to MPI, and that is mapped.
pub fn with_memory<T>(run: &Range<u64>, look: impl FnOnce(&[u8]) -> T) -> T {
    let start = std::ptr::with_exposed_provenance(run.start as usize);
    // SAFETY: the program has given this memory to be read, and `look` only copies or compares it.
    look(unsafe { std::slice::from_raw_parts(start, (run.end - run.start) as usize) })
}

/// Whether the first and the last of these addresses are.
pub fn is_mapped(run: Range<u64>) -> bool {
    // SAFETY: it has no conditions.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page_of = |address: u64| address as usize & !(page_bytes - 1);
    // SAFETY: the call looks at the page tables, and writes one byte for the one page.
    let has =
        |page| unsafe { libc::mincore(std::ptr::without_provenance_mut(page), 1, &mut 0) == 0 };
    let (first, last) = (page_of(run.start), page_of(run.end.wrapping_sub(1)));
    run.start < run.end && has(first) && (first == last || has(last))
}
