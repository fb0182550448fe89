//! Runs and measures programs and machines.

mod calm;
mod checkup;
mod counters;
mod engine;
mod input;
pub mod machine;
mod platform;
mod process;
mod sweep;

pub use checkup::{Finding, checkup};
pub use engine::Mode;
pub use input::Input;
pub use platform::check_platform;
pub use process::{KEEPER_COMMAND, keep};
pub use sweep::{Cost, Options, Profiler, Progress, Repeats, Stop, What};
