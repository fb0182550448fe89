//! The figures on the page of a plan or a run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;

use crate::output::left_out;
use ecost::run::{Failure, Link, critical_path, failures};
use ecost_profile::redact;
use ecost_record::{Run, TaskRun, TaskState, Verdict};
use ecost_scheduler::critical::{Step, Wait};
use ecost_scheduler::{Placement, Plan, price_of_use};
use ecost_units::{Result, Seconds};
use ecost_workflow::Resources;
use serde::Serialize;

/// Up to so many bars, a task on several nodes is drawn on each of them.
const MOST_BARS: usize = 100_000;

#[derive(Default, Serialize)]
pub(super) struct Timeline {
    title: String,
    /// A label, a figure and a remark for each tile.
    facts: Vec<[String; 3]>,
    warnings: Vec<String>,
    notice: Option<&'static str>,
    failures: Vec<Failure>,
    tasks: Vec<TaskRow>,
    planned: Chart,
    actual: Option<Chart>,
    path: Vec<PathRow>,
    usage: BTreeMap<String, Usage>,
}

#[derive(Serialize)]
struct PathRow {
    task: usize,
    /// Which of the task's attempts it is, counted from 1, if there are several.
    attempt: Option<usize>,
    start: f64,
    end: f64,
    waits_for: Wait,
    queued: f64,
}

#[derive(Default, Serialize)]
struct TaskRow {
    id: String,
    resource: String,
    start: Option<f64>,
    planned_seconds: Option<f64>,
    seconds: Option<f64>,
    state: Option<String>,
    note: Option<String>,
}

/// A Gantt chart. Each resource has as many lanes as it runs tasks at once.
#[derive(Default, Serialize)]
struct Chart {
    /// Each resource with its first lane.
    resources: Vec<(String, usize)>,
    lanes: usize,
    bars: Vec<Bar>,
}

#[derive(Debug, Default, Serialize)]
struct Bar {
    task: usize,
    lane: usize,
    start: f64,
    end: f64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
}

#[derive(Default, Serialize)]
struct Usage {
    starts: usize,
    core_seconds: f64,
    price: Option<f64>,
}

pub(super) fn of_plan(plan: &Plan, file: &str) -> Timeline {
    let count = plan.tasks.iter().filter(|task| task.replica == 0).count();
    let is_few = plan.tasks.iter().map(|task| task.hosts.len()).sum::<usize>() <= MOST_BARS;
    let bars = plan.tasks.iter().enumerate().flat_map(|(task, placed)| {
        let bar = move || Bar { task, start: placed.start, end: placed.end, ..Bar::default() };
        let hosts = placed.hosts.iter().take(if is_few { usize::MAX } else { 1 });
        hosts.map(move |host| ((placed.resource.as_str(), *host), bar()))
    });
    let step = |Step { task, waits_for }| {
        let Placement { start, end, wait, .. } = plan.tasks[task];
        PathRow { task, attempt: None, start, end, waits_for, queued: wait.unwrap_or(0.0) }
    };
    let mut usage = BTreeMap::<String, Usage>::new();
    for task in &plan.tasks {
        let cores = f64::from(task.cores) * task.hosts.len() as f64;
        usage.entry(task.resource.clone()).or_default().add(cores * (task.end - task.start), None);
    }
    let bound = format!("no plan ends before {}", Seconds(plan.lower_bound));
    let mut facts = vec![
        fact("Makespan", Seconds(plan.makespan), bound),
        fact("Tasks", count, format!("placed by the policy {}", plan.policy)),
        core_time(&usage),
    ];
    facts.extend(plan.cost.map(|cost| {
        let parts = format!("{:.2} computing, {:.2} waiting", cost.computing, cost.waiting);
        fact("Cost", format!("{:.2}", cost.total), parts)
    }));
    let reasons =
        plan.groups.iter().filter_map(|group| Some((&group.name, group.reason.as_ref()?)));
    Timeline {
        title: format!("The plan in {file}"),
        facts,
        warnings: plan.warnings.iter().cloned().chain(reasons.map(left_out)).collect(),
        tasks: plan.tasks.iter().map(placed_row).collect(),
        planned: Chart::of(bars.collect()),
        path: plan.critical_steps().into_iter().map(step).collect(),
        usage,
        ..Timeline::default()
    }
}

