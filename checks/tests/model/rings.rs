//! Collective calls once their members have turned to rings.

use std::collections::BTreeSet;

use shmlink::{Collective, Endpoint, Error, Rank, Tag, op};
use shmlink_model::{FaultKind, Outcome, Sim, Simulation};

use crate::support::{config, depth, seeds};

/// Makes so many calls that every pair of neighbours has turned to its rings.
fn warm_up(end: &mut Endpoint<Sim>) -> Result<(), Error> {
    (0..14).try_for_each(|_| end.barrier())
}

/// Every rank of every run must succeed, and every run must take this `path`, if it is given.
fn check(
    ranks: u32,
    path: Option<&str>,
    program: impl Fn(Endpoint<Sim>) -> Result<(), Error> + Send + Sync + 'static,
) {
    Simulation::new(ranks).seeds(seeds(3)).check_with(program, |run| {
        assert!(run.outcomes.iter().all(|it| it.returned() == Some(&Ok(()))), "{:?}", run.outcomes);
        assert!(path.is_none_or(|path| run.coverage.iter().any(|(name, _)| name == path)));
    });
}

#[test]
fn a_root_and_a_leaf_run_ahead_of_a_member_that_is_busy_elsewhere() {
    for is_warm in [false, true] {
        check(3, is_warm.then_some("ring-shared"), move |mut end| {
            is_warm.then(|| warm_up(&mut end)).transpose()?;
            let rank = end.rank().0;
            if rank == 1 {
                end.recv(Rank(0), Tag(0))?;
            }
            for round in 0..15 {
                let (mut value, mut part, mut all) = ([round + rank], [0], [0; 3]);
                end.run(Collective::broadcast(Rank(0), &mut value))?;
                end.run(Collective::scatter(Rank(0), &[4, 5, 6], &mut part))?;
                end.run(Collective::gather(Rank(1), &part, &mut all))?;
                end.run(Collective::reduce_in_place(Rank(1), &mut value, op::Sum))?;
                assert!(rank != 1 || (value, all) == ([3 * round], [4, 5, 6]));
            }
            if rank == 0 {
                end.send(Rank(1), Tag(0), b"")?;
            }
            end.finalize()
        });
    }
}

#[test]
fn a_root_that_is_a_whole_ring_ahead_waits_and_loses_nothing() {
    for (len, calls) in [(1, 150), (6000, 25)] {
        check(3, Some("ring-full"), move |mut end| {
            warm_up(&mut end)?;
            if end.rank() == Rank(2) {
                end.sleep(std::time::Duration::from_secs(1))?;
            }
            for round in 0..calls {
                let mut values = vec![round * (1 + end.rank().0); len];
                end.run(Collective::broadcast(Rank(0), &mut values))?;
                assert!(values.iter().all(|&value| value == round));
            }
            end.finalize()
        });
    }
}

#[test]
fn parts_of_up_to_64_kib_go_in_posts_among_a_few_members() {
    for (size, is_warm) in [(3, false), (3, true), (5, true)] {
        check(size, is_warm.then_some("ring-shared"), move |mut end| {
            is_warm.then(|| warm_up(&mut end)).transpose()?;
            const LEN: u32 = 16 << 10;
            let (rank, root) = (end.rank().0, Rank(1));
            let of = |rank: u32| (0..LEN).map(move |at| at * (rank + 1));
            let sum = Vec::from_iter((0..LEN).map(|at| at * size * (size + 1) / 2));
            let (mut own, mut all) = (Vec::from_iter(of(rank)), vec![0; (size * LEN) as usize]);
            let (gathered, lines) =
                Sim::count_lines(|| end.run(Collective::all_gather(&own, &mut all)));
            // With rings it writes its part once, however many read it.
            assert!(
                gathered.is_ok() && (!is_warm || lines < (size as usize + 1) * 1024),
                "{lines}"
            );
            assert!(all.iter().copied().eq((0..size).flat_map(of)));
            end.run(Collective::reduce(root, &own, &mut all[..LEN as usize], op::Sum))?;
            assert!(end.rank() != root || all[..LEN as usize] == sum);
            end.run(Collective::all_reduce_in_place(&mut own, op::Sum))?;
            assert!(own == sum);
            end.finalize()
        });
    }
}

