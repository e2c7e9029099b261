//! All the links of one endpoint, and which of them to poll.
//!
//! A link is *hot*, and polled, or *parked*: it has asked to be rung, as if the endpoint slept, and
//! costs nothing until it is. So a poll's cost follows the number of busy peers, not of all peers.

mod arming;
mod loans;

use std::collections::BTreeMap;
use std::time::Duration;

use super::connection_manager::ConnectionManager;
use super::draining::DrainingLink;
use super::reuse::Reuse;
use super::{Link, Look, Membership, Pool, Sent, Sink, Token, Usage};
use crate::config::Settings;
use crate::layout::{Farewell, Header, Slot, Terms};
use crate::platform::{Address, Host, Instant, Key, Note, Outgoing, SystemError};
use crate::rank_map::RankMap;
use crate::{Cause, Rank};

/// How often a busy endpoint asks the system for calls and deaths.
const EVENT_PERIOD: Duration = Duration::from_millis(1);
/// How often if only a death could be among them. A wait that sleeps hears of that at once.
const DEATH_PERIOD: Duration = Duration::from_millis(16);
/// How long a link may be idle and stay hot.
const PARK_PERIOD: Duration = Duration::from_millis(4);

struct Entry<H: Host> {
    link: Link<H>,
    key: Key,
    is_hot: bool,
    /// Either end has asked for the reliable layer, so no frame may go around that.
    is_reliable: bool,
    /// Since the last round of parking.
    was_used: bool,
    /// Something here has waited for room, or for an acknowledgement, since the last sleep.
    is_blocked: bool,
    /// This end has said farewell, for this cause, but the peer may still be writing to its memory.
    closing: Option<Cause>,
    /// The peer has been invited to write to this process's private memory.
    is_writer: bool,
}

/// The shared-memory links of one endpoint.
pub struct Mesh<H: Host> {
    entries: RankMap<Entry<H>>,
    hot: Vec<Rank>,
    /// The index in `hot` at which the next poll starts.
    turn: usize,
    pool: Pool<H>,
    reuse: Reuse,
    host: H,
    connections: ConnectionManager<H>,
    by_key: BTreeMap<Key, Rank>,
    draining: BTreeMap<Key, DrainingLink<H>>,
    /// Links that have ended, and that the sink has yet to hear of.
    ended: Vec<(Rank, Cause)>,
    keys: Vec<Key>,
    events_due: Instant,
    deaths_due: Instant,
    /// A sleep has ended, and the events that ended it have not been taken.
    owes_events: bool,
    parking_due: Instant,
    trim_due: Instant,
    /// Whether what was asked for when it was last armed still covers all that we wait for.
    may_sleep: bool,
    settings: Settings,
}

