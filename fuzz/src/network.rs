//! An endpoint with two peers on other machines. One is honest. The other has a secret too, and
//! sends any packets, as do strangers who have none.
//!
//! A stranger is never answered and has no effect, and the honest peer's messages arrive once and
//! in order, however its packets overtake each other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use arbitrary::Arbitrary;
use shmlink::config::Settings;
use shmlink::link::Roll;
use shmlink::platform::fabric::{Connection, Ending, Event, Fabric, Secret};
use shmlink::route::network::Network;
use shmlink::route::network::wire::{Frame, Greeting, Head, Parting, ticket};
use shmlink::route::{Farewell, Header, Kind, Terms, Wiring};
use shmlink::{Any, Endpoint, Error, Instant, Rank, SystemError, Tag};

use crate::allocations;
use crate::parts::{BRIEF, Len, MAX_ALLOCATION_BYTES, ROOMY_BYTES, script};
use crate::support::solo::{self, Solo, SoloHost};

const OWN: Rank = Rank(0);
const HONEST: Rank = Rank(1);
const HOSTILE: Rank = Rank(2);
/// The connection of each peer has the number of its rank. Those of strangers come after.
const FIRST_STRANGER: u64 = 3;

#[derive(Arbitrary, Debug)]
enum Step {
    /// The honest peer sends a message, which overtakes so many of its packets.
    Honest {
        len: Len,
        overtakes: u8,
    },
    Stranger {
        connection: u8,
        bytes: Vec<u8>,
    },
    /// A greeting that is sound but for its secret, which is another peer's.
    Impostor {
        connection: u8,
    },
    StrayPacket {
        head: [u8; Head::LEN],
        len: Len,
    },
    Greet {
        max_message_bytes: u64,
        credit_bytes: u64,
        max_announced: u32,
    },
    /// Its number is a distance from the next. The body is the words, and then `len` more bytes.
    Frame {
        ahead: i8,
        received: u8,
        kind: u8,
        context: u8,
        tag: u8,
        words: Vec<u8>,
        len: Option<Len>,
    },
    Part {
        farewell: u8,
        sent: u8,
        received: u8,
    },
    Bytes(Vec<u8>),
    HangUp {
        is_silent: bool,
    },
    FailChannel,
    /// Whether the channels have room.
    Room(bool),
    Send(Len),
    Receive,
    Disconnect,
}

/// What lies between the endpoint and the others.
#[derive(Default)]
struct Wires {
    events: Vec<Event>,
    packets: VecDeque<(Vec<u8>, Vec<u8>)>,
    is_full: bool,
    /// For each connection that has been accepted, whether it is still open.
    accepted: BTreeMap<Connection, bool>,
    channels: BTreeSet<Rank>,
}

impl Wires {
    fn write(&mut self, connection: u64, bytes: Vec<u8>) {
        let connection = Connection(connection);
        if !self.accepted.contains_key(&connection) {
            self.events.push(Event::Accepted(connection));
        }
        if *self.accepted.entry(connection).or_insert(true) {
            self.events.push(Event::Bytes(connection, bytes));
        }
    }
}

#[derive(Clone, Default)]
struct Scripted(Arc<Mutex<Wires>>);

impl Scripted {
    fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap()
    }
}

fn secret(peer: Rank) -> Secret {
    [peer.0 as u8; 32]
}

impl Fabric for Scripted {
    fn max_body_bytes(&self) -> usize {
        4096
    }

    fn knows(&self, peer: Rank) -> bool {
        [HONEST, HOSTILE].contains(&peer)
    }

    fn machine_of(&self, rank: Rank) -> Option<u64> {
        Some(rank.0.into())
    }

    fn secret(&self, peer: Rank) -> Option<Secret> {
        self.knows(peer).then(|| secret(peer))
    }

    /// The script then speaks for the end that was called.
    fn dial(&mut self, peer: Rank) -> Result<Connection, SystemError> {
        let connection = Connection(peer.0.into());
        let is_new = self.wires().accepted.insert(connection, true).is_none();
        is_new.then_some(connection).ok_or(SystemError::new("call twice", 0))
    }

    fn write(&mut self, Connection(number): Connection, _: &[u8]) {
        assert!(number < FIRST_STRANGER, "a stranger has been answered");
    }

    fn hang_up(&mut self, connection: Connection) {
        self.wires().accepted.insert(connection, false);
    }

    fn events(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.wires().events);
    }

    fn address(&self) -> &[u8] {
        b"here"
    }

    fn open(&mut self, peer: Rank, address: &[u8]) {
        assert_eq!(address, [peer.0 as u8], "a channel to an address that was not proven");
        assert!(self.wires().channels.insert(peer), "a second channel");
    }

    fn post(&mut self, peer: Rank, _: &[u8], _: &[u8]) -> bool {
        assert!(self.wires().channels.contains(&peer), "a packet with no channel");
        !self.wires().is_full
    }

    fn shut(&mut self, _: Rank) {}

    fn progress(&mut self, take: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        let packet = self.wires().packets.pop_front();
        packet.inspect(|(head, body)| take(head, body)).is_some()
    }

    fn arm(&mut self, _: &Waker) {}

    fn alarm(&self) -> Instant {
        let wires = self.wires();
        let is_quiet = wires.events.is_empty() && wires.packets.is_empty();
        if is_quiet { Instant::NEVER } else { Instant::default() }
    }

    fn close(&mut self) {}
}

fn greeting(from: Rank, terms: Terms, secret: &Secret) -> Vec<u8> {
    Greeting { from, to: OWN, terms, address: &[from.0 as u8] }.encode(secret)
}

