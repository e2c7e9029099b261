//! The overwriting of a word.

use arbitrary::Arbitrary;
use shmlink::platform::Memory;

/// What becomes of a word.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Ink {
    Word(u32),
    /// Near the truth, as a cursor or a length that is almost right.
    Add(i8),
    Flip(u8),
}

impl Ink {
    pub fn over(self, old: u32) -> u32 {
        match self {
            Self::Word(new) => new,
            Self::Add(more) => old.wrapping_add_signed(more.into()),
            Self::Flip(bit) => old ^ 1 << (bit % 32),
        }
    }

    /// Overwrites a word of `memory`. An index past its end starts again at the front.
    pub fn blot(self, memory: &impl Memory, word: u16) {
        let (at, mut old) = (usize::from(word) % (memory.len_bytes() / 4) * 4, [0; 4]);
        memory.read(at, &mut old);
        memory.write(at, &self.over(u32::from_le_bytes(old)).to_le_bytes());
    }
}
