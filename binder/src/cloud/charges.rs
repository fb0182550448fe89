//! What a workflow's instances have cost since it last finished. Controllers and guardians append
//! to one file, so the sum outlasts them all. Times are in seconds since 1970.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use ecost_units::stored::check_version;
use ecost_units::{Error, Result};
use ecost_workflow::Billing;
use serde::{Deserialize, Serialize};

use crate::attempt::now;
use crate::json::json_line;
use crate::spool::Place;
use crate::stamp::optional;

/// Of the lines about one instance, the first of which states it.
pub(super) const VERSION: u32 = 1;

/// What has become of the instance under the lease of this `name`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    /// It is about to be asked for, with a timer that ends it at the age `limit`.
    Launched { version: u32, name: String, billing: Billing, at: f64, limit: f64 },
    /// Its timer is about to be set to this age.
    Renewed { name: String, limit: f64 },
    /// It was never made.
    Refused { name: String },
    /// It was running, and has been terminated.
    Ended { name: String, at: f64 },
    /// It was not running when it was looked for.
    Gone { name: String, at: f64 },
}

/// One instance.
pub(super) struct Charge {
    billing: Billing,
    launched: f64,
    limit: f64,
    ended: Option<f64>,
}

impl Charge {
    fn price(&self, now: f64) -> f64 {
        self.billing.bill(self.ended.unwrap_or(now) - self.launched)
    }

    /// Its price if, failing all else, it runs until its timer ends it.
    pub(super) fn most(&self, now: f64) -> f64 {
        self.price(now.max(self.launched + self.limit))
    }
}

fn file(place: &Place) -> PathBuf {
    place.spool.join("charges")
}

/// Appends a line, and waits for the disk.
pub(super) fn add(place: &Place, line: &Line) -> Result<()> {
    // The first newline sets it apart from a line that a crash has torn.
    let (path, bytes) = (file(place), [&b"\n"[..], &json_line(line)].concat());
    let opened = File::options().append(true).create(true).open(&path);
    opened
        .and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_data()))
        .map_err(|error| Error::io("write", &path, &error))
}

/// The instances, by lease.
pub(super) fn read(place: &Place) -> Result<BTreeMap<String, Charge>> {
    let path = file(place);
    let bytes = optional(fs::read(&path)).map_err(|error| Error::io("read", &path, &error))?;
    parse(&bytes.unwrap_or_default()).map_err(|error| error.in_file(&path))
}

/// A line that is torn was never acted on, or else would only have lowered the sum.
fn parse(bytes: &[u8]) -> Result<BTreeMap<String, Charge>> {
    let mut all = BTreeMap::new();
    for line in bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice) {
        match line {
            Line::Launched { version, name, billing, at, limit } => {
                check_version(version.into(), VERSION)?;
                all.insert(name, Charge { billing, launched: at, limit, ended: None });
            }
            Line::Refused { name } => drop(all.remove(&name)),
            Line::Renewed { name, limit } => {
                all.entry(name).and_modify(|it| it.limit = it.limit.max(limit));
            }
            Line::Ended { name, at } => drop(all.entry(name).and_modify(|it| it.ended = Some(at))),
            Line::Gone { name, at } => {
                let by_timer = |it: &Charge| at.min(it.launched + it.limit);
                all.entry(name).and_modify(|it| it.ended = it.ended.or(Some(by_timer(it))));
            }
        }
    }
    Ok(all)
}

/// The sum so far, if any instance has been launched.
pub(crate) fn spent(place: &Place) -> Option<f64> {
    let all = read(place).ok()?;
    let sum = all.values().map(|charge| charge.price(now())).reduce(|a, b| a + b)?;
    Some((sum * 1e9).round() / 1e9)
}

/// Begins anew, for the next run of a workflow that has finished.
pub(crate) fn clear(place: &Place) {
    // A file that stays only leaves less to spend.
    let _ = fs::remove_file(file(place));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_a_newer_one_is_refused() {
        let stored = include_str!("../../../tests/samples/charges-v1.jsonl");
        assert_eq!(parse(stored.as_bytes()).unwrap()["a"].most(1e4), 70.0);
        assert!(parse(stored.replace("\"version\":1", "\"version\":2").as_bytes()).is_err());
    }

    #[test]
    fn a_torn_line_never_lowers_the_sum_or_spoils_the_next() {
        let billing = Billing { price: 3600.0, boot: 0.0, step: 1.0, minimum: 0.0 };
        let launched = |name: &str| Line::Launched {
            version: VERSION,
            name: name.into(),
            billing,
            at: 0.0,
            limit: 20.0,
        };
        let lines = [
            launched("refused"),
            launched("late to show"),
            launched("left to its timer"),
            Line::Renewed { name: "left to its timer".into(), limit: 30.0 },
            Line::Refused { name: "refused".into() },
            Line::Gone { name: "late to show".into(), at: 1.0 },
            Line::Ended { name: "late to show".into(), at: 7.0 },
        ];
        let folder = tempfile::tempdir().unwrap();
        let place = Place { root: folder.path().into(), spool: folder.path().into() };
        lines.iter().for_each(|line| add(&place, line).unwrap());
        let sum =
            |bytes: &[u8]| parse(bytes).unwrap().values().map(|it| it.most(100.0)).sum::<f64>();
        let (whole, gone) = (
            fs::read(file(&place)).unwrap(),
            json_line(&Line::Gone { name: "left to its timer".into(), at: 90.0 }),
        );
        for cut in 0..gone.len() - 1 {
            let torn = [&whole, &gone[..cut]].concat();
            assert_eq!(sum(&torn), 107.0);
            assert_eq!(sum(&[&torn, &b"\n"[..], &gone].concat()), 37.0);
        }
    }
}
