//! What tasks need, learnt by their sizes from the earlier tasks of their program.

use ecost_binder::history::Row;
use ecost_binder::{MOST_LANES, SHORT_SECONDS};
use ecost_predictor::advice::{Ending, Growth, Job, Need};
use ecost_predictor::history::Resource;
use ecost_units::{Bytes, Point, Seconds};

use crate::advise::job_of;

/// How many of a program's latest attempts count.
pub(super) const RECENT: usize = 1000;
/// Learning again pays once the attempts have grown by one part in so many.
const PARTS: usize = 8;
/// What a task asks for while nothing is known: the time, the memory, and how many times its inputs'
/// bytes besides.
const DEFAULT: (f64, f64, f64) = (3600.0, (2u64 << 30) as f64, 4.0);

/// What the user says of a task. Time and memory are learnt where they are not stated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stated {
    /// Its cores; one if unstated.
    pub cores: Option<u32>,
    /// Its GPUs.
    pub gpus: u32,
    /// The memory to ask for at first.
    pub memory: Option<Bytes>,
    /// The time to ask for at first.
    pub time: Option<Seconds>,
}

/// What a task should take and ask for, at speed 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    pub seconds: Option<f64>,
    pub bytes: Option<f64>,
    pub request_seconds: f64,
    pub request_bytes: f64,
    /// Whether a job that it shared would likely keep idle cores for one straggler.
    pub is_erratic: bool,
}

/// The attempts of one program, and what they have shown.
#[derive(Default)]
pub(super) struct Program {
    past: Vec<(Point, Job)>,
    /// How many of them have finished.
    pub finished: usize,
    unlearnt: usize,
    is_outdated: bool,
    time: Option<Growth>,
    memory: Option<Growth>,
    is_erratic: bool,
    /// How often it has learnt, so that what it has said can be kept until then.
    pub edition: u32,
}

impl Program {
    /// Takes an attempt that ran on a resource of this `speed`.
    pub(super) fn add(&mut self, row: &Row, speed: f64) {
        let Some((at, job)) = row.at.clone().zip(job_of(row)) else { return };
        let is_kill = match job.ending {
            Ending::Failed => return,
            ending => ending != Ending::Finished,
        };
        // A request that was enough was ecost's own guess, and says nothing of the program.
        let job = Job {
            seconds: job.seconds.map(|seconds| seconds * speed),
            asked_seconds: job.asked_seconds.filter(|_| is_kill).map(|seconds| seconds * speed),
            asked_bytes: job.asked_bytes.filter(|_| is_kill),
            asked_cores: None,
            ..job
        };
        self.past.push((at, job));
        self.finished += usize::from(!is_kill);
        self.unlearnt += 1;
        self.is_outdated |= is_kill || PARTS * self.unlearnt >= self.past.len();
    }

    /// Learns from the attempts, if enough are new.
    pub(super) fn learn(&mut self) {
        if std::mem::take(&mut self.is_outdated) {
            self.past.drain(..self.past.len().saturating_sub(RECENT));
            self.time = Growth::of(Resource::Time, &self.past);
            self.memory = Growth::of(Resource::Memory, &self.past);
            self.is_erratic = self.overruns_often();
            (self.unlearnt, self.edition) = (0, self.edition + 1);
        }
    }

    /// Whether, of the attempts that look short, a full pack would have one that takes far longer.
    fn overruns_often(&self) -> bool {
        let Some(time) = &self.time else { return false };
        let overrun = |(at, job): &(Point, Job)| {
            let estimate = Some(time.at(at).estimate).filter(|seconds| *seconds < SHORT_SECONDS)?;
            Some(job.seconds? - estimate)
        };
        let overruns = Vec::from_iter(self.past.iter().filter_map(overrun));
        let long = overruns.iter().filter(|seconds| **seconds > SHORT_SECONDS).count();
        long * MOST_LANES as usize > overruns.len()
    }

    pub(super) fn needs(&self, at: &Point, input_bytes: u64) -> Needs {
        let [time, memory] = [&self.time, &self.memory].map(|of| Some(of.as_ref()?.at(at)));
        let request = |need: Option<Need>, default: f64| match need {
            Some(need) if need.is_out_of_reach => need.request.max(default),
            need => need.map_or(default, |need| need.request),
        };
        let estimate = |need: Option<Need>| Some(need.filter(|n| !n.is_out_of_reach)?.estimate);
        Needs {
            seconds: estimate(time),
            bytes: estimate(memory),
            request_seconds: request(time, DEFAULT.0),
            request_bytes: request(memory, DEFAULT.1 + DEFAULT.2 * input_bytes as f64),
            is_erratic: self.is_erratic,
        }
    }
}

#[cfg(test)]
mod tests {
    use ecost_record::{Usage, Verdict};

    use super::*;

    #[test]
    fn a_program_is_erratic_if_its_sizes_do_not_explain_its_long_tasks() {
        let is_erratic = |attempt: fn(u32) -> (u32, f64)| {
            let (mut program, mut at) = (Program::default(), Point::default());
            for (size, seconds) in (0..100).map(attempt) {
                at = Point::default().with_text("n", &size.to_string()).unwrap();
                let measured = Usage { seconds, ..Usage::default() };
                let verdict = Verdict::Succeeded.to_string();
                program
                    .add(&Row { at: Some(at.clone()), verdict, measured, ..Row::default() }, 1.0);
            }
            program.learn();
            program.needs(&at, 0).is_erratic
        };
        assert!(is_erratic(|index| (1, if index % 5 == 0 { 90.0 } else { 1.0 })));
        assert!(!is_erratic(|index| (1, if index == 50 { 90.0 } else { 1.0 })));
        assert!(!is_erratic(|index| (index + 1, f64::from(index + 1))));
    }
}
