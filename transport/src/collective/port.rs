//! How two leaders that know nothing of each other meet by a name. Their link serves only that.
//!
//! ```text
//! caller                      listener
//!   a knock           ──▶
//!                     ◀──     a welcome, once the program accepts
//!   its side          ──▶
//!                     ◀──     its side
//!   hangs up
//! ```

use std::time::Duration;

use super::kinship::{Arrivals, caller, send};
use crate::endpoint::{Driver, block};
use crate::engine::{Context, Deadline, Envelope, Space};
use crate::{Error, Rank, Tag};

const CONTEXT: Context = Context(2 * Space::INTRODUCTIONS);
/// How long a caller waits before it asks whether the listener can still come.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Sets the messages of a meeting apart from those of meetings with other names.
pub fn tag_of(name: impl AsRef<[u8]>) -> Tag {
    Tag(crc32c::crc32c(name.as_ref()))
}

fn channel(port: &str, peer: Rank) -> Envelope {
    Envelope { context: CONTEXT, peer, tag: tag_of(port) }
}

fn receive(driver: &mut impl Driver, from: Envelope, by: Deadline) -> Result<Vec<u8>, Error> {
    block!(caller(driver).recv(from.pattern(), by)).map(|message| message.to_vec())
}

pub(crate) fn open(driver: &mut impl Driver, port: &str) -> Result<(), Error> {
    driver.with(|endpoint| {
        endpoint.engine.listen(port)?;
        endpoint.registry.ports.insert(port.to_owned());
        Ok(())
    })
}

pub(crate) fn check_open(driver: &mut impl Driver, port: &str) -> Result<(), Error> {
    let is_open = driver.with(|endpoint| Ok(endpoint.registry.ports.contains(port)))?;
    let why = || format!("this process has no open port {port:?}");
    is_open.then_some(()).ok_or_else(|| Error::InvalidArgument(why()))
}

/// Hangs up on those who are waiting.
pub(crate) fn close(driver: &mut impl Driver, port: &str) -> Result<(), Error> {
    check_open(driver, port)?;
    driver.with(|endpoint| {
        endpoint.engine.stop_listening(port);
        Ok(endpoint.registry.ports.remove(port))
    })?;
    while let Some(knock) = Arrivals::new(CONTEXT, tag_of(port)).take(driver)? {
        driver.with(|endpoint| endpoint.disconnect(knock.source()))?;
    }
    Ok(())
}

/// Gives `own` to the next caller, and gives what that has in return. Now and then it asks `check`
/// whether to go on waiting.
pub(crate) fn accept<D: Driver>(
    driver: &mut D,
    (port, own): (&str, &[u8]),
    mut check: impl FnMut(&mut D) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut knocks = Arrivals::new(CONTEXT, tag_of(port));
    loop {
        let Some(knock) = knocks.next(driver)? else {
            check(driver)?;
            continue;
        };
        let to = channel(port, knock.source());
        // What follows has another tag, so that no thread takes it for a knock.
        let rest = Envelope { tag: Tag(!to.tag.0), ..to };
        let swapped = send(driver, rest, &[]).and_then(|()| {
            let theirs = receive(driver, rest, Deadline::Never)?;
            send(driver, rest, own).map(|()| theirs)
        });
        if !matches!(swapped, Err(Error::PeerGone { .. })) {
            return swapped;
        }
    }
}

/// The caller's part.
pub(crate) fn call<D: Driver>(
    driver: &mut D,
    (port, own): (&str, &[u8]),
    mut check: impl FnMut(&mut D) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let peer = loop {
        check(driver)?;
        match block!(caller(driver).connect(port, Deadline::After(CHECK_PERIOD))) {
            Err(Error::Timeout) => {}
            linked => break linked?,
        }
    };
    let to = channel(port, peer);
    let rest = Envelope { tag: Tag(!to.tag.0), ..to };
    let swapped = send(driver, to, &[]).and_then(|()| {
        while let Err(error) = receive(driver, rest, Deadline::After(CHECK_PERIOD)) {
            if error == Error::Timeout { check(driver)? } else { return Err(error) }
        }
        send(driver, rest, own)?;
        receive(driver, rest, Deadline::Never)
    });
    driver.with(|endpoint| endpoint.disconnect(peer)).and(swapped)
}
