#[allow(dead_code)]
#[path = "../../../transport/tests/support/pipe.rs"]
mod pipe;

use std::time::Duration;

use shmlink::config::Settings;
use shmlink::route::{Header, Kind, Look, Sent, Token, Transport};
use shmlink::{Instant, Rank};

use self::pipe::{Channel, Frame, Heard, Pipe};
use super::dice::Dice;
use super::injector::HEADER_BYTES;
use super::{Fault, Faults, Injector};

fn fates(faults: &Faults, seed: u64, frames: usize) -> Vec<Option<Fault>> {
    let mut dice = Dice::new(faults.clone(), Rank(0), seed);
    (0..frames).map(|_| dice.roll()).collect()
}

fn strikes(faults: &Faults, seed: u64, frames: usize) -> Vec<(usize, Fault)> {
    let fates = fates(faults, seed, frames).into_iter().enumerate();
    fates.filter_map(|(frame, fate)| Some((frame, fate?))).collect()
}

#[test]
fn an_odd_countdown_drops_and_an_even_one_flips_and_the_floor_takes_all_lower_draws() {
    let strikes = strikes(&Faults::new().error_rate(5, 50), 1, 500_000);
    let mut drawn = [0; 50];
    for pair in strikes.windows(2) {
        // A dropped send does not lower the countdown, so one more send passes after it.
        let is_drop = pair[0].1 == Fault::Drop;
        let countdown = pair[1].0 - pair[0].0 - usize::from(is_drop);
        assert_eq!(countdown % 2 == 1, is_drop);
        drawn[countdown] += 1;
    }
    for (countdown, count) in drawn.into_iter().enumerate() {
        let fiftieths = 50.0 * f64::from(count) / strikes.len() as f64;
        let expected = [0.0, 0.0, 0.0, 0.0, 0.0, 6.0].get(countdown).unwrap_or(&1.0);
        assert!((fiftieths - expected).abs() <= 0.2 * expected, "{countdown}: {fiftieths}");
    }
}

#[test]
fn the_first_countdown_ignores_the_floor_and_is_zero_if_the_floor_is_above_the_ceiling() {
    let firsts = |faults: Faults| {
        let firsts = (0..200).map(|seed| strikes(&faults, seed, 20)[0].0);
        firsts.collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(firsts(Faults::new().error_rate(8, 8)), (0..8).collect());
    assert_eq!(firsts(Faults::new().error_rate(9, 8)), [0].into());
}

#[test]
fn the_corners_of_floor_and_ceiling_follow_the_rule() {
    let all = |floor, ceiling| fates(&Faults::new().error_rate(floor, ceiling), 3, 1000);
    assert!(all(7, 0).iter().all(Option::is_none));
    assert!(all(0, 1).iter().all(|fate| matches!(fate, Some(Fault::Flip(_)))));
    assert_eq!(all(3, 2), [Some(Fault::Drop), None, None, None].repeat(250));
    assert!(all(4, 4).into_iter().flatten().all(|fault| matches!(fault, Fault::Flip(_))));
}

#[test]
fn each_kind_of_fault_has_its_own_probability() {
    let faults = Faults::new().drop(0.05).flip(0.1).duplicate(0.15).delay(0.2).reorder(0.25);
    let strikes = strikes(&faults, 2, 100_000);
    for (name, probability) in faults.probabilities() {
        let count = strikes.iter().filter(|(_, fault)| fault.to_string().starts_with(name)).count();
        assert!((count as f64 / 100_000.0 - probability).abs() < 0.005, "{name}: {count}");
    }
}

#[test]
fn one_seed_gives_one_series_of_faults_which_ends_when_told_to() {
    let faults = Faults::new().error_rate(0, 9).drop(0.2);
    assert_eq!(fates(&faults, 5, 300), fates(&faults, 5, 300));
    assert_ne!(fates(&faults, 5, 300), fates(&faults, 6, 300));
    assert_eq!(strikes(&faults.clone().until(100), 5, 300), strikes(&faults, 5, 100));
}

/// An injector whose second frame meets `fault`, and the frames that get past it.
fn behind(fault: Fault, room: usize) -> (Channel, Injector<Pipe>) {
    let (sent, faults) = (Channel::with_room(room), Faults::new().at(Rank(0), 1, fault));
    let pipe = Pipe::new(&sent, &Channel::with_room(0), &Settings::default());
    (sent, Injector::new(pipe, faults, Rank(0), 0))
}

/// Each frame, as header and body in a row.
fn frames(sent: &Channel) -> Vec<Vec<u8>> {
    let row = |(Header { kind, context, tag }, body): &Frame| {
        [&[kind.0][..], &context.to_le_bytes(), &tag.to_le_bytes(), body].concat()
    };
    sent.lock().frames.iter().map(row).collect()
}

fn numbers(sent: &Channel) -> Vec<u8> {
    frames(sent).iter().map(|frame| frame[HEADER_BYTES]).collect()
}

fn send(injector: &mut Injector<Pipe>, number: u8) -> Sent {
    injector.send(Rank(1), Header::of(Kind::WHOLE), &[number, 0, 0], Some(Token(0)))
}

#[test]
fn each_fault_does_to_its_frame_what_it_says() {
    let cases: [(Fault, &[u8]); 3] = [
        (Fault::Drop, &[0, 2, 3]),
        (Fault::Duplicate, &[0, 1, 1, 2, 3]),
        (Fault::Reorder, &[0, 2, 1, 3]),
    ];
    for (fault, arrivals) in cases {
        let (sent, mut injector) = behind(fault, 9);
        (0..4).for_each(|number| assert_ne!(send(&mut injector, number), Sent::Blocked));
        assert_eq!(numbers(&sent), arrivals, "{fault}");
    }
}

#[test]
fn a_flip_inverts_exactly_one_byte_of_header_or_body() {
    for byte in 0..HEADER_BYTES + 3 {
        let (sent, mut injector) = behind(Fault::Flip(byte as u32), 9);
        assert_eq!([7, 7].map(|number| send(&mut injector, number)), [Sent::Pending; 2]);
        let mut frames = frames(&sent);
        frames[0][byte] ^= 0xff;
        assert_eq!(frames[0], frames[1]);
    }
}

#[test]
fn a_delay_holds_later_frames_back_and_sets_an_alarm() {
    let (sent, mut injector) = behind(Fault::Delay(500), 9);
    (0..3).for_each(|number| assert_ne!(send(&mut injector, number), Sent::Blocked));
    injector.poll(Instant::default(), Look::Quick, &mut Heard::default());
    assert_eq!(numbers(&sent), [0]);
    assert!(!injector.is_flushed() && !injector.is_drained(Rank(1)));
    assert_eq!(injector.alarm(), Instant::default() + Duration::from_micros(500));

    assert!(injector.poll(injector.alarm(), Look::Quick, &mut Heard::default()));
    assert_eq!(numbers(&sent), [0, 1, 2]);
    assert!(injector.is_flushed());
}

#[test]
fn a_send_that_blocks_does_not_use_up_its_fault() {
    let (sent, mut injector) = behind(Fault::Flip(HEADER_BYTES as u32), 1);
    assert_eq!([0, 1].map(|number| send(&mut injector, number)), [Sent::Pending, Sent::Blocked]);
    sent.lock().room = 2;
    assert_eq!(send(&mut injector, 1), Sent::Pending);
    assert_eq!(numbers(&sent), [0, !1]);
}
