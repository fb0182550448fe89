//! Rows whose free text holds the separator or line ends. Neither `sacct` nor Nextflow quotes it, so
//! the other cells must show where it ends.

use super::cells::{Row, is_in, key};

/// The most lines that one row may span.
const MOST_LINES: usize = 2000;

/// What the cells under a heading look like.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A number, an id, a date or an amount, or a word for having none.
    Numeric,
    /// A word such as `COMPLETED`.
    State,
    /// Anything but the separator.
    Plain,
    /// Anything on one line.
    Line,
    /// Anything at all.
    Lines,
}

const KINDS: [(Kind, &str); 4] = [
    (Kind::Lines, "script env submitline comment admincomment systemcomment extra"),
    (Kind::Line, "jobname constraints workdir stdin stdout stderr tag"),
    (Kind::State, "state status"),
    (
        Kind::Numeric,
        "jobid jobidraw submit eligible start end elapsed elapsedraw timelimit timelimitraw maxrss \
         ntasks nnodes ncpus alloccpus reqcpus reqnodes exitcode taskid exit complete duration \
         realtime %cpu peakrss peakvmem rchar wchar cpus attempt",
    ),
];

impl Kind {
    fn is_free(self) -> bool {
        matches!(self, Self::Line | Self::Lines)
    }

    fn fits(self, cell: &str) -> bool {
        const NONE: &str = "- na nan null unknown none unlimited partition_limit invalid";
        let word = cell.trim();
        (self == Self::Lines || !cell.contains('\n'))
            && match self {
                Self::Numeric => {
                    word.chars().next().is_none_or(|first| first.is_ascii_digit())
                        || NONE.split(' ').any(|none| word.eq_ignore_ascii_case(none))
                }
                Self::State => {
                    let first = word.split(' ').next().unwrap_or(word);
                    first.len() > 2 && first.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
                }
                Self::Plain | Self::Line | Self::Lines => true,
            }
    }
}

/// The columns of a table that has free text.
pub(super) struct Unquoted {
    kinds: Vec<Kind>,
    separator: char,
}

impl Unquoted {
    /// `None` if no column holds free text.
    pub(super) fn new(headings: &[String], separator: char) -> Option<Self> {
        let kind = |heading: &String| {
            let name = key(heading);
            let known = KINDS.iter().find(|(_, names)| is_in(names, &name));
            known.map_or(Kind::Plain, |(kind, _)| *kind)
        };
        let kinds: Vec<Kind> = headings.iter().map(kind).collect();
        kinds.iter().any(|kind| kind.is_free()).then_some(Self { kinds, separator })
    }

