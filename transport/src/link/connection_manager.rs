//! Makes links. No step blocks, so a peer that is stopped holds up only its own link.
//!
//! ```text
//! caller                                 listener
//!   Hello                       ──▶
//!                               ◀──        Greeting, with its half, its pool and its cells
//!   Greeting, with its own      ──▶
//! ```
//!
//! A half is formatted before it is handed over, so nobody sees one half-made. Descriptors go only
//! to a process that has called or answered, because those in flight count against a limit that
//! all the user's processes share. If two ranks call each other at once, the lower one's call stands.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Halves, Membership, ProtocolError, Roll, Sides};
use crate::config::Settings;
use crate::layout::{BadPacket, Geometry, Greeting, Hello, Packet, Purpose, Refusal, Terms};
use crate::platform::{
    Access, Address, Dialed, Fetched, Host, Instant, Key, Meeting, Note, PostOutcome, SystemError,
};
use crate::{Cause, Rank};

const RETRY: Duration = Duration::from_millis(2);

/// A finished attempt at a link.
pub(super) type Outcome<H> = (Rank, Result<(Key, Sides<H>), Cause>);

/// Why we are calling a peer.
#[derive(Clone, PartialEq)]
enum Aim {
    /// Only to learn when it leaves. The call stays silent, and costs no shared memory.
    Watch,
    Member,
    /// Whoever listens at this address, now or later.
    Dynamic(Address),
}

enum Stage<H: Host> {
    /// There is no wire, and we dial at the next retry.
    Redial(Aim),
    /// We wait for the listener's greeting.
    Called(Aim, Key, H::Wire),
    /// One of the greetings is yet to be posted, or to arrive.
    Greeting(Box<Exchange<H>>),
}

struct Exchange<H: Host> {
    key: Key,
    wire: H::Wire,
    half: H::Memory,
    /// Our half's segment, until it has been posted.
    unposted: Option<H::Segment>,
    theirs: Option<TheirSide<H>>,
    meeting: Option<Meeting>,
}

struct TheirSide<H: Host> {
    greeting: Greeting,
    half: H::Memory,
    pool: H::Segment,
    cells: H::Segment,
}

/// The links of one endpoint that are being made.
pub(super) struct ConnectionManager<H: Host> {
    host: H,
    roll: Roll,
    instance: u64,
    greeting: Greeting,
    listeners: BTreeMap<Key, (Purpose, H::Listener)>,
    /// The listeners for dynamic peers.
    ports: BTreeMap<Address, Key>,
    /// Callers that have not said who they are.
    callers: BTreeMap<Key, (Purpose, H::Wire)>,
    stages: BTreeMap<Rank, Stage<H>>,
    /// The peer whose stage has each wire. A key may be stale.
    by_key: BTreeMap<Key, Rank>,
    /// Members get one link each: `true` while it lasts, and `false` afterwards.
    finished: BTreeMap<Rank, bool>,
    dynamic_peers: BTreeSet<Rank>,
    max_dynamic_peers: usize,
    next_dynamic_rank: u32,
    /// The endpoint has no room for the messages of further callers.
    pub(super) is_full: bool,
    retry_at: Instant,
    outcomes: Vec<Outcome<H>>,
}

impl<H: Host> ConnectionManager<H> {
    pub(super) fn new(
        host: &H,
        membership: Membership<H>,
        settings: &Settings,
        terms: Terms,
    ) -> Self {
        let Membership { roll, instance, listener: (key, listener), .. } = membership;
        let geometry = Geometry::new(settings.fifo_size, settings.max_in_flight);
        let spare_procs = (settings.max_procs as usize).saturating_sub(roll.locals.len());
        Self {
            host: host.clone(),
            greeting: Greeting {
                geometry: geometry.expect("the settings allow only what the layout does"),
                has_heavy_fence: host.has_heavy_fence(),
                terms,
                cookie: host.cookie(),
            },
            listeners: BTreeMap::from([(key, (Purpose::Member, listener))]),
            ports: BTreeMap::new(),
            is_full: false,
            callers: BTreeMap::new(),
            stages: BTreeMap::new(),
            by_key: BTreeMap::new(),
            finished: BTreeMap::new(),
            dynamic_peers: BTreeSet::new(),
            max_dynamic_peers: spare_procs.min(settings.extra_procs as usize),
            next_dynamic_rank: roll.size,
            // Calls may have come during the start-up barrier, whose events are spent.
            retry_at: Instant::default(),
            outcomes: Vec::new(),
            roll,
            instance,
        }
    }

