//! The `shmlink` command.

fn main() {}