    /// The cells of the row that `text` starts with, and the length of that row. A row that the
    /// columns do not explain is one line, cut at every separator.
    pub(super) fn row<'a>(&self, text: &'a str) -> (Vec<&'a str>, usize) {
        let mut lines = text.split_inclusive('\n').take(MOST_LINES);
        let first = lines.next().unwrap_or(text);
        let plain: Vec<&str> = first.split(self.separator).collect();
        let may_go_on = self.kinds.contains(&Kind::Lines) && !first.trim().is_empty();
        if !may_go_on && plain.len() <= self.kinds.len() {
            return (plain, first.len());
        }
        let ends_freely = self.kinds.last() == Some(&Kind::Lines);
        let (mut end, mut found) = (first.len(), self.align(first));
        for line in lines.take_while(|line| may_go_on && !self.begins_row(line)) {
            if found.is_some() && !ends_freely {
                break;
            }
            end += line.len();
            if found.is_none() && line.contains(self.separator) {
                found = self.align(&text[..end]);
            }
        }
        found.map_or((plain, first.len()), |cells| (cells, end))
    }

    /// Whether the cells before the free text show that `line` is no part of the row above.
    fn begins_row(&self, line: &str) -> bool {
        let Some(free) = self.kinds.iter().position(|kind| *kind == Kind::Lines) else {
            return true;
        };
        self.cut(line, &self.kinds[..=free]).is_some_and(|cells| self.shows_row(cells))
    }

    /// Whether a cell holds what only a row's own cells do.
    fn shows_row<'a>(&self, cells: impl IntoIterator<Item = &'a str>) -> bool {
        self.kinds.iter().zip(cells).any(|(kind, cell)| {
            matches!(kind, Kind::Numeric | Kind::State)
                && !cell.trim().is_empty()
                && kind.fits(cell)
        })
    }

    /// Whether `row` may be a line of free text that happens to have a cell for each column.
    pub(super) fn doubts(&self, row: &Row) -> bool {
        let cells = || (0..self.kinds.len()).map(|column| row.text(column).unwrap_or_default());
        self.kinds.contains(&Kind::Lines)
            && !(self.shows_row(cells())
                && self.kinds.iter().zip(cells()).all(|(kind, cell)| kind.fits(cell)))
    }

    /// A cell for each column, if `row` can be cut so that each fits. Of several ways, the one with
    /// the shortest cells first is taken.
    fn align<'a>(&self, row: &'a str) -> Option<Vec<&'a str>> {
        let row = row.strip_suffix('\n').unwrap_or(row);
        // `sacct -p` ends each row with a separator.
        let cut = |row| self.cut(row, &self.kinds);
        cut(row).or_else(|| cut(row.strip_suffix('|')?))
    }

    fn cut<'a>(&self, row: &'a str, kinds: &[Kind]) -> Option<Vec<&'a str>> {
        // `sacct` leaves cells empty, where Nextflow writes a dash.
        let fits = |kind: Kind, cell: &str| {
            kind.fits(cell) && (kind.is_free() || self.separator == '|' || !cell.trim().is_empty())
        };
        let parts: Vec<&str> = row.split(self.separator).collect();
        let spare = parts.len().checked_sub(kinds.len())?;
        // For each column, and each number of spare parts used up to its end: how many before it.
        let mut layers: Vec<Vec<Option<usize>>> = Vec::new();
        for (column, kind) in kinds.iter().enumerate() {
            let mut open = None;
            let reach = |used: usize| {
                let is_start = layers.last().map_or(used == 0, |last| last[used].is_some());
                let from = open.filter(|_| kind.is_free()).or(is_start.then_some(used));
                open = from.filter(|_| fits(*kind, parts[column + used]));
                open
            };
            let layer = (0..=spare).map(reach).collect();
            layers.push(layer);
        }
        let mut starts = vec![0];
        parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + part.len() + 1));
        let (mut used, mut cells) = (spare, Vec::new());
        for (column, layer) in layers.iter().enumerate().rev() {
            let before = layer[used]?;
            cells.push(&row[starts[column + before]..starts[column + used + 1] - 1]);
            used = before;
        }
        cells.reverse();
        Some(cells)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::table::Table;

    /// The cells of two rows that have `text` under `heading`, which stands at `place`.
    fn check(by: &str, heading: &str, text: &str, place: usize) -> Result<(), TestCaseError> {
        let with = |cell: &str, row: Vec<&str>| {
            [&row[..place], &[cell], &row[place..]].concat().join(by) + "\n"
        };
        let rows = [["1", "COMPLETED", "5"], ["2", "FAILED", "7"]];
        let file = with(heading, vec!["task_id", "status", "realtime"])
            + &rows.map(|row| with(text, row.into())).concat();
        let table = Table::find(&file, |headings| headings.iter().any(|h| h == "status"));
        let table = table.unwrap().unwrap();
        let columns = ["taskid", "status", "realtime"].map(|key| table.column(&[key]));
        let read: Vec<_> = table.rows().map(|row| columns.map(|c| row.text(c).unwrap())).collect();
        prop_assert_eq!(read, rows, "{}", file);
        Ok(())
    }

    proptest! {
        #[test]
        fn a_name_may_hold_the_separator_in_any_column(name in "[a1 |\"]{1,9}", place in 0..4usize) {
            check("|", "JobName", &name, place)?;
        }

        #[test]
        fn a_script_may_hold_lines_and_tabs_in_any_column(
            script in "(\n[ \t]{0,5}[a-z#][a-z \"|,\t]{0,12}){1,5}\n {0,4}", place in 0..4usize,
        ) {
            check("\t", "script", &script, place)?;
        }
    }
}