    pub(super) fn knows(&self, peer: Rank) -> bool {
        self.roll.is_neighbour(peer) || self.dynamic_peers.contains(&peer)
    }

    /// Whether a peer may think that a link is up, which this end does not yet have.
    pub(super) fn is_greeting(&self) -> bool {
        self.stages.values().any(|stage| matches!(stage, Stage::Greeting(_)))
    }

    /// When [`run`](Self::run) has work, even without an event.
    #[inline]
    pub(super) fn alarm(&self) -> Instant {
        if self.outcomes.is_empty() { self.retry_at } else { Instant::default() }
    }

    /// Starts a link to a member, unless one has been started.
    pub(super) fn connect(&mut self, peer: Rank) {
        let is_idle = matches!(
            self.stages.get(&peer),
            None | Some(Stage::Redial(Aim::Watch) | Stage::Called(Aim::Watch, ..))
        );
        if is_idle && self.roll.is_neighbour(peer) && !self.finished.contains_key(&peer) {
            self.restage(peer, |this, _| this.dial(peer, Aim::Member));
        }
    }

    /// Sees to it that the departure of a member will be reported, even if it never has a link.
    pub(super) fn watch(&mut self, peer: Rank) {
        if !self.stages.contains_key(&peer) && !self.finished.contains_key(&peer) {
            self.restage(peer, |this, _| this.dial(peer, Aim::Watch));
        }
    }

    /// Takes dynamic peers' calls at `address`. `false` if another process does.
    pub(super) fn listen(&mut self, address: &Address) -> Result<bool, SystemError> {
        let Some((key, listener)) = self.host.listen(address)? else { return Ok(false) };
        self.listeners.insert(key, (Purpose::Dynamic, listener));
        self.ports.insert(address.clone(), key);
        Ok(true)
    }

    pub(super) fn stop_listening(&mut self, address: &Address) {
        self.ports.remove(address).and_then(|key| self.listeners.remove(&key));
    }

    /// Keeps calling `address`, and gives the rank that its listener will have. `None` if there is
    /// no room for another peer.
    pub(super) fn call(&mut self, address: Address) -> Option<Rank> {
        let peer = self.new_dynamic_peer()?;
        self.restage(peer, |this, _| this.dial(peer, Aim::Dynamic(address)));
        Some(peer)
    }

    /// Whether every member has had its link, and nobody else may call.
    pub(super) fn is_settled(&self) -> bool {
        self.finished.len() + 1 >= self.roll.locals.len()
            && self.ports.is_empty()
            && self.stages.is_empty()
            && self.callers.is_empty()
    }

    fn new_dynamic_peer(&mut self) -> Option<Rank> {
        let peer = Rank(self.next_dynamic_rank);
        self.next_dynamic_rank =
            peer.0.checked_add(1).filter(|_| self.dynamic_peers.len() < self.max_dynamic_peers)?;
        self.dynamic_peers.insert(peer);
        Some(peer)
    }

    /// Gives up making a link to `peer`.
    pub(super) fn abandon(&mut self, peer: Rank, cause: Cause) {
        if let Some(
            Stage::Redial(Aim::Dynamic(address)) | Stage::Called(Aim::Dynamic(address), ..),
        ) = self.stages.get(&peer)
        {
            self.host.report_unmet(address);
        }
        if self.knows(peer) && !self.finished.contains_key(&peer) {
            self.restage(peer, |_, _| Err(cause));
        }
    }

    /// There is no link to `peer`, and never will be again.
    pub(super) fn forget(&mut self, peer: Rank) {
        if self.dynamic_peers.remove(&peer) {
            self.finished.remove(&peer);
        } else {
            self.finished.insert(peer, false);
        }
    }

