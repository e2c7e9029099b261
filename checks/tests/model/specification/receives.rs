//! The ways to receive and to probe.

use rand::RngExt;
use rand::seq::IndexedRandom;
use shmlink::{Error, Matched, Message, Rank, Status, Tag};
use shmlink_model::specification::{Ending, MessageId, Pattern};

use super::front::{Front, Patience, at_once, endlessly, patiently};
use super::journal::ReceiveId;
use super::player::{Handle, PendingReceive, Player};
use super::script::{LENGTHS, Rules, TAGS, Transfer, pause};

/// What a buffer holds wherever nothing has been written.
const CANARY: u8 = 0xca;
const NO_BUFFER: [&[u8]; 2] = [&[], &[]];

impl Player {
    /// Makes a receive that the script does not depend on.
    pub fn receive_anything(&mut self) {
        let source = Rank(self.rng.random_range(0..self.script.ranks()));
        let tag = Tag(self.rng.random_range(0..TAGS));
        let pattern = self.pattern_for(source, tag);
        if self.rng.random() {
            self.receive(pattern, None);
        } else if self.may_post(pattern) {
            self.start_receive(pattern);
        }
    }

    /// Makes a receive that accepts the message of `transfer`, and may get another.
    pub fn receive_for(&mut self, transfer: Transfer) {
        let pattern = self.pattern_for(transfer.from.rank, transfer.tag);
        self.receive(pattern, Some(transfer));
    }

    fn pattern_for(&mut self, source: Rank, tag: Tag) -> Pattern {
        let (has_source, has_tag) = (self.rng.random_ratio(2, 5), self.rng.random());
        Pattern { source: Some(source).filter(|_| has_source), tag: Some(tag).filter(|_| has_tag) }
    }

    /// A thread that has claimed a message which this pattern accepts must be left to get it.
    fn may_post(&self, pattern: Pattern) -> bool {
        !self.common().claims.iter().any(|claim| pattern.accepts(claim.from.rank, claim.tag))
    }

    /// Whether a message that the pattern accepts is sure to come, and to be left for it. Only one
    /// wildcard hears of a crash, so none may count on that to end it.
    fn is_sure_to_end(&self, pattern: Pattern, awaited: Transfer) -> bool {
        let pages = self.pages();
        pattern.accepts(awaited.from.rank, awaited.tag)
            && !pages.is_received(awaited)
            && !pages.is_contested(awaited)
            && (pattern.source.is_some() || self.script.victim != Some(awaited.from.rank))
    }

    fn receive(&mut self, pattern: Pattern, awaited: Option<Transfer>) {
        if !self.may_post(pattern) {
            return;
        }
        let claim = awaited.filter(|&it| self.is_sure_to_end(pattern, it));
        let claim = claim.filter(|_| self.rng.random_ratio(3, 4));
        let patience = if claim.is_some() { Patience::Endless } else { self.brief_patience() };
        self.common().claims.extend(claim);
        let mut probed = None;
        let is_mpi = self.script.rules == Rules::Mpi;
        match self.rng.random_range(0..9u8) {
            1 | 2 => probed = self.probe(pattern, patience),
            3 => self.probe_and_match(pattern, patience),
            // MPI has no receive with a time-out.
            way if way == 4 || is_mpi && patience != Patience::Endless => {
                let receive = self.new_request(pattern);
                self.wait(receive, patience);
            }
            0 => _ = self.receive_message(pattern, patience),
            5 if !is_mpi && matches!(self.front, Front::Plain(_)) => {
                self.receive_in_failing_scope(pattern);
            }
            _ => self.receive_into(pattern, patience),
        }
        self.common().claims.retain(|other| claim.is_none_or(|claim| claim.len != other.len));
        if let Some(status) = probed {
            let time = pause(&mut self.rng);
            self.front.sleep(time);
            let exact = Pattern::exactly(status.source(), status.tag());
            let pattern = if self.rng.random() { pattern } else { exact };
            self.receive(pattern, awaited);
        }
    }

    /// Most have room to spare for any message.
    fn new_buffer(&mut self) -> Vec<u8> {
        let longest = &LENGTHS[LENGTHS.len() - 1];
        let class = if self.rng.random_ratio(1, 4) { LENGTHS.choose(&mut self.rng) } else { None };
        vec![CANARY; class.map_or(longest.end, |class| class.start)]
    }

    pub fn receive_message(&mut self, pattern: Pattern, patience: Patience) -> Ending {
        let (id, Pattern { source, tag }) = (self.begin(pattern), pattern);
        let outcome = patiently!(self.front, patience, recv | recv_timeout | try_recv(source, tag));
        let ending = self.ending_of(outcome.as_ref().map(Message::status), patience);
        self.end_with_message(id, 0, self.as_dropped_by_a_task(ending), outcome.ok());
        ending
    }

