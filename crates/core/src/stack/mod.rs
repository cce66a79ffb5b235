//! The software under test: a release of Ray, KubeRay with its feature gates, and any add-ons.

mod add_on;
mod controllers;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

pub use add_on::AddOn;
pub use controllers::{CERTIFICATE_FOLDER, Controller, KUBERAY};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ray::RayVersion;

/// The namespace in which chipless runs its own pods and the controllers.
pub const NAMESPACE: &str = "chipless-system";

/// The software under test.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Stack {
    pub ray: RayVersion,
    /// The feature gates of the KubeRay operator.
    pub feature_gates: BTreeMap<FeatureGate, bool>,
    /// The controllers to run beside KubeRay.
    pub add_ons: BTreeSet<AddOn>,
}

impl Stack {
    pub const MULTI_HOST_INDEXING: &str = "RayMultiHostIndexing";

    /// Adds these add-ons, and any others that the stack's add-ons require.
    pub fn add(&mut self, add_ons: impl IntoIterator<Item = AddOn>) {
        self.add_ons.extend(add_ons);
        // An add-on needs only those before it in the table, so one pass backwards finds them all.
        for add_on in AddOn::all().rev() {
            if self.add_ons.contains(&add_on) {
                self.add_ons.extend(add_on.requirements());
            }
        }
    }

    /// Returns whether a cluster with this stack can run a scenario that needs `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.ray == other.ray
            && self.gates() == other.gates()
            && self.add_ons.is_superset(&other.add_ons)
    }

    pub fn multi_host_indexing(&self) -> bool {
        self.gates()[Self::MULTI_HOST_INDEXING]
    }

    /// Returns the chosen feature gates, with the default for multi-host indexing.
    pub fn gates(&self) -> BTreeMap<&str, bool> {
        let chosen = self.feature_gates.iter().map(|(gate, on)| (gate.0.as_str(), *on));
        std::iter::once((Self::MULTI_HOST_INDEXING, true)).chain(chosen).collect()
    }

    /// Returns the value for the operator's `--feature-gates` flag.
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
        for add_on in &self.add_ons {
            write!(f, ", {add_on}")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct FeatureGate(String);

impl fmt::Display for FeatureGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for FeatureGate {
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
