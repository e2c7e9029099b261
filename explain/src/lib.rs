//! What every checker of shmlink does with a failure: [shrink](shrink::shrink) it, and
//! [draw](diagram::Diagram) it.
//!
//! This is a part of `shmlink-model` and `shmlink-harness`, and may change with any release.

pub mod diagram;
pub mod shrink;
