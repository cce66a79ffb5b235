//! The parts of a pod's spec that chipless reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::IgnoredAny};

use super::{LabelRequirement, Operator, PodClaim, RestartPolicy, Toleration, check_labels};
use crate::{
    catalogue::keys,
    input::{Document, InputError},
    units::{Labels, Name, Quantity, Resources},
};

/// This is the path of the required node affinity in a pod or a template.
pub const AFFINITY_TERMS: &str =
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub node_name: Option<Name>,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub restart_policy: Option<RestartPolicy>,
    pub subdomain: Option<Name>,
    pub termination_grace_period_seconds: Option<u64>,
    pub active_deadline_seconds: Option<u32>,
    pub scheduling_gates: Vec<SchedulingGate>,
    pub resource_claims: Vec<PodClaim>,
    affinity: Affinity,
}

#[derive(Clone, Debug, Deserialize)]
pub struct SchedulingGate {
    pub name: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub env: Vec<EnvVar>,
    pub resources: ResourceRequirements,
    pub restart_policy: Option<String>,
    readiness_probe: Probe,
    startup_probe: Probe,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    initial_delay_seconds: Option<u32>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct EnvVar {
    pub name: String,
    pub value: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceRequirements {
    pub limits: Resources,
    requests: BTreeMap<Name, Quantity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: NodeSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelectorTerm {
    match_expressions: Vec<LabelRequirement>,
    match_fields: Vec<IgnoredAny>,
}

/// Returns the containers of a pod's spec, and then its init containers.
pub fn containers_in(spec: &Document) -> impl Iterator<Item = &Document> {
    spec.list("containers").iter().chain(spec.list("initContainers"))
}

impl PodSpec {
    pub fn requests(&self) -> Resources {
        self.peak(ResourceRequirements::requests)
    }

    pub fn limits(&self) -> Resources {
        self.peak(|resources| resources.limits.clone())
    }

    /// Returns the most that the pod has at any time. Init containers run one after another, but
    /// sidecars keep running.
    fn peak(&self, amounts: impl Fn(&ResourceRequirements) -> Resources) -> Resources {
        let mut running = Resources::default();
        let mut peak = Resources::default();
        for container in &self.init_containers {
            let mut with_sidecars = amounts(&container.resources);
            with_sidecars += &running;
            peak.raise_to(&with_sidecars);
            if container.restart_policy.as_deref() == Some("Always") {
                running = with_sidecars;
            }
        }
        for container in &self.containers {
            running += &amounts(&container.resources);
        }
        peak.raise_to(&running);
        peak
    }

    /// Refuses what the API server would refuse. `pod` is the pod or the template that has this
    /// spec.
    pub(crate) fn check(&self, pod: &Document) -> Result<(), InputError> {
        self.first_container(pod)?;
        check_labels(pod.fields("metadata.labels"))?;
        check_labels(pod.fields("spec.nodeSelector"))?;
        let mut names = BTreeSet::new();
        let written = pod.get("spec").into_iter().flat_map(containers_in);
        for (container, document) in
            self.containers.iter().chain(&self.init_containers).zip(written)
        {
            container
                .resources
                .check()
                .map_err(|why| document.get_or_ancestor("resources").error(why))?;
            if !container.name.is_empty() && !names.insert(&container.name) {
                return Err(document
                    .get_or_ancestor("name")
                    .error("another container has this name"));
            }
        }
        for (toleration, document) in self.tolerations.iter().zip(pod.list("spec.tolerations")) {
            toleration.check().map_err(|why| document.error(why))?;
        }
        Ok(())
    }

    /// Returns the first container, which every pod must have. `pod` is used for the error.
    pub(super) fn first_container(&self, pod: &Document) -> Result<&Container, InputError> {
        self.containers
            .first()
            .ok_or_else(|| pod.get_or_ancestor("spec.containers").error("a pod needs a container"))
    }

    /// Returns the longest `initialDelaySeconds` of the startup and readiness probes.
    pub(super) fn first_probe(&self) -> Option<u32> {
        let probes = self
            .containers
            .iter()
            .flat_map(|container| [&container.startup_probe, &container.readiness_probe]);
        probes.filter_map(|probe| probe.initial_delay_seconds).max()
    }

    /// Returns the terms of the required node affinity.
    pub(super) fn affinity_terms(&self) -> Vec<Vec<LabelRequirement>> {
        let required =
            &self.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
        let written = &required.node_selector_terms;
        let terms = written
            .iter()
            .filter(|it| !it.match_expressions.is_empty() || !it.match_fields.is_empty());
        let terms = Vec::from_iter(terms.map(|term| term.match_expressions.clone()));
        // An empty term matches no node. Neither does this one, since every node has a host name.
        if terms.is_empty() && !written.is_empty() {
            let (key, values) = (keys::HOSTNAME.into(), Vec::new());
            return vec![vec![LabelRequirement { key, operator: Operator::DoesNotExist, values }]];
        }
        terms
    }
}

impl Container {
    pub(crate) fn limited_to(limits: Resources) -> Self {
        Self { resources: ResourceRequirements { limits, ..Default::default() }, ..Self::default() }
    }

    pub fn tpus(&self) -> Option<u32> {
        let chips = self.resources.requests().get(keys::TPU).whole_rounded_up();
        (chips > 0).then(|| chips.try_into().unwrap_or(u32::MAX))
    }

    /// Returns how many of NVIDIA's GPUs, or parts or shares of them, the container asks for.
    pub fn nvidia_gpus(&self) -> u32 {
        let gpus = self.resources.limits.only(keys::is_an_nvidia_gpu);
        gpus.accelerators().map(|(_, count)| count).fold(0, u32::saturating_add)
    }

    pub fn env(&self, name: &str) -> Option<&EnvVar> {
        self.env.iter().rfind(|variable| variable.name == name)
    }
}

impl ResourceRequirements {
    /// Refuses what the API server would refuse.
    fn check(&self) -> Result<(), String> {
        for (name, request) in self.requests().iter() {
            let limit = self.limits.get(name);
            let is_extended = keys::is_extended(name);
            let problem = if is_extended && request.milli() % 1000 != 0 {
                "must be a whole number"
            } else if is_extended && request != limit {
                "needs a limit, and any request must equal it"
            } else if self.limits.has(name) && request > limit {
                "has a request above its limit"
            } else {
                continue;
            };
            return Err(format!("Kubernetes would refuse this pod: {name} {problem}"));
        }
        Ok(())
    }

    /// Returns the effective requests. A missing request defaults to the limit, but a request of
    /// zero stays zero.
    pub fn requests(&self) -> Resources {
        let mut requests = self.limits.clone();
        for (name, amount) in &self.requests {
            requests.set(name.clone(), *amount);
        }
        requests
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_requests_its_peak() {
        let spec = PodSpec::deserialize(json!({
            "initContainers": [
                {"restartPolicy": "Always", "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}},
                {"resources": {"requests": {"cpu": "8"}}},
            ],
            "containers": [
                {"resources": {
                    "limits": {"cpu": 4, "memory": "4Gi"},
                    "requests": {"memory": "2Gi"},
                }},
                {"resources": {"limits": {"memory": "9Gi"}, "requests": {"memory": 0}}},
            ],
        }));
        assert_eq!(spec.unwrap().requests().to_string(), "{cpu: 9, memory: 3Gi}");
    }
}
