//! Feeds in the simulator, with either end killed at every step.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use shmlink::{Any, Endpoint, Error, Feed, Rank, Subscription, Tag, portable};
use shmlink_model::{At, Sim, Simulation};

use crate::support::{body, seeds};

const FRAMES: u32 = 7;

/// Gives how many frames the rank has published, or has read or skipped, and how many it skipped.
fn play(mut endpoint: Endpoint<Sim>, published: &AtomicU32) -> Result<(u32, u32), Error> {
    let end = &mut endpoint;
    if end.rank() == Rank(0) {
        let mut feed = Feed::new(end, 1, 3)?;
        let _ = feed.invite(end, Rank(1), Tag(0)).and_then(|()| end.barrier());
        for frame in 0..FRAMES {
            feed.publish(end, &body(frame as usize, 3)).expect("no subscriber can stop it");
            published.fetch_add(1, Relaxed);
        }
        return Ok((FRAMES, 0));
    }
    let invitation = end.recv(Any, Any)?;
    let (mut subscription, mut buffer) = (Subscription::open(end, &invitation)?, [0; 3]);
    let (mut count, mut skipped, _) = (0, 0, end.barrier());
    while let Ok(frame) = subscription.next(end, &mut buffer) {
        assert_eq!(buffer[..frame.len], body((count + frame.skipped) as usize, 3));
        (count, skipped) = (count + frame.skipped + 1, skipped + frame.skipped);
    }
    Ok((count, skipped))
}

#[test]
fn a_death_at_any_step_tears_no_frame_loses_no_latest_one_and_stops_no_publisher() {
    for victim in [0, 1] {
        let (published, mut skips) = (Arc::new(AtomicU32::new(0)), 0);
        let counter = Arc::clone(&published);
        let job = Simulation::new(2).seeds(seeds(8)).kill(Rank(victim), At::EveryStep);
        job.check_with(
            move |endpoint| play(endpoint, &counter),
            |run| {
                let published = published.swap(0, Relaxed);
                match run.outcomes[1 - victim as usize].returned().expect("the survivor returns") {
                    &Ok((count, skipped)) => {
                        assert!((published..=published + 1).contains(&count));
                        skips += skipped;
                    }
                    Err(error) => {
                        assert!(published == 0 && matches!(error, Error::PeerGone { .. }))
                    }
                }
            },
        );
        assert!(victim == 1 || skips > 0);
    }
}

#[test]
fn a_subscriber_that_was_disconnected_reads_nothing_of_the_feed_that_takes_its_ring() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let end = &mut endpoint;
        if end.rank() == Rank(0) {
            let mut feed = Feed::new(end, 1, 1)?;
            feed.invite(end, Rank(1), Tag(0))?;
            end.recv(Rank(1), Tag(0))?;
            feed.publish(end, &[1])?;
            drop(feed);
            end.disconnect(Rank(1))?;
            let mut feed = Feed::new(end, 1, 1)?;
            return (0..FRAMES).try_for_each(|_| feed.publish(end, &[2])).map(|()| 0);
        }
        let invitation = end.recv(Any, Any)?;
        let (mut subscription, mut buffer, mut read) =
            (Subscription::open(end, &invitation)?, [0], 0);
        end.send(Rank(0), Tag(0), &[])?;
        end.sleep(Duration::from_micros(portable::random::<Sim>() % 2 * 100_000))?;
        while let Ok(frame) = subscription.next(end, &mut buffer) {
            assert_eq!((frame.len, buffer), (1, [1]));
            read += 1;
        }
        Ok::<u32, Error>(read)
    };
    let mut seen = BTreeSet::new();
    Simulation::new(2).seeds(seeds(40)).check_with(program, |run| {
        seen.insert(*run.outcomes[1].returned().unwrap().as_ref().unwrap());
    });
    assert_eq!(Vec::from_iter(seen), [0, 1]);
}
