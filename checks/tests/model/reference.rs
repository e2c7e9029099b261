//! proptest drives the FIFO and the free list beside plain reference models.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shmlink::layout::{Cursor, Form, Geometry, Header, Kind, Slot};
use shmlink::link::{Consumer, FreeList, Growth, Halves, Producer};
use shmlink::platform::{Host, Memory, Site};
use shmlink_model::{SimHost, Simulation};

use crate::support::{body, map, seeds};

pub fn cases(count: u64) -> ProptestConfig {
    ProptestConfig {
        cases: seeds(count).end as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Copy, Debug)]
enum FifoOp {
    /// This many 1,000ths of the longest payload.
    Push(usize),
    Pop,
    Publish,
}

fn fifo_op() -> impl Strategy<Value = FifoOp> {
    prop_oneof![
        4 => (0..=1000usize).prop_map(FifoOp::Push),
        1 => Just(FifoOp::Push(1000)),
        5 => Just(FifoOp::Pop),
        1 => Just(FifoOp::Publish),
    ]
}

fn drive_fifo(host: &SimHost, geometry: Geometry, lazy_free: u32, ops: &[FifoOp]) {
    let (segment, len) = (host.create().unwrap(), geometry.len_bytes());
    host.reserve(&segment, 0, 2 * len).unwrap();
    let [ours, theirs] = [0, len].map(|offset| map(host, &segment, offset, len));
    [&ours, &theirs].into_iter().for_each(|half| Halves::format(half, geometry));
    let mut producer =
        Producer::new(Halves { ours: ours.clone(), theirs: theirs.clone() }, geometry);
    let stamp_of = |slot| ours.load(geometry.slot_at(slot), Site::SlotPoll);
    let mut consumer =
        Consumer::new(Halves { ours: theirs, theirs: ours.clone() }, geometry, lazy_free);

    let mut queue = VecDeque::new();
    // Slots that hold an entry, and slots that were read but not handed back.
    let (mut used, mut withheld) = (0, 0);
    let mut written = 0;
    for (index, &op) in ops.iter().enumerate() {
        // The invariant that the consumer relies on, and that only 2^32 slots would put to the test.
        for slot in written..written + geometry.slots() {
            let last_lap = Cursor::START.plus(slot).minus(geometry.slots());
            assert_eq!(stamp_of(slot % geometry.slots()), last_lap.0, "a stamp from another lap");
        }
        match op {
            FifoOp::Push(share) => {
                let payload = body(index, producer.max_payload() * share / 1000);
                let span = Slot::span(payload.len() as u16);
                let has_room = producer.has_room(payload.len()).unwrap();
                assert_eq!(has_room, used + withheld + span <= geometry.slots());
                assert!(has_room || used > 0, "an empty FIFO has no room");
                if has_room {
                    let header = Header { kind: Kind::WHOLE, context: !0, tag: index as u32 };
                    producer.push(Form::INLINE, header, &payload);
                    queue.push_back((header, payload));
                    used += span;
                    written += span;
                }
            }
            FifoOp::Pop => {
                let entry = consumer.peek().unwrap().map(|head| {
                    let mut payload = vec![0; head.len.into()];
                    consumer.read(&mut payload);
                    used -= Slot::span(head.len);
                    withheld = if consumer.pop(head) { 0 } else { withheld + Slot::span(head.len) };
                    (head.header, payload)
                });
                assert_eq!(entry, queue.pop_front());
                assert!(withheld < lazy_free);
            }
            FifoOp::Publish => {
                assert_eq!(consumer.publish(), std::mem::take(&mut withheld) > 0);
                assert_eq!(producer.is_drained(), Ok(queue.is_empty()));
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum ListOp {
    Take {
        holds_none: bool,
    },
    /// The system refuses to make more.
    TakeWithoutMemory,
    Put(prop::sample::Index),
}

fn list_op() -> impl Strategy<Value = ListOp> {
    prop_oneof![
        5 => prop::bool::weighted(0.2).prop_map(|holds_none| ListOp::Take { holds_none }),
        1 => Just(ListOp::TakeWithoutMemory),
        4 => any::<prop::sample::Index>().prop_map(ListOp::Put),
    ]
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn a_fifo_is_a_bounded_queue(slots in 1..48u32, lazy_free in 1..60u32, ops in vec(fifo_op(), 0..300)) {
        let geometry = Geometry::new(slots, 1).unwrap();
        let drive = move |_, host| drive_fifo(&host, geometry, lazy_free, &ops);
        prop_assert_eq!(Simulation::new(1).run_hosts(0, drive).failure, None);
    }

    #[test]
    fn a_free_list_gives_each_item_to_one_taker_and_grows_only_when_it_must(
        (first, step, cap) in (1..6u32, 1..6u32, 1..12u32),
        ops in vec(list_op(), 0..200),
    ) {
        let mut list = FreeList::new(Growth { first, step, cap });
        let (mut out, mut made) = (BTreeSet::new(), 0);
        for op in ops {
            let (is_under_cap, is_dry) = ((out.len() as u32) < cap, out.len() as u32 == made);
            prop_assert_eq!(list.has_spare(), is_under_cap && !is_dry);
            let taken = match op {
                ListOp::Take { holds_none } => {
                    let Ok(taken) = list.take(holds_none, |count| {
                        assert!(is_dry, "it grew with an item free");
                        let wanted = if made == 0 { first } else { step };
                        assert_eq!(count, if made < cap { wanted.min(cap - made) } else { 1 });
                        made += count;
                        Ok::<_, Infallible>(made - count..made)
                    });
                    prop_assert_eq!(taken.is_some(), is_under_cap || holds_none);
                    taken
                }
                ListOp::TakeWithoutMemory => {
                    let taken = list.take(false, |_| Err::<[u32; 0], _>(()));
                    prop_assert_eq!(taken.is_err(), is_under_cap && is_dry);
                    taken.ok().flatten()
                }
                ListOp::Put(which) => {
                    if let Some(&item) = out.iter().nth(which.index(out.len().max(1))) {
                        out.remove(&item);
                        list.put(item);
                    }
                    None
                }
            };
            prop_assert!(taken.is_none_or(|item| item < made && out.insert(item)));
            prop_assert_eq!(list.in_use() as usize, out.len());
        }
    }
}
