//! Random traffic. In each round a rank sends a burst to every peer, and then receives theirs in
//! any order that matching allows.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use shmlink::{Platform, Rank};

use super::player::ReceiveBy;
use super::{Played, Player, SendBy};

const SENDS: [SendBy; 7] = [
    SendBy::Blocking,
    SendBy::Starting,
    SendBy::Lending,
    SendBy::Trying,
    SendBy::Hurrying,
    SendBy::Requesting,
    SendBy::Synchronizing,
];
const RECEIVES: [ReceiveBy; 8] = [
    ReceiveBy::Buffer,
    ReceiveBy::Message,
    ReceiveBy::Probing,
    ReceiveBy::Trying,
    ReceiveBy::Hurrying,
    ReceiveBy::Cancelling,
    ReceiveBy::Requesting,
    ReceiveBy::Matching,
];

pub(super) fn play<P: Platform>(player: &mut Player<P>) -> Played {
    let everyone: Vec<_> = (0..player.plan.ranks).map(Rank).collect();
    for burst in player.bursts() {
        let mut receivers = everyone.repeat((burst.end - burst.start) as usize);
        receivers.shuffle(&mut player.rng);
        for to in receivers {
            let by = *SENDS.choose(&mut player.rng).expect("there are some");
            player.post(to, by)?;
        }
        let mut senders = everyone.clone();
        while !senders.is_empty() {
            let place = player.rng.random_range(0..senders.len());
            match player.awaited(senders[place], burst.end) {
                Some(_) => receive_one(player, senders[place], burst.end)?,
                None => _ = senders.swap_remove(place),
            }
        }
        player.await_requests()?;
    }
    Ok(())
}

/// Receives by a pattern that some message from `from` below `end` matches.
fn receive_one<P: Platform>(player: &mut Player<P>, from: Rank, end: u64) -> Played {
    let book = player.journal.open();
    let awaited: Vec<_> = book.arrivals.awaited(from).take_while(|id| id.number < end).collect();
    drop(book);
    let id = *awaited.choose(&mut player.rng).expect("one is awaited");
    let source = if player.rng.random() { Some(from) } else { player.any_or(from) };
    let tag = player.rng.random::<bool>().then(|| player.traffic.tag(id));
    let by = *RECEIVES.choose(&mut player.rng).expect("there are some");
    player.recv_matching(source, tag, by)
}
