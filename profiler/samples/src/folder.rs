//! A folder whose files are its records.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};
use walkdir::WalkDir;

use crate::limits::MAX_FILES;
use crate::{Cancelled, check, paths, refusal};

#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    /// Each file's path within the folder, and its size as stored, in the order of names.
    files: Vec<(PathBuf, u64)>,
}

impl Folder {
    /// Lists the files. Links are followed, and broken or circular ones left out.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let mut files = Vec::new();
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
            let (entry, found) = match entry.and_then(|e| e.metadata().map(|found| (e, found))) {
                Ok(listed) => listed,
                Err(error) => match error.io_error() {
                    Some(cause) if cause.kind() != io::ErrorKind::NotFound => {
                        return Err(Error::io("read", error.path().unwrap_or(root), cause));
                    }
                    _ => continue,
                },
            };
            if let (true, Ok(within)) = (found.is_file(), entry.path().strip_prefix(root)) {
                files.push((within.to_owned(), found.len()));
            }
            if files.len() > MAX_FILES {
                let cause = format!("it holds more than the limit of {MAX_FILES} files");
                return Err(Error::new(cause, "name one of its subfolders").in_file(root));
            }
        }
        Ok(Self { root: root.to_owned(), files })
    }

    pub(crate) fn count(&self) -> u64 {
        self.files.len() as u64
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.size(&(0..self.count()))
    }

    pub(crate) fn can_sample(&self) -> Result<()> {
        match self.groups().len() {
            0 | 1 => Err(refusal("it holds a single file or pair, so there is no smaller sample")),
            _ => Ok(()),
        }
    }

    fn files(&self, numbers: &Range<u64>) -> &[(PathBuf, u64)] {
        self.files.get(numbers.start as usize..numbers.end as usize).unwrap_or_default()
    }

    fn size(&self, numbers: &Range<u64>) -> u64 {
        self.files(numbers).iter().map(|(_, bytes)| bytes).sum()
    }

    /// The numbers of files that belong together.
    fn groups(&self) -> Vec<Range<u64>> {
        let mut groups: Vec<Range<u64>> = Vec::new();
        for (number, (path, _)) in (0..).zip(&self.files) {
            match groups.last_mut() {
                Some(group) if belongs_to(path, &self.files[group.start as usize].0) => {
                    group.end += 1;
                }
                _ => groups.push(number..number + 1),
            }
        }
        groups
    }

    /// Evenly spread files of about `wanted` bytes: the first, the largest if it is under half of
    /// that, and others in the order of the golden-ratio sequence, any start of which is even.
    pub(crate) fn choose(&self, wanted: u64) -> Vec<Range<u64>> {
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let mut groups: Vec<_> = (0u64..).zip(self.groups()).collect();
        let largest = groups.iter().map(|(at, group)| (self.size(group), *at)).max();
        let largest = largest.filter(|(bytes, _)| *bytes <= wanted / 2).map(|(_, at)| at);
        groups.sort_by_key(|(at, _)| (*at != 0, Some(*at) != largest, at.wrapping_mul(GOLDEN)));
        let (mut chosen, mut taken) = (Vec::new(), 0);
        for (_, group) in groups {
            let bytes = self.size(&group);
            if taken == 0 || taken + bytes / 2 <= wanted {
                taken += bytes;
                chosen.push(group);
            }
            // To fill the last gap would favour small files.
            if taken >= (wanted - wanted / 50).max(1) {
                break;
            }
        }
        chosen.sort_by_key(|group| group.start);
        chosen
    }

    /// Copies the `chosen` files into `target`, and returns their size.
    pub(crate) fn copy(
        &self,
        chosen: &[Range<u64>],
        target: &Path,
        cancelled: Cancelled,
    ) -> Result<u64> {
        const STEP: u64 = 64 << 20;
        let mut bytes = 0;
        for (within, _) in chosen.iter().flat_map(|numbers| self.files(numbers)) {
            let (from, to) = (self.root.join(within), target.join(within));
            let input = File::open(&from).map_err(|error| Error::io("read", &from, &error))?;
            paths::create_parents(&to)?;
            let mut output = paths::create_file(&to)?;
            let mut copied = STEP;
            while copied == STEP {
                check(cancelled)?;
                copied = io::copy(&mut (&input).take(STEP), &mut output)
                    .map_err(|error| Error::io("copy", &from, &error))?;
                bytes += copied;
            }
        }
        Ok(bytes)
    }
}

/// Whether `path` is an index of `first` (`a.bam.bai`), or its mate (`a_R2.fq` of `a_R1.fq`).
fn belongs_to(path: &Path, first: &Path) -> bool {
    let (path, first) = (path.as_os_str().as_encoded_bytes(), first.as_os_str().as_encoded_bytes());
    let shared = path.iter().zip(first).take_while(|(a, b)| a == b).count();
    match (&first[shared..], &path[shared..]) {
        ([], [b'.', ending @ ..]) => ending.iter().all(u8::is_ascii_alphabetic),
        ([b'1', a @ ..], [b'2', b @ ..]) if a == b && matches!(a, [b'.' | b'_', ..]) => {
            first[..shared].ends_with(b"_R") || first[..shared].ends_with(b"_")
        }
        _ => false,
    }
}
