//! The collective calls of an intercommunicator. Data goes straight from each member of one side to
//! each of the other, but for the reductions that all get, which are one call of both sides.

use std::ffi::c_int;

use shmlink::{Collective, Operator, Rank};

use super::communicators::private_space;
use super::given::Given;
use crate::abi;
use crate::communicator::Communicator;
use crate::datatype::{Data, Staging};
use crate::error::{Result, require, with_room};
use crate::exchange::Exchange;
use crate::operation::{Ending, State};
use crate::operator::Reduction;
use crate::request::When;
use crate::sync::Ref;

type Comm = Ref<Communicator>;
type Blocks = Vec<(Rank, Data)>;

/// A block for each member of the other side.
fn for_each(comm: &Communicator, given: Given) -> Result<Blocks> {
    Ok((0..).map(Rank).zip(given.blocks(comm.peers as usize)?).collect())
}

fn exchange(comm: &Comm, when: When, sent: Blocks, received: Blocks) -> Result {
    Exchange::run(comm, when, move |it| {
        received.iter().try_for_each(|(from, data)| it.receive(*from, data))?;
        sent.iter().try_for_each(|(to, data)| it.send(*to, data))
    })
}

/// What this process moves in a call that has a root: `all` if it is the root, and `own` if it is on
/// the other side.
fn rooted(comm: &Communicator, root: c_int, all: Given, own: Given) -> Result<(Blocks, Blocks)> {
    Ok(match root {
        abi::ROOT => (for_each(comm, all)?, Vec::new()),
        abi::PROC_NULL => (Vec::new(), Vec::new()),
        _ => {
            let size = comm.peers;
            require!((0..size).contains(&root), ERR_ROOT, "there is no rank {root} among {size}");
            (Vec::new(), [Rank(root as u32)].into_iter().zip(own.blocks(1)?).collect())
        }
    })
}

/// A broadcast too.
#[inline(never)]
pub fn scatter(all: Given, own: Given, root: c_int, comm: &Comm, when: When) -> Result {
    let (sent, received) = rooted(comm, root, all, own)?;
    exchange(comm, when, sent, received)
}

#[inline(never)]
pub fn gather(own: Given, all: Given, root: c_int, comm: &Comm, when: When) -> Result {
    let (received, sent) = rooted(comm, root, all, own)?;
    exchange(comm, when, sent, received)
}

/// An all-gather too.
#[inline(never)]
pub fn all_to_all(sent: Given, received: Given, comm: &Comm, when: When) -> Result {
    exchange(comm, when, for_each(comm, sent)?, for_each(comm, received)?)
}

