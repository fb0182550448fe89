//! Text whose first line counts the lines after it.

use ecost_units::{Error, Result};

use super::{Format, Layout, lines, number, words};
use crate::refusal;

/// With fewer lines, a number may well match by chance.
const MIN_LINES: u64 = 8;

/// The first line after the header, and its numbers, if it is a few whole numbers.
fn size_line(layout: &Layout) -> Option<(&[u8], Vec<u64>)> {
    let line = lines(&layout.opening).next().filter(|line| line.ends_with(b"\n"))?;
    let numbers: Vec<u64> = words(line).map(number).collect::<Option<_>>()?;
    (layout.format == Format::Lines && (1..=4).contains(&numbers.len())).then_some((line, numbers))
}

/// The layout in which the first line is part of the header, and its last number is the count.
pub(crate) fn counted(layout: &Layout) -> Option<(Layout, u64)> {
    let (line, numbers) = size_line(layout)?;
    let end = layout.header.len() + line.trim_ascii_end().len();
    let counted = Layout {
        format: Format::Entries,
        header: [&layout.header, line].concat(),
        count: Some(end - words(line).last()?.len()..end),
        opening: layout.opening[line.len()..].to_vec(),
        ..layout.clone()
    };
    Some((counted, *numbers.last()?))
}

/// Whether the first line counts the `following` ones, give or take a title and a blank line.
pub(crate) fn is_counted(layout: &Layout, following: u64) -> bool {
    let is_count =
        |number: &u64| following >= MIN_LINES && (following - 2..=following).contains(number);
    size_line(layout).is_some_and(|(_, numbers)| numbers.iter().any(is_count))
}

/// Refuses a file of `bytes`, too large to count, whose first line is unlike the second and holds
/// about the number of lines.
pub(crate) fn check_estimate(layout: &Layout, bytes: u64) -> Result<()> {
    let Some((_, numbers)) = size_line(layout) else { return Ok(()) };
    let second = lines(&layout.opening).nth(1).unwrap_or_default();
    let estimate = bytes as f64 / layout.mean_record;
    let is_count = |number: &u64| (0.5..2.0).contains(&(*number as f64 / estimate));
    match words(second).count() != numbers.len() && numbers.iter().any(is_count) {
        true => Err(unmendable()),
        false => Ok(()),
    }
}

pub(crate) fn unmendable() -> Error {
    refusal("its first line seems to count the lines after it, which a sample would make wrong")
}
