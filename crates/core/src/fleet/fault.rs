//! The faults that can be injected into a fleet, and the disruptions that a node has.

use std::{collections::BTreeSet, fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{HumanDuration, Name};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    /// One chip of a host counts towards its capacity, and is not allocatable
    DeviceUnhealthy,
    /// One chip of a host is not listed at all
    DeviceMissing,
    /// A host's device plugin refuses every pod
    AllocateFails,
    /// A host's device plugin restarts
    PluginRestart,
    /// A host's kubelet restarts
    KubeletRestart,
    /// A host's kubelet stops, and its containers run on
    NodeNotReady,
    /// A spot host is taken away with its slice, and replaced
    Preemption,
    /// A pod is deleted with no grace period
    PodKilled,
    /// Every new pod takes longer to start
    SlowStart,
    /// The KubeRay operator does nothing
    OperatorPaused,
    /// The cloud has no machines for a pool
    StockOut,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// The extra time that a `slow-start` adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<HumanDuration>,
    /// The pool that a `stock-out` affects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Name>,
}

/// The faults that belong to no node, such as a paused operator.
pub type ClusterFaults = BTreeSet<Fault>;

/// Returns how much later a new pod starts, if any `slow-start` is in force.
pub fn slow_start(faults: &ClusterFaults) -> Option<Duration> {
    faults.iter().filter_map(|fault| Some(fault.by?.0)).max()
}

/// The faults of one node, and whether it is being drained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeDisruptions {
    pub faults: BTreeSet<Fault>,
    /// The reason why the node is cordoned and its pods are evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "leaving")]
    pub drain_reason: Option<DrainReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DrainReason {
    Resize,
    /// An autoscaled pool no longer needs the node.
    Unneeded,
    Repair,
    Preemption,
}

impl FaultKind {
    pub fn is_cluster_wide(self) -> bool {
        matches!(self, Self::SlowStart | Self::OperatorPaused | Self::StockOut)
    }

    pub fn affects_devices(self) -> bool {
        matches!(
            self,
            Self::DeviceUnhealthy | Self::DeviceMissing | Self::AllocateFails | Self::PluginRestart
        )
    }

    /// Returns whether the cloud repairs the fault by replacing the host, with the rest of its
    /// slice.
    pub fn needs_new_hardware(self) -> bool {
        matches!(self, Self::DeviceUnhealthy | Self::DeviceMissing | Self::NodeNotReady)
    }

    /// Returns whether the fault ends by itself.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::PluginRestart | Self::KubeletRestart | Self::Preemption | Self::PodKilled
        )
    }
}

impl NodeDisruptions {
    pub fn has(&self, kind: FaultKind) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind)
    }

    /// Returns whether the disruptions will change by themselves.
    pub fn is_transient(&self) -> bool {
        self.drain_reason.is_some() || self.faults.iter().any(|fault| fault.kind.is_transient())
    }

    /// Returns how many chips cannot be allocated. They are always the last chips of the host.
    pub fn bad_chips(&self) -> usize {
        usize::from(self.has(FaultKind::DeviceUnhealthy)) + self.missing_chips()
    }

    pub fn missing_chips(&self) -> usize {
        self.has(FaultKind::DeviceMissing).into()
    }
}

impl DrainReason {
    pub fn is_scale_down(self) -> bool {
        matches!(self, Self::Resize | Self::Unneeded)
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let Some(by) = self.by {
            write!(f, " by {by}")?;
        }
        if let Some(pool) = &self.pool {
            write!(f, " of pool {pool}")?;
        }
        Ok(())
    }
}

impl fmt::Display for DrainReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Resize => "a resize of its pool",
            Self::Unneeded => "want of use",
            Self::Repair => "a repair",
            Self::Preemption => "a preemption",
        })
    }
}
