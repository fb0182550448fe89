//! Tables as people and programs save them: any separator, letter case, title lines or empty rows.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use csv::StringRecord;

use crate::{Bytes, Error, Point, Result, text};

/// The headings are looked for in this many lines that are not empty.
const MOST_TITLE_LINES: usize = 200;
const MOST_COLUMNS: usize = 1000;
const MOST_ROWS: usize = 5_000_000;

/// Headings, and the rows under them.
pub(crate) struct Table {
    /// The headings as they were written.
    pub(crate) headings: Vec<String>,
    /// The line that holds the headings.
    pub(crate) line: usize,
    pub(crate) rows: Vec<Row>,
    decimal_comma: bool,
    fixed_width: bool,
}

pub(crate) struct Row {
    pub(crate) line: usize,
    cells: StringRecord,
}

impl Row {
    /// The text in a column, unless there is no such column or the cell is empty.
    pub(crate) fn text(&self, column: impl Into<Option<usize>>) -> Option<&str> {
        self.cells.get(column.into()?).map(str::trim).filter(|cell| !cell.is_empty())
    }

    /// The same, unless the cell says that it has no value.
    pub(crate) fn filled(&self, column: usize) -> Option<&str> {
        let missing = |cell: &&str| {
            ["-", "na", "n/a", "nan", "null"].iter().any(|m| cell.eq_ignore_ascii_case(m))
        };
        self.text(column).filter(|cell| !missing(cell))
    }
}

/// A heading without its case, spaces and punctuation: `Max RSS` and `max_rss` are `maxrss`.
pub(crate) fn key(heading: &str) -> String {
    heading.to_lowercase().chars().filter(|c| c.is_alphanumeric() || *c == '%').collect()
}

/// Whether `headings` has each of `keys`.
pub(crate) fn has_all(headings: &[String], keys: &[&str]) -> bool {
    keys.iter().all(|wanted| headings.iter().any(|heading| key(heading) == *wanted))
}

/// A number, or a size. A bare `k` or `M` is refused: in a count it may be a power of 1000.
fn parameter_value(cell: &str) -> Result<f64> {
    Point::parse_value(cell).or_else(|error| {
        let size = cell.parse::<Bytes>().ok().filter(|_| cell.ends_with(['b', 'B']));
        size.map(|size| size.0 as f64).ok_or(error)
    })
}

/// How a line falls into cells.
enum Layout {
    Separated {
        by: u8,
        quoted: bool,
    },
    Spaces,
    /// The characters above each run of dashes in a ruler, as plain `sacct` prints.
    Fixed(Vec<Range<usize>>),
}

impl Layout {
    /// The layout that `line` suggests, given the line after it.
    fn of(line: &str, next: &str) -> Self {
        if next.contains("--") && next.chars().all(|c| "- ".contains(c)) {
            let starts = next.match_indices(" -").map(|(at, _)| at + 1);
            let edges: Vec<usize> = [0].into_iter().chain(starts).chain([usize::MAX]).collect();
            return Self::Fixed(edges.windows(2).map(|pair| pair[0]..pair[1]).collect());
        }
        let count = |by: &u8| line.bytes().filter(|byte| byte == by).count();
        match b",;|\t".iter().copied().max_by_key(count).filter(|by| count(by) > 0) {
            // `sacct -P` does not quote, so a job's name may start with a quotation mark.
            Some(by) => Self::Separated { by, quoted: by != b'|' || line.contains('"') },
            None => Self::Spaces,
        }
    }

