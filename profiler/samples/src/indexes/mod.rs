//! Gives a sample the indexes that its source has.

mod intervals;

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};
use noodles_bgzf::gzi;
use noodles_csi::BinningIndex;
use noodles_csi::binning_index::index::Header;
use noodles_fasta::fai;

use crate::compression::{Compression, bgzf};
use crate::format::Format;
use crate::{Cancelled, check, paths};

/// An index file, by how its name comes from that of its data.
#[derive(Clone, Copy)]
pub(crate) struct Index {
    extension: &'static str,
    /// As in `a.bai`, rather than `a.bam.bai`.
    replaces: bool,
}

impl Index {
    pub(crate) fn path(self, data: &Path) -> PathBuf {
        if self.replaces {
            return data.with_extension(self.extension);
        }
        let mut name = data.as_os_str().to_owned();
        name.push(format!(".{}", self.extension));
        name.into()
    }
}

/// The indexes that lie beside `data`.
pub(crate) fn beside(data: &Path) -> impl Iterator<Item = Index> {
    let added = ["bai", "csi", "tbi", "fai", "gzi"].map(|extension| (extension, false));
    let replaced = (paths::extension(data) == "bam").then_some(("bai", true));
    let all = added.into_iter().chain(replaced);
    all.map(|(extension, replaces)| Index { extension, replaces })
        .filter(|index| index.path(data).is_file())
}

/// A sample to index.
pub(crate) struct Indexed<'a> {
    pub(crate) path: &'a Path,
    pub(crate) compression: Compression,
    pub(crate) format: Format,
    /// The length of its header.
    pub(crate) header: usize,
}

impl Indexed<'_> {
    pub(crate) fn index_like(&self, source: &Path, cancelled: Cancelled) -> Result<()> {
        for index in beside(source) {
            check(cancelled)?;
            let (model, path) = (index.path(source), index.path(self.path));
            let bytes = self.build(index.extension, &model).map_err(|error| {
                let cause = format!("cannot make an index like it for a sample: {error}");
                Error::new(cause, "index the file again, or move this index away").in_file(&model)
            })?;
            if !bytes.is_empty() {
                let written = paths::create_file(&path)?.write_all(&bytes);
                written.map_err(|error| Error::io("write", &path, &error))?;
            }
        }
        Ok(())
    }

    /// An index of the same kind as `model`; nothing if that kind does not go with the format.
    fn build(&self, extension: &str, model: &Path) -> io::Result<Vec<u8>> {
        let (is_bgzf, mut bytes) = (self.compression == Compression::Bgzf, Vec::new());
        match (extension, self.format) {
            ("fai", Format::Fasta) => fai::io::Writer::new(&mut bytes).write_index(&self.fai()?)?,
            _ if !is_bgzf => {}
            ("gzi", _) => gzi::io::Writer::new(&mut bytes).write_index(&self.gzi()?)?,
            ("bai", Format::Bam { .. }) => {
                let index = self.intervals(intervals::LINEAR_DEPTH, None)?;
                noodles_bam::bai::io::Writer::new(&mut bytes).write_index(&index)?;
            }
            ("tbi", Format::Lines | Format::Delimited { .. }) => {
                let columns = columns_of(&noodles_tabix::fs::read(model)?)?;
                let index = self.intervals(intervals::LINEAR_DEPTH, Some(columns))?;
                noodles_tabix::io::Writer::new(&mut bytes).write_index(&index)?;
            }
            ("csi", format) if format != Format::Sam => {
                let columns = match format.is_binary() {
                    true => None,
                    false => Some(columns_of(&noodles_csi::fs::read(model)?)?),
                };
                let index = intervals::to_csi(&self.intervals(intervals::CSI_DEPTH, columns)?);
                noodles_csi::io::Writer::new(&mut bytes).write_index(&index)?;
            }
            _ => {}
        }
        Ok(bytes)
    }

    fn fai(&self) -> io::Result<fai::Index> {
        let input = self.compression.decoder(BufReader::new(File::open(self.path)?))?;
        let mut indexer = noodles_fasta::io::Indexer::new(BufReader::with_capacity(1 << 16, input));
        let records = std::iter::from_fn(|| indexer.index_record().transpose());
        Ok(records.collect::<Result<Vec<_>, _>>()?.into())
    }

    fn gzi(&self) -> io::Result<gzi::Index> {
        let (file, mut entries, mut offset) = (File::open(self.path)?, Vec::new(), 0);
        for block in bgzf::blocks(&file, file.metadata()?.len()) {
            let block = block?;
            if block.start > 0 && block.uncompressed > 0 {
                entries.push((block.start, offset));
            }
            offset += block.uncompressed;
        }
        Ok(entries.into())
    }
}

/// Which columns of text an index covers.
fn columns_of(index: &impl BinningIndex) -> io::Result<Header> {
    let unstated = || io::Error::other("it does not say which columns it covers");
    index.header().cloned().ok_or_else(unstated)
}
