//! What `.ci/network` runs on two network namespaces: `across CASE`, under any launcher.
//!
//! Rank 0 and the last rank are on different machines. Those are namespaces of one kernel, so
//! ranks can signal each other and compare clocks.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{self, Command};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process};
use shmlink::{Any, Cause, Config, Endpoint, Error, Rank, Tag};

type Outcome = Result<(), Box<dyn std::error::Error>>;

const FIRST: Rank = Rank(0);
const TAG: Tag = Tag(1);
const NETWORK_TIMEOUT: Duration = Duration::from_secs(2);
/// Around the length of a frame, and beyond `max_unmatched`.
const SIZES: [usize; 8] =
    [0, 1, 4096, (128 << 10) - 1, 128 << 10, (128 << 10) + 1, 1 << 20, 5 << 20];

fn main() -> Outcome {
    let case = env::args().nth(1).unwrap_or_default();
    let signals = caught_signals();
    let config = Config::new().set("network_timeout", "2s")?.set("max_unmatched", "4 MiB")?;
    let endpoint = Endpoint::init_with(&config)?;
    assert_eq!(caught_signals(), signals, "the signals are the program's");
    let rank = endpoint.rank();
    match case.as_str() {
        "one-machine" => one_machine(endpoint),
        "unused" => unused(endpoint),
        "messages" => messages(endpoint),
        "threads" => threads(endpoint),
        "tasks" => tasks(endpoint),
        "one-wait" => one_wait(endpoint),
        "drop" => dropped(endpoint),
        "kill" => killed(endpoint),
        "stop" => stopped(endpoint),
        "cut" => cut(endpoint),
        "stranger" => stranger(endpoint),
        "latency" => latency(endpoint),
        _ => Err(format!("there is no case {case:?}").into()),
    }?;
    if rank == FIRST {
        println!("{case} holds");
    }
    Ok(())
}

fn body(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at + at / 251 + len) as u8).collect()
}

fn last(endpoint: &Endpoint) -> Rank {
    Rank(endpoint.size() - 1)
}

/// The other of two ranks, which is on another machine.
fn other(endpoint: &Endpoint) -> Rank {
    assert_eq!((endpoint.size(), endpoint.job().local_ranks().len()), (2, 1));
    Rank(1 - endpoint.rank().0)
}

/// Tells the other of two ranks this one's process id, and gives that one's.
fn exchange_pids(endpoint: &mut Endpoint) -> Result<Pid, Error> {
    let other = other(endpoint);
    endpoint.send(other, TAG, &process::id().to_le_bytes())?;
    let pid = i32::from_le_bytes((*endpoint.recv(other, TAG)?).try_into().unwrap());
    Ok(Pid::from_raw(pid).unwrap())
}

/// The standard signals that have handlers.
fn caught_signals() -> u32 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    u64::from_str_radix(mask.trim(), 16).unwrap() as u32 & (u32::MAX >> 1)
}

/// The own addresses of this process's TCP sockets that listen, or of those that do not.
fn sockets(that_listen: bool) -> Vec<SocketAddr> {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap();
    let own: BTreeSet<_> =
        descriptors.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok()).collect();
    let table = fs::read_to_string("/proc/self/net/tcp").unwrap();
    let rows = table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace()));
    rows.filter(|row| (row[3] == "0A") == that_listen)
        .filter(|row| own.contains(std::path::Path::new(&format!("socket:[{}]", row[9]))))
        .map(|row| {
            let (ip, port) = row[1].split_once(':').unwrap();
            let ip = Ipv4Addr::from(u32::from_str_radix(ip, 16).unwrap().to_ne_bytes());
            (ip, u16::from_str_radix(port, 16).unwrap()).into()
        })
        .collect()
}

fn has_ucx() -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().contains("libucp")
}

fn cause_of<T>(outcome: Result<T, Error>) -> Option<Cause> {
    if let Err(Error::PeerGone { cause, .. }) = outcome { Some(cause) } else { None }
}

fn one_machine(mut endpoint: Endpoint) -> Outcome {
    endpoint.barrier()?;
    assert_eq!((has_ucx(), sockets(true), sockets(false)), (false, vec![], vec![]));
    Ok(endpoint.finalize()?)
}

/// A connection is made on first use.
fn unused(mut endpoint: Endpoint) -> Outcome {
    let other = other(&endpoint);
    if endpoint.rank() == FIRST {
        endpoint.sleep(Duration::from_millis(20))?;
        assert_eq!((has_ucx(), sockets(false)), (true, vec![]));
        endpoint.send(other, TAG, b"first")?;
        assert!(!sockets(false).is_empty());
    } else {
        // A receive would make the link.
        let (sender, arrivals) = mpsc::channel();
        endpoint.on_message(TAG, move |_, _| sender.send(()).unwrap());
        while arrivals.try_recv().is_err() {
            endpoint.progress_timeout(Duration::from_secs(1))?;
        }
    }
    endpoint.barrier()?;
    Ok(endpoint.finalize()?)
}

