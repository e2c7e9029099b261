//! Fragments, loans, claims and farewells, on links whose ends spin. A sleep would lend them orderings.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use shmlink::layout::{AckStatus, Farewell, Header, Kind, ReadyToSend, Terms, Traits, pack};
use shmlink::link::{Body, Lease, Look, Mesh, Roll, Sent, Sink, Token, Verdict};
use shmlink::platform::{Host, Instant, Pulled};
use shmlink::{Cause, Rank};

use super::{Bounds, Checked, Explored};
use crate::support::{body, config};

const SENDER: Rank = Rank(0);
const RECEIVER: Rank = Rank(1);
const HEADER: Header = Header::of(Kind::WHOLE);
/// Too long for a slot.
const FRAGMENT: usize = 60;

pub fn a_fragment_is_reused_only_after_its_return<P: Checked>(bounds: Bounds) -> Explored {
    pool_of::<P>(bounds, "free_list_max=1", 1, 2 * P::LAPS)
}

pub fn a_free_list_grows_to_its_cap_and_is_then_reused<P: Checked>(bounds: Bounds) -> Explored {
    pool_of::<P>(bounds, "free_list_num=1 free_list_inc=1 free_list_max=2", 2, 4 * P::LAPS)
}

fn pool_of<P: Checked>(
    bounds: Bounds,
    settings: &'static str,
    cap: u32,
    frames: usize,
) -> Explored {
    explore::<P>(bounds, settings, move |rank, end| {
        if rank == RECEIVER {
            return (0..frames).for_each(|index| end.expect(index, FRAGMENT));
        }
        for index in 0..frames {
            end.send(RECEIVER, index, FRAGMENT, None);
            assert!(end.mesh.pool().fragments_out() <= cap);
        }
        end.spin(|end| end.mesh.usage(None).fragments_out == 0);
    })
}

/// There is memory for two loans. The third is written while the first is still being read.
pub fn loans_come_back_out_of_order<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, "max_loan_memory=8k", |rank, end| {
        if rank == RECEIVER {
            end.spin(|end| end.news.leases.len() == 2);
            assert_eq!(*end.news.leases.pop().unwrap(), body(1, 8));
            end.spin(|end| end.news.leases.len() == 2);
            assert_eq!(*end.news.leases[0], body(0, 8));
            assert_eq!(*end.news.leases[1], body(2, 8));
            return;
        }
        for index in 0..3 {
            let mut loan = None;
            end.spin(|end| {
                loan = end.mesh.loan(8).unwrap();
                loan.is_some()
            });
            let mut loan = loan.unwrap();
            loan.copy_from_slice(&body(index, 8));
            assert_eq!(end.mesh.lend(RECEIVER, HEADER, &Arc::new(loan)), Sent::Done);
        }
    })
}

pub fn each_fragment_completes_once<P: Checked>(bounds: Bounds) -> Explored {
    let frames = 2 * P::LAPS;
    explore::<P>(bounds, "free_list_max=2", move |rank, end| {
        if rank == RECEIVER {
            return (0..frames).for_each(|index| end.expect(index, FRAGMENT));
        }
        (0..frames)
            .for_each(|index| end.send(RECEIVER, index, FRAGMENT, Some(Token(index as u64))));
        end.spin(|end| end.news.completed.len() >= frames);
        end.poll();
        end.news.completed.sort();
        assert_eq!(end.news.completed, Vec::from_iter(0..frames as u64));
    })
}

pub fn the_last_frame_precedes_the_farewell<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, "", |rank, end| {
        if rank == SENDER {
            (0..2).for_each(|index| end.send(RECEIVER, index, 8, None));
            return end.mesh.close(Farewell::Exited);
        }
        end.spin(|end| end.news.down.is_some());
        assert_eq!(end.news.down, Some(Cause::Exited));
        assert_eq!(end.news.frames, [body(0, 8), body(1, 8)], "a frame was lost");
    })
}

