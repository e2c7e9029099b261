//! Communicators, and processes that come later.

use rand::RngExt;
use shmlink::{Any, Collective, Communicator, Error, Platform, Rank, Tag};

use super::every_call::every_call;
use super::{Played, Player};

/// An all-gather holds every rank's bytes at every rank.
const MAX_BYTES: u64 = 100_000;
/// So many calls go by frames, and longer data never goes by a ring.
const FIRST_CALLS: u32 = 14;
const MAX_SHORT_BYTES: u64 = 30_000;
const TAG: Tag = Tag(0);

/// What `rank` contributes in `round`.
fn bytes<P: Platform>(player: &Player<P>, Rank(rank): Rank, round: u64) -> Vec<u8> {
    let (least, most) = (*player.plan.size.start(), *player.plan.size.end());
    let len = (most.min(MAX_BYTES) >> ((round + u64::from(rank)) % 17)).max(least.min(MAX_BYTES));
    (0..len).map(|at| (at * 7 + at / 256 + round + u64::from(rank)) as u8).collect()
}

/// Each round splits the world by colors and keys that the ranks draw.
pub(super) fn collectives<P: Platform>(player: &mut Player<P>) -> Played {
    let world = player.endpoint.world();
    for round in 0..player.plan.messages {
        let choice: [u8; 2] = [player.rng.random_range(0..2), player.rng.random_range(0..3)];
        let choices = world.all_gather(&mut player.endpoint, &choice)?;
        let mut members: Vec<_> = (0..world.size()).map(Rank).collect();
        members.retain(|rank| choices[rank.0 as usize][0] == choice[0]);
        members.sort_by_key(|rank| choices[rank.0 as usize][1]);

        let part = world.split(&mut player.endpoint, choice[0].into(), choice[1].into())?;
        player.expect("the split's group", part.group(), &world.group().include(&members)?)?;
        exercise(player, &part, round)?;
        let twin = world.duplicate(&mut player.endpoint)?;
        exercise(player, &twin, round)?;
        let values = bytes(player, Rank(0), round).len() / 8 / twin.size() as usize;
        let wrong = every_call(&mut player.endpoint, &twin, values, round as u32)?;
        player.expect("the list of typed calls with wrong results", wrong, Vec::new())?;
        let left = part.shrink(&mut player.endpoint)?;
        player.expect("the group that is left", left.group(), part.group())?;
        let flags = left.agree(&mut player.endpoint, !(1 << (left.rank().0 % 64)))?;
        player.expect("the agreed flags", flags.trailing_zeros(), left.size().min(64))?;
    }
    Ok(())
}

/// Rank 0 gets as far ahead of its readers as a ring lets it.
pub(super) fn broadcasts<P: Platform>(player: &mut Player<P>) -> Played {
    (0..FIRST_CALLS).try_for_each(|_| player.endpoint.barrier())?;
    // Even the usual number of messages must take it round its ring.
    for round in 0..player.plan.messages.saturating_mul(3) {
        let right = vec![round; 1 + MAX_SHORT_BYTES.min(*player.plan.size.end()) as usize / 8];
        let mut values =
            if player.endpoint.rank() == Rank(0) { right.clone() } else { vec![0; right.len()] };
        player.endpoint.run(Collective::broadcast(Rank(0), &mut values))?;
        player.expect("whether the broadcast is right", values == right, true)?;
    }
    Ok(())
}

