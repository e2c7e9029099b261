//! [`Host`] on Linux.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{PTracer, getpid, getppid, set_ptracer};
use rustix::thread::{MembarrierCommand, membarrier};
use rustix::time::{ClockId, clock_gettime};

use super::cma::Guards;
use super::handover::InFlight;
use super::identity::own_process;
use super::place::Place;
use super::poller::{Poller, is_readable};
use super::segment::Segment;
use super::socket::{Listener, Wire};
use super::warnings::Warnings;
use super::{MappedBuffer, Mapping, SystemError, board, cannot, cma};
use crate::platform::{
    Access, Address, Board, Cookie, Dialed, Fetched, Host, Instant, Key, Memory, Note, PostOutcome,
    Pulled, Site,
};

/// Far longer than a store takes to leave its core.
const STORES_SETTLE: Duration = Duration::from_micros(200);

/// One endpoint's descriptors.
#[derive(Clone)]
pub struct LinuxHost {
    poller: Arc<Poller>,
    process: Arc<OwnedFd>,
    socket_dir: Option<Arc<Path>>,
    cookie: Arc<[u8; 8]>,
    /// Mapped when a peer is first invited to write.
    guards: Arc<OnceLock<Option<Guards>>>,
    has_membarrier: bool,
    in_flight: Arc<InFlight>,
    warnings: Arc<Warnings>,
    board: Board,
    observer: Option<Arc<dyn Fn(Note) + Send + Sync>>,
}

thread_local!(static IS_SIMULATING: Cell<bool> = const { Cell::new(false) });

/// Says whether the calling thread is running a simulation, which could not see a real host.
pub fn set_simulating(is_simulating: bool) {
    IS_SIMULATING.set(is_simulating);
}

impl LinuxHost {
    /// Sockets are files in `socket_dir`, or else abstract. It has no heavy fence.
    ///
    /// # Panics
    ///
    /// Inside a simulation.
    pub fn new(socket_dir: Option<&Path>) -> Result<Self, SystemError> {
        assert!(
            !IS_SIMULATING.get(),
            "a real endpoint cannot be made inside a simulation: make it with `shmlink::portable`, \
             in code that is generic over `Platform`"
        );
        let process = own_process()?;
        Ok(Self {
            poller: Arc::new(Poller::new()?),
            process: Arc::new(process),
            socket_dir: socket_dir.map(Arc::from),
            cookie: Arc::new(random().to_le_bytes()),
            guards: Arc::default(),
            has_membarrier: false,
            in_flight: Arc::default(),
            warnings: Arc::default(),
            board: Board::default(),
            observer: None,
        })
    }

    /// Has heavy fences if the system allows them. Every such fence on the machine then interrupts
    /// this process, for as long as it lives.
    pub fn with_membarrier(self) -> Self {
        use MembarrierCommand::{GlobalExpedited, RegisterGlobalExpedited};
        let tried = [RegisterGlobalExpedited, GlobalExpedited].into_iter().try_for_each(membarrier);
        Self { has_membarrier: tried.is_ok(), ..self }
    }

    /// Has a status board, if the system has room for one.
    pub(crate) fn with_board(self) -> Self {
        Self { board: board::create(&self.poller.fork), ..self }
    }

    /// Fails unless this process could open `count` more descriptors.
    pub(crate) fn check_descriptors(&self, count: usize) -> Result<(), SystemError> {
        let copies: Result<Vec<_>, _> = (0..count).map(|_| fcntl_dupfd_cloexec(self, 0)).collect();
        copies.map(drop).map_err(cannot("open four descriptors for each link"))
    }

    /// Tells `observer` of each rare path that runs, for a trace.
    pub fn with_observer(self, observer: impl Fn(Note) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Makes the descriptor readable at `moment`, or before.
    pub(crate) fn wake_at(&self, moment: Instant) -> Result<(), SystemError> {
        match (moment != Instant::NEVER).then(|| moment - self.now()) {
            Some(Duration::ZERO) => self.waker().wake(),
            Some(delay) => self.poller.wake_after(delay)?,
            None => {}
        }
        Ok(())
    }

    /// Ends a sleep whenever `source` becomes readable, until it is closed.
    #[cfg(feature = "ucx")]
    pub(super) fn wake_on(&self, source: impl AsFd) -> Result<(), SystemError> {
        self.poller.watch(source, super::poller::WAKER)
    }

    /// Gets the descriptor that [`wake_at`](Self::wake_at) needs, so that it cannot fail later.
    pub(crate) fn prepare_timer(&self) -> Result<(), SystemError> {
        self.poller.timer().map(drop)
    }
}

/// Readable whenever a sleep would end.
impl AsFd for LinuxHost {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }
}

