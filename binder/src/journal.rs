//! The journal: one line of JSON for each thing that a controller has decided or learnt.
//!
//! A line is written before it is acted on, which is enough against the death of a process.
//! Against a power cut, lines are synced in groups, and always before work leaves this host.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use ecost_os::atomic::replace;
use ecost_record::{Departure, Flag, Verdict};
use ecost_units::{Error, Result, stored};
use serde::{Deserialize, Deserializer, Serialize};

use crate::attempt::{AttemptId, Order, Outcome};
use crate::json::json_line;
use crate::stamp::{Form, Stamp};
use crate::work::{Assignment, Endpoint};

const FORMAT: &str = "ecost-journal";
const VERSION: u32 = 1;
const BETWEEN_SYNCS: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
    run: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// A controller has begun.
    Session {
        number: u32,
        at: f64,
    },
    Started(Box<Start>),
    Ended(Box<End>),
    /// An attempt that was given up with its host has been told to stop there.
    Stopped {
        id: AttemptId,
    },
    /// The hash of a file, so that it need not be read again.
    Hashed {
        path: String,
        stamp: Stamp,
    },
    /// A controller has ended in good order, with nothing running.
    Closed,
}

/// The decision to start an attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    pub order: Order,
    pub recipe: String,
    /// The scripts and programs that the command names, as they were.
    #[serde(default, alias = "program", deserialize_with = "one_or_many")]
    pub scripts: BTreeMap<String, Stamp>,
    /// A hash of the modification times of its inputs.
    #[serde(default)]
    pub input_versions: Option<String>,
    #[serde(rename = "seat")]
    pub assignment: Assignment,
    pub sites: Vec<String>,
    pub resource: String,
    #[serde(rename = "backend")]
    pub endpoint: Endpoint,
    pub relies: Vec<AttemptId>,
    pub at: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct End {
    pub id: AttemptId,
    pub outcome: Outcome,
    pub job: Option<String>,
    pub flag: Option<Flag>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
    /// Present if the attempt finished its task.
    pub fingerprint: Option<String>,
    /// What the task read that neither its recipe nor its parents' outputs cover, as it left it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub also_read: BTreeMap<String, Stamp>,
}

impl End {
    /// The end of an attempt that finishes no task.
    pub(crate) fn of(id: AttemptId, outcome: Outcome) -> Self {
        let (job, flag, departure, fingerprint, also_read) = Default::default();
        Self { id, outcome, job, flag, departure, fingerprint, also_read }
    }

    /// When its command ended, in seconds since 1970.
    pub(crate) fn time(&self, start: &Start) -> f64 {
        self.outcome.start.unwrap_or(start.at) + self.outcome.usage.seconds
    }
}

/// Stored journals have a map of scripts, or the one pair of a program and its stamp.
fn one_or_many<'de, D: Deserializer<'de>>(stored: D) -> Result<BTreeMap<String, Stamp>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Scripts {
        Many(BTreeMap<String, Stamp>),
        One(Option<(String, Stamp)>),
    }
    Ok(match Scripts::deserialize(stored)? {
        Scripts::Many(many) => many,
        Scripts::One(one) => one.into_iter().collect(),
    })
}

/// A file or folder that a successful attempt wrote.
pub(crate) struct Made {
    pub by: AttemptId,
    pub stamp: Stamp,
    /// When the attempt ran, from a whole second.
    pub during: RangeInclusive<f64>,
}

/// What a journal says.
#[derive(Default)]
pub(crate) struct Past {
    pub run: String,
    pub session: u32,
    /// When the sessions since the last orderly end began, if there are any.
    pub unfinished_since: Option<f64>,
    pub attempts: BTreeMap<AttemptId, (Start, Option<End>)>,
    /// For each task, the attempt that finished it, unless another was started afterwards.
    pub finished: HashMap<String, AttemptId>,
    pub stamps: HashMap<String, Stamp>,
    /// What the last success that wrote each path left there.
    pub made: BTreeMap<String, Made>,
    stopped: HashSet<AttemptId>,
    /// The length of the whole lines.
    length: u64,
    lines: usize,
}

impl Past {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        match fs::read(path) {
            Ok(bytes) => Self::parse(&bytes).map_err(|error| error.in_file(path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::io("read", path, &error)),
        }
    }