/// One end of a part that varies may take it for short, and the other for long.
#[test]
fn the_two_ends_of_a_part_that_varies_are_told_if_they_disagree() {
    const LONG: usize = 40_000;
    let lengths = [(8, 9), (0, LONG), (LONG, 0), (8, LONG), (LONG, 8), (LONG, LONG + 1)];
    for (is_warm, is_gather) in [(false, false), (false, true), (true, false), (true, true)] {
        for (sent, due) in lengths {
            check(2, is_warm.then_some("ring-shared"), move |mut end| {
                is_warm.then(|| warm_up(&mut end)).transpose()?;
                let is_receiver = end.rank() == Rank(0);
                let (input, mut output) = match is_receiver {
                    true => (Vec::new(), vec![0u8; due]),
                    false => (vec![1; sent], Vec::new()),
                };
                let ranges = if is_gather { [0..0, 0..due] } else { [0..sent, 0..0] };
                let call = match is_gather {
                    true => Collective::gather(Rank(0), &input, &mut output),
                    false => Collective::scatter(Rank(1), &input, &mut output),
                };
                let outcome = end.run(call.varying(&ranges));
                let error = outcome.and_then(|()| end.run(Collective::barrier())).unwrap_err();
                let words = format!("rank 1 sends {sent} bytes, and rank 0 expects {due}");
                assert!(error.to_string().contains(&words), "{error}");
                assert!(output.iter().all(|&byte| byte == 0));
                end.barrier()
            });
        }
    }
}

/// Among three members a part of up to 16 KiB lies in the post, and a longer one is only listed there.
#[test]
fn the_two_ends_of_a_listed_part_are_told_if_they_disagree() {
    const MOST: usize = 16 << 10;
    let lengths =
        [(8, 9), (0, 8), (8, 0), (MOST, MOST + 1), (MOST + 1, MOST), (MOST + 1, MOST + 2)];
    for (is_warm, is_scatter) in [(false, false), (false, true), (true, false), (true, true)] {
        for (sent, due) in lengths {
            check(3, is_warm.then_some("ring-shared"), move |mut end| {
                is_warm.then(|| warm_up(&mut end)).transpose()?;
                let rank = end.rank().0;
                let (sent_here, due_here) =
                    (sent * usize::from(rank == 1), due * usize::from(rank == 0));
                let (input, mut output) = (vec![1u8; sent_here], vec![0; due_here]);
                let (out, into) = ([0..sent_here, 0..0, 0..0], [0..0, 0..due_here, 0..0]);
                let outcome = end.run(match is_scatter {
                    true => Collective::scatter(Rank(1), &input, &mut output).varying(&out),
                    false => Collective::all_to_all_varying(&input, &out, &mut output, &into),
                });
                let error = outcome.and_then(|()| end.run(Collective::barrier())).unwrap_err();
                let words = format!("rank 1 sends {sent} bytes, and rank 0 expects {due}");
                assert!(error.to_string().contains(&words), "{error}");
                assert!(output.iter().all(|&byte| byte == 0));
                end.barrier()
            });
        }
    }
}

#[test]
fn a_member_that_is_late_for_a_gather_holds_up_no_long_part_of_another() {
    for (is_warm, late_len) in [(false, 8), (true, 8), (true, 40_000)] {
        check(3, is_warm.then_some("ring-shared"), move |mut end| {
            const LONG: usize = 400_000;
            is_warm.then(|| warm_up(&mut end)).transpose()?;
            let (rank, ranges) = (end.rank().0, [0..0, 0..late_len, late_len..late_len + LONG]);
            let own = vec![rank as u8; ranges[rank as usize].len()];
            let mut all = vec![0; if rank == 0 { late_len + LONG } else { 0 }];
            (rank == 1).then(|| end.recv(Rank(2), Tag(0))).transpose()?;
            end.run(Collective::gather(Rank(0), &own, &mut all).varying(&ranges))?;
            (rank == 2).then(|| end.send(Rank(1), Tag(0), b"")).transpose()?;
            assert!(rank != 0 || all == [vec![1; late_len], vec![2; LONG]].concat());
            end.finalize()
        });
    }
}

