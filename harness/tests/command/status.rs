//! `shmlink status`, on jobs whose ranks are threads of the test, or a child of it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use shmlink::platform::linux::Tether;
use shmlink::{Any, Collective, Config, Endpoint, Error, Rank, Tag, op};

use crate::{DEADLINE, Ran, command, finish, objects, shmlink, wait_until};

const CHILD: &str = "STATUS_TEST_JOB";

fn name(what: &str) -> String {
    format!("{what} {}", std::process::id())
}

fn status(job: &str, options: &str) -> Ran {
    let mut command = command(&format!("status {options} --"));
    command.arg(job);
    finish(command)
}

/// The job's ranks, once `is_so` holds of them.
#[track_caller]
fn ranks_once(job: &str, is_so: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    wait_until("the status is as expected", || {
        Some(objects(&status(job, "--json"))).filter(|ranks| !ranks.is_empty() && is_so(ranks))
    })
}

fn all(ranks: &[Value], key: &str) -> Value {
    ranks.iter().map(|rank| rank[key].clone()).collect()
}

fn join<const SIZE: usize>(job: &str, config: &Config) -> [Endpoint; SIZE] {
    let join = |rank| Endpoint::join_with(job, Rank(rank as u32), SIZE as u32, config).unwrap();
    thread::scope(|scope| {
        std::array::from_fn(|rank| scope.spawn(move || join(rank))).map(|it| it.join().unwrap())
    })
}

/// Has `call` wait on a thread until the result is dropped.
fn waiting<T>(
    mut endpoint: Endpoint,
    call: impl FnOnce(&mut Endpoint) -> Result<T, Error> + Send + 'static,
) -> impl Drop {
    struct Interrupt(shmlink::Interrupter);
    impl Drop for Interrupt {
        fn drop(&mut self) {
            self.0.interrupt();
        }
    }
    let interrupt = Interrupt(endpoint.interrupter());
    thread::spawn(move || drop(call(&mut endpoint)));
    interrupt
}

#[test]
fn two_ranks_that_wait_for_each_other_are_named_although_one_is_stopped() {
    if let Ok(job) = env::var(CHILD) {
        return drop(Endpoint::join(&job, Rank(1), 2).unwrap().recv(Rank(0), Tag(6)));
    }
    let (job, mut child) = (name("stopped"), Command::new(env::current_exe().unwrap()));
    child
        .args(["--exact", thread::current().name().unwrap()])
        .env(CHILD, &job)
        .stdout(Stdio::null());
    let (mut child, _tether) = Tether::spawn(child, None).unwrap();
    let endpoint = Endpoint::join(&job, Rank(0), 2).unwrap();
    ranks_once(&job, |ranks| all(ranks, "state") == json!(["running", "waiting"]));
    assert_eq!(status(&job, "").status, 0);

    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    let _zero = waiting(endpoint, |endpoint| {
        drop(endpoint.recv(Rank(1), Tag(5)));
        endpoint.sleep(DEADLINE)
    });
    let ranks = ranks_once(&job, |ranks| all(ranks, "state") == json!(["waiting", "stopped"]));
    assert_eq!(all(&ranks, "pid"), json!([std::process::id(), child.id()]));
    assert_eq!(all(&ranks, "waits_for"), json!([[1], [0]]));
    assert_eq!(status(&job, "--json").status, 1);
    let ran = status(&job, "");
    let sentence = "Ranks 0 and 1 wait for each other in a cycle: rank 0 waits for rank 1, and \
                    rank 1 is stopped and waits for rank 0.";
    assert_eq!((ran.status, ran.out.lines().last()), (1, Some(sentence)), "{}", ran.out);
    assert!(ran.out.contains("for a message from rank 0 with tag 6"), "{}", ran.out);
    assert_eq!(status(&child.id().to_string(), "").status, 1);
    let list = shmlink(0, "status").out;
    assert!(
        list.lines().any(|line| line.contains(&job) && line.ends_with("2 in a cycle")),
        "{list}"
    );

    child.kill().unwrap();
    child.wait().unwrap();
    let ranks = ranks_once(&job, |ranks| ranks[0]["peers"][0]["link"] == "failed");
    assert_eq!((&ranks[1]["state"], &ranks[1]["pid"]), (&json!("gone"), &json!(child.id())));
    assert_eq!(status(&job, "").status, 0);
}

