//! One batch job, with the request that a model and the history call for.

use std::path::Path;

use ecost_binder::submit::{Job, Submitted};
use ecost_binder::{Assignment, BatchQueue};
use ecost_units::{Point, Result};

use crate::{files, history, machines};

/// Submits the command `words`, with the values of `at` filled in, by the model at `path`. The
/// nodes are like this machine unless another is named.
pub fn submit(
    path: &Path,
    at: &Point,
    machine_name: Option<&str>,
    words: &[String],
    queue: BatchQueue,
    dry_run: bool,
) -> Result<(Job, Submitted)> {
    if words.is_empty() {
        return Err(ecost_units::Error::new("the job has no command", "give the program to run"));
    }
    let model = files::load_model(path)?;
    let machine = match machine_name {
        Some(name) => machines::resolve(name, Path::new(""))?,
        None => machines::this_beside(model.machine.as_ref())?,
    };
    let (prediction, expected) =
        history::predict_job(path, &model, at, &machine, queue.partition.as_deref())
            .map_err(|error| error.in_file(path))?;
    prediction.warnings.iter().for_each(|(code, text)| log::warn!("{text} [{code}]"));
    prediction.request()?;
    let (origin, command): (_, Vec<String>) =
        (history::key(path)?, words.iter().map(|word| at.fill(word)).collect());
    let forecast = expected.forecast(1);
    let job = Job {
        origin,
        name: command[0].rsplit('/').next().unwrap_or_default().to_owned(),
        assignment: Assignment {
            sites: vec![0],
            cores: prediction.threads.saturating_mul(prediction.ranks).max(1),
            command,
            forecast,
            ..Assignment::default()
        },
        ranks: prediction.ranks,
        queue,
    };
    let submitted = ecost_binder::submit::submit(&job, &history::submitted_folder()?, dry_run)?;
    Ok((job, submitted))
}
