//! Peers that leave.

use shmlink::{Any, Cause, Error, Rank, Tag};

use crate::*;

#[test]
fn a_peer_is_gone_only_after_its_last_message() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 1 {
            [5, 100_000].iter().try_for_each(|&len| endpoint.send(Rank(0), Tag(1), &bytes(len)))?;
            endpoint.finalize()?;
            meet();
            return Ok(());
        }
        meet();
        let sent = endpoint.send(Rank(1), Tag(0), b"late");
        assert_matches!(sent, Err(Error::PeerGone { rank: Rank(1), cause: Cause::Exited, .. }));
        assert!(*endpoint.recv(Rank(1), Any)? == bytes(5));
        assert!(*endpoint.recv(Any, Any)? == bytes(100_000));
        assert_matches!(endpoint.recv(Rank(1), Any), Err(Error::PeerGone { .. }));
        Ok(())
    });
}

#[test]
fn any_source_reports_a_crash_once_and_an_exit_only_when_no_sender_remains() {
    job(4, "", |me, mut endpoint| match me {
        1 => {
            crash(endpoint);
            Ok(())
        }
        2 => endpoint.finalize(),
        3 => endpoint.recv(Rank(0), Any).and_then(|_| endpoint.send(Rank(0), Tag(0), b"last")),
        _ => {
            let first = endpoint.recv(Any, Any);
            assert_matches!(
                first,
                Err(Error::PeerGone { rank: Rank(1), cause: Cause::Crashed, .. })
            );
            assert_matches!(endpoint.recv(Rank(2), Any), Err(Error::PeerGone { .. }));
            assert_matches!(endpoint.recv_timeout(Any, Any, BRIEF), Err(Error::Timeout));
            endpoint.send(Rank(3), Tag(0), b"")?;
            assert_eq!(*endpoint.recv(Any, Any)?, *b"last");
            for _ in 0..2 {
                assert_matches!(
                    endpoint.recv(Any, Any),
                    Err(Error::PeerGone { rank: Rank(3), .. })
                );
            }
            Ok(())
        }
    });
}

#[test]
fn peers_that_never_had_a_link_are_seen_to_leave() {
    job(5, "add_procs_cutoff=0", |me, mut endpoint| {
        if me == 0 {
            assert_matches!(endpoint.recv(Any, Any), Err(Error::PeerGone { .. }));
            let sent = endpoint.send(Rank(2), Tag(0), b"");
            assert_matches!(sent, Err(Error::PeerGone { cause: Cause::Absent, .. }));
        }
        Ok(())
    });
}

#[test]
fn a_blocked_sender_is_freed_and_gets_its_fragments_back() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 1 {
            meet();
            meet();
            crash(endpoint);
            return Ok(());
        }
        meet();
        while endpoint.try_send(Rank(1), Tag(0), &[0; 4000]).is_ok() {}
        assert!(endpoint.counters(Rank(1))?.fragments_out > 0);
        meet();
        assert_matches!(endpoint.send(Rank(1), Tag(0), b"x"), Err(Error::PeerGone { .. }));
        // The peer lets go of its mappings just after its farewell.
        while endpoint.fragments_out()? > 0 {
            endpoint.progress()?;
        }
        Ok(())
    });
}
