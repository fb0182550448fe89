//! Plain tables of past jobs, and of coming tasks.

use ecost_predictor::advice::{Ending, Job};
use ecost_units::{Bytes, Error, Point, Result, Seconds};

use super::{JobReader, cores, positive};
use crate::import::cells::key;
use crate::import::outcomes::Outcome;
use crate::import::quantity::{Quantity, words};
use crate::import::table::{Row, Table, has_any};
use crate::import::{Sample, measurements};

const STEP: [&str; 7] = ["step", "process", "rule", "task", "jobname", "name", "program"];

/// Whether these are the headings that ecost itself asks for, whatever others they resemble.
pub(crate) fn is_meant(headings: &[String]) -> bool {
    has_any(headings, &["step"]) && has_any(headings, &["seconds", "peakbytes"])
}

fn step_column(table: &Table) -> Result<usize> {
    table.column(&STEP).ok_or_else(|| {
        Error::new("there is no column `step`", "add one that names each job's process or rule")
            .at_line(table.line)
    })
}

fn step<'a>(row: &Row<'a>, column: usize) -> Result<&'a str> {
    let empty = || Error::new("the row names no step", "fill it in").at_line(row.line);
    row.text(column).ok_or_else(empty)
}

/// The column of input sizes: `input_size`, or `uncompressed_size`, perhaps with a unit.
pub(in crate::import) struct InputSize {
    column: usize,
    /// The bytes that a bare 1 stands for.
    unit: f64,
    is_uncompressed: bool,
}

impl InputSize {
    pub(in crate::import) fn of(table: &Table) -> Option<Self> {
        table.headings.iter().enumerate().find_map(|(column, heading)| {
            let mut words = words(heading);
            // Snakemake's `input_size_mb` is in mebibytes.
            let unit = words.last().filter(|_| words.len() > 1).map(|unit| match key(heading) {
                name if name == "inputsizemb" => "MiB",
                _ => unit,
            });
            let unit = unit.and_then(|unit| format!("1 {unit}").parse::<Bytes>().ok());
            words.truncate(words.len() - usize::from(unit.is_some()));
            let is_uncompressed = match words.concat().as_str() {
                "inputsize" => false,
                "input" if unit.is_some() => false,
                "uncompressedsize" | "uncompressedinputsize" => true,
                _ => return None,
            };
            Some(Self { column, unit: unit.map_or(1.0, |unit| unit.0 as f64), is_uncompressed })
        })
    }

    fn read(&self, table: &Table, row: &Row) -> Result<Option<f64>> {
        table.read(row, self.column, |cell| match Point::parse_value(cell) {
            Ok(size) if size >= 0.0 => Ok((size * self.unit).min(u64::MAX as f64)),
            _ => cell.parse().map(|Bytes(size)| size as f64),
        })
    }

    /// A job with nothing but the size in `row`.
    pub(in crate::import) fn job(of: Option<&Self>, table: &Table, row: &Row) -> Result<Job> {
        let Some(column) = of else { return Ok(Job::default()) };
        let (input_size, is_uncompressed) = (column.read(table, row)?, column.is_uncompressed);
        Ok(Job { input_size, is_uncompressed, ..Job::default() })
    }
}

/// The kill that a failed job's `cell` under `heading` tells of.
fn kill(heading: &str, cell: &str) -> Option<Ending> {
    [cell, heading].into_iter().find_map(|word| match key(word).as_str() {
        "oom" | "outofmemory" | "137" => Some(Ending::OutOfMemory),
        "timeout" | "timedout" | "124" | "140" => Some(Ending::OutOfTime),
        _ => None,
    })
}

pub(crate) fn jobs(mut table: Table, reader: &mut JobReader) -> Result<()> {
    let (name, size) = (step_column(&table)?, InputSize::of(&table));
    let [asked_seconds, asked_bytes, asked_cores, cpu] =
        [&["requestedseconds"][..], &["requestedbytes"], &["cores", "cpus"], &["cpuseconds"]]
            .map(|keys| table.column(keys));
    let taken =
        [Some(name), size.as_ref().map(|s| s.column), asked_seconds, asked_bytes, asked_cores, cpu];
    let (mut open, mut outcomes) = (Vec::new(), Vec::new());
    for column in (0..table.headings.len()).filter(|column| !taken.contains(&Some(*column))) {
        match Outcome::of(&table, column)? {
            Some(outcome) => outcomes.push((column, outcome)),
            None => open.push(column),
        }
    }
    let mut remarks = Vec::new();
    let quantities = measurements::quantities(&mut table, &mut open, &mut remarks)?;
    let unused = open.iter().map(|column| &table.headings[*column]).filter(|h| !h.is_empty());
    remarks.extend(unused.map(|heading| format!("column `{heading}` is not used")));
    remarks.iter().for_each(|remark| reader.remark(remark));
    for row in table.rows() {
        let (mut sample, mut ending) = (Sample::default(), Ending::Finished);
        for (column, quantity) in &quantities {
            table.read(&row, *column, |cell| quantity.store(cell, &mut sample))?;
        }
        for (column, outcome) in &outcomes {
            if !outcome.succeeded(&table, &row)? {
                let told = kill(&table.headings[*column], row.text(*column).unwrap_or_default());
                let known = Some(ending).filter(|ending| *ending != Ending::Finished);
                ending = told.or(known).unwrap_or(Ending::Failed);
            }
        }
        let is_timed = |(column, quantity): &(usize, Quantity)| {
            quantity.is_wall() && row.filled(*column).is_some()
        };
        let seconds = sample.seconds().or(quantities.iter().any(is_timed).then_some(0.0));
        let time = |column| Ok::<_, Error>(table.parse(&row, column)?.map(|Seconds(time)| time));
        let job = Job {
            ending,
            seconds,
            peak_bytes: sample.peak.map(|peak| peak.0 as f64),
            busy_cores: time(cpu)?.zip(positive(seconds)).map(|(cpu, seconds)| cpu / seconds),
            asked_seconds: positive(time(asked_seconds)?),
            asked_bytes: positive(table.size(&row, asked_bytes)?.map(|bytes| bytes.0 as f64)),
            asked_cores: cores(table.number(&row, asked_cores)?),
            ..InputSize::job(size.as_ref(), &table, &row)?
        };
        reader.add(step(&row, name)?, job)?;
    }
    Ok(())
}

/// The step and the input's size in each row of a table of coming tasks.
pub fn coming_tasks(text: &str) -> Result<Vec<(String, Option<f64>)>> {
    let score = |headings: &[String]| {
        [&STEP[..], &["inputsize"]].iter().filter(|keys| has_any(headings, keys)).count()
    };
    let empty = || Error::new("the table is empty", "head it `step,input_size`").at_line(1);
    let table = Table::of_text(text, score)?.ok_or_else(empty)?;
    let (name, size) = (step_column(&table)?, InputSize::of(&table));
    let keys: Vec<String> = table.headings.iter().map(|heading| key(heading)).collect();
    let is_near =
        |key: &String| key.ends_with("size") || strsim::osa_distance(key, "inputsize") < 3;
    if let Some(near) = keys.iter().position(is_near).filter(|_| size.is_none()) {
        let cause = format!("unknown column `{}`", table.headings[near]);
        return Err(Error::new(cause, "did you mean `input_size`?").at_line(table.line));
    }
    let task = |row: Row| {
        Ok((step(&row, name)?.to_owned(), InputSize::job(size.as_ref(), &table, &row)?.input_size))
    };
    table.rows().map(task).collect()
}
