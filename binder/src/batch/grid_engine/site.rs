//! Reads a cell's hosts, queues, complexes and parallel environments, whose names each site chooses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ecost_jobscript::qsub::{self, RESIDENT, VIRTUAL};
use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::batch::limits::{Config, Node};
use crate::batch::{Runner, ask, ask_here};

const GPUS: [&str; 7] = ["gpu", "gpus", "ngpus", "num_gpu", "gpu_card", "cuda", "nvidia_gpu"];

/// The `key value` lines of one object.
pub(super) type Fields = HashMap<String, String>;

pub(super) fn fields(text: &str) -> Fields {
    let field = |line: &str| {
        let (key, value) = line.split_once(char::is_whitespace)?;
        Some((key.to_owned(), Vec::from_iter(value.split_whitespace()).join(" ")))
    };
    text.replace("\\\n", " ").lines().filter_map(field).collect()
}

/// The attributes and the content of each XML element of this name. None may hold another.
pub(super) fn elements<'x>(
    xml: &'x str,
    tag: &str,
) -> impl Iterator<Item = (&'x str, &'x str)> + use<'x> {
    let (open, close) = (format!("<{tag}"), format!("</{tag}>"));
    let element = |(at, _): (usize, _)| {
        let rest = Some(&xml[at + open.len()..]).filter(|rest| rest.starts_with([' ', '>']))?;
        rest.split_once(&close)?.0.split_once('>')
    };
    Vec::from_iter(xml.match_indices(&open).filter_map(element)).into_iter()
}

fn name_in(attributes: &str) -> &str {
    attributes
        .split_once(" name=")
        .and_then(|(_, rest)| rest.split(['\'', '"']).nth(1))
        .unwrap_or_default()
}

/// A finite number, in which `k`, `m`, `g` and `t` are powers of 1000 and their capitals of 1024.
pub(super) fn number(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = |units: &str, base: f64| {
        Some(base.powi(units.find(text[digits.len()..].chars().next()?)? as i32 + 1))
    };
    let unit = unit("KMGT", 1024.0).or(unit("kmgt", 1000.0)).unwrap_or(1.0);
    Some(digits.parse::<f64>().ok()? * unit)
}

/// A finite time: seconds, or `H:M:S`, where any part may be empty.
pub(super) fn seconds(text: &str) -> Option<f64> {
    let part =
        |part: &str| if part.is_empty() && text.contains(':') { Some(0.0) } else { number(part) };
    text.split(':').try_fold(0.0, |sum, next| Some(60.0 * sum + part(next)?))
}

fn words(fields: &Fields, key: &str) -> Vec<String> {
    let words = fields.get(key).into_iter().flat_map(|list| list.split([' ', ',']));
    words.filter(|word| !word.is_empty() && *word != "NONE").map(String::from).collect()
}

/// What an object offers of a complex. The ids of a resource map follow its number.
fn offered(fields: &Fields, complex: &str) -> Option<f64> {
    let value =
        |pair: &String| number(pair.strip_prefix(complex)?.strip_prefix('=')?.split('(').next()?);
    words(fields, "complex_values").iter().find_map(value)
}

/// A resource that jobs ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Complex {
    pub name: String,
    /// Whether a request is for each slot, and not for the job.
    pub is_per_slot: bool,
    pub is_address_space: bool,
    pub is_forced: bool,
    /// What a job has that does not ask.
    pub default: f64,
}

/// A parallel environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Environment {
    pub name: String,
    pub allocation_rule: String,
}

/// How jobs must ask on the queues of one resource.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Settings {
    /// Those that the site counts, or demands.
    pub memory: Vec<Complex>,
    pub gpus: Option<Complex>,
    /// The most memory for a slot.
    pub slot_bytes: Option<u64>,
    /// The time to ask for when none is known, if a job must ask.
    pub forced_seconds: Option<f64>,
    /// The plainest first.
    pub environments: Vec<Environment>,
}

/// A queue on a host.
struct Instance {
    queue: String,
    host: String,
    arch: String,
    slots: u32,
    bytes: Option<f64>,
    slot_bytes: Option<f64>,
    seconds: Option<f64>,
    gpus: Option<f64>,
    environments: Vec<String>,
}

pub(crate) struct Cell {
    memory: Vec<Complex>,
    gpus: Option<Complex>,
    is_time_forced: bool,
    environments: Vec<Environment>,
    instances: Vec<Instance>,
    global: Fields,
}

/// The complexes in the table of `qconf -sc` that are consumable or forced.
fn counted_complexes(table: &str) -> HashMap<String, Complex> {
    let complex = |line: &str| {
        let [name, _, _, _, requestable, consumable, default, ..] =
            Vec::from_iter(line.split_whitespace())[..]
        else {
            return None;
        };
        let complex = Complex {
            name: name.to_owned(),
            is_per_slot: !["JOB", "HOST"].contains(&consumable),
            is_address_space: qsub::limits_address_space(name),
            is_forced: requestable == "FORCED",
            default: number(default).unwrap_or(0.0),
        };
        (requestable != "NO" && (consumable != "NO" || complex.is_forced))
            .then(|| (name.to_owned(), complex))
    };
    table.lines().filter_map(complex).collect()
}

