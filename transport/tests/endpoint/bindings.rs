//! What a binding to another language, such as MPI's, needs besides the usual calls.
#![allow(unsafe_code)]

use shmlink::{Any, Tag};

use crate::*;

#[test]
fn a_request_without_a_scope_outlives_the_call_that_started_it() {
    job(2, "", |me, endpoint| {
        let (other, sent, mut received) = (Rank(1 - me), bytes(3 << 20), vec![0; 3 << 20]);
        let shared = endpoint.share();
        let mut requests = shared.with(|endpoint| {
            // SAFETY: both buffers are left alone until `wait_all` has returned.
            let mut scope = unsafe { endpoint.unscoped() };
            Ok([scope.isend(other, Tag(1), &sent)?, scope.irecv_into(other, Any, &mut received)?])
        })?;
        shared.wait_all(&mut requests)?;
        assert!(received == sent);
        shared.finalize()
    });
}

#[test]
fn a_matched_message_can_be_received_by_a_request() {
    job(2, "max_unmatched=1k", |me, mut endpoint| {
        for len in [0, 8, 3 << 20] {
            if me == 0 {
                endpoint.ssend(Rank(1), Tag(1), &bytes(len))?;
                continue;
            }
            let (message, mut buffer) = (endpoint.mprobe(Any, Any)?, vec![0; len]);
            endpoint.scope(|scope| scope.irecv_matched_into(message, &mut buffer).map(drop))?;
            assert!(buffer == bytes(len));
        }
        endpoint.finalize()
    });
}

#[test]
fn a_scope_reports_the_failure_of_a_matched_receive_in_the_ranks_of_its_message() {
    let meet = meeting(2);
    job(2, "max_unmatched=1k single_copy=off", move |me, mut endpoint| {
        let reversed = endpoint.world().split(&mut endpoint, 0, -i64::from(me))?;
        if me == 0 {
            let _unsent = endpoint.on(&reversed).isend(Rank(0), Tag(1), bytes(1 << 20))?;
            meet();
            return Ok(());
        }
        let (message, mut buffer) = (endpoint.on(&reversed).mprobe(Any, Any)?, vec![0; 1 << 20]);
        meet();
        let ended =
            endpoint.scope(|scope| scope.irecv_matched_into(message, &mut buffer).map(drop));
        assert_matches!(ended, Err(Error::PeerGone { rank: Rank(1), .. }));
        Ok(())
    });
}

#[test]
fn a_truncating_receive_leaves_nothing_of_its_message_to_the_next() -> Result<(), Error> {
    let me = Rank(0);
    let mut endpoint = Endpoint::join_with(&fresh_name(), me, 1, &config("").with_mpi_rules())?;
    for len in [9, 200_000] {
        let mut short = endpoint.irecv_into(me, Any, vec![0; 8])?;
        let mut next = endpoint.irecv(me, Any)?;
        endpoint.send(me, Tag(1), &bytes(len))?;
        endpoint.send(me, Tag(2), b"")?;
        assert_eq!(endpoint.wait(&mut short)?.len(), len);
        assert_eq!(short.take_buffer().unwrap(), bytes(len)[..8]);
        assert_eq!(endpoint.wait(&mut next)?.tag(), Tag(2));
    }
    Ok(())
}
