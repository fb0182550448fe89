//! Bipartite matching with capacities, by augmenting paths.

/// A number of different nodes, and the nodes that would do.
pub(super) type Demand = (usize, Vec<usize>);

/// Whether all demands can be met when each node serves at most its capacity of them.
pub(super) fn has_matching(demands: &[Demand], capacities: &[usize]) -> bool {
    let mut matching = Matching { demands, capacities, served: vec![Vec::new(); capacities.len()] };
    demands.iter().enumerate().all(|(demand, (count, nodes))| {
        let spare: Vec<_> = nodes.iter().filter(|n| matching.is_spare(**n)).take(*count).collect();
        spare.iter().for_each(|node| matching.served[**node].push(demand));
        (spare.len()..*count).all(|_| matching.augment(demand, &mut vec![false; demands.len()]))
    })
}

struct Matching<'a> {
    demands: &'a [Demand],
    capacities: &'a [usize],
    /// The demands that each node serves.
    served: Vec<Vec<usize>>,
}

impl Matching<'_> {
    fn is_spare(&self, node: usize) -> bool {
        self.served[node].len() < self.capacities[node]
    }

    /// Finds one more node for `demand`, if need be by moving others that are not `seen` yet.
    fn augment(&mut self, demand: usize, seen: &mut [bool]) -> bool {
        seen[demand] = true;
        for &node in &self.demands[demand].1 {
            if self.served[node].contains(&demand) {
                continue;
            }
            if self.is_spare(node) {
                self.served[node].push(demand);
                return true;
            }
            for index in 0..self.served[node].len() {
                let other = self.served[node][index];
                if !seen[other] && self.augment(other, seen) {
                    self.served[node][index] = demand;
                    return true;
                }
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_trying_all(demands: &[Demand], capacities: &[usize]) -> bool {
        let Some(((count, nodes), rest)) = demands.split_first() else { return true };
        let subsets = (0..1u32 << nodes.len()).filter(|set| set.count_ones() as usize == *count);
        subsets.into_iter().any(|set| {
            let mut left = capacities.to_vec();
            let mut taken = nodes.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
            taken.all(|(_, node)| left[*node].checked_sub(1).map(|n| left[*node] = n).is_some())
                && by_trying_all(rest, &left)
        })
    }

    proptest! {
        #[test]
        fn it_finds_a_matching_if_there_is_one(
            demands in prop::collection::vec(
                (1..3usize, prop::sample::subsequence(vec![0usize, 1, 2, 3, 4], 2..5)),
                1..6,
            ),
            capacities in prop::collection::vec(1..3usize, 5),
        ) {
            let expected = by_trying_all(&demands, &capacities);
            prop_assert_eq!(has_matching(&demands, &capacities), expected);
        }
    }
}
