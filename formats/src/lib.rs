//! Units, the stored types, their versions and parsers. Nothing here touches the operating system.
#![forbid(unsafe_code)]

mod error;
pub mod export;
pub mod import;
pub mod kernel;
pub mod machine;
pub mod model;
pub mod planning;
mod point;
pub mod prediction;
pub mod profile;
pub mod queue;
pub mod redact;
pub mod run;
pub mod stored;
pub mod text;
mod units;
pub mod warning;

pub use error::{Error, Result};
pub use point::Point;
pub use units::{Bandwidth, Bytes, Seconds};
