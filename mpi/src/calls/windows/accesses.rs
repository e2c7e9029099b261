//! Puts, gets and accumulates. Each is complete at its origin when it returns.

use std::ffi::c_int;

use crate::abi;
use crate::args::{Address, Out};
use crate::datatype::{Data, Datatype};
use crate::error::{Result, require};
use crate::request::DONE;
use crate::sync::Ref;
use crate::window::{Access, Remote, Window, attempt, on_endpoint, operators};

type Type = abi::Datatype;
/// A buffer of the origin's.
type Local = (Address, i64, Type);
/// The count and the datatype at the target.
type Items = (i64, Type);
/// A rank, a displacement and a window.
type At = (c_int, isize, abi::Win);

fn check_fits(len: usize, room: usize) -> Result {
    require!(len <= room, ERR_TRUNCATE, "{len} bytes do not fit a buffer of {room}");
    Ok(())
}

#[inline(always)]
pub fn put(
    from: Address,
    count: i64,
    datatype: Type,
    rank: c_int,
    displacement: isize,
    its_count: i64,
    its_type: Type,
    window: abi::Win,
) -> Result {
    let (local, at) = ((from, count, datatype), (rank, displacement, window));
    if (count, datatype) == (its_count, its_type) && attempt::put(local, at).is_some() {
        return Ok(());
    }
    put_anyhow(local, at, (its_count, its_type))
}

#[inline(never)]
fn put_anyhow(
    (from, count, datatype): Local,
    (rank, displacement, window): At,
    (its_count, its_type): Items,
) -> Result {
    let window = Window::get(window)?;
    let Some(access) = Access::new(&window, rank, displacement)? else { return Ok(()) };
    match Data::basic((from, count, datatype)) {
        Some(from) if (count, datatype) == (its_count, its_type) && count > 0 => {
            access.put(&access.run(from.len)?, from.bytes())
        }
        _ => put_items(access, (from, count, datatype), (its_count, its_type)),
    }
}

fn put_items(access: Access, from: Local, to: Items) -> Result {
    let (from, to) = (Data::new(from.0, from.1, from.2)?, Remote::new(access, to.0, to.1)?);
    check_fits(from.len(), to.len())?;
    to.walk((0..from.len(), 1), (Some(&from), None), |access, runs, from, _| access.put(runs, from))
}

#[inline(always)]
pub fn get(
    into: Address,
    count: i64,
    datatype: Type,
    rank: c_int,
    displacement: isize,
    its_count: i64,
    its_type: Type,
    window: abi::Win,
) -> Result {
    let (local, at) = ((into, count, datatype), (rank, displacement, window));
    if (count, datatype) == (its_count, its_type) && attempt::get(local, at).is_some() {
        return Ok(());
    }
    get_anyhow(local, at, (its_count, its_type))
}

#[inline(never)]
fn get_anyhow(
    (into, count, datatype): Local,
    (rank, displacement, window): At,
    (its_count, its_type): Items,
) -> Result {
    let window = Window::get(window)?;
    let Some(access) = Access::new(&window, rank, displacement)? else { return Ok(()) };
    match Data::basic((into, count, datatype)) {
        Some(into) if (count, datatype) == (its_count, its_type) && count > 0 => {
            access.get(&access.run(into.len)?, into.bytes_mut())
        }
        _ => get_items(access, (into, count, datatype), (its_count, its_type)),
    }
}

fn get_items(access: Access, into: Local, from: Items) -> Result {
    let (into, from) = (Data::new(into.0, into.1, into.2)?, Remote::new(access, from.0, from.1)?);
    check_fits(from.len(), into.len())?;
    from.walk((0..from.len(), 1), (None, Some(&into)), |access, runs, _, into| {
        access.get(runs, into)
    })
}

pub fn accumulate(
    from: Address,
    count: i64,
    datatype: Type,
    rank: c_int,
    displacement: isize,
    its_count: i64,
    its_type: Type,
    op: abi::Op,
    window: abi::Win,
) -> Result {
    let (local, at) = ((from, count, datatype), (rank, displacement, window));
    if count == 1
        && (count, datatype) == (its_count, its_type)
        && attempt::accumulate((from, None), datatype, op, at).is_some()
    {
        return Ok(());
    }
    accumulate_anyhow(local, at, (its_count, its_type), op)
}

#[inline(never)]
fn accumulate_anyhow(
    (from, count, datatype): Local,
    (rank, displacement, window): At,
    (its_count, its_type): Items,
    op: abi::Op,
) -> Result {
    let window = Window::get(window)?;
    let Some(access) = Access::new(&window, rank, displacement)? else { return Ok(()) };
    match Data::basic((from, count, datatype)) {
        Some(from)
            if (count, datatype) == (its_count, its_type) && count > 0 && op != abi::NO_OP =>
        {
            let how = operators::on(op, &*Datatype::get(datatype)?)?;
            access.accumulate(&access.run(from.len)?, &how, from.bytes(), &mut [])
        }
        _ => accumulate_items(access, ((from, count, datatype), None), (its_count, its_type), op),
    }
}

