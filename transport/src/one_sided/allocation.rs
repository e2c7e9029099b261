//! An allocation, and the way to each member's part of it.
//!
//! Each part is a piece of its owner's one-sided memory, and starts as zeros. Its place goes to a
//! later part only after `free` has shown that each member has given up its handle of that allocation.

use std::fmt;
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::access::{Access, Change, Get, Put};
use super::origin::quiet_all;
use crate::client::Engine;
use crate::collective::astray;
use crate::element::{decode_array, encode};
use crate::engine::{Deadline, Within};
use crate::link::Cells;
use crate::platform::{Memory, Update, Width};
use crate::schedule::Purpose;
use crate::{Communicator, Element, Endpoint, Error, Platform, Rank};

/// In place of an offset, for a part that cannot be mapped.
const PRIVATE: u64 = u64::MAX;

pub(super) struct Allocation<T, P: Platform> {
    members: Communicator,
    number: u32,
    pub(super) len: usize,
    own: Cells<P::Memory>,
    parts: Box<[Part<P::Memory>]>,
    /// Some member's accesses may come as frames.
    is_served: bool,
    element: PhantomData<T>,
}

struct Part<M> {
    peer: Rank,
    offset: u64,
    /// Settled on first use. `None` is by frames.
    mapping: OnceLock<Option<Cells<M>>>,
}

impl<T: Element, P: Platform> Allocation<T, P> {
    pub(super) fn new(
        members: &Communicator,
        endpoint: &mut Endpoint<P>,
        len: usize,
        is_atomic: bool,
    ) -> Result<Self, Error> {
        let number = members.agree_on_number(endpoint, Purpose::Allocate)?;
        let opened = if is_atomic && T::WIDTH == Width::Eight && !P::Memory::HAS_WIDE_ATOMICS {
            Err(Error::InvalidArgument("this processor has no 64-bit atomics".to_owned()))
        } else {
            endpoint.open_window::<T>(number, len)
        };
        // No member has the allocation before the all-gather below.
        let (own, offset) = members
            .agree_on_outcome(endpoint, opened)
            .inspect_err(|_| endpoint.close_window(number))?;

        let shape = format!("{len} of {}{}", if is_atomic { "atomic " } else { "" }, T::NAME);
        let head =
            encode(&[offset.unwrap_or(PRIVATE), (!endpoint.engine.routes.is_plain()).into()]);
        let cards = members.all_gather(endpoint, &[&head, shape.as_bytes()].concat())?;
        let (mut parts, mut is_served) = (Vec::new(), false);
        for (rank, card) in (0..).map(Rank).zip(cards) {
            let (head, its_shape) = card.split_at(head.len().min(card.len()));
            let [offset, sends_frames]: [u64; 2] =
                decode_array(head).ok_or_else(|| astray(rank))?;
            if its_shape != shape.as_bytes() {
                endpoint.close_window(number);
                let (own, its_shape) = (members.rank(), String::from_utf8_lossy(its_shape));
                return Err(Error::InvalidArgument(format!(
                    "rank {own} allocates {shape}, but rank {rank} allocates {its_shape}"
                )));
            }
            let mapping =
                if rank == members.rank() { Some(own.clone()).into() } else { OnceLock::new() };
            parts.push(Part { peer: members.space.roster.peer(rank)?, offset, mapping });
            is_served |= sends_frames != 0;
        }
        let (members, parts) = (members.clone(), parts.into());
        Ok(Self { members, number, len, own, parts, is_served, element: PhantomData })
    }

    /// If this fails, other members may go on using the memory, and so it stays.
    pub(super) fn free(self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
        quiet_all(endpoint)?;
        let mut extremes = [self.number, !self.number];
        self.members.all_reduce(endpoint, &mut extremes, u32::max)?;
        if extremes[0] != !extremes[1] {
            let why = "the members free different allocations in the same call, so none is freed";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        endpoint.close_window(self.number);
        Ok(())
    }

    #[inline(always)]
    fn check(&self, endpoint: &mut Endpoint<P>, index: usize, count: usize) -> Result<(), Error> {
        self.members.space.owner.check(endpoint.engine.owner)?;
        if index > self.len || count > self.len - index {
            return Err(Error::OutOfBounds { index, count, len: self.len });
        }
        endpoint.engine.enter()
    }

    /// Checks an access, and makes it in one way or the other.
    #[inline(always)]
    fn access<A: Access<P>>(
        &self,
        endpoint: &mut Endpoint<P>,
        (rank, index): (Rank, usize),
        access: A,
    ) -> Result<A::Outcome, Error> {
        self.check(endpoint, index, access.count())?;
        let size = self.parts.len() as u32;
        let Some(part) = self.parts.get(rank.0 as usize) else {
            return Err(Error::NoSuchRank { rank, size });
        };
        // A program may poll its own part, for a write that comes as a frame.
        if self.is_served {
            endpoint.serve_requests();
        }
        let outcome = match part.mapping.get() {
            Some(Some(cells)) => {
                endpoint.access_mapped(part.peer, A::IS_WRITE, || access.on_cells(cells, index))
            }
            _ => self.access_slowly(endpoint, part, index, access),
        };
        outcome.map_err(|error| self.members.space.roster.translate(error))
    }

    #[inline(never)]
    fn access_slowly<A: Access<P>>(
        &self,
        endpoint: &mut Endpoint<P>,
        part: &Part<P::Memory>,
        index: usize,
        access: A,
    ) -> Result<A::Outcome, Error> {
        let mapping = match (part.mapping.get(), part.offset) {
            (Some(_), _) | (_, PRIVATE) => None,
            (None, offset) => endpoint.map_window(part.peer, offset, self.own.0.len_bytes())?,
        };
        match part.mapping.get_or_init(|| mapping) {
            Some(cells) => {
                endpoint.access_mapped(part.peer, A::IS_WRITE, || access.on_cells(cells, index))
            }
            None => access.by_frames(endpoint, part.peer, self.number, index),
        }
    }

    #[inline(always)]
    pub(super) fn put(
        &self,
        endpoint: &mut Endpoint<P>,
        at: (Rank, usize),
        values: &[T],
    ) -> Result<(), Error> {
        self.access(endpoint, at, Put(values))
    }

    #[inline(always)]
    pub(super) fn get(
        &self,
        endpoint: &mut Endpoint<P>,
        at: (Rank, usize),
        into: &mut [T],
    ) -> Result<(), Error> {
        self.access(endpoint, at, Get(into))
    }

    #[inline(always)]
    pub(super) fn update(
        &self,
        endpoint: &mut Endpoint<P>,
        at: (Rank, usize),
        update: Update,
    ) -> Result<T, Error> {
        self.access(endpoint, at, Change(update, PhantomData))
    }

    #[inline(always)]
    pub(super) fn wait_until(
        &self,
        endpoint: &mut Endpoint<P>,
        index: usize,
        deadline: Deadline,
        mut is_wanted: impl FnMut(T) -> bool,
    ) -> Result<T, Error> {
        self.check(endpoint, index, 1)?;
        let roster = &self.members.space.roster;
        let look = || Some(self.own.load::<T>(index)).filter(|&v| is_wanted(v));
        let members = Within(Some(&self.members.space));
        let check = |engine: &mut Engine<_>| engine.check_writers(members, deadline);
        let found = endpoint.await_cells(check, self.is_served, deadline, look);
        found.map_err(|error| roster.translate(error))
    }

    pub(super) fn show(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("element", &T::NAME)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
