//! Typed collective calls: operators, front ends and mistakes. `reference` checks their results.

use std::ops::Range;
use std::time::Duration;

use shmlink::{Any, Collective, Datum, Endpoint, Error, Operator, Rank, Tag, op};

use crate::{assert_fails, job};

fn reduced<T: Datum>(end: &mut Endpoint, all: [T; 3], op: impl Operator<T>) -> Result<T, Error> {
    let mut values = [all[end.rank().0 as usize]; 37];
    end.run(Collective::all_reduce_in_place(&mut values, op)).map(|()| values[36])
}

#[test]
fn each_operator_gives_what_its_name_says() {
    job(3, "", |_, end| {
        assert_eq!(reduced(end, [200u8, 100, 1], op::Sum)?, 45);
        assert_eq!(reduced(end, [1.5f32, -2.0, 4.0], op::Product)?, -12.0);
        assert_eq!(reduced(end, [3i16, -7, 5], op::Min)?, -7);
        assert_eq!(reduced(end, [3f64, -7.0, 5.0], op::Max)?, 5.0);
        assert_eq!(reduced(end, [[4, 9], [2, 8], [2, 7i32]], op::MinLoc)?, [2, 7]);
        assert_eq!(reduced(end, [[4., 1.], [4., 8.], [2., 0f64]], op::MaxLoc)?, [4., 1.]);
        assert_eq!(
            [reduced(end, [2u32, 4, 1], op::And)?, reduced(end, [2, 0, 1], op::And)?],
            [1, 0]
        );
        assert_eq!([reduced(end, [0i8, 4, 0], op::Or)?, reduced(end, [2, 4, 0], op::Xor)?], [1, 0]);
        assert_eq!(reduced(end, [0b111u64, 0b110, 0b011], op::BitAnd)?, 0b010);
        assert_eq!(reduced(end, [0b001u16, 0b100, 0b001], op::BitOr)?, 0b101);
        assert_eq!(reduced(end, [0b001i64, 0b100, 0b001], op::BitXor)?, 0b100);
        Ok(())
    });
}

/// A sum that notes the most values that it has been given at once.
struct Watched<'a> {
    is_predefined: bool,
    most: &'a mut usize,
}

impl Operator<u32> for Watched<'_> {
    fn combine(&mut self, ours: &mut [u32], theirs: &mut [u32], is_ours_left: bool) {
        *self.most = ours.len().max(*self.most);
        op::Sum.combine(ours, theirs, is_ours_left);
    }

    fn is_predefined(&self) -> bool {
        self.is_predefined
    }
}

#[test]
fn only_a_predefined_operator_runs_on_short_blocks_of_a_piece_that_is_still_in_its_link() {
    job(2, "", |_, end| {
        let Rank(rank) = end.rank();
        // The last block is short, and ends within a cache line.
        for (len, is_predefined) in [(40_003, true), (40_003, false), (3 << 14, true)] {
            let (mut values, mut most) = (Vec::from_iter((0..len).map(|at| at << rank)), 0);
            let sum = Watched { is_predefined, most: &mut most };
            end.run(Collective::all_reduce_in_place(&mut values, sum))?;
            assert!(values.into_iter().eq((0..len).map(|at| 3 * at)), "{len}");
            assert_eq!(most, if is_predefined { 512 } else { 1 << 14 });
        }
        Ok(())
    });
}

#[test]
fn an_operator_on_slices_gets_whole_records_in_order() {
    job(3, "", |me, end| {
        let append = |left: &[u8], right: &mut [u8]| {
            for (left, right) in left.chunks(3).zip(right.chunks_mut(3)) {
                let joined = [left, right].concat().into_iter().filter(|&letter| letter != 0);
                right.iter_mut().zip(joined).for_each(|(place, letter)| *place = letter);
            }
        };
        let mut words = [b'a' + me as u8, 0, 0].repeat(100_001);
        end.run(Collective::all_reduce_in_place(&mut words, op::Slices::new(3, append)))?;
        assert!(words == b"abc".repeat(100_001));
        let call = Collective::all_reduce_in_place(&mut words[1..], op::Slices::new(3, append));
        assert_fails(end.run(call), "incomplete record");
        Ok(())
    });
}

