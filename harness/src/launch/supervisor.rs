//! The event loop, and when the job ends.
//!
//! One failure makes others: peers find the rank gone, and may well exit before it does. The blame
//! therefore goes to the failed rank that *left* first, by finalizing, hanging up or ending. An
//! endpoint leaves the launcher before it leaves its peers, so that order is the true one. A process
//! that dies closes its descriptors in any order, so it counts as having left once it is exiting.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::process::Signal;
use shmlink::job::pmi::MAX_LINE_BYTES;

use super::descriptors::make_room;
use super::finish::{Interruption, finish};
use super::output::{Labels, Output};
use super::process::{Ending, Place, Process};
use super::program::{self, Program, Variable};
use super::server::{Action, Id, Server};
use super::signals::{self, Signals};
use super::starter::Starter;
use crate::exit::Exit;
use crate::status::Lookout;

/// In epoll. Rank `id` has `2 * id` for its socket, and the next for its end.
const SIGNALS: u64 = u64::MAX;

/// `ETIMEDOUT`, with which Open MPI's launcher ends too.
pub(super) const TIMED_OUT: u8 = 110;

#[derive(Default)]
pub(super) struct Policy {
    pub(super) keep_going: bool,
    /// The processors that the ranks are pinned to, in turn.
    pub(super) cpus: Vec<Vec<usize>>,
    /// Every rank gets them, also one that is spawned.
    pub(super) variables: Vec<Variable>,
    pub(super) labels: Labels,
    pub(super) timeout: Option<Duration>,
    pub(super) grace: Duration,
}

struct Rank {
    /// Such as `rank 3 of job 1`.
    label: String,
    process: Process,
    socket: Option<UnixStream>,
    unread: Vec<u8>,
    /// How many ranks had left before it did.
    left: Option<usize>,
    session: Session,
    /// The launcher has signalled it because of another rank, so its end is no failure of its own.
    is_doomed: bool,
}

/// How far a rank has come with PMI.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Session {
    None,
    Open,
    Finalized,
}

struct Failure {
    left: usize,
    status: u8,
    text: String,
}

pub(super) struct Supervisor {
    policy: Rc<Policy>,
    epoll: OwnedFd,
    signals: Signals,
    output: Output,
    starter: Starter,
    server: Server,
    ranks: BTreeMap<Id, Rank>,
    started: usize,
    departures: usize,
    failure: Option<Failure>,
    /// A rank has failed after it finalized. The others have until then to finalize too.
    finalize_by: Option<Instant>,
    kill_at: Option<Instant>,
    time_out_at: Option<Instant>,
    /// The ranks that were exiting when the latest events came have their places in the order.
    knows_the_dying: bool,
    lookout: Lookout,
    interruption: Option<Interruption>,
}

