//! A node, and the rules that decide whether a pod can be scheduled on it.

use std::{cmp::Reverse, fmt};

use serde::{Deserialize, Serialize};

use super::{Host, NodeDisruptions, NodeLabels};
use crate::{
    catalogue::{dra, keys},
    manifest::{LabelRequirement, PodRequirements, Taint},
    units::{Name, Quantity, Resources},
};

/// A host as the scheduler sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    pub host: Host,
    pub labels: NodeLabels,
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
    /// Returns the first reason why a pod cannot go on this node. `used` is the sum of the requests
    /// of the pods that are there.
    pub fn unschedulable_reason<'a>(
        &'a self,
        requirements: &'a PodRequirements,
        used: &Resources,
    ) -> Option<UnschedulableReason<'a>> {
        if let Some(reason) = self.unmet_label(requirements) {
            return Some(reason);
        }
        if let Some(taint) = self.taints.iter().find(|taint| !requirements.tolerates(taint)) {
            return Some(UnschedulableReason::Taint(taint));
        }
        if !self.is_in_service() {
            return Some(UnschedulableReason::OutOfService);
        }
        self.shortfall(requirements, used)
    }

    /// Returns how many more such pods fit on the node.
    pub fn capacity_for(&self, requirements: &PodRequirements, used: &Resources) -> u64 {
        match self.unschedulable_reason(requirements, used) {
            Some(_) => 0,
            None => self.room_for(&requirements.requests, used),
        }
    }

    /// Returns how many more times these requests fit, whatever the node's labels and taints.
    pub fn room_for(&self, requests: &Resources, used: &Resources) -> u64 {
        let known = requests.only(|resource| self.knows_amount_of(resource));
        known.how_many_fit_in(&self.allocatable.minus(used))
    }

    /// Returns what the pods of some DaemonSets take of the empty node.
    pub fn used_by(&self, daemons: &[PodRequirements]) -> Resources {
        let mut used = Resources::default();
        for daemon in daemons {
            if self.unschedulable_reason(daemon, &used).is_none() {
                used += &daemon.requests;
            }
        }
        used
    }

    /// A resource whose amount is not known never keeps a pod off the node.
    pub fn knows_amount_of(&self, resource: &str) -> bool {
        self.host.pool.hardware.machine.knows_amount_of(resource)
    }

    /// Returns whether a pod claims only some of the node's TPU chips. The scheduler allows that,
    /// and Google's DRA driver does not.
    pub fn refuses_tpu_claim(&self, requirements: &PodRequirements) -> bool {
        let pool = &self.host.pool;
        pool.hardware.machine.uses_dra && !requirements.claims_all_devices && {
            let chips = dra::resource_of(dra::TPU_CLASS);
            requirements.requests.has(&chips)
                && requirements.requests.get(&chips) < pool.allocatable.get(&chips)
        }
    }

    /// Returns whether the node's plugin refuses a pod for asking several shares of a GPU.
    pub fn refuses_shares(&self, requirements: &PodRequirements) -> bool {
        let machine = &self.host.pool.hardware.machine;
        let gpus = requirements.requests.only(keys::is_an_nvidia_gpu);
        let mut counts = gpus.iter().flat_map(|(name, _)| requirements.by_container(name));
        machine
            .sharing
            .most_for_a_container(machine.gpus())
            .is_some_and(|most| counts.any(|it| it > most))
    }

    /// Returns whether the node is Ready and is not being drained.
    pub fn is_in_service(&self) -> bool {
        self.ready && self.disruptions.drain_reason.is_none()
    }

    /// Returns whether the node is in service, and offers all the resources of its machine.
    pub fn is_fully_up(&self) -> bool {
        // A recorded node may have been made when the catalogue reserved other amounts.
        let offers = |(name, amount): (&Name, Quantity)| {
            self.allocatable.has(name)
                && (!keys::is_extended(name) || self.allocatable.get(name) == amount)
        };
        self.is_in_service()
            && self.host.pool.allocatable.iter().all(offers)
            && !self.taints.iter().any(Taint::follows_a_condition)
    }

    pub(super) fn unmet_label<'a>(
        &'a self,
        requirements: &'a PodRequirements,
    ) -> Option<UnschedulableReason<'a>> {
        let unmet = |by, requirements: &'a [LabelRequirement]| {
            let wanted = requirements.iter().find(|it| !it.accepts(self.labels.get(&it.key)))?;
            Some(UnschedulableReason::Label { by, wanted, has: self.labels.get(&wanted.key) })
        };
        if let Some(reason) = unmet("nodeSelector", &requirements.selector) {
            return Some(reason);
        }
        // The node needs to meet only one term. If it meets none, the first gives the reason.
        let mut reasons = requirements.affinity.iter().map(|term| unmet("node affinity", term));
        let first = reasons.next()??;
        reasons.all(|reason| reason.is_some()).then_some(first)
    }

    /// Returns a resource that the node has too little of. If there are several, it prefers one
    /// that can never be enough, and then a device.
    pub(super) fn shortfall<'a>(
        &self,
        requirements: &'a PodRequirements,
        used: &Resources,
    ) -> Option<UnschedulableReason<'a>> {
        let reasons = requirements.requests.iter().filter_map(|(resource, asks)| {
            let has = self.allocatable.get(resource);
            let free = Quantity::from_milli((has.milli() - used.get(resource).milli()).max(0));
            if asks <= free || !self.knows_amount_of(resource) {
                None
            } else if asks > has {
                Some(UnschedulableReason::TooSmall { resource, asks, has })
            } else {
                Some(UnschedulableReason::Full { resource, asks, free })
            }
        });
        reasons.min_by_key(|reason| {
            let is_permanent = matches!(reason, UnschedulableReason::TooSmall { .. });
            let is_a_device = reason.resource().is_some_and(|resource| keys::is_extended(resource));
            Reverse((is_permanent, is_a_device))
        })
    }
}

impl UnschedulableReason<'_> {
    /// Returns the resource that the node has too little of, if that is the reason.
    pub(super) fn resource(&self) -> Option<&Name> {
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
                let resource = dra::describe(resource);
                write!(f, "it asks for {asks} {resource}, and a node has {has}")
            }
            Self::Full { resource, asks, free } => {
                let resource = dra::describe(resource);
                write!(f, "it asks for {asks} {resource}, and {free} is free")
            }
        }
    }
}
