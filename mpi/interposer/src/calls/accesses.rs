//! Puts, gets and accumulates.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::{Access, Event, Step};
use shmlink_judge::signature::{Basic, Signature};

use crate::abi::{self, Address, Datatype, Op, Win};
use crate::buffer::{self, Buffer, Typed};
use crate::claims::{Claims, Use};
use crate::error::Result;
use crate::operation::{self, Plan, empty};
use crate::request::{Sort, When};
use crate::window::{Deferred, Window};
use crate::{fault, kept, site, stores};

/// What an access does with the origin's buffers.
pub struct Uses {
    /// They go to the target.
    sources: Vec<Typed>,
    result: Option<Typed>,
    /// That of an atomic access.
    operator: Option<Op>,
}

impl Uses {
    pub fn put(source: Typed) -> Self {
        Self { sources: vec![source], result: None, operator: None }
    }

    pub fn get(result: Typed) -> Self {
        Self { sources: Vec::new(), result: Some(result), operator: None }
    }

    pub fn update(source: Typed, result: Option<Typed>, operator: Op) -> Self {
        let is_used = operator != abi::NO_OP || result.is_none();
        Self {
            sources: Vec::from_iter(is_used.then_some(source)),
            result,
            operator: Some(operator),
        }
    }

    pub fn swap([new, expected, result]: [Address; 3], datatype: Datatype) -> Self {
        let sources = vec![(new, 1, datatype), (expected, 1, datatype)];
        Self { sources, result: Some((result, 1, datatype)), operator: Some(abi::REPLACE) }
    }

    /// Checks them against the target's data. Gives the claims, and how many bytes move.
    fn claim(&self, remote: &Signature) -> Result<(Claims, u64)> {
        let (mut buffers, mut len_bytes) = (Vec::new(), remote.len_bytes);
        let sources = self.sources.iter().map(|&typed| (typed, Use::Read));
        for (typed, usage) in sources.chain(self.result.map(|typed| (typed, Use::Write))) {
            let buffer = Buffer::checked(typed, abi::COMM_SELF)?;
            let (sent, room) = match usage {
                Use::Read => (&buffer.signature, remote),
                Use::Write => (remote, &buffer.signature),
            };
            if let Some(why) = sent.misfit(room) {
                fault::report(
                    Kind::Mismatch,
                    format!("an access moves {sent} to {room}: {why}"),
                    &[],
                );
            }
            if self.result.is_none() {
                len_bytes = len_bytes.min(sent.len_bytes);
            }
            buffers.push((buffer, usage));
        }
        Ok((Claims::new(&buffers, true), len_bytes))
    }
}

/// `finished` makes the access in the library.
pub fn access(
    win: Win,
    (rank, displacement, count, datatype): (i64, i64, i64, Datatype),
    uses: Uses,
    when: When,
    finished: impl FnOnce() -> Result + Send + 'static,
) -> Result {
    let window = Window::get(win)?;
    let Some(target) = window.group.peer(rank)? else {
        return when.run(Sort::Message, Plan::of(Vec::new));
    };
    buffer::check((Address(0), 0, if count == 0 { abi::BYTE } else { datatype }), abi::COMM_SELF)?;
    let (runs, signature) = buffer::shape(0, (count, datatype))?;
    let (claims, len_bytes) = uses.claim(&signature)?;
    let (id, writes, fetches) =
        (operation::next_id(), !uses.sources.is_empty(), uses.result.is_some());
    let is_atomic = uses.operator.is_some();
    let operator = uses.operator.filter(|it| ![abi::REPLACE, abi::NO_OP].contains(it));
    let operator = operator.and_then(abi::name_of).map(str::to_owned);
    let element = is_atomic.then(|| element_of(&signature));
    let runs =
        if is_atomic || len_bytes == signature.len_bytes { runs } else { head(runs, len_bytes) };
    window.tell(Event::Access(Access {
        id,
        target,
        displacement,
        runs,
        signature,
        writes,
        fetches,
        element,
        operator,
    }));

    let types = uses.sources.iter().chain(&uses.result).map(|typed| typed.2).chain([datatype]);
    let kept = Vec::from_iter(types.map(kept::keep));
    let is_own = target == window.group.me();
    let land = move || {
        let _kept = kept;
        if is_own && writes { stores::exposed(finished) } else { finished() }
    };
    let land: Option<Box<dyn FnOnce() -> Result + Send>> =
        if !is_atomic && writes && window.is_early.load(Ordering::Relaxed) {
            operation::perform(Step::Turn { is_idle: false });
            land().map(|()| None)?
        } else {
            Some(Box::new(land))
        };
    claims.seal();
    window.defer(target, Deferred { site: site::here(), claims, land });
    let When::Start(_) = when else { return Ok(()) };
    let window = Arc::clone(&window);
    let deliver = move |_| {
        window.land(Some(target))?;
        window.tell(Event::Finish(id));
        Ok(empty())
    };
    when.run(Sort::Message, Plan { deliver: Box::new(deliver), ..Plan::of(|| vec![Step::Nothing]) })
}

/// The elements of a pair are not aligned to its size.
fn element_of(signature: &Signature) -> (Basic, u64) {
    match &*signature.item {
        [(basic, len)] => (Basic::clone(basic), signature.len_bytes / (len * signature.count)),
        runs => {
            (runs.first().map_or("".into(), |(basic, _)| format!("a pair of {basic}").into()), 1)
        }
    }
}

/// The first so many bytes.
fn head(runs: Vec<Range<i64>>, len_bytes: u64) -> Vec<Range<i64>> {
    let mut left = len_bytes as i64;
    let cut = |run: Range<i64>| {
        let len = left.min(run.end - run.start);
        left -= len;
        (len > 0).then_some(run.start..run.start + len)
    };
    runs.into_iter().map_while(cut).collect()
}
