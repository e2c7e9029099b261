//! Which transport carries each peer's frames.

use std::cmp::Reverse;
use std::task::Waker;

use super::loopback::Loopback;
use super::{Farewell, Header, Local, Look, Reliable, Sent, Sink, Terms, Token, Transport};
use crate::link::{Link, Mesh};
use crate::platform::{Host, Instant, Outgoing};
use crate::{Loan, Rank};

/// Puts something around the shared-memory transport.
pub type Wrapper = Box<dyn FnOnce(Box<dyn Transport>) -> Box<dyn Transport> + Send>;

/// An endpoint's transports, beyond the two that every endpoint has.
#[derive(Default)]
pub struct Wiring {
    /// Goes around shared memory, and below the reliable layer.
    pub wrapper: Option<Wrapper>,
    /// Further transports. The two ends of a route must rank them alike.
    pub others: Vec<Box<dyn Transport>>,
}

enum SharedMemory<H: Host> {
    /// Only this can lend, copy across, and be read with no poll, on each link whose peer has not
    /// asked for the reliable layer.
    Bare(Box<Reliable<Mesh<H>>>),
    Wrapped(Box<dyn Transport>),
}

/// An index into the list of transports in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route(usize);

impl Route {
    /// Shared memory, bare or not.
    pub const SHARED_MEMORY: Self = Self(0);
    const LOOPBACK: Self = Self(1);
    const FIRST_OTHER: usize = 2;
}

/// The transports of one endpoint.
pub struct Routes<H: Host> {
    shared_memory: SharedMemory<H>,
    loopback: Loopback,
    /// Those further transports that are the best for some rank.
    others: Vec<Box<dyn Transport>>,
    waker: Waker,
}

impl<H: Host> Routes<H> {
    /// The routes of `rank` in a job of `size`.
    pub fn new(host: &H, mesh: Mesh<H>, wiring: Wiring, rank: Rank, size: u32) -> Self {
        let loopback = Loopback::new(rank, Terms::from(mesh.settings()));
        let shared_memory = SharedMemory::new(host, mesh, wiring.wrapper);
        let mut routes =
            Self { shared_memory, loopback, others: wiring.others, waker: host.waker() };
        if !routes.others.is_empty() {
            let mut is_used = vec![false; Route::FIRST_OTHER + routes.others.len()];
            (0..size)
                .filter_map(|peer| routes.choose(Rank(peer)))
                .for_each(|Route(i)| is_used[i] = true);
            let mut is_used = is_used.into_iter().skip(Route::FIRST_OTHER);
            routes.others.retain(|_| is_used.next() == Some(true));
        }
        routes
    }

    /// The best transport that reaches `peer`: the most exclusive, then the quickest, then the first.
    pub fn choose(&mut self, peer: Rank) -> Option<Route> {
        let reaching = self.all().enumerate().filter(|(_, transport)| transport.reaches(peer));
        let profiles = reaching.map(|(index, transport)| (index, transport.profile()));
        let best =
            profiles.min_by_key(|(_, profile)| (Reverse(profile.exclusivity), profile.latency));
        best.map(|(index, _)| Route(index))
    }

    /// The transport that `route` names.
    #[inline]
    pub fn transport(&mut self, route: Route) -> &mut dyn Transport {
        match route {
            Route::SHARED_MEMORY => self.shared_memory.transport(),
            Route::LOOPBACK => &mut self.loopback,
            Route(index) => &mut self.others[index - Route::FIRST_OTHER],
        }
    }

    /// The shared-memory links, unless something is wrapped around them.
    #[inline(always)]
    pub fn bare(&mut self) -> Option<&mut Mesh<H>> {
        match &mut self.shared_memory {
            SharedMemory::Bare(layer) => Some(&mut layer.below),
            SharedMemory::Wrapped(_) => None,
        }
    }

    /// The same, if `route` leads to `peer` by one of them that has no reliable layer.
    #[inline(always)]
    pub fn bare_to(&mut self, (route, peer): (Route, Rank)) -> Option<&mut Mesh<H>> {
        self.bare().filter(|mesh| route == Route::SHARED_MEMORY && !mesh.is_reliable(peer))
    }

    /// The bare link to `peer`, unless it is parked.
    #[inline(always)]
    pub fn hot_link(&mut self, peer: Rank) -> Option<&mut Link<H>> {
        self.bare()?.hot_link(peer)
    }

    /// Like [`Transport::send`], but a bare link may pack `body` straight into its fragment.
    pub fn send(
        &mut self,
        (route, peer): (Route, Rank),
        header: Header,
        mut body: impl Outgoing,
        token: Option<Token>,
    ) -> Sent {
        match self.bare_to((route, peer)) {
            Some(mesh) => mesh.send(peer, header, body, token),
            None => self.transport(route).send(peer, header, body.bytes(), token),
        }
    }

    /// Sends a frame if it fits the FIFO of a bare link, and says whether it did.
    #[inline(always)]
    pub fn try_send_inline(
        &mut self,
        (route, peer): (Route, Rank),
        header: Header,
        body: &[u8],
    ) -> bool {
        let link =
            self.bare().filter(|_| route == Route::SHARED_MEMORY).and_then(|it| it.hot_link(peer));
        link.is_some_and(|link| link.try_send_inline(header, body))
    }

