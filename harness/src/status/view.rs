//! One job, as it is to be shown.

use super::board::{Wait, Whom};
use super::cycle::Cycle;
use super::job::Job;
use super::scene::{Node, Scene};

pub(super) struct View<'a> {
    pub(super) scene: &'a Scene,
    /// The job's place in that.
    pub(super) place: usize,
    /// An earlier look at it, if rates are wanted.
    pub(super) earlier: Option<&'a Job>,
    pub(super) cycle: Option<Cycle>,
}

impl<'a> View<'a> {
    pub(super) fn job(&self) -> &'a Job {
        &self.scene.jobs[self.place]
    }

    pub(super) fn node(&self, rank: u32) -> Node {
        Node { job: self.place, rank }
    }

    /// The peers that could end a wait of `rank` and that hold its loans, each with their number.
    pub(super) fn holders(&self, rank: u32, wait: &Wait) -> Vec<(u32, u64)> {
        let held_by = |peer| match wait.whom {
            Whom::Holders => Some(self.job().record(rank, peer)?.loans_out),
            Whom::Ranks(_) => Some(self.scene.far_record(self.node(rank), peer)?.loans_held),
            Whom::AnyRank | Whom::AnyProcess => None,
        };
        let peers = self.job().awaited(rank, wait).into_iter();
        peers.filter_map(|peer| Some((peer, held_by(peer).filter(|&count| count > 0)?))).collect()
    }
}
