//! Whether an attempt departs from healthy runs, and why.

use ecost_record::{Departure, Flag};

use crate::trace::{Trace, Window};

/// A departure loses this share of some stretch that ends now, beyond what any healthy run did,
const LEAST_SHARE: f64 = 0.25;
/// and this share of the whole attempt's time,
const LEAST_OF_WHOLE: f64 = 0.1;
/// and so many seconds.
const LEAST_SECONDS: f64 = 0.5;
/// Two standard errors of a share of one second, from states that are sampled four times in it.
const SAMPLING_ERROR: f64 = 0.5;
/// Another node of a partition may wait this many times as much.
const OTHER_HOST: f64 = 2.0;
/// The bytes a second of a slow disk, at which input that healthy runs found cached may be read.
const COLD_READS: f64 = 50e6;
/// The bytes a second from which an attempt is taken to be reading from storage.
const BUSY_READS: f64 = 1e6;
/// Read-ahead alone does not read this many times what is wanted.
const REREAD: f64 = 1.5;
/// The share of the lost time for which memory must have been short, to be the cause.
const PRESSURE: f64 = 0.25;
/// The share of a host's cores by which it must be busier, for neighbours to be the cause.
const BUSIER: f64 = 0.25;
/// Inputs within this ratio of each other should need about the same CPU time for each byte.
const LIKE_SIZE: f64 = 1.25;

/// A healthy run, scaled to the attempt in question.
struct Reference<'a> {
    trace: &'a Trace,
    whole: Window,
    /// How many times larger the attempt is said to be.
    ratio: Option<f64>,
    /// How many times larger it is at least, by that or by what it has done already.
    growth: f64,
}

struct Comparison<'a> {
    trace: &'a Trace,
    whole: Window,
    references: Vec<Reference<'a>>,
    is_on_new_host: bool,
    /// The bytes that it has read from storage beyond any healthy run's.
    more_read: f64,
    /// Whether that is also more than it has asked for or mapped, so that it reads pages again.
    rereads: bool,
    /// The fewest lost seconds that count.
    least: f64,
}

/// The largest departure of `trace` from all the `healthy` runs, in a stretch that ends now.
pub(crate) fn departure(healthy: &[Trace], trace: &Trace) -> Option<Departure> {
    let (comparison, now) = (Comparison::new(healthy, trace)?, trace.samples.len());
    let windows = (0..now).map(|from| trace.window(from, now));
    let waits = windows.flat_map(|it| [comparison.starvation(&it), comparison.stall(&it)]);
    let (lost_seconds, cause) = waits
        .chain([comparison.thrashing(), comparison.slow_pace()])
        .flatten()
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    let (seconds, healthy_runs) = (comparison.whole.seconds, healthy.len());
    Some(Departure { cause, seconds, lost_seconds, healthy_runs })
}

