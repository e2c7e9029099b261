//! The cluster in the simulator, and on real processes.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{env, thread};

use shmlink::Rank;
use shmlink_model::{At, Disk, Partition, Sim, Simulation};

use crate::links::NODES;
use crate::machine::{Event, Machine};
use crate::node::{Bug, Node};
use crate::{client, run};

const MILLISECOND: Duration = Duration::from_millis(1);

/// What all the nodes of a run have done. It lies outside the simulator, so it outlasts their kills.
#[derive(Default)]
struct History {
    leaders: BTreeMap<u64, Rank>,
    /// For each index, the term and the value.
    committed: BTreeMap<usize, (u64, u64)>,
}

struct Simulated(Arc<Mutex<History>>);

impl Machine for Simulated {
    type Platform = Sim;

    fn read(&self, file: &str) -> io::Result<Vec<u8>> {
        Ok(Disk.read(file).unwrap_or_default())
    }

    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()> {
        Disk.append(file, bytes);
        Ok(())
    }

    fn sync(&self, file: &str) -> io::Result<()> {
        Disk.sync(file);
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Disk.rename(from, to);
        Disk.sync_directory();
        Ok(())
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        Disk.remove(file);
        Ok(())
    }

    /// Checks Raft's promises as things happen, so that a trace ends where one is broken.
    fn report(&self, event: Event) {
        Sim::mark(event);
        match event {
            Event::Leads { term } => {
                let other = self.0.lock().unwrap().leaders.insert(term, Sim::rank());
                assert!(other.is_none(), "two leaders in term {term}");
            }
            Event::Commits { index, term, value } => {
                let first = *self.0.lock().unwrap().committed.entry(index).or_insert((term, value));
                assert!(
                    first == (term, value),
                    "two different entries are committed as entry {index}"
                );
            }
            _ => {}
        }
    }
}

/// Ranks 0 to 2 are the nodes, and rank 3 is a client, whose values must all get committed.
fn check(simulation: Simulation, bug: Option<Bug>) {
    let history = Arc::new(Mutex::new(History::default()));
    let to_reset = Arc::clone(&history);
    simulation.before_each(move || *to_reset.lock().unwrap() = History::default()).check(
        move |_| {
            let id = Sim::rank().0 as usize;
            if id < NODES {
                match Node::run("raft", id, Simulated(Arc::clone(&history)), bug)? {}
            }
            let mut values = 1..=Sim::parameter("values");
            client::put::<Sim>("raft", values.clone())?;
            let committed = history.lock().unwrap().committed.clone();
            let lost = values.find(|value| !committed.values().any(|(_, other)| other == value));
            assert_eq!(lost, None, "a value was acknowledged, but not committed");
            Ok::<_, io::Error>(())
        },
    );
}

fn cluster() -> Simulation {
    let simulation = Simulation::new(NODES as u32 + 1).standalone().parameter("values", 1..=12);
    (0..NODES as u32).map(Rank).fold(simulation, |simulation, node| {
        simulation.daemon(node).restart(node, Duration::ZERO..=20 * MILLISECOND)
    })
}

/// Messages are late, two nodes cannot hear each other for a time, another partition comes and
/// goes, and each node loses its power twice.
fn troubled() -> Simulation {
    let (soon, brief) = (Duration::ZERO..=500 * MILLISECOND, Duration::ZERO..=1000 * MILLISECOND);
    let simulation = cluster()
        .delay(Duration::ZERO..=10 * MILLISECOND)
        .partition(
            Partition::between([Rank(0)], [Rank(1)])
                .starting(Duration::ZERO..=150 * MILLISECOND)
                .lasting(brief.clone()),
        )
        .partition(Partition::random().starting(soon.clone()).lasting(brief));
    let victims = (0..2 * NODES as u32).map(|kill| Rank(kill / 2));
    victims.fold(simulation, |simulation, node| simulation.kill(node, At::Within(*soon.end())))
}

/// `SHMLINK_TEST_DEPTH` multiplies them by ten for each level.
fn seeds(count: u64) -> std::ops::Range<u64> {
    let depth = env::var("SHMLINK_TEST_DEPTH").map_or(0, |depth| depth.parse().unwrap());
    0..count * 10u64.pow(depth)
}

#[test]
fn the_right_version_keeps_its_promises_through_kills_and_partitions() {
    check(troubled().seeds(seeds(200)), None);
}

#[test]
#[should_panic = "two different entries are committed"]
fn a_skipped_up_to_date_check_is_caught() {
    check(troubled().seeds(0..5000).shrink(false), Some(Bug::SkippedUpToDateCheck));
}

#[test]
#[should_panic = "two leaders in term"]
fn an_unsynced_vote_is_caught() {
    check(troubled().seeds(0..5000).shrink(false), Some(Bug::UnsyncedVote));
}

#[test]
#[ignore = "fails, to show what a failure looks like"]
fn the_skipped_up_to_date_check() {
    check(troubled().seeds(0..5000), Some(Bug::SkippedUpToDateCheck));
}

#[test]
#[ignore = "fails, to show what a failure looks like"]
fn the_unsynced_vote() {
    check(troubled().seeds(0..5000), Some(Bug::UnsyncedVote));
}

/// A node on a real process, which is killed when this is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn real_processes_keep_the_log_when_the_leader_and_then_all_are_killed() {
    // Each node is this very test, started anew with two variables.
    if let (Ok(cluster), Ok(id)) = (env::var("RAFT_CLUSTER"), env::var("RAFT_NODE")) {
        return run(&[&cluster, "node", &id]).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let (cluster, test) = (folder.path().to_str().unwrap(), thread::current());
    let start = |id: usize, tell: &mpsc::Sender<(usize, String)>| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", test.name().unwrap()]).stdout(Stdio::piped());
        let mut node = Process(
            command.env("RAFT_CLUSTER", cluster).env("RAFT_NODE", id.to_string()).spawn().unwrap(),
        );
        let (lines, tell) = (BufReader::new(node.0.stdout.take().unwrap()).lines(), tell.clone());
        thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| _ = tell.send((id, line)))
        });
        node
    };
    let next =
        |heard: &mpsc::Receiver<(usize, String)>| heard.recv_timeout(60_000 * MILLISECOND).unwrap();

    let (tell, heard) = mpsc::channel();
    let mut nodes = Vec::from_iter((0..NODES).map(|id| start(id, &tell)));
    run(&[cluster, "put", "1"]).unwrap();
    let leader = std::iter::repeat_with(|| next(&heard)).find(|(_, line)| line.contains("leads"));
    drop(nodes.remove(leader.unwrap().0));
    run(&[cluster, "put", "2"]).unwrap();
    drop(nodes);

    let (tell, heard) = mpsc::channel();
    let _nodes = Vec::from_iter((0..NODES).map(|id| start(id, &tell)));
    run(&[cluster, "put", "3"]).unwrap();
    let mut logs = [const { Vec::new() }; NODES];
    while !logs.iter().all(|log| log.last() == Some(&'3')) {
        let (id, line) = next(&heard);
        let value = line.split_once("the value ").and_then(|(_, rest)| rest.chars().next());
        logs[id].extend(value.filter(|&value| value != '0'));
        logs[id].dedup();
    }
    assert_eq!(logs, [['1', '2', '3']; NODES]);
}
