//! The cells of a table, packed into one text so that millions of rows stay small.

use ecost_units::{Bytes, Error, Result};

/// Rows of equally many cells, without the spaces around them.
pub(super) struct Cells {
    width: usize,
    text: String,
    /// Where each cell starts, and then where the last one ends.
    edges: Vec<u32>,
    /// Each row's line, and the index of its first cell.
    rows: Vec<(u32, u32)>,
}

/// One row of a table.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) line: usize,
    text: &'a str,
    edges: &'a [u32],
}

impl<'a> Row<'a> {
    /// The text in a column, unless there is no such column or the cell is empty.
    pub(crate) fn text(&self, column: impl Into<Option<usize>>) -> Option<&'a str> {
        let column = column.into()?;
        let (start, end) = (self.edges[column], self.edges[column + 1]);
        if start == end { None } else { Some(&self.text[start as usize..end as usize]) }
    }

    /// The same, unless the cell says that it has no value.
    pub(crate) fn filled(&self, column: impl Into<Option<usize>>) -> Option<&'a str> {
        let cell = self.text(column)?;
        let is_missing = !cell.as_bytes()[0].is_ascii_digit()
            && ["-", "na", "n/a", "nan", "null"].iter().any(|m| cell.eq_ignore_ascii_case(m));
        if is_missing { None } else { Some(cell) }
    }
}

impl Cells {
    /// Room for the `width` columns of `body`, in at most so many `lines`.
    pub(super) fn new(width: usize, body: &str, lines: usize) -> Result<Self> {
        let mut cells = Self { width, text: String::new(), edges: vec![0], rows: Vec::new() };
        let count = (lines * width).min(body.len() + 1);
        let has_room = u32::try_from(body.len().max(lines * width)).is_ok()
            && cells.text.try_reserve_exact(body.len()).is_ok()
            && cells.edges.try_reserve_exact(count).is_ok()
            && cells.rows.try_reserve_exact(lines).is_ok();
        has_room.then_some(cells).ok_or_else(|| {
            Error::new(
                format!("there is not enough memory for a table of {}", Bytes(body.len() as u64)),
                "keep only the rows and columns needed, or run with more memory",
            )
        })
    }

    /// Adds a row. Cells that it lacks are empty, and those beyond the width are dropped.
    pub(super) fn push(&mut self, line: usize, cells: &[&str]) {
        self.rows.push((line as u32, self.edges.len() as u32 - 1));
        for column in 0..self.width {
            if column < cells.len() {
                self.text.push_str(cells[column]);
            }
            self.edges.push(self.text.len() as u32);
        }
    }

    fn row(&self, (line, first): (u32, u32)) -> Row<'_> {
        let first = first as usize;
        Row {
            line: line as usize,
            text: &self.text,
            edges: &self.edges[first..=first + self.width],
        }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.rows.iter().map(|row| self.row(*row))
    }

    /// Keeps the rows for which `kept` holds, in their order.
    pub(super) fn keep(&mut self, kept: &[bool]) {
        let mut kept = kept.iter();
        self.rows.retain(|_| kept.next() == Some(&true));
    }
}

/// Whether `word` is in a `list` that is separated by spaces.
pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// A heading without its case, spaces and punctuation: `Max RSS` and `max_rss` are `maxrss`.
pub(crate) fn key(heading: &str) -> String {
    heading.to_lowercase().chars().filter(|c| c.is_alphanumeric() || *c == '%').collect()
}
