//! The public form of each operation, written once for every front end.
//!
//! A front end has a method `caller`, and says how its calls take `self`, whether they are `async`,
//! which macro runs an operation, and in what type its sends take their bytes. `timed` is `all()` if
//! it has the `try_` and `_timeout` forms, and `any()` if it does not.

mod point_to_point;
mod requests;
mod whole;

/// Defines calls that wait. Each body is given the front end's `caller` and a `deadline`, and so also serves
/// the forms that follow it: one with a `timeout`, and one that acts `now`. Their text lists their errors.
macro_rules! waiting_calls {
    ($front:tt timed: $timed:meta, |$caller:ident, $deadline:ident| $(
        $(#[$doc:meta])*
        fn $name:ident $(<$generic:tt $(: $bound:path)?>)? ($($arguments:tt)*) -> $output:ty $body:block
        $(or $form:ident: $variant:ident, $errors:literal;)*
    )*) => {$(
        crate::endpoint::waiting_calls! {
            @forms [$(#[$doc])*] $name, [$($form [#[cfg($timed)]] $variant $errors)*]
            ($front [$($generic $(: $bound)?)?] ($($arguments)*) $output, |$caller, $deadline| $body)
        }
    )*};
    (@forms $docs:tt $name:ident, [$($form:ident $cfg:tt $variant:ident $errors:literal)*] $call:tt) => {
        crate::endpoint::waiting_calls!(@as $docs $name () Deadline::Never, $call);
        $(crate::endpoint::waiting_calls!(@$form $cfg $name $variant $errors $call);)*
    };
    (@timeout [$($cfg:tt)*] $name:ident $variant:ident $errors:literal $call:tt) => {
        crate::endpoint::waiting_calls!(@as [
            #[doc = concat!("Like [`Self::", stringify!($name), "`], but waits for at most `timeout`, which may be zero.")]
            #[doc = concat!("\n# Errors\n\n", $errors)] $($cfg)*
        ] $variant (timeout: Duration) Deadline::After(timeout), $call);
    };
    (@now [$($cfg:tt)*] $name:ident $variant:ident $errors:literal $call:tt) => {
        crate::endpoint::waiting_calls!(@as [
            #[doc = concat!("Like [`Self::", stringify!($name), "`], but never waits.")]
            #[doc = concat!("\n# Errors\n\n", $errors)] $($cfg)*
        ] $variant () Deadline::Now, $call);
    };
    (@as [$($attributes:tt)*] $name:ident ($($extra:tt)*) $by:expr, (
        [[$($mut:ident)?] [$($async:ident)?] $run:ident] [$($generics:tt)*]
        ($($argument:ident: $type:ty),* $(,)?) $output:ty, |$caller:ident, $deadline:ident| $body:block
    )) => {
        $($attributes)*
        #[inline]
        pub $($async)? fn $name<$($generics)*>(&$($mut)? self, $($argument: $type,)* $($extra)*) -> $output {
            $run!(@begin);
            let (mut $caller, $deadline) = (self.caller(), $by);
            $body
        }
    };
}

pub(crate) use point_to_point::point_to_point_calls;
pub(crate) use requests::request_calls;
pub(crate) use waiting_calls;
pub(crate) use whole::endpoint_calls;
