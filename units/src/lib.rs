//! Quantities, the error type, and the reading of text and of versioned files.
#![forbid(unsafe_code)]

mod error;
mod interval;
mod point;
pub mod stored;
pub mod template;
pub mod text;
mod units;
pub mod warning;

pub use error::{Error, Result};
pub use interval::{Interval, Z_90};
pub use point::Point;
pub use units::{Bandwidth, Bytes, Seconds, significant};
