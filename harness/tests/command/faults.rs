//! Injected faults, on both platforms.

use super::*;

const PLATFORMS: [&str; 2] = ["--on sim", "--on processes --messages 100"];
const ERRORS: &str = "all-to-all --ranks 4 --error-rate-floor 5 --error-rate-ceiling 50";

fn names_a_lost_or_damaged_message(run: &Value) -> bool {
    let violation = &run["violation"];
    (violation["kind"] == "lost" || violation["kind"] == "damaged")
        && violation["message"].is_object()
}

#[test]
fn without_the_reliable_layer_a_lost_or_damaged_message_is_named() {
    let simulated = runs(1, &format!("{ERRORS} --on sim --seeds 0..40 --keep-going --no-shrink"));
    for run in simulated.into_iter().chain([run(1, ERRORS)]) {
        assert!(names_a_lost_or_damaged_message(&run), "{run}");
    }
}

#[test]
fn with_the_reliable_layer_everything_is_delivered() {
    let chances = "random --drop 5% --flip 0.05 --duplicate 0.05 --delay 0.01 --reorder 0.05";
    for platform in PLATFORMS {
        for faults in [ERRORS, chances] {
            let run = run(0, &format!("{faults} {platform} --reliable"));
            assert!(number(&run, "dropped") > 0 && number(&run, "corrupted") > 0, "{run}");
            assert_eq!(run["delivered"], run["sent"]);
        }
    }
    assert_eq!(
        run(0, &format!("{ERRORS} --reliable --size 3MiB..4MiB --messages 1"))["delivered"],
        12
    );
}

#[test]
fn damage_to_every_send_ends_with_a_clear_error() {
    for platform in PLATFORMS {
        let hopeless = format!(
            "all-to-all {platform} --error-rate-floor 0 --error-rate-ceiling 1 --no-shrink"
        );
        assert!(names_a_lost_or_damaged_message(&run(1, &hopeless)));
        let reliable = run(1, &format!("{hopeless} --reliable --set reliable_retries=5"));
        assert_eq!(reliable["violation"]["kind"], "unreachable", "{reliable}");
    }
}

#[test]
fn a_simulated_failure_shrinks_to_two_ranks_and_one_fault() {
    let run = run(1, &format!("{ERRORS} --on sim"));
    let small = replay(&run["shrunk"]["replay"]);
    assert_eq!(small["violation"], run["shrunk"]["violation"]);
    assert_eq!(small["violation"]["kind"], run["violation"]["kind"]);
    assert_eq!(
        (number(&small, "ranks"), number(&small, "dropped") + number(&small, "corrupted")),
        (2, 1)
    );
    assert!(number(&small, "sent") <= 4, "{small}");
}

#[test]
fn a_fault_that_never_strikes_gives_no_verdict() {
    let in_vain = [
        ("--fault 0:999999:drop", "--fault 0:999999:drop"),
        ("--drop 0.2 --fault 0:1:flip:999 --fault 1:999999:drop", "--fault 1:999999:drop"),
        ("--drop 0.2 --reorder 1e-12", "--reorder"),
        ("--error-rate-ceiling 5 --faults-until 0", "--error-rate-ceiling"),
    ];
    for platform in PLATFORMS {
        for (faults, option) in in_vain {
            let arguments = format!("run ring {platform} --size 8 --reliable {faults}");
            let out = shmlink(3, &arguments).out;
            assert_eq!(out.matches("never struck").count(), 1, "{out}");
            assert!(out.contains(&format!("{option} never struck")), "{out}");
            shmlink(0, &format!("{arguments} --allow-unstruck"));
        }
    }
}

#[test]
fn in_a_campaign_a_fault_must_strike_for_one_seed() {
    let campaign = "ring --on sim --messages 5 --reliable --seeds 0..40";
    let out = shmlink(3, &format!("run {campaign} --fault 0:999999:drop")).out;
    assert!(out.contains("--fault 0:999999:drop never struck in 40 runs"), "{out}");
    let rare = runs(0, &format!("{campaign} --drop 0.005"));
    for verdict in ["pass", "inconclusive"] {
        assert!(rare.iter().any(|run| run["verdict"] == verdict), "no {verdict}");
    }
}
