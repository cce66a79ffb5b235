//! The recordings of the first release do not name their inputs, so those are told from what was seen.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    backend::Parts,
    manifest::{Manifest, Needs, RayCluster, pod_specs_in},
    observation::{Author, Change, Pod},
    scenario::{Action, AddOn, RayVersion, Scenario, Verb},
};

pub const NOTE: &str = "the recording does not name its inputs, so only the RayClusters, pods and nodes \
    in it were compared with them";

/// The input that the recorded changes cannot have come from, if there is one.
pub fn change_to<'a>(
    scenario: &Scenario,
    parts: &Parts,
    changes: impl Iterator<Item = &'a Change> + Clone,
) -> Option<&'static str> {
    let pods = changes.clone().filter_map(|change| match change {
        Change::Pod(pod) if pod.is_workload() => Some(&**pod),
        _ => None,
    });
    if !has_the_clusters(scenario, changes.clone()) || !has_the_pods(scenario, pods.clone()) {
        Some("manifests have")
    } else if !has_the_nodes(scenario, changes) {
        Some("fleet has")
    } else if !has_the_stack(scenario, parts, pods) {
        Some("stack has")
    } else {
        None
    }
}

fn has_the_clusters<'a>(scenario: &Scenario, changes: impl Iterator<Item = &'a Change>) -> bool {
    let seen = changes.filter_map(|change| match change {
        Change::Cluster(cluster, Author::Step) => Some(cluster),
        _ => None,
    });
    let (seen, mut names) = (seen.collect_vec(), BTreeSet::new());
    let applied =
        scenario.steps.iter().filter(|step| !matches!(step.verb, Verb::Act(Action::Patch { .. })));
    let mut clusters =
        applied.flat_map(|step| step.manifests()).filter_map(|it| it.ray_cluster.as_ref());
    let are_all_seen = clusters.all(|cluster| {
        let mut states = seen.iter().filter(|state| state.name == cluster.name);
        match names.insert(&cluster.name) {
            true => states.next().is_some_and(|first| as_then(first) == as_then(cluster)),
            false => states.any(|state| as_then(state) == as_then(&cluster.applied_over(state))),
        }
    });
    are_all_seen && seen.iter().all(|state| names.contains(&state.name))
}

/// Without the fields that the first release did not read.
fn as_then(cluster: &RayCluster) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| {
                    !["tolerationSeconds", "grace_period", "first_probe"].contains(&&**name)
                });
                fields.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut value = json!(cluster);
    strip(&mut value);
    value
}

/// Each set of pods was seen at its size at least, and no other pod was.
fn has_the_pods<'a>(scenario: &Scenario, pods: impl Iterator<Item = &'a Pod>) -> bool {
    let is_known = |manifest: &Manifest| {
        !manifest.templates().is_empty() || pod_specs_in(&manifest.document).is_empty()
    };
    let has_other_makers = scenario.manifests().any(|it| !is_known(it) || it.wraps_a_cluster())
        || scenario.stack.add_ons.iter().any(|add_on| *add_on != AddOn::JobSet);
    // Admission and controllers add to a pod's selector.
    let is_from = |pod: &Pod, needs: &Needs| {
        pod.needs.requests == needs.requests
            && needs.selector.iter().all(|it| pod.needs.selector.contains(it))
    };
    let pods = pods.filter(|pod| pod.cluster().is_none()).unique_by(|pod| &pod.name).collect_vec();
    let sets = scenario.manifests().flat_map(Manifest::pod_sets).collect_vec();
    has_other_makers
        || (pods.iter().all(|pod| sets.iter().any(|set| is_from(pod, &set.template.needs)))
            && sets.iter().all(|set| {
                let seen = pods.iter().filter(|pod| is_from(pod, &set.template.needs)).count();
                seen == 0 || set.is_exclusive || seen as u64 >= set.pods()
            }))
}

fn has_the_nodes<'a>(scenario: &Scenario, changes: impl Iterator<Item = &'a Change>) -> bool {
    let hosts = changes.filter_map(|change| match change {
        Change::Node(node) if !node.host.pool.is_system() => Some(&node.host),
        _ => None,
    });
    let mut pools = BTreeSet::new();
    for host in hosts {
        if scenario.fleet.pool(&host.pool.spec.name).ok() != Some(&host.pool) {
            return false;
        }
        pools.insert(&host.pool.spec.name);
    }
    scenario.fleet.pools.iter().all(|pool| pool.count() == 0 || pools.contains(&pool.spec.name))
}

fn has_the_stack<'a>(
    scenario: &Scenario,
    parts: &Parts,
    pods: impl Iterator<Item = &'a Pod>,
) -> bool {
    let stack = &scenario.stack;
    // sim and hollow wrote the release into the names of their parts.
    let words =
        parts.real.iter().chain(&parts.fake).flat_map(|part| part.split(' ').tuple_windows());
    let mut releases =
        words.filter(|(name, _)| *name == "Ray").filter_map(|(_, it)| it.parse().ok());
    // Only with the gate on does KubeRay name the replicas of multi-host groups, with five letters.
    let mut replicas = pods.filter_map(|pod| pod.worker().filter(|it| it.replica != pod.name));
    let is_named_by_kuberay =
        |replica: &str| replica.rsplit('-').next().is_some_and(|it| it.len() == 5);
    releases.all(|release: RayVersion| release == stack.ray)
        && replicas.all(|it| is_named_by_kuberay(&it.replica) == stack.multi_host_indexing())
}
