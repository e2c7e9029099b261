//! The descriptors that the two ends of a link hand each other.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::process::{
    DumpableBehavior, Resource, Rlimit, geteuid, set_dumpable_behavior, setrlimit,
};

use crate::*;

/// How many descriptors wait in the sockets of `process`.
fn in_flight_to(process: &stage::Process) -> usize {
    let files = fs::read_dir(format!("/proc/{}/fdinfo", process.id())).unwrap();
    let texts = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
    let count = |text: String| text.split_once("scm_fds:")?.1.trim().parse::<usize>().ok();
    texts.filter_map(count).sum()
}

/// Each side takes one turn at a time, so that every packet of the handshake waits for its reader.
#[test]
#[ignore = "runs 40 processes, and needs Linux 5.6"]
fn ranks_that_are_away_leave_their_user_room_for_descriptors_in_flight() {
    const SIDE: u32 = 20;
    let stage = Stage::new(|me| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(1024), maximum: Some(1024) }).unwrap();
        // Root is exempt from the limit. The count is for each user, so no other test has this one.
        if geteuid().is_root() {
            me.become_user(users::OWNER + 2);
        }
        let mut endpoint = me.join(2 * SIDE)?;
        me.pause_at("joined");
        let is_sender = me.rank.0 < SIDE;
        for to in (SIDE..2 * SIDE).filter(|_| is_sender) {
            endpoint.start_send(Rank(to), Tag(0), bytes(3000), Result::unwrap)?;
        }
        while {
            me.say("away");
            me.hear() == "take a turn"
        } {
            endpoint.sleep(Duration::from_millis(3))?;
        }
        for from in (0..SIDE).filter(|_| !is_sender) {
            assert!(*endpoint.recv(Rank(from), Tag(0))? == bytes(3000));
        }
        endpoint.barrier()?;
        endpoint.finalize()
    });
    let mut ranks = stage.start_all(2 * SIDE);
    ranks.iter_mut().for_each(|rank| rank.says("joined"));
    let tell = |ranks: &mut [stage::Process], line| {
        ranks.iter_mut().for_each(|rank| rank.say(line));
        ranks.iter_mut().for_each(|rank| rank.says("away"));
    };
    tell(&mut ranks, "start");
    let mut counts = Vec::new();
    for side in [1, 0, 1, 0, 1, 0] {
        tell(ranks.chunks_mut(SIDE as usize).nth(side).unwrap(), "take a turn");
        counts.push(ranks.iter().map(in_flight_to).sum::<usize>());
    }
    // Two greetings of four from each rank of one side.
    assert_eq!(counts.iter().max(), Some(&(8 * SIDE as usize)), "{counts:?}");
    ranks.iter_mut().for_each(|rank| rank.say("finish"));
    ranks.into_iter().for_each(stage::Process::succeeds);
}

#[test]
#[ignore = "needs root, to open the files behind its mappings"]
fn nobody_can_get_a_way_to_write_to_a_peers_half() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let is_theirs = |line: &&str| line.contains(" r--s ") && line.contains("memfd:shmlink");
        let (range, _) = maps.lines().find(is_theirs).unwrap().split_once(' ').unwrap();
        let [start, end] = <[&str; 2]>::from(range.split_once('-').unwrap())
            .map(|hex| usize::from_str_radix(hex, 16).unwrap());

        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: more access to a mapping changes none of its bytes.
        assert_eq!(unsafe { libc::mprotect(start as *mut _, end - start, access) }, -1);
        let file = File::options().write(true).open(format!("/proc/self/map_files/{range}"));
        assert_eq!(file.unwrap().write_at(&[0], 12).unwrap_err().raw_os_error(), Some(libc::EPERM));
        converse(&mut endpoint, me.other())
    });
    stage.run(2);
}

#[test]
fn a_peers_pool_cannot_be_written() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        endpoint.send(me.other(), Tag(0), &bytes(3000))?;
        endpoint.recv(me.other(), Tag(0))?;
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let is_theirs = |line: &&str| line.contains(" r--s ") && line.contains("memfd:shmlink");
        let refusals = maps.lines().filter(is_theirs).map(|line| {
            let range = line.split_once(' ').unwrap().0.split_once('-').unwrap();
            let [start, end] =
                <[_; 2]>::from(range).map(|it| usize::from_str_radix(it, 16).unwrap());
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: more access to a mapping changes none of its bytes.
            unsafe { libc::mprotect(start as *mut _, end - start, access) }
        });
        // Its half, and a piece of its pool.
        assert_eq!(Vec::from_iter(refusals), [-1, -1]);
        endpoint.barrier()
    });
    stage.run(2);
}

/// The server has more greetings waiting than it may, and its clients may not look into its `/proc`.
#[test]
#[ignore = "needs root, to look into processes that are not dumpable"]
fn peers_that_cannot_take_an_offer_are_sent_their_descriptors() {
    const CLIENTS: u32 = 4;
    let stage = Stage::new(|me| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(1024), maximum: Some(1024) }).unwrap();
        me.become_user(users::OWNER);
        set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
        let mut endpoint = me.join(CLIENTS + 1)?;
        me.pause_at("joined");
        if me.rank == Rank(0) {
            endpoint.sleep(BRIEF)?;
            me.say("answered");
            return (1..=CLIENTS).try_for_each(|client| converse(&mut endpoint, Rank(client)));
        }
        endpoint.start_send(Rank(0), Tag(1), &[], Result::unwrap)?;
        me.pause_at("called");
        converse(&mut endpoint, Rank(0))
    });
    let mut ranks = stage.set("add_procs_cutoff", 0).start_all(CLIENTS + 1);
    ranks.iter_mut().for_each(|rank| rank.says("joined"));
    let (server, clients) = ranks.split_first_mut().unwrap();
    for client in &mut *clients {
        client.say("call");
        client.says("called");
    }
    server.say("answer");
    server.says("answered");
    assert_eq!(clients.iter().map(in_flight_to).sum::<usize>(), 8, "two should have offers");
    clients.iter_mut().for_each(|client| client.say("go on"));
    ranks.into_iter().for_each(stage::Process::succeeds);
}
