//! The columns of a table of measurements that say whether each run succeeded.

use ecost_units::{Error, Result, text};

use super::cells::{is_in, key};
use super::table::{Row, Table};

/// How a column tells success.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// By an exit status of 0.
    Code,
    /// By a word such as `ok`, or by 0.
    State,
    /// By being true, or else by being false.
    Flag { good: bool },
}

const NAMES: [(Kind, &str); 4] = [
    (
        Kind::Code,
        "exit exitcode exitstatus exitvalue returncode returnstatus retcode retval rc ec errorcode \
         errno signal",
    ),
    (Kind::State, "status state outcome result jobstate jobstatus runstatus statuscode"),
    (
        Kind::Flag { good: true },
        "ok success successful succeeded passed pass completed finished done valid",
    ),
    (
        Kind::Flag { good: false },
        "failed fail failure error crashed killed timeout timedout oom oomkilled aborted",
    ),
];
const GOOD: &str = "ok success successful succeeded completed complete done finished pass passed";
const BAD: &str = "failed fail failure error crashed crash killed timeout timedout oom outofmemory \
    cancelled canceled aborted segfault nodefail preempted running pending skipped";

fn is_among(words: &str, cell: &str) -> bool {
    let first = cell.split([':', '(', ',']).next().unwrap_or(cell);
    let forms = [key(first), key(first.split(' ').next().unwrap_or(first))];
    forms.iter().any(|form| is_in(words, form))
}

fn truth(cell: &str) -> Option<bool> {
    match cell.to_lowercase().as_str() {
        "1" | "1.0" | "true" | "t" | "yes" | "y" => Some(true),
        "0" | "0.0" | "false" | "f" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// Whether `cell` is a status of 0, if it is a status. Slurm adds the signal, as in `0:9`.
pub(super) fn is_zero(cell: &str) -> Option<bool> {
    cell.split(':').try_fold(true, |zero, part| {
        let status = part.trim().parse::<f64>().ok().filter(|status| status.fract() == 0.0)?;
        Some(zero && status == 0.0)
    })
}

fn verdict(cell: &str) -> Option<bool> {
    is_among(GOOD, cell).then_some(true).or(is_among(BAD, cell).then_some(false))
}

/// The remark about the failed runs on `lines`, if there are any.
pub(super) fn left_out(lines: &[usize], why: &str) -> Option<String> {
    let which = match lines {
        [] => return None,
        [line] => format!("the run on line {line}"),
        [first, ..] => format!("{} runs, the first on line {first}", lines.len()),
    };
    Some(format!("left out as failed, {why}: {which}"))
}

/// A column that tells failed runs from the others.
pub(super) struct Outcome {
    column: usize,
    kind: Kind,
}

impl Outcome {
    /// Its cells must agree with its name: a `state` may be `liquid`, and a `timeout` 3600.
    pub(super) fn of(table: &Table, column: usize) -> Result<Option<Self>> {
        let heading = &table.headings[column];
        let name = key(heading);
        let named = NAMES.iter().find(|(_, names)| is_in(names, &name));
        let Some(&(kind, _)) = named else { return Ok(None) };
        let cells = || table.cells(column);
        let zeros = || cells().filter(|cell| is_zero(cell) == Some(true)).count();
        let agrees = match kind {
            _ if cells().any(|cell| verdict(cell).is_some()) => true,
            Kind::Flag { .. } => cells().all(|cell| truth(cell).is_some()),
            _ if !cells().all(|cell| is_zero(cell).is_some()) => false,
            // `rc` is also a cut-off radius, and `signal` a strength.
            Kind::Code => zeros() > 0 || name.len() > "signal".len() || name == "exit",
            Kind::State if name == "result" => false,
            Kind::State if 2 * zeros() > cells().count() => true,
            Kind::State if cells().all(|cell| Some(cell) == cells().next()) => false,
            Kind::State => {
                let cause = format!("column `{heading}` does not show which number means success");
                let remedy = "head it `exit_code` if 0 does, or `success` if 1 does";
                return Err(Error::new(cause, remedy).at_line(table.line));
            }
        };
        Ok((agrees && cells().next().is_some()).then_some(Self { column, kind }))
    }

    /// Whether the run in `row` succeeded. One with no status never finished.
    pub(super) fn succeeded(&self, table: &Table, row: &Row) -> Result<bool> {
        let Some(cell) = row.filled(self.column) else {
            let signals = key(&table.headings[self.column]) == "signal";
            return Ok(signals || self.kind == Kind::Flag { good: false });
        };
        let told = match self.kind {
            Kind::Flag { good } => truth(cell).map(|truth| truth == good),
            Kind::Code | Kind::State => is_zero(cell),
        };
        told.or_else(|| verdict(cell)).ok_or_else(|| {
            text::unknown("outcome", cell, GOOD.split(' ').chain(BAD.split_whitespace()))
                .context(format_args!("column `{}`", table.headings[self.column]))
                .at_line(row.line)
        })
    }
}
