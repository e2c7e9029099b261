//! Any sequence of calls on two linked endpoints, against a reference: one plain queue for each
//! sender and receiver.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::mpsc;

use arbitrary::Arbitrary;
use shmlink::{Any, Endpoint, Error, Message, Rank, Tag};

use crate::parts::{AMPLE, BRIEF, Len, ROOMY_BYTES, Sizes, join, script};
use crate::support::solo::{self, Solo, SoloHost};
use crate::support::stand_in::roll;

/// Each endpoint is a job of one, whose dynamic peer is the other.
const ITSELF: Rank = Rank(0);
const OTHER: Rank = Rank(1);

#[derive(Arbitrary, Debug)]
enum Call {
    Send {
        to: u8,
        tag: u8,
        len: Len,
        way: Way,
    },
    Receive {
        source: u8,
        tag: u8,
        waits: bool,
        form: Form,
    },
    Progress,
    DropMessage(u8),
    /// Only one in eight of these does, so that most scripts keep both ends.
    Leave(u8),
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
enum Way {
    Try,
    Wait,
    Start,
    Lend,
}

#[derive(Arbitrary, Debug)]
enum Form {
    Message,
    Into(Len),
    Probe,
}

#[derive(Debug)]
struct Expected {
    tag: Tag,
    bytes: Vec<u8>,
    /// It arrives even if its sender leaves now.
    is_safe: bool,
}

type Seat = RefCell<Option<Endpoint<Solo>>>;

struct Pair {
    seats: Rc<[Seat; 2]>,
    is_reliable: bool,
    is_roomy: [bool; 2],
    /// By the receiver's side, and then by what it calls the sender.
    queues: [[VecDeque<Expected>; 2]; 2],
    /// Messages that were received, and what they must go on holding.
    kept: Vec<(Message, Vec<u8>)>,
    sent: u32,
    completions: Vec<mpsc::Receiver<Result<(), Error>>>,
}

impl Pair {
    fn is_present(&self, side: usize) -> bool {
        self.seats[side].borrow().is_some()
    }

    fn call(&mut self, side: usize, call: Call) {
        let seats = Rc::clone(&self.seats);
        let mut seat = seats[side].borrow_mut();
        let Some(endpoint) = seat.as_mut() else { return };
        match call {
            Call::Send { to, tag, len, way } => {
                let to = if to % 4 == 3 { ITSELF } else { OTHER };
                self.send(endpoint, side, to, Tag(u32::from(tag % 3)), len, way);
            }
            Call::Receive { source, tag, waits, form } => {
                let source = [None, Some(OTHER), Some(ITSELF)][usize::from(source % 3)];
                let tag = u32::from(tag % 4).checked_sub(1).map(Tag);
                self.receive(endpoint, side, source, tag, waits, form);
            }
            Call::Progress => _ = endpoint.progress().unwrap(),
            Call::DropMessage(which) if !self.kept.is_empty() => {
                let (message, bytes) = self.kept.swap_remove(usize::from(which) % self.kept.len());
                assert_eq!(*message, *bytes, "a message changed while it was held");
            }
            Call::Leave(224..) => *seat = None,
            Call::DropMessage(_) | Call::Leave(_) => {}
        }
    }

