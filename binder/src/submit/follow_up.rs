//! Inside the follow-up of a job that has failed: submitting again what more would help.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ecost_jobscript::{Directive, JobScript};
use ecost_record::Verdict;
use ecost_units::{Bytes, Error, Result, Seconds};

use super::outcome::judge;
use super::request::{Shape, with_limits};
use super::round::{ATTEMPT, Entry, Folder, Round};
use super::sbatch;
use crate::attempt::{Grant, Outcome, now};
use crate::batch::limits::Config;
use crate::batch::slurm::Slurm;
use crate::batch::slurm::script::{Inside, redirect_dependants};
use crate::batch::{BatchSystem, JobId, JobState};
use crate::retry::{MOST_CHAINED, raised};
use crate::spool::{self, Line};

/// How often, and how far apart, a new job is looked at for a reason why it would never start.
const LOOKS: (u32, Duration) = (3, Duration::from_secs(1));

/// What jobs ask for again. Those of an array that ask for the same are submitted together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Retry {
    seconds: Option<u64>,
    bytes: Option<u64>,
    /// Whether they have advanced their checkpoints, which costs no retry.
    is_link: bool,
}

/// The retry of a job that was killed for time or memory, or why it gets none.
fn retry(round: &Round, shape: &Shape, entry: &Entry, outcome: &Outcome) -> Result<Retry, String> {
    let (grant, is_link) = (entry.start.order.grant, outcome.is_link());
    let (most_seconds, most_bytes) = shape.ceiling();
    // A job that names no time has had its partition's default.
    let seconds = grant.seconds.or(Some((outcome.usage.seconds / 60.0).floor().max(1.0) * 60.0));
    // One without a limit of memory has had its nodes' whole.
    let bytes = grant.bytes.or(Some(most_bytes));
    let more = raised(outcome, Grant { seconds, bytes, ..grant }, (most_seconds, most_bytes))
        .map_err(|why| format!("the partition {why}"))?;
    match is_link {
        true if round.chained + 1 >= MOST_CHAINED => {
            Err(format!("a chain ends at {MOST_CHAINED} jobs"))
        }
        false if round.retries == 0 => Err("no retry is left".into()),
        _ => Ok(Retry {
            seconds: more.seconds.map(|seconds| seconds.min(most_seconds) as u64),
            bytes: more.bytes.map(|bytes| bytes.min(most_bytes)),
            is_link,
        }),
    }
}

/// The round that repeats these `jobs`.
fn successor(round: &Round, retry: Retry, id: &JobId, jobs: &[&Inside]) -> Result<Round> {
    let old = round.script()?;
    let seconds = retry.seconds.map(|seconds| seconds as f64);
    let wanted = Grant { seconds, bytes: retry.bytes, ..Grant::default() };
    // No attempt may write over the output of an earlier one.
    let mut options = vec![Directive::new("open-mode", "append")];
    options.extend(id.cluster.iter().map(|name| Directive::new("clusters", name)));
    let indices: Vec<String> =
        jobs.iter().filter_map(|job| Some(job.element?.to_string())).collect();
    options.extend(old.option("array").map(|array| {
        let at_once = array.text().split_once('%').map(|(_, most)| format!("%{most}"));
        Directive::new("array", indices.join(",") + &at_once.unwrap_or_default())
    }));
    // What the first job waited for has happened.
    let is_single = old.option("dependency").is_some_and(|it| it.text().contains("singleton"));
    options.extend(is_single.then(|| Directive::new("dependency", "singleton")));
    let script: JobScript = with_limits(&old, round.limits, wanted)?
        .without(&["dependency", "begin", "hold"])?
        .with_options(&options)?;
    Ok(Round {
        script: script.text(),
        flags: round.flags.iter().cloned().chain(options.into_iter().map(|it| it.name)).collect(),
        retries: round.retries - u32::from(!retry.is_link),
        earlier: round.earlier + 1,
        chained: round.chained + u32::from(retry.is_link),
        array: if round.earlier == 0 { jobs[0].array.clone() } else { round.array.clone() },
        at: now(),
        ..round.clone()
    })
}

/// The reason for which a new job would never start, such as a limit of the user's account.
fn obstacle(id: &JobId) -> Option<String> {
    let config = Config { enforces_accounts: Some(false), ..Config::default() };
    for _ in 0..LOOKS.0 {
        std::thread::sleep(LOOKS.1);
        let jobs = Slurm.list(id.cluster.as_deref()).ok()?;
        let (_, job) = jobs.iter().find(|(key, _)| key.split('_').next() == Some(&id.number))?;
        if Slurm.state(&job.state) != JobState::Pending {
            return None;
        } else if !job.reason.is_empty() {
            return Slurm.patience(&job.reason, &config).map(|_| job.reason.clone());
        }
    }
    None
}

