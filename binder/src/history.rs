//! The history of attempts, in SQLite, and what predictions learn from it.
//!
//! Only controllers open it, and with a rollback journal: WAL needs shared memory, which NFS lacks.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ecost_os::lock::Lock;
use ecost_record::{Coverage, Usage};
use ecost_units::{Error, Interval, Result, stored};
use rusqlite::{Connection, OpenFlags, params};
use serde::Serialize;

use crate::work::Subject;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS attempts (
        run TEXT, attempt TEXT, workflow TEXT, task TEXT, resource TEXT, host TEXT, job TEXT,
        partition TEXT, verdict TEXT, flag TEXT, cores INTEGER, submitted REAL, start REAL, wait REAL,
        requested_seconds REAL, predicted_seconds REAL, predicted_low REAL, predicted_high REAL,
        predicted_bytes REAL, seconds REAL, cpu_seconds REAL, runnable_seconds REAL,
        peak_bytes INTEGER, read_bytes INTEGER, written_bytes INTEGER,
        family TEXT, member TEXT, base_seconds REAL, PRIMARY KEY (run, attempt));
    CREATE INDEX IF NOT EXISTS by_workflow ON attempts (workflow, submitted);
    CREATE TABLE IF NOT EXISTS samples (
        run TEXT, attempt TEXT, seconds REAL, cpu_seconds REAL, peak_bytes INTEGER,
        read_bytes INTEGER, written_bytes INTEGER, PRIMARY KEY (run, attempt, seconds));
    PRAGMA user_version = 1;";
const PATIENCE: Duration = Duration::from_secs(10);
/// How much of each attempt was measured. It is a table of its own, made at the first write, so a
/// file stays at version 1: an ecost that does not know it still reads and adds attempts.
const COVERAGE: &str = "CREATE TABLE IF NOT EXISTS coverage (
    run TEXT, attempt TEXT, whole INTEGER NOT NULL, PRIMARY KEY (run, attempt))";
/// How many of the latest measurements of a command, and of a family, count.
const RECENT: (usize, usize) = (5, 50);

/// How many of the latest rows each table keeps.
const KEPT_ROWS: [(&str, u32); 3] =
    [("attempts", 200_000), ("coverage", 200_000), ("samples", 1_000_000)];

/// One attempt that is over.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    /// The run's name.
    pub run: String,
    /// The attempt's name within the run.
    pub attempt: String,
    /// The path of the workflow, or of the model for `ecost submit`.
    pub workflow: String,
    /// The task.
    pub task: String,
    /// The resource.
    pub resource: String,
    /// The host.
    pub host: Option<String>,
    /// The batch job.
    pub job: Option<String>,
    /// The batch system's partition, if one was named.
    pub partition: Option<String>,
    /// How it ended, in words.
    pub verdict: String,
    /// Why it left its interval, in words.
    pub flag: Option<String>,
    /// Its cores on all nodes.
    pub cores: u32,
    /// When it was sent, in seconds since 1970.
    pub submitted: f64,
    /// When it started.
    pub start: Option<f64>,
    /// How long it waited in a queue for nothing but its turn.
    pub wait: Option<f64>,
    /// Its time limit.
    pub requested_seconds: Option<f64>,
    /// Its predicted time.
    pub predicted_seconds: Option<Interval>,
    /// Its predicted peak memory.
    pub predicted_bytes: Option<f64>,
    /// What was measured.
    pub measured: Usage,
    /// What it is a measurement of.
    #[serde(skip)]
    pub subject: Subject,
}

/// The history's file.
pub struct History {
    path: PathBuf,
}

/// Where a user's history is kept: `ECOST_HISTORY`, or the user's state folder.
pub fn default_path() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let state =
        || variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    variable("ECOST_HISTORY").or_else(|| Some(state()?.join("ecost/history.sqlite")))
}

fn unusable(path: &Path, error: &rusqlite::Error) -> Error {
    Error::new(
        format!("cannot use the history: {error}"),
        "check the disk, move the file away, or set ECOST_HISTORY to another",
    )
    .in_file(path)
}

