//! TITAN's comprehensive penalty: weighted makespan, idle time and lateness.

use ecost_workflow::{Group, Priority};

use crate::problem::TaskStats;
use crate::report::node_seconds;
use crate::search::genome::Genome;
use crate::simulator::Timeline;

/// The mean task times that a missed deadline counts as. This and the next two were tuned on the
/// workload of `bench/scheduler/titan.py`, with other seeds than it reports.
const MISS: f64 = 320.0;
/// While more is to come: the weight of putting off a mean task's work by a second,
const PUT_OFF: f64 = 16.0;
/// and of a node-second that is taken, which an urgent arrival then cannot have.
const TAKEN: f64 = 8.0;

/// Scores plans for the tasks that wait at one moment.
pub(super) struct Penalty {
    weights: [f64; 3],
    nodes: f64,
    /// The mean task's least time, and its least work.
    task_seconds: f64,
    task_work: f64,
    /// The number of sub-workflows, over which lateness is averaged.
    groups: f64,
    /// Whether more work is to come.
    pub(super) open_ended: bool,
    /// By group: when its tasks that have started end, and when all do in the plan being scored.
    settled: Vec<f64>,
    ends: Vec<f64>,
}

impl Penalty {
    pub(super) fn new(timeline: &Timeline<'_>, weights: [f64; 3]) -> Self {
        let problem = timeline.problem;
        let mean = |of: fn(&TaskStats) -> f64| {
            let total: f64 = problem.open.iter().map(|task| of(&problem.stats[*task])).sum();
            (total / problem.open.len().max(1) as f64).max(1e-9)
        };
        let nodes: f64 = problem.pools.iter().map(|pool| f64::from(pool.alive)).sum();
        let groups = problem.workflow.groups.len().max(1);
        Self {
            weights,
            nodes,
            task_seconds: mean(|stats| stats.mean),
            task_work: mean(|stats| stats.least_work),
            groups: (groups - 1).max(1) as f64,
            open_ended: false,
            settled: vec![0.0; groups],
            ends: vec![f64::NAN; groups],
        }
    }

    /// Notes that a task of `group` has started, and ends at `end`.
    pub(super) fn settle(&mut self, group: usize, end: f64) {
        self.settled[group] = self.settled[group].max(end);
    }

    /// The penalty of `timeline`, whose last tasks are those of `genome`, booked from `now` on.
    /// Terms that no such plan can change are left out.
    pub(super) fn of(&mut self, timeline: &Timeline<'_>, genome: &Genome, now: f64) -> f64 {
        let workflow = timeline.problem.workflow;
        let (mut busy, mut delay) = (0.0, 0.0);
        for gene in &genome.0 {
            let (booking, group) = (&timeline.bookings[gene.task], workflow.tasks[gene.task].group);
            busy +=
                node_seconds(timeline.pool(booking.node), 1 + booking.others.len(), &booking.run);
            let work = timeline.problem.stats[gene.task].least_work / self.task_work;
            delay += work * (booking.start.midpoint(booking.end) - now);
            self.ends[group] = self.ends[group].max(self.settled[group]).max(booking.end);
        }
        let mut lateness = 0.0;
        for gene in &genome.0 {
            let index = workflow.tasks[gene.task].group;
            let end = std::mem::replace(&mut self.ends[index], f64::NAN);
            if let Some(group) = workflow.groups.get(index).filter(|_| !end.is_nan()) {
                lateness += self.utility(group, end);
            }
        }
        let (span, [makespan, idle, late]) = (timeline.makespan - now, self.weights);
        // While more is to come, idle time late in this plan will be filled and idle time now is
        // lost for good. So what counts is how long useful work is put off: that fills the hosts
        // now, and never widens a task with hosts that another could use better.
        let unused = if self.open_ended {
            (PUT_OFF * delay + TAKEN * busy) / self.nodes
        } else {
            span - busy / self.nodes
        };
        makespan * span + idle * unused + late * lateness / self.groups
    }

    /// Silver pays nothing until its deadline, and then a sum and a slope. Gold pays from its
    /// arrival on. A hard deadline has one large price, however late the work then is.
    fn utility(&self, group: &Group, end: f64) -> f64 {
        let (weight, haste) = match group.priority {
            Priority::Gold => (4.0, 0.25),
            Priority::Silver => (1.0, 0.0),
            Priority::Bronze => (0.25, 0.0),
        };
        let late = group.deadline.map_or(0.0, |deadline| end - deadline.0);
        let missed = match group.hard {
            _ if late <= 0.0 => 0.0,
            true => 100.0 * MISS * self.task_seconds,
            false => MISS * self.task_seconds + late / 10.0,
        };
        weight * (missed + haste * (end - group.arrival.0))
    }
}
