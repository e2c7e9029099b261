//! The `shmlink` command and the harness's library, as a user meets them.
#![cfg(feature = "sim")]

mod faults;
mod launch;
mod launch_failures;
mod launch_output;
mod library;
mod perf;
mod processes;
mod shuttle;
mod simulator;
mod status;
mod stranger;
mod traces;
mod usage;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::Value;
use shmlink::platform::linux::Tether;

const PROGRAM: &str = env!("CARGO_BIN_EXE_shmlink");
const DEADLINE: Duration = Duration::from_secs(180);

struct Ran {
    status: i32,
    out: String,
    err: String,
}

/// The command with these arguments, which are split as a shell would. `SELF` is the command.
fn command(arguments: &str) -> Command {
    let words = shlex::split(arguments).unwrap().into_iter();
    let mut command = Command::new(PROGRAM);
    command.args(words.map(|word| if word == "SELF" { PROGRAM.to_owned() } else { word }));
    command
}

/// The user's end of a new terminal, and the program's.
fn open_terminal() -> (File, OwnedFd) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let user = openpt(flags).unwrap();
    unlockpt(&user).unwrap();
    let program = ioctl_tiocgptpeer(&user, flags).unwrap();
    (user.into(), program)
}

fn finish(mut command: Command) -> Ran {
    let name = format!("{command:?}");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let ((child, _tether), (sender, output)) =
        (Tether::spawn(command, None).unwrap(), mpsc::channel());
    thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    let output = output.recv_timeout(DEADLINE).unwrap_or_else(|_| panic!("{name} hangs"));
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap_or(-1), out, err }
}

/// Runs the command, which must exit with `status`.
#[track_caller]
fn shmlink(status: i32, arguments: &str) -> Ran {
    let ran = finish(command(arguments));
    assert_eq!(ran.status, status, "shmlink {arguments}\n{}{}", ran.out, ran.err);
    ran
}

/// The objects that `shmlink run --json` prints.
#[track_caller]
fn runs(status: i32, arguments: &str) -> Vec<Value> {
    objects(&shmlink(status, &format!("run {arguments} --json")))
}

#[track_caller]
fn run(status: i32, arguments: &str) -> Value {
    let [run] = runs(status, arguments).try_into().unwrap();
    run
}

fn objects(ran: &Ran) -> Vec<Value> {
    ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Pastes a `replay` into a shell.
fn replay(line: &Value) -> Value {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{} --json --no-shrink", line.as_str().unwrap())]);
    objects(&finish(shell)).remove(0)
}

/// The words of each line of `shmlink list`.
fn list(what: &str) -> Vec<Vec<String>> {
    let words = |line: &str| line.split_whitespace().map(str::to_owned).collect();
    shmlink(0, &format!("list {what}")).out.lines().map(words).collect()
}

fn number(run: &Value, field: &str) -> u64 {
    run[field].as_u64().unwrap_or_else(|| panic!("no {field} in {run}"))
}

#[track_caller]
fn wait_until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "still waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
