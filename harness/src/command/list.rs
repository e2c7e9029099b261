//! `shmlink list`.

use shmlink::platform::Site;

use crate::console::say;
use crate::exit::Exit;
use crate::scenarios::Scenario;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum What {
    /// Each with what it does
    #[value(alias = "scenario")]
    Scenarios,
    /// Each with a scenario that fails without its ordering, and the reason for it
    #[value(alias = "site")]
    Sites,
}

pub(super) fn run(what: What) -> Exit {
    let lines: Vec<_> = match what {
        What::Scenarios => {
            Scenario::all().map(|s| format!("{:<17} {}", s.name, s.summary)).collect()
        }
        What::Sites => Site::ordered().map(describe).collect(),
    };
    say(lines.join("\n"));
    Exit::Passed
}

fn describe(site: Site) -> String {
    let (scenario, ordering) = (Scenario::that_needs(site).name, format!("{:?}", site.ordering()));
    format!("{site:<17} {scenario:<12} {ordering:<8} {}", site.reason())
}
