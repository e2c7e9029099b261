//! An all-gather over TCP, for ranks that know only one address and a secret.
//!
//! Rank 0 listens there, and the others call it. Each end proves that it has the secret by an
//! HMAC-SHA-256 over what it says and a nonce of the other's. The key also covers the job's name.
//!
//! ```text
//! rank 0   nonce
//! caller   nonce, rank, size, entry padded with spaces, proof
//! rank 0   length, text, proof
//! ```
//!
//! The text is the entries of all ranks, a line each, or `!` and why there are none.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use hmac_sha256::HMAC;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::secret;
use crate::config::Settings;
use crate::job::{Seat, start_up_error};
use crate::layout::Reader;
use crate::platform::linux::network::random_bytes;
use crate::{Error, Rank};

const ENTRY_LEN: usize = 256;
const REQUEST_LEN: usize = 32 + 8 + ENTRY_LEN + 32;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// How many callers may be unproven at once, beyond one for each rank. The oldest then makes room.
const SPARE_CALLERS: usize = 64;
const RETRY: Duration = Duration::from_millis(20);
/// How long rank 0 waits for one rank to take its answer, and a rank for an answer that is overdue.
const GRACE: Duration = Duration::from_secs(2);
/// A longer `join_timeout` is as good as none, and could overflow the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(1 << 30);

type Nonce = [u8; 32];

struct Rendezvous<'a> {
    address: &'a str,
    seat: &'a Seat,
    key: [u8; 32],
    timeout: Duration,
    deadline: Instant,
}

/// Somebody who has called rank 0.
struct Caller {
    stream: TcpStream,
    challenge: Nonce,
    request: Vec<u8>,
}

/// A rank that has proved itself, and waits for the answer.
struct Member {
    stream: TcpStream,
    nonce: Nonce,
    entry: String,
}

pub(super) fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    address.to_socket_addrs().map(Vec::from_iter)
}

/// Gives the entries of all ranks, in order. An entry is one line of ASCII.
pub(super) fn all_gather(
    address: &str,
    seat: &Seat,
    entry: &str,
    settings: &Settings,
) -> Result<Vec<String>, Error> {
    let (path, secret) = secret::read(settings)?;
    let (key, timeout) = (HMAC::mac(&seat.job, secret), settings.join_timeout);
    let deadline = Instant::now() + timeout.min(LONGEST_WAIT);
    let rendezvous = Rendezvous { address, seat, key, timeout, deadline };
    let text = if seat.rank == Rank(0) {
        rendezvous.serve(entry)?
    } else {
        rendezvous.call(entry).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::InvalidData => {
                start_up_error!(
                    "whoever listens at the rendezvous {address} has left, or is not rank 0 of job \
                     {:?} with the same secret: {path:?} must be the same on every machine",
                    seat.job
                )
            }
            ErrorKind::WouldBlock => {
                start_up_error!(
                    "the rendezvous {address} is silent after {timeout:?} (join_timeout)"
                )
            }
            _ => start_up_error!("cannot reach rank 0 at the rendezvous {address}: {error}"),
        })?
    };
    match text.strip_prefix('!') {
        Some(why) => Err(start_up_error!("rank 0 says at the rendezvous: {why}")),
        None => Ok(text.lines().map(str::to_owned).collect()),
    }
}

