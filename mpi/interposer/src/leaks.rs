//! The objects that the program has made, and not yet freed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::{Report, SiteId};

use crate::abi::{Handle, Ptr};
use crate::error::{Result, locked};
use crate::{link, site};

/// How many places a finding names.
const MAX_NAMED: usize = 8;

/// By noun and handle.
static ALIVE: Mutex<BTreeMap<(&str, usize), SiteId>> = Mutex::new(BTreeMap::new());

pub fn making<H: Handle>(out: Ptr<H>, call: impl FnOnce() -> Result) -> Result {
    call()?;
    let handle = out.get()?;
    if !handle.is_predefined() && !link::is_ignored(Kind::Leak) {
        let site = site::here();
        locked(&ALIVE).insert((H::NOUN, handle.bits()), site);
    }
    Ok(())
}

pub fn freeing<H: Handle>(handle: Ptr<H>, call: impl FnOnce() -> Result) -> Result {
    let handle = handle.get();
    call()?;
    locked(&ALIVE).remove(&(H::NOUN, handle?.bits()));
    Ok(())
}

pub fn report() {
    let mut counts = BTreeMap::<_, usize>::new();
    for (&(noun, _), &site) in locked(&ALIVE).iter() {
        *counts.entry((site, noun)).or_default() += 1;
    }
    let part = |(&(site, noun), &count): (&(SiteId, &str), &usize)| {
        (format!("never frees {count} {noun}{} from", if count == 1 { "" } else { "s" }), site)
    };
    if !counts.is_empty() {
        let parts = counts.iter().take(MAX_NAMED).map(part).collect();
        link::tell(&Report::Fault(
            Kind::Leak,
            "objects are left at MPI_Finalize".to_owned(),
            parts,
        ));
    }
}
