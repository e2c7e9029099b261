//! Keeps `z3/functions.smt2` and the Rust functions from drifting apart. The shipped code runs on
//! edge values and random ones, and Z3 must get the same result for each call.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::layout::{
    AckStatus, Cursor, Extent, Form, Geometry, Head, Header, Kind, Slot, Ticket,
};
use shmlink::layout::{pack, unpack};
use shmlink::link::{Consumer, Halves, Producer};
use shmlink::platform::linux::{LinuxHost, Mapping};
use shmlink::platform::{Access, Host, Memory, Site};
use shmlink_proofs::z3::{TOPICS, ask, functions, theorems};

const EDGES: [u64; 14] = {
    let (two32, max) = (1 << 32, u64::MAX);
    [0, 1, 2, 48, 108, 4096, 4097, 65536, 65537, two32 - 2, two32 - 1, two32, max - 1, max]
};

/// What Rust did, as SMT-LIB equations.
struct Calls {
    equations: BTreeSet<(&'static str, String)>,
    random: ChaCha8Rng,
}

impl Calls {
    fn record(&mut self, function: &'static str, arguments: &[&dyn Display], result: impl Display) {
        let arguments: String = arguments.iter().map(|argument| format!(" {argument}")).collect();
        let call = format!("|{function}|{arguments}");
        let call = if arguments.is_empty() { call } else { format!("({call})") };
        self.equations.insert((function, format!("(= {call} {result})")));
    }

    /// An edge, or a number of any magnitude.
    fn number(&mut self) -> u64 {
        match self.random.random() {
            true => EDGES[self.random.random_range(0..EDGES.len())],
            false => self.random.random::<u64>() >> self.random.random_range(0..64),
        }
    }

    fn numbers<const N: usize>(&mut self) -> [u64; N] {
        [(); N].map(|()| self.number())
    }