impl History {
    /// Opens the file, and makes it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let create = || {
            crate::paths::make_parent(path)?;
            File::options().append(true).create(true).mode(0o600).open(path)
        };
        if !path.exists() {
            create().map_err(|error| Error::io("create", path, &error))?;
        }
        let history = Self { path: path.to_owned() };
        let version: u32 = history.with(|connection| {
            let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if version == 0 {
                connection.execute_batch(&format!("BEGIN IMMEDIATE; {SCHEMA} COMMIT;"))?;
            }
            Ok(version)
        })?;
        let checked = stored::check_version(version.max(1).into(), VERSION);
        checked.map(|()| history).map_err(|error| error.in_file(path))
    }

    /// Does `work` on a connection of its own, so that NFS shows it what other hosts have written.
    ///
    /// SQLite's locks may fail, or hold only within a host, so ecost's own is held around them.
    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let path = &self.path;
        let _lock = match Lock::take(&path.with_extension("held"), PATIENCE) {
            Ok(Err(holder)) => {
                let cause =
                    format!("process {} on {} is using the history", holder.pid, holder.host);
                return Err(Error::new(cause, "try again").in_file(path));
            }
            // Where no lock can be made, SQLite cannot write its journal either.
            taken => taken,
        };
        let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let files = if crate::os::has_record_locks(folder) { "unix" } else { "unix-none" };
        let connected = Connection::open_with_flags_and_vfs(path, OpenFlags::default(), files);
        let done = connected.and_then(|mut connection| {
            connection.busy_timeout(PATIENCE)?;
            work(&mut connection)
        });
        done.map_err(|error| unusable(path, &error))
    }

    /// Adds attempts, and samples by run and attempt. Adding one again changes nothing.
    pub(crate) fn add(&mut self, rows: &[Row], samples: &[(String, String, Usage)]) -> Result<()> {
        self.with(|connection| {
            let batch =
                connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let mut insert = batch.prepare(&format!(
                "INSERT OR IGNORE INTO attempts VALUES (?{})",
                ",?".repeat(27)
            ))?;
            for row in rows {
                let (predicted, used) = (row.predicted_seconds, row.measured);
                insert.execute(params![
                    row.run,
                    row.attempt,
                    row.workflow,
                    row.task,
                    row.resource,
                    row.host,
                    row.job,
                    row.partition,
                    row.verdict,
                    row.flag,
                    row.cores,
                    row.submitted,
                    row.start,
                    row.wait,
                    row.requested_seconds,
                    predicted.map(|p| p.estimate),
                    predicted.map(|p| p.low),
                    predicted.map(|p| p.high),
                    row.predicted_bytes,
                    used.seconds,
                    used.cpu_seconds,
                    used.runnable_seconds,
                    used.peak_bytes,
                    used.read_bytes,
                    used.written_bytes,
                    row.subject.family,
                    row.subject.member,
                    row.subject.base_seconds,
                ])?;
            }
            batch.execute_batch(COVERAGE)?;
            insert = batch.prepare("INSERT OR IGNORE INTO coverage VALUES (?,?,?)")?;
            for row in rows.iter().filter(|row| row.measured.coverage != Coverage::Unknown) {
                insert.execute(params![
                    row.run,
                    row.attempt,
                    row.measured.coverage == Coverage::Whole
                ])?;
            }
            insert = batch.prepare("INSERT OR IGNORE INTO samples VALUES (?,?,?,?,?,?,?)")?;
            for (run, attempt, used) in samples {
                insert.execute(params![
                    run,
                    attempt,
                    used.seconds,
                    used.cpu_seconds,
                    used.peak_bytes,
                    used.read_bytes,
                    used.written_bytes
                ])?;
            }
            drop(insert);
            for (table, kept) in KEPT_ROWS {
                let last = format!("(SELECT max(rowid) FROM {table})");
                batch.execute(&format!("DELETE FROM {table} WHERE rowid <= {last} - ?"), [kept])?;
            }
            batch.commit()
        })
    }

    /// The last `most` attempts, oldest first, of one workflow and task or of all.
    pub fn rows(
        &self,
        workflow: Option<&str>,
        task: Option<&str>,
        most: usize,
    ) -> Result<Vec<Row>> {
        let filter = if workflow.is_some() { "workflow = ?1" } else { "?1 IS NULL" };
        self.select(
            &format!("{filter} AND (?2 IS NULL OR task = ?2 OR instr(task, ?2 || ':') = 1)"),
            params![workflow, task],
            most,
        )
    }

    /// The attempts whose wait in a queue is known, oldest first.
    pub fn waits(&self) -> Result<Vec<Row>> {
        self.select("wait IS NOT NULL", params![], 100_000)
    }

    fn select(
        &self,
        filter: &str,
        values: &[&dyn rusqlite::ToSql],
        most: usize,
    ) -> Result<Vec<Row>> {
        let mut rows = self.with(|connection| {
            let whole = match connection.table_exists(None, "coverage")? {
                true => {
                    "(SELECT whole FROM coverage c WHERE c.run = a.run AND c.attempt = a.attempt)"
                }
                false => "NULL",
            };
            let query = format!(
                "SELECT *, {whole} FROM attempts a WHERE {filter} ORDER BY submitted DESC, rowid DESC LIMIT {}",
                most.min(1 << 40)
            );
            connection
                .prepare(&query)?
                .query_map(values, read_row)?
                .collect::<rusqlite::Result<Vec<Row>>>()
        })?;
        rows.reverse();
        Ok(rows)
    }
}

