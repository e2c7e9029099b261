//! A transport that is a pair of queues, and two reliable layers on it, to be tampered with between
//! polls. The fuzz targets, the proofs and the injector's tests use this file too.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use shmlink::config::Settings;
use shmlink::link::Lease;
use shmlink::route::{AckStatus, Body, Farewell, Header, Local, Look, Profile, Reliable, Sent};
use shmlink::route::{Sink, Terms, Token, Transport, Verdict};
use shmlink::{Cause, Instant, Rank};

const PEER: Rank = Rank(1);
const CHANNEL_FRAMES: usize = 8;

pub type Frame = (Header, Vec<u8>);

/// One direction of a pipe. Clones share it.
#[derive(Clone)]
pub struct Channel(Arc<Mutex<Queue>>);

pub struct Queue {
    pub frames: VecDeque<Frame>,
    /// With so many frames, a send is blocked.
    pub room: usize,
}

impl Channel {
    pub fn with_room(room: usize) -> Self {
        Self(Arc::new(Mutex::new(Queue { frames: VecDeque::new(), room })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap()
    }
}

pub struct End {
    pub layer: Reliable<Pipe>,
    /// The frames that the layer has taken. The token of each is its index.
    pub sent: Vec<Frame>,
    pub heard: Heard,
    outgoing: Channel,
    now: Instant,
}

impl End {
    /// Two ends that are up.
    pub fn pair(settings: &Settings) -> [Self; 2] {
        let channels = [CHANNEL_FRAMES; 2].map(Channel::with_room);
        [0, 1].map(|side| {
            let outgoing = channels[side].clone();
            let pipe = Pipe::new(&outgoing, &channels[1 - side], settings);
            let layer = Reliable::new(pipe, settings, |_| {});
            let (sent, heard, now) = Default::default();
            let mut end = Self { layer, sent, heard, outgoing, now };
            end.poll_after(Duration::ZERO);
            end
        })
    }

    /// Sends what `frame` makes of the next frame's number.
    pub fn send(&mut self, frame: impl FnOnce(u32) -> Frame) -> Sent {
        let number = self.sent.len() as u32;
        let (header, body) = frame(number);
        let sent = self.layer.send(PEER, header, &body, Some(Token(number.into())));
        if sent != Sent::Blocked {
            self.sent.push((header, body));
        }
        sent
    }

    pub fn poll_after(&mut self, time: Duration) {
        self.now = self.now + time;
        self.layer.poll(self.now, Look::Quick, &mut self.heard);
    }

    /// Lends `with` the frames that are on their way to the other end.
    pub fn tamper<T>(&self, with: impl FnOnce(&mut VecDeque<Frame>) -> T) -> T {
        with(&mut self.outgoing.lock().frames)
    }
}

/// A transport to `PEER` alone.
pub struct Pipe {
    outgoing: Channel,
    incoming: Channel,
    state: State,
    /// That of each rank, as far as it knows.
    pub machines: Vec<u64>,
}

/// How much the sink has been told.
#[derive(Clone, Copy)]
enum State {
    Starting(Terms),
    Up,
    Ending(Cause),
    Down,
}

impl Pipe {
    pub fn new(outgoing: &Channel, incoming: &Channel, settings: &Settings) -> Self {
        let state = State::Starting(settings.into());
        Self { outgoing: outgoing.clone(), incoming: incoming.clone(), state, machines: Vec::new() }
    }
}

impl Transport for Pipe {
    fn profile(&self) -> Profile {
        Profile { name: "pipe", exclusivity: 0, latency: 0, max_body_bytes: 8192 }
    }

    fn reaches(&self, _: Rank) -> bool {
        true
    }

    fn machine_of(&self, rank: Rank) -> Option<u64> {
        self.machines.get(rank.0 as usize).copied()
    }

    fn connect(&mut self, _: Rank) {}

    fn disconnect(&mut self, _: Rank, cause: Cause) {
        self.state = State::Ending(cause);
    }

    fn send(&mut self, _: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent {
        let mut queue = self.outgoing.lock();
        if queue.frames.len() >= queue.room {
            return Sent::Blocked;
        }
        queue.frames.push_back((header, body.to_vec()));
        if token.is_some() { Sent::Pending } else { Sent::Done }
    }

    fn poll(&mut self, _: Instant, _: Look, sink: &mut dyn Sink) -> bool {
        if let State::Starting(terms) = self.state {
            self.state = State::Up;
            sink.up(PEER, terms);
        }
        for (header, body) in self.incoming.lock().frames.drain(..) {
            if let State::Up = self.state
                && let Err(cause) = sink.frame(PEER, header, &mut &body[..])
            {
                self.state = State::Ending(cause);
            }
        }
        if let State::Ending(cause) = self.state {
            self.state = State::Down;
            sink.down(PEER, cause);
        }
        false
    }

    fn is_drained(&mut self, _: Rank) -> bool {
        self.outgoing.lock().frames.is_empty()
    }

    fn is_flushed(&self) -> bool {
        true
    }

    fn arm(&mut self, _: &Waker) {}

    fn alarm(&self) -> Instant {
        Instant::NEVER
    }

    fn disarm(&mut self) {}

    fn close(&mut self, _: Farewell) {}

    fn local(&mut self) -> Option<&mut dyn Local> {
        None
    }
}

/// A sink that takes everything, and keeps it.
#[derive(Default)]
pub struct Heard {
    pub is_up: bool,
    pub frames: Vec<(Header, Vec<u8>)>,
    pub leases: Vec<Lease>,
    pub tokens: Vec<u64>,
    pub down: Option<Cause>,
}

impl Sink for Heard {
    fn up(&mut self, _: Rank, _: Terms) {
        self.is_up = true;
    }

    fn frame(&mut self, _: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        assert!(self.is_up && self.down.is_none(), "a frame with no link");
        let mut bytes = vec![0; body.len_bytes()];
        match body.lease() {
            Some(lease) => self.leases.push(lease),
            None => body.copy_to(&mut bytes),
        }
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
