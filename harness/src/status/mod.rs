//! `shmlink status`. It reads the ranks' status boards, and never touches a link or a socket.
//!
//! | file | job |
//! | --- | --- |
//! | `board` | what one endpoint says of itself |
//! | `find` | this user's boards, and the state of their processes |
//! | `job` | the boards of one job, put together |
//! | `cycle` | ranks that wait for each other |
//! | `text`, `json` | what is printed |

mod board;
mod cycle;
mod find;
mod job;
mod json;
mod text;

use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use self::cycle::Cycle;
use self::job::Job;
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
    /// The job's name, or the process id of one of its ranks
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

/// A job, and what comparing it with an earlier look has shown.
struct View<'a> {
    job: &'a Job,
    /// The earlier look, if rates are wanted.
    earlier: Option<&'a Job>,
    cycle: Option<Cycle>,
}

pub(crate) fn run(args: &Args) -> Result<Exit, Trouble> {
    let look = || Job::matching(args.job.as_deref());
    let mut earlier = look()?;
    if let Some(name) = args.job.as_ref().filter(|_| earlier.is_empty()) {
        return Err(no_such_job(name));
    }
    // Only a second look tells a cycle from ranks that are about to wake each other.
    if args.watch || earlier.iter().any(|job| Cycle::of(job, job).is_some()) {
        thread::sleep(STANDSTILL);
    }
    loop {
        let jobs = look()?;
        if let Some(name) = args.job.as_ref().filter(|_| jobs.is_empty()) {
            return if args.watch { Ok(Exit::Passed) } else { Err(no_such_job(name)) };
        }
        let views: Vec<_> = jobs.iter().map(|job| view(job, &earlier, args.watch)).collect();
        print(args, &views);
        if !args.watch {
            let has_cycle = args.job.is_some() && views.iter().any(|view| view.cycle.is_some());
            return Ok(if has_cycle { Exit::Broken } else { Exit::Passed });
        }
        thread::sleep(args.interval);
        earlier = jobs;
    }
}

fn view<'a>(job: &'a Job, before: &'a [Job], has_rates: bool) -> View<'a> {
    let earlier = before.iter().find(|other| other.is_same(job));
    let cycle = earlier.filter(|earlier| job.seen_at - earlier.seen_at >= STANDSTILL);
    let cycle = cycle.and_then(|earlier| Cycle::of(job, earlier));
    View { job, earlier: earlier.filter(|_| has_rates), cycle }
}

fn print(args: &Args, views: &[View<'_>]) {
    let lines: Vec<String> = match (args.json, &args.job) {
        (true, Some(_)) => {
            views.iter().flat_map(|it| json::ranks(it.job, it.earlier, it.cycle.as_ref())).collect()
        }
        (true, None) => views.iter().map(|it| json::summary(it.job, it.cycle.as_ref())).collect(),
        (false, Some(_)) => {
            views.iter().map(|it| text::ranks(it.job, it.earlier, it.cycle.as_ref())).collect()
        }
        (false, None) => vec![text::summaries(views.iter().map(|it| (it.job, it.cycle.as_ref())))],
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
