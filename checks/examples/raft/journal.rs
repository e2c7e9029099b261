//! A file of records that only grows, and that a loss of power may leave with a damaged end.

use std::io;

use crate::machine::Machine;

pub type Record = [u64; 3];

/// A record, and its checksum.
const RECORD_BYTES: usize = 32;

pub fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn to_words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// Not 0 for zeros, which is what a hole in a file holds.
fn checksum(record: Record) -> u64 {
    record
        .iter()
        .fold(1, |sum: u64, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

/// It is durable only once the file is synced.
pub fn append(machine: &impl Machine, file: &str, record: Record) -> io::Result<()> {
    machine.append(file, &to_bytes(&[record[0], record[1], record[2], checksum(record)]))
}

/// The records before the first that is damaged. The file is replaced by just those, so that they
/// are durable and new ones follow them.
pub fn recover(machine: &impl Machine, file: &str) -> io::Result<Vec<Record>> {
    let bytes = machine.read(file)?;
    let whole = |bytes| match to_words(bytes)[..] {
        [a, b, c, sum] if sum == checksum([a, b, c]) => Some([a, b, c]),
        _ => None,
    };
    let records = Vec::from_iter(bytes.chunks(RECORD_BYTES).map_while(whole));
    machine.remove("draft")?;
    machine.append("draft", &bytes[..records.len() * RECORD_BYTES])?;
    machine.sync("draft")?;
    machine.rename("draft", file)?;
    Ok(records)
}