    fn headings(&self, line: &str) -> Result<Vec<String>> {
        let cells = match self {
            // Setting up a CSV reader costs far more than reading one line.
            Self::Separated { by, .. } if !line.contains('"') => {
                line.split(char::from(*by)).collect()
            }
            _ => self.rows(line, 1).pop().map(|row| row.cells).unwrap_or_default(),
        };
        if cells.len() > MOST_COLUMNS {
            let cause = format!("the line has more than the limit of {MOST_COLUMNS} columns");
            return Err(Error::new(cause, "keep only the columns needed"));
        }
        let mut headings: Vec<String> = cells.iter().map(|cell| cell.trim().into()).collect();
        headings.truncate(headings.iter().rposition(|h| !h.is_empty()).map_or(0, |at| at + 1));
        Ok(headings)
    }

    /// The rows of `text`, which starts at line `first`.
    fn rows(&self, text: &str, first: usize) -> Vec<Row> {
        let by_line = |split: &dyn Fn(&str) -> StringRecord| {
            text.lines().zip(first..).map(|(text, line)| Row { line, cells: split(text) }).collect()
        };
        match self {
            Self::Separated { by, quoted } => separated_rows(text, first, *by, *quoted),
            Self::Spaces => by_line(&|line| line.split_whitespace().collect()),
            Self::Fixed(columns) => by_line(&|line| {
                let mut rest = line.chars();
                let cell = |span: &Range<usize>| rest.by_ref().take(span.len()).collect::<String>();
                columns.iter().map(cell).take_while(|cell| !cell.is_empty()).collect()
            }),
        }
    }
}

fn separated_rows(text: &str, first: usize, by: u8, quoted: bool) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(by).quoting(quoted).has_headers(false).flexible(true);
    // Text that is split at ASCII characters stays text, so no record fails.
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let numbered = |cells: StringRecord| {
        let (byte, line) = cells.position().map_or((0, 1), |at| (at.byte(), at.line()));
        let empty_lines = text.as_bytes()[byte as usize..].iter().take_while(|b| **b == b'\n');
        Row { line: first + line as usize - 1 + empty_lines.count(), cells }
    };
    records.map(numbered).collect()
}

