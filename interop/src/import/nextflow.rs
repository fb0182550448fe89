//! The trace that `nextflow run -with-trace` writes, readable or raw, and tables cut from it.

use ecost_predictor::advice::{Ending, Job};
use ecost_units::{Bytes, Error, Point, Result, Seconds};

use super::cells::key;
use super::jobs::plain::InputSize;
use super::jobs::{JobReader, cores, moment, positive};
use super::roles::{Roles, added_columns};
use super::table::{Row, Table, has_all, has_any};
use super::{Sample, Selection, Sink};

const SUCCEEDED: [&str; 2] = ["COMPLETED", "CACHED"];
const OTHER_STATES: [&str; 5] = ["NEW", "SUBMITTED", "RUNNING", "FAILED", "ABORTED"];
/// The fields of a trace, and `task`, as people head the process.
const FIELDS: &str = "taskid hash nativeid process module container tag name status exit submit \
    start complete duration realtime %cpu %mem rss vmem peakrss peakvmem rchar wchar syscr syscw \
    readbytes writebytes attempt workdir script scratch queue cpus memory disk time env erroraction \
    volctxt invctxt hostname cpumodel accelerator acceleratortype task";

pub(super) fn knows(headings: &[String]) -> bool {
    let any = |keys: &[&str]| has_any(headings, keys);
    let has_own_fields = any(&["nativeid", "rchar", "wchar", "peakvmem", "syscr", "volctxt"]);
    if headings.iter().any(|heading| heading.eq_ignore_ascii_case("realtime")) {
        return has_own_fields
            || any(&["taskid", "hash", "%cpu", "peakrss", "process", "tag"])
            || has_all(headings, &["name", "status"]);
    }
    // Whoever wrote `realtime_s` has converted it.
    let is_converted =
        headings.iter().map(|h| key(h)).any(|h| h.starts_with("realtime") && h.len() > 8);
    let is_named = any(&["name", "process", "tag"]);
    let has_duration = any(&["duration"]);
    !is_converted
        && (is_named && (has_own_fields || any(&["taskid", "%cpu"]))
            || has_duration && has_own_fields
            || has_duration && any(&["peakrss"]) && any(&["process", "tag", "%cpu", "taskid"]))
}

/// A raw trace has whole milliseconds; a readable one has `1m 2s`, `3.5s` or `120ms`.
fn duration(cell: &str) -> Result<Seconds> {
    match Point::parse_value(cell) {
        Ok(milliseconds) if milliseconds.fract() == 0.0 => Ok(Seconds(milliseconds / 1e3)),
        Ok(_) => Err(Error::new(
            format!("`{cell}` is not in whole milliseconds, as Nextflow's times are"),
            "put the unit in the heading, as in `realtime_s` or `realtime_ms`",
        )),
        Err(_) => cell.parse(),
    }
}

/// When a task's memory was last sampled: each second ten times, then every 5 s 110 times, then
/// every 30 s.
fn last_sample(seconds: f64) -> f64 {
    let period = if seconds < 10.0 { 1.0 } else { 5.0 };
    if seconds < 560.0 { seconds - seconds % period } else { seconds - (seconds - 560.0) % 30.0 }
}

/// A task's process, from that column or else from its `name`.
fn process_of<'a>(row: &Row<'a>, process: Option<usize>, name: Option<usize>) -> Option<&'a str> {
    row.text(process).or_else(|| row.text(name)?.split(" (").next())
}

fn load_column(table: &Table) -> Option<usize> {
    table.headings.iter().position(|heading| heading.eq_ignore_ascii_case("%cpu"))
}

