//! The transport to ranks on other machines, over any [`Fabric`].
//!
//! A link is made on first use. One end dials a control connection, and each sends a greeting that
//! proves who it is and says where to open a channel. Frames then go through the channels, and the
//! connection stays idle until it carries a farewell, or until its end tells of a failure.
//!
//! | file | job |
//! | --- | --- |
//! | `mod` | the control connections, who gets in, and when to look at the fabric |
//! | `link` | one peer: order, acknowledgement, and the cause of its end |
//! | `wire` | the bytes |

mod link;
pub mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::Duration;

pub use link::WINDOW;

use self::link::{Link, Stage};
use self::wire::{Greeting, Head, Parting};
use super::{
    AckStatus, Body, Farewell, Header, Local, Look, Profile, Sent, Sink, Terms, Token, Transport,
    Verdict,
};
use crate::config::Settings;
use crate::link::ProtocolError;
use crate::platform::fabric::{Connection, Ending, Event, Fabric, Secret};
use crate::platform::{Host, Instant, Note, Wait};
use crate::{Cause, Rank};

/// How often a busy endpoint looks at its control connections, and at channels that are parked.
const EVENT_PERIOD: Duration = Duration::from_millis(1);
/// How long the channels may be idle before quick polls pass them by.
const PARK_PERIOD: Duration = Duration::from_millis(4);
/// How many callers may be unproven at once, beyond one for each rank. The oldest then makes room.
const SPARE_CALLERS: usize = 64;

/// What has come on a control connection, and from whom.
struct Control {
    unread: Vec<u8>,
    party: Party,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Party {
    /// It has called this rank, and may be anybody.
    Caller,
    /// It answers at this rank's address.
    Dialled(Rank),
    Proven(Rank),
}

/// The links of one endpoint to other machines.
pub struct Network<H, F> {
    host: H,
    fabric: F,
    rank: Rank,
    terms: Terms,
    max_callers: usize,
    timeout: Duration,
    links: BTreeMap<Rank, Link>,
    /// The links that have something due.
    busy: Vec<Rank>,
    controls: BTreeMap<Connection, Control>,
    callers: BTreeSet<Connection>,
    /// Peers whose link is over, and will not be made again.
    gone: BTreeSet<Rank>,
    /// Those of them that the sink has yet to hear of.
    untold: Vec<(Rank, Cause)>,
    events_due: Instant,
    /// A sleep has ended, and the events that ended it have not been taken.
    owes_events: bool,
    /// Until when every poll looks at the channels. It is `None` while they are parked.
    hot_until: Option<Instant>,
    /// Whether a frame has gone since the last poll, which unlike a send knows the time.
    has_sent: bool,
    /// Any poll may now use up the event that was to end a sleep, so each must look everywhere.
    is_armed: bool,
    is_closed: bool,
}

impl<H: Host, F: Fabric> Network<H, F> {
    /// The transport of `rank` in a job of `size`, with no links yet.
    pub fn new(host: &H, fabric: F, (rank, size): (Rank, u32), settings: &Settings) -> Self {
        Self {
            host: host.clone(),
            fabric,
            rank,
            terms: Terms::from(settings),
            max_callers: size as usize + SPARE_CALLERS,
            timeout: settings.network_timeout,
            links: BTreeMap::new(),
            busy: Vec::new(),
            controls: BTreeMap::new(),
            callers: BTreeSet::new(),
            gone: BTreeSet::new(),
            untold: Vec::new(),
            events_due: Instant::default(),
            owes_events: false,
            hot_until: None,
            has_sent: false,
            is_armed: false,
            is_closed: false,
        }
    }

    /// The link to `peer`, which the next poll will attend to.
    fn touch(&mut self, peer: Rank) -> Option<&mut Link> {
        let link = self.links.get_mut(&peer)?;
        mark_busy(&mut self.busy, peer, link);
        Some(link)
    }

