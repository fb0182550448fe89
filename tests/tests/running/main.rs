//! `ecost run` and its companions, on local cores and against a real sshd and Slurm.
#![cfg(target_os = "linux")]

mod failures;
mod freshness;
mod harness;
mod local;
mod outputs;
mod slurm;
mod ssh;
mod streams;
