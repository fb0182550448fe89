//! Forgetting old attempts, so that a workflow's state does not grow with every run.

use std::collections::{HashMap, HashSet};
use std::{fs, io};

use crate::attempt::AttemptId;
use crate::journal::{self, Past};
use crate::spool::Place;

/// How many of its latest attempts each task keeps.
const KEPT_ATTEMPTS: usize = 10;
/// An attempt's files and folders that go with it. What it `replaced` may be the user's, and stays.
const OWN: [&str; 15] = [
    "record",
    "log",
    "cancel",
    "before",
    "private",
    "feeds",
    "partial",
    "sh",
    "number",
    "out",
    "stage",
    "gate",
    "guest",
    "ranks",
    "exception",
];

/// Removes the files and the journal's lines of old attempts, and says whether the journal changed.
/// The caller holds the lock. An interrupted run keeps everything.
pub(crate) fn prune(place: &Place, past: &Past) -> io::Result<bool> {
    if past.unfinished_since.is_some() {
        return Ok(false);
    }
    let old = obsolete(past);
    if old.is_empty() && !past.is_bloated() {
        return Ok(false);
    }
    // The files go first: after a crash, the journal still names those that are left.
    let names: HashSet<String> = old.iter().map(AttemptId::to_string).collect();
    let folders = [place.attempts(), place.jobs()];
    for entry in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_old = name.split('.').next().is_some_and(|id| names.contains(id));
        if is_old && name.rsplit('.').next().is_some_and(|kind| OWN.contains(&kind)) {
            // What stays only takes space.
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
    journal::compact(&place.journal(), &old).map(|()| true)
}

/// The attempts that are neither recent, nor the source of a file, nor of a session with work left.
fn obsolete(past: &Past) -> HashSet<AttemptId> {
    let busy: HashSet<u32> =
        past.open().chain(past.abandoned()).map(|start| start.order.id.0).collect();
    let makers = past.made.values().map(|made| &made.by);
    let needed: HashSet<&AttemptId> = makers.chain(past.finished.values()).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let mut old = HashSet::new();
    for (id, (start, _)) in past.attempts.iter().rev() {
        let count = counts.entry(&start.order.task).or_default();
        *count += 1;
        if *count > KEPT_ATTEMPTS && !needed.contains(id) && !busy.contains(&id.0) {
            old.insert(*id);
        }
    }
    old
}

#[cfg(test)]
mod tests {
    use ecost_record::Verdict;

    use super::*;
    use crate::attempt::{Order, Outcome};
    use crate::journal::{End, Entry, Journal, Start};
    use crate::stamp::Stamp;

    /// A run in which the one task writes `output`.
    fn session(number: u32, output: &str) -> [Entry; 4] {
        let id = AttemptId(number, 1);
        let outputs = [(output.to_owned(), Stamp::default())].into();
        let end = End::of(id, Outcome { outputs, ..Outcome::bare(Verdict::Succeeded) });
        [
            Entry::Session { number, at: 0.0 },
            Entry::Started(Box::new(Start {
                order: Order { id, ..Order::default() },
                ..Start::default()
            })),
            Entry::Ended(Box::new(End { fingerprint: Some(String::new()), ..end })),
            Entry::Closed,
        ]
    }

    fn journalled(entries: impl Iterator<Item = Entry>) -> (tempfile::TempDir, Place, Past) {
        let folder = tempfile::tempdir().unwrap();
        let place = Place { root: folder.path().into(), spool: folder.path().into() };
        let mut journal = Journal::open(&place.journal(), &Past::default()).unwrap();
        entries.for_each(|entry| journal.add(&entry));
        journal.write().unwrap();
        let past = Past::read(&place.journal()).unwrap();
        (folder, place, past)
    }

    #[test]
    fn old_attempts_go_but_not_the_source_of_a_file_or_anything_of_the_users() {
        let runs = (1..=15).flat_map(|n| session(n, if n == 2 { "once" } else { "always" }));
        let (_folder, place, past) = journalled(runs);
        let gone = ["attempts/1-1.log", "attempts/1-1.partial/x", "jobs/5-1.0.out"];
        let kept = [
            "attempts/2-1.log",
            "attempts/6-1.log",
            "attempts/1-1.replaced/x",
            "replaced/1/x",
            "edited/1/x",
            "previous/x",
        ];
        for path in gone.iter().chain(&kept).map(|path| place.spool.join(path)) {
            crate::paths::make_parent(&path).and_then(|()| fs::write(path, "")).unwrap();
        }
        assert!(prune(&place, &past).unwrap());
        assert!(!gone.iter().any(|path| place.spool.join(path).exists()));
        assert!(kept.iter().all(|path| place.spool.join(path).exists()));
        let after = Past::read(&place.journal()).unwrap();
        assert!(after.attempts.keys().map(|id| id.0).eq([2].into_iter().chain(6..=15)));
        assert_eq!((after.session, after.unfinished_since), (15, None));
        assert_eq!((&after.finished, &after.stamps), (&past.finished, &past.stamps));
        assert!(!prune(&place, &after).unwrap());
    }

    #[test]
    fn an_interrupted_run_keeps_everything() {
        let (_folder, place, past) = journalled((1..=15).flat_map(|n| session(n, "x")).take(59));
        assert!(!prune(&place, &past).unwrap());
    }

    #[test]
    fn runs_that_start_nothing_leave_only_the_last_hash() {
        let idle = |number: u32| {
            let stamp = Stamp { bytes: number.into(), ..Stamp::default() };
            [
                Entry::Session { number, at: 0.0 },
                Entry::Hashed { path: "x".into(), stamp },
                Entry::Closed,
            ]
        };
        let (_folder, place, past) = journalled((1..=400).flat_map(idle));
        assert!(prune(&place, &past).unwrap());
        assert_eq!(fs::read_to_string(place.journal()).unwrap().lines().count(), 4);
        assert_eq!(Past::read(&place.journal()).unwrap().stamps["x"].bytes, 400);
    }
}
