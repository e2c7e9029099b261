//! Two reliable layers on a pair of queues, which a test tampers with between polls.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;

use super::*;
use crate::route::Kind;

const PEER: Rank = Rank(1);
const MILLISECOND: Duration = Duration::from_millis(1);

type Queue = Arc<Mutex<VecDeque<(Header, Vec<u8>)>>>;

struct Pipe {
    outgoing: Queue,
    incoming: Queue,
    terms: Option<Terms>,
    ended: Option<Cause>,
}

impl Transport for Pipe {
    fn profile(&self) -> Profile {
        Profile { name: "pipe", exclusivity: 0, latency: 0, max_body_bytes: 64 }
    }
    fn reaches(&self, _: Rank) -> bool {
        true
    }
    fn connect(&mut self, _: Rank) {}
    fn disconnect(&mut self, _: Rank, cause: Cause) {
        self.ended = Some(cause);
    }
    fn send(&mut self, _: Rank, header: Header, body: &[u8], _: Option<Token>) -> Sent {
        let mut queue = self.outgoing.lock().unwrap();
        if queue.len() >= 8 {
            return Sent::Blocked;
        }
        queue.push_back((header, body.to_vec()));
        Sent::Done
    }
    fn poll(&mut self, _: Instant, _: Look, sink: &mut dyn Sink) -> bool {
        self.terms.take().into_iter().for_each(|terms| sink.up(PEER, terms));
        for (header, body) in self.incoming.lock().unwrap().drain(..) {
            self.ended = self.ended.or_else(|| sink.frame(PEER, header, &mut &body[..]).err());
        }
        self.ended.take().into_iter().for_each(|cause| sink.down(PEER, cause));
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

#[derive(Default)]
struct Heard {
    frames: Vec<(Header, Vec<u8>)>,
    tokens: Vec<u64>,
    down: Option<Cause>,
}

impl Sink for Heard {
    fn up(&mut self, _: Rank, _: Terms) {}
    fn frame(&mut self, _: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let mut bytes = vec![0; body.len_bytes()];
        body.copy_to(&mut bytes);
        self.frames.push((header, bytes));
        Ok(AckStatus::Delivered)
    }
    fn completed(&mut self, _: Rank, Token(token): Token, _: AckStatus) {
        self.tokens.push(token);
    }
    fn down(&mut self, _: Rank, cause: Cause) {
        self.down = Some(cause);
    }
    fn is_satisfied(&self) -> bool {
        false
    }
}

struct End {
    layer: Reliable<Pipe>,
    outgoing: Queue,
    heard: Heard,
    now: Instant,
    sent: u32,
}

fn frame(number: u32) -> (Header, Vec<u8>) {
    let header = Header { kind: Kind::WHOLE, context: !number, tag: number };
    (header, vec![number as u8; number as usize % 49])
}

impl End {
    fn pair(window: u32, is_reliable: bool) -> [Self; 2] {
        let settings =
            Settings { reliable: is_reliable, reliable_window: window, ..<_>::default() };
        let queues = [Queue::default(), Queue::default()];
        [0, 1].map(|side| {
            let (outgoing, incoming) = (queues[side].clone(), queues[1 - side].clone());
            let terms = Some(Terms::from(&settings));
            let pipe = Pipe { outgoing: outgoing.clone(), incoming, terms, ended: None };
            let layer = Reliable::new(pipe, &settings, |_| {});
            let mut end =
                Self { layer, outgoing, heard: <_>::default(), now: <_>::default(), sent: 0 };
            end.poll_after(Duration::ZERO);
            end
        })
    }

    fn send(&mut self) -> Sent {
        let (header, body) = frame(self.sent);
        let sent = self.layer.send(PEER, header, &body, Some(Token(self.sent.into())));
        self.sent += u32::from(sent != Sent::Blocked);
        sent
    }

    fn poll_after(&mut self, time: Duration) {
        self.now = self.now + time;
        self.layer.poll(self.now, Look::Quick, &mut self.heard);
    }

    fn tamper<T>(&self, with: impl FnOnce(&mut VecDeque<(Header, Vec<u8>)>) -> T) -> T {
        with(&mut self.outgoing.lock().unwrap())
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn frames_arrive_intact_once_and_in_order_whatever_befalls_them(
        window in 1..12_u32,
        moves in prop::collection::vec((0..2_usize, 0..9_u8, any::<u8>()), 0..300),
    ) {
        let mut ends = End::pair(window, true);
        for (side, action, detail) in moves {
            let end = &mut ends[side];
            match action {
                0..=2 => drop(end.send()),
                3 | 4 => end.poll_after(Duration::from_micros(8 * u64::from(detail))),
                _ => end.tamper(|queue| {
                    let Some(at) = usize::from(detail).checked_rem(queue.len()) else { return };
                    let len = queue[at].1.len();
                    match action {
                        5 => drop(queue.remove(at)),
                        6 => queue[at].1[usize::from(detail) % len] ^= 0xff,
                        7 => queue.push_back(queue[at].clone()),
                        _ => queue.swap(0, at),
                    }
                }),
            }
        }
        for turn in 0..400 {
            ends[turn % 2].poll_after(32 * MILLISECOND);
        }
        for (sender, receiver) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
            prop_assert_eq!(&receiver.heard.frames, &(0..sender.sent).map(frame).collect::<Vec<_>>());
            prop_assert_eq!(&sender.heard.tokens, &(0..sender.sent.into()).collect::<Vec<_>>());
            prop_assert!(sender.layer.is_flushed() && sender.layer.alarm() == Instant::NEVER);
        }
    }
}

#[test]
fn a_flip_of_any_byte_of_header_or_body_is_noticed() {
    let (header, body) = frame(20);
    let mut sealed = Envelope::default();
    let data = Data { sequence: Sequence(7), header, body: &body };
    let ack = Ack { next: Sequence(9), has_gap: true };
    sealed.seal(Some(data), ack);
    let (header, body) = sealed.parts();
    let mut arrived = Envelope::default();
    assert!(arrived.fill(header, &mut { body }));
    assert_eq!(arrived.open(), (Some(data), ack));

    assert!(!arrived.fill(Header { kind: Kind(!header.kind.0), ..header }, &mut { body }));
    for mask in [0, 8, 16, 24].map(|shift| 0xff << shift) {
        assert!(!arrived.fill(Header { context: header.context ^ mask, ..header }, &mut { body }));
        assert!(!arrived.fill(Header { tag: header.tag ^ mask, ..header }, &mut { body }));
    }
    for at in 0..body.len() {
        let mut damaged = body.to_vec();
        damaged[at] ^= 0xff;
        assert!(!arrived.fill(header, &mut &damaged[..]));
        assert!(!arrived.fill(header, &mut &body[..at]));
    }
}

#[test]
fn a_peer_that_takes_every_copy_in_silence_is_unreachable() {
    let [mut sender, _] = End::pair(4, true);
    assert_eq!(sender.send(), Sent::Pending);
    let mut copies = 0;
    for _ in 0..200 {
        copies += sender.tamper(|queue| queue.drain(..).count());
        sender.poll_after(32 * MILLISECOND);
    }
    assert_eq!(copies, 1 + Settings::default().reliable_retries as usize);
    assert_eq!(sender.heard.down, Some(Cause::Unreachable));
}

#[test]
fn a_stopped_peer_gets_no_copy_and_is_never_given_up() {
    let [mut sender, mut receiver] = End::pair(4, true);
    assert_eq!(sender.send(), Sent::Pending);
    (0..1000).for_each(|_| sender.poll_after(Duration::from_secs(60)));
    assert_eq!((sender.tamper(|queue| queue.len()), sender.heard.down), (1, None));
    assert!(!sender.layer.is_flushed());

    (0..2).for_each(|_| receiver.poll_after(MILLISECOND));
    sender.poll_after(MILLISECOND);
    assert!(sender.layer.is_flushed());
}

#[test]
fn a_gap_is_filled_with_no_time_out() {
    let [mut sender, mut receiver] = End::pair(4, true);
    assert_eq!([sender.send(), sender.send()], [Sent::Pending; 2]);
    sender.tamper(VecDeque::pop_front);
    receiver.poll_after(Duration::ZERO);
    sender.poll_after(Duration::ZERO);
    receiver.poll_after(Duration::ZERO);
    assert_eq!(receiver.heard.frames, [frame(0), frame(1)]);
}

#[test]
fn a_full_window_pushes_back() {
    let [mut sender, _] = End::pair(2, true);
    assert_eq!([(); 3].map(|()| sender.send()), [Sent::Pending, Sent::Pending, Sent::Blocked]);
}

#[test]
fn numbers_that_no_correct_peer_sends_end_the_link() {
    let (header, body) = frame(1);
    let far = Data { sequence: Sequence::FIRST.plus(MAX_WINDOW), header, body: &body };
    for (data, next) in [(Some(far), Sequence::FIRST), (None, Sequence::FIRST.plus(1))] {
        let [sender, mut receiver] = End::pair(4, true);
        let mut envelope = Envelope::default();
        envelope.seal(data, Ack { next, has_gap: false });
        sender.tamper(|queue| queue.push_back((envelope.parts().0, envelope.parts().1.to_vec())));
        receiver.poll_after(MILLISECOND);
        assert!(matches!(receiver.heard.down, Some(Cause::Corrupt(_))));
    }
}

#[test]
fn frames_pass_unchanged_to_a_peer_that_has_the_layer_off() {
    let [mut sender, mut receiver] = End::pair(4, false);
    assert_eq!(sender.send(), Sent::Done);
    assert_eq!(sender.tamper(|queue| queue.clone()), [frame(0)]);
    receiver.poll_after(MILLISECOND);
    assert_eq!(receiver.heard.frames, [frame(0)]);
}
