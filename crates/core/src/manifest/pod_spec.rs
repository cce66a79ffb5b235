//! The parts of a pod's spec that chipless reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{LabelRequirement, RestartPolicy, Toleration, check_labels};
use crate::{
    catalogue::keys,
    input::{Document, InputError},
    units::{Labels, Name, Quantity, Resources},
};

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
    affinity: Affinity,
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
}

/// The containers of a pod's spec, and then its init containers.
pub fn containers_in(spec: &Document) -> impl Iterator<Item = &Document> {
    spec.list("containers").iter().chain(spec.list("initContainers"))
}

impl PodSpec {
    /// The most that the pod needs at any time. Init containers run in turn, and sidecars stay.
    pub fn requests(&self) -> Resources {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let mut meanwhile = container.resources.requests();
            meanwhile += &running;
            peak.raise_to(&meanwhile);
            if container.restart_policy.as_deref() == Some("Always") {
                running = meanwhile;
            }
        }
        self.containers.iter().for_each(|container| running += &container.resources.requests());
        peak.raise_to(&running);
        peak
    }

    /// Refuses what the API server would. `pod` is the pod or the template that it is the spec of.
    pub(crate) fn check(&self, pod: &Document) -> Result<(), InputError> {
        if self.containers.is_empty() {
            return Err(pod.near("spec.containers").error("a pod needs a container"));
        }
        check_labels(pod.fields("metadata.labels"))?;
        check_labels(pod.fields("spec.nodeSelector"))?;
        let mut names = BTreeSet::new();
        let written = pod.get("spec").into_iter().flat_map(containers_in);
        for (container, document) in
            self.containers.iter().chain(&self.init_containers).zip(written)
        {
            if let Some(fault) = container.resources.fault() {
                return Err(document.near("resources").error(fault));
            }
            if !container.name.is_empty() && !names.insert(&container.name) {
                return Err(document.near("name").error("another container has this name"));
            }
        }
        for (toleration, document) in self.tolerations.iter().zip(pod.list("spec.tolerations")) {
            toleration.check().map_err(|why| document.error(why))?;
        }
        Ok(())
    }

    /// How long after their start the containers are first probed for readiness.
    pub fn first_probe(&self) -> Option<u32> {
        let probes = self.containers.iter().flat_map(|it| [&it.startup_probe, &it.readiness_probe]);
        probes.filter_map(|probe| probe.initial_delay_seconds).max()
    }

    /// The alternatives of the required node affinity.
    pub fn affinity_terms(&self) -> Vec<Vec<LabelRequirement>> {
        let required =
            &self.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
        required.node_selector_terms.iter().map(|term| term.match_expressions.clone()).collect()
    }
}

impl Container {
    pub fn limited_to(limits: Resources) -> Self {
        Self { resources: ResourceRequirements { limits, ..Default::default() }, ..Self::default() }
    }

    pub fn tpus(&self) -> Option<u32> {
        let chips = self.resources.requests().get(keys::TPU).units();
        (chips > 0).then(|| chips.try_into().unwrap_or(u32::MAX))
    }

    pub fn env(&self, name: &str) -> Option<&EnvVar> {
        self.env.iter().rfind(|variable| variable.name == name)
    }
}

impl ResourceRequirements {
    /// Why the API server would refuse these.
    pub fn fault(&self) -> Option<String> {
        self.requests().iter().find_map(|(name, request)| {
            let (limit, is_extended) = (self.limits.get(name), name.contains('/'));
            let fault = match () {
                () if is_extended && request.milli() % 1000 != 0 => "must be a whole number",
                () if is_extended && request != limit => {
                    "needs a limit, and any request must equal it"
                }
                () if self.limits.has(name) && request > limit => "has a request above its limit",
                () => return None,
            };
            Some(format!("Kubernetes would refuse this pod: {name} {fault}"))
        })
    }

    /// A limit stands in for a request that is absent, though not for one that is zero.
    pub fn requests(&self) -> Resources {
        let mut requests = self.limits.clone();
        self.requests.iter().for_each(|(name, amount)| requests.set(name.clone(), *amount));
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
                {"resources": {"limits": {"cpu": 4, "memory": "4Gi"}, "requests": {"memory": "2Gi"}}},
                {"resources": {"limits": {"memory": "9Gi"}, "requests": {"memory": 0}}},
            ],
        }));
        assert_eq!(spec.unwrap().requests().to_string(), "{cpu: 9, memory: 3Gi}");
    }
}
