//! The scenarios. Each is one function, generic over the platform, that every rank runs.
//!
//! To add one, write `fn play<P: Platform>(player: &mut Player<P>) -> Played` and give it a row in
//! [`SCENARIOS`]. The player's sends and receives are checked. For anything else, use
//! `player.endpoint` with `?`, and [`Player::expect`] for each result.

mod callbacks;
mod ending;
mod every_call;
mod jobs;
mod one_sided;
mod patterns;
mod player;
mod random;
mod scribble;
mod swarm;

use shmlink::Linux;
use shmlink::platform::Site;

pub(crate) use ending::perform;
pub(crate) use player::{Played, Player, SendBy};

use crate::check::Lengths;
pub(crate) use crate::plan::Scenario;

/// What every rank runs.
pub(crate) type Play<P> = fn(&mut Player<P>) -> Played;

/// A scenario, and its function on each platform.
pub(crate) struct Row {
    pub(crate) scenario: Scenario,
    pub(crate) on_processes: Play<Linux>,
    #[cfg(feature = "sim")]
    pub(crate) on_sim: Play<shmlink_model::Sim>,
    #[cfg(feature = "sim")]
    pub(crate) on_shuttle: Play<shmlink_model::Shuttle>,
}

/// The row of a function that is generic over the platform.
macro_rules! row {
    ($play:path, $scenario:expr) => {
        Row {
            scenario: $scenario,
            on_processes: $play,
            #[cfg(feature = "sim")]
            on_sim: $play,
            #[cfg(feature = "sim")]
            on_shuttle: $play,
        }
    };
}

const SCENARIOS: &[Row] = &[
    row!(
        patterns::ping_pong,
        Scenario {
            ranks: 2,
            pairs: |ranks| ranks,
            survives_a_kill: true,
            ..Scenario::usual("ping-pong", "pairs of ranks answer each other")
        }
    ),
    row!(
        patterns::ring,
        Scenario {
            pairs: |ranks| ranks,
            survives_a_kill: true,
            ..Scenario::usual("ring", "each rank sends to the next")
        }
    ),
    row!(
        patterns::all_to_all,
        Scenario {
            survives_a_kill: true,
            ..Scenario::usual("all-to-all", "each rank sends to every other, in bursts")
        }
    ),
    row!(
        patterns::many_to_one,
        Scenario {
            min_ranks: 2,
            pairs: |ranks| ranks - 1,
            survives_a_kill: true,
            ..Scenario::usual("many-to-one", "rank 0 receives from any source")
        }
    ),
    row!(
        patterns::one_to_many,
        Scenario {
            min_ranks: 2,
            pairs: |ranks| ranks - 1,
            survives_a_kill: true,
            ..Scenario::usual("one-to-many", "rank 0 sends to all, by copy and by loan")
        }
    ),
    row!(
        patterns::slow_receiver,
        Scenario {
            min_ranks: 2,
            pairs: |ranks| ranks - 1,
            draw: patterns::with_little_credit,
            survives_a_kill: true,
            ..Scenario::usual("slow-receiver", "rank 0 dawdles, and holds its senders back")
        }
    ),
    row!(
        patterns::all_to_all,
        Scenario {
            ranks: 2,
            lengths: |plan| Lengths::around_thresholds(&plan.size, &plan.resolved_settings()),
            survives_a_kill: true,
            ..Scenario::usual("mixed-sizes", "lengths at, below and above every threshold")
        }
    ),
    row!(
        patterns::ping_pong,
        Scenario {
            ranks: 2,
            pairs: |ranks| ranks,
            draw: patterns::with_impatient_senders,
            survives_a_kill: true,
            ..Scenario::usual("recall", "senders recall long messages as receivers claim them")
        }
    ),
    row!(
        random::play,
        Scenario {
            tags: 3,
            survives_a_kill: true,
            ..Scenario::usual("random", "every way to send and to receive, with wildcards")
        }
    ),
    row!(
        callbacks::request_reply,
        Scenario {
            min_ranks: 2,
            pairs: |ranks| 2 * (ranks - 1),
            survives_a_kill: true,
            ..Scenario::usual("request-reply", "rank 0 answers requests from a callback")
        }
    ),
    row!(
        patterns::farewell,
        Scenario {
            min_ranks: 2,
            pairs: |ranks| ranks - 1,
            draw: patterns::with_few_messages,
            ends_together: false,
            ..Scenario::usual("farewell", "senders exit straight after their last message")
        }
    ),
    row!(
        patterns::all_to_all,
        Scenario {
            min_ranks: 2,
            survives_a_kill: true,
            kills_a_rank: true,
            ..Scenario::usual("death", "all-to-all, in which a rank is killed")
        }
    ),
    row!(
        jobs::collectives,
        Scenario {
            draw: patterns::with_few_messages,
            ..Scenario::usual("collectives", "every collective call, in communicators that split")
        }
    ),
    row!(
        jobs::broadcasts,
        Scenario::usual("broadcasts", "rank 0 broadcasts, and runs ahead of its readers")
    ),
    row!(
        jobs::two_jobs,
        Scenario {
            min_ranks: 2,
            ..Scenario::usual("two-jobs", "two halves meet as a parent and a child job do")
        }
    ),
    row!(
        jobs::clients,
        Scenario {
            min_ranks: 2,
            draw: patterns::with_few_messages,
            ..Scenario::usual("clients", "ranks connect to rank 0 by name, leave, and come back")
        }
    ),
    row!(
        one_sided::play,
        Scenario {
            draw: patterns::with_few_messages,
            ..Scenario::usual("one-sided", "puts, gets and atomics, with flags and a lock")
        }
    ),
    Row {
        on_processes: scribble::overwrite,
        ..row!(
            scribble::cut,
            Scenario {
                min_ranks: 3,
                ends_together: false,
                ..Scenario::usual(
                    "scribble",
                    "all-to-all, while one link is overwritten (under a checker: cut)"
                )
            }
        )
    },
    row!(
        random::play,
        Scenario {
            min_ranks: 2,
            draw: |request, seed| swarm::draw(request, seed, Scenario::named),
            survives_a_kill: true,
            ..Scenario::usual("swarm", "the seed draws a scenario, its geometry and its faults")
        }
    ),
];

pub(crate) fn row_of(scenario: &Scenario) -> &'static Row {
    SCENARIOS.iter().find(|row| row.scenario.name == scenario.name).expect("it is in the table")
}

impl Scenario {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        SCENARIOS.iter().map(|row| &row.scenario)
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|scenario| scenario.name == name)
    }

    /// One that fails in the simulator when `site` is weakened.
    pub(crate) fn that_needs(site: Site) -> &'static Self {
        let name = match site {
            Site::FarewellPublish | Site::FarewellRead => "farewell",
            Site::NapFence | Site::RingFence => "ping-pong",
            Site::ClaimFence => "recall",
            Site::PutFence | Site::GetFence | Site::QuietFence => "one-sided",
            Site::PostPublish | Site::PostPoll | Site::CursorPublish | Site::CursorRead => {
                "broadcasts"
            }
            _ => "all-to-all",
        };
        Self::named(name).expect("it is in the table")
    }
}
