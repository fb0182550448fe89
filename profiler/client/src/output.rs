//! Appends records to the report of this process image.

use alloc::ffi::CString;
use alloc::vec::Vec;

use ecost_reuse::Histograms;
use ecost_reuse::report::{self, Kind};

use crate::dr::{File, ffi};

/// The report. It is open only while it is written, so the program never finds it among its files.
pub struct Output {
    path: CString,
    pending: Vec<u8>,
    /// After a failed write nothing more is written, so a report with an end has no hole.
    has_failed: bool,
}

impl Output {
    pub fn new(path: CString) -> Self {
        Self { path, pending: Vec::new(), has_failed: false }
    }

    pub fn record(&mut self, kind: Kind, numbers: &[u64]) {
        self.record_with(kind, numbers, &[]);
    }

    pub fn record_with(&mut self, kind: Kind, numbers: &[u64], bytes: &[u8]) {
        report::write(&mut self.pending, kind, numbers, bytes);
        if self.pending.len() > 1 << 16 {
            self.flush();
        }
    }

    /// Adds records that are encoded already.
    pub fn append(&mut self, records: &[u8]) {
        self.pending.extend_from_slice(records);
    }

    /// Adds a record for each id, with the count and the sum of each of its bins.
    pub fn bins(&mut self, kind: Kind, histograms: Histograms) {
        let (mut bins, mut numbers) = (histograms.into_bins().peekable(), Vec::new());
        while let Some(&(id, ..)) = bins.peek() {
            numbers.push(id.into());
            while let Some((_, _, count, sum)) = bins.next_if(|next| next.0 == id) {
                numbers.extend([count, sum]);
            }
            self.record(kind, &numbers);
            numbers.clear();
        }
    }

    pub fn flush(&mut self) {
        if !self.has_failed {
            let file = File::open(&self.path, ffi::FILE_APPEND);
            self.has_failed = !file.is_some_and(|file| file.write_all(&self.pending));
        }
        self.pending.clear();
    }
}
