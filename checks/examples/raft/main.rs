//! Raft, with a log on disk. Its three nodes meet by name, and each restarts alone.
//!
//! The same source runs on real processes and in the simulator. Only `Machine`, which has the files,
//! differs. The tests find two planted bugs: a vote for a candidate whose log is behind, and a vote
//! that is granted before it is synced.
//!
//! ```text
//! cargo test --example raft                  # finds the bugs, and checks the fix
//! cargo test --example raft -- --ignored     # fails, as your test would
//! cargo run --example raft FOLDER node 0     # and 1 and 2: kill any, start it again
//! cargo run --example raft FOLDER put 7 8 9  # returns once they are committed
//! ```

mod client;
mod journal;
mod links;
mod machine;
mod node;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::path::Path;

use shmlink::Linux;

use crate::links::NODES;
use crate::machine::Real;
use crate::node::Node;

const USAGE: &str = "give a folder, and then `node` with 0, 1 or 2, or `put` with some numbers";

/// The folder's name is also that of the cluster.
fn run(arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    match *arguments {
        [cluster, "node", id] => {
            let folder = Path::new(cluster).join(id);
            let id = id.parse().ok().filter(|&id| id < NODES).ok_or(USAGE)?;
            std::fs::create_dir_all(&folder)?;
            match Node::run(cluster, id, Real(folder), None)? {}
        }
        [cluster, "put", ref values @ ..] => {
            let values: Result<Vec<u64>, _> = values.iter().map(|value| value.parse()).collect();
            Ok(client::put::<Linux>(cluster, values.map_err(|_| USAGE)?)?)
        }
        _ => Err(USAGE.into()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    run(&Vec::from_iter(arguments.iter().map(String::as_str)))
}
