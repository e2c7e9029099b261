//! Loans.

use std::thread;

use shmlink::{Any, Endpoint, Error, Loan, Rank, Tag};

use crate::*;

fn filled(endpoint: &mut Endpoint, len: usize) -> Result<Loan, Error> {
    let mut loan = endpoint.loan(len)?;
    loan.copy_from_slice(&bytes(len));
    Ok(loan)
}

#[test]
fn a_loan_is_read_in_place_after_both_endpoints_have_gone() {
    job(2, "", |me, mut endpoint| {
        let lengths = [0, 1, 4096, 5 << 20];
        if me == 1 {
            drop(filled(&mut endpoint, 77)?);
            return lengths.into_iter().try_for_each(|len| {
                let loan = filled(&mut endpoint, len)?;
                endpoint.send_loan(Rank(0), Tag(1), loan)?;
                endpoint.send(Rank(0), Tag(2), b"in between")
            });
        }
        let messages: Vec<_> = std::iter::from_fn(|| endpoint.recv(Rank(1), Any).ok()).collect();
        drop(endpoint);
        assert_eq!(messages.len(), 2 * lengths.len());
        let check = move || {
            for (pair, len) in messages.chunks(2).zip(lengths) {
                assert!(pair[0].is_lent() && !pair[1].is_lent());
                assert!(*pair[0] == bytes(len) && pair[0].as_ptr().addr() % 16 == 0);
            }
        };
        thread::spawn(check).join().unwrap();
        Ok(())
    });
}

#[test]
fn a_receiver_that_holds_everything_pushes_back_until_it_drops_a_loan() {
    for setting in ["max_loan_memory=8KiB", "max_in_flight=4"] {
        let meet = meeting(2);
        job(2, setting, move |me, mut endpoint| {
            if me == 0 {
                let (kept, dropped) = (endpoint.recv(Any, Any)?, endpoint.recv(Any, Any)?);
                meet();
                drop(dropped);
                assert!(*endpoint.recv(Any, Any)? == bytes(3) && *kept == bytes(1));
                return Ok(());
            }
            let mut lend = |len, timeout| {
                let mut loan = endpoint.loan_timeout(len, timeout)?;
                loan.copy_from_slice(&bytes(len));
                Ok::<_, Error>(endpoint.send_loan_timeout(Rank(0), Tag(0), loan, timeout)?)
            };
            lend(1, DEADLINE).and(lend(2, DEADLINE))?;
            let error = lend(3, BRIEF).unwrap_err();
            assert!(error.to_string().contains(setting.split_once('=').unwrap().0), "{error}");
            meet();
            lend(3, DEADLINE)
        });
    }
}

#[test]
fn a_broadcast_skips_only_those_that_hold_their_limit() {
    let meet = meeting(3);
    job(3, "max_in_flight=2", move |me, mut endpoint| {
        let mut kept = Vec::new();
        for (len, skipped) in [(10, vec![]), (20, vec![Rank(2)])] {
            if me == 0 {
                let loan = filled(&mut endpoint, len)?;
                assert_eq!(endpoint.broadcast_loan(&[Rank(1), Rank(2)], Tag(0), loan)?, skipped);
            } else if !skipped.contains(&Rank(me)) {
                let message = endpoint.recv(Any, Any)?;
                assert!(message.is_lent() && *message == bytes(len));
                kept.extend((me == 2).then_some(message));
            }
            meet();
        }
        Ok(())
    });
}

#[test]
fn a_loan_that_cannot_be_made_or_sent_says_why_and_is_not_lost() {
    let mut endpoint = alone("max_loan_memory=8KiB");
    assert_matches!(endpoint.loan(8193), Err(Error::TooLong { .. }));
    let loan = filled(&mut endpoint, 8000).unwrap();
    assert_matches!(endpoint.loan(1), Err(Error::LoansHeld { .. }));
    let unsent = endpoint.send_loan(Rank(9), Tag(0), loan).unwrap_err();
    assert_matches!(unsent.error, Error::NoSuchRank { .. });
    endpoint.send_loan(Rank(0), Tag(0), unsent.loan).unwrap();
    assert!(*endpoint.recv(Any, Any).unwrap() == bytes(8000));
    assert_matches!(endpoint.loan(1), Ok(_));
}

#[test]
fn a_truncated_loan_is_that_long_to_everyone() {
    let mut endpoint = alone("");
    let mut loan = endpoint.loan(100).unwrap();
    loan.truncate(3);
    loan.as_mut().copy_from_slice(b"abc");
    assert_eq!((loan.as_ref(), &*format!("{loan:?}")), (&b"abc"[..], "Loan { len: 3, .. }"));
    endpoint.send_loan(Rank(0), Tag(0), loan).unwrap();
    assert_eq!(endpoint.counters(Rank(0)).unwrap().bytes_sent, 3);
}

#[test]
fn a_tried_loan_never_waits_and_one_that_cannot_go_comes_back() {
    let meet = meeting(2);
    job(2, "max_in_flight=2 max_loan_memory=8k", move |me, mut endpoint| {
        if me == 1 {
            meet();
            assert!(endpoint.recv(Rank(0), Tag(1))?.is_lent());
            meet();
            assert_eq!(endpoint.recv(Rank(0), Any)?[..], [7]);
            return Ok(());
        }
        let (first, mut second) = (endpoint.try_loan(1)?, endpoint.try_loan(1)?);
        second[0] = 7;
        endpoint.try_send_loan(Rank(1), Tag(1), first)?;
        assert_matches!(endpoint.try_loan(1), Err(Error::WouldBlock));
        let unsent = endpoint.try_send_loan(Rank(1), Tag(2), second).unwrap_err();
        assert_eq!(unsent.error, Error::WouldBlock);
        meet();
        meet();
        endpoint.try_send_loan(Rank(1), Tag(2), unsent.loan)?;
        endpoint.try_loan(1).map(drop)
    });
}
