//! The public way to describe a collective call.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::call::{Call, Kind};
use super::op::{Datum, Operator, Typed, Unused, lane_of};
use crate::Rank;
use crate::client::{Purpose, Signature};
use crate::engine::Gapped;

/// One member's part in a collective call: what is to be done, and to which buffers. Nothing happens
/// until it is [run](crate::Endpoint::run), or [started](crate::Scope::start) as a request.
///
/// ```
/// use shmlink::{Collective, Endpoint, Rank, op};
///
/// let mut endpoint = Endpoint::init()?;
/// let (rank, size) = (endpoint.rank().0, endpoint.size());
///
/// let mut residual = [0.5f64];
/// endpoint.run(Collective::all_reduce_in_place(&mut residual, op::Sum))?;
/// assert_eq!(residual, [0.5 * f64::from(size)]);
///
/// let (row, mut ranks) = (endpoint.world().split(&mut endpoint, 0, 0)?, vec![0; size as usize]);
/// endpoint.on(&row).run(Collective::all_gather(&[rank], &mut ranks))?;
/// assert!(ranks.into_iter().eq(0..size));
/// # Ok::<(), shmlink::Error>(())
/// ```
///
/// A buffer with a *part* for each member holds them in order of rank, and they have one length
/// unless the call is [`varying`](Self::varying). A buffer that only the root uses may be empty at
/// the others. Members may differ in whether they call in place.
///
/// A reduction combines the members' values element by element, with the lower ranks' on the left.
/// Its bracketing depends only on the number of members, so a sum of floats has the same bits at
/// every member, at every length and in every run.
#[must_use = "it does nothing until it is run or started"]
pub struct Collective<'a, T = u8, O = Unused> {
    pub(crate) call: Call<'a>,
    pub(crate) kernel: Typed<T, O>,
}

impl<'a, T: Datum, O: Operator<T>> Collective<'a, T, O> {
    #[inline]
    fn new(
        kind: Kind,
        Rank(root): Rank,
        input: Option<&'a [T]>,
        output: &'a mut [T],
        op: O,
    ) -> Self {
        let call = Call {
            kind,
            purpose: Purpose::None,
            root,
            lane: const { (Signature::type_number(lane_of::<T>()), lane_of::<T>().1) },
            value: size_of::<T>(),
            record: size_of::<T>().saturating_mul(op.unit()),
            input: input.map(cast_slice),
            output: cast_slice_mut(output),
            gapped: [None; 2],
            varying: None,
        };
        Self { call, kernel: Typed(op, PhantomData) }
    }

    /// Lets the parts of a gather, a scatter, an all-gather, a reduce-scatter or an all-to-all differ
    /// in length. `ranges` says where each member's part lies in the buffer that has them all, counted
    /// in values. Every member calls this. One that has no such buffer passes no ranges.
    ///
    /// ```
    /// # use shmlink::{Collective, Endpoint, Rank};
    /// # let mut endpoint = Endpoint::init()?;
    /// let mut all = [0u32; 4];
    /// # #[allow(clippy::single_range_in_vec_init)]
    /// endpoint.run(Collective::gather(Rank(0), &[7, 8], &mut all).varying(&[1..3]))?;
    /// assert_eq!(all, [0, 7, 8, 0]);
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    #[inline]
    pub fn varying(mut self, ranges: &'a [Range<usize>]) -> Self {
        self.call.varying = Some((ranges, ranges));
        self
    }

    /// Has the call use bytes with gaps as its input or its output, in place of an empty slice.
    #[doc(hidden)]
    #[inline]
    pub fn with_gaps(
        mut self,
        input: Option<&'a dyn Gapped>,
        output: Option<&'a dyn Gapped>,
    ) -> Self {
        self.call.gapped = [input, output];
        self
    }

    pub(crate) fn part_of(mut self, purpose: Purpose) -> Self {
        self.call.purpose = purpose;
        self
    }
}

