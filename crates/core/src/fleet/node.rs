use std::{cmp::Reverse, fmt};

use serde::{Deserialize, Serialize};

use super::{Host, NodeDisruptions};
use crate::{
    catalogue::keys,
    manifest::{LabelRequirement, PodRequirements, Taint},
    units::{Labels, Name, Quantity, Resources},
};

/// A host as the scheduler sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    pub host: Host,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub ready: bool,
    #[serde(rename = "plight")]
    pub disruptions: NodeDisruptions,
}

/// Why a pod cannot go on a node.
#[derive(Debug, PartialEq)]
pub enum UnschedulableReason<'a> {
    Label { by: &'static str, wanted: &'a LabelRequirement, has: Option<&'a Name> },
    Taint(&'a Taint),
    OutOfService,
    TooSmall { resource: &'a Name, asks: Quantity, has: Quantity },
    Full { resource: &'a Name, asks: Quantity, free: Quantity },
}

impl Node {
    /// The first thing that keeps a pod off this node, of which `used` is taken.
    pub fn unschedulable_reason<'a>(
        &'a self,
        requirements: &'a PodRequirements,
        used: &Resources,
    ) -> Option<UnschedulableReason<'a>> {
        self.unmet_label(requirements)
            .or_else(|| {
                self.taints
                    .iter()
                    .find(|taint| !requirements.tolerates(taint))
                    .map(UnschedulableReason::Taint)
            })
            .or_else(|| (!self.is_in_service()).then_some(UnschedulableReason::OutOfService))
            .or_else(|| self.shortfall(requirements, used))
    }

    /// How many more such pods it could take.
    pub fn capacity_for(&self, requirements: &PodRequirements, used: &Resources) -> u64 {
        match self.unschedulable_reason(requirements, used) {
            Some(_) => 0,
            None => requirements.requests.times_in(&self.allocatable.minus(used)),
        }
    }

    pub fn is_in_service(&self) -> bool {
        self.ready && self.disruptions.drain_reason.is_none()
    }

    /// Whether it is in service, and offers all that its machine should.
    pub fn is_fully_up(&self) -> bool {
        let offers = |(name, amount): (&Name, Quantity)| {
            &**name == keys::PODS || self.allocatable.get(name) == amount
        };
        self.is_in_service()
            && self.host.pool.hardware.machine.allocatable().iter().all(offers)
            && !self.taints.iter().any(Taint::follows_a_condition)
    }

    pub(super) fn unmet_label<'a>(
        &'a self,
        requirements: &'a PodRequirements,
    ) -> Option<UnschedulableReason<'a>> {
        let unmet = |by, requirements: &'a [LabelRequirement]| {
            let wanted =
                requirements.iter().find(|requirement| !requirement.is_met_by(&self.labels))?;
            Some(UnschedulableReason::Label { by, wanted, has: self.labels.get(&wanted.key) })
        };
        unmet("nodeSelector", &requirements.selector).or_else(|| {
            let each_term: Option<Vec<_>> =
                requirements.affinity.iter().map(|term| unmet("node affinity", term)).collect();
            each_term?.into_iter().next()
        })
    }

    /// Of several, the one most worth telling: a lasting one, and then one of devices.
    pub(super) fn shortfall<'a>(
        &self,
        requirements: &'a PodRequirements,
        used: &Resources,
    ) -> Option<UnschedulableReason<'a>> {
        let all = requirements.requests.iter().filter_map(|(resource, asks)| {
            let has = self.allocatable.get(resource);
            let free = Quantity::from_milli((has.milli() - used.get(resource).milli()).max(0));
            let reason = if asks > has {
                UnschedulableReason::TooSmall { resource, asks, has }
            } else {
                UnschedulableReason::Full { resource, asks, free }
            };
            (asks > free).then(|| ((asks > has, resource.contains('/')), reason))
        });
        all.min_by_key(|(weight, _)| Reverse(*weight)).map(|(_, reason)| reason)
    }
}

impl UnschedulableReason<'_> {
    /// Returns the resource that the node has too little of, if that is the reason.
    pub fn resource(&self) -> Option<&Name> {
        match self {
            Self::TooSmall { resource, .. } | Self::Full { resource, .. } => Some(resource),
            Self::Label { .. } | Self::Taint(_) | Self::OutOfService => None,
        }
    }
}

impl fmt::Display for UnschedulableReason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label { by, wanted, has: Some(has) } => {
                write!(f, "its {by} wants {wanted}, and the label is {has}")
            }
            Self::Label { by, wanted, has: None } => {
                write!(f, "its {by} wants {wanted}, and there is no such label")
            }
            Self::Taint(taint) => write!(f, "it does not tolerate the taint {taint}"),
            Self::OutOfService => write!(f, "its nodes are not Ready, or are cordoned"),
            Self::TooSmall { resource, asks, has } => {
                write!(f, "it asks for {asks} {resource}, and a node has {has}")
            }
            Self::Full { resource, asks, free } => {
                write!(f, "it asks for {asks} {resource}, and {free} is free")
            }
        }
    }
}
