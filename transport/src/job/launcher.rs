//! Which launcher started this process.

use super::Environment;

/// What tells a process its rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// Another shmlink job, which started this one itself.
    Spawn,
    /// The user, who gives each process its rank and a rendezvous.
    Manual,
    /// PyTorch's `torchrun`.
    Torchrun,
    /// Open MPI's `mpirun`.
    OpenMpi,
    /// Any PMI-1 server: MPICH's `mpiexec`, `srun --mpi=pmi2`, `shmlink launch`.
    Pmi,
    /// `srun`, without PMI-1.
    Slurm,
    /// Nothing: the job has one rank.
    Alone,
    /// The program itself.
    Program,
}

/// The variable that marks [`Launcher::Spawn`].
pub(super) const SPAWN_PARENT: &str = "SHMLINK_JOB_PARENT";
/// Without that one, this marks [`Launcher::Manual`].
pub(super) const JOB_RANK: &str = "SHMLINK_JOB_RANK";

/// Step numbers from here up stand for a batch script, an interactive shell and the like.
const FIRST_SPECIAL_SLURM_STEP: u32 = 0xffff_fff0;

impl Launcher {
    /// Those that start-up chooses from. Launchers start each other and pass their variables on,
    /// so the one that is usually innermost comes first.
    pub const DETECTED: [Self; 7] = [
        Self::Spawn,
        Self::Manual,
        Self::Torchrun,
        Self::OpenMpi,
        Self::Pmi,
        Self::Slurm,
        Self::Alone,
    ];

    /// Its name in the setting `bootstrap`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Spawn => "spawn",
            Self::Manual => "manual",
            Self::Torchrun => "torchrun",
            Self::OpenMpi => "openmpi",
            Self::Pmi => "pmi",
            Self::Slurm => "slurm",
            Self::Alone => "alone",
            Self::Program => "program",
        }
    }

    /// The variables of which any one gives it away.
    pub const fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Spawn => &[SPAWN_PARENT],
            Self::Manual => &[JOB_RANK],
            Self::Torchrun => &["TORCHELASTIC_RUN_ID"],
            Self::OpenMpi => &["OMPI_COMM_WORLD_RANK"],
            Self::Pmi => &["PMI_FD", "PMI_PORT"],
            Self::Slurm => &["SLURM_STEP_ID"],
            Self::Alone | Self::Program => &[],
        }
    }

    /// The one that the setting forces, or else the first whose variables are there.
    pub fn choose(forced: Option<Self>, env: &Environment) -> Self {
        let detected = || Self::DETECTED.into_iter().find(|launcher| launcher.is_in(env));
        forced.or_else(detected).unwrap_or(Self::Alone)
    }

    fn is_in(self, env: &Environment) -> bool {
        // A batch script has a rank and a number of tasks too, but nobody has started the others.
        let is_step = |step: &str| step.parse().is_ok_and(|n: u32| n < FIRST_SPECIAL_SLURM_STEP);
        let mut values = self.markers().iter().filter_map(|marker| env.get(marker));
        values.any(|value| self != Self::Slurm || is_step(value))
    }
}
