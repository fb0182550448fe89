//! One run on one machine: its loops, the kernel's share and the workers, put together.

use ecost_formats::machine::Machine;
use ecost_formats::model::{Calibration, Fit, Measured, Model};
use ecost_formats::prediction::Communication;
use ecost_formats::profile::LINE_BYTES;
use ecost_formats::{Point, Seconds};

use crate::interval;
use crate::parallel::Team;
use crate::target;
use crate::time::{self, Demand, LoopTime};
use crate::workload::Workload;

/// Rises when the time model changes so that constants fitted before no longer suit it.
pub(crate) const METHOD: u32 = 2;

/// The constants for a model without timed runs. Real cores stall more than the nominal one.
pub(crate) const UNCALIBRATED: Calibration = Calibration {
    startup: Seconds(5e-4),
    compute: 1.3,
    memory: 1.0,
    system: 0.85,
    memory_share: 0.0,
    drift: 0.0,
    error: 0.5,
    method: METHOD,
};

pub(crate) struct Forecast<'a> {
    pub(crate) model: &'a Model,
    pub(crate) at: &'a Point,
    pub(crate) machine: &'a Machine,
    pub(crate) workload: Workload,
    pub(crate) team: Team,
    pub(crate) loops: Vec<LoopTime>,
    pub(crate) demands: Vec<Demand>,
    /// Elapsed time over the time of all workers together.
    pub(crate) elapsed_share: f64,
    /// The least time in which memory can serve all workers.
    saturated: f64,
}

/// The elapsed seconds of a run, by cause.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Elapsed {
    pub(crate) startup: f64,
    pub(crate) compute: f64,
    pub(crate) memory: f64,
    pub(crate) saturation: f64,
    pub(crate) page_faults: f64,
    pub(crate) io: f64,
    pub(crate) communication: f64,
    pub(crate) waiting: f64,
}

impl Elapsed {
    pub(crate) fn total(&self) -> f64 {
        let system = self.page_faults + self.io + self.waiting;
        self.startup + self.compute + self.memory + self.saturation + self.communication + system
    }

    pub(crate) fn memory_share(&self) -> f64 {
        (self.memory + self.saturation) / self.total().max(f64::MIN_POSITIVE)
    }
}

impl<'a> Forecast<'a> {
    pub(crate) fn new(model: &'a Model, at: &'a Point, machine: &'a Machine) -> Self {
        let workload = Workload::of_model(model, at);
        let team = Team::of_model(model, at);
        let (loops, demands) = time::of_loops(&workload, machine, team, 1.0);
        let saturated = match (machine.memory.total_bandwidth, machine.caches.last()) {
            (Some(bandwidth), Some(last)) if team.running(machine) > 1.0 => {
                let lines = last.lines() as f64 / team.rivals_for(last);
                let fetched: f64 =
                    workload.references.iter().map(|r| r.together().beyond(lines)).sum();
                fetched * LINE_BYTES as f64 / (bandwidth.0 * team.nodes(machine))
            }
            _ => 0.0,
        };
        let elapsed_share = team.elapsed_share(model, at, machine);
        Self { model, at, machine, workload, team, loops, demands, elapsed_share, saturated }
    }

    /// Whether the model knows the program's loops, and not only its timings.
    pub(crate) fn is_traced(&self) -> bool {
        !self.workload.loops.is_empty()
    }

    /// Whether the machine is of another kind than the one that the runs were timed on.
    pub(crate) fn is_abroad(&self) -> bool {
        self.model.machine.as_ref().is_some_and(|home| home.identity() != self.machine.identity())
    }

    pub(crate) fn calibration(&self) -> Calibration {
        self.model.calibration.unwrap_or(UNCALIBRATED)
    }

    /// How much slower this machine's clock is than that of the timed runs.
    fn slowness(&self) -> f64 {
        self.model.machine.as_ref().map_or(1.0, |home| home.clock_ghz / self.machine.clock_ghz)
    }

    fn total(&self, fit: &Option<Fit>) -> f64 {
        fit.as_ref().map_or(0.0, |fit| fit.formula.at(self.at))
    }

    /// The run's time under the given constants.
    pub(crate) fn elapsed(&self, constants: &Calibration) -> Elapsed {
        let (totals, system) = (&self.model.totals, &self.machine.system);
        let sum = |memory| {
            self.loops.iter().map(|l| l.total(constants.compute, memory)).sum::<f64>()
                * self.elapsed_share
        };
        let (compute, working) = (sum(0.0), sum(constants.memory));
        let io = self.total(&totals.io_calls) * system.io_call.0
            + self.total(&totals.read_bytes) / system.read_bandwidth.0
            + self.total(&totals.written_bytes) / system.write_bandwidth.0;
        let in_kernel = constants.system / f64::from(self.team.ranks());
        let sent = self.team.communication(self.model, self.at, self.machine, working);
        Elapsed {
            startup: constants.startup.0 * self.slowness(),
            compute,
            memory: (working - compute).max(0.0),
            saturation: (self.saturated - working).max(0.0),
            page_faults: self.total(&totals.page_faults) * system.page_fault.0 * in_kernel,
            io: io * in_kernel,
            communication: sent.map_or(0.0, |sent| sent.seconds),
            waiting: self.total(&totals.waiting_seconds),
        }
    }

