//! Costs by source line in Callgrind's format, for KCachegrind and `callgrind_annotate`.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use ecost_model::Place;

use super::one_line;

/// A module, file, function and line.
type Position = ([String; 3], u32);

/// A flat profile. Its `Display` is the file.
#[derive(Clone, Debug)]
pub struct Callgrind {
    title: String,
    events: Vec<(String, String)>,
    costs: BTreeMap<Position, Vec<f64>>,
}

impl Callgrind {
    /// An empty profile of `events`, each a word and its description.
    pub fn new(title: &str, events: Vec<(String, String)>) -> Self {
        Self { title: one_line(title), events, costs: BTreeMap::new() }
    }

    /// Adds a cost for each of the first events at `place`.
    pub fn add(&mut self, place: &Place, costs: impl IntoIterator<Item = f64>) {
        let names = [&place.module, &place.file, &place.function].map(|name| {
            let name = name.as_deref().map(one_line).filter(|name| !name.trim().is_empty());
            name.unwrap_or_else(|| "???".to_owned())
        });
        let sums = self.costs.entry((names, place.line.unwrap_or(0))).or_default();
        sums.resize(self.events.len(), 0.0);
        sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost.max(0.0));
    }
}

fn whole(costs: &[f64]) -> String {
    costs.iter().map(|cost| format!(" {:.0}", cost.round())).collect()
}

impl fmt::Display for Callgrind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# callgrind format\nversion: 1\ncreator: ecost\ncmd: {}", self.title)?;
        writeln!(f, "positions: line")?;
        for (word, description) in &self.events {
            writeln!(f, "event: {word} : {description}")?;
        }
        let words: Vec<&str> = self.events.iter().map(|(word, _)| word.as_str()).collect();
        writeln!(f, "events: {}", words.join(" "))?;
        let mut totals = vec![0.0; self.events.len()];
        let mut numbers = HashMap::new();
        for ((names, line), costs) in &self.costs {
            // Each name is numbered, so that one like `(1) x` is not itself read as a number.
            for named @ (kind, name) in ["ob", "fl", "fn"].into_iter().zip(names) {
                let next = numbers.len() + 1;
                match *numbers.entry(named).or_insert(next) {
                    number if number == next => writeln!(f, "{kind}=({number}) {name}")?,
                    number => writeln!(f, "{kind}=({number})")?,
                }
            }
            writeln!(f, "{line}{}", whole(costs))?;
            totals.iter_mut().zip(costs).for_each(|(total, cost)| *total += cost.round());
        }
        write!(f, "totals:{}", whole(&totals))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_at_one_line_add_up_and_a_name_cannot_start_a_line() {
        let mut profile =
            Callgrind::new("t", vec![("A".into(), "a".into()), ("B".into(), "b".into())]);
        let place = Place { function: Some("(1)\n9 9".into()), line: Some(7), ..Place::default() };
        profile.add(&place, [1.0]);
        profile.add(&place, [2.4, 5.0]);
        assert!(profile.to_string().ends_with("fn=(3) (1) 9 9\n7 3 5\ntotals: 3 5"), "{profile}");
    }
}
