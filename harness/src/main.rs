//! The `shmlink` command.

fn main() -> std::process::ExitCode {
    shmlink_harness::command::main()
}
