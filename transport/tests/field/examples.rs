//! The examples, run as their readers would. `cargo test` builds them beside this program.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::*;

/// An example that is killed when this is dropped.
struct Running(Child);

impl Running {
    /// The examples have fixed names, so each test gives them a directory of their own to meet in.
    fn start(place: &TempDir, example: &str, arguments: &[&str]) -> Self {
        let path = env::current_exe().unwrap().with_file_name("../examples").join(example);
        let mut command = Command::new(path);
        command.args(arguments).env("SHMLINK_SOCKET_DIR", place.path()).stdout(Stdio::piped());
        Self(command.spawn().expect("the examples are not built: run `cargo build --examples`"))
    }

    fn output(mut self) -> Vec<String> {
        assert!(stage::exit_of(&mut self.0).success());
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap).collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn place() -> TempDir {
    tempfile::tempdir_in("/tmp").unwrap()
}

#[test]
fn hello_can_be_started_in_either_order() {
    for ranks in [["0", "1"], ["1", "0"]] {
        let place = place();
        let first = Running::start(&place, "hello", &ranks[..1]);
        eventually("the first waits", || place.path().read_dir().unwrap().next().is_some());
        let second = Running::start(&place, "hello", &ranks[1..]);
        let ids = [first.0.id(), second.0.id()];
        for (index, output) in [second.output(), first.output()].into_iter().enumerate() {
            let greeting = format!("rank {} says: hello from process {}", ranks[index], ids[index]);
            assert_eq!(output.last(), Some(&greeting));
        }
    }
}

#[test]
fn the_feed_outlives_a_crash_and_serves_the_restarted_consumer() {
    let place = place();
    let output = Running::start(&place, "feed", &[]).output();
    let starts =
        ["feed: fragile is gone, because it crashed", "steady: saw", "slow: saw", "restarted: saw"];
    for start in starts {
        assert!(output.iter().any(|line| line.starts_with(start)), "{output:?}");
    }
}

#[test]
fn the_survivors_finish_the_sum_of_a_rank_that_dies() {
    let output = Running::start(&place(), "survivors", &[]).output();
    assert_eq!(output.last().unwrap(), "3 of 4 ranks have found 78498 primes below 1000000");
}

#[cfg(feature = "tokio")]
#[test]
fn the_server_answers_each_request_of_each_client() {
    let place = place();
    let early = Running::start(&place, "server", &["ask", "a rather long request", "short"]);
    let _server = Running::start(&place, "server", &["listen"]);
    let late = Running::start(&place, "server", &["ask", "one", "", "three"]);
    assert_eq!(early.output(), ["A RATHER LONG REQUEST", "SHORT"]);
    assert_eq!(late.output(), ["ONE", "", "THREE"]);
}