fn head(from: Rank, received: u32, number: u32, header: Header) -> Vec<u8> {
    let frame = Some(Frame { number, is_awaited: number.is_multiple_of(2), header });
    Head { ticket: ticket(&secret(from), from), from, received, frame }.encode().to_vec()
}

struct Scene {
    endpoint: Endpoint<Solo>,
    fabric: Scripted,
    terms: Terms,
    /// The messages of the honest peer.
    sent: Vec<Vec<u8>>,
    hostile_frames: u32,
}

impl Scene {
    fn take(&mut self, step: Step) {
        match step {
            Step::Send(len) => {
                _ = self.endpoint.send_timeout(HOSTILE, Tag(0), &len.bytes(0)[..], BRIEF)
            }
            Step::Receive => _ = self.endpoint.recv_timeout(HOSTILE, Any, BRIEF),
            Step::Disconnect => _ = self.endpoint.disconnect(HOSTILE),
            step => self.arrive(step),
        }
    }

    fn arrive(&mut self, step: Step) {
        let (mut wires, hostile) = (self.fabric.wires(), u64::from(HOSTILE.0));
        let stranger = |connection| FIRST_STRANGER + u64::from(connection);
        match step {
            Step::Honest { len, overtakes } => {
                let number = self.sent.len() as u32;
                let mut body = len.bytes(number);
                body.truncate(self.fabric.max_body_bytes());
                let place = wires.packets.len().saturating_sub(overtakes.into());
                let packet = (head(HONEST, 0, number, Header::of(Kind::WHOLE)), body.clone());
                wires.packets.insert(place, packet);
                self.sent.push(body);
            }
            Step::Stranger { connection, bytes } => wires.write(stranger(connection), bytes),
            Step::Impostor { connection } => {
                wires.write(stranger(connection), greeting(HOSTILE, self.terms, &secret(HONEST)));
            }
            Step::StrayPacket { mut head, len } => {
                let from = u32::from(head[8] % 4);
                head[8..12].copy_from_slice(&from.to_le_bytes());
                // The fuzzer sees comparisons, and so would find the ticket.
                let has_ticket = head.starts_with(&ticket(&secret(HONEST), HONEST).to_le_bytes());
                wires.packets.extend((!has_ticket).then(|| (head.to_vec(), len.bytes(0))));
            }
            Step::Greet { max_message_bytes, credit_bytes, max_announced } => {
                let terms = Terms { max_message_bytes, credit_bytes, max_announced, ..self.terms };
                wires.write(hostile, greeting(HOSTILE, terms, &secret(HOSTILE)));
            }
            Step::Frame { ahead, received, kind, context, tag, words, len } => {
                let header =
                    Header { kind: Kind(kind % 32), context: context.into(), tag: tag.into() };
                let number = self.hostile_frames.wrapping_add_signed((ahead / 16).into());
                self.hostile_frames += u32::from(number == self.hostile_frames);
                let words = words.into_iter().flat_map(|word| u64::from(word).to_le_bytes());
                let body = words.chain(len.into_iter().flat_map(|len| len.bytes(0))).collect();
                wires
                    .packets
                    .push_back((head(HOSTILE, (received / 32).into(), number, header), body));
            }
            Step::Part { farewell, sent, received } => {
                let farewell = Farewell::decode(1 + u32::from(farewell % 3)).unwrap();
                let parting = Parting { farewell, sent: sent.into(), received: received.into() };
                wires.write(hostile, parting.encode());
            }
            Step::Bytes(bytes) => wires.write(hostile, bytes),
            Step::HangUp { is_silent } => {
                let ending = if is_silent { Ending::Silent } else { Ending::Closed };
                wires.events.push(Event::Ended(Connection(hostile), ending));
            }
            Step::FailChannel => wires.events.push(Event::ChannelFailed(HOSTILE)),
            Step::Room(has_room) => wires.is_full = !has_room,
            Step::Send(_) | Step::Receive | Step::Disconnect => {}
        }
    }
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let ((), steps): ((), VecDeque<Step>) = script(input);
    let mut settings = Settings::default();
    (settings.max_unmatched, settings.max_message_size) = (ROOMY_BYTES, ROOMY_BYTES);
    (settings.spin_time, settings.network_timeout) = (Default::default(), BRIEF);
    let (job, host, fabric) = (solo::new_run(), SoloHost::new(), Scripted::default());
    let network = Network::new(&host, fabric.clone(), (OWN, 3), &settings);
    let wiring = Wiring { others: vec![Box::new(network)], ..Wiring::default() };
    let roll = Roll { job, rank: OWN, size: 3, locals: vec![OWN] };
    let endpoint = Endpoint::join_on(host, roll, &settings, wiring).unwrap();
    let terms = Terms::from(&settings);
    let mut scene = Scene { endpoint, fabric, terms, sent: Vec::new(), hostile_frames: 0 };

    // An honest peer sends frames only once it has been answered.
    scene.fabric.wires().write(HONEST.0.into(), greeting(HONEST, terms, &secret(HONEST)));
    scene.endpoint.sleep(BRIEF).unwrap();
    allocations::at_most(MAX_ALLOCATION_BYTES, || {
        steps.into_iter().for_each(|step| scene.take(step));
        for sent in &scene.sent {
            assert_eq!(*scene.endpoint.recv_timeout(HONEST, Any, 100 * BRIEF).unwrap(), **sent);
        }
        assert_eq!(scene.endpoint.recv_timeout(HONEST, Any, BRIEF).err(), Some(Error::Timeout));
    });
}
