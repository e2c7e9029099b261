//! The three front ends, behind one set of calls.

use std::time::Duration;

use shmlink::{AsyncEndpoint, Endpoint, Error, SharedEndpoint};
use shmlink_model::Sim;

use super::script::FrontKind;

pub enum Front {
    Plain(Box<Endpoint<Sim>>),
    Threads(SharedEndpoint<Sim>),
    /// Each task of the simulator has a thread to itself, and so may block on a future.
    Tasks(AsyncEndpoint<Sim>),
}

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    None,
    For(Duration),
    Endless,
}

impl Patience {
    pub fn limit(self) -> Option<Duration> {
        match self {
            Self::None => Some(Duration::ZERO),
            Self::For(limit) => Some(limit),
            Self::Endless => None,
        }
    }
}

/// Makes a call that never waits.
macro_rules! at_once {
    ($front:expr, $call:ident($($argument:expr),*)) => {
        match &mut $front {
            Front::Plain(end) => end.$call($($argument),*),
            Front::Threads(end) => end.$call($($argument),*),
            Front::Tasks(end) => end.$call($($argument),*),
        }
    };
}

/// Makes a call that may wait for ever.
macro_rules! endlessly {
    ($front:expr, $call:ident($($argument:expr),*)) => {
        match &mut $front {
            Front::Plain(end) => end.$call($($argument),*),
            Front::Threads(end) => end.$call($($argument),*),
            Front::Tasks(end) => shmlink_model::Sim::block_on(end.$call($($argument),*)),
        }
    };
}

/// Makes that form of a call which has this patience. A task drops its future when the time is up.
macro_rules! patiently {
    ($front:expr, $patience:expr, $call:ident | $timed:ident $(| $tried:ident)? ($($argument:expr),*)) => {
        patiently!(@ $front, $patience, $call, $timed, [$($tried)?], ($($argument),*))
    };
    (@ $front:expr, $patience:expr, $call:ident, $timed:ident, [$($tried:ident)?], $arguments:tt) => {
        match (&mut $front, $patience, $patience.limit()) {
            $(
                (Front::Plain(end), Patience::None, _) => end.$tried $arguments,
                (Front::Threads(end), Patience::None, _) => end.$tried $arguments,
            )?
            (Front::Plain(end), _, Some(limit)) => patiently!(@ end.$timed $arguments, limit),
            (Front::Threads(end), _, Some(limit)) => patiently!(@ end.$timed $arguments, limit),
            (Front::Tasks(end), _, Some(limit)) => {
                shmlink_model::Sim::block_on(end.timeout(limit, end.$call $arguments))
                    .and_then(|outcome| outcome)
            }
            (Front::Plain(end), _, None) => end.$call $arguments,
            (Front::Threads(end), _, None) => end.$call $arguments,
            (Front::Tasks(end), _, None) => shmlink_model::Sim::block_on(end.$call $arguments),
        }
    };
    (@ $end:ident . $timed:ident ($($argument:expr),*), $limit:ident) => {
        $end.$timed($($argument,)* $limit)
    };
}

pub(super) use {at_once, endlessly, patiently};

impl Front {
    pub fn new(endpoint: Endpoint<Sim>, kind: FrontKind) -> Self {
        match kind {
            FrontKind::Plain => Self::Plain(Box::new(endpoint)),
            FrontKind::Threads => Self::Threads(endpoint.share()),
            FrontKind::Tasks => Self::Tasks(endpoint.into_async().unwrap()),
        }
    }

    /// Starts another thread or task, and gives a function that waits for it.
    pub fn spawn(&self, work: impl FnOnce(Self) + Send + 'static) -> Box<dyn FnOnce()> {
        match self {
            Self::Plain(_) => panic!("a plain endpoint has one thread"),
            Self::Threads(end) => {
                let thread = end.spawn_thread(|end| work(Self::Threads(end))).unwrap();
                Box::new(|| thread.join())
            }
            Self::Tasks(end) => {
                let task = end.spawn(async |end| work(Self::Tasks(end)));
                Box::new(|| Sim::block_on(task))
            }
        }
    }

    pub fn sleep(&mut self, time: Duration) {
        match self {
            Self::Plain(end) => end.sleep(time).unwrap(),
            Self::Threads(end) => end.sleep(time).unwrap(),
            Self::Tasks(end) => Sim::block_on(end.sleep(time)),
        }
    }

    pub fn with<T>(&mut self, act: impl FnOnce(&mut Endpoint<Sim>) -> Result<T, Error>) -> T {
        let outcome = match self {
            Self::Plain(end) => act(end),
            Self::Threads(end) => end.with(act),
            Self::Tasks(end) => end.with(act),
        };
        outcome.unwrap()
    }

    /// Whether `error` says only that a call with this patience has stopped waiting. A plain
    /// endpoint also stops where it sees that nothing could end the wait.
    pub fn has_given_up(&self, patience: Patience, error: &Error) -> bool {
        patience != Patience::Endless
            && match error {
                Error::Timeout | Error::WouldBlock => true,
                Error::NoSender | Error::UnmatchedFull { .. } => matches!(self, Self::Plain(_)),
                _ => false,
            }
    }
}
