//! Requests for virtual grids, in vgDL: `TightBagOf(n)[4:16] { n = [memory >= 8G] }`.

mod constraint;
mod equivalence;
mod parse;
mod rank;
mod scanner;

use std::fmt;

use ecost_units::{Bandwidth, Seconds};

use crate::Resource;
use constraint::{Attribute, Constraints};
pub use equivalence::Choice;
use equivalence::Equivalence;
pub use rank::Rank;

/// The least bandwidth that counts as high: 100 MB/s.
const HIGH_BANDWIDTH: f64 = 1e8;
/// The most latency that counts as low.
const LOW_LATENCY: f64 = 5e-3;

/// A request for nodes, and what will do if they cannot be had.
#[derive(Clone, Debug, PartialEq)]
pub struct GridRequest {
    /// The first choice.
    pub root: Part,
    equivalences: Vec<Equivalence>,
}

/// A request, or a piece of one. No two pieces share a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// A bag or a cluster.
    Aggregate(Box<Aggregate>),
    /// Parts in a row, and the connector between each and the next.
    Joined(Vec<Part>, Vec<Connector>),
}

/// A number of nodes that meet constraints, or of smaller grids.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    /// How the members hang together.
    pub kind: GridKind,
    /// What the request calls a member.
    pub name: String,
    /// The fewest members.
    pub least: u32,
    /// The most members.
    pub most: u32,
    /// What makes one selection better than another.
    pub rank: Option<Rank>,
    /// What each member is.
    pub members: Members,
}

/// What an aggregate is made of.
#[derive(Clone, Debug, PartialEq)]
pub enum Members {
    /// Nodes, of which [`Aggregate::admits`] tells.
    Nodes(Constraints),
    /// Grids that each meet this request.
    Grids(Part),
}

/// How the members of an aggregate hang together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridKind {
    /// Anyhow.
    LooseBag,
    /// With a good network between them.
    TightBag,
    /// They are alike, with a good network between them.
    Cluster,
}

const KINDS: [(GridKind, &str); 3] = [
    (GridKind::LooseBag, "LooseBagOf"),
    (GridKind::TightBag, "TightBagOf"),
    (GridKind::Cluster, "ClusterOf"),
];

/// The network between each node of one part and each node of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connector {
    /// It is good, as within a tight bag.
    Close,
    /// It is not.
    Far,
    /// Its bandwidth is high.
    HighBandwidth,
    /// Its bandwidth is not.
    LowBandwidth,
}

const CONNECTORS: [(Connector, &str); 4] = [
    (Connector::Close, "close"),
    (Connector::Far, "far"),
    (Connector::HighBandwidth, "highBW"),
    (Connector::LowBandwidth, "lowBW"),
];

impl Connector {
    /// Whether this network is as it says.
    #[inline]
    pub fn holds(self, bandwidth: Bandwidth, latency: Seconds) -> bool {
        let is_high = bandwidth.0 >= HIGH_BANDWIDTH;
        match self {
            Self::Close => is_high && latency.0 <= LOW_LATENCY,
            Self::Far => !is_high || latency.0 > LOW_LATENCY,
            Self::HighBandwidth => is_high,
            Self::LowBandwidth => !is_high,
        }
    }
}

impl Part {
    /// Its aggregates of nodes, in the order in which they are written.
    fn innermost(&mut self) -> Vec<&mut Aggregate> {
        match self {
            Self::Joined(parts, _) => parts.iter_mut().flat_map(Self::innermost).collect(),
            Self::Aggregate(aggregate) => match aggregate.members {
                Members::Grids(ref mut part) => part.innermost(),
                Members::Nodes(_) => vec![aggregate],
            },
        }
    }

    /// The most aggregates of nodes that a selection for it has.
    fn size(&self) -> u32 {
        match self {
            Self::Joined(parts, _) => parts.iter().map(Self::size).fold(0, u32::saturating_add),
            Self::Aggregate(aggregate) => match &aggregate.members {
                Members::Grids(part) => aggregate.most.saturating_mul(part.size()),
                Members::Nodes(_) => 1,
            },
        }
    }
}

impl Aggregate {
    /// Whether the nodes of `resource` can be its members. What that leaves unstated meets no constraint.
    pub fn admits(&self, resource: &Resource) -> bool {
        matches!(&self.members, Members::Nodes(constraints) if constraints.admit(resource))
    }

    /// Whether two of its members may have this network between them.
    pub fn admits_network(&self, bandwidth: Bandwidth, latency: Seconds) -> bool {
        let meets = |attribute: Attribute, value: f64, is_good: bool| {
            let stated = match &self.members {
                Members::Nodes(constraints) => constraints.allow(attribute, value),
                Members::Grids(_) => None,
            };
            stated.unwrap_or(is_good || self.kind == GridKind::LooseBag)
        };
        meets(Attribute::Bandwidth, bandwidth.0, bandwidth.0 >= HIGH_BANDWIDTH)
            && meets(Attribute::Latency, latency.0, latency.0 <= LOW_LATENCY)
    }
}

impl fmt::Display for GridRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root)?;
        self.equivalences.iter().try_for_each(|equivalence| write!(f, "; {equivalence}"))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, connectors) = match self {
            Self::Aggregate(aggregate) => return aggregate.fmt(f),
            Self::Joined(parts, connectors) => (parts, connectors),
        };
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                write!(f, " {} ", CONNECTORS[connectors[index - 1] as usize].1)?;
            }
            match part {
                Self::Joined(..) => write!(f, "({part})")?,
                Self::Aggregate(_) => part.fmt(f)?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, least, most, rank, members } = self;
        write!(f, "{}({name})[{least}:{most}]", KINDS[*kind as usize].1)?;
        rank.iter().try_for_each(|rank| write!(f, " [rank = {rank}]"))?;
        match members {
            Members::Nodes(constraints) if constraints.0.is_empty() => Ok(()),
            Members::Nodes(constraints) => write!(f, " {{ {name} = [{constraints}] }}"),
            Members::Grids(part) => write!(f, " {{ {name} = {part} }}"),
        }
    }
}
