//! The backends, as scenarios and the command line name them.

use std::fmt;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::MAX_HOSTS;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BackendName {
    /// A model, in memory, on a virtual clock
    Sim,
    /// A real control plane, operator and autoscaler over fake nodes, with idle time skipped
    Hollow,
    /// Real Kubernetes, KubeRay and Ray, with only the chips faked
    Kind,
}

impl BackendName {
    pub const ALL: [Self; 3] = [Self::Sim, Self::Hollow, Self::Kind];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sim => "sim",
            Self::Hollow => "hollow",
            Self::Kind => "kind",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }

    /// Returns the size of the largest fleet that the backend can run.
    pub fn max_hosts(self) -> u64 {
        match self {
            Self::Sim => MAX_HOSTS,
            // Each host is a Node and a Lease to write.
            Self::Hollow => 5000,
            // Each host is a container with a kubelet of its own.
            Self::Kind => 32,
        }
    }
}

impl fmt::Display for BackendName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
