//! Two processes exchange messages. Start them in two terminals, in either order:
//!
//! ```text
//! cargo run --example hello 0
//! cargo run --example hello 1
//! ```

use std::process::ExitCode;

use shmlink::{Any, Endpoint, Error, Rank, Tag};

fn main() -> ExitCode {
    let Some(Ok(rank @ (0 | 1))) = std::env::args().nth(1).map(|rank| rank.trim().parse()) else {
        eprintln!("usage: hello 0|1");
        return ExitCode::from(2);
    };
    greet(Rank(rank), Rank(1 - rank)).map_or_else(
        |error| {
            eprintln!("hello: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn greet(me: Rank, other: Rank) -> Result<(), Error> {
    println!("rank {me} waits for rank {other}");
    let mut endpoint = Endpoint::join("hello", me, 2)?;

    let greeting = format!("hello from process {}", std::process::id());
    endpoint.send(other, Tag(7), greeting.as_bytes())?;

    let message = endpoint.recv(Any, Tag(7))?;
    println!("rank {} says: {}", message.source(), String::from_utf8_lossy(&message));
    endpoint.finalize()
}
