//! [`Host`] on the kernel.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Wake, Waker};

use shmlink::job::Start;
use shmlink::link::Roll;
use shmlink::platform::{
    Access, Address, Cookie, Dialed, Fetched, Host, Instant, Key, MAX_PACKET_BYTES, Memory, Note,
    PostOutcome, Pulled, Site, SystemError, Wait,
};
use shmlink::route::Wiring;
use shmlink::{Config, Error, Rank};

use super::memory::ModelBuffer;
use super::{Checker, Fence, Mapping, Mishap, Origin, Resource, Step, releasing, syscall, within};
use crate::kernel::{Found, HostId, Item, Kernel, RunId};

// Linux's numbers, which are the same on all its architectures.
const EPERM: i32 = 1;
const ESRCH: i32 = 3;
const ENOMEM: i32 = 12;
const EINVAL: i32 = 22;
const EMFILE: i32 = 24;
const ENOSPC: i32 = 28;

const COOKIE: Cookie = Cookie { address: 8, value: 0x00c0_0c1e };
/// What a read finds where its bytes are not to be trusted.
const GARBAGE: u8 = 0xdd;

const RUN_IS_OVER: SystemError = SystemError::new("use a host outside its run", ESRCH);

/// Something that the kernel of one run knows by its number.
struct Handle<C> {
    run: RunId,
    index: usize,
    checker: PhantomData<fn() -> C>,
}

impl<C> Handle<C> {
    /// Another thing in the same run.
    fn sibling(&self, index: usize) -> Self {
        Self { index, ..*self }
    }
}

/// One endpoint's handle on a checking platform: its process, and its number among that one's hosts.
pub struct ModelHost<C>(Handle<C>, usize);

/// Shared memory that can be handed over.
pub struct Segment<C>(Handle<C>);

/// Holds an address until it is dropped.
pub struct Listener<C: Checker>(Handle<C>);

/// One end of a connection.
pub struct Wire<C: Checker>(Handle<C>);

impl<C> Clone for ModelHost<C> {
    fn clone(&self) -> Self {
        Self(Handle { ..self.0 }, self.1)
    }
}

impl<C: Checker> Drop for Listener<C> {
    fn drop(&mut self) {
        let Handle { run, index, .. } = self.0;
        releasing::<C, _>(run, |kernel, stamp| kernel.close_listener(index, &[stamp]));
    }
}

impl<C: Checker> Drop for Wire<C> {
    fn drop(&mut self) {
        let Handle { run, index, .. } = self.0;
        releasing::<C, _>(run, |kernel, stamp| kernel.close_end(index, &[stamp]));
    }
}

impl<C: Checker> Wake for ModelHost<C> {
    fn wake(self: Arc<Self>) {
        syscall::<C, _>(self.0.run, |kernel| kernel.end_sleep(self.id()));
    }
}

impl<C: Checker> ModelHost<C> {
    /// The host that `process` starts with.
    pub(crate) fn new(run: RunId, process: usize) -> Self {
        Self::of(run, HostId { process, number: 0 })
    }

    pub(crate) fn of(run: RunId, HostId { process, number }: HostId) -> Self {
        Self(Handle { run, index: process, checker: PhantomData }, number)
    }

    pub(crate) fn id(&self) -> HostId {
        HostId { process: self.0.index, number: self.1 }
    }

