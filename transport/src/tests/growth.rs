//! The work of matching grows with the number of messages, and not with its square.
//!
//! Each look at a receive's candidates allocates, and counts as activity. So those are counted.

use super::rig::*;
use crate::Any;
use crate::engine::Pattern;
use crate::layout::Traits;

/// Eight times as many messages take less than twelve times the work.
#[track_caller]
fn assert_linear(run: impl Fn(&mut Rig, u32)) {
    for start in [Rig::new, Rig::of_mpi] {
        let [few, many] = [250, 2000].map(|count| {
            let mut rig = start(3, "");
            let before = rig.engine().core.activity();
            let memory = allocation_counter::measure(|| run(&mut rig, count));
            [memory.count_total, memory.bytes_total, rig.engine().core.activity() - before]
        });
        let is_linear = few.iter().zip(many).all(|(&few, many)| many < 12 * few);
        assert!(is_linear, "{few:?} have grown to {many:?}");
    }
}

#[test]
fn wildcard_probes_behind_a_stalled_sender_cost_the_same_however_many_messages_wait() {
    assert_linear(|rig, count| {
        rig.peer(TWO).announce(0, (1, 8), Traits::FOLLOWS.with(Traits::TIMED, true));
        for tag in 0..count {
            rig.peer(ONE).send(tag, 8);
            rig.turn();
        }
        for tag in 0..count {
            let status = rig.end.probe(Any, Any).unwrap();
            assert_eq!((status.source(), status.tag().0), (ONE, tag));
            assert_eq!(rig.end.recv(Any, Any).unwrap().status(), status);
        }
    });
}

#[test]
fn a_message_in_parts_costs_the_same_however_many_wildcard_receives_wait() {
    for has_own_tags in [false, true] {
        assert_linear(|rig, count| {
            let pattern = |tag| match has_own_tags {
                true => from(None, tag),
                false => Pattern { tag: None, ..FROM_ANY },
            };
            let ids = Vec::from_iter((0..count).map(|tag| rig.post(pattern(tag), 8, NEVER)));
            for (tag, id) in (0..).zip(ids) {
                rig.peer(ONE).begin(tag, (1, 8));
                assert_eq!(rig.got(id), None);
                rig.peer(ONE).part(8);
                assert_eq!(rig.got(id), Some((ONE, 8)));
                rig.peer(ONE).frames();
            }
        });
    }
}
