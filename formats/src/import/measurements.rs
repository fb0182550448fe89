//! A table of measurements that someone made by hand or with a script.

use super::gather::is_repeat_counter;
use super::outcomes::Outcome;
use super::quantity::{Measure, PEAK_NAMES, Quantity, WALL_NAMES, is_unit, words};
use super::table::{Row, Table, key};
use super::{Sample, Selection, columns};
use crate::{Bytes, Error, Point, Result};

pub(super) fn knows(headings: &[String], selection: &Selection) -> bool {
    let quantity = |heading: &String| Quantity::of(heading, selection.metric.as_deref());
    let prose = |text: &String| text.split_whitespace().count() > 4 && quantity(text).is_none();
    headings.len() > 1
        && !headings.iter().any(prose)
        && headings.iter().filter_map(quantity).any(|quantity| quantity.is_main())
}

/// An error if `heading` is one slip of the hand from the name of a time or a memory.
fn slip(heading: &str) -> Option<Error> {
    let words = words(heading);
    let stems = [words.concat(), words[..words.len().saturating_sub(1)].concat()];
    let mut names = [WALL_NAMES, PEAK_NAMES].into_iter().flat_map(|names| names.split(' '));
    let meant = names.find(|name| {
        stems.iter().any(|stem| {
            // Short words are too often one letter from another, as `tile` is from `time`.
            let swapped = stem.len() == name.len() && stem.chars().all(|c| name.contains(c));
            let may_be = name.len() > 5 || name.len() > 3 && swapped;
            let mut strange = stem.chars().filter(|c| !name.contains(*c));
            let close = may_be && stem.len().abs_diff(name.len()) <= 1 && strange.nth(1).is_none();
            close && strsim::osa_distance(stem, name) == 1
        })
    })?;
    Some(Error::new(
        format!("unknown column `{heading}`"),
        format!("did you mean `{meant}`? If it is a parameter, name it with --parameter"),
    ))
}

/// The error for a table whose only measurement has a misspelt heading.
pub(super) fn misspelt(text: &str) -> Option<Error> {
    let slipped = |headings: &[String]| headings.iter().find_map(|heading| slip(heading));
    let table = Table::find(text, |headings| slipped(headings).is_some()).ok()??;
    Some(slipped(&table.headings)?.at_line(table.line))
}

/// What each column of a table is for.
struct Reading<'a> {
    table: &'a Table,
    selection: &'a Selection,
    /// The runs that succeeded.
    rows: Vec<&'a Row>,
    /// The columns that have no role yet.
    open: Vec<usize>,
    remarks: &'a mut Vec<String>,
}

impl Reading<'_> {
    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().filter_map(move |row| row.filled(column))
    }

    /// Whether the user chose rows by a text in this column.
    fn is_picked(&self, column: usize) -> bool {
        let only = &self.selection.only;
        self.cells(column).any(|cell| only.iter().any(|label| label.eq_ignore_ascii_case(cell)))
    }

    /// Whether it holds numbers, even such as cannot be read: `1k` is not a label.
    fn is_numeric(&self, column: usize) -> bool {
        let mut cells = self.cells(column).map(|cell| cell.replace(',', "."));
        cells.any(|cell| Point::parse_value(&cell).is_ok() || cell.parse::<Bytes>().is_ok())
    }

    fn drop_failed_runs(&mut self) -> Result<()> {
        for column in self.open.clone() {
            if self.is_picked(column) {
                continue;
            }
            let Some(outcome) = Outcome::of(self.table, column)? else { continue };
            self.open.retain(|open| *open != column);
            let mut failed = Vec::new();
            for row in std::mem::take(&mut self.rows) {
                match outcome.succeeded(self.table, row)? {
                    true => self.rows.push(row),
                    false => failed.push(row.line),
                }
            }
            let which = match failed[..] {
                [] => continue,
                [line] => format!("the run on line {line}"),
                [first, ..] => format!("{} runs, the first on line {first}", failed.len()),
            };
            let heading = &self.table.headings[column];
            self.remarks.push(format!("left out as failed, by column `{heading}`: {which}"));
        }
        Ok(())
    }

    /// Takes the columns that hold measurements, and gives those that are used.
    fn quantities(&mut self) -> Result<Vec<(usize, Quantity)>> {
        let headings = &self.table.headings;
        let of = |&column: &usize| {
            let quantity = Quantity::of(&headings[column], self.selection.metric.as_deref())?;
            // A `user` or a `system` may be a name.
            let named = matches!(quantity.measure, Measure::User | Measure::System)
                && self.cells(column).any(|cell| cell.starts_with(char::is_alphabetic));
            Some((column, quantity)).filter(|_| !named)
        };
        let mut found: Vec<_> = self.open.iter().filter_map(of).collect();
        let is_time = |(_, found): &(usize, Quantity)| found.measure == Measure::Wall;
        let has_sizes = !self.selection.parameters.is_empty() || found.len() < self.open.len();
        let best = Quantity::best(found.clone());
        let time = best.iter().find(|found| is_time(found)).map(|(column, _)| *column);
        found.retain(|(column, found)| !found.is_bare_unit() || has_sizes && Some(*column) == time);
        self.open.retain(|open| found.iter().all(|(column, _)| column != open));
        let mut used = Quantity::best(found.clone());
        used.retain(|(_, quantity)| quantity.measure != Measure::Other);
        for (column, quantity) in used.iter().filter(|(_, quantity)| quantity.is_main()) {
            self.check_minutes(*column)?;
            let rivals = found.iter().filter(|(c, q)| c != column && q.measure == quantity.measure);
            let rivals: Vec<&str> = rivals.map(|(rival, _)| headings[*rival].as_str()).collect();
            if !rivals.is_empty() && self.selection.metric.is_none() {
                let (name, rivals) = (&headings[*column], rivals.join("`, `"));
                self.remarks.push(format!("column `{name}` is used, and not `{rivals}`"));
            }
        }
        Ok(used)
    }

    /// Beside `time_max`, `time_min` is hardly in minutes.
    fn check_minutes(&self, column: usize) -> Result<()> {
        let heading = &self.table.headings[column];
        let greatest = key(heading).strip_suffix("min").map(|stem| format!("{stem}max"));
        if greatest.is_none_or(|greatest| self.table.column(&[&greatest]).is_none()) {
            return Ok(());
        }
        let cause = format!("`{heading}` may be a time in minutes, or the least of several");
        Err(Error::new(cause, "head it `seconds` or `minutes`").at_line(self.table.line))
    }

    /// Takes the rest: the columns that hold parameters, and those that hold labels.
    fn parameters_and_labels(&mut self, timed: bool) -> Result<(Vec<usize>, Vec<usize>)> {
        let (mut numeric, mut labels) = (Vec::new(), Vec::new());
        let guessing = self.selection.parameters.is_empty();
        for &column in &self.open {
            if let Some(error) = slip(&self.table.headings[column]).filter(|_| guessing) {
                return Err(error.at_line(self.table.line));
            }
            if self.is_picked(column) || guessing && !self.is_numeric(column) {
                labels.push(column);
            } else if guessing {
                numeric.push(column);
            }
        }
        Ok((columns::parameters(self.table, &self.rows, numeric, timed, self.remarks)?, labels))
    }
}

