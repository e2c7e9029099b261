//! Making communicators, and asking about them.

use std::ffi::c_int;

use shmlink::{Collective, Group, Rank};

use super::buffered::detach;
use super::groups::{compare, give_group, group_of};
use super::info::Info;
use super::messages::tag_of;
use crate::abi;
use crate::args::Out;
use crate::communicator::{self, Axis, Communicator, Draft, SpaceNumber};
use crate::datatype::Staging;
use crate::error::{Result, error, require};
use crate::operation::{Ending, State};
use crate::request::When;
use crate::runtime::call;

type New = Out<abi::Comm>;

pub fn comm_rank(comm: abi::Comm, rank: Out<c_int>) -> Result {
    rank.set(Communicator::inspect(comm, |comm| comm.rank)?)
}

pub fn comm_size(comm: abi::Comm, size: Out<c_int>) -> Result {
    size.set(Communicator::inspect(comm, |comm| comm.size)?)
}

pub fn comm_group(comm: abi::Comm, group: Out<abi::Group>) -> Result {
    give_group(Communicator::local(comm)?.space.group().clone(), group)
}

pub fn comm_compare(a: abi::Comm, b: abi::Comm, result: Out<c_int>) -> Result {
    let groups =
        compare(Communicator::local(a)?.space.group(), Communicator::local(b)?.space.group());
    result.set(if groups == abi::IDENT && a != b { abi::CONGRUENT } else { groups })
}

pub fn comm_test_inter(comm: abi::Comm, flag: Out<c_int>) -> Result {
    Communicator::inspect(comm, |_| 0).and_then(|is_inter| flag.set(is_inter))
}

pub fn comm_get_parent(parent: New) -> Result {
    communicator::predefined().and_then(|_| parent.set(abi::COMM_NULL))
}

/// No hint is used, and so none is kept.
pub fn comm_set_info(comm: abi::Comm, hints: abi::Info) -> Result {
    Communicator::local(comm).and(Info::hints(hints)).map(drop)
}

pub fn comm_get_info(comm: abi::Comm, hints: Out<abi::Info>) -> Result {
    Communicator::local(comm)?;
    hints.set_with(|| Info::of([("mpi_memory_alloc_kinds", "mpi,system")]).create())
}

pub fn comm_free(handle: New) -> Result {
    let comm = Communicator::local(handle.get()?)?;
    let free = || {
        require!(!comm.is_predefined(), ERR_COMM, "a predefined one cannot be freed");
        comm.attributes.delete_all(comm.handle.0)?;
        detach(comm.handle)?;
        comm.free_handle();
        handle.set(abi::COMM_NULL)
    };
    free().map_err(|error| comm.claim(error))
}

/// The number that the first rank of a new communicator tells the others.
fn proposal(is_first: bool) -> Result<[u8; 4]> {
    Ok(if is_first { SpaceNumber::fresh()?.0 } else { 0 }.to_le_bytes())
}

fn number_in(bytes: &[u8]) -> SpaceNumber {
    SpaceNumber(u32::from_le_bytes(bytes.try_into().expect("a proposal has four bytes")))
}

fn give(
    parent: &Communicator,
    (group, number): (Group, SpaceNumber),
    axes: Option<Vec<Axis>>,
    new: New,
) -> Result {
    new.set_with(|| match group.rank() {
        Some(_) => Ok(Draft::new(parent, group, axes)?.finish(number)),
        None => Ok(abi::COMM_NULL),
    })
}

fn agree_on_number(parent: &Communicator) -> Result<SpaceNumber> {
    let mut number = proposal(parent.rank == 0)?;
    let call = Collective::broadcast(Rank(0), &mut number);
    call!(&parent.space => run(call))?;
    Ok(number_in(&number))
}

/// A new message space for the members of `comm`, who all call this.
pub fn private_space(comm: &Communicator) -> Result<shmlink::Communicator> {
    let space = comm.space.numbered(comm.space.group().clone(), agree_on_number(comm)?.0);
    Ok(space.expect("this rank is a member"))
}

/// All of `parent` call it, with groups that are equal or have nobody in common.
pub(super) fn derive(
    parent: &Communicator,
    group: Group,
    axes: Option<Vec<Axis>>,
    new: New,
) -> Result {
    give(parent, (group, agree_on_number(parent)?), axes, new)
}