fn accumulate_items(
    access: Access,
    (from, old): (Local, Option<Local>),
    at: Items,
    op: abi::Op,
) -> Result {
    let data = |(address, count, datatype)| Data::new(address, count, datatype);
    let from = (op != abi::NO_OP).then(|| data(from)).transpose()?;
    let (old, at) = (old.map(data).transpose()?, Remote::new(access, at.0, at.1)?);
    let changed = from.as_ref().map_or(0, Data::len);
    check_fits(changed, at.len())?;
    old.iter().try_for_each(|old| check_fits(at.len(), old.len()))?;
    if at.len() == 0 {
        return Ok(());
    }
    let how = operators::on(op, &at.of)?;
    require!(
        changed % how.unit == 0,
        ERR_TYPE,
        "the origin's data ends within an element of the target's"
    );
    at.walk((0..changed, how.unit), (from.as_ref(), old.as_ref()), |access, runs, from, old| {
        access.accumulate(runs, &how, from, old)
    })?;
    // The elements for which there is no operand are only fetched.
    let (rest, how) =
        (changed..old.as_ref().map_or(0, |_| at.len()), operators::on(abi::NO_OP, &at.of)?);
    at.walk((rest, how.unit), (None, old.as_ref()), |access, runs, _, old| {
        access.accumulate(runs, &how, &[], old)
    })
}

pub fn get_accumulate(
    from: Address,
    count: i64,
    datatype: Type,
    old: Address,
    old_count: i64,
    old_type: Type,
    rank: c_int,
    displacement: isize,
    its_count: i64,
    its_type: Type,
    op: abi::Op,
    window: abi::Win,
) -> Result {
    let window = Window::get(window)?;
    let Some(access) = Access::new(&window, rank, displacement)? else { return Ok(()) };
    let buffers = ((from, count, datatype), Some((old, old_count, old_type)));
    accumulate_items(access, buffers, (its_count, its_type), op)
}

fn predefined(datatype: Type) -> Result<Ref<Datatype>> {
    let of = Datatype::get(datatype)?;
    // Those that stand for Fortran's kinds are made on demand.
    let is_one = of.is_predefined() || of.layout.elements == 1 && of.layout.true_bounds.start == 0;
    require!(is_one, ERR_TYPE, "the datatype is not predefined");
    Ok(of)
}

#[inline(always)]
pub fn fetch_and_op(
    from: Address,
    old: Address,
    datatype: Type,
    rank: c_int,
    displacement: isize,
    op: abi::Op,
    window: abi::Win,
) -> Result {
    let at = (rank, displacement, window);
    match attempt::accumulate((from, Some(old)), datatype, op, at) {
        Some(()) => Ok(()),
        None => fetch_anyhow((from, old), datatype, op, at),
    }
}

#[inline(never)]
fn fetch_anyhow(
    (from, old): (Address, Address),
    datatype: Type,
    op: abi::Op,
    (rank, displacement, window): At,
) -> Result {
    let (window, of) = (Window::get(window)?, predefined(datatype)?);
    let Some(access) = Access::new(&window, rank, displacement)? else { return Ok(()) };
    match (Data::basic((from, 1, datatype)), Data::basic((old, 1, datatype))) {
        (from, Some(old))
            if op == abi::NO_OP || from.is_some_and(|from| from.is_apart_from(old)) =>
        {
            let operand = from.filter(|_| op != abi::NO_OP).map_or(&[][..], |from| from.bytes());
            access.accumulate(
                &access.run(old.len)?,
                &operators::on(op, &of)?,
                operand,
                old.bytes_mut(),
            )
        }
        _ => accumulate_items(
            access,
            ((from, 1, datatype), Some((old, 1, datatype))),
            (1, datatype),
            op,
        ),
    }
}

pub fn compare_and_swap(
    new: Address,
    expected: Address,
    old: Address,
    datatype: Type,
    rank: c_int,
    displacement: isize,
    window: abi::Win,
) -> Result {
    /// Two of the widest integers.
    const MAX_OPERAND_BYTES: usize = 32;
    let (window, of) = (Window::get(window)?, predefined(datatype)?);
    let how = operators::compare_swap(&of)?;
    let Some(access) = Access::new(&window, rank, displacement)? else { return Ok(()) };
    let (mut operand, mut found) = ([0; MAX_OPERAND_BYTES], [0; MAX_OPERAND_BYTES / 2]);
    let (one, len) = (|address| Data::at(address, 0, 1, of.clone()), how.unit);
    one(expected)?.pack(&mut operand);
    one(new)?.pack(&mut operand[len..]);
    let old = one(old)?;
    access.accumulate(&access.run(len)?, &how, &operand[..2 * len], &mut found[..len])?;
    old.unpack(&found[..len]);
    Ok(())
}

/// The forms that give a request, which is complete.
macro_rules! with_request {
    ($($name:ident = $call:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name($($argument: $type,)* window: abi::Win, request: Out<abi::Request>) -> Result {
            request.check().and_then(|()| $call($($argument,)* window))?;
            let window = Window::get(window)?;
            on_endpoint!(|origin| window.memory.keep_going(origin))?;
            request.set(DONE)
        }
    )*};
}

with_request! {
    rput = put(from: Address, count: i64, of: Type, rank: c_int, at: isize, its_count: i64, its: Type);
    rget = get(into: Address, count: i64, of: Type, rank: c_int, at: isize, its_count: i64, its: Type);
    raccumulate = accumulate(
        from: Address, count: i64, of: Type, rank: c_int, at: isize, its_count: i64, its: Type, op: abi::Op
    );
    rget_accumulate = get_accumulate(
        from: Address, count: i64, of: Type, old: Address, old_count: i64, old_type: Type, rank: c_int,
        at: isize, its_count: i64, its: Type, op: abi::Op
    );
}
