//! What is printed for people. All text from another process goes through [`quoted`] or [`plain`].

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{BinaryBytes, HumanCount};

use super::board::{Peer, Traffic, Wait};
use super::cycle::Cycle;
use super::job::{Member, State};
use super::scene::Node;
use super::view::View;

/// The most ranks that a sentence or a list names.
const NAMED: usize = 8;

pub(super) fn quoted(name: &str) -> String {
    format!("{name:?}")
}

fn plain(text: &str) -> String {
    text.escape_debug().to_string()
}

pub(super) fn summaries(views: &[View<'_>]) -> String {
    let mut rows = vec![["job", "size", "processes", "ranks"].map(String::from).to_vec()];
    rows.extend(views.iter().map(|view| {
        let (job, cycle) = (view.job(), view.cycle.as_ref());
        let mut counts = BTreeMap::<State, usize>::new();
        job.ranks.values().for_each(|member| *counts.entry(member.state).or_default() += 1);
        let states = counts.iter().map(|(state, count)| format!("{count} {}", state.name()));
        let cycle = cycle.map(|cycle| format!("{} in a cycle", cycle.steps.len()));
        let pids = job.ranks.values().filter_map(|member| member.pid).map(|pid| pid.to_string());
        let states = states.chain(cycle).collect::<Vec<_>>().join(", ");
        vec![quoted(&job.name), job.size.to_string(), list(pids, " ", " "), states]
    }));
    if rows.len() == 1 { "This user has no jobs.".to_owned() } else { table(&rows, "") }
}

pub(super) fn ranks(view: &View<'_>) -> String {
    let job = view.job();
    let elsewhere = match job.remote {
        0 => String::new(),
        remote => format!(", of which {remote} on other machines"),
    };
    let mut parts = vec![format!("job {}, size {}{elsewhere}", quoted(&job.name), job.size)];
    for (&rank, member) in &job.ranks {
        let pid = member.pid.map_or_else(String::new, |pid| format!(" (pid {pid})"));
        let mut lines = vec![format!("rank {rank}{pid}: {}{}", member.state.name(), stage(member))];
        for wait in &member.board.waits {
            lines.push(describe(wait, job.seen_at));
            lines.extend(view.holders(rank, wait).into_iter().map(|(peer, count)| {
                format!("  rank {} holds {count} of its loans", peer_name(view, rank, peer))
            }));
        }
        if !member.board.peers.is_empty() {
            lines.push(peers(view, rank, member));
        }
        parts.push(lines.join("\n"));
    }
    parts.extend(view.cycle.as_ref().map(|cycle| explain(view, cycle)));
    parts.join("\n\n")
}

/// The cycle, and what the stuck ranks wait for.
pub(super) fn deadlock(view: &View<'_>, is_sure: bool) -> String {
    let Some(cycle) = &view.cycle else { return String::new() };
    let verb = if is_sure { "is" } else { "may be" };
    let mut lines = vec![format!("the job {verb} stuck. {}", explain(view, cycle))];
    let in_cycle = |rank: &u32| cycle.steps.iter().any(|step| step.0 == view.node(*rank));
    let (first, rest): (Vec<u32>, Vec<u32>) = cycle.stuck.iter().copied().partition(in_cycle);
    for rank in first.into_iter().chain(rest).take(NAMED) {
        let member = view.scene.member(view.node(rank));
        let line =
            |wait: &Wait| format!("  rank {rank} waits{} for {}", stage(member), plain(&wait.what));
        lines.extend(member.board.waits.iter().map(line));
    }
    lines.push(format!("`shmlink status {}` shows more.", std::process::id()));
    lines.join("\n")
}

fn stage(member: &Member) -> &'static str {
    if member.board.is_finalizing { " in MPI_Finalize" } else { "" }
}

/// A peer from outside the job has no section of its own, in which to find its process.
fn peer_name(view: &View<'_>, rank: u32, peer: u32) -> String {
    let (job, node) = (view.job(), view.node(rank));
    let pid = job.record(rank, peer).and_then(|record| job.ranks[&rank].pid_of(record));
    let pid = pid.filter(|_| peer >= job.size).map(|pid| format!("pid {pid}"));
    let name = view.scene.met_by(node, peer).map(|name| format!("met by {}", quoted(name)));
    match Vec::from_iter(pid.into_iter().chain(name)).join(", ") {
        facts if facts.is_empty() => peer.to_string(),
        facts => format!("{peer} ({facts})"),
    }
}

fn describe(wait: &Wait, now: Duration) -> String {
    let time = match now.saturating_sub(wait.since) {
        time if time.as_secs() < 60 => format!("{:.1} s", time.as_secs_f64()),
        time if time.as_secs() < 3600 => {
            format!("{} min {} s", time.as_secs() / 60, time.as_secs() % 60)
        }
        time => format!("{} h {} min", time.as_secs() / 3600, time.as_secs() / 60 % 60),
    };
    let timed = if wait.has_deadline { ", with a time-out" } else { "" };
    format!("  has waited {time} for {}{timed}", plain(&wait.what))
}

