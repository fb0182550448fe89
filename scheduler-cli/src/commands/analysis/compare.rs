//! `ecost compare`

use std::collections::BTreeSet;
use std::path::PathBuf;

use ecost::files;
use ecost_model::Model;
use ecost_predictor::questions::{self, Axis, Comparison, Crossover, Side, Subject};
use ecost_units::{Error, Point, Result, Seconds, text};

use super::target::{TargetArgs, no_size};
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

/// One of the two programs.
struct Rival {
    model: Model,
    at: Point,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let stated = args.target.stated()?;
    let [a, b] = rivals(args, &stated)?;
    let (axis, range) = span(args, [&a, &b], &stated)?;
    let machines = args.target.machines.beside(a.model.machine.as_ref())?;
    let (mut comparisons, mut warnings) = (Vec::new(), BTreeSet::new());
    for machine in &machines {
        let sides = [&a, &b].map(|Rival { model, at }| Subject { model, at, machine });
        comparisons.push(questions::compare(sides, &axis, range, args.tolerance)?);
        for (name, side) in ["A", "B"].into_iter().zip(sides) {
            let doubts = side.predict_with(&axis.name, range.1)?.warnings.texts().clone();
            warnings.extend(doubts.into_iter().map(|doubt| format!("{name}: {doubt}")));
        }
    }
    let worse = comparisons.iter().find_map(|comparison| comparison.regressions.first());
    if args.json {
        output::print_json(&serde_json::json!({
            "parameter": axis.name,
            "at": { "a": a.at.with(&axis.name, range.1), "b": b.at.with(&axis.name, range.1) },
            "comparisons": comparisons,
            "worse": worse.is_some(),
            "warnings": warnings,
        }))?;
    } else {
        warnings.iter().for_each(|warning| output::warn(printable(warning)));
        let legend = [legend("A", &args.a, &a, &axis), legend("B", &args.b, &b, &axis)].join("\n");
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

/// A parameter that both have gets one value, which is A's unless the user gave it.
fn rivals(args: &Args, stated: &Point) -> Result<[Rival; 2]> {
    let (a, b) = (files::load_model(&args.a)?, files::load_model(&args.b)?);
    let versus = args.versus.clone().unwrap_or_default();
    if let Some((name, _)) = versus.iter().next() {
        return Err(Error::new(format!("--versus gives `{name}` a number"), "give it with --at"));
    }
    // A name that only the other has is left out.
    let select = |model: &Model, other: &Model, differing: &Point, file| {
        let own = stated.only(|name| model.is_named(name) || !other.is_named(name));
        model.select(&own.and(differing)).cloned().map_err(|error| error.in_file(file))
    };
    let (a, b) = (select(&a, &b, &Point::default(), &args.a)?, select(&b, &a, &versus, &args.b)?);
    let known = || a.parameters.iter().chain(&b.parameters).map(String::as_str);
    if let Some((name, _)) = stated.iter().find(|(name, _)| !known().any(|known| known == *name)) {
        return Err(text::unknown("parameter", name, known()));
    }
    let own = |model: &Model, values: &mut dyn Iterator<Item = (&str, f64)>, file| {
        let own = values.filter(|(name, _)| model.parameters.iter().any(|known| known == name));
        questions::filled(model, &own.collect()).map_err(|error| error.in_file(file))
    };
    let at_a = own(&a, &mut stated.iter(), &args.a)?;
    let at_b = own(&b, &mut at_a.iter().chain(stated.iter()), &args.b)?;
    let (at_a, at_b) = (at_a.and(&a.names), at_b.and(&b.names));
    Ok([Rival { model: a, at: at_a }, Rival { model: b, at: at_b }])
}

/// The size that both were measured along, and the range to compare: from the first that both
/// were measured at, to the one that the user gave or else the horizon.
fn span(args: &Args, [a, b]: [&Rival; 2], stated: &Point) -> Result<(Axis, (f64, f64))> {
    let axis = args.target.axis(&a.model, &a.at).and_then(|axis| axis.ok_or_else(no_size));
    let axis = axis.map_err(|error| error.in_file(&args.a))?;
    let other = Axis::of(&b.model, &b.at, Some(&axis.name)).and_then(|b| b.ok_or_else(no_size));
    let other = other.map_err(|error| error.in_file(&args.b))?;
    let easier = |a: f64, b: f64| if axis.falling { a.max(b) } else { a.min(b) };
    let harder = |a: f64, b: f64| if axis.falling { a.min(b) } else { a.max(b) };
    let horizon = || harder(axis.horizon(&a.model, &a.at), other.horizon(&b.model, &b.at));
    let to = stated.get(&axis.name).unwrap_or_else(horizon);
    let from = easier(harder(axis.ends().0, other.ends().0), to);
    Ok((axis, (from, to)))
}

fn legend(side: &str, file: &std::path::Path, rival: &Rival, axis: &Axis) -> String {
    let fixed = rival.at.only(|name| name != axis.name);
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
