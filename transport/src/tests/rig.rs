//! Rank 0 of a job, and the means to play its other ranks.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::support::exposures;
use super::support::jobs::config;
use super::support::pipe::Frame;
use super::support::solo::{self, Solo, SoloHost};
use super::support::stand_in::{Bare, Job, VICTIM};
use crate::client::Engine;
use crate::config::Settings;
use crate::engine::{
    Buffer, Context, Deadline, Envelope, Holder, Mode, Pattern, Receive, RequestId, Send, Source,
    Target,
};
use crate::layout::{Header, Kind, ReadyToSend, Traits};
use crate::link::Look;
use crate::platform::linux::LinuxHost;
use crate::platform::{Instant, Note};
use crate::route::Wiring;
use crate::{Cause, Config, Endpoint, Error, Rank, Tag};

pub const ONE: Rank = Rank(1);
pub const TWO: Rank = Rank(2);
pub const TAG: Tag = Tag(0);
pub const TO_ONE: Envelope = Envelope { context: Context::WORLD, peer: ONE, tag: TAG };
pub const FROM_ONE: Pattern = from(Some(ONE), 0);
pub const FROM_ANY: Pattern = from(None, 0);
pub const NEVER: Deadline = Deadline::Never;
/// For a wait that is meant to run out.
pub const BRIEF: Duration = Duration::from_millis(5);

pub const fn from(source: Option<Rank>, tag: u32) -> Pattern {
    Pattern { context: Context::WORLD, source, tag: Some(Tag(tag)) }
}

fn rigged(text: &str) -> Config {
    config(&format!("spin_time=0s add_procs_cutoff=0 {text}"))
}

pub fn settings(text: &str) -> Settings {
    rigged(text).without_env()
}

/// The same rig, and its rank 1.
pub fn with_one(rig: Rig) -> (Rig, Peer) {
    let one = rig.peer(ONE);
    (rig, one)
}

pub struct Rig {
    pub end: Endpoint<Solo>,
    pub host: SoloHost,
    pub job: Job,
    peers: Vec<Peer>,
}

impl Rig {
    /// All ranks have these `settings`, and a link.
    pub fn new(size: u32, text: &str) -> Self {
        (1..size).fold(Self::unlinked(size, text), |rig, _| rig.with_peer(&settings(text)))
    }

    /// The same, where rank 0 follows MPI's rules.
    pub fn of_mpi(size: u32, text: &str) -> Self {
        let rig = Self::start(size, &rigged(text).with_mpi_rules().without_env());
        (1..size).fold(rig, |rig, _| rig.with_peer(&settings(text)))
    }

    /// The other ranks have passed the start-up barrier, and done nothing since.
    pub fn unlinked(size: u32, text: &str) -> Self {
        Self::start(size, &settings(text))
    }

    pub fn start(size: u32, settings: &Settings) -> Self {
        let job = Job { name: solo::new_run(), size };
        let host = SoloHost::on(LinuxHost::new(None).unwrap().with_board());
        host.record().notes = Some(Vec::new());
        let end = job.victim(&host, settings, Wiring::default());
        Self { end, host, job, peers: Vec::new() }
    }

    /// Links the next rank.
    pub fn with_peer(mut self, settings: &Settings) -> Self {
        let rank = Rank(1 + self.peers.len() as u32);
        self.peers.push(Peer(self.job.bare(&mut self.end, rank, settings)));
        self
    }

    pub fn peer(&self, rank: Rank) -> Peer {
        self.peers[rank.0 as usize - 1].clone()
    }

    pub fn engine(&mut self) -> &mut Engine<SoloHost> {
        &mut self.end.engine
    }

    pub fn turn(&mut self) {
        self.engine().look(Look::Complete);
    }

    /// Takes turns until nothing more happens.
    pub fn settle(&mut self) {
        let mut seen = None;
        while seen.replace(self.engine().core.activity()) != Some(self.engine().core.activity()) {
            self.turn();
        }
    }