    fn send(
        &mut self,
        from: &mut Endpoint<Solo>,
        side: usize,
        to: Rank,
        tag: Tag,
        len: Len,
        way: Way,
    ) {
        self.sent += 1;
        let bytes = len.bytes(self.sent);
        let outcome = match way {
            Way::Try => from.try_send(to, tag, &bytes),
            Way::Wait => from.send_timeout(to, tag, &bytes, BRIEF),
            Way::Start => {
                let (report, completion) = mpsc::channel();
                let started =
                    from.start_send(to, tag, &bytes, move |result| _ = report.send(result));
                started.map(|()| self.completions.push(completion))
            }
            Way::Lend => from.loan_timeout(bytes.len(), BRIEF).and_then(|mut loan| {
                loan.copy_from_slice(&bytes);
                Ok(from.send_loan_timeout(to, tag, loan, BRIEF)?)
            }),
        };
        let receiver = side ^ to.0 as usize;
        match (outcome, way) {
            (Ok(()), _) => {
                let is_safe = way != Way::Start && !self.is_reliable;
                self.queues[receiver][to.0 as usize].push_back(Expected { tag, bytes, is_safe });
            }
            (Err(Error::PeerGone { .. }), _) if to == OTHER && !self.is_present(receiver) => {}
            (Err(Error::UnmatchedFull { .. }), _) if to == ITSELF && !self.is_roomy[side] => {}
            (Err(Error::TooLong { .. }), Way::Try) if bytes.len() > 1000 => {}
            (Err(Error::WouldBlock), Way::Try)
            | (Err(Error::Timeout), Way::Wait | Way::Lend)
            | (Err(Error::QueueFull { .. }), Way::Start)
            | (Err(Error::LoansHeld { .. }), Way::Lend) => {}
            (Err(error), _) => panic!("{way:?} of {} bytes to {to}: {error}", bytes.len()),
        }
    }

    /// The place of the oldest message from `source` that `tag` matches.
    fn oldest(&self, side: usize, source: Rank, tag: Option<Tag>) -> Option<usize> {
        let queue = &self.queues[side][source.0 as usize];
        queue.iter().position(|expected| tag.is_none_or(|tag| tag == expected.tag))
    }

    /// Whether a receive that waits must find something from `source`.
    fn is_due(&self, side: usize, source: Rank, tag: Option<Tag>) -> bool {
        self.oldest(side, source, tag).is_some_and(|place| {
            let is_safe = self.queues[side][source.0 as usize][place].is_safe;
            (self.is_roomy[side] || tag.is_none())
                && (source == ITSELF || is_safe || self.is_present(1 - side))
        })
    }

    fn receive(
        &mut self,
        at: &mut Endpoint<Solo>,
        side: usize,
        source: Option<Rank>,
        tag: Option<Tag>,
        waits: bool,
        form: Form,
    ) {
        let sources = source.map_or(vec![ITSELF, OTHER], |source| vec![source]);
        let is_due = waits && sources.iter().any(|&source| self.is_due(side, source, tag));
        let timeout = if is_due { AMPLE } else { BRIEF };
        let mut buffer = if let Form::Into(room) = form { room.bytes(0) } else { Vec::new() };
        let mut message = None;
        let outcome = match (&form, waits) {
            (Form::Message, _) => match waits {
                true => at.recv_timeout(source, tag, timeout),
                false => at.try_recv(source, tag),
            }
            .map(|got| &*message.insert(got))
            .map(|got| (got.source(), got.tag(), got.len())),
            (form, _) => match (form, waits) {
                (Form::Probe, true) => at.probe_timeout(source, tag, timeout),
                (Form::Probe, false) => at.try_probe(source, tag),
                (_, true) => at.recv_into_timeout(source, tag, &mut buffer, timeout),
                (_, false) => at.try_recv_into(source, tag, &mut buffer),
            }
            .map(|got| (got.source(), got.tag(), got.len())),
        };
        let (from, got_tag, len) = match outcome {
            Ok(found) => found,
            Err(Error::BufferTooSmall { needed, .. }) => {
                let len_from = |&source: &Rank| {
                    let place = self.oldest(side, source, tag)?;
                    Some(self.queues[side][source.0 as usize][place].bytes.len())
                };
                assert!(sources.iter().filter_map(len_from).any(|len| len == needed));
                return assert!(needed > buffer.len());
            }
            Err(error) if is_due => panic!("a message from {source:?} is due, but: {error}"),
            Err(Error::WouldBlock | Error::Timeout) => return,
            Err(Error::PeerGone { .. }) if !self.is_present(1 - side) => return,
            Err(Error::UnmatchedFull { .. }) if !self.is_roomy[side] => return,
            Err(error) => panic!("a receive from {source:?}: {error}"),
        };
        assert!(sources.contains(&from), "a message from {from}, not {source:?}");
        let place = self.oldest(side, from, tag).expect("a message that was not sent");
        let queue = &mut self.queues[side][from.0 as usize];
        assert_eq!((got_tag, len), (queue[place].tag, queue[place].bytes.len()));
        if !matches!(form, Form::Probe) {
            let bytes = queue.remove(place).unwrap().bytes;
            assert_eq!(message.as_deref().unwrap_or_else(|| &buffer[..len]), bytes);
            self.kept.extend(message.map(|message| (message, bytes)));
        }
    }

