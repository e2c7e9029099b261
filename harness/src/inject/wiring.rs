//! Puts the injector around an endpoint.

use shmlink::route::Wiring;
use shmlink::{Config, Endpoint, Error, Rank};

use super::{Faults, Injector};

impl Faults {
    /// [`Endpoint::join_with`], with these faults on all that the endpoint sends to other ranks.
    ///
    /// # Errors
    ///
    /// Those of [`Endpoint::join_with`].
    pub fn join(
        &self,
        job: &str,
        rank: Rank,
        size: u32,
        config: &Config,
        seed: u64,
    ) -> Result<Endpoint, Error> {
        Endpoint::join_wired(job, rank, size, config, self.wiring(rank, seed))
    }

    pub(crate) fn wiring(&self, rank: Rank, seed: u64) -> Wiring {
        let mut wiring = Wiring::default();
        // Even an idle wrapper would turn the short cuts of bare shared memory off.
        if !self.is_empty() {
            let faults = self.clone();
            wiring.wrapper =
                Some(Box::new(move |below| Box::new(Injector::new(below, faults, rank, seed))));
        }
        wiring
    }
}
