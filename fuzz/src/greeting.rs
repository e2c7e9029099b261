//! The start-up barrier and the making of links, against a process that posts any packets with any
//! segments, as a caller and as a listener. The endpoint may fail to start, but if it starts it must
//! go on serving itself.

use std::collections::VecDeque;

use arbitrary::Arbitrary;
use shmlink::layout::{Geometry, Greeting, Hello, Packet, Purpose, Refusal, Terms};
use shmlink::platform::{Cookie, Dialed, Host, MAX_PACKET_BYTES};
use shmlink::{Rank, Tag};

use crate::allocations;
use crate::parts::{AMPLE, BRIEF, MAX_ALLOCATION_BYTES, Sizes, join, script};
use crate::support::solo::{self, Listener, NONCE, SoloHost, Wire};
use crate::support::stand_in::roll;

const SIZE: u32 = 2;

#[derive(Arbitrary, Debug)]
enum Step {
    /// Calls one of the addresses at which the endpoint listens.
    Dial(u8),
    /// Listens where the endpoint last called.
    Listen,
    Accept,
    Post {
        wire: u8,
        packet: Draft,
        edit: Option<Edit>,
        segments: Segments,
    },
    Ring {
        wire: u8,
    },
    Fetch {
        wire: u8,
    },
    HangUp {
        wire: u8,
    },
}

#[derive(Arbitrary, Debug)]
enum Draft {
    Hello { purpose: u8 },
    Greeting { slots: u8, tickets: u8, is_reliable: bool, limits: [u64; 2] },
    Go { link_all: bool },
    Refusal,
}

/// Any packet is a few of these from a sound one.
#[derive(Arbitrary, Debug)]
enum Edit {
    Words([(u8, u32); 2]),
    Word(u8, u32),
    Resize(u8),
}

/// Their lengths, in units of 64 bytes.
#[derive(Arbitrary, Debug)]
enum Segments {
    None,
    One(u8),
    /// A half, and the length of both the pool and the cells.
    Three(u8, u8),
}

struct Stranger {
    host: SoloHost,
    /// The endpoint's host.
    other: SoloHost,
    rank: Rank,
    listeners: Vec<Listener>,
    wires: VecDeque<Wire>,
}

impl Stranger {
    fn encode(&self, draft: Draft, edit: Option<Edit>) -> Vec<u8> {
        let packet = match draft {
            Draft::Hello { purpose } => {
                let purposes = [Purpose::StartUp, Purpose::Member, Purpose::Dynamic];
                let purpose = purposes[usize::from(purpose) % purposes.len()];
                Packet::Hello(Hello { purpose, rank: self.rank, size: SIZE, instance: NONCE })
            }
            Draft::Greeting { slots, tickets, is_reliable, limits: [longest, credit] } => {
                Packet::Greeting(Greeting {
                    geometry: Geometry::new(1 + u32::from(slots), 1 + u32::from(tickets)).unwrap(),
                    has_heavy_fence: false,
                    terms: Terms {
                        max_message_bytes: longest,
                        credit_bytes: credit,
                        is_reliable,
                        max_announced: credit as u32,
                    },
                    cookie: Cookie::default(),
                })
            }
            Draft::Go { link_all } => Packet::Go { instance: NONCE, link_all },
            Draft::Refusal => Packet::Refusal(Refusal::Size(SIZE + 1)),
        };
        let mut bytes = packet.encode();
        let mut overwrite = |(word, value): (u8, u32)| {
            let at = usize::from(word) * 4 % bytes.len();
            bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
        };
        match edit {
            None => assert_eq!(Packet::decode(&bytes), Ok(packet)),
            Some(Edit::Word(word, value)) => overwrite((word, value)),
            Some(Edit::Words(words)) => words.into_iter().for_each(overwrite),
            Some(Edit::Resize(len)) => bytes.resize(2 + usize::from(len), 0xff),
        }
        if let Ok(understood) = Packet::decode(&bytes[..bytes.len().min(MAX_PACKET_BYTES)]) {
            assert_eq!(Packet::decode(&understood.encode()), Ok(understood));
        }
        bytes
    }

