//! A request of the transport's.

use std::mem::ManuallyDrop;
use std::time::Duration;

use shmlink::{Message, Request, Scope};

use crate::error::{Error, Result};
use crate::runtime::{self, call, none_yet, out_of_line, with_plain};
use crate::table::Serial;

/// `None` while it is spare, or is lent to [`wait_any`].
type Room = Box<Option<Request>>;

/// How often a thread that waits among others looks whether one of them has cancelled its request.
const PATIENCE: Duration = Duration::from_millis(100);

static SPARE: Serial<Vec<Room>> = Serial::new(Vec::new());

/// A request is hundreds of bytes. So it is written once, into a box that is used again.
pub struct Transfer(ManuallyDrop<Room>);

pub enum Ended {
    Well(shmlink::Status),
    Cancelled,
    Badly(Error),
}

impl Transfer {
    /// Starts one in `space`. Its buffers, whatever their types say, must last until it has ended.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn start(
        space: &shmlink::Communicator,
        start: impl FnOnce(&mut Scope<'_, 'static>) -> Result<Request, shmlink::Error>,
    ) -> Result<Self> {
        let mut new = Self(ManuallyDrop::new(SPARE.with(Vec::pop).unwrap_or_default()));
        runtime::with(
            #[inline(always)]
            |endpoint| {
                // SAFETY: the program's buffers are ours until its request is complete. Those of the
                // library belong to an `Operation`, which frees them only once it has ended.
                let mut scope = unsafe { endpoint.unscoped() };
                **new.0 = Some(start(&mut scope.on(space))?);
                Ok(())
            },
        )?;
        Ok(new)
    }

    #[inline]
    fn request(&mut self) -> &mut Request {
        Option::as_mut(&mut self.0).expect("it is not lent out")
    }

    /// Whether it is known to have succeeded, as a short send does at once.
    #[inline(always)]
    pub fn has_succeeded(&mut self) -> bool {
        matches!(self.request().outcome(), Some(Ok(_)))
    }

    /// Moves on, and waits for a while if it may. After an error, as after `None`, it is still running.
    #[inline(always)]
    pub fn advance(&mut self, may_wait: bool) -> Result<Option<Ended>> {
        let request = self.request();
        let looked = match (may_wait, runtime::shared()) {
            (true, Some(shared)) => {
                out_of_line(|| shared.wait_timeout(request, PATIENCE).map(Some).or_else(none_yet))
            }
            (true, None) => with_plain(
                #[inline(always)]
                |endpoint| endpoint.wait(request).map(Some),
            ),
            (false, _) => call!(test(request)),
        };
        looked.map(|status| status.map(Ended::Well)).or_else(|error| match request.outcome() {
            Some(Err(shmlink::Error::Cancelled)) => Ok(Some(Ended::Cancelled)),
            Some(_) => Ok(Some(Ended::Badly(error))),
            None => Err(error),
        })
    }

    pub fn cancel(&mut self) -> Result {
        call!(cancel(self.request())).map(drop)
    }

    pub fn take_message(&mut self) -> Option<Message> {
        self.request().take_message()
    }
}

impl Drop for Transfer {
    #[inline]
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let mut room = unsafe { ManuallyDrop::take(&mut self.0) };
        *room = None;
        SPARE.with(|spare| spare.push(room));
    }
}

/// Waits for a while until one has ended, and gives its index. `advance` must have seen none end.
pub fn wait_any(mut transfers: Vec<&mut Transfer>) -> Result<Option<usize>> {
    let mut lent: Vec<_> = transfers.iter_mut().filter_map(|it| Option::take(&mut it.0)).collect();
    let ended = match runtime::shared() {
        Some(shared) => {
            out_of_line(|| shared.wait_any_timeout(&mut lent, PATIENCE).map(Some).or_else(none_yet))
        }
        None => with_plain(|endpoint| endpoint.wait_any(&mut lent).map(Some)),
    };
    transfers.into_iter().zip(lent).for_each(|(it, request)| **it.0 = Some(request));
    Ok(ended?.map(|index| index.expect("none of them has been reported")))
}
