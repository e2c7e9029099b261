//! The collective calls of each message space: their positions, their failures, and the barrier.
//!
//! Each member numbers its calls. A frame carries that *position*, so calls that are outstanding
//! together stay apart, and members that make different calls at one position find out.
//!
//! A member whose call fails sends a *notice* to its partners in that call, and to the members that
//! are a power of two away from it. They fail in turn, from that position on. If a member is gone,
//! a signal goes with it, which ends barriers too. So nobody waits for a member that has given up.
//!
//! The barrier is a dissemination: in round *k* each member signals the one 2^*k* places after it,
//! and waits for the one 2^*k* places before. After log *n* rounds, each has heard from all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::task::Poll;

use super::core::Core;
use super::envelope::{Context, Envelope, Pattern};
use super::notice::{Signal, read_notice, write_notice};
use super::pieces::Pieces;
use super::port::Port;
use super::space::{Position, Space, Within};
use crate::layout::{Header, Kind, pack, unpack};
use crate::link::{Body, ProtocolError};
use crate::platform::Host;
use crate::{Cause, Error, Rank, Tag};

/// A correct peer is at most two steps ahead in each barrier that it is in.
const MAX_SIGNALS: usize = 4096;

/// The barriers of one message space. It lasts beyond a call, so the next goes on from there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Barrier {
    /// The distance of the member that was last signalled, and the position. `None` between barriers.
    entered: Option<(u64, Position)>,
    /// Barriers that have been passed for calls which were cancelled before they heard of it.
    passed: u32,
    /// If a member is gone, no barrier here will ever end.
    failure: Signal,
}

/// The calls of a message space fail from `origin` on.
struct Failure {
    origin: Position,
    error: Error,
    /// A call has failed here for this reason, and the neighbours have been told.
    is_told: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    pub(super) pieces: Pieces,
    /// That of the whole job, which has no lasting [`Space`].
    pub(super) block: OnceLock<u32>,
    /// The next positions of the spaces that every endpoint has. The others keep their own.
    built_in: [Position; 3],
    /// Each peer's steps in barriers, which this rank has yet to reach.
    signals: BTreeMap<Rank, VecDeque<(Context, Position, Signal)>>,
    unfinished: BTreeMap<Context, Barrier>,
    /// The spaces in which an agreement has begun here, and has not ended.
    pub(super) agreeing: BTreeSet<Context>,
    /// The dynamic peers that share a communicator with this rank, unlike mere clients.
    pub(super) relatives: BTreeSet<Rank>,
    /// By inner context.
    failures: BTreeMap<Context, Failure>,
}

impl Calls {
    /// Gives a call its position.
    #[inline]
    pub(super) fn begin(&mut self, within: Within<'_>) -> Position {
        let Some(space) = within.0.filter(|space| space.number > Space::LOCAL) else {
            let next = &mut self.built_in[within.0.map_or(0, |space| space.number as usize)];
            return std::mem::replace(next, next.next());
        };
        // Only the engine that owns the space comes here, so it needs no ordering.
        let position = Position(space.calls.load(Ordering::Relaxed));
        space.calls.store(position.next().0, Ordering::Relaxed);
        position
    }

    /// Fails if the call at `position` cannot succeed, or with `None` if any has failed.
    #[inline]
    pub(super) fn check(&self, within: Within<'_>, at: Option<Position>) -> Result<(), Error> {
        let failure = self.failures.get(&within.inner_context());
        let failure = failure.filter(|failure| at.is_none_or(|at| at.is_from(failure.origin)));
        failure.map_or(Ok(()), |failure| Err(failure.error.clone()))
    }

    /// Fails if a member has gone into an agreement at `position`, or into a barrier unless this one
    /// `is_barrier` too. Those calls exchange no signatures.
    pub(super) fn check_company(
        &self,
        within: Within<'_>,
        position: Position,
        is_barrier: bool,
    ) -> Result<(), Error> {
        let context = within.context();
        let agreeing =
            self.pieces.find(Pattern { context, source: None, tag: Some(position.tag()) });
        let step = (context, position, Signal::default());
        let in_barrier = self.signals.iter().find(|(_, all)| !is_barrier && all.contains(&step));
        let (peer, call) = match (agreeing, in_barrier) {
            (Some((_, Envelope { peer, .. })), _) => (peer, "agree or shrink"),
            (_, Some((&peer, _))) => (peer, "a barrier"),
            _ => return Ok(()),
        };
        Err(Error::InvalidArgument(format!(
            "the members are in different collective calls: rank {} is in {call}, and this one is not",
            within.member(peer).unwrap_or(peer)
        )))
    }

