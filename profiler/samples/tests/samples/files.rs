//! Inputs to test with.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use ecost_samples::{Input, Limits, Named};
use ecost_units::Result;
use tempfile::TempDir;

/// Makes every file that allows it be sampled by seeking.
pub(crate) const SEEK: Limits = Limits { seek_above: 0, read_at_most: 1 << 30 };

/// A folder for the user's files, and one for scratch.
pub(crate) struct Site {
    pub(crate) work: TempDir,
    pub(crate) scratch: TempDir,
    pub(crate) limits: Limits,
}

impl Site {
    pub(crate) fn new() -> Self {
        Self::within(Limits::default())
    }

    pub(crate) fn within(limits: Limits) -> Self {
        Self { work: TempDir::new().unwrap(), scratch: TempDir::new().unwrap(), limits }
    }

    /// Writes a file, compressed as its name says.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, compress(name, content.as_ref())).unwrap();
        path
    }

    pub(crate) fn try_open(&self, files: &[Named]) -> Result<Input> {
        Ok(Input::open_within(files, self.scratch.path(), self.limits)?.unwrap())
    }

    pub(crate) fn open(&self, name: &str, content: impl AsRef<[u8]>) -> Input {
        self.try_open(&[self.write(name, content).into()]).unwrap()
    }

    /// Opens files named `r1`, `r2` and so on.
    pub(crate) fn open_named(&self, files: &[(&str, &str)]) -> Input {
        let named = |(at, (name, content)): (usize, &(&str, &str))| Named {
            name: Some(format!("r{}", at + 1)),
            path: self.write(name, content),
        };
        self.try_open(&files.iter().enumerate().map(named).collect::<Vec<_>>()).unwrap()
    }
}

/// Each compression but bgzip is in two members, as `cat a.gz b.gz` makes.
fn compress(name: &str, content: &[u8]) -> Vec<u8> {
    fn filled<W: Write>(mut encoder: W, bytes: &[u8]) -> W {
        encoder.write_all(bytes).unwrap();
        encoder
    }
    let (front, back) = content.split_at(content.len() / 2);
    let twice = |encode: &dyn Fn(&[u8]) -> Vec<u8>| [encode(front), encode(back)].concat();
    match name.rsplit('.').next().unwrap() {
        "gz" => twice(&|bytes| {
            let encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            filled(encoder, bytes).finish().unwrap()
        }),
        "bgz" | "bam" | "bcf" => {
            // Small blocks, which end within records, give a small file many places to seek to.
            let mut encoder = noodles_bgzf::io::Writer::new(Vec::new());
            for block in content.chunks(1000) {
                filled(&mut encoder, block).flush().unwrap();
            }
            encoder.finish().unwrap()
        }
        "zst" => twice(&|bytes| zstd::encode_all(bytes, 1).unwrap()),
        "xz" => twice(&|bytes| {
            let options = lzma_rust2::XzOptions::with_preset(0);
            filled(lzma_rust2::XzWriter::new(Vec::new(), options).unwrap(), bytes).finish().unwrap()
        }),
        "bz2" => twice(&|bytes| {
            let encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            filled(encoder, bytes).finish().unwrap()
        }),
        _ => content.to_vec(),
    }
}

/// Reads a file that must be compressed as its name says; if by gzip, in one member.
pub(crate) fn read(path: &Path) -> Vec<u8> {
    let (file, mut content) = (fs::File::open(path).unwrap(), Vec::new());
    let mut decoder: Box<dyn Read> = match path.extension().unwrap_or_default().to_str().unwrap() {
        "gz" => Box::new(flate2::read::GzDecoder::new(file)),
        "bgz" | "bam" | "bcf" => Box::new(noodles_bgzf::io::Reader::new(file)),
        "zst" => Box::new(zstd::Decoder::new(file).unwrap()),
        "xz" => Box::new(lzma_rust2::XzReader::new(file, true)),
        "bz2" => Box::new(bzip2::read::MultiBzDecoder::new(file)),
        _ => Box::new(file),
    };
    decoder.read_to_end(&mut content).unwrap();
    content
}

/// The true size and the paths of the sample for a share of the input.
pub(crate) fn cut(input: &mut Input, share: f64) -> (u64, Vec<PathBuf>) {
    let bytes = input.prepare(share * input.full().0 as f64, &|| false).unwrap();
    (bytes, input.paths(bytes).into_iter().map(|(_, path)| path.into()).collect())
}

/// The text of each file of that sample, whose size must be the one reported.
pub(crate) fn texts(input: &mut Input, share: f64) -> Vec<String> {
    let (bytes, paths) = cut(input, share);
    let texts: Vec<_> = paths.iter().map(|path| String::from_utf8(read(path)).unwrap()).collect();
    assert_eq!(texts.iter().map(String::len).sum::<usize>() as u64, bytes);
    texts
}

pub(crate) fn text(input: &mut Input, share: f64) -> String {
    texts(input, share).remove(0)
}

pub(crate) fn repeat(count: usize, record: impl Fn(usize) -> String) -> String {
    (0..count).map(record).collect()
}

/// Bases that do not repeat.
pub(crate) fn bases(seed: usize, count: usize) -> String {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let states = std::iter::successors(Some(seed as u64), next).skip(2).take(count);
    states.map(|state| char::from(b"ACGT"[(state >> 62) as usize])).collect()
}

pub(crate) fn wrap(text: &str, width: usize) -> String {
    text.as_bytes()
        .chunks(width)
        .map(|line| str::from_utf8(line).unwrap().to_owned() + "\n")
        .collect()
}

/// Mate 1 or 2 of a read pair. The two differ in length.
pub(crate) fn fastq(pair: usize, mate: usize) -> String {
    let length = 80 + (pair * 7 + mate * 11) % 21;
    format!("@r{pair}/{mate}\n{}\n+\n{}\n", bases(pair, length), "@".repeat(length))
}

#[track_caller]
pub(crate) fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not near {expected}");
}
