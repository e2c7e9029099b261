//! What collective calls cost where there are more ranks than any test machine has cores, and how the
//! survivors of deaths agree.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use shmlink::route::{
    Farewell, Header, Local, Look, Profile, Sent, Sink, Token, Transport, Wiring,
};
use shmlink::{Cause, Collective, Endpoint, Error, Instant, Rank, op};
use shmlink_model::{At, Outcome, Sim, Simulation};

use crate::support::{config, depth, seeds};

/// Far longer than all else, so that the time which a call takes counts its rounds.
const ROUND: Duration = Duration::from_secs(10);

/// Delays each frame by a round, and counts the bytes.
struct Meter {
    below: Box<dyn Transport>,
    /// A frame gets its time at the next poll.
    held: VecDeque<(Option<Instant>, Rank, Header, Vec<u8>)>,
    bytes: usize,
    most_bytes: Arc<AtomicUsize>,
}

impl Transport for Meter {
    fn send(&mut self, peer: Rank, header: Header, body: &[u8], _: Option<Token>) -> Sent {
        self.bytes += body.len();
        self.most_bytes.fetch_max(self.bytes, Relaxed);
        self.held.push_back((None, peer, header, body.to_vec()));
        Sent::Done
    }

    fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        self.held.iter_mut().for_each(|frame| _ = frame.0.get_or_insert(now + ROUND));
        while let Some((Some(due), peer, header, body)) = self.held.front()
            && *due <= now
        {
            assert!(self.below.send(*peer, *header, body, None).has_gone());
            self.held.pop_front();
        }
        self.below.poll(now, look, sink)
    }

    fn alarm(&self) -> Instant {
        let due = self.held.front().map_or(Instant::NEVER, |frame| frame.0.unwrap_or_default());
        self.below.alarm().min(due)
    }

    fn is_flushed(&self) -> bool {
        self.held.is_empty()
    }

    fn profile(&self) -> Profile {
        self.below.profile()
    }

    fn reaches(&self, peer: Rank) -> bool {
        self.below.reaches(peer)
    }

    fn connect(&mut self, peer: Rank) {
        self.below.connect(peer);
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        self.below.disconnect(peer, cause);
    }

    fn is_drained(&mut self, peer: Rank) -> bool {
        self.below.is_drained(peer)
    }

    fn arm(&mut self, waker: &Waker) {
        self.below.arm(waker);
    }

    fn disarm(&mut self) {
        self.below.disarm();
    }

    fn close(&mut self, farewell: Farewell) {
        self.below.close(farewell);
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        self.below.local()
    }
}

type Call = fn(&mut Endpoint<Sim>, &mut [u32], &mut [u32]) -> Result<(), Error>;

/// The rounds of each call, whose buffers have `len` values, and the most bytes that any rank sends.
fn measure(size: u32, len: usize, calls: &'static [Call]) -> (Vec<u32>, usize) {
    let most_bytes = Arc::<AtomicUsize>::default();
    let counter = Arc::clone(&most_bytes);
    let wiring = move |_, _| {
        let (mut wiring, most_bytes) = (Wiring::default(), Arc::clone(&counter));
        let meter =
            |below| Box::new(Meter { below, held: VecDeque::new(), bytes: 0, most_bytes }) as _;
        wiring.wrapper = Some(Box::new(meter));
        wiring
    };
    let program = move |mut end: Endpoint<Sim>| {
        let (mut one, mut other, mut start) = (vec![1; len], vec![1; len], Instant::default());
        let rounds = calls.iter().map(|call| {
            start = start + 100 * ROUND;
            end.sleep(start - end.now())
                .and_then(|()| call(&mut end, &mut one, &mut other))
                .unwrap();
            ((end.now() - start).as_secs() / ROUND.as_secs()) as u32
        });
        let rounds = Vec::from_iter(rounds);
        end.sleep(100 * ROUND).unwrap();
        rounds
    };
    let settings = config("add_procs_cutoff=0 spin_time=0s max_procs=1024");
    let run =
        Simulation::new(size).config(settings).wiring(wiring).max_steps(u64::MAX).run(1, program);
    assert!(run.failure.is_none(), "{:?}", run.failure);
    let most =
        |call: usize| run.outcomes.iter().map(|it| it.returned().unwrap()[call]).max().unwrap();
    ((0..calls.len()).map(most).collect(), most_bytes.load(Relaxed))
}

