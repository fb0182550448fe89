//! Runs and measures programs and machines.

mod calm;
mod checkup;
mod counters;
mod engine;
pub mod machine;
mod memory;
mod platform;
mod process;
mod sweep;
mod workspace;

pub use checkup::{Finding, checkup};
pub use engine::Mode;
pub use memory::usable_memory;
pub use platform::check_platform;
pub use process::{KEEPER_COMMAND, ProgressPattern, keep};
pub use sweep::{Options, Profiler, Progress, Repeats, Stop, What};
pub use workspace::Workspace;
