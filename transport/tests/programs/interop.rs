//! One rank of a job whose ranks are built from different releases. `.ci/interop` compiles this file
//! against each of them, so it may use only what the oldest documents.

use std::error::Error as StdError;
use std::time::Duration;
use std::{env, fs, process};

use shmlink::{Any, Config, Endpoint, Error, Heap, Rank, Tag};

type Settings = &'static [(&'static str, &'static str)];
type Part = fn(&mut Endpoint) -> Result<(), Error>;

const DATA: Tag = Tag(1);
const REPLY: Tag = Tag(2);
const MIB: usize = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(60);

const LITTLE_CREDIT: Settings = &[("max_unmatched", "8 KiB")];
const RELIABLE: Settings = &[("reliable", "on"), ("reliable_timeout", "50ms")];

/// Each is a job of its own, with these settings at every rank.
const CASES: &[(&str, Settings, &[Part])] = &[
    ("defaults", &[], &[every_size, loans_in_place, collectives, one_sided, dynamic_peers]),
    ("links on first use", &[("add_procs_cutoff", "0")], &[collectives, one_sided]),
    ("little credit", LITTLE_CREDIT, &[beyond_credit, every_size, loans_in_place, collectives]),
    ("tiny queues", &[("fifo_size", "2"), ("max_in_flight", "2")], &[loans_in_place, collectives]),
    ("single copy", &[("single_copy_wait", "20ms"), ("spin_time", "20ms")], &[single_copy]),
    ("reliable", RELIABLE, &[every_size, loans_by_copy, collectives, one_sided]),
];

/// Bytes that differ with their place, their length and their sender.
fn bytes(from: Rank, len: usize) -> Vec<u8> {
    let start = len + 7 * from.0 as usize;
    (start..start + len).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8).collect()
}

/// Has ranks 0 and 1 each be the sender once, while any others wait.
fn both_ways(
    endpoint: &mut Endpoint,
    send: impl Fn(&mut Endpoint, Rank) -> Result<(), Error>,
    receive: impl Fn(&mut Endpoint, Rank) -> Result<(), Error>,
) -> Result<(), Error> {
    for (sender, receiver) in [(Rank(0), Rank(1)), (Rank(1), Rank(0))] {
        if endpoint.rank() == sender {
            send(endpoint, receiver)?;
        } else if endpoint.rank() == receiver {
            receive(endpoint, sender)?;
        }
        endpoint.barrier()?;
    }
    Ok(())
}

/// Every length that fits an entry, and those around each power of two up to 4 MiB.
fn every_size(endpoint: &mut Endpoint) -> Result<(), Error> {
    let lens = || (0..600).chain((10..=22).flat_map(|bits| (1 << bits) - 1..=(1 << bits) + 1));
    both_ways(
        endpoint,
        |endpoint, to| {
            lens().map(|len| (len, bytes(Rank(1 - to.0), len))).try_for_each(|(len, message)| {
                endpoint.send(to, Tag(len as u32), &message)?;
                endpoint.start_send(to, DATA, message, |sent| sent.unwrap())?;
                endpoint.flush()
            })
        },
        |endpoint, from| {
            lens().try_for_each(|len| {
                let (expected, mut buffer) = (bytes(from, len), vec![0; len]);
                let status = endpoint.recv_into(from, Any, &mut buffer)?;
                assert_eq!((status.tag(), status.len()), (Tag(len as u32), len));
                assert!(buffer == expected && *endpoint.recv(Any, DATA)? == expected, "{len} B");
                Ok(())
            })
        },
    )
}

/// A message that nobody asks for is withdrawn, and later ones wait for credit or for their receive.
fn beyond_credit(endpoint: &mut Endpoint) -> Result<(), Error> {
    let lens = || [MIB].into_iter().chain([1000; 200]).chain([9000, 0, MIB, 8]);
    both_ways(
        endpoint,
        |endpoint, to| {
            let unwanted = endpoint.send_timeout(to, DATA, &[0; 20_000], Duration::from_millis(50));
            assert_eq!(unwanted, Err(Error::Timeout), "it should have lacked the credit");
            endpoint.send(to, REPLY, &[])?;
            lens().try_for_each(|len| endpoint.send(to, DATA, &bytes(endpoint.rank(), len)))
        },
        |endpoint, from| {
            // A receive would fail here, as it cannot know that the sender will give up.
            while endpoint.try_recv(from, REPLY).is_err() {
                endpoint.sleep(Duration::from_millis(1))?;
            }
            lens().try_for_each(|len| {
                assert!(*endpoint.recv(from, DATA)? == bytes(from, len), "{len} B");
                Ok(())
            })
        },
    )
}

