//! TITAN's comprehensive penalty: weighted makespan, idle time and lateness.

use std::collections::BTreeSet;

use ecost_workflow::{Group, Priority};

use crate::problem::Problem;
use crate::report::node_seconds;
use crate::simulator::Timeline;

/// The mean task times that a missed deadline counts as. This and the next four were tuned on the
/// workload of `bench/scheduler/titan.py`.
const MISS: f64 = 320.0;
/// While more is to come: the weight of putting off a mean task's work by a second,
const PUT_OFF: f64 = 16.0;
/// and of a node-second that is taken, which an urgent arrival then cannot have.
const TAKEN: f64 = 8.0;

/// The load from which those two count in full.
const FULL_LOAD: f64 = 1.0;
/// Lateness is then averaged over the square of the number of sub-workflows so far, up to this. So it
/// soon has one weight, and no work is spent on an early deadline that would be denied a later one.
const STREAM: f64 = 80.0;

/// Scores plans for the tasks that wait at one moment.
pub(super) struct Penalty {
    weights: [f64; 3],
    nodes: f64,
    /// The tasks so far: their number, and the sums of their mean times and of their least work.
    tasks: f64,
    seconds: f64,
    work: f64,
    /// The sub-workflows so far, over which lateness is averaged.
    groups: BTreeSet<usize>,
    /// The share of the nodes that further arrivals will need, if any are expected.
    pub(super) expected_load: Option<f64>,
    /// By group: when its tasks that have started end, and when all do in the plan being scored.
    settled: Vec<f64>,
    ends: Vec<f64>,
}

impl Penalty {
    pub(super) fn new(problem: &Problem<'_>, weights: [f64; 3]) -> Self {
        let groups = problem.workflow.groups.len().max(1);
        Self {
            weights,
            nodes: problem.pools.iter().map(|pool| f64::from(pool.alive)).sum(),
            tasks: 0.0,
            seconds: 0.0,
            work: 0.0,
            groups: BTreeSet::new(),
            expected_load: None,
            settled: vec![0.0; groups],
            ends: vec![f64::NAN; groups],
        }
    }

    /// Notes that `tasks` have arrived.
    pub(super) fn learn(&mut self, problem: &Problem<'_>, tasks: &[usize]) {
        for &task in tasks {
            self.tasks += 1.0;
            self.seconds += problem.stats[task].mean;
            self.work += problem.stats[task].least_work;
            self.groups.insert(problem.workflow.tasks[task].group);
        }
    }

    /// Notes that a task of `group` has started, and ends at `end`.
    pub(super) fn settle(&mut self, group: usize, end: f64) {
        self.settled[group] = self.settled[group].max(end);
    }

    /// The penalty of `timeline`, whose last `tasks` are booked from `now` on.
    /// Terms that no such plan can change are left out.
    pub(super) fn of(&mut self, timeline: &Timeline<'_>, tasks: &[usize], now: f64) -> f64 {
        let workflow = timeline.problem.workflow;
        let (mut busy, mut delay) = (0.0, 0.0);
        let mean_work = (self.work / self.tasks).max(1e-9);
        for &task in tasks {
            let (booking, group) = (&timeline.bookings[task], workflow.tasks[task].group);
            busy +=
                node_seconds(timeline.pool(booking.node), 1 + booking.others.len(), &booking.run);
            let work = timeline.problem.stats[task].least_work / mean_work;
            delay += work * (booking.start.midpoint(booking.end) - now);
            self.ends[group] = self.ends[group].max(self.settled[group]).max(booking.end);
        }
        let mut lateness = 0.0;
        for &task in tasks {
            let index = workflow.tasks[task].group;
            let end = std::mem::replace(&mut self.ends[index], f64::NAN);
            if let Some(group) = workflow.groups.get(index).filter(|_| !end.is_nan()) {
                lateness += self.utility(group, end);
            }
        }
        let (span, [makespan, idle, late]) = (timeline.makespan - now, self.weights);
        // While more is to come, idle time late in this plan will be filled and idle time now is
        // lost for good. So what counts is how long useful work is put off: that fills the hosts
        // now, and never widens a task with hosts that another could use better.
        let known = self.groups.len() as f64;
        let (unused, groups) = match self.expected_load {
            Some(load) => {
                let lost = (PUT_OFF * delay + TAKEN * busy) / self.nodes;
                ((load / FULL_LOAD).min(1.0) * lost, STREAM.min(known * known))
            }
            None => (span - busy / self.nodes, known),
        };
        makespan * span + idle * unused + late * lateness / groups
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
        let miss = MISS * (self.seconds / self.tasks).max(1e-9);
        let missed = match group.hard {
            _ if late <= 0.0 => 0.0,
            true => 100.0 * miss,
            false => miss + late / 10.0,
        };
        weight * (missed + haste * (end - group.arrival.0))
    }
}