#[test]
fn the_parts_of_a_reduce_scatter_may_cut_its_records() {
    let add_crosswise = |left: &[u32], right: &mut [u32]| {
        for (left, right) in left.chunks(2).zip(right.chunks_mut(2)) {
            (right[0], right[1]) = (left[1] + right[0], left[0] + right[1]);
        }
    };
    // The longest part takes several segments.
    for len in [1, 5001, 400_001] {
        job(2, "", move |me, end| {
            let op = || op::Slices::new(2, add_crosswise);
            let input = Vec::from_iter((0..2 * len as u32).map(|at| at << me));
            let right = Vec::from_iter((0..2 * len as u32).map(|at| (at ^ 1) + 2 * at));
            for ranges in [[0..len, len..2 * len], [len..2 * len - 1, 1..1]] {
                let right = &right[ranges[me as usize].clone()];
                let (mut output, mut whole) = (vec![0; right.len()], input.clone());
                end.run(Collective::reduce_scatter(&input, &mut output, op()).varying(&ranges))?;
                end.run(Collective::reduce_scatter_in_place(&mut whole, op()).varying(&ranges))?;
                assert!(output == right && whole.starts_with(right));
            }
            Ok(())
        });
    }
}

#[test]
fn typed_messages_arrive_as_values() {
    job(1, "", |_, end| {
        let (mut into, mut pairs) = ([0f64; 3], [[0u16; 2]; 1]);
        end.send_values(Rank(0), Tag(0), &[1.5, -2f64])?;
        let status = end.recv_values(Any, Any, &mut into)?;
        assert_eq!((status.count::<f64>(), status.count::<[u8; 3]>()), (Some(2), None));
        for sent in [&b""[..], b"two"] {
            end.send(Rank(0), Tag(0), sent)?;
            let message = end.recv(Any, Any)?;
            assert_eq!((message.as_ref(), message.status().is_empty()), (sent, sent.is_empty()));
        }
        end.scope(|scope| {
            scope.irecv_values(Any, Any, &mut pairs)?;
            scope.isend_values(Rank(0), Tag(0), &[7u16, 8])
        })?;
        assert_eq!((into, pairs), ([1.5, -2.0, 0.0], [[7, 8]]));
        Ok(())
    });
}

type Call = fn(&mut Endpoint) -> Result<(), Error>;

/// One rank makes the `odd` call. Each gets an error with these `words`, by its next call at the
/// latest, and stays in the job until all have. They can then shrink, and go on.
fn assert_noticed(usual: Call, odd: Call, words: &'static str) {
    for (size, dissenter) in [(2, 0), (3, 2), (5, 1), (6, 5), (8, 3)] {
        job(size, "", move |me, end| {
            let outcome = if me == dissenter { odd(end) } else { usual(end) };
            assert_fails(outcome.and_then(|()| end.run(Collective::barrier())), words);
            let (left, mut sum) = (end.world().shrink(end)?, [1]);
            end.on(&left).run(Collective::all_reduce_in_place(&mut sum, op::Sum))?;
            assert_eq!(sum, [size]);
            Ok(())
        });
    }
}

fn sum<T: Datum>(end: &mut Endpoint, values: &mut [T]) -> Result<(), Error> {
    end.run(Collective::all_reduce_in_place(values, |left, _| left))
}

#[test]
fn members_that_are_in_different_calls_are_told_so() {
    let calls: [Call; 9] = [
        |end| end.barrier(),
        |end| end.run(Collective::barrier()),
        |end| end.world().all_reduce(end, &mut [0u32], u32::max),
        |end| end.run(Collective::scan_in_place(&mut vec![0u32; 100_000], op::Max)),
        |end| end.world().broadcast(end, Rank(0), &mut Vec::new()),
        |end| end.world().all_gather(end, &[0; 16]).map(drop),
        |end| end.world().split(end, 0, 0).map(drop),
        |end| end.world().duplicate(end).map(drop),
        |end| shmlink::Heap::new(&end.world()).array::<u8, _>(end, 1).map(drop),
    ];
    for (index, usual) in calls.into_iter().enumerate() {
        let odd = calls[(index + 1) % calls.len()];
        assert_noticed(usual, odd, "different collective calls");
        assert_noticed(odd, usual, "different collective calls");
    }
}

#[test]
fn members_that_disagree_on_a_root_a_type_or_a_length_are_told_so() {
    let own_root: Call = |end| end.world().broadcast(end, end.rank(), &mut vec![1]);
    assert_noticed(own_root, own_root, "different roots");
    job(2, "", |me, end| {
        let outcome = end.world().broadcast(end, Rank(7 * me), &mut vec![1]);
        assert_eq!(outcome.is_err(), me == 1);
        assert!(end.world().broadcast(end, Rank(1), &mut vec![2]).is_err());
        end.barrier()
    });
    assert_noticed(
        |end| sum(end, &mut [1u32]),
        |end| sum(end, &mut [1f32]),
        "disagree on the type",
    );
    assert_noticed(|end| sum(end, &mut [1u8]), |end| sum(end, &mut [1u8; 99_999]), "on the length");
    fn varying(end: &mut Endpoint, len: usize) -> Result<(), Error> {
        let ranges = vec![0..len; end.size() as usize];
        end.run(Collective::all_to_all_varying(&[0u8; 9], &ranges, &mut [0; 9], &ranges))
    }
    assert_noticed(|end| varying(end, 1), |end| varying(end, 2), "disagree on the length");
}

