//! Judges recorded attempts anew, for `bench/signatures/run --rescore`.
//!
//! Each line of the input is a step's traces, oldest first, as JSON. Each line of the output has,
//! for each of them, its departure or `null`.

use ecost_signature::{Signature, Trace};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for line in std::io::stdin().lines() {
        let mut signature = Signature::default();
        let judge = |trace: Trace| {
            let departure = signature.replay(&trace);
            signature.learn([Trace { flag: departure.map(|it| it.cause), ..trace }]);
            departure
        };
        let traces: Vec<Trace> = serde_json::from_str(&line?)?;
        println!("{}", serde_json::to_string(&Vec::from_iter(traces.into_iter().map(judge)))?);
    }
    Ok(())
}
