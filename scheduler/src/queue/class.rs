//! Classes of jobs that a batch system treats alike.

use std::fmt;

use ecost_units::Seconds;

use crate::queue::Request;

/// Each band of cores or of time limits reaches this many times as far as the last.
const STEP: u64 = 4;
/// The first band of time limits ends here.
const SHORT_SECONDS: u64 = 900;

/// Jobs of one partition, band of cores and band of time limits. `None` stands for any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    /// The partition.
    pub partition: Option<String>,
    /// The most cores; the band starts above a quarter of this.
    pub cores: Option<u64>,
    /// The longest time limit in seconds; the band starts above a quarter of this, or at 0.
    pub limit: Option<u64>,
}

fn band(value: f64, first: u64) -> u64 {
    let ends = std::iter::successors(Some(first), |end| end.checked_mul(STEP));
    ends.into_iter().find(|end| *end as f64 >= value).unwrap_or(u64::MAX)
}

impl Class {
    /// The narrowest class that holds `request`.
    pub fn of(request: &Request) -> Self {
        Self {
            partition: request.partition.clone(),
            cores: request.cores.map(|cores| band(cores.into(), 1)),
            limit: request.limit.map(|limit| band(limit.0, SHORT_SECONDS)),
        }
    }

    /// This class and each that contains it, narrowest first. The time limit is kept longer than
    /// the cores, since it decides which gaps a job can fill.
    pub(super) fn and_wider(&self) -> Vec<Self> {
        let mut classes = Vec::new();
        for partition in [&self.partition, &None] {
            for limit in [self.limit, None] {
                for cores in [self.cores, None] {
                    let class = Self { partition: partition.clone(), cores, limit };
                    if !classes.contains(&class) {
                        classes.push(class);
                    }
                }
            }
        }
        classes
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = self.cores.map(|most| match most {
            1 => "1 core".to_owned(),
            _ => format!("{}-{most} cores", most / STEP + 1),
        });
        let limit =
            self.limit.map(|most| match (Seconds((most / STEP) as f64), Seconds(most as f64)) {
                (_, end) if most == SHORT_SECONDS => format!("up to {end}"),
                (start, end) => format!("{start} to {end}"),
            });
        let partition = self.partition.as_ref().map(|name| format!("partition {name}"));
        let parts: Vec<String> = [partition, cores, limit].into_iter().flatten().collect();
        f.pad(&if parts.is_empty() { "all jobs".to_owned() } else { parts.join(", ") })
    }
}
