//! Samples become a profile: repeats at one point make one run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ecost_profile::{Allocation, Profile, proportional};
use ecost_units::{Error, Point, Result, text};

use super::names::{as_parameter, is_repeat_counter};
use super::repeats::Repeats;
use super::{MOST_PARAMETERS, Sample, Selection, hint, snakemake, workers};

/// The most combinations of program and parameters. Repeats cost 8 bytes each.
const MOST_KINDS: usize = 100_000;
/// The most names and labels that are kept for the sake of a message.
const MOST_REMEMBERED: usize = 1000;
const MOST_LISTED: usize = 6;

/// The samples so far, joined wherever they are repeats.
#[derive(Debug, Default)]
pub(super) struct Gathered {
    kinds: Vec<Repeats>,
    indices: HashMap<Vec<u8>, usize>,
    /// Labels of the samples that were not selected.
    other_labels: BTreeSet<String>,
}

impl Gathered {
    pub(super) fn add(&mut self, sample: Sample, selection: &Selection) -> Result<()> {
        if sample.wall.is_none() && sample.peak.is_none() {
            return Ok(());
        }
        let has = |wanted: &String| sample.labels.iter().any(|l| l.eq_ignore_ascii_case(wanted));
        if !selection.only.iter().all(has) {
            if self.other_labels.len() < MOST_REMEMBERED {
                self.other_labels.extend(sample.labels);
            }
            return Ok(());
        }
        let key = self.key(&sample);
        if let Some(index) = self.indices.get(&key) {
            self.kinds[*index].join(Repeats::from(sample));
        } else if self.kinds.len() < MOST_KINDS {
            self.indices.insert(key, self.kinds.len());
            self.kinds.push(Repeats::from(sample));
        } else {
            let cause = format!("there are more than the limit of {MOST_KINDS} sizes and programs");
            let remedy = "select some with --only or --pattern, or name the sizes with --parameter";
            return Err(sample.place(Error::new(cause, remedy)));
        }
        Ok(())
    }

    /// What repeats have in common. Without parameters, their names may yet give a hint.
    fn key(&self, sample: &Sample) -> Vec<u8> {
        let mut key = Vec::with_capacity(64);
        let mut add = |text: &str, value: f64| {
            key.extend_from_slice(text.as_bytes());
            key.push(0xff);
            key.extend_from_slice(&value.to_le_bytes());
        };
        sample.labels.iter().for_each(|label| add(label, f64::NAN));
        sample.at.iter().for_each(|(name, value)| add(name, *value));
        if let Some(cutoff) = &sample.cutoff {
            add(&format!("{cutoff:?}"), 0.0);
        }
        if let Some(size) = sample.input_mebibytes {
            add("", size);
        }
        for count in sample.counts.0 {
            add("", count.unwrap_or(0).into());
        }
        if sample.at.is_empty() && self.kinds.len() < MOST_REMEMBERED {
            add(sample.name.as_deref().unwrap_or_default(), 0.0);
        }
        key
    }

    pub(super) fn profile(mut self, selection: &Selection) -> Result<Profile> {
        drop_stray_kills(&mut self.kinds);
        if self.kinds.is_empty() {
            return Err(self.nothing(selection));
        }
        let mut kinds = self.kinds;
        let points = kinds.iter().map(|kind| point(&kind.fastest, selection));
        let mut points: Vec<Point> = points.collect::<Result<_>>()?;
        let is_guessing = selection.parameters.is_empty();
        let is_named = selection.parameters.iter().any(|name| name == snakemake::INPUT_SIZE);
        if is_named || is_guessing && selection.pattern.is_none() {
            add_input_sizes(&mut points, &kinds, is_named);
        }
        if points.iter().all(Point::is_empty) {
            return Err(no_parameters(&kinds));
        }
        let names = names_of_programs(&kinds)?;
        check_same_parameters(&points, &kinds)?;
        count_workers(&points, &mut kinds);
        count_busy_cores(&mut kinds);
        if is_guessing {
            add_workers(&mut points, &kinds);
        }
        let parameters = parameters(&points, selection);
        let mut runs: BTreeMap<(String, Vec<u64>), Repeats> = BTreeMap::new();
        let mut killed = Vec::new();
        for (point, kind) in points.into_iter().zip(kinds) {
            let values = parameters.iter().filter_map(|name| point.get(name));
            let bits = (program(&kind), values.map(|value| (value + 0.0).to_bits()).collect());
            match runs.get_mut(&bits) {
                _ if kind.fastest.cutoff.is_some() => killed.push((bits, kind)),
                Some(known) => known.join(kind),
                None => drop(runs.insert(bits, kind)),
            }
        }
        let at = |(program, bits): (String, Vec<u64>)| {
            let numbers = parameters.iter().zip(bits.into_iter().map(f64::from_bits));
            numbers.collect::<Point>().and(&names[&program])
        };
        killed.retain(|(bits, _)| !runs.contains_key(bits));
        let partial = killed.into_iter().filter_map(|(bits, kind)| kind.partial(at(bits)));
        let partial = partial.collect();
        let runs = runs.into_iter().map(|(bits, repeats)| repeats.run(at(bits))).collect();
        let named = names.values().next().map(Point::parameters).unwrap_or_default();
        let parameters = [parameters, named].concat();
        Ok(Profile { parameters, runs, partial, ..Profile::default() })
    }