#[test]
fn a_mismatch_leaves_the_values_of_a_reduction_as_they_were() {
    // The error may reach the first two members before they have combined anything.
    for len in [1; 20].into_iter().chain([50_000]) {
        job(4, "", move |me, end| {
            let mut values = vec![1u32; len + usize::from(me == 3)];
            assert_fails(end.world().all_reduce(end, &mut values, |a, b| a + b), "on the length");
            assert!(values.iter().all(|&value| value == 1));
            end.barrier()
        });
    }
}

#[test]
fn wrong_arguments_do_no_harm_if_all_have_them_and_hang_nobody_if_one_has() {
    job(3, "", |me, end| {
        assert_fails(end.run(Collective::broadcast(Rank(3), &mut [0u8])), "no rank 3");
        assert_fails(end.run(Collective::all_gather(&[0u8], &mut [0; 4])), "4 values in 3 equal");
        assert_fails(end.run(Collective::scan(&[0u8], &mut [], op::Sum)), "1 values in one buffer");
        assert_fails(end.run(Collective::barrier().varying(&[])), "no parts");
        let ranges = [0..1, 1..2, 2..9];
        assert_fails(
            end.run(Collective::all_gather_in_place(&mut [0u8; 3]).varying(&ranges)),
            "2..9",
        );
        end.run(Collective::barrier())?;
        let outcome = end.run(Collective::broadcast(Rank(3 * (me % 2)), &mut [0u8]));
        assert!(outcome.and(end.run(Collective::barrier())).is_err());
        end.barrier()
    });
}

#[test]
fn wrong_arguments_are_counted_in_values_and_refused_each_time() {
    job(2, "", |_, end| {
        let (two, out) = (&[0u32; 2], &mut [0u32; 6]);
        for _ in 0..2 {
            assert_fails(end.run(Collective::all_gather(two, out)), "3 values in one buffer for 2");
        }
        let call = Collective::exclusive_scan(two, out, op::Sum);
        let outcome = end.run(call).and(end.run(Collective::barrier()));
        assert!(outcome.is_err(), "only rank 0 has no use for its output");
        end.barrier()
    });
    job(2, "", |me, end| {
        let (values, root) = (&mut [0u32; 3], Rank(me));
        assert_fails(end.run(Collective::all_gather_in_place(values)), "cut 3 values in 2");
        assert_fails(end.run(Collective::gather_in_place(root, values)), "cut 3 values in 2");
        assert_fails(end.run(Collective::scatter_in_place(root, values)), "cut 3 values in 2");
        assert_fails(end.run(Collective::all_to_all(values, &mut [0; 2])), "cut 3 values in 2");
        assert_fails(end.run(Collective::reduce(root, values, &mut [], op::Sum)), "3 values in");
        for (ranges, words) in [
            (&[0..1, Range { start: 2, end: 1 }][..], "the range 2..1 in 3 values"),
            (&[0..1, 1..4], "the range 1..4 in 3 values"),
            (&[0..1, 1..2, 2..3], "3 ranges for 2 members"),
        ] {
            assert_fails(end.run(Collective::all_gather_in_place(values).varying(ranges)), words);
        }
        let none = |_: &[u32], _: &mut [u32]| {};
        for unit in [0, (64 << 20) + 1] {
            let call = Collective::scan_in_place(&mut [], op::Slices::new(unit, none));
            assert_fails(end.run(call), "1 byte to 256 MiB");
        }
        assert_fails(end.run(Collective::broadcast(Rank(0), &mut [[0u8; 0]])), "1 byte to");
        end.run(Collective::scan_in_place(&mut [], op::Slices::new(64 << 20, none)))
    });
}

