//! The fuzz targets. Each is a function of bytes that panics if a promise is broken, so libFuzzer
//! and `cargo test` run the same code. `docs/proofs.md` says how to run them.

pub mod card;
pub mod greeting;
pub mod mirror;
pub mod network;
pub mod operations;
pub mod pmi;
pub mod reliable;
pub mod ring;
pub mod scribble;
pub mod settings;

#[allow(unsafe_code)]
mod allocations;
#[cfg(test)]
mod corpus;
mod ink;
mod parts;

#[allow(dead_code, reason = "the transport's own tests use the rest")]
#[path = "../../transport/tests/support"]
mod support {
    pub mod exposures;
    pub mod pipe;
    pub mod solo;
    pub mod stand_in;
}

use std::fs;
use std::path::Path;

/// Runs `target` on the bytes of the file at `path`.
pub fn replay(target: fn(&[u8]), path: &Path) {
    println!("replaying {}", path.display());
    target(&fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())));
}

/// Makes a program of a target. Under cargo-fuzz it fuzzes, and otherwise it replays the files that
/// its arguments name.
#[macro_export]
macro_rules! program {
    ($target:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|input: &[u8]| $crate::$target::run(input));

        #[cfg(not(fuzzing))]
        fn main() {
            for path in std::env::args_os().skip(1) {
                $crate::replay($crate::$target::run, path.as_ref());
            }
        }
    };
}

#[cfg(test)]
mod the_corpus_passes {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;

    fn replay_all(name: &str, target: fn(&[u8])) {
        let kept = corpus::of(name);
        let (done, finished) = mpsc::channel();
        thread::spawn(move || {
            kept.iter().for_each(|path| replay(target, path));
            done.send(())
        });
        finished.recv_timeout(Duration::from_secs(120)).expect("the last input fails or hangs");
    }

    macro_rules! targets {
        ($($name:ident),*) => {$(
            #[test]
            fn $name() {
                replay_all(stringify!($name), crate::$name::run);
            }
        )*};
    }
    targets!(card, greeting, mirror, network, operations, pmi, reliable, ring, scribble, settings);
}
