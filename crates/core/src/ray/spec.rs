//! A RayCluster as it is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rules;
use crate::{
    input::{Document, InputError},
    manifest::{EnvVar, PodSpec, ResourceRequirements},
    units::{Name, Quantity},
};

pub const V2_SWITCH: &str = "RAY_enable_autoscaler_v2";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub ray_version: Option<Name>,
    pub suspend: bool,
    pub enable_in_tree_autoscaling: bool,
    pub autoscaler_options: AutoscalerOptions,
    pub head_group_spec: GroupSpec,
    pub worker_group_specs: Vec<GroupSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerOptions {
    pub version: Option<Version>,
    pub idle_timeout_seconds: Option<u32>,
    pub upscaling_mode: Option<UpscalingMode>,
    pub env: Vec<EnvVar>,
    pub resources: Option<ResourceRequirements>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Version {
    V1,
    V2,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum UpscalingMode {
    Default,
    Aggressive,
    Conservative,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    pub group_name: Name,
    pub replicas: u32,
    pub min_replicas: u32,
    pub max_replicas: Option<u32>,
    pub num_of_hosts: Option<u32>,
    pub suspend: bool,
    pub idle_timeout_seconds: Option<u32>,
    pub priority: i32,
    pub resources: BTreeMap<Name, Quantity>,
    pub ray_start_params: BTreeMap<String, String>,
    pub scale_strategy: ScaleStrategy,
    pub template: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleStrategy {
    pub workers_to_delete: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub spec: PodSpec,
}

impl Spec {
    /// Refuses what KubeRay would only log an event about, and then never start.
    pub fn read(cluster: &Document, path: &str) -> Result<Self, InputError> {
        rules::check_name(cluster, rules::LONGEST_CLUSTER_NAME)?;
        let document = cluster
            .get(path)
            .ok_or_else(|| cluster.near(path).error(format!("this needs a `{path}`")))?;
        let spec: Self = document.parse()?;
        rules::check_cluster(&spec, document, cluster)?;
        Ok(spec)
    }

    /// The version that was asked for, one way or the other.
    pub fn autoscaler_version(&self) -> Option<Version> {
        let switched = self.head_variable(V2_SWITCH).map(|switch| match switch.value.as_deref() {
            Some("1" | "true" | "True") => Version::V2,
            _ => Version::V1,
        });
        self.autoscaler_options.version.or(switched)
    }

    pub fn head_variable(&self, name: &str) -> Option<&EnvVar> {
        self.head_group_spec.template.spec.containers.first()?.env(name)
    }
}
