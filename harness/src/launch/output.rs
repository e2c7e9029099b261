//! Where the words of the ranks and of the launcher go, and whether they all got there.

use std::fmt::Display;
use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::forwarder::{Forwarder, Mailbox, Order};
use super::lines::Lines;
use crate::console::Stream;

/// How long the news that output is being dropped may wait for a reader of its own.
const LAST_WORDS_TIMEOUT: Duration = Duration::from_millis(100);

/// A line in the launcher's own name.
pub(super) fn complaint(what: impl Display) -> String {
    format!("shmlink launch: {what}\n")
}

/// Why some output was not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    /// The reader has left, as `head` does.
    ReaderLeft,
    WriteFailed,
}

/// What each line of a rank's output starts with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Labels {
    #[default]
    None,
    Rank,
    RankAndStream,
}

/// No call waits for a reader.
pub(super) struct Output {
    /// `None` if both streams lead to one file. A rank then has one pipe, which keeps their order.
    out: Option<Mailbox>,
    err: Mailbox,
    writers: Writers,
    labels: Labels,
}

impl Output {
    pub(super) fn new(labels: Labels) -> io::Result<Self> {
        let (ended, alive) = io::pipe()?;
        let mut writers = Writers { threads: Vec::new(), ended };
        let err = writers.start(Stream::Err, None, &alive)?;
        let out = (!Stream::are_one()).then(|| writers.start(Stream::Out, Some(&err), &alive));
        Ok(Self { out: out.transpose()?, err, writers, labels })
    }

    /// A standard output and a standard error for one rank.
    pub(super) fn pipes(&self, job: usize, rank: u32) -> io::Result<(PipeWriter, PipeWriter)> {
        let pipe_to = |mailbox: &Mailbox, stream: &str| -> io::Result<PipeWriter> {
            let label = match self.labels {
                Labels::None => String::new(),
                Labels::Rank => format!("[{rank}] "),
                Labels::RankAndStream => format!("[{},{rank}]<{stream}>: ", job + 1),
            };
            let (reader, writer) = io::pipe()?;
            mailbox.send(Order::Forward(Lines::new(reader, label)?));
            Ok(writer)
        };
        let err = pipe_to(&self.err, "stderr")?;
        let out = match &self.out {
            None if self.labels != Labels::RankAndStream => err.try_clone(),
            out => pipe_to(out.as_ref().unwrap_or(&self.err), "stdout"),
        };
        Ok((out?, err))
    }

    pub(super) fn complain(&self, what: impl Display) {
        self.err.send(Order::Say(complaint(what)));
    }

    /// Has what the ranks have printed passed on, and then `last_words`.
    pub(super) fn close(self, last_words: Option<&str>) -> Writers {
        self.out.iter().chain([&self.err]).for_each(|mailbox| mailbox.send(Order::Drain));
        last_words.iter().for_each(|words| self.complain(words));
        self.writers
    }
}

/// The forwarders' threads. It is readable once they have ended.
pub(super) struct Writers {
    threads: Vec<JoinHandle<Option<Loss>>>,
    ended: PipeReader,
}

impl Writers {
    fn start(
        &mut self,
        to: Stream,
        errors_to: Option<&Mailbox>,
        alive: &PipeWriter,
    ) -> io::Result<Mailbox> {
        let (forwarder, mailbox) = Forwarder::new(to)?;
        let (errors_to, alive) = (errors_to.cloned(), alive.try_clone()?);
        self.threads.push(thread::Builder::new().spawn(move || {
            let _alive = alive;
            let error = forwarder.run().err()?;
            if error.kind() == ErrorKind::BrokenPipe {
                return Some(Loss::ReaderLeft);
            }
            if let Some(mailbox) = errors_to {
                mailbox.send(Order::Say(complaint(format_args!("cannot write {to}: {error}"))));
            }
            Some(Loss::WriteFailed)
        })?);
        Ok(mailbox)
    }

    /// Waits for them, and gives the worst loss.
    pub(super) fn join(self) -> Option<Loss> {
        let loss = |thread: JoinHandle<_>| thread.join().unwrap_or(Some(Loss::WriteFailed));
        self.threads.into_iter().filter_map(loss).max()
    }

    /// Leaves them to end with the process, and says so if the standard error has room.
    pub(super) fn abandon(self) {
        let (sender, said) = mpsc::channel();
        let text = complaint("dropping the output that has not been read");
        let say = move || sender.send(Stream::Err.write_all(text.as_bytes()));
        if thread::Builder::new().spawn(say).is_ok() {
            let _ = said.recv_timeout(LAST_WORDS_TIMEOUT);
        }
    }
}

impl AsFd for Writers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ended.as_fd()
    }
}