/// Makes each collective call, while a message is on its way round the members.
fn exercise<P: Platform>(player: &mut Player<P>, members: &Communicator, round: u64) -> Played {
    let (Rank(me), size) = (members.rank(), members.size());
    members.send(&mut player.endpoint, Rank((me + 1) % size), TAG, &round.to_le_bytes())?;

    let root = Rank((round % u64::from(size)) as u32);
    let mut spread = bytes(player, Rank(me), round);
    members.broadcast(&mut player.endpoint, root, &mut spread)?;
    player.expect("whether the broadcast is right", spread == bytes(player, root, round), true)?;

    let own = bytes(player, Rank(me), round);
    let all = members.all_gather(&mut player.endpoint, &own)?;
    let right: Vec<_> = (0..size).map(|rank| bytes(player, Rank(rank), round)).collect();
    player.expect("whether the all-gather is right", all == right, true)?;

    let mut sums = [u64::from(me), 1 << 40];
    members.all_reduce(&mut player.endpoint, &mut sums, u64::wrapping_add)?;
    player.expect("the all-reduce", sums, [(0..size.into()).sum(), u64::from(size) << 40])?;

    members.barrier(&mut player.endpoint)?;
    let message = members.recv(&mut player.endpoint, Any, Any)?;
    let right = (Rank((me + size - 1) % size), &round.to_le_bytes()[..]);
    player.expect("the message in the communicator", (message.source(), &message[..]), right)
}

/// A name that no other run uses, and that is the same in each replay in the simulator.
fn shared_name<P: Platform>(player: &Player<P>) -> String {
    format!("within {}", player.endpoint.job().name())
}

/// All of a spawn but the starting of processes.
pub(super) fn two_jobs<P: Platform>(player: &mut Player<P>) -> Played {
    let (Rank(me), size, name) = (player.rank(), player.plan.ranks, shared_name(player));
    let (parents, endpoint) = (size / 2, &mut player.endpoint);
    let side = endpoint.world().split(endpoint, (me < parents).into(), 0)?;
    let other = if me < parents {
        side.meet_children(endpoint, &name, size - parents)?
    } else {
        side.meet_parents(endpoint, &name)?
    };
    player.expect("the other side's size", other.remote_size(), size - side.size())?;

    let others = || (0..other.remote_size()).map(Rank);
    for to in others() {
        other.send(&mut player.endpoint, to, Tag(side.rank().0), &[])?;
    }
    for _ in others() {
        let message = other.recv(&mut player.endpoint, Any, Any)?;
        player.expect("the source", message.source().0, message.tag().0)?;
    }
    let merged = other.merged();
    player.expect("the merged rank", merged.rank(), Rank(me))?;
    exercise(player, &merged, 0)?;
    Ok(other.disconnect(&mut player.endpoint)?)
}

/// Rank 0 echoes one request of each client, and then one end or the other hangs up.
pub(super) fn clients<P: Platform>(player: &mut Player<P>) -> Played {
    let (visits, name) = (player.plan.messages, shared_name(player));
    let is_evicted = |Tag(visit): Tag| visit % 2 == 0;
    if player.rank() != Rank(0) {
        for visit in 0..visits {
            let (request, tag) = (bytes(player, player.rank(), visit), Tag(visit as u32));
            let server = player.endpoint.connect(&name)?;
            player.endpoint.send(server, tag, &request)?;
            let is_echo = *player.endpoint.recv(server, tag)? == request;
            player.expect("whether the reply is right", is_echo, true)?;
            if is_evicted(tag) {
                let is_gone =
                    matches!(player.endpoint.recv(server, Any), Err(Error::PeerGone { .. }));
                player.expect("whether the server has hung up", is_gone, true)?;
            }
            player.endpoint.disconnect(server)?;
        }
        return Ok(());
    }
    player.endpoint.listen(&name)?;
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..visits * u64::from(player.plan.ranks - 1) {
        let request = player.endpoint.recv(Any, Any)?;
        let client = request.source();
        let is_fresh = client.0 >= player.plan.ranks && seen.insert(client);
        player.expect(format_args!("whether rank {client} is fresh"), is_fresh, true)?;
        player.endpoint.send(client, request.tag(), &request)?;
        if is_evicted(request.tag()) {
            player.endpoint.flush()?;
            player.endpoint.disconnect(client)?;
        }
    }
    Ok(())
}
