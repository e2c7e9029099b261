//! One-sided calls on a shared endpoint, which wait without its lock.

use super::blocking::SharedEndpoint;
use crate::client::Await;
use crate::endpoint::{Driver, block};
use crate::engine::Deadline;
use crate::one_sided::window::Origin;
use crate::{Communicator, Endpoint, Error, Platform};

impl<P: Platform> Origin<P> for &SharedEndpoint<P> {
    const IS_SHARED: bool = true;

    #[inline]
    fn visit<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.driver().with(act)
    }

    fn wait_for(&mut self, awaited: Await) -> Result<(), Error> {
        let expected = self.visit(|Endpoint { engine, .. }| {
            engine.check_open()?;
            let (client, mut frames) = engine.split();
            client.origin.expect(&mut frames, awaited)
        });
        let Some(id) = expected? else { return Ok(()) };
        block!(self.driver().finish(id, Deadline::Never))?.outcome.map(drop)
    }

    fn barrier_of(&mut self, members: &Communicator) -> Result<(), Error> {
        self.on(members).barrier()
    }

    fn gather_from(&mut self, members: &Communicator, own: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        self.on(members).all_gather(own)
    }
}
