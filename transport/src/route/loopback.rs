//! The transport from a rank to itself.

use std::collections::VecDeque;
use std::task::Waker;

use super::{Farewell, Header, Local, Look, Profile, Sent, Sink, Terms, Token, Transport};
use crate::platform::Instant;
use crate::{Cause, Rank};

const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_FRAMES: usize = 64;

/// A short queue in private memory.
pub(super) struct Loopback {
    rank: Rank,
    /// Until the sink has been told that the rank is up.
    terms: Option<Terms>,
    /// Headers, and the lengths of their bodies in `bodies`.
    frames: VecDeque<(Header, usize)>,
    bodies: Vec<u8>,
}

impl Loopback {
    pub(super) fn new(rank: Rank, terms: Terms) -> Self {
        Self { rank, terms: Some(terms), frames: VecDeque::new(), bodies: Vec::new() }
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.frames.is_empty() && self.terms.is_none()
    }
}

impl Transport for Loopback {
    fn profile(&self) -> Profile {
        Profile {
            name: "loopback",
            exclusivity: u32::MAX,
            latency: 0,
            max_body_bytes: MAX_BODY_BYTES,
        }
    }

    fn reaches(&self, peer: Rank) -> bool {
        peer == self.rank
    }

    fn connect(&mut self, _itself: Rank) {}

    fn disconnect(&mut self, _itself: Rank, _: Cause) {}

    fn send(&mut self, _itself: Rank, header: Header, body: &[u8], _: Option<Token>) -> Sent {
        if self.frames.len() == MAX_FRAMES {
            return Sent::Blocked;
        }
        self.frames.push_back((header, body.len()));
        self.bodies.extend_from_slice(body);
        Sent::Done
    }

    fn poll(&mut self, _: Instant, _: Look, sink: &mut dyn Sink) -> bool {
        let has_news = !self.is_idle();
        if let Some(terms) = self.terms.take() {
            sink.up(self.rank, terms);
        }
        let mut bodies = self.bodies.as_slice();
        for (header, len) in self.frames.drain(..) {
            let (mut body, rest) = bodies.split_at(len);
            bodies = rest;
            if let Err(cause) = sink.frame(self.rank, header, &mut body) {
                sink.down(self.rank, cause);
                break;
            }
        }
        self.bodies.clear();
        has_news
    }

    fn is_drained(&mut self, _itself: Rank) -> bool {
        self.frames.is_empty()
    }

    fn is_flushed(&self) -> bool {
        true
    }

    fn arm(&mut self, _: &Waker) {}

    fn alarm(&self) -> Instant {
        if self.is_idle() { Instant::NEVER } else { Instant::default() }
    }

    fn disarm(&mut self) {}

    fn close(&mut self, _: Farewell) {}

    fn local(&mut self) -> Option<&mut dyn Local> {
        None
    }
}
