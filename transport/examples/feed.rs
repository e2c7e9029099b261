//! A feed fans frames out on loans, to consumers that crash, restart and lag.
//!
//! ```text
//! cargo run --example feed
//! ```
//!
//! Each frame is written once, and every consumer reads those very bytes. The feed never waits for
//! a consumer: one that lags misses frames, and what one held when it crashed comes back.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, thread};

use shmlink::{Any, Config, Endpoint, Rank, Tag};

const FRAMES: u32 = 100;
const PIXELS: usize = 640 * 480;
const PERIOD: Duration = Duration::from_millis(10);
const SUBSCRIBE: Tag = Tag(1);
const FRAME: Tag = Tag(2);

fn main() -> Result<(), Box<dyn Error>> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => feed(),
        [feed, habit] => consume(feed, habit),
        _ => Err("usage: feed".into()),
    }
}

/// An endpoint in a job of its own, so that it comes and goes as it likes.
fn alone(config: &Config) -> Result<Endpoint, shmlink::Error> {
    Endpoint::join_with(&format!("process {}", process::id()), Rank(0), 1, config)
}

fn feed() -> Result<(), Box<dyn Error>> {
    let (mut endpoint, name) = (alone(&Config::new())?, format!("feed {}", process::id()));
    endpoint.listen(&name)?;
    let start = |habit: &str| Command::new(env::current_exe()?).args([&name, habit]).spawn();
    let mut children = vec![start("steady")?, start("slow")?, start("fragile")?];

    let mut consumers = BTreeMap::new();
    let (mut number, expected) = (0, children.len());
    while number < FRAMES || consumers.len() < expected {
        // Until the next frame is due, hear who comes and who goes.
        match endpoint.recv_timeout(Any, SUBSCRIBE, PERIOD) {
            Ok(hello) => _ = consumers.insert(hello.source(), String::from_utf8(hello.to_vec())?),
            Err(shmlink::Error::PeerGone { rank, cause, .. }) => {
                let habit = consumers.remove(&rank).ok_or("a consumer could not start")?;
                println!("feed: {habit} is gone, because {cause}; restarting it");
                children.push(start("restarted")?);
            }
            Err(shmlink::Error::Timeout) if number == 0 && consumers.len() < expected => {}
            Err(shmlink::Error::Timeout) => {
                let mut frame = endpoint.loan(PIXELS * size_of::<u32>())?;
                bytemuck::cast_slice_mut(&mut frame).fill(number);
                let ranks: Vec<_> = consumers.keys().copied().collect();
                let _skipped = endpoint.broadcast_loan(&ranks, FRAME, frame)?;
                number += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    endpoint.finalize()?;
    children.iter_mut().try_for_each(|child| child.wait().map(drop))?;
    println!("feed: published {number} frames");
    Ok(())
}

fn consume(feed: &str, habit: &str) -> Result<(), Box<dyn Error>> {
    // Half of these may be loans. So a consumer is at most two frames behind, and pins no more.
    let mut endpoint = alone(&Config::new().set("max_in_flight", 4)?)?;
    let feed = endpoint.connect(feed)?;
    endpoint.send(feed, SUBSCRIBE, habit.as_bytes())?;

    let mut seen = 0;
    loop {
        let frame = match endpoint.recv(feed, FRAME) {
            Err(shmlink::Error::PeerGone { .. }) => break,
            frame => frame?,
        };
        match habit {
            "slow" => thread::sleep(5 * PERIOD),
            // No destructor runs, as after `kill -9`, and it is holding a frame.
            "fragile" if seen == 1 => process::exit(1),
            _ => {}
        }
        let pixels: &[u32] = bytemuck::cast_slice(&frame);
        assert!(pixels.iter().all(|&pixel| pixel == pixels[0]), "a frame is torn");
        seen += 1;
    }
    println!("{habit}: saw {seen} whole frames");
    Ok(())
}