    fn receive_into(&mut self, pattern: Pattern, patience: Patience) {
        let mut buffer = self.new_buffer();
        let (id, Pattern { source, tag }) = (self.begin(pattern), pattern);
        let outcome = patiently!(
            self.front,
            patience,
            recv_into | recv_into_timeout | try_recv_into(source, tag, &mut buffer)
        );
        let ending = self.ending_of(outcome.as_ref().copied(), patience);
        if ending != self.as_dropped_by_a_task(ending) {
            assert!(buffer.iter().all(|&byte| byte == CANARY), "a dropped future has written");
        }
        self.end_with_buffer(id, 0, self.as_dropped_by_a_task(ending), &buffer);
    }

    fn probe(&mut self, pattern: Pattern, patience: Patience) -> Option<Status> {
        let (id, Pattern { source, tag }) = (self.begin(pattern), pattern);
        let outcome =
            patiently!(self.front, patience, probe | probe_timeout | try_probe(source, tag));
        let ending = match self.ending_of(outcome.as_ref().copied(), patience) {
            Ending::Received(message) => Ending::Probed(message),
            other => other,
        };
        self.pages().end_receive(id, 0, ending, NO_BUFFER);
        outcome.ok()
    }

    fn probe_and_match(&mut self, pattern: Pattern, patience: Patience) {
        let (id, Pattern { source, tag }) = (self.begin(pattern), pattern);
        match patiently!(self.front, patience, mprobe | mprobe_timeout(source, tag)) {
            Ok(matched) => {
                self.pages().post_receive(id);
                let message = self.pages().identify(self.me.rank, matched.status());
                let handle = Handle::Matched(matched, message);
                self.common().receives.push(PendingReceive { id, pattern, handle });
            }
            Err(error) => {
                let ending = self.as_dropped_by_a_task(self.ending_of(Err(&error), patience));
                self.pages().end_receive(id, 0, ending, NO_BUFFER);
            }
        }
    }

    fn receive_in_failing_scope(&mut self, pattern: Pattern) {
        let (mut buffer, time) = (self.new_buffer(), pause(&mut self.rng));
        let (id, journal) = (self.begin(pattern), &self.journal);
        let Front::Plain(endpoint) = &mut self.front else { panic!("only it has scopes") };
        let mut failed_at = 0;
        let outcome = endpoint.scope(|scope| {
            scope.irecv_into(pattern.source, pattern.tag, &mut buffer)?;
            journal.pages().post_receive(id);
            scope.endpoint().sleep(time)?;
            failed_at = journal.pages().now();
            Err::<(), _>(Error::Interrupted)
        });
        assert_eq!(outcome, Err(Error::Interrupted));
        self.end_with_buffer(id, failed_at, Ending::Abandoned, &buffer);
    }

    fn start_receive(&mut self, pattern: Pattern) {
        let receive = self.new_request(pattern);
        self.common().receives.push(receive);
    }

    fn new_request(&mut self, pattern: Pattern) -> PendingReceive {
        let buffer = self.rng.random_ratio(3, 4).then(|| self.new_buffer());
        let (id, Pattern { source, tag }) = (self.begin(pattern), pattern);
        let request = match buffer {
            Some(buffer) => at_once!(self.front, irecv_into(source, tag, buffer)),
            None => at_once!(self.front, irecv(source, tag)),
        };
        self.pages().post_receive(id);
        PendingReceive { id, pattern, handle: Handle::Request(request.unwrap()) }
    }

    /// Tries to end one of the rank's receives whose pattern `is_wanted`. Says whether it has one.
    pub fn settle_a_receive(&mut self, is_wanted: impl Fn(Pattern) -> bool) -> bool {
        let patterns = Vec::from_iter(self.common().receives.iter().map(|it| it.pattern));
        let wanted = Vec::from_iter((0..patterns.len()).filter(|&at| is_wanted(patterns[at])));
        let Some(&chosen) = wanted.choose(&mut self.rng) else { return false };
        let mut receive = self.common().receives.remove(chosen);
        let entered = self.pages().now();
        match (self.rng.random_range(0..6u8), &mut receive.handle) {
            (0, handle) if self.script.rules == Rules::Rust => {
                let ending = match *handle {
                    Handle::Request(_) => Ending::Abandoned,
                    Handle::Matched(_, message) => Ending::PutBack(message),
                };
                drop(receive.handle);
                self.pages().end_receive(receive.id, entered, ending, NO_BUFFER);
            }
            (1 | 2, Handle::Request(request)) => {
                let has_worked = at_once!(self.front, cancel(request)).unwrap();
                assert_eq!(has_worked, request.outcome() == Some(Err(Error::Cancelled)));
                self.collect(receive, entered, has_worked);
            }
            _ => {
                let patience = self.brief_patience();
                self.wait(receive, patience);
            }
        }
        true
    }

