//! What start-up reports to the program.

use super::{JobId, Launcher, Seat};
use crate::link::Roll;
use crate::{Rank, Tag};

/// What an endpoint learned about its job at start-up.
///
/// ```
/// let endpoint = shmlink::Endpoint::init()?;
/// let job = endpoint.job();
/// println!("program {} of {:?}, started by {}", job.application(), job.name(), job.launcher());
/// assert!(job.local_ranks().contains(&endpoint.rank()));
/// # Ok::<(), shmlink::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    name: String,
    pub(crate) id: JobId,
    launcher: Launcher,
    application: u32,
    locals: Vec<Rank>,
}

/// How the threads of a process may call shmlink, in the terms of MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ThreadLevel {
    /// Any thread may call, one at a time.
    Serialized,
}

impl Job {
    /// A job whose ranks met by its name.
    #[doc(hidden)]
    pub fn joined(roll: &Roll) -> Self {
        let (name, locals) = (roll.job.clone(), roll.locals.clone());
        Self { id: JobId::of(&name), name, launcher: Launcher::Program, application: 0, locals }
    }

    /// Adds what the launcher said.
    #[doc(hidden)]
    pub fn adopt(&mut self, seat: Seat) {
        // The name by which its ranks met has a secret, which differs from machine to machine.
        if self.locals.len() < seat.size as usize {
            self.id = JobId::of(&seat.job);
        }
        (self.name, self.launcher, self.application) = (seat.job, seat.launcher, seat.application);
    }

    /// The name that the launcher, or the program, gave the job.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What started the job: `pmi`, `openmpi`, `slurm`, `torchrun`, `spawn`, `manual` or `alone`,
    /// or `program` if the program put it together itself.
    pub fn launcher(&self) -> &'static str {
        self.launcher.name()
    }

    /// Which of the job's programs this process runs, from 0: MPI's application number.
    pub fn application(&self) -> u32 {
        self.application
    }

    /// The job's ranks on this machine, in order, this one among them.
    pub fn local_ranks(&self) -> &[Rank] {
        &self.locals
    }

    /// The largest tag that a message can have.
    pub fn max_tag(&self) -> Tag {
        Tag(u32::MAX)
    }

    /// How threads may call an endpoint that has not been shared among them.
    pub fn thread_level(&self) -> ThreadLevel {
        ThreadLevel::Serialized
    }
}
