//! Communicators and their collective calls.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use shmlink::{Any, Endpoint, Error, Rank, Tag};

use crate::{assert_fails, job};

#[test]
fn collective_calls_are_right_for_every_size_and_root() {
    for size in 1..=7 {
        job(size, "max_unmatched=1k", move |me, end| {
            let (world, part) = (end.world(), |rank: u32| vec![rank as u8; rank as usize * 20_000]);
            for root in 0..size {
                let mut bytes = part(me);
                world.broadcast(end, Rank(root), &mut bytes)?;
                assert!(bytes == part(root));
            }
            assert!(world.all_gather(end, &part(me))? == Vec::from_iter((0..size).map(part)));
            let mut sums = [-i64::from(me), 1];
            world.all_reduce(end, &mut sums, |a, b| a + b)?;
            assert_eq!(sums, [-(0..i64::from(size)).sum::<i64>(), size.into()]);
            world.barrier(end)
        });
    }
}

#[test]
fn gathered_and_broadcast_bytes_can_be_cast_even_if_there_are_none() {
    job(3, "", |me, end| {
        let (world, numbers) = (end.world(), |rank: u32| vec![u128::from(rank); rank as usize]);
        let mine = numbers(me);
        let all = world.all_gather(end, bytemuck::cast_slice(&mine))?;
        for (root, gathered) in (0..).zip(all) {
            assert_eq!(bytemuck::cast_slice::<u8, u128>(&gathered), numbers(root));
            let mut bytes = bytemuck::cast_slice(&mine).to_vec();
            world.broadcast(end, Rank(root), &mut bytes)?;
            assert_eq!(bytemuck::cast_slice::<u8, u128>(&bytes), numbers(root));
        }
        Ok(())
    });
}

#[test]
fn a_reduction_keeps_the_order_of_ranks() {
    job(7, "", |me, end| {
        let mut digits = [me + 1];
        end.world().all_reduce(end, &mut digits, |a, b| a * 10u32.pow(b.ilog10() + 1) + b)?;
        assert_eq!(digits, [1_234_567]);
        Ok(())
    });
}

#[test]
fn each_communicator_has_its_own_messages() {
    job(1, "", |_, end| {
        let world = end.world();
        let twin = world.duplicate(end)?;
        let all =
            [twin.duplicate(end)?, twin, end.self_communicator(), end.local_communicator(), world];
        for (index, each) in all.iter().enumerate() {
            each.send(end, Rank(0), Tag(0), &[index as u8])?;
        }
        assert_eq!(*end.recv(Any, Any)?, [4], "the world's space is the endpoint's own");
        for (index, each) in all.iter().enumerate().rev().skip(1) {
            assert_eq!(*each.recv(end, Any, Any)?, [index as u8]);
            assert_eq!(
                each.recv_timeout(end, Any, Any, Duration::ZERO).err(),
                Some(Error::Timeout)
            );
        }
        Ok(())
    });
}

#[test]
fn a_split_orders_by_key_and_speaks_in_its_own_ranks() {
    job(5, "", |me, end| {
        let half = end.world().split(end, me % 2, -i64::from(me))?;
        assert_eq!((half.rank().0, half.size()), ((4 - me) / 2, 3 - me % 2));
        if half.rank() != Rank(0) {
            return half.send(end, Rank(0), Tag(half.rank().0), b"x");
        }
        for _ in 1..half.size() {
            let status = half.recv_into(end, Any, Any, &mut [0])?;
            assert_eq!(status.source().0, status.tag().0);
        }
        assert_fails(half.recv(end, Rank(1), Any), "rank 1 is gone");
        assert_fails(half.barrier(end), "is gone");
        assert_fails(half.send(end, Rank(3), Tag(0), b""), "no rank 3");
        Ok(())
    });
}

#[test]
fn ranks_with_different_histories_agree_on_a_new_space() {
    job(3, "", |me, end| {
        let world = end.world();
        let pair = world.restrict(end, &world.group().exclude(&[Rank(0)])?)?;
        assert_eq!(pair.is_some(), me > 0);
        let twin = pair.map(|pair| pair.duplicate(end)).transpose()?;
        let all = world.duplicate(end)?;
        if let Some(twin) = &twin {
            twin.send(end, twin.rank(), Tag(0), b"pair")?;
            assert_fails(twin.restrict(end, world.group()), "1 of the group's processes");
        }
        all.send(end, Rank((me + 1) % 3), Tag(0), b"all")?;
        assert_eq!(&*all.recv(end, Any, Any)?, b"all");
        Ok(())
    });
}

