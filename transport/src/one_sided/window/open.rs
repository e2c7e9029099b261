//! Making a window and freeing it.
#![allow(unsafe_code, reason = "the program names its own memory by its address")]

use std::marker::PhantomData;
use std::sync::OnceLock;

use super::accumulator::Accumulators;
use super::attach::can_copy;
use super::data::{Data, Mapped, Server};
use super::lock::MAX_MEMBERS;
use super::parts::{Block, Flavor, Part, Place, Window};
use super::private::Private;
use crate::client::{Await, Serve};
use crate::collective::astray;
use crate::element::{decode_array, encode};
use crate::layout::{Extent, Run};
use crate::one_sided::origin::Origin;
use crate::platform::Memory;
use crate::route::Route;
use crate::{Communicator, Endpoint, Error, Platform, Rank};

/// In place of an offset, for memory that cannot be mapped.
const PRIVATE: u64 = u64::MAX;

/// Gives every member the numbers of all, or else the first failure among them.
fn exchange<P: Platform, const N: usize>(
    origin: &mut impl Origin<P>,
    members: &Communicator,
    own: Result<[u64; N], Error>,
) -> Result<Vec<[u64; N]>, Error> {
    let cards = origin.gather_from(members, &card_of(&own));
    own.and(cards).and_then(read_cards)
}

fn card_of<const N: usize>(own: &Result<[u64; N], Error>) -> Vec<u8> {
    match own {
        Ok(numbers) => [&[0], &encode(numbers)[..]].concat(),
        Err(error) => [&[1], error.to_string().as_bytes()].concat(),
    }
}

fn read_cards<const N: usize>(cards: Vec<Vec<u8>>) -> Result<Vec<[u64; N]>, Error> {
    let read = |(rank, card): (Rank, Vec<u8>)| match card.split_first() {
        Some((0, numbers)) => decode_array(numbers).ok_or_else(|| astray(rank)),
        Some((_, why)) => {
            Err(Error::Abandoned { rank, reason: String::from_utf8_lossy(why).into() })
        }
        None => Err(astray(rank)),
    };
    (0..).map(Rank).zip(cards).map(read).collect()
}

fn server<M: Memory>(
    data: impl Data + Send + 'static,
    accumulators: Accumulators,
    room: (usize, Option<Extent>),
) -> Box<dyn Serve> {
    Box::new(Server::<_, M> { data, accumulators, room, platform: PhantomData })
}

/// What the members first tell each other.
struct Plan {
    flavor: Flavor,
    /// The start and the length of each member's data.
    extents: Vec<Run>,
    has_wide_atomics: bool,
}

impl Plan {
    fn agree<P: Platform>(
        origin: &mut impl Origin<P>,
        members: &Communicator,
        (flavor, own): (Flavor, Run),
    ) -> Result<Self, Error> {
        let card = [flavor as usize, own.offset, own.len, P::Memory::HAS_WIDE_ATOMICS.into()];
        let cards = exchange(origin, members, Ok(card.map(|number| number as u64)))?;
        let why = if cards.iter().any(|its| its[0] != flavor as u64) {
            "the members make different kinds of window in the same call".to_owned()
        } else if cards.len() > MAX_MEMBERS {
            format!("a window has at most {MAX_MEMBERS} members")
        } else {
            let (narrow, mut end) = (|wide| usize::try_from(wide).unwrap_or(usize::MAX), 0usize);
            let extents = cards.iter().map(|&[_, start, len, _]| {
                let offset = if flavor == Flavor::Shared { end } else { narrow(start) };
                end = end.saturating_add(narrow(len));
                Run { offset, len: narrow(len) }
            });
            let has_wide_atomics = cards.iter().all(|its| its[3] != 0);
            return Ok(Self { flavor, extents: extents.collect(), has_wide_atomics });
        };
        Err(Error::InvalidArgument(why))
    }

    /// How many bytes of data a member allocates.
    fn allocated_by(&self, member: usize) -> Option<usize> {
        match self.flavor {
            Flavor::Allocated => Some(self.extents[member].len),
            Flavor::Shared if member == 0 => {
                self.extents.last().map(|last| last.offset.saturating_add(last.len))
            }
            _ => None,
        }
    }
}

