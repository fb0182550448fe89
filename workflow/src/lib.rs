//! Workflows, resources and plans.
#![forbid(unsafe_code)]

mod aliases;
mod graph;
mod grid;
mod limits;
mod resources;
mod room;
mod wfformat;
mod workflow;
mod written;

pub use aliases::Locate;
pub use grid::{GridKind, GridRequest};
pub use resources::{Backend, Link, Network, Resource, Resources, Slot, Waiting};
pub use workflow::{Command, Edge, Group, Package, Priority, Task, Variant, Workflow};
pub use written::WorkflowFile;
