//! The types of C and C++, as far as MPI's datatypes can be held against them.
#![allow(non_upper_case_globals, reason = "the constants have DWARF's names")]

use std::collections::BTreeMap;
use std::sync::Arc;

use addr2line::gimli::{self, AttributeValue, DwAt, UnitOffset, constants::*};

use super::object::Reader;

/// Types are followed no deeper, so that bad debugging information cannot exhaust the stack.
const MAX_DEPTH: usize = 32;

pub type Unit<'a> = gimli::UnitRef<'a, Reader>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<'a, 'a, Reader>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Default)]
pub struct Type {
    pub size_bytes: Option<u64>,
    form: Form,
}

#[derive(Default)]
enum Form {
    /// It may hold anything, as a union does.
    #[default]
    Opaque,
    /// So may an array of these. One member of a record has no room for a longer number.
    Byte(String),
    Number(Class, String),
    Array(Arc<Type>),
    /// Its members, after their offsets.
    Record(Vec<(u64, Arc<Type>)>),
}

impl Type {
    /// What is at this offset in place of a number of that class and size, if that is certain.
    pub fn other_than(&self, offset: u64, number: (Class, u64)) -> Option<String> {
        match &self.form {
            Form::Opaque | Form::Byte(_) => None,
            Form::Number(_, name) if offset > 0 => Some(format!("the middle of a `{name}`")),
            Form::Number(class, name) => {
                ((*class, self.size_bytes?) != number).then(|| format!("the type `{name}`"))
            }
            Form::Array(item) => item.other_than(offset.checked_rem(item.size_bytes?)?, number),
            Form::Record(members) => {
                let (start, member) = members.iter().rfind(|(start, _)| *start <= offset)?;
                match (offset - start, &member.form) {
                    (0, Form::Byte(name)) if number.1 > 1 => Some(format!("the type `{name}`")),
                    (within, _) if within < member.size_bytes? => member.other_than(within, number),
                    _ => Some("padding".to_owned()),
                }
            }
        }
    }
}

/// The types of one unit of compilation that have been read.
#[derive(Default)]
pub struct Types(BTreeMap<UnitOffset, Arc<Type>>);

impl Types {
    /// The type of a variable.
    pub fn of(&mut self, unit: Unit, variable: &Entry) -> Arc<Type> {
        self.read(unit, variable, 0)
    }

    /// What a variable points to, if it is a pointer.
    pub fn behind(&mut self, unit: Unit, variable: &Entry) -> Option<Arc<Type>> {
        let pointer = bare_type(unit, variable).filter(|it| it.tag() == DW_TAG_pointer_type)?;
        Some(self.read(unit, &pointer, 0))
    }

    fn read(&mut self, unit: Unit, user: &Entry, depth: usize) -> Arc<Type> {
        let Some(entry) = bare_type(unit, user).filter(|_| depth < MAX_DEPTH) else {
            return Arc::default();
        };
        if let Some(known) = self.0.get(&entry.offset()) {
            return Arc::clone(known);
        }
        let read = match entry.tag() {
            DW_TAG_base_type => number(unit, &entry),
            DW_TAG_array_type => self.array(unit, &entry, depth),
            DW_TAG_structure_type | DW_TAG_class_type => self.record(unit, &entry, depth),
            _ => None,
        };
        let opaque = || Type { size_bytes: constant(&entry, DW_AT_byte_size), form: Form::Opaque };
        Arc::clone(self.0.entry(entry.offset()).or_insert(Arc::new(read.unwrap_or_else(opaque))))
    }

    fn array(&mut self, unit: Unit, entry: &Entry, depth: usize) -> Option<Type> {
        let item = self.read(unit, entry, depth + 1);
        let size_bytes =
            children(unit, entry.offset()).iter().try_fold(item.size_bytes?, |size, it| {
                let len = constant(it, DW_AT_upper_bound).and_then(|last| last.checked_add(1));
                size.checked_mul(len.or(constant(it, DW_AT_count)).filter(|&len| len > 0)?)
            });
        Some(Type { size_bytes, form: Form::Array(item) })
    }

    /// `None` if it has bit fields or virtual bases.
    fn record(&mut self, unit: Unit, entry: &Entry, depth: usize) -> Option<Type> {
        let mut members = Vec::new();
        for member in children(unit, entry.offset()) {
            let is_static = value(&member, DW_AT_declaration).is_some();
            if matches!(member.tag(), DW_TAG_member | DW_TAG_inheritance) && !is_static {
                let start = constant(&member, DW_AT_data_member_location)
                    .filter(|_| value(&member, DW_AT_bit_size).is_none())?;
                members.push((start, self.read(unit, &member, depth + 1)));
            }
        }
        // Empty classes share their offsets, and the last member may be an array of any length.
        let is_plain = members.is_sorted_by(|one, next| one.0 < next.0);
        let is_open = |(_, it): &(u64, Arc<Type>)| it.size_bytes.is_none();
        let size_bytes =
            constant(entry, DW_AT_byte_size).filter(|_| !members.last().is_some_and(is_open));
        Some(Type { size_bytes, form: if is_plain { Form::Record(members) } else { Form::Opaque } })
    }
}

fn number(unit: Unit, entry: &Entry) -> Option<Type> {
    let size_bytes = constant(entry, DW_AT_byte_size)?;
    if size_bytes == 1 {
        return Some(Type { size_bytes: Some(1), form: Form::Byte(name(unit, entry)?) });
    }
    let class = match value(entry, DW_AT_encoding)? {
        AttributeValue::Encoding(DW_ATE_signed) => Class::Signed,
        AttributeValue::Encoding(DW_ATE_unsigned) => Class::Unsigned,
        AttributeValue::Encoding(DW_ATE_float) => Class::Float,
        _ => return None,
    };
    Some(Type { size_bytes: Some(size_bytes), form: Form::Number(class, name(unit, entry)?) })
}

/// The type of `user`, without its qualifiers and its other names.
fn bare_type<'a>(unit: Unit<'a>, user: &Entry) -> Option<Entry<'a>> {
    let first = follow(unit, user, DW_AT_type);
    let wrappers = [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type];
    let chain = std::iter::successors(first, |entry| follow(unit, entry, DW_AT_type));
    chain.take(MAX_DEPTH).find(|entry| !wrappers.contains(&entry.tag()))
}

pub fn value(entry: &Entry, name: DwAt) -> Option<AttributeValue<Reader>> {
    entry.attr_value(name).ok()?
}

fn constant(entry: &Entry, name: DwAt) -> Option<u64> {
    value(entry, name)?.udata_value()
}

pub fn name(unit: Unit, entry: &Entry) -> Option<String> {
    Some(unit.attr_string(value(entry, DW_AT_name)?).ok()?.to_string_lossy().into_owned())
}

/// The entry in the same unit that an attribute refers to.
pub fn follow<'a>(unit: Unit<'a>, entry: &Entry, name: DwAt) -> Option<Entry<'a>> {
    let AttributeValue::UnitRef(offset) = value(entry, name)? else { return None };
    unit.unit.entry(offset).ok()
}

pub fn children(unit: Unit<'_>, parent: UnitOffset) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    let Ok(mut cursor) = unit.unit.entries_at_offset(parent) else { return entries };
    if cursor.next_dfs().is_ok() && matches!(cursor.next_dfs(), Ok(Some((1, _)))) {
        entries.extend(cursor.current().cloned());
        while let Ok(Some(sibling)) = cursor.next_sibling() {
            entries.push(sibling.clone());
        }
    }
    entries
}
