//! Either kind of endpoint, for a binding that learns only at run time which it has.

use super::SharedEndpoint;
use super::blocking::Blocking;
use crate::endpoint::{Driver, EngineOf};
use crate::engine::{Deadline, RequestId};
use crate::{Endpoint, Error, Linux};

/// The way to an endpoint for a call of many steps, which holds no lock while it waits.
pub enum Access<'a> {
    /// One thread has it.
    Plain(&'a mut Endpoint),
    /// Threads share it.
    Shared(&'a SharedEndpoint),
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
            Self::Shared(shared) => Blocking(shared.handle()).with(act),
        }
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut EngineOf<Self>) + Send + 'static) {
        match self {
            Self::Plain(endpoint) => endpoint.clean_up(act),
            Self::Shared(shared) => Blocking(shared.handle()).clean_up(act),
        }
    }

    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error> {
        match self {
            Self::Plain(endpoint) => endpoint.until_any(any_of, deadline).await,
            Self::Shared(shared) => Blocking(shared.handle()).until_any(any_of, deadline).await,
        }
    }
}
