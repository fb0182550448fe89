//! Which earlier jobs resemble a new one, in what they asked for and in the queue that they met.

use super::survival::Sample;

/// What an e-fold difference adds to the distance between two jobs.
const PER_CORES: f32 = 1.2;
const PER_LIMIT: f32 = 0.7;
const PER_CLASS_BACKLOG: f32 = 1.0;
const PER_CLASS_AGE: f32 = 0.4;
const PER_BACKLOG: f32 = 0.3;
const PER_WORK: f32 = 0.3;
const PER_STALENESS: f32 = 0.5;
/// The distance to another partition, and to any other request. The very same request often comes
/// from the same user, who has the same priority and limits.
const OTHER_PARTITION: f32 = 5.0;
const OTHER_REQUEST: f32 = 1.5;

/// Times within a scheduler's cycle are alike, and so are this many of the latest observations.
const GRAIN_SECONDS: f64 = 60.0;
const FRESH: f32 = 10.0;

/// A neighbour's wait is scaled by the ratio of the queues' lengths to a power. It would be 1 if jobs
/// started in order and 0 if they ignored each other, so a bound errs towards the longer wait.
const LONGER_POWER: f32 = 0.75;
const SHORTER_POWER: f32 = 0.4;
const BACKLOG_OFFSET: f64 = 3.0;
/// A job that still waits is taken to wait at least this many times as long as it has.
const STILL_WAITING: f64 = 1.25;

/// A job at its submission, in logarithms. What is `None` for a new job is not compared.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Features {
    /// A number for each partition's name.
    partition: Option<usize>,
    cores: Option<f32>,
    limit: Option<f32>,
    class_backlog: Option<f32>,
    class_age: Option<f32>,
    partition_backlog: Option<f32>,
    total_backlog: Option<f32>,
    work: Option<f32>,
}

impl Features {
    pub(super) fn new(partition: Option<usize>, cores: Option<f64>, limit: Option<f64>) -> Self {
        let cores = cores.map(|cores| cores.max(1.0).ln() as f32);
        let limit = limit.map(|limit| limit.max(GRAIN_SECONDS).ln() as f32);
        Self { partition, cores, limit, ..Self::default() }
    }

    /// Adds how many jobs wait in the job's partition, and in all.
    pub(super) fn behind(self, in_partition: usize, in_all: usize) -> Self {
        let backlog = |jobs: usize| Some((jobs as f64 + BACKLOG_OFFSET).ln() as f32);
        Self { partition_backlog: backlog(in_partition), total_backlog: backlog(in_all), ..self }
    }

    /// Adds the core-seconds that the job and those that wait in its partition ask for.
    pub(super) fn with_work(self, work: Option<f64>) -> Self {
        Self { work: work.map(|work| work.max(1.0).ln() as f32), ..self }
    }

    /// Adds how many jobs of its class wait, and for how long the first has.
    pub(super) fn behind_like(self, jobs: usize, seconds: f64) -> Self {
        let class_backlog = Some((jobs as f32).ln_1p());
        Self { class_backlog, class_age: Some((seconds + GRAIN_SECONDS).ln() as f32), ..self }
    }

    /// By how many e-folds more jobs wait than did for `earlier`.
    fn backlog_growth(&self, earlier: &Self) -> f32 {
        match self.partition {
            Some(_) => difference(self.partition_backlog, earlier.partition_backlog),
            None => difference(self.total_backlog, earlier.total_backlog),
        }
    }

    /// What the wait of `earlier` would be multiplied by in this job's queue, whose length is the
    /// geometric mean of its jobs and its work.
    fn scale(&self, earlier: &Self) -> f64 {
        let jobs = self.backlog_growth(earlier);
        let growth =
            self.work.zip(earlier.work).map_or(jobs, |(new, old)| (jobs + new - old) / 2.0);
        f64::from(growth * if growth > 0.0 { LONGER_POWER } else { SHORTER_POWER }).exp()
    }

    fn distance(&self, earlier: &Self) -> f32 {
        let request = PER_CORES * difference(self.cores, earlier.cores).abs()
            + PER_LIMIT * difference(self.limit, earlier.limit).abs();
        let is_elsewhere = self.partition.is_some() && self.partition != earlier.partition;
        request
            + if request > 0.0 { OTHER_REQUEST } else { 0.0 }
            + if is_elsewhere { OTHER_PARTITION } else { 0.0 }
            + PER_CLASS_BACKLOG * difference(self.class_backlog, earlier.class_backlog).abs()
            + PER_CLASS_AGE * difference(self.class_age, earlier.class_age).abs()
            + PER_BACKLOG * self.backlog_growth(earlier).abs()
            + PER_WORK * difference(self.work, earlier.work).abs()
    }
}

/// An earlier job that stated no limit, say, is an e-fold away from any limit.
fn difference(new: Option<f32>, earlier: Option<f32>) -> f32 {
    new.map_or(0.0, |new| earlier.map_or(1.0, |earlier| new - earlier))
}

/// An earlier job.
#[derive(Clone, Debug)]
pub(super) struct Observation {
    pub(super) features: Features,
    pub(super) submitted: f64,
    /// `None` until it starts.
    pub(super) wait: Option<f64>,
}

/// Earlier jobs, each with its distance from a new one.
pub(super) struct Neighbours<'a> {
    job: &'a Features,
    all: Vec<(f32, &'a Observation)>,
}

impl<'a> Neighbours<'a> {
    /// Those at the given `places` in the history.
    pub(super) fn new(job: &'a Features, history: &'a [Observation], places: Vec<usize>) -> Self {
        let measure = |place: usize| {
            let staleness = (1.0 + (history.len() - place) as f32 / FRESH).ln();
            (job.distance(&history[place].features) + PER_STALENESS * staleness, &history[place])
        };
        Self { job, all: places.into_iter().map(measure).collect() }
    }

    /// The waits of the `count` nearest that have started, and of any as near that have not. The
    /// nearer, the more weight.
    pub(super) fn nearest(&self, count: usize, now: f64) -> Vec<Sample> {
        let bandwidth = self.bandwidth(count);
        let weight = |distance: f32| f64::from(1.001 - distance / bandwidth).powi(2);
        let near = self.all.iter().filter(|(distance, _)| *distance <= bandwidth);
        near.map(|(distance, earlier)| self.sample(earlier, weight(*distance), now)).collect()
    }

    /// The waits of all, with equal weights.
    pub(super) fn all(&self, now: f64) -> Vec<Sample> {
        self.all.iter().map(|(_, earlier)| self.sample(earlier, 1.0, now)).collect()
    }

    fn sample(&self, earlier: &Observation, weight: f64, now: f64) -> Sample {
        let wait = earlier.wait.unwrap_or(STILL_WAITING * (now - earlier.submitted));
        let seconds = wait * self.job.scale(&earlier.features);
        Sample { seconds, weight, is_censored: earlier.wait.is_none() }
    }

    fn bandwidth(&self, count: usize) -> f32 {
        let started = self.all.iter().filter(|(_, earlier)| earlier.wait.is_some());
        let mut distances: Vec<f32> = started.map(|(distance, _)| *distance).collect();
        let found = distances.len().min(count);
        let Some(last) = found.checked_sub(1) else { return f32::MAX };
        // Too few must count more alike, or a handful would decide.
        *distances.select_nth_unstable_by(last, f32::total_cmp).1 * (count as f32 / found as f32)
    }
}
