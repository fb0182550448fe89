//! What the user asks of a plan.

use ecost_workflow::GridRequest;

use crate::Policy;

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
        }
    }
}