    pub(super) fn hear_signal(&mut self, of: Envelope, value: u64) -> Result<(), ProtocolError> {
        let signals = self.signals.entry(of.peer).or_default();
        if signals.len() == MAX_SIGNALS {
            return Err(ProtocolError("more steps of barriers than it can be ahead"));
        }
        signals.push_back((of.context, Position(of.tag.0), Signal(value)));
        Ok(())
    }

    /// A frame of a piece, or of a notice. A notice counts against its sender for good.
    pub(super) fn hear(
        &mut self,
        of: Envelope,
        kind: Kind,
        body: &mut dyn Body,
    ) -> Result<(), Cause> {
        let Some(bytes) = self.pieces.assemble(of.peer, body, kind != Kind::PIECE_PART)? else {
            return Ok(());
        };
        let position = Position(of.tag.0);
        let known = self.failures.get(&of.context).filter(|known| position.is_from(known.origin));
        match (kind, known.map(|known| known.is_told)) {
            (Kind::PIECE, None | Some(false)) => self.pieces.keep(of, bytes),
            (_, Some(_)) => _ = self.pieces.release(of.peer, bytes),
            (_, None) => {
                let error = read_notice(of.peer, &bytes);
                self.failures
                    .insert(of.context, Failure { origin: position, error, is_told: false });
            }
        }
        Ok(())
    }

    /// Forgets a peer that has left, but for what a call may still need.
    pub(super) fn forget(&mut self, peer: Rank, cause: Cause) {
        self.pieces.forget(peer, cause);
        self.relatives.remove(&peer);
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
        ring.after(ring.count - self.unfinished.get(&within.context())?.entered?.0).ok()
    }

    /// Moves on the barrier of a message space, and looks at each link for so many `spins`. Its
    /// errors name members.
    #[inline]
    pub(super) fn advance_barrier<H: Host>(
        &mut self,
        port: &mut Port<'_, H>,
        within: Within<'_>,
        spins: u32,
    ) -> Poll<Result<(), Error>> {
        let unfinished =
            (!self.unfinished.is_empty()).then(|| self.unfinished.remove(&within.context()));
        let mut barrier = unfinished.flatten().unwrap_or_default();
        let mut outcome = match barrier.passed.checked_sub(1) {
            Some(passed) => {
                barrier.passed = passed;
                Poll::Ready(Ok(()))
            }
            None => self.take_rounds(port, within, &mut barrier, spins),
        };
        if barrier != Barrier::default() {
            self.unfinished.insert(within.context(), barrier);
        }
        let Some((_, position)) = barrier.entered else { return outcome };
        let is_hopeless = match &outcome {
            Poll::Ready(outcome) => matches!(outcome, Err(Error::PeerGone { .. })),
            Poll::Pending => {
                outcome = self
                    .check_barrier(within, position)
                    .map_or_else(|e| Poll::Ready(Err(e)), |()| Poll::Pending);
                outcome.is_ready()
            }
        };
        if let (true, Poll::Ready(Err(error))) = (is_hopeless, &outcome) {
            self.give_up(port, within, (position, error), &[]);
        }
        outcome
    }

    /// A barrier fails for another call only if that stands in its place.
    fn check_barrier(&self, within: Within<'_>, position: Position) -> Result<(), Error> {
        match self.failures.get(&within.inner_context()) {
            Some(Failure { origin, error, is_told: false }) if *origin == position => {
                Err(error.clone())
            }
            _ => self.check_company(within, position, true),
        }
    }

