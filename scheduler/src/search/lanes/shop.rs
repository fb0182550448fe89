//! A plan seen as a job shop: lanes that each run one task at a time, in the order of one list.

use ecost_workflow::Edge;

use crate::problem::{Pool, Problem};
use crate::search::genome::{Gene, Genome, Place};
use crate::simulator::Timeline;

/// One end of a dependency.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) task: u32,
    /// The position of the other end in the other task's links.
    twin: u32,
    /// The transfer's time, with the tasks where they are now.
    delay: f64,
}

/// Each task's links to its parents, or to its children.
#[derive(Clone, Default)]
pub(super) struct Links {
    firsts: Vec<usize>,
    links: Vec<Link>,
    bytes: Vec<f64>,
}

impl Links {
    fn span(&self, task: usize) -> std::ops::Range<usize> {
        self.firsts[task]..self.firsts[task + 1]
    }

    pub(super) fn of(&self, task: usize) -> &[Link] {
        &self.links[self.span(task)]
    }

    /// The latest of `from` and each neighbour's time plus its transfer.
    #[inline(always)]
    fn longest(&self, task: usize, times: &[f64], from: f64) -> f64 {
        self.of(task)
            .iter()
            .fold(from, |most, link| larger(most, times[link.task as usize] + link.delay))
    }
}

/// `f64::max` also handles NaN, which takes three times as long.
#[inline(always)]
pub(super) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Index `count` stands for no task; its end and tail are 0.
pub(super) struct Shop<'p> {
    problem: &'p Problem<'p>,
    pub(super) count: usize,
    pub(super) parents: Links,
    pub(super) children: Links,
    /// The node of each lane.
    pub(super) nodes: Vec<usize>,
    arrivals: Vec<f64>,
    /// The tasks, parents first.
    pub(super) list: Vec<usize>,
    pub(super) position: Vec<usize>,
    pub(super) lane: Vec<usize>,
    pub(super) seconds: Vec<f64>,
    /// The task before and after each in its lane.
    pub(super) before: Vec<usize>,
    pub(super) after: Vec<usize>,
    /// The longest path to each task's end, and from its start.
    pub(super) ends: Vec<f64>,
    pub(super) tails: Vec<f64>,
    pub(super) makespan: f64,
    /// The steps taken so far.
    pub(super) work: usize,
}

impl<'p> Shop<'p> {
    pub(super) fn new(timeline: &Timeline<'p>) -> Self {
        let (problem, count) = (timeline.problem, timeline.order.len());
        let (parents, children) = links(problem);
        let mut shop = Self {
            problem,
            count,
            parents,
            children,
            nodes: Vec::new(),
            arrivals: (0..count).map(|task| problem.arrival(task)).collect(),
            list: Vec::new(),
            position: vec![0; count],
            lane: vec![0; count],
            seconds: vec![0.0; count],
            before: vec![count; count + 1],
            after: vec![count; count + 1],
            ends: vec![0.0; count + 1],
            tails: vec![0.0; count + 1],
            makespan: 0.0,
            work: 0,
        };
        let alive = (0..problem.pool_of.len()).filter(|node| problem.free_from[*node] == 0.0);
        let lanes =
            |node| std::iter::repeat_n(node, count.min(timeline.pool(node).lanes() as usize));
        shop.nodes = alive.flat_map(lanes).collect();
        let (mut list, mut lanes) = (timeline.order.clone(), vec![0; count]);
        let span = |task: &usize| (timeline.bookings[*task].start, timeline.bookings[*task].end);
        list.sort_by(|a, b| span(a).partial_cmp(&span(b)).expect("times are numbers"));
        let mut free = vec![0.0f64; shop.nodes.len()];
        for &task in &list {
            let booking = &timeline.bookings[task];
            let first = shop.nodes.partition_point(|node| *node < booking.node);
            let own = (first..free.len()).take_while(|lane| shop.nodes[*lane] == booking.node);
            lanes[task] = own.min_by(|a, b| free[*a].total_cmp(&free[*b])).unwrap_or(first);
            free[lanes[task]] = booking.end;
        }
        shop.restore(&list, &lanes);
        shop
    }

    /// Takes on an earlier list and lanes.
    pub(super) fn restore(&mut self, list: &[usize], lanes: &[usize]) {
        self.list = list.to_vec();
        self.lane.copy_from_slice(lanes);
        let mut last = vec![self.count; self.nodes.len()];
        for (position, &task) in list.iter().enumerate() {
            self.position[task] = position;
            self.assign(task, lanes[task]);
            self.link(task, std::mem::replace(&mut last[lanes[task]], task), self.count);
        }
        self.retime(0, self.count - 1);
    }

    pub(super) fn genome(&self) -> Genome {
        let gene = |task: &usize| {
            let node = self.nodes[self.lane[*task]];
            let place = Place { way: 0, pool: self.problem.pool_of[node], node: Some(node) };
            Gene { task: *task, place: Some(place) }
        };
        let mut list = self.list.clone();
        list.sort_by(|a, b| self.start(*a).total_cmp(&self.start(*b)));
        Genome(list.iter().map(gene).collect())
    }

    fn start(&self, task: usize) -> f64 {
        let free = larger(self.ends[self.before[task]], self.arrivals[task]);
        self.parents.longest(task, &self.ends, free)
    }

    fn pool(&self, lane: usize) -> &Pool {
        &self.problem.pools[self.problem.pool_of[self.nodes[lane]]]
    }

