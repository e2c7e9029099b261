//! How the data of a collective call gets from one member to another. Nothing here waits.
//!
//! | what | goes |
//! | --- | --- |
//! | a *post*, for some neighbours in the tree | once into the ring, and as an opening to each that does not read that |
//! | an *opening* | in a frame, with the signature, a length and any short data |
//! | the *pieces* of longer data | in frames behind their opening, a window at a time |
//! | an *offer* | like an opening, with the address from which the partner can pull the data |

use super::need::{Halt, Ticket, Want};
use super::pieces::Pieces;
use super::signature::Signature;
use super::team::{PIECE_COST, Team, WINDOW_BYTES, send_in_parts};
use super::teams::take_in;
use crate::engine::{Envelope, Frames};
use crate::layout::{Kind, Opening, PartEntry, Reader, Writer, pack};
use crate::link::{Body, Link, PeerMemory, ProtocolError, RingReader};
use crate::platform::{Host, Memory, Note, Pulled, copy_bytes};
use crate::{Error, Rank};

/// How many other frames a call takes in while it looks for its own behind them.
const MAX_PASSED: u32 = 16;
/// A writer whose ring is full pauses so long between two looks, each of which slows its reader.
const ROOM_PAUSES: u32 = 64;
/// A reader that is behind asks for the cell of the call so far ahead.
const LOOK_AHEAD: u32 = 2;
/// So many calls in which a member only posts, or only reads, are a stream.
const STREAM_CALLS: u32 = 3;
const STREAM_PAUSES: u32 = 24;

/// Data that a partner may pull, for as long as the link has this epoch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    address: usize,
    epoch: u32,
}

/// What has come with a partner's opening.
pub(crate) enum Opened<'a> {
    /// The data, unless that follows in pieces.
    Data(&'a mut [u8]),
    Offer(Offer),
}

/// The data of a post that has come.
enum Post<'a, M> {
    InRing { ring: &'a RingReader<M>, cell: (u32, bool), len: usize },
    InFrame(&'a [u8]),
}

impl<M: Memory> Post<'_, M> {
    /// Fills `into` from `offset` on, unless the post is too short or unsound.
    #[inline(always)]
    fn read(&self, offset: usize, into: &mut [u8]) -> Option<()> {
        let end = offset.checked_add(into.len())?;
        match *self {
            _ if into.is_empty() => Some(()),
            Self::InRing { len, .. } if end > len => None,
            Self::InRing { ring, cell, len } => ring.read(cell, (offset, len), into).ok(),
            Self::InFrame(data) => data.get(offset..end).map(|part| copy_bytes(part, into)),
        }
    }
}

/// The current call's way to the other members. The engine must [settle](crate::engine::Engine::settle) afterwards.
pub(crate) struct Port<'a, H: Host> {
    pub(super) frames: Frames<'a, H>,
    pub(super) pieces: &'a mut Pieces,
    pub(super) team: &'a mut Team<H::Memory>,
    pub(super) signature: Signature,
    /// How many times it looks for what has not come.
    pub(crate) spins: u32,
}

/// At least `len` bytes of `words`.
#[inline(always)]
pub(crate) fn grown(words: &mut Vec<u64>, len: usize) -> &mut [u8] {
    if words.len() * 8 < len {
        words.resize(len.div_ceil(8), 0);
    }
    &mut bytemuck::cast_slice_mut(words)[..len]
}

