//! What is timed: the same loops, whatever carries the messages.
//!
//! Each message has a stamp in its first byte, which the receiver checks once for each ping or
//! window. Buffers start on a page.

use std::error::Error;
use std::fmt;
use std::str::FromStr;
use std::time::Instant;

use clap::ValueEnum;

/// Why a measurement failed.
pub type Failure = Box<dyn Error + Send + Sync>;

/// Messages in one window of a stream.
pub const WINDOW: usize = 64;
const PAGE_BYTES: usize = 4096;

/// One end of a way to exchange messages with one peer. Both calls block.
pub trait Channel {
    /// Sends a message.
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure>;

    /// Receives the next message, which is as long as `into`.
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure>;

    /// Sends a message and receives one, while the peer does the same.
    #[inline]
    fn exchange(&mut self, bytes: &[u8], into: &mut [u8]) -> Result<(), Failure> {
        self.send(bytes)?;
        self.recv(into)
    }

    /// Sends a message [`WINDOW`] times.
    #[inline]
    fn send_window(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        (0..WINDOW).try_for_each(|_| self.send(bytes))
    }

    /// Receives as many, and leaves the last in `into`.
    #[inline]
    fn recv_window(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        (0..WINDOW).try_for_each(|_| self.recv(into))
    }

    /// Does one end's part of so many round trips, with a buffer for each way.
    #[inline]
    fn ping_pongs(
        &mut self,
        is_first: bool,
        (out, into): (&mut [u8], &mut [u8]),
        count: usize,
    ) -> Result<(), Failure>
    where
        Self: Sized,
    {
        let mut end = End { channel: self, is_first, out, into };
        (0..count).try_for_each(|round| end.ping_pong::<false>(round as u8))
    }
}

/// A pattern of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Test {
    /// Ping-pong.
    Lat,
    /// Ping-pong in which the sender rewrites its buffer and the receiver reads every byte.
    Touch,
    /// Ping-pong in which each round trip is timed by itself.
    Tail,
    /// Windows of 64 messages, with one reply each.
    Bw,
    /// Both ends send, and then receive.
    Exchange,
}

/// One batch. It is written as a line, such as `lat 8 20000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// What to do.
    pub test: Test,
    /// The length of each message.
    pub bytes: usize,
    /// How many round trips, or windows.
    pub count: usize,
}

impl Work {
    /// A batch that takes some milliseconds.
    pub fn batch(test: Test, bytes: usize) -> Self {
        let count = match (test, bytes) {
            (Test::Bw, ..=8192) => 1000,
            (Test::Bw, _) => 1 + (256 << 20) / bytes / WINDOW,
            (_, ..=8192) => 20_000,
            _ => 1 + (80 << 20) / bytes,
        };
        Self { test, bytes, count }
    }

    /// What a time that [`perform`](Self::perform) gave comes to: ns one way, MB/s for a stream,
    /// and ns there and back for a single round trip.
    pub fn figure(self, nanos: f64) -> f64 {
        match self.test {
            Test::Lat | Test::Touch => nanos / self.count as f64 / 2.0,
            Test::Exchange => nanos / self.count as f64,
            Test::Tail => nanos,
            Test::Bw => self.bytes as f64 * (WINDOW * self.count) as f64 / nanos * 1e3,
        }
    }

    /// Does one end's part, after an eighth as much that is not timed. Gives the nanoseconds that
    /// it took, or for [`Test::Tail`] the 50th, 99th and 99.9th percentile of a round trip.
    pub fn perform(
        self,
        channel: &mut impl Channel,
        is_first: bool,
        buffers: &mut Buffers,
    ) -> Result<Vec<f64>, Failure> {
        let (out, into) = buffers.of(self.bytes)?;
        let mut end = End { channel, is_first, out, into };
        let warm_up = if self.test == Test::Bw { Test::Lat } else { self.test };
        end.repeat(warm_up, 1 + self.count / 8)?;
        if self.test != Test::Tail {
            return Ok(vec![nanos(|| end.repeat(self.test, self.count))?]);
        }
        let trips = (0..self.count).map(|round| nanos(|| end.ping_pong::<false>(round as u8)));
        let mut trips = trips.collect::<Result<Vec<_>, _>>()?;
        trips.sort_by(f64::total_cmp);
        Ok([500, 990, 999].map(|per_mille| trips[self.count * per_mille / 1000]).into())
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", format!("{:?}", self.test).to_lowercase(), self.bytes, self.count)
    }
}