    /// Reads up to the last whole line. Damage before that is an error.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut past = Self::default();
        for (index, line) in whole_lines(bytes).enumerate() {
            let damaged = |error: &dyn std::fmt::Display| {
                let remedy =
                    "cut the file off before this line, or remove it to run every task again";
                Error::new(
                    format!("the journal is damaged at byte {}: {error}", past.length),
                    remedy,
                )
                .at_line(index + 1)
            };
            if index == 0 {
                let header: Header =
                    serde_json::from_slice(line).map_err(|error| damaged(&error))?;
                if header.format != FORMAT {
                    return Err(damaged(&"it is some other file"));
                }
                stored::check_version(header.version, VERSION)?;
                past.run = header.run;
            } else {
                let entry = serde_json::from_slice(line).map_err(|error| damaged(&error))?;
                past.apply(entry);
            }
            past.length += line.len() as u64;
            past.lines += 1;
        }
        Ok(past)
    }

    pub(crate) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Session { number, at } => {
                self.session = number;
                self.unfinished_since.get_or_insert(at);
            }
            Entry::Started(start) => {
                self.finished.remove(&start.order.task);
                self.attempts.insert(start.order.id, (*start, None));
            }
            Entry::Ended(end) => {
                let Some((start, slot)) = self.attempts.get_mut(&end.id) else { return };
                if end.fingerprint.is_some() {
                    self.finished.insert(start.order.task.clone(), end.id);
                    let during = end.outcome.start.unwrap_or(start.at).floor()..=end.time(start);
                    for (path, stamp) in end.outcome.outputs.clone() {
                        if stamp.form != Form::Itemised {
                            self.stamps.insert(path.clone(), stamp.clone());
                        }
                        self.made.insert(path, Made { by: end.id, stamp, during: during.clone() });
                    }
                }
                *slot = Some(*end);
            }
            Entry::Hashed { path, stamp } => drop(self.stamps.insert(path, stamp)),
            Entry::Stopped { id } => drop(self.stopped.insert(id)),
            Entry::Closed => self.unfinished_since = None,
        }
    }

    /// The attempt that finished a task, unless another was started afterwards.
    pub(crate) fn result(&self, task: &str) -> Option<(&Start, &End)> {
        let (start, end) = self.attempts.get(self.finished.get(task)?)?;
        Some((start, end.as_ref()?))
    }

    /// Whether so many lines are out of date that [`compact`] is worth its time.
    pub(crate) fn is_bloated(&self) -> bool {
        self.lines > 1000 + 3 * self.attempts.len() + 2 * self.stamps.len()
    }

    /// The attempts whose end is not known.
    pub(crate) fn open(&self) -> impl Iterator<Item = &Start> {
        self.attempts.values().filter(|(_, end)| end.is_none()).map(|(start, _)| start)
    }

    /// The attempts that were given up with their host, and may still be running there.
    pub(crate) fn abandoned(&self) -> impl Iterator<Item = &Start> {
        let lost =
            |end: &End| end.outcome.verdict == Verdict::Lost && !self.stopped.contains(&end.id);
        self.attempts
            .values()
            .filter(move |(start, end)| {
                start.endpoint.access.transport().is_some() && end.as_ref().is_some_and(lost)
            })
            .map(|(start, _)| start)
    }
}

/// Rewrites a closed journal without these attempts, and without lines that later ones override.
pub(crate) fn compact(path: &Path, forgotten: &HashSet<AttemptId>) -> io::Result<()> {
    let bytes = fs::read(path)?;
    let mut lines: Vec<&[u8]> = whole_lines(&bytes).rev().collect();
    let (mut hashed, mut has_session, mut has_end) = (HashSet::new(), false, false);
    lines.retain(|line| match serde_json::from_slice(line) {
        Ok(Entry::Session { .. }) => !std::mem::replace(&mut has_session, true),
        Ok(Entry::Closed) => !std::mem::replace(&mut has_end, true),
        Ok(Entry::Hashed { path, .. }) => hashed.insert(path),
        Ok(Entry::Started(start)) => !forgotten.contains(&start.order.id),
        Ok(Entry::Ended(end)) => !forgotten.contains(&end.id),
        Ok(Entry::Stopped { id }) => !forgotten.contains(&id),
        // The header.
        Err(_) => true,
    });
    lines.reverse();
    replace(path, |draft| {
        let mut file = File::create(draft)?;
        file.write_all(&lines.concat()).and_then(|()| file.sync_all())
    })?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

fn whole_lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"))
}

