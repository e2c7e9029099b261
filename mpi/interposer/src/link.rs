//! The socket to the judge.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PTracer, Pid, set_ptracer};
use shmlink_judge::finding::{Kind, Rank};
use shmlink_judge::protocol::{Answer, Hello, Report, Wait, Welcome};
use shmlink_judge::wire::{self, Decoder};

use crate::abi::{self, Ptr};
use crate::error::locked;
use crate::real;

/// How long a waiting rank sleeps between its turns in the library, at first and at most.
const NAPS_NS: (i64, i64) = (100_000, 1_000_000);

struct Link {
    socket: UnixStream,
    ignored: Vec<Kind>,
    is_strict: bool,
    unsent: Mutex<Vec<u8>>,
    unread: Mutex<Decoder>,
}

static LINK: LazyLock<Link> = LazyLock::new(|| connect().unwrap_or_else(|error| lost(error)));

fn connect() -> io::Result<Link> {
    let variable =
        |name| env::var(name).map_err(|_| io::Error::other(format!("{name} is not set")));
    let rank = Rank(variable("PMI_RANK")?.parse().map_err(io::Error::other)?);
    let mut socket =
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(variable(wire::SOCKET)?)?)?;
    let (mut hello, mut unread) = (Vec::new(), Decoder::default());
    wire::encode(&Hello { rank }, &mut hello);
    socket.write_all(&hello)?;
    let Welcome { ignored, is_strict, debugger } = loop {
        match unread.take()? {
            Some(welcome) => break welcome,
            None => fill(&mut unread, &socket)?,
        }
    };
    debugger.into_iter().for_each(await_debugger);
    Ok(Link { socket, ignored, is_strict, unsent: Mutex::default(), unread: unread.into() })
}

fn await_debugger(id: u32) {
    // Only Yama needs this, and without it the call fails.
    _ = Pid::from_raw(id as i32).map(|id| set_ptracer(PTracer::ProcessID(id)));
    while fs::read_to_string("/proc/self/status").is_ok_and(|it| it.contains("TracerPid:\t0\n")) {
        thread::sleep(Duration::from_millis(10));
    }
}

fn fill(unread: &mut Decoder, socket: &UnixStream) -> io::Result<()> {
    if unread.fill(socket)? { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn lost(error: io::Error) -> ! {
    real::give_up(&format!("cannot reach the judge of --check: {error}"))
}

pub fn is_ignored(kind: Kind) -> bool {
    LINK.ignored.contains(&kind)
}

pub fn is_strict() -> bool {
    LINK.is_strict
}

/// The report goes at the next [`flush`].
pub fn tell(report: &Report) {
    wire::encode(report, &mut locked(&LINK.unsent));
}

pub fn flush() {
    let mut unsent = locked(&LINK.unsent);
    (&LINK.socket).write_all(&unsent).unwrap_or_else(|error| lost(error));
    unsent.clear();
    unsent.shrink_to(1 << 20);
}

/// Meanwhile the library serves other ranks, whose calls in it may need this one.
pub fn ask(wait: Wait) -> Answer {
    tell(&Report::Wait(wait));
    flush();
    let (mut unread, mut nap_ns) = (locked(&LINK.unread), NAPS_NS.0);
    loop {
        if let Some(answer) = unread.take().unwrap_or_else(|error| lost(error)) {
            return answer;
        }
        let nap = Timespec { tv_sec: 0, tv_nsec: nap_ns as _ };
        if poll(&mut [PollFd::new(&LINK.socket, PollFlags::IN)], Some(&nap)) == Ok(1) {
            fill(&mut unread, &LINK.socket).unwrap_or_else(|error| lost(error));
        } else {
            _ = real::Iprobe(
                abi::ANY_SOURCE,
                abi::ANY_TAG,
                abi::COMM_SELF,
                Ptr::to(&mut 0),
                Ptr::NULL,
            );
            nap_ns = NAPS_NS.1.min(2 * nap_ns);
        }
    }
}

/// Makes a last report, and stays where it is, for a debugger to see, until the job is ended.
pub fn stop(report: &Report) -> ! {
    tell(report);
    flush();
    loop {
        fill(&mut Decoder::default(), &LINK.socket).unwrap_or_else(|error| lost(error));
    }
}
