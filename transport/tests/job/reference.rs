//! Each collective call against a serial reference, on both sides of its changes of algorithm.

use std::ops::Range;

use shmlink::{Collective, Endpoint, Error, Rank};

use crate::job;

/// The map `x * [0] + [1]`. To compose two is associative, and not commutative.
type Map = [u32; 2];

const UNTOUCHED: Map = [0, 0];

fn compose([a, b]: Map, [c, d]: Map) -> Map {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn value(rank: u32, place: usize) -> Map {
    [2 * rank + 3, place as u32 + rank + 1]
}

fn values(rank: u32, places: Range<usize>) -> Vec<Map> {
    places.map(|place| value(rank, place)).collect()
}

fn reduced(ranks: Range<u32>, places: Range<usize>) -> Vec<Map> {
    let at = |place: usize| {
        let each = ranks.clone().map(|rank| value(rank, place));
        each.reduce(compose).unwrap_or(UNTOUCHED)
    };
    places.map(at).collect()
}

/// Runs `check` with each of these lengths, in jobs of each size.
fn sweep(lens: &'static [usize], check: fn(&mut Endpoint, usize) -> Result<(), Error>) {
    for size in 1..=8 {
        job(size, "spin_time=0s", move |_, end| lens.iter().try_for_each(|&len| check(end, len)));
    }
}

/// Where the parts lie: end to end, or else of unequal lengths, backwards and with gaps.
fn ranges(size: u32, len: usize, varies: bool) -> (Vec<Range<usize>>, usize) {
    let (size, room) = (size as usize, len + 3 * usize::from(varies));
    let part = |rank| match varies {
        true => (size - 1 - rank) * room..(size - 1 - rank) * room + len + rank % 3,
        false => rank * room..(rank + 1) * room,
    };
    ((0..size).map(part).collect(), size * room)
}

fn cut<'a, O>(
    call: Collective<'a, Map, O>,
    ranges: Option<&'a [Range<usize>]>,
) -> Collective<'a, Map, O>
where
    O: shmlink::Operator<Map>,
{
    ranges.into_iter().fold(call, Collective::varying)
}

#[test]
fn reductions_scans_and_broadcasts() {
    sweep(&[0, 3, 2049, 40_001], |end, len| {
        let (me, size) = (end.rank().0, end.size());
        let (own, all) = (values(me, 0..len), reduced(0..size, 0..len));
        for _ in 0..2 {
            let mut out = vec![UNTOUCHED; len];
            end.run(Collective::all_reduce(&own, &mut out, compose))?;
            assert!(out == all);
        }
        let [mut inclusive, mut exclusive] = [(); 2].map(|()| vec![UNTOUCHED; len]);
        end.run(Collective::scan(&own, &mut inclusive, compose))?;
        let room = if me == 0 { 0 } else { len };
        end.run(Collective::exclusive_scan(&own, &mut exclusive[..room], compose))?;
        assert!(inclusive == reduced(0..me + 1, 0..len) && exclusive == reduced(0..me, 0..len));
        for root in [size / 2, size - 1] {
            let mut out = vec![UNTOUCHED; if me == root { len } else { 0 }];
            end.run(Collective::reduce(Rank(root), &own, &mut out, compose))?;
            assert!(me != root || out == all);
            let mut out = own.clone();
            end.run(Collective::broadcast(Rank(root), &mut out))?;
            assert!(out == values(root, 0..len));
        }
        Ok(())
    });
}

#[test]
fn calls_with_a_part_for_each_member() {
    sweep(&[0, 3, 65, 9001], |end, len| {
        let (me, size) = (end.rank().0, end.size());
        for varies in [false, true] {
            let (ranges, total) = ranges(size, len, varies);
            let (mine, parts) = (ranges[me as usize].clone(), varies.then_some(&ranges[..]));
            let (own, mut all) = (values(me, mine.clone()), vec![UNTOUCHED; total]);
            for (rank, part) in (0..).zip(&ranges) {
                all[part.clone()].copy_from_slice(&values(rank, part.clone()));
            }
            let mut out = vec![UNTOUCHED; total];
            end.run(cut(Collective::all_gather(&own, &mut out), parts))?;
            assert!(out == all);

            let (root, mut part) = (Rank(size / 2), vec![UNTOUCHED; own.len()]);
            let at_root = ..if end.rank() == root { total } else { 0 };
            let mut out = vec![UNTOUCHED; total];
            end.run(cut(Collective::gather(root, &own, &mut out[at_root]), parts))?;
            end.run(cut(Collective::scatter(root, &all[at_root], &mut part), parts))?;
            assert!(out[at_root] == all[at_root] && part == own);

            let whole = values(me, 0..total);
            end.run(cut(Collective::reduce_scatter(&whole, &mut part, compose), parts))?;
            assert!(part == reduced(0..size, mine.clone()));

            let (even, mut out) =
                (self::ranges(size, own.len(), false).0, own.repeat(size as usize));
            end.run(match varies {
                true => Collective::all_to_all_varying(&whole, &ranges, &mut out, &even),
                false => Collective::all_to_all(&whole, &mut out),
            })?;
            assert!(out.into_iter().eq((0..size).flat_map(|rank| values(rank, mine.clone()))));
        }
        Ok(())
    });
}

#[test]
fn calls_in_place() {
    sweep(&[3, 65], |end, len| {
        let (me, size) = (end.rank().0, end.size());
        let (mine, root) = (me as usize * len..(me as usize + 1) * len, Rank(size - 1));
        let (own, whole) = (values(me, mine.clone()), values(me, 0..len * size as usize));
        let fresh = || if me == root.0 { whole.clone() } else { own.clone() };

        let (mut gathered, mut scattered) = (fresh(), fresh());
        end.run(Collective::gather_in_place(root, &mut gathered))?;
        end.run(Collective::scatter_in_place(root, &mut scattered))?;
        let [mut all, mut swapped, mut sums] = [(); 3].map(|()| whole.clone());
        end.run(Collective::all_gather_in_place(&mut all))?;
        end.run(Collective::all_to_all_in_place(&mut swapped))?;
        end.run(Collective::reduce_scatter_in_place(&mut sums, compose))?;

        let part = |rank: u32| values(rank, rank as usize * len..(rank as usize + 1) * len);
        assert!(all.iter().copied().eq((0..size).flat_map(part)));
        let due = if me == root.0 { (all, whole) } else { (own, values(root.0, mine.clone())) };
        assert!((gathered, scattered) == due);
        assert!(swapped.into_iter().eq((0..size).flat_map(|rank| values(rank, mine.clone()))));
        assert!(sums[..len] == reduced(0..size, mine));
        Ok(())
    });
}

#[test]
fn one_side_of_an_exchange_may_have_far_more_to_send() {
    job(2, "", |me, end| {
        let (long, short) = (vec![0..100_000; 2], vec![0..1000; 2]);
        let (sent, mut received) =
            if me == 0 { (long.clone(), short.clone()) } else { (short.clone(), long.clone()) };
        received[me as usize] = 100_000..100_000 + sent[0].len();
        let (own, mut out) = (values(me, 0..100_000), vec![UNTOUCHED; 200_000]);
        end.run(Collective::all_to_all_varying(&own, &sent, &mut out, &received))?;
        let theirs = received[1 - me as usize].clone();
        assert!(out[theirs.clone()] == values(1 - me, theirs));
        Ok(())
    });
}
