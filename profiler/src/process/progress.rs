//! Reads the progress that a program prints.

use std::str::FromStr;
use std::time::SystemTime;

use ecost_profile::Snapshot;
use ecost_units::{Error, Result};
use regex_lite::Regex;

/// Of a longer line, only this much is searched.
const MOST_LINE_BYTES: usize = 4096;

/// A regular expression for the lines in which a program tells its progress.
///
/// Its first group is the count so far, and a second is the goal. Without groups, the matching
/// lines are counted. A count that is followed by `%` has a goal of 100.
#[derive(Clone, Debug)]
pub struct ProgressPattern(Regex);

impl FromStr for ProgressPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Regex::new(text).map(Self).map_err(|error| {
            let cause = format!("`{text}` is not a regular expression: {error}");
            Error::new(cause, r"write one such as 'step (\d+)' or 'step (\d+) of (\d+)'")
        })
    }
}

/// One reading, and when it was printed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    time: SystemTime,
    count: f64,
    goal: Option<f64>,
}

/// Finds the readings in one stream.
pub(crate) struct Reader<'a> {
    pattern: &'a ProgressPattern,
    line: Vec<u8>,
    matches: f64,
    pub(crate) readings: Vec<Reading>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(pattern: &'a ProgressPattern) -> Self {
        Self { pattern, line: Vec::new(), matches: 0.0, readings: Vec::new() }
    }

    /// Takes the next bytes. Of the readings that come within some milliseconds, the last is kept.
    pub(crate) fn feed(&mut self, bytes: &[u8], time: SystemTime) {
        for part in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let room = MOST_LINE_BYTES.saturating_sub(self.line.len());
            self.line.extend(part.iter().take(room));
            if part.ends_with(b"\n") || part.ends_with(b"\r") {
                let line = std::mem::take(&mut self.line);
                let Some((count, goal)) = self.read(String::from_utf8_lossy(&line).trim_end())
                else {
                    continue;
                };
                let is_recent = |last: &mut Reading| {
                    time.duration_since(last.time).is_ok_and(|gap| gap.as_millis() < 5)
                };
                let time = self.readings.pop_if(is_recent).map_or(time, |last| last.time);
                self.readings.push(Reading { time, count, goal });
            }
        }
    }

    fn read(&mut self, line: &str) -> Option<(f64, Option<f64>)> {
        let groups = self.pattern.0.captures(line)?;
        let Some(count) = groups.get(1) else {
            self.matches += 1.0;
            return Some((self.matches, None));
        };
        let number = |text: &str| {
            text.trim().trim_end_matches('%').parse().ok().filter(|value: &f64| value.is_finite())
        };
        let is_percent =
            count.as_str().ends_with('%') || line[count.end()..].trim_start().starts_with('%');
        let goal = groups.get(2).and_then(|goal| number(goal.as_str()));
        Some((number(count.as_str())?, goal.or(is_percent.then_some(100.0))))
    }
}

/// Gives each snapshot of a run that began at `start` the last reading before it.
pub(crate) fn annotate(timeline: &mut [Snapshot], start: SystemTime, mut readings: Vec<Reading>) {
    readings.sort_by_key(|reading| reading.time);
    let last = timeline.len().saturating_sub(1);
    for (index, snapshot) in timeline.iter_mut().enumerate() {
        let since = |reading: &Reading| reading.time.duration_since(start).unwrap_or_default();
        let before = readings
            .partition_point(|r| index == last || since(r).as_secs_f64() <= snapshot.seconds.0);
        if let Some(reading) = readings[..before].last() {
            (snapshot.progress, snapshot.goal) = (Some(reading.count), reading.goal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    fn last(pattern: &str, text: &str, chunk: usize) -> Option<(f64, Option<f64>)> {
        let pattern = pattern.parse().unwrap();
        let mut reader = Reader::new(&pattern);
        for (second, bytes) in text.as_bytes().chunks(chunk).enumerate() {
            reader.feed(bytes, SystemTime::UNIX_EPOCH + Duration::from_secs(second as u64));
        }
        reader.readings.last().map(|reading| (reading.count, reading.goal))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(30))]

        #[test]
        fn counts_goals_and_lines_are_read_however_the_bytes_come(chunk in 1..40usize) {
            let text = "step 1 of 80\r\nnoise\nstep 2 of 80\r12.5 % done\nstep 3";
            prop_assert_eq!(last(r"step (\d+)", text, chunk), Some((2.0, None)));
            prop_assert_eq!(last(r"(\d+) of (\d+)$", text, chunk), Some((2.0, Some(80.0))));
            prop_assert_eq!(last(r"^([\d.]+)", text, chunk), Some((12.5, Some(100.0))));
            prop_assert_eq!(last("^step", text, chunk), Some((2.0, None)));
            prop_assert_eq!(last("absent", text, chunk), None);
        }
    }
}
