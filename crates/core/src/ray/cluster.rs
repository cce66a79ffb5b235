//! A RayCluster and its worker groups, as the rest of chipless sees them.

use std::{collections::BTreeSet, ops::Not, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Autoscaling,
    declared::declared_resources,
    is_fault_tolerant, kuberay,
    launcher::Launcher,
    spec::{GroupSpec, RayClusterSpec, UpscalingMode},
};
use crate::{
    catalogue::keys,
    input::{Document, InputError},
    manifest::PodTemplate,
    observation::{GroupId, ScalingGroup},
    units::Name,
};

/// A RayCluster's spec, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RayCluster {
    pub name: Name,
    pub ray_version: Option<Name>,
    pub suspended: bool,
    /// Whether a change to a template replaces every pod, as `upgradeStrategy.type: Recreate` asks.
    pub recreates_pods: bool,
    /// Whether the GCS keeps its data outside the head.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_fault_tolerant: bool,
    pub autoscaling: Option<Autoscaling>,
    pub head: Arc<PodTemplate>,
    pub groups: Vec<WorkerGroup>,
    /// This is set if Ray's cluster launcher runs the cluster on VMs, in place of KubeRay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<Launcher>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerGroup {
    pub name: Name,
    pub replicas: u32,
    pub min: u32,
    pub max: u32,
    /// The group's `numOfHosts`.
    pub hosts: u32,
    pub suspended: bool,
    pub idle_timeout: Duration,
    pub priority: i32,
    pub workers_to_delete: BTreeSet<Name>,
    pub template: Arc<PodTemplate>,
    /// Whether a worker is Ready only while Serve's proxy runs on it. KubeRay gives that probe to
    /// the workers of a RayService, unless they have their own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub probes_serve: bool,
}

/// An edit of a worker group's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scale {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_replicas: Option<u32>,
}

impl RayCluster {
    pub fn read(object: &Document) -> Result<Self, InputError> {
        Self::read_at(object, "spec")
    }

    /// Reads the cluster whose spec is at `path` in `object`. The cluster takes the object's name.
    pub(crate) fn read_at(object: &Document, path: &str) -> Result<Self, InputError> {
        let mut spec = RayClusterSpec::read(object, path)?;
        let document = object.get_or_ancestor(path);
        spec.add_operator_containers();
        let options = &spec.autoscaler_options;
        // A variable that is set by `valueFrom` has no value here.
        let env = options
            .env
            .iter()
            .map(|variable| (variable.name.clone(), variable.value.clone().unwrap_or_default()));
        let owner = object.get_or_ancestor("metadata.labels").child(kuberay::OWNER_KIND);
        let is_for_a_service =
            [object.text("kind"), owner.and_then(Document::as_str)].contains(&Some("RayService"));
        let groups = spec.worker_group_specs.iter().zip(document.list("workerGroupSpecs"));
        let groups = groups.map(|(group, document)| {
            let idle_seconds =
                group.idle_timeout_seconds.or(options.idle_timeout_seconds).unwrap_or(60);
            Ok(WorkerGroup {
                name: group.group_name.clone(),
                replicas: group.replicas,
                min: group.min_replicas,
                max: group.max_replicas.unwrap_or(WorkerGroup::NO_MAXIMUM),
                hosts: group.num_of_hosts.unwrap_or(1),
                suspended: group.suspend,
                idle_timeout: Duration::from_secs(idle_seconds.into()),
                priority: group.priority,
                workers_to_delete: group.scale_strategy.workers_to_delete.iter().cloned().collect(),
                template: group.to_template(document)?,
                probes_serve: is_for_a_service && !has_own_probe(document),
            })
        });
        Ok(Self {
            name: object.get_or_ancestor("metadata.name").parse()?,
            ray_version: spec.ray_version.clone(),
            suspended: spec.suspend || object.get_or_ancestor("spec.suspend").is_true(),
            recreates_pods: document.text("upgradeStrategy.type") == Some("Recreate"),
            is_fault_tolerant: is_fault_tolerant(object, document),
            autoscaling: spec.enable_in_tree_autoscaling.then(|| Autoscaling {
                version: spec.autoscaler_version(),
                conservative: options.upscaling_mode == Some(UpscalingMode::Conservative),
                env: Arc::new(env.collect()),
            }),
            head: spec.head_group_spec.to_template(document.get_or_ancestor("headGroupSpec"))?,
            groups: groups.collect::<Result<_, InputError>>()?,
            launcher: None,
        })
    }

    pub fn group(&self, name: &str) -> Option<&WorkerGroup> {
        self.groups.iter().find(|group| &*group.name == name)
    }

