//! Which named inputs hold the same records, so that their samples must too.

use std::cmp::Reverse;

use ecost_units::Result;

use crate::format::mates::are_mates;
use crate::source::{Content, Source};

/// How far apart two extrapolated numbers of records may be, and still be taken as equal.
const TOLERANCE: f64 = 0.1;

/// Divides the sources, by index, into groups with as many records. The largest of each is first.
/// Where some were read only in part, all of the group are limited to the records that all have.
pub(crate) fn groups(sources: &mut [Source]) -> Result<Vec<Vec<usize>>> {
    let mut order: Vec<_> = (0..sources.len()).collect();
    order.sort_by_key(|at| Reverse(sources[*at].bytes));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for at in order {
        match groups.iter_mut().find(|group| are_in_step(&sources[group[0]], &sources[at])) {
            Some(group) => group.push(at),
            None => groups.push(vec![at]),
        }
    }
    for group in &groups {
        let Some(shared) = group.iter().filter_map(|at| count(&sources[*at])).min() else {
            continue;
        };
        for at in group {
            if let Ok(Content::Records(file)) = &mut sources[*at].content {
                file.truncate(shared)?;
            }
        }
    }
    Ok(groups)
}

/// How many records are known by number.
fn count(source: &Source) -> Option<u64> {
    match source.content.as_ref().ok()? {
        Content::Records(file) => Some(file.scan.as_ref()?.end.number),
        Content::Folder(folder) => Some(folder.count()),
        Content::Sequences(..) => None,
    }
}

fn are_in_step(a: &Source, b: &Source) -> bool {
    let (Some(in_a), Some(in_b)) = (count(a), count(b)) else { return false };
    if a.coverage() == 1.0 && b.coverage() == 1.0 {
        return in_a == in_b;
    }
    let (Ok(Content::Records(file_a)), Ok(Content::Records(file_b))) = (&a.content, &b.content)
    else {
        return false;
    };
    let (x, y) = (&file_a.layout, &file_b.layout);
    let ratio = (in_a as f64 / a.coverage()) / (in_b as f64 / b.coverage());
    ratio.ln().abs() < TOLERANCE
        || are_mates(x.format, &x.opening, &y.opening)
        || are_mates(x.format, &y.opening, &x.opening)
}