#[test]
fn the_figures_of_ranks_that_are_outside_the_library_are_exact() {
    let (job, config) = (name("figures"), Config::new().max_unmatched(64 << 10).unwrap());
    let [mut zero, mut one] = join(&job, &config);
    for _ in 0..5 {
        zero.send(Rank(1), Tag(1), b"a secret").unwrap();
    }
    let loan = zero.loan(1000).unwrap();
    zero.send_loan(Rank(1), Tag(2), loan).unwrap();
    let lent = one.recv(Rank(0), Tag(2)).unwrap();
    zero.send(Rank(1), Tag(1), b"unread").unwrap();
    let _queued = zero.isend(Rank(1), Tag(3), vec![0; 1 << 20]).unwrap();

    let ran = status(&job, "--json");
    let ranks = objects(&ran);
    assert_eq!((ran.status, all(&ranks, "state")), (0, json!(["running", "running"])));
    assert_eq!(all(&ranks, "waits_for"), json!([[], []]));
    let (to_one, from_zero) = (&ranks[0]["peers"][0], &ranks[1]["peers"][0]);
    assert_eq!(to_one["sent"], json!({ "messages": 7, "bytes": 1046 }));
    assert_eq!(from_zero["received"], json!({ "messages": 6, "bytes": 1040 }));
    assert_eq!(to_one["queued_sends"], 1);
    let keys = ["unread_messages", "unexpected_bytes", "max_unmatched", "loans_held", "max_loans"];
    assert_eq!(keys.map(|key| from_zero[key].clone()), [1, 5 * (256 + 8), 64 << 10, 1, 128]);
    let text = status(&job, "").out;
    assert!(text.contains("1.29 KiB of 64.00 KiB") && text.contains("1 of 128"), "{text}");
    assert!(!(text + &ran.out).contains("secret"));

    thread::spawn(move || drop(lent)).join().unwrap();
    assert_eq!(objects(&status(&job, "--json"))[1]["peers"][0]["loans_held"], 0);
    drop((zero, one));
    assert!(status(&job, "").err.contains("has no job"));
    assert_eq!((status(&job, "").status, status(&job, "--watch").status), (3, 3));
}

#[test]
fn each_kind_of_wait_names_whom_it_waits_for() {
    let (job, config) = (name("kinds"), Config::new().max_unmatched(1 << 10).unwrap());
    let [a, b, c, d, e, idle] = join(&job, &config);
    let _waiting = (
        waiting(a, |it| it.barrier()),
        waiting(b, |it| it.send(Rank(5), Tag(0), &[0; 4096])),
        waiting(c, |it| it.call_timeout(Rank(1), Tag(0), b"?", DEADLINE)),
        waiting(d, |it| it.recv(Any, Tag(9))),
        waiting(e, |it| {
            let mut requests = [it.irecv(Rank(2), Any)?, it.issend(Rank(3), Tag(0), b"!")?];
            it.wait_any(&mut requests)
        }),
    );
    let expected = json!([[1], [5], [1], [0, 1, 2, 4, 5], [2, 3], []]);
    let ranks = ranks_once(&job, |ranks| all(ranks, "waits_for") == expected);
    let what: Value = ranks.iter().map(|rank| rank["waits"][0]["what"].clone()).collect();
    let texts = json!([
        "rank 1 in a collective call",
        "room to send to rank 5",
        "a reply from rank 1",
        "a message with tag 9",
        "rank 3 to receive its message",
        null
    ]);
    assert_eq!(what, texts);
    assert_eq!(ranks[2]["waits"][0]["has_timeout"], true);
    assert_eq!(status(&job, "").status, 0);

    let _last = waiting(idle, |it| it.recv(Rank(2), Tag(1)));
    // Rank 5 now finds that rank 1 is held up, but could still hear from rank 2.
    ranks_once(&job, |ranks| all(ranks, "is_stuck") == json!([true; 6].to_vec()));
}

