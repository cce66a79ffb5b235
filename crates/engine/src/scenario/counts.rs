//! An `expect` or a `hold` can count pods, Ray allocations, nodes and chips.

use chipless_core::{observation::GroupId, ray::AllocationKind, units::Name};
use itertools::Itertools;

/// The numbers that a step expects, and the part of the cluster in which they are counted.
#[derive(Clone, Debug)]
pub struct ExpectedCounts {
    pub(super) group: Option<GroupId>,
    /// If this is set, only the nodes of this pool are counted.
    pub(super) pool: Option<Name>,
    /// If this is set, only the allocations of this RayCluster are counted.
    pub(super) cluster: Option<Name>,
    /// Of each kind that is listed here, only the named allocations are counted.
    pub(super) allocations: Vec<(AllocationKind, Vec<Name>)>,
    pub(super) wanted: Vec<(Count, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Count {
    Replicas,
    Pods,
    ReadyPods,
    AliveActors,
    PendingActors,
    RunningTasks,
    PendingTasks,
    FinishedTasks,
    PlacedBundles,
    PendingBundles,
    Nodes,
    ReadyNodes,
    AllocatableChips,
    ChipsInUse,
}

impl Count {
    /// Returns its name in a scenario.
    pub fn field(self) -> &'static str {
        match self {
            Self::Replicas => "replicas",
            Self::Pods => "pods",
            Self::ReadyPods => "readyPods",
            Self::AliveActors => "aliveActors",
            Self::PendingActors => "pendingActors",
            Self::RunningTasks => "runningTasks",
            Self::PendingTasks => "pendingTasks",
            Self::FinishedTasks => "finishedTasks",
            Self::PlacedBundles => "placedBundles",
            Self::PendingBundles => "pendingBundles",
            Self::Nodes => "nodes",
            Self::ReadyNodes => "readyNodes",
            Self::AllocatableChips => "allocatableChips",
            Self::ChipsInUse => "chipsInUse",
        }
    }

    pub fn needs_a_group(self) -> bool {
        matches!(self, Self::Replicas | Self::Pods | Self::ReadyPods)
    }

    pub(super) fn depends_on_the_fleet(self) -> bool {
        matches!(self, Self::Nodes | Self::ReadyNodes | Self::AllocatableChips)
    }
}

impl ExpectedCounts {
    /// Returns whether the counts could differ on a fleet with more pools.
    pub(super) fn depend_on_the_fleet(&self) -> bool {
        self.pool.is_some() || self.wanted.iter().any(|(count, _)| count.depends_on_the_fleet())
    }

    pub(super) fn describe_expected(&self) -> String {
        describe(self.wanted.iter().copied())
    }
}

pub(super) fn describe(numbers: impl Iterator<Item = (Count, usize)>) -> String {
    numbers.map(|(count, number)| format!("{}: {number}", count.field())).join(", ")
}
