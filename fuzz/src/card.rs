//! Business cards from an all-gather that gives any bytes, one part a line. Start-up fails with a
//! reason, or gives a roll that makes sense. Lines of `NAME=VALUE` also stand for the variables of
//! each launcher that has nothing else to say.

use std::time::Duration;

use shmlink::job::{AllGather, Bootstrap, Card, Contact, Environment, Launcher, Seat, meet};
use shmlink::{Error, Rank};

use crate::allocations;
use crate::parts::MAX_ALLOCATION_BYTES;

pub(crate) fn own_card(rank: Rank) -> Card {
    Card { rank, machine: 1, nonce: 2 }
}

pub(crate) fn check_start_up(bootstrap: &mut impl Bootstrap, card: &Card) {
    match meet(bootstrap, card) {
        Ok(roll) => {
            assert!(roll.locals.contains(&card.rank) && roll.locals.is_sorted_by(|a, b| a < b));
            assert!(roll.locals.iter().all(|rank| rank.0 < roll.size));
        }
        Err(error) => assert!(matches!(error, Error::StartUp(_)), "{error}"),
    }
}

fn check_cards(input: &[u8]) {
    let parts: Vec<_> = input.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    for card in parts.iter().filter_map(|part| Card::parse(part)) {
        assert_eq!(Card::parse(format!("{card}:a later field  ").as_bytes()), Some(card));
    }
    let members = parts.len() as u32;
    let seat = Seat::new(Launcher::Program, "job", Rank(members / 2), members).unwrap();
    let card = own_card(seat.rank);
    check_start_up(&mut AllGather { seat, members, gather: |_: &[u8]| Ok(parts.clone()) }, &card);
}

fn check_variables(text: &str) {
    let env: Environment = text.lines().filter_map(|line| line.split_once('=')).collect();
    Launcher::choose(None, &env);
    // PMI's variables name a descriptor or a host, which an input must not get to choose.
    for launcher in Launcher::DETECTED.into_iter().filter(|&launcher| launcher != Launcher::Pmi) {
        match Contact::make(Some(launcher), &env, Duration::ZERO) {
            Ok(Contact::Variables(variables)) => {
                let Seat { rank, size, .. } = *variables.seat();
                assert!(rank.0 < size && (1..=size).contains(&variables.local_size()));
                assert!(variables.local_job().is_none_or(|(_, rank, size)| rank.0 < size));
            }
            Ok(_) => panic!("{launcher:?} holds no conversation"),
            Err(error) => assert!(matches!(error, Error::StartUp(_)), "{error}"),
        }
    }
}

/// Runs one input.
pub fn run(input: &[u8]) {
    allocations::at_most(MAX_ALLOCATION_BYTES, || {
        check_cards(input);
        check_variables(&String::from_utf8_lossy(input));
    });
}
