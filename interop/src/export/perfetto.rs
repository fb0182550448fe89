//! A run in the Trace Event format, which Perfetto opens.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use ecost_record::{AttemptRun, Run, TaskRun, TaskState};
use serde_json::{Value, json};

/// A bar on the timeline, in microseconds.
struct Slice<'a> {
    name: &'a str,
    start: i64,
    end: i64,
    details: Value,
}

fn details(attempt: &AttemptRun) -> Value {
    json!({
        "verdict": attempt.verdict,
        "host": attempt.host,
        "cores": attempt.cores,
        "cpu_seconds": attempt.usage.cpu_seconds,
        "peak_bytes": attempt.usage.peak_bytes,
        "coverage": attempt.usage.coverage,
    })
}

/// The slices by resource, and by what they show. A run that had nothing to do shows the earlier
/// attempts that made its outputs, from the first of them.
fn slices(run: &Run) -> BTreeMap<(&str, &'static str), Vec<Slice<'_>>> {
    let mut groups: BTreeMap<_, Vec<Slice>> = BTreeMap::new();
    let is_old = |task: &TaskRun| task.state == TaskState::UpToDate;
    let idle = run.tasks.iter().all(is_old);
    let earlier = run.tasks.iter().filter(|_| idle).flat_map(|task| &task.attempts);
    let origin = earlier.map(|attempt| attempt.submitted).fold(0.0, f64::min);
    for task in run.tasks.iter().filter(|task| idle || !is_old(task)) {
        let mut add = |group, start: f64, end: f64, details| {
            let micros = |at: f64| ((at - origin).max(0.0) * 1e6).round() as i64;
            let slice = Slice {
                name: &task.id,
                start: micros(start),
                end: micros(end.max(start)),
                details,
            };
            groups.entry(group).or_default().push(slice);
        };
        if let Some(planned) = &task.planned {
            add((planned.resource.as_str(), "planned"), planned.start, planned.end, json!({}));
        }
        for attempt in &task.attempts {
            let (resource, end) = (attempt.resource.as_str(), attempt.end.unwrap_or(run.makespan));
            if let Some(job) = &attempt.job {
                let left = attempt.start.unwrap_or(end);
                add((resource, "queued"), attempt.submitted, left, json!({"job": job}));
            }
            if let Some(start) = attempt.start {
                add((resource, "actual"), start, end, details(attempt));
            }
        }
    }
    groups
}

/// A group of tracks for each resource's actual, planned and queued times.
pub fn perfetto(run: &Run) -> String {
    let mut events = Vec::new();
    for (((resource, shown), mut slices), pid) in slices(run).into_iter().zip(1..) {
        let name = format!("{resource}: {shown}");
        events.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}));
        slices.sort_by_key(|slice| (slice.start, slice.end));
        // Slices on one track must not overlap, so each takes the track that has been free longest.
        let mut tracks = BinaryHeap::<Reverse<(i64, usize)>>::new();
        for Slice { name, start, end, details } in slices {
            let free = tracks.peek().is_some_and(|Reverse((until, _))| *until <= start);
            let reused = if free { tracks.pop().map(|Reverse((_, tid))| tid) } else { None };
            let tid = reused.unwrap_or(tracks.len() + 1);
            tracks.push(Reverse((end, tid)));
            events.push(json!({
                "ph": "X", "name": name, "cat": shown, "pid": pid, "tid": tid,
                "ts": start, "dur": end - start, "args": details,
            }));
        }
    }
    let lines: Vec<String> = events.iter().map(Value::to_string).collect();
    format!("{{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n{}\n]}}", lines.join(",\n"))
}
