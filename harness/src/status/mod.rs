//! `shmlink status`. It reads the ranks' status boards, and never touches a link or a socket.
//!
//! | file | job |
//! | --- | --- |
//! | `board` | what one endpoint says of itself |
//! | `find` | this user's boards, and the state of their processes |
//! | `job`, `scene` | the boards of one job, and of all, put together |
//! | `cycle` | ranks that wait for each other |
//! | `view`, `text`, `json` | what is printed |
//! | `lookout` | the same search, for a launcher |

mod board;
mod cycle;
mod find;
mod job;
mod json;
mod lookout;
mod scene;
mod text;
mod view;

use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use self::cycle::Stuck;
pub(crate) use self::lookout::Lookout;
use self::scene::Scene;
use self::view::View;
use crate::console::say;
use crate::exit::{Exit, Trouble};

/// How long ranks must stay in the same waits before they count as a cycle.
const STANDSTILL: Duration = Duration::from_millis(200);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// List this user's jobs, or show what each rank of one job is doing
#[derive(Debug, clap::Args)]
#[command(
    after_help = "With a JOB, the exit status is 1 if some of its ranks wait for each other \
                        in a cycle, and 3 if there is no such job."
)]
pub(crate) struct Args {
    /// The job's name, or the process id of one of its ranks or of its launcher
    job: Option<String>,
    /// Print one JSON object a line: for each job, or for each rank of JOB
    #[arg(long)]
    json: bool,
    /// Refresh until the job ends, and show rates
    #[arg(long)]
    watch: bool,
    /// The time between two refreshes
    #[arg(long, value_name = "TIME", default_value = "1s", requires = "watch", value_parser = interval)]
    interval: Duration,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let time = shmlink::config::parse_time(text).filter(|&time| time >= STANDSTILL);
    time.ok_or("it must be a time with its unit, such as 2s, and at least 200ms")
}

pub(crate) fn run(args: &Args) -> Result<Exit, Trouble> {
    let look = || find::processes().map(|pids| Scene::new(find::boards(pids)));
    let (wanted, mut earlier) = (args.job.as_deref(), look()?);
    let places = earlier.matching(wanted)?;
    if let Some(name) = wanted.filter(|_| places.is_empty()) {
        return Err(no_such_job(name));
    }
    // Only a second look tells a cycle from ranks that are about to wake each other.
    let has_rested = args.watch
        || Stuck::in_scene(&earlier, &earlier).nodes().any(|node| places.contains(&node.job));
    if has_rested {
        thread::sleep(STANDSTILL);
    }
    loop {
        let scene = look()?;
        let places = scene.matching(wanted)?;
        if let Some(name) = wanted.filter(|_| places.is_empty()) {
            return if args.watch { Ok(Exit::Passed) } else { Err(no_such_job(name)) };
        }
        let stuck = has_rested.then(|| Stuck::in_scene(&scene, &earlier));
        let view = |place: usize| View {
            scene: &scene,
            place,
            earlier: earlier.twin(&scene.jobs[place]).filter(|_| args.watch),
            cycle: stuck.as_ref().and_then(|stuck| stuck.cycle_of(place)),
        };
        let views = Vec::from_iter(places.into_iter().map(view));
        print(args, &views);
        if !args.watch {
            let has_cycle = wanted.is_some() && views.iter().any(|view| view.cycle.is_some());
            return Ok(if has_cycle { Exit::Broken } else { Exit::Passed });
        }
        thread::sleep(args.interval);
        earlier = scene;
    }
}

fn print(args: &Args, views: &[View<'_>]) {
    let lines: Vec<String> = match (args.json, &args.job) {
        (true, Some(_)) => views.iter().flat_map(json::ranks).collect(),
        (true, None) => views.iter().map(json::summary).collect(),
        (false, Some(_)) => views.iter().map(text::ranks).collect(),
        (false, None) => vec![text::summaries(views)],
    };
    let is_screen = args.watch && !args.json && io::stdout().is_terminal();
    if !lines.is_empty() {
        let between = if args.json { "\n" } else { "\n\n" };
        say(format_args!("{}{}", if is_screen { CLEAR_SCREEN } else { "" }, lines.join(between)));
    }
}

fn no_such_job(name: &str) -> Trouble {
    let name = text::quoted(name);
    Trouble::cannot(format_args!("this user has no job {name}; `shmlink status` lists the jobs"))
}
