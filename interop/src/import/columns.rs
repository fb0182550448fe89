//! Which of a table's other columns of numbers are parameters.
//!
//! A result that passed for a parameter would give a model that is wrong and looks right, so a
//! column that is named like a result is left out, and one with an unfamiliar name is pointed out.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use ecost_units::{Error, Result};

use super::MOST_PARAMETERS;
use super::names::is_identifier;
use super::quantity::{has_unit, words};
use super::table::{Row, Table};

/// Words in the names of sizes and counts. Names of one or two letters are such too.
const FAMILIAR: &str = "parameter param n num number count size length len input dim dimension \
    rows cols columns width height depth threads nthreads cores ncores cpus ncpus gpus procs nprocs \
    processes ranks nodes tasks ntasks workers steps nsteps timesteps iterations iters niter epochs \
    samples elements points particles atoms cells reads records tile block batch resolution scale";
/// Words in the names of what a run reports.
const RESULTS: &str = "result output error err residual loss accuracy score gflops mflops tflops \
    throughput bandwidth rate per ipc percent pct % utilization utilisation load misses faults \
    switches cycles energy power joules watts";
/// Words in the names of what tells runs apart.
const SERIALS: &str = "id pid uuid jobid runid seed rep repeat trial checksum hash started ended \
    date datetime timestamp unnamed host hostname";

/// What a name suggests, the likeliest parameter first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Class {
    Familiar,
    Unknown,
    /// Named like a result, a time or an amount of memory. A simulation may be given such things.
    Measured,
    Serial,
}

/// `timed` says whether the table has a column of run times.
fn class(heading: &str, timed: bool) -> Class {
    let words = words(heading);
    let holds = |list: &str| list.split_whitespace().any(|word| words.iter().any(|w| w == word));
    let counts = words.len() > 1 && ["parameter", "n", "num"].contains(&words[0].as_str());
    match () {
        () if !timed && (words == ["t"] || words == ["s"]) => Class::Unknown,
        () if heading.len() == 2 && has_unit(heading) => Class::Measured,
        () if is_identifier(heading) => Class::Serial,
        () if counts || heading.chars().count() <= 2 && heading != "%" => Class::Familiar,
        () if holds(SERIALS) => Class::Serial,
        () if holds(RESULTS) && !holds("threads cores cpus ranks tasks") => Class::Measured,
        () if holds(FAMILIAR) => Class::Familiar,
        () if has_unit(heading) => Class::Measured,
        () => Class::Unknown,
    }
}

/// A hash of the cells in `columns`, which stands for them where there are millions of rows.
fn digest(row: &Row, columns: &[usize]) -> u64 {
    let mut hasher = DefaultHasher::new();
    columns.iter().for_each(|column| row.text(*column).hash(&mut hasher));
    hasher.finish()
}

/// Whether `column` changes while the `others` stay, and they change while it stays.
fn is_crossed(table: &Table, column: usize, others: &[usize]) -> bool {
    let (mut by_point, mut by_value) = (HashMap::new(), HashMap::new());
    let (mut varies_alone, mut stays_alone) = (false, false);
    for row in table.rows() {
        let (point, value) = (digest(&row, others), digest(&row, &[column]));
        varies_alone |= *by_point.entry(point).or_insert(value) != value;
        stays_alone |= *by_value.entry(value).or_insert(point) != point;
    }
    varies_alone && stays_alone
}

/// Whether each value of `column` was tried at each point of the `others`, as noise hardly would be.
fn is_grid(table: &Table, column: usize, others: &[usize]) -> bool {
    let count = |columns: &[usize]| {
        table.rows().map(|row| digest(&row, columns)).collect::<HashSet<_>>().len()
    };
    count(&[others, &[column]].concat()) == count(others) * count(&[column])
}

/// The parameters among the `candidates`. What is left out or merely guessed is put in `remarks`.
pub(super) fn parameters(
    table: &Table,
    mut candidates: Vec<usize>,
    timed: bool,
    remarks: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let class_of = |column: usize| class(&table.headings[column], timed);
    let varies = |column: &usize| {
        let first = table.rows().next().and_then(|row| row.text(*column));
        table.rows().any(|row| row.text(*column) != first)
    };
    let varying: Vec<usize> = candidates.iter().copied().filter(varies).collect();
    let of_class = |wanted| varying.iter().copied().filter(|c| class_of(*c) == wanted).collect();
    let names = |columns: &[usize], between: &str| {
        columns.iter().map(|c| table.headings[*c].as_str()).collect::<Vec<_>>().join(between)
    };
    let classes = [Class::Familiar, Class::Unknown, Class::Measured];
    let surest = classes.map(of_class).into_iter().find(|found: &Vec<usize>| !found.is_empty());
    let sure = surest.unwrap_or_default();
    if sure.len() > MOST_PARAMETERS {
        // They are refused later, and comparing so many would be slow.
        return Ok(sure);
    }
    let mut left_out = Vec::new();
    for &column in varying.iter().filter(|column| !sure.contains(column)) {
        match class_of(column) {
            Class::Measured if is_grid(table, column, &sure) => {}
            Class::Measured | Class::Serial => left_out.push(column),
            // The remark below names the doubt. Without times, this column may hold them.
            _ if timed || is_crossed(table, column, &sure) => {}
            _ => {
                let (name, sure) = (&table.headings[column], names(&sure, ","));
                return Err(Error::new(
                    format!("column `{name}` may be a parameter or a result"),
                    format!("name the parameters: --parameter '{sure}', or '{sure},{name}'"),
                )
                .at_line(table.line));
            }
        }
    }
    // What stays the same here may differ in the next file, as a size would.
    let has_sizes = candidates.iter().any(|column| class_of(*column) < Class::Measured);
    let constant = candidates.iter().filter(|column| has_sizes && !varying.contains(column));
    left_out.extend(constant.filter(|column| class_of(**column) == Class::Measured));
    candidates.retain(|column| !left_out.contains(column) && class_of(*column) != Class::Serial);
    if !left_out.is_empty() {
        remarks.push(format!(
            "left out: column `{}`; name parameters with --parameter, and the time with --metric",
            names(&left_out, "`, `")
        ));
    }
    let kept: Vec<usize> = candidates.iter().copied().filter(varies).collect();
    if kept.len() > 1 && kept.iter().any(|column| class_of(*column) != Class::Familiar) {
        remarks.push(format!(
            "the parameters are taken to be `{}`; if one is a result, name the others with --parameter",
            names(&kept, "`, `")
        ));
    }
    Ok(candidates)
}
