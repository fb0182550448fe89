//! Submitting a round's two jobs: the script's own, and its follow-up.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use ecost_jobscript::sbatch::VARIABLES;
use ecost_jobscript::{Directive, JobScript};
use ecost_units::{Error, Result};

use super::round::{Folder, Round};
use super::spec::shell;
use crate::batch::slurm::client::output_pattern;
use crate::batch::slurm::script::sbatch;
use crate::batch::{JobId, clean_environment};
use crate::shell::quote;

/// The options that ecost changes or carries out itself, so their variables must not reach `sbatch`.
const MANAGED: [&str; 7] = ["time", "mem", "mem-per-cpu", "mem-per-gpu", "array", "signal", "wait"];
/// The options by which a job may run at all, and those that say where.
const ACCESS: [&str; 2] = ["account", "wckey"];
const PLACE: [&str; 4] = ["partition", "qos", "reservation", "constraint"];

/// What [`Round::variables`] keeps of this process's environment.
pub(super) fn variables() -> BTreeMap<String, Option<String>> {
    let kept = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let name = name.to_string_lossy().into_owned();
        let value = value.into_string().ok().filter(|_| name.starts_with("SBATCH_"));
        (name, value)
    };
    std::env::vars_os().map(kept).collect()
}

fn flag(option: &Directive) -> String {
    let value = option.value.as_ref().map(|value| format!("={value}"));
    format!("--{}{}", option.name, value.unwrap_or_default())
}

/// A batch script with these comments that has ecost act in `role`.
fn batch_script(round: &Round, folder: &Folder, comments: &str, role: &str) -> String {
    let [program, folder] = [&round.program, &folder.0].map(|path| quote(&path.to_string_lossy()));
    format!("#!{}\n{comments}exec {program} supervise {role} {folder}\n", shell())
}

/// Saves a round and submits its job, unless `sbatch` only tests it. `notes` gets what that says.
pub(super) fn submit(
    round: &Round,
    state: &Path,
    notes: &mut Vec<String>,
) -> Result<Option<(Folder, JobId)>> {
    let script = round.script()?.without(&["parsable", "quiet", "wait"])?;
    let (text, first_command) = (script.text(), script.commands().next().map(|(line, _)| line));
    let comments = text.lines().take(first_command.unwrap_or(usize::MAX) - 1).skip(1);
    let comments: String = comments.flat_map(|line| [line, "\n"]).collect();
    let unwritable = |error| Error::io("write", state, &error);
    let folder = Folder::create(state, round).map_err(unwritable)?;
    let batch = folder.0.join("job.sh");
    fs::write(&batch, batch_script(round, &folder, &comments, "--job")).map_err(unwritable)?;

    // In a follow-up, this leaves the environment as the user had it.
    let mut command = Command::new("sbatch");
    let is_users =
        |name: &std::ffi::OsString| round.variables.contains_key(&*name.to_string_lossy());
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_users(name)));
    command.envs(round.variables.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    for (variable, _) in VARIABLES.iter().filter(|(_, option)| MANAGED.contains(option)) {
        command.env_remove(variable);
    }
    let flags = script.directives().iter().filter(|option| round.flags.contains(&option.name));
    command.current_dir(&round.folder).args(flags.map(flag)).arg(batch);
    if round.earlier > 0 {
        command.env("PWD", &round.folder);
    }
    let is_test =
        ["test-only", "version", "usage"].iter().any(|name| script.option(name).is_some());
    let answer = sbatch(&mut command);
    // A job that Slurm may have taken needs its folder.
    if is_test || answer.as_ref().is_err_and(|error| !error.cause().contains("did not answer")) {
        let _ = fs::remove_dir_all(&folder.0);
    }
    let (id, said) = answer?;
    notes.extend(said);
    match id {
        _ if is_test => Ok(None),
        None => Err(Error::new("sbatch gave no job number", "look for the job with `squeue`")),
        Some(id) => {
            // The job runs even so, and its follow-up says what is wrong.
            let _ = folder.save_id(Folder::JOB, &id);
            Ok(Some((folder, id)))
        }
    }
}

/// Where the follow-up may run, in the order in which that is tried.
fn places(round: &Round, script: &JobScript) -> Vec<Vec<String>> {
    let own: Vec<String> = PLACE.iter().filter_map(|name| script.option(name)).map(flag).collect();
    let mut places = vec![own.clone(), Vec::new()];
    // A partition of GPUs may keep a job without any waiting for ever.
    let has_gpus = |option: &Directive| option.name == "gres" || option.name.starts_with("gpus");
    if let (true, Some(named), Some(default)) = (
        script.directives().iter().any(has_gpus),
        script.option("partition"),
        &round.default_partition,
    ) {
        places.insert(0, vec![format!("--partition={},{default}", named.text())]);
    }
    places.dedup();
    places
}

/// Queues the job that starts if the job `id` fails. If it cannot, it says so.
pub(super) fn queue_follow_up(round: &Round, folder: &Folder, id: &JobId) -> Option<String> {
    // After the last retry it only says why there is no other.
    let is_wanted = round.retries + round.earlier > 0 || round.checkpoint.is_some();
    let script = round.script().ok().filter(|_| is_wanted)?;
    let batch = folder.0.join("follow-up.sh");
    let mut flags = vec![
        format!("--job-name=ecost-after-{}", id.number),
        format!("--dependency=afternotok:{}", id.number),
        format!("--time={}", (round.limits.seconds.unwrap_or(f64::MAX).min(300.0) / 60.0).ceil()),
        format!("--output={}", output_pattern(&folder.0, "follow-up.out")),
    ];
    let fixed =
        ["--kill-on-invalid-dep=yes", "--nodes=1", "--ntasks=1", "--export=ALL", "--chdir=/"];
    flags.extend(fixed.map(String::from));
    flags.extend(round.limits.bytes.map(|_| "--mem=200M".to_owned()));
    flags.extend(id.cluster.iter().map(|name| format!("--clusters={name}")));
    flags.extend(ACCESS.iter().filter_map(|name| script.option(name)).map(flag));
    let mut why = match fs::write(&batch, batch_script(round, folder, "", "--follow-up")) {
        Ok(()) => String::new(),
        Err(error) => return Some(format!("the job will not be retried: {error}")),
    };
    for place in places(round, &script) {
        let mut command = Command::new("sbatch");
        clean_environment(&mut command);
        command.env_remove("SBATCH_QOS").env_remove("SBATCH_RESERVATION");
        match sbatch(command.args(&flags).args(place).arg(&batch)) {
            Ok((own, _)) => {
                // Only `--wait` reads it.
                let _ = own.map(|own| folder.save_id(Folder::FOLLOW_UP, &own));
                return None;
            }
            // The job has succeeded already.
            Err(error) if error.cause().contains("dependency problem") => return None,
            Err(error) => why = error.cause().to_owned(),
        }
        if why.contains("did not answer") {
            break;
        }
    }
    Some(format!("the job will not be retried, since its follow-up is not queued: {why}"))
}
