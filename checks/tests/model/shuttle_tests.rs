//! Endpoints in a program's own shuttle tests, among its threads, locks and futures.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use shmlink::{Any, Endpoint, Error, Heap, Rank, Tag};
use shmlink_model::shuttle::scheduler::{PctScheduler, RandomScheduler};
use shmlink_model::shuttle::sync::{Mutex, mpsc};
use shmlink_model::shuttle::{self, Config, Runner, future, thread};
use shmlink_model::{Failure, Shuttle, Simulation};

use crate::support::{config, message_of};

const TAG: Tag = Tag(0);
const HOUR: Duration = Duration::from_secs(3600);
const SCHEDULES: usize = 30;

fn check(test: impl Fn() + Clone + Send + Sync + 'static) {
    Runner::new(RandomScheduler::new_from_seed(0, SCHEDULES), Config::new()).run(test.clone());
    Runner::new(PctScheduler::new_from_seed(0, 3, SCHEDULES), Config::new()).run(test);
}

fn pair() -> [Endpoint<Shuttle>; 2] {
    Shuttle::job(2, |endpoint| endpoint).try_into().unwrap()
}

#[test]
fn a_rank_s_threads_block_in_turn_on_its_endpoint_and_on_their_own_locks_and_channels() {
    check(|| {
        let sums = Shuttle::job(3, |endpoint| {
            let (next, shared) = (Rank((endpoint.rank().0 + 1) % 3), endpoint.share());
            let (sum, (sender, done)) = (Mutex::new(0), mpsc::channel());
            thread::scope(|scope| {
                for sender in [sender.clone(), sender] {
                    let (sum, shared) = (&sum, &shared);
                    scope.spawn(move || {
                        let mut sum = sum.lock().unwrap();
                        *sum += shared.recv(Any, TAG).unwrap()[0];
                        sender.send(()).unwrap();
                    });
                }
                [1, 2].into_iter().for_each(|byte| shared.send(next, TAG, &[byte]).unwrap());
                assert_eq!(done.iter().count(), 2);
            });
            shared.finalize().unwrap();
            sum.into_inner().unwrap()
        });
        assert_eq!(sums, [3; 3]);
    });
}

#[test]
fn endpoints_outlive_their_job_and_work_on_any_thread_beside_those_of_another() {
    check(|| {
        let threads = [(pair(), 1), (pair(), 2)].map(|([mut left, mut right], byte)| {
            thread::spawn(move || left.ssend(Rank(1), TAG, &[byte]).unwrap());
            thread::spawn(move || right.recv(Rank(0), TAG).unwrap()[0])
        });
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [1, 2]);
    });
}

#[test]
fn a_time_out_ends_when_all_else_is_blocked_even_on_the_test_s_own_channel_and_no_sooner() {
    check(|| {
        let ([mut left, mut right], (sender, timed_out)) = (pair(), mpsc::channel());
        let late = thread::spawn(move || {
            timed_out.recv().unwrap();
            (0..200).for_each(|_| thread::yield_now());
            left.send(Rank(1), TAG, b"late").unwrap();
        });
        let start = right.now();
        assert!(matches!(right.recv_timeout(Any, TAG, HOUR), Err(Error::Timeout)));
        assert!(right.now() - start >= HOUR);
        sender.send(()).unwrap();
        assert_eq!(&*right.recv_timeout(Any, TAG, HOUR).unwrap(), b"late");
        late.join().unwrap();
    });
}