/// The sender shows an address, and at once wants it back. The receiver claims it meanwhile.
pub fn an_address_is_either_claimed_or_recalled<P: Checked>(bounds: Bounds) -> Explored {
    let outcomes = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = Arc::clone(&outcomes);
    let executions = explore::<P>(bounds, "", move |rank, end| {
        if rank == RECEIVER {
            let shown = ReadyToSend::decode(end.next_frame().try_into().unwrap());
            let (link, mut bytes) = (end.mesh.live_link(SENDER).unwrap(), [0; FRAGMENT]);
            let is_claimed = link.claim(shown.id, shown.epoch);
            if is_claimed {
                assert_eq!(link.pull(shown.address as usize, &mut bytes), Pulled::All);
                assert_eq!(bytes[..], body(0, FRAGMENT), "a claim was lost");
            }
            assert!(link.try_send_inline(Header::of(Kind::PULLED), &[is_claimed.into()]));
            return;
        }
        let (address, link) = (end.host.expose(&body(0, FRAGMENT)), end.mesh.live_link(RECEIVER));
        let (link, len, traits) = (link.unwrap(), FRAGMENT as u64, Traits::NONE);
        let shown =
            ReadyToSend { id: 1, len, address: address as u64, epoch: link.epoch(), traits };
        assert!(link.try_send_inline(Header::of(Kind::READY_TO_SEND), &shown.encode()));
        let is_recalled = link.recall(shown.epoch);
        if is_recalled {
            end.host.conceal(address, &mut []);
        }
        assert_eq!(end.next_frame(), pack(shown.id));
        let is_claimed = end.next_frame() == [1];
        assert!(!(is_recalled && is_claimed), "a claim was lost");
        seen.lock().unwrap().insert((is_recalled, is_claimed));
    })?;
    let outcomes = outcomes.lock().unwrap();
    assert!(outcomes.is_superset(&[(true, false), (false, true)].into()), "only {outcomes:?}");
    Ok(executions)
}

/// Links two ranks, and then explores `body`.
fn explore<P: Checked>(
    bounds: Bounds,
    settings: &str,
    body: impl Fn(Rank, &mut End<P::Host>) + Send + Sync + 'static,
) -> Explored {
    let settings = config(&format!("fifo_size=4 max_in_flight=4 max_frag_size=64 {settings}"));
    let settings = settings.without_env();
    let link = move |rank, host: P::Host| {
        let roll = Roll { job: "model".to_owned(), rank, size: 2, locals: vec![SENDER, RECEIVER] };
        let membership = roll.call(&host, false, Duration::from_secs(1)).unwrap();
        let mesh = Mesh::new(&host, membership, &settings).unwrap();
        let mut end = End { mesh, host, news: News::default() };
        if rank != SENDER {
            end.mesh.connect(SENDER);
        }
        loop {
            end.mesh.disarm();
            end.poll();
            if end.news.is_up {
                return end;
            }
            end.host.sleep(Instant::NEVER);
        }
    };
    P::explore(bounds, 2, link, move |rank, mut end| body(rank, &mut end))
}

struct End<H: Host> {
    mesh: Mesh<H>,
    host: H,
    news: News,
}

impl<H: Host> End<H> {
    /// Time stands still, so that the mesh makes no system call.
    fn poll(&mut self) -> bool {
        self.mesh.poll(Instant::default(), Look::Quick, &mut self.news)
    }

    fn spin(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        while !is_done(self) {
            if !self.poll() {
                self.host.relax();
            }
        }
    }

    fn send(&mut self, peer: Rank, index: usize, len: usize, token: Option<Token>) {
        self.spin(|end| end.mesh.send(peer, HEADER, &body(index, len), token) != Sent::Blocked);
    }

    fn expect(&mut self, index: usize, len: usize) {
        assert_eq!(self.next_frame(), body(index, len));
    }

    fn next_frame(&mut self) -> Vec<u8> {
        self.spin(|end| !end.news.frames.is_empty());
        self.news.frames.pop_front().unwrap()
    }
}

#[derive(Default)]
struct News {
    is_up: bool,
    frames: VecDeque<Vec<u8>>,
    leases: Vec<Lease>,
    completed: Vec<u64>,
    down: Option<Cause>,
}

impl Sink for News {
    fn up(&mut self, _: Rank, _: Terms) {
        self.is_up = true;
    }

    fn frame(&mut self, _: Rank, _: Header, body: &mut dyn Body) -> Verdict {
        if let Some(lease) = body.lease() {
            self.leases.push(lease);
        } else {
            let mut bytes = vec![0; body.len_bytes()];
            body.copy_to(&mut bytes);
            self.frames.push_back(bytes);
        }
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, _: Rank, token: Token, status: AckStatus) {
        assert_eq!(status, AckStatus::Delivered);
        self.completed.push(token.0);
    }

    fn down(&mut self, _: Rank, cause: Cause) {
        self.down = Some(cause);
    }

    fn is_satisfied(&self) -> bool {
        false
    }
}
