//! Which machine each rank is on.
//!
//! ```text
//! mapping = "(vector" 1*("," item) ")"
//! item    = block / "[" block *("," block) "]x" times
//! block   = node / "(" first-node "," nodes "," ranks-per-node ")"
//! ```
//!
//! A block deals ranks to its nodes in turn, and a bare node takes one rank. MPICH writes bare nodes
//! and repeats since 4.1. Older launchers may stop short, and then the whole list repeats.

use crate::Rank;

/// The key whose value is the job's [`Mapping`].
pub const MAPPING_KEY: &str = "PMI_process_mapping";

/// A cycle of items, each of which is a cycle of blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping(Cycle<Cycle<Block>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Block {
    first_node: u32,
    ranks_per_node: u32,
}

impl Mapping {
    /// `None` if `text` is no mapping, or places no rank.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut text, mut items) = (Parser(text), Cycle::new());
        text.expect("(")?;
        text.expect("vector")?;
        while text.accept(",") {
            let (blocks, times) = text.item()?;
            items.push(blocks.period.checked_mul(times.into())?, blocks)?;
        }
        text.expect(")")?;
        (text.0.trim().is_empty() && items.period > 0).then_some(Self(items))
    }

    /// The number of the machine that `rank` is on.
    pub fn node_of(&self, rank: Rank) -> u32 {
        let (item, place) = self.0.find(rank.0.into());
        let (block, place) = item.find(place);
        block.first_node + place as u32 / block.ranks_per_node
    }
}

/// Parts that each take some ranks, over and over.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Cycle<T> {
    /// Each with its first rank. None is without ranks.
    parts: Vec<(u64, T)>,
    /// How many ranks one round takes.
    period: u64,
}

impl<T> Cycle<T> {
    fn new() -> Self {
        Self { parts: Vec::new(), period: 0 }
    }

    fn push(&mut self, ranks: u64, part: T) -> Option<()> {
        self.parts.extend((ranks > 0).then_some((self.period, part)));
        self.period = self.period.checked_add(ranks)?;
        Some(())
    }

    /// The part that takes `rank`, and which of its ranks that is.
    fn find(&self, rank: u64) -> (&T, u64) {
        let rank = rank % self.period;
        let (first, part) = &self.parts[self.parts.partition_point(|part| part.0 <= rank) - 1];
        (part, rank - first)
    }
}

/// The text that is left. White space may come before any token.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn item(&mut self) -> Option<(Cycle<Block>, u32)> {
        let (is_repeat, mut blocks) = (self.accept("["), Cycle::new());
        self.block(&mut blocks)?;
        if !is_repeat {
            return Some((blocks, 1));
        }
        while self.accept(",") {
            self.block(&mut blocks)?;
        }
        Some((blocks, self.number_after("]x")?))
    }

    fn block(&mut self, into: &mut Cycle<Block>) -> Option<()> {
        if !self.accept("(") {
            return into.push(1, Block { first_node: self.number()?, ranks_per_node: 1 });
        }
        let (first_node, nodes) = (self.number()?, self.number_after(",")?);
        let ranks_per_node = self.number_after(",")?;
        self.expect(")")?;
        first_node.checked_add(nodes)?;
        into.push(
            u64::from(nodes) * u64::from(ranks_per_node),
            Block { first_node, ranks_per_node },
        )
    }

    fn number_after(&mut self, token: &str) -> Option<u32> {
        self.expect(token)?;
        self.number()
    }

    fn number(&mut self) -> Option<u32> {
        let text = self.0.trim_start();
        self.0 = text.trim_start_matches(|c: char| c.is_ascii_digit());
        text[..text.len() - self.0.len()].parse().ok()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn accept(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }
}
