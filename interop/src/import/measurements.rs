//! A table of measurements that someone made by hand or with a script.

use ecost_units::{Error, Point, Result};

use super::cells::key;
use super::outcomes::{Outcome, left_out};
use super::quantity::{Measure, PEAK_NAMES, Quantity, WALL_NAMES, is_unit, words};
use super::roles::{Roles, is_picked, open_columns};
use super::table::Table;
use super::{Selection, Sink};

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
    table: &'a mut Table,
    selection: &'a Selection,
    /// The columns that have no role yet.
    open: Vec<usize>,
    remarks: &'a mut Vec<String>,
}

impl Reading<'_> {
    fn drop_failed_runs(&mut self) -> Result<()> {
        let mut outcomes = Vec::new();
        for &column in self.open.iter().filter(|c| !is_picked(self.table, **c, self.selection)) {
            outcomes.extend(Outcome::of(self.table, column)?.map(|outcome| (column, outcome)));
        }
        for (column, outcome) in outcomes {
            self.open.retain(|open| *open != column);
            let mut failed = Vec::new();
            self.table.retain(|table, row| {
                let succeeded = outcome.succeeded(table, row)?;
                failed.extend((!succeeded).then_some(row.line));
                Ok(succeeded)
            })?;
            let why = format!("by column `{}`", self.table.headings[column]);
            self.remarks.extend(left_out(&failed, &why));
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
                && self.table.cells(column).any(|cell| cell.starts_with(char::is_alphabetic));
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
            self.check_realtime(*column)?;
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

    /// Nextflow's `realtime` is in whole milliseconds, and other people's in seconds.
    fn check_realtime(&self, column: usize) -> Result<()> {
        let is_whole = |cell| Point::parse_value(cell).is_ok_and(|value| value.fract() == 0.0);
        let has_units = self.table.column(&["unit", "units", "timeunit"]).is_some();
        let heading = &self.table.headings[column];
        let is_realtime = heading.eq_ignore_ascii_case("realtime");
        if has_units || !is_realtime || !self.table.cells(column).all(is_whole) {
            return Ok(());
        }
        let cause = format!("`{heading}` may be in seconds, or in milliseconds as Nextflow's is");
        Err(Error::new(cause, "head it `realtime_s` or `realtime_ms`").at_line(self.table.line))
    }
}

/// Takes the times and peaks out of the `open` columns of a table that needs no parameters.
pub(super) fn quantities(
    table: &mut Table,
    open: &mut Vec<usize>,
    remarks: &mut Vec<String>,
) -> Result<Vec<(usize, Quantity)>> {
    // With parameters named, a bare `minutes` is the run time and not a size.
    let selection = &Selection { parameters: vec![String::new()], ..Selection::default() };
    let mut reading = Reading { table, selection, open: std::mem::take(open), remarks };
    let found = reading.quantities()?;
    *open = reading.open;
    match open.iter().find_map(|column| slip(&table.headings[*column])) {
        Some(error) => Err(error.at_line(table.line)),
        None => Ok(found),
    }
}

pub(super) fn read(
    mut table: Table,
    selection: &Selection,
    remarks: &mut Vec<String>,
    sink: Sink,
) -> Result<()> {
    selection.metric.as_deref().map(|metric| table.named(metric)).transpose()?;
    let is_units = |column: &usize| {
        let names = words(&table.headings[*column]);
        names.last().is_some_and(|last| last == "unit" || last == "units")
            && table.cells(*column).any(is_unit)
    };
    let (units, open): (Vec<_>, _) =
        open_columns(&table, selection).into_iter().partition(is_units);
    let mut reading = Reading { table: &mut table, selection, open, remarks };
    reading.drop_failed_runs()?;
    let (quantities, open) = (reading.quantities()?, reading.open);
    let slipped = open.iter().find_map(|column| slip(&table.headings[*column]));
    if let Some(error) = slipped.filter(|_| selection.parameters.is_empty()) {
        return Err(error.at_line(table.line));
    }
    let timed = quantities.iter().any(|(_, quantity)| quantity.measure == Measure::Wall);
    let roles = Roles::new(&table, &open, timed, selection, |_| true, remarks)?;
    let (mut first_labels, mut is_mixed) = (None, false);
    for row in table.rows() {
        let mut sample = roles.sample(&row)?;
        let mut named = units.iter().filter_map(|column| row.filled(*column));
        if let Some(unknown) = named.find(|unit| !is_unit(unit)) {
            let cause = format!("unknown unit `{}`", unknown.escape_debug());
            return Err(Error::new(cause, "write s, min, h, MiB or the like").at_line(row.line));
        }
        for (column, quantity) in &quantities {
            let own = units.iter().find_map(|units| quantity.in_unit(row.filled(*units)?));
            let quantity = own.as_ref().unwrap_or(quantity);
            table.read(&row, *column, |cell| quantity.store(cell, &mut sample))?;
        }
        is_mixed |= *first_labels.get_or_insert_with(|| sample.labels.clone()) != sample.labels;
        sink(sample)?;
    }
    if selection.only.is_empty() && is_mixed {
        let names: Vec<&str> = roles.labels.iter().map(|l| table.headings[*l].as_str()).collect();
        let names = names.join("`, `");
        remarks.push(format!("the text in column `{names}` is taken to name the program"));
    }
    Ok(())
}
