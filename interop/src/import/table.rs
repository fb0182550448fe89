//! Tables as people and programs save them: any separator, letter case, title lines or empty rows.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use csv::StringRecord;

pub(crate) use super::cells::Row;
use super::cells::{Cells, key};
use super::unquoted::Unquoted;
use ecost_units::{Bytes, Error, Point, Result, text};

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
    /// Whether `MB` and `GB` are powers of 1024.
    pub(super) has_binary_sizes: bool,
    cells: Cells,
    decimal_comma: bool,
    fixed_width: bool,
}

/// Whether `headings` has each of `keys`.
pub(crate) fn has_all(headings: &[String], keys: &[&str]) -> bool {
    keys.iter().all(|wanted| headings.iter().any(|heading| key(heading) == *wanted))
}

/// Whether `headings` has one of `keys`.
pub(super) fn has_any(headings: &[String], keys: &[&str]) -> bool {
    headings.iter().any(|heading| keys.contains(&key(heading).as_str()))
}

/// Takes the line and the cells of each row.
type Visit<'a> = &'a mut dyn FnMut(usize, &mut [&str]) -> Result<()>;

/// How a line falls into cells.
enum Layout {
    Separated {
        by: u8,
        quoted: bool,
    },
    Unquoted(Unquoted),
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
        let mut cells = Vec::new();
        self.rows(line, 1, &mut |_, found| {
            cells =
                found.iter().take(MOST_COLUMNS + 1).map(|cell| cell.trim().to_owned()).collect();
            Ok(())
        })?;
        if cells.len() > MOST_COLUMNS {
            let cause = format!("the line has more than the limit of {MOST_COLUMNS} columns");
            return Err(Error::new(cause, "keep only the columns needed"));
        }
        cells.truncate(cells.iter().rposition(|h| !h.is_empty()).map_or(0, |at| at + 1));
        Ok(cells)
    }

    /// Visits the rows of `text`, which starts at line `first`.
    fn rows(&self, text: &str, first: usize, visit: Visit) -> Result<()> {
        let mut by_line = |split: &dyn Fn(&str) -> Vec<&str>| {
            text.lines().zip(first..).try_for_each(|(text, line)| visit(line, &mut split(text)))
        };
        match self {
            Self::Separated { by, quoted: true } if text.contains('"') => {
                quoted_rows(text, first, *by, visit)
            }
            // Setting up a CSV reader costs far more than reading one line.
            Self::Separated { by, .. } => by_line(&|line| line.split(char::from(*by)).collect()),
            Self::Spaces => by_line(&|line| line.split_whitespace().collect()),
            Self::Fixed(columns) => by_line(&|mut rest| {
                let mut cells = Vec::new();
                for span in columns {
                    let end = rest.char_indices().nth(span.len()).map_or(rest.len(), |(at, _)| at);
                    cells.extend(Some(&rest[..end]).filter(|cell| !cell.is_empty()));
                    rest = &rest[end..];
                }
                cells
            }),
            Self::Unquoted(columns) => {
                let (mut rest, mut line) = (text, first);
                while !rest.is_empty() {
                    let (mut cells, length) = columns.row(rest);
                    visit(line, &mut cells)?;
                    line += rest[..length].matches('\n').count();
                    rest = &rest[length..];
                }
                Ok(())
            }
        }
    }
}

fn quoted_rows(text: &str, first: usize, by: u8, visit: Visit) -> Result<()> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(by).has_headers(false).flexible(true);
    let (mut reader, mut cells) = (reader.from_reader(text.as_bytes()), StringRecord::new());
    // Text that is split at ASCII characters stays text, so no record fails.
    while reader.read_record(&mut cells).unwrap_or(false) {
        let (byte, line) = cells.position().map_or((0, 1), |at| (at.byte(), at.line()));
        let empty_lines = text.as_bytes()[byte as usize..].iter().take_while(|b| **b == b'\n');
        visit(first + line as usize - 1 + empty_lines.count(), &mut Vec::from_iter(&cells))?;
    }
    Ok(())
}

