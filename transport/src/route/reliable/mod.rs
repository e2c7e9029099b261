//! Reliable delivery over a transport that drops, damages, duplicates, delays and reorders frames.
//!
//! Each direction of a link is a stream of numbered frames. A damaged frame counts as lost. The
//! receiver keeps those that come early, and acknowledges all up to the first gap: in its next frame
//! if it sends one before it next finds the stream idle, else in a frame for the purpose. The sender
//! repeats only its oldest frame: at once when it hears of a gap, and otherwise on a timer.
//!
//! | file | job |
//! | --- | --- |
//! | `sequence` | a frame's number |
//! | `datagram` | a frame's bytes and its checksum |
//! | `outbox` | the sender's window, timer and retries |
//! | `inbox` | the receiver's order, and when it acknowledges |

mod datagram;
mod inbox;
mod outbox;
mod sequence;

use std::task::Waker;
use std::time::Duration;

pub use datagram::{Ack, Data, Datagram};
use inbox::Inbox;
use outbox::Outbox;
pub use sequence::Sequence;

use super::{AckStatus, Body, Farewell, Header, Local, Look, Profile, Sent, Sink, Terms, Token};
use super::{MAX_OVERHEAD, Transport, Verdict};
use crate::config::Settings;
use crate::layout::MAX_WINDOW;
use crate::platform::{Instant, Note};
use crate::rank_map::RankMap;
use crate::{Cause, Rank, SystemError};

/// Both streams of one link.
struct Peer {
    outbox: Outbox,
    inbox: Inbox,
    /// A frame has arrived in this poll.
    is_talking: bool,
    /// The transport below had no room for a copy or an acknowledgement.
    is_blocked: bool,
    /// It is in [`Streams::busy`].
    is_busy: bool,
}

/// All but the transport, so that a poll can borrow the two apart.
#[derive(Default)]
struct Streams {
    /// The peers whose links have the layer. Others' frames pass through.
    peers: RankMap<Peer>,
    count: usize,
    /// Those with something to acknowledge, or to be acknowledged.
    busy: Vec<Rank>,
    spares: Vec<Datagram>,
    scratch: Datagram,
}

/// A transport that delivers each frame intact, once and in order, or reports its peer
/// [unreachable](Cause::Unreachable). It does so on each link for which either end has asked.
pub struct Reliable<T> {
    pub(super) below: T,
    /// This end asks.
    is_wanted: bool,
    streams: Streams,
    window: u32,
    timeout: Duration,
    max_retries: u32,
    note: Box<dyn Fn(Note) + Send>,
}

impl<T: Transport> Reliable<T> {
    /// Wraps `below`, whose frames must be longer than [`Datagram::OVERHEAD`].
    pub fn new(below: T, settings: &Settings, note: impl Fn(Note) + Send + 'static) -> Self {
        Self {
            below,
            is_wanted: settings.reliable,
            streams: Streams::default(),
            window: settings.reliable_window,
            timeout: settings.reliable_timeout.max(Duration::from_micros(1)),
            max_retries: settings.reliable_retries,
            note: Box::new(note),
        }
    }

    /// Whether every frame passes through.
    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        self.streams.count == 0
    }

    /// Moves every timer on, and says whether one has run out.
    fn tick(&mut self, now: Instant) -> bool {
        let mut has_timed_out = false;
        for &rank in &self.streams.busy {
            let outbox = &mut self.streams.peers.get_mut(rank).expect("busy peers are up").outbox;
            outbox.tick(now, self.timeout, || self.below.is_drained(rank));
            has_timed_out |= outbox.has_timed_out(now);
        }
        has_timed_out
    }

    /// Sends the copies and the acknowledgements that are due.
    fn attend(&mut self, now: Instant) {
        let Streams { peers, busy, scratch, .. } = &mut self.streams;
        busy.retain(|&rank| {
            let peer = peers.get_mut(rank).expect("busy peers are up");
            let Peer { outbox, inbox, .. } = peer;
            if outbox.has_timed_out(now) && outbox.retry() > self.max_retries {
                self.below.disconnect(rank, Cause::Unreachable);
                return true;
            }
            let is_talking = std::mem::take(&mut peer.is_talking);
            if let Some(copy) = outbox.due_copy() {
                copy.reseal(inbox.ack());
                peer.is_blocked = !post(&mut self.below, rank, copy, inbox).has_gone();
                if !peer.is_blocked {
                    outbox.resent();
                    (self.note)(Note::Retransmitted(rank));
                }
            } else if inbox.owes_ack() && (!is_talking || inbox.is_ack_pressing()) {
                scratch.seal(None, inbox.ack());
                peer.is_blocked = !post(&mut self.below, rank, scratch, inbox).has_gone();
            } else {
                peer.is_blocked = false;
            }
            peer.is_busy = outbox.len() > 0 || inbox.owes_ack();
            peer.is_busy
        });
    }
}

