//! The launchers that the setting `bootstrap` can name.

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
}
