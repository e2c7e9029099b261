//! What one rank writes down, where its callbacks, its injector and its driver can all reach it.

use std::mem::discriminant;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use shmlink::config::Settings;
use shmlink::platform::Note;
use shmlink::route::Wiring;
use shmlink::{Cause, Error, Rank, Tag};

use crate::check::{Arrivals, Doing, Ledger, MessageId, Traffic, Violation};
use crate::inject::{Fault, Strike};
use crate::plan::Plan;
use crate::trace::{Event, Timeline, What};

/// What the harness itself does to a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mishap {
    Kill,
    Stall,
}

/// What a driver does for its ranks.
pub(crate) trait Stage: Send + Sync {
    /// The run's clock, which all ranks share, in nanoseconds.
    fn now(&self) -> u64;

    /// `false` while a simulated rank that was killed runs its destructors.
    fn is_alive(&self) -> bool;

    /// Sees to it that `mishap` strikes soon, at a moment that `random` may choose.
    fn cue(&self, journal: &Journal, mishap: Mishap, random: u32);

    /// Waits for a kill that has been cued.
    fn perish(&self, journal: &Journal) -> !;
}

/// Clones share one book. Nobody holds it open across a call of the endpoint.
#[derive(Clone)]
pub(crate) struct Journal {
    pub(crate) stage: Arc<dyn Stage>,
    pub(crate) rank: Rank,
    pub(crate) traffic: Arc<Traffic>,
    victim: Option<Rank>,
    book: Arc<Mutex<Book>>,
}

pub(crate) struct Book {
    pub(crate) ledger: Ledger,
    pub(crate) arrivals: Arrivals,
    /// One note of each kind, and how many there were like it.
    coverage: Vec<(Note, u64)>,
    timeline: Option<Timeline>,
}

impl Journal {
    pub(crate) fn new(stage: Arc<dyn Stage>, plan: &Plan, rank: Rank, keeps_events: bool) -> Self {
        let traffic = plan.traffic();
        let book = Book {
            ledger: Ledger::default(),
            arrivals: Arrivals::new(traffic.clone(), rank, plan.ranks),
            coverage: Vec::new(),
            timeline: keeps_events.then(Timeline::default),
        };
        Self {
            stage,
            rank,
            traffic: traffic.into(),
            victim: plan.kill,
            book: Mutex::new(book).into(),
        }
    }

    pub(crate) fn open(&self) -> MutexGuard<'_, Book> {
        // The ledger of a rank that has panicked is still worth reading.
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn now(&self) -> u64 {
        self.stage.now()
    }

    pub(crate) fn is_doing(&self, doing: Doing) {
        self.open().ledger.doing = doing;
    }

    pub(crate) fn is_receiving(&self, from: Option<Rank>, tag: Option<Tag>) {
        let mut book = self.open();
        let expected = from.map(|from| book.arrivals.expected(from, tag));
        book.ledger.doing = expected.map_or(Doing::ReceivingFromAny, Doing::Receiving);
    }

    fn record(&self, book: &mut Book, what: impl FnOnce() -> Option<What>) {
        if let Some(timeline) = &mut book.timeline
            && let Some(what) = what()
        {
            timeline.push(Event { at: self.now(), rank: self.rank.0, what });
        }
    }

    /// Counts a rare path of a real process. The simulator counts its own.
    pub(crate) fn note(&self, note: Note) {
        let mut book = self.open();
        match book.coverage.iter_mut().find(|(kind, _)| discriminant(kind) == discriminant(&note)) {
            Some((_, count)) => *count += 1,
            None => book.coverage.push((note, 1)),
        }
        self.record(&mut book, || What::of_note(note));
    }

    /// The ledger, and the events since the last call.
    pub(crate) fn copy_out(&self) -> (Ledger, Vec<Event>) {
        let mut book = self.open();
        let coverage = book.coverage.iter().map(|&(note, count)| (note.name(), count)).collect();
        let ledger = Ledger { coverage, ..book.ledger.clone() };
        (ledger, book.timeline.as_mut().map(Timeline::take).unwrap_or_default())
    }

    /// Notes `violation`, unless the rank has met another.
    pub(crate) fn fail(&self, violation: Violation) {
        let at = violation.at.min(self.now());
        self.open().ledger.violation.get_or_insert(Violation { at, ..violation });
    }

    /// Notes that the call which the rank is in has failed.
    pub(crate) fn fail_with(&self, error: &Error) {
        let violation = Violation::of_error(error, self.rank, self.open().ledger.doing);
        self.fail(violation);
    }

    /// Fails with what a callback has noted.
    pub(crate) fn check(&self) -> Result<(), Violation> {
        self.open().ledger.violation.clone().map_or(Ok(()), Err)
    }

