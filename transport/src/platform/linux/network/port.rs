//! Where a rank listens for other machines, and the keys by which two ranks come to share a secret.
//!
//! Each rank draws an X25519 key for each run, and start-up hands out the public halves. So every
//! pair of ranks can compute a secret of its own, which is never sent.

use std::fmt;
use std::net::{SocketAddr, TcpListener};

use ed25519_compact::x25519::{PublicKey, SecretKey};
use hex::FromHex;
use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};

use super::interface::Interface;
use crate::platform::SystemError;
use crate::platform::error::cannot;
use crate::platform::fabric::Secret;

/// How to reach a rank from another machine. As text it is `MACHINE/KEY@ADDRESS:PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contact {
    pub(super) machine: u64,
    pub(super) address: SocketAddr,
    public_key: [u8; 32],
}

impl Contact {
    /// Reads the text.
    pub fn parse(text: &str) -> Option<Self> {
        let (machine, rest) = text.split_once('/')?;
        let (key, address) = rest.split_once('@')?;
        Some(Self {
            machine: u64::from_str_radix(machine, 16).ok()?,
            address: address.parse().ok()?,
            public_key: FromHex::from_hex(key).ok()?,
        })
    }
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}/{}@{}", self.machine, hex::encode(self.public_key), self.address)
    }
}

pub(super) struct PrivateKey(SecretKey);

impl PrivateKey {
    /// `None` if the other's key is one of the few that would give a secret that anybody can guess.
    pub(super) fn shared_with(&self, other: &Contact) -> Option<Secret> {
        PublicKey::new(other.public_key).dh(&self.0).ok().map(|secret| *secret)
    }
}

/// A TCP port that is open, and a fresh key.
pub struct Port {
    pub(super) listener: TcpListener,
    pub(super) key: PrivateKey,
    pub(super) interface: String,
    contact: Contact,
}

impl Port {
    /// Listens on an interface, at a port that the system chooses. `machine` is that of the rank's card.
    pub fn open(machine: u64, Interface { name, address }: Interface) -> Result<Self, SystemError> {
        let listen = || {
            let listener = TcpListener::bind((address, 0))?;
            // Callers wait here while this rank is busy. The system holds this to its own limit.
            rustix::net::listen(&listener, i32::MAX)?;
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|address| (listener, address))
        };
        let (listener, address) = listen().map_err(cannot("listen for other machines"))?;
        let key = SecretKey::new(random_bytes()?);
        let public_key = *key.recover_public_key().expect("a clamped scalar has a public key");
        Ok(Self {
            listener,
            interface: name,
            key: PrivateKey(key),
            contact: Contact { machine, address, public_key },
        })
    }

    /// What the job's other ranks must be told.
    pub fn contact(&self) -> Contact {
        self.contact
    }
}

/// Bytes that nobody can guess.
pub(crate) fn random_bytes() -> Result<[u8; 32], SystemError> {
    let mut bytes = [0; 32];
    // A request of up to 256 bytes is never cut short.
    retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .map_err(cannot("draw a key"))?;
    Ok(bytes)
}
