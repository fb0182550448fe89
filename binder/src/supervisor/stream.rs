//! Streams: the producer writes an ordinary file, and each consumer reads its own named pipe.
//!
//! The file is the buffer, so no consumer holds up the producer or another consumer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use ecost_record::Verdict;
use sha2::{Digest, Sha256};

use crate::attempt::{Feed, Outcome};
use crate::os;
use crate::spool::Record;
use crate::stamp::hex;
use crate::transport::files::Store;

const USE_INPUTS: &str = "list the file under `inputs`, not `streams`";

/// What a growing file offers next.
#[allow(clippy::large_enum_variant, reason = "a reader holds one of these")]
pub(crate) enum Next {
    Bytes(Vec<u8>),
    /// Nothing yet, and the caller has waited a little.
    Idle,
    /// All is read, or the producer failed. A file that was whole from the start has no outcome.
    End(Option<Outcome>),
}

/// Follows a file while an attempt writes it.
pub(crate) struct Tail {
    feed: Feed,
    pub offset: u64,
    record: Record,
    pause: Duration,
}

impl Tail {
    const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

    pub(crate) fn new(feed: Feed) -> Self {
        Self { feed, offset: 0, record: Record::default(), pause: Self::SHORTEST_PAUSE }
    }

    pub(crate) fn next(&mut self, store: &mut Store) -> io::Result<Next> {
        let whole = self.feed.record.is_none() || self.record.outcome.is_some();
        if self.record.outcome.as_ref().is_some_and(|outcome| !outcome.succeeded()) {
            return Ok(Next::End(self.record.outcome.clone()));
        }
        // Before the producer has started, the file may be that of an earlier run.
        if whole || self.record.started.is_some() {
            let mut bytes = store.read(&self.feed.growing, self.offset)?;
            if whole && bytes.is_none() {
                bytes = store.read(&self.feed.published, self.offset)?;
            }
            match bytes {
                Some(bytes) if !bytes.is_empty() => {
                    self.offset += bytes.len() as u64;
                    self.pause = Self::SHORTEST_PAUSE;
                    return Ok(Next::Bytes(bytes));
                }
                None if whole => return Err(io::ErrorKind::NotFound.into()),
                _ if whole => return Ok(Next::End(self.record.outcome.clone())),
                _ => {}
            }
        }
        thread::sleep(self.pause);
        self.pause = (self.pause * 5 / 4).min(Duration::from_millis(20));
        if let Some(record) = &self.feed.record {
            let latest = Record::parse(&store.read_all(record)?);
            if self.record.started.is_some() && latest.started.is_none() {
                return Err(io::Error::other("its producer's folder was removed"));
            }
            self.record = latest;
        }
        Ok(Next::Idle)
    }
}

/// The pipes of one consumer.
#[derive(Clone, Default)]
pub(super) struct Streams(Arc<Shared>);

#[derive(Default)]
struct Shared {
    fault: OnceLock<(Verdict, String)>,
    /// The device, inode and stream of each pipe.
    pipes: Mutex<Vec<(u64, u64, String)>>,
}

impl Streams {
    pub(super) fn open(folder: &Path, feeds: &[Feed]) -> io::Result<Self> {
        let streams = Self::default();
        for feed in feeds {
            streams.renew(&folder.join(&feed.path), feed)?;
            streams.listen(folder.join(&feed.path), feed.clone());
        }
        Ok(streams)
    }

    /// Starts the command, and returns its process id.
    pub(super) fn spawn(&self, mut command: Command) -> io::Result<i32> {
        #[cfg(target_os = "linux")]
        if !self.pipes().is_empty() {
            let streams = self.clone();
            return super::seek::spawn(command, move |file| streams.sought(file));
        }
        Ok(command.spawn()?.id() as i32)
    }

    /// Why the consumer must be stopped, if it must.
    pub(super) fn fault(&self) -> Option<(Verdict, String)> {
        self.0.fault.get().cloned()
    }

    fn pipes(&self) -> std::sync::MutexGuard<'_, Vec<(u64, u64, String)>> {
        self.0.pipes.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn fail(&self, verdict: Verdict, reason: String) {
        self.0.fault.get_or_init(|| (verdict, reason));
        ecost_os::signal::wake();
    }

    #[cfg(target_os = "linux")]
    fn sought(&self, file: &fs::Metadata) {
        use std::os::unix::fs::FileTypeExt;
        let pipes = self.pipes();
        let ours = pipes.iter().rfind(|pipe| (pipe.0, pipe.1) == (file.dev(), file.ino()));
        if let Some((_, _, path)) = ours.filter(|_| file.file_type().is_fifo()) {
            let reason =
                format!("it seeks in the stream `{path}`, which can only be read in order");
            self.fail(Verdict::Failed, format!("{reason}; {USE_INPUTS}"));
        }
    }

    /// Puts a new pipe at `path`.
    fn renew(&self, path: &Path, feed: &Feed) -> io::Result<()> {
        let mut pipes = self.pipes();
        ecost_os::atomic::replace(path, |draft| {
            os::make_fifo(draft)?;
            fs::metadata(draft).map(|made| pipes.push((made.dev(), made.ino(), feed.path.clone())))
        })
    }

    /// Gives each opening of `path` the whole stream, as a file would.
    fn listen(&self, path: PathBuf, feed: Feed) {
        let streams = self.clone();
        thread::spawn(move || {
            let Ok(mut pipe) = File::options().write(true).open(&path) else { return };
            os::widen_pipe(&pipe);
            let renewed = streams.renew(&path, &feed).map(|()| streams.listen(path, feed.clone()));
            let name = feed.path.clone();
            let fault = renewed.and_then(|()| pump(feed, &mut pipe)).unwrap_or_else(|error| {
                Some((Verdict::Failed, format!("cannot follow the stream `{name}`: {error}")))
            });
            if let Some((verdict, reason)) = fault {
                // Closing the pipe would tell the consumer that the file is complete.
                std::mem::forget(pipe);
                streams.fail(verdict, reason);
            }
        });
    }
}

/// Copies a stream into a pipe, and says what was wrong with it, if anything.
fn pump(feed: Feed, pipe: &mut File) -> io::Result<Option<(Verdict, String)>> {
    let path = feed.path.clone();
    let (mut tail, mut store, mut sent) = (Tail::new(feed), Store::local(), Sha256::new());
    let outcome = loop {
        match tail.next(&mut store)? {
            Next::Bytes(bytes) => match pipe.write_all(&bytes) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(None),
                written => written.map(|()| sent.update(&bytes))?,
            },
            Next::Idle => {}
            Next::End(None) => return Ok(None),
            Next::End(Some(outcome)) => break outcome,
        }
    };
    Ok(match outcome.outputs.get(&path) {
        None => Some((Verdict::Withdrawn, format!("the producer of the stream `{path}` failed"))),
        Some(stamp) if stamp.hash == hex(sent) => None,
        Some(_) => {
            let reason = format!("the producer of `{path}` seeks back and rewrites it");
            Some((Verdict::Failed, format!("{reason}, so it cannot be streamed; {USE_INPUTS}")))
        }
    })
}
