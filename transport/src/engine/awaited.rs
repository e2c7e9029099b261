//! Whom a wait is waiting for, as the status board shows it.

use super::client::Client;
use super::request::{Operation, RequestId};
use super::space::Within;
use super::state::Engine;
use crate::Rank;
use crate::platform::record::{Header, MAX_AWAITED};
use crate::platform::{Awaited, Host, Instant, Notice, Wait};

/// What a call waits for: the end of any of some requests, or else what `what` says.
#[derive(Clone, Copy, Default)]
pub(crate) struct Goal<'a> {
    pub(super) what: Wait,
    pub(super) any_of: &'a [RequestId],
}

impl From<Wait> for Goal<'_> {
    fn from(what: Wait) -> Self {
        Self { what, any_of: &[] }
    }
}

/// A wait's place on the board, which it takes only if it lasts.
#[derive(Default)]
pub(crate) struct Listing {
    pub(super) since: Option<Instant>,
    notice: Option<Notice>,
    /// A simulator knows of the wait for as long as this lives.
    trace: Option<std::sync::Arc<()>>,
}

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Shows a wait until `listing` is dropped, or brings that up to date.
    #[cold]
    pub(crate) fn show(&mut self, goal: Goal<'_>, has_deadline: bool, listing: &mut Listing) {
        // In the middle of a long message, nothing else shows that the wait is getting somewhere.
        self.host().board().set(Header::Activity, self.core.activity());
        if goal.what == Wait::Others {
            return;
        }
        listing.trace = self.host().trace_wait(goal.what);
        listing.notice = listing.notice.take().or_else(|| self.host().board().notice());
        let Some(notice) = &mut listing.notice else { return };
        let since = *listing.since.get_or_insert_with(|| self.core.host.now());
        let (mut what, mut whom) = (goal.what, Awaited::default());
        if goal.any_of.is_empty() {
            self.add_awaited(what, &mut whom);
        }
        // Of very many requests, some are bound to be for ranks that the record has no room for.
        if goal.any_of.len() > 8 * MAX_AWAITED {
            whom.add_anyone(self.is_listening());
        } else {
            goal.any_of
                .iter()
                .for_each(|&id| what = self.add_awaited_by(id, &mut whom).unwrap_or(what));
        }
        notice.show(what, whom, since, has_deadline);
    }

    /// Gives what the request now waits for.
    fn add_awaited_by(&self, id: RequestId, whom: &mut Awaited) -> Option<Wait> {
        let entry = self.core.requests.entries.get(id)?;
        let what = match &entry.operation {
            Operation::Receive(receive) if receive.senders.is_some() => {
                let senders = Within(receive.senders.as_ref());
                let members = (0..senders.count(self.size())).take(MAX_AWAITED + 2);
                let peers = members.filter_map(|member| senders.peer(Rank(member)).ok());
                peers.filter(|&peer| peer != self.rank()).for_each(|peer| whom.add(peer));
                return Some(entry.operation.what());
            }
            // Any work in the background may be that which this request stands for.
            Operation::Background => {
                let waits = self.client_waits().filter(|(_, awaited)| C::is_background(awaited));
                return waits.filter_map(|(id, _)| self.add_awaited_by(id, whom)).last();
            }
            _ => entry.operation.what(),
        };
        self.add_awaited(what, whom);
        Some(what)
    }

    fn add_awaited(&self, what: Wait, whom: &mut Awaited) {
        let mut peers = self.core.peers.iter();
        match what {
            Wait::Link(peer)
            | Wait::Room(peer)
            | Wait::Match(peer)
            | Wait::Reply(peer)
            | Wait::Message(Some(peer), _)
            | Wait::Barrier(peer)
            | Wait::Answer(peer) => whom.add(peer),
            Wait::Message(None, _) | Wait::Callback => whom.add_anyone(self.is_listening()),
            Wait::Cell => whom.add_anyone(false),
            // A send that has yet to go may hold a loan too.
            Wait::Loan if peers.any(|(_, it)| it.outbound.has_unsent()) => whom.add_anyone(false),
            Wait::Loan => whom.add_holders_of_loans(),
            Wait::Flush => {
                peers.filter(|(_, it)| it.outbound.has_unsent()).for_each(|it| whom.add(it.0));
            }
            Wait::Join => whom.add_anyone(true),
            Wait::Time | Wait::Others => {}
        }
    }
}
