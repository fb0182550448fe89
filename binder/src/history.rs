//! The history of attempts, in SQLite.
//!
//! No task opens it, and it has a rollback journal: WAL needs shared memory, which NFS lacks.

mod traces;

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ecost_os::lock::Lock;
use ecost_record::{Coverage, Usage};
use ecost_units::{Error, Interval, Point, Result, stored};
use rusqlite::{Connection, OpenFlags, params};
use serde::Serialize;

use crate::work::{ModelRun, Subject};
pub(crate) use traces::Detail;

const VERSION: u32 = 3;
/// The tables of version 1.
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
/// From version 1, in which `coverage` may be missing. Old attempts keep NULL in the new columns.
const MIGRATION: &str = "
    CREATE TABLE IF NOT EXISTS coverage (
        run TEXT, attempt TEXT, whole INTEGER NOT NULL, PRIMARY KEY (run, attempt));
    ALTER TABLE attempts ADD COLUMN requested_bytes INTEGER;
    ALTER TABLE attempts ADD COLUMN checkpointed INTEGER;
    ALTER TABLE attempts ADD COLUMN program TEXT;
    ALTER TABLE attempts ADD COLUMN model TEXT;
    CREATE INDEX by_program ON attempts (program, submitted);
    PRAGMA user_version = 2;";
/// What leads from each version to the next.
const MIGRATIONS: [&str; VERSION as usize] = [SCHEMA, MIGRATION, traces::MIGRATION];
const PATIENCE: Duration = Duration::from_secs(10);

/// How many of the latest rows each table keeps.
const KEPT_ROWS: [(&str, u32); 4] =
    [("attempts", 200_000), ("coverage", 200_000), ("traces", 200_000), ("samples", 1_000_000)];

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
    /// Its memory limit, on all nodes together.
    pub requested_bytes: Option<u64>,
    /// Whether it had a checkpoint, so that it may be one segment of a run.
    pub checkpointed: bool,
    /// Its size, if it had a model.
    pub at: Option<Point>,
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

/// What changes with every write to a history, however coarse the file system's clock is.
#[derive(Debug, PartialEq)]
pub struct Revision {
    modified: SystemTime,
    /// SQLite's "file change counter".
    transactions: [u8; 4],
}

impl Revision {
    /// That of the history at `path`, if it can be read. It costs far less than a query.
    pub fn of(path: &Path) -> Option<Self> {
        let (file, mut transactions) = (File::open(path).ok()?, [0; 4]);
        file.read_exact_at(&mut transactions, 24).ok()?;
        Some(Self { modified: file.metadata().ok()?.modified().ok()?, transactions })
    }
}

