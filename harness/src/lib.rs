//! Scenarios, checkers and fault injection for shmlink, and the parts of the `shmlink` command.

#[doc(hidden)]
pub mod launch;
