//! The process that runs one attempt, measures it and records how it ended.

mod barrier;
pub(crate) mod checkpoint;
mod counters;
pub(crate) mod ranks;
#[cfg(target_os = "linux")]
mod seek;
mod sensor;
pub(crate) mod stream;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ecost_os::lock::{Heartbeat, host_name};
use ecost_os::reaper::{self, Reaped};
use ecost_os::signal::{Signal, Signals};
use ecost_record::{Usage, Verdict};
use ecost_units::Seconds;

use crate::attempt::{Checkpointed, Order, Outcome, now};
use crate::batch::Allocation;
use crate::outputs::{self, Before};
use crate::spool::{self, Line, Place, Started};
use crate::{os, shell, workdir};
use ranks::Ranks;
use sensor::Sensor;
use stream::Streams;

/// How long a command has to save its state between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
/// How long what a command leaves behind, such as the `gzip` of `> >(gzip)`, has to finish.
const LINGER: Duration = Duration::from_secs(1);
/// What a script's user may send to its job with `scancel --batch`.
const RELAYED: [Signal; 6] =
    [Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::ALARM, Signal::XCPU];
/// Where address space is limited: the variable with the file in which a command that catches an
/// exception, and so exits with 0, can leave its message.
const EXCEPTION_FILE: &str = "ECOST_EXCEPTION_FILE";
/// How long an outcome waits for room on a full disk.
const PATIENCE_FOR_DISK: Duration = Duration::from_secs(3600);

/// Runs an attempt, unless someone else has. Returns 0 if it succeeded, or an error number plus
/// [`CANNOT_RECORD`] if not even its record could be written.
pub(crate) fn supervise(place: &Place, order: &Order) -> i32 {
    let recorded = || -> io::Result<i32> {
        let signals = Signals::install()?;
        let Some(mut record) = place.claim(order.id)? else { return Ok(0) };
        let _heartbeat = Heartbeat::start(record.try_clone()?)?;
        let wait = |barrier| barrier::wait(place, order, barrier, &signals, &mut record);
        let (passed, unstarted) = match order.barrier.as_deref().map(wait).transpose()? {
            Some(Err(outcome)) => (None, Some(outcome)),
            passed => (passed.and_then(Result::ok), None),
        };
        let (order, waited) = passed.as_ref().map_or((order, None), |it| (&it.0, Some(it.1)));
        let mut supervisor = Supervisor { place, order, signals, record, saving: None };
        let outcome = match unstarted {
            Some(outcome) => outcome,
            None => Outcome { waited, ..supervisor.attempt()? },
        };
        let status = if outcome.succeeded() { 0 } else { 1 };
        supervisor.conclude(outcome).map(|()| status)
    };
    recorded().unwrap_or_else(|error| CANNOT_RECORD + error.raw_os_error().unwrap_or(0).min(125))
}

pub(crate) const CANNOT_RECORD: i32 = 2;

struct Supervisor<'a> {
    place: &'a Place,
    order: &'a Order,
    signals: Signals,
    record: File,
    /// Once the checkpoint is asked for: the processes that are saving it.
    saving: Option<checkpoint::Saving>,
}

