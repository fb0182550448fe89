//! Numbers the modules, sites and references of a profile, so that its runs share them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use ecost_profile::{Profile, Reference, Site};

use super::Place;
use crate::engine::names::Binary;

pub(super) struct Catalogue<'a> {
    profile: &'a mut Profile,
    /// Each of the run's modules, with its number in the profile.
    binaries: Vec<(u32, Binary)>,
    /// The sites of earlier runs. This run's come in order, so only the last is remembered, unless
    /// one module ran under two paths.
    sites: HashMap<(u32, u64), u32>,
    last: Option<(Place, u32)>,
    has_twins: bool,
    references: HashMap<(u32, u8), u32>,
    first_new_site: usize,
}

impl<'a> Catalogue<'a> {
    pub(super) fn new(profile: &'a mut Profile, paths: &[PathBuf]) -> Self {
        let open = |path: &PathBuf| {
            let binary = Binary::open(path);
            if !profile.modules.contains(&binary.module) {
                profile.modules.push(binary.module.clone());
            }
            let before = profile.modules.iter().take_while(|module| **module != binary.module);
            (before.count() as u32, binary)
        };
        let binaries: Vec<_> = paths.iter().map(open).collect();
        let numbers: HashSet<_> = binaries.iter().map(|(number, _)| *number).collect();
        Self {
            last: None,
            has_twins: numbers.len() < binaries.len(),
            binaries,
            sites: profile.sites.iter().map(|site| (site.module, site.offset)).zip(0..).collect(),
            references: profile.references.iter().map(|r| (r.site, r.operand)).zip(0..).collect(),
            first_new_site: profile.sites.len(),
            profile,
        }
    }

    /// The site of `place`, which must not be before the last that was asked for.
    pub(super) fn site(&mut self, place: Place) -> u32 {
        let (module, offset) = (self.binaries[place.0].0, place.1);
        let again = self.last.filter(|last| last.0 == place).map(|last| last.1);
        let site =
            again.or_else(|| self.sites.get(&(module, offset)).copied()).unwrap_or_else(|| {
                self.profile.sites.push(Site { module, offset, ..Site::default() });
                self.profile.sites.len() as u32 - 1
            });
        if self.has_twins {
            self.sites.insert((module, offset), site);
        }
        self.last.insert((place, site)).1
    }

    pub(super) fn reference(&mut self, place: Place, operand: u8, store: bool, bytes: u16) -> u32 {
        let (site, references) = (self.site(place), &mut self.profile.references);
        *self.references.entry((site, operand)).or_insert_with(|| {
            references.push(Reference { site, operand, store, bytes });
            references.len() as u32 - 1
        })
    }

    pub(super) fn name_new_sites(self) {
        drop((self.sites, self.references));
        let new = &mut self.profile.sites[self.first_new_site..];
        for (module, binary) in &self.binaries {
            binary.name(new.iter_mut().filter(|site| site.module == *module));
        }
    }
}
