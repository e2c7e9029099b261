//! One source on every platform: endpoints, threads, locks and random numbers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use shmlink::portable::{self, Condvar, Mutex};
use shmlink::{Any, Config, Endpoint, Error, Linux, Platform, Rank, Tag};
use shmlink_model::{At, Loom, Model, Partition, Shuttle, Sim, Simulation, shuttle};

use crate::support::message_of;

const SECOND: Duration = Duration::from_secs(1);

/// Two threads add one each. The broken variant lets go of the lock between reading and writing.
fn count<P: Platform>(is_broken: bool) {
    let count = Arc::new(Mutex::<_, P>::new(0));
    let add = move |count: &Mutex<u32, P>| {
        if is_broken {
            let old = *count.lock();
            *count.lock() = old + 1;
        } else {
            *count.lock() += 1;
        }
    };
    let other = Arc::clone(&count);
    let thread = portable::spawn::<P, _>(move || add(&other)).unwrap();
    add(&count);
    thread.join();
    let count = *count.lock();
    assert_eq!(count, 2, "a lost update");
}

/// Two threads take two locks. The broken variant takes them in both orders.
fn two_locks<P: Platform>(is_broken: bool) {
    let locks = Arc::new([(); 2].map(Mutex::<_, P>::new));
    let (other, first) = (Arc::clone(&locks), usize::from(is_broken));
    let take = |locks: &[Mutex<(), P>; 2], first: usize| {
        let _both = (locks[first].lock(), locks[1 - first].lock());
    };
    let thread = portable::spawn::<P, _>(move || take(&other, first)).unwrap();
    take(&locks, 0);
    thread.join();
}

/// One thread waits for another's flag. The broken variant lets go of the lock after its look.
fn signal<P: Platform>(is_broken: bool) {
    let shared = Arc::new((Mutex::<_, P>::new(false), Condvar::new()));
    let other = Arc::clone(&shared);
    let set = move || (*other.0.lock() = true, other.1.notify_one()).1;
    let thread = portable::spawn::<P, _>(set).unwrap();
    let (flag, changed) = &*shared;
    while is_broken && !*flag.lock() {
        drop(changed.wait(flag.lock()));
    }
    drop(changed.wait_while(flag.lock(), |is_set| !*is_set));
    thread.join();
}

