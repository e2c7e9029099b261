//! What an accumulate does, by its operator and datatype.

use shmlink::window::{Accumulator, Effect};

use super::recent::Recent;
use crate::abi;
use crate::datatype::Datatype;
use crate::error::{Error, Result, error};
use crate::operator::UserOperator;
use crate::sync::{Ref, lock};

/// Stands for the operator of `MPI_Compare_and_swap`. No program can name it.
const COMPARE_SWAP: abi::Op = abi::Op(0);

/// Predefined handles are small, and the same in every process.
const OP_SHIFT: u32 = 32;

static RECENT: Recent<(abi::Op, abi::Datatype, Accumulator)> = Recent::new();

#[inline(always)]
fn key(op: abi::Op, of: abi::Datatype) -> usize {
    op.0.wrapping_mul(5).wrapping_add(of.0)
}

#[inline(always)]
pub(super) fn recent(op: abi::Op, of: abi::Datatype) -> Option<Accumulator> {
    RECENT.with(key(op, of), |&(its_op, its_type, how)| {
        (its_op == op && its_type == of).then_some(how)
    })
}

fn find(op: abi::Op, of: &Datatype) -> Option<Accumulator> {
    let is_integer = || (of.kernels)(abi::BAND).is_some();
    let effect = match op {
        abi::NO_OP => Effect::Keep,
        abi::REPLACE => Effect::Replace,
        COMPARE_SWAP if is_integer() || (of.kernels)(abi::LAND).is_some() => Effect::CompareSwap,
        abi::SUM if is_integer() => Effect::Add((of.kernels)(op)?),
        _ => Effect::Combine((of.kernels)(op)?),
    };
    let code = (op.0 as u64) << OP_SHIFT | of.handle.0 as u64;
    Some(Accumulator { code, unit: of.layout.size, effect })
}

/// For the accumulates that come as frames.
pub fn by_code(code: u64) -> Option<Accumulator> {
    let of =
        Datatype::get(abi::Datatype(code as u32 as usize)).ok().filter(|of| of.is_predefined())?;
    find(abi::Op((code >> OP_SHIFT) as usize), &of)
}

fn element_of(of: &Datatype) -> Result<Ref<Datatype>> {
    let mixed = || error!(ERR_TYPE, "the target's datatype is not made of one predefined type");
    Datatype::get(of.layout.predefined.ok_or_else(mixed)?)
}

/// An operator on the elements of a datatype that has data.
pub fn on(op: abi::Op, of: &Datatype) -> Result<Accumulator> {
    let element = element_of(of)?;
    let how =
        find(op, &element).filter(|_| op != COMPARE_SWAP).ok_or_else(|| unfit(op, &element))?;
    RECENT.set(key(op, element.handle), || Some((op, element.handle, how)));
    Ok(how)
}

pub fn compare_swap(of: &Datatype) -> Result<Accumulator> {
    let why =
        || error!(ERR_TYPE, "only integers, logical values and bytes can be compared and swapped");
    find(COMPARE_SWAP, &*element_of(of)?).ok_or_else(why)
}

#[cold]
fn unfit(op: abi::Op, element: &Datatype) -> Error {
    let name = String::from_utf8_lossy(&lock(&element.attributes.name)).into_owned();
    match UserOperator::get(op) {
        Ok(Some(_)) => error!(ERR_OP, "an accumulate takes only predefined operators"),
        Ok(None) => error!(ERR_OP, "this predefined operator does not apply to {name}"),
        Err(error) => error,
    }
}