#[test]
fn short_scans_and_parts_that_vary_go_through_the_ring() {
    for name in ["scan", "gather", "scatter"] {
        check(4, Some("ring-full"), move |mut end| {
            warm_up(&mut end)?;
            let (rank, ranges) = (end.rank().0, [0..0, 0..1, 1..3, 3..6]);
            let (mut own, mut all) = (vec![rank; rank as usize], [0; 6]);
            if rank == 3 {
                end.sleep(std::time::Duration::from_secs(1))?;
            }
            for _ in 0..70 {
                let is_right = match name {
                    "scan" => end
                        .run(Collective::scan(&[rank; 6], &mut all, op::Sum))
                        .map(|()| all == [6; 6]),
                    "gather" => end
                        .run(Collective::gather(Rank(3), &own, &mut all).varying(&ranges))
                        .map(|()| all == [1, 2, 2, 3, 3, 3]),
                    _ => end
                        .run(
                            Collective::scatter(Rank(0), &[4, 5, 6, 7, 8, 9], &mut own)
                                .varying(&ranges),
                        )
                        .map(|()| own == [7, 8, 9]),
                };
                assert!(is_right? || rank != 3, "{name}");
            }
            end.finalize()
        });
    }
}

#[test]
fn a_kill_at_any_step_gives_each_survivor_the_right_data_or_an_error() {
    for victim in [0, 2] {
        let (mut outcomes, mut has_pulled) = (BTreeSet::new(), false);
        for steps in 0.. {
            let run = Simulation::new(3).config(config("single_copy_min=1k")).run(steps, move |mut end| {
                warm_up(&mut end).unwrap();
                if end.rank() == Rank(victim) {
                    Sim::arm(FaultKind::Kill, steps);
                }
                let (mut short, mut long) = ([end.rank().0; 20], vec![end.rank().0; 3 * 5000]);
                let (mut middling, mut swapped, input) = ([end.rank().0; 4100], [end.rank().0; 3000], long.clone());
                let mut listed = [end.rank().0; 3];
                let calls = [
                    end.run(Collective::broadcast(Rank(0), &mut short)).map(|()| assert_eq!(short, [0; 20])),
                    end.run(Collective::all_to_all(&input, &mut long)).map(|()| assert_eq!(long[14_999], 2)),
                    end.run(Collective::all_to_all_in_place(&mut swapped)).map(|()| assert_eq!([swapped[0], swapped[2999]], [0, 2])),
                    end.run(Collective::all_reduce_in_place(&mut middling, op::Sum)).map(|()| assert_eq!(middling, [3; 4100])),
                    end.run(Collective::all_to_all_in_place(&mut listed).varying(&[2..3, 1..2, 0..1])).map(|()| assert_eq!(listed, [2, 1, 0])),
                    end.run(Collective::all_reduce(&[1], &mut short[..1], op::Sum)).map(|()| assert_eq!(short[0], 3)),
                ];
                let is_victim = |error: &Error| matches!(error, Error::PeerGone { rank, .. } if rank.0 == victim);
                assert!(calls.iter().filter_map(|call| call.as_ref().err()).all(is_victim), "{calls:?}");
                // A survivor that left would end the waits of the other by that alone.
                end.world().agree(&mut end, 1).unwrap();
                calls.iter().filter(|call| call.is_ok()).count()
            });
            assert!(run.failure.is_none(), "step {steps}: {:?}", run.failure);
            has_pulled |= run.coverage.iter().any(|(name, _)| name == "single-copy");
            outcomes.extend(run.outcomes[1].returned().copied());
            if !matches!(run.outcomes[victim as usize], Outcome::Killed) && steps > 0 {
                break;
            }
        }
        assert!(has_pulled && outcomes.is_superset(&[1, 2, 3, 4, 5, 6].into()), "{outcomes:?}");
    }
}

#[test]
fn members_that_each_take_themselves_for_the_root_hear_of_it() {
    for (is_warm, calls) in [(false, 1), (true, 1), (true, 200)] {
        Simulation::new(2).seeds(seeds(3)).check(move |mut end| {
            is_warm.then(|| warm_up(&mut end)).transpose()?;
            let root = end.rank();
            let called =
                (0..calls).try_for_each(|_| end.run(Collective::broadcast(root, &mut [1])));
            assert!(calls == 1 || called.is_err(), "they are more than a ring ahead");
            end.world().agree(&mut end, 1)?;
            let heard = called.and_then(|()| end.finalize()).unwrap_err().to_string();
            assert!(heard.contains("root"), "{heard}");
            Ok::<_, Error>(())
        });
    }
}

