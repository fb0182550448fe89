//! What follows an attempt that was stopped for its time or its memory.

use ecost_record::Verdict;

use crate::attempt::{Grant, Outcome};

/// Retries with twice the time or memory, unless the user states another number.
pub const RETRIES_FOR_MORE: u32 = 3;
/// Retries after the loss of a host, which is not the task's fault.
pub(crate) const RETRIES_FOR_LOSS: u32 = 5;
/// The attempts that one chain of checkpoints may have. This ends one that never would.
pub(crate) const MOST_CHAINED: u32 = 100;

/// The least that the attempt after `outcome` gets: twice of what ran out, and `None` of the other.
/// If the `ceiling` of time and memory was granted already, the error says so of the resource.
pub(crate) fn raised(
    outcome: &Outcome,
    grant: Grant,
    (most_seconds, most_bytes): (f64, u64),
) -> Result<Grant, &'static str> {
    let usage = outcome.usage;
    if outcome.verdict == Verdict::OutOfMemory {
        let had = grant.bytes.unwrap_or(256 << 20).max(usage.peak_bytes);
        let had = had.max(outcome.job.and_then(|job| job.address_space).unwrap_or(0));
        let more = Grant { bytes: Some(had.saturating_mul(2)), ..Grant::default() };
        return if grant.bytes >= Some(most_bytes) { Err("has no more") } else { Ok(more) };
    }
    if grant.seconds >= Some(most_seconds) && !outcome.is_link() {
        return Err("allows no more");
    }
    let had = grant.seconds.unwrap_or(usage.seconds.max(60.0));
    Ok(Grant { seconds: Some(2.0 * had), ..Grant::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempt::Checkpointed;

    #[test]
    fn only_what_ran_out_is_doubled_and_only_progress_goes_on_at_the_ceiling() {
        let grant = Grant { seconds: Some(60.0), bytes: Some(100), ..Grant::default() };
        let after = |verdict, advanced, ceiling| {
            let checkpoint = Checkpointed { resumed: true, advanced };
            let outcome = Outcome { checkpoint, ..Outcome::bare(verdict) };
            raised(&outcome, grant, ceiling).ok().map(|more| (more.seconds, more.bytes))
        };
        assert_eq!(after(Verdict::OutOfMemory, false, (60.0, 101)), Some((None, Some(200))));
        assert_eq!(after(Verdict::OutOfMemory, true, (61.0, 100)), None);
        assert_eq!(after(Verdict::OutOfTime, false, (61.0, 100)), Some((Some(120.0), None)));
        assert_eq!(after(Verdict::OutOfTime, false, (60.0, 101)), None);
        assert_eq!(after(Verdict::OutOfTime, true, (60.0, 100)), Some((Some(120.0), None)));
    }
}
