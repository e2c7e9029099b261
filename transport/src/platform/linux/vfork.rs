//! Starts a tethered process without copying this one's address space.
//!
//! [`Command::spawn`] must `fork` to run any code before `exec`, and that copy is most of what a
//! launcher spends on a rank. `posix_spawn` makes none, but cannot tether the child.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{env, io, iter, ptr};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, chdir, waitpid};

use super::process::{Tether, Tie};

/// For the child's few frames, and for the path that `execvpe` builds on the stack.
const STACK_BYTES: usize = 64 << 10;

impl Tether {
    /// Like [`spawn`](Self::spawn), but cheaper. The caller must reap the child.
    ///
    /// Of `command`, only the program, the arguments, the changes of variables and the directory
    /// count. The child gets each of `descriptors` under the number beside it, in their order, and
    /// starts with the signals in `ignored` ignored.
    pub fn vfork(
        command: &Command,
        descriptors: &[(BorrowedFd<'_>, RawFd)],
        ignored: &[Signal],
    ) -> io::Result<(Pid, Self)> {
        let (tether, tie) = Self::new()?;
        let words = Strings::new(iter::once(command.get_program()).chain(command.get_args()))?;
        let variables = variables_of(command)?;
        let directory = command.get_current_dir().map(c_string).transpose()?;
        // For a script without `#!`, `execvpe` also copies the list of arguments to the stack.
        let stack_bytes = STACK_BYTES + size_of_val(&*words.pointers);
        let mut stack = Box::<[u128]>::new_uninit_slice(stack_bytes / size_of::<u128>());

        let blocked = BlockedSignals::new();
        let mask = blocked.before;
        let mut child =
            Child { tie, words, variables, directory, descriptors, ignored, mask, error: None };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let top = stack.as_mut_ptr_range().end;
        // SAFETY: this thread sleeps until the child has called `exec` or ended, so the child alone
        // uses `stack` and `child`, and both outlive that use. No signal handler runs in it.
        let pid = unsafe { libc::clone(run, top.cast(), flags, (&raw mut child).cast()) };
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
        drop(blocked);

        match child.error {
            None => Ok((pid, tether)),
            Some(error) => {
                let _ = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
                Err(error)
            }
        }
    }
}

/// All that the child needs. It shares the parent's memory, so it may not allocate, lock or unwind.
struct Child<'a> {
    tie: Tie,
    words: Strings,
    variables: Strings,
    directory: Option<CString>,
    descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    ignored: &'a [Signal],
    mask: libc::sigset_t,
    /// Its answer, if it could not run the program.
    error: Option<io::Error>,
}

extern "C" fn run(child: *mut c_void) -> c_int {
    // SAFETY: `vfork` passes a `Child`, which it leaves alone while this process shares its memory.
    let child = unsafe { &mut *child.cast::<Child<'_>>() };
    child.error = child.exec().err();
    127
}

impl Child<'_> {
    fn exec(&self) -> io::Result<Infallible> {
        self.tie.fasten()?;
        for &(descriptor, number) in self.descriptors {
            if descriptor.as_raw_fd() == number {
                fcntl_setfd(descriptor, FdFlags::empty())?;
                continue;
            }
            // SAFETY: the child has its own table of descriptors, so the parent loses none.
            if unsafe { libc::dup2(descriptor.as_raw_fd(), number) } == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        self.directory.as_deref().map(chdir).transpose()?;
        discard_stop_signals();
        reset_signal_handlers();
        for signal in self.ignored {
            // SAFETY: the child has its own table of actions, and this one runs no code.
            unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) };
        }
        let (words, variables) = (&self.words.pointers, &self.variables.pointers);
        // SAFETY: no handler is left to run. Both lists hold C strings and end in null, and the
        // first starts with the program.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
            libc::execvpe(words[0], words.as_ptr(), variables.as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}

/// The child may have got a terminal's signal before it left its parent's group. If it stopped for that, the parent
/// would wait for it with every signal blocked.
fn discard_stop_signals() {
    for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
        // SAFETY: all zeros are a valid action, and the signal gets back the one that it had.
        unsafe {
            let (mut ignore, mut action): (libc::sigaction, _) = mem::zeroed();
            ignore.sa_sigaction = libc::SIG_IGN;
            libc::sigaction(signal, &ignore, &mut action);
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// An ignored signal stays so, as across any `exec`, except the SIGPIPE that Rust's runtime ignores.
fn reset_signal_handlers() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: all zeros are a valid action, and the default one. The child has its own table of
        // actions, and a signal that cannot be changed only makes a call fail.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            let is_caught = ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction);
            if is_caught || signal == libc::SIGPIPE {
                libc::sigaction(signal, &mem::zeroed(), ptr::null_mut());
            }
        }
    }
}

/// Blocks every signal in this thread until it is dropped.
struct BlockedSignals {
    before: libc::sigset_t,
}

impl BlockedSignals {
    fn new() -> Self {
        let (mut all, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        // SAFETY: both point to sets, for which all zeros are a valid value.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            Self { before: before.assume_init() }
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: it is a valid set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, ptr::null_mut()) };
    }
}

/// A list as `exec` takes it.
struct Strings {
    /// Each leads into `_strings`, but the last is null.
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl Strings {
    fn new(texts: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let strings = texts.map(c_string).collect::<io::Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

/// This process's variables, with the changes that `command` makes, each as `NAME=VALUE`.
fn variables_of(command: &Command) -> io::Result<Strings> {
    let mut variables = BTreeMap::from_iter(env::vars_os());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    Strings::new(variables.iter().map(|(name, value)| [&**name, value].join(OsStr::new("="))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_to_stop_that_came_while_signals_were_blocked_is_discarded() {
        let is_pending = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            !status.contains("SigPnd:\t0000000000000000")
        };
        // A thread that ends with its signals blocked cannot stop the other tests.
        let test = std::thread::spawn(move || {
            mem::forget(BlockedSignals::new());
            // SAFETY: the signal goes to this thread, which has blocked it.
            unsafe { libc::raise(libc::SIGTSTP) };
            let before = is_pending();
            discard_stop_signals();
            (before, is_pending())
        });
        assert_eq!(test.join().unwrap(), (true, false));
    }
}
