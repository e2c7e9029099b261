//! Large messages that go straight from buffer to buffer, and those that cannot.

use std::time::Duration;

use shmlink::{Any, Endpoint, Error, Rank, Tag};

use crate::{DEADLINE, bytes, job, meeting};

/// A sender then waits for an invitation however busy the machine is.
const PATIENT: &str = "spin_time=60s single_copy_wait=60s";
const LEN: usize = (9 << 20) + 1;

/// Repeats `exchange` until one of its messages has gone by single copy. Any may go in parts, if the
/// receiver is slow to answer.
fn until_copied_once(
    endpoint: &mut Endpoint,
    mut exchange: impl FnMut(&mut Endpoint) -> Result<(), Error>,
) -> Result<(), Error> {
    let peer = Rank(1 - endpoint.rank().0);
    let count = |endpoint: &mut Endpoint| {
        endpoint.counters(peer).map(|seen| seen.single_copies_sent + seen.single_copies_received)
    };
    let before = count(endpoint)?;
    while count(endpoint)? == before {
        match peer {
            Rank(0) => endpoint.send(peer, Tag(1), b"ready")?,
            _ => _ = endpoint.recv(peer, Tag(1))?,
        }
        exchange(endpoint)?;
    }
    Ok(())
}

#[test]
#[cfg_attr(not(target_pointer_width = "64"), ignore = "an emulator has no single copy")]
fn every_kind_of_waiting_receive_gets_a_single_copy() {
    job(2, &format!("{PATIENT} single_copy_min=1KiB"), |me, mut endpoint| {
        for len in [1024, 8191, 8192, 8193, 65_537, LEN] {
            for (source, timeout) in [(Some(Rank(0)), None), (None, None), (None, Some(DEADLINE))] {
                let message = bytes(len);
                until_copied_once(&mut endpoint, |endpoint| {
                    if me == 0 {
                        return endpoint.send(Rank(1), Tag(0), &message);
                    }
                    let mut buffer = vec![0xEE; len + 1];
                    let status = match timeout {
                        None => endpoint.recv_into(source, Any, &mut buffer)?,
                        Some(time) => endpoint.recv_into_timeout(source, Any, &mut buffer, time)?,
                    };
                    assert!(buffer[..status.len()] == message && buffer[len] == 0xEE);
                    Ok(())
                })?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_large_send_does_not_wait_for_a_receiver_that_is_away() {
    let meet = meeting(2);
    job(2, "single_copy_min=64k", move |me, mut endpoint| {
        if me == 0 {
            for len in [100_000, 200_000] {
                endpoint.send(Rank(1), Tag(0), &bytes(len))?;
            }
            assert!(endpoint.counters(Rank(1))?.waits > 0, "no message was shown");
            meet();
            return Ok(());
        }
        meet();
        for len in [100_000, 200_000] {
            let mut buffer = vec![0; len];
            endpoint.recv_into(Rank(0), Any, &mut buffer)?;
            assert!(buffer == bytes(len));
        }
        assert_eq!(endpoint.counters(Rank(0))?.single_copies_received, 0);
        Ok(())
    });
}

#[test]
#[cfg_attr(not(target_pointer_width = "64"), ignore = "an emulator has no single copy")]
fn a_receive_that_keeps_timing_out_loses_no_single_copy() {
    job(2, PATIENT, |me, mut endpoint| {
        let (message, mut buffer) = (bytes(LEN), vec![0; LEN]);
        for micros in [1, 30, 300, 1000, 3000] {
            let time = Duration::from_micros(micros);
            until_copied_once(&mut endpoint, |endpoint| {
                if me == 0 {
                    return endpoint.send(Rank(1), Tag(0), &message);
                }
                while endpoint.recv_into_timeout(Any, Any, &mut buffer, time) == Err(Error::Timeout)
                {
                    buffer.fill(0);
                }
                assert!(buffer == message);
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn the_setting_turns_single_copy_off() {
    job(2, &format!("{PATIENT} single_copy=off"), |me, mut endpoint| {
        let mut buffer = bytes(LEN);
        match me {
            0 => endpoint.send(Rank(1), Tag(0), &buffer)?,
            _ => _ = endpoint.recv_into(Rank(0), Any, &mut buffer)?,
        }
        let seen = endpoint.counters(Rank(1 - me))?;
        assert_eq!((seen.single_copies_sent, seen.single_copies_received), (0, 0));
        Ok(())
    });
}

/// Makes `call` fail for this thread from now on, as a container's filter would.
#[cfg(target_arch = "x86_64")]
fn forbid(call: libc::c_long) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
    let (rules, refuse) = ([(call, Vec::new())].into(), SeccompAction::Errno(libc::EPERM as u32));
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, TargetArch::x86_64);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn messages_go_on_when_either_copy_is_forbidden_in_mid_run() {
    job(2, PATIENT, |me, mut endpoint| {
        let message = bytes(1 << 20);
        let mut exchange = |endpoint: &mut Endpoint| {
            if me == 0 {
                return endpoint.send(Rank(1), Tag(0), &message);
            }
            let mut buffer = vec![0; message.len()];
            endpoint.recv_into(Rank(0), Any, &mut buffer)?;
            assert!(buffer == message);
            Ok(())
        };
        until_copied_once(&mut endpoint, &mut exchange)?;
        // The receiver then does all the copying,
        forbid(libc::SYS_process_vm_writev);
        until_copied_once(&mut endpoint, &mut exchange)?;
        // and then fragments do.
        forbid(libc::SYS_process_vm_readv);
        let before = endpoint.counters(Rank(1 - me))?;
        (0..5).try_for_each(|_| exchange(&mut endpoint))?;
        let after = endpoint.counters(Rank(1 - me))?;
        assert_eq!(after.single_copies_sent, before.single_copies_sent);
        assert_eq!(after.single_copies_received, before.single_copies_received);
        Ok(())
    });
}
