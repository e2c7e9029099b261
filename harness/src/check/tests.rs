//! Each checker fires: on a fault in the frames, or on a scenario that misbehaves.

use shmlink::{Any, Rank, Tag};
use shmlink_model::Sim;

use super::{Doing, Kind, Ledger, MessageId, Totals, Violation, judge};
use crate::drive;
use crate::inject::{Fault, Faults};
use crate::plan::{On, Plan, Request};
use crate::scenarios::{Played, Player, Scenario, SendBy};

const HUB: Rank = Rank(0);
const SPOKE: Rank = Rank(1);

/// Three messages of 20 bytes from the spoke to the hub, each in one frame.
fn plan() -> Plan {
    let request = Request::new(Scenario::named("many-to-one").unwrap(), On::Sim);
    Request { ranks: Some(2), messages: Some(3), size: Some(20..=20), ..request }.plan(0)
}

fn found_after(frame: u64, fault: Fault) -> Violation {
    let plan = Plan { faults: Faults::new().at(SPOKE, frame, fault), ..plan() };
    drive::run(&plan, false).violation.expect("the run passed")
}

fn found_in(on_sim: fn(&mut Player<Sim>) -> Played) -> Violation {
    drive::sim::run_with(on_sim, &plan(), false).violation.expect("the run passed")
}

#[track_caller]
fn assert_says(violation: &Violation, start: &str) {
    assert!(violation.to_string().starts_with(start), "{violation}");
}

#[test]
fn the_plan_passes_without_a_fault() {
    let report = drive::run(&plan(), false);
    assert_eq!((report.violation, report.totals.delivered, report.totals.bytes), (None, 3, 60));
}

#[test]
fn a_flip_of_any_byte_of_a_message_or_its_tag_is_found() {
    for byte in 0..20 {
        let found = found_after(1, Fault::Flip(9 + byte));
        assert_says(&found, "damaged: message 1 from rank 1 to rank 0 has 0x");
        assert!(found.text.ends_with(&format!("at byte {byte} of 20")), "{found}");
    }
    assert_says(
        &found_after(1, Fault::Flip(5)),
        "damaged: message 1 from rank 1 to rank 0 has tag 255",
    );
}

#[test]
fn a_message_that_is_overtaken_is_found() {
    let found = found_after(0, Fault::Reorder);
    assert_says(&found, "lost: message 0 from rank 1 to rank 0 did not arrive: message 1 came");
}

#[test]
fn a_loss_is_found_in_the_middle_and_at_the_end() {
    assert_says(
        &found_after(1, Fault::Drop),
        "lost: message 1 from rank 1 to rank 0 did not arrive",
    );
    assert_says(&found_after(2, Fault::Drop), "lost: message 2 from rank 1 to rank 0 was sent");
}

#[test]
fn a_duplicate_is_found_in_the_middle_and_at_the_end() {
    for number in [0, 2] {
        let start =
            format!("duplicate: message {number} from rank 1 to rank 0 arrived a second time");
        assert_says(&found_after(number, Fault::Duplicate), &start);
    }
}

#[test]
fn a_send_that_completes_twice_or_never_is_found() {
    fn complete<const TIMES: u64>(player: &mut Player<Sim>) -> Played {
        if player.rank() == HUB {
            return player.recv(SPOKE);
        }
        player.send(HUB, SendBy::Blocking)?;
        let id = MessageId { from: SPOKE.0, to: HUB.0, number: 0 };
        player.journal.started(id);
        (0..TIMES).for_each(|_| player.journal.completion(id)(Ok(())));
        Ok(())
    }
    assert_says(&found_in(complete::<0>), "completion: rank 1 started 1 sends to rank 0, and 0");
    assert_says(&found_in(complete::<2>), "completion: rank 1 started 1 sends to rank 0, and 2");
}

#[test]
fn memory_that_never_comes_back_is_found() {
    let found = found_in(|player| {
        if player.rank() == HUB {
            std::mem::forget(player.endpoint.recv(SPOKE, Any)?);
            return Ok(());
        }
        let loan = player.endpoint.loan(5000)?;
        player.endpoint.send_loan(HUB, Tag(0), loan).map_err(shmlink::Error::from)?;
        // The judge asks only after ranks that the ledger knows.
        player.journal.open().ledger.with_mut(HUB.0);
        Ok(())
    });
    assert_says(&found, "leak: 1 of rank 1's fragments and loans never came back");
}

#[test]
fn a_hang_is_found_with_what_each_rank_waits_for() {
    let found = found_in(|player| player.recv(player.after(1)));
    assert_says(&found, "hang: deadlock: rank 0 waits for a message from rank 1; rank 1 waits for");

    let doing = Doing::Sending(MessageId { from: 1, to: 0, number: 4 });
    let ledgers = [Doing::Done, doing].map(|doing| Ledger { doing, ..Ledger::default() });
    assert_says(
        &judge(&plan(), &ledgers).unwrap(),
        "hang: rank 1 waits to send message 4 to rank 0",
    );
}

#[test]
fn a_message_whose_send_returned_must_outlive_its_sender() {
    let mut ledgers =
        [Doing::Done, Doing::Playing].map(|doing| Ledger { doing, ..Ledger::default() });
    ledgers[1].with_mut(0).sent = 2;
    ledgers[0].with_mut(1).received = 1;
    let found = judge(&Plan { kill: Some(SPOKE), ..plan() }, &ledgers).unwrap();
    assert_says(&found, "lost: message 1 from rank 1 to rank 0 was sent, and never arrived");
}

#[test]
fn a_wrong_result_and_a_panic_are_found() {
    assert_says(&found_in(|player| player.expect("the sum", 3, 4)), "wrong result: at rank ");
    assert_eq!(found_in(|_| panic!("on purpose")).kind, Kind::Crash);
}

#[test]
fn what_a_killed_rank_sent_after_its_last_report_counts_as_sent() {
    let mut ledgers = [Ledger::default(), Ledger::default()];
    ledgers[0].with_mut(1).received = 6;
    let Totals { sent, delivered, .. } = Totals::of(&ledgers);
    assert_eq!((sent, delivered), (6, 6));
}
