//! What each fuzz target does: parse, use the result as ecost would, and check what must hold.

use ecost_interop::export;
use ecost_interop::import::{Importer, Selection, jobs, merge};
use ecost_interop::queue_log::Log;
use ecost_jobscript::{JobRequest, JobScript, words};
use ecost_machine as machine;
use ecost_machine::{CacheChange, Machine};
use ecost_model::{Formula, Model};
use ecost_os::kernel;
use ecost_predictor::advice::Advice;
use ecost_profile::{Profile, redact};
use ecost_record::Run;
use ecost_scheduler::Plan;
use ecost_scheduler::queue::{Horizon, Replay};
use ecost_units::stored::Stored;
use ecost_units::{Bandwidth, Bytes, Point, Seconds, text};
use ecost_workflow::{GridRequest, Resources, Workflow};
use libfuzzer_sys::Corpus;

/// Decodes `data` as ecost decodes a file, and hands it to `check`.
///
/// Formats that share an entry point are told apart by content. Only inputs that hold `mark` are
/// kept for further mutation, so that each target stays with its own format.
pub fn run(data: &[u8], mark: &str, check: fn(&str)) -> Corpus {
    let Ok(text) = text::decode(data.to_vec()) else { return Corpus::Reject };
    check(&text);
    if text.contains(mark) { Corpus::Keep } else { Corpus::Reject }
}

/// Sizes, durations, bandwidths, points and cache changes.
pub fn units(text: &str) {
    if let Ok(seconds) = text.parse::<Seconds>() {
        assert!(seconds.0.is_finite() && seconds.0 >= 0.0);
        assert!(!seconds.to_string().is_empty());
    }
    if let Ok(rate) = text.parse::<Bandwidth>() {
        assert!(rate.0.is_finite() && rate.0 > 0.0);
    }
    if let Ok(bytes) = text.parse::<Bytes>() {
        assert!(bytes.to_string().ends_with('B'));
    }
    if let Ok(point) = text.parse::<Point>() {
        assert_eq!(point.to_string().parse(), Ok(point));
    }
    if let Ok(point) = Point::parse_lines(text) {
        assert_eq!(point.to_string().parse(), Ok(point));
    }
    if let Ok(change) = text.parse::<CacheChange>()
        && let Ok(changed) = some_machine().with_caches(&[change])
    {
        assert_eq!(changed.validate(), Ok(()));
    }
}

/// The options and launchers of users' job scripts.
pub fn directives(text: &str) {
    words::launches(text);
    let Ok(script) = JobScript::parse(text) else { return };
    let (time, memory) = (Some(Seconds(600.0)), Some(Bytes(1 << 30)));
    for ranks in [None, Some(6)] {
        let request = JobRequest { time, memory, ranks, ..JobRequest::default() };
        if let Ok(tuned) = script.with_request(&request) {
            assert!(tuned.commands().map(|line| line.1).eq(script.commands().map(|line| line.1)));
        }
    }
}

fn some_machine() -> Machine {
    machine::builtin(machine::builtin_names().next().unwrap()).unwrap()
}

/// The formulas of a model.
pub fn formula(text: &str) {
    if let Ok(formula) = text.parse::<Formula>() {
        formula.to_string().parse::<Formula>().unwrap();
    }
}

/// A workflow in TOML, JSON or WfFormat.
pub fn workflow(text: &str) {
    if let Ok(workflow) = Workflow::parse_within(text, 1000) {
        assert_eq!(workflow.order().unwrap().len(), workflow.tasks.len());
        let edges: usize = workflow.tasks.iter().map(|task| task.parents.len()).sum();
        assert_eq!(export::dot(&workflow).lines().count(), 3 + workflow.tasks.len() + edges);
    }
}

/// A sample sheet.
pub fn sheet(text: &str) {
    if let Ok((sheet, _)) = ecost_interop::sheet::read(text, &["sample", "r1"]) {
        assert!(sheet.rows.iter().all(|(_, cells)| cells.len() == sheet.headings.len()));
        assert!(sheet.rows.iter().all(|(line, _)| *line > sheet.line));
    }
}

/// A resources file.
pub fn resources(text: &str) {
    if let Ok(resources) = Resources::parse(text) {
        assert!(!resources.resources.is_empty());
    }
}

/// A request for a virtual grid.
pub fn vgdl(text: &str) {
    if let Ok(request) = text.parse::<GridRequest>() {
        assert_eq!(request.to_string().parse(), Ok(request));
    }
}

