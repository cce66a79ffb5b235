//! A VM or a TPU slice that Ray's cluster launcher has made, as the cloud's API shows it.

use serde::{Deserialize, Serialize};

use super::GroupId;
use crate::units::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vm {
    /// The name of its unit in the fleet, such as `tpu-0`.
    pub name: Name,
    /// The name that Ray gave it, which is the one in Ray's logs.
    pub cloud_name: Name,
    /// Its cluster and its node type.
    pub group: GroupId,
    pub hosts: u32,
    pub state: VmState,
    /// The label in which Ray notes how far it has set the VM up.
    pub ray_status: Name,
    /// Whether it is on a page of the cloud's list that Ray did not fetch.
    pub is_unlisted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VmState {
    Creating,
    Ready,
    /// It has lost its machines, and exists until someone deletes it.
    Preempted,
    Deleting,
}

/// What a cluster's hosts are managed by. Reports choose their words by it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    Kubernetes,
    Vms,
}

impl Vm {
    /// Returns whether it counts as a replica of its node type.
    pub fn is_alive(&self) -> bool {
        matches!(self.state, VmState::Creating | VmState::Ready)
    }

    /// Returns whether the cloud is still creating or deleting it.
    pub fn is_changing(&self) -> bool {
        matches!(self.state, VmState::Creating | VmState::Deleting)
    }
}

impl std::fmt::Display for Vm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.hosts > 1 { "slice" } else { "VM" }, self.name)
    }
}

impl Platform {
    /// Returns the word for what a Ray node runs in.
    pub fn pod(self) -> &'static str {
        if self == Self::Vms { "VM" } else { "pod" }
    }

    /// Returns the word for a machine.
    pub fn node(self) -> &'static str {
        if self == Self::Vms { "VM" } else { "node" }
    }
}
