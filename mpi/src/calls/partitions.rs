//! Partitioned sends and receives. A buffer goes as one message, once all its partitions are ready.
//!
//! Sends and receives match in the order in which they were made, and may be started in any. So each
//! pair needs a tag of its own, which both ends derive from the program's tag and that order.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::{Arc, Mutex, Weak};

use shmlink::{Rank, Raw, Tag};

use super::messages::destination;
use super::requests::request_get_status;
use crate::abi::{self, Status};
use crate::args::{Address, In, Out};
use crate::communicator::{Communicator, Lane};
use crate::datatype::Data;
use crate::error::{self, Result, error, require};
use crate::exchange::Exchange;
use crate::operation::{Ending, Outcome, State};
use crate::request::{When, requests};
use crate::runtime;
use crate::sync::lock;

/// Whether it is a send, and its communicator, its peer and its derived tag.
type Channel = (bool, abi::Comm, Rank, Tag);

/// This lock comes after that of the endpoint.
static LIVE: Mutex<Live> =
    Mutex::new(Live { by_request: BTreeMap::new(), channels: BTreeSet::new() });

struct Live {
    by_request: BTreeMap<abi::Request, Weak<Partitioned>>,
    channels: BTreeSet<Channel>,
}

/// It belongs to its request.
struct Partitioned {
    is_send: bool,
    /// `None` for `MPI_PROC_NULL`.
    channel: Option<Channel>,
    data: Data,
    count: usize,
    progress: Mutex<Progress>,
}

struct Progress {
    request: abi::Request,
    is_ready: Vec<bool>,
    /// The partitions of an active send that are not ready.
    missing: usize,
}

impl Drop for Partitioned {
    fn drop(&mut self) {
        let (mut live, request) = (lock(&LIVE), lock(&self.progress).request);
        self.channel.inspect(|channel| _ = live.channels.remove(channel));
        if live.by_request.get(&request).is_some_and(|it| it.strong_count() == 0) {
            live.by_request.remove(&request);
        }
    }
}

/// The tag fills the word from below and the count from above, so only large ones of both can clash.
fn open(comm: &Communicator, is_send: bool, (peer, Tag(tag)): (Rank, Tag)) -> Result<Channel> {
    let mut tags = lock(&comm.tags);
    let count = tags.partitioned.entry((is_send, peer, tag)).or_default();
    let earlier = std::mem::replace(count, count.wrapping_add(1));
    let channel = (is_send, comm.handle, peer, Tag(tag ^ earlier.reverse_bits()));
    let is_free = lock(&LIVE).channels.insert(channel);
    require!(is_free, ERR_TAG, "the tag {tag} clashes with that of another partitioned request");
    Ok(channel)
}

impl Partitioned {
    fn of(request: abi::Request, is_send: bool) -> Result<Arc<Self>> {
        let found = lock(&LIVE).by_request.get(&request).and_then(Weak::upgrade);
        let kind = if is_send { "send" } else { "receive" };
        let unknown = || error!(ERR_REQUEST, "the request is not a partitioned {kind}");
        found.filter(|it| it.is_send == is_send).ok_or_else(unknown)
    }

    /// Starts the message. A receive reports the program's `tag`.
    fn transfer(&self, raw: &mut Raw, comm: &Communicator, tag: c_int) -> Result<State> {
        let Some((_, _, peer, derived)) = self.channel else {
            return Ok(State::Ended(Outcome::FROM_NOBODY));
        };
        Exchange::start((raw, comm), (Lane::Partitions, derived), |it| {
            if self.is_send {
                return it.send(peer, &self.data);
            }
            it.exchange.outcome.status = Status::new(peer.0 as c_int, tag, self.data.len());
            it.receive(peer, &self.data)
        })
    }

    fn start(&self, raw: &mut Raw, comm: &Communicator, tag: c_int) -> Result<State> {
        if !self.is_send || self.count == 0 {
            return self.transfer(raw, comm, tag);
        }
        let (event, mut progress) = (raw.open_event()?, lock(&self.progress));
        progress.is_ready.fill(false);
        progress.missing = self.count;
        Ok(State::Running(event, Ending::Collective(Box::new(|| ()))))
    }

    fn index(&self, partition: c_int) -> Result<usize> {
        let index = usize::try_from(partition).ok().filter(|&index| index < self.count);
        index.ok_or_else(|| {
            error!(ERR_ARG, "there is no partition {partition} among {}", self.count)
        })
    }