/// A journal that is open for writing.
pub(crate) struct Journal {
    file: File,
    length: u64,
    unwritten: Vec<u8>,
    syncer: SyncSender<()>,
}

impl Journal {
    /// Opens the journal that `past` was read from, and cuts off any torn line.
    pub(crate) fn open(path: &Path, past: &Past) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        file.set_len(past.length)?;
        let (syncer, requests) = mpsc::sync_channel(1);
        let copy = file.try_clone()?;
        thread::spawn(move || {
            for () in requests {
                thread::sleep(BETWEEN_SYNCS);
                // A failure shows again in the sync that ends the run.
                let _ = copy.sync_data();
            }
        });
        let mut journal = Self { file, length: past.length, unwritten: Vec::new(), syncer };
        if past.length == 0 {
            journal.unwritten = json_line(&Header {
                format: FORMAT.into(),
                version: VERSION.into(),
                run: past.run.clone(),
            });
            File::open(path.parent().unwrap_or(path))?.sync_all()?;
        }
        Ok(journal)
    }

    pub(crate) fn add(&mut self, entry: &Entry) {
        self.unwritten.extend(json_line(entry));
    }

    /// Writes what was added, all or none. What cannot be written is kept for the next call.
    pub(crate) fn write(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        if let Err(error) = self.file.write_all(&self.unwritten) {
            return self.file.set_len(self.length).and(Err(error));
        }
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        // If the channel is full, a sync is due anyway.
        let _ = self.syncer.try_send(());
        Ok(())
    }

    /// Writes, and waits for the disk.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.write().and_then(|()| self.file.sync_data())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../tests/samples/journal-v1.jsonl");

    #[test]
    fn a_journal_cut_at_any_byte_goes_on_from_its_last_whole_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        for end in 0..=SAMPLE.len() {
            let whole =
                SAMPLE[..end].iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            let past = Past::parse(&SAMPLE[..end]).unwrap();
            assert_eq!(past.length, whole as u64);
            if end % 97 == 0 {
                fs::write(&path, &SAMPLE[..end]).unwrap();
                let mut journal = Journal::open(&path, &past).unwrap();
                journal.add(&Entry::Session { number: 9, at: 0.0 });
                journal.write().unwrap();
                assert_eq!(Past::read(&path).unwrap().session, 9);
            }
        }
        assert_eq!(Past::parse(SAMPLE).unwrap().finished.len(), 2);
    }

    #[test]
    fn an_endpoint_is_stored_in_the_words_that_name_its_work_folder() {
        for text in [
            r#"{"ssh":null,"slurm":null}"#,
            r#"{"ssh":null,"slurm":{"partition":"p","args":["-Aa"]}}"#,
            r#"{"ssh":{"host":"h","config":null,"workdir":null,"shared":true},"slurm":null}"#,
        ] {
            let endpoint: Endpoint = serde_json::from_str(text).unwrap();
            assert_eq!(serde_json::to_string(&endpoint).unwrap(), text);
        }
    }

    #[test]
    fn the_one_program_of_a_stored_attempt_is_among_its_scripts() {
        let program = r#""program":["solve",{"bytes":1,"changed":2,"hash":"3"}],"recipe""#;
        let text = String::from_utf8_lossy(SAMPLE).replacen("\"recipe\"", program, 1);
        let past = Past::parse(text.as_bytes()).unwrap();
        assert_eq!(past.attempts[&AttemptId(1, 1)].0.scripts["solve"].hash, "3");
    }

    #[test]
    fn damage_in_the_middle_and_a_newer_version_are_errors() {
        let text = String::from_utf8_lossy(SAMPLE);
        let line = |text: String| {
            Past::parse(text.as_bytes())
                .err()
                .map(|error| (error.line(), error.remedy().to_owned()))
        };
        assert_eq!(line(text.replacen("\"session\"", "\"sess", 1)).unwrap().0, Some(2));
        assert_eq!(
            line(text.replacen("\"version\":1", "\"version\":2", 1)).unwrap().1,
            "upgrade ecost"
        );
    }
}
