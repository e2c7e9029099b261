//! The body of a frame that holds several short messages: each is a byte of length, and its bytes.

/// A body that is being filled.
#[derive(Debug)]
pub struct Batch {
    bytes: [u8; Self::MAX_BYTES],
    len: usize,
}

impl Default for Batch {
    #[inline]
    fn default() -> Self {
        Self { bytes: [0; Self::MAX_BYTES], len: 0 }
    }
}

impl Batch {
    /// The longest body, which is what the longest entry holds.
    pub const MAX_BYTES: usize = 528;

    /// Adds a message, unless it is longer than 255 bytes or the body would exceed `limit`.
    #[inline(always)]
    pub fn push(&mut self, message: &[u8], limit: usize) -> bool {
        let end = self.len + 1 + message.len();
        let fits = message.len() <= u8::MAX.into() && end <= limit.min(Self::MAX_BYTES);
        if fits {
            self.bytes[self.len] = message.len() as u8;
            Self::copy(message, &mut self.bytes[self.len + 1..end]);
            self.len = end;
        }
        fits
    }

    /// `copy_from_slice`, with no call for the usual lengths of a message in a batch.
    #[inline(always)]
    pub fn copy(from: &[u8], into: &mut [u8]) {
        match from.len() {
            len @ 8..=16 => {
                into[..8].copy_from_slice(&from[..8]);
                into[len - 8..len].copy_from_slice(&from[len - 8..]);
            }
            _ => into.copy_from_slice(from),
        }
    }

    /// The body so far.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Takes the first message off a `body`. `None` if there is none, or it is cut short.
    #[inline(always)]
    pub fn split_first<'a>(body: &mut &'a [u8]) -> Option<&'a [u8]> {
        let (&len, rest) = body.split_first()?;
        let (message, rest) = rest.split_at_checked(len.into())?;
        *body = rest;
        Some(message)
    }
}
