//! A scaling group is a number of equal replicas, each of one or more hosts, between two bounds.
//!
//! Invariants and reports that hold for any such workload read this view, and not the workload's
//! own spec. A RayCluster's worker group is one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{manifest::PodRequirements, units::Name};

/// Names a scaling group: the object that owns it, and its name in that object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupId {
    pub cluster: Name,
    pub group: Name,
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cluster, self.group)
    }
}

pub struct ScalingGroup<'a> {
    pub id: GroupId,
    /// The number of replicas in the spec, which may be outside the bounds.
    pub replicas: u32,
    pub min: u32,
    pub max: u32,
    /// The number of hosts in each replica.
    pub hosts: u32,
    pub suspended: bool,
    pub requirements: &'a PodRequirements,
}

impl ScalingGroup<'_> {
    pub fn desired_replicas(&self) -> u32 {
        if self.suspended { 0 } else { self.replicas.min(self.max).max(self.min) }
    }

    pub fn pods_for(&self, replicas: u32) -> usize {
        replicas as usize * self.hosts as usize
    }

    /// Returns whether each replica must have a TPU slice to itself.
    pub fn spans_a_slice(&self) -> bool {
        self.hosts > 1 && self.requirements.wants_tpus()
    }
}
