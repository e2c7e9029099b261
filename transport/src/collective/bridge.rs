//! How two groups come to share a message space, whatever jobs their processes are of.
//!
//! Each member takes a number. The two leaders swap the identities and the numbers of their sides,
//! and each tells its own. Then the processes of different jobs [meet](super::kinship) in pairs.

use std::sync::Arc;

use super::kinship::Meeting;
use super::{Communicator, Intercommunicator, port};
use crate::element::{decode, encode};
use crate::endpoint::{Driver, block};
use crate::job::{Identity, JobId, Name};
use crate::schedule::Purpose;
use crate::{Endpoint, Error, Group, Platform, Rank};

/// The members of one side in order, each with its number for the new space.
type Side = Vec<(Identity, u32)>;

fn write(side: &Side) -> Vec<u8> {
    let words = |&((job, rank), number): &(Identity, u32)| [job.0, rank.0.into(), number.into()];
    encode(&Vec::from_iter(side.iter().flat_map(words)))
}

fn read(bytes: &[u8]) -> Option<Side> {
    let words = Vec::<u64>::from_iter(decode(bytes));
    let member = |words: &[u64]| match *words {
        [job, rank, number] => {
            let rank = u32::try_from(rank).ok().filter(|&rank| rank < crate::job::MAX_RANKS)?;
            Some(((JobId(job), Rank(rank)), number.try_into().ok()?))
        }
        _ => None,
    };
    words.chunks(3).map(member).collect::<Option<Side>>().filter(|side| !side.is_empty())
}

/// Where a side stands in the communicator of both.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    First,
    Second,
    /// That of the lower identity is first.
    ByIdentity,
}

impl Communicator {
    /// All members call it. The `leader` runs `swap`, which gives these bytes to the other side's leader,
    /// and gives back what that has in return. If it fails, every member hears why.
    pub(crate) fn bridge<D: Driver>(
        &self,
        driver: &mut D,
        (leader, place): (Rank, Place),
        swap: impl FnOnce(&mut D, &[u8]) -> Result<Vec<u8>, Error>,
    ) -> Result<Intercommunicator, Error> {
        let meeting = Meeting::begin(driver)?;
        let met = self.swap_sides(driver, leader, swap).and_then(|(ours, theirs)| {
            let is_first = match place {
                Place::ByIdentity => ours[0].0 < theirs[0].0,
                _ => matches!(place, Place::First),
            };
            let all = if is_first { [&ours[..], &theirs] } else { [&theirs[..], &ours] }.concat();
            let group = driver.with(|endpoint| group_of(endpoint, &all))?;
            let remote = group.difference(self.group());
            meeting.link(driver, &remote)?;
            let roster = driver.with(|endpoint| {
                Ok(endpoint.registry.relatives.roster(remote.clone())?.with(&self.space.roster))
            })?;
            let (own, numbers) = (ours[self.rank().0 as usize].1, all.iter().map(|it| it.1));
            let both = Self::of(Arc::new(self.space.derive(own, roster.part(group), numbers)));
            Ok(both.expect("this process is on its own side").divide(remote))
        });
        driver.with(|endpoint| {
            meeting.end(endpoint);
            met
        })
    }

    fn swap_sides<D: Driver>(
        &self,
        driver: &mut D,
        leader: Rank,
        swap: impl FnOnce(&mut D, &[u8]) -> Result<Vec<u8>, Error>,
    ) -> Result<(Side, Side), Error> {
        let numbers = block!(self.gather_numbers(&mut *driver, Purpose::Spawn))?;
        let ours: Side = driver.with(|Endpoint { job, registry, .. }| {
            let identity = |name| registry.relatives.identity(job.id, name);
            Ok(self.group().names().map(identity).zip(numbers).collect())
        })?;
        let swapped = if self.rank() == leader { swap(driver, &write(&ours)) } else { Ok(vec![]) };
        let mut theirs = self.agree_on_outcome(driver, swapped)?;
        block!(self.run_broadcast(driver, leader, &mut theirs))?;
        let why = "the other side's leader has sent something else than a list of processes";
        Ok((ours, read(&theirs).ok_or_else(|| Error::InvalidArgument(why.to_owned()))?))
    }