/// Sends a frame that carries the latest acknowledgement of `inbox`, if it can.
#[inline]
fn post(below: &mut impl Transport, to: Rank, datagram: &Datagram, inbox: &mut Inbox) -> Sent {
    let (header, body) = datagram.parts();
    let sent = below.send(to, header, body, None);
    if sent.has_gone() {
        inbox.acknowledged();
    }
    sent
}

impl Peer {
    #[inline]
    fn enlist(&mut self, rank: Rank, busy: &mut Vec<Rank>) {
        if !std::mem::replace(&mut self.is_busy, true) {
            busy.push(rank);
        }
    }
}

impl<T: Transport> Transport for Reliable<T> {
    fn profile(&self) -> Profile {
        self.below.profile()
    }

    fn max_body_bytes(&self, peer: Rank) -> usize {
        const { assert!(Datagram::OVERHEAD <= MAX_OVERHEAD) };
        let has_layer = self.is_wanted || self.streams.peers.get(peer).is_some();
        self.below.max_body_bytes(peer) - if has_layer { Datagram::OVERHEAD } else { 0 }
    }

    fn reaches(&self, peer: Rank) -> bool {
        self.below.reaches(peer)
    }

    fn connect(&mut self, peer: Rank) {
        self.below.connect(peer);
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        self.below.disconnect(peer, cause);
    }

    fn send(&mut self, to: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent {
        let Streams { peers, busy, spares, .. } = &mut self.streams;
        let Some(peer) = peers.get_mut(to) else { return self.below.send(to, header, body, token) };
        if peer.outbox.len() >= self.window {
            return Sent::Blocked;
        }
        let mut datagram = spares.pop().unwrap_or_default();
        let sequence = peer.outbox.next_sequence();
        datagram.seal(Some(Data { sequence, header, body }), peer.inbox.ack());
        let sent = post(&mut self.below, to, &datagram, &mut peer.inbox);
        if !sent.has_gone() {
            spares.push(datagram);
            return sent;
        }
        peer.outbox.push(datagram, token);
        peer.enlist(to, busy);
        if token.is_some() { Sent::Pending } else { Sent::Done }
    }

    fn poll(&mut self, now: Instant, look: Look, above: &mut dyn Sink) -> bool {
        // A peer is found silent only by a poll that would have heard it.
        let must_hear_all = self.tick(now);
        let look = if must_hear_all { look.max(Look::Complete) } else { look };
        let is_wanted = self.is_wanted;
        let mut sink = Unsealing { streams: &mut self.streams, above, is_wanted, must_hear_all };
        let has_news = self.below.poll(now, look, &mut sink);
        self.attend(now);
        has_news
    }

    fn is_drained(&mut self, peer: Rank) -> bool {
        match self.streams.peers.get(peer) {
            Some(peer) => peer.outbox.len() == 0,
            None => self.below.is_drained(peer),
        }
    }

    fn is_flushed(&self) -> bool {
        self.streams.busy_peers().all(|peer| peer.outbox.len() == 0) && self.below.is_flushed()
    }

    fn arm(&mut self, waker: &Waker) {
        self.below.arm(waker);
    }

    fn alarm(&self) -> Instant {
        let alarm_of = |peer: &Peer| match peer.inbox.owes_ack() && !peer.is_blocked {
            true => Instant::default(),
            false => peer.outbox.alarm(),
        };
        self.streams.busy_peers().map(alarm_of).fold(self.below.alarm(), Instant::min)
    }

    fn disarm(&mut self) {
        self.below.disarm();
    }

    fn close(&mut self, farewell: Farewell) {
        let Streams { peers, busy, scratch, .. } = &mut self.streams;
        // If this last word is lost, the farewell ends the peer's wait instead.
        for &rank in &*busy {
            let inbox = &mut peers.get_mut(rank).expect("busy peers are up").inbox;
            if inbox.owes_ack() {
                scratch.seal(None, inbox.ack());
                let _ = post(&mut self.below, rank, scratch, inbox);
            }
        }
        self.below.close(farewell);
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        self.below.local()
    }
}

impl Streams {
    fn busy_peers(&self) -> impl Iterator<Item = &Peer> {
        self.busy.iter().filter_map(|&rank| self.peers.get(rank))
    }
}

/// Stands between the transport below and the sink above, for one poll.
struct Unsealing<'a> {
    streams: &'a mut Streams,
    above: &'a mut dyn Sink,
    is_wanted: bool,
    must_hear_all: bool,
}

