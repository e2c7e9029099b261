//! Runs and campaigns in the simulator.

use super::*;

#[test]
fn every_scenario_passes() {
    for line in list("scenarios") {
        assert_eq!(runs(0, &format!("{} --on sim --messages 6 --seeds 0..8", line[0])).len(), 8);
    }
}

#[test]
fn jobs_pass_across_machines_and_so_do_their_replays() {
    for name in ["all-to-all", "random", "collectives", "one-sided", "farewell", "death", "swarm"] {
        let all =
            runs(0, &format!("{name} --on sim --ranks 5 --machines 2 --messages 6 --seeds 0..8"));
        assert!(all.iter().any(|run| run["coverage"]["network-link-up"].is_u64()), "{name}");
        assert_eq!(replay(&all[0]["replay"]), all[0]);
    }
}

#[test]
fn a_ring_of_256_ranks_passes() {
    assert_eq!(run(0, "ring --on sim --ranks 256 --messages 1")["delivered"], 256);
}

#[test]
fn the_standard_campaign_passes_and_takes_every_rare_path() {
    let runs = runs(0, "swarm --on sim --seeds 0..400");
    let paths = ["fifo-full", "fifo-wrapped", "pool-grew", "pool-exhausted", "sleeping", "rang"];
    let more =
        ["retransmitted", "message-cut-short", "out-of-credit", "dials-crossed", "single-copy"];
    for path in paths.into_iter().chain(more) {
        assert!(runs.iter().any(|run| run["coverage"][path].is_u64()), "no run took {path}");
    }
    // Only a death cuts a message short where no send has a time limit.
    let deaths = super::runs(0, "death --on sim --ranks 2 --messages 4 --size 3000 --seeds 0..30");
    assert!(deaths.iter().any(|run| run["coverage"]["message-cut-short"].is_u64()));
}

#[test]
fn one_seed_gives_one_run_with_any_number_of_threads_and_so_does_its_replay() {
    let [one, three] =
        [1, 3].map(|n| runs(0, &format!("swarm --on sim --seeds 500..520 --threads {n}")));
    assert_eq!(one, three);
    assert_ne!(one[0]["trace_hash"], one[1]["trace_hash"]);
    one.iter().for_each(|run| assert_eq!(&replay(&run["replay"]), run));
}

#[test]
fn each_site_fails_the_scenario_beside_it_and_the_replay_fails_alike() {
    for line in list("sites") {
        let [site, scenario, ..] = &line[..] else { panic!("{line:?}") };
        let arguments = format!("{scenario} --on sim --seeds 0..2000 --weaken {site} --no-shrink");
        let failed = runs(1, &arguments).pop().unwrap();
        assert_eq!(replay(&failed["replay"]), failed, "{site}");
    }
}

#[test]
fn a_weakened_site_that_never_runs_gives_no_verdict() {
    let alone = "ring --on sim --ranks 1 --messages 2 --weaken ack-read";
    assert_eq!(run(3, alone)["verdict"], "inconclusive");
    assert!(shmlink(3, &format!("run {alone} --seeds 0..3")).out.contains("ack-read never ran"));
}

#[test]
fn a_campaign_stops_at_its_first_failure_unless_told_to_go_on() {
    let lossy = "ring --on sim --messages 3 --fault 0:0:drop --seeds 4..9 --no-shrink";
    assert_eq!(run(1, lossy)["seed"], 4);
    assert_eq!(runs(1, &format!("{lossy} --keep-going")).len(), 5);
}

#[test]
fn a_launcher_s_ranks_share_the_seeds_out() {
    for (ranks, seeds) in [(3, 10..21), (4, 7..9)] {
        let ran = shmlink(
            0,
            &format!("launch -n {ranks} SELF run swarm --on sim --seeds {seeds:?} --json"),
        );
        let mut run_seeds: Vec<_> = objects(&ran).iter().map(|run| number(run, "seed")).collect();
        run_seeds.sort_unstable();
        assert_eq!(run_seeds, Vec::from_iter(seeds));
    }
}