fn unusable(path: &Path, error: &rusqlite::Error) -> Error {
    Error::new(
        format!("cannot use the history: {error}"),
        "check the disk, move the file away, or set ECOST_HISTORY to another",
    )
    .in_file(path)
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

impl History {
    /// Opens the file, and makes it if need be. An older version is migrated at the first write, so
    /// that one which is read-only can still be read.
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
            let version = version(connection)?;
            if version == 0 {
                let tables = MIGRATIONS.concat();
                connection.execute_batch(&format!("BEGIN IMMEDIATE; {tables} COMMIT;"))?;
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

    /// Adds attempts, and details by run and attempt. Adding one again changes nothing.
    pub(crate) fn add(&mut self, rows: &[Row], details: &[(String, String, Detail)]) -> Result<()> {
        self.with(|connection| {
            let batch =
                connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            for migration in MIGRATIONS.iter().skip(version(&batch)? as usize) {
                batch.execute_batch(migration)?;
            }
            let mut insert = batch.prepare(&format!(
                "INSERT OR IGNORE INTO attempts VALUES (?{})",
                ",?".repeat(31)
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
                    row.requested_bytes.map(|bytes| bytes.min(i64::MAX as u64)),
                    row.checkpointed,
                    row.subject.model.as_ref().map(|run| &run.model.program),
                    row.subject.model.as_ref().and_then(|run| serde_json::to_string(run).ok()),
                ])?;
            }
            insert = batch.prepare("INSERT OR IGNORE INTO coverage VALUES (?,?,?)")?;
            for row in rows.iter().filter(|row| row.measured.coverage != Coverage::Unknown) {
                insert.execute(params![
                    row.run,
                    row.attempt,
                    row.measured.coverage == Coverage::Whole
                ])?;
            }
            for (run, attempt, detail) in details {
                traces::add(&batch, run, attempt, detail)?;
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

    /// The last `most` attempts, oldest first, whose model has the hash `program` for its command.
    pub fn of_program(&self, program: &str, most: usize) -> Result<Vec<Row>> {
        self.select("program = ?1", params![program], most)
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
            let attempts = match version(connection)? {
                1 => "(SELECT *, NULL, NULL, NULL AS program, NULL, rowid AS number FROM attempts)",
                _ => "(SELECT *, rowid AS number FROM attempts)",
            };
            let query = format!(
                "SELECT *, {whole} FROM {attempts} a WHERE {filter} ORDER BY submitted DESC, number DESC LIMIT {}",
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
    let model: Option<Box<ModelRun>> =
        row.get::<_, Option<String>>(31)?.and_then(|json| serde_json::from_str(&json).ok());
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
        requested_bytes: row.get(28)?,
        checkpointed: row.get::<_, Option<bool>>(29)?.unwrap_or(false),
        at: model.as_ref().map(|run| run.at.clone()),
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
            coverage: match row.get(33)? {
                Some(true) => Coverage::Whole,
                Some(false) => Coverage::Partial,
                None => Coverage::Unknown,
            },
            counters: None,
        },
        subject: Subject {
            family: row.get(25)?,
            member: row.get(26)?,
            base_seconds: row.get(27)?,
            model,
        },
    })
}

#[cfg(test)]
mod tests {
    use ecost_record::{Counters, Flag};
    use ecost_signature::{KEPT_RUNS, Trace};

    use super::*;
    use crate::work::ModelId;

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
                model: None,
            },
            ..Row::default()
        }
    }

    fn modelled(attempt: &str) -> Row {
        let at = Point::default().with("n", 5.0);
        let model =
            ModelId { program: "p".into(), path: "/m".into(), measurements: vec!["a".into()] };
        let mut row = row(attempt, "b", 1.0, 4.0, "out of memory");
        row.subject.model = Some(Box::new(ModelRun {
            model,
            machine: "m".into(),
            partition: None,
            at: at.clone(),
        }));
        Row { at: Some(at), requested_bytes: Some(7), checkpointed: true, ..row }
    }

    fn from_sample(folder: &Path, sample: &str) -> History {
        let path = folder.join("history");
        Connection::open(&path).unwrap().execute_batch(sample).unwrap();
        History::open(&path).unwrap()
    }

    #[test]
    fn rows_read_back_once() {
        let folder = tempfile::tempdir().unwrap();
        let mut history = History::open(&folder.path().join("a/history")).unwrap();
        let rows = [
            row("1", "a", 10.0, 20.0, "succeeded"),
            row("2", "a", 10.0, 1.0, "failed"),
            modelled("3"),
        ];
        for _ in 0..2 {
            history.add(&rows, &[]).unwrap();
        }
        assert_eq!(history.rows(None, None, 10).unwrap(), rows);
        let mode: String =
            history.with(|c| c.pragma_query_value(None, "journal_mode", |row| row.get(0))).unwrap();
        assert_eq!(mode, "delete");
        assert_eq!(history.of_program("p", 10).unwrap(), rows[2..]);
    }

    #[test]
    fn each_table_keeps_only_its_latest_rows() {
        let folder = tempfile::tempdir().unwrap();
        let mut history = History::open(&folder.path().join("history")).unwrap();
        let add = |history: &mut History, id: &str| {
            let details =
                [Detail::Sample(Usage::default()), Detail::Trace("s".into(), Box::default())];
            let details = details.map(|detail| (String::new(), id.to_owned(), detail));
            history.add(&[row(id, "a", 1.0, 1.0, "succeeded")], &details).unwrap();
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
    fn the_first_version_is_read_as_it_is_and_migrated_whole_by_a_write() {
        let folder = tempfile::tempdir().unwrap();
        let mut history =
            from_sample(folder.path(), include_str!("../../tests/samples/history-v1.sql"));
        let old = history.rows(None, None, 9).unwrap();
        assert_eq!((old.len(), old[1].measured.coverage), (2, Coverage::Unknown));
        assert_eq!(history.rows(None, Some("pack"), 9).unwrap(), old[1..]);
        assert_eq!(history.of_program("p", 9).unwrap(), []);
        assert_eq!(history.with(|c| version(c)).unwrap(), 1);
        history.add(&[modelled("new")], &[]).unwrap();
        assert_eq!(history.with(|c| version(c)).unwrap(), VERSION);
        assert_eq!(history.rows(None, None, 9).unwrap(), [vec![modelled("new")], old].concat());
    }

    #[test]
    fn the_second_version_keeps_its_rows_and_samples_when_it_gains_traces() {
        let folder = tempfile::tempdir().unwrap();
        let mut history =
            from_sample(folder.path(), include_str!("../../tests/samples/history-v2.sql"));
        let old = history.rows(None, None, 9).unwrap();
        assert_eq!(history.traces("s").unwrap(), []);
        let counters = Some(Counters { queued_seconds: 0.5, ..Counters::default() });
        let sample = Usage { seconds: 1.0, runnable_seconds: 0.9, counters, ..Usage::default() };
        let trace = |run: &str, flag| Trace {
            session: run.into(),
            flag,
            samples: vec![sample],
            ..Trace::default()
        };
        let (healthy, flagged) = (trace("a", None), trace("b", Some(Flag::WaitingOnIo)));
        let traces = [vec![healthy.clone()], vec![flagged.clone(); 100]].concat();
        let details = traces.into_iter().enumerate().flat_map(|(id, trace)| {
            let run = trace.session.clone();
            [Detail::Sample(sample), Detail::Trace("s".into(), trace.into())]
                .map(|detail| (run.clone(), id.to_string(), detail))
        });
        history.add(&[], &Vec::from_iter(details)).unwrap();
        let latest = [vec![healthy], vec![flagged; KEPT_RUNS]].concat();
        assert_eq!(history.traces("s").unwrap(), latest);
        assert_eq!(history.rows(None, None, 9).unwrap(), old);
        let peak = "SELECT peak_bytes FROM samples WHERE run = '1733de43'";
        assert_eq!(history.with(|c| c.query_row(peak, [], |row| row.get(0))).ok(), Some(1_843_200));
    }

    #[test]
    fn the_third_version_opens_with_its_traces() {
        let folder = tempfile::tempdir().unwrap();
        let history =
            from_sample(folder.path(), include_str!("../../tests/samples/history-v3.sql"));
        let traces = history.traces("d600eaa6d48e53235061aebb982dcb59").unwrap();
        assert_eq!((traces[0].host.as_str(), traces[0].samples.len()), ("node1", 3));
        assert_eq!(history.rows(None, None, 9).unwrap()[0].task, "integrate:part=1");
    }

    #[test]
    fn the_second_version_opens_and_a_later_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let history =
            from_sample(folder.path(), include_str!("../../tests/samples/history-v2.sql"));
        let rows = history.rows(None, None, 9).unwrap();
        let model = rows[0].subject.model.as_ref().unwrap();
        assert_eq!(history.of_program(&model.model.program, 9).unwrap(), rows);
        assert_eq!(model.at.to_string(), "n=5");
        history.with(|c| c.pragma_update(None, "user_version", VERSION + 1)).unwrap();
        assert_eq!(History::open(&history.path).err().unwrap().remedy(), "upgrade ecost");
    }
}
