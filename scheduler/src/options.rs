//! What the user asks of a plan.

use std::str::FromStr;
use std::sync::Arc;

use ecost_units::{Error, Result, text};
use ecost_workflow::GridRequest;
use strum::{Display, IntoStaticStr, VariantArray};

use crate::Plan;

/// A way to choose where and in what order tasks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Policy {
    /// The list heuristics, then local search from the shortest.
    #[default]
    Best,
    /// HEFT with insertion.
    Heft,
    /// The shortest of the next three.
    Grads,
    /// GrADS's min-min.
    MinMin,
    /// GrADS's max-min.
    MaxMin,
    /// GrADS's sufferage.
    Sufferage,
    /// First come, first served.
    Fcfs,
    /// TITAN's genetic algorithm, planning anew as each sub-workflow arrives.
    Titan,
    /// TITAN's broker: each sub-workflow whole on the resource that finishes it first.
    Broker,
    /// The least sum of node-hours and the price of waiting, as in ISS.
    Cost,
    /// The most valuable sub-workflows that can end by their deadlines, at VCG prices.
    Auction,
    /// A queue whose head runs if it is worth the others' waiting, and pays them for that.
    Externality,
}

impl Policy {
    /// Every policy.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// Whether it goes by bids, and so may leave sub-workflows out.
    pub fn is_market(self) -> bool {
        matches!(self, Self::Auction | Self::Externality)
    }

    /// What `--policy` calls it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let text = if text.eq_ignore_ascii_case("iss") { Self::Cost.name() } else { text };
        let found = Self::all().find(|policy| bare(policy.name()) == bare(text));
        found.ok_or_else(|| text::unknown("policy", text, Self::all().map(Self::name)))
    }
}

/// How to plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The policy.
    pub policy: Policy,
    /// The seed of the searches. The same input and seed give the same plan.
    pub seed: u64,
    /// Multiplies the work budgets. At 1 a search takes up to about a second.
    pub effort: f64,
    /// The weight of eCost in GrADS's rank.
    pub w1: f64,
    /// The weight of dCost in GrADS's rank.
    pub w2: f64,
    /// The weights of makespan, idle time and lateness in TITAN's penalty.
    pub weights: [f64; 3],
    /// Asks for the cheapest plan that ends by this time.
    pub deadline: Option<f64>,
    /// Asks for the fastest plan that costs at most this.
    pub max_cost: Option<f64>,
    /// Asks for replicas until the chance of success is at least this.
    pub reliability: Option<f64>,
    /// Confines the plan to nodes selected for this request.
    pub grid: Option<GridRequest>,
    /// The plan that a run began with. The groups that it admitted stay admitted, and its grid
    /// stands while all its nodes last.
    pub standing: Option<Arc<Plan>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policy: Policy::Best,
            seed: 0,
            effort: 1.0,
            w1: 1.0,
            w2: 1.0,
            weights: [1.0, 0.25, 1.0],
            deadline: None,
            max_cost: None,
            reliability: None,
            grid: None,
            standing: None,
        }
    }
}
