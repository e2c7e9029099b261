//! How `shmlink launch` ends a job that fails or hangs, and whom it blames.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use shmlink::platform::linux::Tether;
use shmlink::{Endpoint, Rank, Tag};

use crate::launch::{is_rank, quoted, this_test};
use crate::{Ran, command, finish, shmlink};

/// Runs a rank for each script, in a folder of their own. Each has begun its session with PMI.
fn job(options: &str, scripts: &[&str]) -> Ran {
    let preamble = r#"ask() { echo "$1" >&$PMI_FD; read -ru $PMI_FD; }
        until_it_is() { until [[ -s $1 ]] && grep -q ") $2" /proc/$(<$1)/stat; do sleep 0.01; done; }
        until_gone() { until [[ -s $1 && ! -e /proc/$(<$1) ]]; do sleep 0.01; done; }
        ask 'cmd=init pmi_version=1'; echo $PPID >launcher; echo $$ >rank$PMI_RANK"#;
    let rank = |script| quoted(&["bash".into(), "-c".into(), format!("{preamble}; {script}")]);
    let ranks = Vec::from_iter(scripts.iter().map(rank)).join(" : -n 1 ");
    let (mut launch, folder) =
        (command(&format!("launch {options} -n 1 {ranks}")), tempfile::tempdir().unwrap());
    launch.current_dir(&folder);
    finish(launch)
}

#[test]
fn a_failure_after_finalize_lets_slower_ranks_finalize_and_go_on_to_their_end() {
    let slow = "until_gone rank1; ask cmd=finalize; echo usage; exit 1";
    let ran = job("--grace 1000", &[slow, "ask cmd=finalize; exit 1"]);
    assert_eq!((ran.status, &*ran.out), (1, "usage\n"), "{}", ran.err);

    let fast = "until [[ -e finalized ]]; do sleep 0.01; done; ask cmd=finalize; exit 1";
    let ran =
        job("--grace 0", &["ask cmd=finalize; >finalized; until_gone rank1; echo late", fast]);
    assert_eq!((ran.status, &*ran.out), (1, "late\n"), "{}", ran.err);
}

#[test]
fn a_rank_that_does_not_follow_it_in_time_is_ended() {
    assert_eq!(job("--grace 0.01", &["sleep 1000", "ask cmd=finalize; exit 7"]).status, 7);
}

#[test]
fn a_rank_that_exits_without_finalizing_fails_the_job() {
    let ran = job("", &["sleep 20", "exit 0"]);
    assert_eq!((ran.status, &*ran.err), (1, "shmlink launch: rank 1 exited without finalizing\n"));
}

/// The launcher is stopped meanwhile, so that it hears the abort first although the other rank is dead.
#[test]
fn a_rank_that_has_died_is_blamed_though_a_survivors_abort_is_heard_first() {
    let survivor = "until [[ -s rank1 ]]; do sleep 0.01; done; kill -STOP $PPID; \
        until_it_is launcher T; echo cmd=abort exitcode=58 >&$PMI_FD; kill -SEGV $(<rank1); \
        until_it_is rank1 Z; kill -CONT $PPID; sleep 1000";
    let ran = job("", &[survivor, "ulimit -c 0; exec sleep 1000"]);
    assert!(ran.status == 139 && ran.err.contains("rank 1 was ended by"), "{}", ran.err);
}

#[test]
fn the_launcher_says_who_waits_for_whom_and_its_pid_names_the_job() {
    if is_rank() {
        let mut end = Endpoint::init().unwrap();
        let (other, tag) = (Rank(u32::from(end.rank() == Rank(0))), Tag(5 + end.rank().0));
        return drop(end.recv(other, tag));
    }
    let mut launch = command(&format!("launch -n 3 {}", quoted(&this_test())));
    launch.stdout(Stdio::null()).stderr(Stdio::piped());
    let (mut launcher, _tether) = Tether::spawn(launch, None).unwrap();
    let (errors, (sender, said)) = (launcher.stderr.take().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || BufReader::new(errors).lines().try_for_each(|it| sender.send(it)));
    let report = [(); 6].map(|()| said.recv_timeout(crate::DEADLINE).unwrap().unwrap());
    let expected = [
        "shmlink launch: the job is stuck. Ranks 0 and 1 wait for each other in a cycle: rank 0 \
         waits for rank 1, and rank 1 waits for rank 0.",
        "Also stuck, since they wait only for stuck ranks: 2.",
        "  rank 0 waits for a message from rank 1 with tag 5",
        "  rank 1 waits for a message from rank 0 with tag 6",
        "  rank 2 waits for a message from rank 0 with tag 7",
        &format!("`shmlink status {}` shows more.", launcher.id()),
    ];
    assert_eq!(report, expected);
    shmlink(1, &format!("status {}", launcher.id()));
    kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
    launcher.wait().unwrap();
}
