//! Reductions. Each rank that has a share of the result gets the contributions, and combines them.

use std::ops::Range;

use bytes::Bytes;

use super::collectives::{Part, Role};
use crate::abi::{self, Address, Datatype, Numbers, Op, Ptr};
use crate::buffer::{self, Buffer, MAX_BYTES};
use crate::claims::Use;
use crate::communicator::term;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::{fault, kept, real};

/// Who gets which part of the result. Each has the call's count, or its counts.
#[derive(Clone, Copy)]
pub enum Share {
    Root(i64, i64),
    All(i64),
    /// With whether a rank's own contribution counts.
    Prefix(i64, bool),
    Block(i64),
    Blocks(Numbers),
}

pub fn reduce(
    mut part: Part,
    (from, into): (Address, Address),
    (datatype, operator): (Datatype, Op),
    share: Share,
) -> Result {
    let (peers, own, size) = (part.comm.peers.clone(), part.comm.own, part.comm.local.len() as i64);
    let (mut targets, mut sources) = (peers.clone(), peers.clone());
    let (count, items) = match share {
        Share::All(count) => {
            part.agree_on_place(from);
            (count, 0..count)
        }
        Share::Root(count, root) => {
            let Role { is_root, root } = part.role(root)?;
            targets = Vec::from_iter(root);
            sources.retain(|_| is_root);
            (count, 0..count)
        }
        Share::Prefix(..) if part.comm.is_inter() => {
            return Err(Error::new(abi::ERR_COMM, "a scan cannot be on an intercommunicator"));
        }
        Share::Prefix(count, is_inclusive) => {
            targets.drain(..own + usize::from(!is_inclusive));
            sources.truncate(own + usize::from(is_inclusive));
            (count, 0..count)
        }
        Share::Block(each) => {
            let times = |ranks: usize| each.saturating_mul(ranks as i64);
            (times(size as usize), times(own)..times(own + 1))
        }
        Share::Blocks(counts) => {
            let counts = counts.read(size)?;
            counts.iter().try_for_each(|&count| abi::length(count).map(drop))?;
            part.terms
                .extend((!part.comm.is_inter()).then(|| term("counts", format!("{counts:?}"))));
            let sum = |counts: &[i64]| counts.iter().copied().fold(0, i64::saturating_add);
            (sum(&counts), sum(&counts[..own])..sum(&counts[..=own]))
        }
    };
    if !targets.is_empty() || !sources.is_empty() {
        buffer::check((Address(0), 0, datatype), part.handle)?;
        real::Reduce_local_c(Address(0), Address(0), 0, datatype, operator)?;
        part.terms.push(term("operator", abi::name_of(operator).unwrap_or("user-defined")));
    }
    let has_result = !sources.is_empty() || !matches!(share, Share::Root(..));
    let is_in_place = !targets.is_empty() && part.is_in_place(from, has_result)?;
    if !targets.is_empty() {
        part.send(
            targets,
            part.buffer((if is_in_place { into } else { from }, count, datatype))?,
            !is_in_place,
        );
    }
    if sources.is_empty() {
        return part.run(|_| Ok(()));
    }
    let (result, whole) = (
        part.buffer((into, items.end - items.start, datatype))?,
        buffer::shape(0, (count, datatype))?.1,
    );
    part.buffers.push((result.clone(), Use::Write));
    part.receives.extend(sources.into_iter().map(|source| (source, whole.clone())));
    let combiner = Combiner::new(items, datatype, operator)?;
    let kept = [kept::keep(datatype), kept::keep(operator)];
    part.run(move |pieces| {
        let _kept = &kept;
        combiner.combine(&pieces).map(|bytes| result.scatter(&bytes))
    })
}

/// Lays contributions out as the datatype says, for the library's `MPI_Reduce_local`.
struct Combiner {
    datatype: Datatype,
    operator: Op,
    count: i64,
    /// The bytes of a contribution that count.
    share: Range<usize>,
    runs: Vec<Range<i64>>,
    /// Covers the runs, and the padding that an operator may assign with them.
    span: Range<i64>,
}

impl Combiner {
    const ALIGN: i64 = size_of::<u128>() as i64;

    fn new(items: Range<i64>, datatype: Datatype, operator: Op) -> Result<Self> {
        let (count, layout) = (items.end - items.start, Layout::of(datatype)?);
        let (runs, padding) = (buffer::shape(0, (count, datatype))?.0, layout.extent.abs());
        let start = runs.iter().map(|run| run.start).min().unwrap_or(0).saturating_sub(padding);
        let end = runs.iter().map(|run| run.end).max().unwrap_or(0).saturating_add(padding);
        if end.abs_diff(start) > 4 * MAX_BYTES {
            fault::refuse(format!(
                "the data of a reduction is spread over {} bytes",
                end.abs_diff(start)
            ));
        }
        let share = (items.start * layout.size) as usize..(items.end * layout.size) as usize;
        Ok(Self { datatype, operator, count, share, runs, span: start & -Self::ALIGN..end })
    }

    /// In the order of the ranks, so that the operator need not commute.
    fn combine(&self, pieces: &[Bytes]) -> Result<Vec<u8>> {
        let len = ((self.span.end - self.span.start) / Self::ALIGN + 1) as usize;
        let mut memory = [vec![0_u128; len], vec![0; len]];
        let [(left_at, left), (sum_at, sum)] = memory.each_mut().map(|memory| {
            let base = (Ptr::to_all(memory).0 as i64).wrapping_sub(self.span.start);
            let address = |offset: i64| base.wrapping_add(offset) as usize as u64;
            let runs = self.runs.iter().map(|run| address(run.start)..address(run.end)).collect();
            (Address(base as usize), Buffer { runs, ..Buffer::default() })
        });
        let mut shares =
            pieces.iter().rev().map(|it| it.get(self.share.clone()).unwrap_or_default());
        sum.scatter(shares.next().unwrap_or_default());
        for share in shares.filter(|_| self.count > 0) {
            left.scatter(share);
            real::Reduce_local_c(left_at, sum_at, self.count, self.datatype, self.operator)?;
        }
        Ok(sum.gather())
    }
}
