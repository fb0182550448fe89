//! The `{name}` placeholders of commands, paths and input decks.

use std::ops::Range;

/// The text between the braces that `text` starts with. It holds no brace itself.
pub fn leading(text: &[u8]) -> Option<&str> {
    let rest = text.strip_prefix(b"{")?;
    let end = rest.iter().position(|byte| matches!(byte, b'{' | b'}'))?;
    (rest[end] == b'}').then(|| str::from_utf8(&rest[..end]).ok())?
}

/// Each placeholder's place, with its braces, and its name. `${name}` is none: it is a variable of
/// the shell or of the program.
pub fn placeholders(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &str)> {
    let braces = (0..text.len()).filter(|&at| text[at] == b'{' && !text[..at].ends_with(b"$"));
    braces.filter_map(|at| leading(&text[at..]).map(|name| (at..at + name.len() + 2, name)))
}

/// Whether `text` has a placeholder for `name`.
pub fn mentions(text: &[u8], name: &str) -> bool {
    placeholders(text).any(|(_, found)| found == name)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_no_placeholder() {
        let filled = fill("{n} ${n} $n ${a{n}} $x{n}", |name| (name == "n").then(|| "40".into()));
        assert_eq!(filled, "40 ${n} $n ${a40} $x40");
        assert!(mentions(b"n={n}", "n") && !mentions(b"n=${n}", "n"));
    }
}