#[test]
fn a_members_mistake_reaches_the_others_and_spoils_only_collective_calls() {
    job(4, "", |me, end| {
        let world = end.world();
        let mut values = vec![1u8; if me == 3 { 2 } else { 1 }];
        for _ in 0..2 {
            assert_fails(world.all_reduce(end, &mut values, u8::max), "rank 3 has 2 bytes");
        }
        end.barrier()
    });
    job(2, "", |me, end| {
        let world = end.world();
        let outcome = match me {
            0 => world.all_gather(end, b"").map(drop),
            _ => world.all_reduce(end, &mut [0u8], u8::max),
        };
        assert_fails(outcome, "different collective calls");
        Ok(())
    });
}

#[test]
fn a_communicator_refuses_another_endpoint_and_a_root_that_it_lacks() {
    job(1, "", |_, end| {
        let (world, mut other) = (end.world(), Endpoint::init()?);
        assert_fails(world.send(&mut other, Rank(0), Tag(0), b""), "another endpoint");
        assert_fails(world.all_gather(&mut other, b""), "another endpoint");
        assert_fails(world.broadcast(end, Rank(1), &mut Vec::new()), "no rank 1");
        world.broadcast(end, Rank(0), &mut Vec::new())
    });
}

#[test]
fn every_kind_of_call_speaks_in_the_ranks_of_its_communicator() {
    job(2, "", |me, end| {
        let reversed = end.world().split(end, 0, -i64::from(me))?;
        let (other, loan, mut buffer) = (Rank(me), end.loan(3)?, [0]);
        let mut on = end.on(&reversed);
        let mut requests = [on.irecv(Any, Tag(0))?, on.isend(other, Tag(0), b"request")?];
        on.try_send(other, Tag(1), b"t")?;
        on.send_loan(other, Tag(2), loan)?;
        on.start_send(other, Tag(3), b"s", Result::unwrap)?;
        on.wait_all(&mut requests)?;
        assert_eq!(requests[0].take_message().unwrap().source(), other);
        assert_eq!(on.probe(Any, Tag(3))?.source(), other);
        assert_eq!(on.endpoint().try_probe(Any, Any), Err(Error::WouldBlock));
        assert_eq!(on.try_recv_into(Any, Any, &mut buffer)?.source(), other);
        let matched = on.mprobe(other, Any)?;
        assert_eq!(matched.status().source(), other);
        assert!(
            on.recv_matched(matched).is_ok_and(|lent| lent.is_lent() && lent.source() == other)
        );
        end.scope(|scope| scope.on(&reversed).irecv_into(other, Any, &mut buffer))?;
        assert_eq!(&buffer, b"s");
        assert_fails(end.on(&reversed).irecv(Rank(2), Any), "no rank 2");
        end.on(&reversed).barrier()
    });
}

#[test]
fn a_panic_in_an_operator_fails_the_call_at_the_others() {
    job(2, "", |me, end| {
        let combine = |a, _| if me == 0 { resume_unwind(Box::new(())) } else { a };
        let reduce = || (0..2).try_for_each(|_| end.world().all_reduce(end, &mut [0u8], combine));
        match catch_unwind(AssertUnwindSafe(reduce)) {
            Ok(outcome) => assert_fails(outcome, "rank 0 gave up"),
            Err(_) => assert_eq!(me, 0),
        }
        end.barrier()
    });
}

#[test]
fn some_members_can_meet_without_the_others() {
    job(3, "", |me, end| {
        let all = end.world().duplicate(end)?;
        all.barrier(end)?;
        let some = all.lane(1).among(all.group().exclude(&[Rank(1)])?);
        assert_eq!(some.as_ref().map(|some| some.rank().0), (me != 1).then_some(me / 2));
        some.map_or(Ok(()), |some| some.barrier(end))
    });
}

#[test]
fn members_that_have_made_unequally_many_communicators_still_meet() {
    job(3, "", |_, end| {
        let (world, Rank(me)) = (end.world(), end.rank());
        for _ in 0..me {
            end.self_communicator().duplicate(end)?;
        }
        let copies = [world.duplicate(end)?, world.split(end, 0, 0)?, world.shrink(end)?];
        for (copy, byte) in copies.iter().zip(0..) {
            copy.send(end, Rank((me + 1) % 3), Tag(0), &[byte])?;
        }
        for (byte, copy) in copies.iter().enumerate().rev() {
            assert_eq!(*copy.recv(end, Any, Any)?, [byte as u8]);
            copy.barrier(end)?;
            assert_eq!(copy.all_gather(end, &[me as u8])?, [[0], [1], [2]]);
        }
        Ok(())
    });
}
