//! The models and machines on offer. Requests look names up here, and never become paths.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ecost::files;
use ecost_machine as machine;
use ecost_machine::Machine;
use ecost_model::Model;
use ecost_units::stored::{self, Stored};
use ecost_units::{Bytes, Error, Result, text};

/// The name of the machine that a model's runs were timed on.
pub(crate) const MEASURED: &str = "measured";
/// A larger file is no model, and is left unread.
const MOST_BYTES: u64 = 64 << 20;

pub(crate) struct Catalog {
    pub(crate) models: BTreeMap<String, Arc<Model>>,
    pub(crate) machines: BTreeMap<String, Arc<Machine>>,
}

impl Catalog {
    /// The model called `name`, which may also be its file's name.
    pub(crate) fn model(&self, name: &str) -> Result<&Arc<Model>> {
        let found = self.models.get(name).or_else(|| self.models.get(short_name(name)));
        found.ok_or_else(|| text::unknown("model", name, self.models.keys().map(String::as_str)))
    }

    /// The machine called `name`, which may also be its file's name.
    pub(crate) fn machine(&self, name: &str) -> Result<&Machine> {
        let names = [name, short_name(name), &name.to_ascii_lowercase()];
        let found = names.into_iter().find_map(|name| self.machines.get(name));
        let known = self.machines.keys().map(String::as_str).chain([MEASURED]);
        found.map(|machine| &**machine).ok_or_else(|| text::unknown("machine", name, known))
    }

    /// The machine called `name`, or else the one that `model` was timed on.
    pub(crate) fn machine_for<'a>(
        &'a self,
        name: Option<&str>,
        model: &'a Model,
    ) -> Result<&'a Machine> {
        match (name.filter(|name| *name != MEASURED), &model.machine) {
            (Some(name), _) => self.machine(name),
            (None, Some(home)) => Ok(home),
            // Timings from an unknown machine give the same time on every one.
            (None, None) if model.code.loops.is_empty() => self.machine("epyc-7763"),
            (None, None) => Err(Error::new(
                "the model does not say which machine it was measured on",
                "name one from /v1/machines",
            )),
        }
    }
}

fn short_name(file: &str) -> &str {
    let mut endings = [".model.json", ".json", ".toml"].into_iter();
    endings.find_map(|ending| file.strip_suffix(ending)).unwrap_or(file)
}

/// The served folder, and what each of its files held when it last changed.
pub(crate) struct Folder {
    root: PathBuf,
    files: BTreeMap<String, (Stamp, Content)>,
}

type Stamp = (Option<SystemTime>, u64);

enum Content {
    Model(Arc<Model>),
    Machine(Arc<Machine>),
    Other,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let failed = |error| Error::io("list", path, &error);
        let mut folder =
            Self { root: path.canonicalize().map_err(failed)?, files: BTreeMap::new() };
        folder.refresh().map_err(failed)?;
        Ok(folder)
    }

    /// Reads the files that changed, and says whether there were any. One that cannot be read is
    /// reported once and left out.
    pub(crate) fn refresh(&mut self) -> std::io::Result<bool> {
        let listing = fs::read_dir(&self.root)?;
        let (mut before, mut changed) = (std::mem::take(&mut self.files), false);
        for entry in listing.flatten() {
            let Some(name) = entry.file_name().into_string().ok().filter(|n| short_name(n) != n)
            else {
                continue;
            };
            let Ok(found) = fs::metadata(entry.path()).or_else(|_| entry.metadata()) else {
                continue;
            };
            let stamp = (found.modified().ok(), found.len());
            let known = before.remove(&name).filter(|(known, _)| *known == stamp);
            changed |= known.is_none();
            let left_out = |error: Error| {
                log::warn!("{} is not served: {}", name.escape_debug(), error.cause());
                Content::Other
            };
            let file =
                known.unwrap_or_else(|| (stamp, self.read(&name, &found).unwrap_or_else(left_out)));
            self.files.insert(name, file);
        }
        Ok(changed || !before.is_empty())
    }

    fn read(&self, name: &str, found: &fs::Metadata) -> Result<Content> {
        let path = self.root.join(name);
        let path = path.canonicalize().map_err(|error| Error::io("read", &path, &error))?;
        if !path.starts_with(&self.root) {
            return Err(Error::new("it is a link that leaves the folder", "copy the file"));
        }
        if !found.is_file() || found.len() > MOST_BYTES {
            let cause = format!("it is not a plain file of at most {}", Bytes(MOST_BYTES));
            return Err(Error::new(cause, "move it away"));
        }
        files::read_with(&path, |text| match name.ends_with(".toml") {
            true if text.contains("clock_ghz") => {
                let name = short_name(name).to_owned();
                Ok(Content::Machine(Arc::new(Machine { name, ..Machine::from_toml(text)? })))
            }
            false if stored::format_of(text)?.as_deref() == Some(Model::FORMAT) => {
                let mut model = files::parse_model(text)?;
                let each = model.by_name.iter_mut().map(|model| &mut model.machine);
                for home in each.chain([&mut model.machine]).flatten() {
                    home.cpu = Some(home.identity().to_owned());
                    home.name = MEASURED.to_owned();
                }
                Ok(Content::Model(Arc::new(model)))
            }
            _ => Ok(Content::Other),
        })
    }

    /// The built-in machines and the folder's files. Files whose short names clash keep their own.
    pub(crate) fn catalog(&self) -> Catalog {
        let builtin = machine::builtin_names().filter_map(|name| machine::builtin(name).ok());
        let mut machines: BTreeMap<_, _> = builtin.map(|m| (m.name.clone(), Arc::new(m))).collect();
        let mut models = BTreeMap::new();
        for (file, (_, content)) in &self.files {
            let name = short_name(file);
            match content {
                Content::Model(model) => {
                    let name = if models.contains_key(name) { file } else { name };
                    models.insert(name.to_owned(), model.clone());
                }
                Content::Machine(machine) => {
                    drop(machines.insert(name.to_owned(), machine.clone()))
                }
                Content::Other => {}
            }
        }
        Catalog { models, machines }
    }
}
