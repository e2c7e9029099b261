//! Which launcher started this process.

use super::Environment;
use crate::config::Launcher;

/// The variable that marks [`Launcher::Spawn`].
pub(super) const SPAWN_PARENT: &str = "SHMLINK_JOB_PARENT";
/// Without that one, this marks [`Launcher::Manual`].
pub(super) const JOB_RANK: &str = "SHMLINK_JOB_RANK";

/// Step numbers from here up stand for a batch script, an interactive shell and the like.
const FIRST_SPECIAL_SLURM_STEP: u32 = 0xffff_fff0;

impl Launcher {
    /// Whether it ends the job when a rank fails, so that a rank which has not come is only late.
    /// By default `srun` does not, even with PMI.
    pub fn watches_ranks(self, env: &Environment) -> bool {
        matches!(self, Self::OpenMpi | Self::Torchrun)
            || self == Self::Pmi && !Self::Slurm.is_in(env)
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
