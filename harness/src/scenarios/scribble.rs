//! All-to-all, while the last rank overwrites its half of its link with rank 0. That link may bring
//! anything, and must end. Every message on the others is checked.
//!
//! The transport has no switch for this: the rank finds the half among its own mappings. A
//! simulated rank has none, so there it cuts the link, at a moment that the seed draws.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rand::{Rng, RngExt};
use shmlink::{Any, Error, Linux, Platform, Rank, Tag};

use super::player::SendBy;
use super::{Played, Player};
use crate::check::{Kind, Violation};

const VICTIM: Rank = Rank(0);
const MARK: &[u8] = b"this half is the one to spoil";
/// An injected fault may drop a mark before it gets into the half.
const MAX_MARKS: u32 = 100;
/// Each burst spoils about one word in so many, so that the link limps on for a while.
const WORDS_PER_BLOT: u64 = 64;
const UNCHECKED_LENGTHS: [usize; 4] = [8, 200, 2000, 9000];

/// A mapping of this process.
struct Half {
    /// Its line in the list of them, which names its file too.
    line: String,
    addresses: Range<u64>,
    memory: File,
}

fn mappings() -> String {
    fs::read_to_string("/proc/self/maps").unwrap_or_default()
}

impl Half {
    /// The writable shared memory that holds [`MARK`].
    fn marked() -> Option<Self> {
        let is_ours = |line: &&str| line.contains(" rw-s ") && line.contains("memfd:shmlink");
        mappings().lines().filter(is_ours).find_map(|line| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).ok());
            let memory = File::options().read(true).write(true).open("/proc/self/mem").ok()?;
            let mut bytes = vec![0; (end? - start?) as usize];
            memory.read_exact_at(&mut bytes, start?).ok()?;
            bytes.windows(MARK.len()).find(|&window| window == MARK)?;
            Some(Self { line: line.to_owned(), addresses: start?..end?, memory })
        })
    }

    /// Overwrites about one word in `sparsity`, unless the link has ended and its half is gone.
    fn spoil(&self, sparsity: u64, rng: &mut impl Rng) {
        if !mappings().contains(&self.line) {
            return;
        }
        for at in self.addresses.clone().step_by(4) {
            if rng.random_range(0..sparsity) == 0 {
                // Small numbers pass more checks than large ones.
                let word = rng.random::<u32>() >> rng.random_range(0..32);
                self.memory.write_all_at(&word.to_le_bytes(), at).expect("the half is mapped");
            }
        }
    }
}

fn find_half(player: &mut Player<Linux>) -> Played<Half> {
    for _ in 0..MAX_MARKS {
        player.endpoint.send(VICTIM, Tag(0), MARK)?;
        if let Some(half) = Half::marked() {
            return Ok(half);
        }
    }
    let text = "the scribbler cannot find its link's memory through /proc/self";
    Err(Violation::new(Kind::Refused, player.rank(), text).into())
}

/// Uses the spoiled link both ways, and says whether it has ended. Nothing else is promised of it.
fn has_ended<P: Platform>(player: &mut Player<P>, peer: Rank, limit: Duration) -> bool {
    let heard = loop {
        if let Err(error) = player.endpoint.recv_timeout(peer, Any, limit) {
            break error;
        }
    };
    if limit.is_zero() {
        for len in UNCHECKED_LENGTHS {
            let _ = player.endpoint.try_send(peer, Tag(0), &vec![0; len]);
        }
    }
    matches!(heard, Error::PeerGone { .. })
}

fn scribbler<P: Platform>(player: &Player<P>) -> Rank {
    Rank(player.plan.ranks - 1)
}

pub(super) fn overwrite(player: &mut Player<Linux>) -> Played {
    let half = (player.rank() == scribbler(player)).then(|| find_half(player)).transpose()?;
    play(player, |player, sparsity| {
        half.iter().for_each(|half| half.spoil(sparsity, &mut player.rng));
        Ok(())
    })
}

pub(super) fn cut<P: Platform>(player: &mut Player<P>) -> Played {
    play(player, |player, sparsity| {
        if player.rng.random_range(0..sparsity.isqrt()) == 0 {
            player.endpoint.disconnect(VICTIM)?;
        }
        Ok(())
    })
}

/// The scribbler calls `spoil` with a sparsity, of which 1 must end the link.
fn play<P: Platform>(
    player: &mut Player<P>,
    spoil: impl Fn(&mut Player<P>, u64) -> Played,
) -> Played {
    let (me, scribbler) = (player.rank(), scribbler(player));
    let across = [(VICTIM, scribbler), (scribbler, VICTIM)].into_iter().find(|ends| ends.0 == me);
    let across = across.map(|(_, other_end)| other_end);
    if across.is_some() {
        // This replaces the watch that takes any link ended by nonsense for a broken promise.
        player.endpoint.on_peer_gone(|_, _| {});
    }
    let peers: Vec<_> = player.peers().into_iter().filter(|&peer| Some(peer) != across).collect();

    for burst in player.bursts() {
        for &to in &peers {
            burst.clone().try_for_each(|_| player.post(to, SendBy::Blocking))?;
        }
        if let Some(peer) = across {
            has_ended(player, peer, Duration::ZERO);
        }
        if me == scribbler {
            spoil(player, WORDS_PER_BLOT)?;
        }
        for &from in peers.iter().rev() {
            burst.clone().try_for_each(|_| player.recv(from))?;
        }
    }
    // Neither end leaves before the other is gone, so only the scribbles can end the link.
    while across.is_some_and(|peer| !has_ended(player, peer, Duration::from_millis(1))) {
        if me == scribbler {
            spoil(player, 1)?;
        }
    }
    match player.endpoint.flush() {
        Err(Error::PeerGone { rank, .. }) if Some(rank) == across => Ok(()),
        flushed => Ok(flushed?),
    }
}
