//! Whole endpoints that start alone, by an all-gather, or by a launcher's variables.

use std::process::{Command, Stdio};
use std::sync::{Barrier, Mutex};

use shmlink::link::Roll;
use shmlink::platform::linux::LinuxHost;
use shmlink::{Config, Endpoint, Rank, Tag, ThreadLevel};

use crate::{assert_fails, threads};

#[test]
fn with_no_launcher_each_endpoint_is_a_job_of_one() {
    let endpoints = [Endpoint::init().unwrap(), Endpoint::init().unwrap()];
    for endpoint in endpoints {
        let job = endpoint.job();
        assert_eq!((endpoint.rank(), endpoint.size(), job.launcher()), (Rank(0), 1, "alone"));
        assert_eq!((job.max_tag(), job.thread_level()), (Tag(u32::MAX), ThreadLevel::Serialized));
        assert!(endpoint.parent().is_none());
    }
}

#[test]
fn a_programs_own_all_gather_starts_a_job() {
    let (board, meeting) = (Mutex::new(Vec::new()), Barrier::new(3));
    threads(3, move |me| {
        let all_gather = |own: &[u8]| {
            board.lock().unwrap().extend_from_slice(own);
            meeting.wait();
            Ok::<_, String>(board.lock().unwrap().clone())
        };
        let mut end = Endpoint::init_by_all_gather(Rank(me), 3, &Config::new(), all_gather)?;
        assert_eq!(end.world().all_gather(&mut end, &[me as u8])?, [[0], [1], [2]]);
        Ok(())
    });
}

#[test]
fn an_all_gather_that_fails_or_lies_is_an_error() {
    let init = |answer: fn(&[u8]) -> Result<Vec<u8>, &'static str>| {
        Endpoint::init_by_all_gather(Rank(0), 2, &Config::new(), answer)
    };
    assert_fails(init(|_| Err("no network")), "the all-gather failed: no network");
    assert_fails(init(|own| Ok(own.to_vec())), "1 parts for 2 ranks");
    assert_fails(init(|own| Ok(own.repeat(2))), "repeat a rank");
    assert_fails(init(|own| Ok([own, b"nonsense"].concat())), "no business card");
}

/// Starts ranks 1 and 3 of a job of four, whose other ranks are said to be on another machine.
#[test]
fn torchruns_variables_start_the_part_of_a_job_that_is_on_this_machine() {
    if std::env::var_os("TORCHELASTIC_RUN_ID").is_some() {
        assert_fails(Endpoint::init(), "only 2 of the job's 4 ranks are on this machine");
        let mut end = Endpoint::init_with(&crate::config("allow_unreachable=on")).unwrap();
        assert_eq!(end.job().local_ranks(), [Rank(1), Rank(3)]);
        assert_fails(end.send(Rank(0), Tag(0), b""), "no transport reaches rank 0");
        return end.local_communicator().barrier(&mut end).unwrap();
    }
    let start = |(rank, local_rank)| {
        Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .envs([("RANK", rank), ("WORLD_SIZE", "4")])
            .envs([("LOCAL_RANK", local_rank), ("LOCAL_WORLD_SIZE", "2")])
            .env("TORCHELASTIC_RUN_ID", std::process::id().to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for child in [("1", "0"), ("3", "1")].map(start) {
        let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(output.contains("1 passed"), "{output}");
    }
}

#[test]
fn a_world_of_a_million_ranks_costs_less_than_a_mebibyte() {
    let (rank, settings) = (Rank(777_777), crate::config("allow_unreachable=on").without_env());
    let job = format!("a million {}", std::process::id());
    let roll = Roll { job, rank, size: 1_000_000, locals: vec![rank] };
    let allocated = allocation_counter::measure(|| {
        let host = LinuxHost::new(None).unwrap();
        let end: Endpoint = Endpoint::join_on(host, roll, &settings, Default::default()).unwrap();
        let others = end.world().group().exclude(&[Rank(5)]).unwrap();
        assert_eq!((others.size(), others.rank()), (999_999, Some(Rank(777_776))));
    });
    assert!((1..1 << 20).contains(&allocated.bytes_total), "{allocated:?}");
}