#[test]
fn members_that_disagree_on_ranges_or_on_a_part_are_told_so() {
    fn gather(end: &mut Endpoint, len: usize) -> Result<(), Error> {
        let ranges = vec![0..len; end.size() as usize];
        end.run(Collective::all_gather_in_place(&mut [0u8; 9]).varying(&ranges))
    }
    assert_noticed(|end| gather(end, 1), |end| gather(end, 2), "ranges with the digest");
    fn scatter(end: &mut Endpoint, start: usize) -> Result<(), Error> {
        let ranges = vec![start..start + 1; end.size() as usize];
        end.run(Collective::reduce_scatter_in_place(&mut [0u8; 9], op::Sum).varying(&ranges))
    }
    assert_noticed(|end| scatter(end, 1), |end| scatter(end, 2), "ranges with the digest");
    job(2, "", |me, end| {
        let outcome = if me == 0 { sum(end, &mut [0i16; 2]) } else { sum(end, &mut [0f32]) };
        assert_fails(outcome, "rank 0 has i16, and rank 1 has f32");
        end.barrier()
    });
    job(2, "", |me, end| {
        let outcome = end.run(Collective::broadcast(Rank(me), &mut [0u8]));
        assert_fails(
            outcome.and_then(|()| end.run(Collective::barrier())),
            "rank 0 has root 0, and rank 1 has root 1",
        );
        end.barrier()
    });
}

#[test]
fn members_may_differ_in_whether_an_all_to_all_is_in_place() {
    for (size, len) in [(2, 100), (2, 300_000), (3, 5000), (3, 300_000)] {
        job(size, "", move |me, end| {
            let parts = |of: fn(u32, u32) -> u32| {
                let part = |other| (0..len).map(move |at| 16 * at + of(me, other));
                Vec::from_iter((0..size).flat_map(part))
            };
            let (input, mut output) = (parts(|me, to| 4 * me + to), parts(|me, to| 4 * me + to));
            match me {
                1 => end.run(Collective::all_to_all(&input, &mut output))?,
                _ => end.run(Collective::all_to_all_in_place(&mut output))?,
            }
            assert!(output == parts(|me, from| 4 * from + me));
            end.barrier()
        });
    }
}

#[test]
fn a_long_part_in_place_is_held_against_all_of_its_partners() {
    job(2, "", |me, end| {
        let len = (1 << 20) + me as usize;
        let (mut values, ranges) = (vec![0u8; len], [0..len, 0..len]);
        let call = Collective::all_to_all_in_place(&mut values).varying(&ranges);
        assert_fails(end.run_timeout(call, Duration::from_secs(20)), "disagree on the length");
        end.barrier()
    });
}

#[test]
fn members_that_name_different_groups_are_told_so() {
    job(2, "", |me, end| {
        let group = end.world().group().include(&[Rank(1), Rank(0)][..2 - me as usize])?;
        match end.world().restrict(end, &group) {
            Ok(alone) => assert_eq!((me, alone.unwrap().size()), (1, 1)),
            failed => assert_fails(failed, "rank 1 is in this member's group"),
        }
        Ok(())
    });
}

#[test]
fn an_agreement_ends_the_call_that_another_member_makes_in_its_place() {
    job(3, "", |me, end| {
        match me {
            0 => assert_fails(end.barrier(), "different collective calls"),
            1 => assert_fails(sum(end, &mut [0u8]), "different collective calls"),
            _ => {}
        }
        assert_eq!(end.world().agree(end, 0b1111 ^ 1 << me)?, 0b1000);
        let mixed = if me == 0 {
            end.world().agree(end, 0).map(drop)
        } else {
            end.world().shrink(end).map(drop)
        };
        assert_fails(mixed, "agree and shrink");
        Ok(())
    });
}

#[test]
fn an_agreement_that_was_cut_short_is_not_taken_up_out_of_step() {
    job(2, "", |me, end| {
        if me == 1 {
            return end.recv(Rank(0), Any).map(drop);
        }
        end.interrupter().interrupt();
        assert_eq!(end.world().agree(end, 1), Err(Error::Interrupted));
        end.interrupter().reset();
        assert_fails(end.world().agree(end, 1), "has not come to its end");
        end.send(Rank(1), Tag(0), b"")
    });
}