impl Sink for Unsealing<'_> {
    fn up(&mut self, rank: Rank, terms: Terms) {
        if self.is_wanted || terms.is_reliable {
            let (outbox, inbox) = (Outbox::new(), Inbox::new());
            let peer = Peer { outbox, inbox, is_talking: false, is_blocked: false, is_busy: false };
            self.streams.peers.insert(rank, peer);
            self.streams.count += 1;
        }
        self.above.up(rank, terms);
    }

    fn frame(&mut self, from: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let Streams { peers, busy, spares, scratch, .. } = &mut *self.streams;
        let Some(peer) = peers.get_mut(from) else { return self.above.frame(from, header, body) };
        if !scratch.fill(header, body) {
            return Ok(AckStatus::Delivered);
        }
        let (data, ack) = scratch.open();
        peer.enlist(from, busy);
        peer.outbox.settle(ack, |datagram, token| {
            if spares.len() < MAX_WINDOW as usize {
                spares.push(datagram);
            }
            if let Some(token) = token {
                self.above.completed(from, token, AckStatus::Delivered);
            }
        })?;
        peer.is_talking |= data.is_some();
        match data {
            None => {}
            Some(data) if peer.inbox.expects(&data) => {
                deliver(self.above, from, data)?;
                while let Some(early) = peer.inbox.advance() {
                    deliver(self.above, from, early.open().0.expect("only data is set aside"))?;
                }
            }
            Some(Data { sequence, .. }) => peer.inbox.set_aside(sequence, scratch)?,
        }
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, peer: Rank, token: Token, status: AckStatus) {
        self.above.completed(peer, token, status);
    }

    fn deferred(&mut self, peer: Rank, error: SystemError) {
        self.above.deferred(peer, error);
    }

    fn down(&mut self, rank: Rank, cause: Cause) {
        let peer = self.streams.peers.remove(rank);
        self.streams.count -= usize::from(peer.is_some());
        let is_owed = peer.is_some_and(|peer| peer.outbox.len() > 0);
        // A peer that has left needs nothing more, and its last acknowledgement may be what is lost.
        if is_owed && !matches!(cause, Cause::Exited | Cause::Crashed) {
            self.above.stranded(rank, cause);
        }
        self.streams.busy.retain(|&other| other != rank);
        self.above.down(rank, cause);
    }

    fn is_satisfied(&self) -> bool {
        !self.must_hear_all && self.above.is_satisfied()
    }
}

#[inline(always)]
fn deliver(above: &mut dyn Sink, from: Rank, data: Data<'_>) -> Result<(), Cause> {
    let Data { header, mut body, .. } = data;
    match above.frame(from, header, &mut body)? {
        AckStatus::Delivered => Ok(()),
        AckStatus::UnknownType => Err(Cause::Corrupt("a reliable frame of unknown type")),
    }
}
