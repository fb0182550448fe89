//! What the user said about the sizes of an estimate.

use ecost_samples::Input;
use ecost_units::{Error, Point, Result, template, text};

use crate::measure::Scan;

pub(super) struct Sizes {
    pub(super) target: Point,
    /// Every combination of the listed values.
    pub(super) listed: Vec<Point>,
    /// Whether the user listed every size, so that there is none to choose.
    pub(super) is_complete: bool,
    /// The parameter that counts threads or ranks.
    pub(super) workers: Option<String>,
    /// Whether the user listed several counts of them.
    pub(super) compares_workers: bool,
}

impl Sizes {
    pub(super) fn new(
        mut scan: Scan,
        mut target: Point,
        command: &[String],
        input: Option<&Input>,
    ) -> Result<Self> {
        let mut is_fixed = false;
        if let Some(input) = input {
            let full = target.get(Point::INPUT).unwrap_or(input.full().0 as f64);
            target = target.with(Point::INPUT, full);
            match (input.listed(), input.can_sample()) {
                _ if scan.has(Point::INPUT) => {}
                (Some(listed), _) => {
                    let sizes = listed.iter().map(|bytes| bytes.0 as f64);
                    scan.add(Point::INPUT, sizes.filter(|bytes| *bytes != full).collect())?;
                }
                (None, Err(error)) => {
                    log::info!("only the whole file can be run: {error}");
                    scan.add(Point::INPUT, vec![input.full().0 as f64])?;
                    is_fixed = true;
                }
                (None, Ok(())) => {}
            }
        }
        let names = scan.parameters();
        let first = scan.points().into_iter().next().unwrap_or_default();
        for (name, value) in first.iter() {
            if target.get(name).is_none()
                && scan.points().iter().all(|p| p.get(name) == Some(value))
            {
                target = target.with(name, value);
            }
        }
        if let Some(name) = names.iter().find(|name| target.get(name).is_none()) {
            let is_mentioned =
                |name: &str| command.iter().any(|word| template::mentions(word.as_bytes(), name));
            let stray = target.iter().find(|(name, _)| !scan.has(name) && !is_mentioned(name));
            return Err(match stray {
                Some((stray, _)) => {
                    text::unknown("parameter", stray, names.iter().map(String::as_str))
                }
                None => Error::new(format!("`{name}` has no target"), format!("add --at {name}=…")),
            });
        }
        let is_compared =
            |name: &String| scan.points().iter().any(|at| at.get(name) != first.get(name));
        let compares_workers =
            names.iter().any(|it| counts_workers(command, it) && is_compared(it));
        let mut workers = None;
        for (name, most) in target.iter().filter(|(name, _)| counts_workers(command, name)) {
            workers = Some(name.to_owned());
            if !scan.has(name) {
                scan.add(name, worker_counts(most))?;
            }
        }
        let is_listed = !is_fixed && !names.is_empty();
        let is_complete = is_listed && target.iter().all(|(name, _)| scan.has(name));
        Ok(Self { listed: scan.points(), target, is_complete, workers, compares_workers })
    }

    /// Whether this machine has the cores for the real run, and `input` is as large as its file.
    pub(super) fn can_run_target(&self, input: Option<&Input>) -> bool {
        let workers = self.workers.as_ref().and_then(|name| self.target.get(name));
        let sizes = input.zip(self.target.get(Point::INPUT));
        workers.is_none_or(|count| count <= ecost_profiler::machine::cores().into())
            && sizes.is_none_or(|(input, wanted)| wanted <= input.full().0 as f64)
    }
}

/// Whether `name` is a number of threads or ranks, which must not shrink along with the size.
pub(super) fn counts_workers(command: &[String], name: &str) -> bool {
    let line = command.join(" ");
    let mut counts = ecost_jobscript::words::launches(&line).into_iter().filter_map(|it| it.count);
    let counts_ranks = counts.any(|count| line[count] == format!("{{{name}}}"));
    ["threads", "ranks"].contains(&name) || counts_ranks
}

/// Up to three counts of workers that this machine has cores for.
fn worker_counts(target: f64) -> Vec<f64> {
    let most = target.min(ecost_profiler::machine::cores().max(2).into());
    let mut counts = vec![1.0, most.min(2.0), most];
    counts.dedup();
    counts
}
