//! Threads that share an endpoint, and an event loop. A lost wake-up is a deadlock.

use shmlink::platform::{Host, Threads};
use shmlink::{Any, Error, SharedEndpoint, Tag};

use super::endpoints::{RECEIVER, SENDER, SMALL, TAG, explore, joiner};
use super::{Bounds, Checked, Explored};
use crate::support::body;

const OTHER_TAG: Tag = Tag(1);

/// Runs `first` on a new thread, and `second` on this one.
fn both<P: Checked>(
    shared: SharedEndpoint<P>,
    first: fn(&SharedEndpoint<P>),
    second: impl FnOnce(&SharedEndpoint<P>),
) {
    let clone = shared.clone();
    let thread = P::Threads::spawn("first", move || first(&clone)).unwrap();
    second(&shared);
    P::Threads::join(thread);
    P::abandon(shared);
}

fn receive<P: Checked>(shared: &SharedEndpoint<P>, tag: Tag) {
    assert_eq!(*shared.recv(SENDER, tag).unwrap(), body(tag.0 as usize, SMALL));
}

/// Whichever thread polls may be served first, and must then hand that duty on.
pub fn waiting_threads_each_get_their_message<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "", |mut end| {
        if end.rank() == RECEIVER {
            let shared = end.share();
            let wait = |tag| {
                let shared = shared.clone();
                move || (0..P::LAPS).for_each(|_| receive(&shared, Tag(tag)))
            };
            let spawn = |tag| P::Threads::spawn("waiter", wait(tag)).unwrap();
            let threads = Vec::from_iter((0..P::CROWD - 1).map(spawn));
            wait(P::CROWD - 1)();
            threads.into_iter().for_each(P::Threads::join);
            return P::abandon(shared);
        }
        for tag in (0..P::LAPS).flat_map(|_| 0..P::CROWD).map(Tag) {
            end.send(RECEIVER, tag, &body(tag.0 as usize, SMALL)).unwrap();
        }
        P::abandon(end);
    })
}

/// The send wakes the sleeper, and the call after it takes that event away.
pub fn a_call_that_uses_up_a_wake_up_repeats_it<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 1, "", |end| {
        let send_and_look = |shared: &SharedEndpoint<P>| {
            shared.send(SENDER, TAG, body(0, SMALL)).unwrap();
            shared.with(|end| end.progress()).unwrap();
        };
        both(end.share(), |s| receive(s, TAG), send_and_look);
    })
}

/// The sleeper has asked to be rung for messages only.
pub fn a_send_that_finds_no_room_behind_a_sleeper_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "fifo_size=1", |mut end| {
        if end.rank() == RECEIVER {
            let send =
                |s: &SharedEndpoint<P>| (0..2).for_each(|_| s.send(SENDER, TAG, &[]).unwrap());
            return both(end.share(), |s| receive(s, TAG), send);
        }
        (0..2).for_each(|_| drop(end.recv(RECEIVER, TAG).unwrap()));
        end.send(RECEIVER, TAG, &body(0, SMALL)).unwrap();
        P::abandon(end);
    })
}

pub fn a_loan_dropped_unsent_wakes_the_thread_that_wants_it<P: Checked>(
    bounds: Bounds,
) -> Explored {
    explore::<P>(bounds, 1, "max_loan_memory=4k", |mut end| {
        let held = end.loan(SMALL).unwrap();
        // The call before the drop is where the other thread can get ahead.
        let drop_it =
            |shared: &SharedEndpoint<P>| shared.with(|_| Ok(())).map(|()| drop(held)).unwrap();
        both(end.share(), |s| s.loan(SMALL).unwrap().fill(1), drop_it);
    })
}

pub fn a_progress_thread_serves_a_caller_and_stops<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "", |mut end| {
        if end.rank() == SENDER {
            end.send(RECEIVER, TAG, &body(0, SMALL)).unwrap();
            return P::abandon(end);
        }
        let shared = end.share();
        let progress = shared.spawn_progress().unwrap();
        receive(&shared, TAG);
        drop(progress);
        P::abandon(shared);
    })
}

/// The request has taken the message that the other thread waits for.
pub fn a_dropped_request_wakes_the_thread_that_gets_its_message<P: Checked>(
    bounds: Bounds,
) -> Explored {
    explore::<P>(bounds, 1, "", |mut end| {
        let request = end.irecv(SENDER, TAG).unwrap();
        end.send(SENDER, TAG, &body(0, SMALL)).unwrap();
        // The call before the drop is where the other thread can get ahead.
        let drop_it =
            |shared: &SharedEndpoint<P>| shared.with(|_| Ok(())).map(|()| drop(request)).unwrap();
        both(end.share(), |s| receive(s, TAG), drop_it);
    })
}

/// Either thread may complete the request of the other, which may be the poller and asleep.
pub fn a_thread_that_waits_for_any_is_woken_by_one<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 1, "", |end| {
        let wait = |shared: &SharedEndpoint<P>| {
            let mut both = [OTHER_TAG, TAG].map(|tag| shared.irecv(SENDER, tag).unwrap());
            assert_eq!(shared.wait_any(&mut both), Ok(Some(1)));
        };
        both(end.share(), wait, |s| s.ssend(SENDER, TAG, &[]).unwrap());
    })
}

pub fn closing_ends_the_wait_of_another_thread<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 1, "", |end| {
        let wait = |s: &SharedEndpoint<P>| assert_eq!(s.recv(Any, Any).err(), Some(Error::Closed));
        both(end.share(), wait, |s| s.clone().finalize().unwrap());
    })
}

/// Both ends are event loops, so one waits for room and the other for messages.
pub fn an_armed_descriptor_loses_no_wake_up<P: Checked>(bounds: Bounds) -> Explored {
    let join = joiner::<P>(2, "fifo_size=1");
    let prepare = move |rank, host: P::Host| (host.clone(), join(rank, host));
    P::explore(bounds, 2, prepare, |rank, (host, mut end)| {
        for message in (0..2 * P::LAPS).map(|index| body(index, SMALL)) {
            while let Err(error) = match rank {
                SENDER => end.try_send(RECEIVER, TAG, &message),
                _ => end.try_recv(Any, Any).map(|received| assert_eq!(*received, message)),
            } {
                assert_eq!(error, Error::WouldBlock);
                host.sleep(end.arm_until().unwrap());
            }
        }
        P::abandon(end);
    })
}
