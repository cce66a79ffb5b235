//! What can go wrong with a fleet.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::units::{Name, Span};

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
    /// Of a slow start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Span>,
    /// Of a stock-out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Name>,
}

/// What is wrong with a node. The system host also bears the faults of the cluster as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plight {
    pub faults: BTreeSet<Fault>,
    /// Why it is cordoned, and its pods evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaving: Option<Departure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Departure {
    Resize,
    /// An autoscaled pool has no more use for it.
    Unneeded,
    Repair,
    Preemption,
}

impl FaultKind {
    pub fn is_of_the_cluster(self) -> bool {
        matches!(self, Self::SlowStart | Self::OperatorPaused | Self::StockOut)
    }

    pub fn is_of_devices(self) -> bool {
        matches!(
            self,
            Self::DeviceUnhealthy | Self::DeviceMissing | Self::AllocateFails | Self::PluginRestart
        )
    }

    /// Whether the cloud mends it by replacing the host, with the rest of its slice.
    pub fn needs_new_hardware(self) -> bool {
        matches!(self, Self::DeviceUnhealthy | Self::DeviceMissing | Self::NodeNotReady)
    }

    pub fn passes_by_itself(self) -> bool {
        matches!(
            self,
            Self::PluginRestart | Self::KubeletRestart | Self::Preemption | Self::PodKilled
        )
    }
}

impl Plight {
    pub fn has(&self, kind: FaultKind) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind)
    }

    /// Whether it is about to change with no one's doing.
    pub fn is_in_passing(&self) -> bool {
        self.leaving.is_some() || self.faults.iter().any(|fault| fault.kind.passes_by_itself())
    }

    pub fn slow_start(&self) -> Option<Span> {
        self.faults.iter().filter_map(|fault| fault.by).max()
    }

    /// How many chips cannot be given out. They are the last of their host.
    pub fn bad_chips(&self) -> usize {
        usize::from(self.has(FaultKind::DeviceUnhealthy)) + self.missing_chips()
    }

    pub fn missing_chips(&self) -> usize {
        self.has(FaultKind::DeviceMissing).into()
    }
}

impl Departure {
    pub fn is_for_good(self) -> bool {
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
        self.by.iter().try_for_each(|by| write!(f, " by {by}"))?;
        self.pool.iter().try_for_each(|pool| write!(f, " of pool {pool}"))
    }
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Resize => "a resize of its pool",
            Self::Unneeded => "want of use",
            Self::Repair => "a repair",
            Self::Preemption => "a preemption",
        })
    }
}
