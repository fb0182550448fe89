//! Measures one command at many sizes.
//!
//! Sizes are taken in waves. A wave is instrumented, in parallel where that is safe, and then each
//! of its sizes runs natively, alone. The repeated timings come last, interleaved.

mod sharing;
mod stop;
mod template;
mod timings;
mod tracing;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ecost_formats::machine::Machine;
use ecost_formats::profile::{Native, Profile, Run};
use ecost_formats::{Point, Result};

pub use stop::Stop;
pub use timings::Repeats;

use crate::calm::Calm;
use crate::engine::{Engine, Mode};
use crate::process::{self, End, Job, Launch, Outcome, Shield, Stdout};
use crate::{Input, counters, platform};
use timings::Timings;

/// How a command is run.
#[derive(Debug)]
pub struct Options {
    /// How distances are measured.
    pub mode: Mode,
    /// The longest that one run may take.
    pub timeout: Option<Duration>,
    /// Where the engine is unpacked.
    pub cache_dir: PathBuf,
    /// The files for `{input}`.
    pub input: Option<Input>,
    /// The file that each run reads as standard input.
    pub stdin: Option<PathBuf>,
    /// How many instrumented runs go at once; `None` for as many as is safe.
    pub jobs: Option<NonZeroUsize>,
    /// Whether any exit status counts as success.
    pub ignore_failure: bool,
    /// Whether the program's output is copied to standard error.
    pub show_output: bool,
}

/// What to measure at each size.
#[derive(Clone, Copy, Debug, Default)]
pub struct What {
    /// Whether to make the instrumented run, unless it was made before.
    pub trace: bool,
    /// The native timings to add. The first at a size also measures memory and reads counters.
    pub timing: Option<Repeats>,
    /// When to be done. A run still going then times out; repeats that would not fit are left out.
    pub deadline: Option<Instant>,
}

/// How far a call of [`Profiler::measure`] has come, as a run starts.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// What is starting: "tracing", "running" or "timing".
    pub activity: &'static str,
    /// At which size.
    pub at: &'a Point,
    /// The runs started before it.
    pub done: usize,
    /// The runs planned, a number that grows when the repeats are decided.
    pub total: usize,
}

/// The elapsed time that measuring one size has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The instrumented run, with the gathering of its trace.
    pub traced: Option<Duration>,
    /// All native runs together.
    pub native: Duration,
}

/// Everything known about one size.
struct Size {
    run: Run,
    launch: Launch,
    timings: Option<Timings>,
    cost: Cost,
    /// Whether the instrumented run was made, or is known to be impossible.
    traced: bool,
    /// Whether timings were asked for.
    wants_timing: bool,
}

/// Gathers the [`Profile`] of one command, over any number of calls.
///
/// From its first use until it is dropped, Ctrl-C and SIGTERM end the measuring rather than the process. The executable
/// must serve [`crate::KEEPER_COMMAND`].
pub struct Profiler {
    options: Options,
    /// All but the runs, which are in `sizes`.
    profile: Profile,
    sizes: Vec<Size>,
    engine: Option<Result<Engine>>,
    manners: tracing::Manners,
    shield: Option<Shield>,
    calm: Calm,
}

/// Counts the runs of one call, and reports each.
struct Tally<'a> {
    report: &'a mut dyn FnMut(Progress),
    done: usize,
    total: usize,
}

impl Tally<'_> {
    fn start(&mut self, activity: &'static str, at: &Point) {
        self.total = self.total.max(self.done + 1);
        (self.report)(Progress { activity, at, done: self.done, total: self.total });
        self.done += 1;
    }
}

impl Profiler {
    /// Checks the platform, and that `command` has a `{name}` for each of the `parameters`.
    pub fn new(command: Vec<String>, parameters: Vec<String>, options: Options) -> Result<Self> {
        platform::check_platform()?;
        template::check(&command, &parameters)?;
        Ok(Self {
            options,
            profile: Profile { command, parameters, ..Profile::default() },
            sizes: Vec::new(),
            engine: None,
            manners: tracing::Manners::default(),
            shield: None,
            calm: Calm::default(),
        })
    }

    /// The description of this machine that the profile carries, for the caller to fill in.
    pub fn machine(&mut self) -> &mut Option<Machine> {
        &mut self.profile.machine
    }

    /// The files for `{input}`.
    pub fn input(&self) -> Option<&Input> {
        self.options.input.as_ref()
    }

    /// The point that is measured when `wanted` is asked for. The two differ only in `input`,
    /// which becomes the true size of the nearest file; a sample is cut for it if need be.
    pub fn settle(&mut self, wanted: &Point) -> Result<Point> {
        self.shield.get_or_insert_with(Shield::raise);
        Ok(match (&mut self.options.input, wanted.get(Input::PARAMETER)) {
            (Some(input), Some(bytes)) => {
                wanted.clone().with(Input::PARAMETER, input.prepare(bytes)? as f64)
            }
            _ => wanted.clone(),
        })
    }

