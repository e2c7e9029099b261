//! Collective calls in a job that has a process of the first release. `.ci/interop` runs the real one.

use super::rig::*;
use super::support::threads::{assert_fails, job};
use crate::engine::Within;
use crate::layout::Kind;
use crate::{Collective, Endpoint, Error, Rank};

fn old_job(
    size: u32,
    rank: impl Fn(u32, &mut Endpoint) -> Result<(), Error> + Send + Sync + 'static,
) {
    job(size, "max_frag_size=1k", move |me, mut end| {
        end.engine.allow_for_first_release();
        rank(me, &mut end).and_then(|()| end.barrier())
    });
}

#[test]
fn a_peer_of_that_release_is_known_and_gets_none_of_the_later_frames() {
    let mut rig = Rig::first_release(2);
    assert!(rig.engine().runs_first_release(ONE) && rig.engine().has_first_release(Within::OWN));
    assert_fails(rig.end.run_timeout(Collective::barrier(), BRIEF), "first release");
    assert_fails(rig.end.issend(ONE, TAG, &[]), "synchronous sends");
    assert!(!Rig::new(2, "").engine().runs_first_release(ONE));
}

#[test]
fn data_goes_down_a_binomial_tree_under_the_tag_of_its_root() {
    let mut rig = Rig::first_release(6);
    let (world, mut bytes) = (rig.end.world(), Vec::new());
    for (root, parent, children) in
        [(0, None, &[1, 2, 4][..]), (4, Some(4), &[1]), (3, Some(5), &[])]
    {
        parent.inspect(|&rank| rig.peer(Rank(rank)).say_in(1, Kind::WHOLE, 3 + root, b"news"));
        world.broadcast(&mut rig.end, Rank(root), &mut bytes).unwrap();
        let got = |rank: &u32| rig.peer(Rank(*rank)).frames().iter().any(|it| it.0.tag == 3 + root);
        assert_eq!(Vec::from_iter((1..6).filter(got)), children);
    }
    assert_eq!(bytes, b"news");
}

#[test]
fn every_call_is_right_for_every_size_and_root() {
    for size in [1, 2, 3, 5, 8] {
        old_job(size, move |me, end| {
            let (world, part) = (end.world(), |rank: u32| vec![rank as u8; 700 * rank as usize]);
            for root in 0..size {
                let mut bytes = part(me);
                world.broadcast(end, Rank(root), &mut bytes)?;
                assert_eq!(bytes, part(root));
            }
            assert_eq!(world.all_gather(end, &part(me))?, Vec::from_iter((0..size).map(part)));
            let mut sum = [me + 1];
            world.all_reduce(end, &mut sum, |left, right| left + right)?;
            assert_eq!(sum, [size * (size + 1) / 2]);
            Ok(())
        });
    }
}

#[test]
fn a_members_mistake_reaches_the_others() {
    old_job(4, |me, end| {
        let values = &mut vec![0u8; if me == 3 { 2 } else { 1 }];
        assert_fails(end.world().all_reduce(end, values, u8::max), "but rank 3 reduces 2");
        Ok(())
    });
    old_job(2, |me, end| {
        let outcome = match me {
            0 => end.world().all_gather(end, &[]).map(drop),
            _ => end.world().all_reduce(end, &mut [0u8], u8::max),
        };
        assert_fails(outcome, "different collective calls");
        Ok(())
    });
}

#[test]
fn under_a_lock_only_a_member_that_is_alone_makes_such_a_call() {
    let shared = Rig::first_release(2).end.share();
    let gather = |members: fn(&Endpoint<_>) -> crate::Communicator| {
        shared.with(|end| members(end).all_gather(end, &[7]))
    };
    assert_eq!(gather(Endpoint::self_communicator), Ok(vec![vec![7]]));
    assert_eq!(gather(Endpoint::world), Err(Error::WouldBlock));
    assert_eq!(shared.with(|end| end.engine.check_call(Within::OWN, None)), Ok(()));
}
