//! Checks whether a recording of the first release is out of date.
//!
//! Such a recording has no `inputs` field to identify its manifests, fleet and stack. So what it
//! observed is compared with the scenario.

use std::collections::BTreeSet;

use chipless_core::{
    action::Action,
    driver::RealAndFakeParts,
    manifest::{Manifest, PodSet, pod_specs_in},
    observation::{Author, Change, Pod},
    ray::{RayCluster, RayVersion},
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::header::ScenarioInput;
use crate::scenario::{Instruction, Scenario};

pub const NOTE: &str = "this older recording does not say which manifests, fleet and stack it was \
    made with, so only its RayClusters, pods and nodes were compared";

/// Returns the input that the recorded changes cannot have come from, if there is one.
pub fn changed_input(
    scenario: &Scenario,
    parts: &RealAndFakeParts,
    changes: &[&Change],
) -> Option<ScenarioInput> {
    if has_other_workloads(scenario, changes) {
        Some(ScenarioInput::Manifests)
    } else if !has_the_nodes(scenario, changes) {
        Some(ScenarioInput::Fleet)
    } else if !has_the_stack(scenario, parts, changes) {
        Some(ScenarioInput::Stack)
    } else {
        None
    }
}

/// Returns the index, among the steps that write manifests, of the first whose effect was not
/// recorded. The recorded run may have failed before that step, so this counts only if the replay
/// gets there.
pub fn first_unseen_write(scenario: &Scenario, changes: &[&Change]) -> Option<usize> {
    let seen = applied_clusters(changes).collect_vec();
    let mut names = BTreeSet::new();
    let mut was_seen = |cluster: &RayCluster| {
        let mut states = seen.iter().filter(|state| state.name == cluster.name);
        if names.insert(cluster.name.clone()) {
            states
                .next()
                .is_some_and(|first| as_first_released(first) == as_first_released(cluster))
        } else {
            states.any(|state| {
                as_first_released(state) == as_first_released(&cluster.applied_over(state))
            })
        }
    };
    let pods = plain_pods(scenario, changes);
    // A quota holds pods back, and a run can fail as soon as the first of them appears.
    let may_lack_pods = scenario.applies("ResourceQuota") || ends_on_a_new_pod(changes);
    let was_whole = |set: &PodSet| {
        let seen = pods.iter().filter(|pod| is_from(pod, set)).count() as u64;
        seen == 0 || seen >= set.pods() || set.is_exclusive || may_lack_pods
    };
    scenario.steps.iter().filter(|step| !step.manifests().is_empty()).position(|step| {
        let is_a_patch = matches!(step.instruction, Instruction::Act(Action::Patch { .. }));
        !step.manifests().iter().all(|manifest| {
            (is_a_patch || manifest.ray_cluster.as_deref().is_none_or(&mut was_seen))
                && manifest.pod_sets.iter().all(was_whole)
        })
    })
}

fn has_other_workloads(scenario: &Scenario, changes: &[&Change]) -> bool {
    let names: BTreeSet<_> = scenario.ray_clusters().map(|cluster| &cluster.name).collect();
    let sets = scenario.manifests().flat_map(|manifest| &manifest.pod_sets).collect_vec();
    applied_clusters(changes).any(|cluster| !names.contains(&cluster.name))
        || plain_pods(scenario, changes).iter().any(|pod| !sets.iter().any(|set| is_from(pod, set)))
}

fn applied_clusters<'a>(changes: &[&'a Change]) -> impl Iterator<Item = &'a RayCluster> {
    changes.iter().filter_map(|change| match change {
        Change::RayCluster(cluster, Author::Step) => Some(&**cluster),
        _ => None,
    })
}

fn workload_pods<'a>(changes: &[&'a Change]) -> impl Iterator<Item = &'a Pod> {
    changes.iter().filter_map(|change| match change {
        Change::Pod(pod) if pod.is_workload() => Some(&**pod),
        _ => None,
    })
}

/// Returns whether the last change creates a pod. If a query asks about pods, the pod's whole
/// object comes after that change.
fn ends_on_a_new_pod(changes: &[&Change]) -> bool {
    let ([earlier @ .., Change::Pod(last)] | [earlier @ .., Change::Pod(last), Change::Object(_)]) =
        changes
    else {
        return false;
    };
    workload_pods(earlier).all(|pod| pod.name != last.name)
}

/// Returns the cluster without the fields that the first release did not read.
fn as_first_released(cluster: &RayCluster) -> Value {
    const NEWER_FIELDS: [&str; 5] =
        ["tolerationSeconds", "grace_period", "first_probe", "rayLabels", "isFaultTolerant"];

    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| !NEWER_FIELDS.contains(&&**name));
                for field in fields.values_mut() {
                    strip(field);
                }
            }
            Value::Array(items) => {
                for item in items {
                    strip(item);
                }
            }
            _ => {}
        }
    }
    let mut value = json!(cluster);
    strip(&mut value);
    value
}

/// Returns the pods that are not Ray's. The list is empty if some of them may come from an object
/// or an add-on that chipless does not read.
fn plain_pods<'a>(scenario: &Scenario, changes: &[&'a Change]) -> Vec<&'a Pod> {
    let is_known = |manifest: &Manifest| {
        !manifest.templates().is_empty() || pod_specs_in(&manifest.document).is_empty()
    };
    if scenario.manifests().any(|manifest| !is_known(manifest) || manifest.wraps_a_cluster())
        || scenario.stack.add_ons.iter().any(|add_on| add_on.name() != "jobset")
    {
        return Vec::new();
    }
    workload_pods(changes)
        .filter(|pod| pod.cluster().is_none())
        .unique_by(|pod| &pod.name)
        .collect()
}

/// Returns whether `pod` can come from `set`. Admission and controllers may add to its selector.
fn is_from(pod: &Pod, set: &PodSet) -> bool {
    let requirements = &set.template.requirements;
    pod.requirements.requests == requirements.requests
        && requirements.selector.iter().all(|label| pod.requirements.selector.contains(label))
}

fn has_the_nodes(scenario: &Scenario, changes: &[&Change]) -> bool {
    let hosts = changes.iter().filter_map(|change| match change {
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
    scenario
        .fleet
        .pools
        .iter()
        .all(|pool| pool.initial_size() == 0 || pools.contains(&pool.spec.name))
}

fn has_the_stack(scenario: &Scenario, parts: &RealAndFakeParts, changes: &[&Change]) -> bool {
    let stack = &scenario.stack;
    // sim and hollow wrote the release into the names of their parts.
    let words =
        parts.real.iter().chain(&parts.fake).flat_map(|part| part.split(' ').tuple_windows());
    let mut releases =
        words.filter(|(name, _)| *name == "Ray").filter_map(|(_, release)| release.parse().ok());
    // KubeRay gives a multi-host replica a five-letter suffix only if the feature gate is on.
    let mut replicas = workload_pods(changes)
        .filter_map(|pod| pod.worker().filter(|worker| worker.replica != pod.name));
    let is_named_by_kuberay =
        |replica: &str| replica.rsplit('-').next().is_some_and(|suffix| suffix.len() == 5);
    releases.all(|release: RayVersion| release == stack.ray)
        && replicas
            .all(|worker| is_named_by_kuberay(&worker.replica) == stack.multi_host_indexing())
}
