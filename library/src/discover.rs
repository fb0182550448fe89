//! Finding out what workflows can run on.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use ecost_binder::discover::{NodeKind, Probe};
use ecost_binder::{Access, BatchQueue, Ssh};
use ecost_machine::Machine;
use ecost_units::{Bandwidth, Bytes, Error, Result, Seconds, text};
use ecost_workflow::{Backend, Link, Network, Resource, Resources, Task, Workflow};
use serde::{Deserialize, Serialize};

use crate::plan::local;
use crate::{files, machines};

/// The programs that are always looked for.
const USUAL_SOFTWARE: &str = "cc c++ gcc g++ gfortran clang make cmake mpirun python3 Rscript julia java perl nvcc apptainer singularity";

/// Where to look. The default is this machine alone.
#[derive(Default)]
pub struct Discover {
    /// Whether to include this machine beside the others.
    pub local: bool,
    /// SSH hosts.
    pub ssh: Vec<String>,
    /// The file that `ssh -F` reads.
    pub ssh_config: Option<PathBuf>,
    /// The folder on the SSH hosts for ecost and staged files.
    pub workdir: Option<String>,
    /// The batch system whose partitions to include, as far as they take the user's jobs.
    pub system: Option<Backend>,
    /// The only partitions to include, which are Slurm's if no system is named.
    pub partition: Vec<String>,
    /// More arguments for each job.
    pub submit_args: Vec<String>,
    /// More programs to look for.
    pub software: Vec<String>,
    /// Whether to skip the calibration runs.
    pub no_calibrate: bool,
    /// Where the machine files go.
    pub folder: PathBuf,
}

/// What a machine says of itself.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    resource: Resource,
    /// Machines of one identity share a calibration.
    identity: String,
    machine: Option<String>,
}

/// The facts of this machine, with the programs of `software` that it has.
pub fn facts(calibrate: bool, software: Vec<String>) -> Result<Facts> {
    let machine = calibrate.then(machines::this).transpose()?.map(|machine| machine.to_toml());
    let software = USUAL_SOFTWARE.split(' ').map(String::from).chain(software).collect();
    let wanting = Workflow {
        tasks: vec![Task { software, gpus: 1, ..Task::default() }],
        ..Workflow::default()
    };
    let resource = local::resources(&wanting).resources.remove(0);
    Ok(Facts { resource, identity: ecost_profiler::machine::identity(), machine })
}

/// The machine files written so far, by identity.
type Calibrations = HashMap<String, String>;

impl Discover {
    /// Looks at each place, and writes a machine file for each kind of machine.
    pub fn resources(&self) -> Result<Resources> {
        let (mut found, mut known) = (Resources::default(), Calibrations::new());
        let system = self.system.or((!self.partition.is_empty()).then_some(Backend::Slurm));
        let with_local = self.local || self.ssh.is_empty() && system.is_none();
        if with_local {
            found.resources.push(self.describe(
                "local",
                &mut Probe::open(Access::Local)?,
                None,
                &mut known,
            )?);
        }
        let mut paths = Vec::new();
        for host in &self.ssh {
            let (resource, mut probe) = self.ssh_host(host, &mut known)?;
            found.resources.push(resource);
            let (latency, bandwidth) = probe.link()?;
            paths.push((host, (latency * 1e6).ceil() / 1e6, bandwidth.round()));
        }
        let link = |(host, latency, bandwidth): &(&String, f64, f64)| Link {
            between: ["local".to_owned(), (*host).clone()],
            bandwidth: Some(Bandwidth(*bandwidth)),
            latency: Some(Seconds(*latency)),
        };
        found.links = paths.iter().filter(|_| with_local).map(link).collect();
        // Files between two hosts pass through this one, so the slowest link stands for the rest.
        found.network = Network {
            bandwidth: paths.iter().map(|path| path.2).reduce(f64::min).map(Bandwidth),
            latency: paths.iter().map(|path| path.1).reduce(f64::max).map(Seconds),
        };
        if let Some(system) = system {
            found.resources.extend(self.partitions(system, &mut known)?);
        }
        found.validate()?;
        Ok(found)
    }

    fn ssh_host(&self, host: &str, known: &mut Calibrations) -> Result<(Resource, Probe)> {
        let absolute = |file: &std::path::Path| {
            file.canonicalize().map_err(|error| Error::io("read", file, &error))
        };
        let config = self.ssh_config.as_deref().map(absolute).transpose()?;
        let ssh_config = config.as_ref().map(|file| file.to_string_lossy().into_owned());
        let workdir = self.workdir.clone();
        let ssh = Ssh { host: host.to_owned(), config, workdir: workdir.clone(), ..Ssh::default() };
        let mut probe = Probe::open(Access::Ssh(ssh))?;
        let found = self.describe(host, &mut probe, None, known)?;
        let host = Some(host.to_owned());
        Ok((Resource { backend: Backend::Ssh, host, ssh_config, workdir, ..found }, probe))
    }

