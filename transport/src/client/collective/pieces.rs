//! The frames of collective calls that have come before their calls were ready for them.
//!
//! A *piece* is no message. It takes no part in matching, and needs none of a message's credit, so no
//! flood holds up a collective call. What bounds these is the [window](super::team) of each pair of members.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::engine::{Context, Envelope};
use crate::layout::Kind;
use crate::link::{Body, ProtocolError};
use crate::{Cause, Rank, Tag};

/// A peer is at most a window and one record ahead in each communicator.
const MAX_HELD_BYTES: usize = 1 << 30;
/// What a piece counts for besides its bytes.
const OVERHEAD_BYTES: usize = 256;
const MAX_SPARE: usize = 32;

#[derive(Default)]
struct Sender {
    held_bytes: usize,
    /// The first frames of a piece that is longer than one.
    begun: Option<Vec<u8>>,
}

/// Its tag is the position of its call. The last part is the order of arrival.
type Key = (Context, Tag, Rank, u64);

#[derive(Default)]
pub(super) struct Pieces {
    whole: BTreeMap<Key, (Kind, Vec<u8>)>,
    arrivals: u64,
    senders: FxHashMap<Rank, Sender>,
    spare: Vec<Vec<u8>>,
    /// How many senders have begun a piece.
    unfinished: usize,
}

impl Pieces {
    /// Takes in a frame, and gives all the bytes if it `is_last`. They count until they are
    /// [released](Self::release).
    pub(super) fn assemble(
        &mut self,
        from: Rank,
        body: &mut dyn Body,
        is_last: bool,
    ) -> Result<Option<Vec<u8>>, ProtocolError> {
        let (sender, more) = (self.senders.entry(from).or_default(), body.len_bytes());
        sender.held_bytes += more + if is_last { OVERHEAD_BYTES } else { 0 };
        if sender.held_bytes > MAX_HELD_BYTES {
            return Err(ProtocolError("more of its collective calls than it can be ahead"));
        }
        self.unfinished -= usize::from(sender.begun.is_some());
        // A spare keeps its length, and so need not be zeroed again.
        let start = sender.begun.as_ref().map_or(0, Vec::len);
        let mut bytes = sender.begun.take().or_else(|| self.spare.pop()).unwrap_or_default();
        bytes
            .try_reserve((start + more).saturating_sub(bytes.len()))
            .map_err(|_| ProtocolError("a piece for which memory is short"))?;
        bytes.resize(start + more, 0);
        body.copy_to(&mut bytes[start..]);
        if is_last {
            return Ok(Some(bytes));
        }
        (sender.begun, self.unfinished) = (Some(bytes), self.unfinished + 1);
        Ok(None)
    }

    pub(super) fn keep(
        &mut self,
        Envelope { context, peer, tag }: Envelope,
        piece: (Kind, Vec<u8>),
    ) {
        self.arrivals += 1;
        self.whole.insert((context, tag, peer, self.arrivals), piece);
    }

