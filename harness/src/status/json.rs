//! What `--json` prints. `docs/status.md` lists the keys.

use serde_json::{Value, json};

use super::board::{Peer, Traffic};
use super::view::View;

pub(super) fn summary(view: &View<'_>) -> String {
    let job = view.job();
    let pids: Vec<_> = job.ranks.values().map(|member| member.pid).collect();
    let nodes = view.cycle.iter().flat_map(|cycle| &cycle.steps).map(|step| step.0);
    let cycle = Vec::from_iter(nodes.filter(|node| node.job == view.place).map(|node| node.rank));
    line(&json!({ "job": job.name, "size": job.size, "pids": pids, "cycle": cycle }))
}

pub(super) fn ranks(view: &View<'_>) -> Vec<String> {
    let (job, earlier, cycle) = (view.job(), view.earlier, view.cycle.as_ref());
    let objects = job.ranks.iter().map(|(&rank, member)| {
        let board = &member.board;
        let waits = board.waits.iter().map(|wait| {
            json!({
                "what": wait.what,
                "seconds": job.seen_at.saturating_sub(wait.since).as_secs_f64(),
                "has_timeout": wait.has_deadline,
                "any_of": job.awaited(rank, wait),
                "loans_held_by": Vec::from_iter(view.holders(rank, wait).iter().map(|it| it.0)),
            })
        });
        let peers = board.peers.iter().map(|(&other, peer)| {
            let traffic = |of: fn(&Peer) -> Traffic| {
                let Traffic { messages, bytes } = of(peer);
                let mut traffic = json!({ "messages": messages, "bytes": bytes });
                if let Some(earlier) = earlier {
                    let then = earlier.record(rank, other).map(of).unwrap_or_default();
                    let [messages, bytes] = of(peer).rates(then, job.seen_at - earlier.seen_at);
                    traffic["messages_per_second"] = messages.into();
                    traffic["bytes_per_second"] = bytes.into();
                }
                traffic
            };
            json!({
                "rank": other,
                "pid": member.pid_of(peer),
                "met_by": view.scene.met_by(view.node(rank), other),
                "link": peer.link.name(),
                "sent": traffic(|peer| peer.sent),
                "received": traffic(|peer| peer.received),
                "unread_messages": view.scene.unread(view.node(rank), other),
                "unexpected_bytes": peer.unexpected_bytes,
                "max_unmatched": board.max_unmatched,
                "queued_sends": peer.queued_sends,
                "max_requests": board.max_requests,
                "loans_held": peer.loans_held,
                "max_loans": board.max_loans,
            })
        });
        json!({
            "job": job.name,
            "rank": rank,
            "size": job.size,
            "pid": member.pid,
            "state": member.state.name(),
            "waits_for": job.waits_for(rank),
            "is_stuck": cycle.is_some_and(|cycle| cycle.stuck.contains(&rank)),
            "waits": waits.collect::<Vec<_>>(),
            "peers": peers.collect::<Vec<_>>(),
        })
    });
    objects.map(|object| line(&object)).collect()
}

/// JSON lets through some characters that a terminal acts on. They can only be within strings.
fn line(object: &Value) -> String {
    let escaped = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    object.to_string().chars().map(escaped).collect()
}
