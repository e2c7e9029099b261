//! Each model holds, and each of its broken twins does not.

use shmlink::platform::Site;
use shmlink_proofs::spin::{Model, Verdict};

fn holds_and_its_twins_do_not(name: &str) {
    let model = Model::named(name);
    for (role, must_hold) in [("twin", false), ("variant", true)] {
        let macros = model.macros(role);
        assert!(!macros.is_empty(), "{name} has no {role}");
        for defined in macros {
            let verdict = model.check(defined);
            println!("{name}, {role} {defined}: {verdict:?}");
            assert_eq!(matches!(verdict, Verdict::Holds(_)), must_hold, "{defined}: {verdict:?}");
        }
    }
}

#[test]
#[ignore = "needs spin and gcc"]
fn no_wake_up_is_lost() {
    holds_and_its_twins_do_not("sleep");
}

#[test]
#[ignore = "needs spin and gcc"]
fn a_link_comes_up_once_and_ends_after_its_last_message_whoever_dies_when() {
    holds_and_its_twins_do_not("link");
}

#[test]
#[ignore = "needs spin and gcc"]
fn reliable_delivers_once_and_in_order_over_a_faulty_channel() {
    holds_and_its_twins_do_not("reliable");
}

#[test]
#[ignore = "needs spin and gcc"]
fn a_single_copy_delivers_what_was_sent_and_writes_only_to_a_receive_that_waits() {
    holds_and_its_twins_do_not("single_copy");
}

#[test]
fn the_models_map_every_site_of_sleep_and_close_to_a_step() {
    let models = [Model::named("sleep").0, Model::named("link").0].concat();
    let sites = [Site::SlotPublish, Site::ProgressPublish, Site::NapAnnounce, Site::NapFence];
    for site in sites.into_iter().chain([Site::FarewellPublish]) {
        for name in [site.name(), site.pairs_with().name()] {
            assert!(models.contains(name), "no model names {name}");
        }
    }
}