impl Cell {
    /// Only `qconf -sc` and `qhost` must answer. One host is asked for all that look alike.
    pub(crate) fn read(run: Runner<'_>) -> Result<Self> {
        let unanswered = |why| {
            let remedy = "check that Grid Engine's commands are on the PATH, that SGE_ROOT is set and that its qmaster is up";
            Error::new(format!("cannot ask Grid Engine: {why}"), remedy)
        };
        let complexes = counted_complexes(&ask(run, &["qconf", "-sc"]).map_err(unanswered)?);
        let gpus = GPUS.iter().find_map(|name| complexes.get(*name)).cloned();
        let shown = gpus.as_ref().map_or("arch", |gpus| &gpus.name);
        let hosts = ask(run, &["qhost", "-xml", "-q", "-F", shown]).map_err(unanswered)?;
        let mut show =
            |flag: &str, name: &str| fields(&ask(run, &["qconf", flag, name]).unwrap_or_default());
        let memory: Vec<Complex> = VIRTUAL
            .iter()
            .chain(&RESIDENT)
            .filter_map(|name| complexes.get(*name))
            .cloned()
            .collect();
        let (mut alike, mut instances, mut offers) =
            (HashMap::new(), Vec::new(), vec![show("-se", "global")]);
        for (attributes, host) in elements(&hosts, "host") {
            let value = |within, tag, name| {
                elements(within, tag)
                    .find(|(own, _)| name_in(own) == name)
                    .map_or("", |(_, text)| text)
            };
            let (name, [arch, cores, total]) = (
                name_in(attributes),
                ["arch_string", "num_proc", "mem_total"].map(|it| value(host, "hostvalue", it)),
            );
            for (attributes, queue) in elements(host, "queue") {
                let (queue, slots) = (name_in(attributes), value(queue, "queuevalue", "slots"));
                // A host's free GPUs show only while it has any to offer.
                let kind = (queue, slots, arch, cores, total, host.contains("<resourcevalue"));
                let (of_host, of_queue) = &*alike.entry(kind).or_insert_with(|| {
                    let both = (show("-se", name), show("-sq", &format!("{queue}@{name}")));
                    offers.extend([both.0.clone(), both.1.clone()]);
                    both
                });
                let least = |name: &str| {
                    [of_host, of_queue]
                        .into_iter()
                        .filter_map(|it| offered(it, name))
                        .reduce(f64::min)
                };
                let slots =
                    number(slots).into_iter().chain(least("slots")).reduce(f64::min).unwrap_or(0.0);
                let limit = |key: &str| number(of_queue.get(key)?);
                let takes_jobs = of_queue.get("qtype").is_none_or(|kinds| kinds.contains("BATCH"));
                instances.extend((slots >= 1.0 && takes_jobs).then(|| {
                    Instance {
                        queue: queue.to_owned(),
                        host: name.to_owned(),
                        arch: arch.to_owned(),
                        slots: slots as u32,
                        bytes: memory
                            .iter()
                            .filter_map(|it| least(&it.name))
                            .reduce(f64::min)
                            .or(number(total)),
                        slot_bytes: ["h_vmem", "h_data", "h_rss"]
                            .into_iter()
                            .filter_map(limit)
                            .reduce(f64::min),
                        seconds: of_queue.get("h_rt").and_then(|limit| seconds(limit)),
                        gpus: gpus.as_ref().and_then(|gpus| least(&gpus.name)),
                        environments: words(of_queue, "pe_list"),
                    }
                }));
            }
        }
        // A job that asks for what nothing offers never starts. Limits and load values are always there.
        let is_offered = |it: &Complex| {
            it.is_address_space
                || it.is_forced
                || it.name.ends_with("_free") && it.name != "ram_free"
                || offers.iter().any(|object| offered(object, &it.name).is_some())
        };
        let names = BTreeSet::from_iter(instances.iter().flat_map(|it| it.environments.clone()));
        let mut environments = BTreeMap::new();
        for name in names {
            let own = show("-sp", &name);
            let is_set = |key| words(&own, key).iter().any(|word| word != "/bin/true");
            let allocation_rule = own.get("allocation_rule").cloned().unwrap_or_default();
            let rank =
                (is_set("user_lists"), is_set("start_proc_args"), name != "smp", name.clone());
            environments.insert(rank, Environment { name, allocation_rule });
        }
        Ok(Self {
            memory: memory.into_iter().filter(is_offered).collect(),
            gpus,
            is_time_forced: complexes.get("h_rt").is_some_and(|it| it.is_forced),
            environments: environments.into_values().collect(),
            instances,
            global: show("-sconf", "global"),
        })
    }

