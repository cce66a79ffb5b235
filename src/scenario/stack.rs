use std::{collections::BTreeMap, fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The software under test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Stack {
    pub ray: RayVersion,
    /// KubeRay's.
    pub feature_gates: BTreeMap<Gate, bool>,
}

impl Stack {
    pub const KUBERAY: &str = "v1.8.0";
    pub const MULTI_HOST_INDEXING: &str = "RayMultiHostIndexing";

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
        self.ray == other.ray && self.gates() == other.gates()
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ray {} with {}", self.ray, self.gates_flag())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Gate(String);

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
    pub fn defaults_to_v2(&self) -> bool {
        self.0.split('.').map(|part| part.parse().unwrap_or(u32::MAX)).ge([2, 48, 0])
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