/// `text` without spaces around its quoted cells, or else the offset of a quotation mark that opens
/// a cell and does not close it.
fn tidy_quotes(text: &str, by: char) -> Result<String, usize> {
    let (mut tidy, mut rest) = (String::with_capacity(text.len()), text);
    while !rest.is_empty() {
        let cell = rest.trim_start_matches(' ');
        if cell.starts_with('"') {
            let mut after = cell;
            let opening = text.len() - cell.len();
            while let Some(inside) = after.strip_prefix('"') {
                after = inside.split_once('"').ok_or(opening)?.1;
            }
            tidy += &cell[..cell.len() - after.len()];
            rest = after.trim_start_matches(' ');
            if !rest.is_empty() && !rest.starts_with([by, '\n']) {
                return Err(opening);
            }
        }
        let end = rest.find([by, '\n']).map_or(rest.len(), |at| at + 1);
        tidy += &rest[..end];
        rest = &rest[end..];
    }
    Ok(tidy)
}

/// The first lines that are not empty, each with its number and the text after it.
fn first_lines(text: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    let mut rest = text;
    let lines = text.split_inclusive('\n').zip(1..).map(move |(line, number)| {
        rest = &rest[line.len()..];
        (line, number, rest)
    });
    lines.filter(|(line, ..)| line.chars().any(char::is_alphanumeric)).take(MOST_TITLE_LINES)
}

impl Table {
    /// Reads a table whose rows may look like headings, under the first line with the best `score`.
    pub(crate) fn of_text(text: &str, score: impl Fn(&[String]) -> usize) -> Result<Option<Self>> {
        let (mut best, mut most) = (None, None);
        for (line, number, body) in first_lines(text) {
            let by_tabs = Layout::Separated { by: b'\t', quoted: true };
            for layout in [Layout::of(line, ""), by_tabs, Layout::Spaces] {
                let headings = layout.headings(line).map_err(|error| error.at_line(number))?;
                let is_separated = !matches!(layout, Layout::Spaces);
                let is_comment = line.starts_with("# ") || line.starts_with("sep=");
                let rank = (score(&headings), is_separated, !is_comment, headings.len() > 1);
                if !headings.is_empty() && Some(rank) > most {
                    (best, most) = (Some((headings, number, layout, body)), Some(rank));
                }
            }
        }
        let Some((headings, line, layout, body)) = best else { return Ok(None) };
        let Layout::Separated { by, quoted: true } = layout else {
            return Self::new(headings, line, &layout, body).map(Some);
        };
        match tidy_quotes(body, by.into()) {
            Ok(tidy) => Self::new(headings, line, &layout, &tidy),
            // Most programs that write tabs quote nothing.
            Err(_) if by == b'\t' => {
                Self::new(headings, line, &Layout::Separated { by, quoted: false }, body)
            }
            Err(at) => Err(Error::new(
                "a quotation mark opens a cell, but none closes it",
                "put the whole cell in quotes, and double each quote in it",
            )
            .at_line(line + text::line_of(body, at))),
        }
        .map(Some)
    }

