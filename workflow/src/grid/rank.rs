//! Ranking functions: arithmetic on the number of an aggregate's nodes and their mean attributes.

use std::fmt;

use ecost_units::{Point, Result, text};

use super::constraint::{ATTRIBUTES, Attribute};
use super::scanner::Scanner;
use crate::Resource;

/// By how tightly they bind, the loosest first.
const OPERATORS: [[&str; 2]; 2] = [["+", "-"], ["*", "/"]];

/// A ranking function. The higher it is, the better.
#[derive(Clone, Debug, PartialEq)]
pub struct Rank(Term);

#[derive(Clone, Debug, PartialEq)]
enum Term {
    /// Its value, and how it is written.
    Number(f64, String),
    Nodes,
    Mean(Attribute),
    Negated(Box<Term>),
    Operation(Box<Term>, &'static str, Box<Term>),
}

impl Rank {
    /// Its value for so many nodes of each resource. A gain for nothing is the most, and 0 / 0 the least.
    pub fn of(&self, nodes: &[(&Resource, u32)]) -> f64 {
        let (rank, most) = (self.0.value(nodes), f64::from(f32::MAX));
        if rank.is_nan() { -most } else { rank.clamp(-most, most) }
    }

    pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Self> {
        Term::read(scanner, 0).map(Self)
    }
}

impl Term {
    fn value(&self, nodes: &[(&Resource, u32)]) -> f64 {
        let count = || nodes.iter().map(|(_, count)| f64::from(*count)).sum::<f64>();
        match self {
            Self::Number(number, _) => *number,
            Self::Nodes => count(),
            Self::Mean(attribute) => {
                let is_size = matches!(attribute, Attribute::Memory | Attribute::Disk);
                let each = nodes
                    .iter()
                    .map(|(resource, n)| attribute.number(resource).unwrap_or(0.0) * f64::from(*n));
                each.sum::<f64>() / count() / if is_size { f64::from(1 << 30) } else { 1.0 }
            }
            Self::Negated(term) => -term.value(nodes),
            Self::Operation(a, "+", b) => a.value(nodes) + b.value(nodes),
            Self::Operation(a, "-", b) => a.value(nodes) - b.value(nodes),
            Self::Operation(a, "*", b) => a.value(nodes) * b.value(nodes),
            Self::Operation(a, _, b) => a.value(nodes) / b.value(nodes),
        }
    }

    /// Reads operations that bind at least as tightly as those of `level`.
    fn read(scanner: &mut Scanner<'_>, level: usize) -> Result<Self> {
        let Some(operators) = OPERATORS.get(level) else { return Self::read_operand(scanner) };
        let mut term = Self::read(scanner, level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| scanner.eat(operator)) {
            term = Self::Operation(term.into(), operator, Self::read(scanner, level + 1)?.into());
        }
        Ok(term)
    }

    fn read_operand(scanner: &mut Scanner<'_>) -> Result<Self> {
        if scanner.sees("(") {
            return scanner.within(["(", ")"], |scanner| Self::read(scanner, 0));
        }
        scanner.count()?;
        if scanner.eat("-") {
            return Ok(Self::Negated(Self::read_operand(scanner)?.into()));
        }
        let (start, is_part) = (*scanner, |c: char| c.is_alphanumeric() || "_.".contains(c));
        let word = scanner.take(is_part)?;
        if word.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            let sign =
                ["-", "+"].into_iter().find(|sign| word.ends_with(['e', 'E']) && scanner.eat(sign));
            let written = match sign {
                Some(sign) => [word, sign, scanner.take(is_part)?].concat(),
                None => word.to_owned(),
            };
            let number = Point::parse_value(&written).map_err(|error| start.blame(error))?;
            return Ok(Self::Number(number, written));
        }
        let numbers =
            ATTRIBUTES.into_iter().filter(|(known, _)| !known.is_word() && !known.is_of_network());
        let known = numbers
            .map(|(attribute, name)| (Self::Mean(attribute), name))
            .chain([(Self::Nodes, "nodes")]);
        match known.clone().find(|(_, name)| name.eq_ignore_ascii_case(word)) {
            Some((term, _)) => Ok(term),
            None if word.is_empty() => Err(start.expected("a number or an attribute")),
            None => {
                Err(start.blame(text::unknown("term of a rank", word, known.map(|known| known.1))))
            }
        }
    }

    fn level(&self) -> usize {
        match self {
            Self::Operation(_, operator, _) => usize::from(OPERATORS[1].contains(operator)),
            _ => OPERATORS.len(),
        }
    }

    /// Its text, in parentheses if it binds less tightly than `level`.
    fn shown(&self, level: usize) -> String {
        let text = match self {
            Self::Number(_, written) => written.clone(),
            Self::Nodes => "nodes".to_owned(),
            Self::Mean(attribute) => attribute.name().to_owned(),
            Self::Negated(term) => format!("-{}", term.shown(self.level())),
            Self::Operation(a, operator, b) => {
                format!("{} {operator} {}", a.shown(self.level()), b.shown(self.level() + 1))
            }
        };
        if self.level() < level { format!("({text})") } else { text }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.shown(0))
    }
}
