//! One pass over a file's records, after which any of them can be found by offset or by number.

use ecost_units::Result;

use crate::format::Layout;
use crate::records::{Fault, Records};
use crate::store::Store;

/// The bytes between marks, which bounds both the marks' memory and the walk from one.
const SPACING: u64 = 4096;

/// The start of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) offset: u64,
    pub(crate) number: u64,
}

impl Mark {
    fn after(self, length: u64) -> Self {
        Self { offset: self.offset + length, number: self.number + 1 }
    }
}

#[derive(Debug)]
pub(crate) struct Scan {
    /// Ascending, from the first record.
    marks: Vec<Mark>,
    /// Just past the last record that samples may hold.
    pub(crate) end: Mark,
    /// The longest record, and its length.
    pub(crate) longest: (Mark, u64),
}

impl Scan {
    pub(crate) fn new(store: &Store, layout: &Layout) -> Result<Self> {
        let first = Mark { offset: layout.header.len() as u64, number: 0 };
        let mut scan = Self { marks: vec![first], end: first, longest: (first, 0) };
        let input = store.read(first.offset..store.length)?;
        let mut records = Records::new(input, layout, store.is_whole);
        let mut marked = first.offset;
        loop {
            let length = match records.advance() {
                Ok(Some(length)) => length,
                Ok(None) => return Ok(scan),
                Err(fault @ Fault::Malformed(_)) if !layout.format.is_binary() => {
                    return Err(fault.in_store(store).at_line(line_at(store, scan.end.offset)?));
                }
                Err(fault) => return Err(fault.in_store(store)),
            };
            if length > scan.longest.1 {
                scan.longest = (scan.end, length);
            }
            scan.end = scan.end.after(length);
            if scan.end.offset >= marked + SPACING {
                marked = scan.end.offset;
                scan.marks.push(scan.end);
            }
        }
    }

    /// The first record that `is_reached` holds for, or else the end. It must hold for all later.
    pub(crate) fn find(
        &self,
        store: &Store,
        layout: &Layout,
        is_reached: impl Fn(Mark) -> bool,
    ) -> Result<Mark> {
        if !is_reached(self.end) {
            return Ok(self.end);
        }
        let after = self.marks.partition_point(|mark| !is_reached(*mark));
        let mut mark = self.marks[after.saturating_sub(1)];
        let mut records = Records::new(store.read(mark.offset..self.end.offset)?, layout, true);
        while !is_reached(mark)
            && let Some(length) = records.advance().map_err(|fault| fault.in_store(store))?
        {
            mark = mark.after(length);
        }
        Ok(mark)
    }
}

/// The number of the line on which the record at `offset` has its first visible character.
fn line_at(store: &Store, offset: u64) -> Result<usize> {
    let mut line = 1;
    let mut count = |text: &[u8]| line += memchr::memchr_iter(b'\n', text).count();
    store.pieces(store.read(0..offset)?, |piece| {
        count(piece);
        Ok(())
    })?;
    store.pieces(store.read(offset..offset + 256)?, |piece| {
        let blank = piece.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',');
        count(&piece[..blank.count()]);
        Ok(())
    })?;
    Ok(line)
}
