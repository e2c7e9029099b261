//! A protocol with a rare ordering bug, which the simulator finds and replays.
//!
//! A writer sends a new value to a store, and then tells a reader, who asks the store for it. The
//! author assumes that the value, sent first, is taken first. But only messages from *one* sender
//! keep their order, and the question can overtake the value.
//!
//! ```text
//! cargo test --example overtaken                  # finds the bug, and checks the fix
//! cargo test --example overtaken -- --ignored     # fails, as your test would
//! cargo run --example overtaken                   # the fix, on real shared memory
//! ```

use shmlink::{Any, Endpoint, Error, Platform, Rank, Tag};

const STORE: Rank = Rank(0);
const WRITER: Rank = Rank(1);
const READER: Rank = Rank(2);

const PUT: Tag = Tag(0);
const STORED: Tag = Tag(1);
const READY: Tag = Tag(2);
const GET: Tag = Tag(3);
const VALUE: Tag = Tag(4);

/// One rank's part. The fix is to wait until the store has the value.
fn share_a_value<P: Platform>(mut endpoint: Endpoint<P>, is_fixed: bool) -> Result<(), Error> {
    match endpoint.rank() {
        STORE => {
            let mut value = b"old".to_vec();
            for _ in 0..2 {
                let request = endpoint.recv(Any, Any)?;
                if request.tag() == PUT {
                    value = request.to_vec();
                    endpoint.send(WRITER, STORED, b"")?;
                } else {
                    endpoint.send(READER, VALUE, &value)?;
                }
            }
        }
        WRITER => {
            endpoint.send(STORE, PUT, b"new")?;
            if is_fixed {
                endpoint.recv(STORE, STORED)?;
            }
            endpoint.send(READER, READY, b"")?;
            if !is_fixed {
                endpoint.recv(STORE, STORED)?;
            }
        }
        _ => {
            endpoint.recv(WRITER, READY)?;
            endpoint.send(STORE, GET, b"")?;
            assert!(*endpoint.recv(STORE, VALUE)? == *b"new", "the reader got the old value");
        }
    }
    endpoint.finalize()
}

/// Threads stand in for processes here. They share nothing but their links.
fn main() -> Result<(), Error> {
    let job = format!("overtaken {}", std::process::id());
    let ranks = [STORE, WRITER, READER].map(|rank| {
        let job = job.clone();
        std::thread::spawn(move || share_a_value(Endpoint::join(&job, rank, 3)?, true))
    });
    ranks.into_iter().try_for_each(|rank| rank.join().expect("no rank panics"))?;
    println!("the reader got the new value");
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use shmlink_model::Simulation;

    use super::share_a_value;

    #[test]
    #[ignore = "fails, to show what a failure looks like"]
    fn the_reader_gets_the_new_value() {
        Simulation::new(3).seeds(0..1000).check(|endpoint| share_a_value(endpoint, false));
    }

    #[test]
    fn the_fix_holds() {
        Simulation::new(3).seeds(0..1000).check(|endpoint| share_a_value(endpoint, true));
    }

    #[test]
    fn the_same_function_runs_on_real_shared_memory() {
        super::main().unwrap();
    }

    #[test]
    fn the_bug_is_found_and_both_commands_replay_it() {
        let report = |variable: Option<(&str, &str)>| {
            let mut test = Command::new(std::env::current_exe().unwrap());
            test.envs(variable).args(["--ignored", "the_reader_gets_the_new_value"]);
            let output = String::from_utf8(test.output().unwrap().stdout).unwrap();
            let lines = output.lines().skip_while(|line| !line.starts_with("seed "));
            Vec::from_iter(lines.take_while(|line| !line.is_empty()).map(str::to_owned))
        };
        let found = report(None);
        assert!(found[0].ends_with("rank 2 panicked: the reader got the old value"), "{found:#?}");
        let variables = found.iter().filter_map(|line| line.trim().split_once(" cargo test"));
        let replays = Vec::from_iter(variables.map(|(words, _)| report(words.split_once('='))));
        let [as_found, shrunk] = &replays[..] else { panic!("{found:#?}") };
        assert_eq!(as_found[0], found[0]);
        let events = Vec::from_iter(found.iter().filter(|line| line.contains("s  rank ")));
        assert!(
            events.len() > 5 && events.iter().all(|event| shrunk.contains(event)),
            "{shrunk:#?}"
        );
    }
}
