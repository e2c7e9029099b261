//! The rings of collective calls: alone, where their ends spin, and then in whole endpoints.

use shmlink::layout::{Opening, RingLayout};
use shmlink::link::{RingReader, RingWriter};
use shmlink::platform::Host;
use shmlink::{Collective, Endpoint, Rank};

use super::endpoints::joiner;
use super::{Bounds, Checked, Explored};
use crate::support::{body, map, share};

const SIGNATURE: [u64; 2] = [7, 9];

/// Rank 0 posts in two calls that have the same cell, and whose positions lie either side of the wrap.
pub fn a_post_is_overwritten_only_once_all_have_read_it<P: Checked>(bounds: Bounds) -> Explored {
    const CALLS: [(u32, usize); 2] = [(u32::MAX - 1, 8), (RingLayout::CALLS - 2, 100)];
    const STRIDE: usize = RingLayout::LEN.next_multiple_of(4096);
    // loom gets one reader, since it would let two that spin take turns for ever.
    let size = 1 + P::CROWD / 2;
    P::explore(
        bounds,
        size,
        move |rank, host| {
            let all = share((rank, size as usize), &host, size as usize * STRIDE, |_| {});
            let ring = |rank: u32| map(&host, &all, rank as usize * STRIDE, RingLayout::LEN);
            let mut own = RingWriter::new(ring(rank.0));
            own.open(CALLS[0].0);
            let others = if rank == Rank(0) { 1..size } else { 0..1 };
            (own, Vec::from_iter(others.map(|rank| RingReader::new(ring(rank), 0))), host)
        },
        |rank, (mut own, others, host)| {
            for (index, (position, len)) in CALLS.into_iter().enumerate() {
                let (cell, mut data) = ((position, false), vec![0; len]);
                if rank == Rank(0) {
                    while !own.has_room(position, len) {
                        let finished = others.iter().map(|reader| own.finished_by(reader).unwrap());
                        own.reclaim(finished.min().unwrap());
                        host.relax();
                    }
                    own.post(
                        cell,
                        Opening { signature: SIGNATURE, len: len as u64 },
                        &body(index, len),
                    );
                    continue;
                }
                while !others[0].has_post(cell) {
                    host.relax();
                }
                assert_eq!(others[0].opening(cell).len, len as u64);
                others[0].read(cell, (0, len), &mut data).unwrap();
                assert_eq!(data, body(index, len));
                own.finish(position, SIGNATURE);
            }
        },
    )
}

/// The root never calls the library again, so nothing but its post can wake the reader. It lets some
/// spins go by, or the post would always come before the sleep.
pub fn a_reader_that_sleeps_for_a_post_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    let after = |spins| {
        let join = joiner::<P>(2, "");
        let prepare = move |rank, host: P::Host| {
            let mut end: Endpoint<P> = join(rank, host.clone());
            (0..12).for_each(|_| end.barrier().unwrap());
            (end, host)
        };
        P::explore(bounds, 2, prepare, move |rank, (mut end, host)| {
            let mut value = [rank.0 + 5];
            (0..spins).filter(|_| rank == Rank(0)).for_each(|_| host.relax());
            end.run(Collective::broadcast(Rank(0), &mut value)).unwrap();
            assert_eq!(value, [5]);
            P::abandon(end);
        })
    };
    (0..8).map(after).sum()
}