    /// All that is due arrives and nothing else, every completion runs, and every fragment returns.
    fn finish(mut self) {
        for side in [0, 1] {
            for (number, source) in [(1, OTHER), (2, ITSELF)] {
                while self.is_present(side) && self.is_due(side, source, None) {
                    let form = Form::Message;
                    self.call(side, Call::Receive { source: number, tag: 0, waits: true, form });
                }
            }
        }
        for (message, bytes) in self.kept.drain(..) {
            assert_eq!(*message, *bytes, "a message changed while it was held");
        }
        if !self.is_present(0) || !self.is_present(1) {
            return;
        }
        for seat in self.seats.iter() {
            let mut seat = seat.borrow_mut();
            let endpoint = seat.as_mut().unwrap();
            let extra = endpoint.probe_timeout(Any, Any, BRIEF);
            assert!(
                matches!(extra, Err(Error::Timeout | Error::UnmatchedFull { .. })),
                "{extra:?}"
            );
            endpoint.sleep(BRIEF).unwrap();
            assert_eq!(endpoint.fragments_out(), Ok(0));
            assert_eq!(endpoint.counters(OTHER).unwrap().loans_out, 0);
        }
        for completion in self.completions {
            assert_eq!(completion.try_recv(), Ok(Ok(())));
        }
    }
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let ((sizes, mode), steps) = script::<([Sizes; 2], u8), (bool, Call)>(input);
    let (job, is_reliable) = (solo::new_run(), mode % 4 == 3);
    let seats = Rc::new([0, 1].map(|side| {
        let mut settings = sizes[side].settings();
        (settings.reliable, settings.reliable_window) = (is_reliable, 1 + u32::from(mode / 4 % 8));
        let roll = roll(&format!("{job} {side}"), 0, 1);
        Seat::new(Some(join(&SoloHost::new(), roll, &settings).unwrap()))
    }));
    let idle = Rc::clone(&seats);
    // The endpoint that sleeps is borrowed.
    let turn = move || {
        let mut awake = idle.iter().filter_map(|seat| seat.try_borrow_mut().ok());
        awake
            .any(|mut seat| seat.as_mut().is_some_and(|other| other.progress().map(drop) == Ok(())))
    };
    solo::meanwhile(turn, || {
        let with = |side: usize, call: &dyn Fn(&mut Endpoint<Solo>)| {
            call(seats[side].borrow_mut().as_mut().unwrap());
        };
        with(0, &|listener| listener.listen(&job).unwrap());
        with(1, &|caller| assert_eq!(caller.connect(&job), Ok(OTHER)));
        with(0, &|listener| listener.sleep(BRIEF).unwrap());

        let mut pair = Pair {
            seats: Rc::clone(&seats),
            is_reliable,
            is_roomy: sizes.map(|sizes| sizes.settings().max_unmatched == ROOMY_BYTES),
            queues: Default::default(),
            kept: Vec::new(),
            sent: 0,
            completions: Vec::new(),
        };
        steps.into_iter().for_each(|(side, call)| pair.call(side.into(), call));
        pair.finish();
    });
}
