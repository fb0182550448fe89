//! Prints the median seconds from a parsed workflow and resources to a checked HEFT plan.
//!
//! `bench/scheduler/run heft` sets this beside SAGA's time for the same step.

use std::error::Error;
use std::time::Instant;

use ecost_scheduler::{Options, PlainSeconds, Policy, Problem, plan};
use ecost_workflow::{Resources, Workflow};

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = std::env::args_os().skip(1).map(std::fs::read_to_string);
    let mut next = || files.next().ok_or("usage: time_heft WORKFLOW RESOURCES");
    let (workflow, resources) = (Workflow::parse(&next()??)?, Resources::parse(&next()??)?);
    let options = Options { policy: Policy::Heft, ..Options::default() };
    let mut times = [0.0; 21];
    for time in &mut times {
        let began = Instant::now();
        plan(&Problem::new(&workflow, &resources, &PlainSeconds)?, &options)?;
        *time = began.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    println!("{}", times[times.len() / 2]);
    Ok(())
}
