//! Pictures of a simulated run: a trace for Perfetto, a sequence diagram, or a few lines of text.
//!
//! ```
//! # #[cfg(feature = "sim")] {
//! use shmlink::{Endpoint, Error, Platform, Rank, Tag};
//! use shmlink_harness::inject::{Fault, Faults, Inject};
//! use shmlink_harness::trace::Trace;
//! use shmlink_model::Simulation;
//!
//! fn greet<P: Platform>(mut endpoint: Endpoint<P>) -> Result<(), Error> {
//!     let peer = Rank(1 - endpoint.rank().0);
//!     endpoint.send(peer, Tag(0), b"hello")?;
//!     endpoint.recv(peer, Tag(0))?;
//!     endpoint.barrier()
//! }
//!
//! let faults = Faults::new().at(Rank(0), 0, Fault::Drop);
//! let run = Simulation::new(2).inject(faults).record(true).run(7, greet);
//! let trace = Trace::of(&run);
//! assert!(trace.to_string().contains("rank 0 has message 0 to rank 1 dropped"));
//! assert!(trace.to_svg().contains("deadlock"));
//! # }
//! ```

mod chrome;
mod event;
mod focus;
mod record;
#[cfg(feature = "sim")]
mod simulated;
mod svg;

use std::path::Path;
use std::{fmt, fs, io};

pub(crate) use event::{Event, Timeline, What};
use focus::Row;
pub use record::Trace;
#[cfg(feature = "sim")]
pub(crate) use simulated::mark_of;

const EVENTS_IN_TEXT: usize = 12;

/// What a file's name asks for.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    Chrome,
    Svg,
}

impl Format {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        match path.extension().map(|ending| ending.to_ascii_lowercase()) {
            Some(ending) if ending == "json" => Ok(Self::Chrome),
            Some(ending) if ending == "svg" => Ok(Self::Svg),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "its name must end in .json or .svg",
            )),
        }
    }
}

impl Trace {
    /// All events, in the Chrome trace format that Perfetto opens: a track for each rank, and a
    /// flow for each message.
    #[must_use]
    pub fn to_chrome_json(&self) -> String {
        chrome::render(self)
    }

    /// A sequence diagram of the last events that bear on the failure, or else of the run's last messages.
    #[must_use]
    pub fn to_svg(&self) -> String {
        svg::render(self)
    }

    /// Writes a file whose name ends in `.json` or `.svg`.
    ///
    /// # Errors
    ///
    /// If it has another name, or cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let text = match Format::of(path.as_ref())? {
            Format::Chrome => self.to_chrome_json(),
            Format::Svg => self.to_svg(),
        };
        fs::write(path, text)
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = focus::rows(self, EVENTS_IN_TEXT);
        let times = rows.iter().filter_map(Row::event).map(|event| self.time_of(event));
        let width = times.map(|time| time.chars().count()).max().unwrap_or(0);
        rows.iter().try_for_each(|row| match row {
            Row::Event(event) => writeln!(f, "{:>width$}  {event}", self.time_of(event)),
            Row::Gap(count) => writeln!(f, "{:>width$}  {count} more", "..."),
        })
    }
}
