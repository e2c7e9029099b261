//! Faults around a simulated program.

use shmlink_model::{Sim, Simulation};

use super::{Faults, Strike};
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
    /// events show them. A check that fails lists and shrinks them, and one in which a kind of fault
    /// never struck fails too. This replaces any earlier faults.
    fn inject(self, faults: Faults) -> Self;
}

impl Inject for Simulation {
    fn inject(self, faults: Faults) -> Self {
        // A list may well name more frames than are sent, to mean all from some point on.
        let name =
            |option: String| match option.strip_prefix("--").filter(|kind| !kind.contains(':')) {
                Some(kind) => format!("the injected `{kind}`"),
                None => "the list of injected faults".to_owned(),
            };
        let asked = faults.clone();
        let simulation = self.demand(faults.options().map(name));
        let faults =
            Faults { gate: Some(Sim::allows_injection), ..faults }.on_strike(move |strike| {
                let Strike { from, to, fault, target, .. } = strike;
                let text = format!("rank {from} has {target} to rank {to} {}", fault.outcome());
                Sim::injected(text, asked.options_behind(strike).into_iter().map(name).collect());
                Sim::mark(mark_of(strike));
                asked.observer.iter().for_each(|observer| observer(strike));
            });
        simulation.wiring(move |rank, seed| faults.wiring(rank, seed))
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for shmlink_model::Simulation {}
}
