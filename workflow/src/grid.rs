//! Requests for virtual grids, in a subset of vgDL: `TightBagOf(n)[4:16] { n = [memory >= 8G] }`.

use std::fmt;
use std::str::FromStr;

use ecost_units::{Bandwidth, Bytes, Error, Result, Seconds, text};

use super::Resource;

const EXAMPLE: &str =
    "write it as `ClusterOf(node)[4:16] { node = [memory >= 8G && os == linux] }`";

/// A request for a number of nodes that meet constraints.
#[derive(Clone, Debug, PartialEq)]
pub struct GridRequest {
    /// How the nodes hang together.
    pub kind: GridKind,
    /// The fewest nodes.
    pub least: u32,
    /// The most nodes.
    pub most: u32,
    constraints: Vec<Constraint>,
}

/// How the nodes of a virtual grid hang together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridKind {
    /// Any nodes.
    LooseBag,
    /// Any nodes with a good network between them.
    TightBag,
    /// Nodes that are alike, with a good network between them.
    Cluster,
}

const KINDS: [(GridKind, &str); 3] = [
    (GridKind::LooseBag, "LooseBagOf"),
    (GridKind::TightBag, "TightBagOf"),
    (GridKind::Cluster, "ClusterOf"),
];
const NUMBERS: [&str; 8] =
    ["cores", "memory", "disk", "speed", "price", "failure_rate", "bandwidth", "latency"];
const WORDS: [&str; 4] = ["os", "arch", "machine", "software"];
/// Those of two characters come first, so that `>=` is not read as `>`.
const OPERATORS: [&str; 7] = [">=", "<=", "==", "!=", ">", "<", "="];

#[derive(Clone, Debug, PartialEq)]
struct Constraint {
    attribute: &'static str,
    operator: &'static str,
    written: String,
    number: f64,
}

impl GridRequest {
    /// Whether the nodes of `resource` meet the constraints. What it leaves unstated meets none.
    pub fn admits(&self, resource: &Resource) -> bool {
        self.constraints.iter().all(|constraint| {
            let size = |bytes: Option<Bytes>| bytes.is_some_and(|b| constraint.holds(b.0 as f64));
            match constraint.attribute {
                "cores" => constraint.holds(resource.cores.unwrap_or(1).into()),
                "memory" => size(resource.memory),
                "disk" => size(resource.disk),
                "speed" => constraint.holds(resource.speed.unwrap_or(1.0)),
                "price" => constraint.holds(resource.price.unwrap_or(0.0)),
                "failure_rate" => constraint.holds(resource.failure_rate.unwrap_or(0.0)),
                "os" => constraint.names(resource.os.as_slice()),
                "arch" => constraint.names(resource.arch.as_slice()),
                "machine" => constraint.names(resource.machine.as_slice()),
                "software" => constraint.names(&resource.software),
                _ => true,
            }
        })
    }

    /// Whether two of its nodes may have this network between them. Unless the request says
    /// otherwise, a good network has at least 100 MB/s and at most 5 ms.
    pub fn admits_network(&self, bandwidth: Bandwidth, latency: Seconds) -> bool {
        let meets = |attribute: &str, value: f64, good: bool| {
            let mut stated =
                self.constraints.iter().filter(|c| c.attribute == attribute).peekable();
            match stated.peek() {
                Some(_) => stated.all(|constraint| constraint.holds(value)),
                None => good || self.kind == GridKind::LooseBag,
            }
        };
        meets("bandwidth", bandwidth.0, bandwidth.0 >= 1e8)
            && meets("latency", latency.0, latency.0 <= 5e-3)
    }
}

impl Constraint {
    fn holds(&self, value: f64) -> bool {
        match self.operator {
            ">=" => value >= self.number,
            "<=" => value <= self.number,
            ">" => value > self.number,
            "<" => value < self.number,
            operator => (value == self.number) != (operator == "!="),
        }
    }

    fn names(&self, names: &[String]) -> bool {
        names.iter().any(|name| name.eq_ignore_ascii_case(&self.written)) != (self.operator == "!=")
    }