impl Table {
    /// Reads the table under the headings that satisfy `wanted`, if there are such.
    pub(crate) fn find(text: &str, wanted: impl Fn(&[String]) -> bool) -> Result<Option<Self>> {
        let mut rest = text;
        let lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
            rest = &rest[line.len()..];
            (line, number, rest)
        });
        let filled = lines.filter(|(line, ..)| line.chars().any(char::is_alphanumeric));
        let mut found = None;
        for (line, number, rest) in filled.take(MOST_TITLE_LINES) {
            let next = rest.lines().find(|line| !line.trim().is_empty()).unwrap_or("");
            let layout = Layout::of(line, next);
            let headings = layout.headings(line).map_err(|error| error.at_line(number))?;
            // A title such as `Run time, March` can pass for headings, until better ones follow.
            let is_data = headings.iter().any(|cell| cell.starts_with(char::is_numeric));
            if found.is_some() && is_data {
                break;
            }
            let words_match = next.split_whitespace().count() == headings.len()
                && next.contains(|c: char| c.is_ascii_digit());
            if wanted(&headings) && (words_match || !matches!(layout, Layout::Spaces)) {
                found = Some((headings, number, layout, rest));
            }
        }
        found
            .map(|(headings, line, layout, body)| Self::new(headings, line, &layout, body))
            .transpose()
    }

    fn new(headings: Vec<String>, line: usize, layout: &Layout, body: &str) -> Result<Self> {
        if body.lines().nth(MOST_ROWS).is_some() {
            let cause = format!("the table has more than the limit of {MOST_ROWS} rows");
            return Err(Error::new(cause, "keep only the recent ones"));
        }
        let mut rows = layout.rows(body, line + 1);
        rows.retain(|row| {
            let cells = || row.cells.iter().map(str::trim);
            let blank = cells().all(|cell| cell.chars().all(|c| c == '-'));
            let headings_again = cells().take(headings.len()).eq(&headings);
            let comment =
                row.cells.len() < headings.len() && row.cells.as_slice().starts_with(['#', '`']);
            !(blank || headings_again || comment)
        });
        let fixed_width = matches!(layout, Layout::Fixed(_));
        for row in &rows {
            let short = row.cells.len() < headings.len() && !fixed_width;
            if short || row.cells.iter().skip(headings.len()).any(|cell| !cell.trim().is_empty()) {
                let (cells, wanted) = (row.cells.len(), headings.len());
                return Err(Error::new(
                    format!("the row has {cells} cells, but line {line} has {wanted} headings"),
                    "complete the row, and quote any cell that holds the separator",
                )
                .at_line(row.line));
            }
        }
        let decimal_comma = rows.iter().flat_map(|row| &row.cells).any(has_decimal_comma);
        Ok(Self { headings, line, rows, decimal_comma, fixed_width })
    }

    /// The column under the first of `keys` that is there.
    pub(crate) fn column(&self, keys: &[&str]) -> Option<usize> {
        keys.iter().find_map(|wanted| self.headings.iter().position(|h| key(h) == *wanted))
    }

    /// The rows whose `state` is one of the `good` words. It must be that or one of the `bad`.
    pub(crate) fn rows_in_state(
        &self,
        state: Option<usize>,
        good: &[&str],
        bad: &[&str],
    ) -> Result<Vec<&Row>> {
        let is_good = |cell: &str| {
            let word = cell.split(' ').next().unwrap_or(cell).to_ascii_uppercase();
            let mut known = good.iter().chain(bad);
            let cut = word.strip_suffix('+').filter(|_| self.fixed_width);
            match known
                .find(|known| **known == word || cut.is_some_and(|cut| known.starts_with(cut)))
            {
                Some(known) => Ok(good.contains(known)),
                None => Err(text::unknown("state", cell, good.iter().chain(bad).copied())),
            }
        };
        let mut kept = Vec::new();
        for row in &self.rows {
            if self.read(row, state, is_good)?.unwrap_or(state.is_none()) {
                kept.push(row);
            }
        }
        Ok(kept)
    }

    /// Whether `cell` ends as one does that was too wide for its column.
    pub(crate) fn may_be_cut(&self, cell: &str) -> bool {
        self.fixed_width && cell.ends_with('+')
    }

    /// The column that the user calls `name`.
    pub(crate) fn named(&self, name: &str) -> Result<usize> {
        let exact = self.headings.iter().position(|heading| heading == name);
        exact.or_else(|| self.column(&[&key(name)])).ok_or_else(|| {
            text::unknown("column", name, self.headings.iter().map(String::as_str))
                .at_line(self.line)
        })
    }

    /// A cell that must hold a number, or a size such as `16 GiB`.
    pub(crate) fn parameter(&self, row: &Row, column: usize) -> Result<f64> {
        self.read(row, column, parameter_value)?.ok_or_else(|| {
            let cause = format!("the parameter `{}` has no value", self.headings[column]);
            Error::new(cause, "fill it in, or name the parameters with --parameter")
                .at_line(row.line)
        })
    }

    /// A cell read with `parse`, once a decimal comma has become a point. Errors name the cell.
    pub(crate) fn read<T>(
        &self,
        row: &Row,
        column: impl Into<Option<usize>>,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(column) = column.into() else { return Ok(None) };
        let cell = row.filled(column);
        let value = cell.map(|cell| parse(&self.with_decimal_point(cell)?)).transpose();
        value
            .map_err(|e| e.context(format!("column `{}`", self.headings[column])).at_line(row.line))
    }

    /// A cell that holds a size or a duration.
    pub(crate) fn parse<T: FromStr<Err = Error>>(
        &self,
        row: &Row,
        column: impl Into<Option<usize>>,
    ) -> Result<Option<T>> {
        self.read(row, column, str::parse)
    }

    /// A cell that holds a count. Slurm prints large ones like sizes: `2K` is 2048.
    pub(crate) fn count(&self, row: &Row, column: Option<usize>) -> Result<Option<u64>> {
        self.read(row, column, |cell| {
            cell.parse().map(|Bytes(count)| count).map_err(|_| {
                Error::new(format!("`{cell}` is not a count"), "write a whole number, such as 16")
            })
        })
    }

    /// A cell that holds a plain number.
    pub(crate) fn number(
        &self,
        row: &Row,
        column: impl Into<Option<usize>>,
    ) -> Result<Option<f64>> {
        self.read(row, column, Point::parse_value)
    }

    fn with_decimal_point<'a>(&self, cell: &'a str) -> Result<Cow<'a, str>> {
        let grouping = if self.decimal_comma { '.' } else { ',' };
        if digits_around(cell, grouping).is_some_and(|(whole, part)| may_be_grouped(whole, part)) {
            return Err(Error::new(
                format!("the `{grouping}` in `{cell}` may mark decimals or thousands"),
                "write numbers with a decimal point, and without thousands separators",
            ));
        }
        Ok(if self.decimal_comma { cell.replace(',', ".").into() } else { cell.into() })
    }
}

