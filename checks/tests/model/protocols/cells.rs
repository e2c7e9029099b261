//! One-sided memory, through whole endpoints. These models are about orderings, so only loom runs them.

use shmlink::route::Wiring;
use shmlink::{Atomics, Endpoint, Feed, Heap, Rank, Subscription, Tag};
use shmlink_model::{Loom, LoomHost};

use super::endpoints::joiner;
use super::{Bounds, Checked, Explored};
use crate::support::config;

type End = Endpoint<Loom>;
type Words = Atomics<u32, Loom>;

const DATA: usize = 0;
const FLAG: usize = 1;
const FIRST: Rank = Rank(0);
const SECOND: Rank = Rank(1);
/// Where there is a third rank, its shared memory is wrapped, and so it accesses by frames.
const THIRD: Rank = Rank(2);

pub fn data_is_seen_once_its_flag_is(bounds: Bounds) -> Explored {
    explore(bounds, 2, |end, heap, words| match end.rank() {
        FIRST => announce(end, heap, words),
        _ => look(end, words),
    })
}

/// The first rank never calls the library again, so nothing but the put can wake the second.
///
/// Each spin of the second makes loom run the first. So the first lets some spins go by, or its put
/// would always come before the sleep.
pub fn a_rank_that_sleeps_on_a_cell_is_woken(bounds: Bounds) -> Explored {
    let after = |spins| {
        explore(bounds, 2, move |end, _, words| match end.rank() {
            FIRST => {
                (0..spins).for_each(|_| loom::thread::yield_now());
                words.store(end, SECOND, FLAG, 1).unwrap();
            }
            _ => _ = words.wait_until(end, FLAG, |flag| flag == 1).unwrap(),
        })
    };
    (0..5).map(after).sum()
}

/// The second rank carries out the third's puts, while the first reads its memory directly.
pub fn a_put_by_frames_keeps_its_order_for_a_third_rank(bounds: Bounds) -> Explored {
    explore(bounds, 3, |end, heap, words| match end.rank() {
        THIRD => announce(end, heap, words),
        SECOND => _ = words.wait_until(end, FLAG, |flag| flag == 1).unwrap(),
        _ => look(end, words),
    })
}

fn announce(end: &mut End, heap: &Heap, words: &Words) {
    words.store(end, SECOND, DATA, 7).unwrap();
    heap.fence(end).unwrap();
    words.store(end, SECOND, FLAG, 1).unwrap();
}

fn look(end: &mut End, words: &Words) {
    if words.load(end, SECOND, FLAG).unwrap() == 1 {
        assert_eq!(words.load(end, SECOND, DATA).unwrap(), 7, "a put was lost");
    }
}

/// Each rank that misses the other's flag adds one, and finds out whether it is the second to.
pub fn of_two_puts_before_a_quiet_one_is_seen(bounds: Bounds) -> Explored {
    explore(bounds, 2, |end, heap, words| {
        let me = end.rank();
        words.store(end, Rank(1 - me.0), FLAG, 1).unwrap();
        heap.quiet(end).unwrap();
        if words.load(end, me, FLAG).unwrap() == 0 {
            assert_eq!(words.fetch_add(end, FIRST, DATA, 1).unwrap(), 0, "a put was lost");
        }
    })
}

pub fn no_atomic_addition_is_lost(bounds: Bounds) -> Explored {
    explore(bounds, 2, |end, _, words| {
        words.fetch_add(end, FIRST, DATA, 1).unwrap();
        if end.rank() == FIRST {
            words.wait_until(end, DATA, |sum| sum == 2).unwrap();
        }
    })
}

/// The fourth frame overwrites the first, which the subscriber may be reading.
pub fn a_feed_gives_whole_frames_and_wakes_its_subscriber(bounds: Bounds) -> Explored {
    let join = joiner::<Loom>(2, "");
    let prepare = move |rank, host| {
        let mut end = join(rank, host);
        let mut feed = (rank == FIRST).then(|| Feed::new(&mut end, 1, 1).unwrap());
        feed.iter_mut().for_each(|feed| feed.invite(&mut end, SECOND, Tag(0)).unwrap());
        let invitation = (rank == SECOND).then(|| end.recv(FIRST, None).unwrap());
        let subscription = invitation.map(|it| Subscription::open(&mut end, &it).unwrap());
        (end, feed, subscription)
    };
    Loom::explore(bounds, 2, prepare, |_, (mut end, feed, subscription)| {
        if let Some(mut feed) = feed {
            (1..=4).for_each(|value| feed.publish(&mut end, &[value]).unwrap());
        }
        if let Some(mut subscription) = subscription {
            let mut buffer = [0];
            let frame = subscription.next(&mut end, &mut buffer).unwrap();
            assert_eq!((frame.len, buffer), (1, [1 + frame.skipped as u8]), "a frame was lost");
        }
        Loom::abandon(end);
    })
}

fn explore(
    bounds: Bounds,
    size: u32,
    body: impl Fn(&mut End, &Heap, &Words) + Send + Sync + 'static,
) -> Explored {
    let settings = config("spin_time=0s fifo_size=4 max_in_flight=2").without_env();
    let prepare = move |rank, host: LoomHost| {
        let mut wiring = Wiring::default();
        if rank == THIRD {
            wiring.wrapper = Some(Box::new(|transport| transport));
        }
        let mut end = Loom::join_on(host, (rank, size), &settings, wiring).unwrap();
        let heap = Heap::new(&end.world());
        let words = heap.atomics(&mut end, 2).unwrap();
        // loom never gives a thread a stale value that it had read before it last yielded. This nap
        // leaves a value in the second rank's doorbell that the first has not read.
        if rank == SECOND {
            end.sleep(std::time::Duration::from_secs(1)).unwrap();
        }
        (end, heap, words)
    };
    Loom::explore(bounds, size, prepare, move |_, (mut end, heap, words)| {
        body(&mut end, &heap, &words);
        Loom::abandon(end);
    })
}