    /// Acts on the events in `keys` and on the time, and gives the attempts that have finished.
    pub(super) fn run(
        &mut self,
        now: Instant,
        keys: &[Key],
        pool: [&H::Segment; 2],
    ) -> Vec<Outcome<H>> {
        let (mut keys, mut peers) = (keys.to_vec(), Vec::new());
        if now >= self.retry_at {
            self.retry_at = Instant::NEVER;
            keys.extend(self.listeners.keys());
            peers.extend(self.stages.keys());
        }
        while let Some(key) = keys.pop() {
            self.accept(key, &mut keys);
            peers.extend(self.hear_caller(key).or_else(|| self.by_key.get(&key).copied()));
        }
        for peer in peers {
            if self.stages.contains_key(&peer) {
                self.restage(peer, |this, stage| {
                    this.advance(peer, stage.expect("it was there"), pool)
                });
            }
        }
        std::mem::take(&mut self.outcomes)
    }

    fn retry_soon(&mut self) {
        self.retry_at = self.retry_at.min(self.host.now() + RETRY);
    }

    /// Replaces the stage of `peer`. `None` and an error both end the attempt.
    fn restage(
        &mut self,
        peer: Rank,
        next: impl FnOnce(&mut Self, Option<Stage<H>>) -> Result<Option<Stage<H>>, Cause>,
    ) {
        let old = self.stages.remove(&peer);
        if let Some(key) = old.as_ref().and_then(Stage::key) {
            self.by_key.remove(&key);
        }
        match next(self, old) {
            Ok(Some(stage)) => {
                self.by_key.extend(stage.key().map(|key| (key, peer)));
                self.stages.insert(peer, stage);
            }
            Ok(None) => _ = self.finished.insert(peer, true),
            Err(cause) => {
                self.forget(peer);
                self.outcomes.push((peer, Err(cause)));
            }
        }
    }

    fn accept(&mut self, key: Key, keys: &mut Vec<Key>) {
        while let Some((purpose, listener)) = self.listeners.get(&key) {
            match self.host.accept(listener) {
                Ok(Some((key, wire))) => {
                    self.callers.insert(key, (*purpose, wire));
                    keys.push(key);
                }
                Ok(None) => return,
                // The caller keeps its place in the queue until a descriptor is free.
                Err(error) => {
                    self.host.note(Note::CallDeferred(error));
                    return self.retry_soon();
                }
            }
        }
    }

    /// Reads a caller's hello. Gives its rank if a link with it is now under way.
    fn hear_caller(&mut self, key: Key) -> Option<Rank> {
        let fetched = self.host.fetch(&self.callers.get(&key)?.1);
        if matches!(fetched, Ok(Fetched::Empty)) {
            return None;
        }
        let (purpose, wire) = self.callers.remove(&key)?;
        let Ok(Fetched::Packet(packet, _)) = fetched else { return None };
        let admitted = match Packet::decode(&packet) {
            Ok(Packet::Hello(hello)) => self.admit(purpose, hello).map(|it| (it, hello.instance)),
            _ => Err(Refusal::Unwilling),
        };
        match admitted {
            Ok((peer, id)) => {
                let meeting = (purpose == Purpose::Dynamic).then_some(Meeting { id, name: None });
                self.restage(peer?, |this, _| Ok(Some(this.prepare(key, wire, None, meeting)?)));
                peer
            }
            Err(refusal) => {
                let _ = self.host.post(&wire, &Packet::Refusal(refusal).encode(), &[]);
                None
            }
        }
    }

