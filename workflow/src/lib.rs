//! Workflows, resources and plans.
#![forbid(unsafe_code)]

mod aliases;
mod backend;
mod checkpoint;
mod cloud;
mod command;
mod container;
mod dag;
mod grid;
mod limits;
mod parse;
mod paths;
mod resources;
mod script;
mod size;
mod sources;
mod stages;
mod together;
mod values;
mod wfformat;
mod workflow;
mod written;

pub use aliases::Locate;
pub use backend::Backend;
pub use checkpoint::{CheckpointSignal, Signal};
pub use cloud::{Billing, InstanceType};
pub use command::Command;
pub use container::Container;
pub use grid::{Aggregate, Choice, Connector, GridKind, GridRequest, Members, Part, Rank};
pub use paths::holders;
pub use resources::{Link, Network, Resource, Resources, Slot, Waiting, is_default};
pub use size::parse as parse_size;
pub use sources::{Sheet, Sources};
pub use workflow::{Deferred, Edge, Group, Package, Priority, Task, Variant, Workflow};
pub use written::WorkflowFile;
