//! Values on a stream. Each follows its length.

use std::io::{self, ErrorKind, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// In a rank's environment, the name of the judge's abstract socket.
pub const SOCKET: &str = "MPIEXEC_CHECK_SOCKET";

const HEADER: usize = size_of::<u64>();

/// Appends `value` to `stream`.
pub fn encode(value: &impl Serialize, stream: &mut Vec<u8>) {
    let start = stream.len();
    stream.extend([0; HEADER]);
    postcard::to_io(value, &mut *stream).expect("a vector takes any value");
    let len = (stream.len() - start - HEADER) as u64;
    stream[start..][..HEADER].copy_from_slice(&len.to_le_bytes());
}

/// The bytes of a stream that have been read, and not yet decoded.
#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Decoder {
    const CHUNK: usize = 1 << 16;

    /// Reads once, and says whether the stream goes on.
    pub fn fill(&mut self, mut stream: impl Read) -> io::Result<bool> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.bytes.len() < self.end + Self::CHUNK {
            self.bytes.resize(self.end + 4 * Self::CHUNK, 0);
        }
        match stream.read(&mut self.bytes[self.end..]) {
            Ok(len) => {
                self.end += len;
                Ok(len > 0)
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(true),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The next value, if all of it has come.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((len, rest)) = self.bytes[self.start..self.end].split_first_chunk() else {
            return Ok(None);
        };
        let len = usize::try_from(u64::from_le_bytes(*len)).map_err(io::Error::other)?;
        let Some(body) = rest.get(..len) else { return Ok(None) };
        self.start += HEADER + len;
        postcard::from_bytes(body).map(Some).map_err(io::Error::other)
    }
}
