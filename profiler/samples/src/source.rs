//! One of the user's files or folders: its size, and the way in which it is sampled.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ecost_units::{Bytes, Error, Result};

use crate::compression::{Compression, Encoder, bgzf, section, unreadable};
use crate::folder::Folder;
use crate::format::{self, Format, Layout};
use crate::limits::{Limits, MAX_HEADER};
use crate::record_file::RecordFile;
use crate::sequences::Sequences;
use crate::store::Store;
use crate::{Cancelled, indexes, paths, refusal};

/// What a source is opened for. The paths are folders for a decompressed copy.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Size,
    Samples(&'a Path),
    /// Samples of records that are known by number, which rules out seeking.
    NumberedSamples(&'a Path),
}

#[derive(Debug)]
pub(crate) enum Content {
    Records(RecordFile),
    Sequences(Store, Sequences),
    Folder(Folder),
}

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// Its uncompressed size, which is not zero.
    pub(crate) bytes: u64,
    /// Or why it has no samples.
    pub(crate) content: Result<Content>,
    compression: Compression,
}

/// A sample that has been written.
pub(crate) struct Sample {
    pub(crate) bytes: u64,
    /// The numbers of its records.
    pub(crate) chosen: Vec<Range<u64>>,
}

impl Source {
    pub(crate) fn open(path: &Path, purpose: Purpose, limits: Limits) -> Result<Self> {
        let empty = || Error::new("it is empty", "check that it is the right file").in_file(path);
        Some(Self::open_even_empty(path, purpose, limits)?)
            .filter(|it| it.bytes > 0)
            .ok_or_else(empty)
    }

    pub(crate) fn open_even_empty(path: &Path, purpose: Purpose, limits: Limits) -> Result<Self> {
        let found = path.metadata().map_err(|error| Error::io("read", path, &error))?;
        let (bytes, content, compression) = if found.is_dir() {
            let folder = Folder::open(path)?;
            let bytes = folder.bytes();
            (bytes, folder.can_sample().map(|()| Content::Folder(folder)), Compression::None)
        } else if found.is_file() {
            let file = File::open(path).map_err(|error| Error::io("read", path, &error))?;
            let compression = Compression::of(&file).map_err(|error| unreadable(path, &error))?;
            let (bytes, content) = open_file(file, path, compression, purpose, limits)?;
            (bytes, content, compression)
        } else {
            let remedy = "name a file that can be read many times, not a pipe or a device";
            return Err(Error::new("it is not a regular file", remedy).in_file(path));
        };
        let content = content.map_err(|error| error.in_file(path));
        Ok(Self { path: path.to_owned(), bytes, content, compression })
    }

    /// The share of it that samples are drawn from.
    pub(crate) fn coverage(&self) -> f64 {
        let covered = match &self.content {
            Ok(Content::Records(file)) => file.covered(),
            Ok(Content::Sequences(store, _)) if !store.is_whole => store.length,
            _ => self.bytes,
        };
        (covered as f64 / self.bytes as f64).min(1.0)
    }

    /// Whether seeking would reach the parts that were not read.
    pub(crate) fn gains_by_seeking(&self) -> bool {
        matches!(&self.content, Ok(Content::Records(file)) if file.layout.can_seek)
            && matches!(self.compression, Compression::None | Compression::Bgzf)
            && self.coverage() < 1.0
    }

    /// Writes a sample of about `wanted` bytes, or of the `chosen` records, to `target`.
    pub(crate) fn sample(
        &self,
        wanted: u64,
        chosen: Option<&[Range<u64>]>,
        target: &Path,
        cancelled: Cancelled,
    ) -> Result<Sample> {
        let create = || Encoder::create(target, self.compression, cancelled);
        let (output, chosen, format, header) = match self.content.as_ref().map_err(Error::clone)? {
            Content::Folder(folder) => {
                let chosen = chosen.map_or_else(|| folder.choose(wanted), <[_]>::to_vec);
                return Ok(Sample { bytes: folder.copy(&chosen, target, cancelled)?, chosen });
            }
            Content::Sequences(store, sequences) => {
                let mut output = create()?;
                sequences.write(store, wanted, &mut output)?;
                (output, Vec::new(), Format::Fasta, 0)
            }
            Content::Records(file) => {
                let (runs, mut output) = (file.runs(wanted, chosen, cancelled)?, create()?);
                file.write(&runs, &mut output)?;
                let chosen = runs.into_iter().map(|run| run.numbers).collect();
                (output, chosen, file.layout.format, file.layout.header.len())
            }
        };
        let bytes = output.finish()?;
        let sample =
            indexes::Indexed { path: target, compression: self.compression, format, header };
        sample.index_like(&self.path, cancelled)?;
        Ok(Sample { bytes, chosen })
    }
}

