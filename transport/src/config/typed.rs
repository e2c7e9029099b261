//! Counts, sizes and times, as people type them. Settings and the command's options share these.

use std::time::Duration;

/// Those of `u64::MAX`. The parser of sizes can overflow on more.
const MAX_DIGITS: usize = 20;

/// Reads a whole number. `1024`, `1_024` and `+1024` are one.
pub fn parse_count(text: &str) -> Option<u64> {
    text.trim().replace('_', "").parse().ok()
}

/// Reads a number of bytes. `4096`, `4k`, `4K`, `4KiB` and `4 KiB` are one size.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let [Term { number, unit }] = &terms(text)?[..] else { return None };
    let is_plain = unit.is_empty() || unit == "b";
    // `4.096` is more likely to mean 4,096 bytes than 4, and either would be a guess.
    if is_plain && number.contains('.') && !number.contains('e') {
        return None;
    }
    parse_size::Config::new().with_binary().parse_size(format!("{number} {unit}")).ok()
}

/// Writes a number of bytes in the largest unit that is exact.
pub fn show_bytes(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|&(shift, _)| bytes != 0 && bytes.trailing_zeros() >= shift) {
        Some((shift, unit)) => format!("{} {unit}", bytes >> shift),
        None => format!("{bytes} B"),
    }
}

/// Reads a time with its unit. `90s`, `90 S`, `1.5min` and `1m 30s` are one.
pub fn parse_time(text: &str) -> Option<Duration> {
    if text.trim() == "0" {
        return Some(Duration::ZERO);
    }
    // Keyboards give the Greek letter as often as the micro sign.
    terms(&text.replace('μ', "µ"))?.iter().try_fold(Duration::ZERO, |sum, Term { number, unit }| {
        sum.checked_add(humantime::parse_duration(&format!("{number} {unit}")).ok()?)
    })
}

/// A number and the letters after it, in lower case.
struct Term {
    number: String,
    unit: String,
}

/// Splits `text` into one term or more.
///
/// White space ends a number. The parsers of sizes and times skip it, and would read `1 5s` as 15 s.
fn terms(text: &str) -> Option<Vec<Term>> {
    let text = text.to_lowercase().replace('_', "");
    let (mut rest, mut terms) = (text.trim(), Vec::new());
    loop {
        let (number, after) = rest.split_at(number_len(rest));
        let after = after.trim_start();
        rest = after.trim_start_matches(char::is_alphabetic);
        let unit = &after[..after.len() - rest.len()];
        let digits = number.trim_start_matches('0').bytes().filter(u8::is_ascii_digit).count();
        if number.is_empty() || digits > MAX_DIGITS {
            return None;
        }
        terms.push(Term { number: number.to_owned(), unit: unit.to_owned() });
        rest = rest.trim_start();
        if rest.is_empty() {
            return Some(terms);
        }
    }
}

/// The length of the digits and points that `text` starts with, and of their exponent.
fn number_len(text: &str) -> usize {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = text.trim_start_matches(|c| is_digit(c) || c == '.');
    let exponent = rest.strip_prefix('e').map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    let exponent = exponent.filter(|digits| digits.starts_with(is_digit));
    text.len() - exponent.map_or(rest, |digits| digits.trim_start_matches(is_digit)).len()
}
