//! Each theorem holds, is not empty, and fails for its broken twin.

use shmlink_proofs::z3::{ask, functions, theorems};

fn prove(topic: &str) {
    const DENY: &str = "(assert (not claim)) (check-sat)";
    let theorems = theorems(topic);
    assert!(!theorems.is_empty());
    for theorem in theorems {
        let (title, body) = (&theorem.title, &theorem.body);
        let answer = |functions: &str, question| ask(&format!("{functions}{body}{question}"));
        assert_eq!(answer(&functions(), "(check-sat)"), ["sat"], "it assumes too much: {title}");
        assert_eq!(answer(&functions(), DENY), ["unsat"], "not proved: {title}");
        assert_eq!(answer(&theorem.broken_functions, DENY), ["sat"], "its twin stands: {title}");
        println!("proved: {title}");
    }
}

#[test]
#[ignore = "needs z3"]
fn cursors_and_room_are_exact_across_the_wrap() {
    prove("cursor");
}

#[test]
#[ignore = "needs z3"]
fn the_fifo_keeps_its_invariant_at_any_size_for_ever() {
    prove("fifo");
}

#[test]
#[ignore = "needs z3"]
fn no_bounds_check_overflows() {
    prove("bounds");
}

#[test]
#[ignore = "needs z3"]
fn what_is_packed_comes_back() {
    prove("packing");
}
