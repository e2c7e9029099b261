//! Two reliable layers on a channel that drops, damages, repeats and reorders frames, and forges
//! some with a sound checksum. Without forgeries, all that was sent arrives once and in order.

use std::collections::VecDeque;
use std::time::Duration;

use arbitrary::Arbitrary;
use shmlink::config::Settings;
use shmlink::route::reliable::{Ack, Data, Datagram, Sequence};
use shmlink::route::{Header, Kind, Transport};

use crate::allocations;
use crate::parts::{Len, MAX_ALLOCATION_BYTES, script};
use crate::support::pipe::{End, Frame};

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

fn take(end: &mut End, step: Step) {
    match step {
        Step::Send(len) if end.heard.down.is_none() => {
            _ = end.send(|tag| (Header { kind: Kind::WHOLE, context: !tag, tag }, len.bytes(tag)));
        }
        Step::Poll { after_100us } => {
            end.poll_after(Duration::from_micros(100) * after_100us.into());
        }
        fault => _ = end.tamper(|channel| befall(channel, fault)),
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
            let mut datagram = Datagram::default();
            datagram.seal(data, Ack { next: number(next), has_gap });
            let (header, body) = datagram.parts();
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

    let mut ends = allocations::at_most(MAX_ALLOCATION_BYTES, || End::pair(&settings));
    allocations::at_most(MAX_ALLOCATION_BYTES, || {
        steps.into_iter().for_each(|(side, step)| take(&mut ends[usize::from(side)], step));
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