fn duplicate(comm: abi::Comm, hints: abi::Info, new: New, when: When) -> Result {
    let parent = Communicator::get(comm)?;
    Info::hints(hints).and(new.check())?;
    let duplicate = || {
        let number = Staging::from(proposal(parent.rank == 0)?.to_vec());
        let draft = Draft::new(&parent, parent.space.group().clone(), parent.axes.clone())?;
        let handle = draft.comm().handle;
        parent.attributes.copy(comm.0, (&draft.comm().attributes, handle.0))?;
        when.run_once(&parent, |raw, _, state| {
            let tell = Collective::broadcast(Rank(0), number.lend());
            let told = State::start(raw, &parent.space, |it| it.start(tell))?;
            let last_step = move || _ = draft.finish(number_in(&number));
            *state = State::Running(told, Ending::Collective(Box::new(last_step)));
            new.set(handle)
        })
    };
    duplicate().inspect_err(|_| _ = new.set(abi::COMM_NULL))
}

pub fn comm_dup(comm: abi::Comm, new: New) -> Result {
    comm_dup_with_info(comm, abi::INFO_NULL, new)
}

pub fn comm_dup_with_info(comm: abi::Comm, hints: abi::Info, new: New) -> Result {
    duplicate(comm, hints, new, When::Now(Out::IGNORED))
}

pub fn comm_idup(comm: abi::Comm, new: New, request: Out<abi::Request>) -> Result {
    comm_idup_with_info(comm, abi::INFO_NULL, new, request)
}

pub fn comm_idup_with_info(
    comm: abi::Comm,
    hints: abi::Info,
    new: New,
    request: Out<abi::Request>,
) -> Result {
    duplicate(comm, hints, new, When::Start(request))
}

fn subgroup_of(comm: &Communicator, group: abi::Group) -> Result<Group> {
    let group = group_of(group)?;
    let outside = group.difference(comm.space.group()).size();
    require!(outside == 0, ERR_GROUP, "{outside} of the group's ranks are not in the communicator");
    Ok(group)
}

pub fn comm_create(comm: abi::Comm, group: abi::Group, new: New) -> Result {
    let comm = Communicator::get(comm)?;
    derive(&comm, subgroup_of(&comm, group)?, None, new)
}

/// Only the group's members call it, so they cannot use a collective call of `comm`.
pub fn comm_create_group(comm: abi::Comm, group: abi::Group, tag: c_int, new: New) -> Result {
    let comm = Communicator::get(comm)?;
    let (group, tag) = (subgroup_of(&comm, group)?, tag_of(tag)?);
    let Some(members) = comm.aside.among(group.clone()) else { return new.set(abi::COMM_NULL) };
    let mut number = proposal(members.rank() == Rank(0))?;
    let (first, bytes) = (Rank(0), &mut number[..]);
    if members.rank() == first {
        let bytes = &*bytes;
        (1..members.size()).map(Rank).try_for_each(|to| call!(&members => send(to, tag, bytes)))?;
    } else {
        call!(&members => recv_into(first, tag, bytes))?;
    }
    give(&comm, (group, number_in(&number)), None, new)
}

pub fn comm_split(comm: abi::Comm, color: c_int, key: c_int, new: New) -> Result {
    let comm = Communicator::get(comm)?;
    require!(color >= 0 || color == abi::UNDEFINED, ERR_ARG, "the color {color} is negative");
    let own = [color, key, c_int::from_le_bytes(proposal(comm.rank == 0)?)];
    let mut all = vec![[0; 3]; comm.size as usize];
    let call = Collective::all_gather(&own, all.as_flattened_mut());
    call!(&comm.space => run(call))?;

    let is_member = |rank: &Rank| color != abi::UNDEFINED && all[rank.0 as usize][0] == color;
    let mut ranks: Vec<_> = (0..comm.space.size()).map(Rank).filter(is_member).collect();
    ranks.sort_by_key(|rank| all[rank.0 as usize][1]);
    give(&comm, (comm.space.group().include(&ranks)?, SpaceNumber(all[0][2] as u32)), None, new)
}

/// The one resource that it knows is a machine's memory.
pub fn comm_split_type(
    comm: abi::Comm,
    kind: c_int,
    key: c_int,
    hints: abi::Info,
    new: New,
) -> Result {
    let (hints, all) = (Info::hints(hints)?, communicator::predefined()?);
    let is_by_machine = match kind {
        abi::COMM_TYPE_SHARED => true,
        abi::COMM_TYPE_HW_GUIDED | abi::COMM_TYPE_RESOURCE_GUIDED => {
            hints.get(b"mpi_hw_resource_type") == Some(b"mpi_shared_memory")
        }
        abi::COMM_TYPE_HW_UNGUIDED | abi::UNDEFINED => false,
        _ => return Err(error!(ERR_ARG, "{kind} is no type of split")),
    };
    let first = all.local.translate(Rank(0), all.world.space.group()).filter(|_| is_by_machine);
    comm_split(comm, first.map_or(abi::UNDEFINED, |rank| rank.0 as c_int), key, new)
}
