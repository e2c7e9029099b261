//! An operation that is a set of sends and receives, which all start at once.
//!
//! Ranks start their collective calls in the same order, and messages do not overtake each other. So
//! one tag serves all exchanges of a communicator but the persistent ones.

use shmlink::{Buffer, Rank, Raw, Tag};

use crate::communicator::{Communicator, Lane};
use crate::datatype::Data;
use crate::error::Result;
pub use crate::operation::Exchange;
use crate::operation::{Outcome, State};
use crate::request::When;
use crate::sync::{Ref, lock};

/// An exchange while its sends and receives are started.
pub struct Starting<'a, 'r> {
    raw: &'a mut Raw<'r>,
    channel: (&'a shmlink::Communicator, Tag),
    pub exchange: Exchange,
}

impl Starting<'_, '_> {
    pub fn send(&mut self, to: Rank, data: &Data) -> Result {
        let (raw, (space, tag)) = (&mut *self.raw, self.channel);
        if !data.send_now(raw, space, (to, tag)) {
            self.exchange.parts.push((raw.send(space, (to, tag), data.source(), false)?, None));
        }
        Ok(())
    }

    pub fn receive(&mut self, from: Rank, data: &Data) -> Result {
        self.receive_into(from, data.buffer(), data.len())
    }

    pub fn receive_bytes(&mut self, from: Rank, buffer: &'static mut [u8]) -> Result {
        let len = buffer.len();
        self.receive_into(from, buffer.into(), len)
    }

    fn receive_into(&mut self, from: Rank, buffer: Buffer, len: usize) -> Result {
        let (space, tag) = self.channel;
        let id = self.raw.receive(space, (Some(from), Some(tag)), buffer)?;
        self.exchange.parts.push((id, Some(len)));
        Ok(())
    }
}

impl Exchange {
    /// Starts what `plan` asks for. If that fails, what has been started is given up.
    pub fn start(
        (raw, comm): (&mut Raw, &Communicator),
        (lane, tag): (Lane, Tag),
        plan: impl FnOnce(&mut Starting) -> Result,
    ) -> Result<State> {
        let exchange = Self { parts: Vec::new(), outcome: Outcome::EMPTY, last_step: None };
        let mut starting = Starting { raw, channel: (comm.lane(lane), tag), exchange };
        let planned = plan(&mut starting);
        let mut exchange = Box::new(starting.exchange);
        exchange.outcome.result = planned.clone();
        exchange.parts.reverse();
        let mut state = exchange.go_on();
        planned.inspect_err(|_| state.give_up(raw, comm)).map(|()| state)
    }

    /// Runs, starts or keeps a collective call.
    pub fn run(
        comm: &Ref<Communicator>,
        when: When,
        plan: impl Fn(&mut Starting) -> Result + Send + 'static,
    ) -> Result {
        let mut tag = Tag(0);
        if let When::Persist(_) = when {
            let count = &mut lock(&comm.tags).persistent_exchanges;
            *count = count.wrapping_add(1).max(1);
            tag = Tag(*count);
        }
        when.run(comm, move |raw, comm, state| {
            *state = Self::start((raw, comm), (Lane::Exchanges, tag), &plan)?;
            Ok(())
        })
    }
}
