//! Plans workflows on resources.
//!
//! A [`Problem`] joins a workflow, resources and [`Costs`]. A policy chooses an order and places,
//! one simulator sets the times, and [`check`] verifies the plan before [`plan`] returns it.
#![forbid(unsafe_code)]

mod bound;
mod check;
mod costs;
pub mod critical;
mod explain;
mod grid;
mod market;
pub mod online;
mod options;
mod plan;
mod planner;
mod policies;
mod problem;
pub mod queue;
mod rank;
mod reliability;
mod rent;
mod report;
mod search;
mod simulator;

pub use check::check;
pub use costs::{Costs, PlainSeconds};
pub use explain::{Alternative, Explanation, explain};
pub use market::admitted_tasks;
pub use options::{Options, Policy};
pub use plan::{
    Auction, Cost, Grid, GridPart, GroupOutcome, Instance, Money, Placement, Plan, Substitution,
    Trial,
};
pub use planner::{pareto, plan, smallest_grid};
pub use problem::{Problem, Started, State};
pub use report::price_of_use;
