//! A job's log of events, read for its runs.
//!
//! An event is `CODE (CLUSTER.PROCESS.000) DATE TIME TEXT`, some lines of detail, and `...`.

use std::collections::BTreeMap;

use ecost_jobscript::{Stated, holds};
use ecost_record::{Coverage, Usage, Verdict};
use jiff::civil::DateTime;

use crate::attempt::{Grant, Outcome};
use crate::batch::submitter::{Logbook, LoggedRun};

/// Memory is sampled, so the peak of a shorter run may have been missed.
const SAMPLED_SECONDS: f64 = 60.0;

const SUBMITTED: u32 = 0;
const EXECUTING: u32 = 1;
const EVICTED: u32 = 4;
const TERMINATED: u32 = 5;
const RESIZED: u32 = 6;
const ABORTED: u32 = 9;
const HELD: u32 = 12;

struct Event<'a> {
    code: u32,
    cluster: u64,
    element: u32,
    time: Option<DateTime>,
    text: &'a str,
}

impl<'a> Event<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let mut words = text.split(' ');
        let (code, id) = (words.next()?.parse().ok()?, words.next()?.strip_prefix('(')?);
        let mut numbers = id.split('.');
        let (cluster, element) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        // The date may lack its year, or be joined to its time.
        let (date, time) = (words.next()?, words.next()?);
        let date = if date.contains('/') {
            format!("2000-{}", date.replace('/', "-"))
        } else {
            date.into()
        };
        let spelt = if date.contains('T') { date } else { format!("{date}T{time}") };
        Some(Self { code, cluster, element, time: spelt.trim_end_matches('Z').parse().ok(), text })
    }

    /// The numbers on the first line that has `label`.
    fn numbers(&self, label: &str) -> Vec<f64> {
        let line = self.text.lines().skip(1).find(|line| line.contains(label)).unwrap_or_default();
        let line = line
            .split_once(") ")
            .filter(|(lead, _)| lead.trim().len() == 2)
            .map_or(line, |it| it.1);
        line.split(|c: char| !c.is_ascii_digit() && c != '.')
            .filter_map(|it| it.parse().ok())
            .collect()
    }

    fn number(&self, label: &str) -> Option<f64> {
        self.numbers(label).first().copied()
    }

    fn seconds_since(&self, time: Option<DateTime>) -> Option<f64> {
        Some(self.time?.duration_since(time?).as_secs_f64().max(0.0))
    }

    /// Its first line of detail.
    fn reason(&self) -> &str {
        self.text.lines().nth(1).unwrap_or_default().trim()
    }
}

/// One element, as far as its events have been read.
#[derive(Default)]
struct Element {
    submitted: Option<DateTime>,
    was_held: bool,
    starts: u32,
    /// The holds for time, each of which has doubled its limit.
    doublings: i32,
    /// The seconds of its earlier runs.
    seconds: f64,
    /// The run that is open, with its start. One that was evicted may yet be held.
    run: Option<(LoggedRun, Option<DateTime>)>,
}

impl Element {
    fn start(&mut self, event: &Event<'_>, stated: &Stated) {
        let host = event
            .text
            .lines()
            .find_map(|line| line.trim().strip_prefix("SlotName: ")?.rsplit('@').next());
        let grant = Grant {
            nodes: 1,
            cores: stated.slots(),
            seconds: stated.time.map(|time| time.0 * 2f64.powi(self.doublings)),
            bytes: event
                .number("\tMemory = ")
                .map(|size| (size as u64).saturating_mul(1 << 20))
                .or(stated.total_memory().map(|it| it.0)),
        };
        let run = LoggedRun {
            id: format!("{}.{}", event.cluster, event.element),
            element: event.element,
            restarts: self.starts,
            after: event.seconds_since(self.submitted).unwrap_or_default(),
            was_held: self.was_held,
            grant,
            outcome: Outcome {
                host: host.map(String::from),
                ..Outcome::of(Verdict::Lost, "HTCondor evicted it")
            },
        };
        (self.run, self.starts) = (Some((run, event.time)), self.starts + 1);
    }

    /// Notes what `event` says of the open run's use.
    fn measure(&mut self, event: &Event<'_>, stated: &Stated) {
        let Some((LoggedRun { outcome: Outcome { usage, .. }, grant, .. }, start)) = &mut self.run
        else {
            return;
        };
        let table = event.numbers("Memory (MB)");
        // A job that asks for no amount is limited by its slot alone.
        if let (&[.., asked, _], Some(_)) = (&table[..], stated.memory) {
            grant.bytes = Some((asked as u64).saturating_mul(1 << 20));
        }
        // The table's figure is rounded up, and alone covers the time since the last update.
        let peaks = [
            event.number("ResidentSetSize of job").map(|size| size * 1024.0),
            table.first().filter(|_| table.len() > 2).map(|size| size * f64::from(1 << 20)),
        ];
        usage.peak_bytes =
            peaks.into_iter().flatten().fold(usage.peak_bytes, |peak, size| peak.max(size as u64));
        let times = event
            .numbers("Run Remote Usage")
            .into_iter()
            .zip([86_400.0, 3600.0, 60.0, 1.0].into_iter().cycle());
        usage.cpu_seconds = usage.cpu_seconds.max(times.map(|(count, unit)| count * unit).sum());
        if let Some(start) = start.take_if(|_| event.code != RESIZED) {
            // The difference of two local times is wrong when the clocks change.
            usage.seconds = event
                .number("TimeExecute (s)")
                .or(event.seconds_since(Some(start)))
                .unwrap_or_default()
                .max(1.0);
        }
    }

