//! The call that this thread is in, and where the program has made it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use shmlink_judge::finding::Site;
use shmlink_judge::protocol::{Report, SiteId};

use crate::error::locked;
use crate::link;
use crate::program::python;
use crate::program::stack::{self, Frame};

/// What is known of a call. The stack is walked only on demand, and only once.
#[derive(Default)]
struct Current {
    function: &'static str,
    site: Option<SiteId>,
    caller: Option<Frame>,
}

thread_local! {
    static CURRENT: RefCell<Current> = RefCell::default();
}

static SITES: LazyLock<Mutex<HashMap<Site, SiteId>>> = LazyLock::new(Mutex::default);
/// By the function and the instruction that calls it, which saves a search for the line.
static IN_CODE: LazyLock<Mutex<HashMap<(&str, u64), SiteId>>> = LazyLock::new(Mutex::default);

/// Lasts as long as a call. Callbacks make calls within calls.
pub struct Within(Current);

impl Within {
    pub fn call(function: &'static str) -> Self {
        Self(CURRENT.replace(Current { function, ..Current::default() }))
    }

    /// For work that an earlier call has put off.
    pub fn earlier(site: SiteId) -> Self {
        Self(CURRENT.replace(Current { function: function(), site: Some(site), caller: None }))
    }

    pub fn is_outermost(&self) -> bool {
        self.0.function.is_empty()
    }
}

impl Drop for Within {
    fn drop(&mut self) {
        CURRENT.set(std::mem::take(&mut self.0));
    }
}

pub fn function() -> &'static str {
    CURRENT.with_borrow(|current| current.function)
}

/// The frame that has made this call.
pub fn caller() -> Option<Frame> {
    CURRENT.with_borrow_mut(|current| {
        current.caller = current.caller.take().or_else(stack::caller);
        current.caller.clone()
    })
}

pub fn here() -> SiteId {
    let site = CURRENT.with_borrow(|current| current.site).unwrap_or_else(find);
    CURRENT.with_borrow_mut(|current| *current.site.insert(site))
}

fn find() -> SiteId {
    let at = |place| number(Site { function: function().to_owned(), place });
    if let Some(place) = python::place() {
        return at(Some(place));
    }
    let Some(Frame { code, .. }) = caller() else { return at(None) };
    *locked(&IN_CODE).entry((function(), code.id())).or_insert_with(|| at(Some(code.place())))
}

/// The judge hears of each site once.
fn number(site: Site) -> SiteId {
    let mut sites = locked(&SITES);
    let next = SiteId(sites.len() as u32);
    *sites.entry(site).or_insert_with_key(|site| {
        link::tell(&Report::Site(site.clone()));
        next
    })
}