impl Supervisor<'_> {
    fn attempt(&mut self) -> io::Result<Outcome> {
        let (place, order) = (self.place, self.order);
        if order.is_pilot {
            return crate::batch::pilot::serve(place, order.id, &self.signals, &mut self.record);
        }
        let succeeded = |id| place.read(id).outcome.is_some_and(|outcome| outcome.succeeded());
        if !order.after.iter().copied().all(succeeded) {
            return Ok(Outcome::of(Verdict::Withdrawn, "a parent has no record of success"));
        }
        let folder = place.folder(order.id, order.private);
        if let Err(error) = workdir::prepare(place, order) {
            let reason = format!("cannot prepare {}: {error}", folder.display());
            return Ok(Outcome::of(Verdict::Failed, reason));
        }
        // Consumers of streams wait for this line, which says that no old output is left.
        let (pid, checkpoint) = (std::process::id() as i32, self.checkpoint_state());
        let started = Started { pid, host: host_name(), start: now(), checkpoint };
        spool::append(&mut self.record, &Line::Started(started.clone()))?;
        let mut outcome = self.run(&folder).unwrap_or_else(|error| Outcome {
            exit_code: Some(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }),
            ..Outcome::of(Verdict::Failed, format!("cannot start `{}`: {error}", order.command[0]))
        });
        (outcome.host, outcome.start) = (Some(started.host), Some(started.start));
        outcome = self.judge_checkpoint(outcome, started.checkpoint);
        if outcome.succeeded() {
            outcome = stamp_outputs(place, order, outcome);
        }
        // Whether a later attempt takes over the outputs is for the controller to say.
        let may_go_on = order.checkpoint.is_some() && outcome.verdict != Verdict::Failed;
        if !outcome.succeeded() && order.private.is_none() && !may_go_on {
            outputs::set_aside(place, order);
        }
        Ok(outcome)
    }

    fn checkpoint_state(&self) -> Option<String> {
        let folder = self.place.folder(self.order.id, self.order.private);
        checkpoint::state(&folder.join(self.order.checkpoint.as_ref()?))
    }

    /// A program that ends when asked to save has not finished, unless it removed its checkpoint.
    fn judge_checkpoint(&self, mut outcome: Outcome, before: Option<String>) -> Outcome {
        let after = self.checkpoint_state();
        // What is saved in a private folder goes with that folder.
        let advanced = after.is_some() && after != before && self.order.private.is_none();
        outcome.checkpoint = Checkpointed { resumed: before.is_some(), advanced };
        let asked = self.saving.as_ref().filter(|saving| saving.was_heard);
        let was_removed = after.is_none() && asked.is_some_and(|saving| saving.had_checkpoint);
        let was_stopped = match outcome.verdict {
            Verdict::Succeeded => asked.is_some() && !was_removed,
            Verdict::Failed => asked.is_some(),
            verdict => verdict == Verdict::OutOfTime,
        };
        let Some(path) = self.order.checkpoint.as_ref().filter(|_| was_stopped) else {
            return outcome;
        };
        let limit = Seconds(self.order.grant.seconds.unwrap_or_default());
        let fate = if advanced { "has advanced" } else { "has not advanced" };
        let reason = format!("it reached its limit of {limit}; its checkpoint `{path}` {fate}");
        outcome.judged(Verdict::OutOfTime, reason)
    }

    fn conclude(&mut self, outcome: Outcome) -> io::Result<()> {
        let (line, since) = (Line::Ended(outcome), Instant::now());
        while let Err(error) = spool::append(&mut self.record, &line) {
            if self.signals.told_to_stop() || since.elapsed() > PATIENCE_FOR_DISK {
                return Err(error);
            }
            self.signals.wait(None, Duration::from_millis(500));
        }
        Ok(())
    }

    fn command(
        &self,
        words: &[String],
        folder: &Path,
        job: Option<&dyn Allocation>,
    ) -> io::Result<Command> {
        let (order, grant) = (self.order, self.order.grant);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        if !order.shares_group {
            command.process_group(0);
        }
        if !order.is_script {
            let log =
                File::options().append(true).create(true).open(self.place.file(order.id, "log"))?;
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        }
        std::env::set_current_dir(folder)?;
        command.env("PWD", folder).env("ECOST_TASK", &order.task);
        command.env(spool::MARK, self.place.file(order.id, "record"));
        command
            .env("ECOST_CORES", grant.cores.to_string())
            .env("ECOST_NODES", grant.nodes.to_string());
        // Other attempts may share the job.
        command.envs(crate::batch::thread_variables().map(|name| (name, grant.cores.to_string())));
        let stated = [
            ("ECOST_SECONDS", grant.seconds.map(|seconds| seconds.ceil() as u64)),
            ("ECOST_MEMORY_BYTES", grant.bytes),
            ("ECOST_MEMORY_MB", grant.bytes.map(|bytes| bytes.div_ceil(1 << 20))),
        ];
        for (name, value) in stated {
            match value {
                Some(value) => command.env(name, value.to_string()),
                None => command.env_remove(name),
            };
        }
        if let Some(job) = job.filter(|_| order.fault_tolerant) {
            command.envs(job.sparing_variables().iter().copied());
        }
        match job.and_then(Allocation::address_space) {
            Some(_) => command.env(EXCEPTION_FILE, self.place.file(order.id, "exception")),
            None => command.env_remove(EXCEPTION_FILE),
        };
        command.envs(order.gpu_variables()?).envs(&order.env);
        if let Some(build) = &order.build {
            let path = order.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
            let path = path.unwrap_or_default();
            let folders =
                [build.clone(), build.join("bin")].into_iter().chain(std::env::split_paths(&path));
            command.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
            command.env("ECOST_PACKAGE", build);
        }
        order.container.iter().for_each(|it| it.pass_environment(order, &mut command));
        Ok(command)
    }

    fn run(&mut self, folder: &Path) -> io::Result<Outcome> {
        // Without that, its orphans go unmeasured.
        let _ = reaper::adopt_orphans();
        ranks::prepare(self.place, self.order)?;
        let streams = Streams::open(folder, &self.order.feeds)?;
        let mut sensor = Sensor::start(self.order, self.place.file(self.order.id, "record"));
        let spawn = |words: &[String]| streams.spawn(self.command(words, folder, sensor.job())?);
        // Where the program cannot be started directly, the shell knows why, or how.
        let (direct, guarded) = match &self.order.container {
            Some(container) => (None, Some(container.words(self.place, self.order, folder)?)),
            None => (
                shell::plain_words(&self.order.command).and_then(|words| spawn(&words).ok()),
                shell::with_pipefail(&self.order.command),
            ),
        };
        let whole = || spawn(guarded.as_ref().unwrap_or(&self.order.command));
        let child = direct.map_or_else(whole, Ok)?;
        if self.order.is_script {
            let receiver = Some(child).filter(|_| !self.order.shares_group);
            os::relay(RELAYED.into_iter().chain(self.order.awaited.map(os::signal)), receiver);
        }
        let ending = self.watch(child, &mut sensor, &streams);
        let seconds = sensor.elapsed();
        let ranks = Ranks::read(self.place, self.order);
        let (stopped, exit_code) = match ending {
            Ok(_) if ranks.failure().is_some() => {
                (None, self.clear_up(child, Some(Signal::TERM), GRACE))
            }
            Ok(status) => (None, self.clear_up(child, None, LINGER).or(Some(status))),
            // A consumer must not get to act on the part of a stream that it has read.
            Err(why) if streams.fault().is_some() => {
                (Some(why), self.clear_up(child, None, Duration::ZERO))
            }
            Err(why) => (Some(why), self.clear_up(child, Some(Signal::TERM), GRACE)),
        };
        // What stays is pruned later.
        let _ = ranks::folder(self.place, self.order).map(fs::remove_dir_all);
        let objection = ranks.objection(exit_code, |status| self.failure(status));
        let exit_code = objection.as_ref().map(|(.., status)| *status).or(exit_code);
        let outcome = Outcome {
            exit_code,
            usage: sensor.finish(seconds),
            job: sensor.job_evidence(self.signals.told_to_stop()),
            ..Outcome::bare(Verdict::Succeeded)
        };
        // Outside a job the count of kills is shared with strangers, so it proves less.
        let is_suspect =
            outcome.job.is_some() || exit_code == Some(137) || !ranks.killed().is_empty();
        let (was_short_of_memory, lost) = (is_suspect && sensor.saw_memory_kill(), ranks.lost());
        Ok(match (stopped.or_else(|| streams.fault()), exit_code) {
            (Some((verdict, reason)), _) => outcome.judged(verdict, reason),
            // Whoever stops a job may reach some of its ranks before the others have finished.
            (None, Some(0)) if !lost.is_empty() && self.signals.told_to_stop() => {
                outcome.judged(Verdict::Cancelled, STOPPED)
            }
            (None, Some(0)) if !lost.is_empty() => {
                let cause = if was_short_of_memory { ", killed for memory" } else { "" };
                let reason = format!("it finished without {}{cause}", ranks::named(&lost));
                Outcome { reason: Some(reason), lost_ranks: lost, ..outcome }
            }
            (None, _) if was_short_of_memory => {
                outcome.judged(Verdict::OutOfMemory, "the kernel killed it for its memory")
            }
            (None, Some(0)) if self.was_refused_memory(&outcome, "exception") => {
                outcome.judged(Verdict::OutOfMemory, NO_ADDRESS_SPACE)
            }
            (None, Some(0)) if !(self.order.is_script && self.signals.told_to_stop()) => outcome,
            (None, _) if self.signals.told_to_stop() => outcome.judged(Verdict::Cancelled, STOPPED),
            (None, _) if self.was_refused_memory(&outcome, "log") => {
                outcome.judged(Verdict::OutOfMemory, NO_ADDRESS_SPACE)
            }
            (None, code) => match objection {
                Some((verdict, reason, _)) => outcome.judged(verdict, reason),
                None => outcome.judged(Verdict::Failed, self.failure(code.unwrap_or(1))),
            },
        })
    }

    /// A limit on address space kills nothing, so only the program can tell that it was reached,
    /// in this `file` of its attempt.
    fn was_refused_memory(&self, outcome: &Outcome, file: &str) -> bool {
        outcome.job.is_some_and(|job| job.address_space.is_some())
            && crate::logs::tells_of_failed_allocation(&self.place.file(self.order.id, file), 0)
    }

    fn failure(&self, code: i32) -> String {
        let ending = match code {
            129..=192 => format!("killed by signal {} (status {code})", code - 128),
            _ if shell::with_pipefail(&self.order.command).is_some() => {
                format!("exit status {code} (a pipeline fails if any of its stages does)")
            }
            _ => format!("exit status {code}"),
        };
        match self.order.feeds.first() {
            Some(feed) => format!(
                "{ending}; if it needs to seek in `{}` or to know its size, list it under `inputs`, not `streams`",
                feed.path
            ),
            None => ending,
        }
    }

    /// Samples the command until it exits or a rank fails, or until there is a reason to stop it.
    fn watch(
        &mut self,
        child: i32,
        sensor: &mut Sensor,
        streams: &Streams,
    ) -> Result<i32, (Verdict, String)> {
        let limit = self.order.grant.seconds.filter(|_| self.order.timed).unwrap_or(f64::INFINITY);
        let left = sensor.job().map(|job| job.seconds_left());
        let (ask_at, stop_at) = checkpoint::times(self.order, limit, left);
        let (mut logged, mut due, mut ended) = (Usage::default(), 0.01, None);
        loop {
            self.signals.wait(None, Duration::from_secs_f64((due - sensor.elapsed()).max(0.0)));
            while let Reaped::Child(pid, status) = reaper::reap() {
                ended = ended.or((pid == child).then_some(status));
            }
            // A shell may leave before the program that it started has saved.
            let is_saving = || self.saving.as_ref().is_some_and(checkpoint::Saving::goes_on);
            if let Some(status) = ended.filter(|_| !is_saving()) {
                return Ok(status);
            }
            if let Some(fault) = streams.fault() {
                return Err(fault);
            }
            // The batch system signals a script's processes itself, and says how long they have.
            let is_told = self.signals.told_to_stop() && !self.order.is_script;
            if is_told || self.place.file(self.order.id, "cancel").exists() {
                return Err((Verdict::Cancelled, STOPPED.to_owned()));
            }
            if sensor.elapsed() < due {
                continue;
            }
            // Its results have nowhere to go, and no stream that it reads would ever end.
            if self.order.private.is_some() && self.is_disowned() {
                let reason = "the run's folder was removed".to_owned();
                return Err((Verdict::Withdrawn, reason));
            }
            // The other ranks would take it for a loss, and work on in vain.
            let failure = Ranks::read(self.place, self.order).failure();
            if let Some((_, status)) = failure.filter(|_| self.saving.is_none()) {
                return Ok(status);
            }
            let usage = sensor.sample();
            if usage.seconds >= ask_at && self.saving.is_none() {
                let (how, had) = (&self.order.checkpoint_signal, self.checkpoint_state().is_some());
                let record = self.place.file(self.order.id, "record");
                self.saving = Some(checkpoint::ask(sensor, child, &record, how, had));
                continue;
            }
            if usage.seconds >= stop_at {
                return Err((
                    Verdict::OutOfTime,
                    format!("it reached its limit of {}", Seconds(limit)),
                ));
            }
            let grew = usage.peak_bytes > (logged.peak_bytes * 5 / 4).max(32 << 20);
            if grew || usage.seconds > logged.seconds + between_samples(logged.seconds) {
                // A sample is not worth a task.
                let _ = spool::append(&mut self.record, &Line::Sample(sensor.with_counters()));
                logged = usage;
            }
            due = stop_at.min(usage.seconds + sensor.period());
        }
    }

    /// Whether the record is gone from its place, where a new run may have put another.
    fn is_disowned(&self) -> bool {
        match fs::metadata(self.place.file(self.order.id, "record")) {
            Ok(there) => self.record.metadata().is_ok_and(|own| own.ino() != there.ino()),
            Err(error) => {
                matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
            }
        }
    }

    /// Ends every descendant, by force after `grace`, and gives the status of `child` if it was among them.
    fn clear_up(&self, child: i32, warning: Option<Signal>, grace: Duration) -> Option<i32> {
        reaper::end_all(&self.signals, Some(child), warning.as_slice(), grace)
    }
}

