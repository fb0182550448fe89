//! Programs that scale with a file: the files that stand for `{input}` at each size.

mod records;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ecost_formats::{Bytes, Error, Result};
use source::Source;

/// The files that stand for `{input}`. The parameter's value is a file's uncompressed size.
///
/// From one file, smaller samples are cut on demand. Several files are used as they are.
#[derive(Debug)]
pub struct Input {
    /// Ascending by size, and never empty.
    sources: Vec<Source>,
    /// The file for each size that is ready.
    ready: BTreeMap<u64, String>,
    /// The true size for each size that was asked for.
    granted: BTreeMap<u64, u64>,
    folder: tempfile::TempDir,
}

impl Input {
    /// The name of the parameter.
    pub const PARAMETER: &str = ecost_formats::Point::INPUT;

    /// Opens the user's files, if there are any, and learns their sizes.
    pub fn open(paths: &[PathBuf]) -> Result<Option<Self>> {
        let mut sources =
            paths.iter().map(|path| Source::open(path)).collect::<Result<Vec<_>>>()?;
        sources.sort_by_key(|source| source.bytes);
        if let Some([a, b]) = sources.windows(2).find(|pair| pair[0].bytes == pair[1].bytes) {
            let cause = format!("it has the same size as {}", a.path.display());
            return Err(Error::new(cause, "list files of different sizes").in_file(&b.path));
        } else if sources.is_empty() {
            return Ok(None);
        }
        let folder = tempfile::Builder::new().prefix("ecost-input-").tempdir();
        let folder = folder.map_err(|e| Error::io("write", &std::env::temp_dir(), &e))?;
        Ok(Some(Self { sources, ready: BTreeMap::new(), granted: BTreeMap::new(), folder }))
    }

    /// The size of the largest file: the one to predict for.
    pub fn full(&self) -> Bytes {
        Bytes(self.largest().bytes)
    }

    /// The sizes of the files, ascending, if the user listed several. No other size can be run.
    pub fn listed(&self) -> Option<Vec<Bytes>> {
        (self.sources.len() > 1).then(|| self.sources.iter().map(|s| Bytes(s.bytes)).collect())
    }

    fn largest(&self) -> &Source {
        self.sources.last().expect("there is a source")
    }

    /// Readies the file nearest to `wanted` bytes, and returns its true size.
    pub(crate) fn prepare(&mut self, wanted: f64) -> Result<u64> {
        let wanted = wanted.max(1.0) as u64;
        if let Some(bytes) = self.granted.get(&wanted) {
            return Ok(*bytes);
        }
        let (bytes, path) = if self.sources.len() > 1 || wanted >= self.largest().bytes {
            let distance = |source: &&Source| (source.bytes as f64 / wanted as f64).ln().abs();
            let nearest = self.sources.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
            let source = nearest.expect("there is a source");
            (source.bytes, self.plain_path(source)?)
        } else {
            let path = self.path_for(wanted, self.largest());
            (self.largest().sample(wanted, &path)?, path)
        };
        self.ready.insert(bytes, path.to_string_lossy().into_owned());
        self.granted.extend([(wanted, bytes), (bytes, bytes)]);
        Ok(bytes)
    }

    /// The path of the file of a size that [`Self::prepare`] returned.
    pub(crate) fn path(&self, bytes: u64) -> Option<&str> {
        self.ready.get(&bytes).map(String::as_str)
    }

    fn path_for(&self, bytes: u64, source: &Source) -> PathBuf {
        self.folder.path().join(format!("input-{bytes}{}", source.suffix()))
    }

    /// A path to `source` that stays one word in a shell command: its own, or else a link's.
    fn plain_path(&self, source: &Source) -> Result<PathBuf> {
        let is_plain = |path: &Path| {
            let bytes = path.as_os_str().as_encoded_bytes();
            !bytes.starts_with(b"-")
                && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte))
        };
        if is_plain(&source.path) {
            return Ok(source.path.clone());
        }
        let link = self.path_for(source.bytes, source);
        if !link.exists() {
            std::path::absolute(&source.path)
                .and_then(|target| std::os::unix::fs::symlink(target, &link))
                .map_err(|error| Error::io("create", &link, &error))?;
        }
        Ok(link)
    }
}
