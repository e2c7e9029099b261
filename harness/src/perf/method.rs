//! What is timed. Each message has a stamp in its first byte, which the receiver checks once for
//! each ping or window.

use std::time::Instant;

use shmlink::{Endpoint, Rank, Tag};

use crate::command::Trouble;

const BATCHES: usize = 15;
const WINDOW: usize = 64;
/// Up to this size, a batch has a fixed number of messages. Above it, a fixed number of bytes.
const SMALL_BYTES: usize = 8192;
const PAGE_BYTES: usize = 4096;
const DATA: Tag = Tag(0);
const REPLY: Tag = Tag(1);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Test {
    /// Half a round trip of a blocking ping-pong, in ns
    Lat,
    /// Windows of 64 sends with one reply each, in MB/s
    Bw,
    /// Like lat, with loans that are written and read in place
    Loan,
}

impl Test {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Lat => "lat",
            Self::Bw => "bw",
            Self::Loan => "loan",
        }
    }

    /// The median of the batches that follow the first.
    pub(super) fn measure(self, endpoint: &mut Endpoint, len: usize) -> Result<f64, Trouble> {
        let (mut out, mut into) = (allocate(len, 1)?, allocate(len, 2)?);
        let (out, into) = (on_a_page(&mut out, len), on_a_page(&mut into, len));
        let mut figures = [0.0; 1 + BATCHES];
        for figure in &mut figures {
            endpoint.barrier()?;
            *figure = match self {
                Self::Lat => ping_pong(endpoint, out, into),
                Self::Bw => stream(endpoint, out, into),
                Self::Loan => lend(endpoint, len),
            }?;
        }
        figures[1..].sort_by(f64::total_cmp);
        Ok(figures[1 + BATCHES / 2])
    }
}

fn ping_pong(endpoint: &mut Endpoint, out: &mut [u8], into: &mut [u8]) -> Result<f64, Trouble> {
    let rounds = if out.len() <= SMALL_BYTES { 20_000 } else { 1 + (80 << 20) / out.len() };
    let (is_first, peer) = seats(endpoint);
    let start = Instant::now();
    for round in 0..rounds {
        stamp(out, round);
        if is_first {
            endpoint.send(peer, DATA, out)?;
        }
        endpoint.recv_into(peer, DATA, into)?;
        check(into, round)?;
        if !is_first {
            endpoint.send(peer, DATA, out)?;
        }
    }
    Ok(one_way_nanos(start, rounds))
}

fn stream(endpoint: &mut Endpoint, out: &mut [u8], into: &mut [u8]) -> Result<f64, Trouble> {
    let len = out.len();
    let windows = if len <= SMALL_BYTES { 1000 } else { 1 + (256 << 20) / len / WINDOW };
    let (is_first, peer) = seats(endpoint);
    let start = Instant::now();
    for window in 0..windows {
        if is_first {
            stamp(out, window);
            for _ in 0..WINDOW {
                endpoint.send(peer, DATA, out)?;
            }
            endpoint.recv_into(peer, REPLY, &mut [0])?;
        } else {
            for _ in 0..WINDOW {
                endpoint.recv_into(peer, DATA, into)?;
            }
            check(into, window)?;
            endpoint.send(peer, REPLY, &[0])?;
        }
    }
    Ok(len as f64 * (WINDOW * windows) as f64 / start.elapsed().as_secs_f64() / 1e6)
}

/// Only the stamp is touched, so every size gets the rounds of a small one.
fn lend(endpoint: &mut Endpoint, len: usize) -> Result<f64, Trouble> {
    let (rounds, (is_first, peer)) = (20_000, seats(endpoint));
    let send = |endpoint: &mut Endpoint, round| -> Result<(), shmlink::Error> {
        let mut loan = endpoint.loan(len)?;
        stamp(&mut loan, round);
        Ok(endpoint.send_loan(peer, DATA, loan)?)
    };
    let start = Instant::now();
    for round in 0..rounds {
        if is_first {
            send(endpoint, round)?;
        }
        check(&endpoint.recv(peer, DATA)?, round)?;
        if !is_first {
            send(endpoint, round)?;
        }
    }
    Ok(one_way_nanos(start, rounds))
}

/// Whether this is the rank that sends first, and the other.
fn seats(endpoint: &Endpoint) -> (bool, Rank) {
    let Rank(rank) = endpoint.rank();
    (rank == 0, Rank(1 - rank))
}

fn one_way_nanos(start: Instant, rounds: usize) -> f64 {
    start.elapsed().as_secs_f64() / rounds as f64 / 2.0 * 1e9
}

#[inline]
fn stamp(message: &mut [u8], round: usize) {
    if let Some(first) = message.first_mut() {
        *first = round as u8;
    }
}

#[inline]
fn check(message: &[u8], round: usize) -> Result<(), Trouble> {
    match message.first() {
        Some(&first) if first != round as u8 => {
            Err(Trouble::broken(format!("round {round} brought the stamp {first}")))
        }
        _ => Ok(()),
    }
}

/// Room for `len` bytes from the start of a page, all of it touched.
fn allocate(len: usize, byte: u8) -> Result<Vec<u8>, Trouble> {
    let mut room = Vec::new();
    room.try_reserve_exact(len + PAGE_BYTES).map_err(Trouble::cannot)?;
    room.resize(len + PAGE_BYTES, byte);
    Ok(room)
}

fn on_a_page(room: &mut [u8], len: usize) -> &mut [u8] {
    let start = room.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
    &mut room[start..][..len]
}
