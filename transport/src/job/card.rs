//! Business cards: what each rank publishes about itself at start-up.

use std::fmt;

use crate::Rank;
use crate::config::Settings;
use crate::platform::linux::{machine_id, random};

const PREFIX: &str = "shmlink";

/// How to reach a rank. As text it is `shmlink:RANK:MACHINE:NONCE`, which every launcher can carry.
/// Later releases may append fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Card {
    /// Whose it is.
    pub rank: Rank,
    /// Equal for processes that can reach each other's sockets.
    pub machine: u64,
    /// A random number. That of a machine's lowest rank goes into the addresses of them all.
    pub nonce: u64,
}

impl Card {
    /// The length of a card in an all-gather, so that one of fixed size will do.
    pub const PADDED_LEN: usize = 128;

    /// A fresh one for this process.
    pub(crate) fn own(rank: Rank, settings: &Settings) -> Self {
        Self { rank, machine: machine_id(settings.socket_dir.is_some()), nonce: random() }
    }

    /// Reads a card, padded or not.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(bytes).ok()?.trim_end().split(':');
        fields.next().filter(|&prefix| prefix == PREFIX)?;
        let rank = Rank(fields.next()?.parse().ok()?);
        let mut hex = || u64::from_str_radix(fields.next().filter(|f| f.len() == 16)?, 16).ok();
        Some(Self { rank, machine: hex()?, nonce: hex()? })
    }

    pub(super) fn to_padded(self) -> Vec<u8> {
        format!("{:1$}", self.to_string(), Self::PADDED_LEN).into_bytes()
    }

    pub(super) fn secret(&self) -> String {
        format!("{:016x}", self.nonce)
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}:{}:{:016x}:{:016x}", self.rank, self.machine, self.nonce)
    }
}
