//! What a program has without any library.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use shmlink::{Endpoint, Rank};
use shmlink_harness::perf::{Channel, Failure};

pub(crate) struct Stream(UnixStream);

impl Stream {
    pub(crate) fn open(socket: &Path, rank: u32) -> Result<Self, Failure> {
        let path = socket.with_extension("data");
        let listener = (rank == 0).then(|| UnixListener::bind(&path)).transpose()?;
        meet(socket, rank)?;
        Ok(Self(match listener {
            Some(listener) => listener.accept()?.0,
            None => UnixStream::connect(path)?,
        }))
    }
}

/// Waits until the other rank of the pair has got here too.
pub(crate) fn meet(socket: &Path, rank: u32) -> Result<(), Failure> {
    Ok(Endpoint::join(&socket.to_string_lossy(), Rank(rank), 2).map(drop)?)
}

impl Channel for Stream {
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.0.write_all(bytes)?)
    }

    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        Ok(self.0.read_exact(into)?)
    }
}
