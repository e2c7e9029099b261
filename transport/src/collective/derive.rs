//! New communicators from old.

use std::pin::pin;

use super::Communicator;
use crate::element::{decode_array, encode};
use crate::endpoint::{Driver, block_on};
use crate::engine::Space;
use crate::schedule::{Collective, Purpose};
use crate::{Endpoint, Error, Group, Platform, Rank};

impl Communicator {
    /// The same members, with a new message space.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls).
    pub fn duplicate<P: Platform>(&self, endpoint: &mut Endpoint<P>) -> Result<Self, Error> {
        block_on(pin!(self.run_duplicate(endpoint)))
    }

    /// A communicator for the members of `group`, and `None` for the others. All members of this one
    /// call it, with groups that are equal or have no process in common.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls), and [`Error::InvalidArgument`] if the
    /// group has a process that this communicator lacks.
    pub fn restrict<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        group: &Group,
    ) -> Result<Option<Self>, Error> {
        block_on(pin!(self.run_restrict(endpoint, group)))
    }

    /// A communicator for each `color`, whose members are in order of `key`, and then of their
    /// ranks here.
    ///
    /// ```
    /// let mut endpoint = shmlink::Endpoint::init()?;
    /// let (world, me) = (endpoint.world(), endpoint.rank().0);
    /// let row = world.split(&mut endpoint, me / 4, 0)?;
    /// assert_eq!(row.rank().0, me % 4);
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls).
    pub fn split<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        color: u32,
        key: i64,
    ) -> Result<Self, Error> {
        block_on(pin!(self.run_split(endpoint, color, key)))
    }

    pub(crate) async fn run_duplicate(&self, driver: impl Driver) -> Result<Self, Error> {
        let same = self.derive(driver, self.group().clone(), Purpose::Duplicate).await?;
        Ok(same.expect("this process is a member"))
    }

    pub(crate) async fn run_restrict(
        &self,
        mut driver: impl Driver,
        group: &Group,
    ) -> Result<Option<Self>, Error> {
        let inside = group.intersection(self.group());
        let dissenter = self.find_dissenter(&mut driver, &inside).await?;
        let derived = self.derive(driver, inside.clone(), Purpose::Restrict).await?;
        if let Some(rank) = dissenter {
            let why = format!("rank {rank} is in this member's group, but names a different one");
            return Err(Error::InvalidArgument(why));
        }
        match group.size() - inside.size() {
            0 => Ok(derived),
            outside => Err(Error::InvalidArgument(format!(
                "{outside} of the group's processes are not in the communicator"
            ))),
        }
    }

    /// A member of `group` whose own group is another, if this process is in it too.
    async fn find_dissenter(
        &self,
        driver: impl Driver,
        group: &Group,
    ) -> Result<Option<Rank>, Error> {
        let ranks =
            Vec::from_iter(group.names().filter_map(|name| Some(self.group().rank_of(name)?.0)));
        let own = encode(&[crc32c::crc32c(&encode(&ranks)), group.size()]);
        let all = self.run_all_gather(driver, (&own, Purpose::Restrict)).await?;
        Ok(group.rank().and(ranks.into_iter().find(|&rank| all[rank as usize] != own).map(Rank)))
    }

    pub(crate) async fn run_split(
        &self,
        mut driver: impl Driver,
        color: u32,
        key: i64,
    ) -> Result<Self, Error> {
        let all = self
            .run_all_gather(&mut driver, (&encode(&[color.into(), key]), Purpose::Split))
            .await?;
        let mut members = Vec::new();
        for (rank, part) in (0..).map(Rank).zip(all) {
            let [its_color, key]: [i64; 2] = decode_array(&part).ok_or_else(|| astray(rank))?;
            members.extend((its_color == color.into()).then_some((key, rank)));
        }
        members.sort_unstable();
        let ranks: Vec<_> = members.into_iter().map(|(_, rank)| rank).collect();
        let group = self.group().include(&ranks)?;
        self.derive(driver, group, Purpose::Split).await?.ok_or_else(|| astray(self.rank()))
    }

    pub(crate) async fn derive(
        &self,
        driver: impl Driver,
        group: Group,
        purpose: Purpose,
    ) -> Result<Option<Self>, Error> {
        Ok(self.numbered(group, &self.gather_numbers(driver, purpose).await?))
    }

    /// Each member takes a number of its own, and tells the others. That needs no agreement, and so
    /// any number of threads can make communicators at once.
    pub(super) async fn gather_numbers(
        &self,
        mut driver: impl Driver,
        purpose: Purpose,
    ) -> Result<Vec<u32>, Error> {
        let number = driver.with(new_number).map_err(|error| self.back_out(&mut driver, error))?;
        let (own, mut all) = ([number], vec![0; self.size() as usize]);
        self.run(driver, Collective::all_gather(&own, &mut all).part_of(purpose)).await?;
        Ok(all)
    }

    /// A number for an allocation, which no member has used, and none will use again.
    pub(crate) fn agree_on_number<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        purpose: Purpose,
    ) -> Result<u32, Error> {
        let mut last = [endpoint.registry.last_number.max(Space::INTRODUCTIONS)];
        block_on(pin!(self.run_all_reduce(&mut *endpoint, (&mut last, purpose), u32::max)))?;
        claim(endpoint, last[0].saturating_add(1))
    }

    /// Gives every member the first failure among their `outcome`s, if there is one.
    pub(crate) fn agree_on_outcome<T>(
        &self,
        driver: &mut impl Driver,
        outcome: Result<T, Error>,
    ) -> Result<T, Error> {
        let reason = outcome.as_ref().err().map(Error::to_string).unwrap_or_default();
        let mut first = [if outcome.is_err() { self.rank().0 } else { u32::MAX }];
        block_on(pin!(self.run_all_reduce(&mut *driver, (&mut first, Purpose::None), u32::min)))?;
        let (rank, mut reason) = (Rank(first[0]), reason.into_bytes());
        if rank.0 == u32::MAX {
            return outcome;
        }
        block_on(pin!(self.run_broadcast(driver, rank, &mut reason)))?;
        outcome.and(Err(Error::Abandoned { rank, reason: String::from_utf8_lossy(&reason).into() }))
    }
}

/// This process's number for a new message space.
pub(crate) fn new_number<P: Platform>(endpoint: &mut Endpoint<P>) -> Result<u32, Error> {
    claim(endpoint, endpoint.registry.last_number.max(Space::INTRODUCTIONS) + 1)
}

/// Takes `number`, and all below it, out of use.
fn claim<P: Platform>(endpoint: &mut Endpoint<P>, number: u32) -> Result<u32, Error> {
    if number > Space::LAST_NUMBER {
        let most = Space::LAST_NUMBER;
        let text = format!("a process can make only {most} communicators and allocations");
        return Err(Error::InvalidArgument(text));
    }
    endpoint.registry.last_number = endpoint.registry.last_number.max(number);
    Ok(number)
}

pub(crate) fn astray(rank: Rank) -> Error {
    Error::InvalidArgument(format!("rank {rank} is in a different collective call"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn communicators_are_made_until_the_numbers_run_out() -> Result<(), Error> {
        let end = &mut Endpoint::standalone()?;
        claim(end, Space::LAST_NUMBER - 1)?;
        assert_eq!([(); 2].map(|()| end.world().duplicate(end).is_ok()), [true, false]);
        Ok(())
    }
}
