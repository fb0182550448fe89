//! The time of a stopped run, from counts that rise as it goes: the progress that it prints, its
//! offset in the input, and its output.

use ecost_model::Projection;
use ecost_profile::Snapshot;

use super::Pair;

/// The doubt about a count that rose evenly in both runs, and about one that no finished run checks.
const LEAST_DOUBT: f64 = 0.04;
const UNCHECKED: f64 = 0.25;

/// The moments at which a count rose, as seconds and the share of its total.
struct Rises(Vec<(f64, f64)>);

impl Rises {
    fn of(timeline: &[Snapshot], count: fn(&Snapshot) -> Option<f64>, total: f64) -> Self {
        let mut rises: Vec<(f64, f64)> = Vec::new();
        for snapshot in timeline {
            let share = count(snapshot).map_or(0.0, |count| count / total);
            if share > rises.last().map_or(0.0, |last| last.1) {
                rises.push((snapshot.seconds.0, share));
            }
        }
        Self(rises)
    }

    /// When the count reaches its total at its later rate, and the doubt that comes from the rate's
    /// changes.
    fn end(&self) -> Option<(f64, f64)> {
        let rises = &self.0[self.0.len() / 5..];
        let [first, _, .., last] = *rises else { return None };
        let middle = rises[rises.len() / 2];
        let pace = |from: (f64, f64), to: (f64, f64)| (to.0 - from.0) / (to.1 - from.1);
        let rest = (1.0 - last.1).max(0.0) * pace(first, last);
        let unsteady =
            (pace(middle, last) / pace(first, middle)).ln().hypot(0.5 / rises.len() as f64);
        Some((last.0 + rest, unsteady * rest / (last.0 + rest)))
    }
}

/// `written` and `progress` are the totals that the finished runs lead one to expect.
pub(super) fn project(
    pair: &Pair,
    written: Option<Projection>,
    progress: Option<Projection>,
) -> Option<Projection> {
    let exactly = |value: f64| Projection { value, deviation: 0.0 };
    let goal = pair.stopped.last()?.goal.map(exactly);
    let gauges = [
        by_count(pair, |snapshot| snapshot.progress, goal.or(progress)),
        by_count(pair, |snapshot| snapshot.input, Some(exactly(1.0))),
        by_count(pair, |snapshot| Some(snapshot.written.0 as f64), written),
    ];
    gauges.into_iter().flatten().min_by(|a, b| a.deviation.total_cmp(&b.deviation))
}

fn by_count(
    pair: &Pair,
    count: fn(&Snapshot) -> Option<f64>,
    total: Option<Projection>,
) -> Option<Projection> {
    let (total, elapsed) = (total?, pair.stopped.last()?.seconds.0);
    let rises = Rises::of(pair.stopped, count, total.value);
    let (end, unsteady) = rises.end()?;
    let doubt = LEAST_DOUBT.hypot(unsteady).hypot(total.deviation);
    let Some(last) = pair.finished.last() else {
        // Only a count that is still rising can be believed unchecked.
        let is_rising = rises.0.last()?.0 > 0.7 * elapsed;
        return is_rising
            .then(|| Projection { value: end.max(elapsed), deviation: doubt.hypot(UNCHECKED) });
    };
    // The same reading of the first half of the finished run shows what the count leaves out. That
    // may be a fixed time, such as for the last batch, or a phase that grows with the size.
    let mut known = Rises::of(pair.finished, count, count(last)?);
    let seen = rises.0.last()?.1.max(0.5);
    known.0.truncate(known.0.partition_point(|rise| rise.1 <= seen).max(3));
    let (known_end, _) = known.end()?;
    let (scaled, shifted) = (end * last.seconds.0 / known_end, end + last.seconds.0 - known_end);
    let value = (scaled * shifted.max(end / 2.0)).sqrt();
    let deviation = doubt.hypot((scaled / value).ln()).hypot((value / end).ln() / 3.0);
    (value > elapsed).then_some(Projection { value, deviation })
}
