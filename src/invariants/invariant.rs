use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::Name;

/// In the order of blame: an event that breaks several is blamed on the first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Invariant {
    DevicesExclusive,
    OneReplicaOneSlice,
    BusyNodesKept,
    BusyHostsKept,
    NoEarlyScaleDown,
    NoOverprovision,
    BoundedChurn,
    PodsMatchReplicas,
    WholeReplicas,
    DemandServed,
    IdleReleased,
    StatusMatches,
    /// One that a scenario defines.
    #[serde(untagged)]
    Own(Name),
}

impl Invariant {
    pub const BUILT_IN: [Self; 12] = [
        Self::DevicesExclusive,
        Self::OneReplicaOneSlice,
        Self::BusyNodesKept,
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

    pub fn built_in(name: &str) -> Option<Self> {
        Self::BUILT_IN.into_iter().find(|invariant| invariant.to_string() == name)
    }
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
