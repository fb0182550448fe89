//! The time formula of GrADS, with all its constants at 1.

use ecost_units::{Error, Result};

use crate::forecast::Forecast;

/// (A + B + C + D) / clock: A is the flops at the peak rate, and each further term is one level's
/// misses times the latency that the next level adds.
pub(crate) fn seconds(forecast: &Forecast, misses: &[f64]) -> Result<f64> {
    if !forecast.is_traced() {
        return Err(Error::new(
            "the GrADS formula needs flops and misses, and this model has only timings",
            "leave out --time-model grads, or fit a profile made by `ecost profile`",
        ));
    }
    let machine = forecast.machine;
    let loops = &forecast.workload.loops;
    let flops: f64 = loops.iter().map(|code| code.flops).sum();
    let instructions: f64 = loops.iter().map(|code| code.instructions).sum();
    // The formula gives a program without flops no compute time, so instructions stand in.
    let compute = match flops > instructions / 100.0 {
        true => flops / machine.flops_per_cycle,
        false => instructions / machine.issue_width,
    };
    let memory_cycles = machine.memory.latency.0 * 1e9 * machine.clock_ghz;
    let latencies: Vec<f64> =
        machine.caches.iter().map(|c| c.cycles).chain([memory_cycles]).collect();
    let stalls: f64 =
        misses.iter().zip(latencies.windows(2)).map(|(m, l)| m * (l[1] - l[0]).max(0.0)).sum();
    Ok((compute + stalls) * forecast.elapsed_share / (machine.clock_ghz * 1e9))
}
