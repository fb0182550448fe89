//! Plans as text.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ecost_scheduler::{
    Alternative, Auction, Explanation, GridPart, GroupOutcome, Money, Placement, Plan,
};
use ecost_units::{Seconds, significant};
use ecost_workflow::Resources;

use crate::table::{Table, printable};

/// A heading, and the cell for a row if it has one.
type Column<'a, T> = (&'a str, &'a dyn Fn(&T) -> Option<String>);

/// A table without the columns that no row has a cell in.
fn table<T>(rows: &[T], columns: &[Column<'_, T>]) -> String {
    let used: Vec<_> =
        columns.iter().filter(|(_, cell)| rows.iter().any(|r| cell(r).is_some())).collect();
    let mut table = Table::new(used.iter().map(|(heading, _)| heading));
    for row in rows {
        table.row(used.iter().map(|(_, cell)| cell(row).unwrap_or_default()));
    }
    table.to_string()
}

fn time(seconds: f64) -> Option<String> {
    Some(Seconds(seconds).to_string())
}

fn time_if_any(seconds: f64) -> Option<String> {
    time(seconds).filter(|_| seconds > 0.0)
}

/// Two decimals, or more for a price that they would hide.
fn price(amount: f64) -> String {
    if amount != 0.0 && amount.abs() < 1.0 {
        format!("{amount:.4}")
    } else {
        format!("{amount:.2}")
    }
}

fn total(cost: Option<Money>) -> Option<String> {
    cost.map(|cost| price(cost.total))
}

fn percent(chance: f64) -> String {
    // Rounded down: a plan that may fail never shows as certain.
    format!("{:.3}%", (chance * 1e5).floor() / 1e3)
}

/// Node numbers with runs joined, as in `0-3,7`.
fn ranges(nodes: &[u32]) -> String {
    let runs = nodes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

pub(super) fn missed(plan: &Plan) -> usize {
    plan.groups.iter().filter(|group| group.late > 0.0).count()
}

pub(super) fn plan(plan: &Plan, resources: &Resources) -> String {
    let several = resources.resources.iter().filter(|resource| resource.node_count() > 1);
    let several: HashSet<&String> = several.map(|resource| &resource.name).collect();
    let tasks = table::<Placement>(
        &plan.tasks,
        &[
            ("task", &|p| Some(p.id.clone())),
            ("replica", &|p| (p.replica > 0).then(|| p.replica.to_string())),
            ("variant", &|p| p.variant.clone()),
            ("resource", &|p| Some(p.resource.clone())),
            ("slot", &|p| p.slot.map(|slot| slot.to_string())),
            ("nodes", &|p| several.contains(&p.resource).then(|| ranges(&p.hosts))),
            ("cores", &|p| (p.cores > 1).then(|| p.cores.to_string())),
            ("memory", &|p| p.memory.map(|memory| memory.to_string())),
            ("GPUs", &|p| p.gpus.map(|gpus| gpus.to_string())),
            ("disk", &|p| p.disk.map(|disk| disk.to_string())),
            ("queue", &|p| time(p.wait?)),
            ("start", &|p| time(p.start)),
            ("end", &|p| time(p.end)),
            ("time limit", &|p| time(p.time_limit?)),
        ],
    );
    let groups = table::<GroupOutcome>(
        &plan.groups,
        &[
            ("group", &|group| Some(group.name.clone())),
            ("admitted", &|group| Some(if group.admitted? { "yes" } else { "no" }.to_owned())),
            ("value", &|group| group.value.map(price)),
            ("payment", &|group| group.payment.map(price)),
            ("start", &|group| time(group.start).filter(|_| group.admitted != Some(false))),
            ("end", &|group| time(group.end).filter(|_| group.admitted != Some(false))),
            ("deadline", &|group| time(group.deadline?)),
            ("late", &|group| time_if_any(group.late)),
        ],
    );
    let instances = table::<ecost_scheduler::Instance>(
        &plan.instances,
        &[
            ("instance", &|it| Some(it.resource.clone())),
            ("node", &|it| Some(it.node.to_string())),
            ("launch", &|it| time(it.launch)),
            ("end", &|it| time(it.end)),
            ("price", &|it| Some(price(it.price))),
        ],
    );
    let reason = |group: &GroupOutcome| {
        Some(printable(&crate::output::left_out((&group.name, group.reason.as_ref()?))))
    };
    let reasons = plan.groups.iter().filter_map(reason).collect::<Vec<_>>().join("\n");
    let grid_parts = plan.grid.as_ref().map(|grid| &grid.parts[..]).filter(|parts| parts.len() > 1);
    let hosts = |part: &GridPart| {
        let each = part.hosts.iter().map(|(name, hosts)| format!("{name}[{}]", ranges(hosts)));
        Some(each.collect::<Vec<_>>().join(" "))
    };
    let grid = table::<GridPart>(
        grid_parts.unwrap_or_default(),
        &[("part", &|part| Some(part.name.clone())), ("nodes", &hosts)],
    );
    let parts = [tasks, instances, groups, reasons, grid, summary(plan)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn summary(plan: &Plan) -> String {
    let listed = |items: Vec<String>| Some(items.join(", ")).filter(|text| !text.is_empty());
    let cost = |Money { total, computing, waiting }| match waiting > 0.0 {
        true => {
            format!("{} ({} computing, {} waiting)", price(total), price(computing), price(waiting))
        }
        false => price(total),
    };
    let tried =
        plan.tried.iter().map(|trial| format!("{} {}", trial.policy, Seconds(trial.makespan)));
    let nodes =
        plan.grid.iter().flat_map(|grid| &grid.nodes).map(|(name, n)| format!("{n} of {name}"));
    let skipped = listed(plan.skipped.clone());
    let value = |Auction { value, upper_bound, gap, exact }| match exact {
        true => format!("{} (the most possible)", price(value)),
        false => format!(
            "{} ({:.2}% below a bound of {})",
            price(value),
            100.0 * gap,
            price(upper_bound)
        ),
    };
    let lines = [
        ("policy", Some(plan.policy.clone())),
        ("tried", listed(tried.collect())),
        ("skipped", skipped.map(|names| names + " (beyond the work budget; see --effort)")),
        ("grid", plan.grid.as_ref().map(|grid| grid.request.clone())),
        ("nodes", listed(nodes.collect())),
        ("rank", plan.grid.as_ref().and_then(|grid| Some(significant(grid.rank?, 6).to_string()))),
        ("value", plan.auction.map(value)),
        ("makespan", time(plan.makespan)),
        ("lower bound", time(plan.lower_bound)),
        ("cost", plan.cost.map(cost)),
        ("success", plan.reliability.map(percent)),
    ];
    let lines = lines
        .into_iter()
        .filter_map(|(name, text)| Some(format!("{name:12} {}", printable(&text?))));
    lines.collect::<Vec<_>>().join("\n")
}

pub(super) fn comparison(plans: &[Plan]) -> String {
    let left_out = |plan: &Plan| Some(plan.left_out().count()).filter(|count| *count > 0);
    let whole = plans.iter().filter(|plan| left_out(plan).is_none());
    let shortest = whole.map(|plan| plan.makespan).fold(f64::INFINITY, f64::min);
    let has_deadline = |plan: &Plan| plan.groups.iter().any(|group| group.deadline.is_some());
    let table = table::<Plan>(
        plans,
        &[
            ("policy", &|plan| Some(plan.policy.clone())),
            ("makespan", &|plan| time(plan.makespan)),
            ("over the shortest", &|plan| {
                (shortest > 0.0 && left_out(plan).is_none())
                    .then(|| format!("+{:.2}%", 100.0 * (plan.makespan / shortest - 1.0)))
            }),
            ("idle node time", &|plan| time(plan.idle)),
            ("missed deadlines", &|plan| has_deadline(&plans[0]).then(|| missed(plan).to_string())),
            ("groups left out", &|plan| Some(left_out(plan)?.to_string())),
            ("cost", &|plan| total(plan.cost)),
            ("success", &|plan| plan.reliability.map(percent)),
        ],
    );
    format!("{table}\n\nlower bound  {}", Seconds(plans[0].lower_bound))
}

pub(super) fn trade_off(plans: &[Plan]) -> String {
    const MOST_NAMED: usize = 6;
    let used = |plan: &Plan| {
        let mut nodes: BTreeMap<&String, BTreeSet<u32>> = BTreeMap::new();
        plan.tasks.iter().for_each(|p| nodes.entry(&p.resource).or_default().extend(&p.hosts));
        let named = nodes.iter().map(|(name, nodes)| format!("{name} ({})", nodes.len()));
        Some(match nodes.len() {
            ..=MOST_NAMED => named.collect::<Vec<_>>().join(", "),
            count => format!("on {count} resources"),
        })
    };
    let waiting = |plan: &Plan| plan.cost.filter(|cost| cost.waiting > 0.0);
    table::<Plan>(
        plans,
        &[
            ("makespan", &|plan| time(plan.makespan)),
            ("cost", &|plan| total(plan.cost)),
            ("computing", &|plan| Some(price(waiting(plan)?.computing))),
            ("waiting", &|plan| Some(price(waiting(plan)?.waiting))),
            ("success", &|plan| plan.reliability.map(percent)),
            ("nodes", &used),
        ],
    )
}

pub(super) fn explanation(explanation: &Explanation) -> String {
    let Explanation { placement, reasons, alternatives, refusals } = explanation;
    let Placement { id, resource, start, end, .. } = placement;
    let heading = format!("{id} runs on {resource} from {} to {}.", Seconds(*start), Seconds(*end));
    let sentences: Vec<String> =
        [&heading].into_iter().chain(reasons).map(|s| printable(s)).collect();
    let table = table::<Alternative>(
        alternatives,
        &[
            ("resource", &|a| Some(a.resource.clone())),
            ("variant", &|a| a.variant.clone()),
            ("hosts", &|a| (a.hosts > 1).then(|| a.hosts.to_string())),
            ("transfers", &|a| time_if_any(a.transfers)),
            ("queue", &|a| time_if_any(a.wait)),
            ("start", &|a| time(a.start)),
            ("run", &|a| time(a.seconds)),
            ("end", &|a| time(a.end)),
            ("computing", &|a| Some(price(a.cost?.computing))),
            ("waiting", &|a| Some(price(a.cost.filter(|cost| cost.waiting > 0.0)?.waiting))),
            ("cost", &|a| total(a.cost)),
            ("", &|a| a.chosen.then(|| "chosen".to_owned())),
        ],
    );
    let refusal = |(name, reason): &(String, String)| {
        format!("\n  {}", printable(&format!("{name}: {reason}")))
    };
    let refusals: String = refusals.iter().map(refusal).collect();
    let ruled_out = if refusals.is_empty() { "" } else { "\n\nRuled out:" };
    format!("{}\n\n{table}{ruled_out}{refusals}", sentences.join("\n"))
}
