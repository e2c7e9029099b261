//! Reduction operators, the standard's and the program's, on packed items.
#![allow(unsafe_code)]

use std::ffi::c_int;

use crate::abi;
use crate::datatype::{Data, Datatype, Kernel, Pinned};
use crate::error::{Result, error, require};
use crate::sync::{Ref, Serial, lock};
use crate::table::{Kind, Table};

static MADE: Serial<Table<UserOperator>> = Serial::new(Table::new(Kind::Operator));

const PREDEFINED: [abi::Op; 14] = {
    use abi::*;
    [SUM, MIN, MAX, PROD, BAND, BOR, BXOR, LAND, LOR, LXOR, MINLOC, MAXLOC, REPLACE, NO_OP]
};

#[derive(Clone, Copy)]
pub enum Function {
    Int(abi::UserFunction<c_int>),
    Large(abi::UserFunction<i64>),
}

/// Every reduction keeps the order of the ranks, so only `MPI_Op_commutative` asks whether it commutes.
#[derive(Clone, Copy)]
pub struct UserOperator {
    pub function: Function,
    pub commutes: bool,
}

impl UserOperator {
    pub fn create(self) -> Result<abi::Op> {
        MADE.with(|made| made.insert(self)).map(abi::Op)
    }

    /// `None` for a predefined one.
    pub fn get(op: abi::Op) -> Result<Option<Self>> {
        let made = MADE.with(|made| made.get(op.0).copied());
        require!(made.is_some() || PREDEFINED.contains(&op), ERR_OP, "{:#x} is no operator", op.0);
        Ok(made)
    }

    pub fn free(op: abi::Op) -> Result {
        require!(Self::get(op)?.is_some(), ERR_OP, "a predefined operator cannot be freed");
        MADE.with(|made| made.remove(op.0));
        Ok(())
    }
}

/// An operator for one datatype.
#[derive(Clone)]
pub enum Reduction {
    /// For items of so many bytes.
    Predefined(Kernel, usize),
    User(Function, Pinned),
}

impl Reduction {
    #[inline(always)]
    pub fn new(op: abi::Op, of: &Ref<Datatype>) -> Result<Self> {
        match (of.kernels)(op) {
            Some(kernel) => Ok(Self::Predefined(kernel, of.layout.size)),
            None => Ok(Self::User(Function::of(op, of)?, Pinned::new(of))),
        }
    }

    /// Combines the items of lower ranks into as many of higher ranks.
    #[inline]
    pub fn apply(&self, lower: &[u8], upper: &mut [u8]) {
        match self {
            Self::Predefined(kernel, _) => kernel(lower, upper, false),
            Self::User(..) if upper.is_empty() => {}
            Self::User(function, of) => {
                let most = of.layout.size.saturating_mul(c_int::MAX as usize);
                for (lower, upper) in lower.chunks(most).zip(upper.chunks_mut(most)) {
                    function.apply(of, lower, upper);
                }
            }
        }
    }
}

impl shmlink::Operator<u8> for Reduction {
    #[inline]
    fn combine(&mut self, ours: &mut [u8], theirs: &mut [u8], is_ours_left: bool) {
        if !self.try_combine(ours, theirs, is_ours_left) {
            self.apply(ours, theirs);
            ours.copy_from_slice(theirs);
        }
    }

    #[inline]
    fn try_combine(&mut self, ours: &mut [u8], theirs: &[u8], is_ours_left: bool) -> bool {
        match self {
            Self::Predefined(kernel, _) => kernel(theirs, ours, is_ours_left),
            Self::User(..) if is_ours_left => return false,
            Self::User(..) => self.apply(theirs, ours),
        }
        true
    }

    fn is_predefined(&self) -> bool {
        matches!(self, Self::Predefined(..))
    }

    #[inline]
    fn unit(&self) -> usize {
        match self {
            Self::Predefined(_, size) => *size.max(&1),
            Self::User(_, of) => of.layout.size.max(1),
        }
    }
}

impl Function {
    #[inline(never)]
    fn of(op: abi::Op, datatype: &Ref<Datatype>) -> Result<Self> {
        UserOperator::get(op)?.map(|user| user.function).ok_or_else(|| {
            let name = String::from_utf8_lossy(&lock(&datatype.attributes.name)).into_owned();
            let name = if datatype.is_predefined() { &name } else { "a derived datatype" };
            error!(ERR_OP, "this predefined operator does not apply to {name}")
        })
    }

    /// The program's function expects items in their own layout, and aligned.
    fn apply(self, of: &Ref<Datatype>, lower: &[u8], upper: &mut [u8]) {
        let (layout, count) = (&of.layout, upper.len() / of.layout.size);
        let base = |start: *const u8| start.wrapping_offset(-layout.true_bounds.start).cast_mut();
        let bases = [base(lower.as_ptr()), base(upper.as_mut_ptr())];
        let footprint = layout.footprint();
        let is_aligned = bases.iter().all(|base| base.addr() % layout.align == 0);
        if layout.is_contiguous(count) && footprint == layout.true_bounds && is_aligned {
            // SAFETY: the items are the two slices.
            return unsafe { self.call(bases, count, of.handle) };
        }
        let last = (count as isize - 1) * layout.extent();
        let first = (footprint.start + last.min(0)).div_euclid(16) * 16;
        let len = (footprint.end + last.max(0) - first) as usize;
        let mut rooms = [(); 2].map(|()| vec![0u128; len.div_ceil(16)]);
        let bases = rooms.each_mut().map(|it| it.as_mut_ptr().cast::<u8>().wrapping_offset(-first));
        // SAFETY: each room reaches from the first byte of the items to their last.
        unsafe {
            let [ours, theirs] = bases.map(|base| Data::within(base, count, of.clone()));
            ours.unpack(lower);
            theirs.unpack(upper);
            self.call(bases, count, of.handle);
            theirs.pack(upper);
        }
    }

    /// # Safety
    ///
    /// Both addresses have `count` items of the datatype.
    unsafe fn call(self, [lower, upper]: [*mut u8; 2], count: usize, mut of: abi::Datatype) {
        let (lower, upper) = (lower.cast_const().cast(), upper.cast());
        // SAFETY: that is all that the program's function may assume.
        unsafe {
            match self {
                Self::Int(function) => function(lower, upper, &mut (count as c_int), &mut of),
                Self::Large(function) => function(lower, upper, &mut (count as i64), &mut of),
            }
        }
    }
}
