//! Request and reply, where the server lives in its callbacks.

use std::sync::mpsc;
use std::time::Duration;

use shmlink::{Error, Platform, Rank, Tag};

use super::{Played, Player, SendBy};
use crate::check::Doing;

const SERVER: Rank = Rank(0);
/// The traffic's only tag.
const TAG: Tag = Tag(0);

pub(super) fn request_reply<P: Platform>(player: &mut Player<P>) -> Played {
    if player.rank() == SERVER {
        return serve(player);
    }
    for _ in 0..player.plan.messages {
        player.send(SERVER, SendBy::Starting)?;
        player.recv(SERVER)?;
    }
    Ok(())
}

fn serve<P: Platform>(player: &mut Player<P>) -> Played {
    watch_the_victim(player)?;
    let put_off = answer_requests(player);
    let messages = player.plan.messages;
    for client in player.peers() {
        while player.journal.open().ledger.with(client.0).begun < messages
            && !player.is_gone(client)
        {
            player.tick();
            player.journal.check()?;
            if let Ok(client) = put_off.try_recv() {
                player.send(client, SendBy::Starting)?;
                continue;
            }
            player.journal.is_doing(Doing::ReceivingFromAny);
            player.endpoint.progress_timeout(Duration::MAX)?;
        }
    }
    player.endpoint.remove_handler(TAG);
    Ok(())
}

fn watch_the_victim<P: Platform>(player: &mut Player<P>) -> Played {
    let journal = player.journal.clone();
    player.endpoint.on_peer_gone(move |rank, cause| journal.saw_gone(rank, cause));
    let prepared = player.plan.kill.map_or(Ok(()), |victim| player.endpoint.prepare(victim));
    Ok(prepared.or_else(|error| player.journal.forgive(error))?)
}

/// Gives the clients whose replies `max_queued` has left no room for.
fn answer_requests<P: Platform>(player: &mut Player<P>) -> mpsc::Receiver<Rank> {
    let (journal, settings) = (player.journal.clone(), player.settings.clone());
    let (put_off, receiver) = mpsc::channel();
    player.endpoint.on_message(TAG, move |responder, request| {
        let client = request.source();
        if let Err(violation) = journal.receive(None, client, request.tag(), &request) {
            return journal.fail(violation);
        }
        if !journal.may_start(client, &settings) {
            let _ = put_off.send(client);
            return;
        }
        let mut reply = Vec::new();
        let (id, tag) = journal.begin(client, &mut reply);
        let started = responder.start_send(client, tag, reply, journal.completion(id));
        let started: Result<(), Error> = started.map(|()| journal.started(id));
        if let Err(error) = started.or_else(|error| journal.forgive(error)) {
            journal.fail_with(&error);
        }
    });
    receiver
}
