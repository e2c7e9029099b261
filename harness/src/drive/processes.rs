//! A run on processes that this one starts. Each is this program again, and none can outlive it.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use shmlink::Rank;
use shmlink::platform::linux::Tether;

use super::rank::{self, Bulletin};
use super::watch::Watch;
use super::{Report, fresh_job_name};
use crate::check::{Kind, Violation};
use crate::journal::Mishap;
use crate::plan::Plan;
use crate::trace::What;

const STALL: Duration = Duration::from_millis(300);

enum News {
    Bulletin(Box<Bulletin>),
    /// The rank has been stopped for long enough.
    StallIsOver,
    /// Its output has ended.
    Silence,
}

struct Process {
    child: Child,
    _tether: Tether,
    is_reaped: bool,
}

impl Process {
    fn signal(&self, signal: Signal) {
        if !self.is_reaped {
            // Until it is reaped, even a process that has ended takes a signal.
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }

    fn reap(&mut self) -> String {
        self.is_reaped = true;
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.reap();
    }
}

pub(crate) fn run(plan: &Plan, keeps_events: bool) -> Report {
    let (job, mut watch, (sender, news)) = (fresh_job_name(), Watch::new(plan), mpsc::channel());
    let mut processes = Vec::new();
    for rank in (0..plan.ranks).map(Rank) {
        match start(plan, &job, rank, keeps_events, sender.clone()) {
            Ok(process) => processes.push(process),
            Err(error) => {
                let text = format!("rank {rank} cannot be started: {error}");
                watch.lose(rank, Violation::new(Kind::Refused, rank, text));
                return watch.report();
            }
        }
    }
    let mut is_stalled = false;
    while is_stalled || !watch.is_over() {
        let (rank, news) = news.recv().expect("this thread has a sender");
        let process = &mut processes[rank.0 as usize];
        match news {
            News::Bulletin(bulletin) => {
                let cue = bulletin.cue;
                watch.hear(rank, *bulletin);
                match cue {
                    Some(Mishap::Kill) => {
                        watch.record(rank, What::Killed);
                        process.signal(Signal::KILL);
                    }
                    Some(Mishap::Stall) => {
                        watch.record(rank, What::Stalled);
                        process.signal(Signal::STOP);
                        is_stalled = true;
                        let sender = sender.clone();
                        thread::spawn(move || {
                            thread::sleep(STALL);
                            sender.send((rank, News::StallIsOver))
                        });
                    }
                    None => {}
                }
            }
            News::StallIsOver => {
                watch.record(rank, What::Resumed);
                process.signal(Signal::CONT);
                is_stalled = false;
            }
            News::Silence => {
                let text = format!("rank {rank} ended in mid-run, with {}", process.reap());
                watch.lose(rank, Violation::new(Kind::Crash, rank, text));
            }
        }
    }
    watch.report()
}

fn start(
    plan: &Plan,
    job: &str,
    rank: Rank,
    keeps_events: bool,
    news: Sender<(Rank, News)>,
) -> io::Result<Process> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("run").args(plan.arguments()).args(["--job", job, "--as-rank", &rank.to_string()]);
    command.args(keeps_events.then_some("--record")).stdin(Stdio::null()).stdout(Stdio::piped());
    let (mut child, _tether) = Tether::spawn(command, None)?;
    let output = child.stdout.take().expect("it is piped");
    let process = Process { child, _tether, is_reaped: false };
    thread::Builder::new().spawn(move || listen(output, |heard| _ = news.send((rank, heard))))?;
    Ok(process)
}

fn listen(output: ChildStdout, tell: impl Fn(News)) {
    // A rank that is killed may leave half a line.
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_slice(&line).ok()).map(News::Bulletin).for_each(&tell);
    tell(News::Silence);
}

/// The other end of [`run`].
pub(crate) fn act_as_rank(plan: &Plan, job: &str, rank: Rank, keeps_events: bool) {
    rank::play(
        plan,
        rank::Place::on_one_machine(job, rank, plan.ranks),
        keeps_events,
        |bulletin| {
            let line = serde_json::to_string(&bulletin).expect("a bulletin is plain data") + "\n";
            // If the watcher is gone, this process is about to be killed.
            let _ = io::stdout().write_all(line.as_bytes());
        },
    );
}
