//! A client, which looks for the leader.

use std::time::Duration;

use shmlink::{Error, Platform};

use crate::links::{Links, NODES, PUT};

const CALL_TIMEOUT: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(30);
const GIVE_UP: Duration = Duration::from_secs(60);

/// Returns once each value in turn is committed. One whose call has timed out may be so twice.
pub fn put<P: Platform>(cluster: &str, values: impl IntoIterator<Item = u64>) -> Result<(), Error> {
    let (mut links, mut node) = (Links::<P>::new(cluster)?, 0);
    for value in values.into_iter().map(u64::to_le_bytes) {
        let deadline = links.endpoint.now() + GIVE_UP;
        loop {
            let reply =
                links.reach(node, |it, peer| it.call_timeout(peer, PUT, &value, CALL_TIMEOUT))?;
            links.endpoint.sleep(PAUSE)?;
            match reply {
                Some(reply) if *reply == value => break,
                _ if links.endpoint.now() > deadline => return Err(Error::Timeout),
                _ => node = (node + 1) % NODES,
            }
        }
    }
    Ok(())
}
