//! A dissemination barrier, and the news that a collective call has failed.
//!
//! In round *k* each member signals the one 2^*k* places after it, and waits for the one 2^*k*
//! places before. After log *n* rounds, each has heard from all. Signals need no credit, so no flood
//! holds them up.
//!
//! In every collective call, a member waits only for members that are a power of two away from it.
//! One whose call fails tells all of those, by a *notice* and, if a member is gone, by a signal too.
//! They fail in turn. So nobody waits for a member that has given up, in this call or a later one.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;

use super::core::Core;
use super::envelope::{Context, Envelope};
use super::outbound::Control;
use super::request::{Holder, Mode, Send, Source};
use super::space::Within;
use crate::layout::{Header, Kind, Reader, pack};
use crate::link::ProtocolError;
use crate::platform::Host;
use crate::route::Routes;
use crate::{Cause, Error, Rank, Tag};

/// The tag of a notice, in the inner context of its communicator.
pub(crate) const NOTICE: Tag = Tag(0);
/// A correct peer is at most two steps ahead in each barrier that it is in.
const MAX_SIGNALS: usize = 4096;

/// The low word is the member that is gone, and the high word how. 0 says that all is well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Signal(u64);

impl Signal {
    const CAUSES: [Cause; 4] = [Cause::Crashed, Cause::Exited, Cause::Absent, Cause::Disconnected];

    fn of(error: &Error) -> Option<Self> {
        let &Error::PeerGone { rank, cause } = error else { return None };
        let how = Self::CAUSES.iter().position(|&known| known == cause).unwrap_or(3) as u64;
        Some(Self((how + 1) << 32 | u64::from(rank.0)))
    }

    fn check(self) -> Result<(), Error> {
        let Some(how) = (self.0 >> 32).checked_sub(1) else { return Ok(()) };
        let cause = Self::CAUSES[how.min(3) as usize];
        Err(Error::PeerGone { rank: Rank(self.0 as u32), cause })
    }
}

/// The barriers of one message space. It lasts beyond a call, so the next goes on from there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Barrier {
    /// The distance of the member that was last signalled, or 0 between barriers.
    distance: u64,
    /// Barriers that have been passed for calls which were cancelled before they heard of it.
    passed: u32,
    /// If a member is gone, no barrier here will ever end.
    failure: Signal,
}

#[derive(Default)]
pub(super) struct Barriers {
    /// Each peer's steps in barriers, which this rank has yet to reach.
    signals: BTreeMap<Rank, VecDeque<(Context, Signal)>>,
    unfinished: BTreeMap<Context, Barrier>,
    /// The inner contexts in which a collective call has failed, and how.
    pub(super) broken: BTreeMap<Context, Error>,
}

impl Barriers {
    pub(super) fn hear(
        &mut self,
        from: Rank,
        of: Context,
        value: u64,
    ) -> Result<(), ProtocolError> {
        let signals = self.signals.entry(from).or_default();
        if signals.len() == MAX_SIGNALS {
            return Err(ProtocolError("more steps of barriers than it can be ahead"));
        }
        signals.push_back((of, Signal(value)));
        Ok(())
    }

    /// Forgets a peer that has left, unless a barrier still needs its signals.
    pub(super) fn forget(&mut self, peer: Rank) {
        if self.signals.get(&peer).is_some_and(VecDeque::is_empty) {
            self.signals.remove(&peer);
        }
    }

    /// Leaves a barrier that has been passed for the next call to find.
    pub(super) fn pass_on(&mut self, within: Within<'_>) {
        self.unfinished.entry(within.context()).or_default().passed += 1;
    }

    /// The peer whose signal the barrier of a message space is waiting for.
    pub(super) fn awaited(&self, core: &Core<impl Host>, within: Within<'_>) -> Option<Rank> {
        let ring = Ring::of(core, within).ok()?;
        ring.after(ring.count - self.unfinished.get(&within.context())?.distance).ok()
    }

    /// Moves on the barrier of a message space. Its errors name members.
    pub(super) fn advance<H: Host>(
        &mut self,
        (core, routes): (&mut Core<H>, &mut Routes<H>),
        within: Within<'_>,
    ) -> Poll<Result<(), Error>> {
        let mut barrier = self.unfinished.remove(&within.context()).unwrap_or_default();
        let outcome = match barrier.passed.checked_sub(1) {
            Some(passed) => {
                barrier.passed = passed;
                Poll::Ready(Ok(()))
            }
            None => self.take_rounds((core, routes), within, &mut barrier),
        };
        if barrier != Barrier::default() {
            self.unfinished.insert(within.context(), barrier);
        }
        if let Poll::Ready(Err(error @ Error::PeerGone { .. })) = &outcome {
            self.give_up((core, routes), within, error);
        }
        outcome
    }

