//! `ecost run` and its companions, on local cores and against a real sshd and Slurm.
#![cfg(target_os = "linux")]

mod accounting;
mod arrivals;
mod auctions;
mod chains;
mod cloud;
mod containers;
mod diagnosis;
mod executor;
mod failures;
mod freshness;
mod ftla;
mod gpus;
mod gridsat;
mod harness;
mod history;
mod lead;
mod local;
mod outputs;
mod sensor;
mod sheets;
mod slots;
mod slurm;
mod ssh;
mod steps;
mod streams;
mod submit;
mod together;
mod tracking;
mod tune;
