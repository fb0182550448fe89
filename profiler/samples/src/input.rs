//! The files that stand for a command's placeholders, at each size.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ecost_units::{Bytes, Error, Point, Result};
use tempfile::TempDir;

use crate::source::{Purpose, Source};
use crate::{Limits, Named, in_step, indexes, parallel, paths};

/// A program's input. The parameter's value is its uncompressed size.
///
/// From one file or folder, or from named ones, smaller samples are cut on demand. Several unnamed
/// files are used as they are. Samples are removed when this is dropped.
#[derive(Debug)]
pub struct Input {
    names: Vec<String>,
    /// One for each name; none if the files are used as they are.
    sources: Vec<Source>,
    /// The indexes of sources that are cut in step.
    groups: Vec<Vec<usize>>,
    /// The user's own files for each of their sizes, a path for each name. Never empty.
    own: BTreeMap<u64, Vec<PathBuf>>,
    /// The folder of each sample, by its true size.
    samples: BTreeMap<u64, TempDir>,
    /// The true size for each size that was asked for.
    granted: BTreeMap<u64, u64>,
    folder: TempDir,
}

/// The uncompressed sizes of files and folders added up: what [`Input::full`] gives for one of
/// them, or for named ones.
pub fn size_of(paths: &[PathBuf]) -> Result<Bytes> {
    let sizes = parallel::map(paths, |path| Source::open(path, Purpose::Size, Limits::default()));
    sizes.into_iter().map(|source| Ok(source?.bytes)).sum::<Result<_>>().map(Bytes)
}

/// The same for one file or folder, which may be empty.
pub fn uncompressed_size(path: &Path) -> Result<Bytes> {
    Source::open_even_empty(path, Purpose::Size, Limits::default()).map(|found| Bytes(found.bytes))
}

impl Input {
    /// Opens the user's files, if there are any, and learns their sizes. Samples go in a new
    /// subfolder of `scratch`.
    pub fn open(files: &[Named], scratch: &Path) -> Result<Option<Self>> {
        Self::open_within(files, scratch, Limits::default())
    }

    /// As [`Self::open`], with other limits on what is read.
    pub fn open_within(files: &[Named], scratch: &Path, limits: Limits) -> Result<Option<Self>> {
        if files.is_empty() {
            return Ok(None);
        }
        let names = placeholders(files)?;
        let folder = paths::temporary_folder(scratch, "input-")?;
        let is_listed = names.len() < files.len();
        let purpose = match files.len() {
            _ if is_listed => Purpose::Size,
            1 => Purpose::Samples(scratch),
            _ => Purpose::NumberedSamples(scratch),
        };
        let sources = parallel::map(files, |file| Source::open(&file.path, purpose, limits));
        let sources = sources.into_iter().collect::<Result<Vec<_>>>()?;
        let (own, samples, granted) = Default::default();
        let mut input =
            Self { names, sources: Vec::new(), groups: Vec::new(), own, samples, granted, folder };
        if is_listed {
            sources.chunks(1).try_for_each(|source| input.add_own(source))?;
        } else {
            input.add_own(&sources)?;
            input.sources = sources;
            input.groups = in_step::groups(&mut input.sources)?;
        }
        // A source that proves to be in step with no other need not number its records.
        for group in &input.groups {
            if let [alone] = group[..]
                && input.sources[alone].gains_by_seeking()
            {
                let path = &files[alone].path;
                input.sources[alone] = Source::open(path, Purpose::Samples(scratch), limits)?;
            }
        }
        Ok(Some(input))
    }

    /// The size to predict for: that of the named files together, or of the largest unnamed one.
    pub fn full(&self) -> Bytes {
        Bytes(self.own.keys().next_back().copied().unwrap_or_default())
    }

    /// The sizes of the files, ascending, if the user listed several. No other size can be run.
    pub fn listed(&self) -> Option<Vec<Bytes>> {
        self.sources.is_empty().then(|| self.own.keys().copied().map(Bytes).collect())
    }

    /// The placeholders, without braces, in the order given.
    pub fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    /// Why there are no sizes below the full one, if there are none. It reads nothing.
    pub fn can_sample(&self) -> Result<()> {
        for source in &self.sources {
            source.content.as_ref().map_err(Error::clone)?;
        }
        if self.sources.is_empty() { Ok(()) } else { self.check_folder() }
    }

    /// The share of the input that samples are drawn from, which is also the largest sample's.
    /// It is below 1 where only the start of a large file was read.
    pub fn coverage(&self) -> f64 {
        self.sources.iter().map(Source::coverage).fold(1.0, f64::min)
    }

