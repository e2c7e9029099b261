//! What is printed for people. All text from another process goes through [`quoted`] or [`plain`].

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{BinaryBytes, HumanCount};

use super::board::{Peer, Traffic, Wait};
use super::cycle::Cycle;
use super::job::{Job, Member, State};

/// The most ranks that a sentence or a list names.
const NAMED: usize = 8;

pub(super) fn quoted(name: &str) -> String {
    format!("{name:?}")
}

fn plain(text: &str) -> String {
    text.escape_debug().to_string()
}

pub(super) fn summaries<'a>(jobs: impl Iterator<Item = (&'a Job, Option<&'a Cycle>)>) -> String {
    let mut rows = vec![["job", "size", "processes", "ranks"].map(String::from).to_vec()];
    rows.extend(jobs.map(|(job, cycle)| {
        let mut counts = BTreeMap::<State, usize>::new();
        job.ranks.values().for_each(|member| *counts.entry(member.state).or_default() += 1);
        let states = counts.iter().map(|(state, count)| format!("{count} {}", state.name()));
        let cycle = cycle.map(|cycle| format!("{} in a cycle", cycle.ranks.len()));
        let pids = job.ranks.values().filter_map(|member| member.pid).map(|pid| pid.to_string());
        let states = states.chain(cycle).collect::<Vec<_>>().join(", ");
        vec![quoted(&job.name), job.size.to_string(), list(pids, " ", " "), states]
    }));
    if rows.len() == 1 { "This user has no jobs.".to_owned() } else { table(&rows, "") }
}

pub(super) fn ranks(job: &Job, earlier: Option<&Job>, cycle: Option<&Cycle>) -> String {
    let elsewhere = match job.remote {
        0 => String::new(),
        remote => format!(", of which {remote} on other machines"),
    };
    let mut parts = vec![format!("job {}, size {}{elsewhere}", quoted(&job.name), job.size)];
    for (&rank, member) in &job.ranks {
        let pid = member.pid.map_or_else(String::new, |pid| format!(" (pid {pid})"));
        let mut lines = vec![format!("rank {rank}{pid}: {}", member.state.name())];
        lines.extend(member.board.waits.iter().map(|wait| describe(wait, job.seen_at)));
        if !member.board.peers.is_empty() {
            lines.push(peers(job, earlier, rank, member));
        }
        parts.push(lines.join("\n"));
    }
    parts.extend(cycle.map(|cycle| explain(job, cycle)));
    parts.join("\n\n")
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

fn peers(job: &Job, earlier: Option<&Job>, rank: u32, member: &Member) -> String {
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
        // A peer from outside the job has no section of its own, in which to find its process.
        let pid = member.pid_of(peer).filter(|_| other >= job.size);
        vec![
            pid.map_or_else(|| other.to_string(), |pid| format!("{other} (pid {pid})")),
            peer.link.name().to_owned(),
            traffic(|peer| peer.sent),
            traffic(|peer| peer.received),
            job.unread(rank, other).map_or_else(|| "?".to_owned(), |count| count.to_string()),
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
fn explain(job: &Job, cycle: &Cycle) -> String {
    let links = cycle.ranks.iter().zip(cycle.ranks.iter().cycle().skip(1)).map(|(rank, next)| {
        let is_stopped = job.ranks[rank].state == State::Stopped;
        format!(
            "rank {rank}{} waits for rank {next}",
            if is_stopped { " is stopped and" } else { "" }
        )
    });
    let names =
        |ranks: &mut dyn Iterator<Item = &u32>| list(ranks.map(u32::to_string), ", ", " and ");
    let (all, links) = (names(&mut cycle.ranks.iter()), list(links, ", ", ", and "));
    let mut sentences = vec![format!("Ranks {all} wait for each other in a cycle: {links}.")];
    let behind = names(&mut cycle.stuck.iter().filter(|rank| !cycle.ranks.contains(rank)));
    if !behind.is_empty() {
        sentences.push(format!("Also stuck, since they wait only for stuck ranks: {behind}."));
    }
    let boards = || cycle.stuck.iter().map(|rank| &job.ranks[rank].board);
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
