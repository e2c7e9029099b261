//! The core's notes, as `tracing` events with the target `shmlink`.

use std::panic;

use tracing::{debug, trace, warn};

use crate::platform::Note;

#[inline(always)]
pub(super) fn emit(note: Note) {
    // These come with a message, a lap of a FIFO or a turn of a spin, which is the hot path.
    if !matches!(
        note,
        Note::SingleCopy(_) | Note::FifoWrapped(_) | Note::FifoFull(_) | Note::PoolExhausted
    ) {
        // A subscriber's panic would unwind through the middle of a step, and could free a buffer
        // that a peer is writing to. The panic hook has reported it.
        let _ = panic::catch_unwind(|| emit_rare(note));
    }
}

#[cold]
fn emit_rare(note: Note) {
    const TARGET: &str = "shmlink";
    match note {
        Note::LinkUp(peer) | Note::NetworkLinkUp(peer) => {
            debug!(target: TARGET, peer = peer.0, "link up")
        }
        Note::Gone(peer, cause) if cause.is_clean() => {
            debug!(target: TARGET, peer = peer.0, %cause, "peer gone");
        }
        Note::Gone(peer, cause) => warn!(target: TARGET, peer = peer.0, %cause, "peer gone"),
        Note::CallDeferred(error) => warn!(target: TARGET, %error, "a caller must wait"),
        Note::PoolGrew => debug!(target: TARGET, "fragment pool grew"),
        Note::Announced(peer) => trace!(target: TARGET, peer = peer.0, "message announced"),
        Note::MatchingLate(peer) => trace!(target: TARGET, peer = peer.0, "matching late"),
        Note::OutOfCredit(peer) | Note::HeldUp(peer) => {
            debug!(target: TARGET, peer = peer.0, "held by max_unmatched")
        }
        Note::MessageCutShort(peer) => debug!(target: TARGET, peer = peer.0, "message cut short"),
        Note::SingleCopyFailed(peer) => debug!(target: TARGET, peer = peer.0, "single copy failed"),
        Note::Retransmitted(peer) => debug!(target: TARGET, peer = peer.0, "frame sent again"),
        Note::Sleeping(what) => trace!(target: TARGET, "sleeping, in wait for {what}"),
        other => trace!(target: TARGET, "{other:?}"),
    }
}