fn peers(view: &View<'_>, rank: u32, member: &Member) -> String {
    let (job, earlier) = (view.job(), view.earlier);
    let (board, heads) =
        (&member.board, "peer,link,sent,received,unread,unexpected,queued,loans held");
    let mut rows = vec![heads.split(',').map(String::from).collect::<Vec<_>>()];
    rows.extend(board.peers.iter().map(|(&other, peer)| {
        let traffic = |of: fn(&Peer) -> Traffic| {
            let Traffic { messages, bytes } = of(peer);
            let rates = earlier.map_or_else(String::new, |earlier| {
                let then = earlier.record(rank, other).map(of).unwrap_or_default();
                let [messages, bytes] = of(peer).rates(then, job.seen_at - earlier.seen_at);
                format!(" at {}/s ({}/s)", HumanCount(messages), BinaryBytes(bytes))
            });
            format!("{} ({}){rates}", HumanCount(messages), BinaryBytes(bytes))
        };
        let unread = view.scene.unread(view.node(rank), other);
        vec![
            peer_name(view, rank, other),
            peer.link.name().to_owned(),
            traffic(|peer| peer.sent),
            traffic(|peer| peer.received),
            unread.map_or_else(|| "?".to_owned(), |count| count.to_string()),
            format!(
                "{} of {}",
                BinaryBytes(peer.unexpected_bytes),
                BinaryBytes(board.max_unmatched)
            ),
            format!("{} of {}", peer.queued_sends, board.max_requests),
            format!("{} of {}", peer.loans_held, board.max_loans),
        ]
    }));
    table(&rows, "  ")
}

/// One sentence for the cycle, and then what else its reader should know.
fn explain(view: &View<'_>, cycle: &Cycle) -> String {
    let (scene, nodes) = (view.scene, || cycle.steps.iter().map(|step| step.0));
    let is_within_job = nodes().all(|node| node.job == view.place);
    let name = |node: Node| match scene.member(node).pid {
        Some(pid) if !is_within_job => {
            format!("rank {} of {} (pid {pid})", node.rank, quoted(&scene.jobs[node.job].name))
        }
        _ => format!("rank {}", node.rank),
    };
    let steps = cycle.steps.iter().zip(nodes().cycle().skip(1)).map(|(&(node, peer), next)| {
        let is_stopped = scene.member(node).state == State::Stopped;
        let stopped = if is_stopped { " is stopped and" } else { "" };
        let link = scene.met_by(node, peer).map(|name| format!(" over the link {}", quoted(name)));
        format!("{}{stopped} waits for {}{}", name(node), name(next), link.unwrap_or_default())
    });
    let numbers = |ranks: Vec<u32>| list(ranks.iter().map(u32::to_string), ", ", " and ");
    let all = match is_within_job {
        true => format!("Ranks {}", numbers(nodes().map(|node| node.rank).collect())),
        false => "Ranks of several jobs".to_owned(),
    };
    let steps = list(steps, ", ", ", and ");
    let mut sentences = vec![format!("{all} wait for each other in a cycle: {steps}.")];
    let is_behind = |&rank: &u32| nodes().all(|node| node != view.node(rank));
    let behind = numbers(cycle.stuck.iter().copied().filter(is_behind).collect());
    if !behind.is_empty() {
        sentences.push(format!("Also stuck, since they wait only for stuck ranks: {behind}."));
    }
    let stuck = || nodes().chain(cycle.stuck.iter().map(|&rank| view.node(rank)));
    let boards = || stuck().map(|node| &scene.member(node).board);
    if boards().any(|board| board.waits.iter().any(|wait| wait.has_deadline)) {
        sentences.push("One of these waits has a time-out, which will end it.".to_owned());
    }
    if boards().any(|board| board.is_shared) {
        sentences
            .push("One of them has other threads or tasks, which could still send.".to_owned());
    }
    sentences.join("\n")
}

fn list(items: impl Iterator<Item = String>, between: &str, before_last: &str) -> String {
    let mut items: Vec<_> = items.collect();
    if items.len() > NAMED {
        let more = items.split_off(NAMED - 1).len();
        return format!("{} and {more} more", items.join(between));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => rest.join(between) + before_last + last,
        _ => items.concat(),
    }
}

fn table(rows: &[Vec<String>], indent: &str) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$}"));
        format!("{indent}{}", cells.collect::<Vec<_>>().join("  ").trim_end())
    });
    lines.collect::<Vec<_>>().join("\n")
}