    fn partitions(&self, system: Backend, known: &mut Calibrations) -> Result<Vec<Resource>> {
        let mut probe = Probe::open(Access::Local)?;
        let queue = BatchQueue { system, partition: None, args: self.submit_args.clone() };
        queue.validate()?;
        let mut kinds = probe.node_kinds(&queue, !self.partition.is_empty())?;
        if let Some(name) =
            self.partition.iter().find(|name| !kinds.iter().any(|kind| kind.partition == **name))
        {
            return Err(text::unknown(
                "partition",
                name,
                kinds.iter().map(|kind| kind.partition.as_str()),
            ));
        }
        kinds.retain(|kind| self.partition.is_empty() || self.partition.contains(&kind.partition));
        self.leave_out_closed(&mut kinds)?;
        if kinds.is_empty() {
            let remedy = "try again when its nodes are up, or write the resource yourself";
            return Err(Error::new("the batch system lists no node", remedy));
        }
        let describe = |kind: &NodeKind| {
            let rest =
                kinds.iter().filter(|other| other.partition == kind.partition && *other != kind);
            let rest: Vec<&str> = rest.flat_map(|other| &other.nodes).map(String::as_str).collect();
            let name = if rest.is_empty() {
                kind.partition.clone()
            } else {
                format!("{}-{}", kind.partition, kind.nodes[0])
            };
            let args = queue.confined(&kind.nodes, &rest);
            let seen = (!self.no_calibrate)
                .then(|| self.describe(&name, &mut probe, Some((kind, &args)), known));
            let seen = seen.and_then(|seen| {
                seen.inspect_err(|error| log::warn!("`{name}` is not calibrated: {error}")).ok()
            });
            Resource {
                name,
                backend: kind.system,
                partition: Some(kind.partition.clone()),
                nodes: Some(kind.nodes.len() as u32),
                cores: Some(kind.cores),
                memory: kind.bytes.map(Bytes),
                gpus: kind.gpus,
                disk: kind.disk.map(Bytes),
                max_time: kind.seconds.map(Seconds),
                ..seen.unwrap_or_default()
            }
            .with_submit_args(args)
        };
        Ok(kinds.iter().map(describe).collect())
    }

    /// Drops the partitions that would not run the user's jobs, unless the user named them.
    fn leave_out_closed(&self, kinds: &mut Vec<NodeKind>) -> Result<()> {
        let closed: BTreeMap<_, _> = kinds
            .iter()
            .filter_map(|kind| Some((kind.partition.clone(), kind.obstacle.clone()?)))
            .collect();
        for (name, why) in &closed {
            if self.partition.contains(name) {
                log::warn!("the partition `{name}` may not run your jobs: {why}");
            } else {
                log::info!("leaving out the partition `{name}`: {why}");
                kinds.retain(|kind| kind.partition != *name);
            }
        }
        if kinds.is_empty() && !closed.is_empty() {
            let remedy = "give an account or a QOS, as in --submit-arg=--account=lab, or name a partition with --partition";
            return Err(Error::new("no partition takes your jobs", remedy));
        }
        Ok(())
    }

    /// Asks a host or node for its facts, and calibrates it if it is the first of its kind.
    fn describe(
        &self,
        name: &str,
        probe: &mut Probe,
        node: Option<(&NodeKind, &[String])>,
        known: &mut Calibrations,
    ) -> Result<Resource> {
        let mut ask = |flags: &[&str]| {
            let words = ["resources", "facts"]
                .iter()
                .chain(flags)
                .chain(&["--"])
                .copied()
                .chain(self.software.iter().map(String::as_str));
            let printed = probe
                .ecost(&words.collect::<Vec<_>>(), node)
                .map_err(|error| error.context(name))?;
            text::from_json::<Facts>(
                printed.lines().rfind(|line| line.starts_with('{')).unwrap_or_default(),
            )
        };
        log::info!("looking at {name}");
        let facts = ask(&[])?;
        if !self.no_calibrate && !known.contains_key(&facts.identity) {
            log::info!("calibrating {name}: {}", facts.identity);
            let machine = Machine {
                name: name.to_owned(),
                ..Machine::from_toml(&ask(&["--calibrate"])?.machine.unwrap_or_default())?
            };
            let file = format!(
                "{}.machine.toml",
                name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
            );
            files::write(&self.folder.join(&file), machine.to_toml().as_bytes())?;
            known.insert(facts.identity.clone(), file);
        }
        let machine = known.get(&facts.identity).cloned();
        Ok(Resource { name: name.to_owned(), machine, ..facts.resource })
    }
}
