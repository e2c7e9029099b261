//! The thread that writes one of the launcher's streams.
//!
//! So a slow reader of that stream holds up the ranks that print to it, and never the launcher.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionbio, retry_on_intr};

use super::lines::{LONGEST_LINE_BYTES, Lines};
use crate::console::Stream;

pub(super) enum Order {
    /// To pass on what comes from this pipe.
    Forward(Lines),
    /// To pass on what the pipes hold, and close them.
    Drain,
    /// To write the launcher's own words.
    Say(String),
}

/// The way to a [`Forwarder`], which ends once the last of these is dropped.
#[derive(Clone)]
pub(super) struct Mailbox {
    orders: Sender<Order>,
    doorbell: Arc<PipeWriter>,
}

impl Mailbox {
    /// Never waits. A forwarder that has failed drops the order.
    pub(super) fn send(&self, order: Order) {
        if self.orders.send(order).is_ok() {
            // A doorbell that is full has been rung.
            let _ = (&*self.doorbell).write(&[0]);
        }
    }
}

pub(super) struct Forwarder {
    to: Stream,
    orders: Receiver<Order>,
    doorbell: PipeReader,
    sources: Vec<Lines>,
}

impl Forwarder {
    pub(super) fn new(to: Stream) -> io::Result<(Self, Mailbox)> {
        let ((sender, orders), (doorbell, ringer)) = (mpsc::channel(), io::pipe()?);
        ioctl_fionbio(&ringer, true)?;
        let mailbox = Mailbox { orders: sender, doorbell: Arc::new(ringer) };
        Ok((Self { to, orders, doorbell, sources: Vec::new() }, mailbox))
    }

    /// An error closes every pipe, which tells the ranks that their output goes nowhere.
    pub(super) fn run(mut self) -> io::Result<()> {
        let mut scratch = vec![0; LONGEST_LINE_BYTES];
        loop {
            let (has_rung, readable) = self.wait()?;
            let now = Instant::now();
            for (source, is_readable) in self.sources.iter_mut().zip(readable) {
                if is_readable || source.due().is_some_and(|due| due <= now) {
                    self.to.write_all(&source.read(&mut scratch)?)?;
                }
            }
            self.sources.retain(|source| !source.has_ended());
            if has_rung {
                let is_last = self.doorbell.read(&mut scratch)? == 0;
                self.obey()?;
                if is_last {
                    return Ok(());
                }
            }
        }
    }

    /// Says whether the doorbell, and each source, can be read.
    fn wait(&self) -> io::Result<(bool, Vec<bool>)> {
        let due = self.sources.iter().filter_map(Lines::due).min();
        let left = due.map(|due| due.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        let mut events = vec![PollFd::new(&self.doorbell, PollFlags::IN)];
        events.extend(self.sources.iter().map(|source| PollFd::new(source, PollFlags::IN)));
        retry_on_intr(|| poll(&mut events, left.as_ref()))?;
        let is_readable = |event: &PollFd<'_>| !event.revents().is_empty();
        Ok((is_readable(&events[0]), events[1..].iter().map(is_readable).collect()))
    }

    fn obey(&mut self) -> io::Result<()> {
        for order in self.orders.try_iter() {
            match order {
                Order::Forward(source) => self.sources.push(source),
                Order::Drain => {
                    for source in self.sources.drain(..) {
                        self.to.write_all(&source.drain()?)?;
                    }
                }
                Order::Say(text) => self.to.write_all(text.as_bytes())?,
            }
        }
        Ok(())
    }
}
