//! Commands that launch plans and follow them.

mod cancel;
mod discover;
mod display;
mod history;
mod learned;
mod logs;
mod planner;
mod run;
mod status;
mod submit;

use ecost_units::Result;

pub(crate) use history::past_waits;
pub(crate) use status::load_run;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Run(run::Args),
    Status(status::Args),
    Logs(logs::Args),
    Cancel(cancel::Args),
    History(history::Args),
    Submit(submit::Args),
    Resources(discover::Args),
    /// Serve a run that is controlled from elsewhere
    #[command(hide = true, after_help = "Example:\n  ecost supervise < orders")]
    Supervise {
        /// Succeed if a stage of a pipeline that ended with this status only lost its reader
        #[arg(long, value_name = "STATUS")]
        stage: Option<i32>,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Run(args) => run::run(&args),
            Self::Status(args) => status::run(&args),
            Self::Logs(args) => logs::run(&args),
            Self::Cancel(args) => cancel::run(&args),
            Self::History(args) => history::run(&args),
            Self::Submit(args) => submit::run(&args),
            Self::Resources(args) => discover::run(args),
            Self::Supervise { stage: None } => ecost_binder::serve(),
            Self::Supervise { stage: Some(status) } => {
                std::process::exit((!ecost_binder::died_of_closed_pipe(status)).into())
            }
        }
    }
}