/// Submits a round with its follow-up, and gives what there is to say of that.
fn launch(round: &Round, state: &Path) -> Result<(Folder, JobId, Option<String>)> {
    let submitted = sbatch::submit(round, state, &mut Vec::new())?;
    let (folder, id) =
        submitted.ok_or_else(|| Error::new("sbatch made no job", "submit it again"))?;
    if let Some(reason) = obstacle(&id) {
        Slurm.cancel(id.cluster.as_deref(), std::slice::from_ref(&id.number));
        return Err(Error::new(format!("it would wait for ever ({reason})"), "ask for less"));
    }
    let note = sbatch::queue_follow_up(round, &folder, &id);
    Ok((folder, id, note))
}

/// Adds a line to a job's own output, where its user will look.
fn tell(job: &Inside, outcome: &Outcome, fate: &str) {
    let reason = outcome.reason.as_deref().unwrap_or_default();
    let line = format!("ecost: job {}: {reason}; {fate}\n", job.id);
    print!("{line}");
    let output = job.output.as_ref().and_then(|path| File::options().append(true).open(path).ok());
    // The follow-up's own output has it too.
    let _ = output.map(|mut file| file.write_all(line.as_bytes()));
}

/// Is the follow-up of the round in `folder`.
pub fn follow_up(folder: &Path) -> Result<()> {
    let folder = Folder(folder.to_owned());
    let (round, lost) =
        (folder.round()?, || Error::new("the job has no number", "submit it again"));
    let (id, shape) =
        (folder.id(Folder::JOB).ok_or_else(lost)?, Shape::of(&round.script()?, round.limits)?);
    // Slurm runs it again if its node fails, and nothing may be submitted twice.
    if folder.next().is_some() {
        return Ok(());
    }
    let (cluster, latest) = (id.cluster.as_deref(), folder.latest());
    let listed = Slurm.list(cluster).unwrap_or_default();
    let accounted = Slurm.accounted(cluster, std::slice::from_ref(&id.number));
    // Whoever cancels some of an array may mean all that was left of it.
    let is_ours = |key: &String| key.split('_').next() == Some(&id.number);
    let states = listed.iter().filter(|(key, _)| is_ours(key)).map(|(_, job)| &job.state);
    let was_cancelled =
        states.chain(accounted.values()).any(|it| Slurm.state(it) == JobState::Cancelled);
    let mut retries: BTreeMap<Retry, Vec<(&Inside, Outcome)>> = BTreeMap::new();
    let mut is_whole = latest.values().all(|(job, _)| job.siblings() <= latest.len());
    for (job, entry) in latest.values() {
        let listed = listed.get(&job.id).map(|job| &job.state);
        // Accounting alone knows of a step that was killed.
        let cancelled = listed.filter(|state| Slurm.state(state) == JobState::Cancelled);
        let state = cancelled.or(accounted.get(&job.id)).or(listed);
        let outcome = judge(entry, state.map_or("", String::as_str));
        let record = File::options().append(true).open(entry.place.file(ATTEMPT, "record"));
        // Without this line, the history has what the job itself could tell.
        let _ = record.and_then(|mut file| spool::append(&mut file, &Line::Ended(outcome.clone())));
        if !matches!(outcome.verdict, Verdict::OutOfTime | Verdict::OutOfMemory) {
            is_whole &= outcome.succeeded();
            continue;
        }
        match retry(&round, &shape, entry, &outcome) {
            Ok(_) if was_cancelled => {
                tell(job, &outcome, "it is not submitted again after `scancel`")
            }
            Ok(retry) => retries.entry(retry).or_default().push((job, outcome)),
            Err(why) => {
                is_whole = false;
                tell(job, &outcome, &format!("it is not submitted again, since {why}"));
            }
        }
    }
    let (mut next, mut numbers) = (Vec::new(), Vec::new());
    for (retry, members) in retries {
        let jobs: Vec<&Inside> = members.iter().map(|(job, _)| *job).collect();
        let submit =
            |retry| Ok((retry, launch(&successor(&round, retry, &id, &jobs)?, folder.state())?));
        // A chain can go on with the time that it is known to get.
        let launched = submit(retry).or_else(|error: Error| match retry.is_link {
            true if !error.cause().contains("did not answer") => {
                submit(Retry { seconds: None, ..retry })
            }
            _ => Err(error),
        });
        let fate = match launched {
            Ok((retry, (folder, new, note))) => {
                let seconds = retry.seconds.map(|all| format!(" with {}", Seconds(all as f64)));
                let more = seconds.or(retry.bytes.map(|all| format!(" with {}", Bytes(all))));
                let note = note.map(|note| format!("; {note}")).unwrap_or_default();
                let fate =
                    format!("it goes on as job {}{}{note}", new.number, more.unwrap_or_default());
                next.push(folder.0);
                numbers.push(new.number);
                fate
            }
            Err(error) => {
                is_whole = false;
                format!(
                    "it cannot be submitted from a node: {}; run `ecost submit` again",
                    error.cause()
                )
            }
        };
        members.iter().for_each(|(job, outcome)| tell(job, outcome, &fate));
    }
    if is_whole && !numbers.is_empty() {
        redirect_dependants(&id, &numbers);
    }
    folder.save(Folder::NEXT, &next).map_err(|error| Error::io("write", &folder.0, &error))
}
