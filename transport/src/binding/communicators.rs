//! The ways to make communicators that only the MPI library offers.

use std::sync::Arc;

use super::{Access, Raw};
use crate::collective::bridge::Place;
use crate::collective::{
    Communicator, Intercommunicator, Program, astray, kinship, new_number, port,
};
use crate::element::{decode, encode};
use crate::endpoint::{Caller, Driver, block};
use crate::engine::{Deadline, Holder, Source, Space, Within};
use crate::platform::Host;
use crate::schedule::Purpose;
use crate::{Error, Group, Platform, Rank, RequestId, Tag};

impl Access<'_> {
    /// A communicator of `group`, or `None` if this process is not in it. All members of `parent`
    /// call it, with parts of it that are equal or have no process in common.
    pub fn derive(
        &mut self,
        parent: &Communicator,
        group: Group,
    ) -> Result<Option<Communicator>, Error> {
        block!(parent.derive(self, group, Purpose::Restrict))
    }

    /// The same members with a new space, whose numbers go round as messages of `channel` with `tag`.
    /// In round *k*, each passes all that it knows to the member 2^*k* places before it.
    pub fn renumber(&mut self, channel: &Communicator, tag: Tag) -> Result<Communicator, Error> {
        let (own, size) = (channel.rank().0 as usize, channel.size() as usize);
        let mut known = vec![self.with(new_number)?];
        while known.len() < size {
            let (distance, count) = (known.len(), known.len().min(size - known.len()));
            let [to, from] = [size - distance, distance].map(|it| Rank(((own + it) % size) as u32));
            let heard = self.swap(channel, (to, from, tag), &encode(&known[..count]))?;
            known.extend(decode::<u32>(&heard));
            (known.len() == distance + count).then_some(()).ok_or_else(|| astray(from))?;
        }
        known.rotate_right(own);
        Ok(channel.numbered(channel.group().clone(), &known).expect("this process is a member"))
    }

    fn swap(
        &mut self,
        channel: &Communicator,
        (to, from, tag): (Rank, Rank, Tag),
        bytes: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let sent =
            self.with(|it| Raw(it).send(channel, (to, tag), Source::Owned(bytes.to_vec()), false))?;
        let within = Within(Some(&channel.space));
        let heard = within.pattern((Some(from), Some(tag))).and_then(|from| {
            block!(Caller { driver: &mut *self, within }.recv(from, Deadline::Never))
        });
        let heard =
            heard.and_then(|it| block!(self.until_any(&[sent], Deadline::Never)).map(|()| it));
        let sent = self.with(|it| Raw(it).collect(channel, sent));
        heard.and_then(|message| sent.map(|_| message.to_vec()))
    }

    /// A channel for [`renumber`](Self::renumber) or [`join`](Self::join) among processes that have
    /// no communicator in common. `None` if this process is not one of them.
    pub fn channel(&mut self, group: Group) -> Result<Option<Communicator>, Error> {
        self.with(|endpoint| {
            let roster = endpoint.registry.relatives.roster(group)?;
            let space = Space::new(endpoint.engine.owner, Space::INTRODUCTIONS, roster);
            Ok(Communicator::of(Arc::new(space)).map(|it| it.lane(1)))
        })
    }

    /// Joins `side` with another. Only its `leader` needs the `way`: a channel, the other leader's rank
    /// in that, and a tag.
    pub fn join(
        &mut self,
        (side, leader): (&Communicator, Rank),
        way: Result<(Communicator, Rank, Tag), Error>,
    ) -> Result<Intercommunicator, Error> {
        side.bridge(self, (leader, Place::ByIdentity), |access, own| {
            way.and_then(|(channel, other, tag)| access.swap(&channel, (other, other, tag), own))
        })
    }

    /// Gives the name of a new port, at which the user's processes on this machine can connect.
    pub fn open_port(&mut self) -> Result<String, Error> {
        let nonce = self.with(|endpoint| Ok(endpoint.engine.host().nonce()))?;
        let name = format!("shmlink-port-{nonce:016x}");
        port::open(self, &name).map(|()| name)
    }

    /// Whether any process of this user on this machine has that port open.
    pub fn has_port(&mut self, name: &str) -> Result<bool, Error> {
        self.with(|endpoint| endpoint.engine.has_listener(name))
    }

    /// The calls of those who are waiting there fail.
    pub fn close_port(&mut self, name: &str) -> Result<(), Error> {
        port::close(self, name)
    }

    /// Waits until a side connects to a port of `root`. Only that member's `name` counts.
    pub fn accept(
        &mut self,
        (side, root): (&Communicator, Rank),
        name: Result<String, Error>,
    ) -> Result<Intercommunicator, Error> {
        side.check_one_machine(self)?;
        side.bridge(self, (root, Place::First), |access, own| {
            let name = &name?;
            port::check_open(access, name)?;
            port::accept(access, (name, own), |access| port::check_open(access, name))
        })
    }

    /// Waits to be accepted, for as long as the port is open.
    pub fn connect(
        &mut self,
        (side, root): (&Communicator, Rank),
        name: Result<String, Error>,
    ) -> Result<Intercommunicator, Error> {
        side.check_one_machine(self)?;
        side.bridge(self, (root, Place::Second), |access, own| {
            let name = &name?;
            let why = || format!("no process of this user on this machine has the port {name:?}");
            port::call(access, (name, own), |access| {
                access.has_port(name)?.then_some(()).ok_or_else(|| Error::InvalidArgument(why()))
            })
        })
    }

    /// Like [`Communicator::spawn`], for a job of several programs. Only those of `root` count.
    pub fn spawn(
        &mut self,
        (side, root): (&Communicator, Rank),
        programs: Result<Vec<Program>, Error>,
    ) -> Result<Intercommunicator, Error> {
        side.spawn_all(self, root, programs)
    }

    /// Waits until the processes of other jobs that are in `awaited` have called this too, or are gone.
    pub fn take_leave(&mut self, awaited: &Group) -> Result<(), Error> {
        kinship::take_leave(self, awaited)
    }
}

impl<P: Platform> Raw<'_, P> {
    /// This process's number for a new space. See [`Communicator::numbered`].
    pub fn new_number(&mut self) -> Result<u32, Error> {
        new_number(self.0)
    }

    /// A request that ends only when some thread [says so](Self::end_event).
    pub fn open_event(&mut self) -> Result<RequestId, Error> {
        let engine = &mut self.0.engine;
        engine.enter().and_then(|()| engine.check_room_for_handle())?;
        Ok(engine.calls().open_request(Holder::Handle))
    }

    /// Ends such a request, unless it has ended.
    pub fn end_event(&mut self, id: RequestId) {
        if !self.has_ended(id) {
            self.0.engine.calls().end_request(id, Ok(()));
        }
    }
}
