//! What stands in for start-up across machines in a build without the feature `ucx`.

use super::{Bootstrap, Card, meet};
use crate::Error;
use crate::config::Settings;
use crate::link::Roll;
use crate::platform::linux::LinuxHost;
use crate::route::Wiring;

/// There is no way to other machines.
pub struct Remote;

impl Remote {
    /// Exchanges cards.
    pub fn meet(
        bootstrap: &mut impl Bootstrap,
        card: &Card,
        _: &Settings,
    ) -> Result<(Roll, Self), Error> {
        Ok((meet(bootstrap, card)?, Self))
    }

    /// Fails if the job spans machines and needs all its ranks.
    pub fn wire(
        self,
        _: &mut Wiring,
        _: &LinuxHost,
        roll: &Roll,
        settings: &Settings,
    ) -> Result<(), Error> {
        let (reached, size) = (roll.locals.len() as u32, roll.size);
        if reached == size || settings.allow_unreachable {
            return Ok(());
        }
        let why = "this program was built without shmlink's feature `ucx`".to_owned();
        Err(Error::SpansMachines { reached, size, why })
    }
}
