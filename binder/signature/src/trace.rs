//! The samples of one attempt, and what happened between any two of them.

use ecost_record::{Counters, Coverage, Flag, Usage};
use serde::{Deserialize, Serialize};

/// Over fewer seconds than this, the kernel's ticks and the sensor's own delay decide the shares.
const LEAST_SPACING: f64 = 0.4;
/// How many samples a trace keeps, however long its attempt runs.
pub(crate) const MOST_SAMPLES: usize = 48;
/// A run that lost this share of its time to others shows nothing of its step.
const CONTENDED: f64 = 0.2;

/// What is known beforehand of how much an attempt has to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Size {
    /// A hash of its command and parameters.
    pub command: String,
    /// The bytes of its inputs, or 0.
    pub input_bytes: u64,
    /// The seconds that its model or its workflow gives it, or 0.
    pub seconds: f64,
}

impl Size {
    /// How many times larger it is than `other`, unless they differ and nothing says by how much.
    pub(crate) fn ratio(&self, other: &Self) -> Option<f64> {
        let pairs =
            [(self.input_bytes as f64, other.input_bytes as f64), (self.seconds, other.seconds)];
        let telling = pairs.into_iter().filter(|&(own, its)| own > 0.0 && its > 0.0 && own != its);
        let ratio = telling.map(|(own, its)| own / its).reduce(f64::max);
        ratio.or((self.command == other.command).then_some(1.0))
    }
}

/// One attempt of a step, so far or to its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// A name for the one `ecost run` that started it.
    pub session: String,
    /// Where it ran.
    pub host: String,
    /// The cores that it was granted.
    pub cores: u32,
    /// How much it has to do.
    pub size: Size,
    /// Whether it reads a stream, and so is meant to wait for its producer.
    pub is_fed: bool,
    /// The cause, if it departed from its signature.
    pub flag: Option<Flag>,
    /// Oldest first, as [`Trace::push`] leaves them.
    pub samples: Vec<Usage>,
}

impl Trace {
    /// Adds a sample, if it is new and whole, and keeps the samples few and evenly spread.
    pub fn push(&mut self, sample: Usage) {
        let samples = &mut self.samples;
        if sample.coverage == Coverage::Partial {
            return samples.clear();
        }
        let is_new = sample.seconds > samples.last().map_or(LEAST_SPACING, |last| last.seconds);
        if !is_new || sample.counters.is_none() {
            return;
        }
        samples.pop_if(|last| sample.seconds - last.seconds < LEAST_SPACING);
        samples.push(sample);
        if samples.len() > MOST_SAMPLES {
            let gap = |index: &usize| samples[index + 1].seconds - samples[index - 1].seconds;
            let inner = (1..MOST_SAMPLES).min_by(|a, b| gap(a).total_cmp(&gap(b)));
            samples.remove(inner.unwrap_or_default());
        }
    }

    /// Whether its own samples prove that others held it up: it waited for cores while it wanted
    /// no more than its own, or it stalled while memory was short.
    pub fn was_contended(&self) -> bool {
        let lost = |window: Window| {
            let is_modest = window.demand() <= 1.1 * f64::from(self.cores) * window.seconds;
            let starved = if is_modest { window.starved() } else { 0.0 };
            starved * window.seconds + window.memory_pressure.min(window.blocked)
        };
        let steps = (0..self.samples.len()).map(|from| self.window(from, from + 1));
        steps.map(lost).sum::<f64>() > CONTENDED * self.whole().seconds
    }

    /// From its start to its latest sample.
    pub(crate) fn whole(&self) -> Window {
        self.window(0, self.samples.len())
    }

    /// Between two moments, of which 0 is the start, and 1 the first sample.
    pub(crate) fn window(&self, from: usize, to: usize) -> Window {
        let at = |moment: usize| moment.checked_sub(1).map(|index| self.samples[index]);
        Window::between(at(from).unwrap_or_default(), at(to).unwrap_or_default())
    }

    /// The largest `share` of any stretch of about `seconds`, or as short as the samples allow.
    pub(crate) fn most(&self, seconds: f64, share: impl Fn(&Window) -> f64) -> f64 {
        let (mut most, mut from, mut to) = (0.0f64, 0, 0);
        while to < self.samples.len() {
            to = to.max(from + 1);
            while to < self.samples.len() && self.window(from, to + 1).seconds <= seconds {
                to += 1;
            }
            most = most.max(share(&self.window(from, to)));
            from += 1;
        }
        most
    }
}

/// What an attempt used between two samples. Times are in seconds.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub seconds: f64,
    pub cpu: f64,
    pub queued: f64,
    pub runnable: f64,
    pub blocked: f64,
    pub memory_pressure: f64,
    pub host_busy: f64,
    /// Bytes read from storage.
    pub read: f64,
    /// Bytes that went through system calls.
    pub transferred: f64,
}

impl Window {
    fn between(first: Usage, last: Usage) -> Self {
        let used = |of: fn(Usage) -> f64| (of(last) - of(first)).max(0.0);
        let [before, after] = [first, last].map(|usage| usage.counters.unwrap_or_default());
        let counted = |of: fn(Counters) -> f64| (of(after) - of(before)).max(0.0);
        Self {
            seconds: used(|it| it.seconds).max(f64::EPSILON),
            cpu: used(|it| it.cpu_seconds),
            queued: counted(|it| it.queued_seconds),
            runnable: used(|it| it.runnable_seconds),
            blocked: counted(|it| it.blocked_seconds),
            memory_pressure: counted(|it| it.memory_pressure_seconds),
            host_busy: counted(|it| it.host_busy_seconds),
            read: used(|it| it.read_bytes as f64),
            transferred: counted(|it| it.transferred_bytes as f64),
        }
    }

    /// The time of all threads that wanted a core.
    pub(crate) fn demand(&self) -> f64 {
        self.cpu + self.queued
    }

    /// The share that was lost in the run queue.
    pub(crate) fn starved(&self) -> f64 {
        self.queued / self.demand().max(self.seconds)
    }

    /// The share in which it neither ran nor queued. The counters give that exactly for one
    /// thread. For several, the sampled states say more, once their `error` is taken off.
    pub(crate) fn stalled(&self, error: f64) -> f64 {
        let seen = (self.seconds - self.runnable).max(self.blocked) / self.seconds;
        (1.0 - self.demand() / self.seconds).max(seen - error).clamp(0.0, 1.0)
    }
}
