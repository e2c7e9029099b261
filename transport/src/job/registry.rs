//! What an endpoint keeps for its communicators.

use std::collections::BTreeMap;
use std::process::Child;
use std::sync::Arc;

use super::Roster;
use crate::Error;

/// Ties a handle to the endpoint that made it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owner(Arc<()>);

impl Owner {
    #[inline(always)]
    pub(crate) fn check(&self, other: &Self) -> Result<(), Error> {
        if Arc::ptr_eq(&self.0, &other.0) { Ok(()) } else { Err(Self::stranger()) }
    }

    #[cold]
    fn stranger() -> Error {
        Error::InvalidArgument("this was made by another endpoint".to_owned())
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) owner: Owner,
    /// The highest number that this process has agreed on with others. None is used twice.
    pub(crate) last_number: u32,
    /// The contexts in which a collective call has failed, and how.
    pub(crate) broken: BTreeMap<u32, Error>,
    /// The number of the space shared with the job that spawned this one, and that job's ranks.
    pub(crate) parent: Option<(u32, Roster)>,
    /// Processes that this one has started itself, and must reap.
    pub(crate) children: Vec<Child>,
}

impl Registry {
    /// Reaps the children that have ended. The others outlive this process, if they like.
    pub(crate) fn reap(&mut self) {
        self.children.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.reap();
    }
}
