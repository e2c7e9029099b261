//! `survivors.txt`: a reason, and under it, indented, the mutants that it excuses.

/// The names of the mutants that have a reason.
pub fn excused(text: &str) -> impl Iterator<Item = &str> {
    let reasoned = text.split("\n\n").filter(|group| group.starts_with(char::is_alphabetic));
    reasoned.flat_map(str::lines).filter(|line| line.starts_with(' ')).map(str::trim)
}

#[test]
fn a_name_is_excused_only_under_a_reason() {
    let text = "They are hints,\nand no more.\n    a.rs: one\n    a.rs: two\n\n    a.rs: bare\n";
    assert_eq!(Vec::from_iter(excused(text)), ["a.rs: one", "a.rs: two"]);
}
