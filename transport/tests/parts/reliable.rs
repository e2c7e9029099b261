//! The reliable layer, on a channel that a test tampers with.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::prelude::*;
use shmlink::config::Settings;
use shmlink::layout::MAX_WINDOW;
use shmlink::route::reliable::{Ack, Data, Datagram, Sequence};
use shmlink::route::{Header, Kind, Sent, Transport};
use shmlink::{Cause, Instant};

use crate::pipe::{End, Frame};

const MILLISECOND: Duration = Duration::from_millis(1);

fn frame(number: u32) -> Frame {
    let header = Header { kind: Kind::WHOLE, context: !number, tag: number };
    (header, vec![number as u8; number as usize % 49])
}

fn pair(window: u32) -> [End; 2] {
    let mut settings = Settings::default();
    (settings.reliable, settings.reliable_window) = (true, window);
    End::pair(&settings)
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
        let mut ends = pair(window);
        for (side, action, detail) in moves {
            let end = &mut ends[side];
            match action {
                0..=2 => drop(end.send(frame)),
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
            prop_assert_eq!(&receiver.heard.frames, &sender.sent);
            prop_assert_eq!(&sender.heard.tokens, &(0..sender.sent.len() as u64).collect::<Vec<_>>());
            prop_assert!(sender.layer.is_flushed() && sender.layer.alarm() == Instant::NEVER);
        }
    }
}

#[test]
fn a_flip_of_any_byte_of_header_or_body_is_noticed() {
    let (header, body) = frame(20);
    let mut sealed = Datagram::default();
    let data = Data { sequence: Sequence(7), header, body: &body };
    let ack = Ack { next: Sequence(9), has_gap: true };
    sealed.seal(Some(data), ack);
    let (header, body) = sealed.parts();
    let mut arrived = Datagram::default();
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
fn a_frame_that_is_too_short_is_refused_even_with_the_right_checksum() {
    let checksum = crc32c::crc32c(&[0; 8]).to_le_bytes();
    assert!(!Datagram::default().fill(Header::of(Kind::RELIABLE), &mut &checksum[..]));
}

#[test]
fn a_peer_that_takes_every_copy_in_silence_is_unreachable() {
    let [mut sender, _] = pair(4);
    assert_eq!(sender.send(frame), Sent::Pending);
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
    let [mut sender, mut receiver] = pair(4);
    assert_eq!(sender.send(frame), Sent::Pending);
    (0..1000).for_each(|_| sender.poll_after(Duration::from_secs(60)));
    assert_eq!((sender.tamper(|queue| queue.len()), sender.heard.down), (1, None));
    assert!(!sender.layer.is_flushed());

    (0..2).for_each(|_| receiver.poll_after(MILLISECOND));
    sender.poll_after(MILLISECOND);
    assert!(sender.layer.is_flushed());
}

#[test]
fn a_gap_is_filled_with_no_time_out() {
    let [mut sender, mut receiver] = pair(4);
    assert_eq!([sender.send(frame), sender.send(frame)], [Sent::Pending; 2]);
    sender.tamper(VecDeque::pop_front);
    receiver.poll_after(Duration::ZERO);
    sender.poll_after(Duration::ZERO);
    receiver.poll_after(Duration::ZERO);
    assert_eq!(receiver.heard.frames, [frame(0), frame(1)]);
}

#[test]
fn a_full_window_pushes_back() {
    let [mut sender, _] = pair(2);
    assert_eq!([(); 3].map(|()| sender.send(frame)), [Sent::Pending, Sent::Pending, Sent::Blocked]);
}

#[test]
fn numbers_that_no_correct_peer_sends_end_the_link() {
    let (header, body) = frame(1);
    let far = Data { sequence: Sequence::FIRST.plus(MAX_WINDOW), header, body: &body };
    for (data, next) in [(Some(far), Sequence::FIRST), (None, Sequence::FIRST.plus(1))] {
        let [sender, mut receiver] = pair(4);
        let mut datagram = Datagram::default();
        datagram.seal(data, Ack { next, has_gap: false });
        sender.tamper(|queue| queue.push_back((datagram.parts().0, datagram.parts().1.to_vec())));
        receiver.poll_after(MILLISECOND);
        assert!(matches!(receiver.heard.down, Some(Cause::Corrupt(_))));
    }
}

#[test]
fn frames_pass_unchanged_to_a_peer_that_has_the_layer_off() {
    let [mut sender, mut receiver] = End::pair(&Settings::default());
    assert_eq!(sender.send(frame), Sent::Pending, "the token is passed on too");
    assert_eq!(sender.tamper(|queue| queue.clone()), [frame(0)]);
    receiver.poll_after(MILLISECOND);
    assert_eq!(receiver.heard.frames, [frame(0)]);
}
