//! How tasks are started on a resource.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// How tasks are started on a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// As processes of this machine.
    #[default]
    Local,
    /// Through OpenSSH.
    Ssh,
    /// As Slurm jobs.
    Slurm,
    /// As HTCondor jobs.
    Htcondor,
    /// As Grid Engine jobs.
    GridEngine,
    /// Through OpenSSH, on instances that the EC2 API starts and ends.
    Ec2,
}

impl Backend {
    /// Whether its tasks are the jobs of a batch system.
    pub fn is_batch(self) -> bool {
        !matches!(self, Self::Local | Self::Ssh | Self::Ec2)
    }

    /// Its own among the values of `sbatch_args`, `condor_submit_args` and `qsub_args`.
    pub(crate) fn own<T>(self, [slurm, htcondor, grid_engine]: [T; 3]) -> Option<T> {
        match self {
            Self::Local | Self::Ssh | Self::Ec2 => None,
            Self::Slurm => Some(slurm),
            Self::Htcondor => Some(htcondor),
            Self::GridEngine => Some(grid_engine),
        }
    }

    /// The key that holds more arguments for its jobs, if it is a batch system.
    pub fn args_key(self) -> Option<&'static str> {
        self.own(ARGS_KEYS)
    }
}

pub(crate) const ARGS_KEYS: [&str; 3] = ["sbatch_args", "condor_submit_args", "qsub_args"];

impl<'de> Deserialize<'de> for Backend {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const NAMES: &[&str] = &["local", "ssh", "slurm", "htcondor", "gridengine", "ec2"];
        match String::deserialize(deserializer)?.as_str() {
            "local" => Ok(Self::Local),
            "ssh" => Ok(Self::Ssh),
            "slurm" => Ok(Self::Slurm),
            "htcondor" | "condor" => Ok(Self::Htcondor),
            "gridengine" | "grid-engine" | "grid_engine" | "sge" | "uge" => Ok(Self::GridEngine),
            "ec2" => Ok(Self::Ec2),
            name @ ("pbs" | "pbspro" | "openpbs" | "torque" | "lsf") => {
                Err(Error::custom(format!(
                    "there is no back end for `{name}`; use slurm, htcondor or gridengine, or run the \
                 workflow inside one job, or size your own jobs with `ecost tune`"
                )))
            }
            name => Err(Error::unknown_variant(name, NAMES)),
        }
    }
}
