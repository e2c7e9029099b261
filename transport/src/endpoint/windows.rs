//! This rank's one-sided memory, as peers reach it by frames.
//!
//! A request is carried out as it arrives, so it is done before any later message of its sender
//! is received. Requests and answers take no credit. They need none, since a rank waits for each
//! answer before it asks again.

use std::collections::BTreeMap;

use crate::element::{read_cells, write_cells};
use crate::layout::{Extent, Header, Request};
use crate::link::{Body, Cells, Nonsense};
use crate::platform::{Memory, Width};
use crate::{Cause, Rank};

/// This rank's part of an allocation.
pub(super) struct Window<M> {
    pub(super) cells: Cells<M>,
    pub(super) width: Width,
    /// Its place in the pool, if peers can map it.
    pub(super) piece: Option<Extent>,
}

/// A window on any platform.
pub(super) trait Serve: Send {
    /// Gives the answer, which for a put is empty. `None` if the request does not fit the window.
    fn serve(&self, request: Request<'_>) -> Option<Vec<u8>>;

    /// Its length in bytes, and its place in the pool.
    fn room(&self) -> (usize, Option<Extent>);
}

impl<M: Memory> Serve for Window<M> {
    fn serve(&self, request: Request<'_>) -> Option<Vec<u8>> {
        let (Self { cells, .. }, width) = (self, self.width);
        let holds = |index: usize, count| {
            (index.checked_add(count)? <= cells.0.len_bytes() / width.bytes()).then_some(())
        };
        // The peer may have fenced since its last request.
        Cells::<M>::fence();
        let mut answer = Vec::new();
        let mut add = |_, cell| write_cells(&mut answer, width, [cell].into_iter());
        match request {
            Request::Put(index, bytes) => {
                holds(index, bytes.len() / width.bytes())?;
                cells.put(width, index, read_cells(bytes, width));
            }
            Request::Get(index, count) if count <= Request::MAX_ANSWER_BYTES / width.bytes() => {
                holds(index, count)?;
                cells.get(width, index, 0..count, add);
            }
            Request::Update(index, update) if M::HAS_WIDE_ATOMICS || width != Width::Eight => {
                holds(index, 1)?;
                add(0, cells.update(width, index, update));
            }
            Request::Quiet => {
                Cells::<M>::quiet();
                answer.push(0);
            }
            Request::Get(..) | Request::Update(..) => return None,
        }
        Some(answer)
    }

    fn room(&self) -> (usize, Option<Extent>) {
        (self.cells.0.len_bytes(), self.piece)
    }
}

#[derive(Default)]
pub(super) struct Windows {
    /// By the numbers of their allocations.
    pub(super) open: BTreeMap<u32, Box<dyn Serve>>,
    pub(super) open_bytes: u64,
    /// The answer that this rank waits for: from whom, how long, and what has come of it.
    pub(super) awaited: Option<(Rank, usize, Vec<u8>)>,
    /// The peers that may not have carried out all puts, each with the allocation of the last.
    pub(super) unquiet: BTreeMap<Rank, u32>,
    body: Vec<u8>,
}

impl Windows {
    /// Carries out a peer's request, and gives the answer.
    #[cold]
    pub(super) fn serve(&mut self, header: Header, body: &mut dyn Body) -> Result<Vec<u8>, Cause> {
        let window = self.open.get(&header.context);
        let window = window.ok_or(Nonsense("an access to memory that is not allocated here"))?;
        if body.len_bytes() > Request::CELLS_AT + Request::MAX_ANSWER_BYTES {
            return Err(Nonsense("a put that is too long").into());
        }
        self.body.resize(body.len_bytes(), 0);
        body.copy_to(&mut self.body);
        let answer = Request::decode(header.tag, &self.body).and_then(|r| window.serve(r));
        Ok(answer.ok_or(Nonsense("an access that does not fit its allocation"))?)
    }

    /// Takes the next part of an answer.
    #[cold]
    pub(super) fn hear(&mut self, peer: Rank, body: &mut dyn Body) -> Result<(), Nonsense> {
        match &mut self.awaited {
            Some((from, len, bytes)) if *from == peer && body.len_bytes() <= *len - bytes.len() => {
                let start = bytes.len();
                bytes.resize(start + body.len_bytes(), 0);
                body.copy_to(&mut bytes[start..]);
                Ok(())
            }
            _ => Err(Nonsense("an answer to no request")),
        }
    }
}
