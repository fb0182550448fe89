//! The check behind the fuzz target for this crate's private parsers.

use crate::format::{self, Frame, Framer};

/// A file's extension on the first line, and then its content. Unlike `records`, it opens no file.
pub fn record_formats(data: &[u8]) {
    let Some(end) = memchr::memchr(b'\n', data) else { return };
    let (extension, content) = (String::from_utf8_lossy(&data[..end]), &data[end + 1..]);
    let _ = format::detect(&extension, content, false);
    let Ok(Some(layout)) = format::detect(&extension, content, true) else { return };
    assert!(layout.mean_record.is_finite() && layout.mean_record > 0.0);
    assert!(layout.count.is_some() || *layout.header_for(7) == layout.header);
    let mut rest = content.strip_prefix(&layout.header[..]).unwrap();
    let mut framer = Framer::new(layout.format, layout.has_mates);
    // After a seek, the search for a record starts anywhere.
    framer.confirm(&rest[rest.len() / 2..], false);
    while let Frame::Record(length) = framer.frame(rest, true) {
        assert!(length > 0);
        rest = &rest[length..];
    }
}
