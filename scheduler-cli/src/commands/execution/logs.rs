//! `ecost logs`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ecost_binder::RunFolder;
use ecost_record::{Run, RunState, TaskRun, TaskState};
use ecost_units::{Error, Result, text};

use crate::output;
use crate::table::printable;

const BETWEEN_LOOKS: Duration = Duration::from_millis(300);

/// Print what a task wrote to stdout and stderr
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost logs workflow.toml multiply")]
pub(crate) struct Args {
    /// The workflow, if it is not the last one run here, and then the task [default: every task]
    #[arg(value_name = "[WORKFLOW] TASK", num_args = 0..=2)]
    names: Vec<String>,
    /// Print the log of every attempt, those of earlier runs too
    #[arg(long)]
    all: bool,
    /// Wait for the task to start, and go on printing until its attempt ends
    #[arg(short, long, conflicts_with_all = ["all", "json"], requires = "names")]
    follow: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let is_run = |name: &String| RunFolder::find(Path::new(name)).is_ok();
    let (folder, name) = match &args.names[..] {
        [workflow, task] => (RunFolder::find(Path::new(workflow))?, Some(task)),
        [workflow] if is_run(workflow) => (RunFolder::find(Path::new(workflow))?, None),
        names => (RunFolder::find(Path::new("."))?, names.first()),
    };
    let mut record = folder.load()?;
    let is_yet_to_start =
        |task: &&TaskRun| task.state == TaskState::Waiting && task.attempts.is_empty();
    while args.follow
        && record.state == RunState::Running
        && chosen(&record, name)?.iter().all(is_yet_to_start)
    {
        std::thread::sleep(BETWEEN_LOOKS);
        record = folder.load()?;
    }
    let tasks = chosen(&record, name)?;
    let every = args.all.then(|| folder.attempts()).transpose()?;
    let mut logs: Vec<(&str, &str, PathBuf)> = Vec::new();
    for task in &tasks {
        let ids = match &every {
            Some(every) => every.get(&task.id).into_iter().flatten().collect(),
            None => Vec::from_iter(task.attempt().map(|attempt| &attempt.id)),
        };
        logs.extend(ids.into_iter().map(|id| (task.id.as_str(), id.as_str(), folder.log(id))));
    }
    if args.json {
        let entry = |(task, attempt, path): &(&str, &str, PathBuf)| {
            let text =
                String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
            serde_json::json!({ "task": task, "attempt": attempt, "path": path, "text": text })
        };
        return output::print_json(
            &serde_json::json!({ "logs": logs.iter().map(entry).collect::<Vec<_>>() }),
        );
    }
    if let ([], [task]) = (&logs[..], &tasks[..]) {
        return Err(Error::new(
            format!("task `{}` has not started: it is {}", printable(&task.id), task.state),
            "see `ecost status`",
        ));
    }
    for (task, attempt, path) in &logs {
        if logs.len() > 1 {
            output::print(format_args!("==> {} (attempt {attempt}) <==", printable(task)))?;
        }
        let is_live = || {
            let is_open = |run: Run| {
                run.state == RunState::Running
                    && run
                        .tasks
                        .iter()
                        .flat_map(|task| &task.attempts)
                        .any(|a| a.id == *attempt && a.verdict.is_none())
            };
            args.follow && folder.load().is_ok_and(is_open)
        };
        match copy_out(path, is_live) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            copied => copied.map_err(|error| Error::io("read", path, &error))?,
        }
    }
    Ok(())
}

/// The task of this name, or the members of this sweep, or all.
fn chosen<'r>(record: &'r Run, name: Option<&String>) -> Result<Vec<&'r TaskRun>> {
    let tasks: Vec<_> = record
        .tasks
        .iter()
        .filter(|task| name.is_none_or(|name| task.id == *name || task.kind == *name))
        .collect();
    match name {
        Some(name) if tasks.is_empty() => {
            Err(text::unknown("task", name, record.tasks.iter().map(|task| task.id.as_str())))
        }
        _ => Ok(tasks),
    }
}

fn copy_out(path: &Path, is_live: impl Fn() -> bool) -> io::Result<()> {
    let mut log = None;
    loop {
        let more = is_live();
        if log.is_none() && path.exists() {
            log = Some(File::open(path)?);
        }
        log.iter_mut().try_for_each(|log| {
            io::copy(log, &mut io::stdout()).and_then(|_| io::stdout().flush())
        })?;
        if !more {
            return Ok(());
        }
        std::thread::sleep(BETWEEN_LOOKS);
    }
}