    fn nothing(&self, selection: &Selection) -> Error {
        let known = || self.other_labels.iter().map(String::as_str);
        let is_unknown = |wanted: &&String| !known().any(|l| l.eq_ignore_ascii_case(wanted));
        match (selection.only.iter().find(is_unknown), &selection.pattern) {
            (Some(wanted), _) => text::unknown("label", wanted, known()),
            _ if selection.only.len() > 1 => Error::new(
                format!("no execution has all of `{}`", selection.only.join("`, `")),
                "give --only once for each column, and fit each program alone",
            ),
            (None, Some(pattern)) => Error::new(
                format!("no successful execution has a name like `{pattern}`"),
                "the pattern must cover the whole name: put * for the parts that vary",
            ),
            (None, None) => Error::new(
                "no execution succeeded with a time or a peak memory",
                "check that the file records finished runs",
            ),
        }
    }
}

/// A killed execution counts only beside finished ones of the same program and parameters.
fn drop_stray_kills(kinds: &mut Vec<Repeats>) {
    let program = |Repeats { fastest, .. }: &Repeats| {
        let names: Vec<_> = fastest.at.iter().map(|(name, _)| name.to_lowercase()).collect();
        (fastest.labels.clone(), names, fastest.counts.allocation().is_some())
    };
    let finished = kinds.iter().filter(|kind| kind.fastest.cutoff.is_none());
    let finished: BTreeSet<_> = finished.map(program).collect();
    kinds.retain(|kind| finished.contains(&program(kind)));
}

/// Where nothing says how many cores the executions had, they had those that they kept busy.
fn count_busy_cores(kinds: &mut [Repeats]) {
    /// Less than this share of one more core is a helper thread, or rounding.
    const SLACK: f64 = 0.25;
    let load = kinds.iter().filter_map(|kind| kind.fastest.load).fold(0.0, f64::max);
    let cores = (load / 100.0 - SLACK).ceil();
    if cores > 1.0 && kinds.iter().all(|kind| kind.fastest.counts.allocation().is_none()) {
        kinds.iter_mut().for_each(|kind| kind.fastest.counts.add(workers::Count::Threads, cores));
    }
}

fn no_parameters(kinds: &[Repeats]) -> Error {
    let samples = kinds.iter().map(|kind| &kind.fastest);
    let names: Vec<_> = samples.filter_map(|s| Some((s.name.as_deref()?, s.seconds()))).collect();
    let remedy = match hint::pattern(&names) {
        Some(pattern) => format!("if the size is in the name, say where: --pattern '{pattern}'"),
        None if names.is_empty() => {
            "add a column for the size, such as `n`, or of names like `align_n=200`".into()
        }
        None => "name the size's column with --parameter, or put the size in each name, as in \
                 `align_n=200`"
            .into(),
    };
    Error::new("the measurements do not say at which sizes they were made", remedy)
}

fn program(kind: &Repeats) -> String {
    kind.fastest.labels.join("\n").to_lowercase()
}

/// The names that tell each [`program`] from the others. Programs that have none are refused, since
/// one curve through several would be a confident wrong number.
fn names_of_programs(kinds: &[Repeats]) -> Result<BTreeMap<String, Point>> {
    /// Text that stands beside fewer sizes names runs, and not programs.
    const FEWEST_SIZES: usize = 3;
    let programs: BTreeMap<_, _> = kinds.iter().rev().map(|k| (program(k), &k.fastest)).collect();
    let first = &kinds[0].fastest.names;
    let varies =
        |name: &str| programs.values().any(|other| other.names.name(name) != first.name(name));
    if programs.len() == 1 || programs.len() * FEWEST_SIZES <= kinds.len() {
        let varying = first.only(varies);
        let named = |(program, sample): (&String, &&Sample)| {
            (program.clone(), sample.names.only(|name| varying.has(name)))
        };
        let names: BTreeMap<String, Point> = programs.iter().map(named).collect();
        let whole = names.values().filter(|names| names.parameters() == varying.parameters());
        if whole.map(Point::to_string).collect::<BTreeSet<_>>().len() == programs.len() {
            return Ok(names);
        }
    }
    let labels = programs.values().take(MOST_LISTED).map(|sample| &sample.labels);
    let shown = labels.map(|all| format!("`{}`", all.join("` `")));
    let shown = shown.collect::<Vec<_>>().join(", ").escape_debug().to_string();
    let more = if programs.len() > MOST_LISTED { ", …" } else { "" };
    Err(Error::new(
        format!("the measurements are of {} different things: {shown}{more}", programs.len()),
        "pick one with --only; if they are one program, give --pattern or --parameter",
    ))
}

