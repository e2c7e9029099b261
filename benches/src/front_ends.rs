//! shmlink's other calls, as channels.

use std::thread;

use shmlink::{AsyncEndpoint, Endpoint, Rank, SharedEndpoint, Status, Tag};
use shmlink_harness::perf::channels::{Copies, peer_of};
use shmlink_harness::perf::{Channel, Failure, WINDOW, WrongStamp};
use tokio::runtime::{Builder, Runtime};

const TAG: Tag = Tag(0);

/// `send` and `recv`.
pub(crate) struct Messages(pub(crate) Endpoint);

impl Channel for Messages {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.0.send(peer_of(&self.0), TAG, bytes)?)
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        into[0] = self.0.recv(peer_of(&self.0), TAG)?[0];
        Ok(())
    }
}

/// `isend`, `irecv_into` and `wait_all`. Each send starts the receive of its answer too.
pub(crate) struct Requests {
    endpoint: Endpoint,
    started: Option<[shmlink::Request; 2]>,
    buffer: Vec<u8>,
}

impl Requests {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, started: None, buffer: Vec::new() }
    }
}

impl Channel for Requests {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let (peer, mut buffer) = (peer_of(&self.endpoint), std::mem::take(&mut self.buffer));
        let send = self.endpoint.isend(peer, TAG, bytes)?;
        buffer.resize(bytes.len(), 0);
        self.started = Some([self.endpoint.irecv_into(peer, TAG, buffer)?, send]);
        Ok(())
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        let Some(started) = &mut self.started else {
            return Ok(self.endpoint.recv_into(peer_of(&self.endpoint), TAG, into).map(drop)?);
        };
        self.endpoint.wait_all(started)?;
        self.buffer = started[0].take_buffer().ok_or("a receive gives its buffer back")?;
        into[0] = self.buffer[0];
        Ok(())
    }
}

/// `send_batch` and `recv_batch`, for a window at a time, and `sendrecv`.
pub(crate) struct Combined {
    single: Copies,
    buffer: Vec<u8>,
    statuses: Vec<Status>,
}

impl Combined {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { single: Copies::new(endpoint), buffer: Vec::new(), statuses: Vec::new() }
    }
}

impl Channel for Combined {
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.single.send(bytes)
    }

    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        self.single.recv(into)
    }

    #[inline]
    fn exchange(&mut self, bytes: &[u8], into: &mut [u8]) -> Result<(), Failure> {
        let (peer, endpoint) = (peer_of(&self.single.endpoint), &mut self.single.endpoint);
        Ok(endpoint.sendrecv(peer, TAG, bytes, peer, TAG, into).map(drop)?)
    }

    fn send_window(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let endpoint = &mut self.single.endpoint;
        Ok(endpoint.send_batch(peer_of(endpoint), TAG, &[bytes; WINDOW])?)
    }

    fn recv_window(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        let (endpoint, mut filled) = (&mut self.single.endpoint, 0);
        self.buffer.resize(WINDOW * into.len(), 0);
        while filled < self.buffer.len() {
            let rest = &mut self.buffer[filled..];
            filled += endpoint.recv_batch(peer_of(endpoint), TAG, rest, &mut self.statuses)?;
        }
        into.copy_from_slice(&self.buffer[filled - into.len()..]);
        Ok(())
    }
}

/// A shared endpoint, on which so many `idle` threads wait for messages that never come.
pub(crate) struct Threads(SharedEndpoint, Rank);

impl Threads {
    pub(crate) fn new(endpoint: Endpoint, idle: u32) -> Result<Self, Failure> {
        let (peer, shared) = (peer_of(&endpoint), endpoint.share());
        let (started, starts) = std::sync::mpsc::channel();
        for tag in (1..=idle).map(Tag) {
            let (shared, started) = (shared.clone(), started.clone());
            let wait = move || started.send(()).map(|()| shared.recv(peer, tag).map(drop));
            thread::Builder::new().stack_size(64 << 10).spawn(wait)?;
            starts.recv()?;
        }
        shared.barrier()?;
        Ok(Self(shared, peer))
    }
}

impl Channel for Threads {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.0.send(self.1, TAG, bytes)?)
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        Ok(self.0.recv_into(self.1, TAG, into).map(drop)?)
    }
}

/// The same with tasks, on a current-thread runtime.
pub(crate) struct Tasks {
    runtime: Runtime,
    endpoint: AsyncEndpoint,
    peer: Rank,
}

impl Tasks {
    pub(crate) fn new(endpoint: Endpoint, idle: u32) -> Result<Self, Failure> {
        let (runtime, peer) =
            (Builder::new_current_thread().enable_io().build()?, peer_of(&endpoint));
        let endpoint = runtime.block_on(async {
            let endpoint = endpoint.into_async()?;
            for (tag, endpoint) in (1..=idle).map(|tag| (Tag(tag), endpoint.clone())) {
                tokio::spawn(async move { endpoint.recv(peer, tag).await.map(drop) });
                tokio::task::yield_now().await;
            }
            endpoint.barrier().await.map(|()| endpoint)
        })?;
        Ok(Self { runtime, endpoint, peer })
    }
}

impl Channel for Tasks {
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.runtime.block_on(self.endpoint.send(self.peer, TAG, bytes))?)
    }

    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        Ok(self.runtime.block_on(self.endpoint.recv_into(self.peer, TAG, into)).map(drop)?)
    }

    /// All in one task, as a program would have it.
    fn ping_pongs(
        &mut self,
        is_first: bool,
        (out, into): (&mut [u8], &mut [u8]),
        count: usize,
    ) -> Result<(), Failure> {
        self.runtime.block_on(async {
            for stamp in (0..count).map(|round| round as u8) {
                out[0] = stamp;
                for is_turn in [is_first, !is_first] {
                    if is_turn {
                        self.endpoint.send(self.peer, TAG, &*out).await?;
                    } else {
                        self.endpoint.recv_into(self.peer, TAG, into).await?;
                        (into[0] == stamp).then_some(()).ok_or(WrongStamp)?;
                    }
                }
            }
            Ok(())
        })
    }
}
