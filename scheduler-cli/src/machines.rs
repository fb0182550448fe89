//! Finding machine descriptions: this machine's, a built-in one, or a file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ecost_machine as machine;
use ecost_machine::{CacheChange, Machine};
use ecost_model::Model;
use ecost_profiler::machine as present;
use ecost_units::Result;

use crate::{files, output};

/// The name of the present machine.
pub(crate) const THIS: &str = "this";

/// The machines that a command reports on.
#[derive(clap::Args)]
pub(crate) struct MachineArgs {
    /// `this`, a name from `ecost machine --list`, or a machine file; may be repeated
    #[arg(long = "machine", value_name = "NAME|FILE")]
    names: Vec<String>,
    /// Override one cache level, as in L1=32K:8 or L2=1M:full; may be repeated
    #[arg(long = "cache", value_name = "LEVEL=SIZE[:WAYS]")]
    changes: Vec<CacheChange>,
}

impl MachineArgs {
    /// The machines named, or else this one, with their caches changed as asked.
    pub(crate) fn machines(&self, model: &Model) -> Result<Vec<Machine>> {
        if model.code.loops.is_empty() && !self.changes.is_empty() {
            output::warn("--cache has no effect on a model from timings alone");
        }
        self.beside(model.machine.as_ref())
    }

    /// Fails now on a misspelt name or an unreadable file, before a long measurement is spent.
    pub(crate) fn check(&self) -> Result<()> {
        let mut others = self.names.iter().filter(|name| *name != THIS);
        others
            .try_for_each(|name| resolve(name, Path::new(""))?.with_caches(&self.changes).map(drop))
    }

    /// Like [`Self::machines`], for measurements that were taken on `home`.
    pub(crate) fn beside(&self, home: Option<&Machine>) -> Result<Vec<Machine>> {
        let this = [THIS.to_owned()];
        let names = if self.names.is_empty() { &this[..] } else { &self.names };
        let machine = |name: &String| match name.as_str() {
            THIS => this_beside(home),
            _ => resolve(name, Path::new("")),
        };
        names.iter().map(|name| machine(name)?.with_caches(&self.changes)).collect()
    }
}

/// The machine called `name`: `this`, a built-in one, or a file, which is relative to `base`.
pub(crate) fn resolve(name: &str, base: &Path) -> Result<Machine> {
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
pub(crate) fn this_beside(home: Option<&Machine>) -> Result<Machine> {
    match home.filter(|home| home.identity() == present::identity()) {
        Some(home) => {
            Ok(Machine { name: THIS.to_owned(), cores: present::cores(), ..home.clone() })
        }
        None => this(),
    }
}

/// This machine, measured once and then read from the cache.
pub(crate) fn this() -> Result<Machine> {
    cached(|path| files::read_with(path, Machine::from_toml).ok())
}

/// This machine, measured anew.
pub(crate) fn remeasure() -> Result<Machine> {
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
    output::note("measuring this machine, which takes a few seconds");
    let machine = present::measure()?;
    if let Some(Err(error)) = path.map(|path| files::write(&path, machine.to_toml().as_bytes())) {
        output::warn(format_args!("the measurement could not be kept: {error}"));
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
