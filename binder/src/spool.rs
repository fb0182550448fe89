//! The plain files through which supervisors and controllers meet.
//!
//! Each attempt has a record: lines of JSON, each appended by one write. Whoever creates it, with
//! its first line, owns the attempt, so an order that is sent twice runs once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ecost_os::lock::Owner;
use ecost_os::process;
use ecost_os::signal::{Signal, kill};
use ecost_record::{Usage, Verdict};
use serde::{Deserialize, Serialize};

use crate::attempt::{AttemptId, Checkpointed, Outcome, Report, Variables};
use crate::json::json_line;

/// A workflow's folder and ecost's state for it, as one host sees them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub root: PathBuf,
    pub spool: PathBuf,
}

/// A line of a record.
#[derive(Serialize, Deserialize)]
pub(crate) enum Line {
    Claimed(Owner),
    /// It waits at its barrier, on this host.
    Arrived(String),
    Started(Started),
    Sample(Usage),
    Ended(Outcome),
}

/// Who supervises an attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Started {
    pub pid: i32,
    pub host: String,
    pub start: f64,
    /// The state of the checkpoint, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<String>,
}

/// What a record says so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub owner: Option<Owner>,
    pub arrived: Option<String>,
    pub started: Option<Started>,
    pub sample: Option<Usage>,
    pub outcome: Option<Outcome>,
}

impl Record {
    /// Reads the lines that are whole.
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let mut record = Self::default();
        for line in bytes.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Line::Claimed(owner)) => record.owner = Some(owner),
                Ok(Line::Arrived(host)) => record.arrived = Some(host),
                Ok(Line::Started(started)) => record.started = Some(started),
                Ok(Line::Sample(usage)) => record.sample = Some(usage),
                Ok(Line::Ended(outcome)) => record.outcome = Some(outcome),
                Err(_) => {}
            }
        }
        record
    }

    /// The reports that bring a reader of `earlier` up to date, the end excepted.
    pub(crate) fn news(&self, earlier: &Self) -> impl Iterator<Item = Report> + use<> {
        let started = self.started.clone().filter(|_| earlier.started.is_none());
        let running = started.map(|s| Report::Running { host: s.host, start: s.start });
        let arrived = self.arrived.clone().filter(|_| earlier.arrived.is_none());
        (arrived.map(|host| Report::Arrived { host }).into_iter())
            .chain(running)
            .chain(self.sample.filter(|_| self.sample != earlier.sample).map(Report::Sample))
    }

    /// The outcome, or else the loss of a supervisor, with what it had measured.
    pub(crate) fn into_outcome(self) -> Outcome {
        self.outcome.unwrap_or_else(|| Outcome {
            start: self.started.as_ref().map(|started| started.start),
            checkpoint: Checkpointed {
                resumed: self.started.as_ref().is_some_and(|by| by.checkpoint.is_some()),
                advanced: false,
            },
            host: self.started.map(|started| started.host),
            usage: self.sample.unwrap_or_default(),
            ..Outcome::of(Verdict::Lost, "its supervisor died")
        })
    }
}

impl Place {
    pub(crate) fn attempts(&self) -> PathBuf {
        self.spool.join("attempts")
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.spool.join("journal")
    }

    /// The folder of scripts, job numbers and the batch system's own messages.
    pub(crate) fn jobs(&self) -> PathBuf {
        self.spool.join("jobs")
    }

    /// One of an attempt's files: `record`, `log`, `cancel`, `private` and so on.
    pub(crate) fn file(&self, id: AttemptId, extension: &str) -> PathBuf {
        self.attempts().join(format!("{id}.{extension}"))
    }

    /// The folder that an attempt's command runs in.
    pub(crate) fn folder(&self, id: AttemptId, private: Option<usize>) -> PathBuf {
        let Some(levels) = private else { return self.root.clone() };
        let inner = self.root.strip_prefix(self.top(levels)).unwrap_or(Path::new(""));
        crate::stamp::below(&self.file(id, "private"), inner)
    }

    /// The folder so many levels above the workflow's.
    pub(crate) fn top(&self, levels: usize) -> &Path {
        self.root.ancestors().take(levels + 1).last().unwrap_or(&self.root)
    }

    /// Makes the record with its first line, unless there is one already.
    fn create_record(&self, id: AttemptId, first: &Line) -> io::Result<Option<File>> {
        let mut draft = tempfile::Builder::new().append(true).tempfile_in(self.attempts())?;
        append(draft.as_file_mut(), first)?;
        match draft.persist_noclobber(self.file(id, "record")) {
            Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            made => Ok(Some(made?)),
        }
    }

    /// The record of an attempt that nobody has begun or withdrawn, which is now this process's.
    pub(crate) fn claim(&self, id: AttemptId) -> io::Result<Option<File>> {
        self.create_record(id, &Line::Claimed(Owner::of(std::process::id())))
    }

    pub(crate) fn read(&self, id: AttemptId) -> Record {
        Record::parse(&fs::read(self.file(id, "record")).unwrap_or_default())
    }