    fn take_rounds<H: Host>(
        &mut self,
        (core, routes): (&mut Core<H>, &mut Routes<H>),
        within: Within<'_>,
        barrier: &mut Barrier,
    ) -> Poll<Result<(), Error>> {
        barrier.failure.check()?;
        let (ring, context, signalled) =
            (Ring::of(core, within)?, within.context(), barrier.distance);
        for distance in ring.distances().filter(|&distance| distance >= signalled) {
            let (to, from) = (ring.after(distance)?, ring.after(ring.count - distance)?);
            if distance > barrier.distance {
                if let Err(error @ Error::Unreachable { .. }) = core.peers.reach(routes, to) {
                    return Poll::Ready(Err(within.error(error)));
                }
                signal((core, routes), to, context, Signal::default());
                barrier.distance = distance;
            }
            let signals = self.signals.entry(from).or_default();
            let Some(place) = signals.iter().position(|&(of, _)| of == context) else {
                core.peers.reach(routes, from).map_err(|error| within.error(error))?;
                return Poll::Pending;
            };
            signals[place].1.check()?;
            // Our own signal must have gone too, since there may be no later call.
            if core.peers.get(to).is_some_and(|peer| peer.outbound.has_control(Kind::SIGNAL)) {
                return Poll::Pending;
            }
            signals.remove(place);
        }
        barrier.distance = 0;
        Poll::Ready(Ok(()))
    }

    /// A collective call has failed here with `error`, which names members. Tells the neighbours.
    #[cold]
    pub(super) fn give_up<H: Host>(
        &mut self,
        (core, routes): (&mut Core<H>, &mut Routes<H>),
        within: Within<'_>,
        error: &Error,
    ) {
        let Ok(ring) = Ring::of(core, within) else { return };
        if let Some(failure) = Signal::of(error)
            && let barrier = self.unfinished.entry(within.context()).or_default()
            && barrier.failure == Signal::default()
        {
            barrier.failure = failure;
            for to in ring.distances().filter_map(|distance| ring.after(distance).ok()) {
                signal((core, routes), to, within.context(), failure);
            }
        }
        let context = within.inner_context();
        if self.broken.contains_key(&context) {
            return;
        }
        self.broken.insert(context, error.clone());
        let notice = write_notice(Rank(ring.own as u32), error);
        let both_ways = ring.distances().flat_map(|distance| [distance, ring.count - distance]);
        for peer in both_ways.filter_map(|distance| ring.after(distance).ok()) {
            let (to, bytes) = (Envelope { context, peer, tag: NOTICE }, notice.clone());
            let notice = Send::new(to, Source::Owned(bytes), Mode::Nonblocking);
            // A neighbour that is out of reach waits for nobody.
            let _ = core.send(routes, notice, Holder::Nobody);
        }
    }
}

/// The members of a message space in a circle, as this rank sees them.
struct Ring<'a> {
    within: Within<'a>,
    own: u64,
    count: u64,
}

impl<'a> Ring<'a> {
    fn of(core: &Core<impl Host>, within: Within<'a>) -> Result<Self, Error> {
        let (rank, size) = (core.rank, within.count(core.peers.size));
        let own = within.member(rank).ok_or(Error::NoSuchRank { rank, size })?;
        Ok(Self { within, own: own.0.into(), count: size.into() })
    }

    fn distances(&self) -> impl Iterator<Item = u64> {
        (0..u32::BITS).map(|round| 1 << round).take_while(|&distance| distance < self.count)
    }

    fn after(&self, places: u64) -> Result<Rank, Error> {
        self.within.peer(Rank(((self.own + places) % self.count) as u32))
    }
}

fn signal<H: Host>(at: (&mut Core<H>, &mut Routes<H>), to: Rank, context: Context, what: Signal) {
    let header = Header { kind: Kind::SIGNAL, context: context.0, tag: 0 };
    at.0.peers.tell_with(to, header, Control::Value(what.0));
    at.0.pump(at.1, to);
}

/// A signal, and if that names nobody, the rank that gave up first and its reason.
fn write_notice(own: Rank, error: &Error) -> Vec<u8> {
    let (Rank(rank), reason) = match (Signal::of(error), error) {
        (Some(signal), _) => return pack(signal.0).to_vec(),
        (_, Error::Abandoned { rank, reason }) => (*rank, reason.clone()),
        (_, other) => (own, other.to_string()),
    };
    [&pack(0)[..], &rank.to_le_bytes(), reason.as_bytes()].concat()
}

/// The error that a notice from the member `from` reports.
pub(crate) fn read_notice(from: Rank, notice: &[u8]) -> Error {
    let mut reader = Reader(notice);
    Signal(reader.wide().unwrap_or(0)).check().err().unwrap_or_else(|| {
        let rank = reader.word().map_or(from, Rank);
        Error::Abandoned { rank, reason: String::from_utf8_lossy(reader.0).into_owned() }
    })
}
