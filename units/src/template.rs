//! The `{name}` placeholders of commands, paths and input decks.

use std::ops::Range;

/// The text between the braces that `text` starts with. It holds no brace itself.
pub fn leading(text: &[u8]) -> Option<&str> {
    let rest = text.strip_prefix(b"{")?;
    let end = rest.iter().position(|byte| matches!(byte, b'{' | b'}'))?;
    (rest[end] == b'}').then(|| str::from_utf8(&rest[..end]).ok())?
}

/// Each placeholder's place, with its braces, and its name.
pub fn placeholders(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &str)> {
    let braces = text.iter().enumerate().filter(|(_, byte)| **byte == b'{');
    braces.filter_map(|(at, _)| leading(&text[at..]).map(|name| (at..at + name.len() + 2, name)))
}

/// `text` with each placeholder that has a `value` replaced. Other braces stay.
pub fn fill_bytes(text: &[u8], value: impl Fn(&str) -> Option<String>) -> Vec<u8> {
    let (mut filled, mut done) = (Vec::with_capacity(text.len()), 0);
    for (place, name) in placeholders(text) {
        let Some(value) = value(name) else { continue };
        filled.extend_from_slice(&text[done..place.start]);
        filled.extend_from_slice(value.as_bytes());
        done = place.end;
    }
    filled.extend_from_slice(&text[done..]);
    filled
}

/// [`fill_bytes`] for text.
pub fn fill(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    String::from_utf8(fill_bytes(text.as_bytes(), value)).expect("text is cut only at braces")
}
