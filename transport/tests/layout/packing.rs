//! A 64-bit entry carries an integer or an address between any two kinds of machine.
//!
//! The machines here are imagined. `.ci/mixed` runs these tests on real 32-bit ones of both byte
//! orders, where `golden.rs` shows that they write the same bytes.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use shmlink::layout::{Geometry, Greeting, Packet, Reader, Terms, Writer, pack, unpack};
use shmlink::platform::Cookie;

type Entry = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Machine {
    bits: u32,
    is_big_endian: bool,
}

const MACHINES: [Machine; 4] = [
    Machine { bits: 32, is_big_endian: false },
    Machine { bits: 32, is_big_endian: true },
    Machine { bits: 64, is_big_endian: false },
    Machine { bits: 64, is_big_endian: true },
];

impl Machine {
    fn max(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    fn read(self, entry: Entry) -> Option<u64> {
        match self.bits {
            32 => Reader(&entry).wide::<u32>().map(u64::from),
            _ => Reader(&entry).wide::<u64>(),
        }
    }
}

type Packing = fn(Machine, u64, &mut Entry);

fn shipped(_: Machine, value: u64, entry: &mut Entry) {
    Writer::new(entry).wide(value);
}

/// A union of a pointer and a 64-bit integer: on a 32-bit big-endian machine the pointer overlays
/// the integer's high half.
fn wrong_half(writer: Machine, value: u64, entry: &mut Entry) {
    let shift = if writer == MACHINES[1] { 32 } else { 0 };
    shipped(writer, value << shift, entry);
}

/// A 32-bit machine stores its pointer, and leaves the other half as it was.
fn stale_half(writer: Machine, value: u64, entry: &mut Entry) {
    let len = writer.bits as usize / 8;
    entry[..len].copy_from_slice(&pack(value)[..len]);
}

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() }
}

fn value(max: u64) -> impl Strategy<Value = u64> {
    let two32 = 1_u64 << 32;
    prop_oneof![0..=2_u64, two32 - 2..=two32 + 2, 0..two32, Just(max), 0..=max]
        .prop_map(move |value| value.min(max))
}

/// The pairs of writer and reader for which some value, over some old bytes, is neither read back
/// nor refused for being too large.
fn pairs_that_fail(packing: Packing) -> Vec<(Machine, Machine)> {
    let fails = |&(writer, reader): &(Machine, Machine)| {
        let inputs = (value(writer.max()), any::<Entry>());
        let outcome = TestRunner::new(config()).run(&inputs, |(value, mut entry)| {
            packing(writer, value, &mut entry);
            prop_assert_eq!(reader.read(entry), (value <= reader.max()).then_some(value));
            Ok(())
        });
        assert!(!matches!(outcome, Err(TestError::Abort(_))), "{outcome:?}");
        outcome.is_err()
    };
    pairs_written_by(&MACHINES).into_iter().filter(fails).collect()
}

fn pairs_written_by(writers: &[Machine]) -> Vec<(Machine, Machine)> {
    writers.iter().flat_map(|&writer| MACHINES.map(|reader| (writer, reader))).collect()
}

#[test]
fn every_reader_gets_every_writers_value_or_an_error() {
    assert_eq!(pairs_that_fail(shipped), []);
}

#[test]
fn the_same_property_rejects_a_value_in_the_wrong_half() {
    assert_eq!(pairs_that_fail(wrong_half), pairs_written_by(&MACHINES[1..2]));
}

#[test]
fn the_same_property_rejects_a_half_left_stale() {
    assert_eq!(pairs_that_fail(stale_half), pairs_written_by(&MACHINES[..2]));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_entry_is_its_low_word_and_then_its_high_word(value in value(u64::MAX), mut old: Entry) {
        Writer::new(&mut old).word(value as u32).word((value >> 32) as u32);
        prop_assert_eq!(old, pack(value));
        prop_assert_eq!(unpack::<usize>(old), usize::try_from(value).ok());
    }

    #[test]
    fn a_greeting_brings_the_cookie_unless_this_machine_cannot_hold_its_address(
        address in value(u64::MAX),
        value: u64,
    ) {
        const MARK: usize = 0x5a5a_5a5a;
        let ours = Greeting {
            geometry: Geometry::new(1, 1).unwrap(),
            has_heavy_fence: false,
            terms: Terms::from(&shmlink::Config::new().without_env()),
            cookie: Cookie { address: MARK, value },
        };
        // A wider machine's greeting differs from ours in this entry alone.
        let mut bytes = Packet::Greeting(ours).encode();
        let at = bytes.windows(8).position(|entry| entry == pack(MARK as u64)).unwrap();
        Writer::new(&mut bytes[at..]).wide(address);

        let cookie = usize::try_from(address).map_or(Cookie::default(), |address| Cookie { address, value });
        prop_assert_eq!(Packet::decode(&bytes), Ok(Packet::Greeting(Greeting { cookie, ..ours })));
    }
}