/// A machine file.
pub fn machine(text: &str) {
    if let Ok(machine) = Machine::from_toml(text) {
        Machine::from_toml(&machine.to_toml()).unwrap();
    }
}

/// A stored file, which must read back once it is written again.
fn stored<T: Stored>(text: &str) -> Option<T> {
    let value = T::from_json(text).ok()?;
    Some(T::from_json(&value.to_json()).unwrap())
}

/// A stored profile.
pub fn profile(text: &str) {
    if let Some(profile) = stored::<Profile>(text) {
        assert_eq!(merge(profile.clone(), profile).unwrap().validate(), Ok(()));
    }
}

/// A stored model, and a prediction from it.
pub fn model(text: &str) {
    let Some(model) = stored::<Model>(text) else { return };
    let at: Point = model.parameters.iter().map(|name| (name, 500.0)).collect();
    if let Ok(found) = ecost_predictor::predict(&model, &at, &some_machine(), &Default::default()) {
        assert!(found.seconds.estimate.is_finite() && found.seconds.estimate >= 0.0);
    }
}

/// A stored plan.
pub fn plan(text: &str) {
    stored::<Plan>(text);
}

/// The record of a run, and its exports.
pub fn record(text: &str) {
    let Some(run) = stored::<Run>(text) else { return };
    for json in export::wfformat(&run).into_iter().chain([export::perfetto(&run)]) {
        text::from_json::<serde::de::IgnoredAny>(&json).unwrap();
    }
}

/// A queue's log, and bounds from it.
pub fn queue(text: &str) {
    let Ok(log) = Log::parse(text) else { return };
    let replay = Replay::of(&log.jobs, 0.5, Horizon::Now).unwrap();
    for bound in replay.jobs.iter().filter_map(|job| job.bound) {
        assert!(bound.0.is_finite() && bound.0 >= 0.0);
    }
}

/// Measurements in any format. A first line that starts with `@` is the pattern.
pub fn import(text: &str) {
    let marked = text.strip_prefix('@').and_then(|rest| rest.split_once('\n'));
    let pattern = marked.map(|(pattern, _)| pattern.to_owned());
    let mut importer = Importer::new(Selection { pattern, ..Selection::default() });
    let read = importer.add(marked.map_or(text, |(_, rest)| rest), "bench/n=100.tsv");
    if let Ok(profile) = read.and_then(|()| importer.finish()) {
        assert_eq!(Profile::from_json(&profile.to_json()), Ok(profile));
    }
}

/// Past jobs in any format, coming tasks, and saved advice.
pub fn advice(text: &str) {
    let _ = jobs::coming_tasks(text);
    let (mut reader, parts) = (jobs::JobReader::default(), [Ok(text.into())]);
    let read = reader.read(parts.into_iter(), "benchmarks/a.tsv".as_ref(), "".as_ref());
    let made = read.map(|_| Advice::of(reader.finish().0, true));
    for advice in made.into_iter().chain(Advice::from_json(text)) {
        let config = export::requests::nextflow(&advice.steps);
        assert_eq!(config.matches('{').count(), config.matches('}').count());
        assert!(!export::requests::snakemake(&advice.steps).contains('\0'));
    }
}

/// A command, an argument to a line. Whatever surrounds it, a plain secret must go.
pub fn secrets(text: &str) {
    const SECRET: &str = "s3cr3t";
    let words = text.lines().chain(["--", "--token", SECRET]).map(str::to_owned).collect();
    let profile = Profile { command: words, ..Profile::default() };
    assert!(!redact::text(&format!("{text} {SECRET}"), &profile.command).ends_with(SECRET));
    assert_eq!(redact::profile(profile).command.last().unwrap(), redact::REDACTED);
}

/// The files in `/proc` and `/sys`.
pub fn kernel(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for name in ["model", "model name", "Pss", "oom_kill"] {
        assert!(kernel::value(&text, name).is_none_or(|value| !value.contains('\n')));
        assert!(kernel::field(&text, name).is_none() || text.contains(name));
    }
    let [local, remote] = [4096, 80].map(|port| ([127, 0, 0, 1], port).into());
    assert!(kernel::socket_owner(&text, local, remote).is_none() || text.contains("1000"));
    assert!(kernel::numbers(&text).len() <= text.len().div_ceil(2));
    assert!(kernel::cpus_in_mask(&text) as usize <= 4 * text.len());
    assert!(kernel::version(&text).is_none() || text.len() >= 3);
}
