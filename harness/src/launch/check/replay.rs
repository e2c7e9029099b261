//! The command that repeats a run.

use std::env;
use std::path::PathBuf;

/// This process's own command, with `options` before its others.
pub(super) fn command(options: &[&str]) -> String {
    let mut words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let script = PathBuf::from(&words[0]).with_file_name("mpiexec");
    let mut start = 2;
    if words[1] == "mpiexec" && script.exists() {
        words.splice(..2, [script.to_string_lossy().into_owned()]);
        start = 1;
    }
    words.splice(start..start, options.iter().map(|&option| option.to_owned()));
    shlex::try_join(words.iter().map(String::as_str)).expect("no argument has a zero in it")
}
