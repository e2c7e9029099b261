//! Cells on Linux, against arithmetic on plain bytes.

use proptest::prelude::*;
use proptest::sample::select;
use shmlink::platform::linux::{LinuxHost, Mapping};
use shmlink::platform::{Access, Host, Memory, Site, Update, Width};

proptest! {
    #[test]
    fn a_cell_is_little_endian_and_leaves_its_neighbours_alone(
        width in select(&[Width::One, Width::Two, Width::Four, Width::Eight][..]),
        first: u64,
        operand: u64,
        which in 0..4usize,
    ) {
        let host = LinuxHost::new(None).unwrap();
        let segment = host.create().unwrap();
        host.reserve(&segment, 0, 24).unwrap();
        let memory = host.map(&segment, 0, 24, Access::Write).unwrap().unwrap();

        memory.store_cell(8, width, first, Site::NapAnnounce);
        let mut expected = width.cut(first);
        if width != Width::Eight || Mapping::HAS_WIDE_ATOMICS {
            let swap_if = |expected| Update::CompareSwap { expected, new: operand };
            let (update, new) = [
                (Update::Add(operand), first.wrapping_add(operand)),
                (Update::Swap(operand), operand),
                (swap_if(first), operand),
                (swap_if(!first), first),
            ][which];
            prop_assert_eq!(memory.update_cell(8, width, update, Site::NapAnnounce), expected);
            prop_assert_eq!(update.apply(width, expected).unwrap_or(expected), width.cut(new));
            expected = width.cut(new);
        }
        prop_assert_eq!(memory.load_cell(8, width, Site::NapCheck), expected);
        let mut bytes = [0; 24];
        memory.read(0, &mut bytes);
        prop_assert_eq!(&bytes[..], [0, expected, 0].map(u64::to_le_bytes).concat());
    }
}