    fn end(
        &mut self,
        verdict: Option<(Verdict, &str)>,
        stated: &Stated,
        resumes: bool,
    ) -> Option<LoggedRun> {
        let (mut run, _) = self.run.take()?;
        let own = run.outcome.usage;
        self.seconds += own.seconds;
        let is_whole =
            own.seconds >= SAMPLED_SECONDS && own.peak_bytes > 0 && stated.nodes.is_none();
        run.outcome.usage = Usage {
            seconds: if resumes { self.seconds } else { own.seconds },
            runnable_seconds: own.cpu_seconds.min(own.seconds),
            coverage: if is_whole { Coverage::Whole } else { Coverage::Partial },
            ..own
        };
        if let Some((verdict, reason)) = verdict {
            (run.outcome.verdict, run.outcome.reason) =
                (verdict, (!reason.is_empty()).then(|| reason.into()));
        }
        Some(run)
    }
}

/// The runs in `log`, of a job that has `stated` its request. If it `resumes`, their times add up.
pub(crate) fn read(log: &str, stated: &Stated, resumes: bool) -> Logbook {
    let (mut book, mut elements) = (Logbook::default(), BTreeMap::<u32, Element>::new());
    // A cluster that is made a few jobs at a time has events of its own for its start and its end.
    book.is_growing = log.starts_with("035 (") && !log.contains("\n036 (");
    // An event without its end is still being written.
    for event in
        log.split_inclusive("\n...\n").filter(|it| it.ends_with("\n...\n")).filter_map(Event::of)
    {
        let element = elements.entry(event.element).or_default();
        let status = book.statuses.entry(event.element).or_default();
        if [RESIZED, EVICTED, TERMINATED, ABORTED, HELD].contains(&event.code) {
            element.measure(&event, stated);
        }
        let mut exit_code = None;
        let verdict = match event.code {
            SUBMITTED => {
                element.submitted = event.time;
                continue;
            }
            EXECUTING => None,
            TERMINATED => {
                let signal = event.number("(signal ").map(|signal| 128.0 + signal);
                let code = event.number("(return value ").or(signal).map_or(1, |code| code as u8);
                (*status, exit_code) = (Some(code), Some(code.into()));
                Some(if code == 0 {
                    (Verdict::Succeeded, "")
                } else {
                    (Verdict::Failed, event.reason())
                })
            }
            ABORTED => {
                *status = Some(1);
                Some((Verdict::Cancelled, event.reason()))
            }
            HELD => {
                let code = event.number("\tCode ").unwrap_or_default() as u32;
                let is_over = |(run, _): &(LoggedRun, _)| {
                    run.grant.bytes.is_some_and(|had| run.outcome.usage.peak_bytes > had)
                };
                let limit = holds::exceeded(
                    code,
                    event.reason(),
                    element.run.as_ref().is_some_and(is_over),
                );
                let is_own_limit = holds::FOR_TIME.iter().any(|(own, _)| *own == code);
                element.was_held = true;
                element.doublings += i32::from(is_own_limit && element.run.is_some());
                Some(match () {
                    () if limit.memory => (Verdict::OutOfMemory, event.reason()),
                    () if limit.time => (Verdict::OutOfTime, event.reason()),
                    () => (Verdict::Failed, event.reason()),
                })
            }
            _ => continue,
        };
        let ended = element.end(verdict, stated, resumes);
        book.runs.extend(
            ended.map(|run| LoggedRun { outcome: Outcome { exit_code, ..run.outcome }, ..run }),
        );
        if event.code == EXECUTING {
            element.start(&event, stated);
        }
    }
    book
}

#[cfg(test)]
mod tests {
    use ecost_jobscript::Memory;
    use ecost_units::{Bytes, Seconds};
    use proptest::prelude::*;

    use super::*;

    /// A job that HTCondor 23.9 held for its memory and then for its time, and that then finished.
    const LOG: &str = include_str!("../../../../tests/samples/interop/htcondor-events.txt");

    fn logbook(log: &str) -> Logbook {
        read(
            log,
            &Stated {
                time: Some(Seconds(5.0)),
                memory: Some(Memory::Total(Bytes(100 << 20))),
                ..Stated::default()
            },
            false,
        )
    }

    #[test]
    fn each_start_is_a_run_with_its_own_limits() {
        let Logbook { runs, statuses, .. } = logbook(LOG);
        let figures = |LoggedRun { outcome, grant, after, .. }: &LoggedRun| {
            let (asked, used) = (grant.bytes.unwrap() >> 20, outcome.usage.peak_bytes >> 20);
            (outcome.verdict, *after, outcome.usage.seconds, grant.seconds.unwrap(), asked, used)
        };
        assert_eq!(
            runs.iter().map(figures).collect::<Vec<_>>(),
            [
                (Verdict::OutOfMemory, 1.0, 3.0, 5.0, 100, 205),
                (Verdict::OutOfTime, 5.0, 5.0, 5.0, 256, 0),
                (Verdict::Succeeded, 12.0, 7.0, 10.0, 200, 220),
            ]
        );
        assert_eq!(statuses, [(0, Some(0))].into());
        let killed = LOG.replace(
            "(1) Normal termination (return value 0)",
            "(0) Abnormal termination (signal 9)",
        );
        assert_eq!(logbook(&killed).statuses, [(0, Some(137))].into());
    }

    proptest! {
        #[test]
        fn a_log_that_is_still_written_shows_a_start_of_its_runs(end in 0..LOG.len()) {
            let outcomes = |book: Logbook| Vec::from_iter(book.runs.into_iter().map(|run| run.outcome));
            let part = logbook(&LOG[..end]);
            prop_assert!(part.statuses.values().all(Option::is_none));
            prop_assert!(outcomes(logbook(LOG)).starts_with(&outcomes(part)));
        }
    }
}
