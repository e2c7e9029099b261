//! Bugs that the simulator has found, each cut down to the least that shows it.

use std::time::Duration;

use shmlink::{Any, Error, Rank, Tag};
use shmlink_model::Simulation;

use crate::support::{body, config};

#[test]
fn a_stuck_peer_does_not_fail_a_receive_that_a_message_to_oneself_will_meet() {
    Simulation::new(2).config(config("max_unmatched=1k max_frag_size=64")).check(|mut endpoint| {
        if endpoint.rank() == Rank(1) {
            return endpoint.send(Rank(0), Tag(1), &body(1, 2000));
        }
        endpoint.sleep(Duration::from_secs(1))?;
        endpoint.start_send(Rank(0), Tag(0), body(0, 2000), |_| ())?;
        for index in 0..2 {
            assert_eq!(*endpoint.recv(Any, Tag(index))?, body(index as usize, 2000));
        }
        Ok::<_, Error>(())
    });
}
