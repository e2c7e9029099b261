//! Which machine each rank is on.

use crate::Rank;

/// `(vector,(first node,nodes,ranks per node),...)`. Each block deals ranks to its nodes in turn,
/// and the blocks repeat until every rank has a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    blocks: Vec<Block>,
    /// How many ranks one round of the blocks places.
    period: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Block {
    first_rank: u64,
    first_node: u32,
    ranks_per_node: u32,
}

impl Mapping {
    /// `None` if `text` is no mapping, or places no rank.
    pub fn parse(text: &str) -> Option<Self> {
        let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?;
        let mut mapping = Self { blocks: Vec::new(), period: 0 };
        for block in blocks.split("),(") {
            let numbers: Option<Vec<u32>> = block.split(',').map(|n| n.parse().ok()).collect();
            let [first_node, nodes, ranks_per_node] = numbers?.try_into().ok()?;
            first_node.checked_add(nodes)?;
            let ranks = u64::from(nodes) * u64::from(ranks_per_node);
            if ranks > 0 {
                mapping.blocks.push(Block {
                    first_rank: mapping.period,
                    first_node,
                    ranks_per_node,
                });
                mapping.period = mapping.period.checked_add(ranks)?;
            }
        }
        (mapping.period > 0).then_some(mapping)
    }

    /// The number of the machine that `rank` is on.
    pub fn node_of(&self, rank: Rank) -> u32 {
        let place = u64::from(rank.0) % self.period;
        let block = self.blocks[self.blocks.partition_point(|b| b.first_rank <= place) - 1];
        block.first_node + (place - block.first_rank) as u32 / block.ranks_per_node
    }
}
