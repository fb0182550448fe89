//! Lays out one trial's folder for each method.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::copy::{self, is_writable};
use super::mounts::MountTable;
use super::plan::{Planner, Step};
use super::{Context, Scratch};

pub(super) struct Trial<'a> {
    pub(super) working: &'a Path,
    pub(super) writable: &'a BTreeSet<PathBuf>,
    pub(super) privileged: bool,
    pub(super) scratch: &'a Scratch,
    pub(super) folder: &'a Path,
    pub(super) mounts: &'a MountTable,
    /// Pairs of a name without symbolic links, and the file to find under it.
    pub(super) replaced: &'a [(PathBuf, PathBuf)],
}

impl Trial<'_> {
    /// The mounts for a view that is copy-on-write throughout.
    pub(super) fn overlays(&self, shared: &[PathBuf]) -> io::Result<Vec<Step>> {
        let mut planner = self.planner();
        planner.require(self.scratch.path());
        if is_writable(self.working) {
            planner.require(self.working);
        }
        let mut steps = planner.plan()?;
        steps.extend(self.replacements(self.replaced.iter())?);
        steps.extend(shared.iter().map(|it| Step::Share { source: it.into(), target: it.into() }));
        // An overlay answers with an error to whoever looks at its own upper layer.
        steps.push(Step::Hide { target: self.scratch.trials().into() });
        Ok(steps)
    }

    /// The mounts that put a mirror in place of the working folder, with overlays where they work.
    pub(super) fn mounted_mirror(&self) -> io::Result<Vec<Step>> {
        let (working, scratch) = (self.working, self.scratch.path());
        let original = self.folder.join("original");
        fs::create_dir(&original)?;
        let mirror = self.mirror(&self.folder.join("mirror"), &original);
        let mirror = mirror.cannot("copy the working folder")?;
        let mut steps = self.planner().plan()?;
        steps.extend(self.replacements(self.replaced_elsewhere())?);
        steps.push(Step::Share { source: mirror.into(), target: working.into() });
        steps.push(Step::Share { source: scratch.into(), target: scratch.into() });
        steps.push(Step::Show { source: working.into(), target: original.into() });
        Ok(steps)
    }

    /// A mirror for a trial that has no mounts of its own, and so runs at another path.
    pub(super) fn free_mirror(&self) -> io::Result<PathBuf> {
        if let Some((name, _)) = self.replaced_elsewhere().next() {
            let name = name.display();
            return Err(io::Error::other(format!(
                "without user namespaces, {name} can be filled in only inside the working folder"
            )));
        }
        let root = self.folder.join("mirror");
        let start = self.mirror(&root, self.working).cannot("copy the working folder")?;
        self.link_surroundings(&root).map(|()| start)
    }

    fn planner(&self) -> Planner<'_> {
        let mut planner = Planner::new(self.mounts, self.folder, self.privileged);
        self.writable.iter().for_each(|folder| planner.want(folder));
        let parents = self.replaced.iter().filter_map(|(name, _)| name.parent());
        parents.filter(|folder| is_writable(folder)).for_each(|folder| planner.want(folder));
        planner
    }

    fn replaced_elsewhere(&self) -> impl Iterator<Item = &(PathBuf, PathBuf)> {
        self.replaced.iter().filter(|(name, _)| !name.starts_with(self.working))
    }

    fn replacements<'a>(
        &self,
        pairs: impl Iterator<Item = &'a (PathBuf, PathBuf)>,
    ) -> io::Result<Vec<Step>> {
        let step = |(index, (name, filled)): (usize, &(PathBuf, PathBuf))| {
            let source = self.folder.join(format!("replacement-{index}"));
            copy::replacement(name, filled, &source)
                .cannot(format_args!("copy {}", filled.display()))?;
            Ok(Step::Replace { source: source.into(), target: name.into() })
        };
        pairs.enumerate().map(step).collect()
    }
}
