//! The victim's calls, and what each gives when its partner does the very same.

use arbitrary::Arbitrary;
use shmlink::{Array, Atomics, Collective, Communicator, Endpoint, Error, Feed, Heap};
use shmlink::{Rank, SharedEndpoint, Subscription, Tag, op};

use super::peer::MIRROR;
use crate::parts::{BRIEF, Len};
use crate::support::solo::Solo;

const TAG: Tag = Tag(0);

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Call {
    Exchange {
        len: Len,
        is_synchronous: bool,
    },
    Barrier,
    /// Its length is scaled up to either side of the switch between the algorithms.
    AllReduce {
        len: Len,
        scale: u8,
    },
    ReduceScatter(Len),
    AllGather(Len),
    AllToAll {
        len: Len,
        varies: bool,
    },
    Lopsided {
        call: Lopsided,
        root: bool,
        len: Len,
    },
    AllGatherBytes(Len),
    BroadcastBytes {
        root: bool,
        len: Len,
    },
    Agree(u64),
    /// Later calls are made in the new communicator, if it still has both members.
    Derive(Derivation),
    OneSided(OneSided),
}

/// Collective calls in which the two members do not send alike, so that only a lie can answer.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Lopsided {
    Broadcast,
    Reduce,
    Scan,
    ExclusiveScan,
    Gather,
    Scatter,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Derivation {
    Duplicate,
    Split,
    Shrink,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum OneSided {
    Allocate(Len),
    Free,
    PutAndGet(Len),
    Add(u32),
    Subscribe { kept: u8, max_len: Len },
    Read,
}

enum Front {
    Plain(Box<Endpoint<Solo>>),
    Shared(SharedEndpoint<Solo>),
}

pub struct Victim {
    front: Front,
    team: Communicator,
    memory: Memory,
}

#[derive(Default)]
struct Memory {
    allocated: Option<(Array<u8, Solo>, Atomics<u32, Solo>)>,
    subscription: Option<Subscription<Solo>>,
}

/// Calls a method that both front ends have, in the victim's communicator.
macro_rules! on_team {
    ($victim:ident.$method:ident($($argument:expr),*)) => {
        match &mut $victim.front {
            Front::Plain(end) => end.on(&$victim.team).$method($($argument),*),
            Front::Shared(end) => end.on(&$victim.team).$method($($argument),*),
        }
    };
}

/// The same, for a method that a plain endpoint leaves to the communicator.
macro_rules! of_team {
    ($victim:ident.$method:ident($($argument:expr),*)) => {
        match &mut $victim.front {
            Front::Plain(end) => $victim.team.$method(&mut **end, $($argument),*),
            Front::Shared(end) => end.on(&$victim.team).$method($($argument),*),
        }
    };
}

impl Victim {
    pub fn new(endpoint: Endpoint<Solo>) -> Self {
        let team = endpoint.world();
        Self { front: Front::Plain(Box::new(endpoint)), team, memory: Memory::default() }
    }

    pub fn share(self) -> Self {
        match self.front {
            Front::Plain(endpoint) => Self { front: Front::Shared(endpoint.share()), ..self },
            Front::Shared(_) => self,
        }
    }

    /// Says whether the call gave what it must if the mirror is faithful.
    pub fn call(&mut self, call: Call) -> Result<bool, Error> {
        Ok(match call {
            Call::Exchange { len, is_synchronous } => {
                let (bytes, receive) = (len.bytes(0), on_team!(self.irecv(MIRROR, TAG))?);
                let send = match is_synchronous {
                    true => on_team!(self.issend(MIRROR, TAG, &bytes))?,
                    false => on_team!(self.isend(MIRROR, TAG, &bytes))?,
                };
                let mut requests = [receive, send];
                on_team!(self.wait_all(&mut requests))?;
                requests[0].take_message().is_some_and(|message| *message == *bytes)
            }
            Call::Barrier => on_team!(self.barrier()).map(|()| true)?,
            Call::AllReduce { len, scale } => {
                let mut values = vec![3_u8; 2 * len.get() * usize::from(1 + scale % 4)];
                of_team!(self.all_reduce(&mut values, u8::wrapping_add))?;
                values.iter().all(|&sum| sum == 6)
            }
            Call::ReduceScatter(len) => {
                let (values, mut own) = (vec![3_u8; 2 * len.get()], vec![0; len.get()]);
                on_team!(self.run(Collective::reduce_scatter(&values, &mut own, op::Sum)))?;
                own.iter().all(|&sum| sum == 6)
            }
            Call::AllGather(len) => {
                let (own, mut all) = (len.bytes(0), vec![0; 2 * len.get()]);
                on_team!(self.run(Collective::all_gather(&own, &mut all)))?;
                all == own.repeat(2)
            }
            Call::AllToAll { len, varies } => {
                let (sent, len) = (len.bytes(0).repeat(2), len.get());
                let (mut got, parts) = (vec![0; 2 * len], [0..len / 2, len / 2..2 * len]);
                on_team!(self.run(match varies {
                    true => Collective::all_to_all_varying(&sent, &parts, &mut got, &parts),
                    false => Collective::all_to_all(&sent, &mut got),
                }))?;
                got == sent
            }
            Call::Lopsided { call, root, len } => {
                self.lopsided(call, Rank(root.into()), len).map(|()| true)?
            }
            Call::AllGatherBytes(len) => {
                of_team!(self.all_gather(&len.bytes(0)))? == [len.bytes(0), len.bytes(0)]
            }
            Call::BroadcastBytes { root, len } => {
                of_team!(self.broadcast(Rank(root.into()), &mut len.bytes(0))).map(|()| true)?
            }
            Call::Agree(flags) => of_team!(self.agree(flags))? == flags,
            Call::Derive(derivation) => {
                // A mirror repeats the victim's vote, and so casts none of its own.
                let (derived, size) = match derivation {
                    Derivation::Duplicate => (of_team!(self.duplicate())?, 2),
                    Derivation::Split => (of_team!(self.split(0, 0))?, 2),
                    Derivation::Shrink => (of_team!(self.shrink())?, 1),
                };
                let is_right = derived.size() == size;
                if derived.size() == 2 {
                    self.team = derived;
                }
                is_right
            }
            Call::OneSided(call) => match &mut self.front {
                Front::Plain(endpoint) => self.memory.call(call, &self.team, endpoint)?,
                Front::Shared(_) => true,
            },
        })
    }

    fn lopsided(&mut self, call: Lopsided, root: Rank, len: Len) -> Result<(), Error> {
        let (own, all) = (&mut len.bytes(0)[..], &mut len.bytes(1).repeat(2)[..]);
        let reduction = match call {
            Lopsided::Broadcast => return on_team!(self.run(Collective::broadcast(root, own))),
            Lopsided::Gather => return on_team!(self.run(Collective::gather(root, own, all))),
            Lopsided::Scatter => return on_team!(self.run(Collective::scatter(root, all, own))),
            Lopsided::Reduce => Collective::reduce_in_place(root, own, op::Sum),
            Lopsided::Scan => Collective::scan_in_place(own, op::Sum),
            Lopsided::ExclusiveScan => Collective::exclusive_scan_in_place(own, op::Sum),
        };
        on_team!(self.run(reduction))
    }
}

impl Memory {
    fn call(
        &mut self,
        call: OneSided,
        team: &Communicator,
        end: &mut Endpoint<Solo>,
    ) -> Result<bool, Error> {
        Ok(match (call, &self.allocated) {
            (OneSided::Allocate(len), _) => {
                let heap = Heap::new(team);
                self.allocated = Some((heap.array(end, len.get())?, heap.atomics(end, 1)?));
                true
            }
            (OneSided::Free, _) => {
                let Some((array, atomics)) = self.allocated.take() else { return Ok(true) };
                array.free(end).and(atomics.free(end)).map(|()| true)?
            }
            (OneSided::PutAndGet(len), Some((array, _))) => {
                let mut put = len.bytes(0);
                put.truncate(array.len());
                let (at, mut got) = (array.len() - put.len(), vec![0; put.len()]);
                array.put(end, MIRROR, at, &put)?;
                array.get(end, MIRROR, at, &mut got)?;
                got == put
            }
            (OneSided::Add(step), Some((_, atomics))) => {
                let old = atomics.fetch_add(end, MIRROR, 0, step)?;
                atomics.load(end, MIRROR, 0)? == old.wrapping_add(step)
            }
            (OneSided::PutAndGet(_) | OneSided::Add(_), None) => true,
            (OneSided::Subscribe { kept, max_len }, _) => {
                let mut feed = Feed::new(end, 1 + u32::from(kept % 4), max_len.get())?;
                feed.invite(end, MIRROR, TAG)?;
                feed.publish(end, &max_len.bytes(0))?;
                let invitation = end.recv(MIRROR, TAG)?;
                let subscription = self.subscription.insert(Subscription::open(end, &invitation)?);
                subscription.max_len() == max_len.get()
            }
            (OneSided::Read, _) => {
                let Some(subscription) = &mut self.subscription else { return Ok(true) };
                let frame = subscription.next_timeout(end, &mut [0; Len::MAX], BRIEF)?;
                assert!(frame.len <= subscription.max_len(), "a frame longer than its feed's");
                true
            }
        })
    }
}
