//! A RayCluster as it is written, and the checks that KubeRay makes on it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    PodSpec, is_dns_label,
    pod_spec::{EnvVar, ResourceRequirements},
};
use crate::{
    input::{Document, InputError},
    units::{Name, Quantity},
};

pub const V2_SWITCH: &str = "RAY_enable_autoscaler_v2";
const MAX_NAME_LENGTH: usize = 53;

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
        let name = cluster.near("metadata.name");
        let starts_well = |name: &str| name.starts_with(|c: char| c.is_ascii_lowercase());
        if !name.as_str().is_some_and(|name| {
            is_dns_label(name) && starts_well(name) && name.len() <= MAX_NAME_LENGTH
        }) {
            return Err(name.error(format!(
                "a RayCluster's name is a lower-case letter, then letters, digits and dashes, {MAX_NAME_LENGTH} at most"
            )));
        }
        let document = cluster
            .get(path)
            .ok_or_else(|| cluster.near(path).error(format!("this needs a `{path}`")))?;
        let spec: Self = document.parse()?;
        spec.head_group_spec.check(document.near("headGroupSpec"))?;
        if spec.autoscaler_options.version.is_some() && spec.v2_switch().is_some() {
            let message = format!("KubeRay refuses `version` together with the head's {V2_SWITCH}");
            return Err(document.near("autoscalerOptions.version").error(message));
        }
        let mut names = Vec::new();
        for (group, document) in
            spec.worker_group_specs.iter().zip(document.list("workerGroupSpecs"))
        {
            group.check(document)?;
            spec.check_worker(group, document)?;
            if names.contains(&&group.group_name) {
                return Err(document.near("groupName").error("another worker group has this name"));
            }
            names.push(&group.group_name);
        }
        Ok(spec)
    }

    /// The version that was asked for, one way or the other.
    pub fn autoscaler_version(&self) -> Option<Version> {
        let switched = self.v2_switch().map(|switch| match switch.value.as_deref() {
            Some("1" | "true" | "True") => Version::V2,
            _ => Version::V1,
        });
        self.autoscaler_options.version.or(switched)
    }

    fn v2_switch(&self) -> Option<&EnvVar> {
        self.head_group_spec.template.spec.containers.first()?.env(V2_SWITCH)
    }

    fn check_worker(&self, group: &GroupSpec, document: &Document) -> Result<(), InputError> {
        let faults = [
            (
                !group.group_name.to_lowercase().split('.').all(is_dns_label),
                "groupName",
                "a worker group needs a `groupName` of letters, digits and dashes, since its pods are named after it",
            ),
            (group.num_of_hosts == Some(0), "numOfHosts", "`numOfHosts` is 1 or more"),
            (
                group.max_replicas.is_some_and(|max| group.min_replicas > max),
                "minReplicas",
                "`minReplicas` is more than `maxReplicas`",
            ),
            (
                group.suspend && self.enable_in_tree_autoscaling,
                "suspend",
                "KubeRay refuses to suspend a worker group under autoscaling",
            ),
            (
                group.idle_timeout_seconds.is_some()
                    && self.autoscaler_version() != Some(Version::V2),
                "idleTimeoutSeconds",
                "KubeRay refuses a group's own time-out without `autoscalerOptions.version: v2`",
            ),
        ];
        match faults.into_iter().find(|(is_fault, ..)| *is_fault) {
            Some((_, field, message)) => Err(document.near(field).error(message)),
            None => Ok(()),
        }
    }
}

impl GroupSpec {
    fn check(&self, document: &Document) -> Result<(), InputError> {
        self.template.spec.check(document.near("template"))?;
        let twice = ["num-cpus", "num-gpus", "memory", "resources"]
            .into_iter()
            .filter(|flag| self.ray_start_params.contains_key(*flag))
            .join(", ");
        if !self.resources.is_empty() && !twice.is_empty() {
            let message =
                format!("KubeRay refuses `resources` together with {twice} in `rayStartParams`");
            return Err(document.near("resources").error(message));
        }
        Ok(())
    }
}
