//! Unrelated processes that meet by a name.

use std::collections::BTreeSet;

use shmlink::{Any, Cause, Error, Tag};

use crate::*;

#[test]
fn one_receive_serves_clients_that_come_and_go_each_under_a_fresh_rank() {
    let name = fresh_name();
    threads(4, move |me| {
        if me > 0 {
            return (0..5).try_for_each(|_| {
                let mut client = alone("");
                let server = client.connect(&name)?;
                client.send(server, Tag(me), b"ping")?;
                client.recv(server, Any).map(|reply| assert_eq!(reply.tag(), Tag(me)))
            });
        }
        let (mut server, mut seen) = (alone(""), BTreeSet::new());
        server.listen(&name)?;
        (0..15).try_for_each(|_| {
            let request = server.recv(Any, Any)?;
            assert!(seen.insert(request.source()));
            server.send(request.source(), request.tag(), b"pong")
        })
    });
}

#[test]
fn a_server_refuses_beyond_extra_procs_and_an_eviction_makes_room() {
    let name = fresh_name();
    threads(2, move |me| {
        if me == 0 {
            let mut server = alone("extra_procs=1");
            server.listen(&name)?;
            assert_matches!(alone("").listen(&name), Err(Error::NameTaken { .. }));
            let evicted = server.recv(Any, Any)?.source();
            server.disconnect(evicted)?;
            assert_matches!(server.send(evicted, Tag(0), b""), Err(Error::PeerGone { .. }));
            return server.recv(Any, Any).map(|message| assert_ne!(message.source(), evicted));
        }
        let (mut first, mut second) = (alone(""), alone(""));
        let server = first.connect(&name)?;
        assert_matches!(second.connect(&name), Err(Error::PeerGone { cause: Cause::Full, .. }));
        first.send(server, Tag(0), b"")?;
        assert_matches!(
            first.recv(server, Any),
            Err(Error::PeerGone { cause: Cause::Disconnected, .. })
        );
        let server = second.connect(&name)?;
        second.send(server, Tag(0), b"")
    });
}

#[test]
fn a_call_to_nobody_times_out_and_takes_up_no_room() {
    let mut client = alone("extra_procs=1");
    (0..2).for_each(|_| {
        assert_eq!(client.connect_timeout(&fresh_name(), BRIEF), Err(Error::Timeout))
    });
    let error = alone("extra_procs=0").connect("anything").unwrap_err();
    assert!(error.to_string().contains("extra_procs is 0"), "{error}");
}

#[test]
fn a_server_hears_of_each_client_before_its_messages_and_lists_those_that_are_left() {
    let (name, meet) = (fresh_name(), meeting(2));
    threads(2, move |me| {
        if me == 1 {
            let (mut first, server) = Endpoint::connect_to(&name)?;
            first.call(server, Tag(0), b"")?;
            let (mut second, server) = Endpoint::connect_to(&name)?;
            assert_eq!(second.peers()?, [server]);
            drop(first);
            second.send(server, Tag(1), b"")?;
            meet();
            return Ok(());
        }
        let (mut server, (log, events)) = (Endpoint::standalone()?, std::sync::mpsc::channel());
        server.listen(&name)?;
        let request = server.recv(Any, Tag(0))?;
        let (up, gone) = (log.clone(), log.clone());
        server.on_peer_up(move |rank| up.send(format!("up {rank}")).unwrap());
        server.on_peer_gone(move |rank, _| gone.send(format!("gone {rank}")).unwrap());
        server.on_message(Tag(1), move |_, it| log.send(format!("from {}", it.source())).unwrap());
        server.reply(&request, b"")?;
        let mut seen = Vec::new();
        while seen.len() < 4 {
            server.progress_timeout(DEADLINE)?;
            seen.extend(events.try_iter());
        }
        // A client's end of a link is up before the server's, so only each client's own order is sure.
        seen.sort_by_key(|event| event.ends_with('2'));
        assert_eq!(seen, ["up 1", "gone 1", "up 2", "from 2"]);
        assert_eq!(server.peers()?, [Rank(2)]);
        meet();
        Ok(())
    });
}

#[test]
fn the_peers_of_a_job_need_no_link() {
    let meet = meeting(3);
    job(3, "add_procs_cutoff=0", move |me, mut endpoint| {
        let peers = endpoint.peers()?;
        meet();
        assert_eq!(peers, (0..3).filter(|&rank| rank != me).map(Rank).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_server_that_stops_listening_frees_the_name_and_keeps_its_clients() {
    let name = fresh_name();
    threads(2, move |me| {
        if me == 1 {
            let (mut client, server) = Endpoint::connect_to(&name)?;
            client.call(server, Tag(0), b"")?;
            assert_eq!(alone("").connect_timeout(&name, BRIEF), Err(Error::Timeout));
            alone("").listen(&name)?;
            return client.send(server, Tag(1), b"");
        }
        let mut server = alone("");
        server.listen(&name)?;
        let request = server.recv(Any, Any)?;
        server.stop_listening(&name)?;
        assert_matches!(server.stop_listening(&name), Err(Error::InvalidArgument(_)));
        server.reply(&request, b"")?;
        assert_eq!(server.recv(Any, Any)?.tag(), Tag(1));
        assert_matches!(server.recv(Any, Any), Err(Error::PeerGone { .. }));
        Ok(())
    });
}
