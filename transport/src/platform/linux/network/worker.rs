//! Channels: each is an endpoint of one UCX worker, and each packet an active message.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::new_context;
use super::ucp::{
    Arrival, EndpointParams, Handle, HandlerParams, RequestParams, Status, Ucp, WorkerAttributes,
    WorkerParams,
};
use crate::Rank;
use crate::platform::Host;
use crate::platform::linux::LinuxHost;

/// With its head it fits one segment of UCX's TCP transport, so it goes in one system call.
pub(super) const MAX_BODY_BYTES: usize = 128 << 10;
const MESSAGE_ID: c_uint = 0;

type Take<'a> = &'a mut dyn FnMut(&[u8], &[u8]);

/// What UCX's callbacks reach.
#[derive(Default)]
struct Shared {
    /// Points to a [`Take`] during a call of [`Worker::progress`].
    take: Cell<Option<NonNull<c_void>>>,
    /// Endpoints that have failed. UCX may say so on a thread of its own.
    failed: Mutex<Vec<Handle>>,
}

/// An operation that has not ended, and the bytes that it reads.
struct Pending {
    request: Handle,
    _bytes: Vec<u8>,
}

struct Channel {
    endpoint: Handle,
    /// A send has failed, or is pending. Only one may be, which bounds the memory.
    is_blocked: bool,
}

pub(super) struct Worker {
    ucp: &'static Ucp,
    context: Handle,
    worker: Handle,
    address: Vec<u8>,
    channels: BTreeMap<Rank, Channel>,
    /// Each with the peer whose channel it blocks.
    pending: Vec<(Option<Rank>, Pending)>,
    failed: Vec<Rank>,
    /// From a `Box`, which `drop` takes back.
    shared: NonNull<Shared>,
    is_armed: bool,
    host: LinuxHost,
}

// SAFETY: the worker is in UCX's serialized mode, and every call into it takes `&mut self`.
unsafe impl Send for Worker {}

impl Worker {
    /// An error is a text for people.
    pub(super) fn new(host: &LinuxHost, interface: &str) -> Result<Self, String> {
        let ucp = Ucp::get()?;
        let mut this = Self {
            ucp,
            context: new_context(ucp, interface)?,
            worker: ptr::null_mut(),
            address: Vec::new(),
            channels: BTreeMap::new(),
            pending: Vec::new(),
            failed: Vec::new(),
            shared: NonNull::from(Box::leak(Box::default())),
            is_armed: false,
            host: host.clone(),
        };
        let handler = HandlerParams::new(MESSAGE_ID, on_message, this.shared.as_ptr().cast());
        let (mut attributes, mut fd) = (WorkerAttributes::ADDRESS, -1);
        // SAFETY: each handle is used only after the call that makes it has succeeded. `shared`
        // outlives the worker, the address is copied before it is released, and the worker keeps
        // its descriptor open.
        unsafe {
            let made =
                (ucp.ucp_worker_create)(this.context, &WorkerParams::SERIALIZED, &mut this.worker);
            ucp.check("make a worker", made)?;
            let worker = this.worker;
            ucp.check("set a handler", (ucp.ucp_worker_set_am_recv_handler)(worker, &handler))?;
            ucp.check("give its address", (ucp.ucp_worker_query)(worker, &mut attributes))?;
            this.address = bytes(attributes.address, attributes.address_len).to_vec();
            (ucp.ucp_worker_release_address)(worker, attributes.address);
            ucp.check("give its descriptor", (ucp.ucp_worker_get_efd)(worker, &mut fd))?;
            host.wake_on(BorrowedFd::borrow_raw(fd)).map_err(|error| error.to_string())?;
        }
        Ok(this)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it lives until `drop`, and nobody has it mutably.
        unsafe { self.shared.as_ref() }
    }

    pub(super) fn address(&self) -> &[u8] {
        &self.address
    }

    /// `address` must come from a peer that has proved itself, since UCX trusts it.
    pub(super) fn open(&mut self, peer: Rank, address: &[u8]) {
        let params = EndpointParams::new(address, on_failure, self.shared.as_ptr().cast());
        let mut endpoint = ptr::null_mut();
        // SAFETY: the address is that of a worker, and `shared` outlives the endpoint.
        match unsafe { (self.ucp.ucp_ep_create)(self.worker, &params, &mut endpoint) } {
            Status::OK => _ = self.channels.insert(peer, Channel { endpoint, is_blocked: false }),
            _ => self.failed.push(peer),
        }
    }

    pub(super) fn post(&mut self, peer: Rank, head: &[u8], body: &[u8]) -> bool {
        let Some(channel) = self.channels.get_mut(&peer).filter(|c| !c.is_blocked) else {
            return false;
        };
        let (send, to) = (self.ucp.ucp_am_send_nbx, channel.endpoint);
        let send = |head: &[u8], body: &[u8], params| {
            let (head_len, body_len) = (head.len(), body.len());
            // SAFETY: the endpoint is open. Either the send ends within the call, or its bytes are
            // kept with its request.
            unsafe {
                send(to, MESSAGE_ID, head.as_ptr(), head_len, body.as_ptr(), body_len, params)
            }
            .request()
        };
        let (mut copy, mut outcome) = (Vec::new(), send(head, body, &RequestParams::AT_ONCE));
        if outcome == Err(Status::NO_RESOURCE) {
            copy = [head, body].concat();
            let (head, body) = copy.split_at(head.len());
            outcome = send(head, body, &RequestParams::EAGER);
        }
        channel.is_blocked = outcome != Ok(None);
        match outcome {
            Ok(None) => {}
            Ok(Some(request)) => self.pending.push((Some(peer), Pending { request, _bytes: copy })),
            Err(_) => self.failed.push(peer),
        }
        outcome.is_ok()
    }

