//! The sockets of one run. Reports are read as they come, and heard round by round, so that the
//! judge never sees which rank was the faster.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::Pid;
use shmlink::platform::linux::trusted_peer;
use shmlink_judge::Judge;
use shmlink_judge::finding::Rank;
use shmlink_judge::protocol::{Hello, Report, Welcome};
use shmlink_judge::wire::{self, Decoder};

use super::debugger::Debugger;
use super::options::Options;
use super::progress::Progress;

#[derive(Default)]
struct Member {
    socket: Option<UnixStream>,
    unread: Decoder,
    unheard: Vec<Report>,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Absent,
    Running,
    Waiting,
    Finalized,
    /// It has made its last report.
    Stopped,
}

pub(super) struct Ranks<'a> {
    options: &'a Options,
    listener: UnixListener,
    /// That of the socket.
    pub(super) name: String,
    members: Vec<Member>,
    /// The first that has gone without finalizing.
    pub(super) lost: Option<Rank>,
    pub(super) debugger: Option<Debugger>,
}

impl<'a> Ranks<'a> {
    pub(super) fn listen(options: &'a Options, count: usize) -> io::Result<Self> {
        // The kernel chooses a name that is free.
        let listener = UnixListener::bind_addr(&SocketAddr::from_pathname("")?)?;
        let address = listener.local_addr()?;
        let name = String::from_utf8_lossy(address.as_abstract_name().unwrap_or_default()).into();
        let members = (0..count).map(|_| Member::default()).collect();
        Ok(Self { options, listener, name, members, lost: None, debugger: None })
    }

    /// Serves the ranks until the judge stops the run, or until `launcher` is readable and they
    /// have said all.
    pub(super) fn serve(
        &mut self,
        judge: &mut Judge,
        launcher: BorrowedFd,
        progress: &Progress,
    ) -> io::Result<()> {
        let mut has_ended = false;
        while !judge.has_stopped() {
            let ready = self.wait((!has_ended).then_some(launcher))?;
            let (is_quiet, is_over) = (ready.is_empty(), has_ended && ready.is_empty());
            for source in ready {
                match source {
                    Source::Launcher => has_ended = true,
                    Source::Listener => self.admit()?,
                    Source::Rank(index) => self.read(index)?,
                }
            }
            let is_round_over = self.all(|it| !matches!(it, State::Absent | State::Running));
            // A rank that has stopped at a fault waits for the round, so that the same one is blamed
            // in every run, but not for a rank that computes without end.
            if is_round_over || is_over || is_quiet && !self.all(|it| it != State::Stopped) {
                for (rank, member) in (0..).map(Rank).zip(&mut self.members) {
                    member.unheard.drain(..).for_each(|report| judge.hear(rank, report));
                }
            }
            if is_over {
                break;
            }
            if is_round_over && self.lost.is_none() {
                self.answer(judge);
            }
            let mut states = (0..).map(Rank).zip(&self.members);
            let is_busy =
                |(_, it): &(Rank, &Member)| matches!(it.state, State::Absent | State::Running);
            progress.tick(judge.steps(), states.find(is_busy).map(|(rank, _)| rank));
        }
        Ok(())
    }

    pub(super) fn have_finalized(&self) -> bool {
        self.all(|state| state == State::Finalized)
    }

    pub(super) fn are_absent(&self) -> bool {
        self.all(|state| state == State::Absent)
    }

    fn all(&self, has: impl Fn(State) -> bool) -> bool {
        self.members.iter().all(|member| has(member.state))
    }

    /// For at most a second, so that progress is shown. Without a launcher to wait for, it only looks.
    fn wait(&self, launcher: Option<BorrowedFd>) -> io::Result<Vec<Source>> {
        let sockets = self.members.iter().enumerate();
        let sockets =
            sockets.filter_map(|(at, it)| Some((Source::Rank(at), it.socket.as_ref()?.as_fd())));
        let others =
            launcher.map(|it| [(Source::Listener, self.listener.as_fd()), (Source::Launcher, it)]);
        let (sources, files): (Vec<_>, Vec<_>) =
            sockets.chain(others.into_iter().flatten()).unzip();
        let mut events = Vec::from_iter(files.iter().map(|file| PollFd::new(file, PollFlags::IN)));
        let timeout = Timespec { tv_sec: launcher.is_some().into(), tv_nsec: 0 };
        retry_on_intr(|| poll(&mut events, Some(&timeout)))?;
        let ready =
            sources.into_iter().zip(events).filter(|(_, event)| !event.revents().is_empty());
        Ok(ready.map(|(source, _)| source).collect())
    }

    fn admit(&mut self) -> io::Result<()> {
        let (mut socket, _) = self.listener.accept()?;
        // Every rank descends from this process, and so has an id here.
        let peer = trusted_peer(&socket).map_err(io::Error::other)?.and_then(Pid::from_raw);
        let (Some(pid), mut unread) = (peer, Decoder::default()) else { return Ok(()) };
        let Hello { rank } = loop {
            if !unread.fill(&socket)? {
                return Ok(());
            }
            if let Some(hello) = unread.take()? {
                break hello;
            }
        };
        let member = self.members.get_mut(rank.index()).filter(|it| it.state == State::Absent);
        let member = member
            .ok_or_else(|| io::Error::other(format!("{rank} starts a second MPI program")))?;
        let debugger =
            (self.options.gdb == Some(rank.0)).then(|| Debugger::attach(pid)).transpose()?;
        let (ignored, id) = (self.options.ignore.clone(), debugger.as_ref().map(Debugger::id));
        send(&mut socket, &Welcome { ignored, is_strict: self.options.strict, debugger: id });
        *member =
            Member { socket: Some(socket), unread, unheard: Vec::new(), state: State::Running };
        self.debugger = debugger.or(self.debugger.take());
        Ok(())
    }

    fn read(&mut self, index: usize) -> io::Result<()> {
        let Member { socket: Some(socket), unread, unheard, state } = &mut self.members[index]
        else {
            return Ok(());
        };
        let goes_on = unread.fill(socket)?;
        while let Some(report) = unread.take::<Report>()? {
            match report {
                _ if report.is_last() || *state == State::Stopped => *state = State::Stopped,
                Report::Wait(_) => *state = State::Waiting,
                Report::Finalized => *state = State::Finalized,
                Report::Abort(_) => self.lost = Some(Rank(index as u32)),
                _ => {}
            }
            unheard.push(report);
        }
        if !goes_on {
            self.lost = self.lost.or((*state != State::Finalized).then_some(Rank(index as u32)));
            self.members[index].socket = None;
        }
        Ok(())
    }

    fn answer(&mut self, judge: &mut Judge) {
        for (rank, answer) in judge.answer() {
            let member = &mut self.members[rank.index()];
            member.state = State::Running;
            member.socket.iter_mut().for_each(|socket| send(socket, &answer));
        }
    }
}

enum Source {
    Launcher,
    Listener,
    Rank(usize),
}

/// If the rank has died, the next read says so.
fn send(socket: &mut UnixStream, value: &impl serde::Serialize) {
    let mut bytes = Vec::new();
    wire::encode(value, &mut bytes);
    _ = socket.write_all(&bytes);
}
