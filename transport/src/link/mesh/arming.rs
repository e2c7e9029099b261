//! Asking to be rung: for idle links, and for all of them before a sleep.

use std::time::Duration;

use super::Mesh;
use crate::platform::{Host, Instant, Note, Site};

/// So few links are cheaper to poll than to park.
const NEVER_PARKED: usize = 4;
/// How soon a sleeper asks again for what the system has refused.
const RETRY_PERIOD: Duration = Duration::from_millis(10);

impl<H: Host> Mesh<H> {
    pub(super) fn park_idle_links(&mut self) {
        if self.by_key.len() <= NEVER_PARKED || self.hot.len() == 1 {
            return;
        }
        let mut parked = Vec::new();
        self.hot.retain(|&peer| {
            let entry = self.entries.get_mut(peer).expect("hot links exist");
            entry.is_hot = std::mem::take(&mut entry.was_used) || entry.link.owes_completions();
            if !entry.is_hot {
                entry.link.reap(&mut self.pool);
                entry.link.arm(entry.is_blocked);
                parked.push(peer);
            }
            entry.is_hot
        });
        if !parked.is_empty() {
            self.host.heavy_fence(Site::NapFence);
        }
        for peer in parked {
            if self.entries.get(peer).is_some_and(|entry| entry.link.has_news()) {
                self.heat(peer);
            } else {
                self.host.note(Note::Parked(peer));
            }
        }
    }

    /// Asks every hot link's peer to ring. The caller then tries once more all that it waits for,
    /// polls included, sleeps until [`alarm`](Self::alarm), and calls [`disarm`](Self::disarm).
    pub fn arm(&mut self) {
        for &peer in &self.hot {
            let entry = self.entries.get_mut(peer).expect("hot links exist");
            entry.link.arm(entry.is_blocked);
        }
        self.host.heavy_fence(Site::NapFence);
        self.pool.shelf.returned().arm();
        self.pool.is_short = false;
        self.may_sleep = true;
    }

    /// When a sleep must end, if no event ends it.
    pub fn alarm(&self) -> Instant {
        if !self.may_sleep || !self.ended.is_empty() || self.pool.shelf.returned().has_woken() {
            return Instant::default();
        }
        let retry =
            if self.pool.is_short { self.host.now() + RETRY_PERIOD } else { Instant::NEVER };
        self.connections.alarm().min(retry).min(self.trim_alarm())
    }

    /// Goes back to polling.
    pub fn disarm(&mut self) {
        for &peer in &self.hot {
            let entry = self.entries.get_mut(peer).expect("hot links exist");
            entry.link.disarm();
            entry.is_blocked = false;
        }
        (self.events_due, self.owes_events) = (self.host.now() + super::EVENT_PERIOD, true);
        self.may_sleep = false;
    }
}
