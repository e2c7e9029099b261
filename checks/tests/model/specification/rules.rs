//! Each rule rejects a bad history, and accepts the good ones that lie closest to it.

use shmlink::{Rank, Tag};
use shmlink_model::specification::Delivery::{Promised, Unknown, Withdrawn};
use shmlink_model::specification::Ending::{
    Abandoned, CutOff, GaveUp, PeerGone, Probed, PutBack, Received, TooSmall,
};
use shmlink_model::specification::*;

const RECEIVER: Rank = Rank(0);
const ANY: Pattern = Pattern::ANY;
const FROM_ONE: Pattern = Pattern { source: Some(Rank(1)), tag: None };
const FIRST: MessageId = MessageId(0);
const SECOND: MessageId = MessageId(1);

fn call(moment: u64) -> Call {
    Call { entered: 2 * moment, returned: 2 * moment + 1 }
}

fn at(moment: u64) -> Life {
    Life::of(call(moment))
}

fn during(first: u64, last: u64) -> Life {
    Life { first: call(first), last: call(last) }
}

/// An empty message, whose send has succeeded.
fn message(from: u32, tag: u32, life: Life) -> Message {
    Message { delivery: Promised, ..Message::new(Rank(from), RECEIVER, Tag(tag), Vec::new(), life) }
}

fn receive(pattern: Pattern, life: Life, ending: Ending) -> Receive {
    Receive { ending, ..Receive::new(RECEIVER, pattern, life) }
}

fn history(messages: &[Message], receives: &[Receive]) -> History {
    History { messages: messages.to_vec(), receives: receives.to_vec(), ..History::default() }
}

fn broken_by(history: &History) -> Option<Rule> {
    history.check().err().map(|violation| violation.rule)
}

fn broken(messages: &[Message], receives: &[Receive]) -> Option<Rule> {
    broken_by(&history(messages, receives))
}

#[test]
fn a_receive_finds_only_what_it_asked_for_and_was_sent() {
    let sent = [message(1, 7, at(5))];
    let found = |pattern, life, id| broken(&sent, &[receive(pattern, life, Received(id))]);
    assert_eq!(found(Pattern::exactly(Rank(1), Tag(7)), during(0, 6), FIRST), None);
    assert_eq!(found(Pattern::exactly(Rank(2), Tag(7)), at(6), FIRST), Some(Rule::Envelope));
    assert_eq!(found(Pattern::exactly(Rank(1), Tag(8)), at(6), FIRST), Some(Rule::Envelope));
    assert_eq!(found(ANY, at(4), FIRST), Some(Rule::Envelope));
    assert_eq!(found(ANY, at(6), SECOND), Some(Rule::Envelope));
    let elsewhere = Receive { rank: Rank(2), ..receive(ANY, at(6), Probed(FIRST)) };
    assert_eq!(broken(&sent, &[elsewhere]), Some(Rule::Envelope));
}

#[test]
fn a_message_is_received_at_most_once_and_never_after_a_failure() {
    let twice = [1, 2].map(|moment| receive(ANY, at(moment), Received(FIRST)));
    assert_eq!(broken(&[message(1, 0, at(0))], &twice), Some(Rule::AtMostOnce));
    let sent = |delivery| [Message { delivery, ..message(1, 0, during(0, 9)) }];
    assert_eq!(broken(&sent(Withdrawn), &twice[..1]), Some(Rule::AtMostOnce));
    assert_eq!(broken(&sent(Unknown), &twice[..1]), None);
    assert_eq!(broken(&sent(Withdrawn), &[receive(ANY, at(1), Probed(FIRST))]), None);
}

#[test]
fn a_buffer_that_is_too_small_keeps_the_start_only_where_receives_truncate() {
    let sent = [Message { bytes: b"ab".to_vec(), ..message(1, 0, at(0)) }];
    for (truncates, ending, after, is_allowed) in [
        (true, Received(FIRST), b"a", true),
        (true, Received(FIRST), b".", false),
        (true, TooSmall(FIRST), b".", false),
        (false, Received(FIRST), b"a", false),
    ] {
        let (before, after) = (b".".to_vec(), after.to_vec());
        let receives = [Receive { before, after, ..receive(ANY, at(1), ending) }];
        let broken = broken_by(&History { truncates, ..history(&sent, &receives) });
        assert_eq!(broken, (!is_allowed).then_some(Rule::Buffer), "{truncates}, {ending:?}");
    }
}

