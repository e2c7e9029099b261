//! Making intercommunicators from two groups, and asking about them.

use std::ffi::{c_char, c_int};

use shmlink::{Rank, Tag};

use super::communicators::split;
use super::groups::{give_group_in, group_of};
use super::messages::tag_of;
use super::sessions::{among, origin};
use crate::args::{In, Out};
use crate::communicator::{Communicator, Lane};
use crate::error::{Result, require};
use crate::{abi, handlers, runtime};

/// Sets the leaders' messages apart from those of `MPI_Comm_create_group`, whose tags are never so high.
const LEADERS: u32 = 1 << 31;

pub fn comm_test_inter(comm: abi::Comm, flag: Out<c_int>) -> Result {
    flag.set(Communicator::inspect(comm, Communicator::is_inter)?.into())
}

pub fn comm_remote_size(comm: abi::Comm, size: Out<c_int>) -> Result {
    size.set(Communicator::inspect(comm, |comm| comm.require_inter().map(|()| comm.peers))??)
}

pub fn comm_remote_group(comm: abi::Comm, group: Out<abi::Group>) -> Result {
    let comm = Communicator::local(comm)?;
    comm.require_inter()?;
    give_group_in(comm.session, comm.space.group().clone(), group)
}

pub fn intercomm_create(
    side: abi::Comm,
    leader: c_int,
    peers: abi::Comm,
    other: c_int,
    tag: c_int,
    new: Out<abi::Comm>,
) -> Result {
    let side = Communicator::get(side)?;
    side.require_intra().and(new.check())?;
    let (leader, is_leader) = (side.member(leader)?, leader == side.rank);
    let way = || {
        let (peers, tag) = (Communicator::get(peers)?, Tag(tag_of(tag)?.0 | LEADERS));
        let other = peers.member(other)?;
        let is_outside = peers.space.group().translate(other, side.group()).is_none();
        require!(is_outside, ERR_RANK, "the remote leader is in the local group");
        Ok((peers.lane(Lane::Meetings).clone(), other, tag))
    };
    let joined =
        runtime::led(is_leader.then(way), |access, way| access.join((&side.space, leader), way));
    new.set(Communicator::create(joined?, side.heritage())?)
}

pub fn intercomm_create_from_groups(
    local: abi::Group,
    leader: c_int,
    remote: abi::Group,
    other: c_int,
    text: In<c_char>,
    hints: abi::Info,
    handler: abi::Errhandler,
    new: Out<abi::Comm>,
) -> Result {
    handlers::check(handler)?;
    let create = || {
        let (heritage, tag) = origin(local, text, (hints, handler))?;
        if local == abi::GROUP_EMPTY || remote == abi::GROUP_EMPTY {
            return Ok(abi::COMM_NULL);
        }
        let (local, leader) = (group_of(local)?, Rank(leader as u32));
        let own = local.include(&[leader])?;
        let side = among(local, tag)?;
        let way = || {
            let other = group_of(remote)?.include(&[Rank(other as u32)])?;
            let is_outside = other.intersection(side.group()).size() == 0;
            require!(is_outside, ERR_RANK, "the remote leader is in the local group");
            let channel = runtime::access(|access| access.channel(own.union(&other)))?;
            Ok((channel.expect("the leader is in it"), Rank(1), tag))
        };
        let way = (side.rank() == leader).then(way);
        let joined = runtime::led(way, |access, way| access.join((&side, leader), way))?;
        Communicator::create(joined, heritage)
    };
    new.set_with(create).map_err(|error| error.to(handler))
}

pub fn intercomm_merge(comm: abi::Comm, is_high: c_int, new: Out<abi::Comm>) -> Result {
    let comm = Communicator::get(comm)?;
    comm.require_inter().and(new.check())?;
    let merged = split(&comm, 0, (is_high != 0).into(), false)?.expect("it has a color");
    new.set(Communicator::create(merged, comm.heritage())?)
}