impl<'a> Comparison<'a> {
    fn new(healthy: &'a [Trace], trace: &'a Trace) -> Option<Self> {
        let whole = trace.whole();
        let reference = |run: &'a Trace| {
            let (its, ratio) = (run.whole(), trace.size.ratio(&run.size));
            // A second and a megabyte more keep the ratios of next to nothing near 1.
            let done = ((whole.cpu + 1.0) / (its.cpu + 1.0))
                .max((whole.transferred + 1e6) / (its.transferred + 1e6));
            Reference { trace: run, whole: its, ratio, growth: done.max(ratio.unwrap_or(1.0)) }
        };
        let references: Vec<_> = healthy.iter().map(reference).collect();
        let expected = references.iter().map(|it| it.whole.seconds * it.growth).reduce(f64::min)?;
        let usual = references.iter().map(|it| it.whole.read * it.growth).fold(0.0, f64::max);
        let wanted = whole.transferred + trace.samples.last()?.peak_bytes as f64;
        Some(Self {
            more_read: whole.read - usual,
            rereads: whole.read > REREAD * usual.max(wanted),
            least: (LEAST_OF_WHOLE * expected.max(whole.seconds)).max(LEAST_SECONDS),
            is_on_new_host: healthy.iter().all(|run| run.host != trace.host),
            trace,
            whole,
            references,
        })
    }

    /// The largest figure of any healthy run.
    fn most(&self, of: impl Fn(&Reference<'_>) -> f64) -> f64 {
        self.references.iter().map(of).fold(0.0, f64::max)
    }

    fn counts(&self, lost: f64, within: f64) -> bool {
        lost >= self.least.max(LEAST_SHARE * within)
    }

    /// The seconds that `window` lost by a larger `share` than any healthy run had for as long, and
    /// beyond those that are `excused`, if they count.
    fn lost(&self, window: &Window, excused: f64, share: impl Fn(&Window) -> f64) -> Option<f64> {
        let own = share(window) - excused / window.seconds;
        let mut lost = own * window.seconds;
        for reference in &self.references {
            self.counts(lost, window.seconds).then_some(())?;
            // The phases of a larger run are longer. At an unknown size, any may last for ever.
            let stretch = reference.ratio.map_or(f64::INFINITY, |_| reference.growth.max(1.0));
            let usual = reference.trace.most(window.seconds / stretch, &share);
            let usual = if self.is_on_new_host { OTHER_HOST * usual } else { usual };
            // Work goes on in the rest of the time. Where little is left, its ratio is mostly noise.
            lost = lost.min(window.seconds * (own - usual) / (1.0 - usual).max(1.0 / 3.0));
        }
        self.counts(lost, window.seconds).then_some(lost)
    }

    fn starvation(&self, window: &Window) -> Option<(f64, Flag)> {
        Some((self.lost(window, 0.0, Window::starved)?, Flag::StarvedOfCpu))
    }

    fn stall(&self, window: &Window) -> Option<(f64, Flag)> {
        (!self.trace.is_fed).then_some(())?;
        let is_short = |lost: f64| self.rereads || self.pressure(window) >= PRESSURE * lost;
        let cold = if is_short(self.least) { 0.0 } else { self.more_read.clamp(0.0, window.read) };
        let error = SAMPLING_ERROR / window.seconds.sqrt();
        let lost = self.lost(window, cold / COLD_READS, |it| it.stalled(error))?;
        // The state that it was found in more than usual.
        let excess = |seconds: fn(&Window) -> f64| {
            seconds(window) / window.seconds - self.most(|it| seconds(&it.whole) / it.whole.seconds)
        };
        let asleep = excess(|it| (it.seconds - it.runnable - it.blocked).max(0.0));
        let blocked = excess(|it| it.blocked);
        // The run queue's delay leaves out a hypervisor's turns, and processes that came and went
        // between two samples. But a brief read also ends while the sensor has the task's core.
        let ready = excess(|it| (it.runnable - it.demand()).max(0.0));
        let cause = match () {
            () if asleep > blocked.max(ready) => Flag::Unexplained,
            () if ready > blocked && window.read < BUSY_READS * window.seconds => {
                Flag::StarvedOfCpu
            }
            () if is_short(lost) => Flag::StarvedOfMemory,
            () => Flag::WaitingOnIo,
        };
        Some((lost, cause))
    }

    /// The seconds in which memory was short, beyond the usual.
    fn pressure(&self, window: &Window) -> f64 {
        let usual = self.most(|it| it.whole.memory_pressure / it.whole.seconds);
        window.memory_pressure - usual * window.seconds
    }

    /// The pressure may be another's, unless the attempt's own pages are being evicted. Then it
    /// is the attempt's loss, and only a part: it leaves out the work of reading them again.
    fn thrashing(&self) -> Option<(f64, Flag)> {
        let lost = self.pressure(&self.whole).min(self.whole.seconds);
        (self.rereads && lost >= self.least / 2.0).then_some((lost, Flag::StarvedOfMemory))
    }

    /// Reclaim, and neighbours in the caches and on the memory bus, show only as more CPU time for
    /// the same bytes. So does a harder input, which is why a sign of either is needed too.
    fn slow_pace(&self) -> Option<(f64, Flag)> {
        let whole = &self.whole;
        let alike = self.references.iter().filter_map(|reference| {
            let ratio = reference.ratio.filter(|it| (1.0 / LIKE_SIZE..=LIKE_SIZE).contains(it))?;
            Some(ratio * cpu_to_pass(reference.trace, whole.transferred / ratio))
        });
        let needed: Vec<f64> = alike.collect();
        (needed.len() > 1 && !self.is_on_new_host && !self.trace.is_fed).then_some(())?;
        let excess = whole.cpu - needed.into_iter().fold(0.0, f64::max);
        let lost = excess * whole.seconds / whole.demand().max(whole.seconds);
        let busier =
            whole.host_busy / whole.seconds - self.most(|it| it.whole.host_busy / it.whole.seconds);
        let has_sign = busier >= BUSIER || self.pressure(whole) >= PRESSURE * lost;
        (has_sign && self.counts(lost, whole.seconds)).then_some((lost, Flag::StarvedOfMemory))
    }
}

/// The CPU time by which a run had surely transferred more than `bytes`, or else all of it.
fn cpu_to_pass(run: &Trace, bytes: f64) -> f64 {
    // Inputs differ a little, and a program may compute for long after it has read the last byte.
    let mut moments = (1..=run.samples.len()).map(|moment| run.window(0, moment));
    moments.find(|so_far| so_far.transferred > 1.05 * bytes).unwrap_or(run.whole()).cpu
}
