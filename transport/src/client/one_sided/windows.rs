//! This rank's one-sided memory, as peers reach it by frames.
//!
//! A request is carried out as it arrives, so it is done before any later message of its sender
//! is received. Requests and answers take no credit. They need none, since a rank waits for a
//! peer's answer before it asks that peer again.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use crate::element::{decode, encode};
use crate::engine::Peers;
use crate::layout::{Extent, Header, Kind, RmaRequest};
use crate::link::{Body, Cells, ProtocolError};
use crate::platform::{Memory, Update, Width};
use crate::{Cause, Element, Rank};

/// This rank's part of an allocation.
pub(crate) struct OwnPart<T, M> {
    pub(crate) cells: Cells<M>,
    pub(crate) element: PhantomData<T>,
    /// Its place in the segment, if peers can map it.
    pub(crate) piece: Option<Extent>,
}

/// Memory of any type, on any platform.
pub(crate) trait Serve: Send {
    /// Gives the answer, which for a put is empty. `None` if the request does not fit the memory.
    fn serve(&self, request: RmaRequest<'_>) -> Option<Vec<u8>>;

    /// Its length in bytes, and its place in the segment.
    fn room(&self) -> (usize, Option<Extent>);
}

impl<T: Element, M: Memory> Serve for OwnPart<T, M> {
    fn serve(&self, request: RmaRequest<'_>) -> Option<Vec<u8>> {
        let (cells, size) = (&self.cells, size_of::<T>());
        let holds = |index: usize, count| {
            index.checked_add(count).is_some_and(|end| end <= cells.0.len_bytes() / size)
        };
        let is_atomic = M::HAS_WIDE_ATOMICS || T::WIDTH != Width::Eight;
        // The peer may have fenced since its last request.
        Cells::<M>::fence();
        Some(match request {
            RmaRequest::Put(index, bytes) if holds(index, bytes.len() / size) => {
                cells.put(index, &decode(bytes).collect::<Vec<T>>());
                Vec::new()
            }
            RmaRequest::Get(index, count)
                if holds(index, count) && count <= RmaRequest::MAX_ANSWER_BYTES / size =>
            {
                // Nor need the peer wait for a quiet between its put and its get.
                Cells::<M>::quiet();
                let mut values = vec![T::default(); count];
                cells.get(index, &mut values);
                encode(&values)
            }
            RmaRequest::Update(index, update) if holds(index, 1) && is_atomic => {
                encode(&[cells.update::<T>(index, update)])
            }
            RmaRequest::Quiet => {
                Cells::<M>::quiet();
                vec![0]
            }
            RmaRequest::Bump(index, step) if holds(index, 1) && is_atomic => {
                cells.update::<T>(index, Update::Add(step));
                Vec::new()
            }
            _ => return None,
        })
    }

    fn room(&self) -> (usize, Option<Extent>) {
        (self.cells.0.len_bytes(), self.piece)
    }
}

#[derive(Default)]
pub(crate) struct Windows {
    /// By the numbers of their allocations.
    pub(crate) open: BTreeMap<u32, Box<dyn Serve>>,
    pub(crate) open_bytes: u64,
    /// The complement of the last [free number](Self::free_number).
    taken: u32,
    body: Vec<u8>,
}

impl Windows {
    /// A number for memory that this rank opens by itself. Those that ranks agree on for their
    /// allocations come from the other end of the range.
    pub(crate) fn free_number(&mut self) -> u32 {
        loop {
            self.taken = (self.taken + 1) % (1 << 31);
            if !self.open.contains_key(&!self.taken) {
                return !self.taken;
            }
        }
    }

    /// Carries out a peer's request, and queues any answer.
    #[cold]
    pub(in crate::client) fn answer(
        &mut self,
        peers: &mut Peers,
        (peer, header): (Rank, Header),
        body: &mut dyn Body,
    ) -> Result<(), Cause> {
        if peers.has_queued_frame(peer, Kind::ANSWER) {
            return Err(ProtocolError("a request before its last was answered").into());
        }
        let answer = self.serve(header, body)?;
        if !answer.is_empty() {
            peers.queue(peer, Header::of(Kind::ANSWER), answer);
        }
        Ok(())
    }

    fn serve(&mut self, header: Header, body: &mut dyn Body) -> Result<Vec<u8>, Cause> {
        let window = self.open.get(&header.context);
        let window =
            window.ok_or(ProtocolError("an access to memory that is not allocated here"))?;
        if body.len_bytes() > RmaRequest::CELLS_AT + RmaRequest::MAX_ANSWER_BYTES {
            return Err(ProtocolError("a put that is too long").into());
        }
        self.body.resize(body.len_bytes(), 0);
        body.copy_to(&mut self.body);
        let answer = RmaRequest::decode(header.tag, &self.body).and_then(|r| window.serve(r));
        Ok(answer.ok_or(ProtocolError("an access that does not fit its allocation"))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::LinuxHost;
    use crate::platform::{Access, Host};

    #[test]
    fn a_request_that_does_not_fit_is_nonsense() {
        let host = LinuxHost::new(None).unwrap();
        let segment = host.create().unwrap();
        host.reserve(&segment, 0, 8).unwrap();
        let cells = Cells(host.map(&segment, 0, 8, Access::Write).unwrap().unwrap());
        let mut windows = Windows::default();
        windows
            .open
            .insert(5, Box::new(OwnPart::<u32, _> { cells, piece: None, element: PhantomData }));
        let mut serve = |context, (tag, body): (u32, Vec<u8>)| {
            windows.serve(Header { kind: Kind::REQUEST, context, tag }, &mut &body[..]).ok()
        };
        for unsound in [
            RmaRequest::Put(1, &[1; 8]).encode(),
            RmaRequest::Put(usize::MAX, &[1; 8]).encode(),
            RmaRequest::Get(0, 3).encode(),
            RmaRequest::Get(1, usize::MAX).encode(),
            RmaRequest::Update(2, Update::Add(1)).encode(),
            (4, vec![0; 23]),
            RmaRequest::Bump(2, 1).encode(),
            (7, vec![0; 24]),
            (10, vec![0; 24]),
        ] {
            assert_eq!(serve(5, unsound), None);
        }
        assert_eq!(serve(6, RmaRequest::Quiet.encode()), None);
        assert_eq!(serve(5, RmaRequest::Get(0, 2).encode()), Some(vec![0; 8]));
    }

    #[test]
    fn a_put_or_a_get_moves_at_most_one_answers_worth() {
        const MOST: usize = RmaRequest::MAX_ANSWER_BYTES;
        let (_, memory) = LinuxHost::new(None).unwrap().create_sealed(2 * MOST).unwrap();
        let window = OwnPart::<u32, _> { cells: Cells(memory), piece: None, element: PhantomData };
        let mut windows = Windows::default();
        windows.open.insert(0, Box::new(window));
        for (len, is_served) in [(MOST, true), (MOST + 4, false)] {
            for request in [RmaRequest::Put(0, &vec![0; len]), RmaRequest::Get(0, len / 4)] {
                let (tag, body) = request.encode();
                let header = Header { kind: Kind::REQUEST, context: 0, tag };
                assert_eq!(windows.serve(header, &mut &body[..]).is_ok(), is_served);
            }
        }
    }
}
