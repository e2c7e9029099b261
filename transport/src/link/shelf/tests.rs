//! Which block a loan gets.

use super::*;
use crate::platform::linux::LinuxHost;

const KIB: usize = 1 << 10;

struct Store(Shelf, Arena<LinuxHost>);

impl Store {
    fn with_cap(kib: u64) -> Self {
        Self(Shelf::new(kib << 10), Arena::new(&LinuxHost::new(None).unwrap()).unwrap())
    }

    fn take(&mut self, kib: usize) -> Loan {
        self.0.take(&mut self.1, kib * KIB).unwrap().unwrap()
    }

    /// Leaves a hollow piece, and gives its place.
    fn hollow_out(&mut self, kib: usize) -> u64 {
        let (piece, _) = self.take(kib).name();
        assert!(self.0.retire_idle(&mut self.1));
        piece.offset
    }

    /// Cuts so many more public pieces.
    fn crowd(&mut self, pieces: usize) -> Result<(), SystemError> {
        (0..pieces).try_for_each(|_| self.1.cut(Role::Public, 1, 1, |_, _, _| Ok(())).map(drop))
    }
}

#[test]
fn each_size_has_the_next_bin_and_wastes_at_most_a_page_or_an_eighth() {
    let mut last = Size::of(0);
    assert_eq!((last.bin, last.bytes), (0, 4096));
    while last.bytes < 1 << 40 {
        let next = Size::of(last.bytes + 1);
        assert_eq!([next.bin, Size::of(next.bytes).bin], [last.bin + 1; 2]);
        assert!(next.bytes - last.bytes <= (last.bytes / 8).max(4096), "{next:?}");
        last = next;
    }
}

#[test]
fn a_loan_may_be_as_long_as_the_cap_whatever_its_size_would_be() {
    assert_eq!(Store::with_cap(68).take(68).backed_bytes(), 68 << 10);
}

#[test]
fn the_nearest_idle_block_is_resized_once_a_sixteenth_of_the_cap_is_idle() {
    let mut store = Store::with_cap(2048);
    let first = store.take(128).offset();
    let mut second = store.take(120);
    second.fill(1);
    let place = second.offset();
    assert_ne!(place, first);
    drop(second);

    assert_eq!(store.take(104).offset(), place);
    let grown = store.take(112);
    assert_eq!((grown.offset(), grown[104 * KIB - 1], grown[104 * KIB]), (place, 1, 0));
    assert_eq!((store.0.blocks, store.0.backed_bytes), (2, (128 + 112) << 10));
}

#[test]
fn a_block_is_retired_by_the_second_trim_that_finds_it_idle() {
    let mut store = Store::with_cap(2048);
    let _kept = [store.take(8), store.take(4)].into_iter().next();
    let left = [(); 2].map(|()| {
        store.0.trim(&mut store.1);
        (store.0.blocks, store.0.idle_bytes, store.0.public_pieces.iter().sum())
    });
    assert_eq!(left, [(2, 4096, 2), (1, 0, 1)]);
    assert!(!store.0.retire_idle(&mut store.1) && store.0.bytes_out() == 8192);
}

#[test]
fn a_piece_that_peers_may_have_mapped_serves_its_own_length_and_in_need_a_shorter_one() {
    let mut store = Store::with_cap(2048);
    let place = store.hollow_out(8);
    assert_ne!(store.take(4).offset(), place);
    assert_eq!(store.take(8).offset(), place);
    assert!(store.0.retire_idle(&mut store.1));
    assert_eq!(store.0.hollow.len(), 1, "peers still have it mapped");

    store.crowd(COMMON_PIECES - 2).unwrap();
    store.0.public_pieces[12] = PIECES_KEPT_FOR_EACH_LENGTH;
    let loans = [(); 3].map(|()| store.take(4));
    let is_public = |store: &Store, loan: &Loan| loan.is_public_in(store.0.returned());
    let kinds = loans.each_ref().map(|loan| (loan.offset() == place, is_public(&store, loan)));
    assert_eq!(kinds, [(false, true), (true, true), (false, false)]);

    let mut is_next_public = |rivals| {
        store.0.public_pieces[14] = rivals;
        let loan = store.take(16);
        (is_public(&store, &loan), loan)
    };
    let [common, rare] = [0, 1].map(|fewer| is_next_public(PIECES_KEPT_FOR_EACH_LENGTH - fewer));
    assert_eq!([common.0, rare.0], [false, true], "pieces are kept for a length that comes late");

    store.crowd(MAX_PIECES - COMMON_PIECES - PIECES_KEPT_FOR_FRAGMENTS - 1).unwrap();
    let loan = store.take(32);
    assert!(!is_public(&store, &loan));
    assert!(store.crowd(PIECES_KEPT_FOR_FRAGMENTS).is_ok() && store.crowd(1).is_err());
}
