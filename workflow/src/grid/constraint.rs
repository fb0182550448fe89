//! What a request asks of a node, and of the network between two.

use std::fmt;

use ecost_units::{Bandwidth, Bytes, Error, Point, Result, Seconds, text};

use super::scanner::{Scanner, quoted};
use crate::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attribute {
    Cores,
    Gpus,
    Memory,
    Disk,
    Speed,
    Price,
    FailureRate,
    Bandwidth,
    Latency,
    Os,
    Arch,
    Machine,
    Processor,
    Software,
}

/// In the order of their declaration.
pub(super) const ATTRIBUTES: [(Attribute, &str); 14] = [
    (Attribute::Cores, "cores"),
    (Attribute::Gpus, "gpus"),
    (Attribute::Memory, "memory"),
    (Attribute::Disk, "disk"),
    (Attribute::Speed, "speed"),
    (Attribute::Price, "price"),
    (Attribute::FailureRate, "failure_rate"),
    (Attribute::Bandwidth, "bandwidth"),
    (Attribute::Latency, "latency"),
    (Attribute::Os, "os"),
    (Attribute::Arch, "arch"),
    (Attribute::Machine, "machine"),
    (Attribute::Processor, "processor"),
    (Attribute::Software, "software"),
];
/// Those of two characters come first, so that `>=` is not read as `>`.
const OPERATORS: [&str; 6] = [">=", "<=", "==", "!=", ">", "<"];

impl Attribute {
    pub(super) fn name(self) -> &'static str {
        ATTRIBUTES[self as usize].1
    }

    pub(super) fn is_of_network(self) -> bool {
        matches!(self, Self::Bandwidth | Self::Latency)
    }

    pub(super) fn is_word(self) -> bool {
        matches!(self, Self::Os | Self::Arch | Self::Machine | Self::Processor | Self::Software)
    }

    /// Its value for a node of `resource`, if it is a number and is known.
    pub(super) fn number(self, resource: &Resource) -> Option<f64> {
        match self {
            Self::Cores => Some(resource.cores.unwrap_or(1).into()),
            Self::Gpus => Some(resource.gpus.unwrap_or(0).into()),
            Self::Memory => resource.memory.map(|bytes| bytes.0 as f64),
            Self::Disk => resource.disk.map(|bytes| bytes.0 as f64),
            Self::Speed => resource.speed.or(Some(1.0)),
            Self::Price => resource.price.or(Some(0.0)),
            Self::FailureRate => resource.failure_rate.or(Some(0.0)),
            _ => None,
        }
    }

    fn words(self, resource: &Resource) -> [&[String]; 2] {
        match self {
            Self::Os => [resource.os.as_slice(), &[]],
            Self::Arch => [resource.arch.as_slice(), &[]],
            Self::Machine => [resource.machine.as_slice(), &[]],
            Self::Processor => [resource.machine.as_slice(), resource.arch.as_slice()],
            _ => [&resource.software, &[]],
        }
    }
}

/// Constraints that must all hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Constraints(pub(super) Vec<Constraint>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Constraint {
    Comparison(Comparison),
    /// Two or more, of which one must hold.
    Any(Vec<Constraints>),
}

#[derive(Clone, Debug)]
pub(super) struct Comparison {
    pub(super) attribute: Attribute,
    pub(super) operator: &'static str,
    pub(super) written: String,
    /// What is written, unless the attribute is a word.
    number: Option<f64>,
}

/// Two that mean the same are equal, however they are spelt.
impl PartialEq for Comparison {
    fn eq(&self, other: &Self) -> bool {
        (self.attribute, self.operator, self.number)
            == (other.attribute, other.operator, other.number)
            && (self.number.is_some() || self.written.eq_ignore_ascii_case(&other.written))
    }
}

/// Whether a value may have this character without quotes.
fn is_plain(c: char) -> bool {
    !"<>=![]{}()|&,;'\"\n".contains(c)
}

impl Comparison {
    fn holds(&self, value: f64) -> bool {
        self.number.is_some_and(|number| match self.operator {
            ">=" => value >= number,
            "<=" => value <= number,
            ">" => value > number,
            "<" => value < number,
            operator => (value == number) == (operator == "=="),
        })
    }

    fn admits(&self, resource: &Resource) -> bool {
        if self.attribute.is_word() {
            let mut words = self.attribute.words(resource).into_iter().flatten();
            return words.any(|word| word.eq_ignore_ascii_case(&self.written))
                == (self.operator == "==");
        }
        self.attribute.is_of_network()
            || self.attribute.number(resource).is_some_and(|value| self.holds(value))
    }

