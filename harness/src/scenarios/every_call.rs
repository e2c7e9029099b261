//! Every typed collective call, in each of its forms, against a serial reference.

use std::ops::Range;

use shmlink::{Collective, Communicator, Endpoint, Error, Platform, Rank};

/// The values repeat, which makes the reference quick. A prime divides no length of a piece.
const PERIOD: usize = 131;

/// Neither commutative nor associative, so a result shows the order and the bracketing.
fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(7) ^ right).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn value(rank: usize, index: usize) -> u64 {
    mix(rank as u64 + 1, (index % PERIOD) as u64)
}

/// What `at` gives for each index, which it is asked for only one period.
fn tiled(indices: Range<usize>, at: impl Fn(usize) -> u64) -> Vec<u64> {
    let len = indices.len();
    let mut all = Vec::from_iter(indices.take(PERIOD).map(at)).repeat(len.div_ceil(PERIOD));
    all.truncate(len);
    all
}

fn values(rank: usize, indices: Range<usize>) -> Vec<u64> {
    tiled(indices, |index| value(rank, index))
}

/// The binary tree over the ranks by which a reduction is bracketed.
fn tree(ranks: Range<usize>, index: usize) -> u64 {
    if ranks.len() == 1 {
        return value(ranks.start, index);
    }
    let middle = ranks.start + ranks.len().next_power_of_two() / 2;
    mix(tree(ranks.start..middle, index), tree(middle..ranks.end, index))
}

/// A scan puts the blocks of the ranks below `end` ahead of the `last` value, from the nearest on.
fn scanned(end: usize, last: Option<u64>, index: usize) -> Option<u64> {
    if end == 0 {
        return last;
    }
    let start = end & (end - 1);
    let block = tree(start..end, index);
    scanned(start, Some(last.map_or(block, |last| mix(block, last))), index)
}

/// Where the parts lie in a buffer, and its length. Uneven ones lie in reverse, with gaps.
fn lay_out(
    size: usize,
    len_of: impl Fn(usize) -> usize,
    is_even: bool,
) -> (Vec<Range<usize>>, usize) {
    let (mut ranges, mut end) = (vec![0..0; size], 0);
    for rank in (0..size).map(|rank| if is_even { rank } else { size - 1 - rank }) {
        ranges[rank] = end..end + len_of(rank);
        end = ranges[rank].end + usize::from(!is_even);
    }
    (ranges, end)
}

/// A buffer with these parts, and zeros between them.
fn filled(
    (ranges, len): &(Vec<Range<usize>>, usize),
    part: impl Fn(usize, usize) -> Vec<u64>,
) -> Vec<u64> {
    let mut all = vec![0; *len];
    for (rank, range) in ranges.iter().enumerate() {
        all[range.clone()].copy_from_slice(&part(rank, range.len()));
    }
    all
}