/// How far the samples in a record are apart at most, after so many `seconds`.
pub(crate) fn between_samples(seconds: f64) -> f64 {
    (seconds / 20.0).clamp(0.5, 60.0)
}

const STOPPED: &str = "it was told to stop";
const NO_ADDRESS_SPACE: &str = "it ran out of its job's address space";

fn stamp_outputs(place: &Place, order: &Order, outcome: Outcome) -> Outcome {
    let folder = place.folder(order.id, order.private);
    let before = match order.private {
        Some(_) => Ok(Before::default()),
        None => Before::load(place, order.id),
    };
    let outputs = match before.and_then(|before| before.written(&folder, order)) {
        Ok(outputs) => outputs,
        Err(error) => {
            return outcome.judged(Verdict::Failed, format!("cannot read its outputs: {error}"));
        }
    };
    for output in &order.outputs {
        let path = folder.join(output);
        if !outputs.contains_key(output) {
            let reason = format!("it exited with 0 but did not write `{output}`");
            return outcome.judged(Verdict::Failed, reason);
        }
        // Work that is dear to repeat is made safe from a power cut. For the rest, the hash tells.
        if outcome.usage.seconds > 10.0
            && path.is_file()
            && let Err(error) = File::open(&path).and_then(|file| file.sync_all())
        {
            return outcome.judged(Verdict::Failed, format!("cannot save `{output}`: {error}"));
        }
    }
    Outcome { outputs, ..outcome }
}
