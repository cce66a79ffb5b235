use std::{cmp::Reverse, fmt};

use serde::{Deserialize, Serialize};

use super::{Host, Plight};
use crate::{
    catalogue::keys,
    manifest::{Needs, Requirement, Taint},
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
    pub plight: Plight,
}

/// Why a pod cannot go on a node.
#[derive(Debug, PartialEq)]
pub enum Obstacle<'a> {
    Label { by: &'static str, wanted: &'a Requirement, has: Option<&'a Name> },
    Taint(&'a Taint),
    OutOfService,
    TooSmall { resource: &'a Name, asks: Quantity, has: Quantity },
    Full { resource: &'a Name, asks: Quantity, free: Quantity },
}

impl Node {
    /// The first thing that keeps a pod off this node, of which `used` is taken.
    pub fn obstacle<'a>(&'a self, needs: &'a Needs, used: &Resources) -> Option<Obstacle<'a>> {
        self.unmet_label(needs)
            .or_else(|| {
                self.taints.iter().find(|taint| !needs.tolerates(taint)).map(Obstacle::Taint)
            })
            .or_else(|| (!self.is_in_service()).then_some(Obstacle::OutOfService))
            .or_else(|| self.shortfall(needs, used))
    }

    /// How many more such pods it could take.
    pub fn room_for(&self, needs: &Needs, used: &Resources) -> u64 {
        match self.obstacle(needs, used) {
            Some(_) => 0,
            None => needs.requests.times_in(&self.allocatable.minus(used)),
        }
    }

    pub fn is_in_service(&self) -> bool {
        self.ready && self.plight.leaving.is_none()
    }

    /// Whether it is in service, and offers all that its machine should.
    pub fn is_whole(&self) -> bool {
        let offers = |(name, amount): (&Name, Quantity)| {
            &**name == keys::PODS || self.allocatable.get(name) == amount
        };
        self.is_in_service()
            && self.host.pool.hardware.machine.allocatable().iter().all(offers)
            && !self.taints.iter().any(Taint::follows_a_condition)
    }

    pub(super) fn unmet_label<'a>(&'a self, needs: &'a Needs) -> Option<Obstacle<'a>> {
        let unmet = |by, requirements: &'a [Requirement]| {
            let wanted =
                requirements.iter().find(|requirement| !requirement.is_met_by(&self.labels))?;
            Some(Obstacle::Label { by, wanted, has: self.labels.get(&wanted.key) })
        };
        unmet("nodeSelector", &needs.selector).or_else(|| {
            let each_term: Option<Vec<_>> =
                needs.affinity.iter().map(|term| unmet("node affinity", term)).collect();
            each_term?.into_iter().next()
        })
    }

    /// Of several, the one most worth telling: a lasting one, and then one of devices.
    pub(super) fn shortfall<'a>(&self, needs: &'a Needs, used: &Resources) -> Option<Obstacle<'a>> {
        let all = needs.requests.iter().filter_map(|(resource, asks)| {
            let has = self.allocatable.get(resource);
            let free = Quantity::from_milli((has.milli() - used.get(resource).milli()).max(0));
            let obstacle = if asks > has {
                Obstacle::TooSmall { resource, asks, has }
            } else {
                Obstacle::Full { resource, asks, free }
            };
            (asks > free).then(|| ((asks > has, resource.contains('/')), obstacle))
        });
        all.min_by_key(|(weight, _)| Reverse(*weight)).map(|(_, obstacle)| obstacle)
    }
}

impl fmt::Display for Obstacle<'_> {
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