pub(super) fn read(
    table: &Table,
    selection: &Selection,
    remarks: &mut Vec<String>,
) -> Result<Vec<Sample>> {
    selection.metric.as_deref().map(|metric| table.named(metric)).transpose()?;
    let is_open = |column: &usize| {
        let heading = &table.headings[*column];
        let asked = selection.parameters.iter().any(|name| key(name) == key(heading));
        !(asked || heading.is_empty() || is_repeat_counter(heading))
    };
    let is_units = |column: &usize| {
        let names = words(&table.headings[*column]);
        names.last().is_some_and(|last| last == "unit" || last == "units")
            && table.rows.iter().filter_map(|row| row.filled(*column)).any(is_unit)
    };
    let (units, open): (Vec<_>, _) = (0..table.headings.len()).filter(is_open).partition(is_units);
    let mut reading =
        Reading { table, selection, rows: table.rows.iter().collect(), open, remarks };
    reading.drop_failed_runs()?;
    let quantities = reading.quantities()?;
    let timed = quantities.iter().any(|(_, quantity)| quantity.measure == Measure::Wall);
    let (parameters, labels) = reading.parameters_and_labels(timed)?;
    let command = table.column(&["command"]);
    let sample = |row: &Row| {
        let mut sample = Sample::of_row(table, row, selection)?;
        for &column in &parameters {
            // hyperfine puts this before the name of each parameter.
            let name = table.headings[column].trim_start_matches("parameter_");
            sample.at.push((name.to_owned(), table.parameter(row, column)?));
        }
        let label = |&column: &usize| match row.text(column)? {
            // A command holds the sizes too, which do not make it another program.
            text if Some(column) == command => Some(text.replace(|c: char| c.is_ascii_digit(), "")),
            text => Some(text.to_owned()),
        };
        sample.labels = labels.iter().filter_map(label).collect();
        let mut named = units.iter().filter_map(|column| row.filled(*column));
        if let Some(unknown) = named.find(|unit| !is_unit(unit)) {
            let cause = format!("unknown unit `{}`", unknown.escape_debug());
            return Err(Error::new(cause, "write s, min, h, MiB or the like").at_line(row.line));
        }
        for (column, quantity) in &quantities {
            let own = units.iter().find_map(|units| quantity.in_unit(row.filled(*units)?));
            let quantity = own.as_ref().unwrap_or(quantity);
            table.read(row, *column, |cell| quantity.store(cell, &mut sample))?;
        }
        Ok(sample)
    };
    let samples: Vec<Sample> = reading.rows.into_iter().map(sample).collect::<Result<_>>()?;
    if selection.only.is_empty() && samples.iter().any(|s| s.labels != samples[0].labels) {
        let names: Vec<&str> = labels.iter().map(|label| table.headings[*label].as_str()).collect();
        remarks.push(format!(
            "the text in column `{}` is taken to name the program",
            names.join("`, `")
        ));
    }
    Ok(samples)
}
