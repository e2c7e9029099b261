//! What becomes of the ranks' output, whatever the launcher's own is connected to.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionbio, ioctl_fionread};
use rustix::process::{Pid, Signal, kill_process};
use shmlink::platform::linux::Tether;

use crate::{PROGRAM, Ran, command, finish, wait_until};

/// Runs `shmlink ARGUMENTS` in a shell, so that they may end in redirections.
fn in_shell(arguments: &str) -> Ran {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec \"$0\" {arguments}"), PROGRAM]);
    finish(shell)
}

/// A launcher whose standard output is a pipe that the test reads when it likes.
struct Piped {
    child: Child,
    _tether: Tether,
    out: PipeReader,
    /// Shows whether the pipe has room.
    probe: PipeWriter,
}

impl Piped {
    /// Without `err`, the standard error goes to the same pipe.
    fn start(arguments: &str, err: Option<Stdio>) -> Self {
        let ((out, probe), mut command) = (io::pipe().unwrap(), command(arguments));
        let copy = || probe.try_clone().unwrap();
        command.stdin(Stdio::piped()).stdout(copy()).stderr(err.unwrap_or_else(|| copy().into()));
        let (child, _tether) = Tether::spawn(command, None).unwrap();
        Self { child, _tether, out, probe }
    }