    /// Makes `connection` one of the link to `peer`, and greets the peer on it.
    fn greet(&mut self, peer: Rank, connection: Connection, secret: &Secret) {
        let (from, terms, address) = (self.rank, self.terms, self.fabric.address());
        let greeting = Greeting { from, to: peer, terms, address }.encode(secret);
        self.fabric.write(connection, &greeting);
        let link = self.links.entry(peer).or_insert_with(|| Link::new(from, peer, secret));
        link.add(connection);
    }

    fn give_up(&mut self, peer: Rank, cause: Cause) {
        if self.gone.insert(peer) {
            self.untold.push((peer, cause));
        }
    }

    fn hang_up(&mut self, connection: Connection, ending: Ending) {
        let Some(control) = self.controls.remove(&connection) else { return };
        self.fabric.hang_up(connection);
        match control.party {
            Party::Caller => _ = self.callers.remove(&connection),
            Party::Dialled(peer) | Party::Proven(peer) => {
                self.touch(peer).into_iter().for_each(|link| link.lose(connection, ending));
            }
        }
    }

    fn take_packets(&mut self, now: Instant, sink: &mut dyn Sink) -> bool {
        let (links, busy, max_len) =
            (&mut self.links, &mut self.busy, self.fabric.max_body_bytes());
        self.fabric.progress(&mut |head, body| {
            let Some(head) = Head::decode(head) else { return };
            let Some(link) = links.get_mut(&head.from).filter(|link| link.admits(&head)) else {
                return;
            };
            mark_busy(busy, head.from, link);
            if body.len() > max_len {
                return link.fail(ProtocolError("a frame that is too long").into());
            }
            link.take(now, head, body, sink);
        })
    }

    fn take_events(&mut self, now: Instant, sink: &mut dyn Sink) -> bool {
        (self.events_due, self.owes_events) = (now + EVENT_PERIOD, false);
        let mut events = Vec::new();
        self.fabric.events(&mut events);
        let has_news = !events.is_empty();
        for event in events {
            match event {
                Event::Accepted(connection) => self.accept(connection),
                Event::Bytes(connection, bytes) => self.read(connection, &bytes, sink),
                Event::Ended(connection, ending) => self.hang_up(connection, ending),
                Event::ChannelFailed(peer) => {
                    self.touch(peer).into_iter().for_each(|link| link.doubt(now));
                }
            }
        }
        has_news
    }

    fn accept(&mut self, connection: Connection) {
        self.controls.insert(connection, Control { unread: Vec::new(), party: Party::Caller });
        self.callers.insert(connection);
        if let Some(&oldest) =
            self.callers.first().filter(|_| self.callers.len() > self.max_callers)
        {
            self.hang_up(oldest, Ending::Closed);
        }
    }

    fn read(&mut self, connection: Connection, mut bytes: &[u8], sink: &mut dyn Sink) {
        while let Some(control) = self.controls.get_mut(&connection) {
            control.unread.extend_from_slice(std::mem::take(&mut bytes));
            let Some(packet) = wire::take_packet(&mut control.unread).transpose() else { return };
            let party = control.party;
            if let Party::Proven(peer) = party {
                let Some(link) = self.touch(peer) else { return };
                match packet.ok().as_deref().and_then(Parting::decode) {
                    Some(parting) => link.hear_parting(parting, sink),
                    None => return link.fail(ProtocolError("a malformed farewell").into()),
                }
            } else if packet
                .ok()
                .and_then(|packet| self.admit(connection, party, &packet))
                .is_none()
            {
                self.hang_up(connection, Ending::Closed);
            }
        }
    }

