//! Values as words. A 64-bit entry is two words, the low one first, and both are always written.

/// Packs an integer or an address of any width into a 64-bit entry.
#[inline]
pub fn pack(value: u64) -> [u8; 8] {
    value.to_le_bytes()
}

/// Unpacks an entry for a reader whose integers or addresses are `W`, if `W` can hold it.
#[inline]
pub fn unpack<W: TryFrom<u64>>(entry: [u8; 8]) -> Option<W> {
    u64::from_le_bytes(entry).try_into().ok()
}

/// Fills a buffer from its start, and panics at its end.
#[derive(Debug)]
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl<'a> Writer<'a> {
    /// Starts at the first byte of `buffer`.
    #[inline]
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, len: 0 }
    }

    /// Appends a word.
    #[inline]
    pub fn word(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    /// Appends a 64-bit entry.
    #[inline]
    pub fn wide(self, value: u64) -> Self {
        self.bytes(&pack(value))
    }

    /// How many bytes have been written.
    pub fn written(self) -> usize {
        self.len
    }

    #[inline]
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.buffer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        self
    }
}

/// Takes values from the front of a buffer, and gives `None` at its end.
#[derive(Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    /// Takes a word.
    #[inline]
    pub fn word(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    /// Takes a 64-bit entry, and gives `None` also if `W` cannot hold it.
    #[inline]
    pub fn wide<W: TryFrom<u64>>(&mut self) -> Option<W> {
        unpack(self.bytes()?)
    }

    #[inline]
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }
}
