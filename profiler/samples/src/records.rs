//! Reads through a stream of records, and gives their lengths.

use std::io::{self, Read};

use ecost_units::{Bytes, Error};

use crate::format::{Frame, Framer, Layout};
use crate::limits::MAX_RECORD;
use crate::refusal;
use crate::store::Store;

/// How far a record's start is sought after a seek.
const MAX_SEARCH: u64 = 16 << 20;

pub(crate) enum Fault {
    Io(io::Error),
    Malformed(&'static str),
    TooLong,
}

impl Fault {
    pub(crate) fn in_store(self, store: &Store) -> Error {
        let cause = match self {
            Self::Io(error) => return store.failed(&error),
            Self::Malformed(cause) => cause.to_owned(),
            Self::TooLong => format!("a record is over the limit of {}", Bytes(MAX_RECORD as u64)),
        };
        refusal(cause).in_file(&store.path)
    }
}

pub(crate) struct Records<'a> {
    input: Box<dyn Read + 'a>,
    /// Whether the input ends where a record does. If not, what is left over is dropped.
    ends_whole: bool,
    is_drained: bool,
    is_binary: bool,
    framer: Framer,
    buffer: Vec<u8>,
    /// Where the next record starts in `buffer`.
    start: usize,
    /// Where it starts in the input.
    pub(crate) offset: u64,
}

impl<'a> Records<'a> {
    pub(crate) fn new(input: Box<dyn Read + 'a>, layout: &Layout, ends_whole: bool) -> Self {
        Self {
            input,
            ends_whole,
            is_drained: false,
            is_binary: layout.format.is_binary(),
            framer: Framer::new(layout.format, layout.has_mates),
            buffer: Vec::new(),
            start: 0,
            offset: 0,
        }
    }

    /// Passes one record, and returns its length.
    pub(crate) fn advance(&mut self) -> Result<Option<u64>, Fault> {
        match self.decide(Framer::frame)? {
            Frame::Record(length) => Ok(Some(self.consume(length))),
            Frame::Malformed(cause) => Err(Fault::Malformed(cause)),
            Frame::Incomplete if self.ends_whole => {
                Err(Fault::Malformed("the last record is cut short"))
            }
            Frame::Incomplete | Frame::End => Ok(None),
        }
    }

    /// Moves from anywhere to the start of a record, and says whether there is one. The first two
    /// that are found are passed over: one may be only a tail, and the next that record's mate.
    pub(crate) fn synchronize(&mut self) -> Result<bool, Fault> {
        while self.offset < MAX_SEARCH {
            if let Frame::Record(length) = self.decide(Framer::confirm)? {
                self.consume(length);
                return Ok(self.advance()?.is_some());
            }
            let rest = &self.buffer[self.start..];
            let step = match memchr::memchr(b'\n', rest) {
                _ if rest.is_empty() => break,
                _ if self.is_binary => 1,
                Some(at) => at + 1,
                None => rest.len(),
            };
            self.consume(step);
        }
        Ok(false)
    }

    /// Reads until `judge` can tell what comes next, or the input ends.
    fn decide(
        &mut self,
        judge: impl Fn(&mut Framer, &[u8], bool) -> Frame,
    ) -> Result<Frame, Fault> {
        loop {
            let is_last = self.is_drained && self.ends_whole;
            let frame = judge(&mut self.framer, &self.buffer[self.start..], is_last);
            if frame != Frame::Incomplete || self.is_drained {
                return Ok(frame);
            }
            self.refill()?;
        }
    }

    fn consume(&mut self, length: usize) -> u64 {
        self.start += length;
        self.offset += length as u64;
        length as u64
    }

    /// Reads little at first, for short runs, and doubles a long record, to frame it in linear time.
    fn refill(&mut self) -> Result<(), Fault> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let held = self.buffer.len();
        if held >= MAX_RECORD {
            return Err(Fault::TooLong);
        }
        let step = held.max(self.offset.clamp(1 << 13, 1 << 18) as usize).min(MAX_RECORD - held);
        self.buffer.reserve_exact(step);
        let read = self.input.by_ref().take(step as u64).read_to_end(&mut self.buffer);
        self.is_drained = read.map_err(Fault::Io)? < step;
        Ok(())
    }
}
