//! The checks that need every rank's ledger.

use shmlink::Rank;

use super::ledger::Account;
use super::{Doing, Kind, Ledger, MessageId, Violation};
use crate::plan::Plan;

/// The first promise that the run broke. A rank that is not [done](Doing::Done) has hung.
pub(crate) fn judge(plan: &Plan, ledgers: &[Ledger]) -> Option<Violation> {
    let met = ledgers.iter().filter_map(|ledger| ledger.violation.as_ref());
    let first = met.min_by_key(|met| (met.is_echo, met.kind != Kind::Refused, met.at));
    let job = Job { plan, ledgers, is_reliable: plan.resolved_settings().reliable };
    let first = first.map(|first| {
        job.explain_protocol_error(first)
            .or_else(|| job.explain_echo(first))
            .unwrap_or_else(|| first.clone())
    });
    first.or_else(|| job.hang()).or_else(|| job.miscount()).or_else(|| job.leak())
}

struct Job<'a> {
    plan: &'a Plan,
    ledgers: &'a [Ledger],
    is_reliable: bool,
}

impl Job<'_> {
    fn survivors(&self) -> impl Iterator<Item = (Rank, &Ledger)> {
        (0..).map(Rank).zip(self.ledgers).filter(|&(rank, _)| Some(rank) != self.plan.kill)
    }

    /// Frames that make no sense do not say which message they belong to, but their sender knows.
    fn explain_protocol_error(&self, found: &Violation) -> Option<Violation> {
        let is_vague = found.kind == Kind::Damaged && found.message.is_none() && !self.is_reliable;
        let (from, to) = (found.peer.filter(|_| is_vague)?, found.rank);
        let id = MessageId {
            from,
            to,
            number: self.ledgers.get(from as usize)?.with(to).first_spoiled?,
        };
        let text = format!("{id} did not arrive intact, and {}", found.text);
        Some(Violation { text, message: Some(id), ..found.clone() })
    }

    /// No rank has seen a message go wrong, so what was spoiled must be a frame of the protocol's.
    fn explain_echo(&self, echo: &Violation) -> Option<Violation> {
        if !echo.is_echo || echo.message.is_some() || self.is_reliable {
            return None;
        }
        let pairs = (0..).zip(self.ledgers).flat_map(|(from, ledger): (u32, _)| {
            ledger
                .accounts
                .iter()
                .filter(|(_, with)| with.spoiled > 0)
                .map(move |(&to, _)| (from, to))
        });
        let (from, rank) = pairs.min_by_key(|&(_, to)| to != echo.rank)?;
        let text = format!(
            "a frame from rank {from} to rank {rank} did not arrive intact, and {}",
            echo.text
        );
        Some(Violation { kind: Kind::Lost, text, rank, peer: Some(from), ..echo.clone() })
    }

    fn hang(&self) -> Option<Violation> {
        let stuck = || self.survivors().filter(|(_, ledger)| ledger.doing != Doing::Done);
        let (first, _) = stuck().next()?;
        if let Some(violation) = stuck().find_map(|(rank, ledger)| self.explain_wait(rank, ledger))
        {
            return Some(violation);
        }
        let mut waits: Vec<_> =
            stuck().take(4).map(|(rank, ledger)| describe(rank, ledger)).collect();
        waits.extend(stuck().nth(4).map(|_| format!("and {} more", stuck().count() - 4)));
        Some(Violation::new(Kind::Hang, first, waits.join("; ")))
    }

    /// Why `rank` waits in vain, if it is not just for another that waits.
    fn explain_wait(&self, rank: Rank, ledger: &Ledger) -> Option<Violation> {
        let is_sent = |id: &MessageId| self.ledgers[id.from as usize].with(id.to).sent > id.number;
        let next_from = |from| MessageId { from, to: rank.0, number: ledger.with(from).received };
        let id = match ledger.doing {
            Doing::Receiving(id) => Some(id).filter(is_sent)?,
            Doing::ReceivingFromAny => {
                self.survivors().map(|(from, _)| next_from(from.0)).find(is_sent)?
            }
            Doing::AwaitingCompletions => {
                let has_all = |peer: u32| {
                    self.ledgers[peer as usize].with(rank.0).received == ledger.with(peer).begun
                };
                return incomplete(rank, ledger).filter(|found| found.peer.is_some_and(has_all));
            }
            _ => return None,
        };
        let was_spoiled = self.ledgers[id.from as usize].with(id.to).spoiled > 0;
        Some(if was_spoiled && !self.is_reliable {
            Violation::of(id, Kind::Lost, "was sent, and never arrived")
        } else {
            Violation::of(id, Kind::Hang, "was sent, but its receiver goes on waiting")
        })
    }

    fn miscount(&self) -> Option<Violation> {
        let mut pairs = (0..).zip(self.ledgers).flat_map(|(from, sender)| {
            self.survivors().map(move |(Rank(to), receiver)| (from, sender.with(to), to, receiver))
        });
        pairs.find_map(|(from, out, to, receiver)| {
            let received = receiver.with(from).received;
            let id = |number| MessageId { from, to, number };
            // A victim's ledger stops short, and the reliable layer's copies die with it, as
            // may what is on its way to another machine.
            let is_victim = self.plan.kill == Some(Rank(from));
            let needs_flush = self.is_reliable || self.plan.machines > Some(1);
            let may_lose = is_victim && (needs_flush || !self.plan.faults.is_empty());
            if received < out.sent && !may_lose {
                Some(Violation::of(id(received), Kind::Lost, "was sent, and never arrived"))
            } else if received > out.begun && !is_victim {
                Some(Violation::of(id(out.begun), Kind::Duplicate, "arrived, but was never sent"))
            } else {
                None
            }
        })
    }

    fn leak(&self) -> Option<Violation> {
        self.survivors().find_map(|(rank, ledger)| {
            let text =
                format!("{} of rank {rank}'s fragments and loans never came back", ledger.leaked);
            let leak = (ledger.leaked > 0).then(|| Violation::new(Kind::Leak, rank, text));
            incomplete(rank, ledger).or(leak)
        })
    }
}

