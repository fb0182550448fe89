//! `ecost compare`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ecost::compare;
use ecost_predictor::questions::{self, Axis, Comparison, Crossover, Side, Subject};
use ecost_units::{Error, Point, Result, Seconds};

use super::target::TargetArgs;
use crate::output;
use crate::table::{Table, printable};

/// The exit status of `--check` when B scales worse. 1 and 2 are errors.
const WORSE: u8 = 3;
/// The sizes that the text lists for each machine.
const ROWS: usize = 9;

/// Say which of two builds or algorithms wins at which size
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost compare naive.model.json blocked.model.json --at n=4000
  ecost compare solve.model.json solve.model.json --at solver=cg --versus solver=lu
  ecost compare main.model.json branch.model.json --check")]
pub(crate) struct Args {
    /// The baseline's model
    a: PathBuf,
    /// The other model
    b: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
    /// B's names where they differ from those of --at, as in solver=lu
    #[arg(long, value_name = "NAME=VALUE")]
    versus: Option<Point>,
    /// Exit with 3 if B scales worse than A on any machine
    #[arg(long)]
    check: bool,
    /// By how much B may be worse before it counts
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = share)]
    tolerance: f64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn share(percent: &str) -> Result<f64> {
    let value = Point::parse_value(percent.trim_end_matches('%')).ok().filter(|v| *v >= 0.0);
    let value = value.ok_or_else(|| Error::new("it is not a percentage", "write 10 or 10%"))?;
    Ok(value / 100.0)
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (paths, stated) = ([&*args.a, &*args.b], args.target.at.point()?);
    let rivals = compare::rivals(paths, &stated, &args.versus.clone().unwrap_or_default())?;
    let (axis, range) = compare::span(paths, &rivals, &stated, args.target.vary.as_deref())?;
    let [(baseline, a), (_, b)] = &rivals;
    let machines = args.target.machines.beside(baseline.machine.as_ref())?;
    let (mut comparisons, mut warnings) = (Vec::new(), BTreeSet::new());
    for machine in &machines {
        let sides = rivals.each_ref().map(|(model, at)| Subject { model, at, machine });
        comparisons.push(questions::compare(sides, &axis, range, args.tolerance)?);
        for (name, side) in ["A", "B"].into_iter().zip(sides) {
            let doubts = side.predict_with(&axis.name, range.1)?.warnings.texts().clone();
            warnings.extend(doubts.into_iter().map(|doubt| format!("{name}: {doubt}")));
        }
    }
    let worse = comparisons.iter().find_map(|comparison| comparison.regressions.first());
    if args.json {
        let [a, b] = [a, b].map(|at| at.clone().with(&axis.name, range.1));
        output::print_json(&serde_json::json!({
            "parameter": axis.name,
            "at": { "a": a, "b": b },
            "comparisons": comparisons,
            "worse": worse.is_some(),
            "warnings": warnings,
        }))?;
    } else {
        warnings.iter().for_each(|warning| output::warn(printable(warning)));
        let legend = [legend("A", &args.a, a, &axis), legend("B", &args.b, b, &axis)].join("\n");
        let tables = comparisons.iter().map(|found| describe(found, &printable(&axis.name)));
        output::print([legend].into_iter().chain(tables).collect::<Vec<_>>().join("\n\n"))?;
    }
    match worse.filter(|_| args.check) {
        None => Ok(()),
        Some(how) => {
            let remedy = "`ecost explain` shows where B's time goes; --tolerance allows more";
            Err(Error::new(printable(how), remedy).with_exit_code(WORSE))
        }
    }
}

fn legend(side: &str, file: &Path, at: &Point, axis: &Axis) -> String {
    let fixed = at.only(|name| name != axis.name);
    let fixed = if fixed.is_empty() { String::new() } else { format!(" at {fixed}") };
    printable(&format!("{side}: {}{fixed}", file.display()))
}

fn describe(comparison: &Comparison, name: &str) -> String {
    let Comparison { sizes, crossovers, exponents, regressions, .. } = comparison;
    let mut table = Table::new([name, "A", "B", "B/A", "faster"]);
    let rows: BTreeSet<usize> = (0..ROWS).map(|row| row * (sizes.len() - 1) / (ROWS - 1)).collect();
    for duel in rows.into_iter().map(|row| sizes[row]) {
        let [a, b] = [duel.a, duel.b].map(|time| Seconds(time.estimate).to_string());
        let faster = duel.winner.map_or("too close to call".to_owned(), |side| format!("{side:?}"));
        let ratio = ecost_units::significant(duel.ratio(), 3).to_string();
        table.row([duel.size.to_string(), a, b, ratio, faster]);
    }
    let mut lines = vec![format!("On {}\n{table}", printable(&comparison.machine))];
    lines.extend(crossovers.iter().map(|crossover| overtaking(crossover, name)));
    if crossovers.is_empty() {
        lines.push("There is no crossover in this range.".to_owned());
    }
    lines.extend(exponents.iter().map(|powers| {
        let what = powers.of.replace('_', " ");
        format!("Growth of {what}: A {name}^{:.2}, B {name}^{:.2}.", powers.a, powers.b)
    }));
    lines.push(match regressions.is_empty() {
        true => "B scales no worse than A.".to_owned(),
        false => printable(&format!("B scales worse: {}.", regressions.join("; "))),
    });
    lines.join("\n")
}

fn overtaking(crossover: &Crossover, name: &str) -> String {
    let (winner, loser) = if crossover.winner == Side::A { ("A", "B") } else { ("B", "A") };
    let certainty = match (crossover.after, crossover.before) {
        (Some(after), Some(before)) => format!("surely between {after} and {before}"),
        (None, Some(before)) => format!("and is surely ahead by {before}"),
        (Some(after), None) => format!("not before {after}, and never beyond doubt"),
        (None, None) => "but both leads are within the doubt".to_owned(),
    };
    format!("{winner} overtakes {loser} at about {name}={}, {certainty}.", crossover.size)
}
