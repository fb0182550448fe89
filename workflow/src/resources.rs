//! The resource file: machines, their prices and limits, and the network between them.

use std::collections::HashSet;

use ecost_units::{Bandwidth, Bytes, Error, Result, Seconds, stored, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backend::{ARGS_KEYS, Backend};
use super::cloud::InstanceType;
use super::written::header_lines;

const VERSION: u32 = 1;
const MOST_NODES: u64 = 1_000_000;

/// What a workflow may run on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// The format's version; 1 if unstated.
    pub version: Option<u64>,
    /// The network between nodes that nothing else describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    /// The price of waiting for the result.
    pub waiting: Option<Waiting>,
    /// The resources.
    #[serde(default, rename = "resource")]
    pub resources: Vec<Resource>,
    /// Networks between pairs of resources.
    #[serde(default, rename = "link", skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
}

/// A path for data. What is unstated takes no time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// The rate of one transfer.
    pub bandwidth: Option<Bandwidth>,
    /// The delay of each transfer.
    pub latency: Option<Seconds>,
}

/// The network between two resources, in both directions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// The two resources' names.
    pub between: [String; 2],
    /// As in `[network]` if unstated.
    pub bandwidth: Option<Bandwidth>,
    /// As in `[network]` if unstated.
    pub latency: Option<Seconds>,
}

/// The price of the time of whoever waits for the result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    /// For each hour.
    pub price: f64,
    /// Only this many hours, the first of each day, are paid for; all 24 if unstated.
    pub hours_per_day: Option<f64>,
}

/// One node, or several that are alike. Sizes and prices are for each node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    /// Unique in the file.
    pub name: String,
    /// How tasks are started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend: Backend,
    /// The SSH destination.
    pub host: Option<String>,
    /// An SSH destination for each node, in place of `host` and `nodes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// The file that `ssh -F` reads.
    pub ssh_config: Option<String>,
    /// Slurm's partition, or Grid Engine's queue.
    pub partition: Option<String>,
    /// More arguments for `sbatch`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sbatch_args: Vec<String>,
    /// More commands for `condor_submit`, each as `name=value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub condor_submit_args: Vec<String>,
    /// More arguments for Grid Engine's `qsub`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub qsub_args: Vec<String>,
    /// The folder on the resource that files are staged to.
    pub workdir: Option<String>,
    /// Whether the resource sees the workflow's folder under the same path.
    pub shared: Option<bool>,
    /// The number of nodes; one if unstated.
    pub nodes: Option<u32>,
    /// Without cores, a node runs one task at a time.
    pub cores: Option<u32>,
    /// The memory that a node's tasks share.
    #[serde(default, deserialize_with = "super::size::field")]
    pub memory: Option<Bytes>,
    /// The GPUs that a node's tasks share out; none if unstated.
    pub gpus: Option<u32>,
    /// The scratch space that a node's tasks share.
    #[serde(default, deserialize_with = "super::size::field")]
    pub disk: Option<Bytes>,
    /// The operating system.
    pub os: Option<String>,
    /// The architecture.
    pub arch: Option<String>,
    /// The software installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub software: Vec<String>,
    /// Divides plain seconds; 1 if unstated.
    pub speed: Option<f64>,
    /// The machine that models predict for: a built-in name, a file, or `this` if unstated.
    pub machine: Option<String>,
    /// Between its own nodes; as in `[network]` if unstated.
    pub bandwidth: Option<Bandwidth>,
    /// Between its own nodes; as in `[network]` if unstated.
    pub latency: Option<Seconds>,
    /// The price of a node-hour.
    pub price: Option<f64>,
    /// The longest that a job may run.
    pub max_time: Option<Seconds>,
    /// The most nodes that a job may use.
    pub max_nodes: Option<u32>,
    /// The most node-hours that a job may use.
    pub max_node_hours: Option<f64>,
    /// Failures in a node-hour.
    pub failure_rate: Option<f64>,
    /// How long each job waits in the queue.
    pub wait: Option<Seconds>,
    /// A log of the queue, from which a bound on each job's wait is learnt.
    pub queue_log: Option<String>,
    /// The probability with which that bound holds; 0.95 if unstated.
    pub wait_probability: Option<f64>,
    /// The cloud's region; from `AWS_REGION` or the profile if unstated.
    pub region: Option<String>,
    /// The URL of its EC2 API; from `AWS_ENDPOINT_URL`, the profile or the region if unstated.
    pub endpoint: Option<String>,
    /// The profile in `~/.aws` that has the credentials.
    pub profile: Option<String>,
    /// The image that instances boot.
    pub image: Option<String>,
    /// The type of its instances, if there is only one.
    pub instance_type: Option<String>,
    /// The cloud's name for the key that logs in.
    pub key_pair: Option<String>,
    /// Who logs in to an instance.
    pub user: Option<String>,
    /// The private half of the key pair.
    pub identity_file: Option<String>,
    /// The id of the subnet that instances start in.
    pub subnet: Option<String>,
    /// The ids of their security groups or, without a subnet, their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// Whether an instance is reached at its private address even if it has a public one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub private_address: bool,
    /// Whether they are spot instances, for which `price` is the most that is paid.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    /// From an instance's launch until it can take a task; 90 s if unstated.
    pub boot_time: Option<Seconds>,
    /// Each such step that has begun is paid whole; 1 s if unstated.
    pub billing_step: Option<Seconds>,
    /// The least time that is paid for an instance; 60 s if unstated.
    pub billing_minimum: Option<Seconds>,
    /// The instance types to choose from. Each becomes a resource, named `RESOURCE/TYPE`.
    #[serde(default, rename = "type", skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<InstanceType>,
    /// If there are any, the resource is to be had only in these slots.
    #[serde(default, rename = "slot", skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
}