    /// The receive of a matched message has no time-out.
    fn wait(&mut self, mut receive: PendingReceive, patience: Patience) {
        let entered = self.pages().now();
        let request = match receive.handle {
            Handle::Request(ref mut request) => request,
            Handle::Matched(matched, id) => return self.receive_matched(receive.id, matched, id),
        };
        let waited = match patience {
            Patience::None => at_once!(self.front, test(request)).map(drop),
            _ => patiently!(self.front, patience, wait | wait_timeout(request)).map(drop),
        };
        if let (Err(error), None) = (waited, request.outcome()) {
            assert!(self.front.has_given_up(patience, &error), "a wait has failed: {error}");
        }
        self.collect(receive, entered, false);
    }

    /// Notes the end of a request, or else keeps it for later.
    fn collect(&mut self, mut receive: PendingReceive, entered: u64, was_cancelled: bool) {
        let Handle::Request(request) = &mut receive.handle else { panic!("it is no request") };
        let ending = match request.outcome() {
            None => return self.common().receives.push(receive),
            Some(_) if was_cancelled => Ending::GaveUp,
            Some(outcome) => self.ending_of(outcome.as_ref().copied(), Patience::Endless),
        };
        match request.take_buffer() {
            Some(buffer) => self.end_with_buffer(receive.id, entered, ending, &buffer),
            None => self.end_with_message(receive.id, entered, ending, request.take_message()),
        }
    }

    fn receive_matched(&mut self, id: ReceiveId, matched: Matched, message: MessageId) {
        let (status, entered) = (matched.status(), self.pages().now());
        let ending_of = |outcome: Result<Status, &Error>| match outcome {
            Ok(received) if received == status => Ending::Received(message),
            Err(&Error::BufferTooSmall { needed, available, .. }) if available < needed => {
                Ending::PutBack(message)
            }
            Err(Error::Cancelled | Error::PeerGone { .. }) => Ending::CutOff(message),
            other => panic!("the receive of {status:?} has given {other:?}"),
        };
        if self.rng.random() {
            let mut buffer = self.new_buffer();
            // MPI cannot put a message back.
            if self.script.rules == Rules::Mpi {
                buffer.resize(buffer.len().max(status.len()), CANARY);
            }
            let outcome = endlessly!(self.front, recv_matched_into(matched, &mut buffer));
            self.end_with_buffer(id, entered, ending_of(outcome.as_ref().copied()), &buffer);
        } else {
            let outcome = endlessly!(self.front, recv_matched(matched));
            let ending = ending_of(outcome.as_ref().map(Message::status));
            self.end_with_message(id, entered, ending, outcome.ok());
        }
    }

    fn begin(&self, pattern: Pattern) -> ReceiveId {
        self.pages().begin_receive(self.me.rank, pattern)
    }

    fn ending_of(&self, outcome: Result<Status, &Error>, patience: Patience) -> Ending {
        match outcome {
            Ok(status) => Ending::Received(self.pages().identify(self.me.rank, status)),
            Err(&Error::BufferTooSmall { needed, .. }) => {
                let message = self.pages().message_to(self.me.rank, needed);
                Ending::TooSmall(message.expect("no message has that length"))
            }
            Err(&Error::PeerGone { rank, .. }) => Ending::PeerGone(rank),
            Err(error) if self.front.has_given_up(patience, error) => Ending::GaveUp,
            Err(error) => panic!("a receive has failed: {error}"),
        }
    }

    /// A task gives up by dropping its future, which is like dropping a request.
    fn as_dropped_by_a_task(&self, ending: Ending) -> Ending {
        match (&self.front, ending) {
            (Front::Tasks(_), Ending::GaveUp) => Ending::Abandoned,
            _ => ending,
        }
    }

    fn end_with_buffer(&self, id: ReceiveId, entered: u64, ending: Ending, buffer: &[u8]) {
        self.pages().end_receive(id, entered, ending, [&vec![CANARY; buffer.len()], buffer]);
    }

    fn end_with_message(&self, id: ReceiveId, entered: u64, ending: Ending, got: Option<Message>) {
        self.end_with_buffer(id, entered, ending, got.as_deref().unwrap_or_default());
    }
}
