//! One-sided memory. With `--reliable` the same accesses travel as frames.

use std::time::Duration;

use shmlink::{Array, Atomics, Element, Error, Heap, Platform, Rank};

use super::{Played, Player};

const MAX_ELEMENTS: u64 = 4096;
const BACK_OFF: Duration = Duration::from_micros(5);

/// The indices of the atomics.
const FLAG: usize = 0;
const CLAIM: usize = 1;
const LOCK: usize = 2;
const COUNT: usize = 3;

const FIRST: Rank = Rank(0);

pub(super) fn play<P: Platform>(player: &mut Player<P>) -> Played {
    let heap = Heap::new(&player.endpoint.world());
    let words = heap.atomics::<u32, P>(&mut player.endpoint, 4)?;
    let guarded = heap.array::<u16, P>(&mut player.endpoint, 1)?;
    let rounds = player.plan.messages.min(u32::MAX.into()) as u32;
    for round in 1..=rounds {
        match round % 4 {
            0 => pass_on(player, &heap, &words, round, |n| n as u8)?,
            1 => pass_on(player, &heap, &words, round, |n| n.wrapping_mul(0x0102_0304_0506_0709))?,
            2 => pass_on(player, &heap, &words, round, |n| -(n as f32))?,
            _ => pass_on(player, &heap, &words, round, |n| (n as i16).wrapping_neg())?,
        }
        claim(player, &heap, &words, round)?;
        count_under_lock(player, &heap, &words, &guarded)?;
        words.fetch_add(&mut player.endpoint, FIRST, COUNT, 1)?;
    }
    heap.barrier(&mut player.endpoint)?;
    let total = rounds.wrapping_mul(player.plan.ranks);
    let count = words.load(&mut player.endpoint, FIRST, COUNT)?;
    player.expect("the atomic count", count, total)?;
    let mut count = [0];
    guarded.get(&mut player.endpoint, FIRST, 0, &mut count)?;
    player.expect("the count under the lock", count, [total as u16])?;
    guarded.free(&mut player.endpoint)?;
    words.free(&mut player.endpoint)?;
    count_widely(player, &heap)
}

/// Each rank fills the next one's part of a new array, and raises its flag.
fn pass_on<T: Element, P: Platform>(
    player: &mut Player<P>,
    heap: &Heap,
    words: &Atomics<u32, P>,
    round: u32,
    element: impl Fn(u64) -> T,
) -> Played {
    let most = (player.plan.size.end() / size_of::<T>() as u64).clamp(1, MAX_ELEMENTS);
    let len = (most >> (round % 13)).max(1);
    let values = |Rank(to)| (1..=len).map(|n| element(n + u64::from(to))).collect::<Vec<_>>();
    let (me, next) = (player.rank(), player.after(1));
    let endpoint = &mut player.endpoint;
    let data = heap.array::<T, P>(endpoint, len as usize)?;

    data.put(endpoint, next, 0, &values(next))?;
    heap.fence(endpoint)?;
    words.store(endpoint, next, FLAG, round)?;

    words.wait_until(endpoint, FLAG, |flag| flag == round)?;
    let mut got = vec![T::default(); len as usize];
    for from in [me, next] {
        data.get(&mut player.endpoint, from, 0, &mut got)?;
        let wrong = got.iter().zip(values(from)).position(|(&got, right)| got != right);
        player.expect(format_args!("the first wrong element at rank {from}"), wrong, None)?;
    }
    Ok(data.free(&mut player.endpoint)?)
}

/// Each rank puts a claim, and then looks for the one before it. They cannot all miss it.
fn claim<P: Platform>(
    player: &mut Player<P>,
    heap: &Heap,
    words: &Atomics<u32, P>,
    round: u32,
) -> Played {
    let (me, next, endpoint) = (player.rank(), player.after(1), &mut player.endpoint);
    words.store(endpoint, next, CLAIM, round)?;
    heap.quiet(endpoint)?;
    let mut latest = [words.load(endpoint, me, CLAIM)?];
    endpoint.world().all_reduce(endpoint, &mut latest, u32::max)?;
    player.expect("the latest claim that any rank saw", latest[0], round)
}

fn count_under_lock<P: Platform>(
    player: &mut Player<P>,
    heap: &Heap,
    words: &Atomics<u32, P>,
    guarded: &Array<u16, P>,
) -> Played {
    let (holder, endpoint) = (player.rank().0 + 1, &mut player.endpoint);
    while words.compare_swap(endpoint, FIRST, LOCK, 0, holder)? != 0 {
        endpoint.sleep(BACK_OFF)?;
    }
    let mut count = [0];
    guarded.get(endpoint, FIRST, 0, &mut count)?;
    guarded.put(endpoint, FIRST, 0, &[count[0].wrapping_add(1)])?;
    heap.fence(endpoint)?;
    let was = words.swap(endpoint, FIRST, LOCK, 0)?;
    player.expect("the holder of the lock", was, holder)
}

/// The sum carries into the high word, where all ranks have such atomics.
fn count_widely<P: Platform>(player: &mut Player<P>, heap: &Heap) -> Played {
    let (endpoint, step) = (&mut player.endpoint, u64::from(u32::MAX));
    let mut all_can = [u8::from(cfg!(target_has_atomic = "64"))];
    endpoint.world().all_reduce(endpoint, &mut all_can, u8::min)?;
    let sum = match heap.atomics::<u64, P>(endpoint, 1) {
        Err(Error::InvalidArgument(_) | Error::Abandoned { .. }) if all_can == [0] => return Ok(()),
        allocated => allocated?,
    };
    sum.fetch_add(endpoint, FIRST, 0, step)?;
    heap.barrier(endpoint)?;
    let total = sum.load(endpoint, FIRST, 0)?;
    sum.free(endpoint)?;
    player.expect("the 64-bit sum", total, step * u64::from(player.plan.ranks))
}
