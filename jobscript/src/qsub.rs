//! The options of Grid Engine's `qsub`.

use ecost_units::{Bytes, Error, Result};

use crate::{Directive, JobScript, dialect};

/// The names that sites give to the resident memory of a slot.
pub const RESIDENT: [&str; 7] =
    ["mem_free", "m_mem_free", "h_rss", "mem", "rmem", "ram_free", "mem_per_core"];
/// The names for its address space, which is larger than what is resident.
pub const VIRTUAL: [&str; 4] = ["h_vmem", "s_vmem", "h_data", "virtual_free"];

/// Whether a job's address space is held to this resource. `virtual_free` only chooses its host.
pub fn limits_address_space(name: &str) -> bool {
    VIRTUAL.contains(&name) && name != "virtual_free"
}

/// The address space that a program on so many `cores` takes beside what is resident: its libraries,
/// and for each core a thread's stack, its arena and a BLAS buffer.
pub fn spare_address_space(cores: u32) -> u64 {
    (256 + 128 * u64::from(cores)) << 20
}

/// What a script asks for of the resource `key`.
pub fn resource<'a>(script: &'a JobScript, key: &str) -> Option<&'a str> {
    dialect::resource(script.directives(), key).map(|(_, value)| value)
}

/// How many words follow the option of this name.
pub(crate) fn values(name: &str) -> usize {
    match name {
        "V" | "clear" | "cwd" | "h" | "hard" | "help" | "notify" | "soft" | "terse" | "verbose"
        | "verify" => 0,
        "binding" | "clears" | "pe" => 2,
        "adds" | "mods" => 3,
        _ => 1,
    }
}

pub(crate) fn flag_length(words: &[String]) -> usize {
    let name = words[0].strip_prefix('-').unwrap_or_default();
    // The first value of `-binding` may be left out.
    let is_short =
        name == "binding" && words.get(1).is_some_and(|it| !["env", "pe", "set"].contains(&&**it));
    1 + values(name) - usize::from(is_short)
}

/// The one option in `words`.
pub(crate) fn flags(words: &[String]) -> Result<Vec<Directive>> {
    let (flag, value) = (&words[0], words[1..].join(" "));
    let refuse = |cause: String, remedy: &str| Err(Error::new(cause, remedy));
    match flag.strip_prefix('-') {
        Some("@") => {
            refuse("ecost does not read a file of options".into(), "put them on `#$` lines")
        }
        Some(name)
            if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') =>
        {
            match () {
                () if words.len() < flag_length(words) => {
                    refuse(format!("{flag} has no value"), "give it one")
                }
                // Grid Engine knows no escapes in a script, and ends a line at `#`.
                () if value.contains(['"', '\'', '\\', '#']) => refuse(
                    format!("the value of {flag} cannot stand on a `#$` line"),
                    "leave out its quotes, backslashes and `#`",
                ),
                () if values(name) == 0 => Ok(vec![Directive::flag(name)]),
                () => Ok(vec![Directive::new(name, value)]),
            }
        }
        _ => refuse(format!("`{flag}` is not an option of qsub"), "see `man qsub`"),
    }
}

/// A size, in which `K`, `M`, `G` and `T` count in powers of 1024, and their lower case in those of 1000.
pub fn size(text: &str) -> Option<Bytes> {
    let text = text.strip_suffix(['B', 'b']).unwrap_or(text);
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = ["", "K", "M", "G", "T"].iter().position(|it| it.eq_ignore_ascii_case(unit))?;
    let base: f64 = if unit.starts_with(char::is_lowercase) { 1000.0 } else { 1024.0 };
    let bytes = number.parse::<f64>().ok()? * base.powi(power as i32);
    (0.0..u64::MAX as f64).contains(&bytes).then(|| Bytes(bytes.round() as u64))
}
