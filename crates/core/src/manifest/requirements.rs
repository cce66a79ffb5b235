//! The resources, labels and tolerations that decide which nodes a pod can run on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Container, LabelRequirement, Operator, PodSpec, Taint, TaintEffect, Toleration};
use crate::{
    catalogue::{Shape, SliceSelection, Topology, keys},
    units::{Name, Quantity, Resources},
};

/// Admission lets a pod tolerate a lost node for this long, unless the pod gives its own time.
const DEFAULT_TOLERATION_SECONDS: i64 = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRequirements {
    pub requests: Resources,
    /// The number of chips for each container that asks for TPUs.
    pub tpu_containers: Vec<u32>,
    /// This is set only if several containers ask for NVIDIA's GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_gpus_in_a_container: Option<u32>,
    /// Whether a DRA claim takes all the devices of the node, however few `requests` counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claims_all_devices: bool,
    pub selector: Vec<LabelRequirement>,
    /// The terms of the required node affinity. If there are any, a node must meet every
    /// requirement of one of them.
    pub affinity: Vec<Vec<LabelRequirement>>,
    pub tolerations: Vec<Toleration>,
}

impl PodRequirements {
    /// Returns the requirements that a pod has after admission.
    pub fn of(spec: &PodSpec) -> Self {
        let mut requests = spec.requests();
        requests.set(keys::PODS, Quantity::whole(1));
        let equals = |(key, value): (&Name, &Name)| LabelRequirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        };
        let gpus = spec.containers.iter().map(Container::nvidia_gpus).filter(|&gpus| gpus > 0);
        let mut requirements = Self {
            requests,
            tpu_containers: spec.containers.iter().filter_map(Container::tpus).collect(),
            most_gpus_in_a_container: gpus.clone().nth(1).and(gpus.max()),
            claims_all_devices: spec.resource_claims.iter().any(|it| it.is_for_all_devices),
            selector: spec.node_selector.iter().map(equals).collect(),
            affinity: spec.affinity_terms(),
            tolerations: spec.tolerations.clone(),
        };
        requirements.tolerations.extend(requirements.implied_tolerations());
        requirements
    }

    /// Returns the tolerations that GKE adds to a pod: one for each extended resource that it
    /// requests, and one for Arm nodes if it selects them.
    pub fn implied_tolerations(&self) -> Vec<Toleration> {
        let resources = self.requests.iter().map(|(name, _)| name.as_str());
        let mut keys: Vec<_> = resources.filter(|name| keys::is_extended(name)).collect();
        let is_for_arm = |wanted: &LabelRequirement| {
            wanted.key == keys::ARCH
                && wanted.operator == Operator::In
                && wanted.values.iter().any(|value| value == "arm64")
        };
        if self.all_label_requirements().any(is_for_arm) {
            keys.push(keys::ARCH);
        }
        keys.into_iter().map(Toleration::of).collect()
    }

    /// Returns how many devices of a resource each container asks for, as far as a plugin cares.
    pub fn by_container(&self, resource: &str) -> Vec<usize> {
        let total = self.requests.get(resource).whole_rounded_up() as usize;
        match self.most_gpus_in_a_container {
            _ if resource == keys::TPU => {
                self.tpu_containers.iter().map(|&it| it as usize).collect()
            }
            Some(most) if keys::is_an_nvidia_gpu(resource) => {
                let most = most as usize;
                (0..total).step_by(most).map(|given| most.min(total - given)).collect()
            }
            _ => vec![total],
        }
    }

    /// Returns the requirements of the `nodeSelector` and of every affinity term.
    pub fn all_label_requirements(&self) -> impl Iterator<Item = &LabelRequirement> {
        self.selector.iter().chain(self.affinity.iter().flatten())
    }

    pub fn wants_tpus(&self) -> bool {
        self.requests.has(keys::TPU)
    }

    /// Returns the TPU chips of all the containers together, or `None` if there are none.
    pub fn chips(&self) -> Option<u32> {
        self.tpu_containers.iter().copied().reduce(u32::saturating_add)
    }

    /// Returns how many such pods it takes to fill the slice that they select.
    pub fn slice_hosts(&self) -> Option<u32> {
        let topology: Topology = self.node_selector_value(keys::TPU_TOPOLOGY)?.parse().ok()?;
        Some((topology.chips() / self.chips()?).max(1))
    }

    /// Returns the TPU slice that the `nodeSelector` names.
    pub fn shape(&self) -> Option<Shape> {
        let accelerator = self.node_selector_value(keys::TPU_ACCELERATOR)?;
        let selection =
            SliceSelection::new(accelerator, self.node_selector_value(keys::TPU_TOPOLOGY)?).ok()?;
        Some(selection.shapes()[0])
    }

    /// Returns the requirements of the `nodeSelector` and of the first affinity term.
    pub fn node_requirements(&self) -> impl Iterator<Item = &LabelRequirement> {
        self.selector.iter().chain(self.affinity.first().into_iter().flatten())
    }

    /// Returns the first value that [`Self::node_requirements`] allow for a label.
    pub fn required_label_value(&self, label: &str) -> Option<&str> {
        let wanted = self
            .node_requirements()
            .find(|wanted| &*wanted.key == label && wanted.operator == Operator::In)?;
        wanted.values.first().map(|value| &**value)
    }

    /// Returns the value that the `nodeSelector` gives a label.
    pub fn node_selector_value(&self, label: &str) -> Option<&Name> {
        self.selector.iter().find(|wanted| &*wanted.key == label)?.values.first()
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        taint.effect == TaintEffect::PreferNoSchedule
            || self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    /// Returns how long the pod may stay on a node with this `NoExecute` taint, or `None` if there
    /// is no limit.
    pub fn evicted_after(&self, taint: &Taint) -> Option<Duration> {
        let seconds = match self.tolerations.iter().find(|toleration| toleration.covers(taint)) {
            Some(toleration) => toleration.toleration_seconds?,
            None if taint.follows_a_condition() => DEFAULT_TOLERATION_SECONDS,
            None => 0,
        };
        Some(Duration::from_secs(seconds.clamp(0, u32::MAX.into()).unsigned_abs()))
    }
}
