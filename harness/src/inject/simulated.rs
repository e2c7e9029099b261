//! Faults around a simulated program.

use shmlink_model::{Sim, Simulation};

use super::Faults;
use crate::trace::mark_of;

/// Adds [`inject`](Self::inject) to a [`Simulation`].
///
/// ```
/// use shmlink::{Config, Endpoint, Error, Platform, Rank, Tag};
/// use shmlink_harness::inject::{Faults, Inject};
/// use shmlink_model::Simulation;
///
/// fn greet<P: Platform>(mut endpoint: Endpoint<P>) -> Result<(), Error> {
///     let peer = Rank(1 - endpoint.rank().0);
///     endpoint.send(peer, Tag(0), b"hello")?;
///     assert_eq!(&*endpoint.recv(peer, Tag(0))?, b"hello");
///     endpoint.finalize()
/// }
///
/// let reliable = Config::new().set("reliable", true)?;
/// Simulation::new(2).config(reliable).inject(Faults::new().drop(0.3).flip(0.1)).check(greet);
/// # Ok::<(), Error>(())
/// ```
pub trait Inject: sealed::Sealed {
    /// Puts `faults` on all that each rank sends to another. The run's seed decides them, and its
    /// events show them. This replaces any earlier faults.
    fn inject(self, faults: Faults) -> Self;
}

impl Inject for Simulation {
    fn inject(self, faults: Faults) -> Self {
        let observer = faults.observer.clone();
        let faults = faults.on_strike(move |strike| {
            Sim::mark(mark_of(strike));
            observer.iter().for_each(|observer| observer(strike));
        });
        self.wiring(move |rank, seed| faults.wiring(rank, seed))
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for shmlink_model::Simulation {}
}