    #[inline]
    fn take_rounds<H: Host>(
        &mut self,
        port: &mut Port<'_, H>,
        within: Within<'_>,
        barrier: &mut Barrier,
        spins: u32,
    ) -> Poll<Result<(), Error>> {
        barrier.failure.check()?;
        let (ring, context) = (Ring::of(port.core, within)?, within.context());
        let (signalled, position) = barrier.entered.unwrap_or_else(|| (0, self.begin(within)));
        barrier.entered = Some((signalled, position));
        let header = signal_header(context, position);
        for distance in ring.distances().filter(|&distance| distance >= signalled) {
            let (to, from) = (ring.after(distance)?, ring.after(ring.count - distance)?);
            if distance > signalled {
                let header = signal_header(within.context_at(ring.member(distance)), position);
                port.core
                    .tell_now(port.routes, to, header, &pack(0))
                    .map_err(|e| within.error(e))?;
                barrier.entered = Some((distance, position));
            }
            // Our own signal must have gone too, since there may be no later call.
            let has_gone = !port.core.has_untold(to, Kind::SIGNAL);
            let signals = self.signals.get_mut(&from);
            match signals.and_then(|all| Some((all.iter().position(|s| s.0 == context)?, all))) {
                Some((place, signals)) => {
                    signals[place].2.check()?;
                    if !has_gone {
                        return Poll::Pending;
                    }
                    signals.remove(place);
                }
                None => {
                    let mut value = [0; 8];
                    let is_well = |body: &mut dyn Body| {
                        (body.len_bytes() == value.len()).then(|| body.copy_to(&mut value))
                    };
                    if !has_gone || port.take_frame((from, header), spins, is_well).is_none() {
                        port.core
                            .peers
                            .reach(port.routes, from)
                            .map_err(|error| within.error(error))?;
                        return Poll::Pending;
                    }
                    Signal(unpack(value).unwrap_or(0)).check()?;
                }
            }
        }
        barrier.entered = None;
        Poll::Ready(Ok(()))
    }

    /// The call at `position` has failed here with `error`, which names members. Tells its
    /// `partners`, and the neighbours.
    #[cold]
    pub(super) fn give_up<H: Host>(
        &mut self,
        port: &mut Port<'_, H>,
        within: Within<'_>,
        (position, error): (Position, &Error),
        partners: &[Rank],
    ) {
        let Ok(ring) = Ring::of(port.core, within) else { return };
        if let Some(failure) = Signal::of(error)
            && let barrier = self.unfinished.entry(within.context()).or_default()
            && barrier.failure == Signal::default()
        {
            barrier.failure = failure;
            for member in ring.distances().map(|distance| ring.member(distance)) {
                let Ok(to) = within.peer(member) else { continue };
                let header = signal_header(within.context_at(member), position);
                // A neighbour that is out of reach waits for nobody.
                let _ = port.core.tell_now(port.routes, to, header, &pack(failure.0));
            }
        }
        let context = within.inner_context();
        let new = || Failure { origin: position, error: error.clone(), is_told: false };
        let failure = self.failures.entry(context).or_insert_with(new);
        if !position.is_from(failure.origin) {
            *failure = new();
        }
        let mut audience = partners.to_vec();
        if !std::mem::replace(&mut failure.is_told, true) {
            let both_ways = ring.distances().flat_map(|distance| [distance, ring.count - distance]);
            audience.extend(both_ways.map(|distance| ring.member(distance)));
        }
        audience.sort_unstable();
        audience.dedup();
        let (origin, notice) =
            (failure.origin, write_notice(Rank(ring.own as u32), &failure.error));
        self.pieces.discard(|of| of.context == context && Position(of.tag.0).is_from(origin));
        for member in audience {
            let Ok(peer) = within.peer(member) else { continue };
            let to = Envelope { context: within.inner_context_at(member), peer, tag: origin.tag() };
            let _ = port.core.tell_in_parts(port.routes, to, Kind::NOTICE, &notice);
        }
    }
}

#[inline]
fn signal_header(context: Context, position: Position) -> Header {
    let Tag(tag) = position.tag();
    Header { kind: Kind::SIGNAL, context: context.0, tag }
}

/// The members of a message space in a circle, as this rank sees them.
struct Ring<'a> {
    within: Within<'a>,
    own: u64,
    count: u64,
}

impl<'a> Ring<'a> {
    #[inline]
    fn of(core: &Core<impl Host>, within: Within<'a>) -> Result<Self, Error> {
        let (Rank(own), count) = core.seat(within)?;
        Ok(Self { within, own: own.into(), count: count.into() })
    }

    #[inline]
    fn distances(&self) -> impl Iterator<Item = u64> {
        let count = self.count;
        std::iter::successors(Some(1), |distance| Some(2 * distance))
            .take_while(move |&it| it < count)
    }

    #[inline]
    fn member(&self, places: u64) -> Rank {
        let at = self.own + places;
        Rank(at.checked_sub(self.count).unwrap_or(at) as u32)
    }

    #[inline]
    fn after(&self, places: u64) -> Result<Rank, Error> {
        self.within.peer(self.member(places))
    }
}
