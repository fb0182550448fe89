//! Resource equivalence: `opteron <> 3 * itanium2` says that three of the one do for one of the other.

use std::fmt;

use ecost_units::{Error, Point, Result};

use super::constraint::{Comparison, Constraint, Constraints};
use super::scanner::{Scanner, quoted};
use super::{Aggregate, GridRequest, Members, Part};

/// Kinds of node that do the same work, in the order in which they are preferred.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Equivalence(Vec<Equivalent>);

#[derive(Clone, Debug, PartialEq)]
struct Equivalent {
    count: f64,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    /// The value of whichever attribute the request names it for.
    Word(String),
    Meeting(Constraints),
}

/// A request with none, some or all of its aggregates replaced by equivalents.
#[derive(Clone, Debug)]
pub struct Choice {
    /// What to select.
    pub root: Part,
    /// Each aggregate that was replaced, and its replacement.
    pub substitutions: Vec<(Aggregate, Aggregate)>,
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-./+".contains(c)
}

impl Equivalent {
    fn read(scanner: &mut Scanner<'_>) -> Result<Self> {
        scanner.count()?;
        let (mut ahead, mut count) = (*scanner, 1.0);
        let number = ahead.take(is_plain)?;
        if ahead.eat("*") {
            let range =
                || Error::new("a factor is out of range", "use a number from 0.000001 to 1000000");
            let parsed = Point::parse_value(number)
                .and_then(|n| (1e-6..=1e6).contains(&n).then_some(n).ok_or_else(range));
            count = parsed.map_err(|error| scanner.blame(error))?;
            *scanner = ahead;
        }
        let kind = match scanner.sees("[") {
            true => Kind::Meeting(Constraints::read_bracketed(scanner)?),
            false => {
                Kind::Word(scanner.value("a name, or constraints in `[ ]`", is_plain)?.to_owned())
            }
        };
        Ok(Self { count, kind })
    }

    /// `wanted` with `other` in place of this, if it asks for this.
    fn replaced(&self, other: &Self, wanted: &Constraints) -> Option<Constraints> {
        let is_own = |constraint: &Constraint| match (&self.kind, constraint) {
            (Kind::Meeting(own), _) => own.0.contains(constraint),
            (
                Kind::Word(word),
                Constraint::Comparison(Comparison { attribute, operator, written, .. }),
            ) => attribute.is_word() && *operator == "==" && written.eq_ignore_ascii_case(word),
            (Kind::Word(_), Constraint::Any(_)) => false,
        };
        let (own, mut rest): (Vec<_>, Vec<_>) = wanted.0.iter().cloned().partition(is_own);
        if matches!(&self.kind, Kind::Meeting(all) if !all.0.iter().all(|one| own.contains(one))) {
            return None;
        }
        match (&other.kind, own.into_iter().next()?) {
            (Kind::Meeting(theirs), _) => rest.extend(theirs.0.iter().cloned()),
            (Kind::Word(word), Constraint::Comparison(mut comparison))
                if comparison.attribute.is_word() =>
            {
                (comparison.operator, comparison.written) = ("==", word.clone());
                rest.push(Constraint::Comparison(comparison));
            }
            (Kind::Word(_), _) => return None,
        }
        Some(Constraints(rest))
    }
}

impl Equivalence {
    /// Whether one begins here.
    pub(super) fn is_next(mut scanner: Scanner<'_>) -> bool {
        let is_opened = ["[", "\"", "'"].iter().any(|start| scanner.sees(start));
        is_opened || scanner.take(is_plain).is_ok() && (scanner.sees("<>") || scanner.sees("*"))
    }

    pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Self> {
        let mut all = vec![Equivalent::read(scanner)?];
        while all.len() < 2 || scanner.sees("<>") {
            scanner.expect("<>")?;
            all.push(Equivalent::read(scanner)?);
        }
        Ok(Self(all))
    }

    /// What may stand in for `wanted`, with as many nodes as do the same work.
    fn substitutes(&self, wanted: &Aggregate) -> Vec<Aggregate> {
        let Members::Nodes(constraints) = &wanted.members else { return Vec::new() };
        let pairs = self.0.iter().flat_map(|own| self.0.iter().map(move |other| (own, other)));
        let substitutes =
            pairs.filter(|(own, other)| own.kind != other.kind).filter_map(|(own, other)| {
                // Rounding must not turn 3 into 4.
                let scaled = |count: u32| {
                    (f64::from(count) * other.count / own.count * (1.0 - 1e-12)).ceil() as u32
                };
                let members = Members::Nodes(own.replaced(other, constraints)?);
                Some(Aggregate {
                    least: scaled(wanted.least),
                    most: scaled(wanted.most),
                    members,
                    ..wanted.clone()
                })
            });
        substitutes.collect()
    }
}

impl GridRequest {
    /// For each aggregate of nodes, what may stand in for it.
    fn substitutes(&self) -> Vec<Vec<Aggregate>> {
        let of = |wanted: &mut Aggregate| {
            self.equivalences.iter().flat_map(|e| e.substitutes(wanted)).collect()
        };
        self.root.clone().innermost().into_iter().map(of).collect()
    }

    pub(super) fn count_choices(&self) -> usize {
        self.substitutes().iter().map(|all| all.len() + 1).fold(1, usize::saturating_mul)
    }

    /// The request itself, then with one substitution, then with two, and so on.
    pub fn choices(&self) -> Vec<Choice> {
        let mut choices = vec![Choice { root: self.root.clone(), substitutions: Vec::new() }];
        for (index, substitutes) in self.substitutes().into_iter().enumerate() {
            let variations = |choice: Choice| {
                let with = |substitute: &Aggregate| {
                    let mut choice = choice.clone();
                    let wanted = std::mem::replace(
                        choice.root.innermost().swap_remove(index),
                        substitute.clone(),
                    );
                    choice.substitutions.push((wanted, substitute.clone()));
                    choice
                };
                let others: Vec<Choice> = substitutes.iter().map(with).collect();
                [choice].into_iter().chain(others)
            };
            choices = choices.into_iter().flat_map(variations).collect();
        }
        choices.sort_by_key(|choice| choice.substitutions.len());
        choices
    }
}

impl fmt::Display for Equivalence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |Equivalent { count, kind }: &Equivalent| {
            let factor = if *count == 1.0 { String::new() } else { format!("{count} * ") };
            match kind {
                Kind::Word(word) => factor + &quoted(word, is_plain),
                Kind::Meeting(constraints) => format!("{factor}[{constraints}]"),
            }
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(show)).join(" <> "))
    }
}
