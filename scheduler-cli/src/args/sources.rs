//! The files that a profile is gathered from.

use std::path::{Path, PathBuf};

use ecost::files;
use ecost_interop::import::Selection;
use ecost_profile::Profile;
use ecost_units::Result;

use crate::output;

/// Profiles, or measurements that other tools made.
#[derive(clap::Args)]
pub(crate) struct Sources {
    /// Profiles, tables of measurements, or files from Extra-P, Snakemake, Nextflow or sacct
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Where the sizes stand in the names of jobs, tasks or files, such as 'align_{size}_*'
    #[arg(long, value_name = "PATTERN", help_heading = IMPORTING)]
    pattern: Option<String>,
    /// Take only this process, rule, job name or call path, or the rows with this text
    #[arg(long, value_name = "LABEL", help_heading = IMPORTING)]
    only: Vec<String>,
    /// A column that is a parameter; other unknown columns are then ignored
    #[arg(long, value_name = "COLUMN", value_delimiter = ',', help_heading = IMPORTING)]
    parameter: Vec<String>,
    /// The column or metric that holds the time
    #[arg(long, value_name = "NAME", help_heading = IMPORTING)]
    metric: Option<String>,
}

const IMPORTING: &str = "Importing";

impl Sources {
    /// The first file, which errors about all of them name.
    pub(crate) fn first(&self) -> &Path {
        &self.files[0]
    }

    /// Refuses an `output` that is one of the files.
    pub(crate) fn check_distinct(&self, output: &Path) -> Result<()> {
        self.files.iter().try_for_each(|input| files::check_distinct(output, input))
    }

    /// All the measurements, as one profile.
    pub(crate) fn load(&self) -> Result<Profile> {
        let selection = Selection {
            pattern: self.pattern.clone(),
            only: self.only.clone(),
            parameters: self.parameter.clone(),
            metric: self.metric.clone(),
        };
        let mut remarks = Vec::new();
        let profile = ecost::fit::import(&self.files, selection, &mut remarks);
        output::warn_once(self.files.iter().map(|path| path.display()).zip(&remarks));
        profile
    }
}
