//! The groups of communicators, in ranks of `MPI_COMM_WORLD`, and their contexts.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use shmlink_judge::finding::Rank;
use shmlink_judge::protocol::{Collective, Context};

use crate::abi::{self, Comm, Group, Ptr, output};
use crate::error::{Error, Result, locked};
use crate::{real, site};

static KNOWN: Mutex<BTreeMap<Comm, Arc<Communicator>>> = Mutex::new(BTreeMap::new());
/// How many contexts have come of each origin.
static OFFSPRING: Mutex<BTreeMap<Context, u64>> = Mutex::new(BTreeMap::new());

/// The context that `origin` stands for at every rank.
pub fn context_of(origin: impl Hash) -> Context {
    let mut hasher = DefaultHasher::new();
    origin.hash(&mut hasher);
    Context(hasher.finish())
}

/// How often this has been called with `origin`.
pub fn next_number(origin: impl Hash) -> u64 {
    *locked(&OFFSPRING).entry(context_of(origin)).and_modify(|count| *count += 1).or_insert(1)
}

/// A new context, on which the ranks agree if they make those of one origin in the same order.
pub fn next_context(origin: impl Hash) -> Context {
    context_of((&origin, next_number(&origin)))
}

#[derive(Clone)]
pub struct Communicator {
    pub context: Context,
    /// This process's rank in it.
    pub own: usize,
    pub local: Vec<Rank>,
    /// Those whom its ranks name: the remote group, or else the local one.
    pub peers: Vec<Rank>,
    /// Of both groups, in ascending order.
    pub members: Vec<Rank>,
}

impl Communicator {
    pub fn get(comm: Comm) -> Result<Arc<Self>> {
        let unknown = || Error::new(abi::ERR_COMM, format!("{:#x} is no communicator", comm.0));
        locked(&KNOWN).get(&comm).cloned().ok_or_else(unknown)
    }

    /// Learns of one that all its members have made together.
    pub fn adopt(comm: Comm) -> Result {
        let ranks = |group_of: fn(Comm, Ptr<Group>) -> Result| {
            let mut group = output(|group| group_of(comm, group))?;
            let ranks = ranks_of(group)?;
            real::Group_free(Ptr::to(&mut group)).map(|()| ranks)
        };
        let is_inter = output(|flag| real::Comm_test_inter(comm, flag))? != 0;
        let local = ranks(real::Comm_group)?;
        let peers = if is_inter { ranks(real::Comm_remote_group)? } else { local.clone() };
        let members = sorted([&local[..], &peers].concat());
        let context = if comm == abi::COMM_WORLD { Context::WORLD } else { next_context(&members) };
        let own = output(|rank| real::Comm_rank(comm, rank))? as usize;
        Self { context, own, local, peers, members }.register(comm);
        Ok(())
    }

    pub fn register(self, comm: Comm) {
        locked(&KNOWN).insert(comm, Arc::new(self));
    }

    pub fn forget(comm: Comm) {
        locked(&KNOWN).remove(&comm);
    }

    /// The same groups with a new context, for what a collective call on this one makes.
    pub fn child(&self) -> Self {
        Self { context: next_context(self.context), ..self.clone() }
    }

    pub fn me(&self) -> Rank {
        self.local[self.own]
    }

    pub fn is_inter(&self) -> bool {
        self.members.len() > self.local.len()
    }

    /// `None` for `MPI_PROC_NULL`.
    pub fn peer(&self, rank: i64) -> Result<Option<Rank>> {
        let peer = usize::try_from(rank).ok().and_then(|rank| self.peers.get(rank)).copied();
        if peer.is_none() && rank != abi::PROC_NULL.into() {
            let why = format!("there is no rank {rank} among {}", self.peers.len());
            return Err(Error::new(abi::ERR_RANK, why));
        }
        Ok(peer)
    }

    pub fn rank_of(&self, peer: Rank) -> c_int {
        self.peers.iter().position(|&it| it == peer).map_or(abi::UNDEFINED, |rank| rank as c_int)
    }

    /// The current call as a barrier on this communicator.
    pub fn collective(&self, terms: Vec<(String, String)>) -> Collective {
        Collective { terms, ..barrier(self.context, self.members.clone()) }
    }
}

/// The current call as a barrier among `members`.
pub fn barrier(context: Context, members: Vec<Rank>) -> Collective {
    let (name, members) = (site::function().trim_end_matches("_c").to_owned(), sorted(members));
    let (terms, sends, receives) = Default::default();
    Collective { context, members, name, terms, is_barrier: true, sends, receives }
}

pub fn term(name: &str, value: impl ToString) -> (String, String) {
    (name.to_owned(), value.to_string())
}

pub fn ranks_of(group: Group) -> Result<Vec<Rank>> {
    let size = output(|size| real::Group_size(group, size))?;
    let (mut own, mut ranks) = (Vec::from_iter(0..size), vec![0; size as usize]);
    let mut world = output(|world| real::Comm_group(abi::COMM_WORLD, world))?;
    real::Group_translate_ranks(
        group,
        size,
        Ptr::to_all(&mut own),
        world,
        Ptr::to_all(&mut ranks),
    )?;
    real::Group_free(Ptr::to(&mut world))?;
    Ok(ranks.into_iter().map(|rank| Rank(rank as u32)).collect())
}

fn sorted(mut ranks: Vec<Rank>) -> Vec<Rank> {
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}
