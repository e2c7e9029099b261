//! The target of an access, and the walk over its datatype.

use std::ffi::c_int;
use std::ops::Range;

use shmlink::Rank;
use shmlink::window::{Accumulator, Due, Run, Target};

use super::object::{Window, on_endpoint};
use crate::abi;
use crate::datatype::{Cursor, Data, Datatype};
use crate::error::{self, Error, Result, error, require};
use crate::sync::Ref;

/// So much goes to the transport at a time, if either side has gaps.
const MAX_RUNS: usize = 1 << 10;
const MAX_STAGED_BYTES: usize = 256 << 10;

/// An access to one member, in an epoch that allows it.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    window: &'a Window,
    member: Rank,
    due: Due,
    displacement: isize,
}

/// Makes the transport's refusal of a range an error of ours. Those of other windows are found earlier.
fn in_range(outcome: Result<(), shmlink::Error>) -> Result<Result, shmlink::Error> {
    #[cold]
    fn failure(error: shmlink::Error) -> Error {
        let shmlink::Error::OutOfBounds { index, count, .. } = error else { return error.into() };
        let why = "are not all attached at the target, and any before them have been accessed";
        error!(ERR_RMA_RANGE, "the {count} bytes from {index:#x} on {why}")
    }
    Ok(outcome.map_err(failure))
}

impl<'a> Access<'a> {
    /// `None` for `MPI_PROC_NULL`.
    pub fn new(window: &'a Window, rank: c_int, displacement: isize) -> Result<Option<Self>> {
        if rank == abi::PROC_NULL {
            return Ok(None);
        }
        let member = window.member(rank)?;
        Ok(Some(Self { window, member, due: window.epochs.admit(member)?, displacement }))
    }

    /// The transport's offset of the displacement, if these bytes around that are in the window.
    fn place(self, bytes: Range<i128>) -> Result<usize> {
        #[cold]
        fn outside(access: Access, bytes: Range<i128>, len: usize) -> Error {
            let Access { member, displacement, window, .. } = access;
            if displacement < 0 && window.flavor != abi::WIN_FLAVOR_DYNAMIC {
                return error!(ERR_DISP, "the displacement {displacement} is negative");
            }
            error!(ERR_RMA_RANGE, "the bytes {bytes:?} are not among the {len} of rank {member}")
        }
        let part = &self.window.parts[self.member.0 as usize];
        // An address in the upper half is a negative displacement.
        let base = match self.window.flavor {
            abi::WIN_FLAVOR_DYNAMIC => self.displacement as usize as i128,
            _ => self.displacement as i128 * part.unit as i128,
        };
        let bytes = base + bytes.start..base + bytes.end;
        if bytes.start < 0 || bytes.end > part.len as i128 {
            return Err(outside(self, bytes, part.len));
        }
        Ok(part.padding.wrapping_add(base as usize))
    }

    /// So many bytes from the displacement on.
    pub fn run(self, len: usize) -> Result<[Run; 1]> {
        Ok([Run { offset: self.place(0..len as i128)?, len }])
    }

    pub fn put(self, runs: &[Run], from: &[u8]) -> Result {
        let (memory, to) = (&self.window.memory, Target { member: self.member, runs });
        on_endpoint!(|origin| in_range(memory.put(origin, to, from, self.due)))?
    }

    pub fn get(self, runs: &[Run], into: &mut [u8]) -> Result {
        let (memory, from) = (&self.window.memory, Target { member: self.member, runs });
        on_endpoint!(|origin| in_range(memory.get(origin, from, into)))?
    }

    pub fn accumulate(
        self,
        runs: &[Run],
        how: &Accumulator,
        operand: &[u8],
        old: &mut [u8],
    ) -> Result {
        let (memory, at) = (&self.window.memory, Target { member: self.member, runs });
        on_endpoint!(|origin| in_range(memory.accumulate(origin, (at, how), operand, old)))?
    }
}

/// So many items in a member's memory.
pub struct Remote<'a> {
    access: Access<'a>,
    base: usize,
    count: usize,
    pub of: Ref<Datatype>,
}

impl<'a> Remote<'a> {
    pub fn new(access: Access<'a>, count: i64, datatype: abi::Datatype) -> Result<Self> {
        let datatype =
            if (count, datatype) == (0, abi::DATATYPE_NULL) { abi::BYTE } else { datatype };
        let (count, of) = (error::count(count)?, Datatype::committed(datatype)?);
        let len = count.checked_mul(of.layout.size).filter(|&len| len <= isize::MAX as usize);
        require!(len.is_some(), ERR_COUNT, "{count} such items exceed the address space");
        let (last, data) =
            ((count as i128 - 1) * of.layout.extent() as i128, &of.layout.true_bounds);
        let bytes = data.start as i128 + last.min(0)..data.end as i128 + last.max(0);
        let base = if len == Some(0) { 0 } else { access.place(bytes)? };
        Ok(Self { access, base, count, of })
    }

    /// In bytes, when packed.
    pub fn len(&self) -> usize {
        self.count * self.of.layout.size
    }

    /// Hands `each` the runs of some packed bytes, whole elements at a time, with the matching bytes
    /// of `from` and of `into`. Either is empty if it is not given.
    pub fn walk(
        &self,
        (bytes, unit): (Range<usize>, usize),
        (from, into): (Option<&Data>, Option<&Data>),
        mut each: impl FnMut(Access, &[Run], &[u8], &mut [u8]) -> Result,
    ) -> Result {
        let has_gaps = from.iter().chain(&into).any(|data| data.bytes().is_none());
        let most = if has_gaps { MAX_STAGED_BYTES / unit * unit } else { usize::MAX };
        let mut cursor = Cursor::new(&self.of.layout, self.base as isize, self.count, bytes.start);
        let (mut runs, mut packed, mut fetched) = (Vec::new(), Vec::new(), Vec::new());
        let mut start = bytes.start;
        while start < bytes.end {
            let (most, mut len) = (most.min(bytes.end - start), 0);
            runs.clear();
            while len < most && (runs.len() < MAX_RUNS || len % unit != 0) {
                let (offset, run) = cursor.next_run(most - len).expect("it has all those bytes");
                runs.push(Run { offset: offset as usize, len: run });
                len += run;
            }
            let place = start..start + len;
            let operand = match from.map(|data| (data, data.bytes())) {
                Some((_, Some(bytes))) => &bytes[place.clone()],
                Some((data, None)) => {
                    packed.resize(len, 0);
                    data.pack_at(start, &mut packed);
                    &packed[..]
                }
                None => &[],
            };
            match into.map(|data| (data, data.bytes_mut())) {
                Some((_, Some(bytes))) => each(self.access, &runs, operand, &mut bytes[place])?,
                Some((data, None)) => {
                    fetched.resize(len, 0);
                    each(self.access, &runs, operand, &mut fetched)?;
                    data.unpack_at(start, &fetched);
                }
                None => each(self.access, &runs, operand, &mut [])?,
            }
            start += len;
        }
        Ok(())
    }
}
