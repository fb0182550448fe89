//! How the ranks of one job are spread over nodes.

use ecost_machine::START_UP_BYTES;

use super::limits::Node;

/// The processes of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ranks {
    pub count: u32,
    /// The cores of each.
    pub threads: u32,
    /// The most on one node. Without it, the system places them, and memory is asked for each core.
    pub per_node: Option<u32>,
}

impl Ranks {
    pub(crate) fn nodes(&self) -> u32 {
        self.per_node.map_or(1, |most| self.count.div_ceil(most))
    }

    /// The cores on the fullest node.
    pub(crate) fn cores(&self) -> u32 {
        self.per_node.unwrap_or(self.count).saturating_mul(self.threads)
    }

    /// The fullest node's part of the memory of all ranks.
    pub(crate) fn share(&self, bytes: u64) -> u64 {
        let part = u128::from(bytes) * u128::from(self.per_node.unwrap_or(self.count));
        part.div_ceil(self.count.into()) as u64
    }

    /// The same of a request, whose allowance for starting up is needed on every node.
    pub(crate) fn request(&self, bytes: u64) -> u64 {
        let allowance = bytes.min(START_UP_BYTES);
        self.share(bytes - allowance) + allowance
    }

    /// Spreads them evenly over the fewest `nodes`, and at least `fewest`, that have their cores and
    /// the memory that `need` gives for a node.
    pub(crate) fn spread(
        self,
        nodes: &[&Node],
        fewest: u32,
        need: impl Fn(&Self) -> Option<u64>,
    ) -> Option<Self> {
        let mut layouts = (fewest.clamp(1, self.count)..=self.count.min(nodes.len() as u32))
            .map(|count| Self { per_node: Some(self.count.div_ceil(count)), ..self });
        layouts.find(|ranks| {
            let fits = |node: &&&Node| {
                ranks.cores() <= node.cores && node.bytes.is_none_or(|has| need(ranks) <= Some(has))
            };
            nodes.iter().filter(fits).count() as u32 >= ranks.nodes()
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::slurm::site::parse_nodes;

    proptest! {
        #[test]
        fn ranks_take_the_fewest_nodes_that_hold_them(count in 1..100u32, threads in 1..5u32, each in 1..3000u64) {
            let nodes = parse_nodes(&"p|n|5:00|16|8000|\n".repeat(20));
            let (ranks, all) = (Ranks { count, threads, per_node: None }, (each * u64::from(count)) << 20);
            let spread = ranks.spread(&Vec::from_iter(&nodes), 1, |ranks| Some(ranks.share(all)));
            let fewest = count.div_ceil((16 / threads).min((8000 / each) as u32));
            prop_assert_eq!(spread.map(|ranks| ranks.nodes()), Some(fewest).filter(|nodes| *nodes <= 20));
            prop_assert!(spread.is_none_or(|ranks| ranks.share(all) == (each * u64::from(ranks.per_node.unwrap())) << 20));
        }
    }
}
