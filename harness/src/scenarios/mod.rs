//! The scenarios. Each is one function, generic over the platform, that every rank runs.
//!
//! To add one, write `fn play<P: Platform>(player: &mut Player<P>) -> Played` and give it a row in
//! [`SCENARIOS`]. The player's sends and receives are checked. For anything else, use
//! `player.endpoint` with `?`, and [`Player::expect`] for each result.

mod callbacks;
mod ending;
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
use crate::plan::{Plan, Request};

/// A row of the table.
#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) on_processes: fn(&mut Player<Linux>) -> Played,
    #[cfg(feature = "sim")]
    pub(crate) on_sim: fn(&mut Player<shmlink_model::Sim>) -> Played,
    /// Unless the user says otherwise.
    pub(crate) ranks: u32,
    pub(crate) min_ranks: u32,
    /// How many streams of messages so many ranks have. The default of `--messages` is a budget
    /// divided by this.
    pub(crate) pairs: fn(u64) -> u64,
    pub(crate) lengths: fn(&Plan) -> Lengths,
    pub(crate) tags: u32,
    /// Fills in what the user has left open, where the general defaults do not suit.
    pub(crate) draw: fn(Request, u64) -> Request,
    /// Whether it takes `--kill`. One that uses only the player's calls does.
    pub(crate) survives_a_kill: bool,
    pub(crate) kills_a_rank: bool,
    /// Whether the ranks wait for each other at the end, where they check for leaks and extras.
    pub(crate) ends_together: bool,
}

/// A row with the defaults, for a function that is generic over the platform.
macro_rules! scenario {
    ($name:literal, $play:path, $summary:literal) => {
        Scenario {
            name: $name,
            summary: $summary,
            on_processes: $play,
            #[cfg(feature = "sim")]
            on_sim: $play,
            ranks: 4,
            min_ranks: 1,
            pairs: |ranks| ranks * (ranks - 1),
            lengths: |plan| Lengths::Spread(plan.size.clone()),
            tags: 1,
            draw: |request, _| request,
            survives_a_kill: false,
            kills_a_rank: false,
            ends_together: true,
        }
    };
}

pub(crate) const SCENARIOS: &[Scenario] = &[
    Scenario {
        ranks: 2,
        pairs: |ranks| ranks,
        survives_a_kill: true,
        ..scenario!("ping-pong", patterns::ping_pong, "pairs of ranks answer each other")
    },
    Scenario {
        pairs: |ranks| ranks,
        survives_a_kill: true,
        ..scenario!("ring", patterns::ring, "each rank sends to the next")
    },
    Scenario {
        survives_a_kill: true,
        ..scenario!("all-to-all", patterns::all_to_all, "each rank sends to every other, in bursts")
    },
    Scenario {
        min_ranks: 2,
        pairs: |ranks| ranks - 1,
        survives_a_kill: true,
        ..scenario!("many-to-one", patterns::many_to_one, "rank 0 receives from any source")
    },
    Scenario {
        min_ranks: 2,
        pairs: |ranks| ranks - 1,
        survives_a_kill: true,
        ..scenario!(
            "one-to-many",
            patterns::one_to_many,
            "rank 0 sends to all, by copy and by loan"
        )
    },
    Scenario {
        min_ranks: 2,
        pairs: |ranks| ranks - 1,
        draw: patterns::with_little_credit,
        survives_a_kill: true,
        ..scenario!(
            "slow-receiver",
            patterns::slow_receiver,
            "rank 0 dawdles, and holds its senders back"
        )
    },
    Scenario {
        ranks: 2,
        lengths: |plan| Lengths::around_thresholds(&plan.size, &plan.resolved_settings()),
        survives_a_kill: true,
        ..scenario!(
            "mixed-sizes",
            patterns::all_to_all,
            "lengths at, below and above every threshold"
        )
    },
    Scenario {
        tags: 3,
        survives_a_kill: true,
        ..scenario!("random", random::play, "every way to send and to receive, with wildcards")
    },
    Scenario {
        min_ranks: 2,
        pairs: |ranks| 2 * (ranks - 1),
        survives_a_kill: true,
        ..scenario!(
            "request-reply",
            callbacks::request_reply,
            "rank 0 answers requests from a callback"
        )
    },
    Scenario {
        min_ranks: 2,
        pairs: |ranks| ranks - 1,
        draw: patterns::with_few_messages,
        ends_together: false,
        ..scenario!(
            "farewell",
            patterns::farewell,
            "senders exit straight after their last message"
        )
    },
    Scenario {
        min_ranks: 2,
        survives_a_kill: true,
        kills_a_rank: true,
        ..scenario!("death", patterns::all_to_all, "all-to-all, in which a rank is killed")
    },
    Scenario {
        draw: patterns::with_few_messages,
        ..scenario!(
            "collectives",
            jobs::collectives,
            "every collective call, in communicators that split"
        )
    },
    Scenario {
        min_ranks: 2,
        ..scenario!("two-jobs", jobs::two_jobs, "two halves meet as a parent and a child job do")
    },
    Scenario {
        min_ranks: 2,
        draw: patterns::with_few_messages,
        ..scenario!(
            "clients",
            jobs::clients,
            "ranks connect to rank 0 by name, leave, and come back"
        )
    },
    Scenario {
        draw: patterns::with_few_messages,
        ..scenario!("one-sided", one_sided::play, "puts, gets and atomics, with flags and a lock")
    },
    Scenario {
        on_processes: scribble::overwrite,
        min_ranks: 3,
        ends_together: false,
        ..scenario!(
            "scribble",
            scribble::cut,
            "all-to-all, while one link is overwritten (in the simulator: cut)"
        )
    },
    Scenario {
        min_ranks: 2,
        draw: swarm::draw,
        survives_a_kill: true,
        ..scenario!("swarm", random::play, "the seed draws a scenario, its geometry and its faults")
    },
];

impl Scenario {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        SCENARIOS.iter().find(|scenario| scenario.name == name)
    }

    /// One that fails in the simulator when `site` is weakened.
    pub(crate) fn that_needs(site: Site) -> &'static Self {
        let name = match site {
            Site::FarewellPublish | Site::FarewellRead => "farewell",
            Site::NapFence | Site::RingFence => "ping-pong",
            Site::PutFence | Site::GetFence | Site::QuietFence => "one-sided",
            _ => "all-to-all",
        };
        Self::named(name).expect("it is in the table")
    }
}
