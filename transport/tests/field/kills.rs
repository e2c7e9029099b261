//! `kill -9` at random moments, under mixed traffic in both directions.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;
use std::{fs, thread};

use memmap2::MmapRaw;
use shmlink::Message;

use crate::*;

/// In a slot, in several, in either kind of fragment, and split. Every third message is a loan.
const LENS: [usize; 7] = [4, 32, 200, 3000, 20_000, 70_000, 150_000];
/// Lent messages that each end holds on to, and checks once more when it lets go.
const HELD: usize = 2;
/// Rounds in which the survivor's pools and tables reach their size.
const WARM_UP: u32 = 15;

/// One end of the traffic.
struct Stream<'a> {
    /// Message number `n` is `n` in the tag, and a window on this that moves with `n`.
    pattern: &'a [u8],
    sent: u32,
    received: u32,
    held: VecDeque<Message>,
}

impl<'a> Stream<'a> {
    fn new(pattern: &'a [u8]) -> Self {
        Self { pattern, sent: 0, received: 0, held: VecDeque::new() }
    }

    fn body(&self, Tag(number): Tag) -> &'a [u8] {
        &self.pattern[number as usize % 1000..][..LENS[number as usize % LENS.len()]]
    }

    fn send(&mut self, endpoint: &mut Endpoint, to: Rank) -> Result<(), Error> {
        let (tag, body) = (Tag(self.sent), self.body(Tag(self.sent)));
        if self.sent.is_multiple_of(3) {
            let mut loan = endpoint.loan(LENS[6])?;
            loan.truncate(body.len());
            loan.copy_from_slice(body);
            endpoint.send_loan(to, tag, loan)?;
        } else {
            endpoint.send(to, tag, body)?;
        }
        self.sent += 1;
        Ok(())
    }

    fn take(&mut self, message: Message) {
        assert_eq!(message.tag(), Tag(self.received), "a message was lost or repeated");
        assert!(*message == *self.body(message.tag()), "a message is torn");
        self.received += 1;
        self.held.extend(Some(message).filter(Message::is_lent));
        self.let_go(HELD);
    }

    fn let_go(&mut self, keep: usize) {
        while self.held.len() > keep {
            let message = self.held.pop_front().unwrap();
            assert!(*message == *self.body(message.tag()), "a loan changed while it was held");
        }
    }
}

/// The number of the victim's sends that have returned, in a file that outlasts it.
struct Promised(MmapRaw);

impl Promised {
    fn open(path: &str) -> Self {
        let file = fs::File::options().read(true).write(true).open(path).unwrap();
        file.set_len(4).unwrap();
        Self(MmapRaw::map_raw(&file).unwrap())
    }

    fn word(&self) -> &AtomicU32 {
        // SAFETY: the mapping is aligned to a page, and is accessed in no other way.
        unsafe { AtomicU32::from_ptr(self.0.as_mut_ptr().cast()) }
    }
}

fn victim(me: &mut stage::Role, pattern: &[u8]) -> Result<(), Error> {
    let (promised, mut stream) = (Promised::open(&me.hear()), Stream::new(pattern));
    let mut endpoint = Endpoint::join(&format!("{} victim", me.job), Rank(0), 1)?;
    me.say("calling");
    let survivor = endpoint.connect(&me.job)?;
    loop {
        stream.send(&mut endpoint, survivor)?;
        promised.word().store(stream.sent, SeqCst);
        while stream.sent - stream.received > 4 {
            stream.take(endpoint.recv(survivor, Any)?);
        }
    }
}

/// Answers each message until the victim has died. Gives the number that arrived.
fn round(
    endpoint: &mut Endpoint,
    mut victim: stage::Process,
    pattern: &[u8],
) -> Result<u32, Error> {
    let random = RandomState::new().hash_one(());
    let (fuse, delay) = (random as u32 % 40 / 4 * 3, Duration::from_micros(random >> 55));
    let (light, lit) = mpsc::channel();
    let killer = thread::spawn(move || {
        lit.recv().unwrap();
        thread::sleep(delay);
        victim.kill();
    });
    let (mut stream, mut light) = (Stream::new(pattern), Some(light));
    loop {
        if let Some(light) = light.take_if(|_| stream.received == fuse) {
            light.send(()).unwrap();
        }
        // A victim that dies before it has a link is never heard of.
        let is_dead = killer.is_finished();
        let timeout = if stream.received == 0 { Duration::from_millis(2) } else { DEADLINE };
        match endpoint.recv_timeout(Any, Any, timeout) {
            Ok(message) => {
                let source = message.source();
                stream.take(message);
                stream
                    .send(endpoint, source)
                    .unwrap_or_else(|error| _ = cause_of::<()>(Err(error)));
            }
            Err(Error::Timeout) if stream.received == 0 && !is_dead => {}
            Err(Error::Timeout) if stream.received == 0 => break,
            gone => break assert_eq!(cause_of(gone), Cause::Crashed),
        }
    }
    stream.let_go(0);
    drop(light);
    killer.join().unwrap();
    Ok(stream.received)
}

fn survivor(me: &mut stage::Role, pattern: &[u8], rounds: u32) -> Result<(), Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let (promised, mut endpoint) = (Promised::open(path), me.join(1)?);
    endpoint.listen(&me.job)?;
    let all_loans: Result<Vec<_>, _> = (0..8).map(|_| filled(&mut endpoint, LENS[6])).collect();
    drop(all_loans?);

    let (mut messages, mut baseline) = (0, None);
    for number in 0..rounds {
        promised.word().store(0, SeqCst);
        let mut victim = me.stage().start(1);
        victim.say(path);
        victim.says("calling");
        let received = round(&mut endpoint, victim, pattern)?;
        let promised = promised.word().load(SeqCst);
        assert!((promised..=promised + 1).contains(&received), "{received} of {promised} arrived");
        messages += received;

        let descriptors = gauges::descriptors("self").len();
        let mappings = gauges::shared_mappings("self").len();
        let (heap, shared) = (gauges::heap_bytes(), gauges::size_bytes("RssShmem"));
        let now = (descriptors, mappings, heap, shared);
        if number == WARM_UP || (number + 1) % 100 == 0 {
            me.say(format!("round {number}, {messages} messages: {descriptors} descriptors, {mappings} mappings, {heap} bytes of heap, {shared} shared"));
        }
        if number >= WARM_UP {
            let then = *baseline.get_or_insert(now);
            // The last 1,024 departures are remembered, and the first 4,096 ranks have a word each.
            let is_flat = heap <= then.2 + (96 << 10) && shared <= then.3 + (256 << 10);
            assert!(is_flat && (descriptors, mappings) == (then.0, then.1), "{then:?} to {now:?}");
        }
    }
    assert!(messages > rounds, "the victims died before they had sent anything");
    Ok(())
}

fn survive(rounds: u32) {
    let stage = Stage::new(|me| {
        let pattern = bytes(LENS[6] + 1000);
        if me.rank == Rank(0) { survivor(me, &pattern, rounds) } else { victim(me, &pattern) }
    });
    let stage = stage.set("fifo_size", 8).set("free_list_num", 4).set("free_list_max", 4);
    let mut survivor = stage.set("max_loan_memory", "2 MiB").start(0);
    survivor.reports();
    survivor.succeeds();
}

#[test]
fn sixty_kills_tear_lose_repeat_and_leak_nothing() {
    survive(60);
}

#[test]
#[ignore = "starts 1,000 processes, which takes seconds"]
fn a_thousand_kills_tear_lose_repeat_and_leak_nothing() {
    survive(1000);
}
