//! The [rings](crate::link::RingWriter) of one communicator: this member's, and its neighbours'.
//!
//! A communicator's first calls go by frames, so one that is used only for a moment costs no memory.
//! Then each pair of neighbours that has a bare link turns to rings, in the [stages](RingStage) that
//! `RING` frames announce. No call waits for that, and a pair that lacks the memory stays with frames.

use super::position::Position;
use super::signature::Signature;
use crate::Rank;
use crate::layout::{RingNews, RingStage};
use crate::link::{Mesh, RingReader, RingWriter};
use crate::platform::{Host, Memory};

/// So many calls go by frames.
const FIRST_CALLS: u64 = 8;
/// No endpoint makes more rings.
const MAX_RINGS: usize = 64;

/// A ring of this endpoint's, and its offset in the pool.
pub(super) type OwnRing<M> = (RingWriter<M>, u64);

/// The rings that no communicator has.
pub(super) struct Stock<M> {
    pub(super) spare: Vec<OwnRing<M>>,
    made: usize,
}

impl<M> Default for Stock<M> {
    fn default() -> Self {
        Self { spare: Vec::new(), made: 0 }
    }
}

pub(super) struct Neighbour<M> {
    pub(super) member: u32,
    /// The endpoint's rank for it, once it has been told of a ring.
    pub(super) peer: Rank,
    heard: Option<RingNews>,
    said: Option<RingStage>,
    pub(super) ring: Option<RingReader<M>>,
    /// The first call in which it posts in its ring, until that has begun here.
    posts_from: Option<Position>,
    is_posting: bool,
}

impl<M> Neighbour<M> {
    /// Whether this member posts to it in its ring.
    #[inline(always)]
    pub(super) fn is_reading(&self) -> bool {
        self.said == Some(RingStage::Posting)
    }

    /// Its ring, if that is where it posts in the current call, which is at `position`.
    #[inline(always)]
    pub(super) fn source(&mut self, position: Position) -> Option<&RingReader<M>> {
        if !self.is_posting {
            self.is_posting = self.posts_from.take_if(|&mut from| position.is_from(from)).is_some();
        }
        self.ring.as_ref().filter(|_| self.is_posting)
    }
}

pub(super) struct Rings<M> {
    pub(super) own: Option<OwnRing<M>>,
    pub(super) neighbours: Vec<Neighbour<M>>,
    calls: u64,
    /// A neighbour has said something that needs an answer, or it is time to ask again.
    has_news: bool,
}

impl<M> Default for Rings<M> {
    fn default() -> Self {
        Self { own: None, neighbours: Vec::new(), calls: 0, has_news: false }
    }
}

impl<M: Memory> Rings<M> {
    #[inline(always)]
    pub(super) fn of(&mut self, member: u32) -> Option<&mut Neighbour<M>> {
        self.neighbours.iter_mut().find(|neighbour| neighbour.member == member)
    }

    fn meet(&mut self, member: u32) -> &mut Neighbour<M> {
        if self.of(member).is_none() {
            let (heard, said, ring, posts_from, is_posting) = Default::default();
            let peer = Rank(member);
            let new = Neighbour { member, peer, heard, said, ring, posts_from, is_posting };
            self.neighbours.push(new);
        }
        self.of(member).expect("it was just added")
    }

    pub(super) fn hear(&mut self, member: u32, position: Position, news: RingNews) {
        let neighbour = self.meet(member);
        neighbour.heard = Some(news);
        neighbour.posts_from = (news.stage == RingStage::Posting).then_some(position);
        self.has_news = true;
    }

    /// Counts the call at `position`, and tells the neighbours that this member has finished it.
    #[inline(always)]
    pub(super) fn finish<H: Host<Memory = M>>(
        &mut self,
        mesh: Option<&mut Mesh<H>>,
        position: Position,
        signature: Signature,
    ) {
        self.calls += 1;
        // Links come up late, so negotiation is tried again, ever more rarely.
        self.has_news |= self.calls & (self.calls - 1) == 0;
        if let (Some((ring, _)), Some(mesh)) = (&self.own, mesh) {
            ring.finish(position.0, signature.words());
            self.neighbours.iter().filter(|it| it.is_reading()).for_each(|it| mesh.wake(it.peer));
        }
    }

