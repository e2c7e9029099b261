//! Runs on real processes.

use std::fs;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use shmlink::platform::linux::Tether;

use super::*;

#[test]
fn every_scenario_passes() {
    for line in list("scenarios") {
        let run = run(0, &format!("{} --messages 40", line[0]));
        assert!(number(&run, "delivered") + number(&run, "results") > 0, "{run}");
    }
}

#[test]
fn the_verdict_gives_the_counts_that_the_options_ask_for() {
    let out = shmlink(0, "run all-to-all --ranks 4 --messages 100 --size 1000").out;
    assert!(out.starts_with("PASS  all-to-all, 4 ranks on processes"), "{out}");
    assert!(out.contains("1,200 sent, 1,200 delivered, 1.20 MB checked"), "{out}");
    assert!(out.contains("messages/s"), "{out}");
}

#[test]
fn large_messages_get_through_the_smallest_queues_and_past_the_cap_on_unmatched_ones() {
    let tiny = "--set fifo_size=2 --set free_list_max=2";
    assert_eq!(
        run(0, &format!("all-to-all --ranks 16 --messages 2 --size 0..1MiB {tiny}"))["delivered"],
        480
    );
    assert_eq!(run(0, "ring --messages 5 --size 100k --set max_unmatched=1k")["delivered"], 20);
}

#[test]
fn a_rank_alone_sends_to_itself() {
    for scenario in ["ping-pong", "ring", "all-to-all", "random"] {
        assert_eq!(run(0, &format!("{scenario} --ranks 1 --messages 30"))["delivered"], 30);
    }
}

#[test]
fn the_others_hear_of_a_kill_and_wait_out_a_stall() {
    let killed = run(0, "random --messages 200 --kill 2");
    assert!(killed["death_noticed_seconds"].is_f64(), "{killed}");
    assert!(number(&killed, "delivered") >= 9 * 200, "{killed}");
    assert_eq!(run(0, "ring --messages 200 --stall 1 --reliable")["delivered"], 800);
}

#[test]
fn a_run_that_gets_nowhere_ends_with_the_message_that_is_missing() {
    let run = run(1, "ping-pong --size 8 --fault 0:3:drop --messages 9");
    assert_eq!(
        run["violation"]["text"],
        "message 3 from rank 0 to rank 1 was sent, and never arrived"
    );
}

#[test]
fn settings_from_the_environment_count_and_are_in_the_replay() {
    let mut command = command("run ring --messages 50 --size 8 --json");
    command.env("SHMLINK_FIFO_SIZE", "2");
    let run = objects(&finish(command)).remove(0);
    assert!(run["replay"].as_str().unwrap().contains("--set fifo_size=2"), "{run}");
    assert!(number(&run["coverage"], "fifo-wrapped") >= 100, "{run}");
}

/// The fields of `/proc/PID/stat` from the state on.
fn status_of(pid: i32) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
}

/// A run that would never end, and its three ranks once they have joined.
fn endless_run() -> (Child, Tether, Vec<i32>) {
    let mut command = command("run slow-receiver --ranks 3 --size 8 --messages 1000000000000");
    command.stdout(Stdio::piped());
    let (child, tether) = Tether::spawn(command, None).unwrap();
    let is_rank = |&pid: &i32| {
        let has_link = |maps: String| maps.matches("memfd:").count() > 1;
        status_of(pid).is_some_and(|status| status[1] == child.id().to_string())
            && fs::read_to_string(format!("/proc/{pid}/maps")).is_ok_and(has_link)
    };
    let ranks = wait_until("the ranks have joined", || {
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Some(pids.filter(is_rank).collect::<Vec<_>>()).filter(|ranks| ranks.len() == 3)
    });
    (child, tether, ranks)
}

#[test]
fn no_rank_outlives_the_command() {
    // Ctrl-C is like SIGTERM, but a test in a background job would inherit it as ignored.
    for signal in [Signal::TERM, Signal::KILL] {
        let (mut child, _tether, ranks) = endless_run();
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        let is_gone = |&pid: &i32| status_of(pid).is_none_or(|status| status[0] == "Z");
        wait_until("the ranks are gone", || ranks.iter().all(is_gone).then_some(()));
    }
}

#[test]
fn a_rank_that_dies_unasked_fails_the_run() {
    let (mut child, _tether, ranks) = endless_run();
    kill_process(Pid::from_raw(ranks[1]).unwrap(), Signal::KILL).unwrap();
    assert_eq!(wait_until("the run ends", || child.try_wait().unwrap()).code(), Some(1));
    let out = std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
    assert!(out.contains("ended in mid-run, with signal: 9"), "{out}");
}

#[test]
fn under_a_launcher_each_process_is_one_rank_and_only_the_first_reports() {
    let ring = "SELF run ring --messages 50 --json";
    let ran = shmlink(0, &format!("launch -n 2 {ring} : -n 1 {ring} --set fifo_size=2"));
    let [run] = objects(&ran).try_into().unwrap();
    assert_eq!((number(&run, "ranks"), number(&run, "delivered")), (3, 150));

    let failed = shmlink(1, &format!("launch -n 3 {ring} --size 8 --fault 1:4:flip:9"));
    assert_eq!(objects(&failed)[0]["violation"]["message"]["number"], 4);
}

#[test]
fn under_a_launcher_what_does_not_fit_the_job_is_wrong_usage() {
    let cases = [
        ("ring --ranks 3", "in a job of 2 and not of 3"),
        ("ring --kill 1", "cannot kill"),
        ("ring : -n 1 SELF run ring --seed 5", "but rank 0 runs"),
    ];
    for (arguments, cause) in cases {
        let ran = finish(command(&format!("launch -n 2 SELF run {arguments}")));
        assert!(ran.status != 0 && ran.err.contains(cause), "{arguments}: {}", ran.err);
    }
}
