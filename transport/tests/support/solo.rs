//! Linux with every rank on one thread and a clock of its own, so that a test or a fuzzer's input
//! takes the same course each time and a time-out costs no time. Memory and sockets are real.

use std::cell::{Cell, RefCell};
use std::process;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use shmlink::job::Start;
use shmlink::platform::linux::{LinuxHost, MappedBuffer, Mapping};
use shmlink::platform::{
    Access, Address, Board, Cookie, Dialed, Fetched, Host, Key, Note, Passage, PostOutcome, Seam,
    Site,
};
use shmlink::{Config, Error, Instant, Linux, Platform, Rank, SystemError};

use super::exposures;

pub type Segment = <LinuxHost as Host>::Segment;
pub type Listener = <LinuxHost as Host>::Listener;
pub type Wire = <LinuxHost as Host>::Wire;

/// Every nonce, so that a rank needs no start-up barrier to know its job's instance.
pub const NONCE: u64 = 7;

/// What a turn of the other ranks takes: as long as an endpoint goes without asking for events.
pub const TURN: Duration = Duration::from_millis(1);
/// A sleeper that so many turns have not woken sleeps to its deadline.
const TURNS_PER_SLEEP: u32 = 256;

/// Gives the other ranks a turn, and says whether they may have more to do.
type Others = Box<dyn FnMut() -> bool>;

thread_local! {
    static NOW: Cell<Instant> = Cell::default();
    static OTHERS: RefCell<Option<Others>> = RefCell::default();

    /// What a look at the clock takes, so that a loop which never sleeps still meets its deadline.
    pub static TICK: Cell<Duration> = Cell::default();
    pub static YIELD_TIME: Cell<Duration> = Cell::default();
    pub static IS_FORKED: Cell<bool> = Cell::default();
    pub static YIELDS: Cell<u64> = Cell::default();
    pub static PAUSES: Cell<u64> = Cell::default();
    pub static LAST_PASSAGE: Cell<Option<Passage>> = Cell::default();
}

/// Lets `time` pass, and says what time it then is.
pub fn pass(time: Duration) -> Instant {
    NOW.set(NOW.get() + time);
    NOW.get()
}

/// Runs `work`. Whenever it spins, `others` takes a turn. Whenever it sleeps, they take turns until
/// it wakes or they return `false`.
pub fn meanwhile<T>(others: impl FnMut() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    let outer = OTHERS.replace(Some(Box::new(others)));
    let outcome = work();
    OTHERS.set(outer);
    outcome
}

/// Sets the clock back, and gives a name that no other run has.
pub fn new_run() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NOW.set(Instant::default());
    TICK.set(Duration::from_micros(10));
    YIELD_TIME.take();
    IS_FORKED.take();
    exposures::reset();
    format!("fuzz {:010} {:010}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

pub enum Solo {}

// SAFETY: all memory is that of `Linux`.
#[allow(unsafe_code)]
unsafe impl Seam for Solo {
    type Memory = Mapping;
    type Host = SoloHost;
    type Threads = <Linux as Seam>::Threads;
}

impl Platform for Solo {
    fn provide<T>(
        place: (&str, Rank, u32),
        config: &Config,
        join: impl FnOnce(Start<'_, SoloHost>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        Linux::provide(place, config, |Start { host, roll, settings, wiring, seat }| {
            join(Start { host: SoloHost::on(host), roll, settings, wiring, seat })
        })
    }
}

/// What a host has done so far, and how it is.
#[derive(Default)]
pub struct Record {
    /// All that it has mapped for writing: its halves, and the pieces of its pool.
    pub writable: Vec<Mapping>,
    pub listened: Vec<Address>,
    pub last_dialed: Option<Address>,
    /// `None` unless a test asks for them.
    pub notes: Option<Vec<Note>>,
    pub is_out_of_memory: bool,
    pub cannot_map: bool,
    pub are_peers_dead: bool,
    /// How many bytes it has asked to move to huge pages.
    pub huge_bytes: usize,
}

#[derive(Clone)]
pub struct SoloHost {
    linux: LinuxHost,
    record: Arc<Mutex<Record>>,
}

impl SoloHost {
    pub fn new() -> Self {
        Self::on(LinuxHost::new(None).unwrap())
    }