#[test]
fn the_two_ends_of_a_long_message_are_no_cycle() {
    let (job, config) = (name("long"), Config::new().single_copy(false).unwrap());
    let [zero, one] = join(&job, &config.max_frag_size(64).unwrap().fifo_size(1).unwrap());
    let _sending = waiting(zero, |it| it.send(Rank(1), Tag(0), &vec![0; 1 << 30]));
    let _receiving = waiting(one, |it| it.recv(Rank(0), Any));
    let ranks = ranks_once(&job, |ranks| all(ranks, "waits_for") == json!([[1], [0]]));
    assert_eq!((all(&ranks, "is_stuck"), status(&job, "").status), (json!([false, false]), 0));
}

#[test]
fn a_collective_call_names_the_rank_that_it_needs() {
    let job = name("collective");
    let [zero, one] = join(&job, &Config::new());
    let _zero = waiting(zero, |it| it.run(Collective::all_reduce_in_place(&mut [1u32], op::Sum)));
    let _one = waiting(one, |it| it.recv(Rank(0), Any));
    let ranks = ranks_once(&job, |ranks| all(ranks, "is_stuck") == json!([true, true]));
    assert!(ranks[0]["waits"][0]["what"].as_str().unwrap().contains("collective"), "{ranks:?}");
}

#[test]
fn a_wait_that_never_sleeps_is_shown_and_so_are_those_of_threads() {
    let (job, config) = (name("threads"), Config::new().spin_time(DEADLINE).unwrap());
    let [zero, one, two] = join(&job, &config);
    let (interrupter, shared) = (zero.interrupter(), zero.share());
    let progress = shared.spawn_progress().unwrap();
    thread::scope(|scope| {
        for rank in [1, 2] {
            let shared = &shared;
            scope.spawn(move || shared.recv(Rank(rank), Any));
        }
        let _one = waiting(one, |it| it.recv(Rank(2), Any));
        let ranks = ranks_once(&job, |ranks| all(ranks, "waits_for") == json!([[1, 2], [2], []]));
        interrupter.interrupt();
        assert_eq!(ranks[0]["waits"].as_array().unwrap().len(), 2);
    });
    assert_eq!(objects(&status(&job, "--json"))[0]["state"], "running");
    drop((progress, two));
}

#[test]
fn a_rank_that_has_not_come_is_missing_and_one_without_a_board_is_unknown() {
    let job = name("missing");
    thread::scope(|scope| {
        let zero = scope.spawn(|| Endpoint::join(&job, Rank(0), 2));
        let ranks = ranks_once(&job, |ranks| all(ranks, "state") == json!(["waiting", "missing"]));
        assert_eq!(all(&ranks, "waits_for"), json!([[1], []]));
        let unseen = Config::new().status(false).unwrap();
        let _both = (Endpoint::join_with(&job, Rank(1), 2, &unseen).unwrap(), zero.join().unwrap());
        assert_eq!(all(&objects(&status(&job, "--json")), "state"), json!(["running", "unknown"]));
    });
}

#[test]
fn a_board_grows_with_a_servers_clients_and_forgets_those_that_have_left() {
    let job = name("server");
    let mut server = Endpoint::standalone().unwrap();
    server.listen(&job).unwrap();
    let _serving = waiting(server, |it| it.recv(Any, Any));
    let clients: Vec<_> = (0..40).map(|_| Endpoint::connect_to(&job).unwrap()).collect();
    let count = |ranks: &[Value]| ranks[0]["peers"].as_array().unwrap().len();
    ranks_once(&job, |ranks| count(ranks) == 40);
    drop(clients);
    ranks_once(&job, |ranks| count(ranks) == 0);
}

/// A server and its client, which has called `job`. Each calls the other rank 1.
fn connected(job: &str, config: &Config) -> [Endpoint; 2] {
    let mut server = Endpoint::standalone_with(config).unwrap();
    server.listen(job).unwrap();
    thread::scope(|scope| {
        let client = scope.spawn(|| {
            let (mut client, server) = Endpoint::connect_to(job).unwrap();
            client.send(server, Tag(0), b"").map(|()| client).unwrap()
        });
        server.recv(Any, Tag(0)).unwrap();
        [server, client.join().unwrap()]
    })
}

