//! What to plan, by which policy and within which limits.

use std::path::PathBuf;

use ecost::plan::Loaded;
use ecost_scheduler::{Options, Policy};
use ecost_units::{Error, Point, Result, Seconds};
use ecost_workflow::GridRequest;

/// The arguments that say what to plan, and how.
#[derive(Clone, clap::Args)]
pub(crate) struct PlanArgs {
    /// A workflow: ecost's TOML, or WfFormat JSON
    pub(crate) workflow: PathBuf,
    /// What to run on [default: the cores and memory of this machine]
    #[arg(long, value_name = "FILE")]
    pub(crate) resources: Option<PathBuf>,
    /// best, heft, grads, min-min, max-min, sufferage, fcfs, titan, broker, cost, auction or externality
    #[arg(long, value_name = "NAME", default_value = "best")]
    policy: Policy,
    /// Find the cheapest plan that ends within this time, such as 2h30m
    #[arg(long, value_name = "TIME")]
    deadline: Option<Seconds>,
    /// Find the fastest plan that costs at most this. A run rents instances only with it, and within it
    #[arg(long, value_name = "PRICE", value_parser = price)]
    max_cost: Option<f64>,
    /// Add replicas until the chance of success is at least this, such as 0.99
    #[arg(long, value_name = "P", value_parser = probability)]
    reliability: Option<f64>,
    /// Use only nodes selected for a vgDL request, such as 'ClusterOf[4:16]{memory >= 8G}'
    #[arg(long, value_name = "REQUEST")]
    grid: Option<GridRequest>,
    /// The seed of the search
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Multiply the work budget, which is about a second; 0 turns the search off
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = weight)]
    effort: f64,
    /// The weight of run time in GrADS's rank
    #[arg(long, value_name = "WEIGHT", default_value_t = 1.0, value_parser = weight)]
    w1: f64,
    /// The weight of data movement in GrADS's rank
    #[arg(long, value_name = "WEIGHT", default_value_t = 1.0, value_parser = weight)]
    w2: f64,
    /// TITAN's weights of makespan, idle time and lateness [default: 1,0.25,1]
    #[arg(long, value_name = "M,I,L", value_parser = weights)]
    weights: Option<[f64; 3]>,
}

impl PlanArgs {
    /// Reads the workflow, and any `others` that share its resources.
    pub(crate) fn load(&self, others: &[PathBuf]) -> Result<Loaded> {
        Loaded::read(&self.workflow, others, self.resources.as_deref(), self.options())
    }

    fn options(&self) -> Options {
        let Self { policy, max_cost, reliability, seed, effort, w1, w2, .. } = *self;
        let (deadline, grid) = (self.deadline.map(|deadline| deadline.0), self.grid.clone());
        let weights = self.weights.unwrap_or(Options::default().weights);
        Options {
            policy,
            seed,
            effort,
            w1,
            w2,
            weights,
            deadline,
            max_cost,
            reliability,
            grid,
            standing: None,
        }
    }
}

fn in_range(value: f64, range: impl std::ops::RangeBounds<f64>, remedy: &str) -> Result<f64> {
    if range.contains(&value) { Ok(value) } else { Err(Error::new("it is out of range", remedy)) }
}

fn weight(text: &str) -> Result<f64> {
    in_range(Point::parse_value(text)?, 0.0..=1e6, "use a number from 0 to 1e6")
}

fn weights(text: &str) -> Result<[f64; 3]> {
    let weights: Vec<f64> = text.split(',').map(weight).collect::<Result<_>>()?;
    weights.try_into().map_err(|_| Error::new("these are not three weights", "write 1,0.25,1"))
}

fn price(text: &str) -> Result<f64> {
    in_range(Point::parse_value(text)?, 0.0.., "use 0 or more")
}

fn probability(text: &str) -> Result<f64> {
    let value = match text.strip_suffix('%') {
        Some(percent) => Point::parse_value(percent)? / 100.0,
        None => Point::parse_value(text)?,
    };
    in_range(value, 0.0..1.0, "use a probability below 1, such as 0.99 or 99%")
}