impl<P: Platform> Window<P> {
    /// Makes a window, by a collective call of `members`, which must make no others while it lasts.
    /// Unless a member dies in it, it fails at all of them or at none.
    ///
    /// `own` has the length of this rank's data and, if the window is [created](Flavor::Created), its
    /// address. Allocated data counts against `max_heap_memory`, and all shared data against member 0's.
    ///
    /// # Safety
    ///
    /// The data of a created window is [attached](Self::attach).
    pub unsafe fn new(
        origin: &mut impl Origin<P>,
        members: &Communicator,
        (flavor, own): (Flavor, Run),
        accumulators: Accumulators,
    ) -> Result<Self, Error> {
        let own = match flavor {
            Flavor::Created => own,
            Flavor::Dynamic => Run { offset: 0, len: usize::MAX },
            Flavor::Allocated | Flavor::Shared => Run { offset: 0, ..own },
        };
        let plan = Plan::agree(origin, members, (flavor, own))?;
        let numbers =
            origin.visit(|it| Ok([(); 2].map(|()| it.engine.client.windows.free_number())))?;
        let mut window = Self::open(origin, members, (&plan, numbers), accumulators)
            .inspect_err(|_| _ = Self::close(origin, numbers))?;
        let attached = match flavor {
            // SAFETY: the caller's promise.
            Flavor::Created => unsafe { window.attach_range(origin, own) },
            _ => Ok(()),
        };
        let linked = attached.and_then(|()| window.link(origin, &plan)).map(|it| it.map(u64::from));
        let cards = origin.gather_from(members, &card_of(&linked));
        // A death can fail that call here and not at others, who then use this rank's memory.
        let may_be_used = linked.is_ok() && cards.is_err();
        match linked.and(cards).and_then(read_cards) {
            Ok(cards) => {
                let [is_direct, has_outboxes] =
                    [0, 1].map(|at| cards.iter().all(|it: &[u64; 2]| it[at] != 0));
                (window.is_direct, window.fences) =
                    (is_direct, has_outboxes.then(Default::default));
            }
            Err(error) => {
                window.withdraw(own.offset);
                return if may_be_used {
                    Err(error)
                } else {
                    Self::close(origin, numbers).and(Err(error))
                };
            }
        }
        Ok(window)
    }

    /// Makes this rank's memory, and learns of the others'.
    fn open(
        origin: &mut impl Origin<P>,
        members: &Communicator,
        (plan, [control_number, data_number]): (&Plan, [u32; 2]),
        accumulators: Accumulators,
    ) -> Result<Self, Error> {
        let (own, private) = (members.rank().0 as usize, Private::default());
        let Plan { flavor, has_wide_atomics, .. } = *plan;
        let opened = origin.visit(|endpoint| {
            let cells = Block { members: plan.extents.len(), flavor }.len();
            let control = endpoint.open_window::<u32>(control_number, cells)?;
            let Some(len) = plan.allocated_by(own).map(|len| len.max(1)) else {
                let server = server::<P::Memory>(private.clone(), accumulators, (0, None));
                endpoint.engine.client.windows.open.insert(data_number, server);
                return Ok((control, (None, None)));
            };
            let (memory, offset) =
                endpoint.open_memory(data_number, len as u64, |memory, piece| {
                    server::<P::Memory>(
                        Mapped { memory, has_wide_atomics },
                        accumulators,
                        (len, piece),
                    )
                })?;
            Ok((control, (Some(Mapped { memory, has_wide_atomics }), offset)))
        });
        let card = opened.as_ref().map_err(Error::clone).map(|((_, control), (_, data))| {
            let [control, data] = [control, data].map(|offset| offset.unwrap_or(PRIVATE));
            [control_number.into(), control, data_number.into(), data]
        });
        let cards = exchange(origin, members, card)?;
        let ((control, _), (data, _)) = opened?;

        let mut parts = Vec::with_capacity(cards.len());
        for (member, (card, extent)) in cards.iter().zip(&plan.extents).enumerate() {
            let [control_at, data_at] = [0, 2].map(|at| Place {
                number: card[at] as u32,
                offset: Some(card[at + 1]).filter(|&offset| offset != PRIVATE),
            });
            let (is_own, (taken, is_accumulating)) = (member == own, Default::default());
            parts.push(Part {
                peer: members.space.roster.peer(Rank(member as u32))?,
                is_own,
                start: extent.offset,
                len: extent.len,
                data_at,
                control_at,
                data: data.clone().filter(|_| is_own).map_or_else(OnceLock::new, OnceLock::from),
                control: if is_own { control.clone().into() } else { OnceLock::new() },
                taken,
                is_accumulating,
            });
        }
        let (members, parts, (is_direct, has_sent, fences)) =
            (members.clone(), parts.into(), Default::default());
        Ok(Self {
            members,
            flavor,
            parts,
            control,
            private,
            has_wide_atomics,
            is_direct,
            has_sent,
            fences,
        })
    }

