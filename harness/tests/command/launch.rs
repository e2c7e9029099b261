//! `shmlink launch`. Its ranks are shell scripts, or this program running one test.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use shmlink::platform::linux::Tether;
use shmlink::{Endpoint, Rank};

use crate::{PROGRAM, Ran, command, finish, open_terminal, shmlink, wait_until};

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Starts the launcher, and reads the first `count` lines that its ranks print.
fn start(arguments: &str, count: usize) -> (Child, Tether, Vec<String>) {
    let mut command = command(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, tether) = Tether::spawn(command, None).unwrap();
    let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().take(count);
    let lines = lines.collect::<Result<_, _>>().unwrap();
    (child, tether, lines)
}

fn status_of(child: &mut Child) -> Option<i32> {
    wait_until("the launcher ends", || child.try_wait().unwrap()).code()
}

fn await_end_of(pids: &str) {
    for pid in pids.split_whitespace() {
        let is_over =
            || fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |s| s.contains(") Z"));
        wait_until("every rank has ended", || is_over().then_some(()));
    }
}

/// The words that run the current test in a process of its own.
pub(crate) fn this_test() -> [String; 4] {
    let program = std::env::current_exe().unwrap().display().to_string();
    [&*program, "--nocapture", "--exact", std::thread::current().name().unwrap()].map(Into::into)
}

pub(crate) fn quoted(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap()
}

pub(crate) fn is_rank() -> bool {
    std::env::var_os("PMI_FD").is_some()
}

#[test]
fn each_rank_gets_its_number_and_its_arguments_as_typed() {
    let script = r#"sh -c 'echo "$PMI_RANK/$PMI_SIZE $0"; echo "$0" >&2'"#;
    let ran = shmlink(0, &format!("launch -n 2 {script} '-n $x' : -n1 {script} --pin"));
    assert_eq!(sorted(&ran.out), ["0/3 -n $x", "1/3 -n $x", "2/3 --pin"]);
    assert_eq!(sorted(&ran.err), ["--pin", "-n $x", "-n $x"]);
}

#[test]
fn all_output_arrives_even_without_a_last_newline() {
    let ran = shmlink(0, "launch -n 3 sh -c 'yes $PMI_RANK | head -n 50000'");
    assert_eq!(sorted(&ran.out), ["0", "1", "2"].map(|line| vec![line; 50_000]).concat());
    assert_eq!(shmlink(0, "launch -n 1 printf end").out, "end");
}

