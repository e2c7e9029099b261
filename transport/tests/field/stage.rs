//! Runs the ranks of a test as processes.
//!
//! A test begins with [`Stage::new`], which takes the program of its ranks. To start one, the stage
//! runs the same test in a new process, where `Stage::new` runs that program and exits. The test and
//! each rank can exchange lines over a socket, which is the rank's standard input.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::{env, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use shmlink::{Endpoint, Error, Rank};

use crate::{DEADLINE, eventually, gauges};

const RANK: &str = "SHMLINK_TEST_RANK";
const JOB: &str = "SHMLINK_TEST_JOB";

/// A test's means of starting ranks.
#[derive(Clone)]
pub struct Stage {
    test: String,
    /// A name that no other test uses.
    pub job: String,
    settings: Vec<(String, String)>,
    wrapper: Vec<String>,
}

/// A rank, as it sees itself.
pub struct Role {
    pub rank: Rank,
    pub job: String,
    line: Line,
}

/// A rank, as the test sees it. It is killed when this is dropped.
pub struct Process {
    child: Child,
    line: Line,
}

pub struct Line(BufReader<UnixStream>);

impl Stage {
    pub fn new(program: impl FnOnce(&mut Role) -> Result<(), Error>) -> Self {
        let Ok(rank) = env::var(RANK) else {
            return Self::of(format!("{} {}", process::id(), test_name()));
        };
        set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
        let socket = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
        let (rank, job) = (Rank(rank.parse().unwrap()), env::var(JOB).unwrap());
        let mut role = Role { rank, job, line: Line::new(socket.into()) };
        program(&mut role).unwrap_or_else(|error| panic!("rank {rank}: {error}"));
        process::exit(0)
    }

    fn of(job: String) -> Self {
        Self { test: test_name(), job, settings: Vec::new(), wrapper: Vec::new() }
    }

    /// Gives every rank a setting, through its environment.
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.settings.push((format!("SHMLINK_{}", name.to_uppercase()), value.to_string()));
        self
    }

    /// Starts every rank through this command.
    pub fn under(self, wrapper: &[&str]) -> Self {
        Self { wrapper: wrapper.iter().map(|&word| word.to_owned()).collect(), ..self }
    }

    pub fn start(&self, rank: u32) -> Process {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let itself = env::current_exe().unwrap().into_os_string();
        let mut words = self.wrapper.iter().map(Into::into).chain([itself]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args([&self.test, "--exact", "--include-ignored", "--nocapture"]);
        command.envs(self.settings.clone()).env(RANK, rank.to_string()).env(JOB, &self.job);
        let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Process { child, line: Line::new(ours) }
    }

    pub fn start_all(&self, size: u32) -> Vec<Process> {
        (0..size).map(|rank| self.start(rank)).collect()
    }

    /// Runs a job to its end.
    pub fn run(&self, size: u32) {
        self.start_all(size).into_iter().for_each(Process::succeeds);
    }
}

/// The test harness names each test's thread after it.
fn test_name() -> String {
    thread::current().name().unwrap().to_owned()
}

impl Role {
    pub fn join(&self, size: u32) -> Result<Endpoint, Error> {
        Endpoint::join(&self.job, self.rank, size)
    }

    /// The other one of two ranks.
    pub fn other(&self) -> Rank {
        Rank(1 - self.rank.0)
    }

    /// For a rank that starts ranks of its own. They get its settings.
    pub fn stage(&self) -> Stage {
        Stage::of(self.job.clone())
    }

    pub fn say(&mut self, line: impl Display) {
        self.line.say(line);
    }

    pub fn hear(&mut self) -> String {
        self.line.hear()
    }

    /// For another thread to speak on.
    pub fn clone_line(&self) -> Line {
        Line::new(self.line.0.get_ref().try_clone().unwrap())
    }

    /// Waits until the test has dropped this rank, and takes no line meanwhile.
    pub fn linger(&self) {
        let mut hang_up = [PollFd::new(self.line.0.get_ref(), PollFlags::RDHUP)];
        poll(&mut hang_up, None).unwrap();
    }

    /// Says `line`, and waits for any answer.
    pub fn pause_at(&mut self, line: &str) {
        self.say(line);
        self.hear();
    }

    /// Goes on as another user, with no privileges. This needs root.
    pub fn become_user(&self, id: u32) {
        // SAFETY: these calls take no pointer but a null one, for a list of no groups.
        let results =
            unsafe { [libc::setgroups(0, std::ptr::null()), libc::setgid(id), libc::setuid(id)] };
        assert_eq!(results, [0; 3], "only root can become another user");
        // The change of user has undone these two, which an ordinary process has.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::Dumpable)
            .unwrap();
        set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn say(&mut self, line: impl Display) {
        self.line.say(line);
    }

    #[track_caller]
    pub fn hear(&mut self) -> String {
        self.line.hear()
    }

    #[track_caller]
    pub fn says(&mut self, line: &str) {
        assert_eq!(self.hear(), line);
    }

    /// Prints all that it says, until it has ended.
    pub fn reports(&mut self) {
        (&mut self.line.0).lines().for_each(|line| println!("{}", line.expect("the rank hangs")));
    }

    /// Waits until it has said `line`, and has then gone to sleep.
    #[track_caller]
    pub fn blocks_at(&mut self, line: &str) {
        self.says(line);
        eventually("it sleeps", || gauges::is_in_state(self.id(), 'S'));
    }

    pub fn stop(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
        eventually("it is stopped", || gauges::is_in_state(self.id(), 'T'));
    }

    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    /// `kill -9`, of a process that must not have ended by itself.
    #[track_caller]
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        assert_eq!(self.child.wait().unwrap().signal(), Some(libc::SIGKILL));
    }

    #[track_caller]
    pub fn succeeds(mut self) {
        let status = exit_of(&mut self.child);
        assert!(status.success(), "a rank failed: {status}");
    }
}

/// Waits for `child`, but not beyond the deadline.
pub fn exit_of(child: &mut Child) -> ExitStatus {
    eventually("the process has ended", || child.try_wait().unwrap().is_some());
    child.wait().unwrap()
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Line {
    fn new(socket: UnixStream) -> Self {
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn say(&mut self, line: impl Display) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    fn hear(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("the other end hangs");
        line.strip_suffix('\n').expect("the other end has ended").to_owned()
    }
}
