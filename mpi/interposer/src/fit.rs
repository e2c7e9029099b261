//! Whether a buffer fits the variable or the block of the heap that it is in, by its size and by the
//! types of its numbers.
//!
//! Only debugging information tells of variables. Whatever is not certain passes.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::sync::Mutex;

use shmlink_judge::finding::{Kind, Place};

use crate::abi::{Address, Ptr};
use crate::error::locked;
use crate::layout::Layout;
use crate::program::heap;
use crate::program::object::Code;
use crate::program::stack::{self, Frame};
use crate::program::types::Type;
use crate::program::variables::{Scope, Variable};
use crate::{fault, site};

/// So many buffers are remembered, and then all are forgotten.
const MAX_SEEN: usize = 1 << 16;
/// The types are compared for so many items of a buffer.
const MAX_ITEMS: i64 = 4;

/// The instruction, the address, the count and the layout of the buffers that have passed.
static SEEN: Mutex<BTreeSet<(u64, usize, i64, u64)>> = Mutex::new(BTreeSet::new());

struct Items<'a> {
    address: u64,
    count: i64,
    layout: &'a Layout,
}

pub fn check(Address(address): Address, count: i64, layout: &Layout) {
    let Some(caller) = site::caller().filter(|_| count > 0 && layout.size > 0) else { return };
    let items = Items { address: address as u64, count, layout };
    let overflow = |block| items.overflow(block, "a block on the heap");
    if let Some((kind, text)) = heap::block_of(items.first()).and_then(overflow) {
        fault::report(kind, text, &[]);
    }
    let mut seen = locked(&SEEN);
    if seen.len() == MAX_SEEN {
        seen.clear();
    }
    if !seen.insert((caller.code.id(), address, count, layout.serial)) {
        return;
    }
    drop(seen);
    let owner = stack::owner(items.first());
    let fault = items.against_variables(owner.as_ref().unwrap_or(&caller));
    if let Some((kind, text)) = fault.or_else(|| items.against_pointers(&caller)) {
        fault::report(kind, text, &[]);
    }
}

impl Items<'_> {
    /// The address of the lowest byte of the first item.
    fn first(&self) -> u64 {
        self.address.wrapping_add_signed(self.layout.span.start)
    }

    /// An optimiser may blur the scopes, so every variable that ever has this address must object.
    fn against_variables(&self, frame: &Frame) -> Option<(Kind, String)> {
        let (scope, mut fault) = (Scope::of(frame.code), None);
        for (start, variable) in scope.variables(frame) {
            let Some(size) = variable.own_type.size_bytes else { continue };
            if self.first().wrapping_sub(start) < size {
                let objection = self.objection(variable, start, size)?;
                fault = fault.or(variable.is_in_scope.then_some(objection));
            }
        }
        fault
    }

    fn objection(&self, variable: &Variable, start: u64, size: u64) -> Option<(Kind, String)> {
        let subject = format!("`{}`", variable.name);
        self.overflow(start..start.saturating_add(size), &subject)
            .or_else(|| self.wrong_type(&variable.own_type, start, &subject))
    }

    /// The `memory` has the first item's lowest byte in it.
    fn overflow(&self, memory: Range<u64>, subject: &str) -> Option<(Kind, String)> {
        let Layout { span, extent, is_regular, .. } = self.layout;
        let (offset, size) = (self.first() - memory.start, memory.end - memory.start);
        let len = (self.count - 1).saturating_mul(*extent).saturating_add(span.end - span.start);
        (*is_regular && *extent >= 0 && len as u64 > size - offset).then(|| {
            let end = offset + len as u64;
            let text =
                format!("a buffer takes bytes {offset}..{end} of {subject}, which has {size}");
            (Kind::Buffer, text)
        })
    }

    /// The heap has no types, but a pointer that is given without a cast says what is meant.
    fn against_pointers(&self, caller: &Frame) -> Option<(Kind, String)> {
        let scope = Scope::of(caller.code);
        let mut variables = scope.variables(caller).filter(|(_, it)| it.is_in_scope);
        let named = |(home, variable): (u64, &Variable)| {
            let pointee = variable.pointee.as_ref()?;
            let value = Ptr::<usize>::new(Address(home as usize)).get().ok()?;
            let subject =
                (value as u64 == self.address).then(|| format!("`*{}`", variable.name))?;
            let objection = self.wrong_type(pointee, self.address, &subject)?;
            is_argument(&variable.name, caller.code).then_some(objection)
        };
        variables.find_map(named)
    }

    /// Looks at the numbers that lie within a value of this type at `start`.
    fn wrong_type(&self, of: &Type, start: u64, subject: &str) -> Option<(Kind, String)> {
        let items = (0..self.count.min(MAX_ITEMS)).map(|at| at.wrapping_mul(self.layout.extent));
        let mut numbers =
            items.flat_map(|item| self.layout.numbers.iter().map(move |it| (item, it)));
        let text = numbers.find_map(|(item, number)| {
            let address = self.address.wrapping_add_signed(item.wrapping_add(number.offset));
            let offset =
                Some(address.wrapping_sub(start)).filter(|&it| Some(it) < of.size_bytes)?;
            let other = of.other_than(offset, (number.class, number.size_bytes))?;
            Some(format!(
                "{subject} has {other} at byte {offset}, where the call has {}",
                number.name
            ))
        })?;
        Some((Kind::Mismatch, text))
    }
}

/// Whether the source of the call at `code` has just this name for one of its arguments.
fn is_argument(name: &str, code: Code) -> bool {
    let Place::Source { file, line } = code.place() else { return false };
    let source = fs::read(file).unwrap_or_default();
    let lines = source.split(|&byte| byte == b'\n').skip((line as usize).saturating_sub(1));
    let statement = lines.flatten().copied().take_while(|&byte| byte != b';');
    let statement = String::from_utf8_lossy(&Vec::from_iter(statement)).into_owned();
    let mut arguments = statement.split_once(site::function()).map_or("", |it| it.1).split(',');
    arguments.any(|it| it.trim().trim_start_matches('(').trim_start() == name)
}
