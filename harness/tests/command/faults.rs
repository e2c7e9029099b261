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
