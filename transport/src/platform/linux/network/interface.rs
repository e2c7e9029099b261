//! Which interface a rank uses to reach other machines.

use std::net::IpAddr;

/// How the names of the private networks begin that containers and virtual machines are on. Every
/// host has the same address on those.
const PRIVATE: [&str; 8] = ["docker", "br-", "podman", "cni", "virbr", "lxcbr", "lxdbr", "vmnet"];

/// A network interface, and one of its addresses.
#[derive(Debug, PartialEq, Eq)]
pub struct Interface {
    pub(super) name: String,
    pub(super) address: IpAddr,
}

impl Interface {
    /// The interface `name`, or else the one that has the address `facing`, or else the first that is
    /// up and leads off this machine. IPv4 goes first. An error is a text for people.
    pub fn choose(name: Option<&str>, facing: Option<IpAddr>) -> Result<Self, String> {
        let mut all = if_addrs::get_if_addrs()
            .map_err(|error| format!("cannot list the network interfaces: {error}"))?;
        all.retain(|interface| !interface.is_link_local());
        all.sort_by_key(|one| {
            let is_private = PRIVATE.iter().any(|start| one.name.starts_with(start));
            let is_elsewhere = name.is_none() && Some(one.ip()) != facing;
            (is_elsewhere, one.is_loopback(), !one.is_oper_up(), is_private, one.ip().is_ipv6())
        });
        let Some(chosen) = all.iter().find(|one| name.is_none_or(|name| one.name == name)) else {
            let name = name.ok_or("no network interface has an address")?;
            let all = Vec::from_iter(all.iter().map(|one| format!("{} ({})", one.name, one.ip())));
            let all = all.join(", ");
            return Err(format!("network_interface is {name:?}, but this machine has only {all}"));
        };
        // `eth0:1` labels an address of `eth0`.
        let device = chosen.name.split(':').next().unwrap_or_default();
        Ok(Self { name: device.to_owned(), address: chosen.ip() })
    }
}