    pub fn on(linux: LinuxHost) -> Self {
        Self { linux, record: Arc::default() }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn is_woken(&self) -> bool {
        poll(&mut [PollFd::new(&self.linux, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}

macro_rules! as_on_linux {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self, $($argument: $type),*) $(-> $result)? {
            self.linux.$name($($argument),*)
        })*
    };
}

#[allow(unsafe_code)]
impl Host for SoloHost {
    type Memory = Mapping;
    type Buffer = MappedBuffer;
    type Segment = Segment;
    type Listener = Listener;
    type Wire = Wire;

    const POLLS_PER_CLOCK: u32 = 1;

    fn now(&self) -> Instant {
        pass(TICK.get())
    }

    fn nonce(&self) -> u64 {
        NONCE
    }

    fn is_forked(&self) -> bool {
        IS_FORKED.get()
    }

    fn note(&self, note: Note) {
        self.record().notes.iter_mut().for_each(|notes| notes.push(note));
    }

    fn trace(&self, passage: Passage) {
        LAST_PASSAGE.set(Some(passage));
    }

    fn relax(&self) {
        PAUSES.set(PAUSES.get() + 1);
        let mut others = OTHERS.take();
        others.iter_mut().for_each(|turn| _ = turn());
        OTHERS.set(others);
    }

    fn yield_core(&self) {
        YIELDS.set(YIELDS.get() + 1);
        pass(YIELD_TIME.get());
    }

    fn sleep(&self, until: Instant) {
        let mut others = OTHERS.take();
        for _ in 0..TURNS_PER_SLEEP {
            if self.is_woken() || pass(TURN) >= until || !others.as_mut().is_some_and(|turn| turn())
            {
                break;
            }
        }
        OTHERS.set(others);
        if !self.is_woken() {
            assert_ne!(until, Instant::NEVER, "a sleep that nothing will end");
            NOW.set(NOW.get().max(until));
        }
    }

    fn has_heavy_fence(&self) -> bool {
        false
    }

    fn heavy_fence(&self, _: Site) {}

    fn reserve(&self, segment: &Segment, offset: u64, len: usize) -> Result<(), SystemError> {
        if self.record().is_out_of_memory {
            return Err(SystemError::new("reserve shared memory", Errno::NOMEM.raw_os_error()));
        }
        self.linux.reserve(segment, offset, len)
    }

    fn map(
        &self,
        segment: &Segment,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<Option<Mapping>, SystemError> {
        if self.record().cannot_map {
            return Err(SystemError::new("map shared memory", Errno::NOMEM.raw_os_error()));
        }
        let mapping = self.linux.map(segment, offset, len, access)?;
        self.record().writable.extend(mapping.clone().filter(|_| access == Access::Write));
        Ok(mapping)
    }

    fn listen(&self, address: &Address) -> Result<Option<(Key, Listener)>, SystemError> {
        self.record().listened.push(address.clone());
        self.linux.listen(address)
    }

    fn dial(&self, address: &Address) -> Result<Dialed<Wire>, SystemError> {
        self.record().last_dialed = Some(address.clone());
        self.linux.dial(address)
    }

    fn cookie(&self) -> Cookie {
        Cookie { address: exposures::open(&NONCE.to_le_bytes()), value: NONCE }
    }

    fn expose(&self, bytes: &[u8]) -> usize {
        exposures::open(bytes)
    }

    fn prefer_huge_pages(&self, addresses: std::ops::Range<usize>) {
        self.record().huge_bytes += addresses.len();
    }

    fn expose_mut(&self, bytes: &mut [u8]) -> usize {
        exposures::open(bytes)
    }

    fn conceal(&self, address: usize, written: &mut [u8]) {
        exposures::close(address, written);
    }

    fn is_peer_alive(&self, _: &Wire) -> bool {
        !self.record().are_peers_dead
    }

    fn read_peer(&self, _: &Wire, address: usize, into: &mut [u8]) -> bool {
        exposures::with(address, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    unsafe fn write_peer(&self, _: &Wire, _: Cookie, address: usize, from: &[u8]) -> bool {
        exposures::with(address, from.len(), |bytes| bytes.copy_from_slice(from))
    }

    unsafe fn allot(&self, segment: &Segment, offset: u64, len: usize) -> Result<(), SystemError> {
        // SAFETY: the caller's promise.
        unsafe { self.linux.allot(segment, offset, len) }
    }

    unsafe fn release(&self, segment: &Segment, offset: u64, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.linux.release(segment, offset, len) }
    }

    unsafe fn map_buffer(
        &self,
        segment: &Segment,
        offset: u64,
        len: usize,
    ) -> Result<MappedBuffer, SystemError> {
        // SAFETY: the caller's promise.
        unsafe { self.linux.map_buffer(segment, offset, len) }
    }

    as_on_linux! {
        fn board() -> &Board;
        fn waker() -> Waker;
        fn events(keys: &mut Vec<Key>);
        fn read_only(segment: &Segment) -> Result<Segment, SystemError>;
        fn create() -> Result<Segment, SystemError>;
        fn read(segment: &Segment, offset: u64, into: &mut [u8]) -> Result<(), SystemError>;
        fn accept(listener: &Listener) -> Result<Option<(Key, Wire)>, SystemError>;
        fn post(wire: &Wire, packet: &[u8], segments: &[&Segment])
            -> Result<PostOutcome, SystemError>;
        fn ring(wire: &Wire);
        fn fetch(wire: &Wire) -> Result<Fetched<Segment>, SystemError>;
    }
}