/// A sender writes its share only into a receive that has no deadline, so both kinds are tried. A
/// receiver that is late gets fragments, so each is repeated until it has been a single copy.
fn single_copy(endpoint: &mut Endpoint) -> Result<(), Error> {
    const LEN: usize = 3 * MIB + 5;
    for has_deadline in [false, true] {
        both_ways(
            endpoint,
            |endpoint, to| {
                let message = bytes(endpoint.rank(), LEN);
                let before = endpoint.counters(to)?.single_copies_sent;
                while !endpoint.recv(to, REPLY)?.is_empty() {
                    endpoint.send(to, DATA, &message)?;
                }
                assert_eq!(endpoint.counters(to)?.single_copies_sent, before + 1);
                Ok(())
            },
            |endpoint, from| {
                let expected = bytes(from, LEN);
                let before = endpoint.counters(from)?.single_copies_received;
                for _ in 0..200 {
                    let mut buffer = vec![0; LEN];
                    endpoint.send(from, REPLY, b"one more")?;
                    match has_deadline {
                        true => endpoint.recv_into_timeout(from, DATA, &mut buffer, DEADLINE)?,
                        false => endpoint.recv_into(from, DATA, &mut buffer)?,
                    };
                    assert!(buffer == expected);
                    if endpoint.counters(from)?.single_copies_received > before {
                        return endpoint.send(from, REPLY, &[]);
                    }
                }
                panic!("no message from rank {from} went by single copy")
            },
        )?;
    }
    Ok(())
}

fn loans_in_place(endpoint: &mut Endpoint) -> Result<(), Error> {
    loans(endpoint, true)
}

fn loans_by_copy(endpoint: &mut Endpoint) -> Result<(), Error> {
    loans(endpoint, false)
}

/// There are more than a receiver may hold, so they must also come back.
fn loans(endpoint: &mut Endpoint, is_in_place: bool) -> Result<(), Error> {
    let lens = || [1, 4096, 4097, 100_000, 5 * MIB + 1].into_iter().chain(1..300);
    both_ways(
        endpoint,
        |endpoint, to| {
            lens().try_for_each(|len| {
                let mut loan = endpoint.loan(len)?;
                loan.copy_from_slice(&bytes(endpoint.rank(), len));
                Ok(endpoint.send_loan(to, DATA, loan)?)
            })
        },
        |endpoint, from| {
            lens().try_for_each(|len| {
                let message = endpoint.recv(from, DATA)?;
                assert!(
                    message.is_lent() == is_in_place && *message == bytes(from, len),
                    "{len} B"
                );
                Ok(())
            })
        },
    )
}

fn collectives(endpoint: &mut Endpoint) -> Result<(), Error> {
    let world = endpoint.world();
    let half = world.split(endpoint, world.rank().0 / 3, -i64::from(world.rank().0))?;
    for members in [world.duplicate(endpoint)?, half, world] {
        let (me, size) = (members.rank(), members.size());
        for len in [0, 8, 5000, 300_000] {
            for root in (0..size).map(Rank) {
                let mut message = if me == root { bytes(root, len) } else { Vec::new() };
                members.broadcast(endpoint, root, &mut message)?;
                assert!(message == bytes(root, len), "a broadcast of {len} B from rank {root}");
            }
            let all = members.all_gather(endpoint, &bytes(me, len))?;
            assert!(all.into_iter().eq((0..size).map(|rank| bytes(Rank(rank), len))), "{len} B");

            let mut sums: Vec<_> = (0..len as u64 / 8).map(|at| at + u64::from(me.0)).collect();
            members.all_reduce(endpoint, &mut sums, |a, b| a + b)?;
            let sum_at = |at| (0..size.into()).map(|rank| at + rank).sum::<u64>();
            assert!(sums.into_iter().eq((0..len as u64 / 8).map(sum_at)), "a sum of {len} B");
        }
        members.send(endpoint, Rank((me.0 + 1) % size), DATA, &bytes(me, 100))?;
        let message = members.recv(endpoint, Any, DATA)?;
        let previous = Rank((me.0 + size - 1) % size);
        assert!(message.source() == previous && *message == bytes(previous, 100));
        members.barrier(endpoint)?;
    }
    Ok(())
}

