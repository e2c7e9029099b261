//! The collective calls between the neighbours of a topology.

use shmlink::Rank;

use super::given::{Equal, Form, Given, Mixed, One, Varying};
use super::topologies::topology_of;
use crate::abi;
use crate::args::{Address, In, Numbers};
use crate::communicator::Communicator;
use crate::datatype::Data;
use crate::error::Result;
use crate::exchange::Exchange;
use crate::request::When;
use crate::topology::Topology;

fn blocks(ranks: Vec<i32>, given: Given) -> Result<Vec<Option<(Rank, Data)>>> {
    let blocks = given.blocks(ranks.len())?.into_iter().zip(ranks);
    Ok(blocks.map(|(data, rank)| Some((Rank(rank.try_into().ok()?), data))).collect())
}

fn exchange(
    sent: Given<impl Form>,
    received: Given<impl Form>,
    comm: abi::Comm,
    when: When,
) -> Result {
    exchange_any(sent.any(), received.any(), comm, when)
}

fn exchange_any(sent: Given, received: Given, comm: abi::Comm, when: When) -> Result {
    let comm = Communicator::get(comm)?;
    let topology = topology_of(&comm)?;
    let [sources, destinations] = topology.neighbours(comm.rank);
    let (sent, mut received) = (blocks(destinations, sent)?, blocks(sources, received)?);
    // Both neighbours along an axis may be one rank. What it sends first, downwards, comes from above.
    if let Topology::Grid(_) = topology {
        received.chunks_mut(2).for_each(<[_]>::reverse);
    }
    Exchange::run(&comm, when, move |it| {
        received.iter().flatten().try_for_each(|(from, data)| it.receive(*from, data))?;
        sent.iter().flatten().try_for_each(|(to, data)| it.send(*to, data))
    })
}

type Type = abi::Datatype;

super::given::moves! {
    neighbor_allgather = exchange(One(n: i64, s: Type), Equal(m: i64, t: Type));
    neighbor_allgatherv = exchange(One(n: i64, s: Type), Varying(m: Numbers, at: Numbers, t: Type));
    neighbor_alltoall = exchange(Equal(n: i64, s: Type), Equal(m: i64, t: Type));
    neighbor_alltoallv = exchange(
        Varying(n: Numbers, p: Numbers, s: Type), Varying(m: Numbers, q: Numbers, t: Type)
    );
    neighbor_alltoallw = exchange(
        Mixed(n: Numbers, p: Numbers, s: In<Type>), Mixed(m: Numbers, q: Numbers, t: In<Type>)
    );
}
