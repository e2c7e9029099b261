//! The `shmlink` command.

use shmlink_harness::command;

// SAFETY: the section holds functions for the C library to call before `main`. This one ignores
// their arguments, and only makes system calls, so it needs nothing of Rust's runtime.
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = command::plug_closed_streams;

fn main() -> std::process::ExitCode {
    command::main()
}
