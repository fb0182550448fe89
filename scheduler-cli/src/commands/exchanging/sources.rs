//! The files that a profile is gathered from.

use std::path::{Path, PathBuf};

use ecost_interop::import::{self, Importer, Selection};
use ecost_profile::Profile;
use ecost_units::Result;
use ecost_units::stored::{self, Stored};

use crate::{files, output};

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
        let mut importer = Importer::new(Selection {
            pattern: self.pattern.clone(),
            only: self.only.clone(),
            parameters: self.parameter.clone(),
            metric: self.metric.clone(),
        });
        let (mut profiles, mut imported, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
        for path in &self.files {
            files::read_with(path, |text| {
                if is_stored(text) {
                    profiles
                        .push((path, ecost_profile::redact::profile(Profile::from_json(text)?)));
                    return Ok(());
                }
                imported.push(path);
                importer.add(text, &path.to_string_lossy())
            })?;
            remarks.push((path.display(), importer.take_remarks()));
        }
        output::warn_once(remarks.iter().map(|(path, remarks)| (path, remarks)));
        if let Some(path) = imported.first() {
            let others = if imported.len() > 1 { " and the other files" } else { "" };
            let blame =
                |error: ecost_units::Error| error.in_file(format!("{}{others}", path.display()));
            profiles.push((path, importer.finish().map_err(blame)?));
        }
        let mut profiles = profiles.into_iter();
        let first = profiles.next().map(|(_, profile)| profile).unwrap_or_default();
        profiles.try_fold(first, |all, (path, next)| {
            import::merge(all, next).map_err(|error| error.in_file(path))
        })
    }
}

/// Whether ecost wrote `text`. It puts the format first, so even a damaged file is known.
fn is_stored(text: &str) -> bool {
    text.lines().take(2).any(|line| line.trim_start().starts_with(r#""format": "ecost-"#))
        || matches!(stored::format_of(text), Ok(Some(_)))
}