    /// How far the run's time may move, as a logarithm, with the part of the shared cache that
    /// neighbours leave it.
    pub(crate) fn sway(&self, constants: &Calibration) -> f64 {
        const REACH: f64 = 1.5;
        let [slower, faster] = [REACH, 1.0 / REACH].map(|squeeze| {
            let (loops, _) = time::of_loops(&self.workload, self.machine, self.team, squeeze);
            loops.iter().map(|time| time.total(constants.compute, constants.memory)).sum::<f64>()
        });
        let seconds = self.elapsed(constants).total().max(f64::MIN_POSITIVE);
        ((slower - faster).max(0.0) * self.elapsed_share / seconds).ln_1p() / 2.0
    }

    /// The run's time from the machine's description alone.
    fn described_seconds(&self) -> f64 {
        const SHORTEST: f64 = 1e-6;
        if self.is_traced() {
            let constants = self.calibration();
            let decades =
                target::decades_beyond(self.model, self.at, |run| run.seconds().is_some());
            let described =
                self.elapsed(&constants).total() * 10f64.powf(constants.drift * decades);
            return described.max(self.lawless_floor() * self.slowness()).max(SHORTEST);
        }
        (self.total(&self.model.totals.seconds).max(self.timed_below()) * self.slowness())
            .max(SHORTEST)
    }

    /// Nearly the longest time measured at this size or a smaller one. A plain curve may pass far
    /// under a run that it cannot follow, but a larger size will hardly be quicker.
    fn timed_below(&self) -> f64 {
        const NOISE: f64 = 0.75;
        let Some(fit) = &self.model.totals.seconds else { return 0.0 };
        let here = fit.formula.at(self.at);
        let is_below = |run: &&Measured| self.at.covers(&run.at) && fit.formula.at(&run.at) <= here;
        let timings =
            self.model.measured.iter().filter(is_below).filter_map(Measured::undisturbed_seconds);
        NOISE * timings.fold(0.0, f64::max)
    }

    /// Where no formula follows the work, the largest timed run below this size, grown with the size.
    fn lawless_floor(&self) -> f64 {
        if !target::is_lawless(self.model) || self.model.parallel.is_some() {
            return 0.0;
        }
        let size = |at: &Point| at.iter().map(|(_, value)| value).product::<f64>();
        let below = self.model.measured.iter().filter(|run| self.at.covers(&run.at));
        let timed = below.filter_map(|run| Some((size(&run.at), run.undisturbed_seconds()?)));
        let largest = timed.filter(|(own, _)| *own > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
        let startup = self.calibration().startup.0;
        largest.map_or(0.0, |(own, seconds)| (seconds - startup) * size(self.at) / own)
    }

    /// Measured over predicted time for the longest run timed on this other machine, if any was.
    pub(crate) fn local_correction(&self) -> Option<f64> {
        let here = self
            .model
            .elsewhere
            .iter()
            .filter(|run| run.machine.identity() == self.machine.identity());
        let run = here.max_by(|a, b| a.seconds.0.total_cmp(&b.seconds.0))?;
        Some(run.seconds.0 / Forecast::new(self.model, &run.at, &run.machine).described_seconds())
    }

    /// How much longer the run is than the fastest timed runs suggest. On a shared machine a short
    /// run can fall in a quiet spell, and a much longer one cannot; but it runs warm for longer.
    fn disturbance(&self, undisturbed: f64) -> f64 {
        /// The part of the way from an undisturbed to a usual run that a long run goes.
        const EXPOSURE: f64 = 0.2;
        /// What cold caches and predictors add to a short run.
        const COLD: f64 = 0.025;
        let longest = self.model.measured.iter().filter_map(Measured::seconds).fold(0.0, f64::max);
        let unseen = (1.0 - longest / undisturbed).max(0.0);
        (unseen * (EXPOSURE * interval::jitter(self.model) - COLD)).exp()
    }

    /// The likeliest time of the run.
    pub(crate) fn seconds(&self) -> f64 {
        let described = self.described_seconds();
        let correction = match self.local_correction() {
            Some(correction) => correction,
            None if self.is_traced() && !self.is_abroad() => self.disturbance(described),
            None => 1.0,
        };
        described * correction
    }

    pub(crate) fn communication(&self) -> Option<Communication> {
        self.model.traffic.as_ref()?;
        let elapsed = self.elapsed(&self.calibration());
        let computing = elapsed.compute + elapsed.memory + elapsed.saturation;
        self.team.communication(self.model, self.at, self.machine, computing)
    }
}

#[cfg(test)]
mod tests {
    use ecost_formats::profile::{Native, Timing};

    use super::*;
    use crate::questions::fixtures::{at, machine, timed, traced};

    #[test]
    fn a_plain_curve_does_not_pass_far_under_a_measured_run() {
        let mut model = timed("0.01*n");
        let [min, median, max] = [Seconds(400.0); 3];
        let wall = Some(Timing { runs: 1, min, median, max });
        model.measured[2].native = Some(Native { wall, ..Native::default() });
        let seconds = |n| Forecast::new(&model, &at(n), &machine()).seconds();
        assert_eq!([200.0, 400.0, 800.0].map(seconds), [2.0, 300.0, 300.0]);
    }

    #[test]
    fn work_without_a_law_goes_on_from_its_largest_run() {
        let mut model = traced();
        let [min, median, max] = [Seconds(50.0); 3];
        let wall = Some(Timing { runs: 1, min, median, max });
        model.measured[2].native = Some(Native { wall, ..Native::default() });
        let seconds = |model: &Model| Forecast::new(model, &at(1600.0), &machine()).seconds();
        assert!(seconds(&model) < 1.0);
        model.totals.instructions.as_mut().unwrap().error = 0.5;
        assert!((seconds(&model) / 200.0 - 1.0).abs() < 0.03);
    }
}
