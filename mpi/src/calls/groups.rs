//! Groups, which are the transport's.

use std::ffi::c_int;

use shmlink::{Group, Rank};

use crate::args::{In, Out};
use crate::error::{Result, error, require};
use crate::sync::Serial;
use crate::table::{Kind, Table};
use crate::{abi, communicator};

/// Each with the session that it stems from, or `MPI_SESSION_NULL`.
static MADE: Serial<Table<(Group, abi::Session)>> = Serial::new(Table::new(Kind::Group));

pub fn group_of(handle: abi::Group) -> Result<Group> {
    if handle == abi::GROUP_EMPTY {
        return Ok(communicator::predefined()?.local.include(&[])?);
    }
    let made = MADE.with(|made| made.get(handle.0).map(|(group, _)| group.clone()));
    made.ok_or_else(|| error!(ERR_GROUP, "{:#x} is no group, or was freed", handle.0))
}

pub(super) fn session_of(handle: abi::Group) -> abi::Session {
    MADE.with(|made| made.get(handle.0).map_or(abi::SESSION_NULL, |it| it.1))
}

pub fn give_group(group: Group, out: Out<abi::Group>) -> Result {
    give_group_in(abi::SESSION_NULL, group, out)
}

pub(super) fn give_group_in(session: abi::Session, group: Group, out: Out<abi::Group>) -> Result {
    out.set_with(|| match group.size() {
        0 => Ok(abi::GROUP_EMPTY),
        _ => MADE.with(|made| made.insert((group, session))).map(abi::Group),
    })
}

pub(super) fn compare(a: &Group, b: &Group) -> c_int {
    match a.size() == b.size() && a.difference(b).size() == 0 {
        true if a == b => abi::IDENT,
        true => abi::SIMILAR,
        false => abi::UNEQUAL,
    }
}

fn member(group: &Group, rank: i64) -> Result<Rank> {
    let size = group.size();
    require!((0..size.into()).contains(&rank), ERR_RANK, "there is no rank {rank} among {size}");
    Ok(Rank(rank as u32))
}

fn len_of(len: c_int) -> Result<usize> {
    usize::try_from(len).map_err(|_| error!(ERR_ARG, "{len} is not a number of ranks"))
}

fn subgroup(group: &Group, ranks: impl Iterator<Item = i64>) -> Result<Group> {
    // One more than the group has must hold a rank twice.
    let ranks = ranks.take(group.size() as usize + 1).map(|rank| member(group, rank));
    group.include(&ranks.collect::<Result<Vec<_>>>()?).map_err(|why| error!(ERR_RANK, "{why}"))
}

fn listed(group: &Group, len: c_int, ranks: In<c_int>) -> Result<Group> {
    subgroup(group, ranks.slice(len_of(len)?)?.iter().map(|&rank| rank.into()))
}

fn ranged(group: &Group, len: c_int, ranges: In<[c_int; 3]>) -> Result<Group> {
    let ranges = ranges.slice(len_of(len)?)?.iter().map(|range| range.map(i64::from));
    for [first, last, stride] in ranges.clone() {
        let arrives = stride != 0 && (last - first) * stride.signum() >= 0;
        require!(arrives, ERR_ARG, "steps of {stride} do not lead from {first} to {last}");
    }
    let ranks = |[first, last, stride]: [i64; 3]| {
        (0..=(last - first) / stride).map(move |step| first + step * stride)
    };
    subgroup(group, ranges.flat_map(ranks))
}

pub fn group_size(group: abi::Group, size: Out<c_int>) -> Result {
    size.set(group_of(group)?.size() as c_int)
}

pub fn group_rank(group: abi::Group, rank: Out<c_int>) -> Result {
    rank.set(group_of(group)?.rank().map_or(abi::UNDEFINED, |rank| rank.0 as c_int))
}

pub fn group_compare(a: abi::Group, b: abi::Group, result: Out<c_int>) -> Result {
    result.set(compare(&group_of(a)?, &group_of(b)?))
}

pub fn group_translate_ranks(
    from: abi::Group,
    len: c_int,
    ranks: In<c_int>,
    to: abi::Group,
    translated: Out<c_int>,
) -> Result {
    let (from, to) = (group_of(from)?, group_of(to)?);
    let translate = |&rank: &c_int| {
        if rank == abi::PROC_NULL {
            return Ok(rank);
        }
        let there = from.translate(member(&from, rank.into())?, &to);
        Ok(there.map_or(abi::UNDEFINED, |rank| rank.0 as c_int))
    };
    translated.fill(ranks.slice(len_of(len)?)?.iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub fn group_union(a: abi::Group, b: abi::Group, new: Out<abi::Group>) -> Result {
    give_group_in(
        session_of(if a == abi::GROUP_EMPTY { b } else { a }),
        group_of(a)?.union(&group_of(b)?),
        new,
    )
}

pub fn group_intersection(a: abi::Group, b: abi::Group, new: Out<abi::Group>) -> Result {
    give_group_in(session_of(a), group_of(a)?.intersection(&group_of(b)?), new)
}

pub fn group_difference(a: abi::Group, b: abi::Group, new: Out<abi::Group>) -> Result {
    give_group_in(session_of(a), group_of(a)?.difference(&group_of(b)?), new)
}

pub fn group_incl(group: abi::Group, len: c_int, ranks: In<c_int>, new: Out<abi::Group>) -> Result {
    give_group_in(session_of(group), listed(&group_of(group)?, len, ranks)?, new)
}

pub fn group_excl(group: abi::Group, len: c_int, ranks: In<c_int>, new: Out<abi::Group>) -> Result {
    let (session, group) = (session_of(group), group_of(group)?);
    give_group_in(session, group.difference(&listed(&group, len, ranks)?), new)
}

pub fn group_range_incl(
    group: abi::Group,
    len: c_int,
    ranges: In<[c_int; 3]>,
    new: Out<abi::Group>,
) -> Result {
    give_group_in(session_of(group), ranged(&group_of(group)?, len, ranges)?, new)
}

pub fn group_range_excl(
    group: abi::Group,
    len: c_int,
    ranges: In<[c_int; 3]>,
    new: Out<abi::Group>,
) -> Result {
    let (session, group) = (session_of(group), group_of(group)?);
    give_group_in(session, group.difference(&ranged(&group, len, ranges)?), new)
}

pub fn group_free(group: Out<abi::Group>) -> Result {
    let handle = group.get()?;
    group_of(handle)?;
    MADE.with(|made| made.remove(handle.0));
    group.set(abi::GROUP_NULL)
}