    /// `Platform::provide`, for a checker that adds nothing to an endpoint. The endpoint belongs to
    /// `process`, or else to that of the calling task.
    pub(crate) fn provide<T>(
        process: Option<usize>,
        (name, rank, size): (&str, Rank, u32),
        config: &Config,
        join: impl FnOnce(Start<'_, Self>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let host =
            C::kernel(|it, me| Self::of(it.run, it.add_host(process.unwrap_or(it.process_of(me)))));
        let host = host.expect("a checking platform has endpoints only within a run");
        let (settings, wiring) = (&config.without_env(), Wiring::default());
        let roll = Roll::local(name, rank, size, settings)?;
        join(Start { host, roll, settings, wiring, seat: None })
    }

    pub(crate) fn process(&self) -> usize {
        self.0.index
    }

    /// A call that no other process can notice, so none needs a turn before it.
    fn local<R>(&self, call: impl FnOnce(&mut Kernel<C::Stamp>) -> R) -> Result<R, SystemError> {
        within::<C, R>(self.0.run, |kernel, _| call(kernel)).ok_or(RUN_IS_OVER)
    }

    fn syscall<R>(&self, call: impl FnOnce(&mut Kernel<C::Stamp>) -> R) -> Result<R, SystemError> {
        syscall::<C, R>(self.0.run, call).ok_or(RUN_IS_OVER)
    }

    fn send(&self, wire: &Wire<C>, item: Item) -> bool {
        let send = |kernel: &mut Kernel<_>, stamp| kernel.send(wire.0.index, item, &[stamp]);
        releasing::<C, _>(self.0.run, send) == Some(true)
    }

    fn mapping(
        &self,
        segment: &Segment<C>,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<Option<Mapping<C>>, SystemError> {
        let place = self.local(|kernel| kernel.locate(segment.0.index, offset, len))?;
        Ok(place.map(|place| Mapping::new(place, access)))
    }

    fn expose_for(&self, access: Access, bytes: &[u8]) -> usize {
        let exposed = self.local(|kernel| kernel.expose(self.0.index, bytes.len(), access));
        let Ok((address, region)) = exposed else { return 0 };
        Mapping::<C>::new((region, 0..bytes.len()), Access::Write).write(0, bytes);
        address
    }

    /// What a copy meets at the other end of `wire`. `None` if it fails before it gets there.
    fn reach_into(&self, wire: &Wire<C>, address: usize, len: usize) -> Option<Found> {
        request::<C>(Resource::Copy).ok().filter(|()| !C::suffers(Mishap::NoCopy))?;
        let find = |kernel: &mut Kernel<_>| {
            Some(kernel.find_exposed(kernel.live_peer(wire.0.index)?, address, len))
        };
        self.syscall(find).ok()?
    }
}

pub(crate) fn request<C: Checker>(resource: Resource) -> Result<(), SystemError> {
    if !C::suffers(Mishap::Refusal(resource)) {
        return Ok(());
    }
    Err(match resource {
        Resource::Segment => SystemError::new("make a segment", EMFILE),
        Resource::Memory => SystemError::new("back a segment with memory", ENOSPC),
        Resource::Mapping => SystemError::new("map a segment", ENOMEM),
        Resource::Link => SystemError::new("make a socket", EMFILE),
        Resource::Copy => SystemError::new("copy between processes", EPERM),
        Resource::Network => SystemError::new("connect to another machine", EMFILE),
    })
}

impl<C: Checker> Host for ModelHost<C> {
    type Memory = Mapping<C>;
    type Buffer = ModelBuffer<C>;
    type Segment = Segment<C>;
    type Listener = Listener<C>;
    type Wire = Wire<C>;

    const POLLS_PER_CLOCK: u32 = 1;

    fn now(&self) -> Instant {
        self.0.run.check_thread();
        C::now()
    }

    fn nonce(&self) -> u64 {
        self.local(Kernel::nonce).unwrap_or_default()
    }

    /// Every call of an endpoint's asks this.
    fn is_forked(&self) -> bool {
        self.0.run.check_thread();
        false
    }

    fn relax(&self) {
        C::relax();
    }

    fn yield_core(&self) {
        C::relax();
    }

    fn sleep(&self, until: Instant) {
        C::step();
        C::witness(|| Step::Sleep);
        if !C::suffers(Mishap::EarlyWake) {
            C::await_events(self.id(), until);
        }
    }

    fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }

    fn events(&self, keys: &mut Vec<Key>) {
        syscall::<C, _>(self.0.run, |kernel| kernel.take_events(self.id(), keys));
    }

    fn has_heavy_fence(&self) -> bool {
        C::has_heavy_fence(self.0.index)
    }

    fn heavy_fence(&self, site: Site) {
        C::fence(
            if self.has_heavy_fence() { Fence::Heavy } else { Fence::Full },
            Origin::Site(site),
        );
    }

    fn create(&self) -> Result<Segment<C>, SystemError> {
        request::<C>(Resource::Segment)?;
        Ok(Segment(self.0.sibling(self.local(Kernel::create_segment)?)))
    }

    fn read_only(&self, segment: &Segment<C>) -> Result<Segment<C>, SystemError> {
        Ok(Segment(self.0.sibling(segment.0.index)))
    }

    unsafe fn allot(
        &self,
        segment: &Segment<C>,
        offset: u64,
        len: usize,
    ) -> Result<(), SystemError> {
        self.local(|kernel| kernel.allot(segment.0.index, offset, len))
    }

    fn reserve(&self, segment: &Segment<C>, offset: u64, len: usize) -> Result<(), SystemError> {
        request::<C>(Resource::Memory)?;
        let is_reserved = self.local(|kernel| kernel.reserve(segment.0.index, offset, len))?;
        is_reserved.then_some(()).ok_or(SystemError::new("model ranges that overlap", EINVAL))
    }

    unsafe fn release(&self, segment: &Segment<C>, offset: u64, len: usize) {
        if let Ok(Some(mapping)) = self.mapping(segment, offset, len, Access::Write) {
            mapping.zero();
        }
    }

    fn read(&self, segment: &Segment<C>, offset: u64, into: &mut [u8]) -> Result<(), SystemError> {
        let mapping = self.mapping(segment, offset, into.len(), Access::Read)?;
        mapping.ok_or(SystemError::new("read a range that is not reserved", EINVAL))?.read(0, into);
        Ok(())
    }

    fn map(
        &self,
        segment: &Segment<C>,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<Option<Mapping<C>>, SystemError> {
        request::<C>(Resource::Mapping)?;
        self.mapping(segment, offset, len, access)
    }

    unsafe fn map_buffer(
        &self,
        segment: &Segment<C>,
        offset: u64,
        len: usize,
    ) -> Result<ModelBuffer<C>, SystemError> {
        let mapping = self.map(segment, offset, len, Access::Write)?;
        mapping.map(ModelBuffer).ok_or(SystemError::new("map a range that is not reserved", EINVAL))
    }

    fn listen(&self, address: &Address) -> Result<Option<(Key, Listener<C>)>, SystemError> {
        self.syscall(|kernel| {
            let listener = kernel.listen(self.id(), address)?;
            Some((kernel.key_of_listener(listener), Listener(self.0.sibling(listener))))
        })
    }

    fn accept(&self, listener: &Listener<C>) -> Result<Option<(Key, Wire<C>)>, SystemError> {
        self.syscall(|kernel| {
            let end = kernel.accept(listener.0.index)?;
            Some((kernel.key_of_end(end), Wire(self.0.sibling(end))))
        })
    }

    fn dial(&self, address: &Address) -> Result<Dialed<Wire<C>>, SystemError> {
        request::<C>(Resource::Link)?;
        if C::suffers(Mishap::Busy) {
            C::witness(|| Step::DialBusy);
            return Ok(Dialed::Busy);
        }
        let dialed = self.syscall(|kernel| match kernel.dial(self.id(), address) {
            Some(end) => Dialed::Connected(kernel.key_of_end(end), Wire(self.0.sibling(end))),
            None => Dialed::Absent,
        })?;
        C::witness(|| if matches!(dialed, Dialed::Absent) { Step::DialAbsent } else { Step::Dial });
        Ok(dialed)
    }

    fn post(
        &self,
        wire: &Wire<C>,
        packet: &[u8],
        segments: &[&Segment<C>],
    ) -> Result<PostOutcome, SystemError> {
        assert!(packet.len() >= 2 && segments.len() <= 3, "a packet that a wire cannot carry");
        let is_behind = self.local(|kernel| kernel.holds_unfetched(wire.0.index))?;
        if (is_behind || !segments.is_empty()) && C::suffers(Mishap::Busy) {
            C::witness(|| Step::Post(packet.to_vec(), PostOutcome::Busy));
            return Ok(PostOutcome::Busy);
        }
        let bytes = packet[..packet.len().min(MAX_PACKET_BYTES)].to_vec();
        let item = Item::Packet(bytes, segments.iter().map(|segment| segment.0.index).collect());
        let outcome = if self.send(wire, item) { PostOutcome::Sent } else { PostOutcome::HungUp };
        C::witness(|| Step::Post(packet.to_vec(), outcome));
        Ok(outcome)
    }

    fn ring(&self, wire: &Wire<C>) {
        self.send(wire, Item::Ring);
        C::witness(|| Step::Ring);
    }

    fn fetch(&self, wire: &Wire<C>) -> Result<Fetched<Segment<C>>, SystemError> {
        let Some((item, stamps)) = self.syscall(|kernel| kernel.fetch(wire.0.index))? else {
            C::witness(|| Step::FetchEmpty);
            return Ok(Fetched::Empty);
        };
        C::witness(|| match &item {
            Item::Packet(bytes, _) => Step::FetchPacket(bytes.clone()),
            Item::Ring => Step::FetchRing,
            Item::HangUp => Step::FetchHungUp,
        });
        stamps.iter().for_each(C::absorb);
        Ok(match item {
            Item::Packet(bytes, segments) => {
                let segments = segments.into_iter().map(|index| Segment(self.0.sibling(index)));
                Fetched::Packet(bytes, segments.collect())
            }
            Item::Ring => Fetched::Ring,
            Item::HangUp => Fetched::HungUp,
        })
    }

    fn cookie(&self) -> Cookie {
        COOKIE
    }

    fn expose(&self, bytes: &[u8]) -> usize {
        self.expose_for(Access::Read, bytes)
    }

    fn expose_mut(&self, bytes: &mut [u8]) -> usize {
        self.expose_for(Access::Write, bytes)
    }

    fn conceal(&self, address: usize, written: &mut [u8]) {
        if let Ok(Some(region)) = self.syscall(|kernel| kernel.conceal(address)) {
            Mapping::<C>::new((region, 0..written.len()), Access::Read).read(0, written);
        }
    }

    fn is_peer_alive(&self, wire: &Wire<C>) -> bool {
        self.syscall(|kernel| kernel.live_peer(wire.0.index).is_some()) == Ok(true)
    }

    /// A read of what was concealed succeeds, which is the worse of the two things that it may do.
    fn read_peer(&self, wire: &Wire<C>, address: usize, into: &mut [u8]) -> bool {
        match self.reach_into(wire, address, into.len()) {
            Some(Found::Exposed(place, _)) => Mapping::<C>::new(place, Access::Read).read(0, into),
            Some(Found::Concealed) => into.fill(GARBAGE),
            Some(Found::Nothing) if (address, into.len()) == (COOKIE.address, 8) => {
                into.copy_from_slice(&COOKIE.value.to_le_bytes());
            }
            Some(Found::Nothing) | None => return false,
        }
        C::witness(|| Step::ReadPeer(into.len()));
        true
    }

    /// Every process has the same cookie, and a copy is one step, which fails whole or not at all.
    fn pull_peer(&self, wire: &Wire<C>, _: Cookie, address: usize, into: &mut [u8]) -> Pulled {
        if self.read_peer(wire, address, into) { Pulled::All } else { Pulled::Nothing }
    }

    unsafe fn write_peer(&self, wire: &Wire<C>, _: Cookie, address: usize, from: &[u8]) -> bool {
        let Some(found) = self.reach_into(wire, address, from.len()) else { return false };
        let Found::Exposed(place, Access::Write) = found else {
            panic!("a write to a peer's private memory, where it is not exposed for that");
        };
        Mapping::<C>::new(place, Access::Write).write(0, from);
        C::witness(|| Step::WritePeer(from.len()));
        true
    }

    fn note(&self, note: Note) {
        C::note(self.id(), note);
    }

    fn trace(&self, passage: shmlink::platform::Passage) {
        C::trace(self.id(), passage);
    }

    fn trace_link(&self, peer: Rank, wire: &Wire<C>) {
        C::trace_link(self.id(), peer, wire.0.index);
    }

    fn trace_wait(&self, wait: Wait) -> Option<Arc<()>> {
        C::trace_wait(self.id(), wait)
    }
}
