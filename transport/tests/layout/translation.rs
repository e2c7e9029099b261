//! An address in one process, by way of an offset, names the same bytes in another.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shmlink::layout::{Descriptor, Extent, Ticket};
use shmlink::platform::linux::LinuxHost;
use shmlink::platform::{Access, Host, Memory};

const GIB: u64 = 1 << 30;

/// A process, of any word size, that maps one piece of a segment.
#[derive(Clone, Copy, Debug)]
struct Process {
    is_64_bit: bool,
    base: u64,
    piece: Extent,
}

impl Process {
    fn extent_at(self, address: u64, len: u64) -> Option<Extent> {
        self.piece.part(address - self.base, len)
    }

    /// The sum is taken in the process's own words, so it panics where a real one would wrap.
    fn address_of(self, part: Extent) -> Option<(u64, u64)> {
        if self.is_64_bit {
            return self.piece.locate::<u64>(part).map(|(at, len)| (self.base + at, len));
        }
        let base = u32::try_from(self.base).unwrap();
        self.piece.locate::<u32>(part).map(|(at, len)| ((base + at).into(), len.into()))
    }
}

/// From 0 to `max`, and often at or next to either end.
fn up_to(max: u64) -> impl Strategy<Value = u64> {
    prop_oneof![0..=max.min(2), max.saturating_sub(2)..=max, 0..=max]
}

fn piece() -> impl Strategy<Value = Extent> {
    let offset = prop_oneof![up_to(GIB), 3 * GIB..5 * GIB, up_to(u64::MAX - 2 * GIB)];
    (offset, up_to(2 * GIB)).prop_map(|(offset, len)| Extent { offset, len })
}

/// Anywhere that holds `piece`, up to the very top of the address space.
fn process(piece: Extent) -> impl Strategy<Value = Process> {
    any::<bool>().prop_flat_map(move |is_64_bit| {
        let top = if is_64_bit { u64::MAX } else { u32::MAX.into() };
        up_to(top - piece.len).prop_map(move |base| Process { is_64_bit, base, piece })
    })
}

/// Two processes, with equal bases or not, and the position and length of a range that they map.
fn range_in_two_processes() -> impl Strategy<Value = (Process, Process, u64, u64)> {
    let start = piece().prop_flat_map(|piece| (process(piece), up_to(piece.len)));
    start.prop_flat_map(|(writer, at)| {
        let reader = prop_oneof![1 => Just(writer), 4 => process(writer.piece)];
        (Just(writer), reader, Just(at), up_to(writer.piece.len - at))
    })
}

/// What the reader gets, once `body` has been through a slot.
fn through_a_slot(piece: Extent, body: Extent) -> Descriptor {
    let ticket = Ticket { index: 0, generation: 1 };
    Descriptor::decode(&Descriptor { ticket, piece, body }.encode()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_address_keeps_its_distance_from_the_base_and_comes_back(
        (writer, reader, at, len) in range_in_two_processes(),
    ) {
        let body = writer.extent_at(writer.base + at, len).unwrap();
        prop_assert_eq!(body, Extent { offset: writer.piece.offset + at, len });
        let arrived = through_a_slot(writer.piece, body);
        prop_assert_eq!(arrived.piece, reader.piece);
        prop_assert_eq!(reader.address_of(arrived.body), Some((reader.base + at, len)));

        let back = reader.extent_at(reader.base + at, len).unwrap();
        prop_assert_eq!(writer.address_of(back), Some((writer.base + at, len)));
    }

    #[test]
    fn a_range_may_end_at_the_end_but_not_one_past_it(
        (writer, reader, at, _) in range_in_two_processes(),
    ) {
        let rest = writer.piece.len - at;
        let last = writer.extent_at(writer.base + at, rest).unwrap();
        prop_assert_eq!(reader.address_of(last), Some((reader.base + at, rest)));
        prop_assert_eq!(writer.extent_at(writer.base + at, rest + 1), None);
        prop_assert_eq!(reader.address_of(Extent { len: rest + 1, ..last }), None);
    }

    #[test]
    fn offsets_that_differ_by_4_gib_are_never_confused(
        (writer, reader, at, len) in range_in_two_processes(),
        laps in 1..=u64::from(u32::MAX),
    ) {
        let body = writer.extent_at(writer.base + at, len).unwrap();
        let alias = Extent { offset: body.offset.wrapping_add(laps << 32), len };
        prop_assert_eq!(reader.address_of(through_a_slot(writer.piece, alias).body), None);
    }

    #[test]
    fn any_numbers_from_a_peer_are_located_exactly_or_refused(
        [offset, len, part, part_len] in [(); 4].map(|()| prop_oneof![up_to(9), up_to(4 * GIB), up_to(u64::MAX)]),
    ) {
        let (whole, body) = (Extent { offset, len }, Extent { offset: part, len: part_len });
        let end = i128::from(part) + i128::from(part_len) - i128::from(offset);
        let fits = |top: u64| offset <= part && end <= len.min(top).into();
        let place = || (part - offset, part_len);
        prop_assert_eq!(whole.locate::<u64>(body), fits(u64::MAX).then(place));
        let narrow = whole.locate::<u32>(body).map(|(at, len)| (at.into(), len.into()));
        prop_assert_eq!(narrow, fits(u32::MAX.into()).then(place));
    }

    #[test]
    fn bytes_written_through_one_real_mapping_are_found_through_another(
        offset in prop_oneof![Just(0), Just(4 * GIB - (64 << 10)), Just(4 * GIB), Just(1 << 40)],
        bytes in prop::collection::vec(any::<u8>(), 1..200),
        room_after in up_to(64 << 10),
    ) {
        const LEN: usize = 128 << 10;
        let host = LinuxHost::new(None).unwrap();
        let segment = host.create().unwrap();
        host.reserve(&segment, offset, LEN).unwrap();
        let piece = Extent { offset, len: LEN as u64 };

        let ours = host.map(&segment, offset, LEN, Access::Write).unwrap().unwrap();
        let at = LEN - bytes.len() - room_after as usize;
        ours.write(at, &bytes);
        let arrived = through_a_slot(piece, piece.part(at as u64, bytes.len() as u64).unwrap());

        // The reader maps only the end, so it differs in its first offset as well as in its base.
        let skipped = 32 << 10;
        let end = arrived.piece.part(skipped, arrived.piece.len - skipped).unwrap();
        let theirs = host.map(&segment, end.offset, end.len as usize, Access::Read);
        let theirs = theirs.unwrap().unwrap();
        prop_assert_ne!(ours.address(), theirs.address());
        let (at, len) = end.locate::<usize>(arrived.body).unwrap();
        let mut found = vec![0; len];
        theirs.read(at, &mut found);
        prop_assert_eq!(found, bytes);
        prop_assert!(host.map(&segment, offset, LEN + 1, Access::Read).unwrap().is_none());
    }
}