impl<H: Host> Mesh<H> {
    /// A mesh with no links yet.
    pub fn new(
        host: &H,
        membership: Membership<H>,
        settings: &Settings,
    ) -> Result<Self, SystemError> {
        Ok(Self {
            entries: RankMap::default(),
            hot: Vec::new(),
            turn: 0,
            pool: Pool::new(host, settings)?,
            reuse: Reuse::default(),
            host: host.clone(),
            connections: ConnectionManager::new(host, membership, settings, Terms::from(settings)),
            by_key: BTreeMap::new(),
            draining: BTreeMap::new(),
            ended: Vec::new(),
            keys: Vec::new(),
            events_due: Instant::default(),
            deaths_due: Instant::default(),
            owes_events: false,
            parking_due: Instant::default(),
            trim_due: Instant::default(),
            may_sleep: false,
            settings: settings.clone(),
        })
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The pool that all links send from.
    pub fn pool(&self) -> &Pool<H> {
        &self.pool
    }

    /// The same, to cut from.
    pub fn pool_mut(&mut self) -> &mut Pool<H> {
        &mut self.pool
    }

    /// See [`Host::expose`]. With `huge_pages`, bytes that are exposed again and again move to those.
    pub fn expose(&mut self, bytes: &[u8]) -> usize {
        let start = bytes.as_ptr().addr();
        if self.settings.huge_pages
            && let Some(pages) = self.reuse.count(start..start + bytes.len())
        {
            self.host.prefer_huge_pages(pages);
        }
        self.host.expose(bytes)
    }

    /// Whether there is, or could be, a link to `peer`.
    pub fn reaches(&self, peer: Rank) -> bool {
        self.connections.knows(peer)
    }

    /// Starts a link to `peer`, unless one has been started.
    pub fn connect(&mut self, peer: Rank) {
        self.connections.connect(peer);
    }

    /// Sees to it that `peer` goes down when it leaves, without making a link.
    pub fn watch(&mut self, peer: Rank) {
        self.connections.watch(peer);
    }

    /// Takes dynamic peers' calls at `address`. `false` if another process does.
    pub fn listen(&mut self, address: &Address) -> Result<bool, SystemError> {
        self.connections.listen(address)
    }

    /// Takes no more calls at `address`.
    pub fn stop_listening(&mut self, address: &Address) {
        self.connections.stop_listening(address);
    }

    /// Turns away all who call a listener, or no longer.
    pub fn set_full(&mut self, is_full: bool) {
        self.connections.is_full = is_full;
    }

    /// Starts a link to whoever listens at `address`, now or later, and gives the rank that it will
    /// have. `None` if there is no room for another peer.
    pub fn call(&mut self, address: Address) -> Option<Rank> {
        self.connections.call(address)
    }

    /// Ends the link to `peer`, or the attempt at one. It goes down with `cause`.
    pub fn disconnect(&mut self, peer: Rank, cause: Cause) {
        if let Some(entry) = self.entries.get_mut(peer)
            && entry.is_writer
            && !entry.link.peer_has_left()
        {
            entry.closing.get_or_insert(cause);
            self.may_sleep = false;
            return entry.link.say_farewell(Farewell::Disconnected);
        }
        let Some(Entry { link, key, .. }) = self.entries.remove(peer) else {
            return self.connections.abandon(peer, cause);
        };
        self.host.note(Note::LinkDown(peer));
        self.hot.retain(|&other| other != peer);
        self.by_key.remove(&key);
        self.connections.forget(peer);
        self.draining.extend(link.end().settle(&self.host, &mut self.pool).map(|left| (key, left)));
        self.ended.push((peer, cause));
    }

    /// Says whether `peer` may write to this process's private memory. While it may, whatever ends
    /// the link, it does not go down until it has left too.
    pub fn set_writer(&mut self, peer: Rank, is_writer: bool) {
        let Some(entry) = self.entries.get_mut(peer) else { return };
        entry.is_writer = is_writer;
        if let Some(cause) = entry.closing {
            self.disconnect(peer, cause);
        }
    }

    /// The link to `peer`, for an attempt that goes around [`send`](Self::send) and
    /// [`poll`](Self::poll). There is none if it is parked, or reliable.
    #[inline(always)]
    pub fn hot_link(&mut self, peer: Rank) -> Option<&mut Link<H>> {
        let entry = self.entries.get_mut(peer).filter(|it| it.is_hot && !it.is_reliable)?;
        entry.was_used = true;
        Some(&mut entry.link)
    }

    /// The link to `peer`, whatever its state.
    #[inline(always)]
    pub fn link(&self, peer: Rank) -> Option<&Link<H>> {
        self.entries.get(peer).map(|entry| &entry.link)
    }

    /// The peer whose link is hot, if there is just one.
    #[inline(always)]
    pub fn only_hot_peer(&self) -> Option<Rank> {
        if let [peer] = self.hot[..] { Some(peer) } else { None }
    }

    /// The next hot link, in turn, on which an entry is waiting or comes within so many `spins`.
    #[inline(always)]
    pub fn next_ready(&mut self, spins: u32) -> Option<Rank> {
        match self.only_hot_peer() {
            Some(peer) => self.entries.get_mut(peer)?.link.await_entry(spins).then_some(peer),
            None => self.next_of_many(spins),
        }
    }

    fn next_of_many(&mut self, spins: u32) -> Option<Rank> {
        for _ in 0..=spins / self.hot.len().max(1) as u32 {
            for _ in 0..self.hot.len() {
                self.turn = if self.turn + 1 < self.hot.len() { self.turn + 1 } else { 0 };
                let peer = self.hot[self.turn];
                if self.entries.get(peer).is_some_and(|entry| entry.link.has_entry()) {
                    return Some(peer);
                }
            }
            self.host.relax();
        }
        None
    }

    /// Whether there is a link to `peer` that has the reliable layer.
    #[inline]
    pub fn is_reliable(&self, peer: Rank) -> bool {
        self.entries.get(peer).is_some_and(|entry| entry.is_reliable)
    }

    /// Sees to it that no frame of `len` bytes to `peer` can fail for want of memory.
    pub fn provide(&mut self, peer: Rank, len: usize) -> Result<(), SystemError> {
        let len = len.min(self.pool.max_body());
        let needs_fragment = self.entries.get(peer).is_some_and(|it| len > it.link.max_inline());
        if needs_fragment { self.pool.provide(len) } else { Ok(()) }
    }

    /// The link to `peer`, hot or parked, unless it is reliable. If the peer has left there is none,
    /// and a poll says why.
    #[inline(always)]
    pub fn live_link(&mut self, peer: Rank) -> Option<&mut Link<H>> {
        if self.entries.get(peer)?.link.peer_has_left() {
            self.heat(peer);
            return None;
        }
        self.entries.get_mut(peer).filter(|entry| !entry.is_reliable).map(|entry| &mut entry.link)
    }

    /// Sees to it that a sleep ends when any peer writes to this endpoint's one-sided memory.
    pub fn expect_cells(&mut self) {
        if self.hot.len() < self.by_key.len() {
            let peers: Vec<_> = self.by_key.values().copied().collect();
            peers.into_iter().for_each(|peer| self.heat(peer));
        }
        for entry in self.entries.values_mut() {
            entry.was_used = true;
            self.may_sleep &= std::mem::replace(&mut entry.is_blocked, true);
        }
    }

    /// Sees to it that the link to `peer` is polled and, if `in_ring`, that a sleep ends when the peer
    /// writes to a ring.
    pub fn expect(&mut self, peer: Rank, in_ring: bool) {
        self.heat(peer);
        if let Some(entry) = self.entries.get_mut(peer).filter(|_| in_ring) {
            self.may_sleep &= std::mem::replace(&mut entry.is_blocked, true);
        }
    }

    /// The other end of [`expect`](Self::expect), once a ring has been written to.
    #[inline(always)]
    pub fn wake(&mut self, peer: Rank) {
        self.entries.get_mut(peer).into_iter().for_each(|entry| entry.link.tell_of_cells());
    }

    /// Makes the link to `peer` hot, and the first that the next poll looks at.
    pub fn focus(&mut self, peer: Rank) {
        self.heat(peer);
        if self.hot.get(self.turn) != Some(&peer) {
            self.turn = self.hot.iter().position(|&other| other == peer).unwrap_or(self.turn);
        }
    }

    #[inline]
    fn heat(&mut self, peer: Rank) {
        let Some(entry) = self.entries.get_mut(peer) else { return };
        entry.was_used = true;
        if !entry.is_hot {
            entry.is_hot = true;
            entry.link.disarm();
            self.hot.push(peer);
            self.may_sleep = false;
        }
    }

    /// Tries something on a link that may find no room. `None` if it did not.
    #[inline(always)]
    fn attempt<T>(
        &mut self,
        peer: Rank,
        attempt: impl FnOnce(&mut Link<H>, &mut Pool<H>) -> Result<Option<T>, Cause>,
    ) -> Option<T> {
        self.heat(peer);
        let entry = self.entries.get_mut(peer).filter(|entry| entry.closing.is_none())?;
        match attempt(&mut entry.link, &mut self.pool) {
            Ok(None) if entry.is_blocked => return None,
            Ok(None) => entry.is_blocked = true,
            Ok(done) => {
                self.may_sleep = false;
                return done;
            }
            Err(cause) => self.disconnect(peer, cause),
        }
        self.may_sleep = false;
        None
    }

    /// Sends a frame. See [`Link::send`].
    #[inline(always)]
    pub fn send(
        &mut self,
        peer: Rank,
        header: Header,
        body: impl Outgoing,
        token: Option<Token>,
    ) -> Sent {
        // Other links may be sitting on acknowledged fragments.
        if body.len_bytes() > Slot::FIRST_LEN && self.pool.is_used_up(body.len_bytes()) {
            self.reap_hot();
        }
        let mut outcome = Sent::Blocked;
        self.attempt(
            peer,
            #[inline(always)]
            |link, pool| {
                outcome = link.send(pool, header, body, token)?;
                Ok(outcome.has_gone().then_some(()))
            },
        );
        if outcome == Sent::Blocked && self.pool.is_short {
            self.reap_all();
        }
        outcome
    }

    /// Whether `peer` has taken every frame sent so far. If not, a sleep ends when it takes more.
    pub fn is_drained(&mut self, peer: Rank) -> bool {
        let may_sleep = self.may_sleep;
        let is_drained =
            self.attempt(peer, |link, _| Ok(link.is_drained()?.then_some(()))).is_some();
        self.may_sleep |= may_sleep && is_drained;
        is_drained
    }

    fn reap_hot(&mut self) {
        for &peer in &self.hot {
            if let Some(entry) = self.entries.get_mut(peer) {
                entry.link.reap(&mut self.pool);
            }
        }
    }

    fn reap_all(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.link.reap(&mut self.pool));
    }

