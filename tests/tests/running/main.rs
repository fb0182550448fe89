//! `ecost run` and its companions, on local cores and against a real sshd and Slurm.
#![cfg(target_os = "linux")]

mod accounting;
mod chains;
mod containers;
mod executor;
mod failures;
mod freshness;
mod ftla;
mod gpus;
mod gridsat;
mod harness;
mod history;
mod local;
mod outputs;
mod sensor;
mod sheets;
mod slurm;
mod ssh;
mod steps;
mod streams;
mod submit;
mod tracking;
mod tune;
