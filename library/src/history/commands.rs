//! The real runs of commands that have no model.

use std::collections::HashMap;

use ecost_binder::Subject;
use ecost_binder::history::Row;
use ecost_predictor::history::{Observation, Reading, Resource, demand};
use ecost_units::{Interval, Point};

use super::Expectation;
use super::runs::{Run, Series, runs};

/// The runs of one workflow or job script, by family.
#[derive(Default)]
pub(crate) struct CommandHistory(HashMap<String, Series>);

impl CommandHistory {
    pub(super) fn of(rows: Vec<Row>) -> Self {
        let mut families: HashMap<_, Series> = HashMap::new();
        for run in runs(rows.into_iter().filter(|row| row.subject.model.is_none())) {
            let Subject { family, member, .. } = run.row.subject.clone();
            families.entry(family).or_default().push(member, run);
        }
        Self(families)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A command that has finished takes what it took. One that has not strays from its `stated`
    /// seconds as its family did, and its memory is known only from its kills.
    pub(crate) fn expect(&self, subject: Subject, stated: Option<Interval>) -> Expectation {
        let family = self.0.get(&subject.family);
        let [own, mut others] = family.map(|runs| runs.recent(&subject.member)).unwrap_or_default();
        let has_finished = own.iter().any(|run| run.is_finished());
        others.retain(|run| run.is_finished() && !has_finished);
        let same = Point::default();
        let repeats = |read: fn(&Run) -> Reading| {
            let observe =
                |run: &&Run| Observation { at: Some(&same), predicted: None, reading: read(run) };
            own.iter().map(observe).collect::<Vec<_>>()
        };
        let mut times = repeats(|run| run.seconds);
        times.extend(others.iter().map(|run| Observation {
            at: None,
            predicted: run.row.subject.base_seconds,
            reading: run.seconds,
        }));
        let time = demand(Resource::Time, others.is_empty().then_some(&same), stated, &times);
        let memory = demand(Resource::Memory, Some(&same), None, &repeats(|run| run.peak_bytes));
        Expectation {
            seconds: time.map(|time| time.interval),
            peak_bytes: memory.map(|memory| memory.interval),
            request_seconds: time.map(|time| time.request),
            request_bytes: memory.map(|memory| memory.request.ceil() as u64),
            killed_seconds: time.and_then(|time| time.killed_at),
            killed_bytes: memory.and_then(|memory| memory.killed_at),
            real_runs: own.iter().filter(|run| run.is_finished() || run.is_killed()).count()
                + others.len(),
            subject,
        }
    }
}

#[cfg(test)]
mod tests {
    use ecost_record::Verdict;

    use super::super::runs::tests::row;
    use super::*;

    fn subject(member: &str, base: f64) -> Subject {
        Subject { member: member.into(), base_seconds: Some(base), ..Subject::default() }
    }

    #[test]
    fn a_command_takes_what_it_took_and_a_new_one_errs_as_its_family_did() {
        let history = CommandHistory::of(vec![
            Row { subject: subject("a", 10.0), ..row(Verdict::Succeeded, 20.0, 9) },
            Row { subject: subject("b", 1.0), ..row(Verdict::Succeeded, 8.0, 9) },
            Row { subject: subject("killed", 1.0), ..row(Verdict::OutOfTime, 600.0, 9) },
        ]);
        let expect = |member, base| {
            history.expect(subject(member, base), Some(Interval::around(base, 0.2, 0.2)))
        };
        let figures = |found: Expectation| {
            (found.seconds.unwrap().estimate.round(), found.peak_bytes.map(|p| p.estimate.round()))
        };
        assert_eq!(figures(expect("a", 10.0)), (20.0, Some(9.0)));
        assert_eq!(figures(expect("new", 100.0)), (400.0, None));
        assert_eq!(expect("killed", 1.0).request_seconds.map(f64::round), Some(1200.0));
    }
}
