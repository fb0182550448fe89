//! Costs by source line in Callgrind's format, for KCachegrind and `callgrind_annotate`.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use ecost_machine::{Cache, Machine};
use ecost_model::{Model, Place};
use ecost_units::{Point, Result};

use super::one_line;

/// A module, file, function and line.
type Position = ([String; 3], u32);

/// Each event's word and description. The misses at each level of cache follow.
const EVENTS: [(&str, &str); 5] = [
    ("ns", "Elapsed nanoseconds"),
    ("Ir", "Instructions"),
    ("Flops", "Floating-point operations"),
    ("Dr", "Data reads"),
    ("Dw", "Data writes"),
];

/// A flat profile. Its `Display` is the file.
#[derive(Clone, Debug)]
pub struct Callgrind {
    title: String,
    events: Vec<(String, String)>,
    costs: BTreeMap<Position, Vec<f64>>,
}

impl Callgrind {
    /// The predicted costs of a run.
    pub fn of(model: &Model, at: &Point, machine: &Machine) -> Result<Self> {
        let title =
            format!("{} (predicted for {})", at.fill(&model.command.join(" ")), machine.name);
        let levels = (0..machine.caches.len()).map(Cache::name);
        let misses = levels.map(|level| (format!("{level}m"), format!("{level} data misses")));
        let events = EVENTS.into_iter().map(|(word, meaning)| (word.into(), meaning.into()));
        let mut profile = Self::new(&title, events.chain(misses).collect());
        let breakdown = ecost_predictor::breakdown(model, at, machine)?;
        let mut elsewhere: f64 = breakdown.parts.iter().map(|part| part.seconds).sum();
        for cost in &breakdown.loops {
            profile.add(&cost.place, [cost.compute_seconds * 1e9, cost.instructions, cost.flops]);
            elsewhere -= cost.compute_seconds;
        }
        for cost in &breakdown.references {
            let (reads, writes) =
                if cost.store { (0.0, cost.accesses) } else { (cost.accesses, 0.0) };
            let first = [cost.memory_seconds * 1e9, 0.0, 0.0, reads, writes];
            profile.add(&cost.place, first.into_iter().chain(cost.misses.iter().copied()));
            elsewhere -= cost.memory_seconds;
        }
        let function = Some("[start-up, page faults, I/O and waiting]".to_owned());
        profile.add(&Place { function, ..Place::default() }, [elsewhere * 1e9]);
        Ok(profile)
    }

    fn new(title: &str, events: Vec<(String, String)>) -> Self {
        Self { title: one_line(title), events, costs: BTreeMap::new() }
    }

    /// Adds a cost for each of the first events at `place`.
    fn add(&mut self, place: &Place, costs: impl IntoIterator<Item = f64>) {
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