    fn await_full(&self) {
        let room =
            || poll(&mut [PollFd::new(&self.probe, PollFlags::OUT)], Some(&Timespec::default()));
        wait_until("the pipe is full", || (room() == Ok(0)).then_some(()));
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    fn status(&mut self) -> Option<i32> {
        wait_until("the launcher ends", || self.child.try_wait().unwrap()).code()
    }

    fn read_to_end(&mut self) -> (Option<i32>, String) {
        let mut text = String::new();
        let status = wait_until("the launcher ends", || {
            let status = self.child.try_wait().unwrap();
            text += &read_some(&self.out);
            status
        });
        (status.code(), text)
    }
}

/// What the pipe holds now.
fn read_some(pipe: impl Read + std::os::fd::AsFd) -> String {
    let len = ioctl_fionread(&pipe).unwrap();
    io::read_to_string(pipe.take(len)).unwrap()
}

fn await_words(mut pipe: impl Read + std::os::fd::AsFd, words: &str) -> String {
    let mut text = String::new();
    wait_until(&format!("{words:?} has been printed"), || {
        text += &read_some(&mut pipe);
        text.contains(words).then_some(())
    });
    text
}

#[test]
fn output_that_cannot_be_written_is_an_error_with_its_cause() {
    let broken = [(">/dev/full", "No space"), ("1</dev/null", "Bad file"), (">&-", "Bad file")];
    for (redirection, cause) in broken {
        for command in ["launch -n 1 echo result", "launch -n 2 yes", "list sites"] {
            let Ran { status, err, .. } = in_shell(&format!("{command} {redirection}"));
            assert_eq!(status, 3, "{command} {redirection}: {err}");
            assert_eq!(err.matches(&format!("output: {cause}")).count(), 1, "{err}");
        }
        assert_eq!(in_shell(&format!("launch -n 1 true {redirection}")).status, 0);
    }
    assert_eq!(in_shell("launch -n 1 echo result >/dev/full 2>&1").status, 3);
    assert_eq!(in_shell("launch -n 1 sh -c 'echo result; exit 7' >/dev/full").status, 7);
    let ran = in_shell("launch -n 1 sh -c 'echo result; echo warning >&2' 2>/dev/full");
    assert_eq!((ran.status, &*ran.out), (3, "result\n"));
}

#[test]
fn a_reader_that_leaves_gives_the_status_of_sigpipe() {
    for program in ["echo result", "yes"] {
        let script = format!("launch -n 1 sh -c 'read go; exec {program}'");
        let Piped { mut child, out, _tether, .. } = Piped::start(&script, Some(Stdio::null()));
        drop((out, child.stdin.take()));
        let status = wait_until("the launcher ends", || child.try_wait().unwrap());
        assert_eq!(status.code(), Some(128 + 13), "{program}");
    }
}

#[test]
fn a_slow_reader_gets_whole_lines_even_from_a_non_blocking_pipe() {
    let script = "launch -n 3 sh -c 'read go; yes rank-$PMI_RANK | head -n 50000'";
    let mut launcher = Piped::start(script, None);
    ioctl_fionbio(&launcher.probe, true).unwrap();
    launcher.child.stdin = None;
    launcher.await_full();
    let (status, text) = launcher.read_to_end();
    let count = |rank| text.lines().filter(|line| *line == format!("rank-{rank}")).count();
    assert_eq!((status, [0, 1, 2].map(count)), (Some(0), [50_000; 3]));
}

#[test]
fn sigterm_ends_the_launcher_while_nobody_reads() {
    let mut launcher = Piped::start("launch -n 1 --grace 1000 yes", Some(Stdio::piped()));
    launcher.await_full();
    launcher.terminate();
    assert_eq!(launcher.status(), Some(128 + 15));
    await_words(launcher.child.stderr.unwrap(), "dropping the output that has not been read");

    // Here the launcher's own complaint has nowhere to go either.
    let failing = "launch -n 1 --keep-going sh -c 'read go; false' : -n 1 yes";
    let mut launcher = Piped::start(failing, None);
    launcher.await_full();
    launcher.child.stdin = None;
    launcher.terminate();
    assert!(matches!(launcher.status(), Some(1 | 143)));
}

#[test]
fn sigterm_ends_a_launcher_that_has_only_output_left() {
    // That is more than one pipe holds, and less than two do.
    let script = "launch -n 1 --grace 1000 sh -c 'head -c 100000 /dev/zero; echo $$ >&2'";
    let mut launcher = Piped::start(script, Some(Stdio::piped()));
    let rank = await_words(launcher.child.stderr.as_mut().unwrap(), "\n");
    let is_reaped = || !std::path::Path::new("/proc").join(rank.trim()).exists();
    wait_until("the rank has been reaped", || is_reaped().then_some(()));
    launcher.terminate();
    assert_eq!(launcher.status(), Some(128 + 15));
}

#[test]
fn what_a_rank_prints_on_its_way_out_arrives() {
    let rank = r#"sh -c 'trap "seq 100000; exit 0" TERM; echo ready; sleep 1000 & wait'"#;
    let mut launcher = Piped::start(&format!("launch -n 1 --grace 1000 {rank}"), None);
    await_words(&launcher.out, "ready");
    launcher.terminate();
    let (status, text) = launcher.read_to_end();
    assert_eq!((status, text.lines().last()), (Some(0), Some("100000")));
}

#[test]
fn a_stalled_standard_output_does_not_hold_back_the_standard_error() {
    let script = "launch -n 1 sh -c 'read go; echo warning >&2; exit 7' : -n 1 yes";
    let mut launcher = Piped::start(script, Some(Stdio::piped()));
    launcher.await_full();
    launcher.child.stdin = None;
    await_words(launcher.child.stderr.unwrap(), "warning\nshmlink launch: rank 0 exited");
}

#[test]
fn a_line_that_keeps_growing_is_shown_as_it_grows() {
    // Unless it is passed on by its age, such a line is held until it is 64 KiB long.
    for (format, shown) in [(r"\r%s", "\r3\r"), (r"%s\r", "\r3\r"), ("%s.", ".3.")] {
        let rank = format!(r#"sh -c 'while :; do printf "{format}" $((i+=1)); sleep 0.05; done'"#);
        await_words(&Piped::start(&format!("launch -n 1 {rank}"), None).out, shown);
    }
}

#[test]
fn two_streams_that_lead_to_one_file_keep_their_order() {
    let ran = in_shell("launch -n 1 sh -c 'for i in $(seq 500); do echo a; echo b >&2; done' 2>&1");
    assert!(ran.out == "a\nb\n".repeat(500), "{}", ran.out);
}