fn sizes() -> impl Iterator<Item = u32> {
    [4, 5, 7, 8, 12, 33, 64]
        .into_iter()
        .chain([255, 1000, 1024].into_iter().filter(|_| depth() > 1))
}

#[test]
fn a_short_call_takes_at_most_one_round_more_than_the_logarithm() {
    const CALLS: &[Call] = &[
        |end, _, _| end.barrier(),
        |end, one, _| end.run(Collective::broadcast(Rank(3), &mut one[..1])),
        |end, one, _| end.run(Collective::all_reduce_in_place(&mut one[..1], op::Sum)),
        |end, one, _| end.run(Collective::reduce_in_place(Rank(3), &mut one[..1], op::Sum)),
        |end, one, _| end.run(Collective::scan_in_place(&mut one[..1], op::Sum)),
        |end, one, _| end.run(Collective::reduce_scatter_in_place(one, op::Sum)),
        |end, one, all| end.run(Collective::gather(Rank(3), &one[..1], all)),
        |end, one, all| end.run(Collective::scatter(Rank(3), all, &mut one[..1])),
        |end, one, all| end.run(Collective::all_gather(&one[..1], all)),
        |end, one, other| end.run(Collective::all_to_all(one, other)),
    ];
    for size in sizes() {
        let (rounds, log) =
            (measure(size, size as usize, CALLS).0, size.next_power_of_two().ilog2());
        println!("{size} ranks take {rounds:?} rounds");
        assert!(rounds.iter().all(|rounds| (1..=log + 1).contains(rounds)), "{size}: {rounds:?}");
    }
}

#[test]
fn a_long_all_reduce_sends_its_buffer_twice_or_else_three_times() {
    const LEN: usize = 17 << 10;
    for size in sizes() {
        let bytes = measure(
            size,
            LEN,
            &[|end, one, other| end.run(Collective::all_reduce(one, other, op::Sum))],
        )
        .1;
        let (times, limit) =
            (bytes as f64 / (4 * LEN) as f64, if size.is_power_of_two() { 2.2 } else { 3.2 });
        println!("one of {size} ranks sends the buffer {times:.2} times");
        assert!((1.4..=limit).contains(&times), "{size}: {times}");
    }
}

#[test]
fn survivors_shrink_to_one_communicator_even_if_another_dies_meanwhile() {
    let program = |mut end: Endpoint<Sim>| {
        let (mut team, mut shrinks) = (end.world(), 0);
        loop {
            let mut ranks = [1u32 << end.rank().0];
            let summed = end.on(&team).run(Collective::all_reduce_in_place(&mut ranks, op::BitOr));
            if team.agree(&mut end, summed.is_ok().into()).unwrap() == 1 {
                return (ranks[0], shrinks);
            }
            (team, shrinks) = (team.shrink(&mut end).unwrap(), shrinks + 1);
        }
    };
    let mut seen = std::collections::BTreeSet::new();
    let simulation = Simulation::new(4).seeds(seeds(1)).kill(Rank(3), At::Step(0));
    simulation.kill(Rank(0), At::EveryStep).check_with(program, |run| {
        let [_, Outcome::Returned(one), Outcome::Returned(other), Outcome::Killed] =
            &run.outcomes[..]
        else {
            panic!("{:?}", run.outcomes);
        };
        assert_eq!(one, other);
        seen.insert(*one);
    });
    assert_eq!(Vec::from_iter(seen), [(0b110, 1), (0b110, 2), (0b111, 1)]);
}

#[test]
fn a_reduction_keeps_the_lower_ranks_on_the_left() {
    // Short data is joined at a leader. Long data is reduced by slices, or across machines by halves.
    for (len, machines, seeds) in [(1, 1, seeds(5)), (5000, 1, 0..1), (5000, 2, 0..1)] {
        Simulation::new(5).machines(machines).seeds(seeds).check(move |mut end| {
            let mut leftmost = vec![end.rank().0; len];
            end.run(Collective::all_reduce_in_place(&mut leftmost, |left: u32, _: u32| left))?;
            assert!(leftmost.iter().all(|&rank| rank == 0));
            end.barrier()
        });
    }
}
