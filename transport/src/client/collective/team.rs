//! What one member keeps of the collective calls of a communicator: their order, and their failures.
//!
//! Each member numbers its calls, and makes them one after another. All that it sends carries that
//! *position* and the call's signature, so a reader never takes the data of another call. A member
//! that needs no data waits for none, so nothing else makes members that disagree meet. Instead, one
//! that has waited long for a partner sends it a *query* with its own signature.
//!
//! A member whose call fails sends a *notice* to its partners in that call, and in answer to a query.
//! They fail in turn, from that position on. So nobody waits for a member that has given up.
//!
//! By then the members may have made different numbers of calls. So the barriers that outlast a failure
//! move to a second team, the *reserve*, once some call ahead of them has failed at any member.

use std::collections::VecDeque;
use std::sync::Arc;

use super::need::{Halt, Need, Want};
use super::notice::Notice;
use super::position::Position;
use super::rings::Rings;
use super::signature::{History, Signature};
use super::tree::Tree;
use crate::engine::{Context, Envelope, Frames, Peers, RequestId, Space, Within};
use crate::layout::{Kind, Opening, Reader, RingNews};
use crate::link::ProtocolError;
use crate::platform::{Host, Memory};
use crate::rank_map::RankMap;
use crate::route::Routes;
use crate::{Error, Rank};

/// A member sends a partner no further piece while it has this much to take.
pub(super) const WINDOW_BYTES: u64 = 256 << 10;
/// What a piece counts for besides its bytes.
pub(super) const PIECE_COST: u64 = 2 << 10;
/// A call that is polled, and so never sleeps, sends its query after so many looks.
const LOOKS_BEFORE_QUERY: u32 = 4096;
/// This fits a frame on any route.
const SHORTEST_FRAME_BYTES: usize = 32;

/// This member's dealings with one other.
#[derive(Default)]
pub(super) struct Edge {
    /// What the other has yet to take of this member's pieces, and what it has yet to hear is taken.
    pub(super) untaken: u64,
    pub(super) unreported: u64,
    /// How much it has pulled of what the current call has offered it.
    pub(super) pulled: Option<(Position, u64)>,
    /// The last call in which it was sent a query.
    pub(super) queried: Option<Position>,
}

/// Calls that move data fail from `origin` on.
struct Failure {
    origin: Position,
    error: Error,
    /// A call has failed here for this reason.
    is_reported: bool,
}

pub(super) struct Team<M> {
    /// `None` is the whole job.
    pub(super) space: Option<Arc<Space>>,
    /// It has the context of the communicator's messages, and not the inner one.
    pub(super) is_reserve: bool,
    pub(super) tree: Arc<Tree>,
    /// The position of the next call to begin, and that of the call whose turn it is.
    next: Position,
    pub(super) current: Position,
    /// Calls that have ended before their turn.
    skipped: Vec<Position>,
    /// Those of the calls from `current` to `next`, and of some before.
    signatures: History,
    /// The queries of members that are ahead.
    queries: VecDeque<(Position, u32, Signature)>,
    /// By member.
    pub(super) edges: RankMap<Edge>,
    pub(super) rings: Rings<M>,
    failure: Option<Failure>,
    /// Some member takes part in no call from here on.
    broken_from: Option<Position>,
    /// The last call that ended with no word from another member.
    pub(super) ran_ahead: Option<Position>,
    /// The last calls in which it has written to a ring, and read one.
    pub(super) last_posted: Position,
    pub(super) last_read: Position,
    /// The barriers that go on by themselves since their callers gave up, oldest first.
    pub(super) barriers: VecDeque<RequestId>,
    /// An agreement has begun here, and has not ended.
    pub(super) is_agreeing: bool,
    /// Grows whenever a call that waits might go on.
    pub(super) news: u64,
    /// The members for whom frames wait for room in their links.
    pub(super) lagging: Vec<u32>,
}

