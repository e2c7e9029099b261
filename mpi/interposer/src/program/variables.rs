//! The variables of C and C++ that stay in one place, from their debugging information.
//!
//! Fortran's are left out, since its programs may run from one variable into the next.
#![allow(non_upper_case_globals, reason = "the constants have DWARF's names")]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use addr2line::gimli::{AttributeValue, DwAt, Operation, Reader as _, UnitOffset, constants::*};

use super::object::{Code, DebugInfo, Reader};
use super::stack::Frame;
use super::types::{Entry, Type, Types, Unit, children, follow, name, value};
use crate::error::locked;

/// How deeply blocks and inlined functions are followed.
const MAX_DEPTH: usize = 64;

/// By the instruction.
static SCOPES: Mutex<BTreeMap<u64, Arc<Scope>>> = Mutex::new(BTreeMap::new());
/// By the bias of the object, and the offset of the unit.
static UNITS: Mutex<BTreeMap<(u64, usize), Known>> = Mutex::new(BTreeMap::new());

/// The types that have been read of a unit, and its variables that are outside any function.
type Known = (Types, Arc<[Variable]>);

pub struct Variable {
    pub name: String,
    pub own_type: Arc<Type>,
    /// What it points to, if it is a pointer.
    pub pointee: Option<Arc<Type>>,
    /// Variables of different blocks may share their memory.
    pub is_in_scope: bool,
    home: Home,
}

enum Home {
    /// So far from the canonical frame address.
    Frame(i64),
    /// As the object's file counts addresses.
    Object(u64),
}

/// The variables of one function and its source file, as seen from one instruction.
#[derive(Default)]
pub struct Scope {
    locals: Vec<Variable>,
    globals: Arc<[Variable]>,
}

impl Scope {
    pub fn of(code: Code) -> Arc<Self> {
        let read = || code.with_debug_info(|info| Self::read(info, code)).unwrap_or_default();
        Arc::clone(locked(&SCOPES).entry(code.id()).or_insert_with(|| Arc::new(read())))
    }

    /// Each with its address. `frame` is at this scope's instruction.
    pub fn variables(&self, frame: &Frame) -> impl Iterator<Item = (u64, &Variable)> {
        self.locals.iter().chain(&*self.globals).map(|variable| match variable.home {
            Home::Frame(offset) => (frame.memory.end.wrapping_add_signed(offset), variable),
            Home::Object(address) => (frame.code.bias().wrapping_add(address), variable),
        })
    }

    fn read(info: &DebugInfo, code: Code) -> Option<Self> {
        let unit = info.find_dwarf_and_unit(code.address).skip_all_loads()?;
        let root = unit.unit.entries().next_dfs().ok()??.1.clone();
        let producer = unit.attr_string(value(&root, DW_AT_producer)?).ok()?;
        if !producer.starts_with(b"GNU C") {
            return None;
        }
        // The last of these frames is the function into which the others are inlined.
        let mut frames = info.find_frames(code.address).skip_all_loads().ok()?;
        let function = std::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?;
        let base = only_operation(unit, &unit.unit.entry(function).ok()?, DW_AT_frame_base);

        let mut units = locked(&UNITS);
        let key = (code.bias(), unit.header.offset().as_debug_info_offset()?.0);
        let (types, globals) = units.entry(key).or_insert_with(|| {
            let mut types = Types::default();
            let entries = children(unit, root.offset());
            let globals = entries.iter().filter_map(|it| variable(unit, it, &mut types, true));
            let globals = globals.collect();
            (types, globals)
        });
        let mut walk = Walk { unit, types, address: code.address, found: Vec::new() };
        if base == Some(Operation::CallFrameCFA) {
            walk.block(function, true, 0);
        }
        Some(Self { locals: walk.found, globals: Arc::clone(globals) })
    }
}

/// Collects the variables of a function.
struct Walk<'a> {
    unit: Unit<'a>,
    types: &'a mut Types,
    address: u64,
    found: Vec<Variable>,
}

impl Walk<'_> {
    fn block(&mut self, block: UnitOffset, is_in_scope: bool, depth: usize) {
        for entry in children(self.unit, block) {
            let is_block = matches!(entry.tag(), DW_TAG_lexical_block | DW_TAG_inlined_subroutine);
            if is_block && depth < MAX_DEPTH {
                self.block(entry.offset(), is_in_scope && self.is_within(&entry), depth + 1);
            }
            self.found.extend(variable(self.unit, &entry, self.types, is_in_scope));
        }
    }

    fn is_within(&self, block: &Entry) -> bool {
        self.unit.die_ranges(block).is_ok_and(|mut ranges| {
            std::iter::from_fn(|| ranges.next().ok()?)
                .any(|range| (range.begin..range.end).contains(&self.address))
        })
    }
}

fn variable(unit: Unit, entry: &Entry, types: &mut Types, is_in_scope: bool) -> Option<Variable> {
    if !matches!(entry.tag(), DW_TAG_variable | DW_TAG_formal_parameter) {
        return None;
    }
    let home = match only_operation(unit, entry, DW_AT_location)? {
        Operation::FrameOffset { offset } => Home::Frame(offset),
        // The linker gives 0 to a variable that it has dropped.
        Operation::Address { address: address @ 1.. } => Home::Object(address),
        _ => return None,
    };
    let origin = follow(unit, entry, DW_AT_abstract_origin);
    let origin = origin.or_else(|| follow(unit, entry, DW_AT_specification));
    let having = |name| origin.as_ref().filter(|_| value(entry, name).is_none()).unwrap_or(entry);
    Some(Variable {
        name: name(unit, having(DW_AT_name))?,
        own_type: types.of(unit, having(DW_AT_type)),
        pointee: types.behind(unit, having(DW_AT_type)),
        is_in_scope,
        home,
    })
}

fn only_operation(unit: Unit, entry: &Entry, name: DwAt) -> Option<Operation<Reader>> {
    let AttributeValue::Exprloc(mut expression) = value(entry, name)? else { return None };
    Operation::parse(&mut expression.0, unit.encoding()).ok().filter(|_| expression.0.is_empty())
}