    /// How many times `note` has been made.
    pub fn noted(&self, note: Note) -> usize {
        self.host.record().notes.iter().flatten().filter(|&&other| other == note).count()
    }

    /// Makes the next calls hot, and every link too.
    pub fn warm(&mut self) {
        (0..32).for_each(|_| _ = self.engine().look(Look::Quick));
        for rank in (1..=self.peers.len() as u32).rev() {
            self.engine().routes.bare().into_iter().for_each(|mesh| mesh.focus(Rank(rank)));
        }
    }

    /// Posts a receive, as a call with this `deadline` would, into a buffer of `len` zeros.
    pub fn post(&mut self, pattern: Pattern, len: usize, deadline: Deadline) -> RequestId {
        self.post_for(pattern, Target::Buffer(Buffer::Owned(vec![0; len])), deadline)
    }

    pub fn post_for(&mut self, pattern: Pattern, target: Target, by: Deadline) -> RequestId {
        self.engine().receive(Receive::new(pattern, None, target, by == NEVER), Holder::Call)
    }

    /// The source and the length that a receive has got, once all that has come is taken in.
    #[track_caller]
    pub fn got(&mut self, id: RequestId) -> Option<(Rank, usize)> {
        self.settle();
        let status = self.engine().outcome(id)?.unwrap();
        Some((status.source(), status.len()))
    }

    /// Collects a receive, or gives it up, and gives its buffer.
    pub fn buffer(&mut self, id: RequestId) -> Vec<u8> {
        self.engine().finish(id, Ok(())).bytes.unwrap()
    }

    /// Queues a send of `len` sevens to rank 1, even if it could go without a request.
    pub fn queue(&mut self, len: usize, mode: Mode) -> RequestId {
        let send = Send::new(TO_ONE, Source::Owned(vec![7; len]), mode);
        self.engine().send(send, Holder::Call).unwrap()
    }

    /// How many whole messages the engine has taken out of a link.
    pub fn taken_in(&mut self, rank: Rank) -> u64 {
        self.engine().counters(rank).unwrap().messages_received
    }

    /// Whether `act` would wake a thread that has gone to sleep for all.
    #[track_caller]
    pub fn stirs<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> bool {
        self.warm();
        self.engine().arm();
        self.turn();
        assert!(self.engine().alarm() > self.end.now(), "it cannot sleep as it is");
        let _kept = act(self);
        let is_stirred = self.engine().alarm() == Instant::default();
        self.engine().disarm();
        is_stirred
    }

    /// Takes in all that has come, and says what `rank` was thrown out for, if it was.
    pub fn complaint(&mut self, rank: Rank) -> Option<&'static str> {
        (0..4).for_each(|_| self.turn());
        match self.engine().route(rank) {
            Err(Error::PeerGone { cause: Cause::Corrupt(what), .. }) => Some(what),
            other => other.map(|_| None).unwrap(),
        }
    }

    /// Sends rank 1 a frame that no request holds, which waits if the link is full.
    pub fn vote(&mut self, bytes: &[u8]) {
        self.engine().calls().send_vote(crate::engine::Within::OWN, ONE, bytes).unwrap();
    }
}

/// A rank that is only a link. It takes no time.
#[derive(Clone)]
pub struct Peer(pub Rc<RefCell<Bare>>);

impl Peer {
    pub fn try_say(&self, header: Header, body: &[u8]) -> bool {
        self.0.borrow_mut().mesh.send(VICTIM, header, body, None).has_gone()
    }

    #[track_caller]
    pub fn say_in(&self, context: u32, kind: Kind, tag: u32, body: &[u8]) {
        assert!(self.try_say(Header { kind, context, tag }, body), "the link is full");
    }

    #[track_caller]
    pub fn say(&self, kind: Kind, tag: u32, body: &[u8]) {
        self.say_in(0, kind, tag, body);
    }

