//! The links between processes of different jobs. Two have one, whatever communicators they share.
//!
//! ```text
//! lower identity                    higher identity, which listens under it
//!   its identity            ──▶
//!                           ◀──     its identity
//! ```
//!
//! A process counts as met once its identity has come, and so has accepted collective frames by then.
//! Whichever thread takes an identity answers and records it, for all threads that wait.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use crate::element::{decode_array, encode};
use crate::endpoint::{Caller, Driver, block};
use crate::engine::{
    Context, Deadline, Envelope, Holder, Pattern, Receive, SendKind, Space, Target, Within,
};
use crate::job::{Identity, JobId, Name};
use crate::platform::Wait;
use crate::{Cause, Endpoint, Error, Group, Message, Platform, Rank, Tag};

const CONTEXT: Context = Context(2 * Space::INTRODUCTIONS + 1);
const IDENTITY: Tag = Tag(0);
const FAREWELL: Tag = Tag(1);
/// How long a wait for a stranger lasts before it asks whether one can still come.
const CHECK_PERIOD: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_micros(100);

pub(super) fn caller<D: Driver>(driver: &mut D) -> Caller<'static, &mut D> {
    Caller { driver, within: Within::OWN }
}

pub(super) fn send(driver: &mut impl Driver, to: Envelope, bytes: &[u8]) -> Result<(), Error> {
    block!(caller(driver).send(to, bytes.into(), (SendKind::Standard, Deadline::Never))).map(drop)
}

/// Waits for short messages whose senders may have yet to connect.
pub(super) struct Arrivals {
    pattern: Pattern,
    pause: Duration,
}

impl Arrivals {
    pub(super) fn new(context: Context, tag: Tag) -> Self {
        Self { pattern: Pattern { context, source: None, tag: Some(tag) }, pause: FIRST_PAUSE }
    }

    /// One that has come already.
    pub(super) fn take(&self, driver: &mut impl Driver) -> Result<Option<Message>, Error> {
        found(driver.with(|endpoint| endpoint.await_arrival(self.pattern, Deadline::Now)))
    }

    /// Waits for a moment. A thread that slept in the receive would have it fail for want of senders.
    pub(super) fn next(&mut self, driver: &mut impl Driver) -> Result<Option<Message>, Error> {
        if let Some(endpoint) = driver.unshared() {
            return found(endpoint.await_arrival(self.pattern, Deadline::After(CHECK_PERIOD)));
        }
        let message = self.take(driver)?;
        if message.is_none() {
            block!(caller(driver).sleep(Wait::Others, self.pause))?;
            self.pause = CHECK_PERIOD.min(self.pause * 5 / 4);
        }
        Ok(message)
    }
}