fn incomplete(rank: Rank, ledger: &Ledger) -> Option<Violation> {
    let (&peer, with) = ledger.accounts.iter().find(|(_, with)| with.started != with.completed)?;
    let (started, completed) = (with.started, with.completed);
    let text =
        format!("rank {rank} started {started} sends to rank {peer}, and {completed} completed");
    Some(Violation::new(Kind::Completion, rank, text).with_peer(Rank(peer)))
}

fn describe(rank: Rank, ledger: &Ledger) -> String {
    let what = match ledger.doing {
        Doing::Joining => "for the job to start".to_owned(),
        Doing::Playing => "in the scenario".to_owned(),
        Doing::Sending(id) => format!("to send message {} to rank {}", id.number, id.to),
        Doing::Receiving(id) => format!("for message {} from rank {}", id.number, id.from),
        Doing::ReceivingFromAny => "for a message from any rank".to_owned(),
        Doing::AwaitingCompletions => "for its sends to complete".to_owned(),
        Doing::Ending | Doing::Done => "for the job to end".to_owned(),
    };
    format!("rank {rank} waits {what}")
}

/// What all ranks of a run, or of many, did together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub(crate) sent: u64,
    pub(crate) delivered: u64,
    pub(crate) bytes: u64,
    pub(crate) results: u64,
    pub(crate) dropped: u64,
    pub(crate) corrupted: u64,
    pub(crate) disturbed: u64,
}

impl Totals {
    pub(crate) fn of(ledgers: &[Ledger]) -> Self {
        let mut totals = Self::default();
        for (rank, ledger) in (0..).zip(ledgers) {
            // A message can be received although its send never returned, or is in no ledger.
            let sent = |(&peer, with): (&u32, &Account)| {
                with.sent + with.received.saturating_sub(ledgers[peer as usize].with(rank).sent)
            };
            totals += Self {
                sent: ledger.accounts.iter().map(sent).sum(),
                delivered: ledger.accounts.values().map(|with| with.received).sum(),
                bytes: ledger.bytes_received,
                results: ledger.results,
                dropped: ledger.dropped,
                corrupted: ledger.corrupted,
                disturbed: ledger.disturbed,
            };
        }
        totals
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.sent += other.sent;
        self.delivered += other.delivered;
        self.bytes += other.bytes;
        self.results += other.results;
        self.dropped += other.dropped;
        self.corrupted += other.corrupted;
        self.disturbed += other.disturbed;
    }
}
