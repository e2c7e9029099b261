//! Memory that was given back is used again, and a shortage fails one call.

use rustix::process::Resource;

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