    /// Marks all of `partitions` or none, and says whether they were the last.
    fn mark(&self, partitions: impl Iterator<Item = c_int> + Clone) -> Result<bool> {
        let Progress { is_ready, missing, .. } = &mut *lock(&self.progress);
        let mut marked = 0;
        let outcome = partitions.clone().try_for_each(|partition| {
            let was_ready = std::mem::replace(&mut is_ready[self.index(partition)?], true);
            require!(
                !was_ready,
                ERR_REQUEST,
                "partition {partition} is ready, or the send not active"
            );
            marked += 1;
            Ok(())
        });
        outcome.inspect_err(|_| {
            partitions.take(marked).for_each(|it| is_ready[it as usize] = false)
        })?;
        *missing -= marked;
        Ok(marked > 0 && *missing == 0)
    }
}

fn init(
    is_send: bool,
    (buffer, partitions, count, datatype): (Address, c_int, i64, abi::Datatype),
    (rank, tag, comm): (c_int, c_int, abi::Comm),
    when: When,
) -> Result {
    let (comm, When::Persist(out)) = (Communicator::get(comm)?, when) else { unreachable!() };
    require!(partitions >= 0, ERR_ARG, "{partitions} is not a number of partitions");
    let total = (error::count(count)? as i64).saturating_mul(partitions.into());
    let (data, peer) = (Data::new(buffer, total, datatype)?, destination(&comm, rank, tag)?);
    let (count, mut is_ready) = (partitions as usize, Vec::new());
    if is_send {
        is_ready = error::with_room(count)?;
        is_ready.resize(count, true);
    }
    out.check()?;
    let channel = peer.map(|peer| open(&comm, is_send, peer)).transpose()?;
    let progress = Mutex::new(Progress { request: abi::REQUEST_NULL, is_ready, missing: 0 });
    let made = Arc::new(Partitioned { is_send, channel, data, count, progress });
    let kept = Arc::clone(&made);
    when.run(&comm, move |raw, comm, state| kept.start(raw, comm, tag).map(|it| *state = it))?;
    lock(&made.progress).request = out.get()?;
    lock(&LIVE).by_request.insert(out.get()?, Arc::downgrade(&made));
    Ok(())
}

pub fn psend(
    buffer: Address,
    partitions: c_int,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    init(true, (buffer, partitions, count, datatype), (rank, tag, comm), when)
}

pub fn precv(
    buffer: Address,
    partitions: c_int,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    init(false, (buffer, partitions, count, datatype), (rank, tag, comm), when)
}

/// Gives a failure to the handler of the request's communicator.
fn claimed<T>(handle: abi::Request, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| {
        match runtime::with(|raw| Ok(requests(raw).get(handle)?.map(|it| it.comm.clone()))) {
            Ok(Some(comm)) => comm.claim(error),
            _ => error,
        }
    })
}

fn ready(handle: abi::Request, partitions: impl Iterator<Item = c_int> + Clone) -> Result {
    let send = claimed(handle, Partitioned::of(handle, true))?;
    if !claimed(handle, send.mark(partitions))? {
        return Ok(());
    }
    runtime::with(|raw| {
        let mut requests = requests(raw);
        let Some(request) = requests.get(handle)? else { return Ok(()) };
        let State::Running(event, _) = request.state else { return Ok(()) };
        let sending = send.transfer(raw, &request.comm, 0);
        let failed = |error| State::Ended(Outcome { result: Err(error), ..Outcome::EMPTY });
        // Another thread may be waiting for the event.
        request.state = sending.unwrap_or_else(failed).after(vec![event]);
        raw.end_event(event);
        Ok(())
    })
}

pub fn pready(partition: c_int, request: abi::Request) -> Result {
    ready(request, partition..=partition)
}

pub fn pready_range(first: c_int, last: c_int, request: abi::Request) -> Result {
    ready(request, first..=last)
}

pub fn pready_list(len: c_int, partitions: In<c_int>, request: abi::Request) -> Result {
    let list = claimed(request, error::count(len).and_then(|len| partitions.slice(len)))?;
    ready(request, list.iter().copied())
}

pub fn parrived(request: abi::Request, partition: c_int, flag: Out<c_int>) -> Result {
    if request != abi::REQUEST_NULL {
        claimed(request, Partitioned::of(request, false).and_then(|it| it.index(partition)))?;
    }
    request_get_status(request, flag, Out::IGNORED)
}