/// Each size goes both ways as a request, as a loan and with a callback.
fn messages(mut endpoint: Endpoint) -> Outcome {
    let other = other(&endpoint);
    for len in SIZES {
        let mut receives =
            (0..3).map(|_| endpoint.irecv(Any, TAG)).collect::<Result<Vec<_>, _>>()?;
        let mut send = endpoint.issend(other, TAG, body(len))?;
        endpoint.wait(&mut send)?;
        let mut loan = endpoint.loan(len)?;
        loan.copy_from_slice(&body(len));
        endpoint.send_loan(other, TAG, loan)?;
        let (sender, completions) = mpsc::channel();
        endpoint.start_send(other, TAG, body(len), move |end| sender.send(end).unwrap())?;
        for receive in &mut receives {
            endpoint.wait(receive)?;
            assert!(*receive.take_message().unwrap() == body(len), "{len} bytes differ");
        }
        endpoint.flush()?;
        endpoint.progress()?;
        completions.try_recv()??;
    }
    Ok(endpoint.finalize()?)
}

fn threads(endpoint: Endpoint) -> Outcome {
    let (other, endpoint) = (other(&endpoint), endpoint.share());
    thread::scope(|scope| {
        for (tag, len) in (0..).map(Tag).zip(SIZES).take(7) {
            let endpoint = &endpoint;
            scope.spawn(move || {
                for _ in 0..20 {
                    endpoint.send(other, tag, &body(len)[..]).unwrap();
                    assert!(*endpoint.recv(other, tag).unwrap() == body(len));
                }
            });
        }
    });
    Ok(endpoint.finalize()?)
}

fn tasks(endpoint: Endpoint) -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(async {
        let (other, endpoint) = (other(&endpoint), endpoint.into_async()?);
        let mut tasks = tokio::task::JoinSet::new();
        for (tag, len) in (0..).map(Tag).zip(SIZES).take(7) {
            let endpoint = endpoint.clone();
            tasks.spawn(async move {
                for _ in 0..20 {
                    endpoint.send(other, tag, body(len)).await.unwrap();
                    assert!(*endpoint.recv(other, tag).await.unwrap() == body(len));
                }
            });
        }
        tasks.join_all().await;
        Ok(endpoint.finalize().await?)
    })
}

/// Rank 0 sleeps on its one descriptor, with no time-out, and near and far ranks wake it in turn.
fn one_wait(mut endpoint: Endpoint) -> Outcome {
    const ROUNDS: u32 = 5;
    if endpoint.rank() != FIRST {
        for _ in 0..ROUNDS {
            endpoint.recv(FIRST, TAG)?;
            endpoint.sleep(Duration::from_millis(10))?;
            endpoint.send(FIRST, TAG, b"wake up")?;
        }
        return Ok(endpoint.finalize()?);
    }
    assert!((2..endpoint.size() as usize).contains(&endpoint.job().local_ranks().len()));
    let peers = (1..endpoint.size()).map(Rank);
    for peer in (0..ROUNDS).flat_map(|_| peers.clone()) {
        endpoint.send(peer, TAG, b"go")?;
        let mut sleeps = 0;
        while endpoint.try_recv(peer, TAG).err() == Some(Error::WouldBlock) {
            endpoint.arm()?;
            poll(&mut [PollFd::new(&endpoint, PollFlags::IN)], None)?;
            sleeps += 1;
        }
        assert!(sleeps < 100, "the descriptor was readable {sleeps} times for one message");
    }
    Ok(endpoint.finalize()?)
}

/// What a rank has sent arrives, although it leaves at once and with no flush.
fn dropped(mut endpoint: Endpoint) -> Outcome {
    let other = other(&endpoint);
    if endpoint.rank() != FIRST {
        return Ok((0..3).try_for_each(|_| endpoint.send(other, TAG, &body(1 << 20)[..]))?);
    }
    for _ in 0..3 {
        assert!(*endpoint.recv(other, TAG)? == body(1 << 20));
    }
    assert_eq!(cause_of(endpoint.recv(other, TAG)), Some(Cause::Exited));
    Ok(())
}

/// What was flushed outlives a kill, which is noticed within a second.
fn killed(mut endpoint: Endpoint) -> Outcome {
    let (pid, other) = (exchange_pids(&mut endpoint)?, other(&endpoint));
    if endpoint.rank() != FIRST {
        endpoint.send(other, TAG, &body(1 << 20)[..])?;
        endpoint.flush()?;
        endpoint.send(other, Tag(2), b"flushed")?;
        return Ok(endpoint.sleep(Duration::MAX)?);
    }
    endpoint.recv(other, Tag(2))?;
    let start = Instant::now();
    kill_process(pid, Signal::KILL)?;
    let outcome = endpoint.recv_timeout(other, Tag(2), Duration::from_secs(1));
    assert_eq!(cause_of(outcome), Some(Cause::Crashed));
    println!("the kill was noticed after {:?}", start.elapsed());
    assert!(*endpoint.recv(other, TAG)? == body(1 << 20));
    Ok(())
}

