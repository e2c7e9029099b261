//! Version 1 of the Process Management Interface, which MPICH's launcher and Slurm speak.
//!
//! A process sends one line and reads one line. The launcher keeps a key-value space for the job,
//! in which a value shows after the next barrier.

mod channel;
mod client;
mod line;
mod mapping;

pub use client::{Client, Greeting};
pub use line::{Line, MAX_LINE_BYTES, NotALine};
pub use mapping::{MAPPING_KEY, Mapping};
