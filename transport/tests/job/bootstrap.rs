//! What start-up makes of each launcher, sound or not.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use proptest::prelude::*;
use shmlink::job::pmi::{Client, Greeting, Line, Mapping};
use shmlink::job::{Bootstrap, Card, Contact, Environment, Launcher, Seat, Variables, meet};
use shmlink::link::Roll;
use shmlink::{Error, Rank};

const PATIENT: Duration = Duration::from_secs(60);

fn environment(text: &str) -> Environment {
    text.split(';').filter_map(|pair| pair.trim_start().split_once('=')).collect()
}

fn variables(text: &str) -> Result<Variables, Error> {
    match Contact::make(None, &environment(text), PATIENT)? {
        Contact::Variables(variables) => Ok(variables),
        Contact::Pmi(_) => panic!("no PMI was offered"),
    }
}

const MPIRUN: &str = "OMPI_COMM_WORLD_RANK=3; OMPI_COMM_WORLD_SIZE=5; PMIX_NAMESPACE=ns;";
const SRUN: &str = "SLURM_PROCID=3; SLURM_NTASKS=5; SLURM_JOB_ID=77; SLURM_STEP_ID=0;";
const TORCHRUN: &str = "RANK= 3 ; WORLD_SIZE=5; TORCHELASTIC_RUN_ID=none;";

#[test]
fn each_launchers_variables_give_rank_size_and_name() {
    let launchers = [
        (MPIRUN, Launcher::OpenMpi, "ns"),
        (SRUN, Launcher::Slurm, "77.0"),
        (TORCHRUN, Launcher::Torchrun, "none"),
    ];
    for (text, launcher, job) in launchers {
        let variables = variables(text).unwrap();
        assert_eq!(variables.seat(), &Seat::new(launcher, job, Rank(3), 5).unwrap());
        assert_eq!(variables.local_job(), None);
    }
}

#[test]
fn the_innermost_launcher_wins_unless_the_setting_forces_one() {
    let choose = |forced, text: String| Launcher::choose(forced, &environment(&text));
    assert_eq!(choose(None, format!("{SRUN}{MPIRUN}")), Launcher::OpenMpi);
    assert_eq!(choose(None, format!("{SRUN}PMI_FD=9")), Launcher::Pmi);
    assert_eq!(choose(None, format!("{SRUN}{TORCHRUN}PMI_FD=9")), Launcher::Torchrun);
    assert_eq!(choose(Some(Launcher::Slurm), format!("{SRUN}{MPIRUN}")), Launcher::Slurm);
    let forced = Contact::make(Some(Launcher::Pmi), &environment(SRUN), PATIENT);
    assert_eq!(
        forced.err().unwrap().to_string(),
        "cannot start up: PMI_FD is not set (bootstrap: pmi)"
    );
}

#[test]
fn srun_is_not_trusted_to_end_a_job_whose_rank_has_failed() {
    assert!(Launcher::Pmi.watches_ranks(&environment("PMI_FD=9")));
    assert!(!Launcher::Pmi.watches_ranks(&environment(&format!("{SRUN}PMI_FD=9"))));
    assert!(Launcher::OpenMpi.watches_ranks(&environment(&format!("{SRUN}{MPIRUN}"))));
}

#[test]
fn a_program_in_a_batch_script_or_an_allocations_shell_is_alone() {
    for step in ["", "SLURM_STEP_ID=4294967290", "SLURM_STEP_ID=-5", "SLURM_STEP_ID=batch"] {
        let text = format!("SLURM_PROCID=0; SLURM_NTASKS=64; SLURM_JOB_ID=77; {step}");
        assert_eq!(variables(&text).unwrap().seat().size, 1, "{step}");
    }
    assert_eq!(variables("RANK=3; WORLD_SIZE=5").unwrap().seat().size, 1);
}

#[test]
fn variables_say_how_many_ranks_share_the_machine() {
    let cases = [
        format!("{MPIRUN}OMPI_COMM_WORLD_LOCAL_RANK=1; OMPI_COMM_WORLD_LOCAL_SIZE=2"),
        format!("{TORCHRUN}LOCAL_RANK=1; LOCAL_WORLD_SIZE=2"),
        format!("{SRUN}SLURM_LOCALID=1; SLURM_NODEID=2; SLURM_STEP_TASKS_PER_NODE=1(x2),2,1"),
    ];
    for text in cases {
        let (_, rank, size) = variables(&text).unwrap().local_job().unwrap();
        assert_eq!((rank, size), (Rank(1), 2), "{text}");
    }
}

#[test]
fn open_mpi_gives_the_application_number() {
    let variables = variables(&format!("{MPIRUN}OMPI_APP_CTX_NUM_PROCS=1 2 2")).unwrap();
    assert_eq!(variables.seat().application, 2);
}

