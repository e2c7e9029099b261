//! Launchers that say all that they have to say in environment variables.

use super::{Bootstrap, Card, Directory, Environment, Launcher, Seat, launcher, start_up_error};
use crate::{Error, Rank};

/// What such a launcher has said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variables {
    seat: Seat,
    /// Tells this job, on this machine, from others of its name.
    secret: String,
    /// This process's number among those on this machine, and their count, unless they are all.
    local: Option<(Rank, u32)>,
}

impl Variables {
    /// Tells a process that another job started directly how to reach that job.
    pub const SPAWN_PARENT: &str = launcher::SPAWN_PARENT;
    /// Its rank.
    pub const SPAWN_RANK: &str = launcher::JOB_RANK;
    /// The size of its job.
    pub const SPAWN_SIZE: &str = "SHMLINK_JOB_SIZE";
    /// Which of the job's programs it runs.
    pub const SPAWN_APPLICATION: &str = "SHMLINK_JOB_APPLICATION";

    pub(super) fn read(launcher: Launcher, env: &Environment) -> Result<Self, Error> {
        let seat =
            |job, rank, size| Seat::new(launcher, job, Rank(env.number(rank)?), env.number(size)?);
        match launcher {
            Launcher::Spawn => {
                let parent = env.text(Self::SPAWN_PARENT)?;
                let seat = seat("spawned", Self::SPAWN_RANK, Self::SPAWN_SIZE)?;
                let application = env.number_or(Self::SPAWN_APPLICATION, 0)?;
                let seat = Seat { parent: Some(parent.to_owned()), application, ..seat };
                Ok(Self { seat, secret: parent.to_owned(), local: None })
            }
            Launcher::Manual => {
                let job = env.get("SHMLINK_JOB_NAME").unwrap_or("manual");
                let seat = seat(job, Self::SPAWN_RANK, Self::SPAWN_SIZE)?;
                Ok(Self { seat, secret: String::new(), local: None })
            }
            Launcher::Torchrun => {
                let seat = seat(env.text("TORCHELASTIC_RUN_ID")?, "RANK", "WORLD_SIZE")?;
                let local_size = env.number_or("LOCAL_WORLD_SIZE", seat.size)?;
                // The run's id is "none" unless the user gives one, but no two runs share a port.
                let secret =
                    ["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT", "GROUP_RANK"];
                Self::new(seat, env.joined(&secret), env, "LOCAL_RANK", local_size)
            }
            Launcher::OpenMpi => {
                let job = env.text("PMIX_NAMESPACE")?;
                let mut seat = seat(job, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")?;
                let sizes = env.get("OMPI_APP_CTX_NUM_PROCS").unwrap_or_default();
                seat.application = application_of(seat.rank, sizes).unwrap_or(0);
                let local_size = env.number_or("OMPI_COMM_WORLD_LOCAL_SIZE", seat.size)?;
                // Open MPI 4 draws its namespace from 16 bits. The directory is its daemon's own.
                let secret = env.joined(&["PMIX_SERVER_TMPDIR"]);
                Self::new(seat, secret, env, "OMPI_COMM_WORLD_LOCAL_RANK", local_size)
            }
            Launcher::Slurm => {
                let job = format!("{}.{}", env.text("SLURM_JOB_ID")?, env.text("SLURM_STEP_ID")?);
                let size = env.get("SLURM_STEP_NUM_TASKS").map(|_| "SLURM_STEP_NUM_TASKS");
                let seat = seat(&job, "SLURM_PROCID", size.unwrap_or("SLURM_NTASKS"))?;
                let local_size = slurm_local_size(env, seat.size)?;
                Self::new(seat, env.joined(&["SLURM_NODEID"]), env, "SLURM_LOCALID", local_size)
            }
            Launcher::Alone | Launcher::Program | Launcher::Pmi => {
                let seat = Seat::new(Launcher::Alone, "alone", Rank(0), 1)?;
                Ok(Self { seat, secret: String::new(), local: None })
            }
        }
    }

    fn new(
        seat: Seat,
        secret: String,
        env: &Environment,
        local_rank: &str,
        local_size: u32,
    ) -> Result<Self, Error> {
        if local_size == seat.size {
            return Ok(Self { seat, secret, local: None });
        }
        let (index, size) = (env.number(local_rank)?, seat.size);
        if index >= local_size || local_size > size {
            return Err(start_up_error!(
                "{local_rank} is {index}, with {local_size} of {size} ranks on this machine"
            ));
        }
        Ok(Self { seat, secret, local: Some((Rank(index), local_size)) })
    }

    /// How many of the job's ranks are on this machine.
    pub fn local_size(&self) -> u32 {
        self.local.map_or(self.seat.size, |(_, size)| size)
    }

    /// If the job spans machines, the variables do not say which ranks are here. Those ranks then
    /// form a job of this name, rank and size, in which to exchange cards.
    pub fn local_job(&self) -> Option<(String, Rank, u32)> {
        let name = format!("{} ({}) on this machine", self.seat.job, self.secret);
        self.local.map(|(rank, size)| (name, rank, size))
    }
}

/// For a job on one machine, which needs no cards.
impl Bootstrap for Variables {
    fn seat(&self) -> &Seat {
        &self.seat
    }

    fn exchange(&mut self, card: &Card) -> Result<Directory, Error> {
        let is_alone = self.seat.launcher == Launcher::Alone;
        let secret = if is_alone { card.secret() } else { self.secret.clone() };
        Ok(Directory { locals: (0..self.seat.size).map(Rank).collect(), secret })
    }
}

/// `sizes` gives the number of ranks of each program, as in `2 3`.
fn application_of(rank: Rank, sizes: &str) -> Option<u32> {
    let runs = sizes.split_whitespace().zip(0..);
    find_in_runs(rank.0, runs.map(|(size, index)| Some((index, size.parse().ok()?))))
}

fn slurm_local_size(env: &Environment, size: u32) -> Result<u32, Error> {
    const COUNTS: &str = "SLURM_STEP_TASKS_PER_NODE";
    let nodes = env.number_or("SLURM_STEP_NUM_NODES", env.number_or("SLURM_NNODES", 1)?)?;
    if nodes == 1 && env.get(COUNTS).is_none() {
        return Ok(size);
    }
    let (counts, node) = (env.text(COUNTS)?, env.number_or("SLURM_NODEID", 0)?);
    // `2(x3),1` is two tasks on each of three nodes, and one on a fourth.
    let runs = counts.split(',').map(|run| {
        let (tasks, nodes) = run.split_once("(x").unwrap_or((run, "1)"));
        Some((tasks.parse().ok()?, nodes.strip_suffix(')')?.parse().ok()?))
    });
    find_in_runs(node, runs)
        .ok_or_else(|| start_up_error!("{COUNTS} is {counts:?}, which says nothing of node {node}"))
}

/// The value at `index`, in runs that each give a value and how often it repeats.
fn find_in_runs(mut index: u32, runs: impl Iterator<Item = Option<(u32, u32)>>) -> Option<u32> {
    for run in runs {
        let (value, count) = run?;
        match index.checked_sub(count) {
            Some(rest) => index = rest,
            None => return Some(value),
        }
    }
    None
}
