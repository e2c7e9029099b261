//! The program's reduction operators.

use std::ffi::c_int;

use crate::abi;
use crate::args::{Address, Out};
use crate::datatype::Data;
use crate::error::{Result, error, with_room};
use crate::operator::{Function, Reduction, UserOperator};

fn create(function: Option<Function>, commutes: c_int, op: Out<abi::Op>) -> Result {
    let function = function.ok_or_else(|| error!(ERR_ARG, "the function is null"))?;
    op.set_with(|| UserOperator { function, commutes: commutes != 0 }.create())
}

pub fn op_create(
    with: Option<abi::UserFunction<c_int>>,
    commutes: c_int,
    op: Out<abi::Op>,
) -> Result {
    create(with.map(Function::Int), commutes, op)
}

pub fn op_create_c(
    with: Option<abi::UserFunction<i64>>,
    commutes: c_int,
    op: Out<abi::Op>,
) -> Result {
    create(with.map(Function::Large), commutes, op)
}

pub fn op_free(op: Out<abi::Op>) -> Result {
    UserOperator::free(op.get()?)?;
    op.set(abi::OP_NULL)
}

pub fn op_commutative(op: abi::Op, commutes: Out<c_int>) -> Result {
    commutes.set(UserOperator::get(op)?.is_none_or(|user| user.commutes).into())
}

pub fn reduce_local(
    lower: Address,
    upper: Address,
    count: i64,
    datatype: abi::Datatype,
    op: abi::Op,
) -> Result {
    let (lower, upper) = (Data::new(lower, count, datatype)?, Data::new(upper, count, datatype)?);
    let (reduction, size) = (Reduction::new(op, &upper.of)?, upper.of.layout.size.max(1));
    if let (Some(lower), Some(upper)) = (lower.bytes(), upper.bytes_mut()) {
        reduction.apply(lower, upper);
        return Ok(());
    }
    // Items with gaps are packed a few at a time.
    let most = (16usize << 10).next_multiple_of(size).min(upper.len());
    let mut room = with_room(2 * most)?;
    for offset in (0..upper.len()).step_by(most) {
        let len = most.min(upper.len() - offset);
        room.resize(2 * len, 0);
        let (theirs, ours) = room.split_at_mut(len);
        lower.pack_at(offset, theirs);
        upper.pack_at(offset, ours);
        reduction.apply(theirs, ours);
        upper.unpack_at(offset, ours);
    }
    Ok(())
}
