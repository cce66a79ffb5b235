//! Checks the annotations that keep the pods of one Job or group to one domain of a node label.

use std::sync::Arc;

use chipless_core::{
    catalogue::keys, fleet, input::Document, manifest::workload::EXCLUSIVE_TOPOLOGY, units::counted,
};
use itertools::Itertools;

use crate::{
    Code, Problem, Review, fit,
    given_fleet::GivenFleet,
    kueue, names, placement,
    placement::Placement,
    workload::{Cluster, Pods},
};

const OF_GROUPS: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";
/// Unlike the other two, this lets several sets of pods share a domain.
pub const OF_KUEUE: &str = "kueue.x-k8s.io/podset-required-topology";
const ANNOTATIONS: [&str; 3] = [EXCLUSIVE_TOPOLOGY, OF_GROUPS, OF_KUEUE];

/// The pods that must share a domain: so many of each template.
type Gang<'a> = [(&'a Pods<'a>, u64)];

pub fn check(object: &Document, all_pods: &[Pods<'_>], cluster: &Cluster<'_>, review: &mut Review) {
    for pods in all_pods {
        let job = pods.found.layout.and_then(|(_, parent)| parent.get("template"));
        let holders = [Some(pods.found.template), job, Some(object)].into_iter().flatten();
        let annotations = holders.flat_map(|holder| holder.fields("metadata.annotations"));
        for (key, at) in annotations.filter(|(key, _)| ANNOTATIONS.contains(&key.as_str())) {
            let label = at.as_str().unwrap_or_default();
            let gang = match key.as_str() {
                // A group of a LeaderWorkerSet has the pods of both its templates, and is checked once.
                OF_GROUPS if pods.found.name == "leader" && all_pods.len() > 1 => continue,
                OF_GROUPS => all_pods.iter().map(|it| (it, it.found.pods_in_a_gang())).collect(),
                OF_KUEUE => vec![(pods, kueue::pods_admitted_together(object, &pods.found))],
                _ => vec![(pods, pods.found.pods_in_a_gang())],
            };
            let size = gang.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
            if let Some(problem) = names::of_label_key(label, at, cluster.fleet) {
                review.add_problem(problem);
            } else if label == keys::HOSTNAME && size > 1 && !fit_on_one_node(pods, &gang, cluster)
            {
                let cause = format!(
                    "this keeps the {} of {} to one node, and none holds them all",
                    counted(size, "pod"),
                    pods.found.name
                );
                let fix = "name a wider label, such as that of a node pool or a rack";
                review.add_problem(Problem::error(Code::ExclusivePlacement, at, cause, fix));
            } else if cluster.fleet.is_some_and(|fleet| {
                !fleet.nodes_for(&pods.requirements).any(|node| node.labels.get(label).is_some())
            }) {
                let cause =
                    format!("the nodes that {} can use lack the label {label}", pods.found.name);
                review.add_problem(Problem::error(
                    Code::ExclusivePlacement,
                    at,
                    cause,
                    "name a label that they have",
                ));
            } else if let Some(fleet) = cluster.fleet {
                let each = pods.found.pods_in_a_gang();
                let gangs = pods.found.pods().and_then(|all| all.checked_div(each)).unwrap_or(0);
                let needed = if key == OF_KUEUE { gangs.min(1) } else { gangs };
                let fitting = domains_that_hold(&gang, label, fleet);
                if fitting < needed {
                    let cause = format!(
                        "its pods need {} of {label}, and the fleet has {fitting} with enough room",
                        counted(needed, "domain")
                    );
                    let fix = "name another label, or give the fleet more room";
                    review.add_problem(Problem::error(Code::ExclusivePlacement, at, cause, fix));
                }
            }
        }
    }
}

/// Counts the values of a label whose nodes have room for one gang.
fn domains_that_hold(gang: &Gang<'_>, label: &str, fleet: &GivenFleet) -> u64 {
    let demands = gang.iter().map(|&(pods, count)| (&*pods.requirements, count)).collect_vec();
    let labelled = fleet.nodes.iter().filter_map(|it| Some((it.labels.get(label)?, it.clone())));
    let domains = labelled.into_group_map().into_values();
    domains.filter(|nodes| placement::place(&demands, nodes) == Placement::Found).count() as u64
}

/// Returns whether a node that `pods` can use has room for their whole gang.
fn fit_on_one_node(pods: &Pods<'_>, gang: &Gang<'_>, cluster: &Cluster<'_>) -> bool {
    if let Some(fleet) = cluster.fleet {
        return domains_that_hold(gang, keys::HOSTNAME, fleet) > 0;
    }
    let requests =
        gang.iter().map(|&(it, count)| it.requirements.requests.times(count)).collect_vec();
    fit::one_pod(&pods.found.name, &pods.playable).is_ok_and(|mut all| {
        let requirements = Arc::make_mut(&mut Arc::make_mut(&mut all.template).requirements);
        requirements.requests = requests.iter().sum();
        fleet::derive_for(&all, cluster.daemons).is_ok()
    })
}