/// Makes each call with parts of about `len` values. Gives the names of those whose result is wrong.
pub(super) fn every_call<P: Platform>(
    endpoint: &mut Endpoint<P>,
    members: &Communicator,
    len: usize,
    round: u32,
) -> Result<Vec<&'static str>, Error> {
    let (me, size, root) =
        (members.rank().0 as usize, members.size() as usize, Rank(round % members.size()));
    let (is_root, own, mut wrong) = (members.rank() == root, values(me, 0..len), Vec::new());

    // Runs a call on `$buffer`, blocking and as a request in turn, and compares that with `$right`.
    macro_rules! check {
        ($buffer:ident = $start:expr, $call:expr, $right:expr $(, varying $ranges:expr)?) => {{
            let (mut $buffer, right): (Vec<u64>, Vec<u64>) = ($start, $right);
            let call = $call;
            $(let call = $ranges.into_iter().fold(call, |call, ranges| call.varying(ranges));)?
            match round % 2 {
                0 => endpoint.on(members).run(call)?,
                _ => drop(endpoint.scope(|scope| scope.on(members).start(call))?),
            }
            wrong.extend((!$buffer.starts_with(&right)).then_some(stringify!($call)));
        }};
    }
    let at_root = |root: &[u64], other: &[u64]| if is_root { root } else { other }.to_vec();

    endpoint.on(members).run(Collective::barrier())?;
    check!(v = own.clone(), Collective::broadcast(root, &mut v), values(root.0 as usize, 0..len));

    let reduced = |indices: Range<usize>| tiled(indices, |index| tree(0..size, index));
    let all = reduced(0..len);
    check!(v = vec![0; len], Collective::all_reduce(&own, &mut v, mix), all.clone());
    check!(v = own.clone(), Collective::all_reduce_in_place(&mut v, mix), all.clone());
    check!(v = at_root(&own, &[]), Collective::reduce(root, &own, &mut v, mix), at_root(&all, &[]));
    check!(v = own.clone(), Collective::reduce_in_place(root, &mut v, mix), at_root(&all, &own));

    let prefix = |ranks: usize| {
        let last = |index| (ranks > me).then(|| own[index]);
        tiled(0..len, |index| scanned(me, last(index), index).unwrap_or(own[index]))
    };
    check!(v = vec![0; len], Collective::scan(&own, &mut v, mix), prefix(me + 1));
    check!(v = own.clone(), Collective::scan_in_place(&mut v, mix), prefix(me + 1));
    check!(v = own.clone(), Collective::exclusive_scan(&own, &mut v, mix), prefix(me));
    let (room, earlier) = if me == 0 { (0, Vec::new()) } else { (len, prefix(me)) };
    check!(v = vec![0; room], Collective::exclusive_scan(&own, &mut v, mix), earlier);
    check!(v = own.clone(), Collective::exclusive_scan_in_place(&mut v, mix), prefix(me));

    for is_even in [true, false] {
        let len_of = |rank: usize| if is_even { len } else { len * (rank % 3) / 2 };
        let layout = lay_out(size, len_of, is_even);
        let (ranges, empty) = ((!is_even).then_some(&layout.0[..]), vec![0; layout.1]);
        let (own, all) =
            (values(me, 0..len_of(me)), filled(&layout, |rank, len| values(rank, 0..len)));
        let only_own =
            filled(&layout, |rank, len| if rank == me { own.clone() } else { vec![0; len] });
        let (blank, roots_all) = (vec![0; own.len()], at_root(&all, &[]));

        check!(v = at_root(&empty, &[]), Collective::gather(root, &own, &mut v), roots_all.clone(), varying ranges);
        check!(v = at_root(&only_own, &own), Collective::gather_in_place(root, &mut v), at_root(&all, &own), varying ranges);
        check!(v = blank.clone(), Collective::scatter(root, &roots_all, &mut v), own.clone(), varying ranges);
        check!(v = at_root(&all, &blank), Collective::scatter_in_place(root, &mut v), at_root(&all, &own), varying ranges);
        check!(v = empty.clone(), Collective::all_gather(&own, &mut v), all.clone(), varying ranges);
        check!(v = only_own, Collective::all_gather_in_place(&mut v), all, varying ranges);

        let (whole, share) = (values(me, 0..layout.1), reduced(layout.0[me].clone()));
        check!(v = blank, Collective::reduce_scatter(&whole, &mut v, mix), share.clone(), varying ranges);
        check!(v = whole, Collective::reduce_scatter_in_place(&mut v, mix), share, varying ranges);

        let between = |from: usize, to: usize, len| values(from * size + to, 0..len);
        let pairs = lay_out(size, |other| len_of(me + other), is_even);
        let ranges = (!is_even).then_some(&pairs.0[..]);
        let (sent, right) = (
            filled(&pairs, |to, len| between(me, to, len)),
            filled(&pairs, |from, len| between(from, me, len)),
        );
        check!(v = vec![0; pairs.1], Collective::all_to_all(&sent, &mut v), right.clone(), varying ranges);
        check!(v = sent, Collective::all_to_all_in_place(&mut v), right, varying ranges);

        let (out, into) = (layout, lay_out(size, |_| len_of(me), true));
        let (sent, right) = (
            filled(&out, |to, len| between(me, to, len)),
            filled(&into, |from, len| between(from, me, len)),
        );
        check!(
            v = vec![0; into.1],
            Collective::all_to_all_varying(&sent, &out.0, &mut v, &into.0),
            right
        );
    }
    Ok(wrong)
}

#[cfg(test)]
mod tests;