#[test]
fn a_cycle_through_a_link_made_by_connect_is_found_and_the_link_is_named() {
    let job = name("service");
    let [server, client] = connected(&job, &Config::new());
    let _server = waiting(server, |it| it.recv(Rank(1), Tag(1)));
    let ranks = ranks_once(&job, |ranks| all(ranks, "state") == json!(["waiting"]));
    assert_eq!((&ranks[0]["peers"][0]["met_by"], status(&job, "").status), (&json!(job), 0));

    let _client = waiting(client, |it| it.recv(Rank(1), Tag(2)));
    ranks_once(&job, |ranks| all(ranks, "is_stuck") == json!([true]));
    let ran = status(&job, "");
    assert!(ran.status == 1 && ran.out.contains(&format!("over the link {job:?}")), "{}", ran.out);
}

#[test]
fn a_publisher_that_is_blocked_shows_who_holds_its_loans() {
    let job = name("publisher");
    let [mut server, mut client] = connected(&job, &Config::new().max_loan_memory(8192).unwrap());
    let _held = [(); 2].map(|()| {
        let loan = server.loan(4096).unwrap();
        server.send_loan(Rank(1), Tag(1), loan).unwrap();
        client.recv(Rank(1), Tag(1)).unwrap()
    });
    let _server = waiting(server, |it| it.loan(4096));
    let ranks = ranks_once(&job, |ranks| all(ranks, "state") == json!(["waiting"]));
    assert_eq!(ranks[0]["waits"][0]["loans_held_by"], json!([1]));
    let line = format!("rank 1 (pid {}, met by {job:?}) holds 2 of its loans", std::process::id());
    assert!(status(&job, "").out.contains(&line), "{}", status(&job, "").out);
}

#[test]
fn a_name_stays_text_on_the_terminal_and_may_have_any_length() {
    let job = name("-\x1b[2J\u{9b}\u{202e}\n'\"é") + &"x".repeat(2000);
    let _endpoint = join::<1>(&job, &Config::new());
    for ran in [status(&job, ""), status(&job, "--json"), shmlink(0, "status")] {
        assert_eq!(ran.status, 0);
        assert!(ran.out.contains("[2J") && !ran.out.contains(['\x1b', '\u{9b}', '\u{202e}']));
    }
    assert!(job.starts_with(objects(&status(&job, "--json"))[0]["job"].as_str().unwrap()));
    assert!(!status("\x1b[2J", "").err.contains('\x1b'));
    assert!(shmlink(2, "status --watch --interval 5").err.contains("with its unit"));
}

#[test]
fn another_user_sees_nothing_of_a_job() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;
    let job = name("private");
    let _endpoint = join::<1>(&job, &Config::new());
    assert_eq!(status(&job, "").status, 0);
    // Only root can become another user, who may have no way to the build's folder.
    if rustix::process::geteuid().is_root() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        // A copy by this process could be open for writing in a child of another test.
        assert!(
            Command::new("cp").arg(crate::PROGRAM).arg(folder.path()).status().unwrap().success()
        );
        let mut stranger = Command::new(folder.path().join("shmlink"));
        let output = stranger.args(["status", &job]).uid(4242).gid(4242).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b""[..]));
    }
}

#[test]
fn watching_gives_rates_until_the_job_ends() {
    let job = name("watched");
    let [mut zero, one] = join(&job, &Config::new());
    let mut watch = command("status --json --watch --interval 200ms");
    watch.arg(&job).stdout(Stdio::piped());
    let (mut watch, _tether) = Tether::spawn(watch, None).unwrap();
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut ranks = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut rates = ranks.by_ref().filter(|rank| rank["rank"] == 0).take(100).map(|rank| {
        ["messages_per_second", "bytes_per_second"]
            .map(|key| rank["peers"][0]["sent"][key].as_u64().unwrap())
    });
    assert_eq!(rates.next(), Some([0, 0]));
    (0..10).for_each(|_| zero.send_timeout(Rank(1), Tag(0), &[0; 40], Duration::MAX).unwrap());
    let [messages, bytes] = rates.find(|&rates| rates != [0, 0]).unwrap();
    assert!(messages <= 50 && bytes.abs_diff(40 * messages) <= 20, "{messages} {bytes}");
    drop((zero, one));
    assert_eq!(wait_until("the watch ends", || watch.try_wait().unwrap()).code(), Some(0));
}
