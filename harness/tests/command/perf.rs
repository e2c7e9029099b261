//! What `shmlink perf` prints. No figure is judged.

use std::io::Read;

use super::*;

fn on_a_terminal(arguments: &str) -> String {
    let ((mut screen, terminal), mut command) = (open_terminal(), command(arguments));
    command.stdout(terminal);
    let (mut child, _tether) = Tether::spawn(command, None).unwrap();
    assert!(wait_until("perf ends", || child.try_wait().unwrap()).success());
    let mut text = Vec::new();
    // A terminal that nobody holds ends in an error.
    let _ = screen.read_to_end(&mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn a_terminal_gets_a_header_with_units_and_a_pipe_does_not() {
    if rustix::thread::sched_getaffinity(None).unwrap().count() < 2 {
        return assert!(shmlink(3, "perf lat 8").err.contains("needs two cores"));
    }
    let shown = on_a_terminal("perf lat 1MiB");
    assert!(shown.starts_with("test,bytes,ns one way\r\nlat,1048576,"), "{shown}");
    let piped = shmlink(0, "perf lat 1MiB").out;
    assert!(piped.starts_with("lat,1048576,") && piped.lines().count() == 1, "{piped}");
}