/// The digits before and after `mark` in a cell that starts with a number.
fn digits_around(cell: &str, mark: char) -> Option<(&str, &str)> {
    let (whole, rest) = cell.trim().split_once(mark)?;
    let part = &rest[..rest.bytes().take_while(u8::is_ascii_digit).count()];
    let is_number = !whole.is_empty() && whole.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && !part.is_empty() && !rest.contains(',') || is_number && part.len() == 3)
        .then_some((whole, part))
}

fn may_be_grouped(whole: &str, part: &str) -> bool {
    part.len() == 3 && whole.len() <= 3 && !whole.starts_with('0')
}

fn has_decimal_comma(cell: &str) -> bool {
    digits_around(cell, ',').is_some_and(|(whole, part)| !may_be_grouped(whole, part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str) -> Result<Vec<(usize, Option<f64>)>> {
        let table = Table::find(text, |h| h.iter().any(|h| key(h) == "time"))?.unwrap();
        let column = table.column(&["time"]);
        table.rows.iter().map(|row| Ok((row.line, table.number(row, column)?))).collect()
    }

    #[test]
    fn every_layout_gives_the_same_cells_and_their_lines() {
        for text in [
            "Time for each n\nn,time\n\n1,1.5\n",
            "Results,time\nn,time\n\n1,1.5\n",
            "sep=;\nN;TIME;\n;;\n1;1,5;\n",
            "\n\"n\"\t\"Time\"\n# first try\n\"1\"\t\"1.5\"",
            "\nn|time|\nn|time|\n\"1|1.5|\n",
            "```csv\nn,time\n\n1,1.5\n```\n",
            "\n\nn   time\n1   1.5\n",
            "\n    n  Time \n----- ----- \n        1.5 \n",
        ] {
            assert_eq!(numbers(text), Ok(vec![(4, Some(1.5))]), "{text}");
        }
    }

    #[test]
    fn too_many_rows_are_refused_before_they_are_read() {
        let text = format!("n,time\n{}", "1,2\n".repeat(MOST_ROWS + 1));
        assert!(numbers(&text).unwrap_err().cause().contains("limit of 5000000 rows"));
    }

    #[test]
    fn a_mark_that_may_group_thousands_is_not_guessed() {
        for text in ["n;time\n1;1,500", "n;time\n1,5;1.500", "n,time\n1,\"1,500,000\""] {
            assert!(numbers(text).unwrap_err().cause().contains("thousands"), "{text}");
        }
        assert_eq!(numbers("n;time\n1;1,500\n2;0,5").unwrap()[0].1, Some(1.5));
        assert_eq!(numbers("n,time\n1,NaN\n2,NULL"), Ok(vec![(2, None), (3, None)]));
        assert_eq!(numbers("n,time\n1,1,5").unwrap_err().line(), Some(2));
    }
}
