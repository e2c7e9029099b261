//! What the recorders that use the simulator share.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::Config;
use shmlink::platform::Note;
use shmlink_model::{FaultKind, Run, Sim, Simulation, What};

/// Two ranks whose steps are recorded, with settings written as `name=value name=value`.
pub fn pair(settings: &str) -> Simulation {
    let config = settings.split_whitespace().fold(Config::new(), |config, setting| {
        let (name, value) = setting.split_once('=').unwrap();
        config.set(name, value).unwrap()
    });
    Simulation::new(2).config(config).record_steps()
}

/// The calling rank's own choices in the run with this `seed`.
pub fn choices(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(2 * seed + u64::from(Sim::rank().0))
}

/// Stops the calling rank up to `most` times within its next `steps`, each time for so long that
/// its peer sleeps and its own events fall due.
pub fn stall_now_and_then(rng: &mut ChaCha8Rng, most: u32, steps: u64) {
    for _ in 0..rng.random_range(0..=most) {
        let duration = Duration::from_millis(rng.random_range(1..40));
        Sim::arm(FaultKind::Stall(duration), rng.random_range(0..steps));
    }
}

/// Puts an event that only the program knows of among those of the run.
pub fn mark(kind: &'static str, value: u32) {
    Sim::mark(format_args!("{kind} {value}"));
}

/// The event of such a mark, which is of one of these `kinds`.
pub fn marked(text: &str, kinds: &[&'static str]) -> (&'static str, u32) {
    let (kind, value) = text.split_once(' ').unwrap();
    (kinds.iter().find(|&&known| known == kind).expect(text), value.parse().unwrap())
}

/// What each rank did once it had a link or had made a mark, which leaves its start-up out.
pub fn history<T>(run: &Run<T>) -> impl Iterator<Item = (u32, &What)> {
    assert!(run.failure.is_none(), "seed {}: {:?}", run.seed, run.failure);
    let mut has_begun = [false; 2];
    run.events.iter().map(|event| (event.rank.0, &event.what)).filter(move |&(rank, what)| {
        has_begun[rank as usize] |= matches!(what, What::Note(Note::LinkUp(_)) | What::Mark(_));
        has_begun[rank as usize]
    })
}
