//! The one try that comes before an access or a flush, below `MPI_THREAD_MULTIPLE`. It takes no lock and
//! counts no reference, and leaves every error to the general way.

use std::ffi::c_int;

use shmlink::Rank;

use super::epochs::Epoch;
use super::object::Window;
use super::operators;
use crate::args::Address;
use crate::datatype::Data;
use crate::{abi, runtime};

/// A rank, a displacement and a window.
type At = (c_int, isize, abi::Win);
type Local = (Address, i64, abi::Datatype);

/// The member and the offset of `len` bytes that may be accessed.
#[inline(always)]
fn place(window: &Window, (rank, displacement, _): At, len: usize) -> Option<(Rank, usize)> {
    let (part, member) = (window.parts.get(rank as usize)?, Rank(rank as u32));
    (window.epochs.of(member) != Epoch::None || window.epochs.is_in_fence()).then_some(())?;
    let offset = usize::try_from(displacement.checked_mul(part.unit)?).ok()?;
    (len <= part.len.checked_sub(offset)?).then_some((member, part.padding + offset))
}

#[inline(always)]
pub fn put(from: Local, at: At) -> Option<()> {
    let from = Data::basic(from)?;
    Window::with_recent(
        at.2,
        #[inline(always)]
        |window| {
            let to = place(window, at, from.len)?;
            window.memory.try_put(&mut *runtime::plain().ok()?, to, from.bytes())
        },
    )
}

#[inline(always)]
pub fn get(into: Local, at: At) -> Option<()> {
    let into = Data::basic(into)?;
    Window::with_recent(
        at.2,
        #[inline(always)]
        |window| {
            let from = place(window, at, into.len)?;
            window.memory.try_get(&mut *runtime::plain().ok()?, from, into.bytes_mut())
        },
    )
}

/// On one element, whose value goes to `old` if that is given.
#[inline(always)]
pub fn accumulate(
    (from, old): (Address, Option<Address>),
    of: abi::Datatype,
    op: abi::Op,
    at: At,
) -> Option<()> {
    let from = Data::basic((from, 1, of)).filter(|_| op != abi::NO_OP);
    let old = match old {
        Some(old) => Some(Data::basic((old, 1, of))?),
        None => None,
    };
    if let (Some(from), Some(old)) = (from, old) {
        from.is_apart_from(old).then_some(())?;
    }
    Window::with_recent(
        at.2,
        #[inline(always)]
        |window| {
            let how = operators::recent(op, of)?;
            let at = (place(window, at, how.unit)?, &how);
            let (operand, old) = (
                from.map_or(&[][..], |it| it.bytes()),
                old.map_or(&mut [][..], |it| it.bytes_mut()),
            );
            window.memory.try_accumulate(&mut *runtime::plain().ok()?, at, operand, old)
        },
    )
}

#[inline(always)]
pub fn flush(rank: c_int, window: abi::Win) -> Option<()> {
    Window::with_recent(
        window,
        #[inline(always)]
        |window| {
            window.parts.get(rank as usize)?;
            window.epochs.of(Rank(rank as u32)).is_passive().then_some(())?;
            window.memory.try_flush(&mut *runtime::plain().ok()?)
        },
    )
}
