//! What a log shows of the public types.

use std::fmt::Debug;

use shmlink::{Any, Collective, Endpoint, Feed, Heap, Platform, Rank, Subscription, Tag};

use crate::{job, threads};

#[track_caller]
fn assert_shows(value: impl Debug, start: &str) {
    let text = format!("{value:?}");
    assert!(text.starts_with(start), "{text}");
}

#[test]
fn memory_and_messages_show_what_they_are_and_none_of_their_contents() {
    job(2, "", |me, end| {
        let heap = Heap::new(&end.world());
        assert_shows(end.world(), &format!("Communicator {{ rank: Rank({me}), group: "));
        assert_shows(Collective::barrier(), "Collective { call: Barrier, .. }");
        assert_shows(heap.array::<u8, _>(end, 3)?, "Array { element: \"u8\", len: 3, .. }");
        assert_shows(heap.atomics::<u32, _>(end, 2)?, "Atomics { element: \"u32\", len: 2, .. }");
        let mut region = heap.region(end, 9)?;
        assert_shows(region.atomic::<u32>()?, "Atomic { element: \"u32\", .. }");
        assert_shows(region.payload::<u8>(2)?, "Payload { element: \"u8\", len: 2, .. }");
        assert_shows(region, "Region { len_bytes: 9, used_bytes: 6, .. }");

        Feed::new(end, 1, 8)?.invite(end, Rank(1 - me), Tag(5))?;
        let (message, other) = (end.recv(Any, Any)?, Rank(1 - me));
        assert_shows(
            &message,
            &format!("Message {{ source: {other:?}, tag: Tag(5), len: 48, .. }}"),
        );
        let subscription = Subscription::open(end, &message)?;
        assert_shows(subscription, &format!("Subscription {{ publisher: {other:?}, .. }}"));
        end.barrier()
    });
}

#[test]
fn the_handles_of_threads_show_what_they_are() {
    threads::job(1, "", |_, end| {
        assert_shows(end.interrupter(), "Interrupter { is_interrupted: false }");
        let shared = end.share();
        assert_shows(&shared, "SharedEndpoint { rank: Rank(0), size: 1, .. }");
        assert_shows(shared.spawn_progress()?, "ProgressThread");
        assert_shows(shared.spawn_thread(drop)?, "Thread");
        Ok(())
    });
    #[cfg(feature = "tokio")]
    threads::job(1, "", |_, end| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let tasks = runtime.block_on(async { end.into_async() })?;
        assert_shows(tasks, "AsyncEndpoint { rank: Rank(0), size: 1, .. }");
        Ok(())
    });
}

#[test]
fn code_for_any_platform_can_show_an_endpoint_within_a_communicator() {
    fn check<P: Platform>(end: &mut Endpoint<P>) {
        let world = end.world();
        assert_shows(end.on(&world), "On { endpoint: Endpoint { rank: Rank(0), ");
    }
    job(1, "", |_, end| {
        check(end);
        Ok(())
    });
}