impl Supervisor {
    /// One that expects to start `ranks` ranks at first.
    pub(super) fn new(policy: Policy, ranks: u64) -> io::Result<Self> {
        make_room(ranks)?;
        let supervisor = Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            signals: signals::catch()?,
            output: Output::new(policy.labels)?,
            starter: Starter::new(ranks)?,
            server: Server::default(),
            ranks: BTreeMap::new(),
            started: 0,
            departures: 0,
            failure: None,
            finalize_by: None,
            kill_at: None,
            knows_the_dying: false,
            lookout: Lookout::new(),
            interruption: None,
            time_out_at: policy.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            policy: Rc::new(policy),
        };
        supervisor.watch(supervisor.signals.get_read(), SIGNALS)?;
        Ok(supervisor)
    }

    /// Gives the launcher's exit status.
    pub(super) fn run(mut self, programs: &[Program]) -> io::Result<u8> {
        let (status, last_words) = match self.start_job(programs, Vec::new()) {
            Err(error) => (status_of_failed_start(&error), Some(error.to_string())),
            Ok(()) => match self.supervise().map(|()| self.failure) {
                Err(error) => (Exit::NoVerdict as u8, Some(error.to_string())),
                Ok(None) => (0, None),
                Ok(Some(first)) => (first.status, (!self.policy.keep_going).then_some(first.text)),
            },
        };
        // This kills the ranks that an error has left.
        drop(self.ranks);
        finish(self.output.close(last_words.as_deref()), self.signals, self.interruption, status)
    }

    /// Serves the ranks until all have ended.
    fn supervise(&mut self) -> io::Result<()> {
        while !self.ranks.is_empty() {
            self.knows_the_dying = false;
            for event in self.wait()? {
                match (event, (event / 2) as Id) {
                    (SIGNALS, _) => self.pass_on_signals(),
                    (_, id) if event % 2 == 0 => _ = self.hear(id),
                    (_, id) => self.reap(id)?,
                }
                self.reply();
            }
            let now = Instant::now();
            if self.finalize_by.take_if(|by| *by <= now).is_some()
                && self.ranks.values().any(|rank| rank.session != Session::Finalized)
            {
                self.end_job();
            }
            if self.time_out_at.take_if(|at| *at <= now).is_some() && self.kill_at.is_none() {
                let text = "the job has reached its time limit".to_owned();
                self.record(Failure { left: 0, status: TIMED_OUT, text });
                self.end_job();
            }
            if self.kill_at.take_if(|at| *at <= now).is_some() {
                self.kill_all();
            }
            if let Some(deadlock) = self.lookout.look(now) {
                self.output.complain(deadlock);
            }
        }
        Ok(())
    }

    fn watch(&self, source: impl AsFd, event: u64) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, source, EventData::new_u64(event), EventFlags::IN)?)
    }

    /// Events come in the order in which they happened.
    fn wait(&self) -> io::Result<Vec<u64>> {
        let due = [self.finalize_by, self.kill_at, self.time_out_at, self.lookout.due()];
        let due = due.into_iter().flatten().min();
        let left = due.map(|at| at.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        match epoll::wait(&self.epoll, &mut [MaybeUninit::uninit(); 256], left.as_ref()) {
            Ok((events, _)) => Ok(events.iter().map(|event| event.data.u64()).collect()),
            Err(Errno::INTR) => Ok(Vec::new()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Starts all of a job's ranks, or leaves none.
    fn start_job(&mut self, programs: &[Program], values: Vec<(String, String)>) -> io::Result<()> {
        let size = program::total(programs);
        make_room(self.ranks.len() as u64 + size)?;
        let (first, job) = (self.started, self.server.add_job(size as u32, values));
        let policy = Rc::clone(&self.policy);
        let outcome = programs.iter().enumerate().try_for_each(|(application, program)| {
            let ids = self.started..self.started + program.count as usize;
            self.started = ids.end;
            let places = Vec::from_iter(ids.map(|id| {
                let rank = (id - first) as u32;
                let cpus = id.checked_rem(policy.cpus.len()).map(|turn| &*policy.cpus[turn]);
                self.server.add_client(id, job, rank, application);
                Place { job, rank, size: size as u32, cpus, variables: &policy.variables }
            }));
            places
                .chunks(Starter::BATCH)
                .try_for_each(|batch| self.start_ranks(program, batch, first))
        });
        if outcome.is_err() {
            (first..self.started).for_each(|id| self.server.remove_client(id));
            self.ranks.retain(|&id, _| id < first);
        }
        outcome
    }

    /// `first` is the id of their job's rank 0.
    fn start_ranks(&mut self, program: &Program, places: &[Place], first: Id) -> io::Result<()> {
        let started = self.starter.start(program, places, &self.output);
        for (place @ Place { rank, .. }, started) in places.iter().zip(started) {
            let adopt = |(process, socket)| self.adopt(first + *rank as Id, place, process, socket);
            started.and_then(adopt).map_err(|error| {
                let text = format!("cannot start {:?} as rank {rank}: {error}", program.path);
                io::Error::new(error.kind(), text)
            })?;
        }
        Ok(())
    }

    fn adopt(
        &mut self,
        id: Id,
        place: &Place,
        process: Process,
        socket: UnixStream,
    ) -> io::Result<()> {
        self.watch(&socket, 2 * id as u64)?;
        self.watch(&process, 2 * id as u64 + 1)?;
        let (label, socket, unread) = (place.to_string(), Some(socket), Vec::new());
        let (left, session) = (None, Session::None);
        let rank = Rank { label, process, socket, unread, left, session, is_doomed: false };
        self.ranks.insert(id, rank);
        Ok(())
    }

    /// Acts on what a rank has written. Says whether there was anything.
    fn hear(&mut self, id: Id) -> bool {
        let Some(Rank { socket: Some(socket), unread, .. }) = self.ranks.get_mut(&id) else {
            return false;
        };
        let mut chunk = [0; 4096];
        match socket.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Ok(0) | Err(_) => self.hang_up(id, None),
            Ok(len) => unread.extend_from_slice(&chunk[..len]),
        }
        while let Some(Rank { unread, .. }) = self.ranks.get_mut(&id) {
            let Some(end) = unread.iter().position(|&byte| byte == b'\n') else {
                if unread.len() > MAX_LINE_BYTES {
                    self.hang_up(id, Some(format!("a line of over {MAX_LINE_BYTES} bytes")));
                }
                break;
            };
            let line: Vec<_> = unread.drain(..=end).collect();
            self.act_on(id, &line[..end]);
        }
        true
    }

    fn act_on(&mut self, id: Id, line: &[u8]) {
        match self.server.hear(id, line) {
            Ok(Action::Reply) => {}
            Ok(Action::Join) => {
                self.ranks.entry(id).and_modify(|rank| rank.session = Session::Open);
            }
            Ok(Action::Leave) => {
                self.place_the_dying(id);
                self.depart(id);
                self.ranks.entry(id).and_modify(|rank| rank.session = Session::Finalized);
            }
            Ok(Action::Abort(status)) => {
                self.place_the_dying(id);
                self.blame(id, Ending::Aborted(status));
                self.ranks.entry(id).and_modify(|rank| rank.doom(Signal::TERM));
                self.end_job();
            }
            Ok(Action::Spawn(_)) if self.kill_at.is_some() => {
                self.server.spawned(id, Err("the job is ending".into()));
            }
            Ok(Action::Spawn(spawn)) => {
                let outcome = self.start_job(&spawn.programs, spawn.values);
                self.server.spawned(id, outcome.map_err(|error| error.to_string()));
            }
            // MPICH goes on with its start-up or its finalize after it has sent an abort.
            Err(_) if self.ranks.get(&id).is_some_and(|rank| rank.is_doomed) => {}
            Err(nonsense) => self.hang_up(id, Some(nonsense)),
        }
    }

    fn reply(&mut self) {
        while !self.server.replies.is_empty() {
            for (id, line) in std::mem::take(&mut self.server.replies) {
                // A socket holds many replies, so one that is full belongs to no working client.
                let socket = self.ranks.get_mut(&id).and_then(|rank| rank.socket.as_mut());
                if socket.is_some_and(|s| s.write_all(format!("{line}\n").as_bytes()).is_err()) {
                    self.hang_up(id, None);
                }
            }
        }
    }

    fn hang_up(&mut self, id: Id, nonsense: Option<String>) {
        self.depart(id);
        let Some(rank) = self.ranks.get_mut(&id) else { return };
        (rank.socket, rank.unread) = (None, Vec::new());
        if let Some(nonsense) = nonsense {
            self.output
                .complain(format_args!("hanging up on {}, which sent {nonsense}", rank.label));
        }
    }

    /// Gives the rank's place in the order of leaving.
    fn depart(&mut self, id: Id) -> usize {
        self.server.remove_client(id);
        self.departures += 1;
        let now = self.departures;
        self.ranks.get_mut(&id).map_or(now, |rank| *rank.left.get_or_insert(now))
    }

    /// The rank `id` leaves by a word, which may be its answer to a death that has not shown here.
    fn place_the_dying(&mut self, id: Id) {
        if std::mem::replace(&mut self.knows_the_dying, true) {
            return;
        }
        for (_, rank) in self.ranks.iter_mut().filter(|(other, _)| **other != id) {
            if rank.left.is_none() && rank.process.is_exiting() {
                self.departures += 1;
                rank.left = Some(self.departures);
            }
        }
    }

    fn reap(&mut self, id: Id) -> io::Result<()> {
        // Its last words may be an abort.
        self.hear(id);
        let left = self.depart(id);
        let Some(Rank { label, process, session, is_doomed, .. }) = self.ranks.remove(&id) else {
            return Ok(());
        };
        let mut ending = process.reap()?;
        if ending.status() == 0 && session == Session::Open && self.interruption.is_none() {
            ending = Ending::Unfinalized;
        }
        if let (Some(interruption), Some(kill_at)) = (&mut self.interruption, self.kill_at)
            && !ending.is_by_signal()
        {
            interruption.deadline = kill_at;
        }
        if ending.status() != 0 && !is_doomed {
            self.record(Failure {
                left,
                status: ending.status(),
                text: format!("{label} {ending}"),
            });
            match session {
                _ if self.policy.keep_going => {}
                Session::Finalized => {
                    self.finalize_by.get_or_insert(Instant::now() + self.policy.grace);
                }
                Session::None | Session::Open => self.end_job(),
            }
        }
        Ok(())
    }

    fn blame(&mut self, id: Id, ending: Ending) {
        let left = self.depart(id);
        if let Some(Rank { label, is_doomed: false, .. }) = self.ranks.get(&id) {
            self.record(Failure {
                left,
                status: ending.status(),
                text: format!("{label} {ending}"),
            });
        }
    }

    fn record(&mut self, failure: Failure) {
        if self.policy.keep_going {
            self.output.complain(&failure.text);
        }
        if self.failure.as_ref().is_none_or(|first| failure.left < first.left) {
            self.failure = Some(failure);
        }
    }

    /// Ranks that have left are on their way out, perhaps with the status that started it all.
    /// After a signal from outside, all of them already know.
    fn end_job(&mut self) {
        if self.kill_at.is_none() {
            self.kill_at = Some(Instant::now() + self.policy.grace);
            let running = self.ranks.values_mut().filter(|rank| rank.left.is_none());
            running.for_each(|rank| rank.doom(Signal::TERM));
        }
    }

    fn kill_all(&mut self) {
        for rank in self.ranks.values_mut() {
            rank.is_doomed |= self.failure.is_some();
            rank.process.signal(Signal::KILL);
        }
    }

    fn pass_on_signals(&mut self) {
        for signal in self.signals.pending().filter_map(Signal::from_named_raw) {
            // A rank could ignore the terminal's request, and would then go on without its launcher.
            let signal = if signal == Signal::TSTP { Signal::STOP } else { signal };
            self.ranks.values().for_each(|rank| rank.process.signal(signal));
            if signal == Signal::STOP {
                signals::stop_self();
            } else if signals::ENDING.contains(&signal) {
                self.kill_at.get_or_insert(Instant::now() + self.policy.grace);
                self.interruption.get_or_insert(Interruption { signal, deadline: Instant::now() });
            }
        }
    }
}

impl Rank {
    fn doom(&mut self, signal: Signal) {
        self.is_doomed = true;
        self.process.signal(signal);
    }
}

/// As in a shell.
fn status_of_failed_start(error: &io::Error) -> u8 {
    match error.kind() {
        ErrorKind::NotFound => 127,
        ErrorKind::PermissionDenied => 126,
        _ => Exit::NoVerdict as u8,
    }
}
