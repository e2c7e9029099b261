//! Sends, receives and probes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use shmlink_explain::diagram::{self, Mark};

use crate::attached::Attached;
use crate::choice::Topic;
use crate::clock::{Clock, Stamp};
use crate::finding::{Call, Kind, Part, Rank};
use crate::mailbox::{Mailbox, Pair};
use crate::protocol::{Context, Data, Mode, OpId, Outcome, Pattern, Pool, Purpose};
use crate::run::{Delivery, Key, Run, Start};
use crate::signature::Signature;

/// A sender that is so far ahead waits for its receives under any seed, as it would in any library.
const MAX_BUFFERED_BYTES: u64 = 256 << 20;

/// A communicator, and a receiver on it.
type Address = (Context, Rank);

struct Message {
    start: Start,
    tag: i32,
    mode: Mode,
    data: Data,
    hold: Hold,
}

/// What a message holds up until it is matched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Nothing,
    Sender,
    Room(Pool),
}

struct Receive {
    start: Start,
    purpose: Purpose,
}

/// A receive from any source, with the matches that it can have.
pub(crate) struct Wildcard {
    address: Address,
    options: Vec<Pair>,
    pub(crate) age: u64,
    pub(crate) call: Rc<Call>,
}

#[derive(Default)]
pub(crate) struct Messages {
    mailboxes: BTreeMap<Address, Mailbox<Receive, Message>>,
    /// At least those that have a receive from any source.
    with_wildcards: BTreeSet<Address>,
    /// Where the operations are that have not matched, and their ages.
    queued: BTreeMap<Key, (Address, u64)>,
    /// By the matched probe that has it.
    taken: BTreeMap<Key, Message>,
    pools: BTreeMap<(Rank, Pool), Attached>,
    buffered_bytes: u64,
}

impl Messages {
    pub(crate) fn send(
        &mut self,
        run: &mut Run,
        start: Start,
        address @ (context, to): Address,
        (tag, mode, data): (i32, Mode, Data),
    ) {
        let (key @ (from, OpId(number)), age) = (start.key, start.at.age);
        run.trace.add(&start.at.call, Mark::Send(arrow(&start, to)));
        self.buffered_bytes += data.signature.len_bytes;
        let mut waits = |verb| run.chooser.does(Topic::Unbuffered, number, verb, &start.at.call);
        let hold = match mode {
            Mode::Synchronous => Hold::Sender,
            Mode::Buffered => {
                let stays = waits("has its message stay in the attached buffer after");
                self.reserve(run, &start, (context, data.signature.len_bytes), stays)
            }
            _ if waits("gets no buffering for") => Hold::Sender,
            _ if self.buffered_bytes > MAX_BUFFERED_BYTES => Hold::Sender,
            _ => Hold::Nothing,
        };
        if hold != Hold::Sender {
            run.release(key);
        }
        self.queued.insert(key, (address, age));
        let message = Message { start, tag, mode, data, hold };
        let forced = self.mailboxes.entry(address).or_default().send(age, from, tag, message);
        forced.into_iter().for_each(|pair| self.join(run, address, pair));
    }

    pub(crate) fn receive(
        &mut self,
        run: &mut Run,
        start: Start,
        (context, pattern, purpose): (Context, Pattern, Purpose),
    ) {
        let (address, age) = ((context, start.key.0), start.at.age);
        self.queued.insert(start.key, (address, age));
        if pattern.from.is_none() {
            self.with_wildcards.insert(address);
        }
        let receive = Receive { start, purpose };
        let forced = self.mailboxes.entry(address).or_default().post(age, pattern, receive);
        forced.into_iter().for_each(|pair| self.join(run, address, pair));
    }

    pub(crate) fn collect(&mut self, run: &mut Run, start: &Start, probe: OpId, room: &Signature) {
        match self.taken.remove(&(start.key.0, probe)) {
            Some(message) => self.deliver(run, message, start, room),
            None => run.release(start.key),
        }
    }

    /// Cancels an operation, unless it has matched.
    pub(crate) fn cancel(&mut self, run: &mut Run, key: Key) {
        let Some((address, age)) = self.queued.remove(&key) else { return };
        let mailbox = self.mailboxes.entry(address).or_default();
        mailbox.take_receive(age);
        if let Some(message) = mailbox.take_message(age) {
            self.buffered_bytes -= message.data.signature.len_bytes;
            self.vacate(run, &message, None);
        }
        if let Some(operation) = run.operations.get_mut(&key) {
            operation.steps_left = 1;
        }
        run.complete(key, Outcome::Cancelled, &Clock::default());
        self.settle(run, address);
    }

    pub(crate) fn wildcards(&mut self) -> Vec<Wildcard> {
        self.with_wildcards.retain(|address| self.mailboxes[address].has_wildcards());
        let of = |&address: &Address| {
            let mailbox = &self.mailboxes[&address];
            mailbox.open().map(move |options| {
                let age = options[0].receive;
                let call = Rc::clone(&mailbox.receive(age).start.at.call);
                Wildcard { address, options, age, call }
            })
        };
        self.with_wildcards.iter().flat_map(of).collect()
    }

    pub(crate) fn decide(&mut self, run: &mut Run, wildcard: Wildcard) {
        let Wildcard { address, options, age, call } = wildcard;
        let mailbox = &self.mailboxes[&address];
        let (rank, OpId(number)) = mailbox.receive(age).start.key;
        let option = run.chooser.choose((Topic::Wildcard, rank, number), options.len(), |option| {
            let [plain, from] =
                [0, option].map(|it| mailbox.message(options[it].message).start.key.0);
            (format!("gets the message of {from}, and not that of {plain}, in"), call)
        });
        self.join(run, address, options[option]);
        self.settle(run, address);
    }

