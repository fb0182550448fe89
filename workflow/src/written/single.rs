//! One member of a sweep, with its values filled in.

use std::collections::BTreeMap;
use std::str::FromStr;

use ecost_units::{Error, Point, Result, Seconds};

use super::axis::Axis;
use super::sweep::Sweep;
use super::{WrittenTask, link};
use crate::command::{Lookup, fill, fill_command};
use crate::limits::Limits;
use crate::paths::{as_operand, normalised};
use crate::values::{Count, Scalar};
use crate::{Container, Task, Variant, size};

pub(super) fn point(at: &BTreeMap<String, Scalar>, lookup: Lookup<'_>) -> Result<Point> {
    at.iter()
        .try_fold(Point::default(), |at, (name, text)| at.with_text(name, &fill(&text.0, lookup)))
}

fn unit<T: FromStr<Err = Error>>(text: &Option<Scalar>, lookup: Lookup<'_>) -> Result<Option<T>> {
    text.as_ref().map(|text| fill(&text.0, lookup).parse()).transpose()
}

fn count(key: &str, text: &Option<Count>, least: u32, lookup: Lookup<'_>) -> Result<Option<u32>> {
    let parsed = |text: String| {
        let wrong = || Error::new(format!("`{key}` is {text}"), format!("use {least} or more"));
        text.parse().ok().filter(|count| *count >= least).ok_or_else(wrong)
    };
    text.as_ref().map(|text| parsed(fill(&text.0, lookup))).transpose()
}

/// The numbers of hosts that a task can use, and its times on them if it has a table.
pub(super) fn widths(written: &WrittenTask) -> Result<(Vec<u32>, BTreeMap<u32, Seconds>)> {
    const MOST_WIDTHS: usize = 4096;
    let count = |text: &String| {
        text.trim().parse().ok().filter(|count| *count > 0).ok_or_else(|| {
            Error::new(format!("`{text}` is not a number of hosts"), "use a whole number from 1")
        })
    };
    let rows = written.seconds_by_hosts.iter().map(|(hosts, time)| Ok((count(hosts)?, *time)));
    let table: BTreeMap<u32, Seconds> = rows.collect::<Result<_>>()?;
    let mut hosts: Vec<u32> = match &written.hosts {
        Some(values) => {
            values.listed(Limits::for_tasks(1 << 20))?.iter().map(count).collect::<Result<_>>()?
        }
        None => table.keys().copied().collect(),
    };
    hosts.sort_unstable();
    hosts.dedup();
    if hosts.len() > MOST_WIDTHS {
        let cause = format!("`hosts` has more choices than the limit of {MOST_WIDTHS}");
        return Err(Error::new(cause, "list the useful ones, such as the powers of two"));
    }
    match hosts.iter().find(|hosts| !table.is_empty() && !table.contains_key(hosts)) {
        Some(hosts) => Err(Error::new(format!("`seconds_by_hosts` lacks {hosts}"), "add it")),
        None => Ok((hosts, table)),
    }
}

