//! The ranks that have opened a file, and how they agree on an outcome.

use shmlink::{Collective, Rank};

use crate::abi;
use crate::error::{Error, Result, require};
use crate::runtime::call;

/// A message space of the file's own, so that its calls never mix with the program's.
pub struct Members(pub shmlink::Communicator);

impl Members {
    pub fn rank(&self) -> usize {
        self.0.rank().0 as usize
    }

    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// Waits for all members. If any has failed, all fail: the others as the first of those did.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.agree_on("", 0, outcome)
    }

    /// The same, but all also fail if they differ in `value`, which the error calls `name`.
    pub fn agree_on<T>(&self, name: &str, value: i64, outcome: Result<T>) -> Result<T> {
        let from_last = (self.size() - self.rank()) as i64;
        let claim =
            outcome.as_ref().map_or_else(|it| from_last << 32 | i64::from(it.0.code), |_| 0);
        let mut most = [claim, value, !value];
        let call = Collective::all_reduce_in_place(&mut most, i64::max);
        call!(&self.0 => run(call))?;
        if most[0] == 0 {
            require!(most[1] == !most[2], ERR_NOT_SAME, "the ranks differ in {name}");
            return outcome;
        }
        let first = Rank((self.size() as i64 - (most[0] >> 32)) as u32);
        let mut why = outcome.as_ref().err().map_or(vec![], |it| it.0.why.clone().into_bytes());
        why.resize(abi::MAX_ERROR_STRING as usize, 0);
        let call = Collective::broadcast(first, &mut why);
        call!(&self.0 => run(call))?;
        outcome?;
        let why = String::from_utf8_lossy(&why);
        Err(Error::new(
            most[0] as i32,
            format_args!("at rank {first}: {}", why.trim_end_matches('\0')),
        ))
    }

    /// Has the first member alone do something, and tells all how that went.
    pub fn once(&self, act: impl FnOnce() -> Result) -> Result {
        self.agree(if self.rank() == 0 { act() } else { Ok(()) })
    }

    /// The values of all members, by rank.
    pub fn exchange<const N: usize>(&self, own: [i64; N]) -> Result<Vec<[i64; N]>> {
        let mut all = vec![[0; N]; self.size()];
        let call = Collective::all_gather(&own, all.as_flattened_mut());
        call!(&self.0 => run(call))?;
        Ok(all)
    }

    /// What the first member alone works out.
    pub fn ask_first(&self, ask: impl FnOnce() -> Result<i64>) -> Result<i64> {
        let mut answer = [0];
        self.once(|| ask().map(|value| answer = [value]))?;
        let call = Collective::broadcast(Rank(0), &mut answer);
        call!(&self.0 => run(call))?;
        Ok(answer[0])
    }
}
