//! One small program for each way in which matching has gone wrong.

use std::time::Duration;

use shmlink::{Any, Config, Endpoint, Error, Rank, Tag};
use shmlink_model::{At, Sim, Simulation};

use crate::support::{body, config, seeds};

const RECEIVER: Rank = Rank(0);
/// It sends one long message, and is stopped at each step of that in turn.
const STALLED: Rank = Rank(1);
/// It sends messages of one and of two bytes, once the other is stopped.
const PROMPT: Rank = Rank(2);
const TAG: Tag = Tag(0);
const LONG: usize = 1500;
const STALL: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(10);
const CANARY: u8 = 0xca;

type End = Endpoint<Sim>;

/// Runs `receive` against the two senders. It says whether it has met the case that it is about,
/// which it must in some run.
fn beside_a_stalled_sender(receive: fn(&mut End) -> Result<bool, Error>) {
    let program = move |mut end: End| {
        let mut has_met_its_case = false;
        match end.rank() {
            STALLED => end.send(RECEIVER, TAG, &body(0, LONG))?,
            PROMPT => {
                end.sleep(MOMENT)?;
                (1..=2).try_for_each(|len| end.send(RECEIVER, TAG, &body(len, len)))?;
            }
            _ => has_met_its_case = receive(&mut end)?,
        }
        end.sleep(10 * STALL)?;
        Ok::<_, Error>(has_met_its_case)
    };
    for copying in ["single_copy=off", "single_copy_min=1k"] {
        let settings = config(&format!("max_frag_size=256 {copying}"));
        let job = Simulation::new(3).seeds(seeds(2)).config(settings);
        let mut cases = 0;
        job.stall(STALLED, At::EveryStep, STALL).check_with(program, |run| {
            for outcome in &run.outcomes {
                cases += u32::from(outcome.returned().unwrap().clone().unwrap());
            }
        });
        assert!(cases > 0, "no run with {copying} has met the case");
    }
}

#[test]
fn two_wildcard_receives_are_neither_held_up_nor_swapped_by_a_stalled_sender() {
    beside_a_stalled_sender(|end| {
        let (start, mut requests) = (end.now(), [end.irecv(Any, TAG)?, end.irecv(Any, TAG)?]);
        end.wait_all(&mut requests)?;
        assert!(end.now() - start < STALL / 2, "they have waited for the stalled sender");
        let lens = requests.map(|mut request| request.take_message().unwrap().len());
        assert!(matches!(lens, [LONG, 1] | [1, LONG | 2]), "they came as {lens:?}");
        Ok(lens == [1, 2])
    });
}

#[test]
fn a_receive_writes_nothing_past_its_message() {
    beside_a_stalled_sender(|end| {
        let mut buffer = [CANARY; LONG];
        let len = end.recv_into(Any, TAG, &mut buffer)?.len();
        assert!(buffer[len..].iter().all(|&byte| byte == CANARY), "it wrote past {len} bytes");
        Ok(len < LONG)
    });
}

#[test]
fn an_earlier_receive_does_not_steal_a_message_that_was_probed() {
    beside_a_stalled_sender(|end| {
        let mut earlier = end.irecv(Any, TAG)?;
        let probed = end.probe(PROMPT, TAG)?;
        let taken = end.wait(&mut earlier)?;
        assert_eq!(end.recv(PROMPT, TAG)?.status(), probed);
        Ok(taken.source() == PROMPT)
    });
}

#[test]
fn a_wildcard_receive_gets_what_a_wildcard_probe_has_seen() {
    beside_a_stalled_sender(|end| {
        end.sleep(2 * MOMENT)?;
        let probed = end.probe(Any, Any)?;
        end.sleep(2 * STALL)?;
        assert_eq!(end.recv(Any, Any)?.status(), probed);
        Ok(probed.source() == PROMPT)
    });
}

#[test]
fn a_receive_that_is_cancelled_has_written_nothing() {
    beside_a_stalled_sender(|end| {
        let mut request = end.irecv_into(STALLED, TAG, vec![CANARY; LONG])?;
        end.sleep(MOMENT)?;
        if !end.cancel(&mut request)? {
            end.wait(&mut request)?;
            assert!(request.take_buffer() == Some(body(0, LONG)));
            return Ok(false);
        }
        assert!(request.take_buffer() == Some(vec![CANARY; LONG]), "it has written");
        assert!(*end.recv(STALLED, TAG)? == body(0, LONG));
        Ok(true)
    });
}

#[test]
fn a_receive_that_times_out_has_written_nothing() {
    beside_a_stalled_sender(|end| {
        let (start, mut buffer) = (end.now(), [CANARY; LONG]);
        let outcome = end.recv_into_timeout(STALLED, TAG, &mut buffer, MOMENT);
        assert!(end.now() - start < STALL / 2, "it has outstayed its time-out");
        if outcome == Err(Error::Timeout) {
            assert!(buffer == [CANARY; LONG], "it has written");
            end.recv_into(STALLED, TAG, &mut buffer)?;
        }
        assert!(buffer[..] == body(0, LONG));
        Ok(outcome.is_err())
    });
}

