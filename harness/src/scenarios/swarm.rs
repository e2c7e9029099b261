//! Swarm testing: each seed turns each feature on or off, so that none always masks another.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use shmlink::Rank;

use crate::inject::Faults;
use crate::plan::{Request, Scenario};
use crate::seeded::{self, Purpose};

const PATTERNS: [&str; 14] = [
    "ping-pong",
    "ring",
    "all-to-all",
    "many-to-one",
    "one-to-many",
    "slow-receiver",
    "mixed-sizes",
    "random",
    "random",
    "random",
    "request-reply",
    "farewell",
    "collectives",
    "one-sided",
];

/// Half of the seeds give a setting one of these values.
const GEOMETRY: [(&str, &[&str]); 14] = [
    ("fifo_size", &["1", "2", "3", "7", "16"]),
    ("fifo_lazy_free", &["1", "2", "5"]),
    ("eager_limit", &["64", "100", "128"]),
    ("max_frag_size", &["64", "129", "1024"]),
    ("free_list_num", &["1", "2", "3"]),
    ("free_list_inc", &["1", "3"]),
    ("free_list_max", &["1", "2", "8"]),
    ("max_in_flight", &["2", "3", "8"]),
    ("max_unmatched", &["1024", "2500", "8192"]),
    ("max_queued", &["1", "2", "5"]),
    ("single_copy_min", &["1", "200", "1000"]),
    ("spin_time", &["0s", "5us", "200us"]),
    ("add_procs_cutoff", &["0"]),
    ("reliable_window", &["1", "2", "5"]),
];

/// Turns the request into one for a scenario that `named` gives. What the user has said stays.
pub(super) fn draw(
    mut request: Request,
    seed: u64,
    named: fn(&str) -> Option<&'static Scenario>,
) -> Request {
    let rng = &mut seeded::rng(seed, Purpose::Swarm);
    let suits = |scenario: &&Scenario| scenario.survives_a_kill || request.kill.is_none();
    let scenarios: Vec<_> = PATTERNS.into_iter().filter_map(named).filter(suits).collect();
    let scenario = pick(rng, &scenarios);
    request.scenario = scenario;

    let listed = request.faults.listed.keys().map(|&(rank, _)| rank);
    let named =
        listed.chain(request.kill).chain(request.stall).map(|rank| rank.0.saturating_add(1));
    let least = named.max().unwrap_or(0).min(8);
    let ranks = *request.ranks.get_or_insert(pick(rng, &[2, 2, 2, 3, 3, 4, 5]).max(least));
    let per_pair = pick(rng, &[6, 30, 120]) / (scenario.pairs)(ranks.into());
    request.messages.get_or_insert(rng.random_range(1..=per_pair.max(2)));
    let longest = pick(rng, &[0, 40, 300, 300, 1500, 1500, 5000]);
    request.size.get_or_insert(pick(rng, &[0, 0, 0, longest / 2])..=longest);

    for (name, values) in GEOMETRY {
        if rng.random() {
            request.settings.entry(name).or_insert(pick(rng, values).to_owned());
        }
    }
    if rng.random_ratio(2, 5) && request.faults.is_empty() {
        request.settings.entry("reliable").or_insert("on".to_owned());
        request.faults = draw_faults(rng);
    }
    let mut victim = |odds| rng.random_ratio(1, odds).then(|| Rank(rng.random_range(0..ranks)));
    request.kill = request.kill.or(victim(4).filter(|_| scenario.survives_a_kill));
    request.stall = request.stall.or(victim(5));
    (scenario.draw)(request, seed)
}

/// They stop after a while, and the job must then finish.
fn draw_faults(rng: &mut ChaCha8Rng) -> Faults {
    let mut chance = || pick(rng, &[0.0, 0.0, 0.02, 0.15]);
    let faults = Faults::new().drop(chance()).flip(chance()).duplicate(chance());
    let faults = faults.delay(chance()).reorder(chance());
    let (floor, ceiling) = pick(rng, &[(0, 0), (0, 0), (0, 0), (1, 4), (2, 20), (0, 1)]);
    // Fewer frames than a sender has retries, where all of them are damaged.
    let until = if ceiling == 1 { 20 } else { pick(rng, &[10, 40, 200]) };
    faults.error_rate(floor, ceiling).until(until)
}

fn pick<T: Copy>(rng: &mut ChaCha8Rng, choices: &[T]) -> T {
    *choices.choose(rng).expect("there are choices")
}
