//! Processes, their memory and control groups, as Linux shows them.
//!
//! On a system without `/proc`, every answer is empty.
#![forbid(unsafe_code)]

pub mod atomic;
pub mod cgroup;
pub mod disk;
pub mod gpu;
pub mod kernel;
pub mod load;
pub mod lock;
pub mod memory;
pub mod process;
pub mod tree;