#[test]
fn members_that_each_wait_for_the_other_hear_of_it() {
    for is_warm in [false, true] {
        Simulation::new(2).seeds(seeds(3)).check(move |mut end| {
            is_warm.then(|| warm_up(&mut end)).transpose()?;
            let root = Rank(1 - end.rank().0);
            let heard = end.run(Collective::broadcast(root, &mut [1])).unwrap_err().to_string();
            assert!(heard.contains("different roots"), "{heard}");
            end.barrier()
        });
    }
}

#[test]
fn the_ring_of_a_communicator_that_is_freed_serves_a_later_one() {
    let run = Simulation::new(2).run(0, |mut end| {
        for round in 0..80 {
            let twin = end.world().duplicate(&mut end)?;
            for call in 0..14 {
                let mut sum = [round + call];
                end.on(&twin).run(Collective::all_reduce_in_place(&mut sum, op::Sum))?;
                assert_eq!(sum, [2 * (round + call)]);
            }
        }
        end.finalize()
    });
    assert!(run.outcomes.iter().all(|it| it.returned() == Some(&Ok(()))), "{:?}", run.failure);
    // That is more rings than an endpoint may make.
    assert!(run.coverage.iter().any(|it| it == ("ring-shared".to_owned(), 2 * 81)));
}

/// The count includes what a member polls while it waits, and leaves out the data of others' parts.
#[test]
fn the_cache_lines_of_a_short_call_grow_with_the_logarithm_of_the_members() {
    type Call = fn(&mut Endpoint<Sim>, &mut [u8]) -> Result<(), Error>;
    const CALLS: [(&str, Call); 9] = [
        ("barrier", |end, _| end.barrier()),
        ("broadcast", |end, _| end.run(Collective::broadcast(Rank(3), &mut [1u64]))),
        ("reduce", |end, _| end.run(Collective::reduce_in_place(Rank(3), &mut [1u64], op::Sum))),
        ("all-reduce", |end, _| end.run(Collective::all_reduce_in_place(&mut [1u64], op::Sum))),
        ("scan", |end, _| end.run(Collective::scan_in_place(&mut [1u64], op::Sum))),
        ("gather", |end, all| end.run(Collective::gather(Rank(3), &[1], all))),
        ("scatter", |end, all| end.run(Collective::scatter(Rank(3), all, &mut [0]))),
        ("all-gather", |end, all| end.run(Collective::all_gather(&[1], all))),
        ("all-to-all", |end, all| end.run(Collective::all_to_all_in_place(all))),
    ];
    let most_lines = |size: u32| {
        let settings = config("add_procs_cutoff=0 spin_time=0s");
        let run =
            Simulation::new(size).config(settings).max_steps(u64::MAX).run(0, move |mut end| {
                let all = &mut vec![0; size as usize];
                warm_up(&mut end).unwrap();
                let lines = CALLS.map(|(_, call)| {
                    call(&mut end, all).and(end.barrier()).unwrap();
                    let (outcome, lines) = Sim::count_lines(|| call(&mut end, all));
                    outcome.and(end.barrier()).map(|()| lines).unwrap()
                });
                end.finalize().map(|()| lines).unwrap()
            });
        assert!(run.failure.is_none(), "{:?}", run.failure);
        let most =
            |call: usize| run.outcomes.iter().map(|it| it.returned().unwrap()[call]).max().unwrap();
        std::array::from_fn::<_, 9, _>(most)
    };
    let sizes = [4, 16, 64].into_iter().chain((depth() > 1).then_some(256));
    let table = Vec::from_iter(sizes.map(|size| (size, most_lines(size))));
    for (call, (name, _)) in CALLS.into_iter().enumerate() {
        let per_doubling =
            Vec::from_iter(table.iter().map(|(size, it)| it[call] / size.ilog2() as usize));
        println!("{name}: {:?}", Vec::from_iter(table.iter().map(|(size, it)| (size, it[call]))));
        assert!(per_doubling[2..].iter().all(|&lines| 2 * lines <= 3 * per_doubling[1]), "{name}");
    }
}
