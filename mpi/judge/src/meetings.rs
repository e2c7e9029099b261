//! Collective calls.
//!
//! Each is a set of pieces between members. A member may leave once the pieces for it have come, or,
//! if the call synchronises, once all members have. The calls on one context meet in their order.

use std::collections::{BTreeMap, BTreeSet};

use crate::choice::Topic;
use crate::clock::Clock;
use crate::finding::{Kind, Part, Rank};
use crate::protocol::{Collective, Context, Data, Outcome};
use crate::run::{Run, Start};
use crate::signature::Signature;

struct Arrival {
    start: Start,
    name: String,
    members: Vec<Rank>,
    terms: Vec<(String, String)>,
    is_barrier: bool,
    sends: BTreeMap<Rank, Vec<Data>>,
    /// Each with its place in the outcome.
    receives: BTreeMap<Rank, Vec<(usize, Signature)>>,
    /// Those who must come before it may leave. `None` once it has left.
    awaited: Option<BTreeSet<Rank>>,
}

#[derive(Default)]
pub(crate) struct Meetings {
    /// How many calls each member has made on each context.
    counts: BTreeMap<(Context, Rank), u64>,
    /// Those that some members have yet to come to.
    open: BTreeMap<(Context, u64), BTreeMap<Rank, Arrival>>,
}

impl Meetings {
    pub(crate) fn arrive(&mut self, run: &mut Run, start: Start, collective: Collective) {
        let (rank, context) = (start.key.0, collective.context);
        let count = self.counts.entry((context, rank)).or_default();
        *count += 1;
        let meeting = self.open.entry((context, *count)).or_default();
        meeting.insert(rank, Arrival::new(run, start, collective));

        let new = &meeting[&rank];
        for old in meeting.values().filter(|old| old.rank() != rank).chain([new]) {
            if let Some(text) = old.disagreement(new) {
                return run.condemn(Kind::Mismatch, text, old.parts(new));
            }
            if let Some(text) = old.misfit(new).or_else(|| new.misfit(old)) {
                run.accuse(Kind::Mismatch, text, old.parts(new));
            }
        }
        let (present, is_full) =
            (Vec::from_iter(meeting.keys().copied()), meeting.len() >= new.members.len());
        let mut leaving = Vec::new();
        for (&member, Arrival { awaited, .. }) in meeting.iter_mut() {
            let come = if member == rank { &present[..] } else { &[rank] };
            awaited
                .iter_mut()
                .for_each(|awaited| come.iter().for_each(|it| _ = awaited.remove(it)));
            leaving.extend(awaited.take_if(|awaited| awaited.is_empty()).map(|_| member));
        }
        leaving.iter().for_each(|member| meeting[member].leave(run, meeting));
        if is_full {
            self.open.remove(&(context, *count));
        }
    }

    /// For each call that not all members have made, one who has, and one who has not.
    pub(crate) fn unattended(&self) -> impl Iterator<Item = (&Start, Rank)> {
        self.open.values().filter_map(|meeting| {
            let first = meeting.values().next()?;
            Some((&first.start, *first.members.iter().find(|it| !meeting.contains_key(it))?))
        })
    }
}

impl Arrival {
    fn new(run: &mut Run, start: Start, collective: Collective) -> Self {
        let Collective { members, name, terms, is_barrier, .. } = collective;
        let (mut sends, mut receives) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (peers, data) in collective.sends {
            peers.into_iter().for_each(|peer| sends.entry(peer).or_default().push(data.clone()));
        }
        let mut awaited = BTreeSet::from([start.key.0]);
        for (place, (peer, room)) in collective.receives.into_iter().enumerate() {
            awaited.extend((room.len_bytes > 0).then_some(peer));
            receives.entry(peer).or_default().push((place, room));
        }
        let (number, verb) = (start.key.1.0, "waits for all other members in");
        if is_barrier
            || awaited.len() < members.len()
                && run.chooser.does(Topic::Synchronising, number, verb, &start.at.call)
        {
            awaited.extend(&members);
        }
        Self { start, name, members, terms, is_barrier, sends, receives, awaited: Some(awaited) }
    }

    fn rank(&self) -> Rank {
        self.start.key.0
    }

    fn disagreement(&self, other: &Self) -> Option<String> {
        if self.name != other.name {
            return Some(format!("{} meets {} as the next collective call", self.name, other.name));
        }
        self.terms.iter().find_map(|(name, value)| {
            let (_, its) = other.terms.iter().find(|(its, _)| its == name)?;
            (value != its).then(|| format!("the ranks disagree on the {name} of {}", self.name))
        })
    }

    /// What is wrong with the pieces from this one to `receiver`.
    fn misfit(&self, receiver: &Self) -> Option<String> {
        let (from, to) = (self.rank(), receiver.rank());
        let sent = self.sends.get(&to).map_or(&[][..], Vec::as_slice);
        let rooms = receiver.receives.get(&from).map_or(&[][..], Vec::as_slice);
        let nothing = Signature::default();
        (0..sent.len().max(rooms.len())).find_map(|at| {
            let data = sent.get(at).map_or(&nothing, |data| &data.signature);
            let room = rooms.get(at).map_or(&nothing, |(_, room)| room);
            let why = data.difference(room)?;
            Some(format!("{from} sends {data}, where {to} expects {room}: {why}"))
        })
    }

    fn parts(&self, other: &Self) -> Vec<Part> {
        let both = [self].into_iter().chain(Some(other).filter(|it| it.rank() != self.rank()));
        both.map(|it| Part::new("calls", &it.start.at.call)).collect()
    }

    /// It learns only what the data tells it, even if the call has synchronised.
    fn leave(&self, run: &mut Run, meeting: &BTreeMap<Rank, Self>) {
        let mut pieces = vec![Default::default(); self.receives.values().map(Vec::len).sum()];
        let mut news = Clock::default();
        for (peer, sender) in meeting {
            let rooms = self.receives.get(peer).into_iter().flatten();
            // What a rank learns as it finalizes comes too late to be of use.
            let mut has_told = self.is_barrier && self.name != "MPI_Finalize";
            for ((place, _), data) in
                rooms.zip(sender.sends.get(&self.rank()).into_iter().flatten())
            {
                pieces[*place] = data.bytes.clone();
                has_told |= !data.bytes.is_empty();
            }
            if has_told {
                news.join(&sender.start.at.clock);
            }
        }
        let outcome = if pieces.is_empty() { Outcome::Done } else { Outcome::Pieces(pieces) };
        run.complete(self.start.key, outcome, &news);
    }
}