    /// Readies the input nearest to `wanted` bytes, and returns its true size. `cancelled` is asked
    /// every few megabytes; if it says yes, this fails and leaves nothing behind.
    pub fn prepare(&mut self, wanted: f64, cancelled: &dyn Fn() -> bool) -> Result<u64> {
        let (wanted, full) = (wanted.max(1.0), self.full().0);
        if self.sources.is_empty() || wanted >= full as f64 {
            let distance = |bytes: &u64| (*bytes as f64 / wanted.min(full as f64)).ln().abs();
            let sizes = self.own.keys().copied();
            return Ok(sizes.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(full));
        }
        // A true size that is asked for again after `discard` gives the same sample as before.
        let wanted = wanted as u64;
        let earlier = self.granted.iter().find(|(_, bytes)| **bytes == wanted);
        let wanted = earlier.map_or(wanted, |(asked, _)| *asked);
        if let Some(bytes) = self.granted.get(&wanted).filter(|b| self.samples.contains_key(b)) {
            return Ok(*bytes);
        }
        self.can_sample()?;
        let folder = paths::temporary_folder(self.folder.path(), &format!("{wanted}-"))?;
        let share = (wanted as f64 / full as f64).min(self.coverage());
        let bytes = self.cut(share, folder.path(), cancelled)?.min(full);
        if bytes < full {
            self.samples.entry(bytes).or_insert(folder);
            self.granted.insert(wanted, bytes);
        }
        Ok(bytes)
    }

    /// Each placeholder and its path, which stays one word in a shell, at a size that
    /// [`Self::prepare`] returned. At the full size they are the user's own files. At a size that
    /// is not ready there are none.
    pub fn paths(&self, bytes: u64) -> Vec<(String, String)> {
        let sample = || Some(self.places(&self.sources, self.samples.get(&bytes)?.path()));
        let paths = self.own.get(&bytes).cloned().or_else(sample).unwrap_or_default();
        self.names().into_iter().zip(paths.iter().map(|path| path.display().to_string())).collect()
    }

    fn cut(&self, share: f64, folder: &Path, cancelled: &dyn Fn() -> bool) -> Result<u64> {
        let (places, mut bytes) = (self.places(&self.sources, folder), 0);
        for group in &self.groups {
            let mut chosen = None;
            for at in group {
                let (source, place) = (&self.sources[*at], &places[*at]);
                paths::create_parents(place)?;
                let wanted = (share * source.bytes as f64).round() as u64;
                let sample = source.sample(wanted, chosen.as_deref(), place, cancelled)?;
                bytes += sample.bytes;
                chosen = Some(sample.chosen);
            }
        }
        Ok(bytes)
    }

    /// A plain path in `folder` for each source. They lie side by side unless two have one name.
    fn places(&self, sources: &[Source], folder: &Path) -> Vec<PathBuf> {
        let name = |(source, stem): (&Source, &String)| paths::plain_name(&source.path, stem);
        let names: Vec<_> = sources.iter().zip(&self.names).map(name).collect();
        let are_distinct = names.iter().collect::<BTreeSet<_>>().len() == names.len();
        let place = |(at, name): (usize, &String)| match are_distinct {
            true => folder.join(name),
            false => folder.join(at.to_string()).join(name),
        };
        names.iter().enumerate().map(place).collect()
    }

    /// Offers `sources` together at their own size, through links if their paths are not plain.
    fn add_own(&mut self, sources: &[Source]) -> Result<()> {
        let bytes = sources.iter().map(|source| source.bytes).sum::<u64>();
        if let (Some(other), Some(source)) = (self.own.get(&bytes), sources.first()) {
            let cause = format!("it has the same size as {}", other[0].display());
            return Err(Error::new(cause, NAME_OR_RESIZE).in_file(&source.path));
        }
        let mut places = self.places(sources, &self.folder.path().join(bytes.to_string()));
        for (source, place) in sources.iter().zip(&mut places) {
            if paths::is_plain(&source.path) {
                place.clone_from(&source.path);
                continue;
            }
            self.check_folder()?;
            paths::create_parents(place)?;
            link(&source.path, place)?;
            for index in indexes::beside(&source.path) {
                link(&index.path(&source.path), &index.path(place))?;
            }
        }
        self.own.insert(bytes, places);
        Ok(())
    }

    fn check_folder(&self) -> Result<()> {
        if paths::is_plain(self.folder.path()) {
            return Ok(());
        }
        let remedy = "set TMPDIR to a path of letters, digits and `._-+`";
        Err(Error::new("a shell would misread this path", remedy).in_file(self.folder.path()))
    }
}

const NAME_OR_RESIZE: &str =
    "list files of different sizes, or name files that are read together, as in r1=a_1.fq";

fn placeholders(files: &[Named]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if files.iter().all(|file| file.name.is_none()) {
        return Ok(vec![Point::INPUT.to_owned()]);
    }
    for file in files {
        let cause = match &file.name {
            None => "it has no name, but another input has".to_owned(),
            Some(name) if names.contains(name) => format!("another input is named `{name}` too"),
            Some(name) => {
                names.push(name.clone());
                continue;
            }
        };
        let remedy = "give each its own name, as in --input r1=a_1.fq --input r2=a_2.fq";
        return Err(Error::new(cause, remedy).in_file(&file.path));
    }
    Ok(names)
}

fn link(target: &Path, link: &Path) -> Result<()> {
    std::path::absolute(target)
        .and_then(|target| std::os::unix::fs::symlink(target, link))
        .map_err(|error| Error::io("create", link, &error))
}