    pub(super) fn shut(&mut self, peer: Rank) {
        let Some(Channel { endpoint, .. }) = self.channels.remove(&peer) else { return };
        // SAFETY: the endpoint is open, and is not used again.
        let closing = unsafe { (self.ucp.ucp_ep_close_nbx)(endpoint, &RequestParams::FORCE) };
        // The next endpoint may have the same address.
        self.shared().failed().retain(|&other| other != endpoint);
        if let Ok(Some(request)) = closing.request() {
            self.pending.push((None, Pending { request, _bytes: Vec::new() }));
        }
    }

    pub(super) fn shut_all(&mut self) {
        while let Some((&peer, _)) = self.channels.first_key_value() {
            self.shut(peer);
        }
    }

    pub(super) fn progress(&mut self, mut take: Take<'_>) -> bool {
        self.shared().take.set(Some(NonNull::from(&mut take).cast()));
        // SAFETY: the worker is alive, and `take` is until the pointer to it has been cleared.
        let has_moved = unsafe { (self.ucp.ucp_worker_progress)(self.worker) } > 0;
        self.shared().take.set(None);
        let has_news = self.reap() || has_moved;
        self.is_armed &= !has_news;
        has_news
    }

    /// Frees the operations that have ended, and says whether any had.
    fn reap(&mut self) -> bool {
        let before = self.pending.len();
        self.pending.retain(|&(peer, Pending { request, .. })| {
            // SAFETY: the request has not been freed.
            let status = unsafe { (self.ucp.ucp_request_check_status)(request) };
            if status == Status::IN_PROGRESS {
                return true;
            }
            // SAFETY: it has ended, and leaves the list.
            unsafe { (self.ucp.ucp_request_free)(request) };
            match peer.and_then(|peer| Some((peer, self.channels.get_mut(&peer)?))) {
                Some((_, channel)) if status == Status::OK => channel.is_blocked = false,
                Some((peer, _)) => self.failed.push(peer),
                None => {}
            }
            false
        });
        self.pending.len() < before
    }

    pub(super) fn take_failed(&mut self) -> impl Iterator<Item = Rank> {
        let endpoints = std::mem::take(&mut *self.shared().failed());
        for endpoint in endpoints {
            let found = self.channels.iter().find(|(_, channel)| channel.endpoint == endpoint);
            self.failed.extend(found.map(|(&peer, _)| peer));
        }
        self.failed.drain(..)
    }

    pub(super) fn arm(&mut self) {
        // SAFETY: the worker is alive.
        self.is_armed = unsafe { (self.ucp.ucp_worker_arm)(self.worker) } == Status::OK;
    }

    /// Whether all news from now on makes the worker's descriptor readable.
    pub(super) fn may_sleep(&self) -> bool {
        self.is_armed && self.failed.is_empty() && self.shared().failed().is_empty()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A forked child shares its parent's sockets and event queues, and lacks UCX's thread.
        if self.host.is_forked() {
            return;
        }
        self.shut_all();
        // Forced closes end without the peer, in a turn or two.
        while !self.pending.is_empty() && self.progress(&mut |_, _| {}) {}
        let pending = ManuallyDrop::new(std::mem::take(&mut self.pending));
        // SAFETY: nothing uses these again. The bytes of requests that UCX may still read are
        // leaked, and no callback runs once the worker is gone.
        unsafe {
            pending.iter().for_each(|(_, left)| (self.ucp.ucp_request_free)(left.request));
            if !self.worker.is_null() {
                (self.ucp.ucp_worker_destroy)(self.worker);
            }
            (self.ucp.ucp_cleanup)(self.context);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
        if pending.is_empty() {
            drop(ManuallyDrop::into_inner(pending));
        }
    }
}

impl Shared {
    fn failed(&self) -> MutexGuard<'_, Vec<Handle>> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// # Safety
///
/// Unless `len` is 0, `start` points to so many bytes, which last for `'a`.
unsafe fn bytes<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

unsafe extern "C" fn on_message(
    shared: *mut c_void,
    head: *const u8,
    head_len: usize,
    body: *const u8,
    body_len: usize,
    arrival: &Arrival,
) -> Status {
    // SAFETY: UCX calls this within `ucp_worker_progress`, never twice at once, with the worker's
    // `Shared` and with bytes that last for the call. `take` points to a live `Take` if it is set.
    unsafe {
        let take = (*shared.cast::<Shared>()).take.get();
        if let Some(take) = take.filter(|_| !arrival.is_rendezvous()) {
            take.cast::<Take<'_>>().as_mut()(bytes(head, head_len), bytes(body, body_len));
        }
    }
    Status::OK
}

unsafe extern "C" fn on_failure(shared: *mut c_void, endpoint: Handle, _: Status) {
    // SAFETY: UCX gives back the worker's `Shared`, of which only the mutex is touched.
    let failed = unsafe { &(*shared.cast::<Shared>()).failed };
    failed.lock().unwrap_or_else(PoisonError::into_inner).push(endpoint);
}
