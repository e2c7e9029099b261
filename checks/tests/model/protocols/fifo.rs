//! The FIFO alone. Its ends spin, so no fence or wake-up lends it an ordering.

use shmlink::Rank;
use shmlink::layout::{Form, Geometry, Header, Kind, Slot};
use shmlink::link::{Consumer, Halves, Producer};
use shmlink::platform::Host;

use super::{Bounds, Checked, Explored, laps};
use crate::support::{body, map, share};

pub fn a_fifo_of_one_slot_is_full_and_empty_in_turn<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, 1, 1, &[8, 0, 48])
}

pub fn a_fifo_keeps_its_order_across_the_wrap<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, 2, 1, &[8; 4])
}

/// The consumer would like never to publish, and does not when it runs dry.
pub fn lazy_freeing_never_strands_the_producer<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, 3, u32::MAX, &[8; 6])
}

/// The fifth entry has the last slot and the first. The sixth starts where payload used to lie.
pub fn an_entry_of_two_slots_arrives_whole_across_the_end<P: Checked>(bounds: Bounds) -> Explored {
    const TWO: usize = Slot::FIRST_LEN + Slot::FURTHER_LEN;
    stream::<P>(bounds, 8, 4, &[TWO, TWO, TWO, 1, TWO, 1])
}

fn stream<P: Checked>(
    bounds: Bounds,
    slots: u32,
    lazy_free: u32,
    lens: &'static [usize],
) -> Explored {
    let geometry = Geometry::new(slots, 1).unwrap();
    let len = geometry.len_bytes();
    let header = |index| Header { kind: Kind::WHOLE, context: 0, tag: index as u32 };
    P::explore(
        bounds,
        2,
        move |rank, host| {
            let half = |segment: &_, rank: u32| map(&host, segment, rank as usize * len, len);
            let format = |both: &_| (0..2).for_each(|r| Halves::format(&half(both, r), geometry));
            let both = share((rank, 2), &host, 2 * len, format);
            (Halves { ours: half(&both, rank.0), theirs: half(&both, 1 - rank.0) }, host)
        },
        move |rank, (halves, host)| {
            if rank == Rank(0) {
                let mut producer = Producer::new(halves, geometry);
                for (index, len) in laps::<P>(lens) {
                    while !producer.has_room(len).unwrap() {
                        host.relax();
                    }
                    producer.push(Form::INLINE, header(index), &body(index, len));
                }
                return;
            }
            let mut consumer = Consumer::new(halves, geometry, lazy_free);
            for (index, len) in laps::<P>(lens) {
                let head = loop {
                    match consumer.peek().unwrap() {
                        Some(head) => break head,
                        None => host.relax(),
                    }
                };
                let mut payload = vec![0; head.len.into()];
                consumer.read(&mut payload);
                consumer.pop(head);
                assert_eq!((head.header, payload), (header(index), body(index, len)));
            }
            assert!(!consumer.has_entry(), "an entry that nobody pushed");
        },
    )
}