/// A sample's point. Names from a file are put in lower case, unless that would make two alike.
fn point(sample: &Sample, selection: &Selection) -> Result<Point> {
    if sample.at.len() > MOST_PARAMETERS {
        let cause = format!("there are more than the limit of {MOST_PARAMETERS} parameters");
        return Err(sample.place(Error::new(cause, "name those that matter with --parameter")));
    }
    let mut point = Point::default();
    for (name, value) in &sample.at {
        let typed = selection.parameters.contains(name)
            || selection.pattern.as_ref().is_some_and(|p| p.contains(&format!("{{{name}}}")));
        if !typed && is_repeat_counter(name) {
            continue;
        }
        let alike = sample.at.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name)).count();
        let name = if typed || alike > 1 { name.clone() } else { name.to_lowercase() };
        let name = as_parameter(&name);
        if name.is_empty() || point.get(&name).is_some() {
            let cause = format!("a parameter has no name, or shares the name `{name}`");
            return Err(sample.place(Error::new(cause, "give each parameter its own name")));
        }
        point = point.with(&name, *value);
    }
    Ok(point)
}

fn add_parameter(points: &mut [Point], name: &str, values: impl Iterator<Item = f64>) {
    for (point, value) in points.iter_mut().zip(values) {
        *point = std::mem::take(point).with(name, value);
    }
}

/// The size of the input is a parameter if it `is_named`, or if the others do not settle it.
fn add_input_sizes(points: &mut [Point], kinds: &[Repeats], is_named: bool) {
    const ALIKE: f64 = 0.1;
    let sizes = kinds.iter().map(|kind| kind.fastest.input_mebibytes);
    let Some(sizes) = sizes.collect::<Option<Vec<f64>>>() else { return };
    let mut first = HashMap::new();
    let is_open = |(point, size): (&Point, &f64)| {
        let known = *first.entry(point.to_string()).or_insert(*size);
        point.is_empty() && *size > 0.0 || (size / known).ln().abs() > ALIKE
    };
    if is_named || points.iter().zip(&sizes).any(is_open) {
        add_parameter(points, snakemake::INPUT_SIZE, sizes.into_iter());
    }
}

fn names(point: &Point) -> Vec<String> {
    point.iter().map(|(name, _)| name.to_owned()).collect()
}

fn check_same_parameters(points: &[Point], kinds: &[Repeats]) -> Result<()> {
    let all = names(&points[0]);
    points.iter().zip(kinds).find(|(point, _)| names(point) != all).map_or(Ok(()), |(odd, kind)| {
        Err(kind.fastest.place(Error::new(
            format!("one execution is at `{}`, and another at `{odd}`", points[0]),
            "give each the same parameters, or leave some out with --pattern or --only",
        )))
    })
}

/// Takes the ranks, threads and nodes that no column gave from the parameters that count them.
fn count_workers(points: &[Point], kinds: &mut [Repeats]) {
    let runs: Vec<_> = points.iter().zip(kinds.iter().map(|kind| kind.fastest.seconds())).collect();
    for (name, count) in workers::parameters(&runs) {
        for (point, kind) in points.iter().zip(kinds.iter_mut()) {
            kind.fastest.counts.add(count, point.get(&name).unwrap_or_default());
        }
    }
}

/// Ranks and threads that vary are parameters, unless one that there is already sets them.
fn add_workers(points: &mut [Point], kinds: &[Repeats]) {
    let allocations = kinds.iter().map(|kind| kind.fastest.counts.allocation());
    let Some(allocations) = allocations.collect::<Option<Vec<Allocation>>>() else { return };
    let ranks: Vec<u32> = allocations.iter().map(|given| given.ranks).collect();
    let threads = allocations.iter().map(|given| given.threads).collect();
    for (name, counts) in [("ranks", ranks), ("threads", threads)] {
        let known = names(&points[0]);
        let runs: Vec<_> = points.iter().zip(counts.iter().copied()).collect();
        let is_free = !known.iter().any(|known| known == name)
            && counts.iter().any(|count| *count != counts[0])
            && proportional(&known, &runs).is_none();
        if is_free {
            add_parameter(points, name, counts.into_iter().map(f64::from));
        }
    }
}

/// The parameters that vary or were asked for; all of them if there are no such.
fn parameters(points: &[Point], selection: &Selection) -> Vec<String> {
    let all = names(&points[0]);
    let varies = |name: &String| points.iter().any(|point| point.get(name) != points[0].get(name));
    let kept = all.iter().filter(|name| varies(name) || selection.parameters.contains(name));
    Some(kept.cloned().collect::<Vec<_>>()).filter(|kept| !kept.is_empty()).unwrap_or(all)
}
