//! What a pod asks of a node.

use std::{fmt, time::Duration};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Container, PodSpec};
use crate::{
    catalogue::{Shape, SliceSelection, Topology, keys},
    units::{Labels, Name, Quantity, Resources},
};

/// For how long admission lets a pod tolerate a node that is lost, if the pod does not say.
const DEFAULT_TOLERATION_SECONDS: i64 = 300;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRequirements {
    pub requests: Resources,
    /// The chips that each of its TPU containers asks for.
    pub tpu_containers: Vec<u32>,
    pub selector: Vec<LabelRequirement>,
    /// A node must meet all of one of these, if there are any.
    pub affinity: Vec<Vec<LabelRequirement>>,
    pub tolerations: Vec<Toleration>,
}

impl PodRequirements {
    /// As they are once the pod has been admitted.
    pub fn of(spec: &PodSpec) -> Self {
        let all = spec.requests();
        let metered = all
            .iter()
            .filter(|(name, _)| is_metered(name))
            .map(|(name, amount)| (name.clone(), amount));
        let equals = |(key, value): (&Name, &Name)| LabelRequirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        };
        Self {
            requests: metered.chain([(keys::PODS.into(), Quantity::whole(1))]).collect(),
            tpu_containers: spec.containers.iter().filter_map(Container::tpus).collect(),
            selector: spec.node_selector.iter().map(equals).collect(),
            affinity: spec.affinity_terms(),
            tolerations: spec
                .tolerations
                .iter()
                .cloned()
                .chain(Toleration::implied_by(&all))
                .collect(),
        }
    }

    pub fn wants_tpus(&self) -> bool {
        self.requests.has(keys::TPU)
    }

    /// The TPU chips of all its containers, if any has some.
    pub fn chips(&self) -> Option<u32> {
        self.tpu_containers.iter().copied().reduce(u32::saturating_add)
    }

    /// How many such pods it takes to fill the slice that it selects.
    pub fn slice_hosts(&self) -> Option<u32> {
        let topology: Topology = self.selected(keys::TPU_TOPOLOGY)?.parse().ok()?;
        Some((topology.chips() / self.chips()?).max(1))
    }

    /// The TPU slice that its `nodeSelector` names.
    pub fn shape(&self) -> Option<Shape> {
        let accelerator = self.selected(keys::TPU_ACCELERATOR)?;
        let selection =
            SliceSelection::new(accelerator, self.selected(keys::TPU_TOPOLOGY)?).ok()?;
        Some(selection.shapes()[0])
    }

    /// Those of its selector, and of the first term of its affinity.
    pub fn node_requirements(&self) -> impl Iterator<Item = &LabelRequirement> {
        self.selector.iter().chain(self.affinity.first().into_iter().flatten())
    }

    /// The first value that those allow a label.
    pub fn wanted(&self, label: &str) -> Option<&str> {
        let wanted = self
            .node_requirements()
            .find(|wanted| &*wanted.key == label && wanted.operator == Operator::In)?;
        wanted.values.first().map(|value| &**value)
    }

    /// The value that the `nodeSelector` gives a label.
    pub fn selected(&self, label: &str) -> Option<&Name> {
        self.selector.iter().find(|wanted| &*wanted.key == label)?.values.first()
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        taint.effect == TaintEffect::PreferNoSchedule
            || self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    /// How long the pod may stay on a node with this `NoExecute` taint, unless that is for ever.
    pub fn evicted_after(&self, taint: &Taint) -> Option<Duration> {
        let seconds = match self.tolerations.iter().find(|toleration| toleration.covers(taint)) {
            Some(toleration) => toleration.toleration_seconds?,
            None if taint.follows_a_condition() => DEFAULT_TOLERATION_SECONDS,
            None => 0,
        };
        Some(Duration::from_secs(seconds.clamp(0, u32::MAX.into()).unsigned_abs()))
    }
}

/// Disks and huge pages are set per node pool, so the catalogue cannot size them.
pub fn is_metered(resource: &str) -> bool {
    resource != "ephemeral-storage" && !resource.starts_with("hugepages-")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelRequirement {
    pub key: Name,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl LabelRequirement {
    pub fn is_met_by(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&Name>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(has, bound)| has > bound),
            Operator::Lt => numbers().is_some_and(|(has, bound)| has < bound),
        }
    }
}

impl fmt::Display for LabelRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => write!(f, "{}={value}", self.key),
            (operator, []) => write!(f, "{} {operator:?}", self.key),
            (operator, values) => {
                write!(f, "{} {operator:?} ({})", self.key, values.iter().format(", "))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: Name,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub value: Name,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Taint {
    /// What Kubernetes gives a node whose kubelet has gone silent.
    pub const UNREACHABLE: Self = Self {
        key: Name::new_static("node.kubernetes.io/unreachable"),
        value: Name::new_static(""),
        effect: TaintEffect::NoExecute,
    };

    /// Whether Kubernetes sets it, after a condition or a cordon.
    pub fn follows_a_condition(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// In a toleration, an empty key or effect matches any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    key: Name,
    operator: Name,
    #[serde(skip_serializing_if = "str::is_empty")]
    value: Name,
    effect: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

impl Toleration {
    /// On GKE, asking for an extended resource tolerates the taint of the same name.
    pub fn implied_by(requests: &Resources) -> impl Iterator<Item = Self> {
        requests.iter().filter(|(name, _)| name.contains('/')).map(|(name, _)| Self::of(name))
    }

    pub fn of(key: &str) -> Self {
        Self {
            key: key.into(),
            operator: "Exists".into(),
            effect: "NoSchedule".into(),
            ..Self::default()
        }
    }

    /// Why the API server would refuse it.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let exists = &*self.operator == "Exists";
        if !["", "Equal", "Exists"].contains(&&*self.operator) {
            Err("the `operator` of a toleration is Equal or Exists")
        } else if !["", "NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&&*self.effect) {
            Err("the `effect` of a toleration is NoSchedule, PreferNoSchedule or NoExecute")
        } else if exists && !self.value.is_empty() {
            Err("a toleration with `operator: Exists` has no `value`")
        } else if !exists && self.key.is_empty() {
            Err("a toleration without a `key` needs `operator: Exists`")
        } else if self.toleration_seconds.is_some() && &*self.effect != "NoExecute" {
            Err("`tolerationSeconds` needs `effect: NoExecute`")
        } else {
            Ok(())
        }
    }

    fn covers(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (&*self.operator == "Exists" || self.value == taint.value)
            && (self.effect.is_empty() || *self.effect == format!("{:?}", taint.effect))
    }
}
