//! Feeds of the latest frames.

use std::time::Duration;

use shmlink::{Any, Error, Feed, Rank, Subscription, Tag};

use crate::{assert_fails, job};

#[test]
fn a_subscriber_that_was_away_reads_only_the_latest_frames_and_hears_how_many_it_skipped() {
    const LEN: usize = 1 << 20;
    job(2, "", |me, end| {
        if me == 0 {
            let mut feed = Feed::new(end, 3, LEN)?;
            feed.invite(end, Rank(1), Tag(0))?;
            end.barrier()?;
            (0..200).try_for_each(|value| feed.publish(end, &vec![value; LEN - value as usize]))?;
            assert_fails(feed.publish(end, &vec![0; LEN + 1]), "does not fit");
            return end.barrier();
        }
        let invitation = end.recv(Any, Any)?;
        let (mut subscription, mut buffer) = (Subscription::open(end, &invitation)?, vec![0; LEN]);
        assert_eq!(
            subscription.next_timeout(end, &mut buffer, Duration::ZERO),
            Err(Error::Timeout)
        );
        end.barrier().and_then(|()| end.barrier())?;
        assert_fails(subscription.next(end, &mut buffer[1..]), "needs a buffer");
        for (value, skipped) in [(197, 197), (198, 0), (199, 0)] {
            let frame = subscription.next(end, &mut buffer)?;
            assert!(
                frame.skipped == skipped
                    && buffer[..frame.len] == vec![value; LEN - value as usize]
            );
        }
        assert_fails(subscription.next(end, &mut buffer), "rank 0 is gone");
        Ok(())
    });
}

#[test]
fn subscribers_that_race_the_publisher_get_whole_frames_and_count_every_other() {
    const FRAMES: u32 = 20_000;
    job(3, "", |me, end| {
        if me == 0 {
            let mut feed = Feed::new(end, 1, 4096)?;
            (1..3).try_for_each(|rank| feed.invite(end, Rank(rank), Tag(0)))?;
            end.barrier()?;
            return (0..FRAMES)
                .try_for_each(|n| feed.publish(end, bytemuck::cast_slice(&[n; 1024])));
        }
        let invitation = end.recv(Any, Any)?;
        let (mut subscription, mut words) = (Subscription::open(end, &invitation)?, [0; 1024]);
        end.barrier()?;
        let mut expected = 0;
        while expected < FRAMES {
            expected += subscription.next(end, bytemuck::cast_slice_mut(&mut words))?.skipped;
            assert!(words == [expected; 1024]);
            expected += 1;
        }
        Ok(())
    });
}

#[test]
fn a_dropped_feed_keeps_its_memory_only_while_a_subscriber_could_read_it() {
    const LEN: usize = 200 << 10;
    job(2, "max_heap_memory=1M", |me, end| {
        if me == 0 {
            (0..10).try_for_each(|_| Feed::new(end, 1, LEN).map(drop))?;
            let mut feed = Feed::new(end, 1, LEN)?;
            feed.invite(end, Rank(1), Tag(0))?;
            feed.publish(end, b"last")?;
            drop(feed);
            assert_fails(Feed::new(end, 1, LEN), "max_heap_memory");
            end.barrier()?;
            assert_fails(end.recv(Rank(1), Any), "rank 1 is gone");
            return Feed::new(end, 1, LEN).map(drop);
        }
        let (invitation, mut buffer) = (end.recv(Any, Any)?, vec![0; LEN]);
        end.barrier()?;
        let frame = Subscription::open(end, &invitation)?.next(end, &mut buffer)?;
        assert_eq!(&buffer[..frame.len], b"last");
        Ok(())
    });
}

#[test]
fn a_feed_that_cannot_be_says_why() {
    job(1, "max_heap_memory=1M", |_, end| {
        assert_fails(Feed::new(end, 0, 8), "1 to 65536 frames");
        assert_fails(Feed::new(end, 1, 1 << 20), "max_heap_memory");
        Feed::new(end, 1, 8)?.invite(end, Rank(0), Tag(0))?;
        end.send(Rank(0), Tag(0), &[0; 48])?;
        for cause in ["between two ranks", "no invitation"] {
            let message = end.recv(Any, Any)?;
            assert_fails(Subscription::open(end, &message), cause);
        }
        Ok(())
    });
    job(1, "reliable=on", |_, end| {
        assert_fails(Feed::new(end, 1, 8), "`reliable` off");
        Ok(())
    });
}

#[test]
fn an_invitation_with_a_wrong_word_is_none() {
    job(1, "", |_, end| {
        Feed::new(end, 1, 8)?.invite(end, Rank(0), Tag(0))?;
        let genuine = end.recv(Any, Any)?;
        // With three slots, the count wraps at `u32::MAX`.
        for (word, value) in [(0, 0), (2, 0), (3, 1 << 32), (4, u64::from(u32::MAX))] {
            let mut forged = genuine.to_vec();
            forged[8 * word..][..8].copy_from_slice(&value.to_le_bytes());
            end.send(Rank(0), Tag(0), &forged)?;
            let message = end.recv(Any, Any)?;
            assert_fails(Subscription::open(end, &message), "no invitation");
        }
        Ok(())
    });
}

#[test]
fn a_feed_wakes_each_subscriber_that_is_left_once() {
    job(4, "", |me, end| {
        if me > 0 {
            end.recv(Rank(0), Tag(0))?;
            return if me == 1 { Ok(()) } else { end.recv(Rank(0), Tag(1)).map(drop) };
        }
        let mut feed = Feed::new(end, 1, 8)?;
        feed.invite(end, Rank(1), Tag(0))?;
        assert_fails(end.recv(Rank(1), Any), "is gone");
        [2, 3, 3].into_iter().try_for_each(|rank| feed.invite(end, Rank(rank), Tag(0)))?;
        assert_eq!(format!("{feed:?}"), "Feed { subscribers: [Rank(2), Rank(3)], .. }");
        (2..4).try_for_each(|rank| end.send(Rank(rank), Tag(1), b""))
    });
}
