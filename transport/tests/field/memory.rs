//! Memory that was given back is used again, and a shortage fails one call.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::process::Resource;
use shmlink::Heap;

use crate::limits::within;
use crate::*;

/// Runs `run` with no room for another mapping.
fn without_address_space<T>(run: impl FnOnce() -> T) -> T {
    within(Resource::As, gauges::size_bytes("VmSize"), run)
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, limit: &str) {
    match outcome.map(drop) {
        Err(Error::System(error)) => assert!(error.to_string().contains(limit), "{error}"),
        other => panic!("{other:?}, where {limit} should have been met"),
    }
}

#[test]
fn a_send_that_gets_no_fragment_fails_alone() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        endpoint.barrier()?;
        if me.rank == Rank(1) {
            for len in [5000, 200_000, 2000] {
                let sent =
                    within(Resource::Fsize, 0, || endpoint.send(Rank(0), Tag(1), &bytes(len)));
                assert_refused(sent, "RLIMIT_FSIZE");
            }
            // There is room for one large fragment, which then carries every length.
            within(Resource::Fsize, 64 << 10, || {
                [5000, 200_000, 2000]
                    .map(|len| endpoint.send(Rank(0), Tag(2), &bytes(len)).unwrap())
            });
            return endpoint.barrier();
        }
        for len in [5000, 200_000, 2000] {
            let message = endpoint.recv(Rank(1), Any)?;
            assert!(message.tag() == Tag(2) && *message == bytes(len));
        }
        endpoint.barrier()
    });
    for reliable in ["off", "on"] {
        stage.clone().set("reliable", reliable).run(2);
    }
}

#[test]
fn a_receiver_that_can_map_nothing_gets_fragments_at_once_and_a_loan_later() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        endpoint.barrier()?;
        if me.rank == Rank(1) {
            endpoint.recv(Rank(0), Tag(0))?;
            endpoint.send(Rank(0), Tag(1), &bytes(200_000))?;
            let loan = filled(&mut endpoint, 1 << 20)?;
            endpoint.send_loan(Rank(0), Tag(2), loan)?;
            return endpoint.barrier();
        }
        let (mut buffer, mappings) = (vec![0; 200_000], gauges::shared_mappings("self").len());
        let lent = without_address_space(|| {
            endpoint.send(Rank(1), Tag(0), b"").unwrap();
            endpoint.recv_into(Rank(1), Tag(1), &mut buffer).unwrap();
            endpoint.recv(Rank(1), Tag(2))
        });
        assert_refused(lent, "RLIMIT_AS");
        assert!(buffer == bytes(200_000) && gauges::shared_mappings("self").len() == mappings);
        assert!(*endpoint.recv(Rank(1), Tag(2))? == bytes(1 << 20));
        endpoint.barrier()
    });
    stage.run(2);
}

#[test]
fn a_receiver_unmaps_old_loans_to_make_room_for_a_new_one() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        for len in [4 << 20, 2 << 20] {
            if me.rank == Rank(1) {
                let loan = endpoint.loan(len)?;
                endpoint.recv(Rank(0), Tag(0))?;
                endpoint.send_loan(Rank(0), Tag(1), loan)?;
                continue;
            }
            let mut ask = || endpoint.send(Rank(1), Tag(0), b"").and(endpoint.recv(Any, Tag(1)));
            let message = if len == 4 << 20 { ask() } else { without_address_space(ask) }?;
            assert!(message.is_lent() && message.len() == len);
        }
        endpoint.barrier()
    });
    stage.run(2);
}

const MIB: usize = 1 << 20;

/// The memory behind the segments that a process has open, which are mostly pools.
fn pool_bytes(process: impl Display) -> usize {
    let paths = fs::read_dir(format!("/proc/{process}/fd")).unwrap().map(|it| it.unwrap().path());
    let is_segment = |to: PathBuf| to.to_string_lossy().contains("memfd:shmlink");
    let segments = paths.filter(|path| fs::read_link(path).is_ok_and(is_segment));
    let files = segments.filter_map(|path| fs::metadata(path).ok());
    // A pool is open twice: for its owner to write, and for the peers to read.
    let blocks = BTreeMap::from_iter(files.map(|file| (file.ino(), file.blocks())));
    blocks.values().sum::<u64>() as usize * 512
}

fn loans(endpoint: &mut Endpoint, count: usize, len: usize) -> Result<Vec<Loan>, Error> {
    (0..count).map(|_| filled(endpoint, len)).collect()
}

