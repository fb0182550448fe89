//! Parameters that stand in the name of a job, a task or a file.

use ecost_units::{Error, Point, Result};

use super::cells::{is_in, key};
use super::{MOST_PARAMETERS, Sample};

/// Longer names are not searched for parameters.
const MOST_BYTES: usize = 4096;

/// Names that count repeats, and say nothing about the work.
const REPEAT_COUNTERS: [&str; 10] =
    ["run", "rep", "repeat", "repetition", "replicate", "trial", "seed", "id", "index", "attempt"];
/// Things that are numbered to tell them apart.
const NUMBERED: &str = "sample lane library barcode flowcell patient subject donor specimen well \
    plate chr chrom chromosome shard part fold experiment job task version";

pub(super) fn is_repeat_counter(name: &str) -> bool {
    REPEAT_COUNTERS.iter().any(|counter| name.eq_ignore_ascii_case(counter))
}

/// Whether the number called `name` says which one, and not how large: `lane` or `sample_no`.
pub(super) fn is_identifier(name: &str) -> bool {
    let name = key(name);
    let stems = ["", "id", "no", "nr", "num", "number", "index", "name"];
    let mut stems = stems.iter().filter_map(|ending| name.strip_suffix(ending));
    stems.any(|stem| is_repeat_counter(stem) || is_in(NUMBERED, stem))
}

enum Piece {
    Text(String),
    Anything,
    Number(String),
}

/// The shape of a name: text in any case, `*` for anything, and `{name}` for a number.
pub(super) struct Pattern(Vec<Piece>);

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        let bad = || {
            Error::new(
                format!("`{pattern}` is not a pattern of at most {MOST_PARAMETERS} parts"),
                "write the name with {NAME} for each number and * for what varies: 'align_{n}_*'",
            )
        };
        let (mut pieces, mut rest) = (Vec::new(), pattern);
        while !rest.is_empty() {
            let (piece, after) = if let Some(after) = rest.strip_prefix('*') {
                (Piece::Anything, after)
            } else if let Some(inside) = rest.strip_prefix('{') {
                let (name, after) = inside.split_once('}').ok_or_else(bad)?;
                (Piece::Number(name.to_owned()), after)
            } else {
                let (text, after) = rest.split_at(rest.find(['*', '{']).unwrap_or(rest.len()));
                (Piece::Text(text.to_ascii_lowercase()), after)
            };
            pieces.push(piece);
            rest = after;
        }
        if pieces.len() > MOST_PARAMETERS { Err(bad()) } else { Ok(Self(pieces)) }
    }

    /// The numbers in `name`, if it has this shape, or has it after some `/`.
    pub(super) fn numbers(&self, name: &str) -> Option<Vec<(String, f64)>> {
        let name = name.to_ascii_lowercase();
        let starts = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
        // For each piece, where it can end and where it then began.
        let mut layers = vec![starts.map(|at| (at, at)).collect::<Vec<_>>()];
        for piece in &self.0 {
            let mut from = layers.last()?.iter().map(|(end, _)| *end);
            layers.push(match piece {
                Piece::Text(text) => (from.filter(|at| name[*at..].starts_with(text)))
                    .map(|at| (at + text.len(), at))
                    .collect(),
                Piece::Anything => {
                    let first = from.next()?;
                    let ends = (first..=name.len()).filter(|end| name.is_char_boundary(*end));
                    ends.map(|end| (end, first)).collect()
                }
                Piece::Number(_) => {
                    from.filter_map(|at| Some((number_at(&name, at)?.1, at))).collect()
                }
            });
        }
        let (mut end, mut found) = (name.len(), Vec::new());
        for (piece, layer) in self.0.iter().zip(&layers[1..]).rev() {
            end = layer.iter().find(|(reached, _)| *reached == end)?.1;
            if let Piece::Number(parameter) = piece {
                found.push((parameter.clone(), number_at(&name, end)?.0));
            }
        }
        Some(found)
    }
}

/// The whole number, decimal or power of ten that starts at `start`, and where it ends.
fn number_at(text: &str, start: usize) -> Option<(f64, usize)> {
    let digits = |from: usize| text[from..].bytes().take_while(u8::is_ascii_digit).count();
    if text[..start].ends_with(|c: char| c.is_ascii_digit()) || digits(start) == 0 {
        return None;
    }
    let mut end = start + digits(start);
    for marks in [&["."][..], &["e", "e-", "e+", "E"]] {
        let follows =
            |mark: &&&str| text[end..].starts_with(**mark) && digits(end + mark.len()) > 0;
        if let Some(mark) = marks.iter().find(follows) {
            end += mark.len() + digits(end + mark.len());
        }
    }
    Some((Point::parse_value(&text[start..end]).ok()?, end))
}

/// The `NAME=NUMBER` pairs in `name`, and the name with `{NAME}` for each number.
fn pairs(name: &str) -> (Vec<(String, f64)>, String) {
    let (mut found, mut shape, mut done) = (Vec::new(), String::new(), 0);
    for (equals, _) in name.match_indices('=') {
        let before = &name[done.min(equals)..equals];
        let word = before.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        // In `n=2k` the size is not 2.
        let whole = |(_, end): &(f64, usize)| !name[*end..].starts_with(char::is_alphabetic);
        let number = number_at(name, equals + 1).filter(whole);
        if let Some((value, end)) = number.filter(|_| word.starts_with(char::is_alphabetic)) {
            found.push((word.to_owned(), value));
            shape += &format!("{before}={{{word}}}");
            done = end;
        }
    }
    (found, shape + &name[done..])
}

/// Moves the parameters in a sample's name to its point. False if the pattern leaves it out.
pub(super) fn resolve(sample: &mut Sample, pattern: Option<&Pattern>) -> bool {
    let Some(name) = &sample.name else { return true };
    if name.len() > MOST_BYTES {
        return pattern.is_none();
    }
    let found = match pattern {
        Some(pattern) => pattern.numbers(name),
        None => {
            let (mut found, shape) = pairs(name);
            found.retain(|(name, _)| !is_identifier(name));
            if sample.labels.is_empty() {
                sample.labels.push(shape);
            }
            Some(found)
        }
    };
    let Some(mut found) = found else { return false };
    let known = |name: &str, value| {
        sample.at.iter().any(|p| p.0.eq_ignore_ascii_case(name) && p.1 == value)
    };
    found.retain(|(name, value)| !known(name, *value));
    sample.at.extend(found);
    true
}

/// The words of a heading, joined by underscores.
pub(super) fn as_parameter(heading: &str) -> String {
    let words = heading.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_takes_whole_numbers() {
        let numbers = |pattern, name| {
            let found = Pattern::new(pattern).unwrap().numbers(name)?;
            Some(Point::from_iter(found).to_string())
        };
        assert_eq!(numbers("*{n}.tsv", "bench/é_1200.tsv").unwrap(), "n=1200");
        assert_eq!(numbers("MM_{n}_*_t{t}", "out/mm_1e3_a_b_t0.5").unwrap(), "n=1000,t=0.5");
        assert_eq!(numbers("mm_{n}", "gemm_100"), None);
        assert_eq!(numbers("mm_{n}", "mm_100k"), None);
    }

    #[test]
    fn pairs_are_found_anywhere_in_a_name() {
        let (found, shape) = pairs("mm_n=200,eps=0.5.tsv =1+1 m=2k");
        assert_eq!(Point::from_iter(found).to_string(), "eps=0.5,n=200");
        assert_eq!(shape, "mm_n={n},eps={eps}.tsv =1+1 m=2k");
    }
}