    /// Makes the links within this machine while their other ends are in this call, and finds out
    /// what can be mapped. Says whether this rank reaches all data without frames, and whether it has
    /// mapped all outboxes.
    fn link(&mut self, origin: &mut impl Origin<P>, plan: &Plan) -> Result<[bool; 2], Error> {
        let roster = &self.members.space.roster;
        let is_near = |endpoint: &mut Endpoint<P>, peer| {
            Ok(endpoint.engine.route(peer)? == Route::SHARED_MEMORY && endpoint.may_map(peer)?)
        };
        let (needs_copy, mut is_direct) =
            (matches!(self.flavor, Flavor::Created | Flavor::Dynamic), true);
        let mut link = || {
            for part in self.parts.iter().filter(|part| !part.is_own) {
                origin.visit(|endpoint| is_near(endpoint, part.peer))?;
            }
            for part in self.parts.iter_mut().filter(|part| !part.is_own) {
                if origin.visit(|endpoint| is_near(endpoint, part.peer))? {
                    origin.wait_for(Await::Link(part.peer))?;
                }
                if !origin.visit(|endpoint| is_near(endpoint, part.peer))? {
                    (part.control_at.offset, part.data_at.offset) = (None, None);
                }
                is_direct &= part.control_at.offset.is_some()
                    && (!needs_copy || origin.visit(|it| Ok(can_copy(it, part.peer)))?);
            }
            Ok(())
        };
        link().map_err(|error| roster.translate(error))?;
        if self.flavor == Flavor::Shared {
            let first @ Part { peer, data_at, .. } = &self.parts[0];
            let memory = match (first.data.get(), data_at.offset, plan.allocated_by(0)) {
                (Some(own), ..) if is_direct => own.memory.clone(),
                (None, Some(offset), Some(len)) if is_direct => {
                    Self::map(origin, (*peer, offset), len)
                        .map_err(|error| self.translate(error))?
                }
                _ => {
                    let why = "a shared window needs plain shared memory between all its members";
                    return Err(Error::InvalidArgument(why.to_owned()));
                }
            };
            let data = Mapped { memory, has_wide_atomics: self.has_wide_atomics };
            self.parts.iter_mut().for_each(|part| part.data = data.clone().into());
        }
        let mut has_outboxes = self.block().has_outboxes();
        for part in &self.parts {
            let map = || self.control_of(origin, part).map_err(|error| self.translate(error));
            has_outboxes = has_outboxes.then(map).transpose()?.flatten().is_some();
        }
        Ok([is_direct, has_outboxes])
    }

    fn close(origin: &mut impl Origin<P>, numbers: [u32; 2]) -> Result<(), Error> {
        origin.visit(|endpoint| {
            numbers.into_iter().for_each(|number| endpoint.close_window(number));
            Ok(())
        })
    }

    /// Gives the memory back, after a [fence](Self::fence). No call may follow. If this fails, other
    /// members may go on using the memory, and so it stays.
    pub fn free(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        self.fence(origin)?;
        // Until they have ended that fence, others may read this member's outbox.
        self.fences.as_ref().map_or(Ok(()), |_| origin.barrier_of(&self.members))?;
        let own = &self.parts[self.own()];
        Self::close(origin, [own.control_at.number, own.data_at.number])
    }

    /// The mapping that has a member's data, and the offset in it. `None` if there can be none.
    pub fn mapping(
        &self,
        origin: &mut impl Origin<P>,
        member: Rank,
    ) -> Result<Option<(&P::Memory, usize)>, Error> {
        let part = self.part(member)?;
        let data = self.mapped(origin, part).map_err(|error| self.translate(error))?;
        Ok(data.map(|data| (&data.memory, part.start)))
    }
}