    /// The sends whose messages nobody has received, the oldest first.
    pub(crate) fn unreceived(&self) -> Vec<&Start> {
        let all = self.mailboxes.values().flat_map(Mailbox::messages).chain(self.taken.values());
        let mut starts = Vec::from_iter(all.map(|message| &message.start));
        starts.sort_by_key(|start| start.at.age);
        starts
    }

    pub(crate) fn unmatched_receives(&self) -> impl Iterator<Item = &Start> {
        self.mailboxes.values().flat_map(Mailbox::receives).map(|receive| &receive.start)
    }

    fn settle(&mut self, run: &mut Run, address: Address) {
        while let Some(pair) = self.mailboxes[&address].forced() {
            self.join(run, address, pair);
        }
    }

    fn join(&mut self, run: &mut Run, address: Address, pair: Pair) {
        let mailbox = self.mailboxes.entry(address).or_default();
        let Some(Receive { start, purpose }) = mailbox.take_receive(pair.receive) else { return };
        self.queued.remove(&start.key);
        if let Purpose::Probe { takes, .. } = purpose {
            let message = mailbox.message(pair.message);
            run.complete(start.key, message.outcome(Bytes::new()), &message.start.at.clock);
            if !takes {
                return;
            }
        }
        let Some(message) = mailbox.take_message(pair.message) else { return };
        self.queued.remove(&message.start.key);
        self.vacate(run, &message, Some(start.at.stamp));
        if message.hold == Hold::Sender {
            // Only a synchronous send lets a program conclude that the receive has started.
            let news = (message.mode == Mode::Synchronous).then(|| start.at.clock.clone());
            run.complete(message.start.key, Outcome::Done, &news.unwrap_or_default());
        }
        if message.mode == Mode::Ready && !message.start.at.clock.knows(start.at.stamp) {
            let text = "nothing ensures that the receive of a ready send is posted before it";
            run.accuse(Kind::Mismatch, text, message.parts(&start));
        }
        match purpose {
            Purpose::Receive(room) => self.deliver(run, message, &start, &room),
            Purpose::Probe { .. } => _ = self.taken.insert(start.key, message),
        }
    }

    fn deliver(&mut self, run: &mut Run, message: Message, start: &Start, room: &Signature) {
        self.buffered_bytes -= message.data.signature.len_bytes;
        run.trace.add(&start.at.call, Mark::Receive(arrow(&message.start, start.key.0)));
        if let Some(why) = message.data.signature.misfit(room) {
            run.accuse(Kind::Mismatch, why, message.parts(start));
        }
        if let Some(operation) = run.operations.get_mut(&start.key) {
            let (sent, since) = (message.start.at.stamp, start.at.clock.next(message.start.key.0));
            let proof = (message.mode == Mode::Synchronous).then_some(sent);
            let sign = (message.data.signature.len_bytes > 0).then_some(sent.min(since));
            operation.delivery = Some(Delivery { proof, sign });
        }
        let outcome = message.outcome(message.data.bytes.clone());
        run.complete(start.key, outcome, &message.start.at.clock);
    }

    pub(crate) fn attach(&mut self, rank: Rank, pool: Pool, size_bytes: Option<u64>) {
        match size_bytes {
            Some(size_bytes) => self.pools.entry((rank, pool)).or_default().size_bytes = size_bytes,
            None => _ = self.pools.remove(&(rank, pool)),
        }
    }

    pub(crate) fn flush(&mut self, run: &mut Run, key: Key, pool: Pool) {
        match self.pools.get_mut(&(key.0, pool)) {
            Some(attached) => attached.flush(run, key),
            None => run.release(key),
        }
    }

    /// Finds room for a buffered message.
    fn reserve(&mut self, run: &mut Run, start: &Start, it: (Context, u64), stays: bool) -> Hold {
        let (rank, (context, len)) = (start.key.0, it);
        let pool = Some(context).filter(|&own| self.pools.contains_key(&(rank, Some(own))));
        let found = match self.pools.get_mut(&(rank, pool)) {
            Some(attached) => attached.reserve(len, &start.at.clock, stays),
            None => Err("no buffer is attached for a buffered send".to_owned()),
        };
        match found {
            Ok(()) if stays => return Hold::Room(pool),
            Ok(()) => {}
            Err(text) => run.accuse(Kind::Buffer, text, vec![Part::new("calls", &start.at.call)]),
        }
        Hold::Nothing
    }

    /// A message that is cancelled has no `receive`.
    fn vacate(&mut self, run: &mut Run, message: &Message, receive: Option<Stamp>) {
        let Hold::Room(pool) = message.hold else { return };
        let Some(attached) = self.pools.get_mut(&(message.start.key.0, pool)) else { return };
        let due = receive.unwrap_or(message.start.at.stamp);
        attached.vacate(run, message.data.signature.len_bytes, due);
    }
}

impl Message {
    fn outcome(&self, bytes: Bytes) -> Outcome {
        let (from, len_bytes) = (self.start.key.0, self.data.signature.len_bytes);
        Outcome::Message { from, tag: self.tag, len_bytes, bytes }
    }

    fn parts(&self, receive: &Start) -> Vec<Part> {
        vec![
            Part::new("sends with", &self.start.at.call),
            Part::new("receives with", &receive.at.call),
        ]
    }
}

fn arrow(send: &Start, to: Rank) -> diagram::Message {
    diagram::Message { from: send.key.0.0, to: to.0, number: send.at.age }
}
