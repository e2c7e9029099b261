//! Communicators, and the numbers of their message spaces.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use shmlink::{Endpoint, Group, Rank};

use crate::abi;
use crate::attributes::Attributes;
use crate::error::{Error, Result, error, require};
use crate::runtime;
use crate::table::{Kind, Ref, Serial, Table};

static PREDEFINED: OnceLock<Predefined> = OnceLock::new();
static MADE: Serial<Table<Arc<Communicator>>> = Serial::new(Table::new(Kind::Communicator));

pub struct Predefined {
    pub world: Communicator,
    pub alone: Communicator,
    /// The job's ranks on this machine.
    pub local: Group,
    pub application: c_int,
}

pub struct Communicator {
    pub handle: abi::Comm,
    pub space: shmlink::Communicator,
    /// The same members, for messages that no receive of the program's may see.
    pub aside: shmlink::Communicator,
    pub rank: c_int,
    pub size: c_int,
    /// A Cartesian topology, if it has one.
    pub axes: Option<Vec<Axis>>,
    pub attributes: Attributes,
    handler: AtomicUsize,
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: c_int,
    pub is_periodic: bool,
}

/// Names the two message spaces of a communicator.
///
/// Each rank of the job has numbers of its own to give out. So one member chooses and the others are
/// only told, and any number of threads can make communicators at once.
#[derive(Clone, Copy, Debug)]
pub struct SpaceNumber(pub u32);

impl SpaceNumber {
    /// Far above those that the transport gives out.
    const WORLD: Self = Self(1 << 24);
    const SELF: Self = Self(Self::WORLD.0 + 2);
    const FIRST: u64 = Self::SELF.0 as u64 + 2;
    const END: u64 = (1 << 31) - 2;

    pub fn fresh() -> Result<Self> {
        static GIVEN: AtomicU32 = AtomicU32::new(0);
        let Communicator { rank, size, .. } = predefined()?.world;
        let number = |given| Self::FIRST + 2 * (u64::from(given) * size as u64 + rank as u64);
        let next = |given| (number(given) < Self::END).then_some(given + 1);
        match GIVEN.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next) {
            Ok(given) => Ok(Self(number(given) as u32)),
            Err(given) => Err(error!(ERR_OTHER, "a rank can make only {given} communicators")),
        }
    }
}

pub fn start(endpoint: &Endpoint) {
    let predefine = |handle, name, space: shmlink::Communicator, number| {
        let members = (space.group().clone(), number);
        let mut comm = Communicator::new(handle, &space, members, abi::ERRORS_ARE_FATAL);
        (comm.space, comm.attributes) = (space, Attributes::named(name));
        comm
    };
    let (world, alone) = (endpoint.world(), endpoint.self_communicator());
    PREDEFINED.get_or_init(|| Predefined {
        world: predefine(abi::COMM_WORLD, "MPI_COMM_WORLD", world, SpaceNumber::WORLD),
        alone: predefine(abi::COMM_SELF, "MPI_COMM_SELF", alone, SpaceNumber::SELF),
        local: endpoint.local_communicator().group().clone(),
        application: endpoint.job().application() as c_int,
    });
}

#[inline(always)]
pub fn predefined() -> Result<&'static Predefined> {
    PREDEFINED.get().filter(|_| !runtime::is_finalized()).ok_or_else(runtime::not_running)
}

/// The handle of a communicator that is being made. Dropping this frees it.
pub struct Reserved(abi::Comm);

impl Reserved {
    pub fn new() -> Result<Self> {
        Ok(Self(abi::Comm(MADE.with(Table::reserve)?)))
    }

    pub fn handle(&self) -> abi::Comm {
        self.0
    }

    /// Makes it from some `members` of `parent`, among whom is this process.
    pub fn fill(
        self,
        parent: &Communicator,
        members: (Group, SpaceNumber),
        axes: Option<Vec<Axis>>,
        attributes: Attributes,
    ) -> abi::Comm {
        let handle = std::mem::ManuallyDrop::new(self).0;
        let bare = Communicator::new(handle, &parent.space, members, parent.handler());
        let comm = Arc::new(Communicator { axes, attributes, ..bare });
        MADE.with(|made| *made.slot(handle.0).expect("it is reserved") = Some(comm));
        handle
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        MADE.with(|made| made.remove(self.0.0));
    }
}

impl Communicator {
    fn new(
        handle: abi::Comm,
        parent: &shmlink::Communicator,
        (group, SpaceNumber(number)): (Group, SpaceNumber),
        handler: abi::Errhandler,
    ) -> Self {
        let [space, aside] = [number, number + 1]
            .map(|number| parent.numbered(group.clone(), number).expect("this rank is a member"));
        let (rank, size) = (space.rank().0 as c_int, space.size() as c_int);
        let (axes, attributes) = Default::default();
        Self { handle, space, aside, rank, size, axes, attributes, handler: handler.0.into() }
    }

    #[inline(always)]
    pub fn get(handle: abi::Comm) -> Result<Ref<Self>> {
        let Predefined { world, alone, .. } = predefined()?;
        match handle {
            abi::COMM_WORLD => Ok(Ref::predefined(world)),
            abi::COMM_SELF => Ok(Ref::predefined(alone)),
            _ => Self::made(handle).map(Ref::made),
        }
    }

    fn made(handle: abi::Comm) -> Result<Arc<Self>> {
        require!(handle != abi::COMM_NULL, ERR_COMM, "the communicator is MPI_COMM_NULL");
        let made = MADE.with(|made| made.get(handle.0).cloned());
        made.ok_or_else(|| error!(ERR_COMM, "{:#x} is no communicator, or was freed", handle.0))
    }

    pub fn free_handle(&self) {
        MADE.with(|made| made.remove(self.handle.0));
    }

    pub fn handler(&self) -> abi::Errhandler {
        abi::Errhandler(self.handler.load(Ordering::Relaxed))
    }

    pub fn set_handler(&self, handler: abi::Errhandler) {
        self.handler.store(handler.0, Ordering::Relaxed);
    }

    /// Makes `error` go to this communicator's handler.
    #[cold]
    pub fn claim(&self, mut error: Error) -> Error {
        error.0.audience = Some((self.handle, self.handler()));
        error
    }

    #[inline]
    pub fn member(&self, rank: c_int) -> Result<Rank> {
        let size = self.size;
        require!((0..size).contains(&rank), ERR_RANK, "there is no rank {rank} among {size}");
        Ok(Rank(rank as u32))
    }
}
