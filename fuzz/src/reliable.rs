//! Two reliable layers on a channel that drops, damages, repeats and reorders frames, and forges
//! some with a sound checksum. Without forgeries, all that was sent arrives once and in order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use arbitrary::Arbitrary;
use shmlink::config::Settings;
use shmlink::route::reliable::{Ack, Data, Envelope, Sequence};
use shmlink::route::{
    Farewell, Header, Kind, Local, Look, Profile, Reliable, Sent, Sink, Terms, Token, Transport,
};
use shmlink::{Cause, Instant, Rank};

use crate::allocations;
use crate::parts::{Heard, Len, MAX_ALLOCATION_BYTES, script};

const PEER: Rank = Rank(1);
const CHANNEL_FRAMES: usize = 8;

#[derive(Arbitrary, Debug)]
enum Step {
    Send(Len),
    Poll {
        after_100us: u8,
    },
    Drop(u8),
    Repeat(u8),
    Delay(u8),
    /// One bit of the header or the body, which a CRC always catches.
    Flip {
        frame: u8,
        bit: u16,
    },
    Noise {
        kind: u8,
        context: u32,
        tag: u32,
        len: Len,
    },
    /// Its numbers are distances from the first of a stream.
    Forge {
        sequence: Option<i32>,
        next: i32,
        shift: u8,
        has_gap: bool,
    },
}

type Frame = (Header, Vec<u8>);
type Channel = Arc<Mutex<VecDeque<Frame>>>;

struct Pipe {
    outgoing: Channel,
    incoming: Channel,
    terms: Option<Terms>,
    ended: Option<Cause>,
}

impl Transport for Pipe {
    fn profile(&self) -> Profile {
        Profile { name: "pipe", exclusivity: 0, latency: 0, max_body_bytes: 8192 }
    }

    fn reaches(&self, _: Rank) -> bool {
        true
    }

    fn connect(&mut self, _: Rank) {}

    fn disconnect(&mut self, _: Rank, cause: Cause) {
        self.ended = Some(cause);
    }

    fn send(&mut self, _: Rank, header: Header, body: &[u8], _: Option<Token>) -> Sent {
        let mut channel = self.outgoing.lock().unwrap();
        if channel.len() >= CHANNEL_FRAMES {
            return Sent::Blocked;
        }
        channel.push_back((header, body.to_vec()));
        Sent::Done
    }

    fn poll(&mut self, _: Instant, _: Look, sink: &mut dyn Sink) -> bool {
        self.terms.take().into_iter().for_each(|terms| sink.up(PEER, terms));
        for (header, body) in self.incoming.lock().unwrap().drain(..) {
            self.ended = self.ended.or_else(|| sink.frame(PEER, header, &mut &body[..]).err());
        }
        self.ended.into_iter().for_each(|cause| sink.down(PEER, cause));
        false
    }

    fn is_drained(&mut self, _: Rank) -> bool {
        self.outgoing.lock().unwrap().is_empty()
    }

    fn is_flushed(&self) -> bool {
        true
    }

    fn doze(&mut self, _: &Waker) {}

    fn alarm(&self) -> Instant {
        Instant::NEVER
    }

    fn rouse(&mut self) {}

    fn close(&mut self, _: Farewell) {}

    fn local(&mut self) -> Option<&mut dyn Local> {
        None
    }
}

struct End {
    layer: Reliable<Pipe>,
    outgoing: Channel,
    now: Instant,
    sent: Vec<Frame>,
    heard: Heard,
}

impl End {
    fn poll_after(&mut self, time: Duration) {
        self.now = self.now + time;
        self.layer.poll(self.now, Look::Quick, &mut self.heard);
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Send(len) if self.heard.down.is_none() => {
                let number = self.sent.len() as u32;
                let header = Header { kind: Kind::WHOLE, context: !number, tag: number };
                let (body, token) = (len.bytes(number), Token(number.into()));
                if self.layer.send(PEER, header, &body, Some(token)) != Sent::Blocked {
                    self.sent.push((header, body));
                }
            }
            Step::Poll { after_100us } => {
                self.poll_after(Duration::from_micros(100) * after_100us.into());
            }
            fault => _ = befall(&mut self.outgoing.lock().unwrap(), fault),
        }
    }
}

