//! A model of each concurrent protocol, on the code that ships. loom tries every interleaving of a
//! small case, and shuttle samples those of a larger one.
//!
//! Every FIFO starts two slots before its cursor wraps, so each model that sends three entries
//! crosses the wrap.

mod bounds;
mod cells;
mod endpoints;
mod fifo;
mod links;
mod rings;
mod sharing;

use shmlink::platform::Site;
use shmlink_model::{Loom, Shuttle};

use crate::support::depth;
use bounds::{Bounds, Checked, Explored, PATHS, laps};

/// A model that must fail under loom when any one of these sites is weakened.
struct Proof {
    sites: &'static [Site],
    name: &'static str,
    model: fn(Bounds) -> Explored,
    preemptions: usize,
}

/// For each model: loom's preemptions, the fewest executions that loom may pass it with, and the sites
/// that it shows to be needed. With `deep`, that many preemptions take too long for plain `cargo test`,
/// which has one less. Then, if shuttle runs it too, the rare paths that it must take there.
macro_rules! models {
    ($($file:ident::$name:ident: $preemptions:literal $($deep:ident)?, $least:literal, [$($site:ident),*] $(, $paths:tt)?;)*) => {
        mod under_loom {
            use super::*;

            $(#[test]
            fn $name() {
                let (preemptions, least) = plain!($preemptions, $least $(, $deep)?);
                pass_under_loom(model!($file::$name $(, $paths)?), preemptions, least);
            })*
        }

        mod deep_under_loom {
            use super::*;

            $(deep!($name, model!($file::$name $(, $paths)?), $preemptions, $least $(, $deep)?);)*
        }

        mod under_shuttle {
            use super::*;

            $($(#[test]
            fn $name() {
                pass_under_shuttle($file::$name::<Shuttle>, $preemptions, &$paths);
            })?)*
        }

        const PROOFS: &[Proof] = &[$(Proof {
            sites: &[$(Site::$site),*],
            name: stringify!($name),
            model: model!($file::$name $(, $paths)?),
            preemptions: $preemptions,
        },)*];
    };
}

macro_rules! plain {
    ($preemptions:literal, $least:literal) => {
        ($preemptions, $least)
    };
    ($preemptions:literal, $least:literal, deep) => {
        ($preemptions - 1, 2)
    };
}

macro_rules! deep {
    ($name:ident, $model:expr, $preemptions:literal, $least:literal) => {};
    ($name:ident, $model:expr, $preemptions:literal, $least:literal, deep) => {
        #[test]
        #[ignore = "a deep run, which .ci/run makes"]
        fn $name() {
            pass_under_loom($model, $preemptions, $least);
        }
    };
}

/// A model on loom's platform. One that shuttle runs too is generic.
macro_rules! model {
    ($file:ident::$name:ident) => {
        $file::$name
    };
    ($file:ident::$name:ident, $paths:tt) => {
        $file::$name::<Loom>
    };
}

fn pass_under_loom(model: fn(Bounds) -> Explored, preemptions: usize, least: u64) {
    let bounds = Bounds::new(preemptions + depth() as usize);
    let executions = model(bounds).unwrap_or_else(|message| panic!("{message}"));
    println!("{executions} executions");
    assert!(executions >= least, "only {executions} executions");
}

fn pass_under_shuttle(model: fn(Bounds) -> Explored, preemptions: usize, paths: &[&str]) {
    PATHS.take();
    model(Bounds::new(preemptions)).unwrap_or_else(|message| panic!("{message}"));
    let taken = PATHS.take();
    assert!(paths.iter().all(|&path| taken.contains(path)), "{taken:?} lack one of {paths:?}");
}

