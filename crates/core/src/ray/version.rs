//! The release of Ray that is under test.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AutoscalerVersion;

/// A release of Ray, such as `2.61.0`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RayVersion(String);

impl RayVersion {
    /// Reads only the leading numbers of a `rayVersion`, as KubeRay does with `2.56.0-py312`.
    pub fn of_manifest(text: &str) -> Option<Self> {
        let parts = text.trim().trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
        let mut numbers = parts.map_while(|part| part.parse::<u32>().ok());
        let (major, minor) = numbers.next_tuple()?;
        Some(Self(format!("{major}.{minor}.{}", numbers.next().unwrap_or(0))))
    }

    /// Returns whether a cluster runs autoscaler v2, which is the default under KubeRay from
    /// 2.48.0.
    pub fn runs_v2(&self, chosen: Option<AutoscalerVersion>) -> bool {
        chosen.map_or(self.is_at_least([2, 48, 0]), |version| version == AutoscalerVersion::V2)
    }

    /// Returns whether autoscaler v2 divides hosts by `numOfHosts`, as it does from 2.51.0.
    pub fn counts_replicas(&self) -> bool {
        self.is_at_least([2, 51, 0])
    }

    /// Returns whether the autoscaler reads label selectors, as it does from 2.49.0.
    pub fn has_label_selectors(&self) -> bool {
        self.is_at_least([2, 49, 0])
    }

    /// Returns whether each node serves `/api/healthz`, as it does from 2.53.0.
    pub fn has_unified_health_check(&self) -> bool {
        self.is_at_least([2, 53, 0])
    }

    pub(super) fn is_at_least(&self, release: [u32; 3]) -> bool {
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
