//! From what a launcher says to a roll of the ranks on this machine.

use super::{Card, Launcher, start_up_error};
use crate::link::Roll;
use crate::{Error, Rank};

/// The largest job that start-up accepts, on all machines together.
pub const MAX_RANKS: u32 = 1 << 24;

/// What a process knows of its job before it has heard from any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    /// Who says so.
    pub launcher: Launcher,
    /// The job's name.
    pub job: String,
    /// This process.
    pub rank: Rank,
    /// How many ranks the job has.
    pub size: u32,
    /// Which of the job's programs this process runs.
    pub application: u32,
    /// How to reach the job that spawned this one.
    pub parent: Option<String>,
}

impl Seat {
    /// A seat in a job of one program, with no parent.
    pub fn new(launcher: Launcher, job: &str, rank: Rank, size: u32) -> Result<Self, Error> {
        if size > MAX_RANKS {
            return Err(start_up_error!("{size} ranks are more than the {MAX_RANKS} allowed"));
        }
        if rank.0 >= size {
            return Err(start_up_error!("this process cannot be rank {rank} of only {size}"));
        }
        Ok(Self { launcher, job: job.to_owned(), rank, size, application: 0, parent: None })
    }
}

/// The part of a job that is on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    /// Its ranks, in order.
    pub locals: Vec<Rank>,
    /// Known to all of them, and to no other job that runs here under the same name.
    pub secret: String,
}

impl Directory {
    /// The ranks whose cards name the same machine as `own`.
    pub(super) fn of(own: &Card, cards: impl IntoIterator<Item = Card>) -> Self {
        let mut cards: Vec<_> = cards.into_iter().filter(|c| c.machine == own.machine).collect();
        cards.sort_by_key(|card| card.rank);
        let secret = cards.first().map(Card::secret).unwrap_or_default();
        Self { locals: cards.iter().map(|card| card.rank).collect(), secret }
    }
}

/// A way for the ranks of a job to hear of each other before they have links.
pub trait Bootstrap {
    /// This process's place.
    fn seat(&self) -> &Seat;

    /// Publishes `card`, and learns who shares this machine. Every rank calls it once.
    fn exchange(&mut self, card: &Card) -> Result<Directory, Error>;

    /// Whether it knows already that the job spans machines, and can carry a contact for each rank.
    fn carries_contacts(&mut self) -> Result<bool, Error> {
        Ok(false)
    }

    /// Publishes this rank's contact, before the exchange.
    fn publish_contact(&mut self, _contact: &str) -> Result<(), Error> {
        Ok(())
    }

    /// What `rank` has published, after the exchange.
    fn contact_of(&mut self, _rank: Rank) -> Result<Option<String>, Error> {
        Ok(None)
    }
}

/// A rank that knows nothing of the others, which it will meet at a rendezvous.
pub struct Unplaced(pub Seat);

impl Bootstrap for Unplaced {
    fn seat(&self) -> &Seat {
        &self.0
    }

    fn exchange(&mut self, card: &Card) -> Result<Directory, Error> {
        Ok(Directory::of(card, [*card]))
    }
}

/// Exchanges cards, and checks the result.
pub fn meet(bootstrap: &mut impl Bootstrap, card: &Card) -> Result<Roll, Error> {
    let Directory { locals, secret } = bootstrap.exchange(card)?;
    let Seat { job, rank, size, .. } = bootstrap.seat().clone();
    if !locals.is_sorted_by(|a, b| a < b) || locals.last() >= Some(&Rank(size)) {
        return Err(start_up_error!("the business cards repeat a rank, or name one beyond {size}"));
    }
    if !locals.contains(&rank) {
        return Err(start_up_error!("the business cards do not include this rank's own"));
    }
    let job = if secret.is_empty() { job } else { format!("{job} ({secret})") };
    Ok(Roll { job, rank, size, locals })
}

/// A bootstrap made of an all-gather that something else provides.
pub struct AllGather<F> {
    /// This process's place.
    pub seat: Seat,
    /// How many processes take part. They include all those on this machine.
    pub members: u32,
    /// Takes this process's bytes, and gives those of every member.
    pub gather: F,
}

impl<F: FnMut(&[u8]) -> Result<Vec<Vec<u8>>, Error>> Bootstrap for AllGather<F> {
    fn seat(&self) -> &Seat {
        &self.seat
    }

    fn exchange(&mut self, card: &Card) -> Result<Directory, Error> {
        let all = (self.gather)(&card.to_padded())?;
        if all.len() != self.members as usize {
            let (got, members) = (all.len(), self.members);
            return Err(start_up_error!("the all-gather gave {got} parts for {members} ranks"));
        }
        let cards = all.iter().enumerate().map(|(index, bytes)| {
            let unsound = || start_up_error!("part {index} of the all-gather is no business card");
            Card::parse(bytes).ok_or_else(unsound)
        });
        Ok(Directory::of(card, cards.collect::<Result<Vec<_>, _>>()?))
    }
}