/// A rank is stopped for twice the time-out, while so much is sent to it that its window closes.
fn stopped(mut endpoint: Endpoint) -> Outcome {
    let (pid, other) = (exchange_pids(&mut endpoint)?, other(&endpoint));
    if endpoint.rank() != FIRST {
        for _ in 0..16 {
            assert!(*endpoint.recv(other, TAG)? == body(1 << 20));
        }
        return Ok(endpoint.finalize()?);
    }
    let start = Instant::now();
    kill_process(pid, Signal::STOP)?;
    thread::spawn(move || {
        thread::sleep(2 * NETWORK_TIMEOUT);
        kill_process(pid, Signal::CONT)
    });
    (0..16).try_for_each(|_| endpoint.send(other, TAG, &body(1 << 20)[..]))?;
    endpoint.flush()?;
    assert!(start.elapsed() >= 2 * NETWORK_TIMEOUT, "a flush waits for the peer");
    Ok(endpoint.finalize()?)
}

/// Rank 1 takes its link down. Both ends give up, and the flush of what was lost fails.
fn cut(mut endpoint: Endpoint) -> Outcome {
    let other = other(&endpoint);
    endpoint.barrier()?;
    let start = Instant::now();
    if endpoint.rank() != FIRST {
        endpoint.recv(other, TAG)?;
        let interface = env::args().nth(2).ok_or("which interface?")?;
        assert!(Command::new("ip").args(["link", "set", &interface, "down"]).status()?.success());
        endpoint.send(other, TAG, b"lost")?;
        assert_eq!(cause_of(endpoint.flush()), Some(Cause::Unreachable));
    } else {
        endpoint.send(other, TAG, b"cut now")?;
    }
    let outcome = endpoint.recv_timeout(other, TAG, NETWORK_TIMEOUT + Duration::from_secs(2));
    assert_eq!(cause_of(outcome), Some(Cause::Unreachable));
    println!("the cut was noticed after {:?}", start.elapsed());
    Ok(())
}

/// Each rank sends nonsense to every port of its own, before its link is made and after.
fn stranger(mut endpoint: Endpoint) -> Outcome {
    let (ports, rank) = (sockets(true), endpoint.rank().0);
    assert!(ports.len() >= 2, "there are the rank's port and UCX's");
    let silent = ports.iter().map(TcpStream::connect).collect::<Result<Vec<_>, _>>()?;
    let words = [u32::from_le_bytes(*b"shmn"), 80, 1, 1 - rank, rank, 1, 1];
    let unproven = [words.map(u32::to_le_bytes).as_flattened(), &[1; 60]].concat();
    for _ in 0..2 {
        for port in &ports {
            for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], &unproven, &body(5000)] {
                let mut stream = TcpStream::connect(port)?;
                stream.write_all(bytes)?;
                stream.set_nonblocking(true)?;
                let answer = loop {
                    match stream.read(&mut [0]).map_err(|error| error.kind()) {
                        Err(std::io::ErrorKind::WouldBlock) => {}
                        answer => break answer,
                    }
                    endpoint.sleep(Duration::from_millis(1))?;
                };
                assert_eq!(answer.unwrap_or(0), 0, "{port} has answered a stranger");
            }
        }
        endpoint.barrier()?;
    }
    drop(silent);
    Ok(endpoint.finalize()?)
}

/// Prints the one-way time between ranks 0 and 1. Any others have a link with both, and sleep.
fn latency(mut endpoint: Endpoint) -> Outcome {
    let (Rank(rank), last) = (endpoint.rank(), last(&endpoint));
    endpoint.barrier()?;
    for (len, rounds) in
        [(8, 2000), (64 << 10, 200), (1 << 20, 20)].into_iter().filter(|_| rank < 2)
    {
        let (other, sent, mut received) = (Rank(1 - rank), body(len), body(len));
        let mut times = Vec::new();
        for _ in 0..21 {
            let start = Instant::now();
            for turn in 0..2 * rounds {
                if turn % 2 == rank {
                    endpoint.send(other, TAG, &sent[..])?;
                } else {
                    endpoint.recv_into(other, TAG, &mut received)?;
                }
            }
            times.push(start.elapsed() / (2 * rounds));
        }
        times.sort();
        if rank == 0 {
            println!("{len} B among ranks 0 to {last}: {:?}", times[times.len() / 2]);
        }
    }
    endpoint.barrier()?;
    Ok(endpoint.finalize()?)
}
