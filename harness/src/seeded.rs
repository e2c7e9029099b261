//! All of the harness's randomness, which one seed fixes on every machine.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use shmlink::Rank;

/// What a generator is for. Each has a stream of its own, so one's draws never shift another's.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A whole run, as `swarm` draws it.
    Swarm,
    /// Whom to kill, and when.
    Mishap,
    /// The faults of a rank.
    Faults(Rank),
    /// The choices that a scenario makes at a rank.
    Choices(Rank),
}

pub(crate) fn rng(seed: u64, purpose: Purpose) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (kind, Rank(rank)) = match purpose {
        Purpose::Swarm => (1, Rank(0)),
        Purpose::Mishap => (2, Rank(0)),
        Purpose::Faults(rank) => (3, rank),
        Purpose::Choices(rank) => (4, rank),
    };
    rng.set_stream(kind << 32 | u64::from(rank));
    rng
}

/// A number that depends on all of `words`, for what two ranks must agree on without talking.
pub(crate) fn hash(words: &[u64]) -> u64 {
    words.iter().fold(0x243f_6a88_85a3_08d3, |state, word| {
        let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
        let folded = (product >> 64) as u64 ^ product as u64;
        (folded ^ folded >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(32)
    })
}
