//! The arguments of every command that measures a program.

use std::num::NonZeroUsize;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use ecost::measure::{self, Trials};
use ecost_profiler::{Mode, Options, Repeats, Runs};
use ecost_samples::Named;
use ecost_units::{Error, Result, Seconds};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::scan::ScanArgs;
use crate::output;

/// How to run a program.
#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct RunArgs {
    /// The file or folder for {input}, from which samples are cut. Repeat it to list your own
    /// samples, or give each file a NAME, for {NAME}, to have them cut in step
    #[arg(long, value_name = "[NAME=]FILE")]
    input: Vec<String>,
    /// An input file in which {NAME} is filled too; the program finds it under its own name
    #[arg(long, value_name = "FILE")]
    pub(crate) template: Vec<PathBuf>,
    /// Let the trial runs write to your files, as the real run would
    #[arg(long)]
    in_place: bool,
    /// Measure the distance of every access, however long the run
    #[arg(long, conflicts_with = "sample")]
    exact: bool,
    /// Sample the accesses, as is done unasked for long runs
    #[arg(long)]
    sample: bool,
    /// End any run that takes longer than this, such as 90s or 5m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Seconds>,
    /// Instrument this many sizes at once [default: as many as is safe]
    #[arg(short, long, value_name = "COUNT")]
    jobs: Option<NonZeroUsize>,
    /// Accept any exit status of the program
    #[arg(short, long)]
    ignore_failure: bool,
    /// Copy the program's output to stderr
    #[arg(long)]
    show_output: bool,
}

/// What to run, at which sizes, and how.
#[derive(clap::Args, Clone, Debug)]
pub(crate) struct SweepArgs {
    #[command(flatten)]
    pub(crate) scan: ScanArgs,
    #[command(flatten)]
    pub(crate) run: RunArgs,
    /// Only run the program natively: no flops, no cache misses
    #[arg(long, conflicts_with_all = ["no_timing", "exact", "sample"])]
    pub(crate) no_trace: bool,
    /// Do not time the program
    #[arg(long)]
    pub(crate) no_timing: bool,
    /// Time each size this often [default: up to 30 times, fewer for long runs]
    #[arg(long, value_name = "COUNT", conflicts_with = "no_timing")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    runs: Option<u32>,
    /// The program and its arguments, with {NAME} where a value goes
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(crate) command: Vec<String>,
}

impl RunArgs {
    pub(crate) fn inputs(&self) -> Result<Vec<Named>> {
        self.input.iter().map(|text| text.parse()).collect()
    }

    /// How to run `command`. This fails if trial runs cannot be kept from the user's files.
    pub(crate) fn trials(&self, command: &[String]) -> Result<Trials> {
        let timeout = self.timeout.map(|time| Duration::try_from_secs_f64(time.0));
        if matches!(timeout, Some(Ok(Duration::ZERO))) {
            return Err(Error::new(
                "the timeout is zero",
                "give a time such as 90s, or leave it out",
            ));
        }
        // A file can be read afresh by every run, which a pipe or a terminal cannot.
        let stdin = PathBuf::from(format!("/proc/{}/fd/0", std::process::id()));
        if is_piped_to() {
            output::warn(
                "the program does not get what is piped to ecost; use `< FILE` or --input",
            );
        }
        let options = Options {
            mode: match (self.exact, self.sample) {
                (true, _) => Mode::Exact,
                (_, true) => Mode::Sample,
                _ => Mode::Auto,
            },
            timeout: timeout.and_then(|time| time.ok()),
            templates: self.template.clone(),
            stdin: stdin.is_file().then_some(stdin),
            jobs: self.jobs,
            ignore_failure: self.ignore_failure,
            show_output: self.show_output,
            ..measure::options(self.in_place)?
        };
        Ok(Trials { command: command.to_vec(), inputs: self.inputs()?, options })
    }
}

/// Whether standard input is a pipe with data in it.
fn is_piped_to() -> bool {
    let is_pipe = std::fs::metadata("/dev/stdin").is_ok_and(|found| found.file_type().is_fifo());
    let stdin = std::io::stdin();
    let mut polled = [PollFd::new(&stdin, PollFlags::IN)];
    is_pipe
        && poll(&mut polled, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 })) == Ok(1)
        && polled[0].revents().contains(PollFlags::IN)
}

impl SweepArgs {
    /// The files that the program may read, which no result must replace.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let inputs = self.run.inputs().into_iter().flatten().map(|file| file.path);
        self.command.iter().map(PathBuf::from).chain(inputs).chain(self.run.template.clone())
    }

    /// A full measurement, as the flags ask for it.
    pub(crate) fn measurement(&self) -> Runs {
        let repeats = self.runs.map_or(Repeats::Auto, Repeats::Exactly);
        Runs {
            trace: !self.no_trace,
            timing: (!self.no_timing).then_some(repeats),
            ..Runs::default()
        }
    }
}