impl Rendezvous<'_> {
    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// What a proof covers. The purpose keeps a request from passing for an answer.
    fn covered(purpose: &str, nonce: &Nonce, said: &[u8]) -> Vec<u8> {
        [purpose.as_bytes(), nonce, said].concat()
    }

    fn with_proof(&self, purpose: &str, nonce: &Nonce, said: &[u8]) -> Vec<u8> {
        [said, &HMAC::mac(Self::covered(purpose, nonce, said), self.key)].concat()
    }

    fn proven<'b>(&self, purpose: &str, nonce: &Nonce, bytes: &'b [u8]) -> Option<&'b [u8]> {
        let (said, proof) = bytes.split_last_chunk()?;
        HMAC::verify(Self::covered(purpose, nonce, said), self.key, proof).then_some(said)
    }

    fn call(&self, entry: &str) -> io::Result<String> {
        let mut stream = self.connect()?;
        stream.set_read_timeout(Some(self.time_left() + GRACE))?;
        let (mut challenge, nonce) = (Nonce::default(), random_bytes().map_err(io::Error::other)?);
        stream.read_exact(&mut challenge)?;
        let place = [self.seat.rank.0, self.seat.size].map(u32::to_le_bytes);
        let said =
            [&nonce, place.as_flattened(), format!("{entry:ENTRY_LEN$}").as_bytes()].concat();
        stream.write_all(&self.with_proof("request", &challenge, &said))?;

        let mut len = [0; 4];
        stream.read_exact(&mut len)?;
        let most = u64::from(self.seat.size) * (ENTRY_LEN as u64 + 1) + MAX_REFUSAL_BYTES as u64;
        let mut answer = Vec::new();
        stream.take(most.min(u32::from_le_bytes(len).into())).read_to_end(&mut answer)?;
        let text = self.proven("answer", &nonce, &answer).ok_or(ErrorKind::InvalidData)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    /// Rank 0 may come later than this rank.
    fn connect(&self) -> io::Result<TcpStream> {
        let addresses = resolve(self.address)?;
        let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
        loop {
            for address in &addresses {
                match TcpStream::connect_timeout(address, self.time_left().clamp(RETRY, GRACE)) {
                    Ok(stream) => return Ok(stream),
                    Err(error) => failure = error,
                }
            }
            if self.time_left().is_zero() {
                let waited = self.timeout;
                return Err(io::Error::other(format!("{failure}, for {waited:?} (join_timeout)")));
            }
            thread::sleep(RETRY);
        }
    }

    fn listen(&self) -> io::Result<TcpListener> {
        let mut addresses = resolve(self.address)?;
        // Many systems give their own name a loopback address, which no other machine reaches.
        let is_name = self.address.parse::<SocketAddr>().is_err();
        if is_name && !self.address.starts_with("localhost:") {
            let loopback = addresses.iter_mut().filter(|address| address.ip().is_loopback());
            loopback.for_each(|address| address.set_ip(Ipv4Addr::UNSPECIFIED.into()));
        }
        let listener = TcpListener::bind(&addresses[..])?;
        rustix::net::listen(&listener, i32::MAX)?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    fn serve(&self, entry: &str) -> Result<String, Error> {
        let mut members = BTreeMap::new();
        let text = self.collect(&mut members).map(|()| {
            let entries = members.values().map(|member| member.entry.as_str());
            Vec::from_iter([entry].into_iter().chain(entries)).join("\n")
        });
        let answer = text.clone().unwrap_or_else(|error| format!("!{error}"));
        members.into_values().for_each(|member| self.answer(member, &answer));
        text
    }

    /// A rank that does not take its answer fails by itself, and the others then see it as gone.
    fn answer(&self, Member { mut stream, nonce, .. }: Member, text: &str) {
        let answer = self.with_proof("answer", &nonce, text.as_bytes());
        let _ = (stream.set_nonblocking(false))
            .and_then(|()| stream.set_write_timeout(Some(GRACE)))
            .and_then(|()| {
                stream.write_all(&[&(answer.len() as u32).to_le_bytes(), &*answer].concat())
            });
    }

    /// Waits until every other rank is in `members`.
    fn collect(&self, members: &mut BTreeMap<Rank, Member>) -> Result<(), Error> {
        let (address, Seat { job, size, .. }) = (self.address, self.seat);
        let failed =
            |error| start_up_error!("rank 0 cannot listen at the rendezvous {address}: {error}");
        let listener = self.listen().map_err(failed)?;
        let mut callers = VecDeque::new();
        while members.len() + 1 < *size as usize {
            if self.time_left().is_zero() {
                let missing = (1..*size).map(Rank).filter(|r| !members.contains_key(r)).collect();
                return Err(Error::JoinTimeout { job: job.clone(), waited: self.timeout, missing });
            }
            self.await_callers(&listener, &callers);
            callers.extend(Caller::accept(&listener).map_err(failed)?);
            callers.drain(..callers.len().saturating_sub(*size as usize + SPARE_CALLERS));
            for mut caller in std::mem::take(&mut callers) {
                match caller.read() {
                    Ok(()) => self.admit(caller, members)?,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        callers.push_back(caller)
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    fn await_callers(&self, listener: &TcpListener, callers: &VecDeque<Caller>) {
        let mut all = vec![PollFd::new(listener, PollFlags::IN)];
        all.extend(callers.iter().map(|caller| PollFd::new(&caller.stream, PollFlags::IN)));
        let _ = poll(&mut all, Timespec::try_from(self.time_left()).ok().as_ref());
    }

    /// Drops a caller whose request proves nothing.
    fn admit(&self, caller: Caller, members: &mut BTreeMap<Rank, Member>) -> Result<(), Error> {
        let parts = self.proven("request", &caller.challenge, &caller.request).and_then(|said| {
            let (nonce, rest) = said.split_first_chunk()?;
            let mut reader = Reader(rest);
            let (rank, size) = (Rank(reader.word()?), reader.word()?);
            Some((*nonce, rank, size, str::from_utf8(reader.0).ok()?.trim_end().to_owned()))
        });
        let Some((nonce, rank, other_size, entry)) = parts else { return Ok(()) };
        let (member, Seat { job, size, .. }) =
            (Member { stream: caller.stream, nonce, entry }, self.seat.clone());
        if other_size != size {
            let error = Error::SizeMismatch { job, size, other: rank, other_size };
            self.answer(member, &format!("!{error}"));
            return Err(error);
        }
        // A rank that has left before all had come may come back.
        let is_there = |member: &Member| {
            member.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        if !(1..size).contains(&rank.0) || members.get(&rank).is_some_and(is_there) {
            self.answer(member, &format!("!{}", Error::RankTaken { job, rank }));
        } else {
            members.insert(rank, member);
        }
        Ok(())
    }
}

impl Caller {
    /// Takes the next caller, if there is one, and challenges it.
    fn accept(listener: &TcpListener) -> io::Result<Option<Self>> {
        let mut stream = match listener.accept() {
            Ok((stream, _)) => stream,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let challenge = random_bytes().map_err(io::Error::other)?;
        let greeted = stream.set_nonblocking(true).and_then(|()| stream.write_all(&challenge));
        Ok(greeted.ok().map(|()| Self { stream, challenge, request: Vec::new() }))
    }

    /// Succeeds once the request is whole, or no more of it will come.
    fn read(&mut self) -> io::Result<()> {
        let missing = REQUEST_LEN - self.request.len();
        (&self.stream).take(missing as u64).read_to_end(&mut self.request).map(drop)
    }
}