#[test]
fn only_rank_0_reads_the_standard_input() {
    let script = r#"launch -n 2 sh -c 'read word; echo "$PMI_RANK:$word"'"#;
    let (mut child, _tether, lines) = start(script, 1);
    assert_eq!(lines, ["1:"]);
    child.stdin.take().unwrap().write_all(b"hello\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"0:hello\n");
}

#[test]
fn a_rank_has_its_own_group_in_the_session_of_its_launcher() {
    let ran = shmlink(0, "launch -n 1 sh -c 'cut -d\" \" -f1,5,6 /proc/$$/stat /proc/$PPID/stat'");
    let ids = Vec::from_iter(ran.out.split_whitespace());
    let [pid, group, session, _, _, launchers_session] = ids[..] else { panic!("{ids:?}") };
    assert_eq!([group, session], [pid, launchers_session]);
}

/// Its group is not in the foreground, so the terminal would stop a rank that had not left it.
#[test]
fn rank_0_reads_the_terminal_that_controls_its_launcher() {
    let ((mut keyboard, terminal), mut command) = (open_terminal(), Command::new("timeout"));
    command.args(["60", "setsid", "--ctty", PROGRAM, "launch", "-n", "1", "head", "-n1"]);
    keyboard.write_all(b"hello\n").unwrap();
    assert_eq!(command.stdin(terminal).output().unwrap().stdout, b"hello\n");
}

#[test]
fn the_first_failure_ends_the_job_with_its_status() {
    let ran = shmlink(7, "launch -n 2 sleep 1000 : -n 1 sh -c 'exit 7'");
    assert!(ran.err.contains("rank 2 exited with status 7"), "{}", ran.err);
    shmlink(128 + 9, "launch -n 1 sleep 1000 : -n 1 sh -c 'kill -9 $$'");
}

#[test]
fn with_keep_going_the_others_outlive_a_failure() {
    let script = "launch -n 1 --keep-going --grace 0 sh -c 'read word; echo $word' : -n 1 false";
    let mut command = command(script);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, _tether) = Tether::spawn(command, None).unwrap();
    let complaint = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(complaint.contains("rank 1 exited with status 1"), "{complaint}");
    child.stdin.take().unwrap().write_all(b"alive\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b"alive\n"[..]));
}

#[test]
fn signals_reach_the_ranks_and_one_that_ignores_them_is_killed() {
    let signalled = |options: &str, trap: &str, signal| {
        let script = format!("sh -c 'trap {trap}; echo ready; sleep 1000 & wait'");
        let (mut child, _tether, _) = start(&format!("launch -n 2 {options} {script}"), 2);
        kill_process(Pid::from_child(&child), signal).unwrap();
        status_of(&mut child)
    };
    assert_eq!(signalled("--grace 1000", r#""exit 42" USR1"#, Signal::USR1), Some(42));
    assert_eq!(signalled("--grace 1000", r#""exit 43" TERM"#, Signal::TERM), Some(43));
    assert_eq!(signalled("--grace 0.01s", r#""" TERM"#, Signal::TERM), Some(128 + 9));
}

#[test]
fn nothing_outlives_the_launcher_even_if_that_is_killed() {
    await_end_of(&shmlink(0, "launch -n 2 sh -c 'sleep 1000 & echo $!'").out);
    let (mut child, _tether, pids) = start("launch -n 2 sh -c 'sleep 1000 & echo $$ $!; wait'", 2);
    child.kill().and_then(|()| child.wait()).unwrap();
    await_end_of(&pids.join(" "));
}

#[test]
fn pinned_ranks_take_the_allowed_cores_in_turn() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cores = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).cycle();
    let right = (0..3).zip(cores).map(|(rank, core)| format!("{rank} Cpus_allowed_list: {core}"));
    let script = "sh -c 'echo $PMI_RANK $(grep Cpus_allowed_list /proc/self/status)'";
    let ran = shmlink(0, &format!("launch -n 3 --pin {script}"));
    assert_eq!(sorted(&ran.out), Vec::from_iter(right));
}

#[test]
fn wrong_usage_and_missing_programs_are_named() {
    for (status, arguments, words) in [
        (2, "-n 0 true", "from 1 to 65536"),
        (2, "-n two true", "\"two\""),
        (2, "-n 1 true : true", "-n M PROGRAM"),
        (2, "-n 1 true : -n 1", "a program is missing"),
        (2, "-n 65536 true : -n 1 true", "from 1 to 65536"),
        (2, "-n 1 --grace soon true", "seconds"),
        (2, "-n 1 --grace '1 5s' true", "seconds"),
        (2, "-n '1 5' true", "\"1 5\""),
        (127, "-n 200 no-such-program", "\"no-such-program\" as rank 0"),
        (127, "-n 1 sleep 1000 : -n 1 no-such-program", "\"no-such-program\" as rank 1"),
        (126, "-n 1 /", "Permission denied"),
    ] {
        let ran = shmlink(status, &format!("launch {arguments}"));
        assert!(ran.err.contains(words), "{arguments}: {}", ran.err);
    }
}

#[test]
fn counts_and_times_are_typed_as_for_any_other_option() {
    let ran = shmlink(0, "launch -n ' 1_0' --grace '500 MS' echo : --ranks=6_0 echo");
    assert_eq!(ran.out, "\n".repeat(70));
}

#[test]
fn a_rank_starts_with_the_signals_that_it_would_have_had_alone() {
    let masks = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
    // A shell has a background job ignore some of the signals that must still end it.
    let start = "trap '' HUP USR2 TSTP; exec env --default-signal=INT,QUIT,TERM";
    let [alone, launched] =
        ["", &format!("{} launch -n 1", quoted(&[PROGRAM.into()]))].map(|how| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{start} {how} {masks}")]);
            finish(shell).out
        });
    assert_eq!((alone.lines().count(), &alone), (2, &launched));
}

#[test]
fn statuses_are_kept_though_the_launcher_was_started_with_sigchld_ignored() {
    let mut shell = Command::new("bash");
    shell.args(["-c", r#"trap '' CHLD; exec "$0" launch -n 1 sh -c 'exit 7'"#, PROGRAM]);
    assert_eq!(finish(shell).status, 7);
}

/// Runs one rank, in which `ask REQUEST` prints the launcher's answer.
fn converse(status: i32, script: &str) -> Ran {
    let ask = r#"ask() { echo "$1" >&$PMI_FD; read -ru $PMI_FD answer; echo "$answer"; }"#;
    let rank = ["bash".into(), "-c".into(), format!("{ask}; {script}")];
    shmlink(status, &format!("launch -n 1 {}", quoted(&rank)))
}

#[test]
fn values_and_names_with_spaces_come_back_whole() {
    let script = "ask 'cmd=put key=a value=one  two x=y'; ask cmd=barrier_in; \
        ask cmd=get_my_kvsname; ask \"cmd=get ${answer##* } key=a\"; \
        ask 'cmd=publish_name service=my first port=a b'; \
        ask 'cmd=publish_name service=my second port=c d'; \
        ask 'cmd=lookup_name service=my second'; ask 'cmd=lookup_name service=my'";
    let out = converse(0, script).out;
    for answer in [" value=one  two x=y\n", " port=c d\n", " msg=no_such_name\n"] {
        assert!(out.contains(answer), "{out}");
    }
}

#[test]
fn what_a_rank_sends_after_its_abort_draws_no_complaint() {
    // One write, so that both lines are read before the rank is ended.
    let script = r#"printf 'cmd=abort exitcode=9\ncmd=barrier_in\n' | cat >&$PMI_FD; sleep 1000"#;
    assert_eq!(converse(9, script).err, "shmlink launch: rank 0 aborted the job with status 9\n");
}

#[test]
fn endpoints_start_up_and_spawn_through_the_launcher() {
    let test = this_test();
    if !is_rank() {
        let ran = shmlink(0, &format!("launch -n 2 {0} : -n 1 {0}", quoted(&test)));
        return assert_eq!(ran.out.matches("1 passed").count(), 5, "{}", ran.out);
    }
    let mut end = Endpoint::init().unwrap();
    assert!(Endpoint::init().is_err(), "the launcher knows one endpoint for each rank");
    let both = match end.parent() {
        Some(parent) => parent.merged(),
        None => end.world().spawn(&mut end, &test[0], &test[1..], 2).unwrap().merged(),
    };
    let own = format!("{} {} {}", end.job().launcher(), end.rank(), end.job().application());
    let all = both.all_gather(&mut end, own.as_bytes()).unwrap();
    assert_eq!(all, ["pmi 0 0", "pmi 1 0", "pmi 2 1", "pmi 0 0", "pmi 1 0"].map(str::as_bytes));
}

#[test]
fn the_rank_that_left_first_is_blamed_though_it_ends_last() {
    if !is_rank() {
        let ran = shmlink(5, &format!("launch -n 2 --grace 1000 {}", quoted(&this_test())));
        return assert!(ran.err.contains("rank 1 exited with status 5"), "{}", ran.err);
    }
    let mut end = Endpoint::init().unwrap();
    let pids = end.world().all_gather(&mut end, std::process::id().to_string().as_bytes()).unwrap();
    if end.rank() == Rank(0) {
        end.recv(Rank(1), shmlink::Any).unwrap_err();
        std::process::exit(6);
    }
    drop(end);
    await_end_of(str::from_utf8(&pids[0]).unwrap());
    std::process::exit(5);
}

#[test]
fn a_rank_that_never_starts_up_fails_the_others_at_once() {
    let ran = finish(command("launch -n 1 true : -n 1 SELF run ring --set join_timeout=1h"));
    assert!(ran.status != 0 && ran.err.contains("rank 0 has left the job"), "{}", ran.err);
}

#[test]
fn a_rank_that_talks_nonsense_is_hung_up_on() {
    if !is_rank() {
        let ran = shmlink(0, &format!("launch -n 3 {}", quoted(&this_test())));
        for words in ["the unknown request \"dance\"", "a line of over", "a spawn without"] {
            assert!(ran.err.contains(words), "{}", ran.err);
        }
        return;
    }
    let number = |name| std::env::var(name).unwrap().parse::<u32>().unwrap();
    let socket = shmlink::platform::linux::inherited_socket(number("PMI_FD")).unwrap();
    let mut socket = fs::File::from(socket);
    let nonsense = ["cmd=dance\n", &"x".repeat(100_000), "mcmd=spawn\nendcmd\n"];
    let _ = socket.write_all(nonsense[number("PMI_RANK") as usize].as_bytes());
    assert!(!matches!(BufReader::new(socket).lines().next(), Some(Ok(_))));
}

#[test]
#[ignore = "needs MPICH's compiler: SHMLINK_TEST_MPICC, or else Debian's mpicc.mpich"]
fn a_c_program_built_with_mpich_starts_and_can_abort() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("mpi_sum").display().to_string();
    let mut compiler =
        Command::new(std::env::var_os("SHMLINK_TEST_MPICC").unwrap_or("mpicc.mpich".into()));
    compiler.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/mpi_sum.c"),
        "-o",
        &program,
    ]);
    assert_eq!(finish(compiler).status, 0);
    let program = quoted(&[program]);
    assert!(shmlink(0, &format!("launch -n 3 {program}")).out.contains("3 ranks add up to 3"));
    let err = shmlink(9, &format!("launch -n 3 {program} abort")).err;
    let complaints = Vec::from_iter(err.lines().filter(|line| line.contains("shmlink launch")));
    assert_eq!(complaints, ["shmlink launch: rank 1 aborted the job with status 9"]);
}
