//! An operation's right to its buffer.
//!
//! Any number of operations may read a byte, or else one may write it. While the program runs, a
//! claim is *sealed*: it remembers what the buffer holds, and a buffer that is to be written holds
//! poison. So a write by the program is seen, and a read gets nothing that could pass for the data.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::SiteId;
use shmlink_judge::shadow::Shadow;

use crate::buffer::Buffer;
use crate::error::locked;
use crate::{fault, link, site};

/// As an integer or as a floating-point number, this is negative and huge.
const POISON: u8 = 0xf5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Write,
    Read,
}

/// For each byte, the claims on it. One that writes comes first.
static CLAIMED: Mutex<Shadow<BTreeMap<(Use, u64), SiteId>>> = Mutex::new(Shadow::new());

pub struct Claim {
    buffer: Buffer,
    key: (Use, u64),
    site: SiteId,
    /// What the buffer held when it was sealed.
    sealed: Option<Vec<u8>>,
}

impl Claim {
    pub fn new(buffer: &Buffer, usage: Use) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (key, site) = ((usage, COUNT.fetch_add(1, Ordering::Relaxed)), site::here());
        let (mut claimed, mut rival) = (locked(&CLAIMED), None);
        for run in buffer.runs.iter() {
            claimed.update(run.clone(), |_, claims| {
                let first = claims.first_key_value().map(|(&key, &site)| (key, site));
                rival = rival.or(first.filter(|((its, _), _)| usage.min(*its) == Use::Write));
                claims.insert(key, site);
            });
        }
        drop(claimed);
        match rival {
            None => {}
            Some((its, _)) if its == key => {
                fault::report(
                    Kind::Buffer,
                    "the datatype of a receive covers some bytes twice",
                    &[],
                );
            }
            Some((_, earlier)) => {
                let text = "two buffers overlap while both are in use, and one of them is written";
                fault::report(Kind::Buffer, text, &[("has given one of them to", earlier)]);
            }
        }
        Self { buffer: buffer.clone(), key, site, sealed: None }
    }

    /// The program is about to run.
    pub fn seal(&mut self) {
        if link::is_ignored(Kind::Buffer) {
            return;
        }
        let bytes = self.sealed.insert(self.buffer.gather());
        if self.key.0 == Use::Write {
            self.buffer.scatter(&vec![POISON; bytes.len()]);
        }
    }

    /// Checks that the program has left the buffer alone, and takes the poison out.
    pub fn unseal(&mut self) {
        let Some(bytes) = self.sealed.take() else { return };
        let text = match (self.buffer.is_mapped(), self.key.0) {
            (false, _) => "a buffer is freed before its operation is complete",
            (_, Use::Read) if self.buffer.gather() == bytes => return,
            (_, Use::Read) => "a buffer is changed while an operation may still read it",
            (_, Use::Write) if self.buffer.gather().iter().all(|&byte| byte == POISON) => {
                return self.buffer.scatter(&bytes);
            }
            (_, Use::Write) => "a buffer is written while an operation may still write it",
        };
        fault::report(Kind::Buffer, text, &[("has given it to", self.site)]);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claimed = locked(&CLAIMED);
        for run in self.buffer.runs.iter() {
            claimed.update(run.clone(), |_, claims| _ = claims.remove(&self.key));
        }
    }
}