fn read_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let predicted: (Option<f64>, Option<f64>, Option<f64>) =
        (row.get(15)?, row.get(16)?, row.get(17)?);
    Ok(Row {
        run: row.get(0)?,
        attempt: row.get(1)?,
        workflow: row.get(2)?,
        task: row.get(3)?,
        resource: row.get(4)?,
        host: row.get(5)?,
        job: row.get(6)?,
        partition: row.get(7)?,
        verdict: row.get(8)?,
        flag: row.get(9)?,
        cores: row.get(10)?,
        submitted: row.get(11)?,
        start: row.get(12)?,
        wait: row.get(13)?,
        requested_seconds: row.get(14)?,
        predicted_seconds: predicted
            .0
            .zip(predicted.1)
            .zip(predicted.2)
            .map(|((estimate, low), high)| Interval { estimate, low, high }),
        predicted_bytes: row.get(18)?,
        measured: Usage {
            seconds: row.get(19)?,
            cpu_seconds: row.get(20)?,
            runnable_seconds: row.get(21)?,
            peak_bytes: row.get(22)?,
            read_bytes: row.get(23)?,
            written_bytes: row.get(24)?,
            coverage: match row.get(28)? {
                Some(true) => Coverage::Whole,
                Some(false) => Coverage::Partial,
                None => Coverage::Unknown,
            },
        },
        subject: Subject { family: row.get(25)?, member: row.get(26)?, base_seconds: row.get(27)? },
    })
}

/// What past runs say about future ones.
#[derive(Default)]
pub struct HistoryModel {
    /// By family and member: what was measured, oldest first.
    members: HashMap<(String, String), Vec<Usage>>,
    /// By family: measured over predicted time, or plain seconds if nothing was predicted.
    families: HashMap<String, Vec<f64>>,
}

/// A prediction from the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HistoryEstimate {
    /// The run time.
    pub seconds: Interval,
    /// Whether this very command has run, and not only others of its family.
    pub has_run: bool,
    /// The highest of its recent peaks, since the last run that was not measured whole.
    pub peak_bytes: Option<u64>,
}

impl HistoryModel {
    /// Learns from the attempts that succeeded.
    pub fn of(rows: Vec<Row>) -> Self {
        let mut model = Self::default();
        for Row { subject, measured, .. } in
            rows.into_iter().filter(|row| row.verdict == "succeeded")
        {
            let ratio = measured.seconds / subject.base_seconds.unwrap_or(1.0).max(1e-6);
            model.families.entry(subject.family.clone()).or_default().push(ratio);
            model.members.entry((subject.family, subject.member)).or_default().push(measured);
        }
        model
    }

    /// Whether nothing has been learnt.
    pub fn is_empty(&self) -> bool {
        self.families.is_empty()
    }

    /// A command that has run takes what it took. One that has not errs as its family did.
    pub fn about(&self, subject: &Subject) -> Option<HistoryEstimate> {
        if let Some(own) = self.members.get(&(subject.family.clone(), subject.member.clone())) {
            let recent = &own[own.len().saturating_sub(RECENT.0)..];
            let seconds = spread(recent.iter().map(|used| used.seconds).collect(), 1.25);
            let whole = recent.iter().rev().take_while(|used| used.coverage == Coverage::Whole);
            let peak_bytes = whole.map(|used| used.peak_bytes).max();
            return Some(HistoryEstimate { seconds, has_run: true, peak_bytes });
        }
        let (ratios, base) =
            (self.families.get(&subject.family)?, subject.base_seconds.unwrap_or(1.0).max(1e-6));
        let scaled =
            ratios[ratios.len().saturating_sub(RECENT.1)..].iter().map(|ratio| ratio * base);
        Some(HistoryEstimate {
            seconds: spread(scaled.collect(), 1.5),
            has_run: false,
            peak_bytes: None,
        })
    }
}