    /// What `task` takes in `lane`; infinite if it does not fit.
    pub(super) fn seconds_in(&self, task: usize, lane: usize) -> f64 {
        let run = self.problem.run(&self.problem.ways(task)[0], self.pool(lane));
        run.map_or(f64::INFINITY, |run| run.seconds)
    }

    /// The longest path through `task`.
    pub(super) fn through(&self, task: usize) -> f64 {
        self.ends[task] + self.tails[task] - self.seconds[task]
    }

    /// The longest path through `task` if it ran in `lane`, which is free from `free` and then has
    /// `rest` still to do. Above `limit` the answer may be too low, but is still above it.
    pub(super) fn through_if(
        &mut self,
        task: usize,
        lane: usize,
        free: f64,
        rest: f64,
        limit: f64,
    ) -> f64 {
        let seconds = self.seconds_in(task, lane);
        if free + seconds + rest > limit {
            return free + seconds + rest;
        }
        self.work += 2 * (self.parents.of(task).len() + self.children.of(task).len());
        let longest = |links: &Links, times: &[f64], from: f64| {
            let pairs = links.of(task).iter().zip(&links.bytes[links.span(task)]);
            pairs.fold(from, |most, (link, bytes)| {
                let other = link.task as usize;
                let delay =
                    self.problem.transfer(self.nodes[self.lane[other]], self.nodes[lane], *bytes);
                larger(most, times[other] + delay)
            })
        };
        let start = longest(&self.parents, &self.ends, larger(free, self.arrivals[task]));
        start + seconds + longest(&self.children, &self.tails, rest)
    }

    /// Gives `task` to `lane`, without linking it there.
    pub(super) fn assign(&mut self, task: usize, lane: usize) {
        self.lane[task] = lane;
        self.seconds[task] = self.seconds_in(task, lane);
        let (problem, nodes, lanes) = (self.problem, &self.nodes, &self.lane);
        let update = |own: &mut Links, opposite: &mut Links| {
            for index in own.span(task) {
                let link = &mut own.links[index];
                let other = nodes[lanes[link.task as usize]];
                link.delay = problem.transfer(other, nodes[lane], own.bytes[index]);
                opposite.links[link.twin as usize].delay = link.delay;
            }
        };
        update(&mut self.parents, &mut self.children);
        update(&mut self.children, &mut self.parents);
        self.work += 2 * (self.parents.of(task).len() + self.children.of(task).len());
    }

    pub(super) fn link(&mut self, task: usize, before: usize, after: usize) {
        (self.before[task], self.after[task]) = (before, after);
        (self.after[before], self.before[after]) = (task, task);
    }

    pub(super) fn unlink(&mut self, task: usize) {
        let (before, after) = (self.before[task], self.after[task]);
        (self.after[before], self.before[after]) = (after, before);
    }

    /// Finds the paths anew after a change between two positions of the list.
    pub(super) fn retime(&mut self, first: usize, last: usize) {
        let mut links = 0;
        for &task in &self.list[first..] {
            self.ends[task] = self.start(task) + self.seconds[task];
            links += self.parents.span(task).len();
        }
        for &task in self.list[..=last].iter().rev() {
            let rest = self.children.longest(task, &self.tails, self.tails[self.after[task]]);
            self.tails[task] = rest + self.seconds[task];
            links += self.children.span(task).len();
        }
        self.makespan = self.ends.iter().copied().fold(0.0, larger);
        self.work += links + 3 * (self.count + last - first);
    }

    /// Sorts the list by a time between each task's earliest start (`lateness` 0) and its latest
    /// (1), so that neighbours in the list are neighbours in time. No lane's order changes.
    pub(super) fn sort(&mut self, lateness: f64) {
        let mut times = vec![0.0; self.count + 1];
        times[self.count] = f64::MIN;
        for &task in &self.list {
            let middle = self.ends[task] - self.seconds[task] / 2.0;
            let own = middle + lateness * (self.makespan - self.through(task));
            // Rounding must not put a task before one that it follows.
            let parents = self.parents.of(task).iter().map(|link| times[link.task as usize]);
            times[task] = parents.fold(larger(own, times[self.before[task]]), larger);
        }
        self.list.sort_by(|a, b| times[*a].total_cmp(&times[*b]));
        self.list.iter().enumerate().for_each(|(position, task)| self.position[*task] = position);
        self.work += 25 * self.count + self.parents.links.len();
    }
}

fn links(problem: &Problem<'_>) -> (Links, Links) {
    let collect = |lists: &mut dyn Iterator<Item = &[Edge]>| {
        let mut all = Links { firsts: vec![0], ..Links::default() };
        for edges in lists {
            let link = |edge: &Edge| Link { task: edge.task as u32, twin: 0, delay: 0.0 };
            all.links.extend(edges.iter().map(link));
            all.bytes.extend(edges.iter().map(|edge| edge.bytes.0 as f64));
            all.firsts.push(all.links.len());
        }
        all
    };
    let mut parents = collect(&mut problem.workflow.tasks.iter().map(|task| &task.parents[..]));
    let mut children = collect(&mut problem.children.iter().map(Vec::as_slice));
    // A task's children are in increasing order, and so are met in turn.
    let mut next = children.firsts.clone();
    for (index, link) in parents.links.iter_mut().enumerate() {
        let twin = &mut next[link.task as usize];
        (link.twin, children.links[*twin].twin) = (*twin as u32, index as u32);
        *twin += 1;
    }
    (parents, children)
}
