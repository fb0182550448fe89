//! Formulas in a program's parameters, stored as the text that people read.

use std::fmt;
use std::str::FromStr;

use ecost_units::{Error, Point, Result, significant};
use serde::{Deserialize, Serialize};

/// A sum of terms, written like `2*n^3 + 0.5*n*log2(n) - 40`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Formula(pub Vec<Term>);

/// A coefficient times some factors, each a function of one named parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Term(pub f64, pub Vec<(String, Growth)>);

/// A function of one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    /// `n^power`
    Power(f64),
    /// `log2(n)`
    Log,
    /// `base^n`
    Exponential(f64),
}

impl Growth {
    /// The function's value.
    pub fn at(self, value: f64) -> f64 {
        match self {
            Self::Power(power) if power.fract() == 0.0 => value.powi(power as i32),
            Self::Power(power) => value.powf(power),
            Self::Log => value.log2(),
            Self::Exponential(base) => base.powf(value),
        }
    }
}

impl Formula {
    /// A formula without parameters.
    pub fn constant(value: f64) -> Self {
        Self(if value == 0.0 { Vec::new() } else { vec![Term(value, Vec::new())] })
    }

    /// The value at `point`. Formulas stand for amounts, so a negative or undefined sum is 0.
    pub fn at(&self, point: &Point) -> f64 {
        let factor =
            |(name, growth): &(String, Growth)| point.get(name).map_or(0.0, |v| growth.at(v));
        let sum: f64 = self.0.iter().map(|t| t.0 * t.1.iter().map(factor).product::<f64>()).sum();
        if sum > 0.0 { sum } else { 0.0 }
    }

    /// Whether the formula is 0 everywhere.
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// Every factor of every term.
    pub fn factors(&self) -> impl Iterator<Item = (&str, Growth)> {
        self.0.iter().flat_map(|term| &term.1).map(|(name, growth)| (name.as_str(), *growth))
    }

    /// This formula times a number.
    #[must_use]
    pub fn scaled(mut self, factor: f64) -> Self {
        self.0.iter_mut().for_each(|term| term.0 *= factor);
        self
    }

    /// This formula plus a number.
    #[must_use]
    pub fn shifted(mut self, offset: f64) -> Self {
        match self.0.iter_mut().find(|term| term.1.is_empty()) {
            Some(constant) => constant.0 += offset,
            None => self.0.push(Term(offset, Vec::new())),
        }
        self
    }

    /// This formula with its coefficients cut to `digits` significant digits, and no term of 0.
    #[must_use]
    pub fn rounded(mut self, digits: usize) -> Self {
        self.0.retain(|term| term.0 != 0.0);
        self.0.iter_mut().for_each(|term| term.0 = significant(term.0, digits));
        self
    }
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_word)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("0");
        }
        for (index, Term(coefficient, factors)) in self.0.iter().enumerate() {
            f.write_str(match (index, *coefficient < 0.0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            match coefficient.abs() {
                size if (1e-3..1e7).contains(&size) => write!(f, "{size}")?,
                size => write!(f, "{size:e}")?,
            }
            for (name, growth) in factors {
                let name = if is_plain(name) { name.clone() } else { format!("{{{name}}}") };
                match growth {
                    Growth::Power(1.0) => write!(f, "*{name}")?,
                    Growth::Power(power) => write!(f, "*{name}^{power}")?,
                    Growth::Log => write!(f, "*log2({name})")?,
                    Growth::Exponential(base) => write!(f, "*{base}^{name}")?,
                }
            }
        }
        Ok(())
    }
}

/// The text of a formula that is still to be read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn number(&mut self) -> Option<f64> {
        self.0 = self.0.trim_start();
        let mut last = 'e';
        let text = self.take_while(|c| {
            let signed = std::mem::replace(&mut last, c) == 'e' && "+-".contains(c);
            signed || c.is_ascii_digit() || ".e".contains(c)
        });
        text.parse().ok().filter(|value: &f64| value.is_finite())
    }

    fn name(&mut self) -> Option<String> {
        if self.take("{") {
            let name = self.take_while(|c| c != '}');
            return self.take("}").then(|| name.to_owned());
        }
        self.0 = self.0.trim_start();
        Some(self.take_while(is_word)).filter(|name| is_plain(name)).map(str::to_owned)
    }

    fn factor(&mut self) -> Option<(String, Growth)> {
        if self.take("log2(") {
            let name = self.name()?;
            return self.take(")").then_some((name, Growth::Log));
        }
        if self.0.trim_start().starts_with(|c: char| c.is_ascii_digit()) {
            let base = self.number().filter(|_| self.take("^"))?;
            return Some((self.name()?, Growth::Exponential(base)));
        }
        let name = self.name()?;
        Some((name, Growth::Power(if self.take("^") { self.number()? } else { 1.0 })))
    }

    fn formula(&mut self) -> Option<Formula> {
        let (mut terms, mut sign) = (Vec::new(), 1.0);
        loop {
            let mut term = Term(sign * self.number()?, Vec::new());
            while self.take("*") {
                term.1.push(self.factor()?);
            }
            terms.extend((term.0 != 0.0).then_some(term));
            sign = match () {
                () if self.take("+") => 1.0,
                () if self.take("-") => -1.0,
                () => return self.0.trim().is_empty().then_some(Formula(terms)),
            };
        }
    }
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Reader(text).formula().ok_or_else(|| {
            Error::new(format!("`{text}` is not a formula"), "write it as 2*n^3 + 1*n*log2(n) - 40")
        })
    }
}

impl TryFrom<String> for Formula {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|error: Error| format!("{}; {}", error.cause(), error.remedy()))
    }
}

impl From<Formula> for String {
    fn from(formula: Formula) -> Self {
        formula.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_formula_is_read_as_it_is_written() {
        let formula: Formula = "2*n^3 - 1e1*n*log2(n) + 3*2^{my p} + 8*n^-1".parse().unwrap();
        let point = Point::from_iter([("n", 8.0), ("my p", 4.0)]);
        assert_eq!(formula.at(&point), 1024.0 - 240.0 + 48.0 + 1.0);
        for text in ["", "n", "2*", "2*n^", "2 3", "1*log2(n", "1e999"] {
            assert!(text.parse::<Formula>().is_err(), "{text}");
        }
    }

    fn term() -> impl Strategy<Value = Term> {
        let growth = prop_oneof![
            (-3.0..6.0).prop_map(Growth::Power),
            Just(Growth::Log),
            (1.0..4.0).prop_map(Growth::Exponential)
        ];
        let factors = prop::collection::vec(("[a-z2 *-]{1,4}", growth), 0..3);
        (-30.0..30.0f64, any::<bool>(), factors).prop_map(|(power, minus, factors)| {
            Term(power.exp() * if minus { -1.0 } else { 1.0 }, factors)
        })
    }

    proptest! {
        #[test]
        fn text_loses_nothing(terms in prop::collection::vec(term(), 0..4)) {
            let formula = Formula(terms);
            prop_assert_eq!(formula.to_string().parse(), Ok(formula));
        }
    }
}
