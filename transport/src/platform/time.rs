//! The platform's clock.

use std::ops::{Add, Sub};
use std::time::Duration;

/// A moment on an endpoint's clock, which is monotonic on Linux and virtual in the simulator.
///
/// Arithmetic saturates: adding [`Duration::MAX`] gives a moment that never comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    nanos: u64,
}

impl Instant {
    #[doc(hidden)]
    pub const NEVER: Self = Self { nanos: u64::MAX };

    #[doc(hidden)]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self { nanos }
    }

    #[doc(hidden)]
    pub const fn as_nanos(self) -> u64 {
        self.nanos
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self { nanos: self.nanos.saturating_add(nanos) }
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos))
    }
}
