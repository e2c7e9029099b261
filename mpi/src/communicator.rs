//! Communicators, within a group or between two.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use shmlink::{Endpoint, Group, Intercommunicator, Rank};

use crate::attributes::Attributes;
use crate::error::{Error, Result, error, require};
use crate::sync::{Ref, Registry, lock};
use crate::table::Kind;
use crate::topology::Topology;
use crate::{abi, runtime};

static PREDEFINED: OnceLock<Predefined> = OnceLock::new();
static MADE: Registry<Communicator> = Registry::new(Kind::Communicator);
/// The members of each communicator that has processes of other jobs.
static CONNECTED: Mutex<BTreeMap<abi::Comm, Group>> = Mutex::new(BTreeMap::new());
static PARENT: AtomicUsize = AtomicUsize::new(abi::COMM_NULL.0);
/// Until then, the errors that concern no communicator go to the handler of `MPI_COMM_WORLD`.
static HAS_SELF_HANDLER: AtomicBool = AtomicBool::new(false);

pub struct Predefined {
    pub world: Communicator,
    pub alone: Communicator,
    /// The job's ranks on this machine.
    pub local: Group,
    pub application: c_int,
    pub universe_size: c_int,
}

pub struct Communicator {
    pub handle: abi::Comm,
    /// That of the program's messages. In an intercommunicator, its group is the other side.
    pub space: shmlink::Communicator,
    /// In this process's own group.
    pub rank: c_int,
    pub size: c_int,
    /// The size of the group that messages go to.
    pub peers: c_int,
    inter: Option<Inter>,
    pub topology: Option<Arc<Topology>>,
    pub session: abi::Session,
    pub attributes: Arc<Attributes>,
    pub tags: Mutex<Tags>,
    lanes: [OnceLock<shmlink::Communicator>; 3],
    handler: Arc<AtomicUsize>,
    /// Its members have swapped their numbers. Until then, its message spaces are of no use.
    is_ready: bool,
}

#[derive(Clone)]
struct Inter {
    local: Group,
    both: shmlink::Communicator,
}

/// The message spaces of a communicator.
#[derive(Clone)]
pub struct Spaces(shmlink::Communicator, Option<Inter>);

impl From<shmlink::Communicator> for Spaces {
    fn from(space: shmlink::Communicator) -> Self {
        Self(space, None)
    }
}

impl From<Intercommunicator> for Spaces {
    fn from(between: Intercommunicator) -> Self {
        let both = between.merged();
        let local = both.group().difference(between.remote_group());
        Self(between.messages(), Some(Inter { local, both }))
    }
}

/// What a new communicator gets from the call that makes it.
#[derive(Clone)]
pub struct Heritage {
    pub handler: abi::Errhandler,
    pub session: abi::Session,
    pub topology: Option<Arc<Topology>>,
}

/// Further spaces with the same ranks, whose messages no receive of the program's can see.
#[derive(Clone, Copy)]
pub enum Lane {
    /// For the making of communicators by some of the members, and for the world's last barriers.
    Meetings,
    /// For non-blocking collective calls, and for those that are [exchanges](crate::exchange).
    Exchanges,
    Partitions,
}

/// Counts calls that the members make in the same order, so that each derives the same tags.
#[derive(Default)]
pub struct Tags {
    pub persistent_exchanges: u32,
    /// By whether it is a send, its peer, and the program's tag.
    pub partitioned: BTreeMap<(bool, Rank, u32), u32>,
}

pub fn start(endpoint: &Endpoint) -> Result {
    let (handler, session) = (abi::ERRORS_ARE_FATAL, abi::SESSION_NULL);
    let heritage = Heritage { handler, session, topology: None };
    let predefine = |handle, name, space: shmlink::Communicator| Communicator {
        attributes: Attributes::named(name).into(),
        ..Communicator::new(handle, space.into(), heritage.clone())
    };
    PREDEFINED.get_or_init(|| Predefined {
        world: predefine(abi::COMM_WORLD, "MPI_COMM_WORLD", endpoint.world()),
        alone: predefine(abi::COMM_SELF, "MPI_COMM_SELF", endpoint.self_communicator()),
        local: endpoint.local_communicator().group().clone(),
        application: endpoint.job().application() as c_int,
        universe_size: universe_size(endpoint),
    });
    if let Some(parent) = endpoint.parent() {
        let handle = Communicator::create(parent, heritage)?;
        MADE.inspect(handle.0, |it| *lock(&it.attributes.name) = b"MPI_COMM_PARENT".into());
        PARENT.store(handle.0, Ordering::Relaxed);
    }
    Ok(())
}

/// What the user says, or else the processors of the machine on which a job would spawn.
#[allow(unsafe_code)]
fn universe_size(endpoint: &Endpoint) -> c_int {
    let given = std::env::var("MPIEXEC_UNIVERSE_SIZE").ok().and_then(|text| text.parse().ok());
    // SAFETY: it has no conditions. Unlike the affinity, it is the same at every rank.
    let processors = || unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as c_int;
    let is_on_one_machine = endpoint.job().local_ranks().len() == endpoint.size() as usize;
    given.or(is_on_one_machine.then(processors)).unwrap_or(0).max(endpoint.size() as c_int)
}

