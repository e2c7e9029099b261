//! Accesses to data within this process's reach, and the server of those that come as frames.
//!
//! Every function takes runs that count from `start`, and the packed bytes of all of them.

use std::marker::PhantomData;

use super::accumulator::{Accumulator, Accumulators};
use crate::client::Serve;
use crate::layout::{ByteRequest, Extent, Reply, RmaRequest, Run};
use crate::link::Cells;
use crate::platform::Memory;

/// Memory that this process can load from and store to. An access that it does not hold panics.
pub(super) trait Data {
    fn holds(&self, run: Run) -> bool;

    fn copy_out(&self, at: usize, into: &mut [u8]);

    fn copy_in(&self, at: usize, from: &[u8]);

    /// Accumulates on a run if that consists of atomic cells, and says whether it does.
    fn try_cells(&self, _: &Accumulator, _: Run, _operand: &[u8], _old: &mut [u8]) -> bool {
        false
    }

    #[inline(always)]
    fn gather(&self, (start, runs): (usize, &[Run]), mut into: &mut [u8]) {
        for run in runs {
            let (here, rest) = into.split_at_mut(run.len);
            self.copy_out(start + run.offset, here);
            into = rest;
        }
    }

    #[inline(always)]
    fn scatter(&self, (start, runs): (usize, &[Run]), mut from: &[u8]) {
        for run in runs {
            let (here, rest) = from.split_at(run.len);
            self.copy_in(start + run.offset, here);
            from = rest;
        }
    }

    /// `old` gets what the runs held, unless it is empty. The caller keeps other accumulates away
    /// from the elements that are no atomic cells.
    fn accumulate(
        &self,
        (start, runs): (usize, &[Run]),
        how: &Accumulator,
        mut operand: &[u8],
        mut old: &mut [u8],
    ) {
        // An element with a gap lies in more than one run.
        let (mut len, mut elements, mut first) = (0, Vec::new(), 0);
        for (index, run) in runs.iter().enumerate() {
            len += run.len;
            if len % how.unit != 0 {
                continue;
            }
            let (group, theirs, was);
            (theirs, operand) = operand.split_at(how.operand_len(len));
            (was, old) = old.split_at_mut(len.min(old.len()));
            (group, first) = (&runs[first..=index], index + 1);
            let whole = Run { offset: start + run.offset, len };
            if group.len() > 1 || !self.try_cells(how, whole, theirs, was) {
                elements.resize(len, 0);
                self.gather((start, group), &mut elements);
                was.copy_from_slice(&elements[..was.len()]);
                if how.writes() {
                    how.apply(theirs, &mut elements);
                    self.scatter((start, group), &elements);
                }
            }
            len = 0;
        }
    }
}

/// Data in shared memory.
#[derive(Clone)]
pub(super) struct Mapped<M> {
    pub(super) memory: M,
    /// Whether every member's processor has atomics of 64 bits.
    pub(super) has_wide_atomics: bool,
}

impl<M: Memory> Data for Mapped<M> {
    fn holds(&self, Run { offset, len }: Run) -> bool {
        offset.checked_add(len).is_some_and(|end| end <= self.memory.len_bytes())
    }

    #[inline(always)]
    fn copy_out(&self, at: usize, into: &mut [u8]) {
        self.memory.read(at, into);
    }

    #[inline(always)]
    fn copy_in(&self, at: usize, from: &[u8]) {
        self.memory.write(at, from);
    }

    #[inline(always)]
    fn try_cells(&self, how: &Accumulator, run: Run, operand: &[u8], old: &mut [u8]) -> bool {
        let Some(width) = how.width(run.offset, run.len, self.has_wide_atomics) else {
            return false;
        };
        how.apply_to_cells((&self.memory, width), (run.offset, Some(run.len)), operand, old);
        true
    }
}

/// Carries out the requests for this rank's data. They come one at a time, under the endpoint's
/// lock if it has one, and that keeps their accumulates apart.
pub(super) struct Server<D, M> {
    pub(super) data: D,
    pub(super) accumulators: Accumulators,
    pub(super) room: (usize, Option<Extent>),
    pub(super) platform: PhantomData<M>,
}

