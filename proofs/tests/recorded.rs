//! What the reliable layer does, its model can do too. So the two cannot drift apart unnoticed.

#[allow(dead_code)]
#[path = "../../transport/tests/support/pipe.rs"]
mod pipe;

use std::time::Duration;

use pipe::{End, Frame};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::Instant;
use shmlink::config::Settings;
use shmlink::route::reliable::{Datagram, Sequence};
use shmlink::route::{Header, Kind, Transport};
use shmlink_proofs::spin::{Event, Model};

/// The model's bounds.
const FRAMES: usize = 4;
const WINDOW: u32 = 3;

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
    fn send(&mut self) {
        if self.sender.sent.len() < FRAMES {
            _ = self.sender.send(|tag| (Header { tag, ..Header::of(Kind::WHOLE) }, Vec::new()));
            self.collect_data("SENDS");
        }
    }

    fn collect_data(&mut self, kind: &'static str) {
        for frame in self.sender.tamper(std::mem::take) {
            self.events.push((kind, number_of(&frame)));
            self.data.push(frame);
        }
    }

    fn poll_sender(&mut self, ack: Option<Frame>, after: Duration) {
        self.receiver.tamper(|channel| channel.extend(ack.clone()));
        self.sender.poll_after(after);
        if let Some(ack) = ack {
            let completed = self.sender.heard.tokens.len() as u32;
            self.events.extend([("TAKES_ACK", number_of(&ack)), ("HAS_COMPLETED", completed)]);
        }
        self.collect_data("RESENDS");
        if self.sender.layer.alarm() == Instant::NEVER {
            self.events.push(("SENDER_RESTS", 0));
        }
    }

    fn poll_receiver(&mut self, data: Option<Frame>) {
        self.events.extend(data.iter().map(|data| ("TAKES_DATA", number_of(data))));
        self.sender.tamper(|channel| channel.extend(data));
        self.receiver.poll_after(Duration::ZERO);
        let delivered = self.receiver.heard.frames.drain(..);
        self.events.extend(delivered.map(|(header, _)| ("DELIVERS", header.tag)));
        for frame in self.receiver.tamper(std::mem::take) {
            self.events.push(("ANSWERS", number_of(&frame)));
            self.acks.push(frame);
        }
        if self.receiver.layer.alarm() == Instant::NEVER {
            self.events.push(("RECEIVER_RESTS", 0));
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

/// Each twin is a model that has drifted from the code, so the comparison must notice it.
#[test]
#[ignore = "needs spin and gcc"]
fn the_model_of_the_reliable_layer_follows_the_code_and_its_twins_do_not() {
    let (model, runs) = (Model::named("reliable"), Vec::from_iter((0..RUNS).map(record)));
    if let Some(stray) = model.first_stray("AS_SHIPPED", &runs) {
        panic!("the model cannot do the last of these, as the code did: {stray:?}");
    }
    for twin in model.macros("twin") {
        let stray = model.first_stray(twin, &runs);
        let stray = stray.unwrap_or_else(|| panic!("no recorded run tells {twin} from the code"));
        println!("{twin} cannot do event {}, {:?}", stray.len(), stray[stray.len() - 1]);
    }
}
