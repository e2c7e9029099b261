//! Values that a process offers, under a name, to the user's other processes on its machine.
//!
//! A listing is a socket in the abstract namespace, so it ends with its process. A thread answers it,
//! since a look-up must not wait for the owner's next call.

use std::io::{self, ErrorKind, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::net::{self, SendFlags, Shutdown};
use rustix::process::geteuid;

use crate::platform::linux::trusted_peer;

/// A value fits a socket's buffer, so no caller can hold up the thread.
const MAX_VALUE_BYTES: usize = 2048;
/// For an owner that is stopped.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// A name and its value, which are withdrawn when this is dropped.
pub struct Listing {
    socket: Arc<UnixListener>,
    thread: Option<JoinHandle<()>>,
}

fn address_of(name: &[u8]) -> io::Result<SocketAddr> {
    let (user, digest) = (geteuid().as_raw(), sha1_smol::Sha1::from(name).digest());
    SocketAddr::from_abstract_name(format!("shmlink-{user}-listing-{digest}"))
}

fn is_trusted(peer: &UnixStream) -> bool {
    matches!(trusted_peer(peer), Ok(Some(_)))
}

fn answer(socket: &UnixListener, value: &[u8]) {
    for caller in socket.incoming() {
        match caller {
            Ok(caller) if is_trusted(&caller) => _ = net::send(caller, value, SendFlags::NOSIGNAL),
            Ok(_) => {}
            // The socket has been shut down.
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            Err(_) => thread::sleep(PAUSE_AFTER_FAILURE),
        }
    }
}

impl Listing {
    /// `value` has 1 to 2048 bytes. Fails with [`ErrorKind::AddrInUse`] if the name is listed.
    pub fn new(name: &[u8], value: &[u8]) -> io::Result<Self> {
        if !(1..=MAX_VALUE_BYTES).contains(&value.len()) {
            return Err(ErrorKind::InvalidInput.into());
        }
        let socket = Arc::new(UnixListener::bind_addr(&address_of(name)?)?);
        let (its_socket, value) = (Arc::clone(&socket), value.to_vec());
        let thread = thread::Builder::new().name("shmlink-listing".to_owned());
        Ok(Self { socket, thread: Some(thread.spawn(move || answer(&its_socket, &value))?) })
    }

    /// The value under `name`, if a process of this user lists one.
    pub fn look_up(name: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        let asked = UnixStream::connect_addr(&address_of(name)?).and_then(|owner| {
            owner.set_read_timeout(Some(PATIENCE))?;
            let most = if is_trusted(&owner) { MAX_VALUE_BYTES } else { 0 };
            owner.take(most as u64).read_to_end(&mut value)
        });
        match asked.as_ref().map_err(io::Error::kind) {
            Ok(0) | Err(ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset) => Ok(None),
            _ => asked.map(|_| Some(value)),
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if net::shutdown(&self.socket, Shutdown::Both).is_ok() {
            _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
