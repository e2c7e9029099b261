//! Delays and partitions: a wrapper that holds back what arrives.
//!
//! It sits at the receiver, so a frame is on its way even if its sender then dies or makes no further
//! call. The news of a peer's end queues behind that peer's frames.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;

use shmlink::route::{AckStatus, Body, Farewell, Header, Local, Look, Profile, Sent, Sink, Terms};
use shmlink::route::{Token, Transport, Verdict, Wiring};
use shmlink::{Cause, Instant, Rank, SystemError};

use super::What;
use super::world::World;

/// Puts the wrapper around each transport of a rank in a job of `size`, if the run has a use for it.
pub(super) fn wrap(mut wiring: Wiring, size: u32) -> Wiring {
    if World::with(|world| world.delays.is_empty() && world.cuts.is_empty()) == Some(false) {
        let lag = move |below| -> Box<dyn Transport> {
            Box::new(Lag { below, size, queues: BTreeMap::new() })
        };
        let outer = wiring.wrapper.take().unwrap_or(Box::new(|below| below));
        wiring.wrapper = Some(Box::new(move |below| outer(lag(below))));
        wiring.others = wiring.others.into_iter().map(lag).collect();
    }
    wiring
}

enum News {
    Frame(Header, Vec<u8>),
    Down(Cause),
}

#[derive(Default)]
struct Queue {
    /// Only the front can leave, whatever the times of the others.
    news: VecDeque<(Instant, News)>,
    /// This end has ended the link, and hears so at once.
    is_ended: bool,
}

struct Lag {
    below: Box<dyn Transport>,
    size: u32,
    queues: BTreeMap<Rank, Queue>,
}

impl World {
    /// When `me` gets what has just come from a member of its job, or from a dynamic peer.
    pub(super) fn arrival(&mut self, member: Option<Rank>, me: Rank) -> Instant {
        let mut due = self.kernel.now;
        for (plan, times) in self.delays.clone() {
            due = due + self.choose_time(&times);
            self.disturb(plan, |_| format!("each message is delayed by {times:?}"));
        }
        let Some(from) = member else { return due };
        while let Some(index) = self.cuts.iter().position(|(_, cut)| cut.holds(from, me, due)) {
            let plan;
            (plan, due) = (self.cuts[index].0, self.cuts[index].1.end);
            self.disturb(plan, |world| world.cuts[index].1.to_string());
            self.log_once(What::Held { from, until: due });
        }
        due
    }

    /// Notes that a plan has struck, and lists it the first time.
    fn disturb(&mut self, plan: usize, describe: impl FnOnce(&Self) -> String) {
        if self.run.notes.strikes[plan].replace(0).is_none() {
            self.run.disturbances.push(describe(self));
        }
    }
}

impl Transport for Lag {
    fn profile(&self) -> Profile {
        self.below.profile()
    }

    fn reaches(&self, peer: Rank) -> bool {
        self.below.reaches(peer)
    }

    fn connect(&mut self, peer: Rank) {
        self.below.connect(peer);
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        let queue = self.queues.entry(peer).or_default();
        let is_down = matches!(queue.news.back(), Some((_, News::Down(_))));
        *queue = Queue { news: VecDeque::new(), is_ended: true };
        match is_down {
            true => queue.news.push_back((Instant::default(), News::Down(cause))),
            false => self.below.disconnect(peer, cause),
        }
    }

    fn send(&mut self, peer: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent {
        // For all that this rank knows, a peer whose end it has yet to hear of takes what it is sent.
        match self.queues.get(&peer).and_then(|queue| queue.news.back()) {
            Some((_, News::Down(_))) => Sent::Done,
            _ => self.below.send(peer, header, body, token),
        }
    }

    fn poll(&mut self, now: Instant, look: Look, above: &mut dyn Sink) -> bool {
        let mut holding = Holding { queues: &mut self.queues, size: self.size, above };
        let mut has_news = self.below.poll(now, look, &mut holding);
        let mut refused = Vec::new();
        for (&peer, Queue { news, .. }) in &mut self.queues {
            while news.front().is_some_and(|&(due, _)| due <= now) {
                has_news = true;
                match news.pop_front().expect("it was there").1 {
                    News::Down(cause) => above.down(peer, cause),
                    News::Frame(header, body) => {
                        if let Err(cause) = above.frame(peer, header, &mut body.as_slice()) {
                            refused.push((peer, cause));
                            break;
                        }
                    }
                }
            }
        }
        refused.into_iter().for_each(|(peer, cause)| self.disconnect(peer, cause));
        has_news
    }

    fn is_drained(&mut self, peer: Rank) -> bool {
        self.below.is_drained(peer)
    }

    fn is_flushed(&self) -> bool {
        self.below.is_flushed()
    }

    fn arm(&mut self, waker: &Waker) {
        self.below.arm(waker);
    }

    fn alarm(&self) -> Instant {
        let fronts = self.queues.values().filter_map(|queue| queue.news.front());
        fronts.map(|&(due, _)| due).fold(self.below.alarm(), Instant::min)
    }

    fn disarm(&mut self) {
        self.below.disarm();
    }

    fn close(&mut self, farewell: Farewell) {
        self.below.close(farewell);
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        self.below.local()
    }
}

/// Queues frames and ends, and passes the rest on.
struct Holding<'a> {
    queues: &'a mut BTreeMap<Rank, Queue>,
    size: u32,
    above: &'a mut dyn Sink,
}

impl Holding<'_> {
    fn hold(&mut self, peer: Rank, news: News) {
        let (queue, member) = (self.queues.entry(peer).or_default(), peer.0 < self.size);
        let due = World::with(|world| {
            (!queue.is_ended).then(|| world.arrival(member.then_some(peer), world.rank()))
        });
        queue.news.push_back((due.flatten().unwrap_or_default(), news));
    }
}

impl Sink for Holding<'_> {
    fn up(&mut self, peer: Rank, terms: Terms) {
        self.above.up(peer, terms);
    }

    fn frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let mut bytes = vec![0; body.len_bytes()];
        body.copy_to(&mut bytes);
        self.hold(peer, News::Frame(header, bytes));
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, peer: Rank, token: Token, status: AckStatus) {
        self.above.completed(peer, token, status);
    }

    fn stranded(&mut self, peer: Rank, cause: Cause) {
        self.above.stranded(peer, cause);
    }

    fn deferred(&mut self, peer: Rank, error: SystemError) {
        self.above.deferred(peer, error);
    }

    fn down(&mut self, peer: Rank, cause: Cause) {
        self.hold(peer, News::Down(cause));
    }

    fn is_satisfied(&self) -> bool {
        false
    }
}
