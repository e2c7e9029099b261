//! One-sided memory. Every test runs by mappings, and by frames that are large and small.

use std::time::Duration;

use shmlink::{Any, Element, Endpoint, Error, Heap, Rank, Tag};

use crate::{assert_fails, job};

fn on_each_path(
    size: u32,
    settings: &str,
    rank: fn(u32, &mut Endpoint, Heap) -> Result<(), Error>,
) {
    for path in ["", "add_procs_cutoff=0", "reliable=on", "reliable=on max_frag_size=100"] {
        // A rank that has lost its core must not count as unreachable.
        job(size, &format!("{settings} {path} reliable_retries=100000"), move |me, end| {
            rank(me, end, Heap::new(&end.world()))
        });
    }
}

fn pass_round<T: Element>(end: &mut Endpoint, heap: &Heap, values: &[T]) -> Result<(), Error> {
    let (me, next) = (end.rank(), Rank((end.rank().0 + 1) % end.size()));
    let array = heap.array::<T, _>(end, values.len() + 2)?;
    array.put(end, next, 1, values)?;
    heap.barrier(end)?;
    for from in [me, next] {
        let mut got = vec![values[0]; array.len()];
        array.get(end, from, 0, &mut got)?;
        assert!(got == [&[T::default()], values, &[T::default()]].concat());
    }
    array.free(end)
}

#[test]
fn every_type_arrives_and_its_neighbours_stay_zero() {
    on_each_path(3, "", |_, end, heap| {
        pass_round(end, &heap, &[1, u8::MAX])?;
        pass_round(end, &heap, &[-1, i8::MIN])?;
        pass_round(end, &heap, &[-2, i16::MAX])?;
        pass_round(end, &heap, &[0x0102_0304u32])?;
        pass_round(end, &heap, &[-1.5, f32::INFINITY])?;
        pass_round(end, &heap, &[i64::MIN, -3])?;
        pass_round(end, &heap, &Vec::from_iter(1..=200u8))?;
        pass_round(end, &heap, &Vec::from_iter(-300..0i16))?;
        pass_round(end, &heap, &Vec::from_iter(-300..0i32))?;
        pass_round(end, &heap, &Vec::from_iter((1..40_000).map(|n| f64::from(n).sqrt())))
    });
}

#[test]
fn no_ticket_is_drawn_twice() {
    on_each_path(3, "", |_, end, heap| {
        let tickets = heap.atomics::<u32, _>(end, 1)?;
        let draws = (0..80).map(|_| Ok(tickets.fetch_add(end, Rank(1), 0, 1)? as u8));
        let drawn: Vec<u8> = draws.collect::<Result<_, Error>>()?;
        let mut all = end.world().all_gather(end, &drawn)?.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..240));
        Ok(())
    });
}

#[test]
fn atomics_give_what_was_there_and_wrap() {
    on_each_path(2, "", |me, end, heap| {
        let (words, other) = (heap.atomics::<i32, _>(end, 2)?, Rank(1 - me));
        assert_eq!(words.swap(end, other, 0, -7)?, 0);
        assert_eq!(words.compare_swap(end, other, 0, 7, 1)?, -7);
        assert_eq!(words.compare_swap(end, other, 0, -7, i32::MIN)?, -7);
        assert_eq!(words.fetch_add(end, other, 0, -1)?, i32::MIN);
        assert_eq!((words.load(end, other, 0)?, words.load(end, other, 1)?), (i32::MAX, 0));
        words.free(end)
    });
}

