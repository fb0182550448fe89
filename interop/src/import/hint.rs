//! The pattern to suggest where sizes may stand in names.

use std::collections::BTreeMap;

use super::names::{Pattern, is_identifier};

/// What may be written right before a size, as in `n200`. Other letters make a code, such as `L001`.
const PREFIXES: [&str; 7] = ["", "n", "size", "len", "length", "dim", "steps"];

/// A pattern for a number in the `names` that may be a size. Each comes with its run's seconds.
pub(super) fn pattern(names: &[(&str, Option<f64>)]) -> Option<String> {
    const MOST_TRIED: usize = 8;
    let candidates = names.iter().take(MOST_TRIED).flat_map(|(name, _)| candidates(name));
    candidates.take(MOST_TRIED).find(|pattern| may_be_size(pattern, names))
}

/// A pattern for each number in `name` that is not written as an identifier, the last first.
fn candidates(name: &str) -> Vec<String> {
    let parts: Vec<&str> = name.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let word = |index: usize| parts[index].trim_end_matches(|c: char| !c.is_alphanumeric());
    let candidate = |chosen: usize| {
        let prefix = word(chosen).trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &word(chosen)[prefix.len()..];
        let is_labelled = prefix.is_empty() && chosen > 0 && is_identifier(word(chosen - 1));
        let is_plain = PREFIXES.iter().any(|known| prefix.eq_ignore_ascii_case(known));
        if digits.is_empty() || digits.starts_with('0') || is_labelled || !is_plain {
            return None;
        }
        let part = |index: usize| match &parts[index][word(index).len()..] {
            end if index == chosen => format!("{prefix}{{n}}{end}"),
            end if word(index).contains(|c: char| c.is_ascii_digit()) => format!("*{end}"),
            _ => parts[index].to_owned(),
        };
        Some((0..parts.len()).map(part).collect())
    };
    (0..parts.len().min(64)).rev().filter_map(candidate).collect()
}

/// Numbers that count up one by one, or that the time does not follow, tell runs apart. So does a
/// single digit, unless there are enough runs to show otherwise.
fn may_be_size(pattern: &str, names: &[(&str, Option<f64>)]) -> bool {
    const FEWEST_TO_TELL: usize = 3;
    let Ok(pattern) = Pattern::new(pattern) else { return false };
    let numbered = names
        .iter()
        .filter_map(|(name, seconds)| Some((pattern.numbers(name)?.first()?.1 as u64, *seconds)));
    let runs: Vec<_> = numbered.collect::<BTreeMap<_, _>>().into_iter().collect();
    let steps = || runs.iter().zip(runs.iter().skip(1));
    let count_up = steps().filter(|(a, b)| b.0 - a.0 == 1).count();
    let slower = steps().filter(|(a, b)| a.1.zip(b.1).is_none_or(|(a, b)| b > a)).count();
    let follows = match runs.len() < FEWEST_TO_TELL {
        true => runs.iter().any(|(number, _)| *number > 9),
        false => 4 * slower >= 3 * steps().count(),
    };
    2 * count_up <= steps().count() && follows
}