impl<P: Platform> Endpoint<P> {
    /// Like a receive, but its sender may be a process that has yet to connect.
    fn await_arrival(&mut self, from: Pattern, by: Deadline) -> Result<Message, Error> {
        self.engine.enter()?;
        let receive = Receive::new(from, None, Target::Message(None), by == Deadline::Never);
        let id = self.engine.receive(receive, Holder::Call);
        let waited = self.wait_until(Wait::Join, by, |engine, _| {
            if engine.is_complete(id) { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        self.engine.finish(id, waited).into_message()
    }
}

/// A wildcard also hears of the deaths of processes that have nothing to do with the wait.
fn found<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Timeout | Error::WouldBlock | Error::PeerGone { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn listener_of((JobId(job), rank): Identity) -> String {
    format!("process {rank} of {job:016x}")
}

fn own_identity<P: Platform>(endpoint: &Endpoint<P>) -> Identity {
    (endpoint.job.id, endpoint.rank())
}

/// A call that may make links. While there is one, no process that has left is forgotten.
pub(super) struct Meeting(Arc<()>);

impl Meeting {
    pub(super) fn begin(driver: &mut impl Driver) -> Result<Self, Error> {
        driver.with(|endpoint| Ok(Self(Arc::clone(&endpoint.registry.relatives.meetings))))
    }

    pub(super) fn end<P: Platform>(self, endpoint: &mut Endpoint<P>) {
        let (listener, Endpoint { engine, registry, .. }) =
            (listener_of(own_identity(endpoint)), endpoint);
        drop(self.0);
        let relatives = &mut registry.relatives;
        if Arc::strong_count(&relatives.meetings) == 1 {
            if std::mem::take(&mut relatives.is_listening) {
                engine.stop_listening(&listener);
            }
            relatives.peers.retain(|_, peer| {
                peer.is_some_and(|peer| engine.core.peers.is_up(peer) == Ok(true))
            });
        }
    }

    /// Meets those members of `group` that are of other jobs, who do the same.
    pub(super) fn link(&self, driver: &mut impl Driver, group: &Group) -> Result<(), Error> {
        let mut missing = Vec::from_iter(group.of_other_jobs());
        if missing.is_empty() {
            return Ok(());
        }
        let (own, until) = driver.with(|endpoint| {
            let own = own_identity(endpoint);
            if !endpoint.registry.relatives.is_listening {
                endpoint.engine.listen(&listener_of(own))?;
                endpoint.registry.relatives.is_listening = true;
            }
            Ok((own, endpoint.now() + endpoint.engine.settings().join_timeout))
        })?;
        missing.iter().try_for_each(|&name| call(driver, own, name))?;
        let mut arrivals = Arrivals::new(CONTEXT, IDENTITY);
        loop {
            let is_late = driver.with(|endpoint| {
                let relatives = &endpoint.registry.relatives;
                while missing.pop_if(|&mut name| relatives.peer(name).is_some()).is_some() {}
                Ok(endpoint.now() >= until)
            })?;
            let Some(&name) = missing.last() else { return Ok(()) };
            match arrivals.next(driver)? {
                Some(message) => answer(driver, own, &message)?,
                None if is_late => {
                    let rank = group.rank_of(name).expect("it is a member");
                    return Err(Error::PeerGone { rank, cause: Cause::Absent });
                }
                None => {}
            }
        }
    }
}

fn introduce(driver: &mut impl Driver, (job, rank): Identity, peer: Rank) -> Result<(), Error> {
    driver.with(|endpoint| {
        endpoint.engine.calls().relate(peer);
        Ok(())
    })?;
    send(
        driver,
        Envelope { context: CONTEXT, peer, tag: IDENTITY },
        &encode(&[job.0, rank.0.into()]),
    )
}

/// Calls a process if that is up to this one, and no thread has done so.
fn call(driver: &mut impl Driver, own: Identity, name: Name) -> Result<(), Error> {
    let listener = driver.with(|endpoint| {
        let relatives = &mut endpoint.registry.relatives;
        let other = relatives.identity(own.0, name);
        let is_due = own < other && !relatives.peers.contains_key(&name);
        relatives.peers.extend(is_due.then_some((name, None)));
        Ok(is_due.then(|| listener_of(other)))
    })?;
    let Some(listener) = listener else { return Ok(()) };
    let peer = block!(caller(driver).connect(&listener, Deadline::Never))?;
    introduce(driver, own, peer)
}

/// Takes in an identity. A peer that sends nonsense is hung up on.
fn answer(driver: &mut impl Driver, own: Identity, message: &Message) -> Result<(), Error> {
    let read = |[job, rank]: [u64; 2]| Some((JobId(job), Rank(rank.try_into().ok()?)));
    let (peer, other) = (message.source(), decode_array(message).and_then(read));
    let Some(other) = other.filter(|other| other.0 != own.0) else {
        return driver.with(|endpoint| endpoint.disconnect(peer));
    };
    if other < own {
        found(introduce(driver, own, peer))?;
    }
    driver.with(|endpoint| {
        let relatives = &mut endpoint.registry.relatives;
        let name = relatives.name(own.0, other);
        relatives.peers.insert(name, Some(peer));
        Ok(())
    })
}

/// Tells those members of `awaited` that are of other jobs that this process is about to leave, and
/// waits until they have said the same, or are gone.
pub(crate) fn take_leave(driver: &mut impl Driver, awaited: &Group) -> Result<(), Error> {
    let all = driver.with(|Endpoint { registry, .. }| {
        let peers = awaited.of_other_jobs().filter_map(|name| registry.relatives.peer(name));
        Ok(Vec::from_iter(peers.map(|peer| Envelope { context: CONTEXT, peer, tag: FAREWELL })))
    })?;
    for &to in &all {
        found(send(driver, to, &[]))?;
    }
    for from in all {
        found(block!(caller(driver).recv(from.pattern(), Deadline::Never)))?;
    }
    Ok(())
}