    /// Returns the head's template, and then each group's.
    pub fn templates(&self) -> impl Iterator<Item = &Arc<PodTemplate>> {
        std::iter::once(&self.head).chain(self.groups.iter().map(|group| &group.template))
    }

    pub fn id_of(&self, group: &WorkerGroup) -> GroupId {
        GroupId { cluster: self.name.clone(), group: group.name.clone() }
    }

    /// Describes a worker group in the terms that all workloads share.
    pub fn scaling_group<'a>(&self, group: &'a WorkerGroup) -> ScalingGroup<'a> {
        ScalingGroup {
            id: self.id_of(group),
            replicas: group.replicas,
            min: group.min,
            max: group.max,
            hosts: group.hosts,
            suspended: self.suspended || group.suspended,
            requirements: &group.template.requirements,
        }
    }

    /// Returns how many pods the operator wants for a group.
    pub fn desired_pods(&self, group: &WorkerGroup) -> usize {
        if self.suspended { 0 } else { group.pods_for(group.desired_replicas()) }
    }

    /// Returns the time between the autoscaler's rounds, or the default if there is no autoscaler.
    pub fn round_interval(&self) -> Duration {
        let seconds =
            self.autoscaling.as_ref().and_then(|options| options.setting(Autoscaling::INTERVAL));
        Duration::from_secs(seconds.unwrap_or(5).into())
    }

    /// Returns a copy in which the counts of the named group are changed.
    pub fn scaled(&self, name: &str, scale: Scale) -> Self {
        let mut cluster = self.clone();
        for group in cluster.groups.iter_mut().filter(|group| &*group.name == name) {
            group.replicas = scale.replicas.unwrap_or(group.replicas);
            group.min = scale.min_replicas.unwrap_or(group.min);
            group.max = scale.max_replicas.unwrap_or(group.max);
        }
        cluster
    }

    /// Returns the result of applying this spec over `live`. The fields that the autoscaler owns
    /// keep their live values.
    pub fn applied_over(&self, live: &Self) -> Self {
        if self.autoscaling.is_some() { self.with_counts_of(live) } else { self.clone() }
    }

    /// Returns the result of `patch` on `live`, given its result on the manifest. The groups keep
    /// their live sizes and bounds, unless the patch replaces them.
    pub fn patched_over(&self, live: &Self, patch: &serde_json::Value) -> Self {
        if patch["spec"].get("workerGroupSpecs").is_some() {
            return self.clone();
        }
        let mut cluster = self.with_counts_of(live);
        for (group, live) in cluster.groups.iter_mut().zip(&live.groups) {
            (group.min, group.max) = (live.min, live.max);
        }
        cluster
    }

    /// Returns this spec with the `replicas` and `workersToDelete` of `live`.
    pub fn with_counts_of(&self, live: &Self) -> Self {
        let mut cluster = self.clone();
        for group in &mut cluster.groups {
            if let Some(live) = live.group(&group.name) {
                group.replicas = live.replicas;
                group.workers_to_delete.clone_from(&live.workers_to_delete);
            }
        }
        cluster
    }
}

impl WorkerGroup {
    /// This is KubeRay's default for `maxReplicas`.
    pub const NO_MAXIMUM: u32 = i32::MAX as u32;

    pub fn desired_replicas(&self) -> u32 {
        if self.suspended { 0 } else { self.replicas.min(self.max).max(self.min) }
    }

    pub fn pods_for(&self, replicas: u32) -> usize {
        replicas as usize * self.hosts as usize
    }

    /// Describes the mismatch if `numOfHosts` is not the size of the slice that the pods select.
    pub fn slice_mismatch(&self) -> Option<String> {
        let requirements = &self.template.requirements;
        let hosts = requirements.slice_hosts()?;
        if hosts == self.hosts {
            return None;
        }
        let topology = requirements.node_selector_value(keys::TPU_TOPOLOGY)?;
        let chips = requirements.chips()?;
        Some(format!("at {chips} chips a pod, a {topology} slice needs numOfHosts {hosts}"))
    }

    /// Returns whether each replica must have a TPU slice to itself.
    pub fn spans_a_slice(&self) -> bool {
        self.hosts > 1 && self.template.requirements.wants_tpus()
    }
}

fn has_own_probe(group: &Document) -> bool {
    let ray_container = group.list("template.spec.containers").first();
    ray_container.is_some_and(|container| container.get("readinessProbe").is_some())
}

impl GroupSpec {
    fn to_template(&self, document: &Document) -> Result<Arc<PodTemplate>, InputError> {
        let template = PodTemplate::of(&self.template.spec, document.get_or_ancestor("template"))?;
        let ray_resources = declared_resources(self, document)?;
        Ok(PodTemplate { ray_resources, ray_labels: self.labels.clone(), ..template }.into())
    }
}
