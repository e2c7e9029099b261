//! A PMI-1 launcher that answers anything. Start-up fails with a reason, or gives a roll that makes
//! sense. Lines and mappings are also checked on their own.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use shmlink::Rank;
use shmlink::job::pmi::{Client, Greeting, Line, Mapping};
use shmlink::job::{Bootstrap, MAX_RANKS};

use crate::allocations;
use crate::card::{check_start_up, own_card};

/// A socket holds this much without a reader, and it is twice the longest line.
const MAX_INPUT_BYTES: usize = 16 << 10;
/// How many ranks of a mapping are checked.
const DEALT: usize = 64;

/// Deals the first ranks out one by one.
fn check_mapping(text: &str) {
    let Some(mapping) = Mapping::parse(text) else { return };
    let text = text.replace(char::is_whitespace, "");
    let mut rest = text.strip_prefix("(vector,").unwrap().strip_suffix(')').unwrap();
    let (mut nodes, mut repeat_from) = (Vec::new(), 0);
    while !rest.is_empty() {
        let len = if rest.starts_with('(') { rest.find(')') } else { rest.find([',', '[', ']']) };
        let (token, after) = rest.split_at(len.unwrap_or(rest.len()));
        let numbers: Vec<u32> = token.split(['(', ',', 'x']).flat_map(str::parse).collect();
        match numbers[..] {
            [times] if token.starts_with('x') => {
                let round = nodes.split_off(repeat_from);
                nodes.extend(round.repeat(DEALT.min(times as usize)));
            }
            [node] => nodes.push(node),
            [first, count, each] if each > 0 => nodes
                .extend((first..first + count).flat_map(|n| (0..each).map(move |_| n)).take(DEALT)),
            _ => {}
        }
        nodes.truncate(DEALT);
        if after.starts_with('[') {
            repeat_from = nodes.len();
        }
        rest = after.get(1..).unwrap_or_default();
    }
    for (rank, node) in (0..DEALT as u32).zip(nodes.into_iter().cycle()) {
        assert_eq!(mapping.node_of(Rank(rank)), node, "rank {rank} in {text}");
    }
    mapping.node_of(Rank(u32::MAX));
}

/// Runs one input: a byte that chooses the greeting, and then all that the launcher says.
pub fn run(input: &[u8]) {
    let Some((&choice, said)) = input[..input.len().min(MAX_INPUT_BYTES)].split_first() else {
        return;
    };
    for line in said.split(|&byte| byte == b'\n').filter_map(|line| Line::parse(line).ok()) {
        assert_eq!(Line::parse(line.to_string().as_bytes()).as_ref(), Ok(&line));
        line.get("value").into_iter().for_each(check_mapping);
    }

    let (mut launcher, socket) = UnixStream::pair().unwrap();
    launcher.write_all(said).unwrap();
    launcher.shutdown(Shutdown::Write).unwrap();
    let greeting = match choice % 4 {
        3 => Greeting::Id(0),
        rank => Greeting::Known(Rank(rank.into()), 3),
    };
    // A launcher is believed about the job's size, up to the stated limit.
    allocations::at_most(size_of::<Rank>() * MAX_RANKS as usize, || {
        match Client::greet(socket, greeting, Duration::ZERO) {
            Ok(mut client) => {
                let card = own_card(client.seat().rank);
                check_start_up(&mut client, &card);
                let _ = client.spawn(&[(1, "/", vec!["program"])], "parent");
            }
            Err(error) => assert!(matches!(error, shmlink::Error::StartUp(_)), "{error}"),
        }
    });
}
