//! The software under test: a release of Ray, KubeRay with its feature gates, and other
//! controllers.

mod add_on;
mod controller;
mod pinned;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

pub use add_on::AddOn;
pub use controller::{CONTROLLER_FOLDER, Controller};
use itertools::Itertools;
pub use pinned::{KUBERAY, PinnedController};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{Document, InputError},
    ray::{AutoscalerVersion, RayVersion},
};

/// The namespace in which chipless runs its own pods and the controllers.
pub const NAMESPACE: &str = "chipless-system";

/// The software under test.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Stack {
    pub ray: RayVersion,
    /// The autoscaler that `ray up` starts for a launcher file. A RayCluster chooses its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<AutoscalerVersion>,
    /// The feature gates of the KubeRay operator.
    pub feature_gates: BTreeMap<FeatureGate, bool>,
    /// The controllers to run, of those that chipless pins.
    pub add_ons: BTreeSet<AddOn>,
    /// Controllers of your own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub controllers: Vec<Controller>,
    /// Whether KubeRay is left out, because nothing needs it.
    #[serde(skip)]
    pub omits_kuberay: bool,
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

    /// Checks the user's own controllers against their `entries` in a scenario, and makes their
    /// paths absolute.
    pub fn resolve_controllers(&mut self, entries: &[Document]) -> Result<(), InputError> {
        let pinned = PinnedController::all().map(|pinned| pinned.title.to_lowercase());
        let mut taken: BTreeSet<_> =
            pinned.chain(["operator", "plugin", "webhook"].map(String::from)).collect();
        for (controller, entry) in self.controllers.iter_mut().zip(entries) {
            controller.resolve(entry)?;
            if !taken.insert(controller.name.clone()) {
                let why = "another controller, or a part of chipless, has this name";
                return Err(entry.get_or_ancestor("name").error(why));
            }
        }
        Ok(())
    }

    /// Returns KubeRay, unless it is left out, and then the add-ons.
    pub fn pinned_controllers(&self) -> impl Iterator<Item = &'static PinnedController> {
        let kuberay = (!self.omits_kuberay).then_some(&KUBERAY);
        kuberay.into_iter().chain(self.add_ons.iter().map(|add_on| add_on.controller()))
    }

    /// Returns whether a cluster with this stack can run a scenario that needs `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.ray == other.ray
            && self.gates() == other.gates()
            && self.add_ons.is_superset(&other.add_ons)
            && other.controllers.iter().all(|controller| self.controllers.contains(controller))
            && (!self.omits_kuberay || other.omits_kuberay)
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
        if let Some(version) = self.autoscaler {
            write!(f, ", autoscaler {version:?}")?;
        }
        for add_on in &self.add_ons {
            write!(f, ", {add_on}")?;
        }
        for controller in &self.controllers {
            write!(f, ", your {}", controller.name)?;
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
