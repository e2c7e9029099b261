//! Gives every run the same standard input. It is read only as far as some run takes it.

use std::io::{self, IsTerminal, Read, Write};
use std::process::{ChildStdin, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

const CHUNK_BYTES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Input {
    recorded: Mutex<Vec<u8>>,
    /// Held while more is read, which may take for ever. Says whether the input has ended.
    reading: Mutex<bool>,
}

impl Input {
    /// A terminal is left to the user, and to the debugger.
    pub(super) fn stdio() -> Stdio {
        if io::stdin().is_terminal() { Stdio::null() } else { Stdio::piped() }
    }

    pub(super) fn feed(self: &Arc<Self>, mut run: ChildStdin) -> io::Result<()> {
        let input = Arc::clone(self);
        let feed = move || {
            let mut fed = 0;
            while let Some(chunk) = input.chunk(fed).filter(|chunk| run.write_all(chunk).is_ok()) {
                fed += chunk.len();
            }
        };
        thread::Builder::new().spawn(feed).map(drop)
    }

    /// `None` at the end.
    fn chunk(&self, at: usize) -> Option<Vec<u8>> {
        let recorded =
            || locked(&self.recorded)[at..].chunks(CHUNK_BYTES).next().map(<[u8]>::to_vec);
        recorded().or_else(|| {
            let mut has_ended = locked(&self.reading);
            if !*has_ended && recorded().is_none() {
                let mut chunk = vec![0; CHUNK_BYTES];
                let len = io::stdin().read(&mut chunk).unwrap_or(0);
                locked(&self.recorded).extend(&chunk[..len]);
                *has_ended = len == 0;
            }
            recorded()
        })
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