/// A program, and what a checker says of its broken variant.
type Program = (fn(bool), &'static str);

fn programs<P: Platform>() -> [Program; 3] {
    [(count::<P>, "a lost update"), (two_locks::<P>, "deadlock"), (signal::<P>, "deadlock")]
}

fn simulate(program: impl Fn() + Send + Sync + 'static) -> Result<(), String> {
    let simulation = Simulation::new(1).seeds(0..200).shrink(false);
    simulation.try_check_with(move |_| program(), |_| ()).map(drop).map_err(|it| it.to_string())
}

#[test]
fn the_simulator_sees_locks_and_condition_variables() {
    for (program, symptom) in programs::<Sim>() {
        simulate(move || program(false)).unwrap();
        let report = simulate(move || program(true)).unwrap_err();
        assert!(report.contains(symptom), "{report}");
    }
    let report = simulate(|| two_locks::<Sim>(true)).unwrap_err();
    assert_eq!(report.matches(&format!("waits for a lock at {}:", file!())).count(), 2, "{report}");
}

#[test]
fn loom_sees_locks_and_condition_variables() {
    for (program, symptom) in programs::<Loom>() {
        let explore = |is_broken| Model::new(1).explore(|_, _| (), move |_, ()| program(is_broken));
        assert!(explore(false).unwrap() > 1);
        let report = explore(true).unwrap_err();
        assert!(report.contains(symptom), "{report}");
    }
}

#[test]
fn shuttle_sees_locks_and_condition_variables() {
    for (program, symptom) in programs::<Shuttle>() {
        shuttle_check(move || program(false));
        let report = message_of(|| shuttle_check(move || program(true)));
        assert!(report.contains(symptom), "{report}");
    }
    shuttle_check(|| time_out_and_notify_all::<Shuttle>(3600 * SECOND));
}

fn shuttle_check(test: impl Fn() + Send + Sync + 'static) {
    let mut config = shuttle::Config::new();
    config.failure_persistence = shuttle::FailurePersistence::None;
    let scheduler = shuttle::scheduler::RandomScheduler::new_from_seed(0, 100);
    shuttle::Runner::new(scheduler, config).run(test);
}

#[test]
fn shuttle_switches_at_a_yield_draws_numbers_and_makes_endpoints() {
    let seen = Arc::new(std::sync::Mutex::new((BTreeSet::new(), BTreeSet::new())));
    let to_fill = Arc::clone(&seen);
    shuttle_check(move || {
        let counts = [count_unseen::<Shuttle>().unwrap(), count_in_shuttle_tasks()];
        let (number, mut seen) = (portable::random::<Shuttle>(), to_fill.lock().unwrap());
        seen.0.insert(counts);
        seen.1.insert(number);
    });
    let (counts, numbers) = &*seen.lock().unwrap();
    assert_eq!((counts, numbers.len()), (&[[1, 1], [1, 2], [2, 1], [2, 2]].into(), 100));
    shuttle_check(|| {
        let other = shuttle::thread::spawn(|| meet::<Shuttle>("name", 1));
        assert_eq!((meet::<Shuttle>("name", 0), other.join().unwrap()), (Ok(()), Ok(())));
    });
}

/// Two threads add one each, under a lock that no checker sees, and yield in between.
fn count_unseen<P: Platform>() -> Result<u32, Error> {
    let count = Arc::new(std::sync::Mutex::new(0));
    let threads = [Arc::clone(&count), Arc::clone(&count)].map(|count| {
        portable::spawn::<P, _>(move || {
            let old = *count.lock().unwrap();
            portable::yield_thread::<P>();
            *count.lock().unwrap() = old + 1;
        })
    });
    threads.into_iter().try_for_each(|thread| thread.map(|thread| thread.join()))?;
    Ok(*count.lock().unwrap())
}

fn count_in_shuttle_tasks() -> u32 {
    let count = Arc::new(std::sync::Mutex::new(0));
    let tasks = [Arc::clone(&count), Arc::clone(&count)].map(|count| {
        shuttle::future::spawn(async move {
            let old = *count.lock().unwrap();
            portable::yield_task::<Shuttle>().await;
            *count.lock().unwrap() = old + 1;
        })
    });
    tasks.into_iter().for_each(|task| shuttle::future::block_on(task).unwrap());
    *count.lock().unwrap()
}

/// A wait times out, and then three are ended at once.
fn time_out_and_notify_all<P: Platform>(timeout: Duration) {
    let shared = Arc::new((Mutex::<_, P>::new(false), Condvar::new()));
    let waiters = [(); 3].map(|()| {
        let shared = Arc::clone(&shared);
        portable::spawn::<P, _>(move || *shared.1.wait_while(shared.0.lock(), |is_set| !*is_set))
    });
    let start = portable::now::<P>();
    while !shared.1.wait_timeout(shared.0.lock(), timeout).1 {}
    assert!(portable::now::<P>() - start >= timeout);
    *shared.0.lock() = true;
    shared.1.notify_all();
    assert!(waiters.into_iter().all(|waiter| waiter.unwrap().join()));
}

#[test]
fn the_same_programs_run_on_real_threads() {
    programs::<Linux>().into_iter().for_each(|(program, _)| program(false));
    time_out_and_notify_all::<Linux>(SECOND / 1000);
    simulate(|| time_out_and_notify_all::<Sim>(3600 * SECOND)).unwrap();
}

#[test]
fn the_simulator_ends_some_waits_with_no_notification() {
    let report = simulate(|| {
        let (mutex, condvar) = (Mutex::<_, Sim>::new(()), Condvar::new());
        assert!(condvar.wait_timeout(mutex.lock(), SECOND).1, "woken for nothing");
    });
    assert!(report.unwrap_err().contains("woken for nothing"));
}

#[test]
fn a_yield_shows_both_orders_of_what_the_simulator_cannot_see() {
    let tasks = |endpoint: Endpoint<Sim>| {
        let (endpoint, count) = (endpoint.into_async()?, Arc::new(tokio::sync::Mutex::new(0)));
        let tasks = [Arc::clone(&count), Arc::clone(&count)].map(|count| {
            endpoint.spawn(async move |_| {
                let old = *count.lock().await;
                portable::yield_task::<Sim>().await;
                *count.lock().await = old + 1;
            })
        });
        tasks.into_iter().for_each(Sim::block_on);
        Ok(*Sim::block_on(count.lock()))
    };
    let threads = |_| count_unseen::<Sim>();
    for program in [tasks, threads] {
        let simulation = Simulation::new(1);
        let counts =
            simulation.runs(program).map(|run| run.outcomes[0].returned().unwrap().clone());
        assert_eq!(BTreeSet::from_iter(counts.map(Result::unwrap)), [1, 2].into());
    }
}

/// Two parties form a job in which their ranks are swapped, and then meet again by name.
fn meet<P: Platform>(name: &str, part: u32) -> Result<(), Error> {
    let mut member = portable::join::<P>(name, Rank(1 - part), 2)?;
    if part == 0 {
        let mut server = portable::standalone::<P>()?;
        server.listen(name)?;
        member.send(Rank(0), Tag(0), b"listening")?;
        let call = server.recv_timeout(Any, Any, 60 * SECOND)?;
        return server.reply(&call, &b"yes"[..]);
    }
    member.recv_timeout(Rank(1), Tag(0), 60 * SECOND)?;
    let (mut client, server) = portable::connect_to::<P>(name)?;
    client.call(server, Tag(0), b"there?").map(|reply| assert_eq!(&*reply, b"yes"))
}

#[test]
fn one_source_makes_its_endpoints_on_linux_and_in_the_simulator() {
    let name = &format!("portable {}", portable::random::<Linux>());
    std::thread::scope(|scope| {
        let other = scope.spawn(|| meet::<Linux>(name, 1));
        assert_eq!((meet::<Linux>(name, 0), other.join().unwrap()), (Ok(()), Ok(())));
    });
    let simulation = Simulation::new(3).standalone();
    let program = |_| Sim::rank().0.checked_sub(1).map_or(Ok(()), |part| meet::<Sim>("name", part));
    simulation.check(program);

    let parted = Partition::one_way([Rank(1)], [Rank(2)]).starting(Duration::ZERO..=Duration::ZERO);
    let parted = simulation.partition(parted.lasting(Duration::MAX..=Duration::MAX));
    parted.seeds(0..10).check_with(program, |run| {
        assert_eq!(run.outcomes[2].returned(), Some(&Err(Error::Timeout)));
    });
}

#[test]
fn a_further_endpoint_has_the_settings_of_the_simulation_under_its_own() {
    let waited = |config: Config| {
        let simulation = Simulation::new(1).config(Config::new().join_timeout(SECOND).unwrap());
        let run = simulation
            .run(0, move |_| portable::standalone_with::<Sim>(&config)?.connect("nobody"));
        assert_eq!(run.outcomes[0].returned(), Some(&Err(Error::Timeout)));
        run.elapsed.as_secs()
    };
    assert_eq!(
        [Config::new(), Config::new().join_timeout(2 * SECOND).unwrap()].map(waited),
        [1, 2]
    );
}

#[test]
fn the_seed_decides_the_random_numbers_of_each_process_whatever_the_schedule() {
    let numbers = |simulation: Simulation, seed| {
        let run = simulation.run(seed, |mut endpoint| {
            endpoint.sleep(SECOND).unwrap();
            [portable::random::<Sim>(), portable::random::<Sim>()]
        });
        Vec::from_iter(run.outcomes.iter().flat_map(|outcome| *outcome.returned().unwrap()))
    };
    let pair = || Simulation::new(2).standalone();
    assert_eq!(numbers(pair(), 0), numbers(pair().stall(Rank(0), At::Step(0), SECOND), 0));
    let restarted = pair().kill(Rank(0), At::Step(0)).restart(Rank(0), SECOND..=SECOND);
    let all = [numbers(pair(), 0), numbers(pair(), 1), numbers(restarted, 0)].concat();
    assert_eq!(BTreeSet::from_iter(all).len(), 10);
}
