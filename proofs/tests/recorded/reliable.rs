//! Runs for `reliable.pml`: two reliable layers, driven by hand over a faulty channel.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::Instant;
use shmlink::config::Settings;
use shmlink::route::reliable::{Datagram, Sequence};
use shmlink::route::{Header, Kind, Transport};
use shmlink_proofs::spin::{Event, Model};

use crate::pipe::{End, Frame};
use crate::{assert_follows, assert_twins_stray};

/// The model's bounds.
const FRAMES: usize = 4;
const WINDOW: u32 = 3;

const SENDER: u32 = 0;
const RECEIVER: u32 = 1;

const RUNS: u64 = 300;
const MOVES: usize = 40;

/// One stream between two real layers, and a channel that loses, repeats and reorders.
struct Recorder {
    sender: End,
    receiver: End,
    data: Vec<Frame>,
    acks: Vec<Frame>,
    events: Vec<Event>,
}

/// What the model calls this frame.
fn number_of((header, body): &Frame) -> u32 {
    let mut datagram = Datagram::default();
    assert!(datagram.fill(*header, &mut body.as_slice()));
    let count = |sequence: Sequence| sequence.0.wrapping_sub(Sequence::FIRST.0);
    match datagram.open() {
        (Some(data), _) => count(data.sequence),
        (None, ack) => 2 * count(ack.next) + u32::from(ack.has_gap),
    }
}

/// Takes any frame out of the channel, or now and then a copy of it.
fn take(channel: &mut Vec<Frame>, rng: &mut ChaCha8Rng) -> Option<Frame> {
    let place = (!channel.is_empty()).then(|| rng.random_range(0..channel.len()))?;
    Some(if rng.random_ratio(1, 4) { channel[place].clone() } else { channel.remove(place) })
}

impl Recorder {
    fn observe(&mut self, rank: u32, kind: &'static str, value: u32) {
        self.events.push(Event { rank, kind, value });
    }

    fn send(&mut self) {
        if self.sender.sent.len() < FRAMES {
            _ = self.sender.send(|tag| (Header { tag, ..Header::of(Kind::WHOLE) }, Vec::new()));
            self.collect_data("SENDS");
        }
    }

    fn collect_data(&mut self, kind: &'static str) {
        for frame in self.sender.tamper(std::mem::take) {
            self.observe(SENDER, kind, number_of(&frame));
            self.data.push(frame);
        }
    }

    fn poll_sender(&mut self, ack: Option<Frame>, after: Duration) {
        self.receiver.tamper(|channel| channel.extend(ack.clone()));
        self.sender.poll_after(after);
        if let Some(ack) = ack {
            let completed = self.sender.heard.tokens.len() as u32;
            self.observe(SENDER, "TAKES_ACK", number_of(&ack));
            self.observe(SENDER, "HAS_COMPLETED", completed);
        }
        self.collect_data("RESENDS");
        if self.sender.layer.alarm() == Instant::NEVER {
            self.observe(SENDER, "SENDER_RESTS", 0);
        }
    }

    fn poll_receiver(&mut self, data: Option<Frame>) {
        if let Some(data) = &data {
            self.observe(RECEIVER, "TAKES_DATA", number_of(data));
        }
        self.sender.tamper(|channel| channel.extend(data));
        self.receiver.poll_after(Duration::ZERO);
        for (header, _) in std::mem::take(&mut self.receiver.heard.frames) {
            self.observe(RECEIVER, "DELIVERS", header.tag);
        }
        for frame in self.receiver.tamper(std::mem::take) {
            self.observe(RECEIVER, "ANSWERS", number_of(&frame));
            self.acks.push(frame);
        }
        if self.receiver.layer.alarm() == Instant::NEVER {
            self.observe(RECEIVER, "RECEIVER_RESTS", 0);
        }
    }
}

fn record(seed: u64) -> Vec<Event> {
    let mut settings = Settings::default();
    (settings.reliable, settings.reliable_window, settings.reliable_retries) = (true, WINDOW, 1000);
    let ([sender, receiver], (data, acks, events)) = (End::pair(&settings), Default::default());
    let mut run = Recorder { sender, receiver, data, acks, events };
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    for _ in 0..MOVES {
        match rng.random_range(0..9) {
            0 | 1 => run.send(),
            2 | 3 => {
                let data = take(&mut run.data, rng);
                run.poll_receiver(data);
            }
            4 => run.poll_receiver(None),
            5 | 6 => {
                let ack = take(&mut run.acks, rng);
                run.poll_sender(ack, Duration::ZERO);
            }
            7 => run.poll_sender(None, Duration::from_secs(60)),
            _ => _ = take(if rng.random() { &mut run.data } else { &mut run.acks }, rng),
        }
    }
    run.events
}

#[test]
#[ignore = "needs spin and gcc"]
fn the_model_follows_the_code_and_its_twins_do_not() {
    let (model, runs) = (Model::named("reliable"), Vec::from_iter((0..RUNS).map(record)));
    assert_follows(&model, "AS_SHIPPED", &runs);
    assert_twins_stray(&model, &runs);
}
