//! A run in WfCommons' WfFormat, version 1.5.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ecost_record::{AttemptRun, Coverage, FileRun, Run, TaskRun, Verdict};
use ecost_units::{Error, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

/// For each name a different id, in the few characters that the schema allows.
fn ids<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<&'a str, String> {
    let banned = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    let (odd, plain): (BTreeSet<&str>, _) =
        names.partition(|name| name.is_empty() || name.contains(banned));
    let mut taken: HashSet<String> = plain.iter().map(|name| name.to_string()).collect();
    let mut ids: HashMap<&str, String> = plain.iter().map(|n| (*n, n.to_string())).collect();
    let mut suffix = 0;
    for name in odd {
        let stem = name.replace(banned, "_");
        let mut id = stem.clone();
        while id.is_empty() || !taken.insert(id.clone()) {
            suffix += 1;
            id = format!("{stem}-{suffix}");
        }
        ids.insert(name, id);
    }
    ids
}

fn date(run: &Run, offset: f64) -> Result<String> {
    let moment = Timestamp::from_millisecond(((run.started_at + offset) * 1e3) as i64);
    let damaged =
        |_| Error::new("the record holds a time that is no date", "run the workflow again");
    Ok(moment.map_err(damaged)?.to_string())
}

fn specification(run: &Run, task_ids: &HashMap<&str, String>) -> Value {
    let mut sizes = BTreeMap::new();
    let mut children: HashMap<&str, Vec<&String>> = HashMap::new();
    for task in &run.tasks {
        for file in task.inputs.iter().chain(&task.outputs) {
            let size = sizes.entry(file.path.as_str()).or_insert(0);
            *size = file.bytes.unwrap_or(0).max(*size);
        }
        for parent in &task.parents {
            children.entry(parent).or_default().push(&task_ids[task.id.as_str()]);
        }
    }
    let file_ids = ids(sizes.keys().copied());
    let listed = |files: &[FileRun]| -> BTreeSet<&String> {
        files.iter().map(|file| &file_ids[file.path.as_str()]).collect()
    };
    let task = |task: &TaskRun| {
        json!({
            "name": task.id,
            "id": task_ids[task.id.as_str()],
            "parents": task.parents.iter().map(|p| &task_ids[p.as_str()]).collect::<Vec<_>>(),
            "children": children.get(task.id.as_str()).map_or(&[][..], Vec::as_slice),
            "inputFiles": listed(&task.inputs),
            "outputFiles": listed(&task.outputs),
        })
    };
    let files = sizes.iter().map(|(path, size)| json!({"id": file_ids[path], "sizeInBytes": size}));
    json!({"tasks": Value::from_iter(run.tasks.iter().map(task)), "files": Value::from_iter(files)})
}

fn machine(attempt: &AttemptRun) -> &str {
    attempt.host.as_deref().unwrap_or(&attempt.resource)
}

fn execution(run: &Run, task: &TaskRun, attempt: &AttemptRun, id: &str) -> Result<Value> {
    let usage = attempt.usage;
    let mut record = json!({
        "id": id,
        "runtimeInSeconds": usage.seconds,
        "executedAt": date(run, attempt.start.unwrap_or(attempt.submitted))?,
        "coreCount": attempt.cores.max(1),
        "avgCPU": 100.0 * usage.cpu_seconds / usage.seconds.max(1e-6),
        "readBytes": usage.read_bytes,
        "writtenBytes": usage.written_bytes,
        "memoryInBytes": usage.peak_bytes,
        "machines": [machine(attempt)],
    });
    if let Some(record) = record.as_object_mut().filter(|_| usage.coverage == Coverage::Partial) {
        // The format cannot say that a figure is a lower bound.
        record.retain(|key, _| key != "avgCPU" && !key.ends_with("Bytes"));
    }
    if let Some((program, arguments)) = task.command.split_first() {
        // The schema has no empty argument.
        let spelt = arguments.iter().map(|word| if word.is_empty() { "''" } else { word });
        record["command"] = json!({"program": program, "arguments": Value::from_iter(spelt)});
    }
    Ok(record)
}

/// The whole workflow, with the measurements of the tasks that succeeded. `run` must be valid.
pub fn wfformat(run: &Run) -> Result<String> {
    let task_ids = ids(run.tasks.iter().map(|task| task.id.as_str()));
    let (mut executed, mut machines) = (Vec::new(), BTreeSet::new());
    for task in &run.tasks {
        if let Some(attempt) = task.attempt().filter(|a| a.verdict == Some(Verdict::Succeeded)) {
            executed.push(execution(run, task, attempt, &task_ids[task.id.as_str()])?);
            machines.insert(machine(attempt));
        }
    }
    if executed.is_empty() {
        return Err(Error::new("no task of the run has succeeded", "export it when some have"));
    }
    let document = json!({
        "name": run.workflow,
        "description": format!("A run by ecost ({}), planned with `{}`", run.state, run.policy),
        "createdAt": date(run, run.makespan)?,
        "schemaVersion": "1.5",
        "runtimeSystem": {"name": "ecost", "version": env!("CARGO_PKG_VERSION")},
        "workflow": {
            "specification": specification(run, &task_ids),
            "execution": {
                "makespanInSeconds": run.makespan,
                "executedAt": date(run, 0.0)?,
                "tasks": executed,
                "machines": Value::from_iter(machines.iter().map(|name| json!({"nodeName": name}))),
            },
        },
    });
    Ok(format!("{document:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn ids_are_distinct_and_plain(names in prop::collection::hash_set("[-_/<é1]{0,3}", 0..60)) {
            let ids = ids(names.iter().map(String::as_str));
            prop_assert_eq!(ids.values().collect::<HashSet<_>>().len(), names.len());
            prop_assert!(ids.values().all(|id| !id.is_empty() && !id.contains(['/', '<', 'é'])));
        }
    }
}