    /// Reads the table under the headings that satisfy `wanted`, if there are such.
    pub(crate) fn find(text: &str, wanted: impl Fn(&[String]) -> bool) -> Result<Option<Self>> {
        let mut found = None;
        for (line, number, rest) in first_lines(text) {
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
        let Some((headings, line, layout, body)) = found else { return Ok(None) };
        let as_written = Self::new(headings.clone(), line, &layout, body);
        let unquoted = match layout {
            Layout::Separated { by, .. } => Unquoted::new(&headings, by.into()),
            _ => None,
        };
        let is_misread = |columns: &Unquoted| {
            as_written.as_ref().map_or(true, |table| table.rows().any(|row| columns.doubts(&row)))
        };
        let Some(columns) = unquoted.filter(is_misread) else { return as_written.map(Some) };
        drop(as_written);
        Self::new(headings, line, &Layout::Unquoted(columns), body).map(Some)
    }

    fn new(headings: Vec<String>, line: usize, layout: &Layout, body: &str) -> Result<Self> {
        let lines = body.matches('\n').count() + usize::from(!body.ends_with('\n'));
        if lines > MOST_ROWS {
            let cause = format!("the table has more than the limit of {MOST_ROWS} rows");
            return Err(Error::new(cause, "keep only the recent ones"));
        }
        let (wanted, fixed_width) = (headings.len(), matches!(layout, Layout::Fixed(_)));
        let (mut cells, mut decimal_comma) = (Cells::new(wanted, body, lines)?, false);
        let has_commas = match layout {
            Layout::Separated { by: b',', .. } => body.contains('"'),
            _ => body.contains(','),
        };
        layout.rows(body, line + 1, &mut |number, row| {
            row.iter_mut().for_each(|cell| *cell = cell.trim());
            let is_blank = row.iter().all(|cell| cell.bytes().all(|byte| byte == b'-'));
            let is_short = row.len() < wanted;
            if is_blank
                || !is_short && row[..wanted] == headings[..]
                || is_short && row[0].starts_with(['#', '`']) && !row.concat().contains('\n')
            {
                return Ok(());
            }
            if is_short && !fixed_width || row.iter().skip(wanted).any(|cell| !cell.is_empty()) {
                return Err(Error::new(
                    format!(
                        "the row has {} cells, but line {line} has {wanted} headings",
                        row.len()
                    ),
                    "complete the row, and quote any cell that holds the separator",
                )
                .at_line(number));
            }
            decimal_comma |= has_commas && row.iter().any(|cell| has_decimal_comma(cell));
            cells.push(number, row);
            Ok(())
        })?;
        Ok(Self { headings, line, has_binary_sizes: false, cells, decimal_comma, fixed_width })
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.cells.rows()
    }

    /// The cells of a column that have a value.
    pub(super) fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows().filter_map(move |row| row.filled(column))
    }

    /// Drops the rows that are not `wanted`.
    pub(super) fn retain(
        &mut self,
        mut wanted: impl FnMut(&Self, &Row) -> Result<bool>,
    ) -> Result<()> {
        let kept: Vec<bool> = self.rows().map(|row| wanted(self, &row)).collect::<Result<_>>()?;
        self.cells.keep(&kept);
        Ok(())
    }

    /// The column under the first of `keys` that is there.
    pub(crate) fn column(&self, keys: &[&str]) -> Option<usize> {
        keys.iter().find_map(|wanted| self.headings.iter().position(|h| key(h) == *wanted))
    }

    /// Whether the row's `state` is one of the `good` words. It must be that or one of the `bad`.
    pub(super) fn is_in_state(
        &self,
        row: &Row,
        state: Option<usize>,
        good: &[&str],
        bad: &[&str],
    ) -> Result<bool> {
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
        Ok(self.read(row, state, is_good)?.unwrap_or(false))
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

    fn bytes(&self, cell: &str) -> Result<Bytes> {
        let is_spelt_out = cell.ends_with("iB") || !self.has_binary_sizes;
        if is_spelt_out { cell } else { cell.trim_end_matches(['B', 'b']) }.parse()
    }

    /// A cell that holds a size.
    pub(super) fn size(&self, row: &Row, column: Option<usize>) -> Result<Option<Bytes>> {
        self.read(row, column, |cell| self.bytes(cell))
    }

    /// A cell that must hold a number, or a size such as `16 GiB`. A bare `k` or `M` is refused: in
    /// a count it may be a power of 1000.
    pub(crate) fn parameter(&self, row: &Row, column: usize) -> Result<f64> {
        let value = |cell: &str| {
            Point::parse_value(cell).or_else(|error| {
                let size = self.bytes(cell).ok().filter(|_| cell.ends_with(['b', 'B']));
                size.map(|size| size.0 as f64).ok_or(error)
            })
        };
        self.read(row, column, value)?.ok_or_else(|| {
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

    /// A cell that holds a duration.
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
        if cell.starts_with('{') {
            return Ok(cell.into());
        }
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
        table.rows().map(|row| Ok((row.line, table.number(&row, column)?))).collect()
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