/// Nodes on offer for a span of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    /// The number of nodes.
    pub nodes: u32,
    /// When it opens, from the start of the plan.
    #[serde(default)]
    pub start: Seconds,
    /// How long it stays open.
    pub duration: Seconds,
    /// Paid once if it is used at all; its node-hours at the resource's price if unstated.
    pub price: Option<f64>,
}

/// Whether a stored file can leave this value out.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Resources {
    /// Reads the TOML file, or the same keys as JSON.
    pub fn parse(text: &str) -> Result<Self> {
        let is_json = text.trim_start().starts_with('{');
        let read: Result<Self> =
            if is_json { text::from_json(text) } else { text::from_toml(text) };
        let resources = read.map_err(|error| super::written::newer_or(text, VERSION, error))?;
        resources.check(&header_lines(text, "resource"), &header_lines(text, "link"))?;
        Ok(resources.by_type())
    }

    /// The text of the file.
    pub fn to_toml(&self) -> String {
        let versioned = Self { version: Some(VERSION.into()), ..self.clone() };
        toml::to_string(&versioned).expect("resources are tables of plain values")
    }

    /// Refuses values that make no sense, as [`Resources::parse`] does.
    pub fn validate(&self) -> Result<()> {
        self.check(&[], &[])
    }

    /// The index of the resource with this name, or of its first instance type.
    pub fn find(&self, name: &str) -> Result<usize> {
        let names = || self.resources.iter().map(|resource| resource.name.as_str());
        let found = self.resources.iter().position(|resource| resource.is_called(name));
        found.ok_or_else(|| text::unknown("resource", name, names()))
    }

    fn check(&self, resource_lines: &[usize], link_lines: &[usize]) -> Result<()> {
        stored::check_version(self.version.unwrap_or(1), VERSION)?;
        require(!self.resources.is_empty(), "there are no resources", "add a [[resource]]")?;
        let located = |error: Error, line: Option<&usize>| match line {
            Some(line) => error.at_line(*line),
            None => error,
        };
        let (mut names, mut nodes) = (HashSet::new(), 0);
        for (index, resource) in self.resources.iter().enumerate() {
            let blame = |error: Error, name: &str| {
                located(error.context(format_args!("resource `{name}`")), resource_lines.get(index))
            };
            let mut unique = |name: &str| {
                require(names.insert(name.to_owned()), "the name is repeated", "rename one")
            };
            require(!resource.name.is_empty(), "the name is empty", "give it a name")
                .and_then(|()| unique(&resource.name))
                .and_then(|()| resource.check_cloud_keys())
                .map_err(|error| blame(error, &resource.name))?;
            for one in resource.by_type() {
                nodes += u64::from(one.node_count());
                let named = if one.name == resource.name { Ok(()) } else { unique(&one.name) };
                named.and_then(|()| one.check(nodes)).map_err(|error| blame(error, &one.name))?;
            }
        }
        let mut pairs = HashSet::new();
        for (index, Link { between: [a, b], .. }) in self.links.iter().enumerate() {
            let unknown = [a, b].into_iter().find(|name| !names.contains(name.as_str()));
            let new = pairs.insert((a.min(b), a.max(b)));
            unknown
                .map_or(Ok(()), |name| self.find(name).map(drop))
                .and(require(a != b, "a link joins a resource to itself", "use its `bandwidth`"))
                .and(require(new, "these resources are linked twice", "remove one link"))
                .map_err(|error| located(error, link_lines.get(index)))?;
        }
        let Some(waiting) = self.waiting else { return Ok(()) };
        let hours = waiting.hours_per_day.unwrap_or(24.0);
        not_negative("price", Some(waiting.price))
            .and(require(hours > 0.0 && hours <= 24.0, "bad `hours_per_day`", "use 1 to 24"))
            .map_err(|error| error.context("[waiting]"))
    }
}

