//! The grammar of a request, which `docs/reference/virtual-grids.md` states.

use std::str::FromStr;

use ecost_units::{Error, Result, text};

use super::constraint::Constraints;
use super::equivalence::Equivalence;
use super::scanner::Scanner;
use super::{Aggregate, CONNECTORS, GridKind, GridRequest, KINDS, Members, Part, Rank};

/// Of aggregates of nodes, with the nested ones counted as often as they may occur.
const MOST_PARTS: u32 = 1000;
/// Of ways to combine the substitutions.
const MOST_CHOICES: usize = 256;

impl FromStr for GridRequest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scanner, mut root, mut equivalences) = (&mut Scanner::new(text)?, None, Vec::new());
        while !scanner.rest().is_empty() {
            if root.is_some() || Equivalence::is_next(*scanner) {
                equivalences.push(Equivalence::read(scanner)?);
            } else {
                label(scanner)?;
                root = Some(part(scanner)?);
            }
            if !scanner.eat(";") && !scanner.rest().is_empty() {
                return Err(scanner.expected("`;` or the end"));
            }
        }
        let request = Self {
            root: root.ok_or_else(|| scanner.expected("a bag or a cluster"))?,
            equivalences,
        };
        if request.root.size() > MOST_PARTS {
            let cause = format!(
                "the request may come to more bags and clusters than the limit of {MOST_PARTS}"
            );
            return Err(Error::new(cause, "lower the most members of the outer aggregates"));
        }
        if request.count_choices() > MOST_CHOICES {
            let cause =
                format!("the equivalences combine in more ways than the limit of {MOST_CHOICES}");
            return Err(Error::new(
                cause,
                "state fewer, or ask for fewer aggregates that they apply to",
            ));
        }
        Ok(request)
    }
}

/// Whether an aggregate begins here, perhaps in parentheses. A comparison has no bracket after its word.
fn is_at_part(mut scanner: Scanner<'_>) -> bool {
    while scanner.eat("(") {}
    let is_named = scanner.name().is_ok_and(|name| !name.is_empty());
    is_named && (scanner.sees("[") || scanner.sees("("))
}

/// Reads `name =`, if a part or a list of constraints follows it.
fn label<'t>(scanner: &mut Scanner<'t>) -> Result<Option<&'t str>> {
    let mut ahead = *scanner;
    let name = ahead.name()?;
    let is_label = !name.is_empty() && ahead.eat("=") && (ahead.sees("[") || is_at_part(ahead));
    if is_label {
        *scanner = ahead;
    }
    Ok(is_label.then_some(name))
}

fn part(scanner: &mut Scanner<'_>) -> Result<Part> {
    let (mut parts, mut connectors) = (Vec::new(), Vec::new());
    loop {
        parts.push(match scanner.sees("(") {
            true => scanner.within(["(", ")"], part)?,
            false => Part::Aggregate(aggregate(scanner)?.into()),
        });
        let (start, word) = (*scanner, scanner.name()?);
        if word.is_empty() {
            return Ok(if connectors.is_empty() {
                parts.remove(0)
            } else {
                Part::Joined(parts, connectors)
            });
        }
        let known = CONNECTORS.iter().find(|(_, name)| name.eq_ignore_ascii_case(word));
        let unknown =
            || start.blame(text::unknown("connector", word, CONNECTORS.map(|known| known.1)));
        connectors.push(known.ok_or_else(unknown)?.0);
    }
}

fn aggregate(scanner: &mut Scanner<'_>) -> Result<Aggregate> {
    scanner.count()?;
    let (kind, mut name) = (kind(scanner)?, None);
    if scanner.eat("(") {
        name = Some(scanner.name()?).filter(|name| !name.is_empty());
        scanner.expect(")")?;
    }
    let (least, most) = range(scanner)?;
    let rank = scanner.eat("[").then(|| rank(scanner)).transpose()?;
    let mut members = Members::Nodes(Constraints::default());
    if scanner.sees("{") {
        members = scanner.within(["{", "}"], |scanner| {
            name = name.or(label(scanner)?);
            match scanner.rest().chars().next() {
                Some('}') => Ok(Members::Nodes(Constraints::default())),
                Some('[') => Constraints::read_bracketed(scanner).map(Members::Nodes),
                _ if is_at_part(*scanner) => part(scanner).map(Members::Grids),
                _ => Constraints::read(scanner).map(Members::Nodes),
            }
        })?;
    }
    let unnamed = if matches!(members, Members::Nodes(_)) { "node" } else { "part" };
    Ok(Aggregate { kind, name: name.unwrap_or(unnamed).to_owned(), least, most, rank, members })
}

fn kind(scanner: &mut Scanner<'_>) -> Result<GridKind> {
    let (start, word) = (*scanner, scanner.take(|c| c.is_alphanumeric() || "-_ ".contains(c))?);
    let bare = word.to_lowercase().replace(['-', '_', ' '], "");
    let is_meant = |name: &str| {
        name.eq_ignore_ascii_case(&bare) || name.eq_ignore_ascii_case(&format!("{bare}of"))
    };
    match KINDS.iter().find(|(_, name)| is_meant(name)) {
        Some((kind, _)) => Ok(*kind),
        None if word.is_empty() => Err(start.expected("a bag or a cluster")),
        None => Err(start.blame(text::unknown("kind of grid", word, KINDS.map(|known| known.1)))),
    }
}

/// Reads `[least:most]` or `[count]`.
fn range(scanner: &mut Scanner<'_>) -> Result<(u32, u32)> {
    let count = |scanner: &mut Scanner<'_>| {
        let (start, digits) = (*scanner, scanner.take(|c| c.is_ascii_digit())?);
        digits.parse::<u32>().map_err(|_| start.expected("a count of members"))
    };
    let start = *scanner;
    scanner.expect("[")?;
    let least = count(scanner)?;
    let most = if scanner.eat(":") { count(scanner)? } else { least };
    if least == 0 || least > most {
        let cause = format!("[{least}:{most}] is not a rising range from 1");
        return Err(
            start.blame(Error::new(cause, "write the least and the most members, as in [4:16]"))
        );
    }
    scanner.expect("]").map(|()| (least, most))
}

/// Reads what follows the bracket of `[rank = …]`.
fn rank(scanner: &mut Scanner<'_>) -> Result<Rank> {
    let start = *scanner;
    if !scanner.name()?.eq_ignore_ascii_case("rank") {
        return Err(start.expected("`rank`"));
    }
    scanner.expect("=")?;
    let rank = Rank::read(scanner)?;
    scanner.expect("]").map(|()| rank)
}
