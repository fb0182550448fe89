//! Attempts as evidence: what each shows of the time and memory of a whole run.

use std::collections::HashMap;

use ecost_binder::history::Row;
use ecost_predictor::history::Reading;
use ecost_record::{Coverage, Verdict};

/// How many of the latest runs count: of the size or command in question, and of all others. As
/// many kills count besides, so that no later success hides one.
const RECENT: (usize, usize) = (10, 50);

/// An attempt that finished or was killed. The last of a chain has the measurements of all of it.
pub(super) struct Run {
    pub(super) row: Row,
    pub(super) seconds: Reading,
    pub(super) peak_bytes: Reading,
}

impl Run {
    fn of(row: Row) -> Self {
        let (used, is) = (row.measured, |verdict: Verdict| row.verdict == verdict.to_string());
        let peak = (used.coverage == Coverage::Whole).then_some(used.peak_bytes as f64);
        let seconds = match () {
            () if is(Verdict::Succeeded) => Reading::Exact(used.seconds),
            () if is(Verdict::OutOfTime) && !row.checkpointed => {
                Reading::Killed(row.requested_seconds.unwrap_or(0.0).max(used.seconds))
            }
            () if is(Verdict::OutOfTime) || is(Verdict::OutOfMemory) => {
                Reading::AtLeast(used.seconds)
            }
            () => Reading::Unknown,
        };
        let peak_bytes = match peak {
            _ if is(Verdict::OutOfMemory) => {
                Reading::Killed((row.requested_bytes.unwrap_or(0) as f64).max(peak.unwrap_or(0.0)))
            }
            Some(peak) if is(Verdict::Succeeded) => Reading::Exact(peak),
            Some(peak) if is(Verdict::OutOfTime) => Reading::AtLeast(peak),
            _ => Reading::Unknown,
        };
        Self { row, seconds, peak_bytes }
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.seconds, Reading::Exact(_))
    }

    pub(super) fn is_killed(&self) -> bool {
        [self.seconds, self.peak_bytes].iter().any(|reading| matches!(reading, Reading::Killed(_)))
    }
}

/// The runs among `rows`, which are oldest first. A failure shows nothing.
pub(super) fn runs(rows: impl IntoIterator<Item = Row>) -> Vec<Run> {
    rows.into_iter().map(Run::of).filter(|run| run.seconds != Reading::Unknown).collect()
}

/// Runs of one program in one place, each under the name of its size or its command.
#[derive(Default)]
pub(super) struct Series {
    runs: Vec<Run>,
    /// Indices of `runs`, oldest first.
    by_name: HashMap<String, Vec<usize>>,
    kills: Vec<usize>,
}

impl Series {
    pub(super) fn push(&mut self, name: String, run: Run) {
        let same = self.by_name.entry(name).or_default();
        if run.is_finished() && run.peak_bytes == Reading::Unknown {
            // Work has moved out of the sensor's sight, so earlier peaks no longer say what is needed.
            for index in same.iter().rev().take(RECENT.1) {
                let peak = &mut self.runs[*index].peak_bytes;
                if matches!(peak, Reading::Exact(_)) {
                    *peak = Reading::Unknown;
                }
            }
        }
        same.push(self.runs.len());
        self.kills.extend(run.is_killed().then_some(self.runs.len()));
        self.runs.push(run);
    }

    /// The runs that count for `name`: its own, and those of other names.
    pub(super) fn recent(&self, name: &str) -> [Vec<&Run>; 2] {
        let own = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
        let killed = own.iter().rev().filter(|index| self.runs[**index].is_killed());
        let others = (0..self.runs.len()).rev().take(RECENT.1);
        let others = others.chain(self.kills.iter().rev().take(RECENT.1).copied());
        [
            own.iter().rev().take(RECENT.0).chain(killed.take(RECENT.1)).copied().collect(),
            others.filter(|index| own.binary_search(index).is_err()).collect(),
        ]
        .map(|mut indices: Vec<usize>| {
            indices.sort_unstable();
            indices.dedup();
            indices.into_iter().map(|index| &self.runs[index]).collect()
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use ecost_record::Usage;

    use super::*;

    pub(in crate::history) fn row(verdict: Verdict, seconds: f64, peak_bytes: u64) -> Row {
        Row {
            verdict: verdict.to_string(),
            requested_seconds: Some(60.0),
            requested_bytes: Some(100),
            measured: Usage { seconds, peak_bytes, coverage: Coverage::Whole, ..Usage::default() },
            ..Row::default()
        }
    }

    fn readings<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<(Reading, Reading)> {
        runs.into_iter().map(|run| (run.seconds, run.peak_bytes)).collect()
    }

    #[test]
    fn kills_are_lower_bounds_and_failures_show_nothing() {
        let rows = [
            row(Verdict::OutOfMemory, 2.0, 90),
            row(Verdict::Failed, 1.0, 5),
            row(Verdict::OutOfTime, 59.0, 70),
        ];
        let expected = [
            (Reading::AtLeast(2.0), Reading::Killed(100.0)),
            (Reading::Killed(60.0), Reading::AtLeast(70.0)),
        ];
        assert_eq!(readings(&runs(rows)), expected);
    }

    #[test]
    fn a_segment_of_a_chain_is_neither_a_whole_run_nor_a_kill() {
        let segment = Row { checkpointed: true, ..row(Verdict::OutOfTime, 60.0, 80) };
        assert_eq!(readings(&runs([segment])), [(Reading::AtLeast(60.0), Reading::AtLeast(80.0))]);
    }

    #[test]
    fn no_memory_is_learnt_from_a_partial_measurement_or_from_before_it() {
        let mut series = Series::default();
        for (peak, coverage) in [
            (9, Coverage::Unknown),
            (70, Coverage::Whole),
            (11, Coverage::Partial),
            (60, Coverage::Whole),
        ] {
            let mut row = row(Verdict::Succeeded, 1.0, peak);
            row.measured.coverage = coverage;
            series.push("a".into(), Run::of(row));
        }
        let peaks = Vec::from_iter(series.recent("a")[0].iter().map(|run| run.peak_bytes));
        assert_eq!(
            peaks,
            [Reading::Unknown, Reading::Unknown, Reading::Unknown, Reading::Exact(60.0)]
        );
    }

    #[test]
    fn a_kill_outlasts_any_number_of_later_runs() {
        let mut series = Series::default();
        let later = std::iter::repeat_n(row(Verdict::Succeeded, 1.0, 1), 200);
        let rows = [row(Verdict::OutOfTime, 60.0, 1)].into_iter().chain(later);
        runs(rows).into_iter().for_each(|run| series.push("a".into(), run));
        assert_eq!(series.recent("a")[0][0].seconds, Reading::Killed(60.0));
        assert_eq!(series.recent("b")[1][0].seconds, Reading::Killed(60.0));
    }
}