    /// A job has one core unless a parallel environment keeps more on its host, or the user names one.
    pub(crate) fn nodes(&self, names_environment: bool) -> Vec<Node> {
        let node = |it: &Instance| {
            let mut own =
                self.environments.iter().filter(|known| it.environments.contains(&known.name));
            let has_threads =
                names_environment || own.any(|known| known.allocation_rule == "$pe_slots");
            let cores = if has_threads { it.slots } else { 1 };
            let bytes = it
                .bytes
                .into_iter()
                .chain(it.slot_bytes.map(|each| each * f64::from(cores)))
                .reduce(f64::min);
            Node {
                partition: it.queue.clone(),
                is_default: true,
                name: it.host.clone(),
                seconds: it.seconds,
                cores,
                bytes: bytes.map(|bytes| bytes as u64),
                features: it.arch.clone(),
                gpus: it.gpus.map(|count| count as u32).filter(|count| *count > 0),
                disk: None,
            }
        };
        self.instances.iter().map(node).collect()
    }

    /// The configuration for jobs in a list of `queues`, or in any.
    pub(crate) fn config(self, queues: Option<&str>) -> Config {
        let own = || {
            self.instances
                .iter()
                .filter(|it| queues.is_none_or(|list| list.split(',').any(|name| name == it.queue)))
        };
        let widest = |limit: fn(&Instance) -> Option<f64>| {
            own().map(limit).reduce(|a, b| Some(a?.max(b?))).flatten()
        };
        let is_attached =
            |known: &Environment| own().any(|it| it.environments.contains(&known.name));
        let settings = Settings {
            memory: self.memory,
            gpus: self.gpus,
            slot_bytes: widest(|it| it.slot_bytes).map(|bytes| bytes as u64),
            forced_seconds: widest(|it| it.seconds).filter(|_| self.is_time_forced),
            environments: self.environments.into_iter().filter(is_attached).collect(),
        };
        let reporting = words(&self.global, "reporting_params");
        let period = |key: &str| reporting.iter().find_map(|it| seconds(it.strip_prefix(key)?));
        Config {
            max_array_size: self
                .global
                .get("max_aj_tasks")
                .and_then(|most| most.parse().ok())
                .filter(|most| *most > 0),
            has_cgroups: Some(self.global.contains_key("cgroups_params")),
            accounting_delay: Some(
                period("accounting_flush_time=")
                    .or(period("flush_time="))
                    .unwrap_or(15.0)
                    .min(120.0)
                    + 2.0,
            ),
            own: serde_json::json!(settings),
            ..Config::default()
        }
    }
}

/// The `h_rt` of a queue instance.
pub(super) fn time_limit(instance: &str) -> Option<f64> {
    seconds(fields(&ask_here(&["qconf", "-sq", instance]).ok()?).get("h_rt")?)
}

/// The queues that are closed to the user or disabled on all their hosts, each with the reason.
pub(super) fn closed_queues(run: Runner<'_>) -> Option<HashMap<String, String>> {
    let user = ask(run, &["id", "-un"]).ok()?;
    // It fails if it selects nothing.
    let mut select = |filter: &[&str]| {
        let listing = ask(run, &[&["qselect"], filter].concat()).unwrap_or_default();
        BTreeSet::from_iter(listing.lines().map(String::from))
    };
    let (all, allowed, disabled) =
        (select(&[]), select(&["-U", user.trim()]), select(&["-qs", "d"]));
    let queues = |instances: &BTreeSet<String>| {
        BTreeSet::from_iter(
            instances.iter().filter_map(|it| Some(it.split_once('@')?.0.to_owned())),
        )
    };
    let (open, allowed) = (queues(&(&allowed - &disabled)), queues(&allowed));
    let why = |queue: &String| {
        if allowed.contains(queue) { "it is disabled" } else { "its access lists leave you out" }
    };
    Some(
        queues(&all)
            .difference(&open)
            .map(|queue| (queue.clone(), why(queue).to_owned()))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn times_and_sizes_are_read_in_each_spelling(hours in 0..99u32, minutes in 0..99u32, size in 0..5000u32) {
            let time = f64::from(3600 * hours + 60 * minutes);
            for text in [format!("{hours}:{minutes:02}:00"), format!("{hours}:{minutes}:"), time.to_string()] {
                prop_assert_eq!(seconds(&text), Some(time));
            }
            let sizes = ["", "k", ".000G"].map(|unit| number(&format!("{size}{unit}")));
            prop_assert_eq!(sizes, [1.0, 1e3, f64::from(1 << 30)].map(|unit| Some(unit * f64::from(size))));
            prop_assert_eq!([seconds("INFINITY"), number("-"), seconds("")], [None; 3]);
        }
    }

    #[test]
    fn a_long_value_goes_on_after_a_backslash() {
        let host = fields("hostname  a\ncomplex_values  gpus=9,gpu=2(0 1), \\\n      h_vmem=16G\n");
        assert_eq!(
            ["gpu", "h_vmem", "slots"].map(|it| offered(&host, it)),
            [Some(2.0), Some(16.0 * f64::from(1 << 30)), None]
        );
    }
}
