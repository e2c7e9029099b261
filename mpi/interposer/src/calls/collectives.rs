//! Collective calls that move data, each as the pieces that it sends and receives.

use std::ffi::c_int;
use std::sync::Arc;

use bytes::Bytes;
use shmlink_judge::finding::Rank;
use shmlink_judge::protocol::{Collective, Outcome, Step};
use shmlink_judge::signature::Signature;

use super::blocks::Blocks;
use crate::abi::{self, Address, Comm, Ptr, output};
use crate::buffer::{Buffer, Typed};
use crate::claims::Use;
use crate::communicator::{self, Communicator, term};
use crate::error::{Error, Result};
use crate::operation::{self, Plan, empty};
use crate::real;
use crate::request::{Sort, When};

/// One rank's part in a collective call, while it is being described.
pub struct Part {
    pub(super) handle: Comm,
    when: When,
    pub(super) comm: Arc<Communicator>,
    pub(super) terms: Vec<(String, String)>,
    pub(super) buffers: Vec<(Buffer, Use)>,
    pub(super) sends: Vec<(Vec<Rank>, Buffer)>,
    pub(super) receives: Vec<(Rank, Signature)>,
    is_barrier: bool,
}

/// What a rank is in a call that has a root.
pub(super) struct Role {
    pub(super) is_root: bool,
    /// The root, if this rank exchanges data with it. Within one group, the root does so itself.
    pub(super) root: Option<Rank>,
}

/// The library would communicate if it were to check the call, so its arguments are checked one by one.
pub fn begin(handle: Comm, when: When) -> Result<Part> {
    output(|size| real::Comm_size(handle, size))?;
    let (terms, buffers, sends, receives) = Default::default();
    let comm = Communicator::get(handle)?;
    Ok(Part { handle, when, comm, terms, buffers, sends, receives, is_barrier: false })
}

impl Part {
    pub fn barrier(self) -> Result {
        Self { is_barrier: true, ..self }.run(|_| Ok(()))
    }

    pub fn broadcast(mut self, typed: Typed, root: i64) -> Result {
        match self.role(root)? {
            Role { is_root: true, .. } => {
                let others = self.comm.peers.iter().copied().filter(|&peer| peer != self.comm.me());
                self.send(others.collect(), self.buffer(typed)?, true);
            }
            Role { root: Some(root), .. } => self.receive(root, self.buffer(typed)?),
            Role { root: None, .. } => {}
        }
        self.copy()
    }

    pub fn gather(mut self, own: Typed, all: Blocks, root: i64) -> Result {
        let Role { is_root, root } = self.role(root)?;
        if let Some(root) = root {
            self.contribute(vec![root], own, all, is_root)?;
        }
        if is_root {
            self.receive_from_all(all)?;
        }
        self.copy()
    }

    pub fn scatter(mut self, all: Blocks, own: Typed, root: i64) -> Result {
        let (Role { is_root, root }, comm) = (self.role(root)?, Arc::clone(&self.comm));
        let is_in_place = root.is_some() && self.is_in_place(own.0, is_root)?;
        for (index, &peer) in comm.peers.iter().enumerate().filter(|_| is_root) {
            if !(is_in_place && peer == comm.me()) {
                self.send(vec![peer], all.get(index, self.handle)?, true);
            }
        }
        if let Some(root) = root.filter(|_| !is_in_place) {
            self.receive(root, self.buffer(own)?);
        }
        self.copy()
    }

    pub fn all_gather(mut self, own: Typed, all: Blocks) -> Result {
        self.agree_on_place(own.0);
        self.contribute(self.comm.peers.clone(), own, all, true)?;
        self.receive_from_all(all)?;
        self.copy()
    }

    pub fn all_to_all(mut self, out: Blocks, back: Blocks) -> Result {
        let is_in_place = self.is_in_place(out.address(), true)?;
        self.agree_on_place(out.address());
        let source = if is_in_place { back } else { out };
        for (index, peer) in self.comm.peers.clone().into_iter().enumerate() {
            self.send(vec![peer], source.get(index, self.handle)?, !is_in_place);
        }
        self.receive_from_all(back)?;
        self.copy()
    }

    pub fn neighbours(mut self, out: Blocks, back: Blocks) -> Result {
        let Neighbours { sources, targets } = Neighbours::of(self.handle, self.comm.own as c_int)?;
        for (index, rank) in targets {
            let Some(peer) = self.comm.peer(rank.into())? else { continue };
            self.send(vec![peer], out.get(index, self.handle)?, true);
        }
        for (index, rank) in sources.into_iter().enumerate() {
            let Some(peer) = self.comm.peer(rank.into())? else { continue };
            self.receive(peer, back.get(index, self.handle)?);
        }
        self.copy()
    }

    pub(super) fn role(&mut self, root: i64) -> Result<Role> {
        let (me, is_named) = (self.comm.me(), root == abi::ROOT.into());
        if !self.comm.is_inter() && !(0..self.comm.peers.len() as i64).contains(&root) {
            let why = format!("there is no root {root} among {} ranks", self.comm.peers.len());
            return Err(Error::new(abi::ERR_ROOT, why));
        }
        let root = if is_named { None } else { self.comm.peer(root)? };
        self.terms.extend(root.or(is_named.then_some(me)).map(|root| term("root", root)));
        Ok(Role { is_root: is_named || root == Some(me), root })
    }

