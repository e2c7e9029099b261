//! shmlink, in each of the situations that are measured.

use std::path::Path;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shmlink::{Any, Array, Config, Endpoint, Error, Heap, Rank, Tag};
use shmlink_harness::perf::channels::{Copies, Loans, peer_of};
use shmlink_harness::perf::{Channel, Failure, serve};

use crate::front_ends::{Combined, Messages, Requests, Tasks, Threads};
use crate::{Contestant, floor};

/// How many receives wait beside the one that is timed.
const IDLE: u32 = 10_000;

pub(crate) fn serve_as(contestant: Contestant, socket: &Path, rank: u32) -> Result<(), Failure> {
    let job = socket.to_string_lossy();
    let config = Config::new().set("reliable", contestant == Contestant::Reliable)?;
    let join = || Endpoint::join_with(&job, Rank(rank), 2, &config);
    let copies = match contestant {
        Contestant::Loans => return serve(socket, rank, Loans(join()?)),
        Contestant::Put => return serve(socket, rank, Puts::new(join()?)?),
        Contestant::AnySource => Copies { endpoint: join()?, source: None },
        Contestant::IdlePeers => Copies { endpoint: in_a_crowd(&job, rank, 256)?, source: None },
        Contestant::ThirdRank => Copies { endpoint: in_a_crowd(&job, rank, 3)?, source: None },
        Contestant::BehindFewReceives => Copies::new(behind_receives(100, join()?)?),
        Contestant::BehindManyReceives => Copies::new(behind_receives(100_000, join()?)?),
        Contestant::Messages => return serve(socket, rank, Messages(join()?)),
        Contestant::Requests => return serve(socket, rank, Requests::new(join()?)),
        Contestant::Combined => return serve(socket, rank, Combined::new(join()?)),
        Contestant::Shared => return serve(socket, rank, Threads::new(join()?, 0)?),
        Contestant::SharedBesideIdle => return serve(socket, rank, Threads::new(join()?, IDLE)?),
        Contestant::Async => return serve(socket, rank, Tasks::new(join()?, 0)?),
        Contestant::AsyncBesideIdle => return serve(socket, rank, Tasks::new(join()?, IDLE)?),
        Contestant::Handler => {
            let mut endpoint = join()?;
            endpoint.on_message(Tag(1), |_, _| ());
            Copies::new(endpoint)
        }
        Contestant::BehindFew => Copies::new(behind(100, join()?)?),
        Contestant::BehindMany => Copies::new(behind(100_000, join()?)?),
        _ => Copies::new(join()?),
    };
    serve(socket, rank, copies)
}

/// Leaves `count` messages unmatched at each end, each with a tag of its own.
fn behind(count: u32, mut endpoint: Endpoint) -> Result<Endpoint, Error> {
    let peer = peer_of(&endpoint);
    (1..=count).try_for_each(|tag| endpoint.send(peer, Tag(tag), &[0; 8]))?;
    endpoint.barrier()?;
    Ok(endpoint)
}

/// Likewise, leaves receives posted.
fn behind_receives(count: u32, mut endpoint: Endpoint) -> Result<Endpoint, Error> {
    let peer = peer_of(&endpoint);
    (1..=count).try_for_each(|tag| endpoint.irecv(peer, Tag(tag)).map(std::mem::forget))?;
    Ok(endpoint)
}

/// Joins a job whose further ranks are threads of rank 1, which have links with both and then sleep.
fn in_a_crowd(job: &str, rank: u32, size: u32) -> Result<Endpoint, Failure> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    for idler in (2..size).filter(|_| rank == 1) {
        let job = job.to_owned();
        thread::spawn(move || Endpoint::join(&job, Rank(idler), size)?.recv(Rank(0), Any));
    }
    let mut endpoint = Endpoint::join(job, Rank(rank), size)?;
    (0..size).filter(|&other| other != rank).try_for_each(|other| endpoint.prepare(Rank(other)))?;
    Ok(endpoint)
}

/// Carries only a message's stamp, through lines that move on as the floor's do.
struct Puts {
    endpoint: Endpoint,
    words: Array<u64>,
    sent: u32,
    received: u32,
}

impl Puts {
    fn new(mut endpoint: Endpoint) -> Result<Self, Error> {
        let words = Heap::new(&endpoint.world()).array(&mut endpoint, floor::BYTES / 8)?;
        Ok(Self { endpoint, words, sent: 0, received: 0 })
    }
}

impl Channel for Puts {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.sent = self.sent.wrapping_add(1);
        let (peer, word) =
            (peer_of(&self.endpoint), u64::from(self.sent) << 8 | u64::from(bytes[0]));
        Ok(self.words.put(&mut self.endpoint, peer, floor::page_of(self.sent) / 8, &[word])?)
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        self.received = self.received.wrapping_add(1);
        let (index, expected) = (floor::page_of(self.received) / 8, u64::from(self.received));
        into[0] =
            self.words.wait_until(&mut self.endpoint, index, |word| word >> 8 == expected)? as u8;
        Ok(())
    }
}
