//! A process that cannot start, or cannot meet another, says why.

use rustix::process::Resource;

use crate::limits::within;
use crate::warnings::warnings_of;
use crate::*;

const SIZE: u32 = 4;

/// Lets the others wait in start-up before `culprit` comes, and gives their errors. A rank that was
/// not told would outlast the test.
fn errors_of_the_others(stage: &Stage, culprit: u32, fault: &str) -> Vec<String> {
    let stage = stage.clone().set("join_timeout", "1h");
    let others = (0..SIZE).filter(|&rank| rank != culprit);
    let mut others: Vec<_> = others.map(|rank| stage.start(rank)).collect();
    for rank in &mut others {
        rank.say("no fault");
        rank.blocks_at("joining");
    }
    let mut culprit = stage.start(culprit);
    culprit.say(fault);
    others.iter_mut().map(stage::Process::hear).collect()
}

#[test]
fn the_others_are_told_at_once_of_a_wrong_size() {
    let stage = Stage::new(|me| {
        let size = me.hear().parse().unwrap_or(SIZE);
        me.say("joining");
        me.say(me.join(size).unwrap_err());
        Ok(())
    });
    for (culprit, size) in [(2, "5"), (0, "5"), (0, "2"), (3, "3")] {
        for error in errors_of_the_others(&stage, culprit, size) {
            let error = error.replace(&stage.job, "");
            assert!(error.contains(size) && error.contains(&format!("rank {culprit}")), "{error}");
        }
    }
}

#[test]
fn the_others_are_told_at_once_of_too_few_descriptors() {
    let stage = Stage::new(|me| {
        let open = gauges::descriptors("self").len() as u64 - 1;
        let spare = me.hear().parse().unwrap_or(100);
        me.say("joining");
        me.say(within(Resource::Nofile, open + spare, || me.join(SIZE)).unwrap_err());
        Ok(())
    });
    // Too few for an endpoint, for the barrier, and for the links.
    for (culprit, spare) in [(0, "1"), (2, "1"), (0, "6"), (2, "5"), (0, "12"), (2, "12")] {
        for error in errors_of_the_others(&stage, culprit, spare) {
            let blames = error.contains(&format!("rank {culprit} failed"));
            assert!(blames && error.contains("RLIMIT_NOFILE"), "{error}");
        }
    }
}

/// A reliable link copies a loan, and a bare one lends it.
#[test]
fn a_link_is_reliable_if_either_end_asks_and_the_others_stay_bare() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(3)?;
        let heap = shmlink::Heap::new(&endpoint.world());
        let counts = heap.atomics::<u32, _>(&mut endpoint, 1)?;
        for other in (0..3).map(Rank).filter(|&other| other != me.rank) {
            counts.fetch_add(&mut endpoint, other, 0, 1)?;
            for len in [8, 64 << 10, 2 << 20] {
                let loan = filled(&mut endpoint, len)?;
                endpoint.send_loan(other, Tag(0), loan)?;
                let message = endpoint.recv(other, Tag(0))?;
                assert_eq!(message.is_lent(), ![me.rank, other].contains(&Rank(1)));
                assert!(*message == bytes(len));
            }
        }
        heap.barrier(&mut endpoint)?;
        assert_eq!(counts.load(&mut endpoint, me.rank, 0), Ok(2));
        endpoint.barrier()?;
        endpoint.finalize()
    });
    let asking = stage.clone().set("reliable", "on");
    [stage.start(0), asking.start(1), stage.start(2)]
        .into_iter()
        .for_each(stage::Process::succeeds);
}

/// The limit leaves rank 0 room to accept the call, and so runs out while the link is made.
#[test]
fn a_peer_hears_which_limit_has_failed_its_link() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        me.pause_at("joined");
        if me.rank == Rank(1) {
            me.say(endpoint.recv(Rank(0), Any).unwrap_err());
            return Ok(());
        }
        let mut spare = Vec::new();
        within(Resource::Nofile, 100, || {
            spare.extend(std::iter::from_fn(|| std::fs::File::open("/").ok()));
            spare.truncate(spare.len() - 4);
            me.say("starved");
            endpoint.sleep(DEADLINE)
        })
    });
    let mut ranks = stage.set("add_procs_cutoff", 0).start_all(2);
    ranks.iter_mut().for_each(|rank| rank.says("joined"));
    ranks[0].say("go on");
    ranks[0].says("starved");
    ranks[1].say("go on");
    let error = ranks[1].hear();
    assert!(error.contains("RLIMIT_NOFILE") && !error.contains("crashed"), "{error}");
}

#[test]
fn a_name_that_is_taken_says_who_has_it() {
    let stage = Stage::new(|me| {
        let (mut first, mut second) = (Endpoint::standalone()?, Endpoint::standalone()?);
        let mut refusal = || second.listen(&me.job).unwrap_err().to_string();
        first.listen(&me.job)?;
        assert!(refusal().contains("another endpoint of this process"), "{}", refusal());
        // SAFETY: the child makes only system calls.
        if unsafe { libc::fork() } == 0 {
            me.linger();
            // SAFETY: it has no conditions.
            unsafe { libc::_exit(0) };
        }
        drop(first);
        assert!(refusal().contains("a child that was forked"), "{}", refusal());
        Ok(())
    });
    stage.run(1);
}

#[test]
fn a_client_that_cannot_meet_its_server_says_what_it_found() {
    let stage = Stage::new(|me| {
        let mut endpoint = Endpoint::join(&format!("{} {}", me.job, me.rank), Rank(0), 1)?;
        if me.rank == Rank(0) {
            endpoint.listen(&me.job)?;
            me.pause_at("listening");
        }
        loop {
            me.hear();
            let (_, warnings) = warnings_of(|| {
                for _ in 0..2 {
                    assert_eq!(endpoint.connect_timeout(&me.job, BRIEF), Err(Error::Timeout));
                }
            });
            assert_eq!(warnings.len(), 1, "{warnings:?}");
            me.say(&warnings[0]);
        }
    });
    let finds = |client: &mut stage::Process, what: &str| {
        client.say("call");
        let warning = client.hear();
        assert!(warning.contains(what), "{warning}");
    };
    finds(&mut stage.start(1), "network namespace");

    let volume = tempfile::tempdir_in("/tmp").unwrap();
    let stage = stage.set("socket_dir", volume.path().display());
    let mut client = stage.start(1);
    finds(&mut client, &format!("no socket {}/shmlink-", volume.path().display()));
    let mut server = stage.start(0);
    server.says("listening");
    finds(&mut client, "has not answered");
    server.kill();
    finds(&mut client, "has ended");
}