    /// Sends a frame if it is not too long and can go at once, and says whether it did. On a bare link no
    /// [`Sent`] passes through memory, where it would wait for the frame's own stores.
    #[inline(never)]
    pub fn try_send(
        &mut self,
        (route, peer): (Route, Rank),
        header: Header,
        mut body: impl Outgoing,
    ) -> bool {
        match self.bare_to((route, peer)) {
            Some(mesh) => {
                body.len_bytes() <= mesh.pool().max_body()
                    && mesh.send(peer, header, body, None).has_gone()
            }
            None => {
                let transport = self.transport(route);
                body.len_bytes() <= transport.max_body_bytes(peer)
                    && transport.send(peer, header, body.bytes(), None).has_gone()
            }
        }
    }

    /// Whether any transport can lead to another machine.
    #[inline]
    pub fn spans_machines(&self) -> bool {
        !self.others.is_empty()
    }

    /// See [`Transport::machine_of`].
    pub fn machine_of(&self, rank: Rank) -> Option<u64> {
        self.others.iter().find_map(|other| other.machine_of(rank))
    }

    /// Whether every other rank is reached by bare shared memory, or not at all.
    pub fn is_plain(&mut self) -> bool {
        self.bare().is_some() && self.others.is_empty()
    }

    /// Whether shared memory is the only place that a quick poll would look at.
    #[inline(always)]
    pub fn is_local(&self) -> bool {
        let is_quiet = self.others.is_empty() || self.others.iter().all(|other| other.is_parked());
        is_quiet && self.loopback.is_idle()
    }

    /// The links, if they are that place and all are bare.
    #[inline(always)]
    pub fn busy_links(&mut self) -> Option<&mut Mesh<H>> {
        self.is_local().then_some(())?;
        match &mut self.shared_memory {
            SharedMemory::Bare(layer) if layer.is_unused() => Some(&mut layer.below),
            _ => None,
        }
    }

    /// The peer whose bare link is the only place that a quick poll would look at, if there is one.
    #[inline(always)]
    pub fn only_busy_peer(&mut self) -> Option<Rank> {
        self.busy_links()?.only_hot_peer()
    }

    /// Whether `peer` can read `loan` in place, at the end of `route`.
    pub fn can_lend(&mut self, (route, peer): (Route, Rank), loan: &Loan) -> bool {
        self.bare_to((route, peer)).is_some_and(|mesh| mesh.pool().owns(loan))
    }

    /// See [`Transport::max_body_bytes`].
    #[inline]
    pub fn max_body_bytes(&mut self, route: Route, peer: Rank) -> usize {
        self.transport(route).max_body_bytes(peer)
    }

    /// Whether nothing is on its way from this rank to itself.
    pub fn is_loopback_idle(&self) -> bool {
        self.loopback.is_idle()
    }

    /// What only shared memory does.
    pub fn local(&mut self) -> &mut dyn Local {
        self.shared_memory.transport().local().expect("a wrapper passes `local` on")
    }

    fn all(&mut self) -> impl Iterator<Item = &mut dyn Transport> {
        let others = self.others.iter_mut().map(|other| other as &mut dyn Transport);
        [self.shared_memory.transport(), &mut self.loopback].into_iter().chain(others)
    }

    /// See [`Transport::poll`].
    #[inline]
    pub fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        let mut has_news = !self.loopback.is_idle() && self.loopback.poll(now, look, sink);
        has_news |= self.shared_memory.transport().poll(now, look, sink);
        self.others.iter_mut().fold(has_news, |any, other| other.poll(now, look, sink) || any)
    }

    /// See [`Transport::is_flushed`].
    pub fn is_flushed(&mut self) -> bool {
        self.all().all(|transport| transport.is_flushed())
    }

    /// See [`Transport::arm`].
    pub fn arm(&mut self) {
        let waker = self.waker.clone();
        self.all().for_each(|transport| transport.arm(&waker));
    }

    /// See [`Transport::alarm`].
    pub fn alarm(&mut self) -> Instant {
        self.all().map(|transport| transport.alarm()).min().unwrap_or(Instant::NEVER)
    }

    /// See [`Transport::disarm`].
    pub fn disarm(&mut self) {
        self.all().for_each(Transport::disarm);
    }

    /// See [`Transport::close`].
    pub fn close(&mut self, farewell: Farewell) {
        self.all().for_each(|transport| transport.close(farewell));
    }
}

impl<H: Host> SharedMemory<H> {
    fn new(host: &H, mesh: Mesh<H>, wrapper: Option<Wrapper>) -> Self {
        let (host, settings) = (host.clone(), mesh.settings().clone());
        let note = move |note| host.note(note);
        match wrapper {
            None if !settings.reliable => Self::Bare(Reliable::new(mesh, &settings, note).into()),
            None => Self::Wrapped(Box::new(Reliable::new(mesh, &settings, note))),
            Some(wrap) => {
                Self::Wrapped(Box::new(Reliable::new(wrap(Box::new(mesh)), &settings, note)))
            }
        }
    }

    #[inline]
    fn transport(&mut self) -> &mut dyn Transport {
        match self {
            Self::Bare(layer) => layer.as_mut(),
            Self::Wrapped(transport) => transport.as_mut(),
        }
    }
}