    /// What `peer` has of the pool, after all that was acknowledged has been taken back. With no
    /// peer: what all have together, ended links included.
    pub fn usage(&mut self, peer: Option<Rank>) -> Usage {
        self.reap_all();
        let Some(peer) = peer else {
            let live = self.entries.iter().map(|(_, entry)| entry.link.usage().loans_out);
            let loans_out = live.chain(self.draining.values().map(DrainingLink::loans_out)).sum();
            return Usage {
                fragments_out: self.pool.fragments_out(),
                loans_out,
                ..Usage::default()
            };
        };
        self.entries.get(peer).map_or_else(Usage::default, |entry| entry.link.usage())
    }

    /// Gives `sink` what has arrived, taking the hot links in turn. Says whether anything had.
    pub fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        let may_hide_frames =
            || self.hot.len() < self.by_key.len() || self.connections.is_greeting();
        // Hearing a ring takes four system calls, so what it was rung for goes first.
        let has_entry = |&peer| self.entries.get(peer).is_some_and(|entry| entry.link.has_entry());
        let is_due = look == Look::Woken
            || now >= self.connections.alarm()
            || now >= self.events_due && (now >= self.deaths_due || self.expects_events())
            || self.owes_events && !self.hot.iter().any(has_entry);
        let mut has_news =
            (is_due || look == Look::Complete && may_hide_frames()) && self.take_events(now, sink);
        if let (Look::Spinning(spins), false) = (look, has_news) {
            self.next_ready(spins);
        }