impl<M: Memory> Team<M> {
    pub(super) fn new((space, is_reserve): (Option<Arc<Space>>, bool), tree: Tree) -> Self {
        let (next, current, skipped, signatures, queries, edges) = Default::default();
        let (rings, failure, broken_from, ran_ahead, barriers, is_agreeing, news) =
            Default::default();
        Self {
            space,
            is_reserve,
            tree: tree.into(),
            next,
            current,
            skipped,
            signatures,
            queries,
            edges,
            rings,
            failure,
            broken_from,
            ran_ahead,
            last_posted: current,
            last_read: current,
            barriers,
            is_agreeing,
            news,
            lagging: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn within(&self) -> Within<'_> {
        Within(self.space.as_ref())
    }

    /// That of the frames which come for it.
    #[inline(always)]
    pub(super) fn context(&self) -> Context {
        Context(self.within().context().inner().0 - u32::from(self.is_reserve))
    }

    /// That of the frames for `member` in the call at `position`.
    #[inline]
    pub(super) fn envelope(&self, member: u32, position: Position) -> Result<Envelope, Error> {
        let (within, member) = (self.within(), Rank(member));
        let context = Context(within.context_at(member).inner().0 - u32::from(self.is_reserve));
        Ok(Envelope { context, peer: within.peer(member)?, tag: position.tag() })
    }

    /// Gives a call its position.
    #[inline(always)]
    pub(super) fn begin(&mut self, peers: &mut Peers, signature: Signature) -> Position {
        let position = self.next;
        self.next = position.next();
        self.signatures.push(position, signature, position.since(self.current));
        if !self.queries.is_empty() {
            self.answer_queries(peers);
        }
        position
    }

    #[inline(never)]
    fn answer_queries(&mut self, peers: &mut Peers) {
        // One that is still ahead goes to the back, so the list keeps its memory.
        for _ in 0..self.queries.len() {
            let Some((position, member, theirs)) = self.queries.pop_front() else { break };
            self.compare(peers, (position, member), theirs);
        }
    }

    /// That of a call which has begun, unless that was long ago.
    #[inline]
    pub(super) fn signature(&self, position: Position) -> Option<Signature> {
        self.signatures.get(position, self.next.since(position))
    }

    /// That of a call which has not ended, or has only just.
    #[inline(always)]
    pub(super) fn signature_of(&self, position: Position) -> Signature {
        self.signatures.at(position)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.current == self.next && self.barriers.is_empty()
    }

    /// Ends a call. Says whether that was the current one, which the next then is.
    #[inline(always)]
    pub(super) fn end(&mut self, position: Position) -> bool {
        self.news += 1;
        if position != self.current {
            self.skipped.push(position);
            return false;
        }
        self.current = position.next();
        true
    }

    #[inline(always)]
    pub(super) fn has_skipped(&self) -> bool {
        !self.skipped.is_empty()
    }

    /// The current call, if it has ended before its turn.
    pub(super) fn take_skipped(&mut self) -> Option<Position> {
        let place = self.skipped.iter().position(|&position| position == self.current)?;
        Some(self.skipped.swap_remove(place))
    }

    /// Fails if the call at `position` cannot succeed in this team.
    #[inline(always)]
    pub(super) fn check(&self, position: Position, is_barrier: bool) -> Result<(), Halt> {
        match &self.failure {
            Some(failure) if position.is_from(failure.origin) => {
                self.halt(failure, position, is_barrier)
            }
            _ => Ok(()),
        }
    }

    /// A barrier fails only if a member is gone, or another call stands in its place.
    #[cold]
    fn halt(&self, failure: &Failure, position: Position, is_barrier: bool) -> Result<(), Halt> {
        let Failure { origin, error, .. } = failure;
        if !is_barrier
            || self.is_reserve
            || *origin == position
            || matches!(error, Error::PeerGone { .. })
        {
            return Err(error.clone().into());
        }
        match self.broken_from {
            Some(from) if position.is_from(from) => Err(Halt::Move(error.clone().into())),
            _ => Ok(()),
        }
    }

    /// A mistake in a call that this member has left early, of which no later call has told.
    pub(super) fn unreported(&self) -> Option<Error> {
        let Failure { origin, error, is_reported } = self.failure.as_ref()?;
        let is_news = !is_reported && !matches!(error, Error::PeerGone { .. });
        (is_news && self.ran_ahead?.is_from(*origin)).then(|| error.clone())
    }

    /// Takes in a notice, of a partner's or this member's own, about the call at `position`.
    #[cold]
    pub(super) fn fail(&mut self, position: Position, Notice { origin, error, is_final }: Notice) {
        if is_final && self.broken_from.is_none_or(|from| !position.is_from(from)) {
            self.broken_from = Some(position);
        }
        if self.failure.as_ref().is_none_or(|known| !origin.is_from(known.origin)) {
            self.failure = Some(Failure { origin, error, is_reported: false });
        }
        self.news += 1;
    }

    /// Frees what has been read of its ring. Gives the reader that holds up the rest.
    pub(super) fn audit<H: Host<Memory = M>>(&mut self, routes: &mut Routes<H>) -> Option<u32> {
        self.rings.reclaim(routes.bare()?).unwrap_or_else(|(member, position)| {
            let error = Signature::earlier_mismatch((self.tree.rank, member));
            self.fail(position, Notice { origin: position, error, is_final: false });
            None
        })
    }

    /// Whether a call can go on. If not, a sleep ends when that changes.
    pub(super) fn test<H: Host<Memory = M>>(
        &mut self,
        frames: &mut Frames<'_, H>,
        need: &mut Need,
    ) -> Result<bool, Error> {
        let (Need { member, peer, want, .. }, position) = (*need, need.ticket.position);
        if want == Want::Turn {
            return Ok(self.news != need.news);
        }
        // This comes first, so that all which the peer did before it left is seen below.
        let reached = frames.reach(peer).map_err(|error| self.within().error(error));
        let is_met = match want {
            Want::Link => !frames.core.peers.is_lagging(peer),
            Want::Turn | Want::Data => false,
            Want::Answer => reached.is_err(),
            Want::Post { is_second } => {
                let ring = self.rings.of(member).and_then(|it| it.source(position));
                ring.is_none_or(|ring| ring.has_post((position.0, is_second)))
            }
            Want::Room(len) => {
                self.audit(frames.routes) != Some(member)
                    || self.rings.own.as_ref().is_none_or(|it| it.0.has_room(position.0, len))
            }
        };
        if is_met || self.news != need.news {
            return Ok(true);
        }
        reached?;
        if let Some(mesh) = frames.routes.bare() {
            mesh.expect(peer, matches!(want, Want::Post { .. } | Want::Room(_)));
        }
        need.looks += 1;
        if (frames.core.is_last_look() || need.looks == LOOKS_BEFORE_QUERY)
            && self.edges.get_or_default(Rank(member)).queried.replace(position) != Some(position)
        {
            let query = self.signature_of(position).opening(0).encode();
            send_in_parts(frames, self.envelope(member, position)?, Kind::QUERY, &query)?;
        }
        Ok(false)
    }

    /// A call has told the program of the failure.
    pub(super) fn set_reported(&mut self) {
        self.failure.iter_mut().for_each(|failure| failure.is_reported = true);
    }

    /// The call at `position` has failed here with `error`, which names members.
    #[cold]
    pub(super) fn give_up(
        &mut self,
        peers: &mut Peers,
        (position, error): (Position, &Error),
        partners: impl IntoIterator<Item = u32>,
    ) {
        self.fail(position, Notice { origin: position, error: error.clone(), is_final: true });
        let mut audience = Vec::from_iter(partners.into_iter().chain(self.tree.neighbours()));
        audience.sort_unstable();
        audience.dedup();
        audience.into_iter().for_each(|member| self.notify(peers, (position, member), true));
    }

    fn notify(&self, peers: &mut Peers, (position, member): (Position, u32), is_final: bool) {
        let (Some(failure), Ok(to)) = (&self.failure, self.envelope(member, position)) else {
            return;
        };
        let notice = Notice { origin: failure.origin, error: failure.error.clone(), is_final };
        let notice = notice.encode(Rank(self.tree.rank));
        let mut parts = notice.chunks(SHORTEST_FRAME_BYTES).peekable();
        while let Some(part) = parts.next() {
            let kind = if parts.peek().is_some() { Kind::PIECE_PART } else { Kind::NOTICE };
            peers.queue(to.peer, to.header(kind), part.to_vec());
        }
    }

    /// Holds what `member` says of a call against what this member made of it, now or when it begins.
    fn compare(&mut self, peers: &mut Peers, of: (Position, u32), theirs: Signature) {
        let (position, member) = of;
        if self.broken_from.is_some_and(|from| position.is_from(from)) {
            return self.notify(peers, of, true);
        }
        if position.is_from(self.next) {
            self.queries.retain(|query| query.1 != member);
            return self.queries.push_back((position, member, theirs));
        }
        if let Some(ours) = self.signature(position).filter(|&ours| ours != theirs) {
            // Any other call may yet end well at both, and a barrier behind it too.
            let is_final = ours.is_barrier() || theirs.is_barrier();
            let error = ours.mismatch((self.tree.rank, member), theirs);
            self.fail(position, Notice { origin: position, error, is_final });
            self.notify(peers, of, is_final);
        }
    }

    /// Acts on a frame that brings no data to a call which could still take it.
    pub(super) fn hear(
        &mut self,
        peers: &mut Peers,
        (position, member): (Position, u32),
        (kind, bytes): (Kind, &[u8]),
    ) -> Result<(), ProtocolError> {
        const UNSOUND: ProtocolError =
            ProtocolError("a frame of a collective call that is cut short");
        let value = || Reader(bytes).wide::<u64>().ok_or(UNSOUND);
        self.news += 1;
        match kind {
            Kind::QUERY | Kind::OPENING | Kind::OFFER => {
                let opening = Opening::decode(*bytes.first_chunk().ok_or(UNSOUND)?);
                self.compare(peers, (position, member), Signature::from(opening));
            }
            Kind::NOTICE => self.fail(position, Notice::decode(bytes).ok_or(UNSOUND)?),
            Kind::TAKEN => {
                let edge = self.edges.get_or_default(Rank(member));
                edge.untaken = edge.untaken.saturating_sub(value()?);
            }
            Kind::OFFER_PULLED => {
                self.edges.get_or_default(Rank(member)).pulled = Some((position, value()?));
            }
            Kind::RING if self.tree.neighbours().any(|neighbour| neighbour == member) => {
                self.rings.hear(member, position, RingNews::decode(bytes).ok_or(UNSOUND)?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Sends `bytes` of any length, whose last frame is of this `kind`, or queues a copy.
#[inline]
pub(super) fn send_in_parts(
    frames: &mut Frames<'_, impl Host>,
    to: Envelope,
    kind: Kind,
    mut bytes: &[u8],
) -> Result<(), Error> {
    while bytes.len() > SHORTEST_FRAME_BYTES
        && let Ok(most) = frames.max_body_bytes(to.peer)
        && let Some((part, rest @ [_, ..])) = bytes.split_at_checked(most)
    {
        frames.send(to.peer, to.header(Kind::PIECE_PART), part)?;
        bytes = rest;
    }
    frames.send(to.peer, to.header(kind), bytes)
}