#[test]
fn a_sleeper_wakes_for_each_put() {
    on_each_path(2, "spin_time=0s", |me, end, heap| {
        let ball = heap.array::<u64, _>(end, 1)?;
        for stroke in 1..100 {
            if stroke % 2 == u64::from(me) {
                ball.put(end, Rank(1 - me), 0, &[stroke])?;
            } else {
                ball.wait_until(end, 0, |ball| ball == stroke)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_put_arrives_before_a_later_message_and_shows_to_a_rank_that_only_polls() {
    on_each_path(2, "", |me, end, heap| {
        let words = heap.atomics::<u32, _>(end, 1)?;
        if me == 0 {
            words.store(end, Rank(1), 0, 1)?;
            end.send(Rank(1), Tag(0), b"")?;
            end.recv(Rank(1), Any)?;
            return words.store(end, Rank(1), 0, 2);
        }
        end.recv(Rank(0), Any)?;
        assert_eq!(words.load(end, Rank(1), 0)?, 1);
        end.send(Rank(0), Tag(0), b"")?;
        while words.load(end, Rank(1), 0)? != 2 {
            std::thread::yield_now();
        }
        Ok(())
    });
}

#[test]
fn nothing_waits_behind_the_cap_on_unmatched_messages() {
    on_each_path(2, "max_unmatched=1k", |me, end, heap| {
        let (words, other) = (heap.atomics::<u32, _>(end, 1)?, Rank(1 - me));
        (0..20).try_for_each(|_| end.start_send(other, Tag(0), &[0; 200], drop))?;
        assert_fails(end.recv(other, Tag(1)), "max_unmatched");
        heap.barrier(end)?;
        words.store(end, other, 0, 1)?;
        words.fetch_add(end, other, 0, 1)?;
        words.wait_until(end, 0, |sum| sum == 2)?;
        words.free(end)?;
        (0..20).try_for_each(|_| end.recv(other, Tag(0)).map(drop))
    });
}

#[test]
fn an_access_out_of_bounds_is_an_error_and_does_nothing() {
    on_each_path(2, "", |me, end, heap| {
        let (array, other) = (heap.array::<u8, _>(end, 4)?, Rank(1 - me));
        assert_fails(array.put(end, other, 3, &[1, 1]), "2 elements from index 3 on");
        assert_fails(array.put(end, other, usize::MAX, &[1, 1]), "an allocation of 4");
        assert_fails(array.get(end, other, 5, &mut []), "an allocation of 4");
        assert_fails(array.get(end, other, 3, &mut [0; 2]), "2 elements from index 3 on");
        assert_fails(array.wait_until(end, 4, |_| true), "an allocation of 4");
        assert_fails(array.put(end, Rank(2), 0, &[1]), "no rank 2");
        assert_fails(array.put(&mut Endpoint::init()?, other, 0, &[1]), "another endpoint");
        array.put(end, other, 4, &[])?;
        let none = heap.atomics::<u32, _>(end, 0)?;
        assert_fails(none.fetch_add(end, other, 0, 1), "an allocation of 0");
        let mut got = [9; 4];
        array.get(end, other, 0, &mut got)?;
        assert_eq!(got, [0; 4]);
        array.free(end)
    });
}

#[test]
fn an_allocation_fails_at_every_member_or_at_none() {
    on_each_path(2, "max_heap_memory=8k", |me, end, heap| {
        assert_fails(heap.array::<u8, _>(end, 1 + me as usize), "allocates 2 of u8");
        let mixed = match me {
            0 => heap.array::<u32, _>(end, 1).map(drop),
            _ => heap.atomics::<u32, _>(end, 1).map(drop),
        };
        assert_fails(mixed, "allocates 1 of atomic u32");
        assert_fails(heap.array::<u64, _>(end, [1, usize::MAX][me as usize]), "max_heap_memory");
        for _ in 0..3 {
            let all = heap.array::<u64, _>(end, 1024)?;
            assert_fails(heap.array::<u8, _>(end, 1), "max_heap_memory");
            all.free(end)?;
        }
        Ok(())
    });
}

#[test]
fn a_wait_ends_with_its_time_or_with_the_last_writer() {
    on_each_path(2, "", |me, end, heap| {
        let words = heap.atomics::<u32, _>(end, 1)?;
        assert_eq!(
            words.wait_until_timeout(end, 0, Duration::ZERO, |v| v > 0),
            Err(Error::Timeout)
        );
        heap.barrier(end)?;
        if me == 1 {
            return words.store(end, Rank(0), 0, 1);
        }
        assert_fails(words.wait_until(end, 0, |v| v == 2), "rank 1 is gone");
        assert_eq!(words.wait_until(end, 0, |v| v == 1), Ok(1));
        assert_fails(words.store(end, Rank(1), 0, 1), "rank 1 is gone");
        assert_fails(words.load(end, Rank(1), 0), "rank 1 is gone");
        Ok(())
    });
}

#[test]
fn a_heap_has_the_ranks_of_its_communicator() {
    on_each_path(4, "", |me, end, _| {
        let pair = end.world().split(end, me % 2, -i64::from(me))?;
        let words = Heap::new(&pair).atomics::<u32, _>(end, 1)?;
        words.store(end, Rank(1 - pair.rank().0), 0, me + 1)?;
        assert_eq!(words.wait_until(end, 0, |v| v > 0)?, (me ^ 2) + 1);
        words.free(end)
    });
}

#[test]
fn a_mapped_part_needs_nothing_of_its_owner() {
    let meeting = std::sync::Barrier::new(2);
    job(2, "", move |me, end| {
        let words = Heap::new(&end.world()).atomics::<u32, _>(end, 1)?;
        if me == 0 {
            words.fetch_add(end, Rank(1), 0, 5)?;
        }
        meeting.wait();
        assert_eq!(words.load(end, Rank(1), 0)?, 5);
        words.free(end)
    });
}

#[test]
fn the_cap_counts_the_pages_that_small_allocations_take() {
    job(1, "max_heap_memory=16k", |_, end| {
        let heap = Heap::new(&end.world());
        let held: Vec<_> =
            std::iter::from_fn(|| heap.array::<u64, _>(end, 1).ok()).take(9).collect();
        assert_eq!(held.len(), 4);
        Ok(())
    });
}

#[test]
fn members_that_free_different_allocations_are_told_and_keep_both() {
    on_each_path(2, "", |me, end, heap| {
        let (first, second) = (heap.array::<u32, _>(end, 1)?, heap.array::<u32, _>(end, 1)?);
        let (freed, kept) = if me == 0 { (first, second) } else { (second, first) };
        let error = freed.free(end).unwrap_err().to_string();
        assert!(error.contains("free different allocations"), "{error}");
        let (later, mut found) = (heap.array::<u32, _>(end, 1)?, [9]);
        kept.put(end, Rank(1 - me), 0, &[7])?;
        heap.barrier(end)?;
        later.get(end, Rank(me), 0, &mut found)?;
        assert_eq!(found, [0]);
        heap.barrier(end)
    });
}