/// The task that `written` describes for one member of its sweep.
pub(super) fn single(
    written: &WrittenTask,
    [sweep, gather]: &[Sweep; 2],
    member: usize,
    lookup: Lookup<'_>,
) -> Result<Task> {
    if written.fault_tolerant && !written.mpi {
        return Err(Error::new("`fault_tolerant` is only for MPI tasks", "add `mpi = true`"));
    }
    let text = |text: &String| fill(text, lookup);
    let path = |path: &String| normalised(&text(path));
    let bytes = |size: &Option<Scalar>| size.as_ref().map(|size| size::parse(&text(&size.0)));
    let paths = |texts: &[String]| link::distinct_paths(gather.spread(texts, lookup));
    let (mut inputs, streams) = (paths(&written.inputs)?, paths(&written.streams)?);
    let outputs = paths(&written.outputs)?;
    let operands = |paths: &[String]| Some(paths.iter().map(|path| as_operand(path)).collect());
    let is_swept = |name: &str| sweep.names().any(|swept| swept == name);
    let in_command = |name: &str| match name {
        "inputs" => operands(&inputs),
        "streams" => operands(&streams),
        "outputs" => operands(&outputs),
        _ if written.hosts_parameter.as_deref() == Some(name) => None,
        _ if written.at_size.contains_key(name) && !is_swept(name) => None,
        _ if written.at_file.is_some() && !is_swept(name) => None,
        _ => lookup(name),
    };
    let variant = |variant: &Variant| Variant {
        command: variant.command.as_ref().map(|command| fill_command(command, &in_command)),
        model: variant.model.as_ref().map(path),
        ..variant.clone()
    };
    let command = written.command.as_ref().map(|command| fill_command(command, &in_command));
    let variants = written.variant.iter().map(variant).collect();
    let at_file = written.at_file.as_ref().map(path);
    let sized =
        written.at_size.iter().map(|(name, files)| Ok((name.clone(), paths(files.texts())?)));
    let at_size: BTreeMap<_, _> = sized.collect::<Result<_>>()?;
    let matched: Vec<&String> =
        sweep.rows(member).filter_map(|(axis, row)| axis.file(row)).collect();
    let implied = at_file.iter().chain(at_size.values().flatten()).chain(matched.iter().copied());
    let declared = inputs.len();
    inputs.extend(implied.cloned());
    let container = written.container.as_ref().map(|name| Container::parse(&text(name)));
    let container = container.transpose()?.map(Box::new);
    inputs.extend(container.iter().filter_map(|it| it.file()).map(str::to_owned));
    if inputs.len() > declared {
        inputs = link::distinct_paths(inputs)?;
    }
    let mut own_files = Vec::new();
    if written.model.is_some() || written.variant.iter().any(|variant| variant.model.is_some()) {
        let is_own = |text: &&String| sweep.axes().chain(gather.axes()).any(|a| a.stands_in(text));
        let values = sweep.names().map(|name| format!("{{{name}}}"));
        for text in written.inputs.iter().filter(is_own).cloned().chain(values) {
            let files = gather.spread(std::slice::from_ref(&text), lookup);
            own_files.extend(files.iter().map(|file| (text.clone(), normalised(file))));
        }
    }
    Ok(Task {
        name: written.name.clone(),
        command,
        inputs,
        streams,
        outputs,
        output_size: unit(&written.output_size, lookup)?,
        seconds: unit(&written.seconds, lookup)?,
        model: written.model.as_ref().map(path),
        at_file,
        at_size,
        own_files,
        is_listed: sweep.axes().any(Axis::is_read),
        cores: count("cores", &written.cores, 1, lookup)?,
        gpus: count("gpus", &written.gpus, 0, lookup)?.unwrap_or(0),
        sbatch_args: written.sbatch_args.iter().map(text).collect(),
        condor_submit_args: written.condor_submit_args.iter().map(text).collect(),
        qsub_args: written.qsub_args.iter().map(text).collect(),
        memory: bytes(&written.memory).transpose()?,
        total_memory: written.total_memory,
        disk: bytes(&written.disk).transpose()?,
        hosts_parameter: written.hosts_parameter.clone(),
        mpi: written.mpi,
        fault_tolerant: written.fault_tolerant,
        gamma: written.gamma.clone(),
        os: written.os.clone(),
        arch: written.arch.clone(),
        software: written.software.clone(),
        resources: written.resources.iter().map(text).collect(),
        variants,
        env: written.env.iter().map(|(name, value)| (name.clone(), text(&value.0))).collect(),
        time_limit: unit(&written.time_limit, lookup)?,
        retries: written.retries,
        checkpoint: written.checkpoint.as_ref().map(path),
        checkpoint_signal: crate::CheckpointSignal {
            signal: written.checkpoint_signal,
            lead: written.checkpoint_lead,
            to_shell: false,
        },
        package: written.package.clone().map(Box::new),
        container,
        together: written.together.as_ref().map(text),
        ..Task::default()
    })
}
