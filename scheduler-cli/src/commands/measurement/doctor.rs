//! `ecost doctor`

use std::fs;
use std::path::Path;

use ecost::files;
use ecost_profiler::Finding;
use ecost_units::{Error, Result};
use serde_json::json;

use crate::output;
use crate::table::Table;

/// Say what this machine can measure, and how to enable the rest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost doctor")]
pub(crate) struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let cache = files::engine_dir();
        let mut findings = ecost_profiler::diagnose(&cache);
        findings.insert(1, Finding::of("cache folder", check_cache(&cache)));
        if self.json {
            return output::print_json(&json!({"checks": findings}));
        }
        let mut table = Table::new(["check", "works", "detail"]);
        for finding in &findings {
            table.row([finding.name, if finding.works { "yes" } else { "no" }, &finding.detail]);
            if let Some(remedy) = &finding.remedy {
                table.row(["", "", &format!("remedy: {remedy}")]);
            }
        }
        output::print(table)
    }
}

fn check_cache(folder: &Path) -> Result<String> {
    fs::create_dir_all(folder)
        .map_err(|error| Error::io("create", folder, &error))
        .and_then(|()| files::check_writable(&folder.join("probe")))
        .map(|()| folder.display().to_string())
        .map_err(|error| {
            Error::new(error.cause(), "point ECOST_CACHE_DIR at a writable folder").in_file(folder)
        })
}
