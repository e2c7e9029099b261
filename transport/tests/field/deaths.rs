//! Peers that die, and peers that only look dead.

use std::fs;

use crate::*;

#[test]
fn every_call_that_is_blocked_on_a_killed_rank_returns() {
    const SIZE: u32 = 8;
    let stage = Stage::new(|me| {
        let (mut endpoint, victim) = (me.join(SIZE)?, Rank(0));
        if me.rank == victim {
            me.pause_at("idle");
        }
        let loan = endpoint.loan(1)?;
        endpoint.send_loan(victim, Tag(0), loan)?;
        let (loan, large) = (endpoint.loan(1)?, bytes(1 << 20));
        me.say("calling");
        let outcome = match me.rank.0 {
            1 => endpoint.barrier(),
            2 => endpoint.recv_into(Any, Any, &mut []).map(drop),
            3 => endpoint.send(victim, Tag(0), &large),
            4 => endpoint.send_loan(victim, Tag(0), loan).map_err(Error::from),
            5 => endpoint.recv(victim, Any).map(drop),
            6 => endpoint.share().recv(victim, Any).map(drop),
            // The loan that the victim held comes back.
            _ => endpoint.loan(1).and_then(|_| endpoint.probe(victim, Any)).map(drop),
        };
        me.pause_at(&outcome.unwrap_err().to_string());
        Ok(())
    });
    let stage = stage.set("max_in_flight", 2).set("max_loan_memory", "8 KiB");
    let mut survivors = stage.start_all(SIZE);
    let mut victim = survivors.remove(0);
    victim.says("idle");
    survivors.iter_mut().for_each(|survivor| survivor.blocks_at("calling"));
    victim.kill();
    survivors.iter_mut().for_each(|survivor| survivor.says("rank 0 is gone: it crashed"));
}

#[test]
fn what_a_killed_rank_had_sent_and_lent_can_still_be_read() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        if me.rank == Rank(1) {
            endpoint.send(Rank(0), Tag(0), &bytes(20_000))?;
            let loan = filled(&mut endpoint, 1 << 20)?;
            endpoint.send_loan(Rank(0), Tag(0), loan)?;
        }
        me.pause_at("sent");
        let (copied, lent) = (endpoint.recv(Any, Any)?, endpoint.recv(Any, Any)?);
        assert_eq!(cause_of(endpoint.recv(Any, Any)), Cause::Crashed);
        drop(endpoint);
        assert!(*copied == bytes(20_000) && *lent == bytes(1 << 20));
        assert_eq!(bytemuck::cast_slice::<u8, u128>(&lent).len(), 1 << 16);
        Ok(())
    });
    let (mut receiver, mut sender) = (stage.start(0), stage.start(1));
    receiver.says("sent");
    sender.says("sent");
    sender.kill();
    receiver.say("go on");
    receiver.succeeds();
}

#[test]
fn a_job_whose_ranks_are_all_killed_leaves_nothing_and_starts_again() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        converse(&mut endpoint, me.other())?;
        me.pause_at("running");
        Ok(())
    });
    for _ in 0..3 {
        let mut ranks = stage.start_all(2);
        ranks.iter_mut().for_each(|rank| rank.says("running"));
        let mappings = ranks.iter().flat_map(|rank| gauges::shared_mappings(rank.id()));
        let mappings: Vec<_> = mappings.collect();
        assert!(!mappings.is_empty());
        assert!(
            mappings.iter().all(|row| row.ends_with("/memfd:shmlink (deleted)")),
            "{mappings:?}"
        );

        let held: Vec<_> = ranks.iter().flat_map(|rank| gauges::descriptors(rank.id())).collect();
        let names = || {
            let table = fs::read_to_string("/proc/net/unix").unwrap();
            let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
            let is_theirs = |row: &Vec<_>| held.contains(&format!("socket:[{}]", row[6]).into());
            rows.filter(is_theirs)
                .filter_map(|row| Some(row.get(7)?.to_string()))
                .collect::<Vec<_>>()
        };
        // The table is read in pieces, and may skip a row while other sockets come and go.
        eventually("they have sockets", || !names().is_empty());
        assert!(names().iter().all(|name| name.starts_with('@')), "a socket is a file");
        ranks.iter_mut().for_each(stage::Process::kill);
        assert_eq!(names(), [""; 0]);
    }
}

#[test]
fn a_stopped_peer_is_alive() {
    let stage = Stage::new(|me| {
        let mut endpoint = me.join(2)?;
        me.pause_at("linked");
        if me.rank == Rank(0) {
            let large = bytes(16 << 20);
            assert_eq!(endpoint.send_timeout(Rank(1), Tag(0), &large, BRIEF), Err(Error::Timeout));
            assert_eq!(endpoint.recv_timeout(Any, Any, 10 * BRIEF).err(), Some(Error::Timeout));
            me.say("waited");
        }
        endpoint.send(me.other(), Tag(1), b"still here")?;
        assert_eq!(&*endpoint.recv(Any, Any)?, b"still here");
        endpoint.finalize()
    });
    for reliable in ["off", "on"] {
        let stage = stage.clone().set("reliable", reliable).set("reliable_retries", 20);
        let (mut waiter, mut stopped) = (stage.start(0), stage.start(1));
        waiter.says("linked");
        stopped.says("linked");
        stopped.stop();
        waiter.say("go on");
        waiter.says("waited");
        stopped.resume();
        stopped.say("go on");
        waiter.succeeds();
        stopped.succeeds();
    }
}
