//! What it costs to wait, beside a blocking Unix socket in the same run. This needs two cores to
//! itself: `cargo bench -p shmlink --bench waiting`.
//!
//! The program starts itself as its peer, and the two go through [`measure`] in step.

use std::error::Error;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Child, Command};
use std::time::Duration;
use std::{env, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use shmlink::{Endpoint, Rank, SharedEndpoint, Tag};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
/// Gives nanoseconds. Only the first rank's count.
type Test = fn(&mut dyn Channel, bool) -> Outcome<u64>;

const ROUNDS: usize = 7;
const IDLE: Duration = Duration::from_secs(5);
/// Long enough for the receiver to have fallen asleep.
const GAP: Duration = Duration::from_micros(500);

/// Carries eight bytes at a time between the two processes.
trait Channel {
    fn put(&mut self, value: u64) -> Outcome;
    fn get(&mut self) -> Outcome<u64>;
}

impl Channel for UnixStream {
    fn put(&mut self, value: u64) -> Outcome {
        Ok(self.write_all(&value.to_ne_bytes())?)
    }

    fn get(&mut self) -> Outcome<u64> {
        let mut bytes = [0; 8];
        self.read_exact(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

macro_rules! channels {
    ($($type:ty),*) => {$(
        impl Channel for $type {
            fn put(&mut self, value: u64) -> Outcome {
                Ok(self.send(Rank(1 - self.rank().0), Tag(0), &value.to_ne_bytes())?)
            }

            fn get(&mut self) -> Outcome<u64> {
                let mut bytes = [0; 8];
                self.recv_into(Rank(1 - self.rank().0), Tag(0), &mut bytes)?;
                Ok(u64::from_ne_bytes(bytes))
            }
        }
    )*};
}
channels!(Endpoint, SharedEndpoint);

fn nanos(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn now() -> u64 {
    nanos(ClockId::Monotonic)
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values[values.len() / 2]
}

fn pin(core: usize) -> Outcome {
    let mut one = CpuSet::new();
    one.set(core);
    Ok(sched_setaffinity(None, &one)?)
}

/// From just before a send to the return of a receive that had gone to sleep.
fn wake_up(channel: &mut dyn Channel, is_first: bool) -> Outcome<u64> {
    let mut times = Vec::new();
    for _ in 0..400 {
        if is_first {
            let sent = channel.get()?;
            times.push(now() - sent);
        } else {
            let due = now() + GAP.as_nanos() as u64;
            while now() < due {}
            channel.put(now())?;
            times.push(0);
        }
    }
    Ok(median(times))
}

/// Half of a round trip.
fn ping_pong(channel: &mut dyn Channel, is_first: bool) -> Outcome<u64> {
    const TRIPS: u64 = 5000;
    let start = now();
    for trip in 0..2 * TRIPS {
        if trip.is_multiple_of(2) == is_first {
            channel.put(trip)?;
        } else {
            channel.get()?;
        }
    }
    Ok((now() - start) / (2 * TRIPS))
}

fn measure(job: &str, rank: Rank, mut socket: UnixStream) -> Outcome {
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    let own_core = *cores.get(rank.0 as usize).ok_or("this needs two cores")?;
    let mut endpoint = Endpoint::join(job, rank, 2)?;
    let mut shared = Endpoint::join(&format!("{job} shared"), rank, 2)?.share();
    let is_first = rank == Rank(0);

    let tests: [(_, _, Test); 3] = [
        ("wake-up", own_core, wake_up),
        ("ping-pong on two cores", own_core, ping_pong),
        ("ping-pong on one core", cores[0], ping_pong),
    ];
    for (name, core, test) in tests {
        pin(core)?;
        let mut times = [const { Vec::new() }; 3];
        for which in (0..3).cycle().take(3 * ROUNDS) {
            socket.put(0).and_then(|()| socket.get())?;
            let channels: [&mut dyn Channel; 3] = [&mut socket, &mut endpoint, &mut shared];
            times[which].push(test(channels[which], is_first)?);
        }
        let [socket, plain, shared] = times.map(median);
        if is_first {
            println!("{name}: socket {socket} ns, Endpoint {plain} ns, SharedEndpoint {shared} ns");
        }
    }
    sched_setaffinity(None, &allowed)?;

    let before = nanos(ClockId::ProcessCPUTime);
    if !is_first {
        thread::sleep(IDLE);
        return endpoint.put(0);
    }
    endpoint.get()?;
    let busy = Duration::from_nanos(nanos(ClockId::ProcessCPUTime) - before);
    let percent = 100.0 * busy.div_duration_f64(IDLE);
    println!("a receive that waits for {IDLE:?}: {busy:?} of a core, or {percent:.4}%");
    Ok(())
}

/// From just before `kill -9` to the return of a receive that had gone to sleep.
fn death(job: &str) -> Outcome<u64> {
    let (mut victim, _socket) = start("victim", job)?;
    let mut endpoint = Endpoint::join(job, Rank(0), 2)?;
    let killer = thread::spawn(move || {
        thread::sleep(10 * GAP);
        let killed = now();
        victim.kill().and_then(|()| victim.wait()).map(|_| killed)
    });
    endpoint.get().err().ok_or("the victim spoke")?;
    let noticed = now();
    Ok(noticed - killer.join().expect("the killer does not panic")?)
}

fn start(role: &str, job: &str) -> Outcome<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(env::current_exe()?);
    Ok((command.args([role, job]).stdin(OwnedFd::from(theirs)).spawn()?, ours))
}

fn main() -> Outcome {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["peer", job] => measure(job, Rank(1), io::stdin().as_fd().try_clone_to_owned()?.into()),
        ["victim", job] => Endpoint::join(job, Rank(1), 2)?.get().map(drop),
        _ => {
            let job = format!("waiting {}", process::id());
            let (mut peer, socket) = start("peer", &job)?;
            measure(&job, Rank(0), socket)?;
            peer.wait()?;
            let times = (0..100).map(|_| death(&job)).collect::<Outcome<Vec<_>>>()?;
            let longest = Duration::from_nanos(times.iter().copied().fold(0, u64::max));
            let median = Duration::from_nanos(median(times));
            println!("kill -9 to PeerGone: median {median:?}, longest of 100 {longest:?}");
            Ok(())
        }
    }
}