    /// Measures `what` at `points`, in that order, and adds it to the profile.
    ///
    /// After a failure or a timeout no further size is begun, but those that worked are finished.
    /// Whatever the result, the profile keeps all that was measured.
    pub fn measure(
        &mut self,
        points: &[Point],
        what: What,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(), Stop> {
        let mut indices = Vec::new();
        for point in points {
            let index = self.index_of(point)?;
            self.sizes[index].wants_timing |= what.timing.is_some();
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        let timed_before: Vec<_> = self.sizes.iter().map(Size::timed).collect();
        let total = indices.len() * (usize::from(what.trace) + usize::from(what.timing.is_some()));
        let mut tally = Tally { report: progress, done: 0, total };
        let (mut result, mut rest) = (Ok(()), &indices[..]);
        while result.is_ok() && !rest.is_empty() {
            let wave;
            (wave, rest) = rest.split_at(if what.trace { self.wave_width(rest) } else { 1 });
            result = self.measure_wave(wave, what, &mut tally);
        }
        match what.timing {
            Some(repeats) if !matches!(result, Err(Stop::Interrupted(_))) => {
                let plan = self.plan_repeats(&indices, repeats, &timed_before);
                result.and(self.repeat(&plan, repeats, what.deadline, &mut tally))
            }
            _ => result,
        }
    }

    /// The measurements so far, ascending by size.
    pub fn profile(&self) -> Profile {
        let sensitivity = self.sensitivity();
        let runs =
            self.sizes.iter().filter_map(|size| size.finished(size.run.clone(), sensitivity));
        with_runs(self.profile.clone(), runs.collect())
    }

    /// The same without a copy, which for a large program is large. No measurement stays behind.
    pub fn take_profile(&mut self) -> Profile {
        let sensitivity = self.sensitivity();
        let finish = |mut size: Size| {
            let run = std::mem::take(&mut size.run);
            size.finished(run, sensitivity)
        };
        let runs = self.sizes.drain(..).filter_map(finish).collect();
        let Profile { command, parameters, machine, .. } = &self.profile;
        let (command, parameters, machine) = (command.clone(), parameters.clone(), machine.clone());
        let empty = Profile { command, parameters, machine, ..Profile::default() };
        with_runs(std::mem::replace(&mut self.profile, empty), runs)
    }

    /// The measurements at one size. `at` is a run's point, as [`Self::settle`] gives it.
    pub fn run(&self, at: &Point) -> Option<Run> {
        let size = self.sizes.iter().find(|size| size.run.at == *at)?;
        size.finished(size.run.clone(), self.sensitivity())
    }

    /// What a size has cost so far. `at` is a run's point, as [`Self::settle`] gives it.
    pub fn cost(&self, at: &Point) -> Cost {
        self.sizes.iter().find(|size| size.run.at == *at).map(|size| size.cost).unwrap_or_default()
    }

    fn sensitivity(&self) -> f64 {
        let timings = self.sizes.iter().filter_map(|size| size.timings.as_ref());
        sharing::sensitivity(timings.map(|timings| &timings.slowdowns))
    }

    fn index_of(&mut self, wanted: &Point) -> Result<usize, Stop> {
        let at = self.settle(wanted)?;
        if let Some(signal) = process::interruption() {
            return Err(Stop::interrupted(signal));
        } else if let Some(index) = self.sizes.iter().position(|size| size.run.at == at) {
            return Ok(index);
        }
        let input = || self.input()?.path(at.get(Input::PARAMETER)? as u64);
        let launch = template::fill(&self.profile.command, &at, input())?;
        let run = Run { at, ..Run::default() };
        self.sizes.push(Size {
            run,
            launch,
            timings: None,
            cost: Cost::default(),
            traced: false,
            wants_timing: false,
        });
        Ok(self.sizes.len() - 1)
    }

    fn measure_wave(&mut self, wave: &[usize], what: What, tally: &mut Tally) -> Result<(), Stop> {
        let mut result = if what.trace { self.trace(wave, what.deadline, tally) } else { Ok(()) };
        for &index in wave {
            let size = &self.sizes[index];
            let is_due = match what.timing {
                Some(_) => size.traced || !what.trace,
                None => self.can_run_unasked(size),
            };
            if is_due && size.timings.is_none() {
                tally.start("running", &size.run.at);
                result = result.and(self.run_natively(index, what.deadline));
            }
        }
        result
    }

    /// Whether a native run, for its memory and traffic, is cheap and leaves no mark.
    fn can_run_unasked(&self, size: &Size) -> bool {
        let is_cheap = size.cost.traced.is_some_and(|time| time < Duration::from_secs(1))
            && size.run.instructions().is_none_or(|count| count < 2.5e8);
        is_cheap && !self.manners.writes_files && !self.options.show_output
    }

    /// The sizes to time, once for each run still owed, in the order to do so.
    fn plan_repeats(&self, indices: &[usize], repeats: Repeats, before: &[u32]) -> Vec<usize> {
        let owed = |&index: &usize| {
            self.sizes[index].timings.as_ref().map_or(0, |timings| {
                (before[index] + repeats.count(timings.fastest.wall))
                    .saturating_sub(timings.count())
            })
        };
        let counts: Vec<_> = indices.iter().map(owed).collect();
        timings::interleave(&counts).into_iter().map(|position| indices[position]).collect()
    }

    fn repeat(
        &mut self,
        plan: &[usize],
        repeats: Repeats,
        deadline: Option<Instant>,
        tally: &mut Tally,
    ) -> Result<(), Stop> {
        tally.total = tally.done + plan.len();
        let is_late = |time| deadline.is_some_and(|deadline| Instant::now() + time >= deadline);
        let started = Instant::now();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(started));
        self.calm.patience = repeats.patience(left);
        for (position, &index) in plan.iter().enumerate() {
            let due = repeats.earliest_start(position, plan.len(), left);
            std::thread::sleep(due.saturating_sub(started.elapsed()));
            let size = &self.sizes[index];
            if size.timings.as_ref().is_some_and(|t| is_late(t.fastest.wall.mul_f64(1.2))) {
                continue;
            }
            tally.start("timing", &size.run.at);
            match self.run_natively(index, deadline) {
                Err(Stop::TimedOut(_)) if is_late(Duration::ZERO) => break,
                result => result?,
            }
        }
        Ok(())
    }

    fn run_natively(&mut self, index: usize, deadline: Option<Instant>) -> Result<(), Stop> {
        let mut job = self.job(self.sizes[index].launch.clone(), deadline);
        if self.sizes[index].timings.is_none() {
            job.memory = true;
            job.events = counters::available().events.clone();
            self.calm.patience = Duration::ZERO;
        }
        // The width is rounded, so the true rate may be half an instruction a cycle less.
        let described =
            self.profile.machine.as_ref().map(|m| (m.issue_width - 0.5) * m.clock_ghz * 1e9);
        job.calm = Some(Calm { rate: self.calm.rate.max(described.unwrap_or(0.0)), ..self.calm });
        // Visits would hold up a program that turned out to use several cores.
        let is_serial =
            self.sizes[index].timings.as_ref().is_none_or(|t| t.first.slowdown.is_some());
        job.width = self.profile.machine.as_ref().map(|m| m.issue_width).filter(|_| is_serial);
        let started = Instant::now();
        let outcome = process::run(&job)?;
        self.calm = outcome.usage.calm.unwrap_or(self.calm);
        let succeeded = self.succeeded(&outcome);
        let size = &mut self.sizes[index];
        size.cost.native += started.elapsed();
        if !succeeded {
            return Err(Stop::of(&outcome, &size.launch, &size.run.at, false));
        }
        match &mut size.timings {
            Some(timings) => timings.add(outcome.usage),
            None => size.timings = Some(Timings::new(outcome.usage)),
        }
        Ok(())
    }

    fn job(&self, launch: Launch, deadline: Option<Instant>) -> Job {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        Job {
            launch,
            stdin: self.options.stdin.clone(),
            stdout: if self.options.show_output { Stdout::Show } else { Stdout::Discard },
            timeout: self.options.timeout.into_iter().chain(left).min(),
            ..Job::default()
        }
    }

    fn succeeded(&self, outcome: &Outcome) -> bool {
        matches!(outcome.end, End::Exited(code) if code == 0 || self.options.ignore_failure)
    }
}

/// `profile` with these `runs`, ascending by size.
fn with_runs(profile: Profile, mut runs: Vec<Run>) -> Profile {
    let key =
        |run: &Run| -> Vec<_> { profile.parameters.iter().map(|name| run.at.get(name)).collect() };
    runs.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("sizes are numbers"));
    Profile { runs, ..profile }
}

impl Size {
    fn timed(&self) -> u32 {
        self.timings.as_ref().map_or(0, Timings::count)
    }

    /// Its `run` with the timings, if anything was measured.
    fn finished(&self, mut run: Run, sensitivity: f64) -> Option<Run> {
        let Some(timings) = &self.timings else { return run.trace.is_some().then_some(run) };
        let native = timings.summary(sensitivity);
        let is_timed = self.wants_timing || run.trace.is_none();
        let (wall, sharing) =
            (native.wall.filter(|_| is_timed), native.sharing.filter(|_| is_timed));
        run.native = Some(Native { wall, sharing, ..native });
        run.counted = timings.first.counted.clone();
        if let (Some(counted), Some(trace)) = (&run.counted, &run.trace) {
            run.warnings.extend(counters::disagreement(counted, trace));
        }
        if is_timed && timings.fastest.crowded {
            let warning = "other work filled the machine during the timed runs, so the times are \
                           too long; profile again when it is quiet, or on a compute node";
            run.warnings.push(warning.to_owned());
        }
        if timings.first.strays {
            let warning = "the program left processes running, which ecost ended and did not \
                           time; make the command wait for its background jobs";
            run.warnings.push(warning.to_owned());
        }
        Some(run)
    }
}