    fn read(scanner: &mut Scanner<'_>) -> Result<Self> {
        scanner.count()?;
        let (start, name) = (*scanner, scanner.name()?);
        let known = ATTRIBUTES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        let (attribute, _) = *known.ok_or_else(|| match name {
            "" => start.expected("an attribute"),
            _ => start.blame(text::unknown("attribute", name, ATTRIBUTES.map(|known| known.1))),
        })?;
        let at_operator = *scanner;
        let operator = OPERATORS.into_iter().find(|operator| scanner.eat(operator));
        let operator = operator.or_else(|| scanner.eat("=").then_some("=="));
        let operator = operator.ok_or_else(|| at_operator.expected("a comparison such as `>=`"))?;
        if attribute.is_word() && operator.contains(['<', '>']) {
            return Err(
                at_operator.blame(Error::new(format!("`{name}` has no order"), "use == or !="))
            );
        }
        let (at_value, written) = (*scanner, scanner.value("a value", is_plain)?);
        let number = match attribute {
            _ if attribute.is_word() => Ok(None),
            Attribute::Memory | Attribute::Disk | Attribute::Bandwidth | Attribute::Latency
                if written.parse::<f64>().is_ok() =>
            {
                Err(Error::new(
                    format!("`{written}` has no unit"),
                    "add one, as in 8G, 1 Gbit/s or 5 ms",
                ))
            }
            Attribute::Memory | Attribute::Disk => {
                written.parse().map(|size: Bytes| Some(size.0 as f64))
            }
            Attribute::Bandwidth => written.parse().map(|rate: Bandwidth| Some(rate.0)),
            Attribute::Latency => written.parse().map(|time: Seconds| Some(time.0)),
            _ => Point::parse_value(written).map(Some),
        };
        let number = number.map_err(|error| at_value.blame(error))?;
        Ok(Self { attribute, operator, written: written.to_owned(), number })
    }
}

impl Constraints {
    pub(super) fn admit(&self, resource: &Resource) -> bool {
        self.0.iter().all(|constraint| match constraint {
            Constraint::Comparison(comparison) => comparison.admits(resource),
            Constraint::Any(alternatives) => alternatives.iter().any(|one| one.admit(resource)),
        })
    }

    fn comparisons(&self) -> impl Iterator<Item = &Comparison> {
        self.0.iter().filter_map(|constraint| match constraint {
            Constraint::Comparison(comparison) => Some(comparison),
            Constraint::Any(_) => None,
        })
    }

    /// Whether the network's `attribute` may have this value, if they speak of it.
    pub(super) fn allow(&self, attribute: Attribute, value: f64) -> Option<bool> {
        let stated = self.comparisons().filter(|comparison| comparison.attribute == attribute);
        stated.map(|comparison| comparison.holds(value)).reduce(|a, b| a && b)
    }

    /// Reads comparisons joined by `&&` or a comma, and more loosely by `||`.
    pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Self> {
        let (start, mut alternatives) = (*scanner, vec![Self::read_all(scanner)?]);
        while scanner.eat("||") {
            alternatives.push(Self::read_all(scanner)?);
        }
        if alternatives.len() == 1 {
            return Ok(alternatives.remove(0));
        }
        if alternatives.iter().flat_map(Self::comparisons).any(|c| c.attribute.is_of_network()) {
            let remedy = "constrain `bandwidth` and `latency` outside the `||`, with parentheses";
            return Err(start.blame(Error::new("`||` chooses among nodes, not networks", remedy)));
        }
        let flattened = alternatives.into_iter().flat_map(|one| match &one.0[..] {
            [Constraint::Any(inner)] => inner.clone(),
            _ => vec![one],
        });
        Ok(Self(vec![Constraint::Any(flattened.collect())]))
    }

    fn read_all(scanner: &mut Scanner<'_>) -> Result<Self> {
        let mut all = Vec::new();
        loop {
            match scanner.sees("(") {
                true => all.extend(scanner.within(["(", ")"], Self::read)?.0),
                false => all.push(Constraint::Comparison(Comparison::read(scanner)?)),
            }
            if !(scanner.eat("&&") || scanner.eat(",")) || scanner.sees("]") || scanner.sees("}") {
                return Ok(Self(all));
            }
        }
    }

    /// Reads `[ … ]`, which may be empty.
    pub(super) fn read_bracketed(scanner: &mut Scanner<'_>) -> Result<Self> {
        scanner.expect("[")?;
        let constraints = if scanner.sees("]") { Self::default() } else { Self::read(scanner)? };
        scanner.expect("]").map(|()| constraints)
    }
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |constraint: &Constraint| match constraint {
            Constraint::Comparison(Comparison { attribute, operator, written, .. }) => {
                format!("{} {operator} {}", attribute.name(), quoted(written, is_plain))
            }
            Constraint::Any(alternatives) => {
                let any = Vec::from_iter(alternatives.iter().map(Self::to_string)).join(" || ");
                if self.0.len() > 1 { format!("({any})") } else { any }
            }
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(show)).join(" && "))
    }
}