#[test]
fn a_receive_writes_nothing_but_its_message() {
    let sent = [(1, b"ab"), (2, b"xy")].map(|(from, bytes)| Message {
        bytes: bytes.to_vec(),
        delivery: Unknown,
        ..message(from, 0, at(from.into()))
    });
    for (ending, after, is_allowed) in [
        (Received(FIRST), "ab.", true),
        (Received(FIRST), "aby", false),
        (Received(FIRST), "a..", false),
        (Received(FIRST), "a", false),
        (GaveUp, "...", true),
        (GaveUp, "a..", false),
        (TooSmall(FIRST), ".", true),
        (TooSmall(FIRST), "a", false),
        (TooSmall(FIRST), "..", false),
        (PutBack(FIRST), "a", false),
        (CutOff(FIRST), ".b.", true),
        (CutOff(FIRST), "x..", false),
        (PeerGone(Rank(1)), "a..", true),
        (PeerGone(Rank(1)), "x..", false),
        (Abandoned, "xy.", true),
        (Abandoned, "ay.", false),
    ] {
        let (before, bytes) = (vec![b'.'; after.len()], after.as_bytes().to_vec());
        let written = Receive { before, after: bytes, ..receive(ANY, at(3), ending) };
        let history = History { departed: [Rank(1)].into(), ..history(&sent, &[written]) };
        assert_eq!(
            broken_by(&history),
            (!is_allowed).then_some(Rule::Buffer),
            "{ending:?} {after}"
        );
    }
}

#[test]
fn a_message_does_not_overtake_an_earlier_one_from_its_sender() {
    let sent = [message(1, 0, at(0)), message(1, 1, at(1))];
    let swapped =
        [receive(ANY, during(2, 4), Received(SECOND)), receive(ANY, during(3, 5), Received(FIRST))];
    assert_eq!(broken(&sent, &swapped), Some(Rule::MessageOrder));
    assert_eq!(broken(&sent, &[receive(ANY, at(2), Probed(SECOND))]), Some(Rule::MessageOrder));

    let by_tag = Pattern { source: None, tag: Some(Tag(1)) };
    assert_eq!(broken(&sent, &[receive(by_tag, at(2), Received(SECOND))]), None);
    assert_eq!(broken(&[message(2, 0, at(0)), sent[1].clone()], &swapped), None);
    let unsure = [Message { delivery: Unknown, ..sent[0].clone() }, sent[1].clone()];
    assert_eq!(broken(&unsure, &swapped[..1]), None);
    assert_eq!(broken(&unsure, &swapped), Some(Rule::MessageOrder));
}

#[test]
fn calls_that_threads_make_at_once_have_no_order() {
    let around = |moment: u64| Life::of(Call { entered: 2 * moment - 1, returned: 2 * moment + 2 });
    let judge = |first_send, first_receive| {
        let receives =
            [receive(ANY, first_receive, Received(SECOND)), receive(ANY, at(9), Received(FIRST))];
        broken(&[message(1, 0, first_send), message(1, 0, at(3))], &receives)
    };
    assert_eq!(judge(at(1), at(6)), Some(Rule::MessageOrder));
    assert_eq!(judge(around(3), at(6)), None);
    assert_eq!(judge(at(1), around(9)), None);
}

#[test]
fn a_message_that_is_put_back_has_its_place_again() {
    let sent = [message(1, 0, at(0)), message(1, 0, at(1))];
    let after = |ending, moment| {
        broken(
            &sent,
            &[receive(ANY, during(2, 4), ending), receive(ANY, at(moment), Received(SECOND))],
        )
    };
    for ending in [Abandoned, PutBack(FIRST)] {
        assert_eq!(after(ending, 3), None);
        assert_eq!(after(ending, 5), Some(Rule::MessageOrder));
    }
    assert_eq!(after(GaveUp, 3), Some(Rule::MessageOrder));
    assert_eq!(after(Received(FIRST), 5), None);
}