    /// Whether it is time to [negotiate](Self::negotiate).
    #[inline(always)]
    pub(super) fn is_due(&self) -> bool {
        self.has_news && self.calls >= FIRST_CALLS
    }

    pub(super) fn take_due(&mut self) -> bool {
        self.is_due() && std::mem::take(&mut self.has_news)
    }

    /// Goes a stage further with a neighbour, ahead of the call at `position`. Gives what it must be told.
    #[cold]
    pub(super) fn negotiate<H: Host<Memory = M>>(
        &mut self,
        (mesh, stock): (&mut Mesh<H>, &mut Stock<M>),
        (member, peer): (u32, Rank),
        position: Position,
    ) -> Option<RingNews> {
        mesh.live_link(peer)?;
        if self.own.is_none() {
            self.own = stock.spare.pop().or_else(|| {
                let ring = (stock.made < MAX_RINGS).then(|| mesh.pool_mut().cut_ring().ok())??;
                stock.made += 1;
                Some(ring)
            });
            self.own.as_mut()?.0.open(position.0);
        }
        let (generation, offset) = self.own.as_ref().map(|(ring, at)| (ring.generation(), *at))?;
        let neighbour = self.meet(member);
        if let (None, Some(news)) = (&neighbour.ring, neighbour.heard) {
            neighbour.ring = mesh.live_link(peer)?.map_ring(news);
        }
        let stage = match (&neighbour.ring, neighbour.heard.map(|news| news.stage)) {
            (None, _) => RingStage::Offered,
            (_, Some(RingStage::Offered)) => RingStage::Mapped,
            _ => RingStage::Posting,
        };
        (neighbour.said < Some(stage)).then_some(())?;
        (neighbour.said, neighbour.peer) = (Some(stage), peer);
        Some(RingNews { offset, generation, stage })
    }

    /// Frees the posts that every reader has finished. Gives the reader that holds up the next, if any does.
    ///
    /// It fails with a reader and a call, in which that was not where this member was.
    pub(super) fn reclaim<H: Host<Memory = M>>(
        &mut self,
        mesh: &mut Mesh<H>,
    ) -> Result<Option<u32>, (u32, Position)> {
        let Some((own, _)) = &mut self.own else { return Ok(None) };
        let (mut least, mut slowest) = (usize::MAX, None);
        for neighbour @ Neighbour { member, peer, ring, .. } in &self.neighbours {
            let Some(ring) = ring.as_ref().filter(|_| neighbour.is_reading()) else { continue };
            let count = own.finished_by(ring).map_err(|position| (*member, Position(position)))?;
            if count < least && mesh.live_link(*peer).is_some() {
                (least, slowest) = (count, Some(*member));
            }
        }
        own.reclaim(least);
        Ok(slowest.filter(|_| !own.is_empty()))
    }

    /// For a communicator that has been freed. Says whether its neighbours have freed theirs too, or are
    /// gone, and then gives the ring back.
    pub(super) fn retire<H: Host<Memory = M>>(
        &mut self,
        mesh: &mut Mesh<H>,
        stock: &mut Stock<M>,
    ) -> bool {
        if std::mem::replace(&mut self.calls, 0) > 0 {
            self.own.iter_mut().for_each(|(ring, _)| ring.close());
        }
        let is_done = |it: &Neighbour<M>| {
            !it.is_reading()
                || it.ring.as_ref().is_none_or(RingReader::is_closed)
                || mesh.live_link(it.peer).is_none()
        };
        let is_free = self.neighbours.iter().all(is_done);
        stock.spare.extend(self.own.take_if(|_| is_free));
        is_free
    }
}
