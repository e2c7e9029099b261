//! A request server on tokio. Start it in one terminal, and any number of clients in others:
//!
//! ```text
//! cargo run --features tokio --example server listen
//! cargo run --features tokio --example server ask these are four requests
//! ```
//!
//! A client has all its calls out at once, and each gets its own reply, in whatever order they come.
//! The reply to a call that has timed out is discarded.

use std::env;
use std::error::Error;
use std::time::Duration;

use shmlink::{Any, AsyncEndpoint, Endpoint, Message, Tag};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const NAME: &str = "upper-case server";
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Beyond this the server stops receiving, which pushes back on its clients.
const MAX_REQUESTS: usize = 256;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let endpoint = Endpoint::standalone()?;
    match arguments.next().as_deref() {
        Some("listen") => listen(endpoint).await,
        Some("ask") => ask(endpoint, arguments).await,
        _ => Err("usage: server listen | server ask WORD...".into()),
    }
}

async fn listen(mut endpoint: Endpoint) -> Result<(), Box<dyn Error>> {
    endpoint.listen(NAME)?;
    let (endpoint, mut requests) = (endpoint.into_async()?, JoinSet::new());
    println!("listening");
    loop {
        tokio::select! {
            // The branch that loses is cancelled, which loses no message.
            request = endpoint.recv(Any, Any), if requests.len() < MAX_REQUESTS => match request {
                Ok(request) => _ = requests.spawn(answer(endpoint.clone(), request)),
                Err(crash @ shmlink::Error::PeerGone { .. }) => eprintln!("{crash}"),
                Err(error) => return Err(error.into()),
            },
            Some(answered) = requests.join_next() => answered?,
        }
    }
}

async fn answer(endpoint: AsyncEndpoint, request: Message) {
    // Stands for the work, which takes longer for a longer request.
    sleep(Duration::from_millis(request.len().min(100) as u64)).await;
    let reply = endpoint.reply(&request, request.to_ascii_uppercase());
    match timeout(TIME_LIMIT, reply).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => eprintln!("{error}"),
        Err(_) => eprintln!("rank {} does not read its replies", request.source()),
    }
}

async fn ask(
    endpoint: Endpoint,
    words: impl Iterator<Item = String>,
) -> Result<(), Box<dyn Error>> {
    let endpoint = endpoint.into_async()?;
    let server = timeout(TIME_LIMIT, endpoint.connect(NAME)).await??;
    let calls = words.map(|word| {
        let endpoint = endpoint.clone();
        tokio::spawn(timeout(TIME_LIMIT, async move {
            endpoint.call(server, Tag(0), word.into_bytes()).await
        }))
    });
    for call in calls.collect::<Vec<_>>() {
        println!("{}", String::from_utf8_lossy(&call.await???));
    }
    Ok(endpoint.finalize().await?)
}