    /// `None` hangs up without a word, on a caller that will find another way.
    fn admit(&mut self, listening_for: Purpose, hello: Hello) -> Result<Option<Rank>, Refusal> {
        let peer = hello.rank;
        match (listening_for, hello.purpose) {
            (Purpose::Dynamic, Purpose::Dynamic) if self.is_full => Err(Refusal::Full),
            (Purpose::Dynamic, Purpose::Dynamic) => {
                self.new_dynamic_peer().map(Some).ok_or(Refusal::Full)
            }
            (Purpose::Member, _) if hello.size != self.roll.size => {
                Err(Refusal::Size(self.roll.size))
            }
            // It belongs to the next run of this job.
            (Purpose::Member, Purpose::StartUp) => Ok(None),
            (Purpose::Member, Purpose::Member)
                if hello.instance == self.instance && self.roll.is_neighbour(peer) =>
            {
                match (self.finished.get(&peer), self.stages.get(&peer)) {
                    (Some(false), _) => Err(Refusal::Unwilling),
                    (Some(true), _) | (_, Some(Stage::Greeting(_))) => Ok(None),
                    (_, Some(Stage::Called(Aim::Member, ..))) => {
                        self.host.note(Note::DialsCrossed(peer));
                        Ok((peer < self.roll.rank).then_some(peer))
                    }
                    _ => Ok(Some(peer)),
                }
            }
            _ => Err(Refusal::Unwilling),
        }
    }

    fn meeting(&self, peer: Rank, aim: &Aim) -> Option<Meeting> {
        let Aim::Dynamic(address) = aim else { return None };
        let id = self.instance ^ (u64::from(self.roll.rank.0) << 32 | u64::from(peer.0));
        Some(Meeting { id, name: Some(address.clone()) })
    }

    /// Tells the peer what this process lacks for their link. It would take a hang-up for a crash.
    fn excuse(&self, wire: &H::Wire, error: SystemError) -> Cause {
        let refusal = Packet::Refusal(Refusal::Short(error.raw_os_error()));
        let _ = self.host.post(wire, &refusal.encode(), &[]);
        error.into()
    }

    fn dial(&mut self, peer: Rank, aim: Aim) -> Result<Option<Stage<H>>, Cause> {
        let (address, purpose) = match &aim {
            Aim::Watch => (self.roll.address_of(peer), None),
            Aim::Member => (self.roll.address_of(peer), Some(Purpose::Member)),
            Aim::Dynamic(address) => (address.clone(), Some(Purpose::Dynamic)),
        };
        match self.host.dial(&address)? {
            Dialed::Connected(key, wire) => {
                let instance = self.meeting(peer, &aim).map_or(self.instance, |it| it.id);
                let hello = purpose.map(|purpose| self.roll.hello(purpose, instance));
                let posted = hello.map(|hello| self.host.post(&wire, &hello, &[])).transpose()?;
                if matches!(posted, None | Some(PostOutcome::Sent)) {
                    return Ok(Some(Stage::Called(aim, key, wire)));
                }
            }
            // It listened at the start-up barrier, so it has left.
            Dialed::Absent if purpose != Some(Purpose::Dynamic) => return Err(Cause::Absent),
            Dialed::Absent | Dialed::Busy => {}
        }
        self.retry_soon();
        Ok(Some(Stage::Redial(aim)))
    }

    fn advance(
        &mut self,
        peer: Rank,
        stage: Stage<H>,
        pool: [&H::Segment; 2],
    ) -> Result<Option<Stage<H>>, Cause> {
        match stage {
            Stage::Redial(aim) => self.dial(peer, aim),
            Stage::Called(aim, key, wire) => match self.fetch_side(&wire) {
                Ok(None) => Ok(Some(Stage::Called(aim, key, wire))),
                Ok(theirs) => {
                    let stage = self.prepare(key, wire, theirs, self.meeting(peer, &aim))?;
                    self.advance(peer, stage, pool)
                }
                // Either the peer has left, or its own call is on its way. Dialing again tells.
                Err(Cause::Absent) => {
                    self.retry_soon();
                    Ok(Some(Stage::Redial(aim)))
                }
                Err(cause) => Err(cause),
            },
            Stage::Greeting(exchange) => self.exchange(peer, exchange, pool),
        }
    }

