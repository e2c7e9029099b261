//! Windows, and the accesses to them that have yet to land.
//!
//! An access lands as late as it may, in the call that completes it. Its origin then has a *turn*,
//! during which all other ranks wait. So the order of accesses is the judge's choice.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use shmlink_judge::finding::Rank;
use shmlink_judge::protocol::{Event, OpId, Report, SiteId, Step};

use crate::abi::{self, Win};
use crate::claims::Claims;
use crate::communicator::Communicator;
use crate::error::{Error, Result, locked};
use crate::site::{self, Within};
use crate::{fault, link, operation, stores};

static KNOWN: Mutex<BTreeMap<Win, Arc<Window>>> = Mutex::new(BTreeMap::new());

/// An access that is not complete at its origin.
pub struct Deferred {
    pub site: SiteId,
    pub claims: Claims,
    /// The library's call, unless that has been made.
    pub land: Option<Box<dyn FnOnce() -> Result + Send>>,
}

pub struct Window {
    /// With the window's own context.
    pub group: Communicator,
    /// Whether puts land at once in this epoch.
    pub is_early: AtomicBool,
    /// The operation that `MPI_Win_post` has started.
    pub exposure: Mutex<Option<OpId>>,
    deferred: Mutex<BTreeMap<Rank, Vec<Deferred>>>,
}

impl Window {
    pub fn register(win: Win, group: Communicator) {
        let (is_early, exposure, deferred) = Default::default();
        locked(&KNOWN).insert(win, Arc::new(Self { group, is_early, exposure, deferred }));
    }

    pub fn get(win: Win) -> Result<Arc<Self>> {
        let unknown = || Error::new(abi::ERR_WIN, format!("{:#x} is no window", win.0));
        locked(&KNOWN).get(&win).cloned().ok_or_else(unknown)
    }

    pub fn forget(win: Win) {
        locked(&KNOWN).remove(&win);
    }

    pub fn tell(&self, event: Event) {
        // Stores and accesses to other ranks have no bearing on each other.
        if !matches!(&event, Event::Access(access) if access.target != self.group.me()) {
            stores::report();
        }
        link::tell(&Report::Window(self.group.context, site::here(), event));
    }

    pub fn defer(&self, target: Rank, access: Deferred) {
        locked(&self.deferred).entry(target).or_default().push(access);
    }

    /// Lands the accesses to `target`, or to any rank, and says whether that took a turn.
    pub fn land(&self, target: Option<Rank>) -> Result<bool> {
        let accesses = match target {
            Some(target) => locked(&self.deferred).remove(&target).unwrap_or_default(),
            None => std::mem::take(&mut *locked(&self.deferred)).into_values().flatten().collect(),
        };
        let needs_turn = accesses.iter().any(|access| access.land.is_some());
        if needs_turn {
            operation::perform(Step::Turn { is_idle: false });
        }
        accesses.iter().for_each(|access| access.claims.unseal());
        for Deferred { site, claims, land } in accesses {
            let _within = Within::earlier(site);
            land.map_or(Ok(()), |land| land()).inspect_err(fault::report_error)?;
            claims.release();
        }
        Ok(needs_turn)
    }
}
