//! The samples of attempts, and the traces that signatures are learnt from.

use ecost_record::{Counters, Usage};
use ecost_signature::{KEPT_RUNS, Size, Trace};
use ecost_units::Result;
use rusqlite::{Connection, params};

use super::{History, version};

/// From version 2. Old samples keep NULL in the new columns, and belong to no trace.
pub(super) const MIGRATION: &str = "
    ALTER TABLE samples ADD COLUMN runnable_seconds REAL;
    ALTER TABLE samples ADD COLUMN queued_seconds REAL;
    ALTER TABLE samples ADD COLUMN blocked_seconds REAL;
    ALTER TABLE samples ADD COLUMN transferred_bytes INTEGER;
    ALTER TABLE samples ADD COLUMN memory_pressure_seconds REAL;
    ALTER TABLE samples ADD COLUMN host_busy_seconds REAL;
    CREATE TABLE traces (
        run TEXT, attempt TEXT, step TEXT, host TEXT, cores INTEGER, command TEXT,
        input_bytes INTEGER, seconds REAL, flag TEXT, session TEXT, PRIMARY KEY (run, attempt));
    CREATE INDEX by_step ON traces (step);
    PRAGMA user_version = 3;";
/// Enough for a step's healthy runs, and the flagged ones after them.
const MOST_TRACES: usize = 5 * KEPT_RUNS;

/// What is kept of an attempt besides its row.
pub(crate) enum Detail {
    Sample(Usage),
    /// It has succeeded as a run of this step. The trace's samples are added by themselves.
    Trace(String, Box<Trace>),
}

pub(super) fn add(to: &Connection, run: &str, id: &str, detail: &Detail) -> rusqlite::Result<()> {
    let insert = |table: &str, values: &[&dyn rusqlite::ToSql]| {
        let more = ",?".repeat(values.len() - 1);
        let statement = format!("INSERT OR IGNORE INTO {table} VALUES (?{more})");
        to.prepare_cached(&statement)?.execute(values).map(drop)
    };
    match detail {
        Detail::Sample(used) => insert(
            "samples",
            params![
                run,
                id,
                used.seconds,
                used.cpu_seconds,
                used.peak_bytes,
                used.read_bytes,
                used.written_bytes,
                used.runnable_seconds,
                used.counters.map(|it| it.queued_seconds),
                used.counters.map(|it| it.blocked_seconds),
                used.counters.map(|it| it.transferred_bytes),
                used.counters.map(|it| it.memory_pressure_seconds),
                used.counters.map(|it| it.host_busy_seconds),
            ],
        ),
        Detail::Trace(step, trace) => insert(
            "traces",
            params![
                run,
                id,
                step,
                trace.host,
                trace.cores,
                trace.size.command,
                trace.size.input_bytes,
                trace.size.seconds,
                trace.flag.and_then(|flag| serde_json::to_string(&flag).ok()),
                trace.session,
            ],
        ),
    }
}

impl History {
    /// The latest traces of a step, oldest first. No one run of a workflow crowds out the others.
    pub(crate) fn traces(&self, step: &str) -> Result<Vec<Trace>> {
        self.with(|connection| {
            if version(connection)? < 3 {
                return Ok(Vec::new());
            }
            let mut latest = connection.prepare(
                "SELECT * FROM (
                    SELECT *, rowid AS number,
                        row_number() OVER (PARTITION BY session, flag ORDER BY rowid DESC) AS age
                    FROM traces WHERE step = ?)
                 WHERE age <= ? ORDER BY number DESC LIMIT ?",
            )?;
            let read = |row: &rusqlite::Row<'_>| read_trace(connection, row);
            let traces = latest.query_map(params![step, KEPT_RUNS, MOST_TRACES], read)?;
            let mut traces = traces.collect::<rusqlite::Result<Vec<_>>>()?;
            traces.reverse();
            Ok(traces)
        })
    }
}

fn read_trace(connection: &Connection, row: &rusqlite::Row<'_>) -> rusqlite::Result<Trace> {
    let mut trace = Trace {
        session: row.get(9)?,
        host: row.get(3)?,
        cores: row.get(4)?,
        size: Size { command: row.get(5)?, input_bytes: row.get(6)?, seconds: row.get(7)? },
        flag: row.get::<_, Option<String>>(8)?.and_then(|json| serde_json::from_str(&json).ok()),
        ..Trace::default()
    };
    let mut samples = connection.prepare_cached(
        "SELECT * FROM samples
         WHERE run = ? AND attempt = ? AND queued_seconds IS NOT NULL ORDER BY seconds",
    )?;
    for sample in samples.query_map([row.get::<_, String>(0)?, row.get(1)?], read_sample)? {
        trace.push(sample?);
    }
    Ok(trace)
}

fn read_sample(row: &rusqlite::Row<'_>) -> rusqlite::Result<Usage> {
    Ok(Usage {
        seconds: row.get(2)?,
        cpu_seconds: row.get(3)?,
        peak_bytes: row.get(4)?,
        read_bytes: row.get(5)?,
        written_bytes: row.get(6)?,
        runnable_seconds: row.get(7)?,
        counters: Some(Counters {
            queued_seconds: row.get(8)?,
            blocked_seconds: row.get(9)?,
            transferred_bytes: row.get(10)?,
            memory_pressure_seconds: row.get(11)?,
            host_busy_seconds: row.get(12)?,
        }),
        ..Usage::default()
    })
}
