//! [`Host`] on Linux.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use rustix::process::{PidfdFlags, getpid, pidfd_open};
use rustix::thread::{MembarrierCommand, membarrier};
use rustix::time::{ClockId, clock_gettime};

use super::poller::{Poller, is_readable};
use super::segment::Segment;
use super::socket::{Listener, Wire};
use super::{MappedBuffer, Mapping, SystemError, cannot, cma};
use crate::platform::{
    Access, Address, Cookie, Dialed, Fetched, Host, Instant, Key, Memory, Note, PostOutcome, Site,
};

/// One endpoint's descriptors.
#[derive(Clone)]
pub struct LinuxHost {
    poller: Arc<Poller>,
    process: Arc<OwnedFd>,
    socket_dir: Option<Arc<Path>>,
    cookie: Arc<[u8; 8]>,
    has_membarrier: bool,
    observer: Option<Arc<dyn Fn(Note) + Send + Sync>>,
}

impl LinuxHost {
    /// Sockets are files in `socket_dir`, or else abstract.
    pub fn new(socket_dir: Option<&Path>) -> Result<Self, SystemError> {
        let process = pidfd_open(getpid(), PidfdFlags::empty()).map_err(cannot("open a pidfd"))?;
        Ok(Self {
            poller: Arc::new(Poller::new()?),
            process: Arc::new(process),
            socket_dir: socket_dir.map(Arc::from),
            cookie: Arc::new(random().to_le_bytes()),
            has_membarrier: membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok(),
            observer: None,
        })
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

fn random() -> u64 {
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

    fn yield_core(&self) {
        std::thread::yield_now();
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
        if self.has_membarrier {
            // Runs a full fence on every core that is running a registered process. Its result for
            // a given command stays the same until reboot, and registering succeeded.
            let _ = membarrier(MembarrierCommand::GlobalExpedited);
        }
    }

    fn create(&self) -> Result<Segment, SystemError> {
        Segment::create()
    }

    fn allot(&self, segment: &Segment, offset: u64, len: usize) -> Result<(), SystemError> {
        segment.allot(offset, len)
    }

    fn reserve(&self, segment: &Segment, offset: u64, len: usize) -> Result<(), SystemError> {
        segment.reserve(offset, len)
    }

    fn release(&self, segment: &Segment, offset: u64, len: usize) {
        segment.release(offset, len);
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

    fn map_buffer(
        &self,
        segment: &Segment,
        offset: u64,
        len: usize,
    ) -> Result<MappedBuffer, SystemError> {
        MappedBuffer::new(segment.map_buffer(offset, len)?, &self.poller.fork)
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

    fn post(
        &self,
        wire: &Wire,
        packet: &[u8],
        segments: &[&Segment],
    ) -> Result<PostOutcome, SystemError> {
        wire.post(packet, self.process.as_fd(), segments)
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

    fn expose_mut(&self, bytes: &mut [u8]) -> usize {
        bytes.as_mut_ptr().expose_provenance()
    }

    fn conceal(&self, _address: usize, written: &mut [u8]) {
        // To the compiler, this is where the peer's bytes arrive.
        std::hint::black_box(written);
    }

    fn is_peer_alive(&self, wire: &Wire) -> bool {
        !wire.peer_is_dead()
    }

    fn write_peer(&self, wire: &Wire, address: usize, from: &[u8]) -> bool {
        cma::write(wire.pid, address, from)
    }

    fn read_peer(&self, wire: &Wire, address: usize, into: &mut [u8]) -> bool {
        cma::read(wire.pid, address, into)
    }

    #[inline]
    fn note(&self, note: Note) {
        #[cfg(feature = "tracing")]
        super::trace::emit(note);
        if let Some(observer) = &self.observer {
            observer(note);
        }
    }
}
