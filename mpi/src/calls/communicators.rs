//! Making communicators, and asking about them.

use std::ffi::c_int;
use std::sync::Arc;

use shmlink::{Collective, Group, Rank};

use super::buffered::{Owner, detach};
use super::groups::{compare, give_group_in, group_of};
use super::info::Info;
use super::messages::tag_of;
use crate::abi;
use crate::args::Out;
use crate::communicator::{self, Communicator, Draft, Heritage, Lane};
use crate::datatype::Staging;
use crate::error::{Result, error, require};
use crate::operation::{Ending, State};
use crate::request::When;
use crate::runtime::{self, call};
use crate::session::set_named;
use crate::sync::Ref;
use crate::topology::Topology;

type New = Out<abi::Comm>;

pub fn comm_rank(comm: abi::Comm, rank: Out<c_int>) -> Result {
    rank.set(Communicator::inspect(comm, |comm| comm.rank)?)
}

pub fn comm_size(comm: abi::Comm, size: Out<c_int>) -> Result {
    size.set(Communicator::inspect(comm, |comm| comm.size)?)
}

pub fn comm_group(comm: abi::Comm, group: Out<abi::Group>) -> Result {
    let comm = Communicator::local(comm)?;
    give_group_in(comm.session, comm.group().clone(), group)
}

pub fn comm_compare(a: abi::Comm, b: abi::Comm, result: Out<c_int>) -> Result {
    let (is_same, a, b) = (a == b, Communicator::local(a)?, Communicator::local(b)?);
    let sides = [compare(a.group(), b.group()), compare(a.space.group(), b.space.group())];
    let worst = [abi::UNEQUAL, abi::SIMILAR].into_iter().find(|it| sides.contains(it));
    result.set(worst.unwrap_or(if is_same { abi::IDENT } else { abi::CONGRUENT }))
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
    free(&Communicator::local(handle.get()?)?, handle, || Ok(()))
}

/// The handle is freed even if `last_use` fails.
pub(super) fn free(comm: &Ref<Communicator>, handle: New, last_use: impl Fn() -> Result) -> Result {
    let free = || {
        require!(!comm.is_predefined(), ERR_COMM, "a predefined one cannot be freed");
        comm.attributes.delete_all(comm.handle.0)?;
        detach(Owner::Communicator(comm.handle))?;
        let used = last_use();
        comm.free_handle();
        handle.set(abi::COMM_NULL).and(used)
    };
    free().map_err(|error| comm.claim(error))
}

/// A new message space for the members of `comm`, on whichever side, who all call this.
pub fn private_space(comm: &Communicator) -> Result<shmlink::Communicator> {
    let space = runtime::access(|access| access.derive(comm.all(), comm.all().group().clone()))?;
    Ok(space.expect("this rank is a member"))
}

/// Gives the program a communicator of some members of `parent`. In an intercommunicator, that takes
/// some on each side.
fn give(
    parent: &Communicator,
    made: Option<shmlink::Communicator>,
    heritage: Heritage,
    new: New,
) -> Result {
    new.set(match made.filter(|it| it.group().intersection(parent.space.group()).size() > 0) {
        Some(made) => Communicator::create(parent.sides_of(made), heritage)?,
        None => abi::COMM_NULL,
    })
}

/// All of `parent` call it, with groups that are equal or have nobody in common.
pub(super) fn derive(
    parent: &Communicator,
    group: Group,
    topology: Option<Topology>,
    new: New,
) -> Result {
    new.check()?;
    let made = runtime::access(|access| access.derive(&parent.space, group))?;
    give(parent, made, Heritage { topology: topology.map(Arc::new), ..parent.heritage() }, new)
}

pub fn comm_dup(comm: abi::Comm, new: New) -> Result {
    comm_dup_with_info(comm, abi::INFO_NULL, new)
}

pub fn comm_dup_with_info(comm: abi::Comm, hints: abi::Info, new: New) -> Result {
    let parent = Communicator::get(comm)?;
    Info::hints(hints).and(new.set(abi::COMM_NULL))?;
    let heritage = Heritage { topology: parent.topology.clone(), ..parent.heritage() };
    let handle = Communicator::create(parent.sides_of(private_space(&parent)?), heritage)?;
    let copy = Communicator::get(handle)?;
    let copied = parent.attributes.copy(comm.0, (&copy.attributes, handle.0));
    copied.inspect_err(|_| copy.free_handle()).and_then(|()| new.set(handle))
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
    let parent = Communicator::get(comm)?;
    Info::hints(hints).and(request.check()).and(new.set(abi::COMM_NULL))?;
    let (draft, all) = (Draft::new(&parent)?, parent.all().clone());
    let handle = draft.comm().handle;
    parent.attributes.copy(comm.0, (&draft.comm().attributes, handle.0))?;
    When::Start(request).run_once(&parent, |raw, _, state| {
        let numbers = Staging::from(raw.new_number()?.to_le_bytes().repeat(all.size() as usize));
        let gather = Collective::all_gather_in_place(numbers.lend());
        let gathered = State::start(raw, &all, |scope| scope.start(gather))?;
        let last_step = move || {
            let numbers =
                Vec::from_iter(numbers.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)));
            draft.finish(all.numbered(all.group().clone(), &numbers).expect("it is a member"));
        };
        *state = State::Running(gathered, Ending::Collective(Box::new(last_step)));
        new.set(handle)
    })
}

