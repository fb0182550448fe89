//! One batch job, from a job script or a command, with the request that a model and the history call for.

mod expectation;
mod options;
mod script;

use std::fmt::Display;
use std::path::Path;

use ecost_binder::submit::{Checkpoint, Job, script_of, signal_of};
pub use ecost_binder::submit::{Request, Submitted};
use ecost_binder::{Forecast, RETRIES_FOR_MORE};
use ecost_jobscript::{Directive, JobScript, sbatch};
use ecost_units::{Bytes, Error, Result, Seconds};
use ecost_workflow::CheckpointSignal;
pub use ecost_workflow::Signal;

use crate::history;
use expectation::Expectation;
pub use options::{Options, Work};
pub use script::{Script, Tuned};

/// A job that has been submitted, or would be.
pub struct Submission {
    /// Its script with all options, such as `--wait`.
    pub script: JobScript,
    /// Its predicted time.
    pub predicted_seconds: Option<f64>,
    /// The earlier jobs that its request rests on.
    pub real_runs: usize,
    /// What became of it.
    pub submitted: Submitted,
}

/// Submits a job from the current folder.
pub fn submit(work: &Work, options: &Options) -> Result<Submission> {
    let fill = |words: &[String]| Vec::from_iter(words.iter().map(|word| options.at.fill(word)));
    let (own, arguments, name) = match work {
        Work::Script(script, words) => (script.filled(&options.at)?, fill(words), script.name()),
        Work::Command(words) => {
            let lacking =
                || Error::new("the job has no command", "give the program to run after `--`");
            let program = words.first().ok_or_else(lacking)?.rsplit('/').next().unwrap_or_default();
            (JobScript::parse(&script_of(&fill(words)))?, Vec::new(), program.to_owned())
        }
    };
    let flags =
        [sbatch::of_environment(|name| std::env::var(name).ok()), options.flags.clone()].concat();
    let named = own.option("job-name").is_none().then(|| Directive::new("job-name", name));
    let script = own.with_options(named.as_slice())?.with_options(&flags)?;
    let stated = script.stated()?;
    let (script, checkpoint) = checkpoint(script, options)?;
    let expected = expectation::of(work, &script, &arguments, options)?;

    let has =
        |among: &[Directive], names: &[&str]| among.iter().any(|it| names.contains(&&*it.name));
    let (as_written, tuned) = (own.stated()?, options.tuned.as_ref());
    let source = |names: &[&str], is_edited: bool| match () {
        () if has(&options.flags, names) => Source::Flag,
        () if has(&flags, names) || is_edited || !expected.has_model => Source::Script,
        () => Source::Model,
    };
    let time = source(&["time"], tuned.is_some_and(|it| as_written.time != it.time));
    let is_edited = tuned.is_some_and(|it| as_written.total_memory() != it.memory);
    let memory = source(&["mem", "mem-per-cpu", "mem-per-gpu"], is_edited);
    let Expectation { forecast, killed_seconds, killed_bytes, .. } = &expected;
    if let Some(refusal) =
        expected.refusal.clone().filter(|_| [time, memory].contains(&Source::Model))
    {
        return Err(refusal);
    }
    // `--time=0` and `--mem=0` ask for all that there is.
    let unlimited = |name| script.option(name).map(|_| f64::INFINITY);
    let seconds = stated.time.map(|time| (time.0 / 60.0).ceil() * 60.0).or(unlimited("time"));
    let bytes = stated.total_memory().map(|bytes| bytes.0 as f64).or(unlimited("mem"));
    let keeps_time = time.keeps(seconds, killed_seconds.map(|at| (at, Seconds(at))));
    let keeps_memory = memory.keeps(bytes, killed_bytes.map(|at| (at, Bytes(at as u64))));
    let forecast = Forecast {
        request_seconds: forecast.request_seconds.filter(|_| !keeps_time),
        request_bytes: forecast.request_bytes.filter(|_| !keeps_memory),
        ..forecast.clone()
    };
    let job = Job {
        origin: expected.origin,
        script,
        flags,
        arguments,
        forecast,
        killed: (expected.killed_seconds, expected.killed_bytes),
        processes: expected.processes.filter(|_| matches!(work, Work::Command(_))),
        checkpoint,
        retries: options.retries.unwrap_or(RETRIES_FOR_MORE),
    };
    let submitted =
        ecost_binder::submit::submit(&job, &history::submitted_folder()?, options.dry_run)?;
    let predicted = job.forecast.seconds.map(|seconds| seconds.estimate);
    Ok(Submission {
        script: job.script,
        predicted_seconds: predicted,
        real_runs: expected.real_runs,
        submitted,
    })
}

/// Who sets a limit of the first attempt.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Flag,
    /// The script or the environment, unless such a request has been killed.
    Script,
    Model,
}

impl Source {
    /// Whether the `stated` limit stands, given the highest at which the job has been `killed`.
    fn keeps(self, stated: Option<f64>, killed: Option<(f64, impl Display)>) -> bool {
        match (self, killed.filter(|(killed, _)| stated <= Some(*killed))) {
            (Self::Model, _) => false,
            (_, None) => true,
            (Self::Script, Some((_, limit))) => {
                log::info!("this job has been killed at {limit}, so it asks for more");
                false
            }
            (Self::Flag, Some((_, limit))) => {
                log::warn!("this job has been killed at {limit}");
                true
            }
        }
    }
}

/// The job's checkpoint. ecost then sends the script's `--signal`: Slurm's may come a minute early,
/// and a program that exits on it would pass for finished.
fn checkpoint(script: JobScript, options: &Options) -> Result<(JobScript, Option<Checkpoint>)> {
    let (signal, lead) = (options.checkpoint_signal, options.checkpoint_lead);
    let path = match &options.checkpoint {
        None if signal.is_none() && lead.is_none() => return Ok((script, None)),
        Some(path) if !path.is_empty() => options.at.fill(path),
        _ => return Err(Error::new("there is no checkpoint", "name its file with --checkpoint")),
    };
    if script.option("array").is_some() && !path.contains("%a") {
        let cause = "the elements of the array would share one checkpoint";
        return Err(Error::new(cause, "put %a in its name, which stands for the index"));
    } else if path.contains(['*', '?']) && !Path::new(&path).exists() {
        let cause = format!("the checkpoint `{path}` is a pattern");
        return Err(Error::new(cause, "name one file, or the folder that holds them"));
    }
    let stated = script.option("signal").map(signal_of).transpose()?.unwrap_or_default();
    let signal = CheckpointSignal {
        signal: signal.or(stated.signal),
        lead: lead.or(stated.lead),
        to_shell: stated.to_shell && signal.is_none_or(|signal| Some(signal) == stated.signal),
    };
    Ok((script.without(&["signal"])?, Some(Checkpoint { path, signal })))
}
