//! The requests by which a client's calls wait for what no single frame brings about.

use crate::Error;
use crate::engine::{Condition, Frames, Holder, RequestId};
use crate::platform::{Host, Wait};

/// The requests, each with what it waits for. Some may have been given up.
pub(super) struct Waits<T>(Vec<(RequestId, T)>);

impl<T> Default for Waits<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Waits<T> {
    /// Makes a request, which the status board shows as `what`.
    pub(super) fn add(
        &mut self,
        frames: &mut Frames<'_, impl Host>,
        what: Wait,
        it: T,
    ) -> RequestId {
        let id = frames.open(Condition::Other(what), Holder::Call);
        self.0.push((id, it));
        id
    }

    /// The inverse of [`add`](Self::add).
    pub(super) fn remove(&mut self, frames: &mut Frames<'_, impl Host>, id: RequestId) {
        self.0.retain(|wait| wait.0 != id);
        frames.discard(id);
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(RequestId, T)> {
        self.0.iter()
    }

    /// Ends those for which `test` holds, or fails.
    pub(super) fn test<H: Host>(
        &mut self,
        frames: &mut Frames<'_, H>,
        mut test: impl FnMut(&mut Frames<'_, H>, &mut T) -> Result<bool, Error>,
    ) {
        self.0.retain_mut(|(id, awaited)| {
            if frames.has_ended(*id) {
                return false;
            }
            let outcome = test(frames, awaited);
            let goes_on = outcome == Ok(false);
            if !goes_on {
                frames.end(*id, outcome.map(drop));
            }
            goes_on
        });
    }
}