impl<H: Host> Port<'_, H> {
    /// Grows whenever a call that waits might go on.
    #[inline(always)]
    pub(crate) fn news(&self) -> u64 {
        self.team.news
    }

    /// Halts a call that has failed, or must wait for those before it.
    #[inline(always)]
    pub(crate) fn check_turn(&self, Ticket { position, .. }: Ticket) -> Result<(), Halt> {
        self.team.check(position, self.signature.is_barrier())?;
        match self.team.current == position {
            true => Ok(()),
            false => Err(Halt::Wait(self.team.tree.rank, Want::Turn)),
        }
    }

    /// Posts the opening of `len` bytes for the `readers`, with all of them or none as its `data`. If it
    /// halts, it has no effect.
    #[inline(always)]
    pub(crate) fn post(
        &mut self,
        (readers, is_second): (&[u32], bool),
        (len, data): (usize, &[u8]),
        buffer: &mut Vec<u64>,
    ) -> Result<(), Halt> {
        let mut in_ring = 0;
        for &reader in readers {
            match self.team.rings.of(reader) {
                Some(neighbour) if neighbour.is_reading() => in_ring += 1,
                _ => self.check_window(reader)?,
            }
        }
        let position = self.team.current.0;
        if in_ring > 0 {
            if !self.has_room(data.len()) {
                self.await_room(data.len())?;
            }
            let (ring, _) = self.team.rings.own.as_mut().expect("it has readers");
            ring.post((position, is_second), self.signature.opening(len), data);
            ring.prefetch(data.len());
            if self.team.current.since(self.team.last_read) > STREAM_CALLS {
                ring.prefetch_cell((position.wrapping_add(2 * LOOK_AHEAD), is_second));
            }
            self.team.last_posted = self.team.current;
            self.frames.count_news();
        }
        for &reader in readers {
            match self.team.rings.of(reader).filter(|it| it.is_reading()) {
                Some(neighbour) => {
                    self.frames.routes.bare().into_iter().for_each(|it| it.wake(neighbour.peer))
                }
                None => self.open(reader, (Kind::OPENING, len), data, buffer)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn has_room(&self, len: usize) -> bool {
        self.team.rings.own.as_ref().is_none_or(|(ring, _)| ring.has_room(self.team.current.0, len))
    }

    #[inline(never)]
    fn await_room(&mut self, len: usize) -> Result<(), Halt> {
        let mut looks = self.spins / ROOM_PAUSES;
        loop {
            let slowest = self.team.audit(self.frames.routes);
            self.check()?;
            let Some(slowest) = slowest.filter(|_| !self.has_room(len)) else { return Ok(()) };
            if looks == 0 {
                self.frames.core.host.note(Note::RingFull);
                return Err(Halt::Wait(slowest, Want::Room(len)));
            }
            looks -= 1;
            (0..ROOM_PAUSES).for_each(|_| self.frames.core.host.relax());
        }
    }

    /// Reads from `offset` on in a neighbour's post of `len` bytes. With nothing to fill, it only checks that
    /// the post speaks of so many.
    #[inline(always)]
    pub(crate) fn read_post(
        &mut self,
        from: (u32, bool),
        (offset, len): (usize, usize),
        into: &mut [u8],
        buffer: &mut Vec<u64>,
    ) -> Result<(), Halt> {
        self.take_post(
            (from, Some(len), !into.is_empty()),
            buffer,
            #[inline(always)]
            |post| post.read(offset, into),
        )
    }

    /// Reads the part of `len` bytes that has this `place` in the table of a peer's post. With nothing to fill,
    /// it only checks that the table speaks of so many.
    #[inline(never)]
    pub(crate) fn pick(
        &mut self,
        from: u32,
        (place, len): (usize, usize),
        into: &mut [u8],
        buffer: &mut Vec<u64>,
    ) -> Result<(), Halt> {
        let listed = self.take_post(((from, false), None, true), buffer, |post| {
            let mut entry = [0; PartEntry::LEN];
            post.read(place * PartEntry::LEN, &mut entry)?;
            let PartEntry { offset, len: listed } = PartEntry::decode(entry);
            if listed as usize == len {
                post.read(offset as usize, into)?;
            }
            Some(listed)
        })?;
        match listed as usize == len {
            true => Ok(()),
            false => Err(self.mismatch(from, self.signature.opening(listed as usize), len)),
        }
    }

    /// Gives `read` a neighbour's post, which must have the length that is `due`, if that is known.
    #[inline(always)]
    fn take_post<T>(
        &mut self,
        ((from, is_second), due, has_data): ((u32, bool), Option<usize>, bool),
        buffer: &mut Vec<u64>,
        mut read: impl FnMut(Post<'_, H::Memory>) -> Option<T>,
    ) -> Result<T, Halt> {
        let (position, mut spins) = (self.team.current, self.spins);
        let is_stream = has_data && position.since(self.team.last_posted) > STREAM_CALLS;
        self.team.last_read = position;
        let neighbour = self.team.rings.of(from);
        let Some((peer, ring)) = neighbour.and_then(|it| Some((it.peer, it.source(position)?)))
        else {
            return match self.take_opening(from, due, buffer)? {
                Opened::Data(data) => read(Post::InFrame(data)).ok_or_else(|| nonsense(from)),
                Opened::Offer(_) => Err(nonsense(from)),
            };
        };
        let cell = (position.0, is_second);
        // A barrier often follows a send, whose line can then come together with the post.
        let expect_next = |frames: &mut Frames<'_, H>| {
            let mesh = frames.routes.bare().filter(|_| due == Some(0));
            mesh.and_then(|mesh| mesh.link(peer)).inspect(|link| link.expect_next());
        };
        expect_next(&mut self.frames);
        // A writer that is ahead has most likely written the next posts too.
        if ring.has_post(cell) {
            ring.prefetch((position.0.wrapping_add(LOOK_AHEAD), is_second));
        }
        while !ring.has_post(cell) {
            let step = if is_stream && !self.frames.pace.is_crowded() { STREAM_PAUSES } else { 1 };
            spins = spins.checked_sub(step).ok_or(Halt::Wait(from, Want::Post { is_second }))?;
            // A reader on the heels of a stream would take each line before its writer has filled it.
            (1..step).for_each(|_| self.frames.core.host.relax());
            self.frames.pace.pause(&self.frames.core.host);
            expect_next(&mut self.frames);
        }
        let opening = ring.opening(cell);
        let len = due.unwrap_or(opening.len as usize);
        if opening != self.signature.opening(len) {
            return Err(self.mismatch(from, opening, len));
        }
        self.frames.count_news();
        read(Post::InRing { ring, cell, len }).ok_or_else(|| nonsense(from))
    }

    #[cold]
    fn mismatch(&self, member: u32, opening: Opening, due: usize) -> Halt {
        let (members, theirs) = ((self.team.tree.rank, member), Signature::from(opening));
        Halt::from(match theirs == self.signature {
            true => Signature::unequal_parts(members, (due as u64, opening.len)),
            false => self.signature.mismatch(members, theirs),
        })
    }

    #[inline(always)]
    pub(super) fn check(&self) -> Result<(), Halt> {
        self.team.check(self.team.current, self.signature.is_barrier())
    }

    /// Says whether `member` may be sent a further piece. One that is gone may, to no effect.
    #[inline(never)]
    pub(crate) fn check_window(&mut self, member: u32) -> Result<(), Halt> {
        let is_open =
            |it: &Self| it.team.edges.get(Rank(member)).is_none_or(|it| it.untaken < WINDOW_BYTES);
        if !is_open(self) {
            self.take_frame(member, |_, _| None::<()>, false)?;
        }
        let is_open = is_open(self) || self.is_gone(member);
        is_open.then_some(()).ok_or(Halt::Wait(member, Want::Answer))
    }

    fn is_gone(&mut self, member: u32) -> bool {
        let peer = self.team.within().peer(Rank(member));
        peer.is_ok_and(|peer| self.frames.core.peers.is_up(peer).is_err())
    }

    #[inline]
    fn send(&mut self, member: u32, kind: Kind, bytes: &[u8]) -> Result<(), Halt> {
        let to = self.team.envelope(member, self.team.current)?;
        // An operator may have forked.
        (!self.frames.core.host.is_forked()).then_some(()).ok_or(Error::Forked)?;
        let sent = send_in_parts(&mut self.frames, to, kind, bytes);
        sent.map_err(|error| self.team.within().error(error))?;
        if kind.has_data() {
            self.team.edges.get_or_default(Rank(member)).untaken += bytes.len() as u64 + PIECE_COST;
        }
        if self.frames.core.peers.is_lagging(to.peer) && !self.team.lagging.contains(&member) {
            self.team.lagging.push(member);
        }
        Ok(())
    }

    /// Ends once all that the call has sent is in the links, since there may be no later call.
    #[inline(always)]
    pub(crate) fn flush(&mut self) -> Result<(), Halt> {
        while let Some(&member) = self.team.lagging.last() {
            if self.frames.core.peers.is_lagging(self.team.within().peer(Rank(member))?) {
                return Err(Halt::Wait(member, Want::Link));
            }
            self.team.lagging.pop();
        }
        Ok(())
    }

    /// Sends the opening of `len` bytes, with all of them or none as its `data`.
    #[inline(never)]
    pub(crate) fn open(
        &mut self,
        member: u32,
        (kind, len): (Kind, usize),
        data: &[u8],
        buffer: &mut Vec<u64>,
    ) -> Result<(), Halt> {
        let frame = grown(buffer, Opening::LEN + data.len());
        frame[..Opening::LEN].copy_from_slice(&self.signature.opening(len).encode());
        copy_bytes(data, &mut frame[Opening::LEN..]);
        self.send(member, kind, frame)
    }

    pub(crate) fn send_piece(&mut self, member: u32, data: &[u8]) -> Result<(), Halt> {
        self.send(member, Kind::PIECE, data)
    }

    /// The link to `member`, if single copy is on and the link is bare.
    fn link(&mut self, member: u32) -> Option<&mut Link<H>> {
        let peer = self.team.within().peer(Rank(member)).ok()?;
        self.frames.core.settings.single_copy.then_some(())?;
        self.frames.routes.bare()?.live_link(peer)
    }

    /// Offers `data` in place of an opening, if it is long and `member` is likely to be able to pull it. It
    /// must stay as it is until the offer is [ended](Self::end_offer).
    pub(crate) fn offer(
        &mut self,
        member: u32,
        data: &[u8],
        buffer: &mut Vec<u64>,
    ) -> Result<Option<Offer>, Halt> {
        if (data.len() as u64) < self.frames.core.settings.single_copy_min {
            return Ok(None);
        }
        let Some(link) = self.link(member) else { return Ok(None) };
        if !link.peer_memory().is_some_and(PeerMemory::can_read) {
            return Ok(None);
        }
        let (epoch, mut place) = (link.epoch(), [0; 12]);
        let address = self.frames.routes.bare().map_or(0, |mesh| mesh.expose(data));
        Writer::new(&mut place).wide(address as u64).word(epoch);
        let sent = self.open(member, (Kind::OFFER, data.len()), &place, buffer);
        sent.inspect_err(|_| self.frames.core.host.conceal(address, &mut []))?;
        Ok(Some(Offer { address, epoch }))
    }

    /// How much `member` has pulled of an offer of `len` bytes. It needs the rest in pieces.
    pub(crate) fn answer(&mut self, member: u32, len: usize) -> Result<usize, Halt> {
        let position = self.team.current;
        let answer = |it: &mut Self| {
            it.team.edges.get_or_default(Rank(member)).pulled.take().filter(|it| it.0 == position)
        };
        let answered = match answer(self) {
            None => self.take_frame(member, |_, _| None::<()>, false).map(|_| answer(self))?,
            answered => answered,
        };
        match answered {
            Some((_, pulled)) => Ok(pulled.min(len as u64) as usize),
            None if self.is_gone(member) => Ok(len),
            None => Err(Halt::Wait(member, Want::Answer)),
        }
    }

    /// Takes the data of an offer back. Unless that `is_answered`, a pull that is under way fails.
    pub(crate) fn end_offer(&mut self, member: u32, offer: Offer, is_answered: bool) {
        self.link(member).filter(|_| !is_answered).map(|link| link.recall(offer.epoch));
        self.frames.core.host.conceal(offer.address, &mut []);
    }

    /// Reads from `offset` on in what `member` has offered. If that fails, `into` may hold anything.
    pub(crate) fn pull(
        &mut self,
        member: u32,
        (offer, offset): (Offer, usize),
        into: &mut [u8],
    ) -> bool {
        let Offer { address, epoch } = offer;
        self.frames.count_news();
        self.link(member).is_some_and(|link| {
            link.can_pull(epoch)
                && link.pull(address.wrapping_add(offset), into) == Pulled::All
                && link.can_pull(epoch)
        })
    }

    /// Tells `member` that so much of its offer of `len` bytes has been pulled, and that no more will be.
    pub(crate) fn answer_offer(
        &mut self,
        member: u32,
        (pulled, len): (usize, usize),
    ) -> Result<(), Halt> {
        let peer = self.team.within().peer(Rank(member))?;
        self.frames.core.host.note(if pulled == len {
            Note::SingleCopy
        } else {
            Note::SingleCopyFailed
        }(peer));
        self.send(member, Kind::OFFER_PULLED, &pack(pulled as u64))
    }

    /// Takes a partner's opening, which must be for the length that is `due`, if that is known.
    #[inline(never)]
    pub(crate) fn take_opening<'b>(
        &mut self,
        from: u32,
        due: Option<usize>,
        buffer: &'b mut Vec<u64>,
    ) -> Result<Opened<'b>, Halt> {
        let (kind, frame_len) = self.take_data(from, |_, body| {
            body.copy_to(grown(buffer, body.len_bytes()));
            Some(())
        })?;
        let frame =
            grown(buffer, frame_len).split_first_chunk_mut().filter(|_| kind != Kind::PIECE);
        let (&mut opening, data) = frame.ok_or_else(|| nonsense(from))?;
        let len = due.unwrap_or(data.len());
        if Opening::decode(opening) != self.signature.opening(len) {
            return Err(self.mismatch(from, Opening::decode(opening), len));
        }
        if kind == Kind::OPENING {
            return Ok(Opened::Data(data));
        }
        // An address that this process cannot hold is one from which its pull fails.
        let mut place = Reader(data);
        let (address, epoch) = (place.wide().unwrap_or(0), place.word().unwrap_or(0));
        Ok(Opened::Offer(Offer { address, epoch }))
    }

    /// Gives `take` a partner's next piece, which must have `len` bytes. The link is in use meanwhile.
    #[inline]
    pub(crate) fn take_piece(
        &mut self,
        (from, len): (u32, usize),
        mut take: impl FnMut(&mut dyn Body),
    ) -> Result<(), Halt> {
        let due = (Kind::PIECE, len);
        let taken = self.take_data(from, |kind, body| {
            ((kind, body.len_bytes()) == due).then(|| take(body)).or(Some(()))
        })?;
        (taken == due).then_some(()).ok_or_else(|| {
            let why = format!("rank {from} disagrees on the length of a value or a record");
            Error::InvalidArgument(why).into()
        })
    }

    /// Gives `take` the next frame that has data, and gives its kind and its length.
    #[inline]
    fn take_data(
        &mut self,
        from: u32,
        mut take: impl FnMut(Kind, &mut dyn Body) -> Option<()>,
    ) -> Result<(Kind, usize), Halt> {
        let take = |kind, body: &mut dyn Body| take(kind, body).map(|()| (kind, body.len_bytes()));
        let taken = self.take_frame(from, take, true)?.ok_or(Halt::Wait(from, Want::Data))?;
        let edge = self.team.edges.get_or_default(Rank(from));
        edge.unreported += taken.1 as u64 + PIECE_COST;
        if edge.unreported >= WINDOW_BYTES / 2 {
            let taken = std::mem::take(&mut edge.unreported);
            self.send(from, Kind::TAKEN, &pack(taken))?;
        }
        Ok(taken)
    }

    /// Takes in the frames of `member` as they come to the front of a bare link, until one is news to
    /// this team. If it `wants_data`, it gives `take` the next of this call instead of keeping that.
    #[inline]
    fn take_frame<T>(
        &mut self,
        member: u32,
        mut take: impl FnMut(Kind, &mut dyn Body) -> Option<T>,
        wants_data: bool,
    ) -> Result<Option<T>, Halt> {
        let (within, tag) = (self.team.within(), self.team.current.tag());
        let from = Envelope { context: self.team.context(), peer: within.peer(Rank(member))?, tag };
        if wants_data
            && !self.pieces.is_empty()
            && let Some((kind, bytes)) = self.pieces.take(from)
        {
            let taken = take(kind, &mut &bytes[..]);
            self.pieces.release(from.peer, bytes);
            return Ok(taken);
        }
        for _ in 0..if self.pieces.is_assembling() { 0 } else { MAX_PASSED } {
            let taken = self.frames.take(
                (from.peer, self.spins),
                |peers, (envelope, kind), body| match kind {
                    _ if wants_data && envelope == from && kind.has_data() => {
                        take(kind, body).map(Some)
                    }
                    Kind::TAKEN | Kind::OFFER_PULLED | Kind::QUERY
                        if envelope.context == from.context =>
                    {
                        take_in((peers, Some(self.team), self.pieces), (envelope, kind), body)
                            .ok()
                            .map(|()| None)
                    }
                    _ => None,
                },
            );
            if !matches!(taken, Some(None)) || !wants_data {
                return Ok(taken.flatten());
            }
        }
        Ok(None)
    }
}

#[cold]
fn nonsense(member: u32) -> Halt {
    let cause = ProtocolError("data that is out of place in its collective call").into();
    Error::PeerGone { rank: Rank(member), cause }.into()
}