    /// A control frame.
    pub fn tell(&self, kind: Kind, value: u64) {
        self.say(kind, 0, &value.to_le_bytes());
    }

    /// A whole message of `len` sevens.
    pub fn send(&self, tag: u32, len: usize) {
        self.say(Kind::WHOLE, tag, &vec![7; len]);
    }

    pub fn lend(&self, len: usize) {
        let mesh = &mut self.0.borrow_mut().mesh;
        let loan = mesh.loan(len).unwrap().unwrap();
        assert!(mesh.lend(VICTIM, Header::of(Kind::LENT), &loan.into()).has_gone());
    }

    /// Announces a message, and does not say where it lies.
    pub fn announce(&self, tag: u32, (id, len): (u64, u64), traits: Traits) {
        let ready = ReadyToSend { id, len, address: 0, epoch: 0, traits };
        self.say(Kind::READY_TO_SEND, tag, &ready.encode());
    }

    /// Announces one whose parts follow.
    pub fn begin(&self, tag: u32, message: (u64, u64)) {
        self.announce(tag, message, Traits::FOLLOWS);
    }

    /// Announces one of sevens, with its address, which it gives.
    pub fn show(&self, tag: u32, (id, len): (u64, u64), traits: Traits) -> usize {
        let address = exposures::open(&vec![7; len as usize]);
        let ready = ReadyToSend { id, len, address: address as u64, epoch: 0, traits };
        self.say(Kind::READY_TO_SEND, tag, &ready.encode());
        address
    }

    /// Takes back those addresses.
    pub fn recall(&self) {
        self.0.borrow_mut().mesh.live_link(VICTIM).unwrap().recall(0);
    }

    /// A part of `len` sevens.
    pub fn part(&self, len: usize) {
        self.say(Kind::PART, 0, &vec![7; len]);
    }

    /// All of an announced message, in one part.
    pub fn resume(&self, id: u64, len: usize) {
        self.tell(Kind::RESUME, id);
        self.part(len);
    }

    /// The announcement that is the first frame to have come.
    #[track_caller]
    pub fn announcement(&self) -> ReadyToSend {
        let (header, body) = self.frames().remove(0);
        assert_eq!(header.kind, Kind::READY_TO_SEND);
        ReadyToSend::decode(body.try_into().unwrap())
    }

    pub fn leave(&self) {
        self.0.borrow_mut().hang_up();
    }

    /// The frames that have come since it last looked.
    pub fn frames(&self) -> Vec<Frame> {
        let Bare { mesh, heard, .. } = &mut *self.0.borrow_mut();
        while mesh.poll(solo::pass(Duration::ZERO), Look::Complete, heard) {}
        std::mem::take(&mut heard.frames)
    }

    /// Each of them with the length of its data, or else the first value that it carries.
    pub fn heard(&self) -> Vec<(Kind, u64)> {
        let gist = |(Header { kind, .. }, body): Frame| match kind {
            Kind::WHOLE | Kind::PART | Kind::LENT | Kind::BATCH => (kind, body.len() as u64),
            Kind::PIECE | Kind::NOTICE | Kind::REQUEST | Kind::ANSWER => (kind, body.len() as u64),
            _ => (kind, u64::from_le_bytes(*body.first_chunk().unwrap())),
        };
        self.frames().into_iter().map(gist).collect()
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.frames().into_iter().map(|(header, _)| header.kind).collect()
    }

    /// Runs `work`, and whenever that waits lets `play` make this rank's moves.
    pub fn during<T>(&self, mut play: impl FnMut(&Self) + 'static, work: impl FnOnce() -> T) -> T {
        let peer = self.clone();
        let turn = move || {
            play(&peer);
            true
        };
        solo::meanwhile(turn, work)
    }
}

/// Sends empty messages until there is no room, and gives their number.
pub fn fill_link(rig: &mut Rig) -> usize {
    std::iter::from_fn(|| rig.engine().send_now(TO_ONE, &[]).then_some(())).count()
}