    /// The last record of an attempt, unless its supervisor lives.
    ///
    /// One that has not begun is withdrawn, so that an order still on its way does nothing.
    pub(crate) fn settle(&self, id: AttemptId) -> Option<Record> {
        let (withdrawn, file) =
            (Outcome::of(Verdict::Withdrawn, "it never started"), self.file(id, "record"));
        if !file.exists() {
            // On a full disk this fails, but so would the late supervisor's first line.
            let _ = self.create_record(id, &Line::Ended(withdrawn.clone()));
        }
        let record = self.read(id);
        if record.outcome.is_some() {
            return Some(record);
        } else if record.owner.unwrap_or_default().is_alive(&file) {
            return None;
        }
        // It may have written its last line between the reading and its end.
        let record = self.read(id);
        let never_started = record.started.is_none().then_some(withdrawn);
        Some(Record { outcome: record.outcome.or(never_started), ..record })
    }

    /// Lets attempts pass their barrier, or tells pilot jobs to take no more guests. If that fails
    /// they are stopped, and keep no peer waiting.
    pub(crate) fn open_gates(&self, ids: &[AttemptId], variables: &Variables) {
        let write = |draft: &Path| fs::write(draft, json_line(variables));
        let open = |id: &AttemptId| ecost_os::atomic::replace(&self.file(*id, "gate"), write);
        if ids.iter().try_for_each(open).is_err() {
            ids.iter().for_each(|id| self.ask_to_stop(*id));
        }
    }

    /// The variables of an attempt's gate, once that is open.
    pub(crate) fn gate(&self, id: AttemptId) -> Option<Variables> {
        serde_json::from_slice(&fs::read(self.file(id, "gate")).ok()?).ok()
    }

    /// Leaves word for a supervisor on any host that sees this folder.
    pub(crate) fn ask_to_stop(&self, id: AttemptId) {
        // A signal or the batch system carries the same request.
        let _ = File::create(self.file(id, "cancel"));
    }
}

/// Makes a folder that only its owner can enter: commands, variables and logs may hold secrets.
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    match fs::metadata(folder)?.permissions().mode() {
        mode if mode & 0o077 == 0 => Ok(()),
        // A file system without modes, or a folder of a colleague's, stays as it is.
        mode => fs::set_permissions(folder, fs::Permissions::from_mode(mode & !0o077))
            .or_else(|error| if is_refusal(&error) { Ok(()) } else { Err(error) }),
    }
}

fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported)
}

/// Adds a line to a record.
pub(crate) fn append(record: &mut File, line: &Line) -> io::Result<()> {
    // The leading line end closes any fragment that a full disk left.
    record.write_all(&[b"\n".as_slice(), &json_line(line)].concat())
}

/// The variable that every process of an attempt inherits, holding the path of its record.
pub(crate) const MARK: &str = "ECOST_RECORD";

/// The processes on this host that belong to the attempt with this record.
pub(crate) fn marked(record: &Path) -> impl Iterator<Item = i32> {
    let mark = record.to_string_lossy();
    process::all().filter(move |pid| process::variable(*pid, MARK).is_some_and(|own| own == mark))
}

/// Kills what is left of an attempt whose supervisor died.
pub(crate) fn kill_marked(record: &Path) {
    // A process may fork between the look and the signal.
    for _ in 0..100 {
        let marked: Vec<i32> = marked(record).collect();
        if marked.is_empty() {
            return;
        }
        marked.into_iter().for_each(|pid| kill(pid, Signal::KILL));
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_is_claimed_once_and_never_after_it_is_withdrawn() {
        let folder = tempfile::tempdir().unwrap();
        let place = Place { root: folder.path().into(), spool: folder.path().into() };
        fs::create_dir(place.attempts()).unwrap();
        let (first, second) = (AttemptId(1, 1), AttemptId(1, 2));
        let mut record = place.claim(first).unwrap().unwrap();
        append(&mut record, &Line::Started(Started::default())).unwrap();
        assert_eq!(place.settle(first), None);
        let mut dead = serde_json::to_value(Owner::of(1 << 30)).unwrap();
        dead["started"] = 1.into();
        let dead = serde_json::from_value(dead).unwrap();
        append(&mut record, &Line::Claimed(dead)).unwrap();
        assert!(place.claim(first).unwrap().is_none());
        assert_eq!(place.settle(first).unwrap().into_outcome().verdict, Verdict::Lost);
        assert_eq!(place.settle(second).unwrap().into_outcome().verdict, Verdict::Withdrawn);
        assert!(place.claim(second).unwrap().is_none());
    }

    #[test]
    fn no_part_of_an_outcome_passes_for_one() {
        let line = json_line(&Line::Ended(Outcome::bare(Verdict::Succeeded)));
        assert!((0..line.len() - 1).all(|end| Record::parse(&line[..end]).outcome.is_none()));
        assert!(Record::parse(&line).outcome.is_some());
    }
}