fn zeroed(len: usize) -> Result<Vec<u8>> {
    let mut bytes = with_room(len)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

#[inline(never)]
pub fn reduce(
    input: Given,
    output: Given,
    op: abi::Op,
    root: c_int,
    comm: &Comm,
    when: When,
) -> Result {
    let (received, sent) = rooted(comm, root, output, input)?;
    let Some((_, result)) = received.into_iter().next() else {
        sent.iter().try_for_each(|(_, data)| Reduction::new(op, &data.of).map(drop))?;
        return exchange(comm, when, sent, Vec::new());
    };
    let (op, len, peers) = (Reduction::new(op, &result.of)?, result.len(), comm.peers as usize);
    Exchange::run(comm, when, move |it| {
        let (all, op, result) = (zeroed(len.saturating_mul(peers))?, op.clone(), result.clone());
        let all = Staging::from(all);
        let mut rest = all.lend();
        it.exchange.last_step = Some(Box::new(move || {
            let (lower, sum) = all.lend().split_at_mut(len * (peers - 1));
            lower.rchunks(len.max(1)).for_each(|part| op.apply(part, sum));
            result.unpack(sum);
        }));
        (0..peers as u32).try_for_each(|from| {
            it.receive_bytes(Rank(from), rest.split_off_mut(..len).expect("there is one for each"))
        })
    })
}

/// Makes a call of all members. `prepare` gives it, and a last step that owns its buffers.
fn together<O: Operator<u8> + Send + 'static, F: FnOnce() + Send + 'static>(
    comm: &Comm,
    when: When,
    prepare: impl Fn() -> Result<(Collective<'static, u8, O>, F)> + Send + 'static,
) -> Result {
    // Ranks may start their persistent calls in different orders.
    let space = matches!(when, When::Persist(_)).then(|| private_space(comm)).transpose()?;
    when.run(comm, move |raw, comm, state| {
        let ((call, last_step), space) = (prepare()?, space.as_ref().unwrap_or(comm.all()));
        let request = State::start(raw, space, |scope| scope.start(call))?;
        *state = State::Running(request, Ending::Collective(Box::new(last_step)));
        Ok(())
    })
}

#[inline(never)]
pub fn barrier(comm: &Comm, when: When) -> Result {
    together(comm, when, || Ok((Collective::barrier(), || ())))
}

/// Reduces the items of both sides at once, and keeps them apart.
///
/// The buffer has a half for each side, and a member fills only its own. A half is a row of records,
/// each with the length of its items ahead of them. A length of 0 says that nobody has filled it.
struct BySide {
    op: Reduction,
    /// The most bytes of items in a record.
    room: usize,
}

impl BySide {
    /// It keeps the items aligned.
    const HEAD: usize = 16;
    const USUAL_ROOM: usize = 8 << 10;

    fn len_in(record: &[u8]) -> usize {
        let head = record.first_chunk().expect("a record has a head");
        (u64::from_le_bytes(*head) as usize).min(record.len() - Self::HEAD)
    }
}

impl Operator<u8> for BySide {
    fn combine(&mut self, ours: &mut [u8], theirs: &mut [u8], is_ours_left: bool) {
        for (ours, theirs) in ours.chunks_mut(self.unit()).zip(theirs.chunks_mut(self.unit())) {
            match (Self::len_in(ours), Self::len_in(theirs)) {
                (_, 0) => {}
                (0, _) => ours.copy_from_slice(theirs),
                (len, _) => {
                    let items = Self::HEAD..Self::HEAD + len;
                    self.op.combine(&mut ours[items.clone()], &mut theirs[items], is_ours_left);
                }
            }
        }
    }

    fn unit(&self) -> usize {
        Self::HEAD + self.room.next_multiple_of(Self::HEAD)
    }
}

/// Gives `output` the reduction of the other side's `input`, from so many items on.
#[inline(never)]
pub fn all_reduce(
    input: Data,
    (output, skipped): (Data, usize),
    op: abi::Op,
    comm: &Comm,
    when: When,
) -> Result {
    let (op, len) = (Reduction::new(op, &input.of)?, input.len());
    let room = op.unit() * (len.min(BySide::USUAL_ROOM) / op.unit()).max(1);
    let is_first = comm.all().group().translate(Rank(0), comm.group()).is_some();
    together(comm, when, move || {
        let (by_side, output) = (BySide { op: op.clone(), room }, output.clone());
        let (record, start) = (by_side.unit(), skipped * op.unit());
        let half = len.div_ceil(room).saturating_mul(record);
        let (ours, theirs) = if is_first { (0, half) } else { (half, 0) };
        let mut both = zeroed(half.saturating_mul(2))?;
        for (record, at) in both[ours..][..half].chunks_mut(record).zip((0..len).step_by(room)) {
            let filled = room.min(len - at);
            record[..8].copy_from_slice(&(filled as u64).to_le_bytes());
            input.pack_at(at, &mut record[BySide::HEAD..][..filled]);
        }
        let both = Staging::from(both);
        let call = Collective::all_reduce_in_place(both.lend(), by_side);
        let last_step = move || {
            let mut done = 0;
            while done < output.len() {
                let (index, within) = ((start + done) / room, (start + done) % room);
                let piece = (room - within).min(output.len() - done);
                let place = theirs + index * record + BySide::HEAD + within;
                output.unpack_at(done, &both[place..][..piece]);
                done += piece;
            }
        };
        Ok((call, last_step))
    })
}