impl<D: Data + Send, M: Memory> Serve for Server<D, M> {
    fn serve(&self, request: RmaRequest<'_>) -> Option<Vec<u8>> {
        let request = match request {
            RmaRequest::Bytes(request) => request,
            RmaRequest::Quiet => {
                Cells::<M>::quiet();
                return Some(vec![0]);
            }
            _ => return None,
        };
        let (runs, ByteRequest { operator, reply, operand, .. }) = (request.runs()?, request);
        let len = runs.iter().try_fold(0usize, |len, run| len.checked_add(run.len))?;
        (len <= RmaRequest::MAX_ANSWER_BYTES).then_some(())?;
        let how = match operator {
            ByteRequest::COPY => None,
            code => Some((self.accumulators)(code).filter(|how| len % how.unit == 0)?),
        };
        let fetched = if reply == Reply::Bytes { len } else { 0 };
        (operand.len() == how.map_or(len - fetched, |how| how.operand_len(len))).then_some(())?;

        let mut answer = vec![0; fetched + usize::from(reply != Reply::None)];
        if !runs.iter().all(|&run| self.data.holds(run)) {
            *answer.last_mut()? = 1;
            return Some(answer);
        }
        // The origin may have flushed since its last request.
        if fetched > 0 {
            Cells::<M>::quiet()
        } else {
            Cells::<M>::fence()
        }
        match how {
            Some(how) => self.data.accumulate((0, &runs), &how, operand, &mut answer[..fetched]),
            None if reply == Reply::Bytes => self.data.gather((0, &runs), &mut answer[..fetched]),
            None => self.data.scatter((0, &runs), operand),
        }
        Some(answer)
    }

    fn room(&self) -> (usize, Option<Extent>) {
        self.room
    }
}

#[cfg(test)]
mod tests {
    use super::super::accumulator::Effect;
    use super::*;
    use crate::platform::Host;
    use crate::platform::linux::LinuxHost;

    #[test]
    fn a_request_is_nonsense_unless_its_lengths_agree_and_is_refused_outside_the_data() {
        let (_, memory) = LinuxHost::new(None).unwrap().create_sealed(16).unwrap();
        let swap =
            |code| (code == 1).then_some(Accumulator { code, unit: 3, effect: Effect::Replace });
        let data = Mapped { memory, has_wide_atomics: true };
        let server: Server<_, crate::platform::linux::Mapping> =
            Server { data, accumulators: swap, room: (16, None), platform: PhantomData };
        let serve = |how, runs: &[(usize, usize)], operand: &[u8]| {
            let runs = Vec::from_iter(runs.iter().map(|&(offset, len)| Run { offset, len }));
            let (tag, body) = ByteRequest::encode(how, (0, &runs), operand);
            let request = RmaRequest::decode(tag, &body).unwrap();
            assert_eq!(request.encode(), (tag, body.clone()));
            server.serve(request)
        };
        let [put, asked_put, get] = [Reply::None, Reply::Status, Reply::Bytes].map(|it| (0, it));
        assert_eq!(serve(put, &[(0, 2)], &[1]), None);
        assert_eq!(serve(put, &[(15, 2)], &[1; 2]), None);
        assert_eq!(serve(get, &[(0, usize::MAX), (0, 2)], &[]), None);
        assert_eq!(serve(get, &[(0, RmaRequest::MAX_ANSWER_BYTES + 1)], &[]), None);
        assert_eq!(serve((1, Reply::None), &[(0, 4)], &[1; 4]), None);
        assert_eq!(serve((2, Reply::None), &[(0, 3)], &[1; 3]), None);
        assert_eq!(serve(asked_put, &[(0, 1), (usize::MAX, 1)], &[1; 2]), Some(vec![1]));
        assert_eq!(serve((1, Reply::Bytes), &[(0, 1), (2, 2)], &[7, 8, 9]), Some(vec![0; 4]));
        assert_eq!(serve(get, &[(0, 5)], &[]), Some(vec![7, 0, 8, 9, 0, 0]));
    }
}