    /// Takes the first packet of a connection. `None`, with no effect, unless it proves its sender.
    fn admit(&mut self, connection: Connection, party: Party, packet: &[u8]) -> Option<()> {
        let is_expected = |peer| match party {
            Party::Caller => {
                let has_called = self.links.get(&peer).is_some_and(|link| link.was_called);
                !(has_called || self.is_closed || self.gone.contains(&peer))
            }
            _ => party == Party::Dialled(peer),
        };
        let secret_of = |peer| is_expected(peer).then(|| self.fabric.secret(peer))?;
        let (peer, secret) = Greeting::sender(packet, self.rank, secret_of)?;
        self.controls.get_mut(&connection)?.party = Party::Proven(peer);
        let is_caller = self.callers.remove(&connection);
        if is_caller {
            self.greet(peer, connection, &secret);
        }
        let link = self.links.get_mut(&peer)?;
        link.was_called |= is_caller;
        mark_busy(&mut self.busy, peer, link);
        match Greeting::decode(packet) {
            Ok(Greeting { terms, address, .. }) if link.stage == Stage::Calling => {
                link.greeted(&mut self.fabric, terms, address);
                self.host.note(Note::NetworkLinkUp(peer));
            }
            Ok(_) => {}
            Err(bad) => link.fail(bad.into()),
        }
        Some(())
    }

    /// Does what is due on the busy links, and says whether the sink heard of anything.
    fn attend(&mut self, now: Instant, sink: &mut dyn Sink) -> bool {
        if self.busy.iter().any(|peer| self.links[peer].is_cut_off()) {
            // The end of a connection can overtake frames that are already in this machine.
            (0..2 * WINDOW).find(|_| !self.take_packets(now, sink));
        }
        let mut has_news = false;
        let mut place = 0;
        while let Some(&peer) = self.busy.get(place) {
            let link = self.links.get_mut(&peer).expect("busy links exist");
            has_news |= link.come_up(sink);
            if let Some(cause) = link.end(now) {
                self.busy.swap_remove(place);
                self.remove(peer, cause, sink);
                has_news = true;
                continue;
            }
            if now >= link.ack_due {
                link.post(&mut self.fabric, None, &[]);
            }
            link.is_busy = link.ack_due.min(link.give_up_at) != Instant::NEVER;
            if link.is_busy { place += 1 } else { _ = self.busy.swap_remove(place) }
        }
        for (peer, cause) in self.untold.drain(..) {
            sink.down(peer, cause);
            has_news = true;
        }
        has_news
    }

    fn remove(&mut self, peer: Rank, cause: Cause, sink: &mut dyn Sink) {
        let Some(mut link) = self.links.remove(&peer) else { return };
        let may_be_alive = !cause.is_clean() && cause != Cause::Crashed;
        if link.stage == Stage::Up && may_be_alive && !link.is_drained() {
            sink.stranded(peer, cause);
        }
        link.leave(&mut self.fabric, Farewell::Disconnected);
        link.connections
            .into_iter()
            .for_each(|connection| self.hang_up(connection, Ending::Closed));
        self.fabric.shut(peer);
        self.host.note(Note::LinkDown(peer));
        self.give_up(peer, cause);
    }
}

fn mark_busy(busy: &mut Vec<Rank>, peer: Rank, link: &mut Link) {
    if !std::mem::replace(&mut link.is_busy, true) {
        busy.push(peer);
    }
}

impl<H: Host, F: Fabric> Transport for Network<H, F> {
    fn profile(&self) -> Profile {
        let max_body_bytes = self.fabric.max_body_bytes();
        Profile { name: "network", exclusivity: 0, latency: u32::MAX, max_body_bytes }
    }

    fn reaches(&self, peer: Rank) -> bool {
        self.fabric.knows(peer)
    }

    fn machine_of(&self, rank: Rank) -> Option<u64> {
        self.fabric.machine_of(rank)
    }