    /// The equations that Z3 finds false under `functions`.
    fn disagreements(&self, functions: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<&str> {
        let wanted = || self.equations.iter().filter(|(function, _)| is_wanted(function));
        let questions: String = wanted().map(|(_, call)| format!("(simplify {call})\n")).collect();
        let answers = ask(&format!("{functions}{questions}"));
        assert_eq!(answers.len(), wanted().count());
        let answered = wanted().zip(answers);
        answered.filter(|(_, answer)| answer != "true").map(|((_, call), _)| &call[..]).collect()
    }
}

fn or_none(value: Option<impl Display>) -> String {
    value.map_or("NONE".to_owned(), |value| value.to_string())
}

fn bits(width: u32, value: impl Into<u128>) -> String {
    format!("(_ bv{} {width})", value.into())
}

fn call_cursor_and_geometry(calls: &mut Calls) {
    let [a, b, c] = calls.numbers().map(|number| number as u32);
    calls.record("Cursor::START", &[], Cursor::START.0);
    calls.record("Cursor::plus", &[&a, &b], Cursor(a).plus(b).0);
    calls.record("Cursor::minus", &[&a, &b], Cursor(a).minus(b).0);
    calls.record("Cursor::room", &[&a, &b, &c], or_none(Cursor(a).room(Cursor(b), c)));
    calls.record("Slot::span", &[&(a as u16)], Slot::span(a as u16));

    calls.record("Geometry::new", &[&a, &b], Geometry::new(a, b).is_some());
    let Some(geometry) = Geometry::new(a, b) else { return };
    for index in [c as u16, b as u16 - 1, b as u16] {
        calls.record("Geometry::ack_at", &[&b, &index], or_none(geometry.ack_at(index)));
    }
    calls.record("Geometry::slot_at", &[&b, &a], geometry.slot_at(a));
    calls.record("Geometry::max_span", &[&a], geometry.max_span());
    calls.record("Geometry::max_payload", &[&a], geometry.max_payload());
    calls.record("Geometry::lazy_limit", &[&a, &c], geometry.lazy_limit(c));
}

fn call_extent(calls: &mut Calls) {
    let [offset, len, at, part_len] = calls.numbers();
    let whole = Extent { offset, len };
    let result = whole.part(at, part_len).map(|part| part.offset);
    calls.record("Extent::part", &[&offset, &len, &at, &part_len], or_none(result));

    let part = Extent { offset: offset.wrapping_add(at), len: part_len };
    let narrow = whole.locate::<u32>(part).map(|(at, _)| u64::from(at));
    for (words, result) in [("TWO32", narrow), ("TWO64", whole.locate(part).map(|(at, _)| at))] {
        let arguments: [&dyn Display; 5] = [&words, &offset, &len, &part.offset, &part_len];
        calls.record("Extent::locate", &arguments, or_none(result));
    }
}

fn call_packing(calls: &mut Calls) {
    let [value, word, other] = calls.numbers();
    let (entry, word) = (value.to_le_bytes(), word as u32);
    let wide = bits(64, value);
    calls.record("pack", &[&wide], bits(64, u64::from_le_bytes(pack(value))));
    let narrow = unpack::<u32>(entry).map_or(0, |value| 1 << 32 | u128::from(value));
    calls.record("unpack::<u32>", &[&wide], bits(33, narrow));
    let whole = unpack::<u64>(entry).map_or(0, |value| 1 << 64 | u128::from(value));
    calls.record("unpack::<u64>", &[&wide], bits(65, whole));

    let mut bytes = [0; Head::LEN];
    bytes[..4].copy_from_slice(&word.to_le_bytes());
    let head @ Head { form: Form(form), len, header: Header { kind: Kind(kind), .. } } =
        Head::decode(bytes);
    let fields = [bits(8, form), bits(8, kind), bits(16, len)];
    calls.record("Head::decode", &[&bits(32, word)], format!("(concat {})", fields.join(" ")));
    let control = u32::from_le_bytes(*head.encode().first_chunk().unwrap());
    calls.record("Head::encode", &[&fields.join(" ")], bits(32, control));

    let ticket = Ticket { index: other as u16, generation: (other >> 16) as u8 };
    let (index, generation) = (bits(16, ticket.index), bits(8, ticket.generation));
    calls.record("Ticket::renewed", &[&generation], bits(8, ticket.renewed().generation));
    for status in [AckStatus::Delivered, AckStatus::UnknownType] {
        let ack = ticket.ack(status);
        calls.record("Ticket::ack", &[&index, &generation, &bits(8, status as u8)], bits(32, ack));
        for word in [ack, ticket.renewed().ack(status), word] {
            let found = bits(8, ticket.status_in(word).map_or(2, |status| status as u8));
            calls.record("Ticket::status_in", &[&index, &generation, &bits(32, word)], found);
        }
    }
}

fn mapping(len: usize) -> Mapping {
    let host = LinuxHost::new(None).unwrap();
    let segment = host.create().unwrap();
    host.reserve(&segment, 0, len).unwrap();
    host.map(&segment, 0, len, Access::Write).unwrap().unwrap()
}

/// `Mapping::range` is private, and a read shows its verdict.
fn call_mapping(calls: &mut Calls) {
    let memory = mapping(64);
    for (at, len) in [(0, 64), (0, 65), (63, 1), (64, 0), (64, 1), (usize::MAX, 1), (usize::MAX, 9)]
    {
        let read = AssertUnwindSafe(|| memory.read(at, &mut vec![0; len]));
        let words = format!("TWO{}", usize::BITS);
        calls.record(
            "Mapping::range",
            &[&words, &at, &len, &64],
            panic::catch_unwind(read).is_ok(),
        );
    }
}

/// Runs a real FIFO. Its ends' state is private, so this follows it by what they write and return.
fn call_fifo(calls: &mut Calls, size: u32, wanted: u32) {
    let geometry = Geometry::new(size, 1).unwrap();
    let (forth, back) = (mapping(geometry.len_bytes()), mapping(geometry.len_bytes()));
    Halves::format(&forth, geometry);
    Halves::format(&back, geometry);
    let mut producer =
        Producer::new(Halves { ours: forth.clone(), theirs: back.clone() }, geometry);
    let halves = Halves { ours: back.clone(), theirs: forth.clone() };
    let mut consumer = Consumer::new(halves, geometry, wanted);

    let stamp = |slot| forth.load(geometry.slot_at(slot), Site::SlotPoll);
    let progress = || back.load(Geometry::PROGRESS_AT, Site::ProgressRead);
    let cursor = |count| Cursor::START.plus(count).0;
    (0..size).for_each(|slot| calls.record("Halves::format", &[&size, &slot], stamp(slot)));

    let (mut written, mut read, mut room, mut spans) = (0, 0, size, VecDeque::new());
    for _ in 0..40 {
        let unpublished = |read| cursor(read).wrapping_sub(progress());
        let before = unpublished(read);
        let arguments: [&dyn Display; 2] = [&cursor(read), &stamp(read % size)];
        calls.record("Consumer::has_entry", &arguments, consumer.has_entry());
        match calls.random.random_range(0..8) {
            0 => {
                consumer.publish();
                calls.record("Consumer::publish", &[&before], unpublished(read));
            }
            1..4 => {
                let Some(head) = consumer.peek().unwrap() else { continue };
                consumer.pop(head);
                let span: u32 = spans.pop_front().unwrap();
                read += span;
                let limit = geometry.lazy_limit(wanted);
                calls.record("Consumer::pop", &[&limit, &before, &span], unpublished(read));
            }
            _ => {
                let payload = vec![0; calls.random.random_range(0..=geometry.max_payload())];
                if !producer.has_room(payload.len()).unwrap() {
                    continue;
                }
                let old: Vec<_> = (0..size).map(stamp).collect();
                producer.push(Form::INLINE, Header::of(Kind::WHOLE), &payload);
                let (span, tail, at) =
                    (Slot::span(payload.len() as u16), cursor(written), written % size);
                for (slot, old) in (0..).zip(old) {
                    let arguments: [&dyn Display; 6] = [&size, &tail, &at, &span, &slot, &old];
                    calls.record("Producer::push", &arguments, stamp(slot));
                }
                written += span;
                spans.push_back(span);
            }
        }

        // An honest look at the progress, and then one at a cursor that may be wrong.
        let honest = progress();
        for seen in [honest, honest.wrapping_sub(1), cursor(written + 1)] {
            back.store(Geometry::PROGRESS_AT, seen, Site::ProgressPublish);
            let found = producer.is_drained().ok().map(|_| known_room(&mut producer, size));
            let known = if seen == honest { 0 } else { room };
            let arguments: [&dyn Display; 4] = [&size, &cursor(written), &known, &seen];
            calls.record("Producer::refresh_room", &arguments, or_none(found));
            room = found.unwrap_or(room);
        }
        back.store(Geometry::PROGRESS_AT, honest, Site::ProgressPublish);
    }
}

/// The most slots for which `producer` says that it has room.
fn known_room(producer: &mut Producer<Mapping>, size: u32) -> u32 {
    let len_of = |span| Slot::FIRST_LEN + Slot::FURTHER_LEN * (span as usize - 1);
    (1..=size + 1).take_while(|&span| producer.has_room(len_of(span)).unwrap()).count() as u32
}

fn calls() -> Calls {
    let mut calls = Calls { equations: BTreeSet::new(), random: ChaCha8Rng::seed_from_u64(1) };
    for _ in 0..600 {
        call_cursor_and_geometry(&mut calls);
        call_extent(&mut calls);
        call_packing(&mut calls);
    }
    call_mapping(&mut calls);
    for (size, wanted) in [(1, 1), (2, 9), (3, 2), (8, 3), (13, 99), (40, 5)] {
        call_fifo(&mut calls, size, wanted);
    }
    calls
}

#[test]
fn every_function_that_is_defined_or_that_a_theorem_names_is_compared() {
    let compared: BTreeSet<_> = calls().equations.iter().map(|&(function, _)| function).collect();
    let functions = functions();
    assert_eq!(functions.split('|').skip(1).step_by(2).collect::<BTreeSet<_>>(), compared);
    for theorem in TOPICS.into_iter().flat_map(theorems) {
        assert!(theorem.about.iter().all(|name| compared.contains(&name[..])), "{theorem:?}");
    }
}

#[test]
#[ignore = "needs z3"]
fn z3_and_rust_agree_on_every_call() {
    let calls = calls();
    assert_eq!(calls.disagreements(&functions(), |_| true), [""; 0]);
    println!("{} calls agree", calls.equations.len());
}

#[test]
#[ignore = "needs z3"]
fn the_comparison_notices_the_fault_of_every_twin() {
    let calls = calls();
    for theorem in TOPICS.into_iter().flat_map(theorems) {
        let is_named = |function: &str| theorem.about.iter().any(|name| name == function);
        let noticed = calls.disagreements(&theorem.broken_functions, is_named);
        assert!(!noticed.is_empty(), "no call shows the twin of: {}", theorem.title);
    }
}
