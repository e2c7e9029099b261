//! The program's own tasks, and their time, on any platform.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::platform::AsyncPlatform;
use crate::{AsyncEndpoint, Error};

/// A task that [`AsyncEndpoint::spawn`] started. Awaiting it gives what it returned, and dropping it
/// lets the task run on.
///
/// # Panics
///
/// Awaiting it panics if the task did, or if its runtime has shut down.
#[derive(Debug)]
pub struct Task<T>(oneshot::Receiver<T>);

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let result = Pin::new(&mut self.0).poll(context);
        result.map(|result| result.expect("the task has panicked, or lost its runtime"))
    }
}

/// On Linux these are tokio's `spawn`, `sleep` and `timeout`, and panic as those do outside a
/// runtime, or in one without timers. Unlike tokio's, they also run in the simulator.
impl<P: AsyncPlatform> AsyncEndpoint<P> {
    /// Runs the future that `work` makes as a new task, with a clone of this endpoint.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use shmlink::{Any, Endpoint, Rank, Tag};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), shmlink::Error> {
    /// let endpoint = Endpoint::join("task-example", Rank(0), 1)?.into_async()?;
    /// let receiver = endpoint.spawn(async |endpoint| endpoint.recv(Any, Tag(1)).await);
    /// endpoint.send(Rank(0), Tag(1), b"hello").await?;
    /// assert_eq!(&*endpoint.timeout(Duration::from_secs(60), receiver).await??, b"hello");
    /// # Ok(())
    /// # }
    /// ```
    pub fn spawn<F>(&self, work: impl FnOnce(Self) -> F) -> Task<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (work, (sender, result)) = (work(self.clone()), oneshot::channel());
        P::spawn(async { _ = sender.send(work.await) });
        Task(result)
    }

    /// Lets `duration` pass, which is virtual in the simulator.
    pub async fn sleep(&self, duration: Duration) {
        P::sleep(self.host(), self.now() + duration).await;
    }

    /// Gives the output of `future`, unless that takes longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`], once the future has been dropped.
    pub async fn timeout<F: Future>(
        &self,
        timeout: Duration,
        future: F,
    ) -> Result<F::Output, Error> {
        let (mut future, mut alarm) = (pin!(future), pin!(self.sleep(timeout)));
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => alarm.as_mut().poll(context).map(|()| Err(Error::Timeout)),
        })
        .await
    }
}
