//! Pins every byte that crosses between processes. The images in `images.txt` follow
//! `docs/layout.md`, and hold on every machine. A release that changes one needs a new layout
//! version.

use shmlink::layout::{Farewell, Geometry, Greeting, Header, Hello, Invite, Kind, Packet};
use shmlink::layout::{Purpose, ReadyToSend, Refusal, Terms, Traits};
use shmlink::link::Sent;
use shmlink::platform::{Cookie, Memory};
use shmlink::route::reliable::{Ack, Data, Datagram, Sequence};
use shmlink::{Config, Rank};

use crate::bare::Bare;

const HEADER: Header = Header { kind: Kind::WHOLE, context: 0x0a0b_0c0d, tag: 0x0102_0304 };

/// The section `[name]` of the images. Each line is `OFFSET: BYTES`, and all else is zero.
fn image(name: &str) -> Vec<u8> {
    let images = include_str!("images.txt");
    let (_, section) = images.split_once(&format!("[{name}]\n")).unwrap();
    let mut image = Vec::new();
    for line in section.lines().take_while(|line| !line.is_empty()) {
        let (at, hex) = line.split('#').next().unwrap().split_once(':').unwrap();
        let at = at.trim().parse().unwrap();
        assert!(at >= image.len(), "{name}: {line}");
        image.resize(at, 0);
        let hex: String = hex.split_whitespace().collect();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        image.extend((0..hex.len()).step_by(2).map(byte));
    }
    image
}

#[track_caller]
fn assert_image(name: &str, bytes: &[u8]) {
    let image = image(name);
    for (index, (found, pinned)) in bytes.chunks(4).zip(image.chunks(4)).enumerate() {
        assert_eq!(found, pinned, "{name}, at {}", 4 * index);
    }
    assert_eq!(bytes.len(), image.len(), "the length of {name}");
}

#[test]
fn an_invitation_keeps_its_bytes() {
    let invite = Invite { id: 3 << 32 | 5, address: 0x7fff_1122_3344 };
    assert_image("invite", &invite.encode());
    assert_eq!(Invite::decode(invite.encode()), invite);
}

#[test]
fn the_kinds_of_frames_and_the_flags_of_an_announcement_keep_their_numbers() {
    let kinds = [
        (1, &[Kind::WHOLE, Kind::READY_TO_SEND, Kind::PART][..]),
        (6, &[Kind::CREDIT]),
        (8, &[Kind::LENT, Kind::RELIABLE]),
        (11, &[Kind::REQUEST, Kind::ANSWER]),
        (13, &[Kind::RESUME, Kind::WRITTEN, Kind::BLOCKED, Kind::WITHDRAW, Kind::CANCEL]),
        (20, &[Kind::CLEAR_TO_SEND, Kind::CLAIM, Kind::INVITE, Kind::PULLED, Kind::CANCELLED]),
        (25, &[Kind::MATCHED, Kind::BATCH, Kind::PIECE, Kind::NOTICE, Kind::PIECE_PART]),
        (30, &[Kind::OPENING, Kind::OFFER, Kind::OFFER_PULLED, Kind::TAKEN, Kind::QUERY]),
        (35, &[Kind::RING, Kind::VOTE]),
    ];
    for (first, run) in kinds {
        assert_eq!(run, Vec::from_iter((first..).map(Kind).take(run.len())));
    }
    let flags = [
        Traits::FOLLOWS,
        Traits::SYNCHRONOUS,
        Traits::TIMED,
        Traits::LENT,
        Traits::WAITING,
        Traits::LAST,
    ];
    assert_eq!(flags, [1, 2, 4, 8, 16, 32].map(Traits));
}

#[test]
fn an_announcement_keeps_its_bytes() {
    let (address, traits) = (0x7fff_1122_3344, Traits::WAITING.with(Traits::LAST, true));
    let ready = ReadyToSend { id: 3 << 32 | 5, len: 1 << 32 | 0x5000, address, epoch: 258, traits };
    assert_image("ready to send", &ready.encode());
    assert_eq!(ReadyToSend::decode(ready.encode()), ready);
}

#[test]
fn a_batch_keeps_its_bytes() {
    let mut batch = shmlink::layout::Batch::default();
    assert_eq!(
        [&b"ab"[..], b"", b"c", b"d"].map(|it| batch.push(it, 7)),
        [true, true, true, false]
    );
    assert_eq!(batch.body(), b"\x02ab\x00\x01c");
}

fn greeting() -> Greeting {
    Greeting {
        geometry: Geometry::new(8, 2).unwrap(),
        has_heavy_fence: true,
        terms: Terms {
            max_message_bytes: 5 << 32,
            credit_bytes: 0x1122_3344,
            is_reliable: true,
            max_announced: 0x0004_0000,
        },
        cookie: Cookie { address: 0xbfff_f000, value: 0x0123_4567_89ab_cdef },
    }
}

#[test]
fn packets_have_their_pinned_bytes() {
    let instance = 0x1112_1314_1516_1718;
    let hello = Hello { purpose: Purpose::Member, rank: Rank(258), size: 1000, instance };
    for (name, packet) in [
        ("hello", Packet::Hello(hello)),
        ("greeting", Packet::Greeting(greeting())),
        ("go", Packet::Go { instance, link_all: true }),
        ("refusal of size", Packet::Refusal(Refusal::Size(1000))),
        ("refusal when full", Packet::Refusal(Refusal::Full)),
        ("refusal", Packet::Refusal(Refusal::Unwilling)),
    ] {
        assert_image(name, &packet.encode());
        assert_eq!(Packet::decode(&image(name)), Ok(packet));
    }
}

#[test]
fn a_reliable_frame_has_its_pinned_bytes() {
    let mut datagram = Datagram::default();
    let data = Data { sequence: Sequence::FIRST, header: HEADER, body: b"data" };
    datagram.seal(Some(data), Ack { next: Sequence(7), has_gap: true });
    let (header, body) = datagram.parts();
    assert_eq!(header, Header { kind: Kind(9), context: 0xffff_fffc, tag: 7 });
    assert_image("reliable body", body);
}

#[test]
fn the_halves_of_a_used_link_have_their_pinned_bytes() {
    let [Bare { link: mut sender, mut pool, halves }, mut receiver] =
        Bare::pair(&Config::new().set("free_list_num", 8).unwrap(), greeting());
    let counted: Vec<u8> = (1..=200).collect();
    for len in [2, 50, 200] {
        assert_eq!(sender.send(&mut pool, HEADER, &counted[..len], None), Ok(Sent::Done));
    }
    let loan = pool.loan(5).unwrap().unwrap().into();
    let lent = Header { kind: Kind::LENT, ..HEADER };
    assert_eq!(sender.lend(&mut pool, lent, &loan), Ok(Sent::Done));
    assert_eq!(receiver.poll(), Ok(true));

    assert!(sender.recall(0));
    sender.arm(true);
    receiver.link.arm(false);
    receiver.link.say_farewell(Farewell::Disconnected);
    drop(receiver);
    for (name, half) in [("sender's half", halves.ours), ("receiver's half", halves.theirs)] {
        let mut bytes = vec![0; half.len_bytes()];
        half.read(0, &mut bytes);
        assert_image(name, &bytes);
    }
}
