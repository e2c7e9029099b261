//! Generalized requests, which the program itself declares complete.

use crate::abi;
use crate::args::{Address, Out};
use crate::communicator::Communicator;
use crate::error::{Result, error};
use crate::generalized::Callbacks;
use crate::operation::{Ending, State};
use crate::request::{When, requests};
use crate::runtime;

pub fn grequest_start(
    query: Address,
    free: Address,
    cancel: Address,
    its: Address,
    request: Out<abi::Request>,
) -> Result {
    let callbacks = Box::new(Callbacks::new(query, free, cancel, its));
    When::Start(request).run_once(&Communicator::get(abi::COMM_SELF)?, |raw, _, state| {
        *state = State::Running(raw.open_event()?, Ending::Generalized(callbacks));
        Ok(())
    })
}

pub fn grequest_complete(handle: abi::Request) -> Result {
    let freed = runtime::with(|raw| {
        let mut requests = requests(raw);
        let unknown = || error!(ERR_REQUEST, "it is no generalized request, or is complete");
        let request = requests.get(handle)?.ok_or_else(unknown)?;
        let (id, callbacks) = match &request.state {
            &State::Running(id, Ending::Generalized(ref it)) if !raw.has_ended(id) => (id, **it),
            _ => return Err(unknown()),
        };
        raw.end_event(id);
        if callbacks.is_freed {
            request.advance(raw);
            requests.remove(handle);
        }
        Ok(callbacks.is_freed.then_some(callbacks))
    });
    freed?.map_or(Ok(()), |callbacks| callbacks.free())
}