    /// The newest wire is number 0.
    fn wire(&self, number: u8) -> Option<&Wire> {
        self.wires.get(usize::from(number).checked_rem(self.wires.len())?)
    }

    /// `None` if the step has nothing to act on.
    fn take(&mut self, step: Step) -> Option<()> {
        let host = &self.host;
        match step {
            Step::Dial(which) => {
                let addresses = &self.other.record().listened;
                let address = &addresses[usize::from(which) % addresses.len()];
                let Dialed::Connected(_, wire) = host.dial(address).unwrap() else { return None };
                self.wires.push_front(wire);
            }
            Step::Listen => {
                let address = self.other.record().last_dialed.clone()?;
                self.listeners.push(host.listen(&address).unwrap()?.1);
            }
            Step::Accept => {
                let (_, wire) = self.listeners.iter().find_map(|at| host.accept(at).unwrap())?;
                self.wires.push_front(wire);
            }
            Step::Post { wire, packet, edit, segments } => {
                let lens = match segments {
                    Segments::None => vec![],
                    Segments::One(only) => vec![only],
                    Segments::Three(half, others) => vec![half, others, others],
                };
                let segments: Vec<_> = lens.iter().map(|_| host.create().unwrap()).collect();
                for (segment, len) in segments.iter().zip(lens).filter(|&(_, len)| len > 0) {
                    host.reserve(segment, 0, 64 * usize::from(len)).unwrap();
                }
                let packet = self.encode(packet, edit);
                host.post(self.wire(wire)?, &packet, &Vec::from_iter(&segments)).unwrap();
            }
            Step::Ring { wire } => host.ring(self.wire(wire)?),
            Step::Fetch { wire } => _ = host.fetch(self.wire(wire)?).unwrap(),
            Step::HangUp { wire } => {
                self.wires.remove(usize::from(wire).checked_rem(self.wires.len())?);
            }
        }
        Some(())
    }
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let ((sizes, mode), mut steps): ((Sizes, u8), VecDeque<Step>) = script(input);
    let [rank, link_all, is_reliable, is_alone] =
        [0, 1, 2, 3].map(|bit| u32::from(mode >> bit & 1));
    let mut settings = sizes.settings();
    settings.add_procs_cutoff = link_all * SIZE;
    settings.reliable = is_reliable == 1;
    (settings.join_timeout, settings.extra_procs) = (4 * BRIEF, 2);

    let (job, host, rounds) = (solo::new_run(), SoloHost::new(), 1 + steps.len() / 8);
    // A job of one waits for nobody, so that any input gets as far as dynamic peers.
    let roll = if is_alone == 1 { roll(&job, 0, 1) } else { roll(&job, rank, SIZE) };
    let mut stranger = Stranger {
        host: SoloHost::new(),
        other: host.clone(),
        rank: Rank(1 - rank),
        listeners: Vec::new(),
        wires: VecDeque::new(),
    };
    let turn = move || steps.pop_front().map(|step| stranger.take(step)).is_some();
    let live = || {
        let Ok(mut endpoint) = join(&host, roll, &settings) else { return };
        let me = endpoint.rank();
        endpoint.listen(&job).unwrap();
        for _ in 0..rounds {
            endpoint.sleep(BRIEF).unwrap();
            for peer in (0..SIZE + 2).map(Rank).filter(|&peer| peer != me) {
                let _ = endpoint.send_timeout(peer, Tag(0), &[0; 2000], BRIEF);
                let _ = endpoint.try_recv(peer, Tag(0));
            }
            let _ = endpoint.connect_timeout(&format!("{job} elsewhere"), BRIEF);
        }
        endpoint.send_timeout(me, Tag(1), b"still here", AMPLE).unwrap();
        assert_eq!(*endpoint.recv_timeout(me, Tag(1), AMPLE).unwrap(), *b"still here");
    };
    allocations::at_most(MAX_ALLOCATION_BYTES, || solo::meanwhile(turn, live));
}
