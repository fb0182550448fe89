//! Samples, as a caller of the library sees them.

mod alignments;
mod files;
mod formats;
mod in_step;
mod interface;
mod properties;