/// `None` if there is no frame for it to befall.
fn befall(channel: &mut VecDeque<Frame>, fault: Step) -> Option<()> {
    let len = channel.len();
    let place = |frame: u8| usize::from(frame).checked_rem(len);
    let frame = match fault {
        Step::Drop(frame) => return channel.remove(place(frame)?).map(drop),
        Step::Repeat(frame) => channel[place(frame)?].clone(),
        Step::Delay(frame) => channel.remove(place(frame)?)?,
        Step::Flip { frame, bit } => {
            let (header, body) = &mut channel[place(frame)?];
            match usize::from(bit) % (64 + 8 * body.len()) {
                bit @ ..32 => header.context ^= 1 << bit,
                bit @ 32..64 => header.tag ^= 1 << (bit - 32),
                bit => body[bit / 8 - 8] ^= 1 << (bit % 8),
            }
            return Some(());
        }
        Step::Noise { kind, context, tag, len } => {
            (Header { kind: Kind(kind), context, tag }, len.bytes(context))
        }
        Step::Forge { sequence, next, shift, has_gap } => {
            let number = |far: i32| Sequence::FIRST.plus((far >> (shift % 32)).cast_unsigned());
            let header = Header::of(Kind::WHOLE);
            let data = sequence.map(|far| Data { sequence: number(far), header, body: b"forged" });
            let mut envelope = Envelope::default();
            envelope.seal(data, Ack { next: number(next), has_gap });
            let (header, body) = envelope.parts();
            (header, body.to_vec())
        }
        Step::Send(_) | Step::Poll { .. } => return None,
    };
    channel.push_back(frame);
    Some(())
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let (window, steps): (u8, VecDeque<(bool, Step)>) = script(input);
    // Noise can hit upon its checksum, since the fuzzer sees comparisons.
    let is_forged = steps.iter().any(|(_, s)| matches!(s, Step::Forge { .. } | Step::Noise { .. }));
    let mut settings = Settings::default();
    (settings.reliable, settings.reliable_window) = (true, 1 + u32::from(window));
    // More than a script can drop.
    settings.reliable_retries = 128;

    let channels = [Channel::default(), Channel::default()];
    let mut ends = [0, 1].map(|side| {
        let (outgoing, incoming) = (channels[side].clone(), channels[1 - side].clone());
        let terms = Some(Terms::from(&settings));
        let pipe = Pipe { outgoing: outgoing.clone(), incoming, terms, ended: None };
        let layer = Reliable::new(pipe, &settings, |_| {});
        End { layer, outgoing, now: Instant::default(), sent: Vec::new(), heard: Heard::default() }
    });
    allocations::at_most(MAX_ALLOCATION_BYTES, || {
        ends.iter_mut().for_each(|end| end.poll_after(Duration::ZERO));
        steps.into_iter().for_each(|(side, step)| ends[usize::from(side)].take(step));
        // The channel is now calm. Each frame takes a few rounds, and so does each retry.
        for _ in 0..1024 {
            ends.iter_mut().for_each(|end| end.poll_after(Duration::from_millis(40)));
            if ends.iter().all(|end| end.layer.is_flushed()) {
                break;
            }
        }
    });
    for (end, other) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
        let completed = end.heard.tokens.len();
        assert!(end.heard.tokens.iter().copied().eq(0..completed as u64), "completions in order");
        if !is_forged {
            assert_eq!((end.heard.down, completed), (None, end.sent.len()));
            assert_eq!(other.heard.frames, end.sent);
        }
    }
}
