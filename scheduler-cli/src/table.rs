//! Aligned columns of text.

use std::fmt;

use unicode_width::UnicodeWidthStr;

/// A table. Columns of numbers are aligned right, and control characters are shown escaped.
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
    left_aligned: Vec<usize>,
}

impl Table {
    pub(crate) fn new(headings: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        let mut table = Self { rows: Vec::new(), left_aligned: Vec::new() };
        table.row(headings);
        table
    }

    /// Keeps a column on the left although its cells start with digits.
    pub(crate) fn left_aligned(mut self, column: usize) -> Self {
        self.left_aligned.push(column);
        self
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl fmt::Display>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell.to_string())).collect());
    }
}

/// `text` with its control characters escaped, so that it cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// A place in a program, without the middle of a name as long as a C++ template's.
pub(crate) fn abridged(place: impl fmt::Display) -> String {
    const KEPT: usize = 36;
    let text: Vec<char> = printable(&place.to_string()).chars().collect();
    if text.len() <= 2 * KEPT + 1 {
        return text.into_iter().collect();
    }
    text[..KEPT].iter().chain(&['…']).chain(&text[text.len() - KEPT..]).collect()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_number =
            |cell: &String| cell.chars().next().is_none_or(|c| "+-0123456789".contains(c));
        let columns: Vec<(usize, bool)> = (0..self.rows.iter().map(Vec::len).max().unwrap_or(0))
            .map(|column| {
                let cells = || self.rows.iter().filter_map(|row| row.get(column));
                (
                    cells().map(|cell| cell.width()).max().unwrap_or(0),
                    cells().skip(1).all(is_number) && !self.left_aligned.contains(&column),
                )
            })
            .collect();
        for (index, row) in self.rows.iter().enumerate() {
            let padded = row.iter().zip(&columns).map(|(cell, (width, right))| {
                let padding = " ".repeat(width - cell.width());
                if *right { padding + cell } else { format!("{cell}{padding}") }
            });
            let line = padded.collect::<Vec<_>>().join("  ");
            write!(f, "{}{}", if index > 0 { "\n" } else { "" }, line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_align_right_and_control_characters_are_escaped() {
        let mut table = Table::new(["task", "time"]);
        table.row(["a\nb", "5"]);
        table.row(["long name", "120"]);
        assert_eq!(table.to_string(), "task       time\na\\nb          5\nlong name   120");
    }
}