fn placed_row(task: &Placement) -> TaskRow {
    let notes = [
        task.variant.as_ref().map(|variant| format!("variant {variant}")),
        (task.replica > 0).then(|| format!("replica {}", task.replica)),
        (task.hosts.len() > 1).then(|| format!("{} nodes", task.hosts.len())),
        task.wait.filter(|wait| *wait > 0.0).map(|wait| format!("queues {}", Seconds(wait))),
    ];
    TaskRow {
        id: task.id.clone(),
        resource: task.resource.clone(),
        start: Some(task.start),
        planned_seconds: Some(task.end - task.start),
        note: joined(notes),
        ..TaskRow::default()
    }
}

/// `path` is where `run` was read from.
pub(super) fn of_run(run: &Run, path: &Path, prices: Option<&Resources>) -> Result<Timeline> {
    const IDLE: &str = "The last run had nothing to do: every task was up to date. These are the \
                        earlier attempts that made the outputs, without the pauses between runs.";
    let earlier = run.earlier_work();
    let run = earlier.as_ref().unwrap_or(run);
    let (mut planned, mut actual, mut usage) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (task, record) in run.tasks.iter().enumerate() {
        planned.extend(record.planned.iter().map(|plan| {
            let bar = Bar { task, start: plan.start, end: plan.end, ..Bar::default() };
            ((plan.resource.as_str(), 0), bar)
        }));
        for attempt in &record.attempts {
            let Some((start, end)) = run.times(record, attempt) else { continue };
            let failed = attempt.verdict.is_some_and(|verdict| verdict != Verdict::Succeeded);
            actual
                .push(((attempt.resource.as_str(), 0), Bar { task, lane: 0, start, end, failed }));
            let seconds = (end - start) * f64::from(attempt.nodes);
            let price = |prices| price_of_use(prices, &attempt.resource, attempt.cores, seconds);
            let price = prices.map(price).transpose()?;
            let used: &mut Usage = usage.entry(attempt.resource.clone()).or_default();
            used.add(seconds * f64::from(attempt.cores), price);
        }
    }
    let count = |state| run.tasks.iter().filter(|task| task.state == state).count();
    let done = count(TaskState::Finished) + count(TaskState::UpToDate);
    let foreseen = match earlier {
        Some(_) => "of the earlier attempts".to_owned(),
        None => format!("planned {}", Seconds(run.planned_makespan)),
    };
    let mut facts = vec![
        fact("Makespan", Seconds(run.makespan), foreseen),
        fact("Tasks done", format!("{done} of {}", run.tasks.len()), format!("run {}", run.state)),
        core_time(&usage),
    ];
    if prices.is_some() {
        let total = usage.values().filter_map(|used| used.price).fold(0.0, |sum, each| sum + each);
        facts.push(fact("Cost", format!("{total:.2}"), "node-hours at their prices".to_owned()));
    }
    Ok(Timeline {
        title: format!("Run of {}", run.workflow),
        facts,
        warnings: run.left_out.iter().map(left_out).collect(),
        notice: earlier.is_some().then_some(IDLE),
        failures: failures(run, path),
        tasks: run.tasks.iter().map(|task| run_row(run, task)).collect(),
        planned: Chart::of(planned),
        actual: Some(Chart::of(actual)),
        path: critical_path(run).into_iter().filter_map(|link| path_row(run, link)).collect(),
        usage,
    })
}

