//! shmlink's public calls, as channels.

use shmlink::{Endpoint, Rank, Tag};

use super::work::{Channel, Failure};

const TAG: Tag = Tag(0);

/// `send` and `recv_into`.
#[derive(Debug)]
pub struct Copies {
    /// Rank 0 or 1.
    pub endpoint: Endpoint,
    /// The other, or `None` to receive from any source.
    pub source: Option<Rank>,
}

/// Loans, of which only the stamp is written and read.
#[derive(Debug)]
pub struct Loans(pub Endpoint);

/// The other of ranks 0 and 1.
#[inline]
pub fn peer_of(endpoint: &Endpoint) -> Rank {
    Rank(endpoint.rank().0 ^ 1)
}

impl Copies {
    /// Receives from the other rank by name.
    pub fn new(endpoint: Endpoint) -> Self {
        Self { source: Some(peer_of(&endpoint)), endpoint }
    }
}

impl Channel for Copies {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.endpoint.send(peer_of(&self.endpoint), TAG, bytes)?)
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        Ok(self.endpoint.recv_into(self.source, TAG, into).map(drop)?)
    }
}

impl Channel for Loans {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let mut loan = self.0.loan(bytes.len())?;
        copy_stamp(bytes, &mut loan);
        Ok(self.0.send_loan(peer_of(&self.0), TAG, loan).map_err(shmlink::Error::from)?)
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        copy_stamp(&self.0.recv(peer_of(&self.0), TAG)?, into);
        Ok(())
    }
}

#[inline]
fn copy_stamp(from: &[u8], into: &mut [u8]) {
    if let (Some(from), Some(into)) = (from.first(), into.first_mut()) {
        *into = *from;
    }
}