/// Writes a call's two constructors.
macro_rules! calls {
    ($(
        $(#[$doc:meta])* $name:ident($($root:ident)?; $($op:ident)?) = $kind:ident,
        $(#[$in_place_doc:meta])* $in_place:ident;
    )*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name($($root: Rank,)? input: &'a [T], output: &'a mut [T] $(, $op: O)?) -> Self {
            Self::new(Kind::$kind, ($($root,)? Rank(0),).0, Some(input), output, ($($op,)? Unused,).0)
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), with one buffer.")]
        $(#[$in_place_doc])*
        #[inline]
        pub fn $in_place($($root: Rank,)? values: &'a mut [T] $(, $op: O)?) -> Self {
            Self::new(Kind::$kind, ($($root,)? Rank(0),).0, None, values, ($($op,)? Unused,).0)
        }
    )*};
}

impl Collective<'static> {
    /// Ends once every member has begun it. Unlike [`Endpoint::barrier`](crate::Endpoint::barrier),
    /// which it does not match, it can be started as a request.
    #[inline]
    pub fn barrier() -> Self {
        Self::new(Kind::Barrier, Rank(0), None, &mut [], Unused)
    }

    /// The same, for [`Endpoint::barrier`](crate::Endpoint::barrier), which outlasts other calls' failures.
    #[inline]
    pub(crate) fn lasting_barrier() -> Self {
        Self::new(Kind::LastingBarrier, Rank(0), None, &mut [], Unused)
    }
}

impl<'a, T: Datum> Collective<'a, T> {
    /// Replaces every member's `values` with those of `root`.
    #[inline]
    pub fn broadcast(root: Rank, values: &'a mut [T]) -> Self {
        Self::new(Kind::Broadcast, root, None, values, Unused)
    }

    calls! {
        /// Each member's `input` becomes its part of the root's `output`.
        gather(root;) = Gather,
        /// The root's has all parts, with its own filled in. Any other member's is its part.
        gather_in_place;
        /// Each member's part of the root's `input` becomes its `output`.
        scatter(root;) = Scatter,
        /// The root's has all parts, and does not change. Any other member's gets its part.
        scatter_in_place;
        /// Each member's `input` becomes its part of every member's `output`.
        all_gather(;) = AllGather,
        /// It has all parts, with this member's filled in.
        all_gather_in_place;
        /// Part *j* of the `input` of member *i* becomes part *i* of the `output` of member *j*.
        all_to_all(;) = AllToAll,
        /// Each part that comes takes the place of the one that goes.
        all_to_all_in_place;
    }

    /// A [`varying`](Self::varying) all-to-all, whose two buffers have ranges of their own.
    pub fn all_to_all_varying(
        input: &'a [T],
        sent: &'a [Range<usize>],
        output: &'a mut [T],
        received: &'a [Range<usize>],
    ) -> Self {
        let mut this = Self::all_to_all(input, output);
        this.call.varying = Some((sent, received));
        this
    }
}

impl<'a, T: Datum, O: Operator<T>> Collective<'a, T, O> {
    calls! {
        /// Reduces the members' `input`s into every member's `output`.
        all_reduce(; op) = AllReduce,
        all_reduce_in_place;
        /// Reduces the members' `input`s into the root's `output`.
        reduce(root; op) = Reduce,
        /// Only the root's changes.
        reduce_in_place;
        /// Reduces the `input`s of ranks 0 to *i* into the `output` of rank *i*.
        scan(; op) = Scan,
        scan_in_place;
        /// Reduces the `input`s of the ranks below *i* into the `output` of rank *i*. That of rank 0
        /// does not change.
        exclusive_scan(; op) = ExclusiveScan,
        exclusive_scan_in_place;
        /// Reduces the members' `input`s, and gives each its part of the result as its `output`.
        reduce_scatter(; op) = ReduceScatter,
        /// The member's part of the result goes to its start.
        reduce_scatter_in_place;
    }
}

impl<T, O> fmt::Debug for Collective<'_, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collective").field("call", &self.call.kind).finish_non_exhaustive()
    }
}
