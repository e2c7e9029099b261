//! One run of the job, from its launcher's start to its verdict.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, io};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use shmlink_judge::choice::Schedule;
use shmlink_judge::finding::{Finding, Kind, Part};
use shmlink_judge::{Judge, Record, Stop, wire};

use super::capture::Capture;
use super::input::Input;
use super::options::Options;
use super::progress::Progress;
use super::ranks::Ranks;
use super::words;
use crate::console::{Stream, warn};
use crate::launch::supervisor::TIMED_OUT;

/// What all runs have in common.
pub(super) struct Job<'a> {
    pub(super) options: &'a Options,
    pub(super) progress: Progress,
    ranks: usize,
    has_timeout: bool,
    input: Arc<Input>,
}

/// A run that is over.
pub(super) struct Trial {
    pub(super) schedule: Schedule,
    /// A failure of the program's own is in its `stop`, as a crash.
    pub(super) record: Record,
    pub(super) output: Capture,
    pub(super) status: Option<i32>,
}

impl<'a> Job<'a> {
    pub(super) fn new(options: &'a Options, ranks: usize, has_timeout: bool) -> Self {
        let progress = Progress::new(options.gdb.is_none());
        Self { options, progress, ranks, has_timeout, input: Arc::default() }
    }

    pub(super) fn run(&self, schedule: Schedule) -> io::Result<Trial> {
        let options = self.options;
        let mut ranks = Ranks::listen(options, self.ranks)?;
        let output = Capture::new(options.compare_output || !Stream::are_one())?;
        let mut launcher = self.launch(&ranks.name, &output)?;
        let pidfd = pidfd_open(Pid::from_child(&launcher), PidfdFlags::empty())?;
        let mut judge = Judge::new(self.ranks, schedule.clone(), options.ignore.clone());
        let served = ranks.serve(&mut judge, pidfd.as_fd(), &self.progress);
        let is_running = judge.has_stopped() || served.is_err();
        if ranks.have_finalized() {
            judge.conclude();
        }
        let mut record = judge.into_record();
        if let Some(debugger) = ranks.debugger.take() {
            if let Some(Stop::Found(finding)) = &record.stop {
                warn(words::explain(finding));
            }
            debugger.hand_over(is_running)?;
        }
        if is_running {
            _ = pidfd_send_signal(&pidfd, Signal::TERM);
        }
        let status = launcher.wait()?.code();
        self.progress.count_run();
        let last_words = if status == Some(0) { None } else { output.take_last_words()? };
        let failure =
            (status != Some(0)).then(|| last_words.unwrap_or("the job has failed".into()));
        record.stop = record.stop.take().or_else(|| match served {
            Err(error) => Some(Stop::Refused(error.to_string(), Vec::new())),
            Ok(()) => self.judge_ending(&ranks, &record, status, failure),
        });
        Ok(Trial { schedule, record, output, status })
    }

    fn launch(&self, socket: &str, output: &Capture) -> io::Result<Child> {
        let mut command = Command::new(env::current_exe()?);
        // It ends with this process, and must not hear the terminal's signals a second time.
        command.args(env::args_os().skip(1)).env(wire::SOCKET, socket).process_group(0);
        if self.options.gdb.is_some() {
            return command.stdin(Stdio::null()).spawn();
        }
        let (out, err) = output.streams()?;
        let mut launcher = command.stdin(Input::stdio()).stdout(out).stderr(err).spawn()?;
        launcher.stdin.take().map_or(Ok(()), |stdin| self.input.feed(stdin))?;
        Ok(launcher)
    }

    /// For a job that has ended by itself. `failure` is how the launcher says that it has failed.
    fn judge_ending(
        &self,
        ranks: &Ranks,
        record: &Record,
        status: Option<i32>,
        failure: Option<String>,
    ) -> Option<Stop> {
        let refused = |why| Some(Stop::Refused(why, Vec::new()));
        match failure {
            Some(why) if self.has_timeout && status == Some(TIMED_OUT.into()) => refused(why),
            Some(why) if ranks.are_absent() => {
                refused(format!("{why}, and no rank has started MPI"))
            }
            Some(text) => {
                let last_call = ranks.lost.and_then(|rank| record.last_calls[rank.index()].clone());
                let parts = last_call.map(|call| Part { verb: "has last called".to_owned(), call });
                Some(Stop::Found(Finding { kind: Kind::Crash, text, parts: Vec::from_iter(parts) }))
            }
            None if ranks.have_finalized() => None,
            None => refused("not every rank has started and finalized shmlink's MPI".to_owned()),
        }
    }
}

impl Trial {
    pub(super) fn finding(&self) -> Option<&Finding> {
        match &self.record.stop {
            Some(Stop::Found(finding)) => Some(finding),
            _ => None,
        }
    }
}