    /// Passes over the news of the victim's death, and over no other error.
    pub(crate) fn forgive(&self, error: Error) -> Result<(), Error> {
        match error {
            Error::PeerGone { rank, cause, .. } if self.mourn(rank, cause) => Ok(()),
            other => Err(other),
        }
    }

    /// A callback has heard that `rank` is gone.
    pub(crate) fn saw_gone(&self, rank: Rank, cause: Cause) {
        if !self.mourn(rank, cause) && cause != Cause::Exited {
            let violation =
                Violation::of_departure(rank, cause, self.rank, self.open().ledger.doing);
            self.fail(violation);
        }
    }

    fn mourn(&self, rank: Rank, cause: Cause) -> bool {
        let is_expected =
            Some(rank) == self.victim && matches!(cause, Cause::Crashed | Cause::Absent);
        if is_expected {
            self.open().ledger.bereaved_at.get_or_insert(self.now());
        }
        is_expected
    }

    /// Numbers the next message to `to`, and writes it into `bytes`.
    pub(crate) fn begin(&self, to: Rank, bytes: &mut Vec<u8>) -> (MessageId, Tag) {
        let mut book = self.open();
        let begun = &mut book.ledger.with_mut(to.0).begun;
        let id = MessageId { from: self.rank.0, to: to.0, number: *begun };
        *begun += 1;
        bytes.resize(self.traffic.len(id), 0);
        self.traffic.fill(id, bytes);
        self.record(&mut book, || Some(What::Send { id, tag: None, len: bytes.len() as u64 }));
        (id, self.traffic.tag(id))
    }

    /// The send of `id` has succeeded, and so have all before it.
    pub(crate) fn sent(&self, id: MessageId) {
        let mut book = self.open();
        let sent = &mut book.ledger.with_mut(id.to).sent;
        *sent = (id.number + 1).max(*sent);
    }

    /// Whether `max_queued` leaves room to start a send to `to`.
    pub(crate) fn may_start(&self, to: Rank, settings: &Settings) -> bool {
        let with = self.open().ledger.with(to.0);
        with.started < with.completed + u64::from(settings.max_queued)
    }

    pub(crate) fn started(&self, id: MessageId) {
        self.open().ledger.with_mut(id.to).started += 1;
    }

    /// The callback for a send of `id` that does not block.
    pub(crate) fn completion(
        &self,
        id: MessageId,
    ) -> impl FnOnce(Result<(), Error>) + Send + use<> {
        let journal = self.clone();
        move |outcome| {
            journal.open().ledger.with_mut(id.to).completed += 1;
            let outcome =
                outcome.map(|()| journal.sent(id)).or_else(|error| journal.forgive(error));
            outcome.unwrap_or_else(|error| journal.fail_with(&error));
        }
    }

    /// Checks and counts a message. See [`Arrivals::check`].
    pub(crate) fn receive(
        &self,
        wanted: Option<Tag>,
        from: Rank,
        tag: Tag,
        bytes: &[u8],
    ) -> Result<(), Violation> {
        let mut book = self.open();
        let stamp = |violation| Violation { at: self.now(), ..violation };
        let id = book.arrivals.check(wanted, from, tag, bytes).map_err(stamp)?;
        book.ledger.with_mut(from.0).received += 1;
        book.ledger.bytes_received += bytes.len() as u64;
        self.record(&mut book, || Some(What::Receive { id, tag: None, len: bytes.len() as u64 }));
        Ok(())
    }

    /// The plan's faults for this rank, each counted as it strikes.
    pub(crate) fn wiring(&self, plan: &Plan) -> Wiring {
        let (journal, asked) = (self.clone(), plan.faults.clone());
        let faults = plan
            .faults
            .clone()
            .on_strike(move |strike| journal.count(strike, asked.options_behind(strike)));
        faults.wiring(self.rank, plan.seed)
    }

    fn count(&self, strike: Strike, options: Vec<String>) {
        let Strike { to: Rank(to), frame, fault, target, .. } = strike;
        if !self.stage.is_alive() {
            return;
        }
        let mut book = self.open();
        let ledger = &mut book.ledger;
        ledger.struck.extend(options);
        if let Fault::Drop | Fault::Flip(_) = fault {
            let with = ledger.with_mut(to);
            with.spoiled += 1;
            with.first_spoiled = with.first_spoiled.or(target.message());
        }
        match fault {
            Fault::Drop => ledger.dropped += 1,
            Fault::Flip(_) => ledger.corrupted += 1,
            _ => ledger.disturbed += 1,
        }
        self.record(&mut book, || Some(What::Fault { to, frame, fault, target }));
    }
}