    fn parse(text: &str) -> Result<Self> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || "()".contains(c));
        let (name, rest) = text.split_at(text.find(['<', '>', '=', '!']).unwrap_or(text.len()));
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
        let operator = operator.ok_or_else(|| malformed(&format!("`{text}` compares nothing")))?;
        let (name, known) = (name.trim(), || NUMBERS.into_iter().chain(WORDS));
        let attribute = known().find(|known| known.eq_ignore_ascii_case(name));
        let attribute = attribute.ok_or_else(|| text::unknown("attribute", name, known()))?;
        let written =
            rest[operator.len()..].trim_matches(|c: char| c.is_whitespace() || "\"'".contains(c));
        if written.is_empty() || written.contains(|c| "<>=![]{}()|&".contains(c)) {
            return Err(malformed(&format!("`{text}` is not one comparison")));
        }
        let is_bare = written.parse::<f64>().is_ok();
        let number = match attribute {
            "memory" | "disk" | "bandwidth" | "latency" if is_bare => {
                let cause = format!("`{text}` has no unit");
                return Err(Error::new(cause, "add one, as in 8G, 1 Gbit/s or 5 ms"));
            }
            "memory" | "disk" => written.parse::<Bytes>()?.0 as f64,
            "bandwidth" => written.parse::<Bandwidth>()?.0,
            "latency" => written.parse::<Seconds>()?.0,
            _ if NUMBERS.contains(&attribute) => ecost_units::Point::parse_value(written)?,
            _ if operator.contains(['<', '>']) => {
                return Err(Error::new(format!("`{attribute}` has no order"), "use == or !="));
            }
            _ => 0.0,
        };
        Ok(Self { attribute, operator, written: written.to_owned(), number })
    }
}

fn malformed(cause: &str) -> Error {
    Error::new(format!("this is not a grid request: {cause}"), EXAMPLE)
}

fn kind(head: &str) -> Result<GridKind> {
    let named = head.rsplit('=').next().unwrap_or(head);
    let word = named.split('(').next().unwrap_or(named).trim();
    let bare = |word: &str| word.to_lowercase().replace(['-', '_', ' '], "");
    let found =
        KINDS.iter().find(|(_, name)| [bare(word), bare(word) + "of"].contains(&bare(name)));
    found
        .map(|(kind, _)| *kind)
        .ok_or_else(|| text::unknown("kind of grid", word, KINDS.map(|k| k.1)))
}

/// The constraints in `{ node = [ … ] }`, in which the name and the square brackets may be left out.
fn constraints(body: &str) -> Result<Vec<Constraint>> {
    let inside = body.strip_prefix('{').and_then(|body| body.strip_suffix('}')).map(str::trim);
    let inside = inside.or(body.is_empty().then_some(""));
    let inside = inside.ok_or_else(|| malformed("the constraints are not in braces"))?;
    if inside.contains('{') || inside.matches('[').count() > 1 || inside.contains("Of(") {
        return Err(Error::new(
            "a grid inside a grid is not supported",
            "ask for one bag or cluster",
        ));
    }
    let list = match inside.split_once('[') {
        Some((name, list)) if !name.trim_end().trim_end_matches('=').contains(['<', '>', '=']) => {
            list.strip_suffix(']').ok_or_else(|| malformed("a `]` is missing"))?
        }
        _ => inside,
    };
    let parts = list.split("&&").flat_map(|part| part.split(','));
    parts.filter(|part| !part.trim().is_empty()).map(Constraint::parse).collect()
}

impl FromStr for GridRequest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let no_count = || malformed("it has no [least:most] nodes");
        let (head, rest) = text.split_once('[').ok_or_else(no_count)?;
        let (range, body) = rest.split_once(']').ok_or_else(no_count)?;
        let (least, most) = range.split_once(':').unwrap_or((range, range));
        let (kind, counts) = (kind(head)?, (least.trim().parse(), most.trim().parse()));
        match counts {
            (Ok(least), Ok(most)) if 1 <= least && least <= most => {
                Ok(Self { kind, least, most, constraints: constraints(body.trim())? })
            }
            _ => Err(malformed(&format!("[{range}] is not a rising range of nodes from 1"))),
        }
    }
}

impl fmt::Display for GridRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(node)[{}:{}]", KINDS[self.kind as usize].1, self.least, self.most)?;
        let show = |c: &Constraint| format!("{} {} {}", c.attribute, c.operator, c.written);
        let constraints: Vec<String> = self.constraints.iter().map(show).collect();
        match constraints.is_empty() {
            true => Ok(()),
            false => write!(f, " {{ node = [{}] }}", constraints.join(" && ")),
        }
    }
}
