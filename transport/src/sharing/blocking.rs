//! The front end for threads.

use std::sync::Arc;

use super::handle::Handle;
use crate::Endpoint;
use crate::engine::Space;
use crate::platform::{Linux, Platform};

/// An [`Endpoint`] that any number of threads use at once. It is `Clone + Send + Sync`, and leaves
/// the job when its last clone is dropped.
///
/// A thread that waits holds up no other. Messages that one thread sends to one rank arrive in
/// order, and each message goes to exactly one receive. Since another thread could always send or
/// receive, no call fails with [`NoSender`](crate::Error::NoSender) or [`UnmatchedFull`](crate::Error::UnmatchedFull).
///
/// ```
/// # use shmlink::{Any, Endpoint, Rank, Tag};
/// let shared = Endpoint::join("share-example", Rank(0), 1)?.share();
/// let receiver = shared.clone();
/// let receiver = std::thread::spawn(move || receiver.recv(Any, Tag(1)));
/// shared.send(Rank(0), Tag(1), b"across threads")?;
/// assert_eq!(&*receiver.join().unwrap()?, b"across threads");
/// # Ok::<(), shmlink::Error>(())
/// ```
pub struct SharedEndpoint<P: Platform = Linux> {
    pub(super) handle: Arc<Handle<P>>,
    pub(super) space: Option<Arc<Space>>,
}

impl<P: Platform> Endpoint<P> {
    /// Turns this endpoint into one that threads can share.
    #[must_use = "dropping it leaves the job"]
    pub fn share(self) -> SharedEndpoint<P> {
        SharedEndpoint { handle: Arc::new(Handle::new(self)), space: None }
    }
}
