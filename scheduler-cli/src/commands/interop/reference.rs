//! ecost's descriptions of itself, for shells, `man` and editors.

use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use ecost::files;
use ecost_machine::Machine;
use ecost_units::{Error, Result};
use ecost_workflow::{Resources, WorkflowFile};
use schemars::generate::SchemaSettings;

use crate::{Cli, output};

/// Print the completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(ecost completions bash)")]
pub(crate) struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub(super) fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ecost", &mut script);
        output::print(String::from_utf8_lossy(&script).trim_end())
    }
}

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost man ~/.local/share/man/man1")]
pub(crate) struct Man {
    /// The folder for the pages, which is made if need be
    folder: PathBuf,
}

impl Man {
    pub(super) fn run(self) -> Result<()> {
        fs::create_dir_all(&self.folder).map_err(|e| Error::io("create", &self.folder, &e))?;
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        write_pages(&command, &self.folder)
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    let source = concat!("ecost ", env!("CARGO_PKG_VERSION"));
    let page = clap_mangen::Man::new(command.clone()).source(source);
    let (path, mut text) = (folder.join(page.get_filename()), Vec::new());
    page.render(&mut text).map_err(|error| Error::io("write", &path, &error))?;
    // What follows the options is the examples, whose lines must not be filled.
    let text = String::from_utf8_lossy(&text).replace(".SH EXTRA\n", ".SH USAGE\n.nf\n");
    files::write(&path, text.as_bytes())?;
    let mut shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    shown.try_for_each(|inner| write_pages(inner, folder))
}

/// Print the JSON Schema of a file that you write
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost schema workflow > workflow.schema.json")]
pub(crate) struct Schema {
    /// The kind of file
    #[arg(ignore_case = true)]
    file: Written,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Written {
    Workflow,
    Resources,
    Machine,
}

impl Schema {
    pub(super) fn run(self) -> Result<()> {
        // Editors' TOML plug-ins know this draft best.
        let generator = SchemaSettings::draft07().into_generator();
        output::print_json(&match self.file {
            Written::Workflow => generator.into_root_schema_for::<WorkflowFile>(),
            Written::Resources => generator.into_root_schema_for::<Resources>(),
            Written::Machine => generator.into_root_schema_for::<Machine>(),
        })
    }
}
