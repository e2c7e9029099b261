//! When the reliable layer speaks, and what it passes on, with the test as both of its neighbours.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use shmlink::config::Settings;
use shmlink::route::reliable::{Ack, Data, Datagram, Sequence};
use shmlink::route::{
    AckStatus, Body, Farewell, Header, Kind, Local, Look, Profile, Reliable, Sent,
};
use shmlink::route::{Sink, Terms, Token, Transport, Verdict};
use shmlink::{Cause, Instant, Rank, SystemError};

const PEER: Rank = Rank(1);
const TIMEOUT: Duration = Duration::from_millis(1);

type News = Box<dyn FnOnce(&mut dyn Sink) + Send>;

#[derive(Default)]
struct State {
    /// What either neighbour has been told.
    calls: Vec<String>,
    /// The answer to each question.
    says_no: bool,
    is_full: bool,
    /// What the transport reports in its next poll.
    news: Vec<News>,
}

/// The transport below, and also the sink above.
#[derive(Clone, Default)]
struct Neighbour(Arc<Mutex<State>>);

impl Neighbour {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn log(&self, call: impl ToString) {
        self.state().calls.push(call.to_string());
    }
}

macro_rules! only_logged {
    ($($name:ident($($type:ty),*);)*) => {
        $(fn $name(&mut self, $(_: $type),*) {
            self.log(stringify!($name));
        })*
    };
}

impl Transport for Neighbour {
    only_logged! { connect(Rank); disconnect(Rank, Cause); arm(&Waker); disarm(); close(Farewell); }

    fn profile(&self) -> Profile {
        Profile { name: "test", exclusivity: 0, latency: 0, max_body_bytes: 100 }
    }

    fn reaches(&self, _: Rank) -> bool {
        !self.state().says_no
    }

    fn send(&mut self, _: Rank, header: Header, mut body: &[u8], _: Option<Token>) -> Sent {
        let mut datagram = Datagram::default();
        assert!(datagram.fill(header, &mut body));
        if self.state().is_full {
            return Sent::Blocked;
        }
        let (data, Ack { next, has_gap }) = datagram.open();
        let (what, Sequence(number)) = data.map_or(("ack", next), |data| ("data", data.sequence));
        let gap = if has_gap { " and a gap" } else { "" };
        self.log(format_args!("{what} {}{gap}", number.wrapping_sub(Sequence::FIRST.0)));
        Sent::Done
    }

    fn poll(&mut self, _: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        if look == Look::Complete && !sink.is_satisfied() {
            self.log("hear all");
        } else {
            assert_eq!(sink.is_satisfied(), Sink::is_satisfied(self));
        }
        let news = take(&mut self.state().news);
        news.into_iter().map(|tell| tell(sink)).count() > 0
    }

    fn is_drained(&mut self, _: Rank) -> bool {
        !self.state().says_no
    }

    fn is_flushed(&self) -> bool {
        !self.state().says_no
    }

    fn alarm(&self) -> Instant {
        Instant::NEVER
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        None
    }
}

impl Sink for Neighbour {
    only_logged! {
        completed(Rank, Token, AckStatus);
        deferred(Rank, SystemError);
        stranded(Rank, Cause);
        down(Rank, Cause);
    }

    fn up(&mut self, _: Rank, _: Terms) {}

    fn frame(&mut self, _: Rank, _: Header, _: &mut dyn Body) -> Verdict {
        Ok(AckStatus::Delivered)
    }

    fn is_satisfied(&self) -> bool {
        !self.state().says_no
    }
}

struct Bench {
    layer: Reliable<Neighbour>,
    other: Neighbour,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        let (mut settings, other) = (Settings::default(), Neighbour::default());
        (settings.reliable, settings.reliable_timeout) = (true, TIMEOUT);
        let (layer, terms) = (Reliable::new(other.clone(), &settings, |_| {}), (&settings).into());
        let mut bench = Self { layer, other, now: Instant::default() + TIMEOUT };
        bench.tell(move |sink| sink.up(PEER, terms)).poll();
        bench
    }

    fn tell(&mut self, news: impl FnOnce(&mut dyn Sink) + Send + 'static) -> &mut Self {
        self.other.state().news.push(Box::new(news));
        self
    }

    /// The peer's frame `number`, or a bare acknowledgement. It has had `next` of ours.
    fn arrive(&mut self, number: Option<u32>, next: u32, has_gap: bool) -> &mut Self {
        let (header, mut datagram) = (Header::of(Kind::WHOLE), Datagram::default());
        let data = number.map(|n| Data { sequence: Sequence::FIRST.plus(n), header, body: &[] });
        datagram.seal(data, Ack { next: Sequence::FIRST.plus(next), has_gap });
        self.tell(move |sink| {
            let (header, mut body) = datagram.parts();
            sink.frame(PEER, header, &mut body).unwrap();
        })
    }

    fn send(&mut self, count: usize) {
        for _ in 0..count {
            assert_eq!(self.layer.send(PEER, Header::of(Kind::WHOLE), &[], None), Sent::Done);
        }
        self.poll();
    }

    /// All that the neighbours have been told since the last poll.
    fn poll(&mut self) -> String {
        self.layer.poll(self.now, Look::Quick, &mut self.other);
        take(&mut self.other.state().calls).join(", ")
    }
}

