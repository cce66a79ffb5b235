//! Changes in words, for timelines.

use itertools::Itertools;

use super::{Author, Change, ClaimState, Object, Phase, Pod, PoolStatus, RayNodeState, World};
use crate::{
    catalogue::keys,
    fleet::Node,
    manifest::{Group, Kind, RayCluster},
    units::{counted, some_of},
};

/// What `change` does to `before`, if a person would care.
pub fn narrate(before: &World, change: &Change) -> Option<String> {
    Some(match change {
        Change::Pool(PoolStatus { name, size, blocked, .. }) => {
            match (before.pool(name), blocked) {
                (Some(old), _) if (old.size, &old.blocked) == (*size, blocked) => return None,
                (_, Some(why)) => format!("pool {name} cannot grow: {why}"),
                (_, None) => format!("pool {name} is to have a size of {size}"),
            }
        }
        Change::Node(node) => format!("node {} {}", node.name, node_progress(before, node)?),
        Change::NodeGone(name) => format!("node {name} is gone"),
        Change::Cluster(cluster, author) => match before.cluster(&cluster.name) {
            None => format!("RayCluster {} is created", cluster.name),
            Some(old) => cluster_edit(old, cluster, *author),
        },
        Change::ClusterGone(name) => format!("RayCluster {name} is deleted"),
        Change::Pod(pod) if !pod.is_workload() => return None,
        Change::PodGone(name) if !before.pod(name)?.is_workload() => return None,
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
        Change::Claim(claim) => match &claim.state {
            ClaimState::Pending => format!("{claim} waits for {}", claim.resources),
            ClaimState::Alive(pod) => format!("{claim} runs on pod {pod}"),
            ClaimState::Dead => format!("{claim} is dead"),
        },
        Change::Floor { cluster, bundles } => {
            format!("{cluster} is asked to have room for {}", counted(bundles.len(), "bundle"))
        }
        Change::Object(object) if is_told_already(&object.kind) => return None,
        Change::ObjectGone(kind, _) if is_told_already(kind) => return None,
        Change::Object(object) => {
            let Object { kind, name, .. } = &**object;
            match before.object(kind, name) {
                None => format!("{kind} {name} is created"),
                Some(old) if old.conditions().eq(object.conditions()) => return None,
                Some(_) => format!(
                    "{kind} {name} has the conditions [{}]",
                    object.conditions().format(", ")
                ),
            }
        }
        Change::ObjectGone(kind, name) => format!("{kind} {name} is gone"),
        Change::Status { .. } | Change::Devices { .. } | Change::Round(_) => return None,
    })
}

/// Whether other changes tell of these objects, or they are mere commentary.
fn is_told_already(kind: &Kind) -> bool {
    ["Pod", "Node", "RayCluster", "Event"].contains(&&*kind.name)
}

fn node_progress(before: &World, new: &Node) -> Option<String> {
    // A node that is there from the start is no event.
    let Some(old) = before.node(&new.name) else {
        return (!new.is_whole()).then(|| "registers".into());
    };
    let (had, has) = (&old.plight.faults, &new.plight.faults);
    let devices = keys::DEVICES
        .into_iter()
        .filter(|name| old.allocatable.get(name) != new.allocatable.get(name));
    let own_taints =
        |node: &Node| node.taints.iter().filter(|taint| !taint.follows_a_condition()).join(", ");
    let clauses = itertools::chain!(
        has.difference(had).map(|fault| format!("has the fault {fault}")),
        had.difference(has).map(|fault| format!("is over the fault {fault}")),
        (old.plight.leaving != new.plight.leaving).then(|| match new.plight.leaving {
            Some(why) => format!("is drained for {why}"),
            None => "is back in service".into(),
        }),
        (old.ready != new.ready)
            .then(|| if new.ready { "is Ready" } else { "is not Ready" }.into()),
        devices.map(|name| format!("offers {} {name}", new.allocatable.get(name))),
        (own_taints(old) != own_taints(new))
            .then(|| format!("has the taints [{}]", own_taints(new))),
    );
    Some(clauses.format(", and ").to_string()).filter(|story| !story.is_empty())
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
        (_, Phase::Succeeded) if !old.has_ended() => "has succeeded".into(),
        (_, Phase::Failed) if !old.has_ended() => format!("has failed{trouble}"),
        _ if new.restarts > old.restarts => format!("restarts its container{trouble}"),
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