fn subgroup_of(comm: &Communicator, group: abi::Group) -> Result<Group> {
    let group = group_of(group)?;
    let outside = group.difference(comm.group()).size();
    require!(outside == 0, ERR_GROUP, "{outside} of the group's ranks are not in the communicator");
    Ok(group)
}

pub fn comm_create(handle: abi::Comm, group: abi::Group, new: New) -> Result {
    let comm = Communicator::get(handle)?;
    let group = subgroup_of(&comm, group)?;
    match group.rank() {
        _ if !comm.is_inter() => derive(&comm, group, None, new),
        Some(Rank(rank)) => comm_split(handle, 0, rank as c_int, new),
        None => comm_split(handle, abi::UNDEFINED, 0, new),
    }
}

/// Only the group's members call it, so they cannot use a collective call of `comm`.
pub fn comm_create_group(comm: abi::Comm, group: abi::Group, tag: c_int, new: New) -> Result {
    let comm = Communicator::get(comm)?;
    comm.require_intra().and(new.check())?;
    let (group, tag) = (subgroup_of(&comm, group)?, tag_of(tag)?);
    let members = comm.lane(Lane::Meetings).among(group);
    let made = members.map(|it| runtime::access(|access| access.renumber(&it, tag))).transpose()?;
    give(&comm, made, comm.heritage(), new)
}

/// A communicator of the members, on whichever side, that have this `color`. They are in the order of
/// their keys, which may hold only within each side.
pub(super) fn split(
    comm: &Communicator,
    color: c_int,
    key: c_int,
    keeps_sides: bool,
) -> Result<Option<shmlink::Communicator>> {
    let (all, number) = (comm.all(), runtime::with(|raw| Ok(raw.new_number()?))?);
    let is_second = keeps_sides && all.group().translate(Rank(0), comm.group()).is_none();
    let own = [color, is_second.into(), key, number.cast_signed()];
    let mut each = vec![[0; 4]; all.size() as usize];
    let call = Collective::all_gather(&own, each.as_flattened_mut());
    call!(all => run(call))?;

    let is_member = |rank: &Rank| color != abi::UNDEFINED && each[rank.0 as usize][0] == color;
    let mut ranks: Vec<_> = (0..all.size()).map(Rank).filter(is_member).collect();
    ranks.sort_by_key(|rank| &each[rank.0 as usize][1..3]);
    let numbers = Vec::from_iter(each.iter().map(|its| its[3].cast_unsigned()));
    Ok(all.numbered(all.group().include(&ranks)?, &numbers))
}

pub fn comm_split(comm: abi::Comm, color: c_int, key: c_int, new: New) -> Result {
    let comm = Communicator::get(comm)?;
    require!(color >= 0 || color == abi::UNDEFINED, ERR_ARG, "the color {color} is negative");
    new.check()?;
    give(&comm, split(&comm, color, key, true)?, comm.heritage(), new)
}

/// The resources that it knows are a machine's memory, and the process sets.
pub fn comm_split_type(
    handle: abi::Comm,
    kind: c_int,
    key: c_int,
    hints: abi::Info,
    new: New,
) -> Result {
    let (comm, hints, all) =
        (Communicator::get(handle)?, Info::hints(hints)?, communicator::predefined()?);
    let names_memory = hints.get(b"mpi_hw_resource_type") == Some(b"mpi_shared_memory");
    let set = hints.get(b"mpi_pset_name").and_then(|name| set_named(name).ok());
    let part = match kind {
        abi::COMM_TYPE_HW_GUIDED | abi::COMM_TYPE_RESOURCE_GUIDED if names_memory => {
            Some(&all.local)
        }
        abi::COMM_TYPE_SHARED => Some(&all.local),
        abi::COMM_TYPE_RESOURCE_GUIDED => set,
        abi::COMM_TYPE_HW_GUIDED | abi::COMM_TYPE_HW_UNGUIDED | abi::UNDEFINED => None,
        _ => return Err(error!(ERR_ARG, "{kind} is no type of split")),
    };
    let members = comm.all().group();
    let color = part.map(|part| match std::ptr::eq(part, &all.local) && comm.spans_jobs() {
        // Jobs meet only within a machine.
        true => Some(Rank(0)),
        false => members.intersection(part).translate(Rank(0), members),
    });
    comm_split(handle, color.flatten().map_or(abi::UNDEFINED, |rank| rank.0 as c_int), key, new)
}
