//! Lists of hosts, which may name only this machine.

use std::fs;
use std::net::{IpAddr, UdpSocket};
use std::path::Path;

use crate::launch::program::parse_count;

/// Adds up `HOST[:SLOTS],...`.
pub(super) fn slots_in_list(list: &str) -> Result<u32, String> {
    list.split(',').try_fold(0, |sum: u32, host| Ok(sum.saturating_add(slots(host)?.unwrap_or(1))))
}

/// Adds up lines of `HOST[:SLOTS]` or `HOST slots=SLOTS`. A file that gives no number has a slot
/// for each of its lines, as a batch system writes it, or for each core if it has only one line.
pub(super) fn slots_in_file(path: &Path, cores: u32) -> Result<u32, String> {
    let text =
        fs::read_to_string(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    let mut hosts = Vec::new();
    for line in text.lines() {
        let mut words = line.split('#').next().unwrap_or(line).split_whitespace();
        let Some(host) = words.next() else { continue };
        let stated = words.find_map(|word| word.strip_prefix("slots=")).map(parse_count);
        hosts.push(stated.transpose()?.or(slots(host)?));
    }
    match hosts[..] {
        [] => Err(format!("{path:?} names no host")),
        [None] => Ok(cores),
        _ => Ok(hosts.iter().fold(0, |sum, slots| sum.saturating_add(slots.unwrap_or(1)))),
    }
}

fn slots(entry: &str) -> Result<Option<u32>, String> {
    let split = entry.split_once(':').filter(|_| entry.parse::<IpAddr>().is_err());
    let (host, slots) = split.map_or((entry, None), |(host, slots)| (host, Some(slots)));
    if !is_this_machine(host) {
        return Err(format!(
            "{host:?} is not this machine, and this launcher starts ranks only here. For several \
             machines, use MPICH's mpiexec or `srun --mpi=pmi2`, and give the ranks \
             LD_AUDIT=PREFIX/lib/{}",
            crate::launch::redirect::LIBRARY
        ));
    }
    slots.map(parse_count).transpose()
}

fn is_this_machine(host: &str) -> bool {
    // Only an address of this machine can be bound.
    if let Ok(address) = host.parse::<IpAddr>() {
        return address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    }
    let system = rustix::system::uname();
    let is_short_for = |short: &str, long: &str| {
        long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short))
    };
    [&*system.nodename().to_string_lossy(), "localhost"].into_iter().any(|own| {
        own.eq_ignore_ascii_case(host) || is_short_for(host, own) || is_short_for(own, host)
    })
}