fn one_sided(endpoint: &mut Endpoint) -> Result<(), Error> {
    const LEN: usize = 300_001;
    let (me, size) = (endpoint.rank(), endpoint.size());
    let (next, previous) = (Rank((me.0 + 1) % size), Rank((me.0 + size - 1) % size));
    let heap = Heap::new(&endpoint.world());
    let data = heap.array::<u8, _>(endpoint, LEN)?;
    let words = heap.atomics::<u64, _>(endpoint, 2)?;

    data.put(endpoint, next, 0, &bytes(me, LEN))?;
    heap.fence(endpoint)?;
    words.store(endpoint, next, 0, 1 << 40)?;
    words.wait_until(endpoint, 0, |flag| flag == 1 << 40)?;
    for (owner, writer) in [(me, previous), (next, me)] {
        let mut got = vec![0; LEN];
        data.get(endpoint, owner, 0, &mut got)?;
        assert!(got == bytes(writer, LEN), "what rank {writer} put");
    }
    for owner in (0..size).map(Rank) {
        words.fetch_add(endpoint, owner, 1, 3)?;
    }
    heap.barrier(endpoint)?;
    let total = 3 * u64::from(size);
    assert_eq!(words.compare_swap(endpoint, next, 1, total, 5)?, total);
    assert_eq!(words.swap(endpoint, next, 1, 0)?, 5);
    data.free(endpoint)?;
    words.free(endpoint)
}

/// Rank 1 calls rank 0 by a name, as a process of no job would.
fn dynamic_peers(endpoint: &mut Endpoint) -> Result<(), Error> {
    let (me, name) = (endpoint.rank(), unique_name(endpoint)?);
    if me == Rank(0) {
        endpoint.listen(&name)?;
        let call = endpoint.recv(Any, DATA)?;
        assert!(call.source().0 >= endpoint.size());
        endpoint.send(call.source(), REPLY, &call)?;
    } else if me == Rank(1) {
        let server = endpoint.connect(&name)?;
        endpoint.send(server, DATA, &bytes(me, 5000))?;
        assert!(*endpoint.recv(server, REPLY)? == bytes(me, 5000));
    }
    endpoint.barrier()
}

/// The same at every rank, and in no other job.
fn unique_name(endpoint: &mut Endpoint) -> Result<String, Error> {
    let mut name = format!("interop-{}", process::id()).into_bytes();
    endpoint.world().broadcast(endpoint, Rank(0), &mut name)?;
    Ok(String::from_utf8_lossy(&name).into_owned())
}

fn main() -> Result<(), Box<dyn StdError>> {
    let mut launched = Endpoint::init()?;
    let (rank, size, job) = (launched.rank(), launched.size(), unique_name(&mut launched)?);
    let run = |name: &str, settings: &[(&str, &str)], parts: &[Part]| {
        let mut all = settings.iter();
        let config =
            all.try_fold(Config::new(), |config, (name, value)| config.set(name, value))?;
        let mut endpoint = Endpoint::join_with(&format!("{job} {name}"), rank, size, &config)?;
        parts.iter().try_for_each(|part| part(&mut endpoint))?;
        endpoint.barrier()?;
        endpoint.finalize()
    };
    for (name, settings, parts) in CASES {
        run(name, settings, parts).map_err(|error| format!("{name}: {error}"))?;
    }

    let directory = env::temp_dir().join(&job);
    fs::create_dir_all(&directory)?;
    run("socket files", &[("socket_dir", &directory.to_string_lossy())], &[dynamic_peers])?;
    launched.barrier()?;
    if rank == Rank(0) {
        fs::remove_dir(directory)?;
    }
    Ok(launched.finalize()?)
}
