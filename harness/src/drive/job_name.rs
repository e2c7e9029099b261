//! Names for the jobs that the command starts.

use std::hash::{BuildHasher, RandomState};

/// A name that no other job has, even one in another pid namespace.
pub(crate) fn fresh_job_name() -> String {
    format!("shmlink-{:016x}", RandomState::new().hash_one(std::process::id()))
}
