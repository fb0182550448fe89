//! Places for all members of a set at one moment: first fit and, if that fails, backtracking.

use std::collections::HashMap;

use super::matching::has_matching;
use super::{Choice, Member, Search, beside};
use crate::problem::{Booking, Run};

/// Packing is NP-hard. At one moment, backtracking may take the first number of steps, and a few
/// passes for each member up to the second.
const BACKTRACKING_WORK: [usize; 2] = [50_000, 20_000_000];

#[derive(Clone, Copy)]
enum Effort {
    FirstFit,
    /// Until this many steps have been spent.
    Backtracking(usize),
}

impl Search<'_> {
    /// Fills `placed` with all members, if it can.
    pub(super) fn pack(&mut self) -> bool {
        if self.extend(Effort::FirstFit) {
            return true;
        }
        let [least, most] = BACKTRACKING_WORK;
        let until =
            self.work + least + 4 * self.pass + most.min(4 * self.members.len() * self.pass);
        let is_packed = self.extend(Effort::Backtracking(until));
        if self.work > until {
            // Not everything was asked for, so any node that falls idle may help.
            let idle = self.timeline.calendars.iter().map(|calendar| calendar.idle_from());
            self.next = idle.filter(|time| *time > self.start).fold(self.next, f64::min);
        }
        is_packed
    }

    /// Places the remaining members, or leaves all as it was.
    fn extend(&mut self, effort: Effort) -> bool {
        let Some(member) = self.members.get(self.placed.len()) else { return true };
        if matches!(effort, Effort::Backtracking(_)) && !self.may_fit() {
            return false;
        }
        for choice in &member.choices {
            let nodes = self.nodes_for(member, choice);
            if nodes.is_empty() {
                continue;
            }
            let Effort::Backtracking(until) = effort else {
                return self.extend_on(member, choice, nodes[..choice.hosts].to_vec(), effort);
            };
            let classes = self.classes(nodes);
            let sizes: Vec<usize> = classes.iter().map(Vec::len).collect();
            let mut counts = vec![0; sizes.len()];
            fill(&mut counts, &sizes, choice.hosts);
            loop {
                self.work += sizes.len() + choice.hosts;
                if self.work > until {
                    return false;
                }
                let hosts = classes.iter().zip(&counts).flat_map(|(class, count)| &class[..*count]);
                if self.extend_on(member, choice, hosts.copied().collect(), effort) {
                    return true;
                }
                if !advance(&mut counts, &sizes) {
                    break;
                }
            }
        }
        false
    }

    fn extend_on(
        &mut self,
        member: &Member<'_>,
        choice: &Choice<'_>,
        mut hosts: Vec<usize>,
        effort: Effort,
    ) -> bool {
        hosts.sort_unstable();
        let Some(run) = self.stretched(member, choice, &hosts) else { return false };
        let position = |load: &[Run]| load.partition_point(|other| other.seconds >= run.seconds);
        for node in &hosts {
            let position = position(&self.loads[*node]);
            self.loads[*node].insert(position, run);
        }
        let (node, others, start) = (hosts[0], hosts[1..].to_vec(), self.start);
        let (way, end) = (choice.way, start + run.seconds);
        let booking = Booking { way, node, others, start, end, run, ..Booking::default() };
        self.placed.push((booking, choice.surcharge));
        if self.extend(effort) {
            return true;
        }
        self.placed.pop();
        for node in &hosts {
            let position = position(&self.loads[*node]);
            self.loads[*node].remove(position - 1);
        }
        false
    }

    /// The member's run on `hosts`, which lasts until the last byte of its partners' streams is
    /// there. None if they have no room for that long.
    fn stretched(
        &mut self,
        member: &Member<'_>,
        choice: &Choice<'_>,
        hosts: &[usize],
    ) -> Option<Run> {
        let (timeline, problem) = (self.timeline, self.timeline.problem);
        let last_bytes = self.members.iter().zip(&self.placed).filter_map(|(other, (at, _))| {
            let bytes = timeline.stream(other.task, member.task)?;
            let [latency, all] = [0.0, bytes].map(|sent| problem.transfer(at.node, hosts[0], sent));
            Some(all.max(at.run.seconds + latency))
        });
        let seconds = last_bytes.fold(0.0, f64::max);
        if seconds <= choice.run.seconds {
            return Some(choice.run);
        }
        let run = problem.run_for(&problem.ways(member.task)[choice.way], choice.pool, seconds)?;
        let has_room = |node: &usize| self.opening(member, choice, *node, &run) == self.start;
        hosts.iter().all(has_room).then_some(run)
    }

    /// The nodes that have room for a choice, unless they are too few.
    fn nodes_for(&mut self, member: &Member<'_>, choice: &Choice<'_>) -> Vec<usize> {
        let has_room =
            |node: &usize| self.opening(member, choice, *node, &choice.run) == self.start;
        let nodes: Vec<usize> = choice.pool.nodes.clone().filter(has_room).collect();
        if nodes.len() < choice.hosts { Vec::new() } else { nodes }
    }

    /// Parts nodes of one pool into classes whose nodes can stand in for each other.
    fn classes(&self, nodes: Vec<usize>) -> Vec<Vec<usize>> {
        let has_streams = self.members.last().is_some_and(|member| member.depth > 0);
        let (mut classes, mut indices) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for node in nodes {
            // Then the choices that it has room for say all that there is to know.
            let is_plain = self.loads[node].is_empty()
                && (self.timeline.calendars[node].idle_from() <= self.start
                    || (self.timeline.pool(node).lanes() == 1 && !has_streams));
            let key = (self.suits[node], (!is_plain).then_some(node));
            let index = *indices.entry(key).or_insert(classes.len());
            match classes.get_mut(index) {
                Some(class) => class.push(node),
                None => classes.push(vec![node]),
            }
        }
        classes
    }

    /// Whether the remaining members would fit if each needed no more hosts than at its narrowest,
    /// and no more of a node than the smallest that wants it. This is exact where each takes one
    /// whole node, so that no order of such members leads the search into a corner.
    fn may_fit(&mut self) -> bool {
        // For each node: how many members want it, and the least that any takes.
        let mut wanted: Vec<(usize, Option<Run>)> = vec![(0, None); self.loads.len()];
        let mut demands = Vec::new();
        for member in &self.members[self.placed.len()..] {
            let (mut hosts, mut all) = (usize::MAX, Vec::new());
            for choice in &member.choices {
                for node in self.nodes_for(member, choice) {
                    let smallest = &mut wanted[node].1;
                    *smallest = Some(least(&smallest.unwrap_or(choice.run), &choice.run));
                    hosts = hosts.min(choice.hosts);
                    all.push(node);
                }
            }
            if all.is_empty() {
                return false;
            }
            all.sort_unstable();
            all.dedup();
            all.iter().for_each(|node| wanted[*node].0 += 1);
            demands.push((hosts, all));
        }
        let capacity = |(node, (most, run)): (usize, (usize, Option<Run>))| {
            run.map_or(0, |run| self.capacity(node, &run, most))
        };
        has_matching(&demands, &wanted.into_iter().enumerate().map(capacity).collect::<Vec<_>>())
    }

    /// How many copies of `run`, up to `most`, have room on `node`, where one is known to.
    fn capacity(&mut self, node: usize, run: &Run, most: usize) -> usize {
        let mut sum = *run;
        for count in 1..most {
            sum = beside(&sum, run);
            let opening = self.room(node, self.start, &sum);
            if opening > self.start {
                self.next = self.next.min(opening);
                return count;
            }
        }
        most
    }
}

fn least(a: &Run, b: &Run) -> Run {
    Run {
        seconds: a.seconds.min(b.seconds),
        cores: a.cores.min(b.cores),
        memory: a.memory.min(b.memory),
        gpus: a.gpus.min(b.gpus),
        disk: a.disk.min(b.disk),
        ..*a
    }
}

/// Takes `total` from the first classes.
fn fill(counts: &mut [usize], sizes: &[usize], mut total: usize) {
    for (count, size) in counts.iter_mut().zip(sizes) {
        *count = total.min(*size);
        total -= *count;
    }
}

/// Steps to the next way of taking as many from classes of these sizes, if there is one.
fn advance(counts: &mut [usize], sizes: &[usize]) -> bool {
    let (mut taken, mut offered) = (0, 0);
    for index in (0..counts.len()).rev() {
        if counts[index] > 0 && taken < offered {
            counts[index] -= 1;
            fill(&mut counts[index + 1..], &sizes[index + 1..], taken + 1);
            return true;
        }
        (taken, offered) = (taken + counts[index], offered + sizes[index]);
    }
    false
}