#[test]
fn a_scope_drops_every_operator_even_if_one_panics_at_that() {
    struct Panics;
    impl Drop for Panics {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
    job(2, "", |me, end| {
        if me == 1 {
            return end.recv(Rank(0), Any).map(drop);
        }
        let ([mut one, mut other], witness) = ([[0u8]; 2], std::sync::Arc::new(()));
        let (panics, kept) = (Panics, witness.clone());
        let first = Collective::all_reduce_in_place(&mut one, move |a, _| (&panics, a).1);
        let second = Collective::all_reduce_in_place(&mut other, move |a, _| (&kept, a).1);
        let body = || {
            end.scope(|it| it.start(first).and(it.start(second)).and(Err::<(), _>(Error::Timeout)))
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err());
        assert_eq!(std::sync::Arc::strong_count(&witness), 1);
        end.send(Rank(1), Tag(0), b"")
    });
}

#[test]
fn several_calls_are_outstanding_and_go_on_within_a_receive() {
    job(3, "", |me, end| {
        let mut sums = [(); 20].map(|()| vec![me; 30_000]);
        end.scope(|scope| {
            let start = |sum| scope.start(Collective::all_reduce_in_place(sum, op::Sum));
            let mut requests = sums
                .iter_mut()
                .map(|sum| &mut sum[..])
                .map(start)
                .collect::<Result<Vec<_>, _>>()?;
            // The other ranks send only once their calls have ended, which needs this one's part.
            if me == 0 {
                assert!(!scope.cancel(&mut requests[19])?);
                return (1..3).try_for_each(|from| scope.recv(Rank(from), Any).map(drop));
            }
            scope.wait_all(&mut requests)?;
            scope.send(Rank(0), Tag(0), b"done")
        })?;
        assert!(sums.iter().flatten().all(|&sum| sum == 3));
        Ok(())
    });
}

#[test]
fn a_call_that_times_out_or_is_given_up_fails_at_the_others() {
    for is_timed in [true, false] {
        job(2, "", move |me, end| {
            let (mut values, words) = ([0u8; 9], if is_timed { "time" } else { "cancelled" });
            if me == 1 {
                end.recv(Rank(0), Any)?;
                assert_fails(
                    end.run(Collective::broadcast(Rank(1), &mut values))
                        .and(end.run(Collective::barrier())),
                    words,
                );
            } else {
                let call = Collective::broadcast(Rank(1), &mut values);
                let outcome = match is_timed {
                    true => end.run_timeout(call, Duration::from_millis(1)),
                    false => end.scope(|scope| scope.start(call).and(Err(Error::Timeout))),
                };
                assert_eq!(outcome, Err(Error::Timeout));
                end.send(Rank(1), Tag(0), b"")?;
                assert!(end.run(Collective::barrier()).is_err());
            }
            end.barrier()
        });
    }
}

#[test]
fn no_flood_holds_up_a_collective_call() {
    job(2, "max_unmatched=1k", |me, end| {
        end.start_send(Rank(1 - me), Tag(0), vec![0; 100_000], drop)?;
        sum(end, &mut vec![0u64; 100_000])?;
        assert_eq!(end.counters(Rank(1 - me))?.messages_sent, 0);
        end.barrier()?;
        end.recv(Any, Any).map(drop)
    });
}

#[test]
fn threads_and_tasks_make_calls_in_several_communicators_at_once() {
    let name = crate::fresh_name();
    crate::threads(3, move |me| {
        let mut endpoint = Endpoint::join(&name, Rank(me), 3)?;
        let twin = endpoint.world().duplicate(&mut endpoint)?;
        let (mut sums, mut all, own) = (vec![me; 70_000], [0; 3], [me]);
        let calls = (
            Collective::all_reduce_in_place(&mut sums, op::Sum),
            Collective::all_gather(&own, &mut all),
        );
        match me {
            #[cfg(feature = "tokio")]
            0 => tokio::runtime::Runtime::new().unwrap().block_on(async {
                let tasks = endpoint.into_async()?;
                let twin = tasks.on(&twin);
                tokio::try_join!(tasks.run(calls.0), twin.run(calls.1))?;
                tasks.finalize().await
            })?,
            _ => {
                let shared = endpoint.share();
                std::thread::scope(|scope| {
                    let second = scope.spawn(|| shared.on(&twin).run(calls.1));
                    shared.run(calls.0).and(second.join().unwrap())
                })?;
            }
        }
        assert_eq!((sums, all), (vec![3; 70_000], [0, 1, 2]));
        Ok(())
    });
}

#[test]
fn one_side_of_an_exchange_may_have_far_more_to_send() {
    job(2, "", |me, end| {
        let (long, short) = (vec![0..100_000; 2], vec![0..1000; 2]);
        let (sent, mut received) = if me == 0 { (long, short) } else { (short, long) };
        received[me as usize] = 100_000..100_000 + sent[0].len();
        let values =
            |rank: u32, len: usize| Vec::from_iter((0..len as u32).map(|at| 2 * at + rank));
        let (own, mut out) = (values(me, 100_000), vec![0; 200_000]);
        end.run(Collective::all_to_all_varying(&own, &sent, &mut out, &received))?;
        let theirs = received[1 - me as usize].clone();
        assert!(out[theirs.clone()] == values(1 - me, theirs.len()));
        Ok(())
    });
}