        for _ in 0..self.hot.len() {
            if sink.is_satisfied() {
                break;
            }
            self.turn = if self.turn < self.hot.len() { self.turn } else { 0 };
            let peer = self.hot[self.turn];
            let entry = self.entries.get_mut(peer).expect("hot links exist");
            let outcome = match entry.closing {
                None => entry.link.poll(&mut self.pool, sink),
                Some(cause) if entry.link.peer_has_left() => Err(cause),
                Some(_) => Ok(false),
            };
            match outcome {
                Ok(found) => {
                    entry.was_used |= found;
                    has_news |= found;
                    self.turn += 1;
                }
                Err(cause) => self.disconnect(peer, cause),
            }
        }
        while let Some((peer, cause)) = self.ended.pop() {
            sink.down(peer, cause);
            has_news = true;
        }
        if now >= self.parking_due {
            self.parking_due = now + PARK_PERIOD;
            self.park_idle_links();
        }
        if now >= self.trim_alarm() {
            self.trim(now);
        }
        has_news
    }

    /// Gives `sink` what has arrived on one hot link, and says whether anything had. If the link has
    /// ended, the next [poll](Self::poll) says so. About so many more entries are `expected`.
    #[inline(always)]
    pub fn poll_link(&mut self, peer: Rank, expected: u32, sink: &mut impl Sink) -> bool {
        let Some(entry) = self.entries.get_mut(peer).filter(|entry| entry.closing.is_none()) else {
            return false;
        };
        entry.was_used = true;
        entry.link.expect(expected);
        entry.link.poll(&mut self.pool, sink).map_err(|cause| self.disconnect(peer, cause))
            == Ok(true)
    }

    /// Whether anything but a death could be waiting among the system's events.
    fn expects_events(&self) -> bool {
        self.hot.len() < self.by_key.len()
            || !self.draining.is_empty()
            || !self.connections.is_settled()
    }

    /// Says whether a link came up, or failed to.
    fn take_events(&mut self, now: Instant, sink: &mut dyn Sink) -> bool {
        (self.events_due, self.owes_events) = (now + EVENT_PERIOD, false);
        self.deaths_due = now + DEATH_PERIOD;
        let mut keys = std::mem::take(&mut self.keys);
        self.host.events(&mut keys);
        keys.retain(|&key| !self.answer_wire(key));
        let outcomes = self.connections.run(now, &keys, self.pool.for_peers());
        keys.clear();
        self.keys = keys;

        let has_news = !outcomes.is_empty();
        for (peer, outcome) in outcomes {
            match outcome {
                Err(cause) => sink.down(peer, cause),
                Ok((key, sides)) => {
                    self.host.note(Note::LinkUp(peer));
                    let is_reliable = self.settings.reliable || sides.theirs.terms.is_reliable;
                    sink.up(peer, sides.theirs.terms);
                    let link = Link::new(&self.host, peer, sides, self.settings.fifo_lazy_free);
                    let entry = Entry {
                        link,
                        key,
                        is_hot: false,
                        is_reliable,
                        was_used: true,
                        is_blocked: false,
                        closing: None,
                        is_writer: false,
                    };
                    self.entries.insert(peer, entry);
                    self.by_key.insert(key, peer);
                    // The wire's event is spent, but the greeting may not be all that it held.
                    self.answer_wire(key);
                }
            }
        }
        has_news
    }

    /// Says whether `key` belongs to a link, live or draining.
    fn answer_wire(&mut self, key: Key) -> bool {
        if let Some(&peer) = self.by_key.get(&key) {
            self.heat(peer);
            if let Some(Err(cause)) =
                self.entries.get_mut(peer).map(|entry| entry.link.answer_wire())
            {
                self.disconnect(peer, cause);
            }
        } else if let Some(draining) = self.draining.remove(&key) {
            self.draining
                .extend(draining.settle(&self.host, &mut self.pool).map(|left| (key, left)));
        } else {
            return false;
        }
        // A ring that has been heard wakes nobody, and the peer will not repeat it until asked anew.
        self.may_sleep = false;
        true
    }

    /// Says `farewell` to every peer, and lets go of everything.
    pub fn close(&mut self, farewell: Farewell) {
        self.entries.values_mut().for_each(|entry| entry.link.say_farewell(farewell));
        self.connections.close();
        self.entries = RankMap::default();
        self.hot.clear();
        self.by_key.clear();
        self.draining.clear();
    }
}