/// Under Rust's rules, one whose bytes have all gone has got too far for that.
#[test]
fn a_short_synchronous_send_that_nobody_receives_can_be_cancelled_under_mpis_rules() {
    Simulation::new(2).config(Config::new().with_mpi_rules()).seeds(seeds(10)).check(|mut end| {
        if end.rank() == RECEIVER {
            end.recv(Any, Tag(1))?;
            assert_eq!(end.try_recv(Any, TAG).err(), Some(Error::WouldBlock));
            return end.barrier();
        }
        let mut request = end.issend(RECEIVER, TAG, vec![1; 8])?;
        end.sleep(MOMENT)?;
        end.cancel(&mut request)?;
        assert_eq!(end.wait_timeout(&mut request, STALL), Err(Error::Cancelled));
        end.send(RECEIVER, Tag(1), &[])?;
        end.barrier()
    });
}

/// The sender is held up by `max_unmatched` until a thread that is a minute late makes room.
#[test]
fn a_peer_that_is_slow_is_no_error() {
    const AHEAD: usize = 8;
    let program = |mut end: End| {
        if end.rank() != RECEIVER {
            (0..AHEAD).try_for_each(|index| end.send(RECEIVER, TAG, &body(index, 200)))?;
            end.send(RECEIVER, Tag(1), b"last")?;
            return end.counters(RECEIVER).map(|counters| assert!(counters.waits > 0));
        }
        let shared = end.share();
        let late = shared.spawn_thread(|shared| {
            shared.sleep(60 * STALL)?;
            (0..AHEAD).try_for_each(|_| shared.recv(Any, TAG).map(drop))
        })?;
        let last = shared.recv(Rank(1), Tag(1));
        late.join()?;
        last.map(|last| assert_eq!(&*last, b"last"))
    };
    Simulation::new(2).seeds(seeds(5)).config(config("max_unmatched=1k")).check(program);
}

/// Long under the default settings, which have room for it all the same.
const HUGE: usize = 2 << 20;

/// Two ranks start a huge send, and do not wait for it. Neither message may have been taken in by
/// the time that `look` has returned, if it can be pulled or is beyond `max_unmatched`.
fn leaves_long_messages_with_their_senders(look: fn(&mut End) -> Result<(), Error>) {
    let program = move |mut end: End| {
        let mut fates = Vec::new();
        if end.rank() != RECEIVER {
            let mut request = end.isend(RECEIVER, TAG, vec![end.rank().0 as u8; HUGE])?;
            end.sleep(10 * STALL)?;
            return end.wait(&mut request).map(|_| fates);
        }
        look(&mut end)?;
        end.sleep(STALL)?;
        for sender in [Rank(1), Rank(2)] {
            let was_early = end.counters(sender)?.bytes_received > 0;
            assert!(*end.recv(sender, TAG)? == vec![sender.0 as u8; HUGE]);
            assert_eq!(end.counters(sender)?.bytes_received, HUGE as u64);
            fates.push((was_early, end.counters(sender)?.single_copies_received > 0));
        }
        Ok(fates)
    };
    for (settings, has_room) in
        [("single_copy=on", true), ("single_copy=off max_unmatched=1M", false)]
    {
        let mut pulls = 0;
        // Under some seeds the simulator forbids the copy.
        let job = Simulation::new(3).seeds(seeds(if has_room { 4 } else { 1 }));
        job.config(config(settings)).check_with(program, |run| {
            for (was_early, was_pulled) in run.outcomes[0].returned().unwrap().clone().unwrap() {
                assert!(!was_early || has_room && !was_pulled, "it has taken a message in");
                pulls += u32::from(was_pulled);
            }
        });
        assert_eq!(pulls > 0, has_room);
    }
}

#[test]
fn a_long_isend_that_comes_early_is_not_taken_in() {
    leaves_long_messages_with_their_senders(|_| Ok(()));
}

#[test]
fn a_wildcard_probe_takes_no_long_message_in() {
    leaves_long_messages_with_their_senders(|end| {
        end.probe(Any, Any).map(|status| assert_eq!(status.len(), HUGE))
    });
}

#[test]
fn a_receive_that_is_too_short_takes_no_long_message_in() {
    leaves_long_messages_with_their_senders(|end| {
        let outcome = end.recv_into(Rank(1), TAG, &mut [0; 8]);
        assert!(matches!(outcome, Err(Error::BufferTooSmall { needed: HUGE, .. })), "{outcome:?}");
        Ok(())
    });
}
