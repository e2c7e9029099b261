//! Decides at run time which mutant is on. This file becomes a module of the woven transport.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs};

static CHOSEN: LazyLock<Option<usize>> = LazyLock::new(|| env::var("MUTANT").ok()?.parse().ok());
static IS_REACHED: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; _];

/// While no mutant is on, those that ask are listed in the file that `MUTANTS_REACHED` names.
#[inline(never)]
pub fn is_on(id: usize) -> bool {
    if CHOSEN.is_none() && !IS_REACHED[id].load(Relaxed) {
        IS_REACHED[id].store(true, Relaxed);
        if let Some(path) = env::var_os("MUTANTS_REACHED") {
            let list = fs::OpenOptions::new().append(true).open(path);
            _ = list.and_then(|mut list| list.write_all(format!("{id}\n").as_bytes()));
        }
    }
    *CHOSEN == Some(id)
}
