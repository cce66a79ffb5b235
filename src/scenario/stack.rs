use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use clap::ValueEnum;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::manifest::AutoscalerVersion;

/// The software under test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Stack {
    pub ray: RayVersion,
    /// KubeRay's.
    pub feature_gates: BTreeMap<Gate, bool>,
    pub add_ons: BTreeSet<AddOn>,
}

/// A controller that a real cluster runs beside KubeRay. Each needs only those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum AddOn {
    JobSet,
    Trainer,
    Mpi,
    Kueue,
}

impl AddOn {
    /// The one that serves an API group.
    pub fn serving(group: &str) -> Option<Self> {
        match group {
            "jobset.x-k8s.io" => Some(Self::JobSet),
            "trainer.kubeflow.org" => Some(Self::Trainer),
            "kubeflow.org" => Some(Self::Mpi),
            "kueue.x-k8s.io" => Some(Self::Kueue),
            _ => None,
        }
    }
}

impl fmt::Display for AddOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Stack {
    pub const KUBERAY: &str = "v1.8.0";
    pub const MULTI_HOST_INDEXING: &str = "RayMultiHostIndexing";

    /// Adds these, and what all of its add-ons need.
    pub fn add(&mut self, add_ons: impl IntoIterator<Item = AddOn>) {
        self.add_ons.extend(add_ons);
        if self.add_ons.contains(&AddOn::Trainer) {
            self.add_ons.insert(AddOn::JobSet);
        }
    }

    /// Whether a cluster with this stack can play what needs the `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.ray == other.ray
            && self.gates() == other.gates()
            && self.add_ons.is_superset(&other.add_ons)
    }

    pub fn multi_host_indexing(&self) -> bool {
        self.gates()[Self::MULTI_HOST_INDEXING]
    }

    pub fn gates(&self) -> BTreeMap<&str, bool> {
        let chosen = self.feature_gates.iter().map(|(gate, on)| (gate.0.as_str(), *on));
        std::iter::once((Self::MULTI_HOST_INDEXING, true)).chain(chosen).collect()
    }

    /// As the operator's `--feature-gates` takes them.
    pub fn gates_flag(&self) -> String {
        self.gates().iter().map(|(gate, on)| format!("{gate}={on}")).join(",")
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ray {} with {}", self.ray, self.gates_flag())?;
        self.add_ons.iter().try_for_each(|add_on| write!(f, ", {add_on}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Gate(String);

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for Gate {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(format!(
                "`{name}` is not the name of a feature gate, such as {}",
                Stack::MULTI_HOST_INDEXING
            ));
        }
        Ok(Self(name))
    }
}

/// A release of Ray, such as `2.61.0`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RayVersion(String);

impl RayVersion {
    /// From 2.48.0, autoscaler v2 is the default under KubeRay.
    pub fn runs_v2(&self, chosen: Option<AutoscalerVersion>) -> bool {
        chosen.map_or(self.is_at_least([2, 48, 0]), |version| version == AutoscalerVersion::V2)
    }

    /// From 2.51.0, autoscaler v2 divides hosts by `numOfHosts`.
    pub fn counts_replicas(&self) -> bool {
        self.is_at_least([2, 51, 0])
    }

    fn is_at_least(&self, release: [u32; 3]) -> bool {
        self.0.split('.').map(|part| part.parse().unwrap_or(u32::MAX)).ge(release)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for RayVersion {
    fn default() -> Self {
        Self("2.61.0".into())
    }
}

impl FromStr for RayVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_number =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        match text.split('.').collect_array::<3>() {
            Some(parts) if parts.into_iter().all(is_number) => Ok(Self(text.into())),
            _ => Err(format!("`{text}` is not a release of Ray, such as {}", Self::default())),
        }
    }
}

impl TryFrom<String> for RayVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for RayVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