impl FromStr for Work {
    type Err = Failure;

    fn from_str(line: &str) -> Result<Self, Failure> {
        let [test, bytes, count] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("{line:?} is no batch").into());
        };
        let count = count.parse::<std::num::NonZeroUsize>()?.get();
        Ok(Self { test: Test::from_str(test, false)?, bytes: bytes.parse()?, count })
    }
}

fn nanos(timed: impl FnOnce() -> Result<(), Failure>) -> Result<f64, Failure> {
    let start = Instant::now();
    timed().map(|()| start.elapsed().as_nanos() as f64)
}

struct End<'a, C> {
    channel: &'a mut C,
    is_first: bool,
    out: &'a mut [u8],
    into: &'a mut [u8],
}

impl<C: Channel> End<'_, C> {
    fn repeat(&mut self, test: Test, count: usize) -> Result<(), Failure> {
        let mut stamps = (0..count).map(|round| round as u8);
        match test {
            Test::Lat | Test::Tail => {
                self.channel.ping_pongs(self.is_first, (self.out, self.into), count)
            }
            Test::Exchange => stamps.try_for_each(|stamp| self.exchange(stamp)),
            Test::Touch => stamps.try_for_each(|stamp| self.ping_pong::<true>(stamp)),
            Test::Bw => stamps.try_for_each(|stamp| self.window(stamp)),
        }
    }

    #[inline]
    fn ping_pong<const EVERY_BYTE: bool>(&mut self, stamp: u8) -> Result<(), Failure> {
        let used = if EVERY_BYTE { self.out.len() } else { self.out.len().min(1) };
        if !self.is_first {
            self.channel.recv(self.into)?;
            check(&self.into[..used], stamp)?;
        }
        self.out[..used].iter_mut().for_each(|byte| *byte = stamp);
        self.channel.send(self.out)?;
        if self.is_first {
            self.channel.recv(self.into)?;
            check(&self.into[..used], stamp)?;
        }
        Ok(())
    }

    #[inline]
    fn exchange(&mut self, stamp: u8) -> Result<(), Failure> {
        let used = self.out.len().min(1);
        self.out[..used].fill(stamp);
        self.channel.exchange(self.out, self.into)?;
        check(&self.into[..used], stamp)
    }

    fn window(&mut self, stamp: u8) -> Result<(), Failure> {
        let used = self.out.len().min(1);
        if self.is_first {
            self.out[..used].fill(stamp);
            self.channel.send_window(self.out)?;
            self.channel.recv(&mut [0])
        } else {
            self.channel.recv_window(self.into)?;
            check(&self.into[..used], stamp)?;
            self.channel.send(&[0])
        }
    }
}

#[inline]
fn check(bytes: &[u8], stamp: u8) -> Result<(), Failure> {
    match bytes.iter().fold(0, |wrong, byte| wrong | (byte ^ stamp)) {
        0 => Ok(()),
        _ => Err(WrongStamp.into()),
    }
}

/// A message was not the one that was sent.
#[derive(Debug, thiserror::Error)]
#[error("a message came with the wrong stamp")]
pub struct WrongStamp;

/// The memory that one end sends from and receives into.
#[derive(Debug, Default)]
pub struct Buffers([Vec<u8>; 2]);

impl Buffers {
    /// `len` bytes of each, all of them touched.
    fn of(&mut self, len: usize) -> Result<(&mut [u8], &mut [u8]), Failure> {
        let [out, into] = self.0.each_mut().map(|room| {
            let wanted = len.saturating_add(PAGE_BYTES).max(room.len());
            room.try_reserve_exact(wanted - room.len())?;
            room.resize(wanted, 1);
            let start = room.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
            Ok::<_, Failure>(&mut room[start..][..len])
        });
        Ok((out?, into?))
    }
}
