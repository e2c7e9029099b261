//! Either kind of endpoint, for a binding that learns only at run time which it has.

use crate::endpoint::{Driver, EngineOf, block};
use crate::engine::{Deadline, RequestId};
use crate::{Endpoint, Error, Linux, SharedEndpoint};

/// The way to an endpoint for a call of many steps, which holds no lock while it waits.
pub enum Access<'a> {
    /// One thread has it.
    Plain(&'a mut Endpoint),
    /// Threads share it.
    Shared(&'a SharedEndpoint),
}

impl Access<'_> {
    /// Waits until one of the requests has ended, or only looks whether one could.
    pub fn wait(&mut self, any_of: &[RequestId], may_wait: bool) -> Result<(), Error> {
        match block!(self.until_any(any_of, if may_wait { Deadline::Never } else { Deadline::Now }))
        {
            Err(Error::WouldBlock) if !may_wait => Ok(()),
            outcome => outcome,
        }
    }
}

impl Driver for Access<'_> {
    type Platform = Linux;
    const BLOCKS: bool = true;

    fn unshared(&mut self) -> Option<&mut Endpoint> {
        match self {
            Self::Plain(endpoint) => Some(endpoint),
            Self::Shared(_) => None,
        }
    }

    fn with<T>(&mut self, act: impl FnOnce(&mut Endpoint) -> Result<T, Error>) -> Result<T, Error> {
        match self {
            Self::Plain(endpoint) => act(endpoint),
            Self::Shared(shared) => shared.caller().driver.with(act),
        }
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut EngineOf<Self>) + Send + 'static) {
        match self {
            Self::Plain(endpoint) => endpoint.clean_up(act),
            Self::Shared(shared) => shared.caller().driver.clean_up(act),
        }
    }

    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error> {
        match self {
            Self::Plain(endpoint) => endpoint.until_any(any_of, deadline).await,
            Self::Shared(shared) => shared.caller().driver.until_any(any_of, deadline).await,
        }
    }
}