#[inline(always)]
pub fn predefined() -> Result<&'static Predefined> {
    PREDEFINED.get().filter(|_| !runtime::is_finalized()).ok_or_else(runtime::not_running)
}

/// `MPI_COMM_NULL` unless this job was spawned, and has not let go of the way to its parents.
pub fn parent() -> abi::Comm {
    abi::Comm(PARENT.load(Ordering::Relaxed))
}

/// The processes that share a communicator with this one and with any of another job.
pub fn connected() -> Option<Group> {
    lock(&CONNECTED).values().cloned().reduce(|all, next| all.union(&next))
}

/// The communicator of an `MPI_Comm_idup` that is under way. It has its handle, and takes the calls
/// that send nothing. Dropping this frees it.
pub struct Draft(Option<Ref<Communicator>>);

impl Draft {
    pub fn new(parent: &Communicator) -> Result<Self> {
        let (handle, spaces) =
            (MADE.reserve()?, Spaces(parent.space.clone(), parent.inter.clone()));
        let heritage = Heritage { topology: parent.topology.clone(), ..parent.heritage() };
        let copy = Communicator::new(abi::Comm(handle), spaces, heritage);
        Communicator { is_ready: false, ..copy }.register();
        Ok(Self(MADE.get(handle)))
    }

    pub fn comm(&self) -> &Communicator {
        self.0.as_ref().expect("it is not finished")
    }

    /// `all` has the same members as the parent's.
    pub fn finish(mut self, all: shmlink::Communicator) {
        let Communicator { handle, topology, attributes, handler, .. } = self.comm();
        let heritage = Heritage { topology: topology.clone(), ..self.comm().heritage() };
        let bare = Communicator::new(*handle, self.comm().sides_of(all), heritage);
        let (attributes, handler) = (attributes.clone(), handler.clone());
        MADE.set(handle.0, Communicator { attributes, handler, ..bare });
        self.0 = None;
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
    fn new(handle: abi::Comm, Spaces(space, inter): Spaces, heritage: Heritage) -> Self {
        let local = inter.as_ref().map_or(space.group(), |inter| &inter.local);
        Self {
            handle,
            rank: local.rank().expect("this process is a member").0 as c_int,
            size: local.size() as c_int,
            peers: space.size() as c_int,
            space,
            inter,
            topology: heritage.topology,
            session: heritage.session,
            attributes: Arc::default(),
            tags: Mutex::default(),
            lanes: Default::default(),
            handler: Arc::new(heritage.handler.0.into()),
            is_ready: true,
        }
    }

    pub fn create(spaces: impl Into<Spaces>, heritage: Heritage) -> Result<abi::Comm> {
        let handle = abi::Comm(MADE.reserve()?);
        Self::new(handle, spaces.into(), heritage).register();
        Ok(handle)
    }

    fn register(self) {
        if self.spans_jobs() {
            lock(&CONNECTED).insert(self.handle, self.all().group().clone());
        }
        MADE.set(self.handle.0, self);
    }

    /// For one that is made from this, and has no topology.
    pub fn heritage(&self) -> Heritage {
        Heritage { handler: self.handler(), session: self.session, topology: None }
    }

    /// Divides a new communicator of some of its members into the sides that they have here.
    pub fn sides_of(&self, all: shmlink::Communicator) -> Spaces {
        match self.is_inter().then(|| all.group().intersection(self.space.group())) {
            Some(remote) => all.divide(remote).into(),
            None => all.into(),
        }
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.inter.is_some()
    }

    pub fn spans_jobs(&self) -> bool {
        self.all().group().of_other_jobs().next().is_some()
    }

    /// This process's own side.
    pub fn group(&self) -> &Group {
        self.inter.as_ref().map_or(self.space.group(), |inter| &inter.local)
    }

    /// The space for the collective calls of all members, on whichever side.
    pub fn all(&self) -> &shmlink::Communicator {
        self.inter.as_ref().map_or(&self.space, |inter| &inter.both)
    }

    pub fn lane(&self, lane: Lane) -> &shmlink::Communicator {
        self.lanes[lane as usize].get_or_init(|| self.space.lane(lane as u32 + 1))
    }

    /// Fails for an intercommunicator.
    pub fn require_intra(&self) -> Result {
        require!(!self.is_inter(), ERR_COMM, "this call takes no intercommunicator");
        Ok(())
    }

    pub fn require_inter(&self) -> Result {
        require!(self.is_inter(), ERR_COMM, "this call needs an intercommunicator");
        Ok(())
    }

    pub fn free_handle(&self) {
        let (handle, null) = (self.handle.0, abi::COMM_NULL.0);
        _ = PARENT.compare_exchange(handle, null, Ordering::Relaxed, Ordering::Relaxed);
        lock(&CONNECTED).remove(&self.handle);
        MADE.remove(handle);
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
        let size = self.peers;
        require!((0..size).contains(&rank), ERR_RANK, "there is no rank {rank} among {size}");
        Ok(Rank(rank as u32))
    }
}
