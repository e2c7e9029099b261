//! The collective calls of a [`Communicator`] itself. Each is made of [`Collective`]s.

use std::pin::pin;

use super::Communicator;
use crate::endpoint::{Caller, Driver, block_on};
use crate::engine::{Deadline, Within};
use crate::schedule::{Collective, Datum, Operator, Purpose};
use crate::{Element, Endpoint, Error, Platform, Rank, SystemError};

/// So many bytes travel with their length, which fills a slot.
const HEAD_BYTES: usize = 16;

/// A length, and the first bytes.
type Head = [u8; 8 + HEAD_BYTES];

fn head_of(bytes: &[u8]) -> Head {
    let (mut head, first) = (Head::default(), &bytes[..bytes.len().min(HEAD_BYTES)]);
    head[..8].copy_from_slice(&(bytes.len() as u64).to_le_bytes());
    head[8..][..first.len()].copy_from_slice(first);
    head
}

fn len_in(head: &Head) -> usize {
    let len = u64::from_le_bytes(head[..8].try_into().expect("it has eight bytes"));
    len.try_into().unwrap_or(usize::MAX)
}

/// Gives `bytes` this length. An empty vector has no allocation and the address 1, and a short one
/// may be aligned to less than 16.
fn resize(bytes: &mut Vec<u8>, len: usize) -> Result<(), Error> {
    let reserved = bytes.try_reserve(len.max(16).saturating_sub(bytes.len()));
    reserved.map_err(|_| SystemError::out_of_memory("hold the result of a collective call"))?;
    bytes.resize(len, 0);
    Ok(())
}

fn aligned_copy(of: &[u8]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    resize(&mut bytes, of.len()).map(|()| bytes.copy_from_slice(of)).map(|()| bytes)
}

impl Communicator {
    /// Replaces every member's `bytes` with those of `root`.
    ///
    /// Even if they are few or none, they then lie in an allocation of 16 bytes or more, which
    /// `malloc` aligns as a [`Message`](crate::Message) is aligned.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls), and [`Error::NoSuchRank`].
    pub fn broadcast<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        root: Rank,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Error> {
        block_on(pin!(self.run_broadcast(endpoint, root, bytes)))
    }

    /// Gives every member's `bytes`, in order of rank. Their lengths may differ, and each is
    /// aligned as those of [`broadcast`](Self::broadcast) are.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls).
    pub fn all_gather<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        bytes: &[u8],
    ) -> Result<Vec<Vec<u8>>, Error> {
        block_on(pin!(self.run_all_gather(endpoint, (bytes, Purpose::AllGatherBytes))))
    }

    /// Combines all members' `values`, element by element, and gives each member the result.
    ///
    /// `combine` must be associative. It gets the lower ranks' value first, and its calls depend
    /// only on the size, so sums of floats are the same at every member and in every run.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls), and [`Error::InvalidArgument`] if the
    /// lengths or the types differ. `values` are then unchanged, as they are if a member was gone
    /// beforehand.
    pub fn all_reduce<T: Element, P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        values: &mut [T],
        combine: impl FnMut(T, T) -> T,
    ) -> Result<(), Error> {
        block_on(pin!(self.run_all_reduce(endpoint, (values, Purpose::None), combine)))
    }

    pub(super) async fn run<T: Datum>(
        &self,
        driver: impl Driver,
        Collective { mut call, mut kernel }: Collective<'_, T, impl Operator<T>>,
    ) -> Result<(), Error> {
        let mut caller = Caller { driver, within: Within(Some(&self.space)) };
        let Some(run) =
            caller.begin_run(&mut call, &mut kernel, Deadline::Never).map_err(|it| *it)?
        else {
            return Ok(());
        };
        caller.finish_run(run, (&mut call, &mut kernel), Deadline::Never).await
    }

    /// Fails the next call at the other members, which this one cannot make.
    pub(super) fn back_out(&self, driver: &mut impl Driver, error: Error) -> Error {
        let within = Within(Some(&self.space));
        let _ = driver.with(|endpoint| endpoint.engine.calls().back_out(within, &error));
        error
    }

    pub(crate) async fn run_broadcast(
        &self,
        mut driver: impl Driver,
        root: Rank,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut head = head_of(bytes);
        let call = Collective::broadcast(root, &mut head).part_of(Purpose::BroadcastBytes);
        self.run(&mut driver, call).await?;
        resize(bytes, len_in(&head)).map_err(|error| self.back_out(&mut driver, error))?;
        match head[8..].get(..bytes.len()) {
            Some(all) => bytes.copy_from_slice(all),
            None => self.run(driver, Collective::broadcast(root, bytes)).await?,
        }
        Ok(())
    }

    pub(crate) async fn run_all_gather(
        &self,
        mut driver: impl Driver,
        (bytes, purpose): (&[u8], Purpose),
    ) -> Result<Vec<Vec<u8>>, Error> {
        let (own, mut heads) = ([head_of(bytes)], vec![Head::default(); self.size() as usize]);
        self.run(&mut driver, Collective::all_gather(&own, &mut heads).part_of(purpose)).await?;
        if heads.iter().all(|head| len_in(head) <= HEAD_BYTES) {
            return heads.iter().map(|head| aligned_copy(&head[8..][..len_in(head)])).collect();
        }
        let (mut all, mut end) = (Vec::new(), 0usize);
        let place = |head| {
            end..{
                end = end.saturating_add(len_in(head));
                end
            }
        };
        let ranges = Vec::from_iter(heads.iter().map(place));
        resize(&mut all, end).map_err(|error| self.back_out(&mut driver, error))?;
        self.run(driver, Collective::all_gather(bytes, &mut all).varying(&ranges)).await?;
        ranges.into_iter().map(|range| aligned_copy(&all[range])).collect()
    }

    pub(crate) async fn run_all_reduce<T: Element>(
        &self,
        driver: impl Driver,
        (values, purpose): (&mut [T], Purpose),
        combine: impl FnMut(T, T) -> T,
    ) -> Result<(), Error> {
        self.run(driver, Collective::all_reduce_in_place(values, combine).part_of(purpose)).await
    }
}
