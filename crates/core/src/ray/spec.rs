//! The spec of a RayCluster as it is written, before its defaults are filled in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;
use crate::{
    catalogue::keys,
    input::{Document, InputError},
    manifest::{Container, EnvVar, PodSpec, ResourceRequirements},
    units::{Labels, Name, Quantity},
};

pub const V2_ENV_VAR: &str = "RAY_enable_autoscaler_v2";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RayClusterSpec {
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
    pub version: Option<AutoscalerVersion>,
    pub idle_timeout_seconds: Option<u32>,
    pub upscaling_mode: Option<UpscalingMode>,
    pub env: Vec<EnvVar>,
    pub resources: Option<ResourceRequirements>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutoscalerVersion {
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
    pub labels: Labels,
    pub ray_start_params: BTreeMap<String, String>,
    pub scale_strategy: ScaleStrategy,
    pub template: PodTemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleStrategy {
    pub workers_to_delete: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodTemplateSpec {
    pub spec: PodSpec,
}

impl RayClusterSpec {
    /// Reads the spec at `path`. It refuses a spec for which KubeRay would only log an event, and
    /// never start any pod.
    pub fn read(cluster: &Document, path: &str) -> Result<Self, InputError> {
        rules::check_name(cluster, rules::LONGEST_CLUSTER_NAME)?;
        let document = cluster
            .get(path)
            .ok_or_else(|| cluster.get_or_ancestor(path).error(format!("this needs a `{path}`")))?;
        let spec: Self = document.parse()?;
        rules::check_cluster(&spec, document, cluster)?;
        Ok(spec)
    }

    /// Returns the version that `autoscalerOptions` or the head's environment asks for.
    pub fn autoscaler_version(&self) -> Option<AutoscalerVersion> {
        let switched = self.head_env(V2_ENV_VAR).map(|switch| match switch.value.as_deref() {
            Some("1" | "true" | "True") => AutoscalerVersion::V2,
            _ => AutoscalerVersion::V1,
        });
        self.autoscaler_options.version.or(switched)
    }

    /// Returns an environment variable of the head's Ray container.
    pub fn head_env(&self, name: &str) -> Option<&EnvVar> {
        self.head_group_spec.template.spec.containers.first()?.env(name)
    }

    /// Adds the containers that KubeRay adds: an init container for each worker, and the
    /// autoscaler's sidecar for the head.
    pub fn add_operator_containers(&mut self) {
        let sized = |milli, mebibytes| {
            let limits = [
                (keys::CPU, Quantity::from_milli(milli)),
                (keys::MEMORY, Quantity::mebi(mebibytes)),
            ];
            Container::limited_to(limits.into_iter().collect())
        };
        for group in &mut self.worker_group_specs {
            group.template.spec.init_containers.push(sized(200, 256));
        }
        if self.enable_in_tree_autoscaling {
            let sidecar = match &self.autoscaler_options.resources {
                Some(resources) => Container::limited_to(resources.requests()),
                None => sized(500, 512),
            };
            self.head_group_spec.template.spec.containers.push(sidecar);
        }
    }
}
