//! Measures a command at small sizes, and prints what to ask for at the real one:
//!
//!     cargo run --example request -- n=2000 ./matmul {n}

use ecost::estimate::{Question, estimate};
use ecost::measure::{Trials, options};
use ecost::{Result, machines};
use ecost_profiler::{Repeats, Runs};
use ecost_units::Seconds;

fn main() -> Result<()> {
    if let Some(result) = ecost::supervise_if_asked() {
        return result;
    }
    let mut words = std::env::args().skip(1);
    let at = words.next().unwrap_or_default().parse()?;
    let trials = Trials { command: words.collect(), inputs: Vec::new(), options: options(false)? };
    let plan = Runs { timing: Some(Repeats::Auto), ..Runs::default() };
    let question = Question { at, scan: Default::default(), budget: Some(Seconds(10.0)), plan };
    let found = estimate(trials, question, &mut ())?;
    let request = ecost::predict(&found.model?, &found.target, &machines::this()?)?.request()?;
    println!("ask for {} and {}", request.seconds, request.bytes.unwrap_or_default());
    Ok(())
}
