//! The choice among transports, with a made-up network beside shared memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use shmlink::config::Settings;
use shmlink::link::Roll;
use shmlink::platform::{Instant, Memory, Seam, Site};
use shmlink::route::{
    Farewell, Header, Local, Look, Profile, Sent, Sink, Terms, Token, Transport, Wiring,
};
use shmlink::{Cause, Endpoint, Error, Heap, Rank, Tag};
use shmlink_model::{Outcome, Sim, SimHost, Simulation};

use crate::support::{body, config, seeds};

const SIZE: u32 = 4;
/// The defaults of shared memory.
const EXCLUSIVITY: u32 = 65535;
const LATENCY: u32 = 100;

enum Packet {
    Frame(Header, Vec<u8>),
    Farewell,
}

/// What the cards of one network share.
#[derive(Default)]
struct Cables {
    inboxes: BTreeMap<Rank, VecDeque<(Rank, Packet)>>,
    sleepers: BTreeMap<Rank, Waker>,
    /// The pairs between which a frame has gone, the lower rank first.
    used: BTreeSet<(u32, u32)>,
    polls: u64,
}

/// A network: its exclusivity, its latency, and the ranks that it connects.
type Network = (u32, u32, &'static [u32]);

struct Card {
    rank: Rank,
    network: Network,
    cables: Arc<Mutex<Cables>>,
    up: BTreeSet<Rank>,
    wanted: Vec<Rank>,
}

/// As the system calls of a real network do. The simulator knows nothing of these cables.
fn order_memory() {
    <Sim as Seam>::Memory::fence(Site::QuietFence);
}

impl Card {
    fn deliver(&self, to: Rank, packet: Packet) {
        order_memory();
        let mut cables = self.cables.lock().unwrap();
        cables.inboxes.entry(to).or_default().push_back((self.rank, packet));
        let sleeper = cables.sleepers.remove(&to);
        // Waking lets the simulator run another rank.
        drop(cables);
        sleeper.into_iter().for_each(Waker::wake);
    }
}

impl Transport for Card {
    fn profile(&self) -> Profile {
        let (exclusivity, latency, _) = self.network;
        Profile { name: "network", exclusivity, latency, max_body_bytes: 100 }
    }

    fn reaches(&self, peer: Rank) -> bool {
        [self.rank, peer].iter().all(|rank| self.network.2.contains(&rank.0))
    }

    fn connect(&mut self, peer: Rank) {
        self.wanted.push(peer);
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        panic!("rank {peer} is disconnected, as {cause}");
    }

    fn send(&mut self, peer: Rank, header: Header, body: &[u8], _: Option<Token>) -> Sent {
        let pair = (self.rank.min(peer).0, self.rank.max(peer).0);
        self.cables.lock().unwrap().used.insert(pair);
        self.deliver(peer, Packet::Frame(header, body.to_vec()));
        Sent::Done
    }

    fn poll(&mut self, _: Instant, _: Look, sink: &mut dyn Sink) -> bool {
        let mut cables = self.cables.lock().unwrap();
        cables.polls += 1;
        let packets = cables.inboxes.remove(&self.rank).unwrap_or_default();
        drop(cables);
        if !packets.is_empty() {
            order_memory();
        }
        let has_news = !packets.is_empty() || !self.wanted.is_empty();
        for peer in self.wanted.drain(..).chain(packets.iter().map(|&(peer, _)| peer)) {
            if self.up.insert(peer) {
                sink.up(peer, Terms::from(&Settings::default()));
            }
        }
        for (peer, packet) in packets {
            match packet {
                Packet::Frame(header, body) => {
                    _ = sink.frame(peer, header, &mut &body[..]).unwrap()
                }
                Packet::Farewell => sink.down(peer, Cause::Exited),
            }
        }
        has_news
    }

    fn is_drained(&mut self, _: Rank) -> bool {
        true
    }

    fn is_flushed(&self) -> bool {
        true
    }

    fn arm(&mut self, waker: &Waker) {
        self.cables.lock().unwrap().sleepers.insert(self.rank, waker.clone());
    }

    fn alarm(&self) -> Instant {
        if self.wanted.is_empty() { Instant::NEVER } else { Instant::default() }
    }

    fn disarm(&mut self) {}

    fn close(&mut self, _: Farewell) {
        self.up.iter().for_each(|&peer| self.deliver(peer, Packet::Farewell));
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        None
    }
}

/// Runs `program` on four ranks, `per_machine` to a machine. Gives their outcomes, and the cables of
/// each network, which must not depend on the seed.
fn run<T: Clone + Send + 'static>(
    (per_machine, settings): (u32, &str),
    networks: &'static [Network],
    program: fn(Endpoint<Sim>) -> Result<T, Error>,
    mut inspect: impl FnMut(Vec<Result<T, Error>>, Vec<Cables>),
) {
    for seed in seeds(10) {
        let all: Vec<Arc<Mutex<Cables>>> = networks.iter().map(|_| Arc::default()).collect();
        let (shared, settings) = (all.clone(), config(settings).without_env());
        let rank = move |rank: Rank, host: SimHost| {
            let machine = rank.0 / per_machine;
            let locals =
                (0..SIZE).filter(|other| other / per_machine == machine).map(Rank).collect();
            let roll = Roll { job: format!("machine {machine}"), rank, size: SIZE, locals };
            let cards = networks.iter().zip(&shared).map(|(&network, cables)| {
                let (cables, up, wanted) = (Arc::clone(cables), BTreeSet::new(), Vec::new());
                Box::new(Card { rank, network, cables, up, wanted }) as Box<dyn Transport>
            });
            let wiring = Wiring { wrapper: None, others: cards.collect() };
            program(Endpoint::join_on(host, roll, &settings, wiring)?)
        };
        let run = Simulation::new(SIZE).run_hosts(seed, rank);
        assert!(run.failure.is_none(), "seed {seed}: {}", run.failure.unwrap());
        let outcomes = run.outcomes.into_iter().map(|outcome| match outcome {
            Outcome::Returned(outcome) => outcome,
            _ => panic!("seed {seed}: a rank did not return"),
        });
        let cables = all.iter().map(|cables| std::mem::take(&mut *cables.lock().unwrap()));
        inspect(outcomes.collect(), cables.collect());
    }
}