    fn connect(&mut self, peer: Rank) {
        if self.links.contains_key(&peer) || self.gone.contains(&peer) {
            return;
        }
        let Some(secret) = self.fabric.secret(peer) else {
            return self.give_up(peer, ProtocolError("a key that is unsafe to use").into());
        };
        match self.fabric.dial(peer) {
            Ok(connection) => {
                let control = Control { unread: Vec::new(), party: Party::Dialled(peer) };
                self.controls.insert(connection, control);
                self.greet(peer, connection, &secret);
            }
            Err(error) => self.give_up(peer, error.into()),
        }
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        self.give_up(peer, cause);
        if let Some(link) = self.links.get_mut(&peer) {
            link.leave(&mut self.fabric, Farewell::Disconnected);
            mark_busy(&mut self.busy, peer, link);
        }
    }

    fn send(&mut self, peer: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent {
        self.has_sent = true;
        let link = self.links.get_mut(&peer);
        link.map_or(Sent::Blocked, |link| link.send(&mut self.fabric, (header, body), token))
    }

    fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        let is_due = look == Look::Woken || self.is_armed || now >= self.events_due;
        let may_have_frames = look == Look::Complete && !self.links.is_empty();
        if !(is_due || may_have_frames || self.owes_events) && self.is_parked() {
            return false;
        }
        let mut has_news = self.take_packets(now, sink);
        // Events cost a system call, so the frame that has ended a sleep goes first.
        if is_due || self.owes_events && !has_news {
            has_news |= self.take_events(now, sink);
        }
        has_news |= self.attend(now, sink);
        self.hot_until.take_if(|until| now >= *until);
        if std::mem::take(&mut self.has_sent) || has_news {
            self.hot_until = Some(now + PARK_PERIOD);
        }
        has_news
    }

    fn is_parked(&self) -> bool {
        self.hot_until.is_none() && !self.has_sent && self.busy.is_empty() && self.untold.is_empty()
    }

    fn is_drained(&mut self, peer: Rank) -> bool {
        self.links.get(&peer).is_some_and(Link::is_drained)
    }

    fn is_flushed(&self) -> bool {
        self.links.values().all(|link| link.stage != Stage::Up || link.is_drained())
    }

    fn arm(&mut self, waker: &Waker) {
        for peer in &self.busy {
            let link = self.links.get_mut(peer).expect("busy links exist");
            if link.ack_due != Instant::NEVER {
                link.ack_due = Instant::default();
                link.post(&mut self.fabric, None, &[]);
            }
        }
        self.fabric.arm(waker);
        self.is_armed = true;
    }

    fn alarm(&self) -> Instant {
        if !self.is_armed || !self.untold.is_empty() {
            return Instant::default();
        }
        let giving_up = self.busy.iter().map(|peer| self.links[peer].give_up_at);
        giving_up.fold(self.fabric.alarm(), Instant::min)
    }

    fn disarm(&mut self) {
        (self.is_armed, self.owes_events) = (false, true);
    }

    /// A frame in this machine's buffers would die with the process. So it waits until the peers
    /// have acknowledged all, for at most `network_timeout`.
    fn close(&mut self, farewell: Farewell) {
        self.is_closed = true;
        for (&peer, link) in &mut self.links {
            link.leave(&mut self.fabric, farewell);
            mark_busy(&mut self.busy, peer, link);
        }
        let (waker, deadline) = (self.host.waker(), self.host.now() + self.timeout);
        while !self.links.is_empty() && self.host.now() < deadline {
            self.host.events(&mut Vec::new());
            self.arm(&waker);
            if !self.poll(self.host.now(), Look::Woken, &mut Deaf) {
                self.host.note(Note::Sleeping(Wait::Flush));
                self.host.sleep(deadline.min(self.alarm()));
            }
        }
        self.fabric.close();
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        None
    }
}

/// The sink of an endpoint that has left.
struct Deaf;

impl Sink for Deaf {
    fn up(&mut self, _: Rank, _: Terms) {}

    fn frame(&mut self, _: Rank, _: Header, _: &mut dyn Body) -> Verdict {
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, _: Rank, _: Token, _: AckStatus) {}

    fn down(&mut self, _: Rank, _: Cause) {}

    fn is_satisfied(&self) -> bool {
        false
    }
}
