//! Changes in words, for timelines.

use itertools::Itertools;

use super::{ActorState, Author, Change, Phase, Pod, RayNodeState, Role, World};
use crate::{
    manifest::{Group, RayCluster},
    units::some_of,
};

/// What `change` does to `before`, if a person would care.
pub fn narrate(before: &World, change: &Change) -> Option<String> {
    Some(match change {
        Change::Node(node) => {
            let old = before.node(&node.name)?;
            let taints = node.taints.iter().join(", ");
            let is_same = (&old.allocatable, &old.taints) == (&node.allocatable, &node.taints);
            (!is_same).then(|| {
                format!("node {} offers {}, with taints [{taints}]", node.name, node.allocatable)
            })?
        }
        Change::NodeGone(name) => format!("node {name} is gone"),
        Change::Cluster(cluster, author) => match before.cluster(&cluster.name) {
            None => format!("RayCluster {} is created", cluster.name),
            Some(old) => cluster_edit(old, cluster, *author),
        },
        Change::Pod(pod) if pod.role == Role::Foreign => return None,
        Change::PodGone(name) if before.pod(name)?.role == Role::Foreign => return None,
        Change::Pod(pod) => format!(
            "pod {} {}",
            pod.name,
            pod_progress(before.pod(&pod.name).map(|old| &**old), pod)?
        ),
        Change::PodGone(name) => format!("pod {name} is gone"),
        Change::RayNode(node) => match node.state {
            RayNodeState::Alive => format!("pod {} joins Ray", node.pod),
            RayNodeState::Stopped => format!("Ray stops on pod {}", node.pod),
            RayNodeState::Lost => format!("Ray dies on pod {}", node.pod),
        },
        Change::Actor(actor) => match &actor.state {
            ActorState::Pending => format!("actor {} waits for {}", actor.name, actor.resources),
            ActorState::Alive(pod) => format!("actor {} runs on pod {pod}", actor.name),
            ActorState::Dead => format!("actor {} is dead", actor.name),
        },
        Change::Status { .. } | Change::Devices { .. } | Change::Round(_) => return None,
    })
}

fn cluster_edit(old: &RayCluster, new: &RayCluster, author: Author) -> String {
    let who = match author {
        Author::Step => "the scenario",
        Author::Autoscaler => "the autoscaler",
    };
    let edits = new.groups.iter().filter_map(|group| {
        let fields = group_edits(old.group(&group.name)?, group);
        (!fields.is_empty()).then(|| format!("{}: {}", new.id_of(group), fields.join(", ")))
    });
    match edits.collect_vec().as_slice() {
        [] => format!("{who} edits RayCluster {}", new.name),
        edits => format!("{who} edits {}", edits.join("; ")),
    }
}

fn group_edits(old: &Group, new: &Group) -> Vec<String> {
    let counts = [
        ("replicas", old.replicas, new.replicas),
        ("minReplicas", old.min, new.min),
        ("maxReplicas", old.max, new.max),
    ];
    let changed = counts.into_iter().filter(|(_, old, new)| old != new);
    let mut edits =
        changed.map(|(field, old, new)| format!("{field} {old} -> {new}")).collect_vec();
    if old.workers_to_delete != new.workers_to_delete {
        edits.push(format!("workersToDelete [{}]", some_of(&new.workers_to_delete)));
    }
    edits
}

fn pod_progress(old: Option<&Pod>, new: &Pod) -> Option<String> {
    let Some(old) = old else {
        return Some("is created".into());
    };
    let trouble = new.trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default();
    Some(match (&new.node, new.phase) {
        _ if new.terminating => (!old.terminating).then(|| "is being deleted".into())?,
        (_, Phase::Ended) if old.phase != Phase::Ended => format!("has ended{trouble}"),
        (_, Phase::Unschedulable) if old.phase != Phase::Unschedulable => "fits on no node".into(),
        (Some(node), _) if old.node.is_none() => format!("is bound to node {node}"),
        _ if new.ready != old.ready => {
            if new.ready { "is ready" } else { "is no longer ready" }.into()
        }
        (Some(_), _) if new.trouble.is_some() && new.trouble != old.trouble => {
            format!("is in trouble{trouble}")
        }
        _ => return None,
    })
}
