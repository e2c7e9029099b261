//! Each kind of access, by a mapping and by frames.

use std::marker::PhantomData;

use super::origin::{Origin, request, room_in_frame};
use crate::element::{decode, encode};
use crate::layout::RmaRequest;
use crate::link::Cells;
use crate::platform::Update;
use crate::{Element, Error, Platform, Rank};

pub(super) trait Access<P: Platform> {
    type Outcome;
    const IS_WRITE: bool;

    /// How many cells it covers.
    fn count(&self) -> usize;

    fn on_cells(self, cells: &Cells<P::Memory>, index: usize) -> Self::Outcome;

    /// `number` is that of the allocation.
    fn by_frames(
        self,
        origin: &mut impl Origin<P>,
        peer: Rank,
        number: u32,
        index: usize,
    ) -> Result<Self::Outcome, Error>;
}

pub(super) struct Put<'a, T>(pub(super) &'a [T]);

impl<T: Element, P: Platform> Access<P> for Put<'_, T> {
    type Outcome = ();
    const IS_WRITE: bool = true;

    fn count(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn on_cells(self, cells: &Cells<P::Memory>, index: usize) {
        cells.put(index, self.0);
    }

    fn by_frames(
        self,
        origin: &mut impl Origin<P>,
        peer: Rank,
        number: u32,
        index: usize,
    ) -> Result<(), Error> {
        let most = (room_in_frame(origin, peer)? - RmaRequest::CELLS_AT) / T::WIDTH.bytes();
        for (values, index) in self.0.chunks(most).zip((index..).step_by(most)) {
            request(origin, (peer, number), RmaRequest::Put(index, &encode(values)).encode(), 0)?;
        }
        Ok(())
    }
}

pub(super) struct Get<'a, T>(pub(super) &'a mut [T]);

impl<T: Element, P: Platform> Access<P> for Get<'_, T> {
    type Outcome = ();
    const IS_WRITE: bool = false;

    fn count(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn on_cells(self, cells: &Cells<P::Memory>, index: usize) {
        cells.get(index, self.0);
    }

    fn by_frames(
        self,
        origin: &mut impl Origin<P>,
        peer: Rank,
        number: u32,
        index: usize,
    ) -> Result<(), Error> {
        let most = RmaRequest::MAX_ANSWER_BYTES / T::WIDTH.bytes();
        for (values, index) in self.0.chunks_mut(most).zip((index..).step_by(most)) {
            let get = RmaRequest::Get(index, values.len());
            let answer = request(origin, (peer, number), get.encode(), size_of_val(values))?;
            values.iter_mut().zip(decode(&answer)).for_each(|(value, got)| *value = got);
        }
        Ok(())
    }
}

pub(super) struct Change<T>(pub(super) Update, pub(super) PhantomData<T>);

impl<T: Element, P: Platform> Access<P> for Change<T> {
    type Outcome = T;
    const IS_WRITE: bool = true;

    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn on_cells(self, cells: &Cells<P::Memory>, index: usize) -> T {
        cells.update(index, self.0)
    }

    fn by_frames(
        self,
        origin: &mut impl Origin<P>,
        peer: Rank,
        number: u32,
        index: usize,
    ) -> Result<T, Error> {
        let answer = request(
            origin,
            (peer, number),
            RmaRequest::Update(index, self.0).encode(),
            size_of::<T>(),
        )?;
        Ok(decode(&answer).next().expect("the answer has the length that was asked for"))
    }
}

/// The calls that both kinds of allocation have.
macro_rules! common_calls {
    () => {
        /// How many elements each member's part has.
        pub fn len(&self) -> usize {
            self.0.len
        }

        /// Whether it has none.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// Copies elements of the part of `from`, which may be this rank, from `index` on.
        ///
        /// # Errors
        ///
        /// [`Error::OutOfBounds`], [`Error::NoSuchRank`], [`Error::PeerGone`], and
        /// [`Error::System`] if the part cannot be mapped.
        #[inline]
        pub fn get(
            &self,
            endpoint: &mut Endpoint<P>,
            from: Rank,
            index: usize,
            into: &mut [T],
        ) -> Result<(), Error> {
            self.0.get(endpoint, (from, index), into)
        }

        /// Waits until the element at `index` of this rank's own part `is_wanted`, and gives it. The
        /// endpoint keeps going meanwhile, and a long wait sleeps.
        ///
        /// # Errors
        ///
        /// [`Error::OutOfBounds`]; [`Error::PeerGone`] once for each linked member that crashes, and
        /// whenever no other member remains; [`Error::NoSender`] if there never was one.
        #[inline]
        pub fn wait_until(
            &self,
            endpoint: &mut Endpoint<P>,
            index: usize,
            is_wanted: impl FnMut(T) -> bool,
        ) -> Result<T, Error> {
            self.0.wait_until(endpoint, index, Deadline::Never, is_wanted)
        }

        /// Like [`wait_until`](Self::wait_until), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`].
        pub fn wait_until_timeout(
            &self,
            endpoint: &mut Endpoint<P>,
            index: usize,
            timeout: Duration,
            is_wanted: impl FnMut(T) -> bool,
        ) -> Result<T, Error> {
            self.0.wait_until(endpoint, index, Deadline::After(timeout), is_wanted)
        }

        /// Gives the memory back, after a [barrier](super::Heap::barrier) of all members. Without this
        /// call it lasts as long as the endpoint, since others may still be using it.
        ///
        /// # Errors
        ///
        /// Those of the barrier.
        pub fn free(self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
            self.0.free(endpoint)
        }
    };
}
pub(super) use common_calls;