#[test]
fn a_loop_that_polls_lets_its_peer_run_and_reaches_its_deadline() {
    check(|| {
        let [mut left, mut right] = pair();
        let sender = thread::spawn(move || left.send(Rank(1), TAG, &[]).map(|()| left));
        while right.try_recv(Any, TAG).is_err() {}
        let deadline = right.now() + Duration::from_millis(1);
        while right.now() < deadline {
            assert_eq!(right.try_recv(Any, TAG).err(), Some(Error::WouldBlock));
        }
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn async_endpoints_run_on_shuttle_s_executor_and_may_leave_tasks_behind() {
    check(|| {
        let [left, right] = pair().map(|endpoint| endpoint.into_async().unwrap());
        left.spawn(|left| async move {
            while let Ok(message) = left.recv(Any, TAG).await {
                _ = left.send(Rank(1), TAG, message.to_vec()).await;
            }
        });
        let asker = right.clone();
        let echo = future::spawn(async move { asker.recv(Rank(0), TAG).await.unwrap().to_vec() });
        future::block_on(async {
            assert!(right.timeout(HOUR, right.recv(Any, Tag(1))).await.is_err());
            right.send(Rank(0), TAG, b"echo").await.unwrap();
            assert_eq!(echo.await.unwrap(), b"echo");
            right.send(Rank(0), TAG, b"unheard").await.unwrap();
        });
    });
}

#[test]
fn a_deadlock_says_what_each_rank_waits_for() {
    let message = message_of(|| {
        check(|| {
            Shuttle::job(2, |mut own| own.recv(Rank(1 - own.rank().0), Tag(7)).map(drop));
        });
    });
    for part in ["deadlock", "rank 0 waits for", "rank 1 waits for", "tag 7"] {
        assert!(message.contains(part), "{message}");
    }
}

/// Rank 0 takes it for granted that the last of seven ranks is never heard first.
fn assume_an_order() {
    Shuttle::job_with(8, config("spin_time=0s"), |mut endpoint| {
        endpoint.barrier().unwrap();
        if endpoint.rank() != Rank(0) {
            return endpoint.ssend(Rank(0), TAG, &[]).unwrap();
        }
        let order = [(); 7].map(|()| endpoint.recv(Any, TAG).unwrap().source().0);
        assert!(order[0] != 7, "heard {order:?} at {:?}", endpoint.now());
    });
}

#[test]
#[ignore = "fails, for the test that replays it"]
fn the_broken_variant() {
    shuttle::check_random_with_seed(assume_an_order, 0, 500);
}

#[test]
fn a_bug_among_eight_ranks_is_found_and_the_schedule_that_is_printed_replays_it() {
    let arguments = ["--ignored", "--exact", "shuttle_tests::the_broken_variant"];
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let found = printed.lines().find(|line| line.starts_with("heard [7, ")).expect(&printed);
    let schedule = printed.split_once("failing schedule:").unwrap().1.split('"').nth(1).unwrap();
    assert_eq!(message_of(|| shuttle::replay(assume_an_order, schedule)), found);
}

#[test]
fn an_update_that_is_lost_between_two_holds_of_a_lock_or_in_a_region_is_found() {
    let with_a_lock = || {
        let count = Arc::new(Mutex::new(0));
        let shared = Arc::clone(&count);
        Shuttle::job(2, move |mut endpoint| {
            let seen = *shared.lock().unwrap();
            endpoint.progress().unwrap();
            *shared.lock().unwrap() = seen + 1;
        });
        let count = *count.lock().unwrap();
        assert!(count == 2, "counted {count}");
    };
    let in_a_region = || {
        Shuttle::job(2, |mut own| {
            let mut region = Heap::new(&own.world()).region(&mut own, 4).unwrap();
            let count = region.atomic::<u32>().unwrap();
            (0..10).for_each(|_| count.store(count.load(Relaxed) + 1, Relaxed));
            let count = own.barrier().map(|()| count.load(Relaxed)).unwrap();
            assert!(count == 20, "counted {count}");
        });
    };
    assert_eq!(message_of(|| check(with_a_lock)), "counted 1");
    assert!(message_of(|| check(in_a_region)).starts_with("counted 1"));
}

#[test]
fn misuse_is_refused_in_plain_words() {
    let outside = std::panic::catch_unwind(|| Shuttle::job(2, drop)).unwrap_err();
    assert!(outside.downcast::<&str>().unwrap().contains("within a shuttle test"));
    assert!(message_of(|| check(|| _ = Shuttle::job(0, drop))).contains("a job of 0 ranks"));
    check(|| {
        thread::spawn(|| ());
        let failure = Simulation::new(2).run(0, drop).failure;
        assert!(matches!(failure, Some(Failure::Setup(why)) if why.contains("Shuttle::job")));
    });
    let nested = Simulation::new(2).run(0, |endpoint| {
        let endpoint = std::sync::Mutex::new(Some(endpoint));
        let receive = move || endpoint.lock().unwrap().as_mut().map(|own| own.recv(Any, TAG));
        shuttle::check_random(move || _ = receive(), 1);
    });
    assert!(nested.failure.unwrap().to_string().contains("Shuttle::job"));
}