pub(super) fn read(
    mut table: Table,
    selection: &Selection,
    remarks: &mut Vec<String>,
    sink: Sink,
) -> Result<()> {
    table.has_binary_sizes = true;
    let [name, tag, status, exit, realtime, peak, read, written] =
        ["name", "tag", "status", "exit", "realtime", "peakrss", "rchar", "wchar"]
            .map(|key| table.column(&[key]));
    let load = load_column(&table);
    let process = table.column(&["process", "task"]);
    let chosen = selection.metric.as_deref().map(|metric| table.named(metric)).transpose()?;
    let time = chosen.or(realtime).ok_or_else(|| {
        Error::new(
            "the trace has no `realtime` column, and `duration` includes the wait in the queue",
            "add realtime to trace.fields in nextflow.config; if no task waited, give --metric \
             duration, which is read as milliseconds",
        )
        .at_line(table.line)
    })?;
    table.retain(|table, row| match status {
        Some(_) => table.is_in_state(row, status, &SUCCEEDED, &OTHER_STATES),
        None => Ok(exit.is_none() || table.number(row, exit)? == Some(0.0)),
    })?;
    let mut open = added_columns(&table, FIELDS, selection);
    open.retain(|column| *column != time);
    let roles = Roles::new(&table, &open, true, selection, |_| true, remarks)?;
    for row in table.rows() {
        let mut sample = roles.sample(&row)?;
        let program = process_of(&row, process, name);
        sample.labels.insert(0, program.unwrap_or("task").to_owned());
        let tagged = || Some(format!("{} ({})", sample.labels[0], row.filled(tag)?));
        let wall = table.read(&row, time, duration)?.filter(|wall| wall.0 > 0.0);
        sink(Sample {
            name: row.text(name).map(str::to_owned).or_else(tagged).or(program.map(str::to_owned)),
            wall,
            peak: table.size(&row, peak)?.filter(|peak: &Bytes| peak.0 > 0),
            read: table.size(&row, read)?,
            written: table.size(&row, written)?,
            last_sample: wall.map(|wall| last_sample(wall.0)),
            load: row.text(load).and_then(|cell| cell.trim_end_matches('%').parse().ok()),
            ..sample
        })?;
    }
    Ok(())
}

/// Why a task failed. 137 is SIGKILL, and 140 is the warning that schedulers give before a limit.
fn failure(job: &Job, exit: Option<f64>) -> Ending {
    match (exit.map(|status| status as i64), job.reached_time_limit()) {
        (Some(137 | 140 | 143) | None, Some(true)) | (Some(140), None) => Ending::OutOfTime,
        (Some(137 | 140), _) => Ending::OutOfMemory,
        _ => Ending::Failed,
    }
}

pub(super) fn jobs(mut table: Table, reader: &mut JobReader) -> Result<()> {
    table.has_binary_sizes = true;
    let [name, hash, status, exit, submit, realtime, peak, cpus, memory, limit] = [
        "name", "hash", "status", "exit", "submit", "realtime", "peakrss", "cpus", "memory", "time",
    ]
    .map(|key| table.column(&[key]));
    let (process, load) = (table.column(&["process", "task"]), load_column(&table));
    if realtime.is_none() || process.or(name).is_none() {
        let cause = "the trace needs the columns `realtime`, and `process` or `name`";
        let remedy = "add them to trace.fields in nextflow.config";
        return Err(Error::new(cause, remedy).at_line(table.line));
    }
    if memory.is_none() {
        reader.remark("to see the waste, add cpus, memory and time to Nextflow's trace.fields");
    }
    let size = InputSize::of(&table);
    for row in table.rows() {
        let exit = table.number(&row, exit)?;
        let has_succeeded = match status {
            Some(_) => table.is_in_state(&row, status, &SUCCEEDED, &OTHER_STATES)?,
            None => exit.is_none_or(|status| status == 0.0),
        };
        let is = |state: &str| row.text(status).is_some_and(|own| own.eq_ignore_ascii_case(state));
        let has_ended = has_succeeded || status.is_none() || is("FAILED") || is("ABORTED");
        let identity = [hash, name, process, realtime].map(|column| row.text(column));
        if !has_ended || row.filled(hash).is_some() && !reader.is_new(identity) {
            continue;
        }
        let time = |column| table.read(&row, column, |cell| Ok(duration(cell)?.0.max(0.0)));
        let bytes = |column| table.size(&row, column).map(|b| positive(b.map(|b| b.0 as f64)));
        let percent = |cell: &str| Point::parse_value(cell.trim_end_matches('%'));
        let mut job = Job {
            submitted: moment(row.filled(submit)),
            seconds: time(realtime)?,
            peak_bytes: bytes(peak)?,
            busy_cores: positive(table.read(&row, load, percent)?).map(|percent| percent / 100.0),
            asked_seconds: positive(time(limit)?),
            asked_bytes: bytes(memory)?,
            asked_cores: cores(table.number(&row, cpus)?),
            ..InputSize::job(size.as_ref(), &table, &row)?
        };
        if !has_succeeded {
            job.ending = if is("ABORTED") { Ending::Failed } else { failure(&job, exit) };
        }
        reader.add(process_of(&row, process, name).unwrap_or("task"), job)?;
    }
    Ok(())
}