/// The median, and the range widened by `margin`: a few runs understate the spread.
fn spread(mut values: Vec<f64>, margin: f64) -> Interval {
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    Interval {
        estimate: (values[last / 2] + values[last.div_ceil(2)]) / 2.0,
        low: values[0] / margin,
        high: values[last] * margin,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(attempt: &str, member: &str, base: f64, seconds: f64, verdict: &str) -> Row {
        Row {
            attempt: attempt.into(),
            verdict: verdict.into(),
            measured: Usage {
                seconds,
                peak_bytes: 9,
                coverage: Coverage::Whole,
                ..Usage::default()
            },
            subject: Subject {
                family: "f".into(),
                member: member.into(),
                base_seconds: Some(base),
            },
            ..Row::default()
        }
    }

    #[test]
    fn rows_read_back_once_and_teach_their_command_and_its_family() {
        let folder = tempfile::tempdir().unwrap();
        let mut history = History::open(&folder.path().join("a/history")).unwrap();
        let rows = [
            row("1", "a", 10.0, 20.0, "succeeded"),
            row("2", "a", 10.0, 1.0, "failed"),
            row("3", "b", 1.0, 4.0, "succeeded"),
        ];
        for _ in 0..2 {
            history.add(&rows, &[]).unwrap();
        }
        assert_eq!(history.rows(None, None, 10).unwrap(), rows);
        let mode: String =
            history.with(|c| c.pragma_query_value(None, "journal_mode", |row| row.get(0))).unwrap();
        assert_eq!(mode, "delete");
        let model = HistoryModel::of(rows.to_vec());
        let about = |member, base| {
            model
                .about(&row("", member, base, 0.0, "").subject)
                .map(|l| (l.seconds.estimate, l.peak_bytes))
        };
        assert_eq!(about("a", 99.0), Some((20.0, Some(9))));
        assert_eq!(about("new", 100.0), Some((300.0, None)));
    }

    #[test]
    fn no_memory_is_learnt_from_a_partial_measurement_or_from_a_row_that_does_not_say() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        let sample = include_str!("../../tests/samples/history-v1.sql");
        Connection::open(&path).unwrap().execute_batch(sample).unwrap();
        let mut history = History::open(&path).unwrap();
        let old = history.rows(None, None, 9).unwrap();
        let peak = |history: &History| {
            let model = HistoryModel::of(history.rows(None, None, 9).unwrap());
            model.about(&old[0].subject).unwrap().peak_bytes
        };
        assert_eq!(peak(&history), None);
        for (peak_bytes, coverage, learnt) in [
            (70, Coverage::Whole, Some(70)),
            (11, Coverage::Partial, None),
            (60, Coverage::Whole, Some(60)),
        ] {
            let measured = Usage { peak_bytes, coverage, ..old[0].measured };
            let row = Row { attempt: peak_bytes.to_string(), measured, ..old[0].clone() };
            history.add(&[row], &[]).unwrap();
            assert_eq!(peak(&history), learnt);
        }
        assert_eq!(history.rows(None, None, 9).unwrap()[..2], old);
    }

    #[test]
    fn each_table_keeps_only_its_latest_rows() {
        let folder = tempfile::tempdir().unwrap();
        let mut history = History::open(&folder.path().join("history")).unwrap();
        let add = |history: &mut History, id: &str| {
            let sample = (String::new(), id.to_owned(), Usage::default());
            history.add(&[row(id, "a", 1.0, 1.0, "succeeded")], &[sample]).unwrap();
        };
        add(&mut history, "old");
        add(&mut history, "kept");
        for (table, kept) in KEPT_ROWS {
            let age = format!("UPDATE {table} SET rowid = {kept} WHERE attempt = 'kept'");
            history.with(|c| c.execute_batch(&age)).unwrap();
        }
        add(&mut history, "new");
        for (table, _) in KEPT_ROWS {
            let query = format!("SELECT group_concat(attempt) FROM {table}");
            let left: String = history.with(|c| c.query_row(&query, [], |row| row.get(0))).unwrap();
            assert_eq!(left, "kept,new", "{table}");
        }
    }

    #[test]
    fn the_first_version_of_the_file_opens() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        Connection::open(&path)
            .unwrap()
            .execute_batch(include_str!("../../tests/samples/history-v1.sql"))
            .unwrap();
        assert_eq!(History::open(&path).unwrap().rows(None, Some("pack"), 9).unwrap().len(), 1);
        Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
        assert_eq!(History::open(&path).err().unwrap().remedy(), "upgrade ecost");
    }
}
