//! Members that run different releases meet in one call, so who sends how much to whom, and in which
//! order, is part of the wire format. A change to these digests needs a new kind of call.

use std::collections::BTreeSet;
use std::ops::Range;

use super::blocks::Blocks;
use super::call::{Call, Kind, Purpose};
use super::plan::plan;
use super::seating::Seating;
use super::step::{Exchange, Step};

/// On both sides of each length at which an algorithm changes, in values of four bytes.
const PARTS: [usize; 11] = [0, 1, 64, 65, 128, 129, 2048, 2049, 4096, 4097, 100_001];

/// The exchanges of one member, over all segments.
fn exchanges(call: &Call<'_>, members: Blocks) -> Vec<Exchange> {
    let (mut all, mut steps) = (Vec::new(), Vec::new());
    for segment in 0.. {
        let (_, has_more) = plan((call, call.kind), members, segment, &mut steps);
        all.extend(steps.iter().filter_map(|step| match step {
            Step::Exchange(exchange) => Some(exchange),
            _ => None,
        }));
        if !has_more {
            break;
        }
    }
    all
}

/// Gives `visit` the exchanges of each member of each call of this kind.
fn for_each_schedule(kind: Kind, mut visit: impl FnMut(Blocks, Vec<Exchange>)) {
    let (input, mut output) = (vec![0; 4 << 20], vec![0; 4 << 20]);
    let has_parts = kind as u8 >= Kind::ReduceScatter as u8;
    for (size, shift) in (1..=9).chain([256]).flat_map(|size| (0..3).map(move |k| (size, k))) {
        let parts = PARTS.into_iter().filter(|&part| part * size as usize <= input.len() / 4);
        for (part, varies) in parts.flat_map(|part| [(part, false), (part, has_parts)]) {
            let ranges: Vec<Range<_>> =
                (0..size as usize).map(|rank| rank * part..(rank + 1) * part).collect();
            let (one, all) = (4 * part, 4 * part * size as usize);
            let (sent, received) = match kind {
                Kind::Gather | Kind::AllGather => (one, all),
                Kind::Scatter | Kind::ReduceScatter => (all, one),
                Kind::AllToAll => (all, all),
                _ => (one, one),
            };
            for (root, rank) in
                (0..size.min(9)).flat_map(|r| [(0, r), (size / 2, r), (size - 1, r)])
            {
                let call = Call {
                    kind,
                    purpose: Purpose::None,
                    root,
                    lane: (4, 4),
                    value: 4,
                    record: 4,
                    input: Some(&input[..sent]),
                    output: &mut output[..received],
                    varying: varies.then_some((&ranges, &ranges)),
                };
                let members = Blocks { all: Seating::new(rank, size), shift };
                visit(members, exchanges(&call, members));
            }
        }
    }
}

#[test]
fn every_schedule_keeps_its_exchanges() {
    let golden = [
        (Kind::Barrier, 0xc49f_5cf7),
        (Kind::Broadcast, 0xe00e_a530),
        (Kind::AllReduce, 0x1fa6_b21f),
        (Kind::Reduce, 0xe6c9_ccd9),
        (Kind::Scan, 0xaf4c_d30f),
        (Kind::ExclusiveScan, 0xaf4c_d30f),
        (Kind::ReduceScatter, 0x66d7_7839),
        (Kind::Gather, 0xa7f9_b615),
        (Kind::Scatter, 0x40a0_0696),
        (Kind::AllGather, 0x483b_e80a),
        (Kind::AllToAll, 0xb867_bb1f),
    ];
    let digest_of = |(kind, _)| {
        let mut digest = 0;
        for_each_schedule(kind, |_, exchanges| {
            let words = |it: &Exchange| [it.partner, it.send.len as u32, it.receive.len as u32];
            let bytes = Vec::from_iter(exchanges.iter().flat_map(words).flat_map(u32::to_le_bytes));
            digest = crc32c::crc32c_append(digest, &bytes);
        });
        (kind, digest)
    };
    assert_eq!(golden.map(digest_of), golden);
}

#[test]
fn a_members_neighbours_are_those_with_whom_it_shakes_hands() {
    for_each_schedule(Kind::Barrier, |members, exchanges| {
        let partners = BTreeSet::from_iter(exchanges.iter().map(|exchange| exchange.partner));
        assert_eq!(BTreeSet::from_iter(members.neighbours()), partners, "{members:?}");
    });
}