#[test]
fn unsound_variables_are_named() {
    let cases = [
        (format!("{MPIRUN}OMPI_COMM_WORLD_SIZE=many"), "OMPI_COMM_WORLD_SIZE is \"many\""),
        (format!("{MPIRUN}OMPI_COMM_WORLD_SIZE=3"), "cannot be rank 3 of only 3"),
        (format!("{SRUN}SLURM_NTASKS=4000000000"), "more than the 16777216 allowed"),
        (format!("{SRUN}SLURM_NNODES=2"), "SLURM_STEP_TASKS_PER_NODE is not set"),
        (format!("{SRUN}SLURM_STEP_TASKS_PER_NODE=2(x"), "says nothing of node 0"),
        (format!("{TORCHRUN}LOCAL_RANK=2; LOCAL_WORLD_SIZE=2"), "LOCAL_RANK is 2"),
    ];
    for (text, cause) in cases {
        let error = variables(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_mapping_repeats_until_every_rank_has_a_node() {
    let nodes = |text| Mapping::parse(text).map(|m| (0..7).map(|r| m.node_of(Rank(r))).collect());
    assert_eq!(nodes("(vector,(0,2,1))"), Some(vec![0, 1, 0, 1, 0, 1, 0]));
    assert_eq!(nodes("(vector,(0,2,2),(5,0,9),(2,1,1))"), Some(vec![0, 0, 1, 1, 2, 0, 0]));
    for unsound in
        ["", "(vector,)", "(vector,(0,0,4))", "(vector,(0,1))", "(vector,(4294967295,2,1))"]
    {
        assert_eq!(nodes(unsound), None, "{unsound}");
    }
}

#[test]
fn a_mapping_may_have_mpichs_bare_nodes_and_repeats() {
    let cases: [(&str, &[u32]); 7] = [
        ("(vector,0)", &[0]),
        ("(vector,(0,1,2),1)", &[0, 0, 1]),
        ("(vector,[(0,2,2)]x2)", &[0, 0, 1, 1, 0, 0, 1, 1]),
        ("(vector,[(0,2,1)]x2,0)", &[0, 1, 0, 1, 0]),
        ("(vector,3,[0,(1,1,2)]x2,[4,5]x3,6)", &[3, 0, 1, 1, 0, 1, 1, 4, 5, 4, 5, 4, 5, 6]),
        ("(vector,[7]x0,[1,2]x4294967295,0)", &[1, 2, 1, 2]),
        (" ( vector , ( 0 , 1 , 2 ) , 1 ) ", &[0, 0, 1]),
    ];
    for (text, nodes) in cases {
        let mapping = Mapping::parse(text).expect(text);
        let found = Vec::from_iter((0..nodes.len() as u32).map(|r| mapping.node_of(Rank(r))));
        assert_eq!(found, nodes, "{text}");
    }
    for items in ["[0]", "[0]x", "[0]x0", "[]x2", "[[0]x2]x2", "0]x2", "0,", "1 2", "-1", "0)"] {
        assert_eq!(Mapping::parse(&format!("(vector,{items})")), None, "{items}");
    }
}

#[test]
fn a_value_keeps_its_spaces() {
    let cases = [
        ("cmd=put kvsname=k key=a value=one  two\tx=y \n", "value", "one  two\tx=y "),
        ("cmd=put value=one two key=a", "value", "one two"),
        ("cmd=put value=one two key=a", "key", "a"),
        ("cmd=get_result rc=0 value=(vector, 0) found=TRUE\r\n", "value", "(vector, 0)"),
        ("cmd=get_result rc=-1 msg=key not found value=unknown", "msg", "key not found"),
        ("cmd=publish_name service=my service port=a=b c", "service", "my service"),
        ("cmd=publish_name service=my service port=a=b c", "port", "a=b c"),
        ("cmd=appnum stray appnum=0 words", "appnum", "0"),
    ];
    for (text, key, value) in cases {
        let line = Line::parse(text.as_bytes()).unwrap();
        assert_eq!(line.get(key), Some(value), "{text}");
    }
}

proptest! {
    #[test]
    fn a_line_is_written_as_it_was_read(text in "cmd=(put|get)( |\t|\r|=|key=|value=|msg=|a|é){0,12}") {
        let line = Line::parse(text.as_bytes()).unwrap();
        prop_assert_eq!(Line::parse(line.to_string().as_bytes()), Ok(line));
    }

    #[test]
    fn a_card_survives_a_line(rank: u32, machine: u64, nonce: u64) {
        let card = Card { rank: Rank(rank), machine, nonce };
        let line = Line::parse(Line::new("put").with("value", card).to_string().as_bytes()).unwrap();
        prop_assert_eq!(Card::parse(line.get("value").unwrap().as_bytes()), Some(card));
        prop_assert_eq!(Card::parse(format!("{card}:later").as_bytes()), Some(card));
    }
}

fn card(rank: u32, machine: u64) -> Card {
    Card { rank: Rank(rank), machine, nonce: rank.into() }
}

/// What a launcher answers rank 2 of 3, up to the end of the barrier.
fn answers() -> Vec<String> {
    let lines = [
        "cmd=initack\ncmd=set size=3\ncmd=set rank=2\ncmd=set debug=0",
        "cmd=response_to_init pmi_version=1 pmi_subversion=2 rc=0",
        "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
        "cmd=appnum appnum=-1",
        "cmd=my_kvsname kvsname=kvs_1 unknown=key",
        "cmd=put_result rc=0 msg=success",
        "cmd=barrier_out",
    ];
    lines.map(str::to_owned).into()
}

fn value(text: impl std::fmt::Display) -> String {
    format!("cmd=get_result rc=0 msg=success value={text}")
}

/// Starts up against a launcher that gives these answers and hangs up. Also gives the requests.
fn start_up(answers: Vec<String>) -> (Result<Roll, Error>, Vec<String>) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let launcher = thread::spawn(move || {
        let requests = BufReader::new(&theirs).lines().map_while(Result::ok);
        let answered = answers.iter().zip(requests).map(|(answer, request)| {
            let _ = writeln!(&theirs, "{answer}");
            request
        });
        answered.collect()
    });
    let client = Client::greet(ours, Greeting::Id(7), PATIENT);
    (client.and_then(|mut client| meet(&mut client, &card(2, 1))), launcher.join().unwrap())
}

fn whole_session() -> Vec<String> {
    [answers(), vec![value("(vector,(0,2,1))"), value(card(0, 1))]].concat()
}

#[test]
fn with_a_mapping_one_card_is_read_and_the_session_is_finalized() {
    let (roll, requests) = start_up([whole_session(), vec!["cmd=finalize_ack".into()]].concat());
    assert_eq!(roll.unwrap().locals, [Rank(0), Rank(2)]);
    assert_eq!(requests[0], "cmd=initack pmiid=7");
    assert_eq!(
        requests[5],
        format!("cmd=put kvsname=kvs_1 key=P2-businesscard value={}", card(2, 1))
    );
    assert_eq!(requests[8..], ["cmd=get kvsname=kvs_1 key=P0-businesscard", "cmd=finalize"]);
}

#[test]
fn slurm_is_not_asked_to_spawn() {
    for (application, is_asked) in [("appnum=-1", false), ("appnum=0", true)] {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let greeting = answers()[..5].join("\n").replace("appnum=-1", application);
        writeln!(&theirs, "{greeting}\ncmd=spawn_result rc=0\ncmd=finalize_ack").unwrap();
        let mut client = Client::greet(ours, Greeting::Id(7), PATIENT).unwrap();
        assert_eq!(client.spawn(&[(1, "/", vec!["true"])], "parent"), Ok(is_asked));
    }
}

#[test]
fn without_a_mapping_the_cards_say_who_shares_the_machine() {
    let missing = "cmd=get_result rc=-1 msg=key not found value=unknown".to_owned();
    let rest = vec![missing, value(card(0, 9)), value(card(1, 1)), value(card(2, 1))];
    assert_eq!(start_up([answers(), rest].concat()).0.unwrap().locals, [Rank(1), Rank(2)]);
}

#[test]
fn a_launcher_that_goes_away_or_talks_nonsense_at_any_point_is_an_error() {
    let long = "x".repeat(20_000);
    for good in 0..whole_session().len() {
        for last in [None, Some("HTTP/1.1 400"), Some("cmd=other"), Some("\0\u{1}"), Some(&long)] {
            let mut answers = whole_session()[..good].to_vec();
            answers.extend(last.map(str::to_owned));
            let error = start_up(answers).0.unwrap_err().to_string();
            assert!(error.contains("the launcher") && error.len() < 400, "{error}");
        }
    }
}

#[test]
fn unsound_values_are_named() {
    let cases = [
        (
            0,
            "cmd=initack\ncmd=set size=2\ncmd=set rank=2\ncmd=set debug=0".into(),
            "rank 2 of only 2",
        ),
        (1, "cmd=response_to_init pmi_version=2".into(), "version 2 of PMI"),
        (2, "cmd=maxes vallen_max=8".into(), "hold no card"),
        (6, "cmd=barrier_out rc=1 msg=rank_0_left".into(), "refused barrier_in: rank 0 left"),
        (7, value("(matrix)"), "is no mapping"),
        (8, value("description#host$"), "rank 0 does not run shmlink"),
        (8, value(card(0, 9)), "share no sockets"),
    ];
    for (index, answer, cause) in cases {
        let mut answers = whole_session();
        answers[index] = answer;
        let error = start_up(answers).0.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_silent_launcher_is_an_error_after_the_time_out() {
    let (ours, _silent) = UnixStream::pair().unwrap();
    let client = Client::greet(ours, Greeting::Known(Rank(0), 2), Duration::from_millis(20));
    assert!(client.err().unwrap().to_string().contains("within 20ms (join_timeout)"));
}

#[test]
fn a_socket_that_this_process_opened_is_not_taken_for_the_launchers() {
    let (ours, _other) = std::os::unix::net::UnixStream::pair().unwrap();
    let number = std::os::fd::AsRawFd::as_raw_fd(&ours) as u32;
    let refusal = shmlink::platform::linux::inherited_socket(number).unwrap_err();
    assert_eq!(refusal.to_string(), "it was not inherited");
}