/// A file's size and content. The size does not depend on the purpose.
fn open_file(
    file: File,
    path: &Path,
    compression: Compression,
    purpose: Purpose,
    limits: Limits,
) -> Result<(u64, Result<Content>)> {
    let failed = |error: io::Error| unreadable(path, &error);
    let known = match compression {
        Compression::None => Some(file.metadata().map_err(failed)?.len()),
        Compression::Bgzf => {
            Some(bgzf::uncompressed_size(&file, limits.seek_above).map_err(failed)?)
        }
        _ => None,
    };
    let layout = match purpose {
        Purpose::Size => Err(refusal("it is one of several files, which are used as they are")),
        Purpose::Samples(scratch) | Purpose::NumberedSamples(scratch) => {
            read_layout(&file, path, compression).map(|layout| (layout, scratch))
        }
    };
    let (layout, scratch) = match (layout, known) {
        (Ok(found), _) => found,
        (Err(why), Some(bytes)) => return Ok((bytes, Err(why))),
        (Err(why), None) => {
            let read = compression.decompress(&file, limits.read_at_most, &mut io::sink());
            return Ok((read.map_err(failed)?.size, Err(why)));
        }
    };
    let may_seek = layout.can_seek && matches!(purpose, Purpose::Samples(_));
    let (store, bytes) = match known {
        Some(bytes) if may_seek && bytes > limits.seek_above => {
            let store = Store::new(file, path, compression == Compression::Bgzf)?;
            return Ok((bytes, RecordFile::sought(store, layout, bytes).map(Content::Records)));
        }
        Some(bytes) if compression == Compression::None => {
            let (length, is_whole) = (bytes.min(limits.read_at_most), bytes <= limits.read_at_most);
            (Store { length, is_whole, ..Store::new(file, path, false)? }, bytes)
        }
        _ => {
            let unwritable = |error: io::Error| Error::io("write", scratch, &error);
            let mut copy = tempfile::tempfile_in(scratch).map_err(unwritable)?;
            let read = compression.decompress(&file, limits.read_at_most, &mut copy);
            let read = read.map_err(|e| if is_full(&e) { unwritable(e) } else { failed(e) })?;
            let store = Store { is_whole: read.is_whole, ..Store::new(copy, path, false)? };
            (store, known.unwrap_or(read.size))
        }
    };
    Ok((bytes, scan(store, layout, bytes)))
}

fn is_full(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

fn scan(store: Store, layout: Layout, bytes: u64) -> Result<Content> {
    if layout.format == Format::Fasta
        && let Some(sequences) = Sequences::scan(&store, layout.header.len() as u64)?
    {
        return Ok(Content::Sequences(store, sequences));
    }
    RecordFile::scanned(store, layout, bytes).map(Content::Records)
}

/// Reads ever more of the file's start, until that holds the header and some records.
fn read_layout(file: &File, path: &Path, compression: Compression) -> Result<Layout> {
    let failed = |error: io::Error| unreadable(path, &error);
    let input = BufReader::with_capacity(1 << 16, section(file, 0..u64::MAX));
    let mut input = compression.decoder(input).map_err(failed)?;
    let (extension, mut head) = (paths::extension(path), Vec::new());
    while head.len() < 2 * MAX_HEADER {
        let step = head.len().max(4 << 20);
        let read = input.by_ref().take(step as u64).read_to_end(&mut head).map_err(failed)?;
        if let Some(layout) = format::detect(&extension, &head, read < step)? {
            return Ok(layout);
        }
    }
    Err(refusal(format!("its header is over the limit of {}", Bytes(MAX_HEADER as u64))))
}
