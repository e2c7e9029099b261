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

#[test]
fn reliable_at_one_end_only_is_reported_at_both() {
    let stage = Stage::new(|me| {
        let (outcome, warnings) = warnings_of(|| me.join(2)?.barrier());
        me.say(warnings.join(" / "));
        outcome
    });
    let on = stage.clone().set("reliable", "on");
    let said = |stages: [&Stage; 2]| [stages[0].start(0), stages[1].start(1)].map(|mut r| r.hear());
    let [first, second] = said([&on, &stage]);
    assert!(first.contains("reliable is on here but off at rank 1"), "{first}");
    assert!(second.contains("reliable is off here but on at rank 0"), "{second}");
    assert_eq!([said([&on, &on]), said([&stage, &stage])], [[""; 2]; 2]);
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
