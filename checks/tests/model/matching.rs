//! proptest drives whole endpoints beside a reference model of MPI's matching rules: two plain
//! lists, searched from the front.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;
use shmlink::{Endpoint, Error, Rank, Request, Tag};
use shmlink_model::{Sim, Simulation};

use crate::reference::cases;
use crate::support::{body, config};

const RECEIVER: Rank = Rank(0);
/// In a slot, beyond the cap, and in between, so that the credit runs out at times.
const LENS: [usize; 3] = [8, 1500, 300];

#[derive(Clone, Copy, Debug)]
enum Op {
    Send(Message),
    Post(Pattern),
    CancelReceive(Index),
    DropReceive(Index),
    /// Of a message that is beyond the cap, and so has only been announced.
    CancelSend(Index),
}

#[derive(Clone, Copy, Debug)]
struct Message {
    space: usize,
    source: Rank,
    tag: Tag,
    len: usize,
}

#[derive(Clone, Copy, Debug)]
struct Pattern {
    space: usize,
    source: Option<Rank>,
    tag: Option<Tag>,
}

fn op() -> impl Strategy<Value = Op> {
    let (rank, tag) = (|| (0..3u32).prop_map(Rank), || (0..2u32).prop_map(Tag));
    let space = || prop_oneof![4 => Just(0), 1 => Just(1)];
    prop_oneof![
        5 => (space(), rank(), tag(), 0..LENS.len())
            .prop_map(|(space, source, tag, len)| Op::Send(Message { space, source, tag, len: LENS[len] })),
        5 => (space(), option::of(rank()), option::of(tag()))
            .prop_map(|(space, source, tag)| Op::Post(Pattern { space, source, tag })),
        1 => any::<Index>().prop_map(Op::CancelReceive),
        1 => any::<Index>().prop_map(Op::DropReceive),
        1 => any::<Index>().prop_map(Op::CancelSend),
    ]
}

/// Operations are named by their places in the script.
#[derive(Default)]
struct Reference {
    posted: Vec<(usize, Pattern)>,
    unexpected: Vec<(usize, Message)>,
    matched: Vec<(usize, (usize, Message))>,
}

fn accepts(pattern: Pattern, message: Message) -> bool {
    pattern.space == message.space
        && pattern.source.unwrap_or(message.source) == message.source
        && pattern.tag.unwrap_or(message.tag) == message.tag
}

impl Reference {
    fn arrive(&mut self, message: (usize, Message)) {
        match self.posted.iter().position(|&(_, pattern)| accepts(pattern, message.1)) {
            Some(oldest) => self.matched.push((self.posted.remove(oldest).0, message)),
            None => self.unexpected.push(message),
        }
        self.unexpected.sort_by_key(|&(sent, _)| sent);
    }

    /// MPI sets no order among senders, and a receive does pass one that is slow to deliver. So a
    /// pattern that has a choice of senders gets the name of the first.
    fn without_choice(&self, pattern: Pattern) -> Pattern {
        let accepted = self.unexpected.iter().filter(|&&(_, message)| accepts(pattern, message));
        let mut senders = accepted.map(|(_, message)| message.source);
        let first = senders.next().filter(|&first| senders.any(|other| other != first));
        Pattern { source: first.or(pattern.source), ..pattern }
    }

    fn post(&mut self, receive: usize, pattern: Pattern) {
        match self.unexpected.iter().position(|&(_, message)| accepts(pattern, message)) {
            Some(oldest) => self.matched.push((receive, self.unexpected.remove(oldest))),
            None => self.posted.push((receive, pattern)),
        }
    }
}

fn take<T>(list: &mut Vec<T>, which: Index) -> Option<T> {
    (!list.is_empty()).then(|| list.remove(which.index(list.len())))
}

/// Every rank follows the whole script with its own copy of the reference, and does its own part.
fn play(mut endpoint: Endpoint<Sim>, script: &[Op]) -> Result<(), Error> {
    let (me, world) = (endpoint.rank(), endpoint.world());
    let spaces = [world.duplicate(&mut endpoint)?, world];
    let mut requests: Vec<Option<Request>> = script.iter().map(|_| None).collect();
    let mut reference = Reference::default();
    for (at, &op) in script.iter().enumerate() {
        let mut cancelled = None;
        match op {
            Op::Send(message @ Message { space, source, tag, len }) => {
                reference.arrive((at, message));
                let mut on = endpoint.on(&spaces[space]);
                requests[at] =
                    (me == source).then(|| on.isend(RECEIVER, tag, body(at, len))).transpose()?;
            }
            Op::Post(pattern) => {
                let pattern @ Pattern { space, source, tag } = reference.without_choice(pattern);
                reference.post(at, pattern);
                let mut on = endpoint.on(&spaces[space]);
                let post = || {
                    if at % 2 == 0 {
                        on.irecv(source, tag)
                    } else {
                        on.irecv_into(source, tag, vec![0; 1500])
                    }
                };
                requests[at] = (me == RECEIVER).then(post).transpose()?;
            }
            Op::CancelReceive(which) => cancelled = take(&mut reference.posted, which).map(|r| r.0),
            Op::CancelSend(which) => {
                let mut announced: Vec<_> = reference
                    .unexpected
                    .iter()
                    .filter(|m| m.1.len == LENS[1])
                    .map(|m| m.0)
                    .collect();
                // One that a dropped receive has put back has gone already.
                announced.retain(|&sent| {
                    !script[sent..at].iter().any(|op| matches!(op, Op::DropReceive(_)))
                });
                cancelled = take(&mut announced, which);
                reference.unexpected.retain(|&(sent, _)| Some(sent) != cancelled);
            }
            Op::DropReceive(which) => {
                if let Some((receive, message)) = take(&mut reference.matched, which) {
                    requests[receive] = None;
                    reference.arrive(message);
                }
            }
        }
        if let Some(mut request) = cancelled.and_then(|at| requests[at].take()) {
            assert_eq!(endpoint.cancel(&mut request), Ok(true));
        }
        // An announcement, its leave, and the bytes each take a round.
        (0..4).try_for_each(|_| endpoint.progress().and_then(|_| endpoint.barrier()))?;
    }
    for &(receive, (sent, message)) in reference.matched.iter().filter(|_| me == RECEIVER) {
        let request = requests[receive].as_mut().unwrap();
        let status = endpoint.wait(request)?;
        assert_eq!((status.source(), status.tag()), (message.source, message.tag));
        let bytes =
            request.take_buffer().unwrap_or_else(|| request.take_message().unwrap().to_vec());
        assert_eq!(bytes[..status.len()], body(sent, message.len), "receive {receive}");
    }
    for &(receive, _) in reference.posted.iter().filter(|_| me == RECEIVER) {
        assert_eq!(endpoint.cancel(requests[receive].as_mut().unwrap()), Ok(true));
    }
    for &(sent, message) in reference.unexpected.iter().filter(|_| me == RECEIVER) {
        let oldest = endpoint.on(&spaces[message.space]).recv(message.source, None)?;
        assert_eq!(*oldest, body(sent, message.len));
    }
    endpoint.barrier()
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn requests_are_matched_as_mpi_would_match_them(script in vec(op(), 0..24), seed in 0..1000u64) {
        let job = Simulation::new(3).config(config("max_unmatched=1k")).seeds(seed..seed + 1);
        job.check(move |endpoint| play(endpoint, &script));
    }
}
