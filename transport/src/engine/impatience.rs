//! A send that has shown its address would wait for a matching receive. So once a call has waited for
//! it for `single_copy_wait`, or would go to sleep, it goes in parts like any shorter one.

use super::core::Core;
use super::credit::Cost;
use super::request::{RequestId, SendStage};
use crate::layout::Kind;
use crate::platform::{Host, Instant};
use crate::route::Routes;

/// The long sends that calls wait for. Each has its peer's count of pulls, and when that last changed.
#[derive(Default)]
pub(super) struct Impatience(Vec<(RequestId, Option<(u64, Instant)>)>);

impl Impatience {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A call waits for this request.
    pub(super) fn add(&mut self, core: &mut Core<impl Host>, id: RequestId) {
        if let Some(send) = core.requests.send(id)
            && send.source.len() as u64 >= core.settings.single_copy_min
            && !std::mem::replace(&mut send.is_awaited, true)
        {
            self.0.push((id, None));
            // Whoever sleeps for all must time it.
            core.frames += 1;
        }
    }

    pub(super) fn run<H: Host>(&mut self, core: &mut Core<H>, routes: &mut Routes<H>) {
        let (now, is_last_look) = (core.host.now(), core.is_last_look());
        self.0.retain_mut(|(id, seen)| {
            let Some(send) = core.requests.send(*id) else { return false };
            if send.stage != SendStage::Announced || send.shown.is_none() || send.is_cancelling {
                return send.stage == SendStage::Queued;
            }
            let (rank, cost) = (send.to.peer, Cost::of(send.source.len()));
            let outbound = &mut core.peers.meet(rank).outbound;
            seen.take_if(|&mut (pulls, _)| pulls != outbound.pulls);
            let waited = now - seen.get_or_insert((outbound.pulls, now)).1;
            // A receiver that is pulling another will soon come to this one.
            if outbound.pulls % 2 == 1 || waited < core.settings.single_copy_wait && !is_last_look {
                return true;
            }
            if !outbound.credit.covers(cost) {
                outbound.tell_of(Kind::BLOCKED, *id);
            } else if core.recall(routes, *id) {
                let send = core.requests.send(*id).expect("it was just there");
                core.peers.meet(rank).outbound.release(*id, send);
            } else {
                return true;
            }
            core.peers.mark_busy(rank);
            false
        });
    }
}