#[test]
fn a_receive_does_not_overtake_an_earlier_one() {
    let judge = |other_sent, earlier: Ending, its_end, later| {
        let sent = [message(1, 0, at(2)), message(2, 0, at(other_sent))];
        broken(
            &sent,
            &[receive(ANY, during(0, its_end), earlier), receive(ANY, during(3, 5), later)],
        )
    };
    assert_eq!(judge(1, GaveUp, 9, Received(FIRST)), Some(Rule::ReceiveOrder));
    assert_eq!(judge(1, GaveUp, 4, Received(FIRST)), None);
    assert_eq!(judge(6, Received(SECOND), 9, Received(FIRST)), Some(Rule::ReceiveOrder));
    assert_eq!(judge(1, Received(SECOND), 9, Received(FIRST)), None);
    assert_eq!(judge(1, Received(FIRST), 9, Probed(FIRST)), Some(Rule::ReceiveOrder));
    assert_eq!(judge(1, Abandoned, 9, Received(FIRST)), None);
}

#[test]
fn the_receive_after_a_probe_gets_what_was_probed() {
    let sent = [message(1, 0, at(0)), message(2, 0, at(1))];
    let probe = receive(ANY, at(2), Probed(FIRST));
    let then = |pattern, ending| [probe.clone(), receive(pattern, at(4), ending)];
    assert_eq!(broken(&sent, &then(ANY, Received(FIRST))), None);
    assert_eq!(broken(&sent, &then(ANY, Received(SECOND))), Some(Rule::Probe));
    assert_eq!(broken(&sent, &then(Pattern::exactly(Rank(2), Tag(0)), Received(SECOND))), None);

    let withdrawn = [Message { delivery: Withdrawn, ..sent[0].clone() }, sent[1].clone()];
    assert_eq!(broken(&withdrawn, &then(ANY, Received(SECOND))), None);
    let between = [&then(ANY, Received(SECOND))[..], &[receive(ANY, at(3), Received(FIRST))]];
    assert_eq!(broken(&sent, &between.concat()), None);

    let unordered =
        [message(1, 0, at(1)), message(1, 0, Life::of(Call { entered: 0, returned: 6 }))];
    let named = then(Pattern::exactly(Rank(1), Tag(0)), Received(SECOND));
    assert_eq!(broken(&unordered, &named), Some(Rule::Probe));
}

#[test]
fn a_receive_fails_only_for_a_peer_that_has_left_and_after_its_messages() {
    let failed = [receive(FROM_ONE, at(5), PeerGone(Rank(1)))];
    let judge = |sent: &[Message], receives: &[Receive]| {
        broken_by(&History { departed: [Rank(1), Rank(2)].into(), ..history(sent, receives) })
    };
    assert_eq!(broken(&[], &failed), Some(Rule::PeerGone));
    assert_eq!(judge(&[], &failed), None);
    assert_eq!(judge(&[], &[receive(FROM_ONE, at(5), PeerGone(Rank(2)))]), Some(Rule::PeerGone));

    let sent = [message(1, 0, at(1)), Message { delivery: Unknown, ..message(1, 0, at(0)) }];
    assert_eq!(judge(&sent[..1], &failed), Some(Rule::PeerGone));
    assert_eq!(judge(&sent[..1], &[receive(ANY, at(5), PeerGone(Rank(1)))]), None);
    assert_eq!(judge(&sent, &failed), None);
}

#[test]
fn a_synchronous_send_succeeds_only_once_it_is_taken() {
    let sent = [Message { is_synchronous: true, ..message(1, 0, during(1, 3)) }];
    let judge = |life, ending| broken(&sent, &[receive(ANY, life, ending)]);
    assert_eq!(judge(during(2, 9), Received(FIRST)), None);
    assert_eq!(judge(during(2, 9), Abandoned), None);
    assert_eq!(judge(at(0), Abandoned), Some(Rule::Synchronous));
    assert_eq!(judge(at(4), Received(FIRST)), Some(Rule::Synchronous));
    assert_eq!(judge(at(2), Probed(FIRST)), Some(Rule::Synchronous));
}

#[test]
fn a_message_that_was_promised_is_not_lost() {
    let judge = |delivery, ending| {
        let sent = [Message { delivery, ..message(1, 0, at(0)) }];
        let drained = [RECEIVER].into();
        broken_by(&History { drained, ..history(&sent, &[receive(ANY, at(1), ending)]) })
    };
    assert_eq!(judge(Promised, Received(FIRST)), None);
    assert_eq!(judge(Promised, Abandoned), Some(Rule::NoLoss));
    assert_eq!(judge(Unknown, Abandoned), None);

    let sent = [message(1, 0, at(0))];
    assert_eq!(broken(&sent, &[]), None);
    assert_eq!(broken(&sent, &[receive(ANY, at(1), CutOff(FIRST))]), Some(Rule::NoLoss));
}