/// Rank 1 holds 16,384 small loans, and drops them or `sends` them. Then it lends `later` larger
/// ones, of which `in_place` need no copy, and the two exchange a message on every path.
fn after_many_small_loans(sends: bool, later: usize, in_place: usize) {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        let small = 1 << 14;
        if me.rank == Rank(1) {
            for loan in loans(&mut endpoint, small, 100)?.into_iter().filter(|_| sends) {
                endpoint.send_loan(Rank(0), Tag(1), loan)?;
            }
            endpoint.barrier()?;
            for loan in loans(&mut endpoint, later, 5000)? {
                endpoint.send_loan(Rank(0), Tag(1), loan)?;
            }
        } else {
            for _ in 0..if sends { small } else { 0 } {
                assert!(*endpoint.recv(Rank(1), Tag(1))? == bytes(100));
            }
            endpoint.barrier()?;
            let mut lent = 0;
            for _ in 0..later {
                let message = endpoint.recv(Rank(1), Tag(1))?;
                assert!(*message == bytes(5000));
                lent += usize::from(message.is_lent());
            }
            assert_eq!(lent, in_place);
        }
        converse(&mut endpoint, me.other())?;
        endpoint.barrier()
    });
    stage.run(2);
}

#[test]
fn loans_that_were_dropped_make_room_for_any_size() {
    after_many_small_loans(false, 1000, 1000);
}

#[test]
fn loans_that_a_peer_has_mapped_leave_room_for_any_size_and_the_excess_is_copied() {
    after_many_small_loans(true, 100, 64);
}

#[test]
fn loans_of_any_size_take_turns_under_a_limit_on_file_size() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(1)?;
        let mut hold = |(count, len)| loans(&mut endpoint, count, len).map(drop);
        let turns = [(64, 100), (1, 4 * MIB), (16, 200_000), (2, MIB + 1), (64, 5000)];
        within(Resource::Fsize, 4 << 20, || turns.into_iter().try_for_each(&mut hold))
    });
    stage.run(1);
}

#[test]
fn one_sided_memory_is_allocated_and_freed_for_ever_in_a_small_file_and_leaves_no_page() {
    let stage = Stage::new(|me| {
        let (mut endpoint, other) = (me.join(2)?, me.other());
        let heap = Heap::new(&endpoint.world());
        // Each of the two communicators takes its ring.
        (0..16).try_for_each(|_| heap.barrier(&mut endpoint).and_then(|()| endpoint.barrier()))?;
        let before = pool_bytes("self");
        within(Resource::Fsize, 2 << 20, || {
            for round in 0..300 {
                let lens = [1, 1 + round * 331 % 40_000];
                let [first, second] = lens.map(|len| heap.array(&mut endpoint, len).unwrap());
                for array in [first, second] {
                    let (last, mut found) = (array.len() - 1, [7_u64]);
                    array.get(&mut endpoint, other, last, &mut found)?;
                    assert_eq!(found, [0]);
                    array.put(&mut endpoint, other, last, &[1])?;
                    array.wait_until(&mut endpoint, last, |cell| cell == 1)?;
                    array.free(&mut endpoint)?;
                }
            }
            endpoint.barrier()?;
            assert_eq!(pool_bytes("self"), before);
            endpoint.barrier()?;
            endpoint.send(other, Tag(0), &bytes(5000))?;
            endpoint.recv(other, Tag(0)).map(|message| assert!(*message == bytes(5000)))
        })
    });
    stage.run(2);
}

#[test]
fn a_large_loan_wastes_at_most_an_eighth_whatever_came_before() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(1)?;
        for len in [16 * MIB + 1, 32 * MIB, 17 * MIB, 25 * MIB] {
            let mut loan = endpoint.loan(len)?;
            loan[len - 1] = 1;
            assert!((len..=len + len / 8).contains(&pool_bytes("self")), "for {len} bytes");
        }
        // The cap counts what is spent, and not the powers of two.
        let held: Result<Vec<_>, _> = (0..3).map(|_| endpoint.loan(17 * MIB)).collect();
        assert!(held.is_ok() && pool_bytes("self") <= 64 * MIB);
        Ok(())
    });
    stage.set("max_loan_memory", "64 MiB").set("status", "off").run(1);
}

#[test]
fn a_sleeping_sender_gives_back_the_memory_of_loans_that_have_returned() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        for _ in 0..2 {
            if me.rank == Rank(1) {
                let (sent, _unsent) = (filled(&mut endpoint, 8 * MIB)?, endpoint.loan(MIB)?);
                endpoint.send_loan(Rank(0), Tag(0), sent)?;
            } else {
                let message = endpoint.recv(Rank(1), Tag(0))?;
                me.pause_at("holding");
                assert!(*message == bytes(8 * MIB));
                drop(message);
                me.pause_at("dropped");
            }
            endpoint.barrier()?;
        }
        Ok(())
    });
    let (mut receiver, sender) = (stage.start(0), stage.start(1));
    for _ in 0..2 {
        receiver.says("holding");
        assert!(pool_bytes(sender.id()) >= 8 * MIB);
        receiver.say("drop");
        receiver.says("dropped");
        eventually("the memory is back", || pool_bytes(sender.id()) < MIB);
        receiver.say("go on");
    }
    [receiver, sender].into_iter().for_each(stage::Process::succeeds);
}