fn run_row(run: &Run, task: &TaskRun) -> TaskRow {
    let attempt = task.attempt();
    let times = attempt.and_then(|attempt| run.times(task, attempt));
    let resource = attempt.map(|a| &a.resource).or(task.planned.as_ref().map(|p| &p.resource));
    let reason = attempt.and_then(|attempt| attempt.reason.as_ref()).or(task.reason.as_ref());
    let notes = [
        (task.attempts.len() > 1).then(|| format!("{} attempts", task.attempts.len())),
        reason.map(|reason| redact::text(reason, &task.command)),
        attempt.and_then(|attempt| attempt.flag).map(|flag| flag.to_string()),
    ];
    TaskRow {
        id: task.id.clone(),
        resource: resource.cloned().unwrap_or_default(),
        start: times.map(|(start, _)| start),
        planned_seconds: task.planned.as_ref().map(|plan| plan.end - plan.start),
        seconds: times.map(|(start, end)| end - start),
        state: Some(task.state.to_string()),
        note: joined(notes),
    }
}

fn path_row(run: &Run, Link { task, attempt, waits_for, queued }: Link) -> Option<PathRow> {
    let record = &run.tasks[task];
    let (start, end) = run.times(record, &record.attempts[attempt])?;
    let attempt = (record.attempts.len() > 1).then_some(attempt + 1);
    Some(PathRow { task, attempt, start, end, waits_for, queued })
}

fn joined<const N: usize>(notes: [Option<String>; N]) -> Option<String> {
    notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}"))
}

fn fact(label: &str, figure: impl ToString, remark: String) -> [String; 3] {
    [label.to_owned(), figure.to_string(), remark]
}

fn core_time(usage: &BTreeMap<String, Usage>) -> [String; 3] {
    let total = usage.values().fold(0.0, |sum, used| sum + used.core_seconds);
    let resources = if usage.len() == 1 { "resource" } else { "resources" };
    fact("Core time", Seconds(total), format!("on {} {resources}", usage.len()))
}

impl Usage {
    fn add(&mut self, core_seconds: f64, price: Option<f64>) {
        self.starts += 1;
        self.core_seconds += core_seconds;
        self.price = price.map(|price| price + self.price.unwrap_or(0.0));
    }
}

impl Chart {
    /// Puts each bar in the first free lane of its resource and node.
    fn of(mut placed: Vec<((&str, u32), Bar)>) -> Self {
        placed.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.start.total_cmp(&b.1.start)));
        let mut chart = Self::default();
        for node in placed.chunk_by_mut(|a, b| a.0 == b.0) {
            let (resource, _) = node[0].0;
            if chart.resources.last().is_none_or(|(last, _)| last != resource) {
                chart.resources.push((resource.to_owned(), chart.lanes));
            }
            let micros = |seconds: f64| (seconds * 1e6).round() as i64;
            let (mut busy, mut free) =
                (BinaryHeap::<Reverse<(i64, usize)>>::new(), BinaryHeap::new());
            for (_, bar) in node {
                while busy.peek().is_some_and(|Reverse((end, _))| *end <= micros(bar.start)) {
                    free.extend(busy.pop().map(|Reverse((_, lane))| Reverse(lane)));
                }
                bar.lane = free.pop().map_or(chart.lanes, |Reverse(lane)| lane);
                chart.lanes = chart.lanes.max(bar.lane + 1);
                busy.push(Reverse((micros(bar.end), bar.lane)));
            }
        }
        Self { bars: placed.into_iter().map(|(_, bar)| bar).collect(), ..chart }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bars_that_overlap_get_lanes_of_their_own() {
        let bar = |resource, start, end| ((resource, 0), Bar { start, end, ..Bar::default() });
        let bars =
            vec![bar("b", 0.0, 9.0), bar("a", 2.0, 4.0), bar("a", 1.0, 3.0), bar("a", 0.0, 2.0)];
        let chart = Chart::of(bars);
        assert_eq!(chart.bars.iter().map(|bar| bar.lane).collect::<Vec<_>>(), [0, 1, 0, 2]);
        assert_eq!(chart.resources, [("a".to_owned(), 0), ("b".to_owned(), 2)]);
    }
}