    pub(super) fn buffer(&self, typed: Typed) -> Result<Buffer> {
        Buffer::checked(typed, self.handle)
    }

    /// `has_result` says whether this rank has the other buffer, where its data then is.
    pub(super) fn is_in_place(&self, address: Address, has_result: bool) -> Result<bool> {
        if address == abi::IN_PLACE && (!has_result || self.comm.is_inter()) {
            return Err(Error::new(
                abi::ERR_BUFFER,
                "this rank cannot give MPI_IN_PLACE to this call",
            ));
        }
        Ok(address == abi::IN_PLACE)
    }

    /// For a call in which all ranks must give `MPI_IN_PLACE`, or none.
    pub(super) fn agree_on_place(&mut self, source: Address) {
        self.terms.push(term("use of MPI_IN_PLACE", source == abi::IN_PLACE));
    }

    /// A piece that is sent from the receive buffer has no claim of its own.
    pub(super) fn send(&mut self, peers: Vec<Rank>, buffer: Buffer, has_claim: bool) {
        self.buffers.extend(has_claim.then(|| (buffer.clone(), Use::Read)));
        self.sends.push((peers, buffer));
    }

    fn contribute(&mut self, peers: Vec<Rank>, own: Typed, all: Blocks, receives: bool) -> Result {
        let is_in_place = self.is_in_place(own.0, receives)?;
        let buffer =
            if is_in_place { all.get(self.comm.own, self.handle) } else { self.buffer(own) }?;
        self.send(peers, buffer, !is_in_place);
        Ok(())
    }

    fn receive(&mut self, peer: Rank, buffer: Buffer) {
        self.receives.push((peer, buffer.signature.clone()));
        self.buffers.push((buffer, Use::Write));
    }

    fn receive_from_all(&mut self, all: Blocks) -> Result {
        for (index, peer) in self.comm.peers.clone().into_iter().enumerate() {
            self.receive(peer, all.get(index, self.handle)?);
        }
        Ok(())
    }

    /// Runs a call that puts each piece in a buffer of its own.
    fn copy(self) -> Result {
        let written = self.buffers.iter().filter(|(_, usage)| *usage == Use::Write);
        let rooms = Vec::from_iter(written.map(|(buffer, _)| buffer.clone()));
        self.run(move |pieces| {
            rooms.iter().zip(pieces).for_each(|(room, piece)| room.scatter(&piece));
            Ok(())
        })
    }

    /// `deliver` gets the pieces, unless there are none.
    pub(super) fn run(
        self,
        deliver: impl Fn(Vec<Bytes>) -> Result + Send + Sync + 'static,
    ) -> Result {
        let Self { when, comm, terms, buffers, sends, receives, is_barrier, .. } = self;
        let mut call = Collective { is_barrier: false, ..comm.collective(terms) };
        if let When::Persist(_) = when {
            // Making it is a collective call of its own. Its starts then meet only each other.
            operation::perform(Step::Collective(call.clone()));
            call.context = communicator::next_context(comm.context);
        }
        let steps = move || {
            let sends =
                sends.iter().map(|(peers, buffer)| (peers.clone(), buffer.data())).collect();
            vec![Step::Collective(Collective {
                sends,
                receives: receives.clone(),
                is_barrier,
                ..call.clone()
            })]
        };
        let deliver = move |outcome| match outcome {
            Outcome::Pieces(pieces) => deliver(pieces).map(|()| empty()),
            _ => Ok(empty()),
        };
        when.run(Sort::Bound, Plan { buffers, steps: Box::new(steps), deliver: Box::new(deliver) })
    }
}

struct Neighbours {
    sources: Vec<c_int>,
    /// Each with the index of its block, in the order in which the targets receive them.
    targets: Vec<(usize, c_int)>,
}

impl Neighbours {
    fn of(comm: Comm, own: c_int) -> Result<Self> {
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        match output(|sort| real::Topo_test(comm, sort))? {
            abi::CART => {
                for axis in 0..output(|count| real::Cartdim_get(comm, count))? {
                    let (mut below, mut above) = (0, 0);
                    real::Cart_shift(comm, axis, 1, Ptr::to(&mut below), Ptr::to(&mut above))?;
                    sources.extend([below, above]);
                }
                // What goes up arrives from below, also if both neighbours are one rank.
                let targets = (0..sources.len()).map(|at| (at ^ 1, sources[at ^ 1])).collect();
                return Ok(Self { sources, targets });
            }
            abi::GRAPH => {
                let count = output(|count| real::Graph_neighbors_count(comm, own, count))?;
                sources.resize(count as usize, 0);
                real::Graph_neighbors(comm, own, count, Ptr::to_all(&mut sources))?;
                targets.clone_from(&sources);
            }
            _ => {
                let (mut ins, mut outs) = (0, 0);
                real::Dist_graph_neighbors_count(
                    comm,
                    Ptr::to(&mut ins),
                    Ptr::to(&mut outs),
                    Ptr::to(&mut 0),
                )?;
                (sources, targets) = (vec![0; ins as usize], vec![0; outs as usize]);
                let mut weights = vec![0; ins.max(outs) as usize + 1];
                let [from, to, weights] =
                    [&mut sources, &mut targets, &mut weights].map(|it| Ptr::to_all(it));
                real::Dist_graph_neighbors(comm, ins, from, weights, outs, to, weights)?;
            }
        }
        Ok(Self { sources, targets: targets.into_iter().enumerate().collect() })
    }
}