    /// Whether the next frame from a link could be the end of a piece that has begun here.
    #[inline]
    pub(super) fn is_assembling(&self) -> bool {
        self.unfinished > 0
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    fn first(&self, Envelope { context, peer, tag }: Envelope) -> Option<Key> {
        let mut all = self.whole.range((context, tag, peer, 0)..=(context, tag, peer, u64::MAX));
        all.next().map(|(&key, _)| key)
    }

    pub(super) fn has(&self, envelope: Envelope) -> bool {
        self.first(envelope).is_some()
    }

    /// Removes the oldest in `envelope`.
    pub(super) fn take(&mut self, envelope: Envelope) -> Option<(Kind, Vec<u8>)> {
        self.whole.remove(&self.first(envelope)?)
    }

    /// Removes one of this context and tag, from any sender.
    pub(super) fn take_any(&mut self, context: Context, tag: Tag) -> Option<(Rank, Kind, Vec<u8>)> {
        let all = (context, tag, Rank(0), 0)..=(context, tag, Rank(u32::MAX), u64::MAX);
        let key = *self.whole.range(all).next()?.0;
        self.whole.remove(&key).map(|(kind, bytes)| (key.2, kind, bytes))
    }

    /// Removes the queries and the notices of this context.
    pub(super) fn take_words(&mut self, context: Context) -> Vec<(Envelope, Kind, Vec<u8>)> {
        let all =
            self.whole.range((context, Tag(0), Rank(0), 0)..).take_while(|it| it.0.0 == context);
        let keys = Vec::from_iter(
            all.filter(|(_, (kind, _))| matches!(*kind, Kind::QUERY | Kind::NOTICE))
                .map(|(&key, _)| key),
        );
        let take = |key @ (_, tag, peer, _): Key| {
            self.whole
                .remove(&key)
                .map(|(kind, bytes)| (Envelope { context, peer, tag }, kind, bytes))
        };
        keys.into_iter().filter_map(take).collect()
    }

    /// Stops counting what was [assembled](Self::assemble).
    pub(super) fn release(&mut self, from: Rank, bytes: Vec<u8>) {
        let len = bytes.len();
        self.senders.entry(from).and_modify(|sender| sender.held_bytes -= len + OVERHEAD_BYTES);
        self.spare.extend((self.spare.len() < MAX_SPARE).then_some(bytes));
    }

    /// A peer has left. Calls may still need its whole pieces, unless it has broken the protocol.
    pub(super) fn forget(&mut self, peer: Rank, cause: Cause) {
        let sender = self.senders.remove(&peer);
        self.unfinished -= usize::from(sender.is_some_and(|sender| sender.begun.is_some()));
        if let Cause::Corrupt(_) = cause {
            self.whole.retain(|key, _| key.2 != peer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope(peer: u32) -> Envelope {
        Envelope { context: Context::WORLD, peer: Rank(peer), tag: Tag(0) }
    }

    fn add(pieces: &mut Pieces, peer: u32, len: usize, is_last: bool) -> Result<(), ProtocolError> {
        let whole = pieces.assemble(Rank(peer), &mut &vec![7; len][..], is_last)?;
        whole.into_iter().for_each(|bytes| pieces.keep(envelope(peer), (Kind::PIECE, bytes)));
        Ok(())
    }

    fn take(pieces: &mut Pieces, peer: u32) -> usize {
        let (_, bytes) = pieces.take(envelope(peer)).unwrap();
        let len = bytes.len();
        pieces.release(Rank(peer), bytes);
        len
    }

    #[test]
    fn a_piece_counts_against_its_sender_until_it_is_taken() {
        let mut pieces = Pieces::default();
        pieces.senders.entry(Rank(1)).or_default().held_bytes = MAX_HELD_BYTES - 1000;
        for _ in 0..2 {
            assert_eq!([false, true].map(|is_last| add(&mut pieces, 1, 372, is_last)), [Ok(()); 2]);
            assert_eq!(take(&mut pieces, 1), 744);
        }
        assert!(add(&mut pieces, 1, 745, true).is_err());
    }

    #[test]
    fn the_pieces_of_a_peer_outlast_it_unless_it_broke_the_protocol() {
        let mut pieces = Pieces::default();
        (1..=3).for_each(|peer| add(&mut pieces, peer, 8, true).unwrap());
        pieces.forget(Rank(1), Cause::Crashed);
        pieces.forget(Rank(2), Cause::Corrupt(""));
        assert_eq!([1, 2, 3].map(|peer| pieces.has(envelope(peer))), [true, false, true]);
    }

    #[test]
    fn only_so_many_buffers_are_kept_for_later_pieces() {
        let mut pieces = Pieces::default();
        (0..2 * MAX_SPARE).for_each(|_| add(&mut pieces, 1, 8, true).unwrap());
        (0..2 * MAX_SPARE).for_each(|_| _ = take(&mut pieces, 1));
        assert_eq!(pieces.spare.len(), MAX_SPARE);
    }
}