pub(super) fn require(holds: bool, cause: &str, remedy: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(cause, remedy)) }
}

fn not_negative(key: &str, value: Option<f64>) -> Result<()> {
    let fine = value.is_none_or(|value| (0.0..=1e15).contains(&value));
    require(fine, &format!("`{key}` is out of range"), "use a number from 0 to 1e15")
}

impl Resource {
    /// The number of nodes. Those of different slots count apart.
    pub fn node_count(&self) -> u32 {
        match (&self.slots[..], &self.hosts[..]) {
            ([], []) => self.nodes.unwrap_or(1),
            ([], hosts) => hosts.len() as u32,
            (slots, _) => slots.iter().fold(0, |sum, slot| slot.nodes.saturating_add(sum)),
        }
    }

    fn all_args(&self) -> [&[String]; 3] {
        [&self.sbatch_args, &self.condor_submit_args, &self.qsub_args]
    }

    /// More arguments for the command that submits its jobs.
    pub fn submit_args(&self) -> &[String] {
        self.backend.own(self.all_args()).unwrap_or_default()
    }

    /// The same resource with these for the command that submits its jobs.
    pub fn with_submit_args(mut self, args: Vec<String>) -> Self {
        let all = [&mut self.sbatch_args, &mut self.condor_submit_args, &mut self.qsub_args];
        if let Some(own) = self.backend.own(all) {
            *own = args;
        }
        self
    }

    fn check(&self, nodes_so_far: u64) -> Result<()> {
        let too_many = format!("there are more nodes than the limit of {MOST_NODES}");
        require(nodes_so_far <= MOST_NODES, &too_many, "list only those that a plan could use")?;
        let counts = [("nodes", self.nodes), ("cores", self.cores), ("max_nodes", self.max_nodes)];
        let slots = self.slots.iter().map(|slot| ("nodes", Some(slot.nodes)));
        for (key, count) in counts.into_iter().chain(slots) {
            require(count != Some(0), &format!("`{key}` is 0"), "use 1 or more")?;
        }
        require(self.gpus.is_none_or(|gpus| gpus <= 1024), "`gpus` is too large", "use 0 to 1024")?;
        let speed = (1e-9..=1e15).contains(&self.speed.unwrap_or(1.0));
        require(speed, "`speed` is out of range", "use a positive number, such as 1.5")?;
        not_negative("price", self.price)?;
        not_negative("max_node_hours", self.max_node_hours)?;
        not_negative("failure_rate", self.failure_rate)?;
        self.slots.iter().try_for_each(|slot| not_negative("price", slot.price))?;
        let probability = self.wait_probability.is_none_or(|p| p > 0.0 && p < 1.0);
        require(probability, "`wait_probability` is not between 0 and 1", "write it as 0.95")?;
        let one_wait = self.wait.is_none() || self.queue_log.is_none();
        require(one_wait, "it has both `wait` and `queue_log`", "keep one")?;
        let counted = self.nodes.is_none_or(|nodes| nodes == self.node_count());
        require(counted, "`nodes` disagrees with its `hosts` or slots", "remove `nodes`")?;
        self.billing().map_or(Ok(()), |billing| self.check_instances(billing))?;
        if let Some(own) = self.backend.args_key() {
            for (key, args) in ARGS_KEYS.into_iter().zip(self.all_args()) {
                let cause = format!("`{key}` is for another batch system");
                require(key == own || args.is_empty(), &cause, &format!("use `{own}`"))?;
            }
        }
        let addressed = self.host.is_some() || !self.hosts.is_empty();
        match self.backend {
            Backend::Ssh => require(addressed, "an SSH resource has no `host`", "add `host`"),
            Backend::Local => require(
                !addressed && self.partition.is_none(),
                "a local resource has a `host` or `partition`",
                "add backend = \"ssh\" or backend = \"slurm\"",
            ),
            Backend::Slurm | Backend::Htcondor | Backend::GridEngine | Backend::Ec2 => Ok(()),
        }
    }
}

impl Waiting {
    /// The price of waiting this long.
    pub fn price_of(&self, seconds: f64) -> f64 {
        let (hours, paid) = (seconds / 3600.0, self.hours_per_day.unwrap_or(24.0));
        self.price * ((hours / 24.0).floor() * paid + (hours % 24.0).min(paid))
    }
}
