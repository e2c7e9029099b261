//! Two pinned processes that do batches on request, and sleep in between.
//!
//! So several pairs can take turns, a few milliseconds each, and all meet the same machine. Each
//! process connects to a Unix socket and writes its rank. It then answers each line of [`Work`]
//! with a line of nanoseconds, until the socket closes.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use shmlink::platform::linux::{Tether, trusted_peer};

use super::work::{Buffers, Channel, Failure, Work};

const START_UP: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

/// Two processes, which end when this is dropped.
#[derive(Debug)]
pub struct Pair {
    ranks: [BufReader<UnixStream>; 2],
    children: Vec<(Child, Tether)>,
    _folder: tempfile::TempDir,
}

impl Pair {
    /// Runs the `commands` for a socket's path, which between them must start two ranks that
    /// [`serve`] it. Other files of theirs may go beside the socket.
    pub fn start(commands: impl FnOnce(&Path) -> Vec<Command>) -> Result<Self, Failure> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (Some(first), Some(second)) = (cores.next(), cores.next()) else {
            return Err("a pair needs two cores, and this process may use only one".into());
        };
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("pair");
        let listener = UnixListener::bind(&path)?;
        let spawn = |mut command: Command| {
            let program = command.get_program().display().to_string();
            command.stdin(Stdio::null());
            Tether::spawn(command, None).map_err(|error| format!("cannot start {program}: {error}"))
        };
        let children = commands(&path).into_iter().map(spawn).collect::<Result<Vec<_>, _>>()?;

        let mut ranks = [accept(&listener, &children)?, accept(&listener, &children)?];
        if ranks.each_mut().map(read_line)[0].as_deref().is_ok_and(|rank| rank != "0") {
            ranks.reverse();
        }
        for (rank, core) in ranks.iter().zip([first, second]) {
            let mut only = CpuSet::new();
            only.set(core);
            let pid = trusted_peer(rank.get_ref())?.and_then(Pid::from_raw);
            sched_setaffinity(Some(pid.ok_or("a stranger has called in place of a rank")?), &only)?;
        }
        Ok(Self { ranks, children, _folder: folder })
    }

    /// Gives rank 0's answer. See [`Work::perform`].
    pub fn nanos(&mut self, work: Work) -> Result<Vec<f64>, Failure> {
        for rank in &self.ranks {
            rank.get_ref().write_all(format!("{work}\n").as_bytes())?;
        }
        let [answer, other] = self.ranks.each_mut().map(read_line);
        other.and(answer)?.split(' ').map(|nanos| Ok(nanos.parse()?)).collect()
    }

    /// See [`Work::figure`].
    pub fn figure(&mut self, work: Work) -> Result<f64, Failure> {
        Ok(work.figure(self.nanos(work)?[0]))
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        // They get to tidy up, unless one has failed and the other is still waiting for it.
        self.ranks.iter().for_each(|rank| _ = rank.get_ref().shutdown(std::net::Shutdown::Both));
        for (mut child, tether) in self.children.drain(..) {
            if let Ok(end) = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()) {
                let limit = Timespec { tv_sec: 5, tv_nsec: 0 };
                let _ = poll(&mut [PollFd::new(&end, PollFlags::IN)], Some(&limit));
            }
            drop(tether);
            let _ = child.wait();
        }
    }
}

fn accept(
    listener: &UnixListener,
    children: &[(Child, Tether)],
) -> Result<BufReader<UnixStream>, Failure> {
    let ends =
        children.iter().map(|(child, _)| pidfd_open(Pid::from_child(child), PidfdFlags::empty()));
    let ends = ends.collect::<Result<Vec<_>, _>>()?;
    let mut events = vec![PollFd::new(listener, PollFlags::IN)];
    events.extend(ends.iter().map(|end| PollFd::new(end, PollFlags::IN)));
    poll(&mut events, Some(&START_UP))?;
    if events[0].revents().is_empty() {
        return Err("a rank ended, or kept silent, before it was ready to be measured".into());
    }
    Ok(BufReader::new(listener.accept()?.0))
}

fn read_line(rank: &mut BufReader<UnixStream>) -> Result<String, Failure> {
    Ok(rank.lines().next().ok_or("a rank ended in the middle of a measurement")??)
}

/// Is one rank of the pair whose socket is at `path`.
pub fn serve(path: &Path, rank: u32, mut channel: impl Channel) -> Result<(), Failure> {
    let (socket, mut buffers) = (UnixStream::connect(path)?, Buffers::default());
    let say = |line: String| -> io::Result<()> { (&socket).write_all((line + "\n").as_bytes()) };
    say(rank.to_string())?;
    for line in BufReader::new(&socket).lines() {
        let nanos = line?.parse::<Work>()?.perform(&mut channel, rank == 0, &mut buffers)?;
        say(nanos.iter().map(f64::to_string).collect::<Vec<_>>().join(" "))?;
    }
    Ok(())
}
