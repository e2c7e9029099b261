//! Communicators, and the numbers of their message spaces.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use shmlink::{Endpoint, Group, Rank};

use crate::abi;
use crate::attributes::Attributes;
use crate::error::{Error, Result, error, require};
use crate::runtime;
use crate::sync::{Ref, Registry};
use crate::table::Kind;

static PREDEFINED: OnceLock<Predefined> = OnceLock::new();
static MADE: Registry<Communicator> = Registry::new(Kind::Communicator);
/// Until then, the errors that concern no communicator go to the handler of `MPI_COMM_WORLD`.
static HAS_SELF_HANDLER: AtomicBool = AtomicBool::new(false);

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
    pub attributes: Arc<Attributes>,
    handler: Arc<AtomicUsize>,
    /// Its members have agreed on its message spaces. Until then, they are of no use.
    is_ready: bool,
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
        (comm.space, comm.attributes) = (space, Attributes::named(name).into());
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

/// A communicator whose members have yet to agree on its number. It has its handle, and takes the
/// calls that send nothing. Dropping this frees it.
pub struct Draft(Option<Ref<Communicator>>);

impl Draft {
    /// Of a `group` of `parent` that has this process.
    pub fn new(parent: &Communicator, group: Group, axes: Option<Vec<Axis>>) -> Result<Self> {
        let handle = abi::Comm(MADE.reserve()?);
        let members = (group, SpaceNumber::WORLD);
        let bare = Communicator::new(handle, &parent.space, members, parent.handler());
        MADE.set(handle.0, Communicator { axes, is_ready: false, ..bare });
        Ok(Self(MADE.get(handle.0)))
    }

    pub fn comm(&self) -> &Communicator {
        self.0.as_ref().expect("it is not finished")
    }

    pub fn finish(mut self, number: SpaceNumber) -> abi::Comm {
        let Communicator { handle, space, axes, attributes, handler, .. } = self.comm();
        let (handle, members) = (*handle, (space.group().clone(), number));
        let bare = Communicator::new(handle, space, members, abi::ERRORS_ARE_FATAL);
        let (axes, attributes, handler) = (axes.clone(), attributes.clone(), handler.clone());
        MADE.set(handle.0, Communicator { axes, attributes, handler, ..bare });
        self.0 = None;
        handle
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.0.iter().for_each(|comm| comm.free_handle());
    }
}

#[cold]
fn unknown(handle: abi::Comm) -> Error {
    match handle {
        abi::COMM_NULL => error!(ERR_COMM, "the communicator is MPI_COMM_NULL"),
        _ => error!(ERR_COMM, "{:#x} is no communicator, or was freed", handle.0),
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
        let handler = Arc::new(handler.0.into());
        Self { handle, space, aside, rank, size, axes, attributes, handler, is_ready: true }
    }

    #[inline(always)]
    pub fn get(handle: abi::Comm) -> Result<Ref<Self>> {
        let comm = Self::local(handle)?;
        require!(comm.is_ready, ERR_COMM, "the MPI_Comm_idup that makes it is not complete");
        Ok(comm)
    }

    /// The same for a call that sends nothing, which a [`Draft`] takes too.
    #[inline(always)]
    pub fn local(handle: abi::Comm) -> Result<Ref<Self>> {
        let Predefined { world, alone, .. } = predefined()?;
        match handle {
            abi::COMM_WORLD => Ok(Ref::predefined(world)),
            abi::COMM_SELF => Ok(Ref::predefined(alone)),
            _ => MADE.get(handle.0).ok_or_else(|| unknown(handle)),
        }
    }

    /// Answers a question that any thread may ask.
    pub fn inspect<T>(handle: abi::Comm, ask: impl FnOnce(&Self) -> T) -> Result<T> {
        let Predefined { world, alone, .. } = predefined()?;
        match handle {
            abi::COMM_WORLD => Ok(ask(world)),
            abi::COMM_SELF => Ok(ask(alone)),
            _ => MADE.inspect(handle.0, ask).ok_or_else(|| unknown(handle)),
        }
    }

    /// Who hears of an error in a call on `handle`, which may be no communicator.
    pub fn audience(handle: abi::Comm) -> (abi::Comm, abi::Errhandler) {
        let has_handler = HAS_SELF_HANDLER.load(Ordering::Relaxed);
        let ask = |handle| Self::inspect(handle, |comm| (comm.handle, comm.handler())).ok();
        ask(handle)
            .or_else(|| ask(if has_handler { abi::COMM_SELF } else { abi::COMM_WORLD }))
            .unwrap_or((abi::COMM_NULL, abi::ERRORS_ARE_FATAL))
    }

    /// Fails for an intercommunicator.
    pub fn require_intra(&self) -> Result {
        require!(self.space.group().rank().is_some(), ERR_COMM, "it is an intercommunicator");
        Ok(())
    }

    pub fn free_handle(&self) {
        MADE.remove(self.handle.0);
    }

    pub fn handler(&self) -> abi::Errhandler {
        abi::Errhandler(self.handler.load(Ordering::Relaxed))
    }

    pub fn set_handler(&self, handler: abi::Errhandler) {
        self.handler.store(handler.0, Ordering::Relaxed);
        HAS_SELF_HANDLER.fetch_or(self.handle == abi::COMM_SELF, Ordering::Relaxed);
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
