//! Start-up across machines: each rank opens a port, and learns the contacts of the others.
//!
//! A PMI launcher carries the contacts. Any other job brings them to a rendezvous.

mod rendezvous;
mod secret;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use super::{AllGather, Bootstrap, Card, NO_RENDEZVOUS, Seat, meet, start_up_error};
use crate::config::Settings;
use crate::link::Roll;
use crate::platform::linux::network::{Contact, Interface, Port, UcxFabric};
use crate::platform::linux::{LinuxHost, machine_id};
use crate::route::Wiring;
use crate::route::network::Network;
use crate::{Error, Rank};

/// What start-up has learned of the way to other machines.
pub struct Remote {
    /// Or else why there is none, for people.
    port: Result<Port, String>,
    /// By rank.
    contacts: Vec<Option<Contact>>,
}

impl Remote {
    /// Opens this rank's port, which only a job that spans machines may do.
    pub fn open(settings: &Settings) -> Self {
        let machine = machine_id(settings.socket_dir.is_some());
        let open = |interface| Port::open(machine, interface).map_err(|error| error.to_string());
        Self { port: own_interface(settings).and_then(open), contacts: Vec::new() }
    }

    /// What every other rank must [learn](Self::learn). It is one word, and no secret.
    pub fn contact(&self) -> String {
        self.port.as_ref().map_or_else(|_| "none".to_owned(), |port| port.contact().to_string())
    }

    /// Takes the contact of the next rank, from rank 0 on. It must have come by a way that no
    /// stranger can write to.
    pub fn learn(&mut self, contact: &str) {
        self.contacts.push(Contact::parse(contact));
    }

    /// Exchanges cards and, if the job turns out to span machines, contacts.
    pub fn meet(
        bootstrap: &mut impl Bootstrap,
        card: &Card,
        settings: &Settings,
    ) -> Result<(Roll, Self), Error> {
        if !bootstrap.carries_contacts()? {
            let roll = meet(bootstrap, card)?;
            return match &settings.rendezvous {
                Some(address) if roll.locals.len() < roll.size as usize => {
                    Self::meet_at(address, bootstrap.seat(), card, settings)
                }
                _ => Ok((roll, Self { port: Err(NO_RENDEZVOUS.to_owned()), contacts: Vec::new() })),
            };
        }
        let mut remote = Self::open(settings);
        bootstrap.publish_contact(&remote.contact())?;
        let roll = meet(bootstrap, card)?;
        for rank in (0..roll.size).map(Rank) {
            let contact = if remote.port.is_ok() { bootstrap.contact_of(rank)? } else { None };
            remote.learn(&contact.unwrap_or_default());
        }
        Ok((roll, remote))
    }

    /// Exchanges both at the rendezvous `address`.
    fn meet_at(
        address: &str,
        seat: &Seat,
        card: &Card,
        settings: &Settings,
    ) -> Result<(Roll, Self), Error> {
        let mut remote = Self::open(settings);
        let entries = rendezvous::all_gather(
            address,
            seat,
            &format!("{card} {}", remote.contact()),
            settings,
        )?;
        let mut cards = Vec::new();
        for entry in &entries {
            let unsound = || start_up_error!("{entry:?} at the rendezvous is no business card");
            let (card, contact) = entry.split_once(' ').ok_or_else(unsound)?;
            cards.push(card.as_bytes().to_vec());
            remote.learn(contact);
        }
        let gather = |_: &[u8]| Ok(std::mem::take(&mut cards));
        let roll = meet(&mut AllGather { seat: seat.clone(), members: seat.size, gather }, card)?;
        Ok((roll, remote))
    }

    /// Adds the network to `wiring`, if the job spans machines. Only then is UCX loaded.
    pub fn wire(
        mut self,
        wiring: &mut Wiring,
        host: &LinuxHost,
        roll: &Roll,
        settings: &Settings,
    ) -> Result<(), Error> {
        let (here, size) = (roll.locals.len() as u32, roll.size);
        if here == size {
            return Ok(());
        }
        let is_remote = |&rank: &Rank| roll.locals.binary_search(&rank).is_err();
        let fabric = self.port.and_then(|port| {
            self.contacts.resize(size as usize, None);
            let mut remote = (0..size).map(Rank).filter(is_remote);
            match remote.find(|rank| self.contacts[rank.0 as usize].is_none()) {
                Some(rank) if !settings.allow_unreachable => Err(format!(
                    "rank {rank} has opened no port, or runs a shmlink without the feature `ucx`"
                )),
                _ => UcxFabric::new(
                    host,
                    port,
                    (self.contacts, roll.locals.clone()),
                    settings.network_timeout,
                ),
            }
        });
        match fabric {
            Ok(fabric) => {
                wiring.others.push(Box::new(Network::new(
                    host,
                    fabric,
                    (roll.rank, size),
                    settings,
                )));
            }
            Err(_) if settings.allow_unreachable => {}
            Err(why) => return Err(Error::SpansMachines { reached: here, size, why }),
        }
        Ok(())
    }
}

/// `network_interface`, or else the one that faces the rendezvous, or else the first.
fn own_interface(settings: &Settings) -> Result<Interface, String> {
    let facing = |address: &str| {
        let target = *rendezvous::resolve(address).ok()?.first()?;
        let any: IpAddr = if target.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        // This only asks the routing table, and sends nothing.
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(target).ok()?;
        Some(socket.local_addr().ok()?.ip()).filter(|address| !address.is_loopback())
    };
    let name = settings.network_interface.as_deref();
    Interface::choose(
        name,
        settings.rendezvous.as_deref().filter(|_| name.is_none()).and_then(facing),
    )
}