models! {
    fifo::a_fifo_of_one_slot_is_full_and_empty_in_turn: 3, 300, [SlotPublish, SlotPoll], [];
    fifo::a_fifo_keeps_its_order_across_the_wrap: 3, 2000, [ProgressPublish, ProgressRead], [];
    fifo::lazy_freeing_never_strands_the_producer: 2, 400, [], [];
    fifo::an_entry_of_two_slots_arrives_whole_across_the_end: 2, 1000, [], [];
    links::a_fragment_is_reused_only_after_its_return: 2, 100, [AckPublish, AckRead], ["pool-exhausted"];
    links::a_free_list_grows_to_its_cap_and_is_then_reused: 2 deep, 5000, [], ["pool-grew", "pool-exhausted"];
    links::loans_come_back_out_of_order: 2, 100, [], [];
    links::each_fragment_completes_once: 2, 100, [], [];
    links::the_last_frame_precedes_the_farewell: 3, 400, [FarewellPublish, FarewellRead], [];
    links::an_address_is_either_claimed_or_recalled: 2, 170, [ClaimFence], [];
    endpoints::a_sleeping_receiver_is_woken: 2, 100, [NapFence, RingFence], ["sleeping", "rang"];
    endpoints::a_sleeping_receiver_is_woken_with_full_fences: 2, 80, [NapFence, RingFence], ["sleeping", "rang"];
    endpoints::a_sender_that_sleeps_for_room_is_woken: 2 deep, 1000, [NapFence, RingFence], ["fifo-full", "rang"];
    endpoints::a_sender_that_sleeps_for_a_fragment_is_woken: 2 deep, 1000, [], ["pool-exhausted", "rang"];
    endpoints::a_sender_that_sleeps_for_credit_is_woken: 1 deep, 3000, [], ["out-of-credit"];
    endpoints::a_loan_dropped_on_another_thread_wakes_its_sender: 1, 40, [], [];
    endpoints::a_sender_that_sleeps_for_a_clear_to_send_is_woken: 1 deep, 100, [], [];
    endpoints::a_synchronous_sender_is_woken_by_its_match: 2 deep, 100, [], [];
    endpoints::a_batch_keeps_its_place_among_other_messages: 2, 100, [], [];
    endpoints::small_and_split_messages_keep_their_order: 1 deep, 600, [], [];
    endpoints::both_ends_share_a_single_copy_or_fall_back: 2 deep, 5000, [], [];
    endpoints::a_receiver_makes_a_single_copy_alone_or_falls_back: 2 deep, 4000, [], [];
    endpoints::several_senders_reach_one_receiver: 1, 60, [], ["sleeping", "fifo-full"];
    endpoints::fragments_come_back_from_several_peers_in_any_order: 1 deep, 4000, [], ["pool-exhausted"];
    endpoints::a_message_on_an_idle_link_is_noticed: 0, 1, [], ["parked"];
    endpoints::ranks_that_dial_each_other_get_one_link: 1, 70, [], ["dials-crossed"];
    endpoints::a_link_made_on_first_use_outlives_its_sender: 3, 300, [], [];
    endpoints::a_rank_that_leaves_without_a_link_is_noticed: 2, 6, [], [];
    endpoints::a_crash_comes_after_the_last_message: 2, 20, [], [];
    endpoints::a_loan_is_not_reused_while_a_disconnected_peer_reads_it: 1, 30, [], [];
    endpoints::ranks_join_in_any_order: 1, 20, [], [];
    sharing::waiting_threads_each_get_their_message: 2 deep, 8000, [], ["sleeping"];
    sharing::a_call_that_uses_up_a_wake_up_repeats_it: 3, 20, [], [];
    sharing::a_send_that_finds_no_room_behind_a_sleeper_is_woken: 1 deep, 2000, [], [];
    sharing::a_loan_dropped_unsent_wakes_the_thread_that_wants_it: 3, 3, [], [];
    sharing::a_progress_thread_serves_a_caller_and_stops: 2 deep, 2000, [], [];
    sharing::a_dropped_request_wakes_the_thread_that_gets_its_message: 3, 3, [], [];
    sharing::a_thread_that_waits_for_any_is_woken_by_one: 3, 20, [], [];
    sharing::closing_ends_the_wait_of_another_thread: 3, 60, [], [];
    sharing::an_armed_descriptor_loses_no_wake_up: 1, 300, [], [];
    rings::a_post_is_overwritten_only_once_all_have_read_it: 2, 20, [PostPublish, PostPoll, CursorPublish, CursorRead], [];
    rings::a_reader_that_sleeps_for_a_post_is_woken: 1, 20, [RingFence], ["sleeping", "rang"];
    cells::data_is_seen_once_its_flag_is: 2, 10, [PutFence, GetFence];
    cells::of_two_puts_before_a_quiet_one_is_seen: 2, 4, [QuietFence];
    cells::a_rank_that_sleeps_on_a_cell_is_woken: 2, 35, [NapFence, RingFence];
    cells::a_put_by_frames_keeps_its_order_for_a_third_rank: 1, 10, [PutFence];
    cells::a_feed_gives_whole_frames_and_wakes_its_subscriber: 2, 400, [PutFence, GetFence];
    cells::no_atomic_addition_is_lost: 2, 4, [];
}

#[test]
fn every_ordering_is_needed() {
    for site in Site::ordered() {
        let proofs: Vec<_> = PROOFS.iter().filter(|proof| proof.sites.contains(&site)).collect();
        assert!(!proofs.is_empty(), "no model is listed for {site}");
        for &Proof { name, model, preemptions, .. } in proofs {
            let Err(message) = model(Bounds { weakened: Some(site), ..Bounds::new(preemptions) })
            else {
                panic!("{name} passes with {site} weakened");
            };
            let broken = ["Causality violation", "deadlock", "was lost"];
            assert!(broken.iter().any(|kind| message.contains(kind)), "{site}: {message}");
        }
    }
}
