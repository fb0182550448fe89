//! The columns that say what was run: its parameters, its labels and its workers.

use ecost_units::{Bytes, Point, Result};

use super::cells::{is_in, key};
use super::names::{as_parameter, is_identifier, is_repeat_counter};
use super::table::{Row, Table};
use super::workers::Count;
use super::{Sample, Selection, columns};

/// Which columns fill a sample, beside its measurements.
pub(super) struct Roles<'a> {
    table: &'a Table,
    parameters: Vec<(String, usize)>,
    pub(super) labels: Vec<usize>,
    counts: Vec<(Count, usize)>,
    command: Option<usize>,
}

/// Whether the user chose rows by a text in this column.
pub(super) fn is_picked(table: &Table, column: usize, selection: &Selection) -> bool {
    let has = |label: &String| table.cells(column).any(|cell| label.eq_ignore_ascii_case(cell));
    selection.only.iter().any(has)
}

/// Whether it holds numbers, even such as cannot be read: `1k` is not a label.
fn is_numeric(table: &Table, column: usize) -> bool {
    let is_number =
        |cell: String| Point::parse_value(&cell).is_ok() || cell.parse::<Bytes>().is_ok();
    let mut cells = table.cells(column).filter(|cell| !cell.starts_with(char::is_alphabetic));
    cells.any(|cell| is_number(cell.replace(',', ".")))
}

/// The columns that neither the user nor their name has given a role.
pub(super) fn open_columns(table: &Table, selection: &Selection) -> Vec<usize> {
    let is_open = |column: &usize| {
        let heading = &table.headings[*column];
        let asked = selection.parameters.iter().any(|name| key(name) == key(heading));
        !(asked || heading.is_empty() || is_repeat_counter(heading))
    };
    (0..table.headings.len()).filter(is_open).collect()
}

/// Those of them that people added beside a workflow manager's own `fields`. A sample's name or
/// number makes neither another program nor another size.
pub(super) fn added_columns(table: &Table, fields: &str, selection: &Selection) -> Vec<usize> {
    let mut open = open_columns(table, selection);
    open.retain(|column| {
        let heading = &table.headings[*column];
        let is_known = is_in(fields, &key(heading));
        !is_known && (!is_identifier(heading) || is_picked(table, *column, selection))
    });
    open
}

impl<'a> Roles<'a> {
    /// The columns that the user named, and those of the `open` ones that are parameters or labels.
    /// `timed` says whether the table has a column of run times, and `is_column` whether a named
    /// parameter is to be found in one.
    pub(super) fn new(
        table: &'a Table,
        open: &[usize],
        timed: bool,
        selection: &Selection,
        is_column: impl Fn(&String) -> bool,
        remarks: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut numeric, mut labels) = (Vec::new(), Vec::new());
        let guessing = selection.parameters.is_empty();
        for &column in open {
            if is_picked(table, column, selection) || guessing && !is_numeric(table, column) {
                labels.push(column);
            } else if guessing {
                numeric.push(column);
            }
        }
        let named = selection.parameters.iter().filter(|name| is_column(name));
        let mut parameters = Vec::new();
        for name in named {
            let column = table.named(name)?;
            match table.cells(column).all(|cell| Point::is_meant_as_name(name, cell)) {
                true => labels.push(column),
                false => parameters.push((name.clone(), column)),
            }
        }
        for column in columns::parameters(table, numeric, timed, remarks)? {
            // hyperfine puts this before the name of each parameter.
            let name = table.headings[column].trim_start_matches("parameter_");
            parameters.push((name.to_owned(), column));
        }
        let named = table.headings.iter().map(|heading| Count::named(heading)).zip(0..);
        let named: Vec<_> = named.filter_map(|(count, column)| Some((count?, column))).collect();
        // Beside ranks or cores that are never fewer, `nodes` are not those of a graph.
        let holds_workers = |nodes: usize| {
            let number = |row: &Row, column: usize| table.number(row, column).ok().flatten();
            named.iter().any(|&((count, is_sure), column)| {
                is_sure
                    && matches!(count, Count::Ranks | Count::Cores)
                    && table.rows().all(|row| number(&row, nodes) <= number(&row, column))
            })
        };
        let counts = named.iter().filter_map(|&((count, is_sure), column)| {
            (is_sure || count == Count::Nodes && holds_workers(column)).then_some((count, column))
        });
        let counts = counts.collect();
        Ok(Self { table, parameters, labels, counts, command: table.column(&["command"]) })
    }

    /// The start of a sample for `row`.
    pub(super) fn sample(&self, row: &Row) -> Result<Sample> {
        let mut sample = Sample { line: Some(row.line), ..Sample::default() };
        for (name, column) in &self.parameters {
            sample.at.push((name.clone(), self.table.parameter(row, *column)?));
        }
        for &column in &self.labels {
            sample.labels.extend(row.text(column).map(|text| match Some(column) == self.command {
                // A command holds the sizes too, which do not make it another program.
                true => text.replace(|c: char| c.is_ascii_digit(), ""),
                false => text.to_owned(),
            }));
        }
        for &column in self.labels.iter().filter(|column| Some(**column) != self.command) {
            let heading = self.table.headings[column].trim_start_matches("parameter_");
            let parameter = as_parameter(&heading.to_lowercase());
            let named = row.text(column).map(|text| Point::default().with_text(&parameter, text));
            if let Some(Ok(named)) = named.filter(|_| !parameter.is_empty()) {
                sample.names = sample.names.and(&named.names());
            }
        }
        for &(count, column) in &self.counts {
            if let Ok(Some(value)) = self.table.number(row, column) {
                sample.counts.add(count, value);
            }
        }
        Ok(sample)
    }
}
