//! A server with worker threads, and a client whose async tasks retry after a time-out.
//!
//! A request that timed out may still arrive. The broken variant then carries it out twice, which
//! shows only if the reply is late. The fix is to remember the requests that have been served.
//!
//! It needs shmlink's feature `tokio`.
//!
//! ```text
//! cargo test --example retries                  # finds the bug, and checks the fix
//! cargo test --example retries -- --ignored     # fails, as your test would
//! shmlink launch -n 2 target/debug/examples/retries              # on real processes
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use shmlink::portable::Mutex;
use shmlink::{AsyncEndpoint, AsyncPlatform, Endpoint, Error, Platform, Rank, SharedEndpoint, Tag};

const SERVER: Rank = Rank(0);
const CLIENT: Rank = Rank(1);

/// It carries the request's number.
const DEPOSIT: Tag = Tag(0);
const DEPOSITS: u8 = 3;

const WORK: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Account {
    balance: u8,
    served: BTreeSet<u8>,
}

/// Serves until the client has left, and gives the balance.
fn server<P: Platform>(endpoint: SharedEndpoint<P>, is_broken: bool) -> Result<u8, Error> {
    let account = Arc::new(Mutex::new(Account::default()));
    let start_worker = |_| {
        let account = Arc::clone(&account);
        endpoint.spawn_thread(move |endpoint| {
            loop {
                if let Err(error) = serve_one(&endpoint, &account, is_broken) {
                    return error;
                }
            }
        })
    };
    for worker in (0..2).map(start_worker).collect::<Result<Vec<_>, _>>()? {
        match worker.join() {
            Error::PeerGone { .. } => {}
            error => return Err(error),
        }
    }
    Ok(account.lock().balance)
}

fn serve_one<P: Platform>(
    endpoint: &SharedEndpoint<P>,
    account: &Mutex<Account, P>,
    is_broken: bool,
) -> Result<(), Error> {
    let request = endpoint.recv(CLIENT, DEPOSIT)?;
    endpoint.sleep(WORK)?;
    {
        let mut account = account.lock();
        account.balance += u8::from(account.served.insert(request[0]) || is_broken);
    }
    endpoint.reply(&request, &b"done"[..])
}

/// Makes all deposits at once, each in a task of its own.
async fn client<P: AsyncPlatform>(endpoint: AsyncEndpoint<P>) -> Result<(), Error> {
    let start = |number| endpoint.spawn(move |endpoint| deposit(endpoint, number));
    for task in Vec::from_iter((0..DEPOSITS).map(start)) {
        task.await?;
    }
    Ok(())
}

async fn deposit<P: AsyncPlatform>(endpoint: AsyncEndpoint<P>, number: u8) -> Result<(), Error> {
    let mut timeout = TIMEOUT;
    loop {
        match endpoint.timeout(timeout, endpoint.call(SERVER, DEPOSIT, vec![number])).await {
            Ok(reply) => return reply.map(drop),
            Err(_) => endpoint.sleep(WORK).await,
        }
        timeout *= 2;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let endpoint = Endpoint::init()?;
    if endpoint.rank() == CLIENT {
        return client(endpoint.into_async()?).await;
    }
    println!("the balance is {}", server(endpoint.share(), false)?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use shmlink_model::{At, Sim, Simulation};

    use super::*;

    fn simulated(is_broken: bool) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> {
        move |endpoint| {
            if endpoint.rank() == CLIENT {
                return Sim::block_on(client(endpoint.into_async()?));
            }
            let balance = server(endpoint.share(), is_broken)?;
            assert!(balance <= DEPOSITS, "{DEPOSITS} deposits have added {balance}");
            Ok(())
        }
    }

    fn late() -> Simulation {
        Simulation::new(2).delay(Duration::ZERO..=2 * TIMEOUT)
    }

    #[test]
    fn while_nothing_is_late_even_the_broken_variant_passes() {
        Simulation::new(2).check(simulated(true));
    }

    #[test]
    fn no_deposit_counts_twice_and_the_server_outlives_its_client() {
        late().check(simulated(false));
        late().kill(CLIENT, At::Random).check(simulated(false));
    }

    #[test]
    #[should_panic = "3 deposits have added"]
    fn a_late_reply_shows_the_bug() {
        the_broken_variant();
    }

    #[test]
    #[ignore = "fails, to show what a failure looks like"]
    fn the_broken_variant() {
        late().check(simulated(true));
    }
}