    /// Fails at every member unless all are on one machine, as links between jobs need.
    pub(crate) fn check_one_machine(&self, driver: &mut impl Driver) -> Result<(), Error> {
        driver.with(|endpoint| {
            let locals = endpoint.job().local_ranks();
            let mut own_job = self.group().names().filter(|name| name.job == Name::OWN_JOB);
            let why = "jobs meet only within one machine, and this communicator spans several";
            let is_here = own_job.all(|name| locals.binary_search(&name.rank).is_ok());
            is_here.then_some(()).ok_or_else(|| Error::InvalidArgument(why.to_owned()))
        })
    }

    /// The parents' part, once `root` has opened the port `name`: waits until all `count` children have
    /// [called](Self::meet_parents). Meanwhile `root` asks `check` now and then whether they still can.
    pub(super) fn await_children<D: Driver>(
        &self,
        driver: &mut D,
        (root, name, count): (Rank, &str, u32),
        mut check: impl FnMut() -> Result<(), Error>,
    ) -> Result<Intercommunicator, Error> {
        self.bridge(driver, (root, Place::First), |driver, own| {
            let waited = driver.with(|endpoint| Ok(endpoint.engine.settings().join_timeout))?;
            let until = driver.with(|endpoint| Ok(endpoint.now() + waited))?;
            let theirs = port::accept(driver, (name, own), |driver| {
                if driver.with(|endpoint| Ok(endpoint.now()))? < until {
                    return check();
                }
                Err(Error::Spawn(format!(
                    "not all of {count} children have called Endpoint::init after {waited:?} \
                     (join_timeout)"
                )))
            })?;
            match read(&theirs).map_or(0, |side| side.len()) {
                size if size == count as usize => Ok(theirs),
                size => Err(Error::Spawn(format!("{count} children formed a job of {size}"))),
            }
        })
    }

    /// The parents' part of a spawn whose children something else starts.
    #[doc(hidden)]
    pub fn meet_children<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        name: &str,
        count: u32,
    ) -> Result<Intercommunicator, Error> {
        let is_root = self.rank() == Rank(0);
        let opened = if is_root { port::open(endpoint, name) } else { Ok(()) };
        self.agree_on_outcome(endpoint, opened)?;
        let met = self.await_children(endpoint, (Rank(0), name, count), || Ok(()));
        if is_root { port::close(endpoint, name).and(met) } else { met }
    }

    /// The children's part. Their job is known by `name` from now on.
    #[doc(hidden)]
    pub fn meet_parents<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        name: &str,
    ) -> Result<Intercommunicator, Error> {
        endpoint.job.id = JobId::of(name);
        let until = endpoint.now() + endpoint.engine.settings().join_timeout;
        let check = |it: &mut Endpoint<P>| (it.now() < until).then_some(()).ok_or(Error::Timeout);
        self.bridge(endpoint, (Rank(0), Place::Second), |it, own| {
            port::call(it, (name, own), check)
        })
    }
}

fn group_of<P: Platform>(endpoint: &mut Endpoint<P>, all: &Side) -> Result<Group, Error> {
    let (own, size, job) = (endpoint.rank(), endpoint.size(), endpoint.job.id);
    if let Some(&((_, rank), _)) = all.iter().find(|((its, rank), _)| *its == job && rank.0 >= size)
    {
        return Err(Error::NoSuchRank { rank, size });
    }
    let names = all.iter().map(|member| endpoint.registry.relatives.name(job, member.0));
    let why = "a process is on both sides of the intercommunicator";
    Group::of_names(names, own).ok_or_else(|| Error::InvalidArgument(why.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_has_three_words_for_each_member_and_at_least_one_member() {
        let side = vec![((JobId(u64::MAX), Rank(3)), 9), ((JobId(1), Rank(0)), 4)];
        assert_eq!(read(&write(&side)), Some(side));
        for words in [&[][..], &[1, 2], &[1, 1 << 32, 3], &[1, 2, 1 << 32]] {
            assert_eq!(read(&encode::<u64>(words)), None, "{words:?}");
        }
    }
}
