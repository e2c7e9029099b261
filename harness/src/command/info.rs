//! `shmlink info`.

use std::process::{Command, Stdio};
use std::{env, fs, thread};

use rustix::process::{Resource, getrlimit};
use shmlink::config::{Origin, SETTINGS, Settings, show_bytes};
use shmlink::job::{Environment, Launcher};
use shmlink::platform::Host;
use shmlink::platform::linux::{LinuxHost, Tether};
use shmlink::{Config, Endpoint, Rank, Tag};

use crate::console::say;
use crate::drive::fresh_job_name;
use crate::exit::{Exit, Trouble};

const OWNER: Rank = Rank(0);
const READER: Rank = Rank(1);
const PTRACE_SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";

/// Show every setting with its value and origin, and what this machine allows
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Makes this process the one that tries to read its parent.
    #[arg(long, hide = true)]
    job: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<Exit, Trouble> {
    if let Some(job) = &args.job {
        let mut endpoint = join_pair(job, READER)?;
        let can_read = endpoint.can_read_peer(OWNER);
        endpoint.send(OWNER, Tag(0), &[can_read.into()])?;
        return Ok(Exit::Passed);
    }
    let config = Config::new();
    let settings = config.resolve().map_err(Trouble::usage)?;
    let mut lines = vec![format!("shmlink {}\n", env!("CARGO_PKG_VERSION"))];
    lines.push(format!("{:<20} {:<8} {:<12} meaning", "setting", "value", "origin"));
    for setting in SETTINGS {
        let origin = match config.origin(setting) {
            Origin::Default => "default",
            Origin::Environment | Origin::Config => "environment",
        };
        let value = Some((setting.show)(&settings)).filter(|value| !value.is_empty());
        let value = value.as_deref().unwrap_or("(empty)");
        lines.push(format!("{:<20} {value:<8} {origin:<12} {}", setting.name, setting.meaning));
    }
    lines.push("\nthis machine".to_owned());
    lines.extend(machine(&settings).map(|(name, fact)| format!("{name:<20} {fact}")));
    say(lines.join("\n"));
    Ok(Exit::Passed)
}

fn machine(settings: &Settings) -> [(&'static str, String); 9] {
    let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let limit = |resource, show: fn(u64) -> String| {
        getrlimit(resource).current.map_or_else(|| "no limit".to_owned(), show)
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let endpoint = Endpoint::join(&fresh_job_name(), Rank(0), 1);
    let has_membarrier =
        || LinuxHost::new(None).is_ok_and(|host| host.with_membarrier().has_heavy_fence());
    let fences = match settings.membarrier.then(has_membarrier) {
        Some(true) => "yes: a rank that goes to sleep fences for its senders",
        Some(false) => "no: each send has a fence",
        None => "off: each send has a fence",
    };
    let copy = match try_single_copy() {
        Ok(true) => "yes".to_owned(),
        Ok(false) => without_single_copy(read(PTRACE_SCOPE).as_deref(), settings.ptracer),
        Err(error) => format!("unknown: {error}"),
    };
    let launcher = Launcher::choose(settings.bootstrap, &Environment::of_process());
    [
        ("kernel", read("/proc/sys/kernel/osrelease").unwrap_or_else(|| "unknown".to_owned())),
        ("cores", cores.to_string()),
        ("endpoints", endpoint.map_or_else(|error| format!("no: {error}"), |_| "yes".to_owned())),
        ("membarrier", fences.to_owned()),
        ("single copy", copy),
        ("open files", limit(Resource::Nofile, |count| count.to_string())),
        ("file size", limit(Resource::Fsize, show_bytes)),
        ("address space", limit(Resource::As, show_bytes)),
        ("launcher", launcher.name().to_owned()),
    ]
}

/// Says what would help, given Yama's `ptrace_scope` if the kernel has Yama.
fn without_single_copy(ptrace_scope: Option<&str>, has_ptracer: bool) -> String {
    let remedy = match ptrace_scope {
        Some("1") if !has_ptracer => {
            ". Yama's ptrace_scope is 1, and SHMLINK_PTRACER=on would allow it among the ranks of \
             one launcher"
        }
        Some("2" | "3") => {
            ". Yama's ptrace_scope is above 1, where the setting ptracer cannot help"
        }
        _ => "",
    };
    format!("no: one process may not read another, so large messages are copied twice{remedy}")
}

/// It is the child that reads, because a system may let a parent read its children and no others.
fn try_single_copy() -> Result<bool, Box<dyn std::error::Error>> {
    let (job, mut command) = (fresh_job_name(), Command::new(env::current_exe()?));
    command.args(["info", "--job", &job]).stderr(Stdio::null());
    let (mut child, _tether) = Tether::spawn(command, None)?;
    let answer = join_pair(&job, OWNER)?.recv(READER, Tag(0))?;
    child.wait()?;
    Ok(*answer == [1])
}

fn join_pair(job: &str, rank: Rank) -> Result<Endpoint, shmlink::Error> {
    let settings = [("reliable", "off"), ("add_procs_cutoff", "2"), ("join_timeout", "10s")];
    let config = settings
        .into_iter()
        .try_fold(Config::new(), |config, (name, value)| config.set(name, value))?;
    Endpoint::join_with(job, rank, 2, &config)
}

#[cfg(test)]
mod tests {
    use super::without_single_copy;

    #[test]
    fn the_setting_ptracer_is_suggested_only_where_it_would_help() {
        let suggests = |scope, is_on| without_single_copy(scope, is_on).contains("PTRACER=on");
        let scopes = [None, Some("0"), Some("1"), Some("2")];
        assert_eq!(scopes.map(|scope| suggests(scope, false)), [false, false, true, false]);
        assert!(!suggests(Some("1"), true));
    }
}