/// Messages, a collective call and atomics between all pairs.
fn mingle(mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
    let (Rank(me), end) = (endpoint.rank(), &mut endpoint);
    let heap = Heap::new(&end.world());
    let sum = heap.atomics::<u32, _>(end, 1)?;
    for other in (0..SIZE).map(Rank) {
        end.send(other, Tag(0), &body(me as usize, 250))?;
        sum.fetch_add(end, other, 0, me)?;
    }
    for other in 0..SIZE {
        assert_eq!(*end.recv(Rank(other), Tag(0))?, body(other as usize, 250));
    }
    heap.barrier(end)?;
    assert_eq!(sum.load(end, Rank(me), 0)?, (0..SIZE).sum::<u32>());
    endpoint.finalize()
}

/// Checks which pairs each network carries. The other pairs have shared memory or loopback.
fn assert_choice(per_machine: u32, networks: &'static [Network], pairs: &[&[(u32, u32)]]) {
    run((per_machine, ""), networks, mingle, |outcomes, cables| {
        assert_eq!(outcomes, vec![Ok(()); SIZE as usize]);
        for (cables, &pairs) in cables.iter().zip(pairs) {
            assert_eq!(Vec::from_iter(cables.used.iter().copied()), pairs);
            assert_eq!(cables.polls > 0, !pairs.is_empty(), "only transports in use are polled");
        }
    });
}

const ALL: &[u32] = &[0, 1, 2, 3];
const ACROSS: &[(u32, u32)] = &[(0, 2), (0, 3), (1, 2), (1, 3)];

#[test]
fn a_less_exclusive_transport_gets_only_the_peers_that_nothing_else_reaches() {
    assert_choice(2, &[(1, 0, ALL)], &[ACROSS]);
    assert_choice(4, &[(1, 0, ALL)], &[&[]]);
}

#[test]
fn exclusivity_beats_latency_and_latency_decides_among_equals() {
    assert_choice(4, &[(EXCLUSIVITY + 1, 9999, &[0, 3])], &[&[(0, 3)]]);
    const NEAR: Network = (EXCLUSIVITY, LATENCY - 1, &[1, 2]);
    assert_choice(4, &[(EXCLUSIVITY, LATENCY + 1, ALL), NEAR], &[&[], &[(1, 2)]]);
    assert_choice(2, &[(5, 9, ALL), (5, 8, &[0, 2]), (4, 0, ALL)], &[&ACROSS[1..], &[(0, 2)], &[]]);
}

#[test]
fn a_job_with_a_rank_that_nothing_reaches_is_refused() {
    run((2, ""), &[], mingle, |outcomes, _| {
        for outcome in outcomes {
            assert!(matches!(outcome, Err(Error::SpansMachines { reached: 2, size: 4, .. })));
        }
    });
    run((1, ""), &[(1, 0, &[0, 1, 2])], mingle, |outcomes, _| {
        assert!(matches!(outcomes[0], Err(Error::SpansMachines { reached: 3, .. })));
        assert!(matches!(outcomes[3], Err(Error::SpansMachines { reached: 1, .. })));
    });
}

#[test]
fn where_that_is_allowed_each_machine_talks_among_itself() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let (far, before) = (Rank(endpoint.rank().0 ^ 2), endpoint.now());
        let sent = endpoint.send(far, Tag(0), &[]);
        assert!(matches!(sent, Err(Error::Unreachable { rank, .. }) if rank == far));
        assert!((endpoint.now() - before).as_millis() < 100);
        let (local, mut sum) = (endpoint.local_communicator(), [endpoint.rank().0]);
        assert!(endpoint.world().all_gather(&mut endpoint, &[]).is_err());
        local.all_reduce(&mut endpoint, &mut sum, |a, b| a + b)?;
        Ok((local.rank().0, sum[0]))
    };
    run((2, "allow_unreachable=on"), &[], program, |outcomes, _| {
        assert_eq!(outcomes, [(0, 1), (1, 1), (0, 5), (1, 5)].map(Ok));
    });
}
