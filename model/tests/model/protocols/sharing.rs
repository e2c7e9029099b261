//! Threads that share an endpoint, and an event loop. A lost wake-up is a deadlock.

use shmlink::platform::{Host, Seam, Threads};
use shmlink::{Any, Error, SharedEndpoint, Tag};
use shmlink_model::Loom;

use super::endpoints::{RECEIVER, SENDER, SMALL, TAG, explore, joiner};
use super::{Bounds, Explored};
use crate::support::body;

type T = <Loom as Seam>::Threads;
type Shared = SharedEndpoint<Loom>;

const OTHER_TAG: Tag = Tag(1);

/// Runs `first` on a new thread, and `second` on this one.
fn both(shared: Shared, first: fn(&Shared), second: impl FnOnce(&Shared)) {
    let clone = shared.clone();
    let thread = T::spawn("first", move || first(&clone)).unwrap();
    second(&shared);
    T::join(thread);
    Loom::abandon(shared);
}

fn receive(shared: &Shared, tag: Tag) {
    assert_eq!(*shared.recv(SENDER, tag).unwrap(), body(tag.0 as usize, SMALL));
}

/// Whichever thread polls may be served first, and must then hand that duty on.
pub fn two_waiting_threads_each_get_their_message(bounds: Bounds) -> Explored {
    explore(bounds.model(2), 2, "", |mut end| {
        if end.rank() == RECEIVER {
            return both(end.share(), |s| receive(s, TAG), |s| receive(s, OTHER_TAG));
        }
        for tag in [TAG, OTHER_TAG] {
            end.send(RECEIVER, tag, &body(tag.0 as usize, SMALL)).unwrap();
        }
        Loom::abandon(end);
    })
}

/// The send wakes the sleeper, and the call after it takes that event away.
pub fn a_call_that_uses_up_a_wake_up_repeats_it(bounds: Bounds) -> Explored {
    explore(bounds.model(1), 1, "", |end| {
        let send_and_look = |shared: &Shared| {
            shared.send(SENDER, TAG, body(0, SMALL)).unwrap();
            shared.with(|end| end.progress()).unwrap();
        };
        both(end.share(), |s| receive(s, TAG), send_and_look);
    })
}

/// The sleeper has asked to be rung for messages only.
pub fn a_send_that_finds_no_room_behind_a_sleeper_is_woken(bounds: Bounds) -> Explored {
    explore(bounds.model(2), 2, "fifo_size=1", |mut end| {
        if end.rank() == RECEIVER {
            let send = |s: &Shared| (0..2).for_each(|_| s.send(SENDER, TAG, &[]).unwrap());
            return both(end.share(), |s| receive(s, TAG), send);
        }
        (0..2).for_each(|_| drop(end.recv(RECEIVER, TAG).unwrap()));
        end.send(RECEIVER, TAG, &body(0, SMALL)).unwrap();
        Loom::abandon(end);
    })
}

pub fn a_loan_dropped_unsent_wakes_the_thread_that_wants_it(bounds: Bounds) -> Explored {
    explore(bounds.model(1), 1, "max_loan_memory=4k", |mut end| {
        let held = end.loan(SMALL).unwrap();
        // The call before the drop is where the other thread can get ahead.
        let drop_it = |shared: &Shared| shared.with(|_| Ok(())).map(|()| drop(held)).unwrap();
        both(end.share(), |s| s.loan(SMALL).unwrap().fill(1), drop_it);
    })
}

pub fn a_progress_thread_serves_a_caller_and_stops(bounds: Bounds) -> Explored {
    explore(bounds.model(2), 2, "", |mut end| {
        if end.rank() == SENDER {
            end.send(RECEIVER, TAG, &body(0, SMALL)).unwrap();
            return Loom::abandon(end);
        }
        let shared = end.share();
        let progress = shared.spawn_progress().unwrap();
        receive(&shared, TAG);
        drop(progress);
        Loom::abandon(shared);
    })
}

/// The request has taken the message that the other thread waits for.
pub fn a_dropped_request_wakes_the_thread_that_gets_its_message(bounds: Bounds) -> Explored {
    explore(bounds.model(1), 1, "", |mut end| {
        let request = end.irecv(SENDER, TAG).unwrap();
        end.send(SENDER, TAG, &body(0, SMALL)).unwrap();
        // The call before the drop is where the other thread can get ahead.
        let drop_it = |shared: &Shared| shared.with(|_| Ok(())).map(|()| drop(request)).unwrap();
        both(end.share(), |s| receive(s, TAG), drop_it);
    })
}

/// Either thread may complete the request of the other, which may be the poller and asleep.
pub fn a_thread_that_waits_for_any_is_woken_by_one(bounds: Bounds) -> Explored {
    explore(bounds.model(1), 1, "", |end| {
        let wait = |shared: &Shared| {
            let mut both = [OTHER_TAG, TAG].map(|tag| shared.irecv(SENDER, tag).unwrap());
            assert_eq!(shared.wait_any(&mut both), Ok(Some(1)));
        };
        both(end.share(), wait, |s| s.ssend(SENDER, TAG, &[]).unwrap());
    })
}

pub fn closing_ends_the_wait_of_another_thread(bounds: Bounds) -> Explored {
    explore(bounds.model(1), 1, "", |end| {
        let wait = |s: &Shared| assert_eq!(s.recv(Any, Any).err(), Some(Error::Closed));
        both(end.share(), wait, |s| s.clone().finalize().unwrap());
    })
}

/// Both ends are event loops, so one waits for room and the other for messages.
pub fn an_armed_descriptor_loses_no_wake_up(bounds: Bounds) -> Explored {
    let join = joiner(2, "fifo_size=1");
    let prepare = move |rank, host: shmlink_model::LoomHost| (host.clone(), join(rank, host));
    bounds.model(2).explore(prepare, |rank, (host, mut end)| {
        for message in [body(0, SMALL), body(1, SMALL)] {
            while let Err(error) = match rank {
                SENDER => end.try_send(RECEIVER, TAG, &message),
                _ => end.try_recv(Any, Any).map(|received| assert_eq!(*received, message)),
            } {
                assert_eq!(error, Error::WouldBlock);
                host.sleep(end.arm_until().unwrap());
            }
        }
        Loom::abandon(end);
    })
}