#[test]
fn what_is_none_of_its_business_is_passed_on() {
    let mut bench = Bench::new();
    assert_eq!(bench.layer.max_body_bytes(PEER), 84);
    for says_no in [true, false] {
        bench.other.state().says_no = says_no;
        let layer = &mut bench.layer;
        let answers = [layer.reaches(PEER), layer.is_drained(Rank(2)), layer.is_flushed()];
        assert_eq!((answers, bench.poll()), ([!says_no; 3], String::new()));
    }
    bench.layer.connect(PEER);
    bench.layer.arm(Waker::noop());
    bench.layer.disarm();
    bench.layer.disconnect(PEER, Cause::Exited);
    bench.tell(|sink| sink.completed(Rank(2), Token(0), AckStatus::Delivered));
    bench.tell(|sink| sink.deferred(PEER, SystemError::new("test", 1)));
    assert_eq!(bench.poll(), "connect, arm, disarm, disconnect, completed, deferred");
}

#[test]
fn frames_are_stranded_only_if_their_peer_may_still_want_them() {
    for (sent, cause, due) in [
        (1, Cause::Unreachable, "stranded, down"),
        (0, Cause::Unreachable, "down"),
        (1, Cause::Exited, "down"),
    ] {
        let mut bench = Bench::new();
        bench.send(sent);
        assert_eq!(bench.layer.is_drained(PEER), sent == 0);
        assert_eq!(bench.tell(move |sink| sink.down(PEER, cause)).poll(), due);
    }
}

#[test]
fn the_time_out_doubles_five_times_with_each_copy_that_meets_silence() {
    let mut bench = Bench::new();
    bench.send(1);
    for factor in [1, 2, 4, 8, 16, 32, 32] {
        assert_eq!(bench.layer.alarm(), bench.now + factor * TIMEOUT);
        bench.now = bench.now + (factor * TIMEOUT - Duration::from_nanos(1));
        assert_eq!(bench.poll(), "");
        bench.now = bench.layer.alarm();
        assert_eq!(bench.poll(), "hear all, data 0");
        assert_eq!(bench.layer.alarm(), Instant::default(), "a poll must start the timer");
        bench.poll();
    }
}

#[test]
fn a_peer_that_takes_a_frame_late_has_its_whole_time_to_answer() {
    let mut bench = Bench::new();
    bench.send(1);
    bench.now = bench.now + TIMEOUT;
    for (is_unread, alarm) in [(true, Instant::NEVER), (false, bench.now + TIMEOUT)] {
        bench.other.state().says_no = is_unread;
        assert_eq!((bench.poll(), bench.layer.alarm()), (String::new(), alarm));
    }
}

#[test]
fn a_gap_brings_one_copy_of_each_frame() {
    let mut bench = Bench::new();
    bench.send(2);
    let acks = [(0, false), (0, true), (0, true), (1, true), (2, true)];
    let answers = acks.map(|(next, has_gap)| bench.arrive(None, next, has_gap).poll());
    assert_eq!(answers, ["", "data 0", "", "data 1", ""]);
    bench.send(1);
    assert_eq!(bench.layer.alarm(), bench.now + TIMEOUT);
}

#[test]
fn an_acknowledgement_waits_for_a_pause_unless_it_is_pressing() {
    let mut bench = Bench::new();
    let answers = Vec::from_iter((0..17).map(|n| bench.arrive(Some(n), 0, false).poll()));
    assert_eq!((answers.concat().as_str(), answers[15].as_str()), ("ack 16", "ack 16"));
    assert_eq!(bench.layer.alarm(), Instant::default());
    assert_eq!([bench.arrive(None, 0, false).poll(), bench.poll()], ["ack 17", ""]);

    let answers = [18, 19, 17, 17].map(|n| bench.arrive(Some(n), 0, false).poll());
    assert_eq!(answers, ["ack 17 and a gap", "", "ack 20", "ack 20"]);
    bench.arrive(Some(20), 0, false).arrive(Some(20), 0, false).arrive(Some(21), 0, false);
    assert_eq!(bench.arrive(None, 0, false).poll(), "ack 22");
    bench.arrive(Some(22), 0, false).arrive(Some(22), 0, false);
    assert_eq!(bench.arrive(Some(24), 0, false).poll(), "ack 23 and a gap");
    assert_eq!(bench.arrive(Some(25), 0, false).arrive(None, 0, false).poll(), "");
    bench.layer.close(Farewell::Exited);
    assert_eq!(bench.poll(), "ack 23 and a gap, close");
}

#[test]
fn what_finds_no_room_lets_the_rank_sleep_and_goes_later() {
    for (has_gap, due) in [(false, "ack 1"), (true, "data 0")] {
        let mut bench = Bench::new();
        bench.send(has_gap.into());
        bench.other.state().is_full = true;
        bench.arrive(Some(0), 0, has_gap).poll();
        assert_eq!((bench.poll(), bench.layer.alarm()), (String::new(), Instant::NEVER));
        bench.other.state().is_full = false;
        assert_eq!(bench.poll(), due);
    }
}
