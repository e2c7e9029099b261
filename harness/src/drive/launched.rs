//! A run on the processes that a launcher has started, of which this is one.
//!
//! The launcher's job carries only bulletins to rank 0, and its verdict back. The scenario runs in
//! a second job of the same processes, so that no injected fault can touch the verdict.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use shmlink::job::Remote;
use shmlink::link::Roll;
use shmlink::{Any, Config, Endpoint, Error, Rank, Tag};

use super::rank::{self, Bulletin, Place};
use super::watch::Watch;
use super::{Report, Verdict, fresh_job_name};
use crate::check::{Kind, Violation};
use crate::exit::Trouble;
use crate::plan::Plan;

const WATCHER: Rank = Rank(0);
const START: Tag = Tag(0);
const BULLETIN: Tag = Tag(1);
const VERDICT: Tag = Tag(2);
/// How long the rank's own bulletins may lie while it listens to other ranks.
const TURN: Duration = Duration::from_millis(10);

/// This process's place in the launcher's job.
pub(crate) struct Launched(Endpoint);

impl Launched {
    pub(crate) fn init() -> Result<Self, Error> {
        let config = Config::new().set("reliable", false)?.set("max_message_size", "1 GiB")?;
        Endpoint::init_with(&config).map(Self)
    }

    pub(crate) fn size(&self) -> u32 {
        self.0.size()
    }

    /// Plays this rank's part. Rank 0 also gets to `present` the report, before any rank exits.
    pub(crate) fn run(
        mut self,
        plan: &Plan,
        keeps_events: bool,
        present: impl FnOnce(&Report) -> Result<(), Trouble>,
    ) -> Result<Verdict, Trouble> {
        let (job, rank, own_plan) = (self.agree_on_job(plan)?, self.0.rank(), plan.clone());
        let place = self.place_in(job)?;
        let (sender, bulletins) = mpsc::channel();
        // If the run hangs, this thread is left behind.
        thread::spawn(move || {
            rank::play(&own_plan, place, keeps_events, move |bulletin| _ = sender.send(bulletin));
        });
        if rank != WATCHER {
            return self.relay(&bulletins);
        }
        let report = self.watch(plan, &bulletins)?;
        present(&report)?;
        self.tell_others(VERDICT, &encode(&report.verdict()))?;
        Ok(report.verdict())
    }

    /// Ranks may differ in their settings and faults, but not in the messages that they expect.
    fn agree_on_job(&mut self, plan: &Plan) -> Result<String, Trouble> {
        let Plan { scenario, seed, messages, size, .. } = plan;
        let ours = format!("{} --messages {messages} --size {size:?} --seed {seed}", scenario.name);
        if self.0.rank() == WATCHER {
            let job = fresh_job_name();
            self.tell_others(START, &encode(&(&job, ours)))?;
            return Ok(job);
        }
        let (job, theirs): (String, String) = decode(&self.0.recv(WATCHER, START)?)?;
        if ours != theirs {
            return Err(Trouble::usage(format!("this rank runs {ours}, but rank 0 runs {theirs}")));
        }
        Ok(job)
    }

    /// The second job has the machines of the first, which carries its contacts.
    fn place_in(&mut self, job: String) -> Result<Place, Error> {
        let settings = Config::new().resolve()?;
        let (rank, size, locals) =
            (self.0.rank(), self.size(), self.0.job().local_ranks().to_vec());
        let mut remote = (locals.len() < size as usize).then(|| Remote::open(&settings));
        if let Some(remote) = &mut remote {
            let contacts = self.0.world().all_gather(&mut self.0, remote.contact().as_bytes())?;
            contacts.iter().for_each(|contact| remote.learn(&String::from_utf8_lossy(contact)));
        }
        Ok(Place { roll: Roll { job, rank, size, locals }, remote })
    }

    fn tell_others(&mut self, tag: Tag, bytes: &[u8]) -> Result<(), Error> {
        (1..self.size()).try_for_each(|rank| match self.0.send(Rank(rank), tag, bytes) {
            Err(Error::PeerGone { .. }) => Ok(()),
            other => other,
        })
    }

    fn watch(&mut self, plan: &Plan, own: &Receiver<Bulletin>) -> Result<Report, Trouble> {
        let mut watch = Watch::new(plan);
        let (sender, departures) = mpsc::channel();
        self.0.on_peer_gone(move |rank, cause| _ = sender.send((rank, cause)));
        while !watch.is_over() {
            match self.0.recv_timeout(Any, BULLETIN, TURN) {
                Ok(message) => watch.hear(message.source(), decode(&message)?),
                Err(Error::Timeout) => {}
                Err(Error::PeerGone { .. }) => self.0.sleep(TURN)?,
                Err(error) => return Err(error.into()),
            }
            own.try_iter().for_each(|bulletin| watch.hear(WATCHER, bulletin));
            for (rank, cause) in departures.try_iter() {
                let text = format!("rank {rank} ended in mid-run: {cause}");
                watch.lose(rank, Violation::new(Kind::Crash, rank, text));
            }
        }
        Ok(watch.report())
    }

    fn relay(&mut self, own: &Receiver<Bulletin>) -> Result<Verdict, Trouble> {
        loop {
            // Rank 0 may have given its verdict and left, and then the receive tells.
            own.try_iter()
                .for_each(|bulletin| _ = self.0.send(WATCHER, BULLETIN, &encode(&bulletin)));
            match self.0.recv_timeout(WATCHER, VERDICT, TURN) {
                Err(Error::Timeout) => {}
                verdict => return decode(&verdict?),
            }
        }
    }
}

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, Trouble> {
    let differs = |error| Trouble::cannot(format!("another rank runs another program: {error}"));
    serde_json::from_slice(bytes).map_err(differs)
}
