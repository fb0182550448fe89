//! Loops of known flops, against which a counter is checked before it is trusted.

use crate::arch::KnownLoop;

/// How far a count may be from the truth. Counters that take turns are scaled, and so inexact.
const TOLERANCE: f64 = 0.03;
const ITERATIONS: u64 = 10_000_000;

/// Checks a counter of this thread's `flops` on each loop, and says what is wrong with it.
pub(super) fn verify(
    mut flops: impl FnMut() -> Option<f64>,
    loops: &[KnownLoop],
) -> Result<(), String> {
    for known in loops {
        let before = flops().unwrap_or(0.0);
        (known.run)(ITERATIONS);
        let counted = flops().ok_or("the flop counter opened but never ran")? - before;
        let truth = (known.flops * ITERATIONS) as f64;
        if (counted / truth - 1.0).abs() > TOLERANCE {
            return Err(format!(
                "the flop counter gave {counted:.0} for a loop of {truth:.0} {} operations",
                known.name
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    thread_local!(static DONE: Cell<u64> = const { Cell::new(0) });

    #[test]
    fn only_a_counter_that_counts_rightly_is_trusted() {
        let pair = || KnownLoop { name: "fake", flops: 2, run: |n| DONE.set(DONE.get() + 2 * n) };
        // The counter sees this multiple of the work done, or nothing.
        let verdict =
            |factor: Option<f64>| verify(|| Some(factor? * DONE.get() as f64), &[pair(), pair()]);
        assert_eq!(verdict(Some(1.01)), Ok(()));
        assert!(verdict(Some(0.5)).unwrap_err().contains("gave 10000000 for a loop of 20000000"));
        assert!(verdict(Some(2.0)).is_err() && verdict(Some(0.0)).is_err());
        assert!(verdict(None).unwrap_err().contains("never ran"));
    }
}
