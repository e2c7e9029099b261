//! Why a call has failed.

use std::ffi::c_int;

use crate::abi;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// It is one word, so that a call which succeeds pays nothing for it.
#[derive(Clone, Debug)]
pub struct Error(pub Box<Failure>);

#[derive(Clone, Debug)]
pub struct Failure {
    pub code: c_int,
    pub why: String,
    /// Who must hear of it, where the call's arguments name no communicator.
    pub audience: Option<(abi::Comm, abi::Errhandler)>,
    /// The program has raised it, so the call succeeds if the handler returns.
    pub is_asked_for: bool,
}

impl Error {
    #[cold]
    pub fn new(code: c_int, why: std::fmt::Arguments) -> Self {
        Self(Box::new(Failure { code, why: why.to_string(), audience: None, is_asked_for: false }))
    }

    /// Raises it on a handler that belongs to no communicator.
    pub fn to(mut self, handler: abi::Errhandler) -> Self {
        self.0.audience = Some((abi::COMM_NULL, handler));
        self
    }
}

impl From<shmlink::Error> for Error {
    #[cold]
    fn from(error: shmlink::Error) -> Self {
        use shmlink::Error as E;
        let class = match error {
            E::PeerGone { cause: shmlink::Cause::System(_), .. } => abi::ERR_OTHER,
            E::PeerGone { .. } => abi::ERR_PROC_ABORTED,
            E::NoSuchRank { .. } => abi::ERR_RANK,
            E::BufferTooSmall { .. } => abi::ERR_TRUNCATE,
            E::TooLong { .. } => abi::ERR_COUNT,
            E::InvalidArgument(_) => abi::ERR_ARG,
            E::UnmatchedFull { .. } | E::TooManyRequests { .. } => abi::ERR_NO_MEM,
            _ => abi::ERR_OTHER,
        };
        Self::new(class, format_args!("{error}"))
    }
}

/// An error of a class such as `ERR_RANK`, with its cause.
macro_rules! error {
    ($class:ident, $($why:tt)*) => {
        $crate::error::Error::new($crate::abi::$class, format_args!($($why)*))
    };
}

/// Returns such an error unless a condition holds.
macro_rules! require {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub(crate) use {error, require};

/// An empty vector with room for a length that the program has chosen.
pub fn with_room<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let bytes = len.saturating_mul(size_of::<T>());
    require!(items.try_reserve_exact(len).is_ok(), ERR_NO_MEM, "cannot allocate {bytes} bytes");
    Ok(items)
}

/// A count or a length, which must not be negative.
#[inline]
pub fn count(value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| error!(ERR_COUNT, "{value} is not a count"))
}
