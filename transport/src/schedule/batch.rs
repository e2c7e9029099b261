//! The transfers of one step, which go on at once.
//!
//! Short data comes with its opening. Longer data follows that in pieces, unless its sender offers it
//! in place. The receiver then pulls what it can, and answers how much that was.

use super::areas::Areas;
use super::step::{Manner, Span, Target, Transfer, whole_records};
use crate::client::{Halt, Offer, Opened, Port};
use crate::layout::Kind;
use crate::platform::{Host, copy_bytes};

/// So many bytes go in one frame with their opening.
const INLINE_BYTES: usize = 1 << 10;
/// What must be combined or unpacked is pulled in shares that stay in the cache.
const PULL_BYTES: usize = 256 << 10;
/// Both members cut a transfer by this, which is the default length of a large fragment.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
enum Stage {
    Unopened,
    /// The post that names its length has been read.
    Announced,
    Offered(Offer),
    /// So many bytes have gone, or come.
    Streaming(usize),
    Done,
}

impl Stage {
    /// Whether the next step of this receive would replace only what a `send` of the same bytes has read.
    fn is_behind(self, send: Self) -> bool {
        match (self, send) {
            (Self::Streaming(come), Self::Streaming(gone)) => come < gone,
            (_, Self::Streaming(_) | Self::Done) => true,
            (_, Self::Unopened | Self::Announced | Self::Offered(_)) => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Batch {
    /// One for each transfer, or none between two batches.
    stages: Vec<Stage>,
    /// All before this one are done.
    first: usize,
    /// The caller's buffers last until the call ends or is given up, and so may be offered.
    pub(super) may_offer: bool,
}

impl Batch {
    /// Goes round the transfers while any moves. Only then does it spin, for the first that waits.
    #[inline(never)]
    pub(super) fn advance<H: Host>(
        &mut self,
        transfers: &[Transfer],
        (port, areas, buffer): (&mut Port<'_, H>, &mut Areas<'_, '_>, &mut Vec<u64>),
    ) -> Result<(), Halt> {
        self.stages.resize(transfers.len(), Stage::Unopened);
        let (spins, mut is_idle) = (port.spins, false);
        loop {
            // The stage of the transfer ahead.
            let (mut has_moved, mut halt, mut ahead) = (false, None, Stage::Done);
            for (stage, &transfer) in self.stages.iter_mut().zip(transfers).skip(self.first) {
                port.spins = if is_idle && halt.is_none() { spins } else { 0 };
                let moved = match (transfer, *stage) {
                    (_, Stage::Done) => None,
                    (Transfer::Send { to, span, may_offer }, _) => Some(send(
                        (to, span, may_offer && self.may_offer),
                        *stage,
                        (port, areas, buffer),
                    )),
                    (Transfer::Receive { manner: Manner::Replacing, .. }, _)
                        if !stage.is_behind(ahead) =>
                    {
                        None
                    }
                    (Transfer::Receive { from, target, manner }, _) => {
                        Some(receive((from, target, manner), *stage, (port, areas, buffer)))
                    }
                    (Transfer::Keep { from, to }, _) => {
                        areas.copy(&from, &to.into());
                        Some(Ok(Stage::Done))
                    }
                };
                match moved {
                    None => {}
                    Some(Ok(next)) => (*stage, has_moved) = (next, true),
                    Some(Err(wait @ Halt::Wait(..))) => halt = halt.or(Some(wait)),
                    Some(Err(failure)) => return Err(failure),
                }
                ahead = *stage;
            }
            port.spins = spins;
            self.first +=
                self.stages[self.first..].iter().take_while(|it| matches!(it, Stage::Done)).count();
            match halt {
                _ if self.first == transfers.len() => {
                    self.stages.clear();
                    self.first = 0;
                    return Ok(());
                }
                Some(halt) if !has_moved && (is_idle || spins == 0) => return Err(halt),
                _ => is_idle = !has_moved,
            }
        }
    }

    /// Takes back what has been offered, for a call that has failed.
    pub(super) fn give_up<H: Host>(&mut self, transfers: &[Transfer], port: &mut Port<'_, H>) {
        self.first = 0;
        for (stage, transfer) in self.stages.drain(..).zip(transfers) {
            if let (Stage::Offered(offer), Some(partner)) = (stage, transfer.partner()) {
                port.end_offer(partner, offer, false);
            }
        }
    }
}

fn after(done: usize, len: usize) -> Stage {
    if done == len { Stage::Done } else { Stage::Streaming(done) }
}

fn send<H: Host>(
    (to, span, may_offer): (u32, Span, bool),
    stage: Stage,
    (port, areas, buffer): (&mut Port<'_, H>, &mut Areas<'_, '_>, &mut Vec<u64>),
) -> Result<Stage, Halt> {
    if let Stage::Offered(offer) = stage {
        let pulled = port.answer(to, span.len)?;
        port.end_offer(to, offer, true);
        return Ok(after(pulled - pulled % areas.record(), span.len));
    }
    port.check_window(to)?;
    if let Stage::Streaming(start) = stage {
        let end = span.len.min(start + whole_records(PIECE_BYTES, areas.record()));
        port.send_piece(to, areas.for_wire(span.part(start..end)))?;
        return Ok(after(end, span.len));
    }
    if let Some(data) = areas.in_place(span).filter(|_| may_offer)
        && let Some(offer) = port.offer(to, data, buffer)?
    {
        return Ok(Stage::Offered(offer));
    }
    let data = areas.for_wire(span.only_if(span.len <= INLINE_BYTES));
    port.open(to, (Kind::OPENING, span.len), data, buffer)?;
    Ok(after(data.len(), span.len))
}

fn receive<H: Host>(
    (from, target, manner): (u32, Target, Manner),
    stage: Stage,
    (port, areas, buffer): (&mut Port<'_, H>, &mut Areas<'_, '_>, &mut Vec<u64>),
) -> Result<Stage, Halt> {
    let len = target.span.len;
    if let Stage::Streaming(start) = stage {
        let end = len.min(start + whole_records(PIECE_BYTES, areas.record()));
        let (piece, target) = ((from, end - start), &target.part(start..end));
        // A program's own operator could fork or panic, and so never runs while a link is in use.
        if target.own.is_some() && areas.has_predefined_operator() {
            port.take_piece(piece, |body| body.show(&mut |bytes| areas.blend(target, bytes)))?;
        } else {
            areas.fill(target, |into| port.take_piece(piece, |body| body.copy_to(into)))?;
        }
        return Ok(after(end, len));
    }
    if let (Stage::Unopened, Manner::Announced) = (stage, manner) {
        port.read_post((from, false), (0, target.span.posted_len()), &mut [], buffer)?;
        // The opening has mostly come too, and its sender should not wait while this member keeps its own part.
        return match receive((from, target, manner), Stage::Announced, (port, areas, buffer)) {
            Err(Halt::Wait(..)) => Ok(Stage::Announced),
            moved => moved,
        };
    }
    match port.take_opening(from, Some(len), buffer)? {
        Opened::Data(data) if data.len() == len => {
            let copy = |into: &mut [u8]| {
                copy_bytes(data, into);
                Ok(())
            };
            areas.fill(&target, copy).map(|()| Stage::Done)
        }
        Opened::Data(_) => Ok(Stage::Streaming(0)),
        Opened::Offer(_) if manner == Manner::Replacing => {
            port.answer_offer(from, (0, len)).map(|()| Stage::Streaming(0))
        }
        Opened::Offer(offer) => {
            let is_one_call = target.own.is_none() && areas.is_direct(&target);
            let most =
                if is_one_call { len.max(1) } else { whole_records(PULL_BYTES, areas.record()) };
            let fails = |&start: &usize| {
                let pull =
                    |into: &mut [u8]| port.pull(from, (offer, start), into).then_some(()).ok_or(());
                areas.fill(&target.part(start..len.min(start + most)), pull).is_err()
            };
            let pulled = (0..len).step_by(most).find(fails).unwrap_or(len);
            port.answer_offer(from, (pulled, len)).map(|()| after(pulled, len))
        }
    }
}
