//! Who polls, who stands by and who is woken, with one thread in the place of each waiter.

use std::task::Waker;
use std::time::Duration;

use super::{Hub, Next, Waiter};
use crate::engine::{Deadline, Rest};
use crate::tests::rig::{FROM_ANY, ONE, Rig};
use crate::tests::support::solo::{self, Solo};

const SPIN_TIME: Duration = Duration::from_micros(50);
const NANOSECOND: Duration = Duration::from_nanos(1);

fn hub_of(mut rig: Rig) -> Hub<Solo> {
    solo::TICK.set(Duration::ZERO);
    rig.engine().is_shared = true;
    Hub::new(rig.end)
}

fn enlist(hub: &mut Hub<Solo>) -> Waiter<'static> {
    hub.enlist(&[], Deadline::Never, Waker::noop().clone())
}

/// Takes a step, so long after another thread has received. Gives the time that it stands by.
fn standby(hub: &mut Hub<Solo>, waiter: &mut Waiter<'_>, after: Duration) -> Option<Duration> {
    hub.endpoint.engine.pace.received_at = hub.endpoint.now();
    let now = solo::pass(after);
    if let Next::Park(until) = hub.step(waiter) { Some(until - now) } else { None }
}

#[test]
fn an_old_waiter_stands_by_for_ever_longer_while_another_thread_keeps_receiving() {
    let hub = &mut hub_of(Rig::new(1, "spin_time=50us"));
    let waiter = &mut enlist(hub);
    assert_eq!(standby(hub, waiter, Duration::ZERO), None, "a new waiter polls");
    solo::pass(SPIN_TIME);
    assert_eq!(standby(hub, waiter, Duration::ZERO), None);
    for spin_times in [4, 8, 16, 32, 64, 64] {
        assert_eq!(standby(hub, waiter, SPIN_TIME - NANOSECOND), Some(spin_times * SPIN_TIME));
    }
    assert_eq!(standby(hub, waiter, SPIN_TIME), None, "the other has stopped");
}

#[test]
fn while_one_stands_by_a_waiter_is_woken_to_poll_only_if_it_is_new() {
    for (age, woken) in [(SPIN_TIME - NANOSECOND, 1), (SPIN_TIME, 0), (2 * SPIN_TIME, 0)] {
        let hub = &mut hub_of(Rig::new(1, "spin_time=50us"));
        let [mut first, second] = [(); 2].map(|()| enlist(hub));
        assert_eq!(hub.waiters.len(), 2);
        hub.waiters.insert(second.key, Some(second.waker));
        hub.standby = Some(first.key);
        solo::pass(age);
        hub.endpoint.engine.look(crate::route::Look::Quick);
        let mut due = Vec::new();
        hub.tidy(&mut due);
        assert_eq!(due.len(), woken);
        hub.step(&mut first);
        assert_eq!(hub.standby, None);
    }
}

#[test]
fn a_hopeless_wait_ends_although_another_thread_or_task_polls() {
    let hopeless = || {
        let mut rig = Rig::new(2, "");
        rig.peer(ONE).leave();
        rig.turn();
        let id = rig.post(FROM_ANY, 8, Deadline::Never);
        let mut hub = hub_of(rig);
        hub.poller = Some(Rest::None);
        (hub, [id])
    };
    let (mut hub, any_of) = hopeless();
    let mut waiter = hub.enlist(&any_of, Deadline::Never, Waker::noop().clone());
    assert!(matches!(hub.step(&mut waiter), Next::Return(Ok(()))));
    let (mut hub, any_of) = hopeless();
    assert!(hub.watch(&any_of, Waker::noop(), &mut Default::default()).is_ready());
}
