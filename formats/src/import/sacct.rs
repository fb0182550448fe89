//! The times and memory in the output of Slurm's `sacct`.

use std::collections::HashMap;

use super::table::{Row, Table, has_all};
use super::{Sample, Selection};
use crate::{Bytes, Error, Result, Seconds};

/// Slurm's default `JobAcctGatherFrequency`.
const MEMORY_PERIOD: Seconds = Seconds(30.0);
const REMEDY: &str = "run `sacct -P -o JobID,JobName,State,ElapsedRaw,MaxRSS,NTasks,AllocCPUS`";
const OTHER_STATES: &str = "BOOT_FAIL CANCELLED COMPLETING CONFIGURING DEADLINE FAILED NODE_FAIL \
    OUT_OF_MEMORY PENDING PREEMPTED REQUEUED RESIZING REVOKED RUNNING SUSPENDED TIMEOUT";

pub(super) fn knows(headings: &[String]) -> bool {
    let any = |keys: &[&str]| keys.iter().any(|key| has_all(headings, &[key]));
    any(&["jobid", "jobidraw"]) && any(&["jobname", "state", "alloccpus", "elapsedraw"])
}

/// The job that `row` belongs to, and whether it is one of its steps.
fn job_of(row: &Row, id: Option<usize>) -> (&str, bool) {
    let id = row.text(id).unwrap_or_default();
    id.split_once('.').map_or((id, false), |(job, _)| (job, true))
}

/// Each job's largest step. `MaxRSS` is that of the step's largest task, so it counts for each.
fn peaks(table: &Table, id: Option<usize>) -> Result<HashMap<&str, Bytes>> {
    let (rss, tasks) = (table.column(&["maxrss"]), table.column(&["ntasks"]));
    let mut peaks = HashMap::new();
    for row in &table.rows {
        let Some(rss) = table.parse::<Bytes>(row, rss)?.filter(|rss| rss.0 > 0) else { continue };
        let tasks = table.count(row, tasks)?.unwrap_or(1).max(1);
        let peak = peaks.entry(job_of(row, id).0).or_default();
        *peak = Bytes(rss.0.saturating_mul(tasks)).max(*peak);
    }
    Ok(peaks)
}

pub(super) fn read(table: &Table, selection: &Selection) -> Result<Vec<Sample>> {
    let id = table.column(&["jobid", "jobidraw"]);
    let elapsed = table.column(&["elapsedraw", "elapsed"]);
    let cpus = table.column(&["alloccpus", "ncpus"]);
    let [name, state, user, system] =
        ["jobname", "state", "usercpu", "systemcpu"].map(|key| table.column(&[key]));
    let lacks = |what| Err(Error::new(format!("there is no {what}"), REMEDY).at_line(table.line));
    if elapsed.is_none() {
        return lacks("`Elapsed` column");
    }
    if state.is_none() {
        return lacks("`State` column, which tells the jobs that finished from those cut short");
    }
    let peaks = peaks(table, id)?;
    let others: Vec<&str> = OTHER_STATES.split(' ').collect();
    let succeeded = table.rows_in_state(state, &["COMPLETED"], &others)?;
    let sample = |row: &Row| {
        if let Some(cut) = row.text(name).filter(|name| table.may_be_cut(name)) {
            let cause = format!("sacct cut the name `{cut}` short");
            return Err(Error::new(cause, REMEDY).at_line(row.line));
        }
        Ok(Sample {
            name: row.text(name).map(str::to_owned),
            cores: table.count(row, cpus)?.map(|count| count as f64),
            wall: table.parse(row, elapsed)?.filter(|wall: &Seconds| wall.0 > 0.0),
            user: table.parse(row, user)?,
            system: table.parse(row, system)?,
            peak: peaks.get(job_of(row, id).0).copied(),
            memory_period: Some(MEMORY_PERIOD),
            ..Sample::of_row(table, row, selection)?
        })
    };
    succeeded.into_iter().filter(|row| !job_of(row, id).1).map(sample).collect()
}
