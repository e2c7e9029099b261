//! The public form of each operation, written once for every front end.
//!
//! A front end has a method `caller`, and says how its calls take `self`, whether they are `async`,
//! which macro runs an operation, and in what type its sends take their bytes. `timed` is `all()` if
//! it has the `try_` and `_timeout` forms, and `any()` if it does not.

mod point_to_point;
mod requests;
mod whole;

pub(crate) use point_to_point::{point_to_point_calls, receive, send};
pub(crate) use requests::request_calls;
pub(crate) use whole::endpoint_calls;

/// The calls that name ranks, and so can be made in any communicator.
macro_rules! message_calls {
    (
        self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta,
        bytes: $(<$a:lifetime>)? ($bytes:ty)
    ) => {
        crate::endpoint::calls::point_to_point_calls! {
            self: [&$($mut)?], [$($async)?], $run, timed: $timed, bytes: $(<$a>)? ($bytes)
        }
        crate::endpoint::calls::request_calls! {
            self: [&$($mut)?], [$($async)?], $run, timed: $timed
        }
    };
}

pub(crate) use message_calls;
