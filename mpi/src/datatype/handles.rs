//! From handles to datatypes, whether predefined or made by the program.

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use super::cursor::{Cursor, Stripe};
use super::kernels::{self, Kernels};
use super::layout::Layout;
use super::predefined;
use crate::abi;
use crate::args::Number;
use crate::attributes::Attributes;
use crate::error::{Error, Result, error, require};
use crate::sync::{Ref, Registry};
use crate::table::Kind;

/// By their handles' distance from `MPI_DATATYPE_NULL`.
static PREDEFINED: LazyLock<[Option<Box<Datatype>>; 256]> = LazyLock::new(predefine);
/// The sizes of those that have no gaps, or else 0, as it is for all until the first is used.
static BASIC_SIZES: [AtomicU8; 256] = [const { AtomicU8::new(0) }; 256];
static MADE: Registry<Datatype> = Registry::new(Kind::Datatype);

pub struct Datatype {
    pub handle: abi::Datatype,
    pub layout: Arc<Layout>,
    /// All of an item, if that is one stripe, as a vector's is.
    pub(super) stripe: Option<Stripe>,
    pub kernels: Kernels,
    pub contents: Contents,
    pub attributes: Attributes,
    pub is_committed: AtomicBool,
    /// How many [`Pinned`] there are, and [`FREED`] once the program has freed it.
    pins: AtomicUsize,
}

const FREED: usize = 1 << (usize::BITS - 1);

/// A datatype whose handle stays valid even if the program frees it, since an operator will be told it.
pub struct Pinned(Ref<Datatype>);

impl Pinned {
    #[inline]
    pub fn new(of: &Ref<Datatype>) -> Self {
        if !of.is_predefined() {
            of.pins.fetch_add(1, Ordering::Relaxed);
        }
        Self(of.clone())
    }
}

impl Clone for Pinned {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self)
    }
}

impl Deref for Pinned {
    type Target = Ref<Datatype>;

    #[inline]
    fn deref(&self) -> &Ref<Datatype> {
        &self.0
    }
}

impl Drop for Pinned {
    #[inline]
    fn drop(&mut self) {
        if !self.is_predefined() && self.pins.fetch_sub(1, Ordering::Relaxed) == FREED + 1 {
            MADE.remove(self.handle.0);
        }
    }
}

/// The arguments that a datatype was made from.
#[derive(Clone)]
pub struct Contents {
    pub combiner: c_int,
    pub numbers: Vec<Number>,
    pub types: Vec<Ref<Datatype>>,
}

/// It takes no stack, however deeply the types are nested.
impl Drop for Contents {
    fn drop(&mut self) {
        while let Some(old) = self.types.pop() {
            old.into_inner().iter_mut().for_each(|old| self.types.append(&mut old.contents.types));
        }
    }
}

#[cold]
fn unknown(handle: abi::Datatype) -> Error {
    match handle {
        abi::DATATYPE_NULL => error!(ERR_TYPE, "the datatype is MPI_DATATYPE_NULL"),
        _ => error!(ERR_TYPE, "{:#x} is no datatype, or was freed", handle.0),
    }
}

impl Datatype {
    /// The size of a predefined type that has no gaps.
    #[inline(always)]
    pub fn basic_size(handle: abi::Datatype) -> Option<usize> {
        let size = BASIC_SIZES.get(handle.0.wrapping_sub(abi::DATATYPE_NULL.0))?;
        Some(size.load(Ordering::Relaxed).into()).filter(|&size| size > 0)
    }

    #[inline(always)]
    pub fn get(handle: abi::Datatype) -> Result<Ref<Self>> {
        match PREDEFINED.get(handle.0.wrapping_sub(abi::DATATYPE_NULL.0)) {
            Some(Some(predefined)) => Ok(Ref::predefined(predefined)),
            _ => MADE.get(handle.0).ok_or_else(|| unknown(handle)),
        }
    }

    /// Answers a question that any thread may ask.
    pub fn inspect<T>(handle: abi::Datatype, ask: impl FnOnce(&Layout) -> T) -> Result<T> {
        match PREDEFINED.get(handle.0.wrapping_sub(abi::DATATYPE_NULL.0)) {
            Some(Some(predefined)) => Ok(ask(&predefined.layout)),
            _ => MADE.inspect(handle.0, |it| ask(&it.layout)).ok_or_else(|| unknown(handle)),
        }
    }

    #[inline(always)]
    pub fn committed(handle: abi::Datatype) -> Result<Ref<Self>> {
        let datatype = Self::get(handle)?;
        let is_committed = datatype.is_committed.load(Ordering::Relaxed);
        require!(is_committed, ERR_TYPE, "the datatype has not been committed");
        Ok(datatype)
    }

    pub fn create(layout: Arc<Layout>, contents: Contents) -> Result<abi::Datatype> {
        Self::create_with(layout, contents, |_| Ok(()))
    }

    /// Lets `amend` change the new type, which has its handle by then.
    pub fn create_with(
        layout: Arc<Layout>,
        contents: Contents,
        amend: impl FnOnce(&mut Self) -> Result,
    ) -> Result<abi::Datatype> {
        let (handle, kernels) = (abi::Datatype(MADE.reserve()?), kernels::none);
        let (attributes, is_committed, pins) = Default::default();
        // A cursor would take a step for each level of any other, and so would a type that is built on it.
        let is_stripe = matches!(layout.parts(), [part] if part.of.is_contiguous(part.len));
        let stripe =
            is_stripe.then(|| Cursor::new(&layout, 0, 1, 0).next_stripe(layout.size)).flatten();
        let mut new =
            Self { handle, layout, stripe, kernels, contents, attributes, is_committed, pins };
        amend(&mut new).inspect_err(|_| MADE.remove(handle.0))?;
        MADE.set(handle.0, new);
        Ok(handle)
    }

    /// Whether it is predefined, with or without a name, so that the program cannot free it.
    pub fn is_permanent(&self) -> bool {
        use abi::*;
        let combiners =
            [COMBINER_NAMED, COMBINER_F90_INTEGER, COMBINER_F90_REAL, COMBINER_F90_COMPLEX];
        combiners.contains(&self.contents.combiner)
    }

    pub fn free_handle(&self) -> Result {
        match self.pins.fetch_or(FREED, Ordering::Relaxed) {
            0 => MADE.remove(self.handle.0),
            pins => require!(pins < FREED, ERR_TYPE, "the datatype was freed"),
        }
        Ok(())
    }
}

fn predefine() -> [Option<Box<Datatype>>; 256] {
    let mut all = [const { None }; 256];
    for predefined::Definition { handle, name, layout, kernels } in predefined::all() {
        let size = if layout.bounds.end == layout.size as isize { layout.size as u8 } else { 0 };
        BASIC_SIZES[handle.0 - abi::DATATYPE_NULL.0].store(size, Ordering::Relaxed);
        let attributes = Attributes::named(&format!("MPI_{name}"));
        let contents = Contents { combiner: abi::COMBINER_NAMED, numbers: vec![], types: vec![] };
        let is_committed = true.into();
        let pins = 0.into();
        let datatype = Datatype {
            handle,
            layout,
            stripe: None,
            kernels,
            contents,
            attributes,
            is_committed,
            pins,
        };
        all[handle.0 - abi::DATATYPE_NULL.0] = Some(Box::new(datatype));
    }
    all
}
