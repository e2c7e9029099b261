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