#[inline]
pub(super) fn monotonic_now() -> Instant {
    let now = clock_gettime(ClockId::Monotonic);
    Instant::from_nanos(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// Under Yama, lets this process's parent and all its descendants attach to this process.
pub(crate) fn name_parent_as_ptracer() -> Result<(), SystemError> {
    // Every process descends from the first, which has adopted this one if its launcher has ended.
    match getppid().filter(|parent| !parent.is_init()).map(PTracer::ProcessID).map(set_ptracer) {
        // Without Yama there is nothing to allow.
        None | Some(Ok(()) | Err(Errno::INVAL)) => Ok(()),
        Some(Err(errno)) => Err(cannot("call PR_SET_PTRACER, as the setting ptracer asks")(errno)),
    }
}

/// See [`Host::nonce`].
pub(crate) fn random() -> u64 {
    // A forked child has its parent's keys, but not its process id.
    RandomState::new().hash_one(getpid())
}

impl Host for LinuxHost {
    type Memory = Mapping;
    type Buffer = MappedBuffer;
    type Segment = Segment;
    type Listener = Listener;
    type Wire = Wire;

    const POLLS_PER_CLOCK: u32 = 64;

    #[inline]
    fn now(&self) -> Instant {
        monotonic_now()
    }

    fn nonce(&self) -> u64 {
        random()
    }

    #[inline]
    fn is_forked(&self) -> bool {
        self.poller.fork.is_child()
    }

    #[inline]
    fn relax(&self) {
        std::hint::spin_loop();
    }

    /// With one load in flight at a time, the processor has nothing to undo when the line changes.
    #[inline(always)]
    fn hesitate(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every such processor has this instruction, which changes nothing.
        unsafe {
            std::arch::x86_64::_mm_lfence();
        }
    }

    fn yield_core(&self) {
        std::thread::yield_now();
    }

    /// A process that is pinned to one core says nothing of where the others are.
    fn is_crowded_by(&self, processes: usize) -> bool {
        let cores = rustix::thread::sched_getaffinity(None).map_or(0, |cores| cores.count());
        (2..processes).contains(&(cores as usize))
    }

    fn has_core_for_each(&self, processes: usize) -> bool {
        let is_pinned = rustix::thread::sched_getaffinity(None).is_ok_and(|it| it.count() == 1);
        is_pinned || std::thread::available_parallelism().is_ok_and(|it| it.get() >= processes)
    }

    fn sleep(&self, until: Instant) {
        is_readable(self, (until != Instant::NEVER).then(|| until - self.now()));
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.poller).into()
    }

    fn events(&self, keys: &mut Vec<Key>) {
        self.poller.events(keys);
    }

    #[inline]
    fn has_heavy_fence(&self) -> bool {
        self.has_membarrier
    }

    fn heavy_fence(&self, site: Site) {
        Mapping::fence(site);
        // Runs a full fence on every core that is running a registered process.
        if self.has_membarrier
            && let Err(error) = membarrier(MembarrierCommand::GlobalExpedited)
        {
            // Peers rely on it, so time must do what it would have done.
            self.warnings.give(format_args!(
                "membarrier has failed, which delays each sleep: {error}; set membarrier=off"
            ));
            std::thread::sleep(STORES_SETTLE);
        }
    }

    fn create(&self) -> Result<Segment, SystemError> {
        Segment::create()
    }

    fn create_sealed(&self, len: usize) -> Result<(Segment, Mapping), SystemError> {
        Segment::create_sealed(len)
    }

    fn read_only(&self, segment: &Segment) -> Result<Segment, SystemError> {
        segment.read_only()
    }

    unsafe fn allot(&self, segment: &Segment, offset: u64, len: usize) -> Result<(), SystemError> {
        // SAFETY: the caller's promise.
        unsafe { segment.allot(offset, len) }
    }

    fn reserve(&self, segment: &Segment, offset: u64, len: usize) -> Result<(), SystemError> {
        segment.reserve(offset, len)
    }

    unsafe fn release(&self, segment: &Segment, offset: u64, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { segment.release(offset, len) };
    }

    fn read(&self, segment: &Segment, offset: u64, into: &mut [u8]) -> Result<(), SystemError> {
        segment.read(offset, into)
    }

    fn map(
        &self,
        segment: &Segment,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<Option<Mapping>, SystemError> {
        segment.map(offset, len, access)
    }

    unsafe fn map_buffer(
        &self,
        segment: &Segment,
        offset: u64,
        len: usize,
    ) -> Result<MappedBuffer, SystemError> {
        // SAFETY: the caller's promise.
        MappedBuffer::new(unsafe { segment.map_buffer(offset, len) }?, &self.poller.fork)
    }

    fn listen(&self, address: &Address) -> Result<Option<(Key, Listener)>, SystemError> {
        Listener::bind(&self.poller, address, self.socket_dir.as_deref())
    }

    fn accept(&self, listener: &Listener) -> Result<Option<(Key, Wire)>, SystemError> {
        listener.accept()
    }

    fn dial(&self, address: &Address) -> Result<Dialed<Wire>, SystemError> {
        Wire::dial(&self.poller, address, self.socket_dir.as_deref())
    }

    fn holder_of(&self, address: &Address) -> String {
        Place::of(address, self.socket_dir.as_deref()).holder()
    }

    fn report_unmet(&self, address: &Address) {
        let obstacle = Place::of(address, self.socket_dir.as_deref()).obstacle();
        self.warnings.give(format_args!("cannot meet {:?}: {obstacle}", address.0));
    }

    fn post(
        &self,
        wire: &Wire,
        packet: &[u8],
        segments: &[&Segment],
    ) -> Result<PostOutcome, SystemError> {
        wire.post(packet, self.process.as_fd(), segments, &self.in_flight)
    }

    fn ring(&self, wire: &Wire) {
        wire.ring();
    }

    fn fetch(&self, wire: &Wire) -> Result<Fetched<Segment>, SystemError> {
        wire.fetch()
    }

    fn cookie(&self) -> Cookie {
        let address = self.cookie.as_ptr().expose_provenance();
        Cookie { address, value: u64::from_le_bytes(*self.cookie) }
    }

    fn expose(&self, bytes: &[u8]) -> usize {
        bytes.as_ptr().expose_provenance()
    }

    fn prefer_huge_pages(&self, addresses: std::ops::Range<usize>) {
        cma::collapse(addresses);
    }

    fn expose_mut(&self, bytes: &mut [u8]) -> usize {
        let guards = self.guards.get_or_init(|| Guards::map(u64::from_le_bytes(*self.cookie)));
        guards.as_ref().map_or(0, |_| bytes.as_mut_ptr().expose_provenance())
    }

    fn conceal(&self, _address: usize, written: &mut [u8]) {
        // To the compiler, this is where the peer's bytes arrive.
        std::hint::black_box(written);
    }

    fn is_peer_alive(&self, wire: &Wire) -> bool {
        !wire.peer_is_dead()
    }

    unsafe fn write_peer(&self, wire: &Wire, cookie: Cookie, address: usize, from: &[u8]) -> bool {
        // SAFETY: the caller's promise.
        unsafe { cma::write((wire.pid, cookie.value), address, from) }
    }

    fn read_peer(&self, wire: &Wire, address: usize, into: &mut [u8]) -> bool {
        cma::read(wire.pid, address, into)
    }

    fn pull_peer(&self, wire: &Wire, cookie: Cookie, address: usize, into: &mut [u8]) -> Pulled {
        cma::pull((wire.pid, cookie), address, into)
    }

    fn peer_pid(&self, wire: &Wire) -> u32 {
        wire.pid as u32
    }

    fn board(&self) -> &Board {
        &self.board
    }

    #[inline]
    fn note(&self, note: Note) {
        #[cfg(feature = "tracing")]
        super::trace::emit(note);
        if let Note::CallDeferred(error) = note {
            self.warnings.give(format_args!("a peer must wait for its link: {error}"));
        }
        if let Note::HeldUp(peer) = note {
            self.warnings.give(format_args!(
                "rank {peer} is held up by max_unmatched, and no receive here takes its messages"
            ));
        }
        if let Some(observer) = &self.observer {
            observer(note);
        }
    }
}
