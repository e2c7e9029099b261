//! What the engine shows on its status board.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::task::Poll;
use std::time::Duration;

use super::rig::*;
use super::support::solo;
use crate::engine::{
    Backoff, Deadline, Goal, Holder, Mode, Receive, RequestId, Send, SendKind, Source, Target,
    Within,
};
use crate::layout::Kind as Frame;
use crate::platform::record::{self, ANY_RANK, Kind, LinkState, RECORD_BYTES, WORDS, Waiting};
use crate::platform::{Host, Wait};
use crate::{Rank, Tag};

/// Finds the board as `shmlink status` would, and gives its records of one kind.
fn records(rig: &Rig, kind: Kind) -> Vec<[u64; WORDS]> {
    rig.host.board().name(&rig.job.name);
    let paths = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
    let has_mode = |file: fs::Metadata| file.permissions().mode() & 0o777 == record::MODE;
    let boards = paths.filter(|path| fs::metadata(path).is_ok_and(has_mode)).flat_map(fs::read);
    let is_ours = |board: &Vec<u8>| {
        board.get(RECORD_BYTES..).is_some_and(|name| name.starts_with(rig.job.name.as_bytes()))
    };
    let board = { boards }.find(is_ours).unwrap();
    let records = board.chunks(RECORD_BYTES).skip(1 + record::NAME_RECORDS);
    let records = records.map(bytemuck::pod_read_unaligned::<[u64; WORDS]>);
    records.map(|words| words.map(u64::from_le)).filter(|words| words[0] == kind as u64).collect()
}

/// The wait on the board: its text, whom it is for, and whether it will time out.
fn wait(rig: &Rig) -> Option<String> {
    let words = records(rig, Kind::Waiting).pop()?;
    let text = Vec::from_iter(words[Waiting::Text as usize..].iter().flat_map(|w| w.to_le_bytes()));
    let ranks =
        words[Waiting::Ranks as usize..].iter().flat_map(|&two| [two as u32 as u64, two >> 32]);
    let whom = match words[Waiting::Count as usize] {
        ANY_RANK => "any".to_owned(),
        count => format!("{:?}", Vec::from_iter(ranks.take(count as usize))),
    };
    let limit = ["", ", timed"][words[Waiting::HasDeadline as usize] as usize];
    Some(format!("{} {whom}{limit}", str::from_utf8(&text).unwrap().trim_end_matches('\0')))
}

fn shown<'a>(rig: &mut Rig, goal: impl Into<Goal<'a>>, deadline: Deadline) -> Option<String> {
    let mut backoff = Backoff::new(goal, deadline);
    backoff.show(rig.engine());
    wait(rig)
}

fn shown_for(rig: &mut Rig, any_of: &[RequestId]) -> String {
    let goal = rig.engine().await_any(any_of, None);
    shown(rig, goal, NEVER).unwrap()
}

#[test]
fn a_wait_is_shown_with_the_ranks_that_could_end_it() {
    let rig = &mut Rig::new(3, "max_unmatched=1k");
    assert_eq!(shown(rig, Wait::Others, NEVER), None);
    let timed = shown(rig, Wait::Link(TWO), Deadline::After(BRIEF));
    assert_eq!(timed.unwrap(), "a link to rank 2 [2], timed");

    let ids = Vec::from_iter((0..66).map(|_| rig.post(FROM_ONE, 0, NEVER)));
    let whom = [1, 64, 65, 66].map(|count| shown_for(rig, &ids[..count]));
    let message = |whom| format!("a message from rank 1 with tag 0 {whom}");
    assert_eq!(whom, ["[1]", "[1]", "any", "any"].map(message));

    for (len, expected) in [(0, "rank 1 to receive its message"), (900, "room to send to rank 1")] {
        let mut send = Send::new(TO_ONE, Source::Owned(vec![0; len]), Mode::Nonblocking);
        send.kind = SendKind::Synchronous;
        let id = rig.engine().send(send, Holder::Call).unwrap();
        assert_eq!(shown_for(rig, &[id]), format!("{expected} [1]"));
    }

    assert_eq!(rig.end.barrier_timeout(BRIEF), Err(crate::Error::Timeout));
    let collective = rig.engine().calls().open_request(Holder::Handle);
    assert_eq!(shown_for(rig, &[collective]), "rank 1 in a collective call [1]");
}

#[test]
fn a_receive_from_any_member_names_them_if_they_fit() {
    for (size, whom) in [(9, "[1, 2, 3, 4, 5, 6, 7, 8]"), (10, "any")] {
        let rig = &mut Rig::unlinked(size, "");
        let members = rig.end.world();
        let pattern = Within(Some(&members.space)).pattern((None, None)).unwrap();
        let receive = Receive::new(pattern, Some(&members.space), Target::Message(None), true);
        let id = rig.engine().receive(receive, Holder::Call);
        assert_eq!(shown_for(rig, &[id]), format!("a message {whom}"));
    }
}

#[test]
fn a_wait_that_does_not_sleep_is_shown_after_a_millisecond() {
    let (mut rig, backoff) = (Rig::new(1, "spin_time=1s"), &mut Backoff::new(Wait::Time, NEVER));
    solo::TICK.set(Duration::ZERO);
    let is_shown = [0, 1000, 1].map(|micros| {
        solo::pass(Duration::from_micros(micros));
        let _ = rig.engine().round::<()>(backoff, 1, &mut |_, _| Poll::Pending);
        wait(&rig).is_some()
    });
    assert_eq!(is_shown, [false, false, true]);
}

#[test]
fn a_peers_row_counts_sends_at_every_stage_and_says_how_the_link_is() {
    let rig = &mut Rig::new(2, "max_unmatched=8k max_frag_size=1k max_in_flight=2");
    let row =
        |rig: &Rig, word: record::Peer| records(rig, Kind::Peer).pop().unwrap()[word as usize];
    let mut sends = Vec::new();
    // Two are announced, one stops halfway, and two wait behind it.
    for (queued, len) in (1..).zip([9000, 9000, 5000, 8, 8]) {
        sends.push(rig.end.isend(Rank(1), Tag(0), vec![0; len]));
        assert_eq!(row(rig, record::Peer::QueuedSends), queued);
    }
    assert!(rig.peer(ONE).kinds().ends_with(&[Frame::READY_TO_SEND, Frame::PART, Frame::PART]));
    assert_eq!(row(rig, record::Peer::Link), LinkState::Up as u64);
    rig.peer(ONE).leave();
    rig.turn();
    assert_eq!(row(rig, record::Peer::Link), LinkState::Ended as u64);
}

#[test]
fn a_peers_row_counts_its_loans_until_they_are_dropped() {
    let rig = &mut Rig::new(2, "");
    let held =
        |rig: &Rig| records(rig, Kind::Peer).pop().unwrap()[record::Peer::LoansHeld as usize];
    rig.peer(ONE).lend(8);
    let message = rig.end.recv(ONE, TAG).unwrap();
    assert_eq!(held(rig), 1);
    drop(message);
    assert_eq!(held(rig), 0);
}