    /// Makes our half.
    fn prepare(
        &self,
        key: Key,
        wire: H::Wire,
        theirs: Option<TheirSide<H>>,
        meeting: Option<Meeting>,
    ) -> Result<Stage<H>, Cause> {
        let created = self.host.create_sealed(self.greeting.geometry.len_bytes());
        let (segment, half) = created.map_err(|error| self.excuse(&wire, error))?;
        Halves::format(&half, self.greeting.geometry);
        let unposted = Some(segment);
        Ok(Stage::Greeting(Box::new(Exchange { key, wire, half, unposted, theirs, meeting })))
    }

    fn exchange(
        &mut self,
        peer: Rank,
        mut exchange: Box<Exchange<H>>,
        pool: [&H::Segment; 2],
    ) -> Result<Option<Stage<H>>, Cause> {
        if let Some(half) = &exchange.unposted {
            let packet = Packet::Greeting(self.greeting).encode();
            match self.host.post(&exchange.wire, &packet, &[half, pool[0], pool[1]])? {
                PostOutcome::Sent => exchange.unposted = None,
                PostOutcome::HungUp => return Err(Cause::Absent),
                PostOutcome::Awaited => return Ok(Some(Stage::Greeting(exchange))),
                PostOutcome::Busy => {
                    self.retry_soon();
                    return Ok(Some(Stage::Greeting(exchange)));
                }
            }
        }
        let theirs = match exchange.theirs.take() {
            None => self.fetch_side(&exchange.wire)?,
            known => known,
        };
        let Some(theirs) = theirs else { return Ok(Some(Stage::Greeting(exchange))) };
        self.host.trace_link(peer, &exchange.wire);
        let sides = Sides {
            wire: exchange.wire,
            halves: Halves { ours: exchange.half, theirs: theirs.half },
            ours: self.greeting,
            theirs: theirs.greeting,
            their_pool: theirs.pool,
            their_cells: theirs.cells,
            meeting: exchange.meeting,
        };
        self.outcomes.push((peer, Ok((exchange.key, sides))));
        Ok(None)
    }

    /// Takes the peer's greeting, if it has come.
    fn fetch_side(&self, wire: &H::Wire) -> Result<Option<TheirSide<H>>, Cause> {
        let (packet, segments) =
            match self.host.fetch(wire).map_err(|error| self.excuse(wire, error))? {
                Fetched::Empty => return Ok(None),
                Fetched::HungUp => return Err(Cause::Absent),
                Fetched::Ring => return Err(ProtocolError("a ring before its greeting").into()),
                Fetched::Packet(packet, segments) => (Packet::decode(&packet)?, segments),
            };
        match (packet, <[_; 3]>::try_from(segments)) {
            (Packet::Greeting(greeting), Ok([half, pool, cells])) => {
                let half = self.host.map(&half, 0, greeting.geometry.len_bytes(), Access::Read);
                let half = half.map_err(|error| self.excuse(wire, error))?;
                let half =
                    half.ok_or(ProtocolError("a half that is too short, or could shrink"))?;
                Ok(Some(TheirSide { greeting, half, pool, cells }))
            }
            (Packet::Refusal(refusal), _) => Err(refusal.into()),
            _ => Err(BadPacket::Malformed.into()),
        }
    }

    /// Stops listening, and hangs up on everyone.
    pub(super) fn close(&mut self) {
        self.listeners.clear();
        self.callers.clear();
        self.stages.clear();
    }
}

impl<H: Host> Stage<H> {
    fn key(&self) -> Option<Key> {
        match self {
            Self::Redial(_) => None,
            Self::Called(_, key, _) => Some(*key),
            Self::Greeting(exchange) => Some(exchange.key),
        }
    }
}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full => Self::Full,
            Refusal::Short(code) => Self::Short(SystemError::new("make a link", code)),
            Refusal::Size(_) | Refusal::Unwilling => Self::Refused,
        }
    }
}

impl From<BadPacket> for Cause {
    fn from(bad: BadPacket) -> Self {
        match bad {
            BadPacket::Versions { oldest, newest } => {
                Self::Incompatible { oldest, newest, own: crate::layout::VERSION }
            }
            BadPacket::Malformed => Self::Corrupt("a packet that makes no sense"),
        }
    }
}
