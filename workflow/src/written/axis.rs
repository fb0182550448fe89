//! One dimension of a sweep: a list of values, the files that match a pattern, or a sheet's rows.

use std::collections::HashMap;

use ecost_units::{Error, Result};

use super::WrittenTask;
use crate::Sheet;
use crate::command::stands_in;
use crate::paths::{Pattern, as_operand};

/// Rows, each with a value for every name.
pub(super) struct Axis {
    pub(super) names: Vec<String>,
    /// Row after row.
    pub(super) cells: Vec<String>,
    pub(super) rows: usize,
    pub(super) origin: Origin,
}

pub(super) enum Origin {
    List,
    Files,
    /// With what tells each row from the others in an id.
    Sheet(Sheet, Vec<String>),
}

impl Axis {
    pub(super) fn of_list(name: &str, values: Vec<String>) -> Self {
        Self { names: vec![name.into()], rows: values.len(), cells: values, origin: Origin::List }
    }

    pub(super) fn of_files(name: &str, pattern: &Pattern, paths: &[String]) -> Result<Self> {
        if let Some(path) = paths.iter().find(|path| path.contains('\n')) {
            return Err(Error::new(format!("the name {path:?} holds a line break"), "rename it"));
        }
        let row = |path: &String| {
            let last = path.rsplit('/').next().unwrap_or(path);
            [as_operand(path), last.into(), pattern.stem(path).into()]
        };
        Ok(Self {
            names: vec![name.into(), format!("{name}.name"), format!("{name}.stem")],
            cells: paths.iter().flat_map(row).collect(),
            rows: paths.len(),
            origin: Origin::Files,
        })
    }

    /// The columns of `sheet` that are among the `used` names. If `task` has a member for each row,
    /// those must differ.
    pub(super) fn of_sheet(
        sheet: Sheet,
        used: &[&str],
        task: &WrittenTask,
        makes_members: bool,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        for name in used {
            match Sheet::columns(&sheet.headings, name)[..] {
                [] => {}
                [column] => columns.push((name.to_string(), column)),
                _ => {
                    let error = Error::new(format!("two columns are `{name}`"), "rename one");
                    return Err(sheet.blame(sheet.line, error));
                }
            }
        }
        if sheet.rows.is_empty() {
            let error = Error::new("the sheet has no rows", "add one under the headings");
            return Err(sheet.blame(sheet.line, error));
        }
        let standing = |texts: &[&String]| -> Vec<(String, usize)> {
            let stands = |name: &str| texts.iter().any(|text| stands_in(name, text));
            columns.iter().filter(|(name, _)| stands(name)).cloned().collect()
        };
        let needed = standing(&Vec::from_iter(task.paths().chain([&task.name])));
        check_cells(&sheet, &columns, &needed)?;
        let keys = [standing(&[&task.name]), standing(&Vec::from_iter(&task.outputs))];
        let labels = match makes_members {
            true => labels(&sheet, keys.into_iter().find(|keys| !keys.is_empty()))?,
            false => Vec::new(),
        };
        let rows = sheet.rows.iter();
        Ok(Self {
            names: columns.iter().map(|(name, _)| name.clone()).collect(),
            cells: rows
                .flat_map(|(_, row)| columns.iter().map(|(_, at)| row[*at].clone()))
                .collect(),
            rows: sheet.rows.len(),
            origin: Origin::Sheet(sheet, labels),
        })
    }

    pub(super) fn value(&self, row: usize, wanted: &str) -> Option<&str> {
        let column = self.names.iter().position(|name| name == wanted)?;
        Some(&self.cells[row * self.names.len() + column])
    }

    pub(super) fn stands_in(&self, text: &str) -> bool {
        self.names.iter().any(|name| stands_in(name, text))
    }

    /// A row as an id shows it.
    pub(super) fn label(&self, row: usize) -> String {
        match &self.origin {
            Origin::Sheet(_, labels) => labels[row].clone(),
            _ => format!("{}={}", self.names[0], self.cells[row * self.names.len()]),
        }
    }

    /// Whether its rows come from a sheet or a folder.
    pub(super) fn is_read(&self) -> bool {
        !matches!(self.origin, Origin::List)
    }

    /// The file of a row, if the rows are files.
    pub(super) fn file(&self, row: usize) -> Option<&String> {
        matches!(self.origin, Origin::Files).then(|| &self.cells[row * self.names.len()])
    }

    /// The names that it fills, or could.
    pub(super) fn offered(&self) -> Vec<String> {
        match &self.origin {
            Origin::Sheet(sheet, _) => {
                sheet.headings.iter().map(|h| Sheet::placeholder(h)).collect()
            }
            _ => self.names.clone(),
        }
    }

    /// An error about a row, with the row's line if it is in a sheet.
    pub(super) fn blame(&self, row: usize, error: Error) -> Error {
        match &self.origin {
            Origin::Sheet(sheet, _) => {
                error.context(format_args!("line {} of {}", sheet.rows[row].0, sheet.file))
            }
            _ => error,
        }
    }
}

/// Refuses a cell that is `used` and spans lines, or that is `needed` and empty.
fn check_cells(sheet: &Sheet, used: &[(String, usize)], needed: &[(String, usize)]) -> Result<()> {
    for (line, row) in &sheet.rows {
        let fault = |name: &str, what: &str, remedy: &str| {
            Err(sheet.blame(*line, Error::new(format!("the cell of `{name}` {what}"), remedy)))
        };
        if let Some((name, _)) = used.iter().find(|(_, at)| row[*at].contains(['\n', '\0'])) {
            return fault(name, "holds a line break or a NUL", "write it as one line of text");
        }
        if let Some((name, _)) = needed.iter().find(|(_, at)| row[*at].is_empty()) {
            return fault(
                name,
                "is empty, but names a file or a task",
                "fill it in, or remove the row",
            );
        }
    }
    Ok(())
}

/// Names each row by its own cells, so that other rows may come and go: by the `keys`, or else by
/// the first column, and by all where that is not enough.
fn labels(sheet: &Sheet, keys: Option<Vec<(String, usize)>>) -> Result<Vec<String>> {
    let headed = sheet.headings.iter().map(|heading| Sheet::placeholder(heading)).zip(0..);
    let all: Vec<(String, usize)> = headed.filter(|(name, _)| !name.is_empty()).collect();
    let label = |row: &[String], keys: &[(String, usize)]| {
        keys.iter().map(|(name, at)| format!("{name}={}", row[*at])).collect::<Vec<_>>().join(",")
    };
    let short = keys.as_deref().unwrap_or(&all[..all.len().min(1)]);
    let mut counts: HashMap<String, usize> = HashMap::new();
    sheet.rows.iter().for_each(|(_, row)| *counts.entry(label(row, short)).or_default() += 1);
    let (mut labels, mut seen) = (Vec::new(), HashMap::new());
    for (line, row) in &sheet.rows {
        let is_enough = keys.is_some() || counts[&label(row, short)] == 1;
        let own = label(row, if is_enough { short } else { &all });
        if let Some(first) = seen.insert(own.clone(), line) {
            let error = Error::new(
                format!("`{own}` is repeated: line {first} has it too"),
                "remove one row, or put a column that tells them apart in the task's name and outputs",
            );
            return Err(sheet.blame(*line, error));
        }
        labels.push(own);
    }
    Ok(labels)
}
