//! `ecost submit`

use std::path::{Path, PathBuf};

use ecost_binder::submit::{Job, submit};
use ecost_binder::{Assignment, BatchQueue, Subject, digest};
use ecost_units::stored::Stored;
use ecost_units::{Bytes, Result};

use super::{history, learned, status};
use crate::commands::predicting::At;
use crate::{files, machines, output};

/// Submit one Slurm job, with the time and memory that a model predicts
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ecost submit matmul.model.json --at n=4000 --partition long -- ./matmul {n}"
)]
pub(crate) struct Args {
    /// A model from `ecost fit` or `ecost estimate`
    model: PathBuf,
    #[command(flatten)]
    at: At,
    /// The partition [default: the cluster's]
    #[arg(short, long, value_name = "NAME", value_parser = partition)]
    partition: Option<String>,
    /// The nodes' machine: a built-in name or a machine file [default: this]
    #[arg(long, value_name = "NAME|FILE")]
    machine: Option<String>,
    /// Another argument for sbatch, as in --sbatch-arg=--account=lab; may be repeated
    #[arg(long = "sbatch-arg", value_name = "ARGUMENT", allow_hyphen_values = true)]
    sbatch_args: Vec<String>,
    /// Print the script, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn partition(name: &str) -> Result<String> {
    BatchQueue { partition: Some(name.to_owned()), ..BatchQueue::default() }
        .validate()
        .map(|()| name.to_owned())
}

pub(super) fn run(args: &Args) -> Result<()> {
    let model = files::load_model(&args.model)?;
    let at = args.at.point()?;
    let machine = match &args.machine {
        Some(name) => machines::resolve(name, Path::new(""))?,
        None => machines::this_beside(model.machine.as_ref())?,
    };
    let prediction = ecost_predictor::predict(&model, &at, &machine, &Default::default())
        .map_err(|error| error.in_file(&args.model))?;
    output::warn_all(&prediction.warnings);
    prediction.request()?;
    let (origin, command): (_, Vec<String>) =
        (history::key(&args.model)?, args.command.iter().map(|word| at.fill(word)).collect());
    let subject = Subject {
        family: digest(&(model.to_json(), &args.machine, &args.partition, &args.command)),
        member: digest(&at),
        base_seconds: Some(prediction.seconds.estimate),
    };
    let forecast = learned::forecast(
        Some(prediction.seconds),
        prediction.peak_bytes,
        subject,
        &history::lessons(&origin),
    );
    let predicted = forecast.seconds.map(|seconds| seconds.estimate);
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
        queue: BatchQueue {
            partition: args.partition.clone(),
            args: args.sbatch_args.clone(),
            ..BatchQueue::default()
        },
    };
    let submitted = submit(&job, &history::submitted_folder()?, args.dry_run)?;
    if args.json {
        let (id, script) = (&submitted.id, &submitted.step.script);
        let request = serde_json::json!({ "seconds": submitted.seconds, "bytes": submitted.bytes, "cores": job.assignment.cores, "nodes": submitted.nodes });
        return output::print_json(
            &serde_json::json!({ "job": id, "predicted_seconds": predicted, "request": request, "script": script }),
        );
    }
    let memory =
        submitted.bytes.map_or("the default memory".to_owned(), |bytes| Bytes(bytes).to_string());
    let nodes = submitted.nodes.filter(|nodes| *nodes > 1);
    let each = nodes.map(|nodes| format!(" on each of {nodes} nodes")).unwrap_or_default();
    output::note(format_args!(
        "predicted {}; asking for {} and {memory}{each}",
        status::seconds(predicted),
        status::seconds(submitted.seconds)
    ));
    match submitted.id {
        Some(id) => output::print(format_args!("Submitted batch job {id}")),
        None => super::run::print_steps(&[submitted.step], false),
    }
}
