//! `ecost submit`

use std::path::PathBuf;

use ecost::submit::submit;
use ecost_binder::BatchQueue;
use ecost_units::{Bytes, Result};

use super::status;
use crate::args::At;
use crate::output;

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
    /// Another argument for sbatch, as in --sbatch-arg=--account=runner; may be repeated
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
    let queue = BatchQueue {
        partition: args.partition.clone(),
        args: args.sbatch_args.clone(),
        ..BatchQueue::default()
    };
    let (at, machine) = (args.at.point()?, args.machine.as_deref());
    let (job, submitted) = submit(&args.model, &at, machine, &args.command, queue, args.dry_run)?;
    let predicted = job.assignment.forecast.seconds.map(|seconds| seconds.estimate);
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
