//! Finding machine descriptions: this machine's, a built-in one, or a file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ecost_machine as machine;
use ecost_machine::Machine;
use ecost_profiler::machine as present;
use ecost_units::Result;

use crate::files;

/// The name of the present machine.
pub const THIS: &str = "this";

/// The machine called `name`: `this`, a built-in one, or a file, which is relative to `base`.
pub fn resolve(name: &str, base: &Path) -> Result<Machine> {
    let path = base.join(name);
    match machine::builtin(name) {
        _ if name == THIS => this(),
        Err(_) if path.exists() || name.contains(['/', '.']) => {
            files::read_with(&path, Machine::from_toml)
        }
        builtin => builtin,
    }
}

/// This machine. If measurements were taken on its like, their own description of it serves: the
/// time model was fitted against that one, and nothing needs measuring.
pub fn this_beside(home: Option<&Machine>) -> Result<Machine> {
    match home.filter(|home| home.identity() == present::identity()) {
        Some(home) => {
            Ok(Machine { name: THIS.to_owned(), cores: present::cores(), ..home.clone() })
        }
        None => this(),
    }
}

/// This machine, measured once and then read from the cache.
pub fn this() -> Result<Machine> {
    cached(|path| files::read_with(path, Machine::from_toml).ok())
}

/// This machine, measured anew.
pub fn remeasure() -> Result<Machine> {
    cached(|_| None)
}

fn cached(read: impl Fn(&Path) -> Option<Machine>) -> Result<Machine> {
    let path = cache_path();
    let known = || Some(Machine { cores: present::cores(), ..read(path.as_deref()?)? });
    if let Some(machine) = known() {
        return Ok(machine);
    }
    // Two measurements at once would spoil each other. Where locks fail, both go ahead.
    let lock = path.as_ref().and_then(|path| File::create(path.with_extension("lock")).ok());
    let _held = lock.filter(|lock| lock.lock().is_ok());
    if let Some(machine) = known() {
        return Ok(machine);
    }
    log::info!("measuring this machine, which takes a few seconds");
    let machine = present::measure()?;
    if let Some(Err(error)) = path.map(|path| files::write(&path, machine.to_toml().as_bytes())) {
        log::warn!("the measurement could not be kept: {error}");
    }
    Ok(machine)
}

/// One file for each kind of CPU, because a cluster's nodes share one home folder.
fn cache_path() -> Option<PathBuf> {
    let folder = files::cache_dir()?.join("machines");
    fs::create_dir_all(&folder).ok()?;
    let identity = present::identity();
    let words =
        identity.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    // The number rises with the way of measuring, so that older figures are measured again.
    Some(folder.join(words.collect::<Vec<_>>().join("-") + ".2.toml"))
}