/// The rank sees files in place of the kernel's, for either version of control groups.
#[test]
#[ignore = "needs root and unshare"]
fn what_the_control_group_cannot_hold_is_refused() {
    let stage = Stage::new(|me| {
        let limit = (16 * MIB).to_string();
        let files = [
            ("max", &*limit),
            ("current", "0"),
            ("swap.max", "0"),
            ("swap.current", "0"),
            ("limit_in_bytes", &limit),
            ("usage_in_bytes", "0"),
            ("memsw.limit_in_bytes", &limit),
            ("memsw.usage_in_bytes", "0"),
            ("stat", ""),
        ];
        fs::create_dir("/sys/fs/cgroup/memory").unwrap();
        for (folder, (name, text)) in
            ["", "memory"].into_iter().flat_map(|f| files.map(|it| (f, it)))
        {
            fs::write(format!("/sys/fs/cgroup/{folder}/memory.{name}"), text).unwrap();
        }
        let mut endpoint = me.join(1)?;
        assert_refused(endpoint.loan(16 * MIB), "memory.max");
        let heap = Heap::new(&endpoint.world());
        assert_refused(heap.array::<u8, _>(&mut endpoint, 16 * MIB), "memory.max");
        endpoint.loan(8 * MIB).map(drop)
    });
    let hide = r#"mount -t tmpfs none /sys/fs/cgroup && exec "$@""#;
    stage.under(&["unshare", "--mount", "sh", "-c", hide, "sh"]).run(1);
}

/// Rank 0 broadcasts, and one more of the others stops reading every 150 frames, until only rank 1
/// is left. Gives how many frames the first of them has got.
fn publish_past_stopped_subscribers(endpoint: &mut Endpoint, len: usize) -> Result<usize, Error> {
    let (me, size) = (endpoint.rank().0, endpoint.size());
    let (subscribers, mut got_by_last) = (Vec::from_iter((1..size).map(Rank)), 0);
    endpoint.barrier()?;
    for frame in 0..150 * (size - 2) {
        let readers = Vec::from_iter((1..size - 1 - frame / 150).map(Rank));
        if me == 0 {
            let loan = endpoint.loan_timeout(len, Duration::from_secs(10))?;
            let skipped = endpoint.broadcast_loan(&subscribers, Tag(frame), loan)?;
            assert!(readers.iter().all(|reader| !skipped.contains(reader)), "{skipped:?}");
            got_by_last += usize::from(!skipped.contains(&Rank(size - 1)));
            readers.iter().try_for_each(|&reader| endpoint.recv(reader, Tag(frame)).map(drop))?;
        } else if readers.contains(&Rank(me)) {
            assert!(endpoint.recv(Rank(0), Tag(frame))?.is_lent());
            endpoint.send(Rank(0), Tag(frame), b"")?;
        }
    }
    endpoint.barrier().map(|()| got_by_last)
}

/// As with the defaults and frames of 8 MiB, the memory holds as many frames as one peer may have.
#[test]
fn stopped_subscribers_leave_the_publisher_memory_to_go_on() {
    let stage = Stage::new(|me| {
        let got = publish_past_stopped_subscribers(&mut me.join(6)?, 8 << 10)?;
        assert!(me.rank != Rank(0) || got == 96, "{got} frames");
        Ok(())
    });
    stage.set("max_loan_memory", "1 MiB").run(6);
}

#[test]
fn a_stopped_subscriber_leaves_room_for_a_frame_that_is_a_third_of_the_memory() {
    let stage =
        Stage::new(|me| publish_past_stopped_subscribers(&mut me.join(3)?, 360_000).map(drop));
    stage.set("max_loan_memory", "1 MiB").run(3);
}

#[test]
fn a_receiver_that_is_sent_loans_by_name_may_hold_all_the_memory() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(0) {
            let held: Result<Vec<_>, _> = (0..128).map(|_| endpoint.recv(Any, Any)).collect();
            assert!(held?.iter().all(|message| message.is_lent()));
            return Ok(());
        }
        (0..128).try_for_each(|_| {
            let loan = endpoint.loan(8 << 10)?;
            Ok(endpoint.send_loan_timeout(Rank(0), Tag(0), loan, DEADLINE)?)
        })
    });
    stage.set("max_loan_memory", "1 MiB").run(2);
}
