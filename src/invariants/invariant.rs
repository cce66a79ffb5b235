use std::fmt;

use serde::{Deserialize, Serialize};

/// In the order of blame: an event that breaks several is blamed on the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Invariant {
    DevicesExclusive,
    OneReplicaOneSlice,
    BusyHostsKept,
    NoEarlyScaleDown,
    NoOverprovision,
    BoundedChurn,
    PodsMatchReplicas,
    WholeReplicas,
    DemandServed,
    IdleReleased,
    StatusMatches,
}

impl Invariant {
    pub const ALL: [Self; 11] = [
        Self::DevicesExclusive,
        Self::OneReplicaOneSlice,
        Self::BusyHostsKept,
        Self::NoEarlyScaleDown,
        Self::NoOverprovision,
        Self::BoundedChurn,
        Self::PodsMatchReplicas,
        Self::WholeReplicas,
        Self::DemandServed,
        Self::IdleReleased,
        Self::StatusMatches,
    ];
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
